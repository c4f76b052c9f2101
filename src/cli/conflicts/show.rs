//! Renders conflicts and suggestions. Agents wrote much of the text, so every line is cleaned for the terminal.

use pcc_core::terminal::escape_line;
use pcc_core::units::count_noun;
use pcc_git::Operation;
use pcc_merge::advice::ConflictKind;
use pcc_merge::{Strategy, Tier};
use pcc_repo::integration::conflicts::{Applied, File, Hunk, Report, Side, Suggestion};

use crate::cli::diff::diff_line;
use crate::cli::output::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, hanging, paint, words};

/// How many lines of one diff are shown, unless its file was asked for.
const MAX_LINES: usize = 12;

/// How much of each conflict is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only its location.
    Names,
    /// Its suggestions, with the start of each diff.
    Short,
    /// Its suggestions, with their whole diffs.
    Whole,
}

pub fn operation(operation: Operation) -> &'static str {
    operation.command().unwrap_or(match operation {
        Operation::Stash => "stash pop",
        Operation::Squash => "squash merge",
        Operation::Autostash => "rebase",
        _ => "merge",
    })
}

/// Returns a kind of conflict as git writes it, such as `modify/delete`.
pub fn kind(name: &str) -> String {
    let is_a_pair = ["modify_delete", "rename_delete", "add_add", "file_directory"].contains(&name);
    name.replace('_', if is_a_pair { "/" } else { " " })
}

fn kind_of(conflict_kind: ConflictKind) -> String {
    kind(&pcc_core::variant_name(conflict_kind))
}

fn side_label(side: Option<&Side>, role: &str) -> String {
    let name =
        side.and_then(|side| side.branch.as_deref().or(side.commit.as_ref().map(|id| id.short())));
    name.map_or(role.to_owned(), |name| format!("{role} ({})", escape_line(name)))
}

/// Says which operation has stopped, and what its two sides are.
pub fn heading(report: &Report) -> String {
    let Some(stopped) = report.operation else { return String::new() };
    let roles = match stopped {
        Operation::Rebase => {
            [", with what has been replayed so far", ", the commit being replayed"]
        }
        Operation::Revert => ["", ", undone"],
        Operation::Autostash => [", with your commits replayed", ", being put back"],
        _ => ["", ""],
    };
    let side = |label: &str, side: &Option<Side>, role: &str| {
        let Side { branch, commit, subject } = side.clone().unwrap_or_default();
        let mut parts = Vec::new();
        parts.extend(branch.map(|branch| paint(BOLD, escape_line(&branch))));
        parts.extend(commit.map(|id| id.short().to_owned()));
        parts.extend(subject.map(|subject| format!("\"{}\"", escape_line(&subject))));
        let description =
            if parts.is_empty() { "the change being applied".to_owned() } else { parts.join(" ") };
        format!("  {label} {description}{}\n", paint(DIM, role))
    };
    format!(
        "The {} has stopped, with {} unmerged\n{}{}",
        operation(stopped),
        count_noun(report.unmerged, "file"),
        side("ours:  ", &report.ours, roles[0]),
        side("theirs:", &report.theirs, roles[1])
    )
}

fn location(path: &str, line_number: Option<usize>, symbol: Option<&str>) -> String {
    let line_number = line_number.map(|number| format!(":{number}")).unwrap_or_default();
    paint(BOLD, escape_line(path) + &line_number)
        + &symbol.map(|name| format!(" in {}", escape_line(name))).unwrap_or_default()
}

/// Renders a suggestion's strategy, and how often that was right.
fn describe_suggestion(suggestion: &Suggestion) -> String {
    let strategy = if suggestion.strategy == Strategy::Ai {
        "Claude Code".to_owned()
    } else {
        words(suggestion.strategy)
    };
    let confidence = match suggestion.measured {
        Some(measured) => {
            format!("{:.0}% ({} of {})", suggestion.confidence * 100.0, measured.right, measured.of)
        }
        None => "not measured".to_owned(),
    };

    let mut text = format!("{strategy}, {}", paint(DIM, confidence));
    if suggestion.partial {
        text += ": leaves a smaller conflict";
    }
    if let Some(action) = &suggestion.action {
        text += &format!(": {}", escape_line(action));
    }
    text
}

fn diff(suggestion: &Suggestion, detail: Detail) -> String {
    let lines: Vec<&str> = suggestion.diff.lines().collect();
    let (skipped, limit) = match detail {
        Detail::Short if lines.len() > MAX_LINES => {
            let first_change = lines.iter().position(|line| !line.starts_with(' ')).unwrap_or(0);
            (first_change.saturating_sub(2).min(lines.len() - MAX_LINES), MAX_LINES)
        }
        _ => (0, lines.len()),
    };

    let mut shown: Vec<_> =
        lines.iter().skip(skipped).take(limit).map(|text| diff_line(text)).collect();
    if lines.len() > limit {
        let hidden = count_noun(lines.len() - limit, "line");
        shown.push(paint(DIM, format!("({hidden} not shown; name the file to see all)")));
    }
    if lines.is_empty() && suggestion.action.is_none() {
        shown.push(paint(DIM, "(no lines)"));
    }
    shown.iter().map(|text| format!("      {text}\n")).collect()
}

