//! The summary that is shown when a run ends, and the parts of it that other commands show too.

use anstyle::Style;
use pcc_core::terminal::{escape_line, excerpt};
use pcc_core::{ChangedTest, CheckResult, KeptFiles, Outcome, RunReport, units};

use super::output::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, hanging, paint, quoted, words};

/// How many items of each list are shown. `--json` has more.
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

/// Appends a heading and the first of its items, unless there are none.
fn section(text: &mut String, heading: String, items: impl ExactSizeIterator<Item = String>) {
    let count = items.len();
    if count == 0 {
        return;
    }
    *text += &format!("  {heading}\n");
    for item in items.take(MAX_SHOWN) {
        *text += &format!("    {item}\n");
    }
    if count > MAX_SHOWN {
        *text += &format!("    and {} more\n", count - MAX_SHOWN);
    }
}

/// Returns a clause such as ", at a cost of $0.42", or nothing if no cost is known. A free sandbox is not mentioned.
pub fn cost_clause(model_usd: Option<f64>, sandbox_usd: Option<f64>) -> String {
    let model = model_usd.map(units::format_dollars);
    let sandbox = sandbox_usd.filter(|cost| *cost > 0.0).map(units::format_dollars);
    match (model, sandbox) {
        (Some(model), Some(sandbox)) => {
            format!(", at a cost of {model} for the model and {sandbox} for the sandbox")
        }
        (Some(model), None) => format!(", at a cost of {model}"),
        (None, Some(sandbox)) => format!(", at a cost of {sandbox} for the sandbox"),
        (None, None) => String::new(),
    }
}

/// Renders the last lines of a failed check's output.
pub fn check_output(check: &CheckResult) -> String {
    let text = pcc_core::terminal::sanitize_text(&check.output);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(MAX_SHOWN)..]
        .iter()
        .map(|line| format!("    {}\n", paint(DIM, excerpt(line, 300))))
        .collect()
}

/// Lists the existing tests that a piece of work deletes or changes. The text is empty if there are none.
pub fn changed_tests(tests: &[ChangedTest]) -> String {
    let mut text = String::new();
    let files = tests
        .iter()
        .map(|test| format!("{}  {}", escape_line(&test.path), paint(DIM, words(test.change))));
    section(&mut text, paint(CAUTION, "It deletes or changes existing tests:"), files);
    text
}

/// Lists the refs and the files that hold what a run wrote and its branch lacks. The text is empty if there are none.
pub fn kept_work(run: &RunReport) -> String {
    let mut text = String::new();
    let refs = run
        .kept
        .iter()
        .map(|kept| format!("{}  {}", kept.reference, paint(DIM, escape_line(&kept.what))));
    section(&mut text, paint(CAUTION, "Kept off the branch:"), refs);
    if let Some(KeptFiles { count, bytes, paths }) = &run.kept_files {
        let heading = format!(
            "Kept {} ({}) that git ignores or would not commit:",
            units::count_noun(*count, "file"),
            units::format_size(*bytes)
        );
        let names = (0..*count)
            .map(|index| paths.get(index).map(|path| escape_line(path)).unwrap_or_default());
        section(&mut text, paint(CAUTION, heading), names);
        let command = format!("git pcc sandbox download {} --kept --output DIR", run.id);
        text += &format!("    {} {command}\n", paint(DIM, "copy with"));
    }
    text
}

/// Renders what the user should know before they use a run's work.
pub fn cautions(run: &RunReport) -> String {
    let mut cautions = String::new();
    let text = &mut cautions;

    let leaks = run.leaks.iter().map(|leak| {
        format!(
            "{}  {}",
            escape_line(&leak.secret),
            paint(DIM, format!("in {}", escape_line(&leak.place)))
        )
    });
    section(text, paint(BAD, "Its commits hold secrets, so `land` and `pr` refuse them:"), leaks);
    let flagged = run
        .flagged
        .iter()
        .map(|file| format!("{}  {}", escape_line(&file.path), paint(DIM, &file.reason)));
    section(
        text,
        paint(CAUTION, "Read these before you run tools or agents in the worktree:"),
        flagged,
    );
    *text += &changed_tests(&run.changed_tests);
    let now = jiff::Timestamp::now();
    let violations = run
        .violations
        .iter()
        .map(|clash| pcc_repo::coordination::claims::describe_clash(clash, now));
    section(text, paint(CAUTION, "It changed what other sessions have claimed:"), violations);
    *text += &kept_work(run);
    let refused = run.refused_hosts.iter().map(|to| {
        format!("{}:{}  {} {}", to.host, to.port, paint(DIM, "allow with"), to.allow_with)
    });
    section(text, paint(CAUTION, "Refused hosts:"), refused);
    cautions
}

/// Renders the line that says when a remote sandbox will be deleted with its work, if it will.
fn collection_deadline(run: &RunReport) -> String {
    let Some(deadline) = run.collect_by else { return String::new() };
    let local_time = deadline.to_zoned_datetime(jiff::tz::TimeZone::system());
    let time = local_time.strftime("%a %-d %b %H:%M").to_string();
    format!("  Collect it by {}, when its sandbox is deleted.\n", paint(CAUTION, time))
}

