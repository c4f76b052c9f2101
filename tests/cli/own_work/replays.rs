//! A landing gives the files of the three-way merge, and never repeats an earlier landing.

use super::{METHODS, add, files, land, own_files, publish, times_on};
use crate::support::{World, assert_has};

/// The session `pay` has merged `main`, and resolved a conflict with a line that neither side had.
fn with_a_merge_resolved_by_hand() -> World {
    let world = World::new();
    world.commit("pay.py", "def charge(amount):\n    return amount\n");
    let session = world.session(
        "pay",
        r"printf '\n\ndef tip():\n    return charge(5)\n' >> pay.py; git commit -qam Tip",
    );
    world.shell(
        &world.repo,
        r"printf '\n\ndef cents(it):\n    return it * 100\n' >> pay.py; git commit -qam Cents",
    );
    world.shell(
        &session,
        r"git merge -q main >/dev/null && exit 1
        { git show main:pay.py; printf '\n\ndef tip():\n    return charge(cents(5))\n'; } > pay.py
        git commit -qam Merge",
    );
    world.commit("later", "1");
    world
}

#[test]
fn a_resolution_made_by_hand_lands_by_every_method() {
    for method in METHODS {
        let world = with_a_merge_resolved_by_hand();
        let merged = world.git(&["merge-tree", "--write-tree", "main", "pcc/pay"]);
        land(&world, "pay", method);
        assert_eq!(world.git(&["rev-parse", "main^{tree}"]), merged, "{method:?}");
    }
}

#[test]
fn a_rebase_that_would_drop_a_resolution_leaves_the_session_as_it_is() {
    let world = with_a_merge_resolved_by_hand();
    let before = world.git(&["rev-parse", "pcc/pay"]);
    world.pcc_in(&world.worktree("pay"), &["rebase"]).exits(1).says("has changes of its own");
    world.session("other", &add("other"));
    land(&world, "other", &[]);
    assert_eq!(world.git(&["rev-parse", "pcc/pay"]), before);
}

#[test]
fn the_agent_of_such_a_session_is_told_to_merge_and_not_to_rebase() {
    let world = with_a_merge_resolved_by_hand();
    let session = world.worktree("pay");
    world.shell(&session, &add("both"));
    world.commit("both", "a conflict\n");
    world.event(&session, "SessionStart");
    world.pcc(&["land", "pay", "--fix"]).exits(1);
    assert_has(&world.told(&session), "Run `git merge main`");
}

/// `api` and `worker` make the same patch, under the same message and date, at two places of one file.
fn with_equal_patches() -> World {
    let world = World::new();
    world.commit("services", &"a\nb\nc\nreplicas 1\nd\ne\nf\n".repeat(3));
    for (name, line) in [("api", 4), ("worker", 11)] {
        let scale = format!(
            "sed -i '{line}s/1/4/' services; git commit -qam Scale --date 2020-01-01T00:00Z"
        );
        world.session(name, &format!("{scale}\n{}", add(name)));
    }
    world
}

#[test]
fn equal_patches_at_different_places_both_land() {
    let world = with_equal_patches();
    world.commit("later", "1");
    world.pcc(&["land", "--all"]).exits(0);
    assert_eq!(world.read("services").matches("replicas 4").count(), 2);
}

#[test]
fn gits_own_rebase_keeps_an_equal_patch_too() {
    let world = with_equal_patches();
    world.git(&["merge", "-q", "pcc/api"]);
    world.commit("worker", "a conflict\n");
    let worker = world.worktree("worker");
    world.pcc_in(&worker, &["rebase"]).exits(1).says("has stopped");
    assert_eq!(world.read(worker.join("services")).matches("replicas 4").count(), 2);
}

#[test]
fn a_replay_that_would_delete_a_line_of_the_target_gives_way_to_a_merge() {
    let world = World::new();
    world.session(
        "one",
        &format!("{}git rm -q both; git commit -qm Remove\n{}", add("both"), add("own")),
    );
    world.shell(&world.repo, "echo both > both; touch more; git add .; git commit -qm Needed");
    world.pcc(&["rebase", "one"]).exits(1).says("a rebase would give other files than a merge");
    assert_eq!(land(&world, "one", &[])["sessions"][0]["method"], "merge");
    assert_eq!(files(&world, "main"), "both more own");
}

#[test]
fn a_change_that_the_target_only_happens_to_share_is_not_taken_back_unasked() {
    let world = World::new();
    let script = format!("{}git rm -q both; git commit -qm Remove\n{}", add("both"), add("own"));
    let session = world.session("one", &script);
    world.shell(&world.repo, "echo both > both; git add both; git commit -qm Needed");
    for command in ["rebase", "land"] {
        world.pcc(&[command, "one"]).exits(1).says("it takes back a change of its own");
    }
    world.shell(&session, "git merge -q --no-edit main");
    land(&world, "one", &[]);
    assert_eq!(files(&world, "main"), "both own");
}

