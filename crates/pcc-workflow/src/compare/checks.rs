//! Runs the checks by which attempts at one task are ranked.

use pcc_core::error::Result;
use pcc_repo::integration::changed_tests;
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_run::check::environment::check_list;
use pcc_run::check::{Checker, record_verdict, with_template_of};
use pcc_run::{EventSink, Request, RunOptions, Task};
use pcc_store::TargetTestsVerdict;

use super::Attempt;
use crate::compare;

/// Ranks attempts after running the checks that have not run on their commits yet. `given_commands` are the lines
/// of `--check`.
pub async fn compare(
    project: &Project,
    names: &[String],
    given_commands: &[String],
    options: RunOptions,
    events: &EventSink,
) -> Result<Vec<Attempt>> {
    project.settings.require_valid_file()?;
    let mut attempts = compare::compare(project, names)?;
    let base_request = Request::new(Task::Nothing, options);
    let mut shared = own_check::shared_commands(project, given_commands);
    // Making a checker refuses an empty command line, which must happen before anything is recorded.
    Checker::new(project, &shared, &base_request)?;
    if given_commands.is_empty() {
        // A session without a check of its own is held to that of the others, so that all are judged alike.
        let mut own_checks = attempts.iter().map(|attempt| attempt.own_check.commands());
        shared.extend(own_checks.find(|commands| !commands.is_empty()).unwrap_or_default());
    } else {
        for attempt in &mut attempts {
            add_to_own_check(project, attempt, given_commands, &base_request)?;
        }
    }

    base_request.group.start_batch()?;
    let mut errors = Vec::new();
    for attempt in &mut attempts {
        if let Err(error) = check_attempt(project, attempt, &shared, &base_request, events).await {
            if base_request.group.stop_reason().await.is_some() {
                return Err(error);
            }
            attempt.check = None;
            errors.push(error.during(format_args!("{} could not be checked", attempt.name)));
        }
    }
    if errors.len() == attempts.len()
        && let Some(error) = errors.pop()
    {
        return Err(error);
    }
    for error in errors {
        events.warn(error.with_next_step());
    }
    compare::rank(&mut attempts);
    Ok(attempts)
}

/// Makes the lines of `compare --check` part of the attempt's own check, so that `land` ranks as `compare` did.
fn add_to_own_check(
    project: &Project,
    attempt: &mut Attempt,
    lines: &[String],
    base_request: &Request,
) -> Result<()> {
    let commands = Checker::new(project, lines, base_request)?.lines();
    let options = with_template_of(project, &attempt.runs, &base_request.options);
    let list = check_list(commands, &options, &project.settings);
    own_check::update(project, &attempt.session, |own| {
        own.from_compare = Some(list);
        // A failure of the task's check stands until that check has run again.
        let task_commands = own.from_task.as_ref().map_or(&[][..], |list| &list.commands);
        own.verdict.take_if(|check| check.passed || !task_commands.contains(&check.command));
    })?;
    attempt.own_check = own_check::load(project, &attempt.session)?;
    attempt.check = None;
    Ok(())
}

/// Runs the attempt's own check unless its result is known, then the shared commands, and then all of them with the
/// target's tests.
async fn check_attempt(
    project: &Project,
    attempt: &mut Attempt,
    shared: &[String],
    base_request: &Request,
    events: &EventSink,
) -> Result<()> {
    let own = Checker::for_own_check(project, &attempt.own_check, base_request)?;
    let all = own.clone().with_shared(project, shared, &attempt.runs, base_request)?;
    let (own_commands, other_commands) = all.commands.split_at(own.commands.len());
    let own = Checker { commands: own_commands.to_vec() };
    let rest = Checker { commands: other_commands.to_vec() };
    // Flags change the sandbox, and the recorded result says nothing about the changed one.
    let has_flags = base_request.options != RunOptions::default();
    if (attempt.check.is_none() || has_flags) && !own.commands.is_empty() {
        events.note(format!("checking {}", attempt.name));
        attempt.check = own.run(project, &attempt.commit, events).await?.pop();
        if let Some(check) = &attempt.check {
            record_verdict(project, &attempt.session, check)?;
        }
    }
    if !attempt.has_failed_its_check() && !rest.commands.is_empty() {
        events.note(format!("checking {} with `{}`", attempt.name, rest.lines().join("` and `")));
        attempt.check = rest.run(project, &attempt.commit, events).await?.pop();
    }
    check_with_target_tests(project, attempt, &all, events).await
}

/// If an attempt has touched existing tests, runs the check on its code with the target's version of those tests,
/// and records the result.
pub async fn check_with_target_tests(
    project: &Project,
    attempt: &mut Attempt,
    checker: &Checker,
    events: &EventSink,
) -> Result<()> {
    let commands = checker.lines();
    let is_same_check =
        |known: &TargetTestsVerdict| known.commit == attempt.commit && known.commands == commands;
    let Some(base) = &attempt.base else { return Ok(()) };
    if commands.is_empty()
        || attempt.has_failed_its_check()
        || attempt.own_check.with_target_tests.as_ref().is_some_and(is_same_check)
    {
        return Ok(());
    }
    let with_target_tests =
        changed_tests::with_earlier_tests(&project.repo, base, &attempt.commit, &commands)?;
    let Some(with_target_tests) = with_target_tests else { return Ok(()) };
    events.note(format!("checking {} with the target's version of the tests", attempt.name));
    let Some(check) = checker.run(project, &with_target_tests, events).await?.pop() else {
        return Ok(());
    };
    attempt.set_target_tests_check(Some(check.clone()));
    let verdict = TargetTestsVerdict { commit: attempt.commit.clone(), commands, check };
    own_check::update(project, &attempt.session, |own| own.with_target_tests = Some(verdict))
}
