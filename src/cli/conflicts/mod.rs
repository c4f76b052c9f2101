//! `git pcc conflicts`, which explains the conflicts of a stopped git operation and resolves them.

mod chooser;
mod history;
mod show;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use pcc_core::RunReport;
use pcc_core::error::{Error, Result};
use pcc_repo::integration::conflicts::{self, Chooser, Request, Take};
use pcc_repo::project::Project;
use pcc_workflow::ai_resolve::{self, Report};

use super::args::ConflictsArgs;
use super::output::{self, Output};
use super::sandbox::with_events;
use super::{Exit, summary};

pub use show::kind;

pub fn conflicts(dir: &Path, args: ConflictsArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if args.interactive && !is_attended {
        return Err(Error::usage("--interactive needs a terminal")
            .hint("choose a suggestion with --apply ID"));
    }

    let (ids, paths) = split_ids_from_paths(&project, &args)?;
    if args.history {
        return history::show(&project, &paths, out);
    }
    let applies = args.apply || args.continues || (args.dry_run && !args.interactive);
    if !applies && let Some(id) = ids.first() {
        return Err(Error::usage(format!("there is no file named {id}"))
            .hint("to take the suggestion with that id, add --apply"));
    }

    let take = if !applies {
        Take::Nothing
    } else if args.likely {
        Take::Likely
    } else {
        Take::from_flags(&ids, args.min_confidence, args.continues)
    };
    let request = Request {
        ids,
        take,
        dry_run: args.dry_run,
        should_continue: args.continues,
        is_interactive: is_attended,
        ..Request::listing(paths)
    };
    let mut ask_user = chooser::ask_at_terminal();
    let chooser = if args.interactive { Some(&mut ask_user as Chooser) } else { None };

    let result = if args.ai {
        with_events(|events| {
            ai_resolve::resolve(
                &project,
                &request,
                args.agent.into_run_options(),
                chooser,
                events,
                |run| {
                    events.finish();
                    output::note(describe_agent_run(run));
                },
            )
        })?
    } else if applies || args.interactive {
        Report { conflicts: conflicts::conflicts(&project, &request, chooser)?, run: None }
    } else {
        Report { conflicts: conflicts::list_or_forecast(&project, &request)?, run: None }
    };

    let report = &result.conflicts;
    let detail = if args.interactive {
        show::Detail::Names
    } else if request.paths.is_empty() {
        show::Detail::Short
    } else {
        show::Detail::Whole
    };
    out.result(&result, || show::report(report, detail));
    output::warn_all(&report.warnings);
    out.advise(show::next_steps(report));

    let has_conflicts = match &report.forecast {
        Some(forecast) => !forecast.conflicts.is_empty(),
        None => !report.files.is_empty(),
    };
    let has_left_unmerged_files = applies && report.unmerged > 0;
    Ok(Exit::when(!has_conflicts && !has_left_unmerged_files && report.failure.is_none()))
}

/// Sorts the arguments into ids of suggestions and paths. A word that could be either is a path if that file exists.
fn split_ids_from_paths(
    project: &Project,
    args: &ConflictsArgs,
) -> Result<(Vec<String>, Vec<PathBuf>)> {
    let mut ids = Vec::new();
    let mut paths = Vec::new();
    for word in &args.wanted {
        match word.to_str() {
            Some(id)
                if !args.history
                    && conflicts::is_suggestion_id(id)
                    && !project.dir.join(word).exists() =>
            {
                ids.push(id.to_owned());
            }
            _ => paths.push(project.path_in_worktree(word)?),
        }
    }
    Ok((ids, paths))
}

fn describe_agent_run(run: Option<&RunReport>) -> String {
    let Some(run) = run else {
        return "No conflict within a text needs judgement, so no agent was started".to_owned();
    };
    let cost = summary::cost_clause(run.cost_usd, None);
    format!(
        "The agent {}{cost}; `git pcc sandbox logs {}` shows its work",
        run.outcome.description(),
        run.id
    )
}
