//! Tests `git pcc rebase`.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{World, assert_has, rows, tree};

const DIRTY: &str =
    "echo staged >> README.md; git add README.md; echo unstaged >> README.md; echo untracked > new";

fn with_a_call() -> World {
    let world = World::new();
    world.commit("f.py", "s = {1, 2}\n");
    world.write(".git/info/exclude", "*.env\n");
    world
}

fn state(world: &World, dir: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
    (
        tree(dir, false),
        world.shell(dir, "git ls-files -s; git status -sb; git rev-parse HEAD; git stash list"),
    )
}

fn outcomes(report: &Value) -> Vec<String> {
    rows(&report["sessions"], &["name", "outcome"])
}

#[test]
fn sessions_move_whole_with_their_dirty_work_or_not_at_all_and_undo_takes_it_back() {
    let world = with_a_call();
    let commit = "git commit -qam 'Ünï' --author 'Ann <ann@example.com>' --date 2001-01-01T00:00:00+0300; git commit -q --allow-empty -m Empty";
    let near = world.session("near", &format!("echo 's = {{1, 4}}' > f.py; {commit}; {DIRTY}"));
    let clash = world
        .session("clash", &format!("echo 's = {{9, 2}}' > f.py; git commit -qam Nine; {DIRTY}"));
    let dirty = world.session("dirty", "echo 's = {8, 2}' > f.py");
    let busy = world.session("busy", "");
    let secret = world.session("secret", "echo mine > a.env");
    world.commit("f.py", "s = {3, 2}\n");
    world.shell(
        &world.repo,
        "echo theirs > a.env; git add -f a.env; git commit -qm Env; git pcc new current",
    );
    world.event(&busy, "UserPromptSubmit");
    let all = || [&near, &clash, &dirty, &busy, &secret].map(|dir| state(&world, dir));
    let before = all();
    let check = world.pcc(&["rebase", "near", "clash", "--check", "--json"]).exits(1).json();
    assert_eq!(
        (outcomes(&check), all() == before),
        (vec!["clash conflict".into(), "near would_rebase".into()], true)
    );

    let report = world
        .pcc(&["rebase", "--all", "--json"])
        .exits(1)
        .says("mid-turn")
        .says("a.env is not tracked")
        .json();
    assert_eq!(
        outcomes(&report),
        [
            "busy skipped",
            "clash conflict",
            "current up_to_date",
            "dirty conflict",
            "near rebased",
            "secret skipped"
        ]
    );
    assert_eq!((&report["sessions"][4]["resolved"], &all()[1..]), (&json!(["f.py"]), &before[1..]));
    assert_eq!(
        world.shell(&near, "git log --format='%s %an %aI' -1 HEAD~; git rev-list --count main.. ; git status -s; git show :README.md; cat f.py README.md; git stash list"),
        "Ünï Ann 2001-01-01T00:00:00+03:00\n2\nMM README.md\n?? new\nhello\nstaged\ns = {3, 4}\nhello\nstaged\nunstaged"
    );
    assert_has(&world.told(&near), "was rebased onto main");
    world.event(&near, "Stop");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(all(), before);
}

#[test]
fn the_current_session_stops_at_a_real_conflict_and_its_dirty_work_waits_outside_the_stash() {
    for ending in
        ["git pcc conflicts --continue --min-confidence 0", "git rebase --abort", "git pcc undo"]
    {
        let world = with_a_call();
        let a = world.session("a", &format!("echo 's = {{1, 4}}' > f.py; git commit -qam Four; echo a > g; git add g; git commit -qm G; {DIRTY}"));
        world.commit("f.py", "s = {3, 2}\n");
        world.commit("g", "main\n");
        let before = state(&world, &a);
        world.pcc_in(&a, &["rebase"]).exits(1).says("has stopped");
        let stop = world.pcc_in(&a, &["conflicts", "--json"]).exits(1).json();
        assert_eq!([&stop["theirs"]["subject"], &stop["files"][0]["path"]], ["G", "g"]);
        world.shell(&a, ending);
        assert_eq!(
            world.shell(&a, "cat README.md new; git stash list"),
            "hello\nstaged\nunstaged\nuntracked",
            "{ending}"
        );
        assert!(ending != "git pcc undo" || state(&world, &a) == before);
    }

    let world = with_a_call();
    let a = world.session("a", "echo 's = {8, 2}' > f.py");
    world.commit("f.py", "s = {3, 2}\n");
    let before = state(&world, &a);
    world.pcc_in(&a, &["rebase"]).exits(1).says("uncommitted work");
    assert_has(&world.shell(&a, "git stash list; cat f.py"), "s = {3, 2}\n=======\ns = {8, 2}");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(state(&world, &a), before);
}

