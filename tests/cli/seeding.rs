//! Tests the repository that a sandbox gets: its history, its tags and its settings.

use serde_json::json;

use crate::support::model::{Turn, bash};
use crate::support::{World, assert_has};

on_each_provider!(describe_and_the_remote_work, claude_code_can_make_worktrees_of_its_own);

/// A script that prints every object that a sandbox can read.
const DUMP: &str = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'";

/// Adds commits to the current branch, more quickly than `git commit` would.
fn add_commits(world: &World, count: u32) {
    let script = format!(
        "tip=HEAD; for n in $(seq {count}); do tip=$(git commit-tree -p $tip -m Step$n HEAD^{{tree}}); done; git reset -q $tip"
    );
    world.shell(&world.repo, &script);
}

fn describe_and_the_remote_work(world: World) {
    assert_describe_and_the_remote_work(&world);
}

/// Asserts that `git describe` and the remote's branch work in a sandbox, when the tag and the
/// merge base both lie more than fifty commits back. The tests of the remote providers call this
/// too.
pub fn assert_describe_and_the_remote_work(world: &World) {
    add_commits(world, 3);
    world.git(&["tag", "-am", "First", "v1.0"]);
    add_commits(world, 2);
    let others = "git init -q --bare ../origin.git; git remote add origin ../origin.git
        git switch -qc other; git commit -q --allow-empty -m Theirs; git push -q origin other:main
        git commit -q --allow-empty -m PRIVATE; git tag -am PRIVATE v2.0; git push -q origin other
        git switch -q main";
    world.shell(&world.repo, others);
    add_commits(world, 55);
    world.git(&["tag", "light"]);
    let questions =
        "git describe; git describe --tags; git rev-list --left-right --count origin/main...HEAD";
    let script = format!(
        "{questions}; git tag; git branch -r; git fsck --no-progress --no-dangling; {DUMP} | grep -c PRIVATE || true"
    );
    let expected = world.shell(&world.repo, questions) + "\nlight\nv1.0\n  origin/main\n0\n";
    let run = world.sh(&[], &script).exits(0);
    assert_eq!(run.stdout, expected);

    // What the remote already has is no work of the run's.
    let run = world.sh(&["--json"], "git merge -q --no-edit origin/main").exits(0).run();
    assert_eq!((&run["commit_count"], &run["kept"]), (&json!(1), &json!([])));
}

#[test]
fn the_cached_history_never_brings_what_the_branches_have_dropped() {
    let world = or_leave_out!(World::on("native"));
    world.commit("secret", "PURGED\n");
    add_commits(&world, 60);
    let look = |name: &str| {
        let script = format!("git fsck --no-progress; {DUMP}");
        world.pcc(&["sandbox", "--name", name, "--", "sh", "-ec", &script]).exits(0).stdout
    };
    let bases = || world.shell(&world.repo, "ls .git/pcc/cache/history/*/bases");
    assert_has(&look("first"), "PURGED");
    let first_base = bases();

    world.commit("mistake", "AMENDED\n");
    assert_has(&look("second"), "AMENDED");
    world.git(&["reset", "-q", "--hard", "HEAD^"]);
    world.commit("later", "LATER\n");
    let seen = look("third");
    assert!(seen.contains("LATER") && !seen.contains("AMENDED"));
    assert_eq!(bases(), first_base);

    world.git(&["reset", "-q", "--hard", "HEAD~62"]);
    assert!(!look("fourth").contains("PURGED"));
    world.shell(&world.repo, "rm -r .git/pcc/cache");
    assert_has(&look("fifth"), "hello");
}

#[test]
fn the_settings_for_the_file_system_are_the_sandboxs_own() {
    let world = or_leave_out!(World::on("native"));
    world.commit("Components/a", "a\n");
    world.shell(&world.repo, "ln -s README.md link; git add link; git commit -qm Link");
    for setting in ["ignorecase true", "precomposeunicode true", "filemode false", "symlinks false"]
    {
        world.shell(&world.repo, &format!("git config core.{setting}"));
    }
    world.sh(&[], "test -L link; mv Components components; chmod +x README.md").exits(0);
    assert_eq!(
        world.git(&["ls-tree", "-r", "--format=%(objectmode) %(path)", "pcc/job"]),
        "100755 README.md\n100644 components/a\n120000 link"
    );
}

#[test]
fn a_filter_from_the_global_attributes_counts() {
    let world = or_leave_out!(World::on("native"));
    world.write(world.home.join(".config/git/attributes"), "*.secret filter=crypt\n");
    world.git(&["config", "--global", "filter.crypt.clean", "tr a-z n-za-m"]);
    world.git(&["config", "--global", "filter.crypt.smudge", "tr a-z n-za-m"]);
    world.sh(&[], "echo plain > notes").exits(0);

    let run = world.sh(&["--json"], "echo plain > new.secret").exits(1).run();
    assert_has(run["detail"].as_str().unwrap(), "new.secret without the filter");
    assert_eq!(world.git(&["ls-tree", "--name-only", "pcc/job"]), "README.md\nnotes");
    assert_eq!(world.show(&format!("{}:new.secret", run["parked_on"].as_str().unwrap())), "plain");

    world.commit("old.secret", "plain\n");
    world.pcc(&["sandbox", "--", "true"]).refuses("global attributes apply it to old.secret");
    world.commit(".gitattributes", "*.secret -filter\n");
    world.pcc(&["sandbox", "--", "true"]).exits(0);
}

fn claude_code_can_make_worktrees_of_its_own(mut world: World) {
    let remote = "git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q origin main";
    world.shell(&world.repo, remote);
    let _model = or_leave_out!(world.agent(vec![
        Turn::Tool("EnterWorktree", json!({ "name": "aside" })),
        bash("pwd > where; git add where; git commit -qm Aside"),
        Turn::Say("Done"),
    ]));
    let run = world.pcc(&["sandbox", "--name", "job", "--json", "--prompt", "Work"]).exits(0).run();
    let branch = crate::kept::kept(&run, "aside");
    assert_has(&world.show(&format!("{branch}:where")), ".claude/worktrees/aside");
}
