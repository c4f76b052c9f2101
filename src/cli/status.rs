//! `git pcc status`, which shows a table of the sessions.

use std::path::Path;
use std::process::ExitCode;

use anstyle::Style;
use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_core::units;
use pcc_repo::backlog::view::{Row as TaskRow, State};
use pcc_repo::project::Project;
use pcc_repo::views::phase::Phase;
use pcc_repo::views::status::{self, Filter, Row, RunState};

use super::args::StatusArgs;
use super::output::{self, ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Output, hanging, paint};
use super::table::{self, Cell, number, or_dash, plain};
use super::{Exit, task_table};

const MAX_TASKS_SHOWN: usize = 15;

const HEADINGS: [&str; 10] =
    ["NAME", "STATE", "BRANCH", "AHEAD", "BEHIND", "DIRTY", "AGE", "COST", "ACTIVE", "PR"];

/// The order in which columns are left out on a narrow screen.
const EXPENDABLE: [&str; 7] = ["ACTIVE", "BRANCH", "AGE", "BEHIND", "COST", "AHEAD", "DIRTY"];

const NEXT_STEPS: [(RunState, &str); 3] = [
    (RunState::Orphaned, super::runs::ORPHANED),
    (RunState::ToCollect, super::runs::TO_COLLECT),
    (
        RunState::Away,
        "A run is away. The first command that finds it ended collects it; `git pcc sandbox collect NAME` waits for it.",
    ),
];

pub fn status(dir: &Path, args: &StatusArgs, out: Output) -> Result<ExitCode> {
    let filter = if args.sandbox_only { Filter::Sandboxed } else { Filter::Everything };
    let (report, now) = if args.all {
        // These rows belong to no one project, and so to no project's clock.
        (status::of_all_repositories(Project::around(dir)?.as_ref(), filter)?, Timestamp::now())
    } else {
        let project = Project::open(dir)?;
        (status::status(&project, filter)?, project.now())
    };

    out.result(&report, || {
        let repositories = report.sessions.chunk_by(|row, next| row.repository == next.repository);
        let tables: Vec<_> =
            repositories.map(|rows| repository_table(rows, args.all, now)).collect();
        // A task that is at work is plain from its session's row.
        let others = report
            .tasks
            .iter()
            .filter(|task| !matches!(task.state, State::Running | State::Checking));
        let shown = others.clone().take(MAX_TASKS_SHOWN);
        let mut tasks = task_table::table(shown);
        if let more @ 1.. = others.count().saturating_sub(MAX_TASKS_SHOWN) {
            tasks += &format!("… and {more} more; see `git pcc task list`\n");
        }
        let questions = report.sessions.iter().filter_map(question).collect();
        let parts = tables.into_iter().chain([tasks, questions]).filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("\n")
    });
    output::warn_all(&report.warnings);

    if report.sessions.is_empty() {
        let next = if args.sandbox_only { "git pcc sandbox --prompt …" } else { "git pcc start" };
        out.advise(format!("No sessions. Begin one with `{next}`."));
    }
    let is_interrupted_task = |row: &&Row| {
        let is_its_task = |task: &TaskRow| {
            task.session.as_ref() == Some(&row.name) && task.state == State::Waiting
        };
        row.run_state == Some(RunState::Orphaned) && report.tasks.iter().any(is_its_task)
    };
    let (of_tasks, others): (Vec<_>, Vec<_>) =
        report.sessions.iter().partition(is_interrupted_task);
    if !of_tasks.is_empty() {
        out.advise(
            "A task was interrupted. `git pcc work` collects its work, and goes on with it.",
        );
    }
    for (state, next_step) in NEXT_STEPS {
        if others.iter().any(|row| row.run_state == Some(state)) {
            out.advise(next_step);
        }
    }
    Ok(Exit::when(true))
}

/// Renders the whole of what a session's agent waits for the user to answer.
fn question(row: &Row) -> Option<String> {
    let asks = paint(CAUTION, format!("{} asks:", row.name));
    let next = if row.state == status::State::Ended {
        format!("git pcc answer {} TEXT", row.name)
    } else {
        "answer at its terminal".to_owned()
    };
    Some(format!(
        "{asks} {}\n  {} {next}\n",
        hanging(row.question.as_ref()?, 2),
        paint(ACCENT, "Next:")
    ))
}

/// Renders the sessions of one repository, of which there is at least one.
fn repository_table(rows: &[Row], has_title: bool, now: Timestamp) -> String {
    let has_pull_requests = rows.iter().any(|row| row.pull_request.is_some());
    let headings =
        HEADINGS.map(|heading| if heading == "PR" && !has_pull_requests { "" } else { heading });
    let cells = rows.iter().map(|row| cells(row, now)).collect();
    let table = table::render_without(headings, cells, &EXPENDABLE);
    if has_title {
        format!("{}\n{table}", paint(BOLD, escape_line(&rows[0].repository)))
    } else {
        table
    }
}

fn phase_style(phase: Phase) -> Style {
    match phase {
        Phase::Orphaned | Phase::Crashed | Phase::Failed | Phase::CheckFailed | Phase::Missing => {
            BAD
        }
        Phase::NeedsYou | Phase::Stuck | Phase::ToCollect | Phase::Away | Phase::Paused => CAUTION,
        Phase::Passed | Phase::Done | Phase::Working | Phase::Running | Phase::Checking => GOOD,
        Phase::Idle | Phase::Waiting => ACCENT,
        Phase::Stopped | Phase::Ended | Phase::Ready | Phase::Merged => DIM,
    }
}

fn cells(row: &Row, now: Timestamp) -> [Cell; 10] {
    let operation = row.operation.map(|operation| format!("{operation}: ")).unwrap_or_default();
    let branch = match &row.branch {
        Some(branch) => branch.to_string(),
        None => format!("({})", row.head.as_ref().map_or("detached", |head| head.short())),
    };
    let ahead = if row.merged {
        (GOOD, "merged".to_owned())
    } else if row.reverted {
        (CAUTION, "reverted".to_owned())
    } else {
        number(row.ahead)
    };
    let dirty = if row.dirty {
        (CAUTION, row.dirty_files.map_or("?".to_owned(), |count| count.to_string()))
    } else {
        number(0)
    };
    [
        (BOLD, row.name.to_string()),
        (phase_style(row.phase), row.phase.label()),
        plain(operation + &branch),
        ahead,
        number(row.behind),
        dirty,
        or_dash(row.created_at.map(|time| units::format_age(time, now))),
        or_dash(row.cost_usd.map(units::format_dollars)),
        or_dash(row.last_activity.map(|time| units::format_age(time, now) + " ago")),
        row.pull_request.as_ref().map_or(plain(""), super::pulls::status_cell),
    ]
}
