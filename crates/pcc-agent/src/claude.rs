//! How Claude Code is found, started and resumed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_core::decode;
use pcc_core::error::{Context, Result};
use pcc_core::process::{bounded, find_program, is_executable, variable};
use serde_json::{Map, Value, json};

use crate::arguments::{chooses_a_conversation, has_flag};
use crate::credential::CLOUDS;
use crate::telemetry;
use crate::user_settings::ClaudeSettings;

pub const PROGRAM: &str = "claude";
/// Under the home folder. Claude Code finds a conversation by its id in any subfolder of this.
pub const TRANSCRIPTS: &str = ".claude/projects";
pub const STATE_FILE: &str = ".claude.json";
pub const INSTALL_HINT: &str = "install Claude Code so that `claude` is on PATH, or name it with `git config pcc.agent.path FILE`";

const EFFORT_VARIABLE: &str = "CLAUDE_CODE_EFFORT_LEVEL";

/// Variables that choose models and how they are asked, and hold no secret.
const CARRIED: [&str; 12] = [
    EFFORT_VARIABLE,
    "MAX_THINKING_TOKENS",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
    "CLAUDE_CODE_MAX_RETRIES",
];

const BRIEFING: &str = "Work on the current branch and commit as you go; uncommitted changes are committed for you at the end, \
    but ignored files never reach the branch. There is no remote to push to. The network is limited to hosts that the \
    user allowed: if one is refused, say so rather than working around it.";

const UNATTENDED: &str = "You are running unattended in a git-pcc sandbox, so nobody can answer questions. Commands \
    that you leave running in the background are stopped after your final answer, so first wait for any whose result you need.";

/// A Stop hook that gives an agent one more turn if it leaves a command in the background. The host
/// cannot tell a server from a test that the agent means to wait for, and is about to stop either.
const BACKGROUND_REMINDER: &str = r#"case "$(cat)" in *'"stop_hook_active":true'*) ;; *'"type":"shell"'*) echo '{"decision":"block","reason":"A command is still running in the background. It will be stopped when you next end your turn, and you will not be told its result. If you need that, wait for it now in the foreground."}' ;; esac"#;

/// The tools that are allowed by name, for a repository whose settings forbid skipping permissions.
/// Its `ask` and `deny` rules still beat these.
const ALLOWED_TOOLS: [&str; 11] = [
    "Agent",
    "Bash",
    "Edit",
    "Monitor",
    "NotebookEdit",
    "Read",
    "Skill",
    "WebFetch",
    "WebSearch",
    "Write",
    "mcp__pcc",
];

/// The user's own Claude Code, by the name that they would run.
pub fn find(configured: Option<PathBuf>) -> Result<Option<PathBuf>> {
    if let Some(path) = configured {
        let found = path
            .metadata()
            .and_then(|_| std::path::absolute(&path))
            .on_path("find the agent at", &path);
        return found.map(Some).map_err(|error| error.hint("correct the setting pcc.agent.path"));
    }
    let usual = |dir: &&str| {
        Some(std::env::home_dir()?.join(dir).join(PROGRAM)).filter(|path| is_executable(path))
    };
    Ok(find_program(PROGRAM).or_else(|| [".local/bin", ".claude/local"].iter().find_map(usual)))
}

/// The same, with links resolved.
pub fn locate(configured: Option<PathBuf>) -> Result<Option<PathBuf>> {
    Ok(find(configured)?.and_then(|path| path.canonicalize().ok()))
}

/// Holds the user's settings and transcripts.
pub fn config_dir() -> Option<PathBuf> {
    variable("CLAUDE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

/// Holds the user's MCP servers, among much else.
pub fn state_file() -> Option<PathBuf> {
    Some(
        variable("CLAUDE_CONFIG_DIR")
            .map(PathBuf::from)
            .or_else(std::env::home_dir)?
            .join(STATE_FILE),
    )
}

/// A state file for a sandbox's empty home, so that Claude Code asks nothing before its first prompt.
pub fn first_run_answers(workspace: &Path, api_key: Option<&str>) -> String {
    // It knows a key by its last 20 characters.
    let approved: Vec<_> =
        api_key.map(|key| &key[key.len().saturating_sub(20)..]).into_iter().collect();
    json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": approved, "rejected": [] },
        "projects": { workspace.to_string_lossy(): { "hasTrustDialogAccepted": true } },
    })
    .to_string()
}

pub struct Invocation<'a> {
    pub conversation: &'a str,
    pub resume: bool,
    pub model: Option<&'a str>,
    pub max_turns: Option<u32>,
    /// The cost at which it stops itself, for a run whose requests the host does not relay.
    pub max_cost: Option<f64>,
    pub base_url: &'a str,
    /// Where it reports the cost of each response, for a run with a subscription.
    pub telemetry_url: Option<&'a str>,
    /// The guest, and the port on which it reaches the host's hooks and MCP server.
    pub desk: Option<(&'a Path, u16)>,
    /// The user's own arguments, if they are at the terminal.
    pub attended: Option<&'a [OsString]>,
}