/// Renders one conflict with its suggestions. `label` returns what the user types to take a suggestion.
pub fn hunk(
    report: &Report,
    file: &File,
    hunk: &Hunk,
    detail: Detail,
    label: impl Fn(usize, &Suggestion) -> String,
) -> String {
    let mut text = format!(
        "\n{}  {}\n",
        location(&file.path, hunk.line, hunk.symbol.as_deref()),
        paint(CAUTION, kind_of(hunk.kind))
    );
    text += &format!(
        "  {} {}\n",
        side_label(report.ours.as_ref(), "ours"),
        escape_line(&hunk.ours_did)
    );
    text += &format!(
        "  {} {}\n",
        side_label(report.theirs.as_ref(), "theirs"),
        escape_line(&hunk.theirs_did)
    );
    let is_first_hunk = std::ptr::eq(hunk, &file.hunks[0]);
    if is_first_hunk && let Some(note) = &file.note {
        text += &format!("  {} {}\n", paint(ACCENT, "note:"), escape_line(note));
    }

    for (rank, suggestion) in hunk.suggestions.iter().enumerate() {
        let automatic = match suggestion.tier {
            _ if suggestion.automatic => paint(GOOD, "  automatic"),
            Some(Tier::Likely) => paint(CAUTION, "  likely"),
            _ => String::new(),
        };
        text += &format!(
            "  {} {}{automatic}\n{}",
            paint(ACCENT, label(rank, suggestion)),
            describe_suggestion(suggestion),
            diff(suggestion, detail)
        );
    }
    text
}

/// Renders what was resolved and staged, and then the conflicts that are left.
pub fn report(report: &Report, detail: Detail) -> String {
    let mut text = String::new();
    for Applied { path, line, symbol, suggestion, .. } in &report.applied {
        let verb = if report.dry_run { "Would resolve" } else { "Resolved" };
        let location = location(path, *line, symbol.as_deref());
        text += &format!("{verb} {location}: {}\n", describe_suggestion(suggestion));
        if report.dry_run {
            text += &diff(suggestion, detail);
        }
    }
    for path in &report.staged {
        let verb = if report.dry_run { "Would stage" } else { "Staged" };
        text += &format!("{verb} {}\n", escape_line(path));
    }
    if let Some(failure) = &report.failure {
        text += &format!("{}\n  {}\n", paint(BAD, "Git could not go on:"), hanging(failure, 2));
    }

    if report.operation.is_none() || report.files.is_empty() {
        return text
            + &report.forecast.as_ref().map(crate::cli::forecast::findings).unwrap_or_default();
    }
    if !text.is_empty() {
        text.push('\n');
    }
    text += &heading(report);

    let is_applied = |suggestion: &Suggestion| {
        report.applied.iter().any(|applied| applied.suggestion.id == suggestion.id)
    };
    for file in &report.files {
        for conflict in &file.hunks {
            // A dry run still lists the conflicts that it would resolve.
            if report.dry_run && conflict.suggestions.iter().any(is_applied) {
                continue;
            }
            if detail == Detail::Names {
                text += &format!(
                    "  left: {}\n",
                    location(&file.path, conflict.line, conflict.symbol.as_deref())
                );
            } else {
                text +=
                    &hunk(report, file, conflict, detail, |_, suggestion| suggestion.id.clone());
            }
        }
    }
    text
}

pub fn next_steps(report: &Report) -> String {
    let hunks = || report.files.iter().flat_map(|file| &file.hunks);
    let automatic = hunks()
        .filter(|hunk| hunk.suggestions.iter().any(|suggestion| suggestion.automatic))
        .count();
    let state = match (report.operation, report.unmerged) {
        _ if report.dry_run => "Nothing was written.".to_owned(),
        (None, _) if report.forecast.as_ref().is_some_and(|forecast| !forecast.conflicts.is_empty()) => {
            "Nothing has stopped here; those are to come. `git pcc rebase` takes on the ones with the target.".to_owned()
        }
        (None, _) if report.continued > 0 => "Git has finished.".to_owned(),
        (None, _) if !report.applied.is_empty() => match &report.first_operation {
            Some((Operation::Stash, Side { subject: Some(subject), .. })) => format!(
                "No conflict is left. `git stash list` still has \"{}\", for you to drop.",
                escape_line(subject)
            ),
            _ => "No conflict is left.".to_owned(),
        },
        (None, _) => "No merge, rebase, cherry-pick or stash pop has stopped here.".to_owned(),
        (Some(stopped), 0) if report.continued > 0 || stopped == Operation::Am && report.applied.is_empty() => {
            format!("The {} has stopped, without a conflict; see `git status`.", operation(stopped))
        }
        (Some(stopped), 0) => format!(
            "No conflict is left. `git pcc conflicts --continue` goes on with the {}.",
            operation(stopped)
        ),
        (_, others) if report.files.is_empty() => {
            format!("No conflict is left there, but {} elsewhere.", count_noun(others, "unmerged file"))
        }
        _ => {
            let apply = match automatic {
                0 => "",
                1 => "`git pcc conflicts --apply` takes the automatic suggestion. ",
                _ => "`git pcc conflicts --apply` takes the automatic suggestions. ",
            };
            format!(
                "\nDiffs are from ours. {apply}Take any with `--apply ID`, choose with `-i`, or ask Claude Code with `--ai`."
            )
        }
    };
    match report.undo {
        Some(id) => format!("{state}\n`git pcc undo {id}` takes this back."),
        None => state,
    }
}
