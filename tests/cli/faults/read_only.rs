//! Makes folders read-only, for a user who is not root.

use super::trial::{native, try_each};
use super::{sample, scenarios};
use crate::support::needs;

/// The arguments of `chmod` for each case, relative to the home folder.
const FOLDERS: [&str; 10] = [
    "repo/src repo.pcc/*/src",
    "-R repo/.git",
    "-R repo/.git/objects",
    "-R repo/.git/refs",
    "-R repo/.git/pcc",
    "-R repo/.git/worktrees",
    "repo/.git",
    "repo.pcc",
    "-R .local",
    "-R .",
];

#[test]
fn a_read_only_folder() {
    leave_out_unless!(needs::provider("native"));
    let mut refusals = 0;
    try_each(
        scenarios::ALL,
        || native().without_root(),
        |trial| {
            // The first case stops git halfway through a checkout, so every scenario is tried with
            // it.
            for folders in
                [&FOLDERS[0]].into_iter().chain(sample(&FOLDERS[1..], 9, trial.scenario.name))
            {
                trial.reset();
                trial.world.shell(&trial.world.home, &format!("chmod a-w {folders} || true"));
                let finished = trial.run();
                trial.world.shell(&trial.world.root, "chmod -R u+w home");
                refusals += usize::from(finished.code != 0);
                trial.check_result(folders, &finished, &["ls -ld"]);
            }
        },
    );
    assert!(refusals > 0);
}
