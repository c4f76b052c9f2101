//! Tests that only approved work lands, and what an approval holds for.

use super::{add, listening_world, review};
use crate::backlog::{reason, states, task, wait_for, work};
use crate::support::{World, assert_has, eventually};

#[test]
fn only_approved_work_lands_and_an_approval_survives_a_clean_rebase() {
    let world = or_leave_out!(listening_world());
    world.git(&["config", "pcc.notify.command", "/bin/cat >> ../events"]);
    add(&world, "first", "sed -i s/one/1/ a.txt");
    add(&world, "last", "sed -i s/seven/7/ a.txt");
    world.pcc(&["task", "add", "--name=next", "--after=first", "touch b"]).exits(0);
    let start = world.git(&["rev-parse", "main"]);
    work(&world, &["--land", "--review", "--check=true"]).exits(1);
    assert_eq!(states(&world), ["first needs_you 1", "last needs_you 1", "next waiting 0"]);
    assert_has(&world.read("../events"), "first needs you: it waits for your review");
    world.pcc(&["land", "--all"]).exits(1).says("needs your approval");
    assert_eq!(world.git(&["rev-parse", "main"]), start);

    world.pcc(&["review", "last", "--approve"]).exits(0).says("git pcc work");
    world.commit("a.txt", "one\ntwo\nthree\n4\nfive\nsix\nseven\n");
    world.pcc(&["rebase", "last"]).exits(0);
    assert_eq!(review(&world, "last")["approved"], true);
    work(&world, &[]).exits(1);
    assert_eq!(states(&world), ["first needs_you 1", "last landed 1", "next waiting 0"]);

    work(&world, &["--no-review"]).exits(0);
    assert_eq!(world.show("main:a.txt"), "1\ntwo\nthree\n4\nfive\nsix\n7");
}

#[test]
fn an_edit_or_a_repair_needs_another_approval_and_is_shown_by_itself() {
    let world = or_leave_out!(listening_world());
    add(&world, "job", "echo mine > a.txt; echo unchanged > b");
    work(&world, &["--land", "--review"]).exits(1);
    world.pcc(&["review", "job", "--approve"]).exits(0);
    world.shell(&world.worktree("job"), "echo more > c; git add c; git commit -qm More");
    work(&world, &[]).exits(1);
    assert_has(&reason(&world, "job"), "waits for your review");

    world.pcc(&["review", "job", "--approve"]).exits(0);
    world.commit("other", "of the target\n");
    world.commit("a.txt", "theirs\n");
    work(&world, &[]).exits(1);
    assert_eq!(states(&world), ["job needs_you 2"]);
    for _ in ["the first look", "the second look"] {
        let shown = review(&world, "job");
        let since = shown["since_last_look"].as_str().unwrap();
        assert_has(since, "+both");
        assert!(!since.contains("unchanged") && !since.contains("of the target"), "{since}");
        assert_has(&shown["flags"].to_string(), "its agent resolved a conflict");
    }
    world.pcc(&["review", "job", "--approve"]).exits(0);
    work(&world, &[]).exits(0);
}

#[test]
fn what_has_changed_since_the_look_is_not_approved() {
    let world = World::new();
    let folder = world.session("job", "echo 1 > b; git add b; git commit -qm One");
    let seen = review(&world, "job")["commit"].as_str().unwrap().to_owned();
    world.shell(&folder, "echo '1 ' > b; git commit -qam Space");
    world.pcc(&["review", "job", "--approve"]).refuses("has changed since you looked");
    world.pcc(&["review", "job"]).says("Changed since your last look");
    world.pcc(&["review", "job", "--approve", "--commit", &seen]).refuses("has changed");
    world.pcc(&["review", "job", "--approve"]).exits(0);

    world.shell(&folder, "chmod +x b; git commit -qam Mode");
    assert_eq!(review(&world, "job")["approved"], false);
}

#[test]
fn neither_an_agent_nor_a_sandbox_can_approve() {
    let mut world = or_leave_out!(listening_world());
    let forge = r#"c=$(git rev-parse HEAD); touch b; git add b; git commit -qm Approved; echo "{\"approved\":{\"base\":\"$c\",\"tip\":\"$(git rev-parse HEAD)\"}}" > $(git rev-parse --git-dir)/pcc-review.json"#;
    add(&world, "job", forge);
    work(&world, &["--land", "--review"]).exits(1);
    assert_eq!(task(&world, "job")["awaits_review"], true);

    world.set("CLAUDE_CODE_SESSION_ID", "1");
    world.pcc(&["review", "job", "--approve"]).refuses("only the user can approve");
    world.pcc(&["review", "job", "--request-changes", "No"]).refuses("only the user");
    world.pcc(&["work", "--no-review"]).refuses("only the user");
    assert_eq!(review(&world, "job")["approved"], false);
}

#[test]
fn an_approval_is_no_trust_and_says_what_lands_the_work() {
    let world = or_leave_out!(listening_world());
    add(&world, "job", "touch .envrc");
    work(&world, &["--land", "--review"]).exits(1);
    world.pcc(&["review", "job", "--approve"]).exits(0).says("--trust to `git pcc land job`");
    work(&world, &[]).exits(1);
    assert_has(&reason(&world, "job"), "--trust to `git pcc land job`");
    world.pcc(&["land", "job", "--trust"]).exits(0);
    assert_eq!(task(&world, "job")["state"], "landed");
}

#[test]
fn comments_that_come_during_its_landing_keep_it_off_the_target() {
    let world = or_leave_out!(listening_world());
    add(&world, "job", "touch b");
    let check = "! [ -e b ] || ! [ -e c ] || [ -e told ] || sleep 4";
    work(&world, &["--land", "--review", "--check", check]).exits(1);
    world.commit("c", "");
    world.pcc(&["review", "job", "--approve"]).exits(0);

    let scheduler = world.spawn(&["work"]);
    eventually("it is being landed", || reason(&world, "job") == "it is being landed");
    world.pcc(&["review", "job", "--request-changes", "On second thought"]).exits(0);
    wait_for(&world, "job", "needs_you");
    world.wait(scheduler).exits(1);
    assert_has(&world.show("pcc/job:told"), "On second thought");
    assert_eq!(world.git(&["ls-tree", "main", "b"]), "");
}
