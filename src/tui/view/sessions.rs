//! Draws the list of sessions, and under them the tasks that have none yet.

use pcc_core::claim::Mode;
use pcc_core::{DiffStat, units};
use pcc_repo::backlog::view::Row as TaskRow;
use pcc_repo::state::pull_requests::{ChecksState, PullRequestStatus};
use pcc_repo::state::work_state::WorkState;
use pcc_repo::views::overview::SessionOverview;
use pcc_repo::views::phase::Phase;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, line, span};
use super::{log, tasks};
use crate::tui::log_lines::{self, LineKind};
use crate::tui::state::State;

const HEADINGS: [&str; 8] = ["NAME", "STATE", "NOW", "AGE", "COST", "DIFF", "CLAIMS", "PR"];
// These are indexes into `HEADINGS`.
const NAME: usize = 0;
const STATE: usize = 1;
const NOW: usize = 2;
/// The columns that are aligned to the right.
const NUMBERS: std::ops::Range<usize> = 3..7;
/// These columns are left out in this order, until there is room for what the agent is doing.
const EXPENDABLE: [usize; 5] = [3, 6, 7, 4, 5];
const MIN_NOW_WIDTH: usize = 16;

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let Some(room) = usize::from(area.height).checked_sub(1).filter(|room| *room > 0) else {
        return;
    };
    let last_start = state.listed_names().len().saturating_sub(room);
    state.first_shown = state
        .first_shown
        .min(last_start)
        .clamp((state.selected + 1).saturating_sub(room), state.selected);
    let mut rows: Vec<_> = state.sessions().iter().map(|session| cells(state, session)).collect();
    rows.extend(state.listed_tasks().into_iter().map(task_cells));
    // The last row counts the tasks that are left out, unless it is needed for a session or the selection.
    let last_shown = state.first_shown + room - 1;
    if last_shown + 1 < rows.len()
        && last_shown >= state.sessions().len()
        && last_shown != state.selected
    {
        let more = units::count_noun(rows.len() - last_shown, "more task");
        rows[last_shown] = short_row("…", Line::default(), format!("{more}; 7 lists them"));
    }
    let is_empty = rows.is_empty();
    let width = usize::from(area.width);
    let gap = if area.width < 100 { 1 } else { 2 };
    let widths = widths(&rows, width, gap);
    let join_cells = |marker: Span<'static>, cells: [Line<'static>; 8]| {
        let mut spans = vec![marker];
        for (column, cell) in
            cells.into_iter().enumerate().filter(|(column, _)| widths[*column] > 0)
        {
            let cell = clip(cell, widths[column]);
            let spare = widths[column].saturating_sub(cell.width());
            let before = if NUMBERS.contains(&column) { spare } else { 0 };
            spans.push(Span::raw(" ".repeat(before)));
            spans.extend(cell.spans);
            spans.push(Span::raw(" ".repeat(spare - before + gap)));
        }
        Line::from(spans)
    };
    let mut lines = vec![join_cells(Span::raw(" "), HEADINGS.map(|heading| line(DIM, heading)))];
    for (index, mut cells) in rows.into_iter().enumerate().skip(state.first_shown).take(room) {
        let is_selected = index == state.selected;
        if is_selected {
            let padding = " ".repeat(widths[NAME].saturating_sub(cells[NAME].width()));
            cells[NAME] = line(BOLD.reversed(), cells[NAME].to_string() + &padding);
        }
        lines.push(join_cells(span(ACCENT, if is_selected { "▸" } else { " " }), cells));
    }
    if is_empty {
        let text =
            if state.overview.is_some() { " No sessions. n starts a task." } else { " Loading…" };
        lines = vec![Line::default(), line(DIM, text)];
    }
    frame.render_widget(ratatui::text::Text::from(lines), area);
}

