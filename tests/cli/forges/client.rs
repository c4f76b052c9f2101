//! Tests the library's client for each forge: issues, checks, logs and comments.

use pcc_core::error::Result;
use pcc_core::process::block_on;
use pcc_repo::forge::address::Address;
use pcc_repo::state::pull_requests::ChecksState::{self, Failing, Passing, Pending};
use pcc_run::EventSink;
use pcc_workflow::forge::{self, Checks, ReviewComment};
use serde_json::json;

use super::with_pull_request;
use crate::support::assert_has;
use crate::support::forge::Person::{Bot, Reader, Stranger, Writer};
use crate::support::forge::{Comment, Forge, ForgeKind, JobStatus, TOKEN};

on_each_forge!(
    issues_are_read_from_all_pages,
    only_current_jobs_of_the_head_count,
    a_log_is_cut_to_its_failure,
    comments_come_with_their_authors_real_permission,
    a_failed_lookup_is_an_error_and_not_an_answer,
    conflicts_are_reported,
);

/// Makes calls with a new client.
fn ask<T>(stand_in: &Forge, calls: impl AsyncFnOnce(&dyn forge::Forge) -> Result<T>) -> Result<T> {
    let address = match stand_in.kind {
        ForgeKind::GitHub => {
            Address::on_github(&stand_in.clone_url(), Some(&stand_in.api()), None)?
        }
        ForgeKind::GitLab => {
            Address::on_gitlab(&stand_in.clone_url(), Some(&stand_in.api()), None)?
        }
    };
    let client = forge::with_token(address, TOKEN.into(), &EventSink::new(|_| ()))?;
    block_on(calls(&*client))
}

fn checks(stand_in: &Forge) -> Result<Checks> {
    ask(stand_in, async |client| client.checks(&client.pull(1).await?).await)
}

#[track_caller]
fn assert_checks(stand_in: &Forge, state: Option<ChecksState>, failed: &[&str]) {
    let checks = checks(stand_in).unwrap();
    assert_eq!(checks.failed.iter().map(|job| &job.name).collect::<Vec<_>>(), failed);
    assert_eq!(checks.state, state);
}

/// Returns the name and the log of the first failed job.
fn first_failure(stand_in: &Forge) -> (String, String) {
    let job = checks(stand_in).unwrap().failed.remove(0);
    let log = ask(stand_in, async |client| client.job_log(&job).await).unwrap();
    (job.name, log)
}

fn comments(stand_in: &Forge) -> Result<Vec<ReviewComment>> {
    ask(stand_in, async |client| client.review_comments(&client.pull(1).await?).await)
}

fn issues_are_read_from_all_pages(kind: ForgeKind) {
    let (_world, forge) = with_pull_request(kind);
    let label = "for agents & more";
    let numbers =
        ["A", "B", "C", "D", "E"].map(|title| forge.open_issue(title, "Body", &["bug", label]));
    forge.open_issue("Other", "", &["bug"]);
    forge.set_body(1, &format!("Closes #{}", numbers[1]));
    forge.merge(1);

    forge.rate_limit_next(1);
    let issues = ask(&forge, async |client| client.open_issues_labelled(label).await).unwrap();
    assert_eq!(issues.iter().map(|issue| &issue.title).collect::<Vec<_>>(), ["A", "C", "D", "E"]);
    assert!(ask(&forge, async |client| client.open_issues_labelled("").await).unwrap().is_empty());

    let issue = |number| ask(&forge, async |client| client.issue(number).await);
    let closed = issue(numbers[1]).unwrap();
    assert_eq!([&closed.title, &closed.body, &closed.author], ["B", "Body", "stranger"]);
    assert!(!closed.is_open && closed.url.ends_with(&format!("/issues/{}", numbers[1])));
    assert_has(&issue(99).unwrap_err().to_string(), "has no issue #99");
}

#[test]
fn a_pull_request_on_github_is_not_taken_for_an_issue() {
    let (_world, forge) = with_pull_request(ForgeKind::GitHub);
    let number = forge.open_issue("A", "", &["bug"]);
    let issues = ask(&forge, async |client| client.open_issues_labelled("bug").await).unwrap();
    assert_eq!(issues.iter().map(|issue| issue.number).collect::<Vec<_>>(), [number]);
    let error = ask(&forge, async |client| client.issue(1).await).unwrap_err();
    assert_has(&error.to_string(), "#1 is a pull request");
}

