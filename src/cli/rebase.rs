//! `git pcc rebase`, and the text of its conflicts, which `land` shows too.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_core::process::env_var;
use pcc_core::terminal::escape_line;
use pcc_core::units::count_noun;
use pcc_repo::integration::rebase::{Conflict, Outcome, Report, Request, SessionReport};
use pcc_repo::project::Project;

use super::Exit;
use super::args::RebaseArgs;
use super::conflicts::kind;
use super::output::{BAD, BOLD, CAUTION, DIM, GOOD, Output, Rendered, hanging, paint};

pub fn rebase(dir: &Path, args: RebaseArgs, out: Output) -> Result<ExitCode> {
    // Claude Code sets this for the commands that its agent runs.
    let is_from_its_agent = env_var("CLAUDE_CODE_SESSION_ID").is_some();
    let request = Request {
        names: args.names,
        all: args.all,
        onto: args.onto,
        check: args.check,
        is_from_its_agent,
        ..Request::default()
    };
    let report = pcc_repo::integration::rebase::rebase(&Project::open(dir)?, &request)?;
    out.rendered(&report, render(&report));
    Ok(Exit::when(report.is_success()))
}

pub fn render(report: &Report) -> Rendered {
    let sessions: String =
        report.sessions.iter().map(|session| describe(session, report.check)).collect();
    let mut rendered = Rendered::new(sessions + &left_out(&report.left_out));
    if let Some(id) = report.operation {
        rendered.advice.push(format!("`git pcc undo {id}` takes this back."));
    } else if report.sessions.is_empty() && report.left_out.is_empty() {
        rendered.advice.push("There is no session but the main checkout".to_owned());
    }
    rendered
}

fn describe(session: &SessionReport, is_dry_run: bool) -> String {
    let onto = escape_line(session.onto.as_deref().unwrap_or("its target"));
    let dropped = if session.dropped > 0 {
        format!(", leaving out {} that need not go there", session.dropped)
    } else {
        String::new()
    };
    let moved = |verb: &str| {
        format!(
            "{} onto {onto}: {}{dropped}",
            paint(GOOD, verb),
            count_noun(session.commits, "commit")
        )
    };
    let verdict = match session.outcome {
        Outcome::Rebased => moved("was rebased"),
        Outcome::WouldRebase => moved("would be rebased"),
        Outcome::UpToDate => format!("is up to date with {onto}"),
        Outcome::Merged => "has been merged; `git pcc cleanup` removes it".to_owned(),
        Outcome::Conflict if is_dry_run => format!("{} with {onto}", paint(BAD, "would conflict")),
        Outcome::Conflict if session.conflicts.iter().any(Conflict::is_bad_clean_merge) => format!(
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
            hanging(session.reason.as_deref().unwrap_or_default(), 2)
        ),
    };
    let resolved = match session.outcome {
        Outcome::Skipped => None,
        _ => super::land::resolved(&session.resolved).map(|files| format!("  {files}\n")),
    };
    format!(
        "{} {verdict}\n{}{}",
        paint(BOLD, &session.name),
        resolved.unwrap_or_default(),
        session.conflicts.iter().map(conflict).collect::<String>()
    )
}

/// Renders one conflict as indented lines.
pub fn conflict(conflict: &Conflict) -> String {
    let symbol = conflict.symbol.as_ref().map(|name| format!("::{name}")).unwrap_or_default();
    let explanation = conflict.explanation().map(|text| format!("    {}\n", escape_line(&text)));
    let source = conflict.commit.as_ref().map_or("uncommitted work", |id| id.short());
    format!(
        "  {}  {}\n{}",
        escape_line(&(conflict.path.clone() + &symbol)),
        paint(DIM, format!("{}, in {source}", kind(&conflict.kind.to_string()))),
        explanation.unwrap_or_default()
    )
}

/// Renders the line that names the worktrees that `--all` skipped, if there are any.
pub fn left_out(names: &[SessionName]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let names = names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    format!("Left out, as they hold no agent's work: {names}\n")
}