/// Returns the width of each column. It is zero for one that is left out, as an empty one is.
fn widths(rows: &[[Line; 8]], width: usize, gap: usize) -> [usize; 8] {
    let mut widths: [usize; 8] = std::array::from_fn(|column| {
        match rows.iter().map(|row| row[column].width()).max().unwrap_or(0) {
            0 => 0,
            widest => widest.max(HEADINGS[column].len()),
        }
    });
    widths[NAME] = widths[NAME].min(width / 5 + 2);
    widths[NOW] = 0;

    let spare = |widths: &[usize; 8]| {
        let taken: usize =
            widths.iter().filter(|column| **column > 0).map(|column| column + gap).sum();
        width.saturating_sub(taken + 2)
    };
    for column in EXPENDABLE {
        if spare(&widths) < MIN_NOW_WIDTH {
            widths[column] = 0;
        }
    }
    widths[NOW] = spare(&widths);
    widths
}

fn cells(state: &State, session: &SessionOverview) -> [Line<'static>; 8] {
    let row = &session.row;
    let is_blocking =
        session.claims.iter().any(|claim| claim.mode == Mode::Exclusive && !claim.stale);
    [
        line(PLAIN, row.name.as_str()),
        line(style(session.row.phase), session.row.phase.label()),
        activity_cell(state, session),
        line(
            DIM,
            row.created_at
                .map(|time| units::format_age(time, state.clock.now()))
                .unwrap_or_default(),
        ),
        line(PLAIN, row.cost_usd.map(units::format_dollars).unwrap_or_default()),
        diffstat(session.changes.stat),
        match session.claims.len() {
            0 => Line::default(),
            count if is_blocking => line(CAUTION, format!("{count}x")),
            count => line(PLAIN, format!("{count} ")),
        },
        row.pull_request.as_ref().map(pull_request).unwrap_or_default().into(),
    ]
}

/// Returns the cells of a task that has no session.
fn task_cells(task: &TaskRow) -> [Line<'static>; 8] {
    let detail = match &task.question {
        Some(question) => format!("asks: {question}"),
        None => task.short_detail(),
    };
    short_row(task.name.as_str(), line(tasks::style(task.state), task.state.label()), detail)
}

fn short_row(name: &str, state: Line<'static>, detail: String) -> [Line<'static>; 8] {
    let mut cells: [Line; 8] = Default::default();
    cells[NAME] = line(DIM, name);
    cells[STATE] = state;
    cells[NOW] = line(DIM, detail);
    cells
}

pub fn style(phase: Phase) -> Style {
    match phase {
        Phase::NeedsYou | Phase::Stuck => CAUTION.bold(),
        Phase::Orphaned | Phase::Crashed | Phase::Failed | Phase::CheckFailed | Phase::Missing => {
            BAD.bold()
        }
        Phase::ToCollect | Phase::Passed | Phase::Done => GOOD.bold(),
        Phase::Idle | Phase::Waiting | Phase::Paused => CAUTION,
        Phase::Working | Phase::Running | Phase::Checking | Phase::Away => ACCENT,
        Phase::Stopped | Phase::Ended | Phase::Ready | Phase::Merged => DIM,
    }
}

/// Returns why a session needs the user, where that is not in its log.
pub fn problem(state: &State, session: &SessionOverview) -> Option<String> {
    if let Some(question) = &session.row.question {
        return Some(format!("asks: {question}"));
    }
    let problem_of_run = || {
        let run = session.run.as_ref()?;
        let check = run.check.as_ref().filter(|check| !check.passed);
        match (&run.parked_on, check) {
            (Some(branch), _) => Some(format!("its work is parked on {branch}")),
            _ if !run.is_ok_so_far() => {
                Some(run.detail.clone().unwrap_or(run.outcome.description().to_owned()))
            }
            (_, check) => check.map(|check| format!("its check failed: {}", check.command)),
        }
    };
    match session.row.phase {
        Phase::Orphaned if state.open_task_of(&session.row.name).is_some() => {
            Some("run `git pcc work` to go on with its interrupted task".to_owned())
        }
        Phase::Orphaned => Some("its run lost its supervisor; x collects its work".to_owned()),
        Phase::Missing => Some("its folder is gone".to_owned()),
        Phase::NeedsYou => {
            let task = state.unfinished_task_of(&session.row.name);
            task.filter(|task| task.state.needs_the_user())?.reason.clone()
        }
        Phase::Stuck => session
            .row
            .operation
            .map(|operation| format!("a {operation} has stopped; s opens a shell")),
        Phase::Crashed | Phase::Failed | Phase::CheckFailed => problem_of_run().or_else(|| {
            let cause = match session.row.work_state {
                Some(WorkState::TaskFailed) => "its task failed in an earlier run",
                Some(WorkState::CheckFailed) => "its check failed",
                _ => "its pull request's checks fail",
            };
            Some(cause.to_owned())
        }),
        _ => None,
    }
}