/// Renders how a run has ended, or that it is still running, and what to do next.
pub fn summary(run: &RunReport) -> String {
    if run.outcome == Outcome::Running {
        return summary_while_running(run);
    }
    let name = paint(BOLD, &run.name);
    let time = units::format_milliseconds(run.duration_ms);
    if run.dry_run {
        return format!(
            "{name}: the dry run {} in {time}; its {} sandbox was created, seeded, exported and destroyed\n",
            paint(GOOD, "succeeded"),
            run.provider
        );
    }

    let outcome = paint(style(run.outcome), run.outcome.description());
    let cost = cost_clause(run.cost_usd, run.sandbox_cost_usd);
    let mut text = format!("{name} {outcome} after {time}{cost}\n");
    if let Some(detail) = &run.detail {
        text += &format!("  {}\n", hanging(detail, 2));
    }
    if let Some(hint) = &run.hint {
        text += &format!("  {} {}\n", paint(ACCENT, "hint:"), hanging(hint, 8));
    }
    if run.outcome == Outcome::ImportFailed {
        text += &collection_deadline(run);
    }

    text += &commits_and_worktree(run);
    if let Some(question) = &run.question {
        text += &format!("  {} {}\n", paint(CAUTION, "Its agent asks:"), hanging(question, 4));
    }
    for message in &run.undelivered_messages {
        text += &format!(
            "  {} {}\n",
            paint(BAD, "Your message was not delivered:"),
            hanging(message, 4)
        );
    }
    if let Some(check) = &run.check {
        let verdict =
            if check.passed { paint(GOOD, "check passed") } else { paint(BAD, "check failed") };
        text +=
            &format!("  Its {verdict}: {}\n{}", hanging(&check.command, 4), check_output(check));
    }
    text += &cautions(run);
    for command in next_commands(run) {
        text += &format!("  {} {command}\n", paint(ACCENT, "Next:"));
    }
    text
}

fn summary_while_running(run: &RunReport) -> String {
    let mut text = format!("{} is {}", paint(BOLD, &run.name), paint(GOOD, "running"));
    if run.walk_away {
        text += &format!(" at {}, and no longer needs this machine\n", run.provider);
        text += &collection_deadline(run);
    } else {
        text += &format!(" on {}\n", run.branch);
    }

    let subcommands: &[&str] =
        if run.walk_away { &["collect", "kill"] } else { &["logs --follow", "shell", "kill"] };
    for subcommand in subcommands {
        text += &format!("  git pcc sandbox {subcommand} {}\n", run.name);
    }
    text
}

fn commits_and_worktree(run: &RunReport) -> String {
    let Some(end) = &run.end_commit else { return String::new() };
    let branch = run.branch_with_the_work();
    let mut text = String::new();

    if *end == run.start_commit {
        text += &format!("  No changes on {branch}\n");
    } else {
        let commits = units::count_noun(run.commit_count, "commit");
        let stat = run.diffstat;
        let files = units::count_noun(stat.files, "file");
        text += &format!(
            "  {commits} on {}: {files} changed, +{} -{}\n",
            paint(BOLD, branch),
            stat.insertions,
            stat.deletions
        );

        let shown = &run.commits[run.commits.len().saturating_sub(MAX_SHOWN)..];
        if run.commit_count > shown.len() {
            text += &format!("    {} earlier, then\n", run.commit_count - shown.len());
        }
        for commit in shown {
            text += &format!(
                "    {} {}\n",
                paint(DIM, commit.id.short()),
                escape_line(&commit.subject)
            );
        }
    }

    if let Some(path) = &run.worktree {
        text += &format!("  Worktree: {}\n", escape_line(path));
    }
    text
}

fn next_commands(run: &RunReport) -> Vec<String> {
    if run.outcome == Outcome::ImportFailed {
        return vec!["git pcc cleanup".to_owned()];
    }
    if run.question.is_some() && run.parked_on.is_none() && run.worktree.is_some() {
        return vec![format!("git pcc answer {} TEXT", run.name)];
    }
    let mut commands = Vec::new();
    let has_work = run.end_commit.as_ref().is_some_and(|end| *end != run.start_commit);
    if let Some(parked) = &run.parked_on {
        commands.push(format!("git diff {}...{parked}", run.start_commit.short()));
        if let Some(path) = &run.worktree {
            commands.push(format!("git -C {} merge --no-overwrite-ignore {parked}", quoted(path)));
        }
    } else if has_work {
        commands.push(match (&run.target, &run.agent) {
            (Some(_), Some(_)) => format!("git pcc review {}", run.name),
            (Some(target), None) => format!("git diff {}...{}", quoted(target), run.branch),
            (None, _) => format!("git diff {}...{}", run.start_commit.short(), run.branch),
        });
        let has_failed_its_check = run.check.as_ref().is_some_and(|check| !check.passed);
        if run.outcome == Outcome::Success && run.leaks.is_empty() && !has_failed_its_check {
            let check = if run.check.is_some() { "" } else { " --check COMMAND" };
            commands.push(format!("git pcc land {}{check}", run.name));
        }
    }
    if run.is_interactive() {
        commands.push(format!("git pcc start --sandbox {}", run.name));
    } else if run.resumable && (run.outcome != Outcome::Success || !has_work) {
        commands.push(format!("git pcc sandbox resume {} --prompt \"Continue\"", run.name));
    }
    if commands.is_empty() {
        commands.push(format!("git pcc sandbox --name {} --prompt-file FILE", run.name));
    }
    commands
}
