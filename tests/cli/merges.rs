//! Tests which histories count as merged, and who is notified.

use serde_json::{Value, json};

use crate::support::{World, eventually, rows};

/// Makes a world in which the session `a` has two commits, and `main` has one that `a` lacks.
fn diverged() -> World {
    let world = World::new();
    world.commit("f.py", "s = {1, 2}\n\n\n\n\nx = 1\n");
    world.session("a", "sed -i 's/1, 2/1, 3/' f.py; echo 1 > scrap; git add .; git commit -qm One; git rm -q scrap; echo 2 > g; git add .; git commit -qm Two");
    world.commit("other", "1\n");
    world
}

const SQUASH: &str = "git merge -q --squash pcc/a; git commit -qm Squash";
const IN_A: &str = "git -C ../repo.pcc/a";

#[test]
fn every_kind_of_history_is_judged_rightly() {
    let later = "sed -i 's/1, 3/9, 9/' f.py; git commit -qam Later";
    let push = "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main; git reset -q --hard main@{1}";
    for (script, how) in [
        (String::new(), None),
        ("git merge -q --no-edit pcc/a".to_owned(), Some("merge_commit")),
        (format!("{IN_A} rebase -q main; git merge -q pcc/a; {later}"), Some("fast_forward")),
        ("git pcc rebase a; git pcc undo; git merge -q --no-edit pcc/a".to_owned(), Some("merge_commit")),
        (SQUASH.to_owned(), Some("squash")),
        (format!("{SQUASH}; {later}"), Some("squash")),
        (format!("{SQUASH}; git revert --no-edit HEAD"), None),
        (format!("sed -i s/x/y/ f.py; git commit -qam Context; {SQUASH}"), Some("squash")),
        (format!("git mv f.py h.py; git commit -qm Move; {SQUASH}"), Some("squash")),
        (format!("git pcc install; sed -i 's/{{1/{{5/' f.py; git commit -qam Near; {SQUASH}"), Some("squash")),
        (format!("git cherry-pick main..pcc/a; {later}"), Some("rebase")),
        (format!("{SQUASH}; {push}"), Some("squash")),
        (format!("git merge -q --no-edit pcc/a; {push}"), Some("merge_commit")),
        (format!("git pcc status; git worktree remove ../repo.pcc/a; {SQUASH}; git branch -qD pcc/a"), Some("squash")),
        (format!("{SQUASH}; git pcc remove a; git reflog expire --expire=now --all"), Some("squash")),
        (format!("{SQUASH}; {IN_A} reset -q --hard main"), Some("squash")),
        (format!("{SQUASH}; echo 3 > ../repo.pcc/a/g; {IN_A} commit -qam After"), None),
        (format!("{SQUASH}; {IN_A} revert --no-edit HEAD"), None),
        (format!("git merge -q --no-edit pcc/a; git revert -m1 --no-edit HEAD; GIT_COMMITTER_DATE=2090-01-01T00:00Z {IN_A} rebase -q --no-ff HEAD~2"), None),
        (format!("git merge -q --no-edit pcc/a; git pcc status; git reset -q --hard HEAD~; git pcc status; {SQUASH}"), Some("squash")),
        ("git cherry-pick pcc/a~".to_owned(), None),
        (format!("{IN_A} reset -q --hard main"), None),
        (format!("{IN_A} revert --no-edit HEAD HEAD~"), None),
        ("git pcc remove --force a; git pcc new a".to_owned(), None),
        (format!("git pcc remove --force a; git pcc new a; {later} --allow-empty; {IN_A} merge -q main"), None),
        (
            "git config merge.ours.driver true; echo 'f.py merge=ours' > .git/info/attributes; sed -i s/x/y/ f.py; git commit -qam Y; ".to_owned() + SQUASH,
            None,
        ),
    ] {
        let world = diverged();
        world.shell(&world.repo, &script);
        let run = world.pcc(&["merges", "--check", "pcc/a", "--json"]);
        assert_eq!((run.code, run.json()["merge"]["how"].as_str()), (i32::from(how.is_none()), how), "{script}\n{}", run.all());
        let row = world.row("a");
        assert!(row.is_null() || row["merged"] == how.is_some(), "{script}");
        assert_eq!(rows(&world.pcc(&["merges", "--json"]).json()["merges"], &["how"]), how.as_slice(), "{script}");
    }
}

#[test]
fn a_branch_that_was_only_made_from_a_merged_one_is_not_merged_itself() {
    for merge in [SQUASH, "git merge -q --no-edit pcc/a"] {
        let world = diverged();
        world.shell(&world.repo, &format!("git worktree add -q -b copy ../copy pcc/a; git pcc new stacked --base pcc/a; git pcc status; {merge}"));
        assert_eq!(
            rows(&world.pcc(&["merges", "--json"]).json()["merges"], &["branch"]),
            ["pcc/a"]
        );
        world.pcc(&["merges", "--check", "copy"]).exits(1);
    }
}

