//! Builds the command line, the settings and the environment with which Claude Code runs in a sandbox.

use std::ffi::OsString;
use std::path::Path;

use pcc_core::process::env_var;
use serde_json::{Value, json};

use super::{CLOUD_VARIABLES, ClaudeSettings, PROGRAM};
use crate::arguments::{chooses_a_conversation, has_flag};
use crate::telemetry;

const EFFORT_VARIABLE: &str = "CLAUDE_CODE_EFFORT_LEVEL";

/// The user's variables that a sandbox gets too. They choose models and how they are asked, and hold no secret.
const FORWARDED_VARIABLES: [&str; 12] = [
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

/// What is added to the system prompt of every sandboxed agent.
const SANDBOX_INSTRUCTIONS: &str = "Work on the current branch and commit as you go; uncommitted changes are committed for you at the end, \
    but ignored files never reach the branch. There is no remote to push to. git-pcc's own commands are not installed \
    here, whatever the repository's notes say, so use plain git. The network is limited to hosts that the \
    user allowed: if one is refused, say so rather than working around it.";

/// What is added before that when nobody is at the terminal.
const UNATTENDED_INSTRUCTIONS: &str = "You are running unattended in a git-pcc sandbox, and an answer from the user may \
    take hours. Ask only if the task cannot be finished without one: call the ask_user tool, or end your turn on the question. \
    Never end with an offer to do more. Your last message is shown to the user beside your diff, so say there what you could \
    not do or test. Commands that you leave running in the background are stopped after your final answer, so first wait for \
    any whose result you need.";

/// The events that the host hears of from every agent, for claims and notifications.
const HOOK_EVENTS: [&str; 4] = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"];
/// The further events that show whether an agent at a terminal waits for the user.
const TERMINAL_HOOK_EVENTS: [&str; 4] =
    ["PermissionRequest", "Notification", "PostToolUseFailure", "Stop"];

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

/// Returns a state file for a sandbox's empty home, so that Claude Code asks nothing before its first prompt.
pub fn initial_state_file(workspace: &Path, api_key: Option<&str>) -> String {
    // Claude Code recognises an approved key by its last 20 characters.
    let approved: Vec<_> =
        api_key.map(|key| &key[key.len().saturating_sub(20)..]).into_iter().collect();
    json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": approved, "rejected": [] },
        "projects": { workspace.to_string_lossy(): { "hasTrustDialogAccepted": true } },
    })
    .to_string()
}

/// How Claude Code is to be started in a sandbox.
pub struct Invocation<'a> {
    /// The id of the conversation to begin or to resume.
    pub conversation: &'a str,
    pub resume: bool,
    pub model: Option<&'a str>,
    pub max_turns: Option<u32>,
    /// The cost at which Claude Code stops itself, for a run whose requests the host does not relay.
    pub max_cost: Option<f64>,
    /// Whether each piece of a response is reported as it arrives, which shows that a long one is no stall.
    pub streams_responses: bool,
    /// Whether stdin has the lines of [`super::input`], so that messages can follow the prompt.
    pub takes_messages: bool,
    /// The address of the model API, as the sandbox reaches it.
    pub base_url: &'a str,
    /// Where Claude Code reports the cost of each response, for a run with a subscription.
    pub telemetry_url: Option<&'a str>,
    /// The guest program, and the port on which it reaches the host's hooks and MCP server.
    pub agent_rpc: Option<(&'a Path, u16)>,
    /// The user's own arguments, if they are at the terminal. `None` means an unattended run.
    pub interactive_args: Option<&'a [OsString]>,
}

impl Invocation<'_> {
    /// Returns the value of `--settings`. A repository's own settings override the environment, and only these override
    /// them.
    fn settings(&self) -> Value {
        let mut settings = json!({
            "env": { "ANTHROPIC_BASE_URL": self.base_url },
            // Claude Code's own sandbox cannot start inside ours, and every command would fail.
            "sandbox": { "enabled": false, "failIfUnavailable": false },
            // WebFetch would first ask api.anthropic.com about the page's host, and be refused.
            "skipWebFetchPreflight": true,
        });
        for (name, _) in CLOUD_VARIABLES {
            settings["env"][name] = "".into();
        }
        if let Some(url) = self.telemetry_url {
            for (name, value) in telemetry::variables(url) {
                settings["env"][name] = value.into();
            }
        }

        if let Some((guest, port)) = self.agent_rpc {
            let command = format!(
                "{} call {port} hook 2>/dev/null || true",
                shlex::try_quote(&guest.to_string_lossy()).unwrap_or_default()
            );
            let mut events = HOOK_EVENTS.to_vec();
            if self.interactive_args.is_some() {
                events.extend(TERMINAL_HOOK_EVENTS);
            }
            for event in events {
                settings["hooks"][event] = json!([{ "hooks": [{ "type": "command", "command": command, "timeout": 30 }] }]);
            }
            settings["disableAllHooks"] = false.into();
        }

        if self.interactive_args.is_some() {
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

    /// Returns the command line. The prompt is not part of it: that goes on stdin.
    pub fn argv(&self) -> Vec<OsString> {
        let is_unattended = self.interactive_args.is_none();
        let user_args = self.interactive_args.unwrap_or_default();
        let mut args = vec![PROGRAM.to_owned()];

        if is_unattended {
            args.extend(["-p", "--output-format=stream-json", "--verbose"].map(str::to_owned));
        }
        if self.takes_messages {
            args.extend(
                ["--input-format=stream-json", "--replay-user-messages"].map(str::to_owned),
            );
        }
        if is_unattended && self.streams_responses {
            args.push("--include-partial-messages".to_owned());
        }
        if !has_flag(user_args, &["--permission-mode"]) {
            args.push("--dangerously-skip-permissions".to_owned());
        }
        if let Some((guest, port)) = self.agent_rpc {
            let server = json!({ "command": guest, "args": ["call", port.to_string(), "mcp"] });
            args.push(format!("--mcp-config={}", json!({ "mcpServers": { "pcc": server } })));
        }
        args.push(format!("--settings={}", self.settings()));

        let situation = if is_unattended {
            UNATTENDED_INSTRUCTIONS
        } else {
            "You are running in a git-pcc sandbox."
        };
        args.push(format!("--append-system-prompt={situation} {SANDBOX_INSTRUCTIONS}"));
        if !chooses_a_conversation(user_args) {
            let flag = if self.resume { "--resume" } else { "--session-id" };
            args.push(format!("{flag}={}", self.conversation));
        }

        if let Some(model) = self.model {
            args.push(format!("--model={model}"));
        }
        if let Some(turns) = self.max_turns {
            args.push(format!("--max-turns={turns}"));
        }
        if is_unattended && let Some(cost) = self.max_cost {
            args.push(format!("--max-budget-usd={cost:.6}"));
        }
        args.into_iter().map(OsString::from).chain(user_args.iter().cloned()).collect()
    }
}

/// Returns the variables that Claude Code gets in a sandbox.
pub fn environment() -> Vec<(OsString, OsString)> {
    // A file that cannot be read is reported when the credential is looked for.
    let settings = ClaudeSettings::read_user_file().unwrap_or_default();

    let mut variables = Vec::new();
    for name in FORWARDED_VARIABLES {
        let mut value = env_var(name).or_else(|| settings.variable(name));
        if value.is_none() && name == EFFORT_VARIABLE {
            value = settings.text("effortLevel").map(str::to_owned);
        }
        if let Some(value) = value {
            variables.push((name.into(), value.into()));
        }
    }
    for name in [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "IS_SANDBOX",
    ] {
        variables.push((name.into(), "1".into()));
    }
    variables
}