/// Returns what the user can do to help a session on: a key where there is one, and otherwise a command.
pub fn next_step(state: &State, session: &SessionOverview) -> Option<String> {
    let step = if session.asks_at_its_terminal {
        "answer at its agent's own terminal"
    } else if session.row.question.is_some() {
        "press a to answer"
    } else if state.awaits_review(session) {
        "press v to review it"
    } else {
        state.unfinished_task_of(&session.row.name)?.next_command.as_ref()?
    };
    Some(step.to_owned())
}

/// Returns the cell that says what a session is doing now.
fn activity_cell(state: &State, session: &SessionOverview) -> Line<'static> {
    let latest = log_lines::latest(state.log(&session.row.name));
    let task = session.run.as_ref().map(|run| run.task.as_str());
    let open_task = state.open_task_of(&session.row.name);
    // Between two runs, only the task knows what is going on.
    let step_of_task = match (session.row.phase, state.unfinished_task_of(&session.row.name)) {
        (Phase::Waiting | Phase::Checking, Some(task)) => task.reason.clone(),
        _ => None,
    };
    match (problem(state, session).or(step_of_task), latest) {
        (Some(text), _) => line(PLAIN, text.lines().next().unwrap_or_default()),
        // Until its agent has done something, the task says more than a note on how its sandbox was made.
        (_, Some(step)) if step.kind == LineKind::Note && open_task.is_some() => {
            line(DIM, open_task.map(|task| task.task.as_str()).unwrap_or_default())
        }
        (_, Some(step)) if session.is_busy() || session.row.phase.has_succeeded() => {
            let (label, style) = log::label_and_style(&step.kind);
            Line::from(vec![label, span(style, step.text.trim())])
        }
        _ => {
            let place =
                || format!("on {}", session.row.branch.as_deref().unwrap_or("a detached HEAD"));
            line(DIM, task.map_or_else(place, str::to_owned))
        }
    }
}

pub fn diffstat(stat: DiffStat) -> Line<'static> {
    let short =
        |count: u64| if count < 10_000 { count.to_string() } else { format!("{}k", count / 1000) };
    match stat {
        DiffStat { files: 0, .. } => Line::default(),
        DiffStat { files, insertions: 0, deletions: 0 } => {
            line(PLAIN, units::count_noun(files, "file"))
        }
        DiffStat { insertions, deletions, .. } => Line::from(vec![
            span(GOOD, format!("+{}", short(insertions))),
            span(BAD, format!(" -{}", short(deletions))),
        ]),
    }
}

fn pull_request(seen: &PullRequestStatus) -> Span<'static> {
    let (style, mark) = match (seen.state, seen.checks) {
        (pcc_repo::state::pull_requests::PullRequestState::Merged, _) => (GOOD, " merged"),
        (pcc_repo::state::pull_requests::PullRequestState::Closed, _) => (DIM, " closed"),
        (_, Some(ChecksState::Passing)) => (GOOD, " ✓"),
        (_, Some(ChecksState::Failing)) => (BAD, " ✗"),
        (_, Some(ChecksState::Pending)) => (ACCENT, " …"),
        (_, None) => (ACCENT, ""),
    };
    span(style, format!("#{}{mark}", seen.number))
}
