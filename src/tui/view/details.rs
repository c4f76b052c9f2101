//! All that is known of the selected session and does not fit its row.

use pcc_core::{Claim, name_of, terminal, units};
use pcc_repo::views::overview::Card;
use ratatui::style::Style;
use ratatui::text::Line;

use super::sessions::trouble;
use super::text::{BAD, CAUTION, DIM, PLAIN, hanging, span};

const MAX_CLAIMS: usize = 100;

pub fn lines(card: &Card, width: u16) -> Vec<Line<'static>> {
    let row = &card.row;
    let mut lines = Vec::new();
    let mut add = |label: &str, style: Style, text: &str| {
        let lead = vec![span(DIM, format!("{label:9}"))];
        lines.extend(hanging(lead, style, &terminal::line(text), width));
    };
    trouble(card).inspect(|text| add("trouble", BAD, text));
    let standing = row.target.as_ref().map(|target| {
        format!(
            ", {} ahead of {target} and {} behind",
            units::count(row.ahead, "commit"),
            row.behind
        )
    });
    let branch = row.branch.as_deref().unwrap_or("a detached HEAD");
    add("branch", PLAIN, &format!("{branch}{}", standing.unwrap_or_default()));
    add("folder", PLAIN, &row.worktree);
    if let Some(count) = row.dirty_files.filter(|count| *count > 0) {
        add("dirty", CAUTION, &units::count(count, "uncommitted file"));
    }
    row.last_activity.inspect(|at| add("active", PLAIN, &format!("{} ago", units::age(*at))));
    row.port.inspect(|port| add("port", PLAIN, &port.to_string()));
    if let Some(run) = &card.run {
        add("task", PLAIN, &run.task);
        add("run", PLAIN, &format!("{} on {}", run.outcome.words(), run.provider));
        for file in &run.flagged {
            add("review", CAUTION, &format!("{}: {}", file.path, file.reason));
        }
    }
    if let Some(it) = &row.pull_request {
        let checks = it.checks.map(|checks| format!(", checks {}", name_of(checks)));
        add(
            "PR",
            PLAIN,
            &format!("{} ({}{})", it.url, name_of(it.state), checks.unwrap_or_default()),
        );
    }
    card.claims.iter().take(MAX_CLAIMS).for_each(|it| add("claim", PLAIN, &claim(it)));
    if card.claims.len() > MAX_CLAIMS {
        add("", DIM, &format!("`git pcc claims` lists all {}", card.claims.len()));
    }
    lines
}

fn claim(claim: &Claim) -> String {
    let how = if claim.automatic { "edited".to_owned() } else { name_of(claim.mode) };
    let stale = if claim.stale { ", stale" } else { "" };
    let reason = claim.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} ({how}{stale}){reason}", claim.target)
}
