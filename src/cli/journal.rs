//! `git pcc log`, `git pcc show` and `git pcc undo`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_core::{SessionName, lossy_path, units};
use pcc_repo::oplog::{self, Logged};
use pcc_repo::project::Project;
use pcc_repo::state::sessions::Sessions;
use pcc_repo::undo::{Request, Restored};
use pcc_repo::views::show::Source;
use serde_json::json;

use super::Exit;
use super::args::{LogArgs, ShowArgs, UndoArgs};
use super::output::{self, BOLD, DIM, Output, paint, some_of, words};
use super::table::{self, number, plain};

/// The session that the user means, which may have been removed.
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
    let row = |it: &Logged| {
        let remarks = [
            it.moved
                .as_ref()
                .map(|it| format!("{} from {} to {}", it.branch, it.from.short(), it.to.short())),
            it.undoes.map(|id| format!("of {id}")),
            it.by_agent.then(|| "by an agent".to_owned()),
            it.undone.then(|| "undone".to_owned()),
            (!it.left_out.is_empty()).then(|| format!("without {}", some_of(&it.left_out))),
        ];
        [
            (BOLD, it.id.to_string()),
            plain(units::age(it.at)),
            plain(words(it.kind)),
            (BOLD, it.session.to_string()),
            plain(it.head.as_ref().map_or("-", |head| head.short())),
            number(it.dirty_files),
            (DIM, remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")),
        ]
    };
    out.paged(&json!({ "operations": operations }), || {
        table::unless_empty(
            ["ID", "AGE", "WHAT", "SESSION", "HEAD", "DIRTY", "NOTE"],
            operations.iter().map(row).collect(),
        )
    });
    out.advise(match operations.is_empty() {
        true => name.map_or("The log is empty".to_owned(), |name| {
            format!("The log has nothing of a session named {name}")
        }),
        false => format!(
            "`git pcc undo ID` brings one back, and `git pcc show ID PATH` prints one of its files. Each is kept for {}.",
            units::duration(oplog::expiry(&project)?)
        ),
    });
    Ok(Exit::when(true))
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
            files.iter().map(|file| format!("{:8}  {}\n", file.change, line(&file.path))).collect()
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
        out.paged(&report, || text.lines().map(|it| output::spelled_out(it) + "\n").collect());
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
    let report = pcc_repo::undo::undo(&Project::open(dir)?, &request)?;
    let describe = |it: &Restored| {
        let verb = if args.dry_run { "Would restore" } else { "Restored" };
        let renamed = it
            .renamed_from
            .as_ref()
            .map(|old| format!("{old}, whose name, folder or branch is taken, as "));
        let branch = it.branch.as_deref().map_or("a detached HEAD".to_owned(), line);
        let dirty = (it.dirty_files > 0)
            .then(|| format!(", with {}", units::count(it.dirty_files, "uncommitted file")));
        let mut text = format!(
            "{verb} {}{} on {branch}{}\n  {}\n",
            renamed.unwrap_or_default(),
            paint(BOLD, &it.name),
            dirty.unwrap_or_default(),
            line(&it.worktree)
        );
        if it.commits_taken_off > 0 {
            text += &format!(
                "  This takes {} off the branch\n",
                units::count(it.commits_taken_off, "later commit")
            );
        }
        for (heading, paths) in [
            ("Later edits stay", &it.later_edits),
            ("Copied again from the main checkout", &it.copied_again),
            ("Not saved, and so not back", &it.left_out),
        ] {
            if !paths.is_empty() {
                text += &format!("  {heading}: {}\n", some_of(paths));
            }
        }
        text
    };
    let moved = |it: &oplog::BranchMove| {
        format!(
            "{} {} from {} to {}\n",
            if args.dry_run { "Would move" } else { "Moved" },
            paint(BOLD, line(&it.branch)),
            it.from.short(),
            it.to.short()
        )
    };
    out.result(&report, || {
        report.branches.iter().map(moved).chain(report.sessions.iter().map(describe)).collect()
    });
    output::warn_all(report.sessions.iter().flat_map(|it| &it.warnings).chain(&report.warnings));
    if !report.passed_over.is_empty() {
        let ids: Vec<_> = report.passed_over.iter().map(u64::to_string).collect();
        out.advise(format!(
            "Passed over what others asked for: {}. `git pcc undo ID` takes one of those back.",
            some_of(&ids)
        ));
    }
    match report.operation {
        _ if report.undone.is_none() => output::note(
            "There is nothing to undo. For a snapshot from `git pcc log`, give its ID.".to_owned(),
        ),
        Some(id)
            if report.sessions.iter().any(|it| !it.recreated) || !report.branches.is_empty() =>
        {
            out.advise(format!("What was there is saved: `git pcc undo {id}` brings it back"));
        }
        _ => {}
    }
    Ok(Exit::when(report.undone.is_some()))
}
