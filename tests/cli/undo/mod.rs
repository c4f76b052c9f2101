//! `undo` takes back one operation, and nothing else.

mod agents;
mod concurrent_edits;
mod landings;
mod later_work;
mod stacks;
mod turns;

use std::path::PathBuf;

use crate::support::World;

/// The session `job` has been rebased. That gave it `added`, and changed the first line of `shared` from 1 to "main".
fn rebased_world() -> (World, PathBuf) {
    let world = World::new();
    let folder = behind_main(&world);
    world.pcc(&["rebase", "job"]).exits(0);
    (world, folder)
}

/// Makes the session `job` as it is before that rebase.
fn behind_main(world: &World) -> PathBuf {
    world.shell(&world.repo, "seq 9 > shared; echo start > notes; git add .; git commit -qm Files");
    let folder = world.session("job", "echo work > work; git add work; git commit -qm Work");
    let change = "{ echo main; seq 2 9; } > shared; echo added > added";
    world.shell(&world.repo, &format!("{change}; git add .; git commit -qm Main"));
    folder
}

fn subjects(world: &World, branch: &str) -> String {
    world.git(&["log", "--format=%s", branch]).replace('\n', ", ")
}

const BEFORE_THE_REBASE: &str = "Work, Files, Write README.md";
const SHARED_BEFORE: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
