//! Draws all that is known of the selected session and does not fit its row.

use pcc_core::{Claim, terminal, units, variant_name};
use pcc_repo::views::overview::SessionOverview;
use ratatui::style::Style;
use ratatui::text::Line;

use super::sessions::problem;
use super::text::{BAD, CAUTION, DIM, PLAIN, hanging, span};
use crate::tui::state::State;

const MAX_CLAIMS: usize = 100;

pub fn lines(state: &State, session: &SessionOverview, width: u16) -> Vec<Line<'static>> {
    let now = state.clock.now();
    let row = &session.row;
    let mut lines = Vec::new();
    let mut add = |label: &str, style: Style, text: &str| {
        let lead = vec![span(DIM, format!("{label:9}"))];
        lines.extend(hanging(lead, style, &terminal::escape_line(text), width));
    };

    if let Some(text) = problem(state, session) {
        add("problem", BAD, &text);
    }
    if let Some(command) =
        state.unfinished_task_of(&row.name).and_then(|task| task.next_command.as_ref())
    {
        add("next", PLAIN, command);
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

fn describe_claim(claim: &Claim) -> String {
    let how = if claim.automatic { "edited".to_owned() } else { variant_name(claim.mode) };
    let stale = if claim.stale { ", stale" } else { "" };
    let reason = claim.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} ({how}{stale}){reason}", claim.target)
}
