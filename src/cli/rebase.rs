//! `git pcc rebase`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_core::process::variable;
use pcc_core::terminal::line;
use pcc_core::units::count;
use pcc_repo::integration::rebase::{Conflict, Outcome, Rebased, Request};
use pcc_repo::project::Project;

use super::Exit;
use super::args::RebaseArgs;
use super::conflicts::kind;
use super::output::{BAD, BOLD, CAUTION, DIM, GOOD, Output, hanging, paint};

pub fn rebase(dir: &Path, args: RebaseArgs, out: Output) -> Result<ExitCode> {
    // Claude Code sets this for the commands that its agent runs.
    let is_from_its_agent = variable("CLAUDE_CODE_SESSION_ID").is_some();
    let request = Request {
        names: args.names,
        all: args.all,
        onto: args.onto,
        check: args.check,
        is_from_its_agent,
        ..Request::default()
    };
    let report = pcc_repo::integration::rebase::rebase(&Project::open(dir)?, &request)?;
    out.result(&report, || {
        let sessions = report.sessions.iter().map(|it| describe(it, report.check));
        String::from_iter(sessions) + &left_out(&report.left_out)
    });
    match report.operation {
        Some(id) => out.advise(format!("`git pcc undo {id}` takes this back.")),
        None if report.sessions.is_empty() && report.left_out.is_empty() => {
            out.advise("There is no session but the main checkout")
        }
        None => {}
    }
    Ok(Exit::when(report.is_good()))
}

fn describe(it: &Rebased, is_a_check: bool) -> String {
    let onto = line(it.onto.as_deref().unwrap_or("its target"));
    let dropped = if it.dropped > 0 {
        format!(", leaving out {} that need not go there", it.dropped)
    } else {
        String::new()
    };
    let moved = |verb: &str| {
        format!("{} onto {onto}: {}{dropped}", paint(GOOD, verb), count(it.commits, "commit"))
    };
    let verdict = match it.outcome {
        Outcome::Rebased => moved("was rebased"),
        Outcome::WouldRebase => moved("would be rebased"),
        Outcome::UpToDate => format!("is up to date with {onto}"),
        Outcome::Merged => "has been merged; `git pcc cleanup` removes it".to_owned(),
        Outcome::Conflict if is_a_check => format!("{} with {onto}", paint(BAD, "would conflict")),
        Outcome::Conflict if it.conflicts.iter().any(Conflict::is_a_fault) => format!(
            "{} with {onto}, and is as it was; run `git rebase {onto}` inside it, and correct the result",
            paint(BAD, "conflicts")
        ),
        Outcome::Conflict => format!(
            "{} with {onto}, and is as it was; run `git pcc rebase` inside it",
            paint(BAD, "conflicts")
        ),
        Outcome::Stopped => format!(
            "{} on its way onto {onto}; go on with `git pcc conflicts`",
            paint(BAD, "has stopped")
        ),
        Outcome::Skipped => format!(
            "{}: {}",
            paint(CAUTION, "was skipped"),
            hanging(it.reason.as_deref().unwrap_or_default(), 2)
        ),
    };
    let resolved = match it.outcome {
        Outcome::Skipped => None,
        _ => super::land::resolved(&it.resolved).map(|files| format!("  {files}\n")),
    };
    format!(
        "{} {verdict}\n{}{}",
        paint(BOLD, &it.name),
        resolved.unwrap_or_default(),
        it.conflicts.iter().map(conflict).collect::<String>()
    )
}

pub fn conflict(it: &Conflict) -> String {
    let symbol = it.symbol.as_ref().map(|name| format!("::{name}")).unwrap_or_default();
    let explanation = it.explanation().map(|text| format!("    {}\n", line(&text)));
    let source = it.commit.as_ref().map_or("uncommitted work", |id| id.short());
    format!(
        "  {}  {}\n{}",
        line(&(it.path.clone() + &symbol)),
        paint(DIM, format!("{}, in {source}", kind(&it.kind))),
        explanation.unwrap_or_default()
    )
}

/// The line that names the worktrees that `--all` passed over, if there are any.
pub fn left_out(names: &[SessionName]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let names = names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    format!("Left out, as they hold no agent's work: {names}\n")
}