#[test]
fn a_stack_follows_a_rebase_and_moves_off_a_squash_without_its_commits() {
    for is_removed in [false, true] {
        let world = with_a_call();
        let step =
            |value: u8| format!("echo 'f({value}, 2)' > f.py; git commit -qam Step{value}\n");
        let a = world.session("a", &(step(3) + &step(4)));
        world.pcc(&["new", "b", "--base", "pcc/a"]).exits(0);
        world.shell(&world.worktree("b"), "echo b > b; git add b; git commit -qm Mine");
        world.commit("other", "1\n");
        assert_eq!(
            outcomes(&world.pcc(&["rebase", "b", "a", "--json"]).exits(0).json()),
            ["a rebased", "b rebased"]
        );
        assert_eq!(world.git(&["log", "--format=%s", "main..pcc/b"]), "Mine\nStep4\nStep3");

        world.shell(&a, &step(5));
        world.shell(
            &world.repo,
            &format!("git merge -q --squash pcc/a; git commit -qm Squash; {}", step(6)),
        );
        if is_removed {
            world.pcc(&["remove", "a"]).exits(0);
        }
        world.pcc(&["rebase", "--all"]).exits(0).says("leaving out 2");
        assert_eq!(world.git(&["log", "--format=%s", "main..pcc/b"]), "Mine");
        world.assert_row("b", json!({ "target": "main", "behind": 0, "dirty": false }));
    }
}

#[test]
fn what_a_rebase_would_drop_or_a_hook_refuses_stays_as_it_is() {
    let world = with_a_call();
    let a = world.session("a", "echo a > a; git add a; git commit -qm A");
    world.commit("one", "1\n");
    world.shell(&a, "git merge -q --no-commit main; echo slipped in > a; git commit -qam Merge");
    world.commit("two", "2\n");
    world.pcc(&["rebase", "a"]).exits(1).says("has changes of its own");
    world.shell(&a, "git reset -q --hard HEAD~; git merge -q --no-edit main~");
    world.write_script(".git/hooks/pre-rebase", "echo not now; exit 1");
    world.pcc(&["rebase", "a"]).exits(1).says("not now");
    world.write_script(".git/hooks/pre-rebase", "true");
    world.pcc(&["rebase", "a", "--onto", "nothing"]).refuses("not a commit");
    world.pcc(&["rebase", "a", "--onto", "main"]).exits(0);
    assert_eq!(world.git(&["log", "--format=%s", "main..pcc/a"]), "A");
}

#[test]
fn a_stop_is_refused_where_git_would_lose_an_ignored_file_or_a_staged_version() {
    let untracked_again = "echo 's = {8, 2}' > f.py; git commit -qam Eight; echo old > a.env; git add -f a.env; git commit -qm Add; git rm -q --cached a.env; git commit -qm Untrack; echo real > a.env";
    let only_staged = "echo 's = {8, 2}' > f.py; git add f.py; git show HEAD:f.py > f.py";
    for (script, cause) in
        [(untracked_again, "a.env is not tracked"), (only_staged, "f.py is partly staged")]
    {
        let world = with_a_call();
        let a = world.session("a", script);
        world.commit("f.py", "s = {3, 2}\n");
        let before = state(&world, &a);
        world.pcc_in(&a, &["rebase"]).exits(1).says(cause);
        assert_eq!(state(&world, &a), before);
    }
}

#[test]
fn uncommitted_work_that_conflicts_is_named_as_such_and_the_rest_stays_staged() {
    let world = with_a_call();
    let odd = "echo i > i; git add -N i";
    let a = world.session(
        "a",
        &format!("echo x >> README.md; git stash -q; echo 's = {{8, 2}}' > f.py; {DIRTY}; {odd}"),
    );
    world.commit("f.py", "s = {3, 2}\n");
    world.pcc_in(&a, &["rebase"]).exits(1).says("has stopped");
    world
        .pcc_in(&a, &["conflicts"])
        .exits(1)
        .says("The rebase has stopped")
        .says("ours (main)")
        .says("theirs (uncommitted work)");
    let end = world.pcc_in(&a, &["conflicts", "--continue", "--min-confidence", "0"]).exits(0);
    assert!(!end.all().contains("stash"), "{}", end.all());
    assert_eq!(world.shell(&a, "git status -s"), "MM README.md\nA  i\n?? new");
}
