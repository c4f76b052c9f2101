//! The man page. Git asks `man` for one page alone, `git-pcc`, so every command is on it.

use clap::{Arg, Command, CommandFactory};
use roff::{Inline, Roff, bold, italic, roman};

use super::{Cli, GROUPS, about, examples, members, with_descendants};

const DESCRIPTION: &str = "\
A session is one named piece of work: a worktree, its branch and a target branch. An agent works in it on this \
machine or in a sandbox. Claims and a forecast keep sessions apart; a structural merge and a landing queue bring \
their work together. What is removed, rebased or overwritten is saved first, for git pcc undo. With no command, \
git pcc shows the status.";

const APPENDICES: [(&str, &[(&str, &str)]); 3] = [
    (
        "EXIT STATUS",
        &[
            ("0", "Done, or yes"),
            ("1", "A negative outcome, such as conflicts that remain or a run that failed"),
            ("2", "Bad usage or environment"),
        ],
    ),
    (
        "CONFIGURATION",
        &[
            ("pcc.*", "The settings, which git pcc config list shows with their sources"),
            ("color.pcc, color.ui", "auto, always or never; for diff, color.diff comes between"),
            ("core.pager, pager.pcc", "The pager for long results, as in git-config(1)"),
        ],
    ),
    (
        "ENVIRONMENT",
        &[
            ("ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN", "The credential of a sandboxed agent"),
            ("GIT_PAGER, PAGER", "The pager, as for git"),
            ("NO_COLOR", "Turns colour off"),
            ("PCC_LOG", "A tracing level; debug is the same as --verbose"),
        ],
    ),
];

pub fn page() -> String {
    let mut root = Cli::command();
    root.build();
    let mut page = Roff::new();
    let source = concat!("git-pcc ", env!("CARGO_PKG_VERSION"));
    // With no date, the page stays the same from one `install` to the next.
    page.control("TH", ["GIT-PCC", "1", "\"\"", source, "git-pcc Manual"]);
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("git-pcc - {}", about(&root)))]);
    page.control("SH", ["SYNOPSIS"]).text([bold("git pcc"), roman(" [OPTIONS] [COMMAND]")]);
    page.control("SH", ["DESCRIPTION"]).text([roman(DESCRIPTION)]);
    page.control("SH", ["OPTIONS"]);
    for arg in root.get_arguments() {
        argument(&mut page, arg);
    }
    for group in GROUPS {
        page.control("SH", [&*group.title.to_uppercase()]);
        for (path, command) in
            members(&root, group).into_iter().flat_map(|command| with_descendants(command, &[]))
        {
            describe(&mut page, command, &path, &examples(&root, &path));
        }
    }
    for (title, entries) in APPENDICES {
        page.control("SH", [title]);
        for (term, meaning) in entries {
            define(&mut page, vec![bold(*term)], meaning);
        }
    }
    page.control("SH", ["SEE ALSO"]).text([roman("git(1), git-worktree(1), githooks(5)")]);
    page.render()
}

fn describe(page: &mut Roff, command: &Command, path: &[&str], examples: &[&str]) {
    page.control("SS", [&*format!("git pcc {}", path.join(" "))]).text([roman(about(command))]);
    let usage = command.clone().render_usage().to_string();
    for form in usage.trim_start_matches("Usage:").lines() {
        page.control("PP", []).text([bold(form.trim())]);
    }
    // `sandbox run` has the options of `sandbox`, just above it.
    if command.get_name() != "run" {
        let is_its_own = |arg: &&Arg| !arg.is_global_set() && arg.get_id() != "help";
        for arg in command.get_arguments().filter(is_its_own) {
            argument(page, arg);
        }
    }
    if let Some(note) = command.get_after_help() {
        page.control("PP", []).text([roman(note.to_string())]);
    }
    page.control("PP", []);
    for example in examples {
        page.text([roman(format!("$ {example}"))]).control("br", []);
    }
}

fn argument(page: &mut Roff, arg: &Arg) {
    if arg.is_hide_set() {
        return;
    }
    let short = if arg.get_long().is_some() { arg.get_short() } else { None };
    let short = short.map(|letter| bold(format!("-{letter}, ")));
    let form = if arg.is_positional() { italic(arg.to_string()) } else { bold(arg.to_string()) };
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let defaults = arg.get_default_values().iter().map(|value| value.display().to_string());
        let choices =
            arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
        for (label, values) in
            [("default", defaults.collect()), ("one of", choices.collect::<Vec<_>>())]
        {
            if !values.is_empty() {
                meaning += &format!(" [{label}: {}]", values.join(", "));
            }
        }
    }
    define(page, short.into_iter().chain([form]).collect(), meaning.trim());
}

fn define(page: &mut Roff, term: Vec<Inline>, meaning: &str) {
    page.control("TP", []).text(term).text([roman(meaning)]);
}