#[test]
fn what_landed_long_ago_and_was_then_deleted_does_not_come_back() {
    for method in METHODS {
        let world = World::new();
        let session = world.session("one", &(add("kept") + &add("unsafe")));
        world.commit("other", "1");
        land(&world, "one", method);
        world.shell(&world.repo, "git rm -q unsafe; git commit -qm Delete");
        // This adds other landings, as the database would have them.
        let database = rusqlite::Connection::open(world.repo.join(".git/pcc/state.db")).unwrap();
        for number in 0..100 {
            let copy =
                "INSERT INTO landings SELECT printf('%040d', ?1), record FROM landings LIMIT 1";
            database.execute(copy, [number + 1]).unwrap();
        }
        world.shell(&session, &add("docs"));
        assert_eq!(own_files(&world, "one"), "docs");
        land(&world, "one", method);
        assert_eq!(files(&world, "main"), "docs kept other", "{method:?}");
        assert_eq!(times_on(&world, "main", "Add kept"), 1, "{method:?}");
    }
}

#[test]
fn a_deleted_file_does_not_come_back_through_a_merge_of_the_target() {
    for merge in
        ["git pcc land one --squash", "git merge -q --squash pcc/one; git commit -qm Squash"]
    {
        let world = World::new();
        let session = world.session("one", &(add("kept") + &add("unsafe")));
        world.shell(&world.repo, &format!("{merge}; git rm -q unsafe; git commit -qm Delete"));
        world.shell(&session, &format!("git merge -q --no-edit main\n{}", add("docs")));
        land(&world, "one", &[]);
        assert_eq!(files(&world, "main"), "docs kept", "{merge}");
    }
}

#[test]
fn of_a_landed_commit_that_is_amended_only_the_amendment_lands() {
    for method in METHODS {
        let world = World::new();
        let session =
            world.session("one", "echo 1 > kept; echo 2 > unsafe; git add .; git commit -qm Both");
        land(&world, "one", method);
        world.shell(&world.repo, "git rm -q unsafe; git commit -qm Delete");
        world.shell(&session, "git commit -q --amend -m Reworded");
        world.pcc(&["land", "one"]).exits(0).says("has nothing that main lacks");
        world.shell(&session, "echo better > kept; git commit -qa --amend --no-edit");
        land(&world, "one", method);
        assert_eq!([files(&world, "main"), world.read("kept")], ["kept", "better\n"], "{method:?}");
    }
}

#[test]
fn a_landing_is_still_known_after_a_pull_that_rebased_it_through_a_conflict() {
    for method in METHODS {
        let world = World::new();
        let mate = publish(&world, "origin");
        let session = world
            .session("one", &format!("echo mine > README.md; git commit -qam Mine\n{}", add("a")));
        land(&world, "one", method);
        world.shell(&mate, "echo theirs > README.md; git commit -qam Theirs; git push -q");
        world.shell(
            &world.repo,
            "git pull -q --rebase >/dev/null 2>&1 && exit 1
            echo both > README.md; git add README.md; GIT_EDITOR=: git rebase --continue >/dev/null 2>&1",
        );
        world.pcc(&["merges", "--check", "one"]).exits(0);
        world.shell(&session, &add("b"));
        land(&world, "one", &[]);
        assert_eq!(world.read("README.md"), "both\n", "{method:?}");
        assert_eq!(files(&world, "main"), "a b", "{method:?}");
    }
}

#[test]
fn a_landing_that_a_pull_skipped_is_unmerged() {
    let world = World::new();
    let mate = publish(&world, "origin");
    world.session("one", &format!("echo mine > README.md; git commit -qam Mine\n{}", add("a")));
    land(&world, "one", &[]);
    world.shell(&mate, "echo theirs > README.md; git commit -qam Theirs; git push -q");
    world.shell(
        &world.repo,
        "git pull -q --rebase >/dev/null 2>&1 || git rebase --skip >/dev/null 2>&1",
    );
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.names(), ["main", "one"]);
}

#[test]
fn a_cherry_picked_commit_that_the_target_has_changed_since_is_not_repeated() {
    let world = World::new();
    world.session("one", &(add("a") + &add("urgent") + &add("b")));
    world.git(&["cherry-pick", "pcc/one~"]);
    world.commit("urgent", "improved\n");
    assert_eq!(land(&world, "one", &[])["sessions"][0]["commits"], 2);
    assert_eq!(world.read("urgent"), "improved\n");
}

#[test]
fn a_rebase_that_rerere_completes_reports_its_commit_and_its_file() {
    let world = World::new();
    world.shell(&world.repo, "git config rerere.enabled true; git config rerere.autoUpdate true");
    let session = world.session("one", "echo theirs > README.md; git commit -qam Theirs");
    world.commit("README.md", "ours\n");
    world.shell(&session, "git rebase main >/dev/null 2>&1 || echo both > README.md; git rerere 2>/dev/null; git rebase --abort");
    world.pcc_in(&session, &["rebase"]).exits(0).says(": 1 commit").says("README.md");
}

#[test]
fn a_file_that_the_users_own_driver_has_merged_is_named() {
    for options in METHODS {
        let world = World::new();
        world.commit(".gitattributes", "*.log merge=union\n");
        world.commit("both.log", "first\n");
        world.session("one", "echo one | tee -a both.log own.log; git add .; git commit -qm One");
        world.commit("both.log", "first\nmain\n");
        let report = land(&world, "one", options);
        assert_eq!(
            report["sessions"][0]["resolved"],
            serde_json::json!([{ "path": "both.log", "tier": "driver" }])
        );
        assert_eq!(world.read("both.log"), "first\nmain\none\n");
    }
}
