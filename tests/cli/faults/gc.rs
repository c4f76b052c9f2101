//! Runs `git gc --prune=now` at the moments when git-pcc holds objects that no ref reaches.

use std::fs;

use super::trial::{Trial, native, try_each};
use super::{sample, scenarios};
use crate::support::{Finished, World, eventually, needs};

/// Runs the command with a wrapper around `git` that collects garbage before the call of this
/// number. Also returns the arguments of each git call.
fn run_with_gc_at(trial: &Trial, call: usize) -> (Finished, Vec<String>) {
    let world = &trial.world;
    let root = trial.world.root.display();
    trial.reset();
    world.write(world.root.join("calls"), "");
    world.write_script(
        world.root.join("wrapper/git"),
        &format!(
            r#"printf '%s\n' "$*" >> '{root}/calls'
            if [ "$(wc -l < '{root}/calls')" -ge {call} ] && /bin/mkdir '{root}/home/collected' 2>/dev/null; then
                /usr/bin/env -i '{root}/bin/git' -C '{root}/home/repo' gc --prune=now </dev/null >/dev/null 2>&1
            fi
            exec '{root}/bin/git' "$@""#
        ),
    );
    let finished = Finished::of(trial.command().env("PATH", format!("{root}/wrapper:{root}/bin")));
    (finished, world.read(world.root.join("calls")).lines().map(str::to_owned).collect())
}

#[test]
fn between_any_two_steps() {
    leave_out_unless!(needs::provider("native"));
    const OBJECT_WRITERS: [&str; 7] = [
        "update-index",
        "write-tree",
        "commit-tree",
        "merge-tree",
        "hash-object",
        "index-pack",
        "unpack-objects",
    ];
    let mut tried = 0;
    try_each(scenarios::ALL, native, |trial| {
        let (_, calls) = run_with_gc_at(trial, 1_000_000);
        let is_call_of =
            |index: usize, verb: &str| calls[index].split(' ').any(|word| word == verb);
        let first = (0..calls.len())
            .find(|index| OBJECT_WRITERS.iter().any(|verb| is_call_of(*index, verb)));
        let Some(first) = first else { return };
        // Git checks that a commit's tree is there, but not always that a tree's files are.
        let last_tree = (0..calls.len()).rfind(|index| is_call_of(*index, "write-tree"));
        for index in
            sample(first + 1..calls.len(), 30, trial.scenario.name).into_iter().chain(last_tree)
        {
            let (finished, calls) = run_with_gc_at(trial, index + 1);
            let call =
                calls.get(index).and_then(|line| line.rsplit("maintenance.auto=false").next());
            trial.check_result(
                &format!("gc before call {index},{}", call.unwrap_or("")),
                &finished,
                &["git gc"],
            );
            tried += 1;
        }
    });
    assert!(tried > 0);
}

on_each_provider!(while_a_sandbox_borrows_what_the_host_has_dropped);

fn while_a_sandbox_borrows_what_the_host_has_dropped(mut world: World) {
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "200ms");
    world.commit("old", "only in history\n");
    world.shell(&world.repo, "echo unreachable | git hash-object -w --stdin");
    world.start_paused(
        &[],
        "echo unreachable > same; git add same; git commit -qm Same",
        "git fsck; git show main:old > copy",
    );
    world.git(&["reset", "--hard", "HEAD^"]);
    world.collect_garbage();
    assert_eq!(world.release()["outcome"], "success");
    world.collect_garbage();
    assert_eq!(world.show("pcc/job:same"), "unreachable");
    assert_eq!(world.show("pcc/job:copy"), "only in history");
}

#[test]
fn while_a_landing_is_checked() {
    let world = or_leave_out!(World::on("native"));
    world.session("job", "echo work > work; git add work; git commit -qm Work");
    world.commit("other", "other\n");
    let check = "touch waiting; while [ -e waiting ]; do sleep 0.05; done; git log";
    let landing = world.spawn(&["land", "job", "--check", check]);
    let find = || world.shell(&world.repo, "find .git/pcc -name waiting 2>/dev/null || true");
    eventually("the check runs", || !find().is_empty());
    world.collect_garbage();
    fs::remove_file(world.repo.join(find())).unwrap();
    world.wait(landing).exits(0);
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "README.md\nother\nwork");
    assert_eq!(world.git(&["for-each-ref", "refs/pcc/runs"]), "");
}

#[test]
fn a_removal_is_safe_from_one_that_is_under_way() {
    let world = World::new();
    let folder = world.session("job", "echo work > work; git add work; echo more > more");
    let hold = world.root.join("hold");
    world.write_script(
        world.root.join("hooks/reference-transaction"),
        &format!(
            "[ -e .git/gc.pid ] || exit 0; while [ -e '{}' ]; do /bin/sleep 0.05; done",
            hold.display()
        ),
    );
    world.write(&hold, "");
    let hooks = format!("core.hooksPath={}/hooks", world.root.display());
    let mut gc =
        world.command("git").args(["-c", &hooks, "gc", "-q", "--prune=now"]).spawn().unwrap();
    eventually("gc has begun", || world.repo.join(".git/gc.pid").exists());
    world.pcc(&["remove", "--force", "job"]).exits(0);
    fs::remove_file(hold).unwrap();
    assert!(gc.wait().unwrap().success());
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.shell(&folder, "git show :work; cat more"), "work\nmore");
}