impl Invocation<'_> {
    /// A repository's own settings beat the environment, and only these beat them.
    fn settings(&self) -> Value {
        let mut settings = json!({
            "env": { "ANTHROPIC_BASE_URL": self.base_url },
            // Claude Code's own sandbox cannot start inside ours, and every command would fail.
            "sandbox": { "enabled": false, "failIfUnavailable": false },
            // WebFetch would first ask api.anthropic.com about the page's host, and be refused.
            "skipWebFetchPreflight": true,
        });
        for (name, _) in CLOUDS {
            settings["env"][name] = "".into();
        }
        for (name, value) in self.telemetry_url.into_iter().flat_map(telemetry::variables) {
            settings["env"][name] = value.into();
        }
        if let Some((guest, port)) = self.desk {
            let command = format!(
                "{} call {port} hook 2>/dev/null || true",
                shlex::try_quote(&guest.to_string_lossy()).unwrap_or_default()
            );
            for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"] {
                settings["hooks"][event] = json!([{ "hooks": [{ "type": "command", "command": command, "timeout": 30 }] }]);
            }
            settings["disableAllHooks"] = false.into();
        }
        if self.attended.is_some() {
            settings["skipDangerousModePermissionPrompt"] = true.into();
        } else {
            settings["permissions"] =
                json!({ "defaultMode": "acceptEdits", "allow": ALLOWED_TOOLS });
            settings["hooks"]["Stop"] =
                json!([{ "hooks": [{ "type": "command", "command": BACKGROUND_REMINDER }] }]);
            settings["disableAllHooks"] = false.into();
        }
        settings
    }

    /// The prompt is not here: it goes on stdin.
    pub fn argv(&self) -> Vec<OsString> {
        let settings = self.settings();
        let servers = self.desk.map(|(guest, port)| {
            json!({ "mcpServers": { "pcc": { "command": guest, "args": ["call", port.to_string(), "mcp"] } } })
        });
        let (mode, situation): (&[&str], _) = match self.attended {
            Some(_) => (&[], "You are running in a git-pcc sandbox."),
            None => (&["-p", "--output-format=stream-json", "--verbose"], UNATTENDED),
        };
        let own = self.attended.unwrap_or_default();
        let verb = if self.resume { "resume" } else { "session-id" };
        let chosen = [
            (!has_flag(own, &["--permission-mode"]))
                .then(|| "--dangerously-skip-permissions".to_owned()),
            servers.map(|servers| format!("--mcp-config={servers}")),
            Some(format!("--settings={settings}")),
            Some(format!("--append-system-prompt={situation} {BRIEFING}")),
            (!chooses_a_conversation(own)).then(|| format!("--{verb}={}", self.conversation)),
            self.model.map(|model| format!("--model={model}")),
            self.max_turns.map(|turns| format!("--max-turns={turns}")),
            self.max_cost
                .filter(|_| self.attended.is_none())
                .map(|cost| format!("--max-budget-usd={cost:.6}")),
        ];
        let fixed = [PROGRAM].iter().chain(mode).map(OsString::from);
        fixed
            .chain(chosen.into_iter().flatten().map(OsString::from))
            .chain(own.iter().cloned())
            .collect()
    }
}

pub fn environment() -> Vec<(OsString, OsString)> {
    let fixed = [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "IS_SANDBOX",
    ]
    .map(|name| (name.into(), "1".into()));
    // A file that cannot be read is reported when the credential is looked for.
    let settings = ClaudeSettings::of_the_user().unwrap_or_default();
    let value_of = |name: &str| match variable(name).or_else(|| settings.variable(name)) {
        None if name == EFFORT_VARIABLE => settings.text("effortLevel").map(str::to_owned),
        value => value,
    };
    let carried = CARRIED.iter().filter_map(|name| Some((name.into(), value_of(name)?.into())));
    carried.chain(fixed).collect()
}

/// What a file of settings holds, however it was saved. One that is missing or blank holds none.
pub fn settings(file: &Path) -> Result<Map<String, Value>, String> {
    let bytes = match bounded::file(file, bounded::MAX_FILE) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| error.to_string())?,
    };
    match &decode::lossy(&bytes) {
        text if text.trim().is_empty() => Ok(Map::new()),
        text => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
}

pub fn transcript_name(conversation: &str) -> String {
    format!("{conversation}.jsonl")
}

/// The cost that a resumed conversation starts counting from.
pub fn cost_so_far(transcript: &Path) -> f64 {
    let lines = bounded::open(transcript).into_iter().flat_map(bounded::lines);
    let states = lines.filter(|line| line.starts_with(br#"{"type":"cost-state""#));
    let cost =
        |line: Vec<u8>| serde_json::from_slice::<Value>(&line).ok()?["totalCostUSD"].as_f64();
    states.filter_map(cost).last().unwrap_or(0.0)
}
