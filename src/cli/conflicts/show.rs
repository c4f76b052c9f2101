//! Conflicts and suggestions as text. Agents wrote much of it, so every line is cleaned.

use pcc_core::terminal::line;
use pcc_core::units::count;
use pcc_git::Operation;
use pcc_merge::advice::ConflictKind;
use pcc_merge::{Strategy, Tier};
use pcc_repo::integration::conflicts::{Applied, File, Hunk, Report, Side, Suggestion};

use crate::cli::diff::diff_line;
use crate::cli::output::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, hanging, paint, words};

/// Of one diff, unless its file was asked for.
const MAX_LINES: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Names,
    Short,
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

pub fn kind(name: &str) -> String {
    let is_a_pair = ["modify_delete", "rename_delete", "add_add", "file_directory"].contains(&name);
    name.replace('_', if is_a_pair { "/" } else { " " })
}

fn kind_of(it: ConflictKind) -> String {
    kind(&pcc_core::name_of(it))
}

fn name(side: Option<&Side>, otherwise: &str) -> String {
    let name =
        side.and_then(|side| side.branch.as_deref().or(side.commit.as_ref().map(|id| id.short())));
    name.map_or(otherwise.to_owned(), |name| format!("{otherwise} ({})", line(name)))
}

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
        let parts = [
            branch.map(|it| paint(BOLD, line(&it))),
            commit.map(|id| id.short().to_owned()),
            subject.map(|it| format!("\"{}\"", line(&it))),
        ];
        let named = parts.into_iter().flatten().reduce(|all, one| format!("{all} {one}"));
        format!(
            "  {label} {}{}\n",
            named.unwrap_or("the change being applied".to_owned()),
            paint(DIM, role)
        )
    };
    format!(
        "The {} has stopped, with {} unmerged\n{}{}",
        operation(stopped),
        count(report.unmerged, "file"),
        side("ours:  ", &report.ours, roles[0]),
        side("theirs:", &report.theirs, roles[1])
    )
}

fn place(path: &str, at: Option<usize>, symbol: Option<&str>) -> String {
    let at = at.map(|number| format!(":{number}")).unwrap_or_default();
    paint(BOLD, line(path) + &at)
        + &symbol.map(|name| format!(" in {}", line(name))).unwrap_or_default()
}

fn verdict(it: &Suggestion) -> String {
    let confidence = match it.measured {
        Some(measured) => {
            format!("{:.0}% ({} of {})", it.confidence * 100.0, measured.right, measured.of)
        }
        None => "not measured".to_owned(),
    };
    let remarks = [
        it.partial.then(|| "leaves a smaller conflict".to_owned()),
        it.action.as_deref().map(line),
    ];
    let strategy =
        if it.strategy == Strategy::Ai { "Claude Code".to_owned() } else { words(it.strategy) };
    remarks
        .into_iter()
        .flatten()
        .fold(format!("{strategy}, {}", paint(DIM, confidence)), |all, one| format!("{all}: {one}"))
}

fn diff(it: &Suggestion, detail: Detail) -> String {
    let lines: Vec<&str> = it.diff.lines().collect();
    let (skipped, most) = match detail {
        Detail::Short if lines.len() > MAX_LINES => {
            let first_change = lines.iter().position(|line| !line.starts_with(' ')).unwrap_or(0);
            (first_change.saturating_sub(2).min(lines.len() - MAX_LINES), MAX_LINES)
        }
        _ => (0, lines.len()),
    };
    let shown = lines.iter().skip(skipped).take(most).map(|text| diff_line(text));
    let more = (lines.len() > most).then(|| {
        paint(
            DIM,
            format!("({} not shown; name the file to see all)", count(lines.len() - most, "line")),
        )
    });
    let nothing = (lines.is_empty() && it.action.is_none()).then(|| paint(DIM, "(no lines)"));
    shown.chain(more).chain(nothing).map(|text| format!("      {text}\n")).collect()
}

