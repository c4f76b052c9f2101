//! Finds Claude Code's program and files. `invocation` builds its command line for a sandbox, [`input`] writes what it
//! reads on stdin there, and `settings` reads its settings files.

pub mod input;
mod invocation;
mod settings;

use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::process::{bounded, env_var, find_program, is_executable};
use serde_json::Value;

pub(crate) use invocation::environment;
pub use invocation::{Invocation, initial_state_file};
pub use settings::read_settings;
pub(crate) use settings::{CLOUD_VARIABLES, ClaudeSettings};

pub const PROGRAM: &str = "claude";
/// The folder of transcripts, under the home folder. Claude Code finds a conversation by its id in any subfolder of it.
pub const TRANSCRIPTS_DIR: &str = ".claude/projects";
pub const STATE_FILE: &str = ".claude.json";
pub const INSTALL_HINT: &str = "install Claude Code so that `claude` is on PATH, or name it with `git config pcc.agent.path FILE`";

/// Finds the user's own Claude Code, by the name that they would run: at the configured path, on PATH, or where its
/// installers put it.
pub fn find(configured: Option<PathBuf>) -> Result<Option<PathBuf>> {
    if let Some(path) = configured {
        let absolute = path.metadata().and_then(|_| std::path::absolute(&path));
        return match absolute.on_path("find the agent at", &path) {
            Ok(absolute) => Ok(Some(absolute)),
            Err(error) => Err(error.hint("correct the setting pcc.agent.path")),
        };
    }
    if let Some(program) = find_program(PROGRAM) {
        return Ok(Some(program));
    }

    let Some(home) = std::env::home_dir() else { return Ok(None) };
    let candidates = [".local/bin", ".claude/local"].map(|dir| home.join(dir).join(PROGRAM));
    Ok(candidates.into_iter().find(|path| is_executable(path)))
}

/// Finds Claude Code as [`find`] does, and resolves links.
pub fn find_resolved(configured: Option<PathBuf>) -> Result<Option<PathBuf>> {
    Ok(find(configured)?.and_then(|path| path.canonicalize().ok()))
}

/// Returns the folder that holds the user's settings and transcripts.
pub fn config_dir() -> Option<PathBuf> {
    env_var("CLAUDE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

/// Returns the file that holds the user's MCP servers, among much else.
pub fn state_file() -> Option<PathBuf> {
    let dir = env_var("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(std::env::home_dir)?;
    Some(dir.join(STATE_FILE))
}

/// Returns the file name of a conversation's transcript.
pub fn transcript_name(conversation: &str) -> String {
    format!("{conversation}.jsonl")
}

/// Returns the last total cost in a transcript, from which a resumed conversation goes on counting.
pub fn cost_so_far(transcript: &Path) -> f64 {
    let lines = bounded::open_regular_file(transcript).into_iter().flat_map(bounded::lines);
    let states = lines.filter(|line| line.starts_with(br#"{"type":"cost-state""#));
    let cost =
        |line: Vec<u8>| serde_json::from_slice::<Value>(&line).ok()?["totalCostUSD"].as_f64();
    states.filter_map(cost).last().unwrap_or(0.0)
}
