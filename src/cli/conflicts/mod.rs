//! `git pcc conflicts`.

mod chooser;
mod history;
mod show;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, units};
use pcc_repo::integration::conflicts::{self, Chooser, Report, Request, Take, question};
use pcc_repo::project::Project;
use serde::Serialize;

use super::Exit;
use super::args::ConflictsArgs;
use super::output::{self, Output};
use super::sandbox::with_feed;

pub use show::kind;

#[derive(Serialize)]
struct WithRun {
    #[serde(flatten)]
    report: Report,
    /// The agent's, with `--ai`.
    run: Option<RunReport>,
}

pub fn conflicts(dir: &Path, args: ConflictsArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if args.interactive && !is_attended {
        return Err(Error::usage("--interactive needs a terminal")
            .hint("choose a suggestion with --apply ID"));
    }
    let applies = args.apply || args.go_on || args.dry_run && !args.interactive;
    let is_an_id = |word: &&std::path::PathBuf| {
        word.to_str().is_some_and(conflicts::is_an_id) && !dir.join(word).exists() && !args.history
    };
    let (ids, paths): (Vec<_>, Vec<_>) = args.wanted.iter().partition(is_an_id);
    let paths =
        paths.into_iter().map(|path| project.path_in_worktree(path)).collect::<Result<Vec<_>>>()?;
    if args.history {
        return history::show(&project, &paths, out);
    }
    if let Some(id) = ids.first().filter(|_| !applies) {
        return Err(Error::usage(format!("there is no file named {}", id.display()))
            .hint("to take the suggestion with that id, add --apply"));
    }
    let ids: Vec<String> = ids.iter().map(|id| id.to_string_lossy().into_owned()).collect();
    let take = match (applies, args.likely) {
        (false, _) => Take::Nothing,
        (true, true) => Take::Likely,
        (true, false) => Take::beside(&ids, args.min_confidence, args.go_on),
    };
    let request = Request {
        ids,
        take,
        dry_run: args.dry_run,
        go_on: args.go_on,
        is_attended,
        ..Request::listing(paths)
    };
    let mut ask = chooser::asker();
    let chooser = args.interactive.then_some(&mut ask as Chooser);
    let (report, run) = if args.ai {
        let mut first = conflicts::conflicts(&project, &request, None)?;
        let run = consult(&project, &request, args.agent, &mut first.warnings)?;
        let rest = Request {
            go_on: args.go_on && args.interactive,
            is_attended,
            ..Request::listing(request.paths.clone())
        };
        let failure = first.failure.clone();
        let last = conflicts::conflicts(&project, &rest, chooser)?.after(first);
        (Report { failure: last.failure.clone().or(failure), ..last }, run)
    } else if applies || args.interactive {
        (conflicts::conflicts(&project, &request, chooser)?, None)
    } else {
        (conflicts::or_forecast(&project, &request)?, None)
    };
    let is_done =
        report.forecast.as_ref().map_or(report.files.is_empty(), |it| it.conflicts.is_empty())
            && report.failure.is_none()
            && (report.unmerged == 0 || !args.go_on && !applies);
    let result = WithRun { report, run };
    let detail = match () {
        () if args.interactive => show::Detail::Names,
        () if request.paths.is_empty() => show::Detail::Short,
        () => show::Detail::Whole,
    };
    out.result(&result, || show::report(&result.report, detail));
    output::warn_all(&result.report.warnings);
    out.advise(show::next_steps(&result.report));
    Ok(Exit::when(is_done))
}

fn consult(
    project: &Project,
    request: &Request,
    options: super::args::AgentOptions,
    warnings: &mut Vec<String>,
) -> Result<Option<RunReport>> {
    let Some(question) = question::prepare(project, &request.paths)? else {
        output::note(
            "No conflict within a text needs judgement, so no agent was started".to_owned(),
        );
        return Ok(None);
    };
    let (run, problems) = with_feed(async |feed| {
        pcc_workflow::ai_resolve::consult(project, question, options.choices(), feed).await
    })?;
    let cost = run
        .cost_usd
        .map(|cost| format!(", at a cost of {}", units::dollars(cost)))
        .unwrap_or_default();
    output::note(format!(
        "The agent {}{cost}; `git pcc sandbox logs {}` shows its work",
        run.outcome.words(),
        run.id
    ));
    warnings.extend(problems);
    Ok(Some(run))
}
