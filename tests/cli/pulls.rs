//! Tests pull requests, against a bare remote and a fake GitHub on loopback.

use serde_json::json;

use crate::support::forge::TOKEN;
use crate::support::model::{Turn, bash};
use crate::support::{World, assert_has, eventually, rows};

fn commit(name: &str) -> String {
    format!("echo {name} > {name}; git add {name}; git commit -qm 'Add {name}'")
}

#[test]
fn a_draft_is_opened_and_then_updated_around_the_users_own_words() {
    let mut world = World::new();
    let github = world.github();
    let folder = world.session("one", &commit("a"));
    github.rate_limit_next(1);
    world.pcc(&["pr", "one"]).exits(0).says("limits the rate").says("one opened #1 draft");
    assert_eq!([github.request(1).title, github.request(1).base], ["Add a", "main"]);

    let edited = format!("My notes\n{}", github.request(1).body);
    github.set_body(1, &edited);
    world.shell(&folder, "git commit -q --amend -m 'Add the letter'");
    // The list is empty, as it is when another client opens the pull request a moment later.
    github.answer("GET /pulls", 1, 200, json!([]));
    assert_eq!(
        rows(
            &world.pcc_in(&folder, &["pr", "--json"]).exits(0).json()["pull_requests"],
            &["number", "created"]
        ),
        ["1 false"]
    );

    let body = github.request(1).body;
    assert!(
        body.starts_with("My notes\n")
            && body.contains("- Add the letter")
            && !body.contains("- Add a\n"),
        "{body}"
    );
    assert_eq!(
        world.git_in(&github.remote, &["rev-parse", "pcc/one"]),
        world.git(&["rev-parse", "pcc/one"])
    );
    assert!(!world.has_on_disk(TOKEN));
}

#[test]
fn someone_elses_commits_on_the_remote_are_never_overwritten() {
    let mut world = World::new();
    let github = world.github();
    let folder = world.session("one", &commit("a"));
    world.pcc(&["pr", "one"]).exits(0);
    let theirs = world.git_in(
        &github.remote,
        &["commit-tree", "-p", "pcc/one", "-m", "Review", "pcc/one^{tree}"],
    );
    world.git_in(&github.remote, &["update-ref", "refs/heads/pcc/one", &theirs]);
    world.shell(&folder, "git commit -q --amend -m Other");
    for _ in ["before a fetch", "after one"] {
        world.pcc(&["pr", "one"]).exits(1).says("commits on it that git-pcc did not push");
        world.git(&["fetch", "-q"]);
    }
    assert_eq!(world.git_in(&github.remote, &["rev-parse", "pcc/one"]), theirs);
}

#[test]
fn a_batch_opens_pull_requests_that_link_to_each_other() {
    let mut world = or_leave_out!(World::on("native"));
    let github = world.github();
    let _model = or_leave_out!(world.agent(vec![bash("touch $PCC_SESSION"), Turn::Say("Done.")]));
    github.refuse_drafts();
    let tasks = [
        "--task",
        "Add auth\nwith sessions",
        "--task",
        "Add docs",
        "--task",
        "Test auth",
        "--after",
        "add-auth",
    ];
    world
        .pcc(&[&["sandbox", "--pr", "--include-prompt", "--max-concurrent=1"], &tasks[..]].concat())
        .exits(0)
        .says("test-auth opened #3 open");
    assert_eq!([github.request(1).title, github.request(3).base], ["Add auth", "pcc/add-auth"]);
    assert_has(&github.request(1).body, "```text\nAdd auth\nwith sessions\n```");
    assert_has(&github.request(2).body, "- #1\n- #3");
    world.pcc(&["pr", "test-auth", "--title", "Tests"]).exits(0).says("has #3");
    assert_eq!(
        (github.request(3).title, github.request(3).body.matches("- #1").count()),
        ("Tests".to_owned(), 1)
    );
}

#[test]
fn status_shows_the_last_known_state_and_a_merge_there_counts() {
    let mut world = World::new();
    let github = world.github();
    world.session("one", &commit("a"));
    world.pcc(&["pr", "one", "--ready"]).exits(0);
    github.pass_job("pcc/one", "lint");
    github.fail_job("pcc/one", "test", "");
    let asked = github.server.requests().len();
    world.pcc(&["status"]).exits(0).says("#1 open\n");
    assert_eq!(github.server.requests().len(), asked);
    world.pcc(&["pr", "--refresh"]).exits(0);
    world.pcc(&["status"]).says("#1 open, failing");

    github.merge(1);
    let database = rusqlite::Connection::open(world.repo.join(".git/pcc/state.db")).unwrap();
    database.execute("UPDATE pull_requests SET record = json_set(record, '$.seen_at', '2020-01-01T00:00:00Z')", []).unwrap();
    eventually("status has had it looked at", || world.row("one")["merged"] == true);
    world.pcc(&["merges", "--check", "one"]).exits(0);
    assert_eq!(world.row("one")["pull_request"]["state"], "merged");
}

