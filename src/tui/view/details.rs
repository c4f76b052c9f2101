//! Draws all that is known of the selected session or task and does not fit its row.

use pcc_core::{Claim, terminal, units, variant_name};
use pcc_repo::backlog::view::Row as TaskRow;
use pcc_repo::views::overview::SessionOverview;
use ratatui::style::Style;
use ratatui::text::Line;

use super::sessions::{next_step, problem};
use super::text::{BAD, CAUTION, DIM, PLAIN, hanging, span};
use crate::tui::state::State;

const MAX_CLAIMS: usize = 100;

pub fn lines(state: &State, session: &SessionOverview, width: u16) -> Vec<Line<'static>> {
    let now = state.clock.now();
    let row = &session.row;
    let mut lines = Vec::new();
    let mut add =
        |label: &str, style: Style, text: &str| lines.extend(field(label, style, text, width));

    if let Some(question) = &row.question {
        add("asks", CAUTION, question);
    } else if let Some(text) = problem(state, session) {
        add("problem", BAD, &text);
    }
    if let Some(step) = next_step(state, session) {
        add("next", PLAIN, &step);
    }
    let ahead_behind = row.target.as_ref().map(|target| {
        format!(
            ", {} ahead of {target} and {} behind",
            units::count_noun(row.ahead, "commit"),
            row.behind
        )
    });
    let branch = row.branch.as_deref().unwrap_or("a detached HEAD");
    add("branch", PLAIN, &format!("{branch}{}", ahead_behind.unwrap_or_default()));
    add("folder", PLAIN, &row.worktree);
    if let Some(count) = row.dirty_files.filter(|count| *count > 0) {
        add("dirty", CAUTION, &units::count_noun(count, "uncommitted file"));
    }
    if let Some(time) = row.last_activity {
        add("active", PLAIN, &format!("{} ago", units::format_age(time, now)));
    }
    if let Some(port) = row.port {
        add("port", PLAIN, &port.to_string());
    }

    if let Some(run) = &session.run {
        add("task", PLAIN, &run.task);
        add("run", PLAIN, &format!("{} on {}", run.outcome.description(), run.provider));
        for file in &run.flagged {
            add("review", CAUTION, &format!("{}: {}", file.path, file.reason));
        }
    }
    if let Some(pull_request) = &row.pull_request {
        let checks = pull_request.checks.map(|checks| format!(", checks {}", variant_name(checks)));
        add(
            "PR",
            PLAIN,
            &format!(
                "{} ({}{})",
                pull_request.url,
                variant_name(pull_request.state),
                checks.unwrap_or_default()
            ),
        );
    }

    for claim in session.claims.iter().take(MAX_CLAIMS) {
        add("claim", PLAIN, &describe_claim(claim));
    }
    if session.claims.len() > MAX_CLAIMS {
        add("", DIM, &format!("`git pcc claims` lists all {}", session.claims.len()));
    }
    lines
}

/// Returns the lines for a task that has no session.
pub fn of_task(task: &TaskRow, width: u16) -> Vec<Line<'static>> {
    let mut lines = field("task", PLAIN, &task.task, width);
    if let Some(question) = &task.question {
        lines.extend(field("asks", CAUTION, question, width));
    } else if let Some(reason) = &task.reason {
        lines.extend(field("state", PLAIN, &format!("{}: {reason}", task.state.label()), width));
    }
    if let Some(command) = &task.next_command {
        lines.extend(field("next", PLAIN, command, width));
    }
    lines.extend(field(
        "",
        DIM,
        "It has no session. m leaves a message for its agent's next run.",
        width,
    ));
    lines
}

fn field(label: &str, style: Style, text: &str, width: u16) -> Vec<Line<'static>> {
    hanging(vec![span(DIM, format!("{label:9}"))], style, &terminal::escape_line(text), width)
}

fn describe_claim(claim: &Claim) -> String {
    let how = if claim.automatic { "edited".to_owned() } else { variant_name(claim.mode) };
    let stale = if claim.stale { ", stale" } else { "" };
    let reason = claim.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} ({how}{stale}){reason}", claim.target)
}
