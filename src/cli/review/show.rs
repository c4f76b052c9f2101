//! Renders a review for a terminal. An agent wrote much of it, so every text is cleaned.

use anstyle::{AnsiColor, Style};
use pcc_core::terminal::{escape_line, excerpt, sanitize_text};
use pcc_core::{CheckResult, DiffStat, Oid, units};
use pcc_repo::views::review::patch::{self, LineKind, PatchLine};
use pcc_repo::views::review::{Flag, Review};

use crate::cli::output::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, paint, spelled_out};
use crate::cli::table::{self, plain};
use crate::cli::{screen, summary};

/// How many lines of a task's prompt are shown.
const MAX_TASK_LINES: usize = 20;

/// Renders a line for each review.
pub fn table(reviews: &[Review]) -> String {
    let cells = |review: &Review| {
        let check = match &review.check {
            Some(check) if check.passed => (GOOD, "passed"),
            Some(_) => (BAD, "failed"),
            None => (DIM, "none"),
        };
        [
            (BOLD, review.name.clone()),
            (check.0, check.1.to_owned()),
            plain(size(review.diffstat)),
            plain(
                review.flags.first().map(|flag| excerpt(&describe(flag), 80)).unwrap_or_default(),
            ),
        ]
    };
    table::render(
        ["NAME", "CHECK", "SIZE", "FIRST TO LOOK AT"],
        reviews.iter().map(cells).collect(),
    )
}

fn size(DiffStat { files, insertions, deletions }: DiffStat) -> String {
    format!("{}, +{insertions} -{deletions}", units::count_noun(files, "file"))
}

fn describe(Flag { path, text, .. }: &Flag) -> String {
    path.as_ref().map_or_else(|| text.clone(), |path| format!("{}: {text}", escape_line(path)))
}

pub fn render(review: &Review) -> String {
    let mut text = headline(review);
    if let Some(task) = &review.task {
        text += &section(BOLD, "Task", &shortened(task, &review.name));
    }
    for (words, index) in review.closing_words.iter().zip(0..) {
        let title = if index == 0 { "The agent's closing words" } else { "After a further run" };
        text += &section(BOLD, title, words);
    }
    if let Some(question) = &review.question {
        text += &section(CAUTION, "The agent asks", question);
    }
    text += &review.check.as_ref().map(check).unwrap_or_default();
    text += &reviewer(review);
    if !review.flags.is_empty() {
        text += &format!("\n{}\n", paint(CAUTION, "Worth a look"));
        for flag in &review.flags {
            text += &wrapped(&describe(flag), "  - ", "    ");
        }
    }

    if let Some(patch) = &review.since_last_look {
        text +=
            &format!("\n{}\n{}", paint(ACCENT.bold(), "Changed since your last look"), diff(patch));
        text += &format!("\n{}\n", paint(ACCENT.bold(), "The whole change"));
    }
    text + &diff(&review.diff)
}

fn headline(review: &Review) -> String {
    let name = paint(BOLD, escape_line(&review.name));
    let target = escape_line(review.target.as_deref().unwrap_or("its target"));
    let cost = review
        .cost_usd
        .map(|cost| format!(", {}", units::format_dollars(cost)))
        .unwrap_or_default();
    if let Some(commit) = &review.landed_as {
        return format!(
            "{name} {} on {target} as {}{cost}\n",
            paint(GOOD, "landed"),
            commit.short()
        );
    }
    let commit = review.commit.as_ref().map(Oid::short).unwrap_or_default();
    let approval =
        if review.approved { paint(GOOD, "approved") } else { paint(CAUTION, "not approved") };
    format!("{name} at {commit} for {target}: {}{cost}, {approval}\n", size(review.diffstat))
}

fn shortened(task: &str, name: &str) -> String {
    let lines: Vec<_> = task.lines().collect();
    match lines.split_at_checked(MAX_TASK_LINES) {
        Some((shown, rest @ [_, _, ..])) => format!(
            "{}\n… and {} more lines, which `git pcc review {name} --json` has",
            shown.join("\n"),
            rest.len()
        ),
        _ => task.to_owned(),
    }
}

/// The text is indented, so that an agent's words cannot pass for a heading.
fn section(style: Style, title: &str, text: &str) -> String {
    format!("\n{}\n{}", paint(style, title), wrapped(text, "  ", "  "))
}

fn wrapped(text: &str, first_indent: &str, indent: &str) -> String {
    let options = textwrap::Options::new(screen::columns().unwrap_or(usize::MAX))
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .initial_indent(first_indent)
        .subsequent_indent(indent);
    textwrap::fill(sanitize_text(text).trim(), options) + "\n"
}

fn check(check: &CheckResult) -> String {
    let verdict =
        if check.passed { paint(GOOD, "Check passed") } else { paint(BAD, "Check failed") };
    let time = units::format_milliseconds(check.duration_ms);
    let mut text = format!("\n{verdict} on {} in {time}\n", check.commit.short());
    text += &wrapped(&check.command, "  ", "  ");
    if let Some(detail) = &check.detail {
        text += &wrapped(detail, "  ", "  ");
    }
    text + &summary::check_output(check)
}

fn reviewer(review: &Review) -> String {
    let Some(findings) = &review.reviewer else { return String::new() };
    let commit = findings.commit.short();
    match &findings.text {
        None => format!("\n{} in {commit}\n", paint(GOOD, "The reviewer found nothing")),
        Some(text) if findings.went_to_the_author => section(
            CAUTION,
            &format!("The reviewer's findings in {commit}, which the agent was given"),
            text,
        ),
        Some(text) => section(CAUTION, &format!("The reviewer's findings in {commit}"), text),
    }
}

/// Renders a patch with the number of each line, by which a comment names it.
fn diff(patch: &str) -> String {
    let numbered = |number: u32, sign: char, style: Style, text: &str| {
        format!(
            "{} {}",
            paint(DIM, format!("{number:>5}")),
            paint(style, format!("{sign}{}", spelled_out(text)))
        )
    };
    let mut rendered = String::new();
    for PatchLine { path, kind, text } in patch::lines(patch) {
        rendered += &match kind {
            LineKind::File => format!("\n{}", paint(BOLD.underline(), escape_line(&path))),
            LineKind::Remark => paint(DIM, format!("      {}", spelled_out(text))),
            LineKind::Hunk => paint(ACCENT, format!("    … {}", spelled_out(text)).trim_end()),
            LineKind::Context(number) => numbered(number, ' ', Style::new(), text),
            LineKind::Added(number) => numbered(number, '+', AnsiColor::Green.on_default(), text),
            LineKind::Removed(number) => numbered(number, '-', AnsiColor::Red.on_default(), text),
        };
        rendered.push('\n');
    }
    rendered
}

pub fn next_steps(review: &Review) -> String {
    let name = &review.name;
    let commands = match (&review.landed_as, &review.question) {
        (Some(commit), _) => vec![format!("git show {}", commit.short())],
        (_, Some(_)) => vec![format!("git pcc answer {name} TEXT")],
        _ if review.approved => Vec::new(),
        _ if review.diffstat.files == 0 => vec![format!("git pcc review {name} --request-changes")],
        _ => vec![
            format!("git pcc review {name} --approve"),
            format!("git pcc review {name} --request-changes"),
        ],
    };
    let lines: String =
        commands.iter().map(|command| format!("{} {command}\n", paint(ACCENT, "Next:"))).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
