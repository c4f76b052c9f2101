//! Tests a project's environment: `git pcc init`, `[environment]`, services, Git LFS, and what a host session gets.

mod detection;
mod ecosystems;
mod hooks;
mod host_sessions;
pub mod images;
mod init;
mod java;
mod lfs;
pub mod services;
mod settings;

use crate::support::World;

/// Commits a `.pcc.toml`, and approves it.
pub fn approve(world: &World, settings: &str) {
    world.commit(".pcc.toml", settings);
    world.pcc(&["config", "approve"]).exits(0);
}

pub fn commit_files(world: &World, files: &[(&str, &str)]) {
    for (path, text) in files {
        world.write(path, text);
    }
    world.git(&["add", "--all"]);
    world.git(&["commit", "-qm", "Add files"]);
}
