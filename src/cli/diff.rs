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
    let chosen =
        [(args.stat, Form::Stat), (args.name_only, Form::Names), (args.binary, Form::FullPatch)];
    let form = chosen.into_iter().find_map(|(is_chosen, form)| is_chosen.then_some(form));
    let diff = pcc_repo::views::diff::diff(
        &project,
        args.session.name.as_deref(),
        form.unwrap_or(Form::Patch),
        &args.paths,
    )?;
    if out.json {
        output::print_json(&diff, true);
    } else if !screen::is_watched() {
        output::print_bytes(&diff.text);
    } else if diff.text.is_empty() {
        output::note(format!("{} has no changes", diff.name));
    } else {
        pager::show(&coloured(&String::from_utf8_lossy(&diff.text)));
    }
    Ok(Exit::when(true))
}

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
    let mut is_in_a_header = false;
    let line = |text: &str| {
        is_in_a_header =
            text.starts_with("diff --git ") || is_in_a_header && !text.starts_with("@@");
        (if is_in_a_header { paint(BOLD, spelled_out(text)) } else { diff_line(text) }) + "\n"
    };
    patch.lines().map(line).collect()
}
