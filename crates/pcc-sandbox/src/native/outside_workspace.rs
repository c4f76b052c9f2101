//! Keeps the workspace of a sandbox that sees the host's own paths outside the repository while it runs.
//!
//! Tools such as cargo and pytest look for their settings in every parent folder. Inside the repository they would find
//! those of the main checkout, be unable to read them, and stop.
#![cfg_attr(
    not(target_os = "macos"),
    allow(dead_code, reason = "built elsewhere only for its tests")
)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use pcc_core::RunId;
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::create_private_dir;

use crate::provider::RepoScope;
use crate::storage::workspace_on_host;

/// The two places of one workspace.
pub struct OutsideWorkspace {
    /// Its place in the run's folder, where everything else looks for it. A link is there meanwhile.
    usual: PathBuf,
    pub outside: PathBuf,
}

impl OutsideWorkspace {
    pub fn of(scope: &RepoScope, id: &RunId) -> Self {
        Self {
            usual: workspace_on_host(&scope.runs_dir.join(id.as_str())),
            outside: scope.outside_dir.join(id.as_str()),
        }
    }

    pub fn move_out(&self) -> Result<()> {
        create_private_dir(self.outside.parent().unwrap_or(&self.outside))?;
        fs::rename(&self.usual, &self.outside).on_path("move the workspace to", &self.outside)?;
        symlink(&self.outside, &self.usual).on_path("create", &self.usual)
    }

    /// Undoes [`Self::move_out`], however far that got. Nothing may be running in the sandbox.
    pub fn move_back(&self) -> Result<()> {
        if !self.outside.exists() {
            return Ok(());
        }
        if self.usual.is_symlink() {
            fs::remove_file(&self.usual).on_path("remove", &self.usual)?;
        }
        fs::rename(&self.outside, &self.usual).on_path("move the workspace to", &self.usual)?;
        fs::remove_dir(self.outside.parent().unwrap_or(&self.outside))
            .or_trace("other sandboxes have their workspaces there");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_are_found_in_the_usual_place_throughout_and_come_back_after_a_kill() {
        let root = tempfile::tempdir().unwrap();
        let scope = RepoScope {
            runs_dir: root.path().join("repo/runs"),
            outside_dir: root.path().join("outside"),
            ..RepoScope::default()
        };
        let workspace = OutsideWorkspace::of(&scope, &RunId::random());
        fs::create_dir_all(&workspace.usual).unwrap();
        for is_killed_before_the_link in [false, true] {
            workspace.move_out().unwrap();
            fs::write(workspace.outside.join("work"), "").unwrap();
            assert!(workspace.usual.join("work").exists());
            if is_killed_before_the_link {
                fs::remove_file(&workspace.usual).unwrap();
            }
            workspace.move_back().unwrap();
            workspace.move_back().unwrap();
            assert!(workspace.usual.join("work").exists() && !workspace.usual.is_symlink());
            assert!(!scope.outside_dir.exists());
        }
    }
}
