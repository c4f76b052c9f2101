//! The forecast: a mark for each pair, then what lies behind the marks.

use pcc_repo::coordination::forecast::{Conflict, PairStatus, Report};
use ratatui::text::{Line, Span};

use super::text::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, line, span};

/// Beyond this the lists, which say the same, are easier to read.
const MAX_PARTIES: usize = 40;
const MAX_NAME: usize = 24;

pub fn lines(report: &Report) -> Vec<Line<'static>> {
    let mut lines = match report.order.is_empty() {
        true => vec![line(DIM, "No session has work to merge.")],
        false => matrix(report),
    };
    let pair = |it: &Conflict| format!("{} and {}: {}", it.between[0], it.between[1], it.place());
    let mut add = |style, label: &str, text: String| {
        lines.push(Line::from(vec![span(style, format!("{label:10}")), span(PLAIN, text)]));
    };
    report.conflicts.iter().for_each(|it| add(BAD.bold(), "conflict", pair(it)));
    report.breaks.iter().for_each(|it| add(CAUTION, "may break", it.sentence(None)));
    report.resolvable.iter().for_each(|it| add(GOOD, "resolves", pair(it)));
    report.warnings.iter().for_each(|it| add(CAUTION, "warning", it.clone()));
    lines
}

fn matrix(report: &Report) -> Vec<Line<'static>> {
    let names = report.side_names();
    if names.len() > MAX_PARTIES {
        let order = report.order.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", ");
        return vec![line(DIM, format!("Landing order: {order}"))];
    }
    const CORNER: &str = "landing order";
    let labels: Vec<_> = names.iter().map(|name| clip(line(BOLD, name), MAX_NAME)).collect();
    let width = labels.iter().map(Line::width).max().unwrap_or(0).max(CORNER.len());
    let numbers: String = (1..=names.len()).map(|number| format!("{number:>3}")).collect();
    let mut lines = vec![line(DIM, format!("   {CORNER:width$}{numbers}"))];
    for ((name, label), number) in names.iter().zip(labels).zip(1..) {
        let mark = |other| {
            let meeting = report.pair_status(name, other);
            let style = match meeting {
                PairStatus::Conflicts(_) => BAD.bold(),
                PairStatus::MayBreak => CAUTION.bold(),
                PairStatus::Resolves => GOOD,
                PairStatus::Clean | PairStatus::NotCompared => DIM,
            };
            span(style, format!("{:>3}", meeting.mark()))
        };
        let padding = Span::raw(" ".repeat(width - label.width()));
        let start = [span(DIM, format!("{number:>2} "))].into_iter().chain(label.spans);
        lines.push(start.chain([padding]).chain(names.iter().map(mark)).collect());
    }
    lines.push(line(DIM, format!("   {}", PairStatus::LEGEND)));
    lines
}
