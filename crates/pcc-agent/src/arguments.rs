//! Reads what a command line for Claude Code asks for, so that `git pcc start` can be used in place of `claude`.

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
/// The subcommands that are typed with nothing after them.
const SUBCOMMANDS_WITHOUT_ARGUMENTS: [&str; 7] =
    ["agents", "doctor", "install", "mcp", "setup-token", "update", "upgrade"];
/// The flags that print and exit, or that put the agent in a place of Claude Code's own choosing.
const FLAGS_WITHOUT_A_SESSION: [&str; 12] = [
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
/// The flags that say which conversation to begin or continue.
const CONVERSATION_FLAGS: [&str; 7] =
    ["-c", "--continue", "-r", "--resume", "--session-id", "--from-pr", "--teleport"];

/// Whether any of `flags` comes before `--`, with or without `=VALUE`.
pub fn has_flag(args: &[OsString], flags: &[&str]) -> bool {
    let mut before_the_prompt =
        args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.to_str());
    before_the_prompt.any(|arg| flags.contains(&arg.split('=').next().unwrap_or(arg)))
}

/// Whether the words can only be a subcommand of Claude Code. A lone word such as `auth` is likelier to be meant as a
/// session's name.
pub fn is_surely_a_subcommand(words: &[OsString]) -> bool {
    match words {
        [word] => SUBCOMMANDS_WITHOUT_ARGUMENTS.iter().any(|known| word == known),
        [word, ..] => SUBCOMMANDS.iter().any(|known| word == known),
        [] => false,
    }
}

/// Whether the command line starts an agent here. It does not for `claude --version`, `claude mcp list` and the like.
pub fn starts_a_session(args: &[OsString]) -> bool {
    let is_subcommand = args.first().is_some_and(|first| {
        first == "ultrareview" || SUBCOMMANDS.iter().any(|known| first == known)
    });
    !is_subcommand && !has_flag(args, &FLAGS_WITHOUT_A_SESSION)
}

pub fn chooses_a_conversation(args: &[OsString]) -> bool {
    has_flag(args, &CONVERSATION_FLAGS)
}

/// Returns the argument of `--resume`, if there is one.
pub fn resumed_conversation(args: &[OsString]) -> Option<&str> {
    let mut words = args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.to_str());
    let flag =
        words.find(|word| ["-r", "--resume"].contains(word) || word.starts_with("--resume="))?;
    flag.strip_prefix("--resume=").or_else(|| words.next())
}