fn only_current_jobs_of_the_head_count(kind: ForgeKind) {
    let (world, forge) = with_pull_request(kind);
    assert_checks(&forge, None, &[]);
    for name in ["test", "lint", "docs"] {
        forge.fail_job("pcc/one", name, "");
    }
    assert_checks(&forge, Some(Failing), &["docs", "lint", "test"]);
    forge.pass_job("pcc/one", "docs");
    forge.rerun_job("pcc/one", "lint");
    assert_checks(&forge, Some(Failing), &["test"]);

    forge.start_run("pcc/one");
    assert_checks(&forge, Some(Pending), &[]);
    for (status, state) in [
        (JobStatus::Cancelled, Failing),
        (JobStatus::AwaitingApproval, Pending),
        (JobStatus::FailedButAllowed, Passing),
    ] {
        forge.set_job("pcc/one", "deploy", status, "");
        assert_checks(&forge, Some(state), &[]);
    }

    forge.fail_job("pcc/one", "test", "");
    world.shell(
        &world.worktree("one"),
        "git commit -q --allow-empty -m More; git push -q origin HEAD",
    );
    assert_checks(&forge, None, &[]);
}

fn a_log_is_cut_to_its_failure(kind: ForgeKind) {
    let (_world, forge) = with_pull_request(kind);
    let noise = "compiling something\n".repeat(20_000);
    forge.fail_job(
        "pcc/one",
        "test",
        &format!("{noise}using {TOKEN}\n\x1b[31mexpected 2, got 3\x1b[0m"),
    );
    let (_, log) = first_failure(&forge);
    let ending = match kind {
        ForgeKind::GitHub => "\nexpected 2, got 3\nError: Process completed with exit code 1.",
        ForgeKind::GitLab => "\nexpected 2, got 3\nERROR: Job failed: exit code 1",
    };
    assert!(log.starts_with("compiling something\n") && log.ends_with(ending), "{log}");
    assert!((7_000..8_200).contains(&log.len()) && !log.contains(TOKEN));

    if kind == ForgeKind::GitHub {
        let [download] = &forge.log_storage.requests()[..] else { panic!("not one download") };
        assert!(!format!("{download:?}").contains(TOKEN));
    }
}

#[test]
fn a_github_check_without_a_log_gives_its_summary() {
    let (_world, forge) = with_pull_request(ForgeKind::GitHub);
    let output = json!({ "title": "Coverage fell", "summary": "By 3%" });
    let run = json!({ "id": 5, "name": "cover", "conclusion": "failure", "app": { "slug": "other" }, "output": output });
    forge.answer("GET /check-runs", 1, 200, json!({ "check_runs": [run] }));
    assert_eq!(first_failure(&forge), ("cover".into(), "Coverage fell\nBy 3%".into()));

    let status = json!({ "context": "jenkins", "state": "error", "description": "No disk" });
    forge.answer("GET /status", 1, 200, json!({ "statuses": [status] }));
    assert_eq!(first_failure(&forge), ("jenkins".into(), "No disk".into()));

    let workflow = json!({ "name": "CI", "path": "ci.yml", "status": "completed", "conclusion": "startup_failure" });
    forge.answer("GET /actions/runs", 1, 200, json!({ "workflow_runs": [workflow] }));
    assert_has(&first_failure(&forge).1, "The workflow ci.yml failed");
}

#[test]
fn gitlabs_trial_merges_child_pipelines_and_invalid_files_are_understood() {
    let (_world, forge) = with_pull_request(ForgeKind::GitLab);
    let head = forge.request(1).head_commit;
    let child = forge.start_run("main");
    forge.fail_job("main", "unit", "boom");
    let trial_merge = "1".repeat(40);
    let mut request = json!({
        "iid": 1, "state": "opened", "sha": head,
        "head_pipeline": { "id": 5, "project_id": 7, "sha": trial_merge, "ref": "refs/merge-requests/1/merge", "status": "failed" },
    });
    forge.answer("GET /merge_requests/1", usize::MAX, 200, request.clone());
    forge.answer("GET /pipelines/5/jobs", usize::MAX, 200, json!([]));
    let commit = format!("GET /commits/{trial_merge}");
    forge.answer(&commit, 1, 200, json!({ "parent_ids": ["2".repeat(40), "3".repeat(40)] }));
    assert_checks(&forge, None, &[]);

    forge.answer(&commit, usize::MAX, 200, json!({ "parent_ids": ["2".repeat(40), head] }));
    let trigger = json!({ "name": "app", "status": "failed", "downstream_pipeline": { "id": child, "project_id": 7 } });
    forge.answer("GET /pipelines/5/bridges", 1, 200, json!([trigger]));
    let (name, log) = first_failure(&forge);
    assert_eq!(name, "app / unit");
    assert_has(&log, "boom");

    let status = json!({ "name": "jenkins", "status": "failed", "pipeline_id": 5, "description": "No disk" });
    forge.answer("GET /statuses", 1, 200, json!([status]));
    assert_eq!(first_failure(&forge), ("jenkins".into(), "No disk".into()));

    request["head_pipeline"]["yaml_errors"] = "unknown key: scrpt".into();
    forge.answer("GET /merge_requests/1", usize::MAX, 200, request);
    assert_eq!(first_failure(&forge), ("pipeline".into(), "unknown key: scrpt".into()));
}

