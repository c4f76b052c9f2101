//! `git pcc status`.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::error::Result;
use pcc_core::terminal::line;
use pcc_core::units;
use pcc_repo::project::Project;
use pcc_repo::state::work_state::WorkState;
use pcc_repo::views::status::{self, Filter, Row, RunState, State};

use super::Exit;
use super::args::StatusArgs;
use super::output::{self, ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Output, paint, words};
use super::table::{self, Cell, number, or_dash, plain};

const HEADINGS: [&str; 10] =
    ["NAME", "STATE", "BRANCH", "AHEAD", "BEHIND", "DIRTY", "AGE", "COST", "ACTIVE", "PR"];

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
    let report = match args.all {
        true => status::everywhere(Project::around(dir)?.as_ref(), filter)?,
        false => status::status(&Project::open(dir)?, filter)?,
    };
    out.result(&report, || {
        let repository = |rows: &[Row]| {
            let title = args.all.then(|| format!("{}\n", paint(BOLD, line(&rows[0].repository))));
            let has_any = rows.iter().any(|row| row.pull_request.is_some());
            let headings = HEADINGS.map(|it| if it == "PR" && !has_any { "" } else { it });
            title.unwrap_or_default()
                + &table::render_without(headings, rows.iter().map(cells).collect(), &EXPENDABLE)
        };
        report
            .sessions
            .chunk_by(|one, next| one.repository == next.repository)
            .map(repository)
            .collect::<Vec<_>>()
            .join("\n")
    });
    output::warn_all(&report.warnings);
    if report.sessions.is_empty() {
        let next = if args.sandbox_only { "git pcc sandbox --prompt …" } else { "git pcc start" };
        out.advise(format!("No sessions. Begin one with `{next}`."));
    }
    for (state, next_step) in NEXT_STEPS {
        if report.sessions.iter().any(|row| row.run_state == Some(state)) {
            out.advise(next_step);
        }
    }
    Ok(Exit::when(true))
}

fn state(row: &Row) -> Cell {
    if let Some(state) = row.telling_run_state() {
        return (if state == RunState::Orphaned { BAD } else { CAUTION }, words(state));
    }
    match row.state {
        State::Working => (GOOD, words(row.state)),
        State::NeedsYou => (CAUTION, words(row.state)),
        State::Sandbox => (GOOD, "in sandbox".to_owned()),
        State::Idle => (ACCENT, words(row.state)),
        State::Ended | State::Ready => {
            let with = |work| format!("{}, {}", words(row.state), words(work));
            match row.work_state {
                Some(work @ (WorkState::TaskFailed | WorkState::CheckFailed)) => (BAD, with(work)),
                Some(work @ WorkState::Checking) => (GOOD, with(work)),
                _ => (DIM, words(row.state)),
            }
        }
        State::Missing => (BAD, words(row.state)),
    }
}

fn cells(row: &Row) -> [Cell; 10] {
    let detached = || format!("({})", row.head.as_ref().map_or("detached", |head| head.short()));
    let operation = row.operation.map(|operation| format!("{operation}: ")).unwrap_or_default();
    [
        (BOLD, row.name.to_string()),
        state(row),
        plain(operation + &row.branch.clone().unwrap_or_else(detached)),
        if row.merged {
            (GOOD, "merged".to_owned())
        } else if row.reverted {
            (CAUTION, "reverted".to_owned())
        } else {
            number(row.ahead)
        },
        number(row.behind),
        if row.dirty {
            (CAUTION, row.dirty_files.map_or("?".to_owned(), |count| count.to_string()))
        } else {
            number(0)
        },
        or_dash(row.created_at.map(units::age)),
        or_dash(row.cost_usd.map(units::dollars)),
        or_dash(row.last_activity.map(|at| units::age(at) + " ago")),
        row.pull_request.as_ref().map_or(plain(""), super::pulls::standing),
    ]
}
