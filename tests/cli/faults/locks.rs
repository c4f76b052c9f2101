//! Leaves lock files behind, as a git that has died does.

use super::trial::{native, try_each};
use super::{sample, scenarios};
use crate::support::{World, needs};

/// The locks of the indexes, relative to the git directory. Every scenario is tried with these.
const INDEXES: &str = "index.lock worktrees/job/index.lock";
/// The other sets of locks, of which each scenario gets a sample.
const OTHERS: [&str; 3] = [
    "refs/heads/main.lock refs/heads/pcc/job.lock",
    "HEAD.lock worktrees/job/HEAD.lock",
    "config.lock",
];

#[test]
fn a_stale_lock() {
    leave_out_unless!(needs::provider("native"));
    let mut refusals = 0;
    try_each(scenarios::ALL, native, |trial| {
        for locks in [INDEXES].into_iter().chain(sample(OTHERS, 6, trial.scenario.name)) {
            trial.reset();
            let git_dir = trial.world.repo.join(".git");
            trial.world.shell(&git_dir, &format!("touch {locks} || true"));
            let finished = trial.run();
            trial.world.shell(&git_dir, &format!("rm -f {locks}"));
            refusals += usize::from(finished.code != 0);
            trial.check_result(
                locks,
                &finished,
                &["remove the .lock file", "if none is, remove /"],
            );
        }
    });
    assert!(refusals > 0);
}

#[test]
fn a_removal_names_the_lock_that_keeps_its_branch() {
    let world = World::new();
    world.session("job", "");
    world.write(".git/refs/heads/pcc/job.lock", "");
    world.pcc(&["remove", "job"]).exits(0).says("its branch pcc/job stays").says("pcc/job.lock");
}
