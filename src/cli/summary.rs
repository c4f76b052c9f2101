//! A run's closing summary.

use anstyle::Style;
use pcc_core::terminal::{excerpt, line};
use pcc_core::{ChangedTest, Check, KeptFiles, Outcome, RunReport, units};

use super::output::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, hanging, paint, quoted, words};

/// Of each list; `--json` has more.
const MAX_SHOWN: usize = 12;

pub fn style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Success | Outcome::Running | Outcome::Recovered => GOOD,
        Outcome::Interrupted
        | Outcome::Killed
        | Outcome::Timeout
        | Outcome::MaxTurns
        | Outcome::OverBudget => CAUTION,
        _ => BAD,
    }
}

fn section(text: &mut String, heading: String, items: impl ExactSizeIterator<Item = String>) {
    let more = items.len().saturating_sub(MAX_SHOWN);
    if items.len() > 0 {
        *text += &format!("  {heading}\n");
        text.extend(
            items
                .take(MAX_SHOWN)
                .chain((more > 0).then(|| format!("and {more} more")))
                .map(|item| format!("    {item}\n")),
        );
    }
}

/// The model's and the sandbox's apart, unless the sandbox was free.
pub fn cost(model: Option<f64>, sandbox: Option<f64>) -> Option<String> {
    match (model.map(units::dollars), sandbox.filter(|it| *it > 0.0).map(units::dollars)) {
        (Some(model), Some(sandbox)) => {
            Some(format!("{model} for the model and {sandbox} for the sandbox"))
        }
        (model, sandbox) => model.or(sandbox.map(|it| format!("{it} for the sandbox"))),
    }
}

/// The last lines of a failed check's output.
pub fn check_output(check: &Check) -> String {
    let text = pcc_core::terminal::block(&check.output);
    let lines: Vec<_> = text.lines().filter(|it| !it.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(MAX_SHOWN)..]
        .iter()
        .map(|it| format!("    {}\n", paint(DIM, excerpt(it, 300))))
        .collect()
}

/// The existing tests that a piece of work deletes or changes, under a heading. It is empty if there are none.
pub fn changed_tests(tests: &[ChangedTest]) -> String {
    let mut text = String::new();
    let files =
        tests.iter().map(|it| format!("{}  {}", line(&it.path), paint(DIM, words(it.change))));
    section(&mut text, paint(CAUTION, "It deletes or changes existing tests:"), files);
    text
}

/// The refs and the files that hold what a run wrote and its branch lacks. It is empty if there are none.
pub fn kept_work(run: &RunReport) -> String {
    let mut text = String::new();
    let refs =
        run.kept.iter().map(|kept| format!("{}  {}", kept.reference, paint(DIM, line(&kept.what))));
    section(&mut text, paint(CAUTION, "Kept off the branch:"), refs);
    if let Some(KeptFiles { count, bytes, paths }) = &run.kept_files {
        let heading = format!(
            "Kept {} ({}) that git ignores or would not commit:",
            units::count(*count, "file"),
            units::size(*bytes)
        );
        let names =
            (0..*count).map(|index| paths.get(index).map(|it| line(it)).unwrap_or_default());
        section(&mut text, paint(CAUTION, heading), names);
        let command = format!("git pcc sandbox download {} --kept --output DIR", run.id);
        text += &format!("    {} {command}\n", paint(DIM, "copy with"));
    }
    text
}

/// What the user should know before they use a run's work.
pub fn cautions(text: &mut String, run: &RunReport) {
    let leaks = run.leaks.iter().map(|leak| {
        format!("{}  {}", line(&leak.secret), paint(DIM, format!("in {}", line(&leak.place))))
    });
    section(text, paint(BAD, "Its commits hold secrets, so `land` and `pr` refuse them:"), leaks);
    let flagged = run
        .flagged
        .iter()
        .map(|file| format!("{}  {}", line(&file.path), paint(DIM, &file.reason)));
    section(
        text,
        paint(CAUTION, "Read these before you run tools or agents in the worktree:"),
        flagged,
    );
    *text += &changed_tests(&run.changed_tests);
    let violations = run.violations.iter().map(pcc_repo::coordination::claims::sentence);
    section(text, paint(CAUTION, "It changed what other sessions have claimed:"), violations);
    *text += &kept_work(run);
    let refused = run.refused_hosts.iter().map(|to| {
        format!("{}:{}  {} {}", to.host, to.port, paint(DIM, "allow with"), to.allow_with)
    });
    section(text, paint(CAUTION, "Refused hosts:"), refused);
}

