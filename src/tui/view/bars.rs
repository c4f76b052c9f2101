//! The single lines around the list and the pane.

use pcc_core::units;
use pcc_repo::views::overview::Phase;
use ratatui::text::{Line, Span};

use super::text::{
    ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, clip, key_help, span, without_margin,
};
use crate::tui::state::{Dialog, Job, Pane, State};

/// The right part is left out unless both fit.
fn spread(
    left: Vec<Span<'static>>,
    filler: &str,
    right: Span<'static>,
    width: u16,
) -> Line<'static> {
    let mut line = Line::from(left);
    let room = usize::from(width).saturating_sub(line.width());
    let right = if right.width() < room { right } else { Span::default() };
    line.extend([span(DIM, filler.repeat(room - right.width())), right]);
    clip(line, width.into())
}

pub fn title(state: &State, rows_shown: usize, width: u16) -> Line<'static> {
    let cards = state.cards();
    let count = |is_one: fn(Phase) -> bool| cards.iter().filter(|it| is_one(it.phase)).count();
    let needing = count(Phase::needs_the_user);
    let counts = [
        (CAUTION.bold(), needing, if needing == 1 { "needs you" } else { "need you" }),
        (GOOD, count(|it| it == Phase::Done), "done"),
        (ACCENT, count(Phase::is_at_work), "at work"),
    ];
    let repository = clip(span(BOLD, format!(" {}", state.repository)).into(), 24);
    let mut left = repository.spans;
    left.extend(
        counts
            .into_iter()
            .filter(|(_, count, _)| *count > 0)
            .map(|(style, count, what)| span(style, format!("  {count} {what}"))),
    );
    let cost = units::total_cost(cards.iter().map(|it| it.row.cost_usd));
    left.extend(cost.map(|cost| span(PLAIN, format!("  {}", units::dollars(cost)))));
    let total = match cards.len() {
        0 => String::new(),
        all if all > rows_shown => format!("{} of {all}", state.selected + 1),
        all => units::count(all, "session"),
    };
    spread(left, " ", span(DIM, total + "  q quits "), width)
}

pub fn tabs(state: &State, width: u16) -> Line<'static> {
    let names = ["Log", "Diff", "Conflicts", "Messages", "Details", "Results"];
    let mut left = vec![span(DIM, "─")];
    for ((pane, name), number) in Pane::ALL.into_iter().zip(names).zip(1..) {
        left.push(match pane == state.pane {
            true => span(ACCENT.bold().reversed(), format!(" {number} {name} ")),
            false if width < 66 => span(DIM, format!(" {number} ")),
            false => span(DIM, format!(" {number} {name} ")),
        });
    }
    let is_of_one = matches!(state.pane, Pane::Log | Pane::Diff | Pane::Details);
    let room = usize::from(width).saturating_sub(left.iter().map(Span::width).sum::<usize>() + 3);
    let name = state
        .card()
        .filter(|_| is_of_one && room > 3)
        .map(|card| format!(" {} ", clip(span(PLAIN, card.row.name.as_str()).into(), room)));
    spread(left, "─", span(BOLD, name.unwrap_or_default()), width)
}

pub fn verdict(job: &Job) -> Span<'static> {
    match job.has_succeeded {
        None => span(ACCENT, "… "),
        Some(true) => span(GOOD, "✓ "),
        Some(false) => span(BAD.bold(), "✗ "),
    }
}

/// The line of a command's output that says the most.
fn gist(job: &Job) -> Option<&str> {
    // Progress has its time in a margin, and the details of a result are indented too.
    let mut results = job.output.lines().filter(|it| it.starts_with(|letter| letter != ' '));
    let error = results.clone().find(|it| it.starts_with("error:"));
    let last = job.output.lines().last().map(|it| without_margin(it).trim());
    match job.has_succeeded {
        None => last,
        Some(_) => error.or_else(|| results.find(|it| !it.starts_with("warning:"))).or(last),
    }
}

pub fn status(state: &State, width: u16) -> Line<'static> {
    let warning = state.overview.as_ref().and_then(|it| it.warnings.first());
    let mut spans = Vec::new();
    let mut more = "";
    if let Some(notice) = &state.notice {
        spans.push(span(CAUTION, notice));
    } else if let Some(failure) = &state.failure {
        spans.push(span(BAD, format!("not current: {failure}")));
    } else if let Some(job) = state.last_job.and_then(|at| state.jobs.get(at)) {
        let has_failed = job.has_succeeded == Some(false);
        let text = gist(job).map_or_else(|| job.action.command_line(), str::to_owned);
        spans.extend([verdict(job), span(if has_failed { BAD } else { PLAIN }, text)]);
        more = if has_failed { " 6 shows all " } else { "" };
    } else if let Some(warning) = warning {
        spans.push(span(CAUTION, format!("warning: {warning}")));
        more = " 6 shows all ";
    }
    let mut left = vec![span(DIM, "─")];
    if !spans.is_empty() {
        left.push(Span::raw(" "));
        left.extend(clip(spans.into(), usize::from(width) - more.len() - 4).spans);
        left.push(Span::raw(" "));
    }
    spread(left, "─", span(DIM, more), width)
}

pub fn help(state: &State, width: u16) -> Line<'static> {
    let keys: &[_] = match &state.dialog {
        Some(Dialog::Write(..)) => {
            &[("Enter", "send"), ("Ctrl-J", "new line"), ("Esc", "put aside")]
        }
        Some(Dialog::Confirm { preview: Some(_), .. }) => &[("y", "do it"), ("n", "leave it")],
        Some(Dialog::Confirm { .. }) => &[("n", "leave it")],
        Some(Dialog::Help | Dialog::Refusal { .. }) => &[("Esc", "close")],
        None if state.is_zoomed => &[
            ("↑↓←→", "scroll"),
            ("Space", "page"),
            ("Tab", "pane"),
            ("Esc", "back"),
            ("?", "help"),
        ],
        None => &[
            ("n", "new"),
            ("f", "follow-up"),
            ("s", "shell"),
            ("r", "rebase"),
            ("l", "land"),
            ("x", "kill"),
            ("d", "remove"),
            ("u", "undo"),
            ("m", "message"),
            ("Enter", "zoom"),
            ("?", "help"),
        ],
    };
    key_help(keys, width)
}
