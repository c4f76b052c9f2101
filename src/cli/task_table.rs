//! Renders tasks: a table of their states, and what the user should know or do about them.

use anstyle::Style;
use pcc_core::units;
use pcc_repo::backlog::view::{self, Report, Row, State};

use super::output::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, hanging, paint};
use super::summary;
use super::table::{self, number, or_dash, plain};

pub fn state_style(state: State) -> Style {
    match state {
        State::Failed => BAD,
        State::NeedsYou => CAUTION,
        State::Running | State::Checking | State::Ready | State::Landed => GOOD,
        State::Waiting => ACCENT,
        State::Queued | State::Cancelled => DIM,
    }
}

/// Renders a line for each task, or nothing if there is none.
pub fn table<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    let cells = |row: &Row| {
        [
            (BOLD, row.name.to_string()),
            (state_style(row.state), row.state.label()),
            number(row.runs),
            or_dash(row.cost_usd.map(units::format_dollars)),
            plain(row.short_detail()),
        ]
    };
    let rows: Vec<_> = rows.into_iter().map(cells).collect();
    if rows.is_empty() {
        return String::new();
    }
    table::render_without(["TASK", "STATE", "RUNS", "COST", "DETAIL"], rows, &["COST", "RUNS"])
}

/// Renders the table, then in full what a line of it has no room for, and last the sum of it all.
pub fn describe(report: &Report) -> String {
    let mut text = table(&report.tasks);
    for row in &report.tasks {
        let details = details(row);
        if !details.is_empty() {
            text += &format!("{}:\n{details}", paint(BOLD, &row.name));
        }
    }
    if let Some(reason) = &report.paused {
        text += &format!("{} {}\n", paint(CAUTION, "The backlog is paused:"), hanging(reason, 2));
    }
    let cost = summary::cost_clause(report.cost_usd, report.sandbox_cost_usd);
    text + &format!("{}{cost}\n", report.summary())
}

pub fn details(row: &Row) -> String {
    let mut text = String::new();
    if row.state.needs_the_user()
        && let Some(reason) = &row.reason
    {
        text += &format!("  {}\n", hanging(reason, 2));
    }
    for warning in &row.warnings {
        text += &format!("  {} {}\n", paint(CAUTION, "warning:"), hanging(warning, 4));
    }
    if row.state.needs_the_user()
        && let Some(command) = &row.next_command
    {
        text += &format!("  {} {command}\n", paint(ACCENT, "Next:"));
    }
    text
}

/// Renders the commands with which the backlog as a whole goes on.
pub fn next_steps(report: &Report) -> String {
    let has = |is_wanted: fn(&Row) -> bool| report.tasks.iter().any(is_wanted);
    let mut commands = Vec::new();
    if report.paused.as_deref() == Some(view::PAUSED_BY_USER) {
        commands.push("git pcc task resume");
    }
    for row in report.tasks.iter().filter(|row| row.state == State::Waiting) {
        if let Some(command) = row.next_command.as_deref()
            && command != view::WORK
            && !commands.contains(&command)
        {
            commands.push(command);
        }
    }
    if report.tasks.iter().filter(|row| row.awaits_review).count() > 1 {
        commands.push("git pcc review");
    }
    if has(|row| row.next_command.as_deref() == Some(view::WORK)) {
        commands.push(view::WORK);
    }
    if has(|row| row.state == State::Ready && row.pull_request.is_none()) {
        commands.push("git pcc land --all");
    }
    commands.iter().map(|command| format!("{} {command}\n", paint(ACCENT, "Next:"))).collect()
}