#[test]
fn nothing_is_pushed_without_a_token_that_works_or_with_what_must_stay() {
    let mut world = or_leave_out!(World::on("native"));
    let github = world.github();
    world.session("leaky", &format!("echo {TOKEN} > .env; git add .env; git commit -qm Env; git rm -q .env; git commit -qm Tidy"));
    world.session("empty", "");
    world.sh(&[], "mkdir -p .github/workflows; touch .github/workflows/ci.yml").exits(0);
    let refused = world.pcc(&["pr", "leaky", "empty", "job"]).exits(1);
    assert!(
        !refused
            .says("hold the secret GITHUB_TOKEN, in .env")
            .says("no commits that main lacks")
            .says("--trust")
            .all()
            .contains(TOKEN)
    );

    world.set("GH_ENTERPRISE_TOKEN", "a-wrong-token");
    world.pcc(&["pr", "job", "--trust"]).exits(1).says("401: Bad credentials");
    world.set("GH_ENTERPRISE_TOKEN", "");
    world.pcc(&["pr", "job", "--trust"]).refuses("there is no token");
    assert_eq!(world.git_in(&github.remote, &["branch", "--list", "pcc/*"]), "");

    world.write_script(
        world.root.join("bin/gh"),
        &format!(
            "[ \"$*\" = 'auth token --hostname {}' ] && echo {TOKEN}",
            github.server.address()
        ),
    );
    world.pcc(&["pr", "job", "--trust"]).exits(0);
}

#[test]
fn a_superseded_check_does_not_count_and_its_namesake_in_another_workflow_does() {
    let mut world = World::new();
    let github = world.github();
    world.session("one", &commit("a"));
    world.pcc(&["pr", "one"]).exits(0);
    let job = |suite: u64, name: &str, conclusion: Option<&str>| json!({ "id": suite * 10, "name": name, "conclusion": conclusion, "app": { "id": 1 }, "check_suite": { "id": suite } });
    let workflow = |suite: u64, workflow: u64, event: &str| json!({ "id": suite + 100, "check_suite_id": suite, "workflow_id": workflow, "event": event });
    let failed_then_passed = vec![job(2, "test", Some("success")), job(1, "test", Some("failure"))];
    let twice = vec![workflow(1, 7, "push"), workflow(2, 7, "push")];
    for (jobs, workflows, wanted) in [
        (failed_then_passed.clone(), Some(twice.clone()), "passing"),
        (failed_then_passed.clone(), None, "passing"),
        (vec![job(1, "test", Some("success")), job(2, "test", Some("failure"))], None, "failing"),
        (vec![job(1, "deploy", Some("cancelled")), job(2, "test", None)], Some(twice), "pending"),
        (
            failed_then_passed.clone(),
            Some(vec![workflow(1, 7, "push"), workflow(2, 8, "push")]),
            "failing",
        ),
        (
            failed_then_passed,
            Some(vec![workflow(1, 7, "push"), workflow(2, 7, "pull_request")]),
            "failing",
        ),
    ] {
        let case = format!("{jobs:?} of {workflows:?}");
        github.answer("GET /check-runs", 1, 200, json!({ "check_runs": jobs }));
        let status = if workflows.is_some() { 200 } else { 403 };
        github.answer("GET /actions/runs", 1, status, json!({ "workflow_runs": workflows }));
        let report = world.pcc(&["pr", "--refresh", "--json"]).exits(0).json();
        assert_eq!(report["pull_requests"][0]["checks"], wanted, "{case}");
    }
}

#[test]
fn ready_marks_an_existing_draft_or_says_why_not() {
    let mut world = World::new();
    let github = world.github();
    world.session("one", &commit("a"));
    world.pcc(&["pr", "one"]).exits(0).says("#1 draft");
    let errors =
        json!([{ "type": "FORBIDDEN", "message": "Resource not accessible by integration" }]);
    github.answer("POST /graphql", 1, 200, json!({ "data": null, "errors": errors }));
    world
        .pcc(&["pr", "one", "--ready"])
        .exits(1)
        .says("#1 is still a draft: Resource not accessible");
    world.pcc(&["pr", "one", "--ready"]).exits(0).says("has #1 open");
    assert!(!github.request(1).is_draft);
    world.pcc(&["pr", "one"]).exits(0).says("has #1 open");
}

/// There is no token, so the error names the host, and nothing is asked of it.
#[test]
fn an_ssh_alias_leads_to_the_host_behind_it() {
    let world = World::new();
    or_leave_out!(world.add_programs(&["ssh"]));
    world.session("one", &commit("a"));
    let settings = world.home.join("ssh settings");
    world.write(
        &settings,
        "Host github-work\nHostName github.com\nHost port443\nHostName ssh.github.com\n\
         Host corp corp.work\nHostName git.corp.test\nHost git.corp.test\nHostName 192.0.2.1\n\
         Host lab\nHostName altssh.gitlab.com\nHost corp-lab\nHostName gitlab.corp.test\n",
    );
    world.git(&["config", "core.sshCommand", &format!("ssh -F '{}'", settings.display())]);
    for (remote, host) in [
        ("git@github-work:me/shop.git", "github.com"),
        ("ssh://git@github-work:22/me/shop.git", "github.com"),
        ("port443:me/shop", "github.com"),
        ("git@corp:me/shop.git", "git.corp.test"),
        ("git@corp.work:/me/shop.git", "git.corp.test"),
        ("git@git.corp.test:me/shop.git", "git.corp.test"),
        ("git@lab:acme/web/shop.git", "gitlab.com"),
        ("git@corp-lab:acme/web/shop.git", "gitlab.corp.test"),
        ("https://corp/me/shop.git", "corp"),
    ] {
        world.git(&["config", "remote.origin.url", remote]);
        world.pcc(&["pr", "one"]).refuses(&format!("there is no token for {host}\n"));
    }
}