/// For work that is still in a sandbox which will not last.
fn deadline(run: &RunReport) -> String {
    let local = run.collect_by.map(|it| {
        it.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%a %-d %b %H:%M").to_string()
    });
    local
        .map(|it| format!("  Collect it by {}, when its sandbox is deleted.\n", paint(CAUTION, it)))
        .unwrap_or_default()
}

pub fn summary(run: &RunReport) -> String {
    let name = paint(BOLD, &run.name);
    let time = units::milliseconds(run.duration_ms);
    if run.outcome == Outcome::Running && run.walk_away {
        let next =
            ["collect", "kill"].map(|verb| format!("  git pcc sandbox {verb} {}\n", run.name));
        return format!(
            "{name} is {} at {}, and no longer needs this machine\n{}{}",
            paint(GOOD, "running"),
            run.provider,
            deadline(run),
            next.concat()
        );
    } else if run.outcome == Outcome::Running {
        let next = ["logs --follow", "shell", "kill"]
            .map(|verb| format!("  git pcc sandbox {verb} {}\n", run.name));
        return format!(
            "{name} is {} on {}\n{}",
            paint(GOOD, "running"),
            run.branch,
            next.concat()
        );
    }
    if run.dry_run {
        return format!(
            "{name}: the dry run {} in {time}; its {} sandbox was created, seeded, exported and destroyed\n",
            paint(GOOD, "succeeded"),
            run.provider
        );
    }
    let cost = cost(run.cost_usd, run.sandbox_cost_usd)
        .map(|cost| format!(", at a cost of {cost}"))
        .unwrap_or_default();
    let mut text =
        format!("{name} {} after {time}{cost}\n", paint(style(run.outcome), run.outcome.words()));
    text.extend(run.detail.iter().map(|detail| format!("  {}\n", hanging(detail, 2))));
    text.extend(
        run.hint.iter().map(|hint| format!("  {} {}\n", paint(ACCENT, "hint:"), hanging(hint, 8))),
    );
    text.extend((run.outcome == Outcome::ImportFailed).then(|| deadline(run)));
    work(&mut text, run);
    cautions(&mut text, run);
    text.extend(
        next_commands(run)
            .iter()
            .map(|command| format!("  {} {command}\n", paint(ACCENT, "Next:"))),
    );
    text
}

fn work(text: &mut String, run: &RunReport) {
    let Some(end) = &run.end_commit else { return };
    let branch = run.branch_with_the_work();
    let stat = run.diffstat;
    if *end == run.start_commit {
        *text += &format!("  No changes on {branch}\n");
    } else {
        let commits = units::count(run.commit_count, "commit");
        let files = units::count(stat.files, "file");
        *text += &format!(
            "  {commits} on {}: {files} changed, +{} -{}\n",
            paint(BOLD, branch),
            stat.insertions,
            stat.deletions
        );
        let shown = &run.commits[run.commits.len().saturating_sub(MAX_SHOWN)..];
        text.extend(
            (run.commit_count > shown.len())
                .then(|| format!("    {} earlier, then\n", run.commit_count - shown.len())),
        );
        text.extend(shown.iter().map(|commit| {
            format!("    {} {}\n", paint(DIM, commit.id.short()), line(&commit.subject))
        }));
    }
    text.extend(run.worktree.iter().map(|path| format!("  Worktree: {}\n", line(path))));
}

fn next_commands(run: &RunReport) -> Vec<String> {
    if run.outcome == Outcome::ImportFailed {
        return vec!["git pcc cleanup".to_owned()];
    }
    let mut commands = Vec::new();
    let has_work = run.end_commit.as_ref().is_some_and(|end| *end != run.start_commit);
    if let Some(parked) = &run.parked_on {
        commands.push(format!("git diff {}...{parked}", run.start_commit.short()));
        commands.extend(
            run.worktree.iter().map(|path| {
                format!("git -C {} merge --no-overwrite-ignore {parked}", quoted(path))
            }),
        );
    } else if has_work {
        let base = run.target.as_deref().map_or(run.start_commit.short().to_owned(), quoted);
        commands.push(format!("git diff {base}...{}", run.branch));
        commands.extend(
            (run.outcome == Outcome::Success && run.leaks.is_empty())
                .then(|| format!("git pcc land {} --check COMMAND", run.name)),
        );
    }
    if run.task == pcc_run::INTERACTIVE {
        commands.push(format!("git pcc start --sandbox {}", run.name));
    } else if run.resumable && (run.outcome != Outcome::Success || !has_work) {
        commands.push(format!("git pcc sandbox resume {} --prompt \"Continue\"", run.name));
    }
    if commands.is_empty() {
        commands.push(format!("git pcc sandbox --name {} --prompt-file FILE", run.name));
    }
    commands
}
