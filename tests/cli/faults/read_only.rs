//! Folders that a user who is not root cannot write.

use super::trial::{native, try_each};
use super::{sample, scenes};
use crate::support::needs;

/// Arguments of `chmod`, in the home folder.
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
    or_leave_out!(needs::provider("native").then_some(()));
    let mut refusals = 0;
    try_each(
        scenes::ALL,
        || native().without_root(),
        |trial| {
            // The first stops git halfway through a checkout, so every command meets it.
            for folders in
                [&FOLDERS[0]].into_iter().chain(sample(&FOLDERS[1..], 9, trial.scene.name))
            {
                trial.start_again();
                trial.world.shell(&trial.world.home, &format!("chmod a-w {folders} || true"));
                let ended = trial.run();
                trial.world.shell(&trial.world.root, "chmod -R u+w home");
                refusals += usize::from(ended.code != 0);
                trial.judge(folders, &ended, &["ls -ld"]);
            }
        },
    );
    assert!(refusals > 0);
}
