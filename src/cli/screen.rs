//! Decides about colour and paging, as git's settings say. Those are read only once there is styled text to show.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anstream::ColorChoice;
use pcc_core::config::parse_boolean;
use pcc_core::process::env_var;
use pcc_git::DisplaySettings;
use rustix::fs::{FileType, fstat};

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What the choice of colours depends on in the running command.
struct Command {
    dir: PathBuf,
    is_a_diff: bool,
}

static COMMAND: OnceLock<Command> = OnceLock::new();

pub fn set_command(dir: &Path, is_a_diff: bool) {
    COMMAND.get_or_init(|| Command { dir: dir.to_owned(), is_a_diff });
}

pub fn settings() -> &'static DisplaySettings {
    static SETTINGS: OnceLock<DisplaySettings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        DisplaySettings::load(COMMAND.get().map_or(Path::new("."), |command| &command.dir))
    })
}

/// Whether git itself has put a pager on stdout, for `git -p pcc` or `pager.pcc`.
pub fn is_in_gits_pager() -> bool {
    env_var("GIT_PAGER_IN_USE").is_some_and(|value| parse_boolean(&value) == Ok(true))
        && fstat(io::stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo())
}

/// Whether stdout ends on a terminal, which must not be given an agent's control characters.
pub fn ends_on_a_terminal() -> bool {
    io::stdout().is_terminal() || is_in_gits_pager()
}

/// Returns how many columns a result may use, or `None` unless it ends on a terminal.
pub fn columns() -> Option<usize> {
    let from_git = || if is_in_gits_pager() { env_var("COLUMNS")?.parse().ok() } else { None };
    super::output::width(io::stdout()).or_else(from_git).filter(|columns| *columns > 0)
}

pub fn has_colour(stream: Stream) -> bool {
    wants_colour(stream, stream == Stream::Stdout && is_in_gits_pager())
}

pub fn has_colour_in_a_pager() -> bool {
    wants_colour(Stream::Stdout, true)
}

fn wants_colour(stream: Stream, is_paged: bool) -> bool {
    if env_var("NO_COLOR").is_some() {
        return false;
    } else if env_var("CLICOLOR_FORCE").is_some() {
        return true;
    }

    let is_a_diff = COMMAND.get().is_some_and(|command| command.is_a_diff);
    let keys: &[&str] = if is_a_diff {
        &["color.pcc", "color.diff", "color.ui"]
    } else {
        &["color.pcc", "color.ui"]
    };
    let chosen = keys.iter().find_map(|key| settings().get(key));
    let is_off = |value: &str| parse_boolean(value) == Ok(false);
    match chosen.map(str::to_lowercase).as_deref() {
        Some("always") => true,
        Some(value) if value == "never" || is_off(value) => false,
        _ if is_paged => {
            env_var("TERM").is_some_and(|name| name != "dumb")
                && !settings().get("color.pager").is_some_and(is_off)
        }
        _ if stream == Stream::Stdout => {
            anstream::Stdout::choice(&io::stdout()) != ColorChoice::Never
        }
        _ => anstream::Stderr::choice(&io::stderr()) != ColorChoice::Never,
    }
}
