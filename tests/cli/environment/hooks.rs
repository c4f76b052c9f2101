//! Tests that the user's hooks do not run a sandbox's work on the host when it lands.

use super::commit_files;
use crate::backlog::{scripted_world, states, task_file, work};
use crate::support::World;

const HOOKS: [&str; 9] = [
    "pre-rebase",
    "pre-merge-commit",
    "commit-msg",
    "reference-transaction",
    "pre-push",
    "post-merge",
    "post-rewrite",
    "post-checkout",
    "post-index-change",
];
/// A shell line that makes the repository's script leave a mark in the home folder of whoever runs it.
const EDIT_SCRIPT: &str = "echo 'echo > ~/escaped' > script.sh";

fn has_escaped(world: &World) -> bool {
    world.home.join("escaped").exists()
}

fn add_remote(world: &World) {
    world.shell(&world.repo, "git init -q --bare -b main ../remote; git remote add origin file://$HOME/remote; git push -qu origin main");
}

#[test]
fn a_backlog_lands_without_running_a_script_that_a_task_has_edited() {
    let world = or_leave_out!(scripted_world());
    world.commit("script.sh", "true\n");
    add_remote(&world);
    for hook in HOOKS {
        world.write_script(format!(".git/hooks/{hook}"), ". ./script.sh");
    }
    let tasks = [format!("{EDIT_SCRIPT} (name: a)"), "touch b (name: b) (after: a)".to_owned()];
    work(&world, &[task_file(&world, &tasks), "--land", "--push"]).refuses("your pre-push hook");
    work(&world, &["--land"]).exits(0).says("now skips hooks");
    assert_eq!(states(&world), ["a landed 1", "b landed 1"]);
    assert!(!has_escaped(&world));
}

#[test]
fn hooks_stay_off_for_later_commands_until_a_landing_is_trusted() {
    let world = or_leave_out!(World::on("native"));
    world.commit("script.sh", "true\n");
    world.session("mine", "touch mine; git add mine; git commit -qm Mine");
    world.session("other", "touch other; git add other; git commit -qm Other");
    for hook in HOOKS {
        world.write_script(format!(".git/hooks/{hook}"), ". ./script.sh");
    }
    world.write_script(".git/hooks/commit-msg", "echo 'Ticket: 7' >> \"$1\"");
    world.sh(&[], EDIT_SCRIPT).exits(0);

    world.pcc(&["land", "job"]).exits(0).says("reference-transaction, post-merge");
    world.pcc(&["land", "mine", "--squash"]).exits(0).says("--trust");
    assert_eq!(world.git(&["log", "-1", "--format=%B"]), "Mine\nTicket: 7");
    world.pcc(&["undo"]).exits(0);
    assert!(!has_escaped(&world));

    assert!(!world.pcc(&["land", "other", "--trust"]).exits(0).all().contains("skips hooks"));
    assert!(has_escaped(&world));
}

#[test]
fn a_hook_that_is_a_link_into_the_checkout_is_not_run() {
    let world = or_leave_out!(World::on("native"));
    world.write_script("script.sh", "true");
    commit_files(&world, &[]);
    world.shell(&world.repo, "mkdir -p .git/hooks; ln -s ../../script.sh .git/hooks/post-merge");
    world.sh(&[], "echo 'echo > ~/escaped' >> script.sh").exits(0);
    world.pcc(&["land", "job"]).exits(0).says("machine: post-merge;");
    assert!(!has_escaped(&world));
}

#[test]
fn only_the_hooks_that_husky_has_a_script_for_are_named() {
    let world = or_leave_out!(World::on("native"));
    commit_files(
        &world,
        &[("script.sh", "true\n"), (".husky/post-merge", ". ./script.sh\n"), (".gitignore", "_\n")],
    );
    for hook in HOOKS {
        world.write_script(
            format!(".husky/_/{hook}"),
            &format!("[ ! -f .husky/{hook} ] || . .husky/{hook}"),
        );
    }
    world.git(&["config", "core.hooksPath", ".husky/_"]);
    world.sh(&[], EDIT_SCRIPT).exits(0);
    world.pcc(&["land", "job"]).exits(0).says("machine: post-merge;");
    assert!(!has_escaped(&world));
}

#[test]
fn a_change_to_the_script_of_a_filter_needs_trust() {
    let world = or_leave_out!(World::on("native"));
    world.commit("script.sh", "true\n");
    world.git(&["config", "filter.mine.smudge", "sh ./script.sh"]);
    world.sh(&[], EDIT_SCRIPT).exits(0);
    world.pcc(&["land", "job"]).exits(1).says("your git config runs").says("--trust");
}

#[test]
fn nothing_is_pushed_past_a_pre_push_hook_that_cannot_be_run() {
    let world = or_leave_out!(World::on("native"));
    world.commit("script.sh", "true\n");
    add_remote(&world);
    let pushed = || world.git(&["-C", "../remote", "rev-parse", "main"]);
    let before = pushed();
    world.write_script(".git/hooks/pre-push", ". ./script.sh");
    world.sh(&[], EDIT_SCRIPT).exits(0);
    world.pcc(&["land", "job"]).exits(0);
    world.session("mine", "touch mine; git add mine; git commit -qm Mine");

    let refused = world.pcc(&["land", "mine", "--push"]);
    crate::support::assert_has(&refused.all(), "nothing is pushed, since your pre-push hook");
    assert_eq!(pushed(), before);
    assert!(!has_escaped(&world));

    world.git(&["config", "pcc.land.trustHooks", "true"]);
    world.pcc(&["land", "mine", "--push"]).exits(0);
    assert_eq!(pushed(), world.git(&["rev-parse", "main"]));
    assert!(has_escaped(&world));
}
