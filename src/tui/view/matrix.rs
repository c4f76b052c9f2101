//! Draws the forecast: a matrix with a mark for each pair of sessions, and then a line for each finding.

use pcc_repo::coordination::forecast::{Conflict, PairStatus, Report};
use ratatui::text::{Line, Span};

use super::text::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, line, span};

/// With more sides than this, the lists, which say the same, are easier to read.
const MAX_SIDES: usize = 40;
const MAX_NAME_WIDTH: usize = 24;

pub fn lines(report: &Report) -> Vec<Line<'static>> {
    let mut lines = if report.order.is_empty() {
        vec![line(DIM, "No session has work to merge.")]
    } else {
        matrix(report)
    };
    let pair = |conflict: &Conflict| {
        format!("{} and {}: {}", conflict.between[0], conflict.between[1], conflict.location())
    };
    let mut add = |style, label: &str, text: String| {
        lines.push(Line::from(vec![span(style, format!("{label:10}")), span(PLAIN, text)]));
    };

    for conflict in &report.conflicts {
        add(BAD.bold(), "conflict", pair(conflict));
    }
    for breakage in &report.breaks {
        add(CAUTION, "may break", breakage.describe(None));
    }
    for conflict in &report.resolvable {
        add(GOOD, "resolves", pair(conflict));
    }
    for warning in &report.warnings {
        add(CAUTION, "warning", warning.clone());
    }
    lines
}

fn matrix(report: &Report) -> Vec<Line<'static>> {
    let names = report.side_names();
    if names.len() > MAX_SIDES {
        let order = report.order.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
        return vec![line(DIM, format!("Landing order: {order}"))];
    }
    const CORNER: &str = "landing order";
    let labels: Vec<_> = names.iter().map(|name| clip(line(BOLD, name), MAX_NAME_WIDTH)).collect();
    let width = labels.iter().map(Line::width).max().unwrap_or(0).max(CORNER.len());
    let numbers: String = (1..=names.len()).map(|number| format!("{number:>3}")).collect();
    let mut lines = vec![line(DIM, format!("   {CORNER:width$}{numbers}"))];
    for ((name, label), number) in names.iter().zip(labels).zip(1..) {
        let mark = |other| {
            let status = report.pair_status(name, other);
            let style = match status {
                PairStatus::Conflicts(_) => BAD.bold(),
                PairStatus::MayBreak => CAUTION.bold(),
                PairStatus::Resolves => GOOD,
                PairStatus::Clean | PairStatus::NotCompared => DIM,
            };
            span(style, format!("{:>3}", status.cell_text()))
        };
        let padding = Span::raw(" ".repeat(width - label.width()));
        let start = [span(DIM, format!("{number:>2} "))].into_iter().chain(label.spans);
        lines.push(start.chain([padding]).chain(names.iter().map(mark)).collect());
    }
    lines.push(line(DIM, format!("   {}", PairStatus::LEGEND)));
    lines
}