/// `label` gives what the user types to take a suggestion.
pub fn hunk(
    report: &Report,
    file: &File,
    hunk: &Hunk,
    detail: Detail,
    label: impl Fn(usize, &Suggestion) -> String,
) -> String {
    let mut text = format!(
        "\n{}  {}\n",
        place(&file.path, hunk.line, hunk.symbol.as_deref()),
        paint(CAUTION, kind_of(hunk.kind))
    );
    text += &format!("  {} {}\n", name(report.ours.as_ref(), "ours"), line(&hunk.ours_did));
    text += &format!("  {} {}\n", name(report.theirs.as_ref(), "theirs"), line(&hunk.theirs_did));
    text.extend(
        file.note
            .iter()
            .filter(|_| std::ptr::eq(hunk, &file.hunks[0]))
            .map(|note| format!("  {} {}\n", paint(ACCENT, "note:"), line(note))),
    );
    for (rank, it) in hunk.suggestions.iter().enumerate() {
        let automatic = match it.tier {
            _ if it.automatic => paint(GOOD, "  automatic"),
            Some(Tier::Likely) => paint(CAUTION, "  likely"),
            _ => String::new(),
        };
        text += &format!(
            "  {} {}{automatic}\n{}",
            paint(ACCENT, label(rank, it)),
            verdict(it),
            diff(it, detail)
        );
    }
    text
}

pub fn report(report: &Report, detail: Detail) -> String {
    let applied = |it: &Applied| {
        let verb = if report.dry_run { "Would resolve" } else { "Resolved" };
        let shown = if report.dry_run { diff(&it.suggestion, detail) } else { String::new() };
        format!(
            "{verb} {}: {}\n{shown}",
            place(&it.path, it.line, it.symbol.as_deref()),
            verdict(&it.suggestion)
        )
    };
    let mut text: String = report.applied.iter().map(applied).collect();
    text.extend(report.staged.iter().map(|path| {
        format!("{} {}\n", if report.dry_run { "Would stage" } else { "Staged" }, line(path))
    }));
    text.extend(
        report.failure.iter().map(|said| {
            format!("{}\n  {}\n", paint(BAD, "Git could not go on:"), hanging(said, 2))
        }),
    );
    if report.operation.is_none() || report.files.is_empty() {
        return text
            + &report.forecast.as_ref().map(crate::cli::forecast::findings).unwrap_or_default();
    }
    text += &(if text.is_empty() { "" } else { "\n" }.to_owned() + &heading(report));
    let is_left = |hunk: &&Hunk| {
        !report.dry_run
            || hunk
                .suggestions
                .iter()
                .all(|it| report.applied.iter().all(|done| done.suggestion.id != it.id))
    };
    for file in &report.files {
        text.extend(file.hunks.iter().filter(is_left).map(|it| match detail {
            Detail::Names => {
                format!("  left: {}\n", place(&file.path, it.line, it.symbol.as_deref()))
            }
            _ => hunk(report, file, it, detail, |_, it| it.id.clone()),
        }));
    }
    text
}

pub fn next_steps(report: &Report) -> String {
    let hunks = || report.files.iter().flat_map(|file| &file.hunks);
    let automatic = hunks().filter(|hunk| hunk.suggestions.iter().any(|it| it.automatic)).count();
    let state = match (report.operation, report.unmerged) {
        _ if report.dry_run => "Nothing was written.".to_owned(),
        (None, _) if report.forecast.as_ref().is_some_and(|it| !it.conflicts.is_empty()) => {
            "Nothing has stopped here; those are to come. `git pcc rebase` takes on the ones with the target.".to_owned()
        }
        (None, _) if report.continued > 0 => "Git has finished.".to_owned(),
        (None, _) if !report.applied.is_empty() => match &report.began_with {
            Some((Operation::Stash, Side { subject: Some(subject), .. })) => format!(
                "No conflict is left. `git stash list` still has \"{}\", for you to drop.",
                line(subject)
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
            format!("No conflict is left there, but {} elsewhere.", count(others, "unmerged file"))
        }
        _ => {
            let first = (automatic > 0).then(|| {
                let ending = if automatic == 1 { "" } else { "s" };
format!("`git pcc conflicts --apply` takes the automatic suggestion{ending}. ")
            });
            format!(
                "\nDiffs are from ours. {}Take any with `--apply ID`, choose with `-i`, or ask Claude Code with `--ai`.",
                first.unwrap_or_default()
            )
        }
    };
    state
        + &report
            .undo
            .map(|id| format!("\n`git pcc undo {id}` takes this back."))
            .unwrap_or_default()
}