#[test]
fn only_a_proven_squash_is_cleaned_up() {
    let world = diverged();
    world.shell(
        &world.repo,
        "git merge -q --squash pcc/a; echo extra > extra; git add .; git commit -qm Squash",
    );
    world.pcc(&["merges", "--check", "a"]).exits(1).says("probably merged");
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.names(), ["main", "a"]);
    world.shell(&world.repo, &format!("git reset -q --hard HEAD~; {SQUASH}"));
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.names(), ["main"]);
    world.pcc(&["merges", "--check", "a"]).exits(0);
    world.pcc(&["merges", "--check", "nothing"]).refuses("no branch or session");
}

#[test]
fn a_watch_fetches_and_each_subscriber_is_told_once() {
    let world = World::new();
    world.shell(&world.repo, "git clone -q --bare . ../remote; git remote add origin ../remote; git config fetch.prune true; git clone -q ../remote ../other");
    let elsewhere = |script: &str| world.shell(&world.home.join("other"), script);
    elsewhere(
        "for name in one two; do git switch -qc $name main; echo 1 > $name; git add .; git commit -qm $name; git push -q origin $name; done; git switch -q main",
    );
    world.git(&["fetch", "-q"]);
    let b = world
        .session("b", "git pcc subscribe one; git pcc subscribe origin/two; git pcc subscribe one");
    world.pcc(&["subscribe", "one"]).exits(0);
    assert_eq!(
        rows(
            &world.pcc(&["merge-status", "--subscriptions", "--json"]).json()["subscriptions"],
            &["session", "branch"]
        )
        .len(),
        3
    );
    assert_eq!(
        world.pcc(&["merges", "--watch", "--once", "--json"]).exits(0).json()["merges"],
        json!([])
    );

    elsewhere("git merge -q --squash one; git commit -qm Squash; git push -q origin main :one");
    let once = |_| {
        world
            .command("git-pcc")
            .args(["watch-merges", "--once"])
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..4).map(once).collect();
    for mut child in children {
        child.wait().unwrap();
    }
    let mut watcher = world.spawn(&["merges", "--watch", "--interval", "0.1", "--json"]);
    eventually("the watch has begun", || world.pcc(&["merges"]).stdout.contains("one"));
    elsewhere("git merge -q --no-edit two; git push -q origin main");
    eventually("the watch shows it", || world.read(world.root.join("stdout")).ends_with("}\n"));
    watcher.kill().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&world.wait(watcher).stdout).unwrap()["branch"],
        "origin/two"
    );

    world.git(&["merge", "-q", "origin/main"]);
    assert_eq!(
        rows(&world.pcc(&["merges", "--json"]).json()["merges"], &["branch", "target", "how"]),
        ["one origin/main squash", "origin/two origin/main merge_commit"]
    );
    for dir in [&b, &world.repo] {
        assert_eq!(world.pcc_in(dir, &["inbox"]).stdout.matches("one was merged").count(), 1);
    }
    assert_eq!(
        world.pcc(&["merges", "--subscriptions", "--json"]).json()["subscriptions"],
        json!([])
    );
    world.git(&["remote", "set-url", "origin", "../gone"]);
    world.pcc(&["merges", "--watch", "--once"]).exits(1).says("git fetch failed");
}

#[test]
fn a_stacked_session_is_meant_for_main_once_the_one_below_is_merged() {
    let world = diverged();
    world.shell(
        &world.repo,
        "cd \"$(git pcc new top --base pcc/a)\"; echo top > other; git add .; git commit -qm Top",
    );
    world.git(&["merge", "-q", "--no-edit", "pcc/a"]);
    world.pcc(&["forecast"]).exits(1).says("top and main: other");
    world.git(&["merge", "-q", "--no-edit", "-Xours", "pcc/top"]);
    world.assert_row("top", json!({ "target": "main", "merged": true }));
}

#[test]
fn a_name_that_is_used_again_begins_unmerged() {
    let world = World::new();
    world.session("a", "echo a > a; git add a; git commit -qm A");
    world.shell(&world.repo, "git merge -q pcc/a; git pcc cleanup; git pcc new a");
    world.pcc(&["merges", "--check", "a"]).exits(1);
}

#[test]
fn git_waits_for_the_hook_after_a_squash_and_not_after_another_commit() {
    let world = diverged();
    world.pcc(&["install"]).exits(0);
    // This fake git-pcc ends only once `go` exists, which is after git has exited.
    let fake_pcc =
        r#"[ "$2" != post-commit ] || { until [ -e ../go ]; do sleep 0.05; done; touch ../ran; }"#;
    world.write("../bin/git-pcc", fake_pcc);
    world.shell(&world.repo, "chmod +x ../bin/git-pcc; PATH=$PWD/../bin:$PATH git commit -q --allow-empty -m Plain; touch ../go");
    eventually("the hook has run", || world.repo.join("../ran").exists());

    world.shell(&world.repo, &format!("{SQUASH}; [ ! -e .git/pcc-merging ]"));
    assert_eq!(world.pcc(&["merges", "--json"]).json()["merges"][0]["how"], "squash");
}
