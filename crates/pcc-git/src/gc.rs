//! Guards against `git gc --prune=now`, which takes new objects in the moment before they have a ref.

use std::time::Duration;

use pcc_core::Oid;
use pcc_core::error::{Error, MAY_BE_PRUNED, Result};
use pcc_core::process::{ProcessId, wait_until};

use crate::Repo;

/// The gc may itself be waiting, for a hook that calls git-pcc.
const PATIENCE: Duration = Duration::from_secs(60);

impl Repo {
    /// Fails unless a commit that has just been given a ref is whole, and will stay so.
    pub fn confirm(&self, commit: &Oid) -> Result<()> {
        // One that is under way may have listed what is reachable before the ref was there.
        self.wait_for_pruning()?;
        self.check_whole(commit)
    }

    /// Fails if an object is missing that a commit reaches and no branch does.
    pub(super) fn check_whole(&self, commit: &Oid) -> Result<()> {
        let walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor"];
        // With `--missing`, git passes over a bare id that it lacks.
        let tip = format!("{commit}^{{commit}}");
        let git = self.git(&[&walk[..], &[&tip, "--not", "--branches"]].concat());
        git.run()
            .map(drop)
            .map_err(|error| error.during("part of a new commit is gone").hint(MAY_BE_PRUNED))
    }

    pub(super) fn wait_for_pruning(&self) -> Result<()> {
        let Some(gc) = self.pruning_gc() else { return Ok(()) };
        tracing::debug!(gc.pid, "waiting for git gc");
        wait_until(PATIENCE, || gc.is_alive() != Some(true))
            .then_some(())
            .ok_or_else(|| Error::environment("git gc is pruning new objects").hint(MAY_BE_PRUNED))
    }

    /// A usual gc spares new objects, and can take minutes.
    fn pruning_gc(&self) -> Option<ProcessId> {
        let note = std::fs::read_to_string(self.common_dir.join("gc.pid")).ok()?;
        let gc = ProcessId::of(note.split(' ').next()?.parse().ok()?)?;
        let arguments = gc.arguments();
        let asked = arguments.iter().rev().find_map(|it| it.strip_prefix("--prune="));
        let expiry = asked.or(self.config.get("gc.pruneexpire"))?;
        (gc.runs("git") && ["now", "all"].contains(&expiry)).then_some(gc)
    }
}
