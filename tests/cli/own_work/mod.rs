//! What lands is a session's own work, all of it, once, and under its authors' names.

mod after_a_landing;
mod all;
mod messages;
mod names;
mod provenance;
mod replays;
mod reverts;
mod stacks;
mod submodules;
mod upstream;

use std::path::PathBuf;

use crate::support::{World, rows};

const METHODS: [&[&str]; 3] = [&[], &["--squash"], &["--merge"]];

/// Returns a script that commits a new file, whose content is its name.
fn add(file: &str) -> String {
    format!("echo {file} > {file}; git add {file}; git commit -qm 'Add {file}'\n")
}

#[track_caller]
fn land(world: &World, name: &str, options: &[&str]) -> serde_json::Value {
    let report = world.pcc(&[&["land", name, "--json"], options].concat()).exits(0).json();
    assert_eq!(report["sessions"][0]["outcome"], "landed", "{options:?}: {report}");
    report
}

/// Returns the files of a commit, except for the README that every repository has.
fn files(world: &World, commit: &str) -> String {
    let listing = world.git(&["ls-tree", "--name-only", commit]);
    listing.lines().filter(|name| *name != "README.md").collect::<Vec<_>>().join(" ")
}

/// Returns the files that `git pcc diff` shows for a session.
fn own_files(world: &World, name: &str) -> String {
    rows(&world.pcc(&["diff", name, "--json"]).exits(0).json()["files"], &["path"]).join(" ")
}

/// Counts the commits of a branch that have this subject.
fn times_on(world: &World, branch: &str, subject: &str) -> usize {
    world.git(&["log", "--format=%s", branch, "--"]).lines().filter(|line| *line == subject).count()
}

/// Gives `main` an upstream on a new remote, and returns a teammate's clone of that.
fn publish(world: &World, remote: &str) -> PathBuf {
    world.shell(
        &world.repo,
        &format!(
            "git init -q --bare -b main ../{remote}.git; git remote add {remote} ../{remote}.git
            git push -q -u {remote} main; git clone -q ../{remote}.git ../{remote}-mate
            git -C ../{remote}-mate config user.name Mate"
        ),
    );
    world.home.join(format!("{remote}-mate"))
}
