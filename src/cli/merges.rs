//! `git pcc merges` and `git pcc subscribe`.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::terminal::line;
use pcc_core::units;
use pcc_repo::coordination::merges::{self, Check, Event, Merge, Subscription};
use pcc_repo::project::Project;
use serde_json::json;

use super::Exit;
use super::args::{MergesArgs, Polling, SubscribeArgs};
use super::output::{self, BOLD, Output, paint, words};
use super::table::{self, plain};

const USUAL_INTERVAL: Duration = Duration::from_secs(60);

fn merged(merge: &Merge) -> String {
    format!(
        "{} was merged into {} ({}, {})\n",
        paint(BOLD, line(&merge.branch)),
        line(&merge.target),
        words(merge.how),
        merge.commit.short()
    )
}

fn verdict(check: &Check) -> String {
    let branch = paint(BOLD, line(&check.branch));
    let target = line(check.target.as_deref().unwrap_or("a target"));
    match (&check.merge, check.unmerged_commits) {
        (Some(merge), _) => merged(merge),
        _ if check.reverted => {
            format!("{branch} is not merged: {target} has reverted its landing\n")
        }
        _ if check.probably_merged => format!(
            "{branch} is probably merged: {target} has all of its changes, but no commit there is exactly its merge\n"
        ),
        (None, 0) => format!("{branch} is not merged: it is not known to have made any commit\n"),
        (None, count) => format!(
            "{branch} is not merged: it has {} that {target} lacks\n",
            units::count(count, "commit")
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
        out.result(&check, || verdict(&check));
        return Ok(Exit::when(check.merged));
    }
    let is_empty = if args.subscriptions {
        let all = merges::subscriptions(&project)?;
        let row = |it: &Subscription| {
            [(BOLD, it.branch.clone()), plain(it.session.to_string()), plain(units::age(it.since))]
        };
        out.result(&json!({ "subscriptions": all }), || {
            table::unless_empty(["BRANCH", "SESSION", "AGE"], all.iter().map(row).collect())
        });
        all.is_empty()
    } else {
        let all = merges::events(&project, None, usize::MAX)?;
        let row = |Event { merge, .. }: &Event| {
            [
                (BOLD, merge.branch.clone()),
                plain(&merge.target),
                plain(words(merge.how)),
                plain(merge.commit.short()),
                plain(units::age(merge.detected_at) + " ago"),
            ]
        };
        out.paged(&json!({ "merges": all }), || {
            table::unless_empty(
                ["BRANCH", "INTO", "HOW", "COMMIT", "NOTICED"],
                all.iter().map(row).collect(),
            )
        });
        all.is_empty()
    };
    if is_empty {
        out.advise(if args.subscriptions {
            "No subscriptions"
        } else {
            "No session or subscribed branch has been merged"
        });
    }
    Ok(Exit::when(true))
}

/// Without `--once`, JSON is an event a line.
pub fn watch(dir: &Path, polling: &Polling, out: Output) -> Result<ExitCode> {
    let mut last = merges::last_id(&Project::open(dir)?)?;
    let mut complaint = None;
    loop {
        let project = Project::open(dir)?;
        let asked = super::sandbox::with_feed(async |feed| {
            pcc_workflow::publish::refresh(&project, feed).await
        })?;
        let (events, failure) = merges::poll(&project, last)?;
        let failure = failure
            .map(|error| error.sentence())
            .or(asked.refused.first().map(|it| it.reason.clone()));
        let failure =
            failure.map(|error| format!("only what was fetched before is looked at: {error}"));
        failure.iter().filter(|_| failure != complaint).for_each(|text| output::warn(text));
        if polling.once {
            out.result(&json!({ "merges": events }), || {
                events.iter().map(|it| merged(&it.merge)).collect()
            });
            return Ok(Exit::when(failure.is_none()));
        }
        let show = |it: &Event| {
            if out.json { output::print_json(it, false) } else { output::print(&merged(&it.merge)) }
        };
        if !events.iter().all(show) {
            return Ok(Exit::when(true));
        }
        (last, complaint) = (events.last().map_or(last, |it| it.id), failure);
        std::thread::sleep(polling.interval.unwrap_or(USUAL_INTERVAL));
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
    out.result(&check, || {
        check.merge.as_ref().map_or_else(
            || {
                format!(
                    "This session will be told when {} is merged\n",
                    paint(BOLD, line(&check.branch))
                )
            },
            merged,
        )
    });
    Ok(Exit::when(true))
}
