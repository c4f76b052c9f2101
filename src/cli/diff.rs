//! `git pcc diff`. An agent wrote these lines, so a terminal gets them cleaned.

use std::path::Path;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_repo::views::diff::Form;

use super::args::DiffArgs;
use super::output::{self, ACCENT, BOLD, Output, paint, spelled_out};
use super::{Exit, pager, screen};

pub fn diff(dir: &Path, args: &DiffArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let form = if args.stat {
        Form::Stat
    } else if args.name_only {
        Form::Names
    } else if args.binary {
        Form::FullPatch
    } else {
        Form::Patch
    };
    let diff =
        pcc_repo::views::diff::diff(&project, args.session.name.as_deref(), form, &args.paths)?;
    if out.json {
        output::print_json(&diff, true);
    } else if !screen::ends_on_a_terminal() {
        output::print_bytes(&diff.text);
    } else if diff.text.is_empty() {
        output::note(format!("{} has no changes", diff.name));
    } else {
        pager::show(&coloured(&String::from_utf8_lossy(&diff.text)));
    }
    Ok(Exit::when(true))
}

/// Cleans one line of a hunk for the terminal, and colours it.
pub fn diff_line(text: &str) -> String {
    let style = match text.as_bytes().first() {
        Some(b'+') => AnsiColor::Green.on_default(),
        Some(b'-') => AnsiColor::Red.on_default(),
        Some(b'@') => ACCENT,
        _ => Style::new(),
    };
    paint(style, spelled_out(text))
}

fn coloured(patch: &str) -> String {
    let mut text = String::new();
    let mut is_in_a_header = false;
    for line in patch.lines() {
        if line.starts_with("diff --git ") {
            is_in_a_header = true;
        } else if line.starts_with("@@") {
            is_in_a_header = false;
        }
        text += &if is_in_a_header { paint(BOLD, spelled_out(line)) } else { diff_line(line) };
        text.push('\n');
    }
    text
}
