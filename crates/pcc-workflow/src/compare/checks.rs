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

/// Ranks attempts after running the checks that have not judged their commits yet. `given` are the lines of `--check`.
pub async fn compare(
    project: &Project,
    names: &[String],
    given: &[String],
    choices: RunOptions,
    feed: &EventSink,
) -> Result<Vec<Attempt>> {
    project.settings.check()?;
    let mut attempts = compare::compare(project, names)?;
    let like = Request::new(Task::Nothing, choices);
    let mut shared = own_check::shared_commands(project, given);
    // An empty line is refused before anything is recorded.
    Checker::new(project, &shared, &like)?;
    if given.is_empty() {
        // A session without a check of its own is held to that of the others, so that all are judged alike.
        let mut of_others = attempts.iter().map(|it| it.own_check.commands());
        shared.extend(of_others.find(|commands| !commands.is_empty()).unwrap_or_default());
    } else {
        for attempt in &mut attempts {
            adopt(project, attempt, given, &like)?;
        }
    }
    like.group.share()?;
    let mut errors = Vec::new();
    for attempt in &mut attempts {
        if let Err(error) = judge(project, attempt, &shared, &like, feed).await {
            if like.group.stopped().await.is_some() {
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
        feed.warn(error.sentence());
    }
    compare::rank(&mut attempts);
    Ok(attempts)
}

/// Makes the lines of `compare --check` part of the attempt's own check, so that `land` ranks as `compare` did.
fn adopt(project: &Project, attempt: &mut Attempt, lines: &[String], like: &Request) -> Result<()> {
    let commands = Checker::new(project, lines, like)?.lines();
    let choices = with_template_of(project, &attempt.runs, &like.options);
    let list = check_list(commands, &choices, &project.settings);
    own_check::update(project, &attempt.session, |own| {
        own.from_compare = Some(list);
        // A failure of the task's check stands until that check has run again.
        let of_task = own.from_task.as_ref().map_or(&[][..], |list| &list.commands);
        own.verdict.take_if(|check| check.passed || !of_task.contains(&check.command));
    })?;
    attempt.own_check = own_check::load(project, &attempt.session)?;
    attempt.check = None;
    Ok(())
}

async fn judge(
    project: &Project,
    attempt: &mut Attempt,
    shared: &[String],
    like: &Request,
    feed: &EventSink,
) -> Result<()> {
    let own = Checker::of_own(project, &attempt.own_check, like)?;
    let all = own.clone().with_shared(project, shared, &attempt.runs, like)?;
    let (own, rest) = all.commands.split_at(own.commands.len());
    let [own, rest] = [own, rest].map(|commands| Checker { commands: commands.to_vec() });
    // Flags change the sandbox, and the recorded verdict says nothing of that one.
    let has_flags = like.options != RunOptions::default();
    if (attempt.check.is_none() || has_flags) && !own.commands.is_empty() {
        feed.note(format!("checking {}", attempt.name));
        attempt.check = own.run(project, &attempt.commit, feed).await?.pop();
        if let Some(check) = &attempt.check {
            record_verdict(project, &attempt.session, check)?;
        }
    }
    if !attempt.has_failed_its_check() && !rest.commands.is_empty() {
        feed.note(format!("checking {} with `{}`", attempt.name, rest.lines().join("` and `")));
        attempt.check = rest.run(project, &attempt.commit, feed).await?.pop();
    }
    check_with_target_tests(project, attempt, &all, feed).await
}

/// If an attempt has touched existing tests, runs the check on its code with the target's version of those tests,
/// and records the result.
pub async fn check_with_target_tests(
    project: &Project,
    attempt: &mut Attempt,
    checker: &Checker,
    feed: &EventSink,
) -> Result<()> {
    let commands = checker.lines();
    let is_known =
        |known: &TargetTestsVerdict| known.commit == attempt.commit && known.commands == commands;
    let Some(base) = &attempt.base else { return Ok(()) };
    if commands.is_empty()
        || attempt.has_failed_its_check()
        || attempt.own_check.with_target_tests.as_ref().is_some_and(is_known)
    {
        return Ok(());
    }
    let copy = changed_tests::with_earlier_tests(&project.repo, base, &attempt.commit, &commands)?;
    let Some(copy) = copy else { return Ok(()) };
    feed.note(format!("checking {} with the target's version of the tests", attempt.name));
    let Some(check) = checker.run(project, &copy, feed).await?.pop() else { return Ok(()) };
    attempt.set_target_tests_check(Some(check.clone()));
    let verdict = TargetTestsVerdict { commit: attempt.commit.clone(), commands, check };
    own_check::update(project, &attempt.session, |own| own.with_target_tests = Some(verdict))
}
