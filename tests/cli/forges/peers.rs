//! Runs the real `gh` and python-gitlab against the stand-ins, so that those are not only our own reading of the APIs.

use super::with_pull_request;
use crate::support::forge::Person::{Reader, Stranger, Writer};
use crate::support::forge::{Forge, ForgeKind, TOKEN};
use crate::support::needs::{self, clean_command, project_file};
use crate::support::{Finished, World, assert_has};

/// Returns a forge with three of everything, in pages of two, and the branches `second` and `third` to open requests
/// from. Also returns the id of the job that failed.
fn busy_forge(kind: ForgeKind) -> (World, Forge, u64) {
    let (world, forge) = with_pull_request(kind);
    forge.set_page_size(2);
    world.git(&["push", "-q", "origin", "pcc/one:second", "pcc/one:third"]);
    for title in ["A", "B", "C"] {
        forge.open_issue(title, "It is broken", &["bug"]);
    }
    forge.open_issue("D", "", &[]);
    forge.pass_job("pcc/one", "docs");
    forge.pass_job("pcc/one", "lint");
    let job = forge.fail_job("pcc/one", "test", "expected 2, got 3");
    for person in [Writer, Reader, Stranger] {
        forge.comment(1, person, "Hello");
    }
    forge.resolve(forge.line_comment(1, Writer, "cart", 2, "Rename this"));
    forge.review(1, Writer, "CHANGES_REQUESTED", "Add a test");
    (world, forge, job)
}

#[test]
fn gh_accepts_the_stand_in_for_github() {
    let program = project_file("target/test-tools/gh/bin/gh");
    leave_out_unless!(needs::from_setup("gh", || program.exists()));
    let (world, forge, job) = busy_forge(ForgeKind::GitHub);
    // gh speaks plain HTTP only to github.localhost. The stand-in is its proxy, so it can reach nothing else.
    let gh = |line: &str| {
        let mut gh = world.command(&program);
        gh.env("GH_HOST", "github.localhost").env("GH_REPO", "github.localhost/me/shop");
        gh.env("HTTP_PROXY", forge.server.url()).env("HTTPS_PROXY", forge.server.url());
        gh.env("GH_TOKEN", TOKEN).env("GH_NO_UPDATE_NOTIFIER", "1").env("GH_TELEMETRY", "0");
        let output = Finished::of(gh.args(line.split(' '))).exits(0).stdout;
        output.lines().collect::<Vec<_>>().join(" ")
    };

    gh("pr create --draft --head second --base main --title Second --body Text");
    gh("pr create --head third --base main --title Third --body Text");
    assert!(forge.request(6).is_draft && !forge.request(7).is_draft);
    gh("pr ready 6");
    gh("pr edit 6 --title Renamed");
    assert!(!forge.request(6).is_draft && forge.request(6).title == "Renamed");

    for (line, wanted) in [
        ("issue list --json title --jq .[].title", "D C B A"),
        (
            "issue view 2 --json body,author,labels --jq .body,.author.login,.labels[].name",
            "It is broken stranger bug",
        ),
        ("pr list --json title --jq .[].title", "Third Renamed Add a cart"),
        (
            "pr view 1 --json mergeable,headRefName --jq .mergeable,.headRefName",
            "MERGEABLE pcc/one",
        ),
        ("pr view 1 --json comments --jq .comments[].author.login", "writer reader stranger"),
        ("pr view 1 --json reviews --jq .reviews[].state", "CHANGES_REQUESTED"),
        (
            "pr checks 1 --json name,bucket --jq sort_by(.name)|.[]|.name,.bucket",
            "docs pass lint pass test fail",
        ),
        (
            "run list --json workflowName,conclusion --jq .[]|.workflowName,.conclusion",
            "CI failure",
        ),
        ("run view 101 --json jobs --jq .jobs[].name", "docs lint test"),
        // gh's own commands use GraphQL for these, where git-pcc uses REST.
        (
            "api --paginate repos/me/shop/issues?labels=bug --jq .[]|select(.pull_request==null).title",
            "C B A",
        ),
        ("api --paginate repos/me/shop/pulls --jq .[].head.ref", "third second pcc/one"),
        (
            "api --paginate repos/me/shop/issues/1/comments --jq .[].user.login",
            "writer reader stranger",
        ),
        ("api repos/me/shop/pulls/1/comments --jq .[]|.path,.line", "cart 2"),
        ("api repos/me/shop/collaborators/reader/permission --jq .permission", "read"),
    ] {
        assert_eq!(gh(line), wanted, "{line}");
    }
    assert_has(&gh(&format!("run view --job {job} --log-failed")), "expected 2, got 3");
}

#[test]
fn python_gitlab_accepts_the_stand_in_for_gitlab() {
    let library = project_file("target/test-tools/python-gitlab");
    leave_out_unless!(needs::from_setup("python-gitlab", || library.exists()));
    let (world, forge, _) = busy_forge(ForgeKind::GitLab);
    forge.fork(&world);
    forge.rate_limit_next(1);
    let mut python = clean_command("python3");
    python.env("PYTHONPATH", library).env("HOME", &world.home).env("GITLAB_TOKEN", TOKEN);
    python.arg("-B").arg(project_file("tests/stand_ins/check_gitlab.py")).arg(forge.web_url());
    Finished::of(&mut python).exits(0);

    assert!(!forge.request(2).is_draft && forge.request(2).title == "Renamed");
    assert!(forge.request(3).is_from_fork && forge.request(3).is_draft);
    forge.mark_ready(3);
    assert_eq!(forge.request(3).title, "Third");
}
