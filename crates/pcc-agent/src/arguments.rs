//! What a command line for Claude Code asks for, so that git-pcc can stand in for `claude`.

use std::ffi::OsString;

const SUBCOMMANDS: [&str; 24] = [
    "accept-program",
    "agents",
    "attach",
    "auth",
    "auto-mode",
    "config",
    "doctor",
    "gateway",
    "import",
    "install",
    "kill",
    "logs",
    "mcp",
    "migrate-installer",
    "plugin",
    "plugins",
    "purge",
    "remote-control",
    "respawn",
    "rm",
    "setup-token",
    "stop",
    "update",
    "upgrade",
];
/// Those that are typed with nothing after them.
const STANDING_ALONE: [&str; 7] =
    ["agents", "doctor", "install", "mcp", "setup-token", "update", "upgrade"];
/// These print and exit, or put the agent in a place of Claude Code's own choosing.
const NO_SESSION_HERE: [&str; 12] = [
    "-v",
    "-V",
    "--version",
    "-h",
    "--help",
    "-w",
    "--worktree",
    "--bg",
    "--background",
    "--cloud",
    "--desktop",
    "--tmux",
];
const CHOOSE_A_CONVERSATION: [&str; 7] =
    ["-c", "--continue", "-r", "--resume", "--session-id", "--from-pr", "--teleport"];

pub fn has_flag(args: &[OsString], flags: &[&str]) -> bool {
    let mut before_the_prompt =
        args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.to_str());
    before_the_prompt.any(|arg| flags.contains(&arg.split('=').next().unwrap_or(arg)))
}

/// A lone word such as `auth` is likelier to be meant as a session's name.
pub fn is_surely_a_subcommand(words: &[OsString]) -> bool {
    match words {
        [word] => STANDING_ALONE.iter().any(|known| word == known),
        [word, ..] => SUBCOMMANDS.iter().any(|known| word == known),
        [] => false,
    }
}

/// False for `claude --version`, `claude mcp list` and the like.
pub fn starts_a_session(args: &[OsString]) -> bool {
    let is_subcommand = args.first().is_some_and(|first| {
        first == "ultrareview" || SUBCOMMANDS.iter().any(|known| first == known)
    });
    !is_subcommand && !has_flag(args, &NO_SESSION_HERE)
}

pub fn chooses_a_conversation(args: &[OsString]) -> bool {
    has_flag(args, &CHOOSE_A_CONVERSATION)
}

pub fn resumed_conversation(args: &[OsString]) -> Option<&str> {
    let mut words = args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.to_str());
    let flag =
        words.find(|word| ["-r", "--resume"].contains(word) || word.starts_with("--resume="))?;
    flag.strip_prefix("--resume=").or_else(|| words.next())
}
