//! `git pcc log`, `show` and `undo`, which list the operation log, read its snapshots and restore them.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::{SessionName, lossy_path, units};
use pcc_repo::oplog::{self, LogLine};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::undo::{self, Request, Restored};
use pcc_repo::views::show::Source;
use serde_json::json;

use super::Exit;
use super::args::{LogArgs, ShowArgs, UndoArgs};
use super::output::{self, BOLD, DIM, Output, Rendered, format_short_list, paint, words};
use super::table::{self, Cell, number, plain};

/// Returns the name of the session that the user means, which may have been removed.
fn session_named(project: &Project, name: &str) -> Result<SessionName> {
    match Sessions::load(project)?.lookup(project, name) {
        Some(session) => Ok(session.name.clone()),
        None => SessionName::parse(name.strip_prefix("pcc/").unwrap_or(name)),
    }
}

pub fn log(dir: &Path, args: &LogArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let name = args.name.as_ref().map(|name| session_named(&project, name)).transpose()?;
    let operations = oplog::log(&project, name.as_ref(), args.max_count.unwrap_or(usize::MAX))?;

    out.paged(&json!({ "operations": operations }), || {
        table::unless_empty(
            ["ID", "AGE", "WHAT", "SESSION", "HEAD", "DIRTY", "NOTE"],
            operations.iter().map(|operation| log_row(operation, project.now())).collect(),
        )
    });

    let advice = match name {
        _ if !operations.is_empty() => format!(
            "`git pcc undo ID` brings one back, and `git pcc show ID PATH` prints one of its files. Each is kept for {}.",
            units::format_duration(oplog::retention_period(&project)?)
        ),
        Some(name) => format!("The log has nothing of a session named {name}"),
        None => "The log is empty".to_owned(),
    };
    out.advise(advice);
    Ok(Exit::when(true))
}

fn log_row(operation: &LogLine, now: Timestamp) -> [Cell; 7] {
    let mut notes = Vec::new();
    if let Some(moved) = &operation.moved {
        notes.push(format!("{} from {} to {}", moved.branch, moved.from.short(), moved.to.short()));
    }
    if let Some(id) = operation.undoes {
        notes.push(format!("of {id}"));
    }
    if operation.by_agent {
        notes.push("by an agent".to_owned());
    }
    if operation.undone {
        notes.push("undone".to_owned());
    }
    if !operation.left_out.is_empty() {
        notes.push(format!("without {}", format_short_list(&operation.left_out)));
    }
    [
        (BOLD, operation.id.to_string()),
        plain(units::format_age(operation.at, now)),
        plain(words(operation.kind)),
        (BOLD, operation.session.to_string()),
        plain(operation.head.as_ref().map_or("-", |head| head.short())),
        number(operation.dirty_files),
        (DIM, notes.join("; ")),
    ]
}

pub fn show(dir: &Path, args: &ShowArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let session = args.session.as_ref().map(|name| session_named(&project, name)).transpose()?;
    let (name, path) = match args.snapshot.split_once(':') {
        Some((name, path)) if args.path.is_none() => (name, Some(PathBuf::from(path))),
        _ => (args.snapshot.as_str(), args.path.clone()),
    };
    let source = Source::find(&project, name, session.as_ref())?;
    let Some(path) = path else {
        let files = source.differences()?;
        out.paged(&json!({ "commit": source.commit, "files": files }), || {
            files
                .iter()
                .map(|file| format!("{:8}  {}\n", file.change, escape_line(&file.path)))
                .collect()
        });
        if files.is_empty() {
            out.advise("It has no uncommitted changes");
        }
        return Ok(Exit::when(true));
    };
    let bytes = source.file(&path)?;
    if out.json || std::io::stdout().is_terminal() {
        let text = String::from_utf8_lossy(&bytes);
        let report = json!({ "commit": source.commit, "path": lossy_path(&path), "text": text });
        out.paged(&report, || text.lines().map(|line| output::spelled_out(line) + "\n").collect());
    } else {
        output::print_bytes(&bytes);
    }
    Ok(Exit::when(true))
}

pub fn undo(dir: &Path, args: &UndoArgs, out: Output) -> Result<ExitCode> {
    let request = Request {
        number: args.id,
        keeps_later_work: args.keep || args.id.is_none(),
        dry_run: args.dry_run,
    };
    let report = undo::undo(&Project::open(dir)?, &request)?;
    out.rendered(&report, render_undo(&report, args.dry_run));
    Ok(Exit::when(report.undone.is_some()))
}

pub fn render_undo(report: &undo::Report, dry_run: bool) -> Rendered {
    let mut rendered = Rendered::default();
    for moved in &report.branches {
        let verb = if dry_run { "Would move" } else { "Moved" };
        let branch = paint(BOLD, escape_line(&moved.branch));
        rendered.result +=
            &format!("{verb} {branch} from {} to {}\n", moved.from.short(), moved.to.short());
    }
    for session in &report.sessions {
        rendered.result += &describe_restored(session, dry_run);
        rendered.warnings.extend_from_slice(&session.warnings);
    }
    rendered.warnings.extend_from_slice(&report.warnings);

    if !report.passed_over.is_empty() {
        let ids: Vec<_> = report.passed_over.iter().map(u64::to_string).collect();
        rendered.advice.push(format!(
            "Skipped what others asked for: {}. `git pcc undo ID` takes one of those back.",
            format_short_list(&ids)
        ));
    }
    let has_overwritten =
        report.sessions.iter().any(|session| !session.recreated) || !report.branches.is_empty();
    if report.undone.is_none() {
        let text = "There is nothing to undo. For a snapshot from `git pcc log`, give its ID.";
        rendered.refusals = paint(DIM, text) + "\n";
    } else if has_overwritten && let Some(id) = report.operation {
        rendered
            .advice
            .push(format!("What was there is saved: `git pcc undo {id}` brings it back"));
    }
    rendered
}

fn describe_restored(session: &Restored, dry_run: bool) -> String {
    let mut text = if dry_run { "Would restore " } else { "Restored " }.to_owned();
    if let Some(old_name) = &session.renamed_from {
        text += &format!("{old_name}, whose name, folder or branch is taken, as ");
    }
    let branch = session.branch.as_deref().map_or("a detached HEAD".to_owned(), escape_line);
    text += &format!("{} on {branch}", paint(BOLD, &session.name));
    if session.dirty_files > 0 {
        text += &format!(", with {}", units::count_noun(session.dirty_files, "uncommitted file"));
    }
    text += &format!("\n  {}\n", escape_line(&session.worktree));

    if session.commits_taken_off > 0 {
        let commits = units::count_noun(session.commits_taken_off, "later commit");
        text += &format!("  This takes {commits} off the branch\n");
    }
    for (heading, paths) in [
        ("Later edits stay", &session.later_edits),
        ("Copied again from the main checkout", &session.copied_again),
        ("Not saved, and so not back", &session.left_out),
    ] {
        if !paths.is_empty() {
            text += &format!("  {heading}: {}\n", format_short_list(paths));
        }
    }
    text
}
