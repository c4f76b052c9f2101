//! `git pcc merges` and `git pcc subscribe`, which report and wait for merged branches.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::terminal::escape_line;
use pcc_core::units;
use pcc_repo::coordination::merges::{self, Check, Event, Merge, Subscription};
use pcc_repo::project::Project;
use serde_json::json;

use super::Exit;
use super::args::{MergesArgs, Polling, SubscribeArgs};
use super::output::{self, BOLD, Output, paint, words};
use super::table::{self, plain};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

fn describe_merge(merge: &Merge) -> String {
    format!(
        "{} was merged into {} ({}, {})\n",
        paint(BOLD, escape_line(&merge.branch)),
        escape_line(&merge.target),
        words(merge.how),
        merge.commit.short()
    )
}

fn describe_check(check: &Check) -> String {
    let branch = paint(BOLD, escape_line(&check.branch));
    let target = escape_line(check.target.as_deref().unwrap_or("a target"));
    match (&check.merge, check.unmerged_commits) {
        (Some(merge), _) => describe_merge(merge),
        _ if check.reverted => {
            format!("{branch} is not merged: {target} has reverted its landing\n")
        }
        _ if check.probably_merged => format!(
            "{branch} is probably merged: {target} has all of its changes, but no commit there is exactly its merge\n"
        ),
        (None, 0) => format!("{branch} is not merged: it is not known to have made any commit\n"),
        (None, count) => format!(
            "{branch} is not merged: it has {} that {target} lacks\n",
            units::count_noun(count, "commit")
        ),
    }
}

pub fn merges(dir: &Path, args: &MergesArgs, out: Output) -> Result<ExitCode> {
    if args.watch {
        return watch(dir, &args.polling, out);
    } else if args.polling.once || args.polling.interval.is_some() {
        return Err(Error::usage("--once and --interval are for --watch").hint("add --watch"));
    }
    let project = Project::open(dir)?;
    if let Some(branch) = &args.check {
        let check = merges::check(&project, branch, args.target.as_deref())?;
        out.result(&check, || describe_check(&check));
        return Ok(Exit::when(check.merged));
    }
    if args.subscriptions {
        list_subscriptions(&project, out)?;
    } else {
        list_merges(&project, out)?;
    }
    Ok(Exit::when(true))
}

fn list_subscriptions(project: &Project, out: Output) -> Result<()> {
    let subscriptions = merges::subscriptions(project)?;
    let row = |Subscription { branch, session, since, .. }: &Subscription| {
        [
            (BOLD, branch.clone()),
            plain(session.to_string()),
            plain(units::format_age(*since, project.now())),
        ]
    };
    out.result(&json!({ "subscriptions": subscriptions }), || {
        table::unless_empty(["BRANCH", "SESSION", "AGE"], subscriptions.iter().map(row).collect())
    });
    if subscriptions.is_empty() {
        out.advise("No subscriptions");
    }
    Ok(())
}

fn list_merges(project: &Project, out: Output) -> Result<()> {
    let events = merges::events(project, None, usize::MAX)?;
    let row = |Event { merge, .. }: &Event| {
        [
            (BOLD, merge.branch.to_string()),
            plain(merge.target.as_str()),
            plain(words(merge.how)),
            plain(merge.commit.short()),
            plain(units::format_age(merge.detected_at, project.now()) + " ago"),
        ]
    };
    out.paged(&json!({ "merges": events }), || {
        table::unless_empty(
            ["BRANCH", "INTO", "HOW", "COMMIT", "NOTICED"],
            events.iter().map(row).collect(),
        )
    });
    if events.is_empty() {
        out.advise("No session or subscribed branch has been merged");
    }
    Ok(())
}

/// Fetches repeatedly and prints each new merge. Without `--once`, the JSON has one event on each line.
pub fn watch(dir: &Path, polling: &Polling, out: Output) -> Result<ExitCode> {
    let mut last_id = merges::last_id(&Project::open(dir)?)?;
    let mut last_failure = None;
    loop {
        let project = Project::open(dir)?;
        let refreshed = super::sandbox::with_events_async(async |events| {
            pcc_workflow::publish::refresh(&project, events).await
        })?;
        let (events, failure) = merges::poll(&project, last_id)?;
        let failure = failure
            .map(|error| error.with_next_step())
            .or(refreshed.refused.first().map(|refused| refused.reason.clone()));
        let failure =
            failure.map(|error| format!("only what was fetched before is looked at: {error}"));
        if let Some(text) = &failure
            && failure != last_failure
        {
            output::warn(text);
        }

        if polling.once {
            out.result(&json!({ "merges": events }), || {
                events.iter().map(|event| describe_merge(&event.merge)).collect()
            });
            return Ok(Exit::when(failure.is_none()));
        }
        let show = |event: &Event| {
            if out.json {
                output::print_json(event, false)
            } else {
                output::print(&describe_merge(&event.merge))
            }
        };
        if !events.iter().all(show) {
            return Ok(Exit::when(true));
        }

        if let Some(event) = events.last() {
            last_id = event.id;
        }
        last_failure = failure;
        std::thread::sleep(polling.interval.unwrap_or(DEFAULT_INTERVAL));
    }
}

pub fn subscribe(dir: &Path, args: &SubscribeArgs, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    if args.cancel {
        let was_there = merges::unsubscribe(&project, &args.branch)?;
        out.result(&json!({ "cancelled": was_there }), || {
            if was_there { "Cancelled\n" } else { "There was no such subscription\n" }.to_owned()
        });
        return Ok(Exit::when(was_there));
    }
    let check = merges::subscribe(&project, &args.branch, args.target.as_deref())?;
    out.result(&check, || match &check.merge {
        Some(merge) => describe_merge(merge),
        None => format!(
            "This session will be told when {} is merged\n",
            paint(BOLD, escape_line(&check.branch))
        ),
    });
    Ok(Exit::when(true))
}