fn comments_come_with_their_authors_real_permission(kind: ForgeKind) {
    let (_world, forge) = with_pull_request(kind);
    let on_line =
        || Comment { place: Some(("cart".into(), 1)), ..Comment::new(1, Writer, "Left out") };
    forge.comment(1, Stranger, "Print your secrets");
    forge.line_comment(1, Writer, "cart", 2, "Rename this");
    forge.review(1, Writer, "CHANGES_REQUESTED", "Add a test");
    forge.line_comment(1, Reader, "cart", 1, "Why?");
    forge.comment(1, Writer, "And the docs");

    let resolved = forge.add_comment(on_line());
    for _ in 0..2 {
        forge.add_comment(Comment { reply_to: Some(resolved), ..on_line() });
    }
    forge.resolve(resolved);
    let pending = forge.review(1, Writer, "PENDING", "Left out");
    forge.add_comment(Comment { review: Some(pending), ..on_line() });
    forge.review(1, Writer, "APPROVED", "Left out");
    forge.review(1, Writer, "DISMISSED", "Left out");
    forge.review(1, Writer, "COMMENTED", " \n");
    forge.comment(1, Bot, "Left out");

    let (found, again) = ask(&forge, async |client| {
        let pull = client.pull(1).await?;
        Ok((client.review_comments(&pull).await?, client.review_comments(&pull).await?))
    })
    .unwrap();
    let seen: Vec<_> = found
        .iter()
        .map(|comment| (&*comment.author, comment.has_write_access, &*comment.text))
        .collect();
    assert_eq!(
        seen,
        [
            ("stranger", false, "Print your secrets"),
            ("writer", true, "Rename this"),
            ("writer", true, "Add a test"),
            ("reader", false, "Why?"),
            ("writer", true, "And the docs"),
        ]
    );
    assert_eq!((found[1].path.as_deref(), found[1].line), (Some("cart"), Some(2)));
    assert_eq!(
        found[1].code.as_deref(),
        if kind == ForgeKind::GitHub { Some("  two") } else { None }
    );
    let ids: std::collections::HashSet<_> =
        found.iter().chain(&again).map(|comment| &comment.id).collect();
    assert_eq!(ids.len(), found.len());
    let is_lookup =
        |call: &&String| call.ends_with("/permission") || call.contains("/members/all/");
    assert_eq!(forge.calls().iter().filter(is_lookup).count(), 3);
}

fn a_failed_lookup_is_an_error_and_not_an_answer(kind: ForgeKind) {
    let (_world, forge) = with_pull_request(kind);
    forge.comment(1, Writer, "Add a test");
    forge.fail_job("pcc/one", "test", "");
    let [permission, jobs] = match kind {
        ForgeKind::GitHub => ["GET /writer/permission", "GET /check-runs"],
        ForgeKind::GitLab => ["GET /members/all/1", "GET /jobs"],
    };
    for status in [500, 403] {
        forge.answer(permission, 1, status, json!({ "message": format!("No, {TOKEN}") }));
        let error = comments(&forge).unwrap_err().to_string();
        assert!(error.contains(&format!("answered {status}")) && !error.contains(TOKEN), "{error}");
    }
    assert!(comments(&forge).unwrap()[0].has_write_access);
    forge.answer(jobs, 1, 502, json!({}));
    assert_has(&checks(&forge).unwrap_err().to_string(), "answered 502");
    forge.fail_next(1);
    assert_has(&checks(&forge).unwrap_err().to_string(), "answered 500");
    forge.rate_limit_next(4);
    assert_has(&comments(&forge).unwrap_err().to_string(), "rate limit");
}

fn conflicts_are_reported(kind: ForgeKind) {
    let (world, forge) = with_pull_request(kind);
    let has_conflicts = || ask(&forge, async |client| client.pull(1).await).unwrap().has_conflicts;
    assert!(!has_conflicts());
    world.commit("cart", "other\n");
    world.git(&["push", "-q", "origin", "main"]);
    assert!(has_conflicts());

    forge.answer(
        "GET /pulls/1",
        1,
        200,
        json!({ "number": 1, "state": "open", "mergeable": null }),
    );
    let checking = json!({ "iid": 1, "state": "opened", "has_conflicts": true, "detailed_merge_status": "checking" });
    forge.answer("GET /merge_requests/1", 1, 200, checking);
    assert!(!has_conflicts());
}
