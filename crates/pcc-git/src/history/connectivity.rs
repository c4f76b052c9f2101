//! Checks that all of a new commit's objects are there. `git gc --prune=now` deletes new objects in the moment before
//! they have a ref.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::slice;
use std::time::Duration;

use pcc_core::Oid;
use pcc_core::error::{Error, MISSING_OBJECT_HINT, Result};
use pcc_core::process::{ProcessId, wait_until};

use super::walk::WalkOptions;
use crate::objects::{GITLINK, ListingLimit};
use crate::repo::Repo;
use pcc_core::error::OrLog;

/// How long we wait for a `git gc` that prunes new objects. It may itself be waiting, for a hook that calls git-pcc.
const GC_TIMEOUT: Duration = Duration::from_secs(60);

impl Repo {
    /// Fails unless a commit that has just been given a ref has all of its objects, and will keep them.
    pub fn confirm_not_pruned(&self, commit: &Oid) -> Result<()> {
        // A `git gc` that is under way may have listed what is reachable before the ref was there.
        self.wait_for_pruning()?;
        self.check_connectivity(commit, &[])
    }

    /// Fails if an object is missing that a commit reaches and no branch does. If the caller names some commits that
    /// are on branches, and nothing is missing, this starts no git.
    pub(crate) fn check_connectivity(&self, commit: &Oid, on_branches: &[Oid]) -> Result<()> {
        if let Some(objects) = self.objects_added_since(slice::from_ref(commit), on_branches)
            && objects.iter().chain(on_branches).all(|id| self.is_stored(id))
        {
            return Ok(());
        }
        // With `--missing`, git passes over a bare id that it lacks.
        let tip = format!("{commit}^{{commit}}");
        let rev_list = self.git(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor"]);
        let result = rev_list.args([&tip, "--not", "--branches"]).run();
        result
            .map_err(|error| error.during("part of a new commit is gone").hint(MISSING_OBJECT_HINT))
    }

    /// Lists, without starting git, at least the objects that the tips reach and the `known` commits do not. Returns
    /// `None` where git has to list them: without any known commit, in a partial clone, and if one cannot be read.
    pub(crate) fn objects_added_since(&self, tips: &[Oid], known: &[Oid]) -> Option<Vec<Oid>> {
        if known.is_empty() || self.is_partial_clone() {
            return None;
        }
        self.list_added_objects(tips, known).or_trace("cannot list new objects in this process")
    }

    fn list_added_objects(&self, tips: &[Oid], known: &[Oid]) -> Result<Vec<Oid>> {
        let mut objects = BTreeSet::new();
        let mut limit = ListingLimit::for_one_diff();
        for commit in self.walk(tips, known, WalkOptions::default())? {
            // Whatever the commit shares with its first parent is listed for that parent, or is known.
            let before = self.first_parent_or_empty_tree(&commit)?;
            self.visit_changes(&before, &commit.tree, &mut limit, |change| {
                if !change.is_deletion() && change.new_mode != GITLINK {
                    objects.insert(change.new_id);
                }
                ControlFlow::Continue(())
            })?;
            objects.extend([commit.id, commit.tree]);
        }
        Ok(objects.into_iter().collect())
    }

    /// Waits for the end of a `git gc` that prunes new objects, if one is running.
    pub(crate) fn wait_for_pruning(&self) -> Result<()> {
        let Some(gc) = self.pruning_gc() else { return Ok(()) };
        tracing::debug!(gc.pid, "waiting for git gc");
        if wait_until(GC_TIMEOUT, || gc.is_alive() != Some(true)) {
            Ok(())
        } else {
            Err(Error::environment("git gc is pruning new objects").hint(MISSING_OBJECT_HINT))
        }
    }

    /// Returns the running `git gc`, if it prunes new objects. A usual one spares them, and can take minutes.
    fn pruning_gc(&self) -> Option<ProcessId> {
        let pid_file = std::fs::read_to_string(self.common_dir.join("gc.pid")).ok()?;
        let gc = ProcessId::of(pid_file.split(' ').next()?.parse().ok()?)?;
        let arguments = gc.arguments();
        let option = arguments.iter().rev().find_map(|argument| argument.strip_prefix("--prune="));
        let expiry = option.or(self.config.get("gc.pruneexpire"))?;
        if gc.runs_program("git") && ["now", "all"].contains(&expiry) { Some(gc) } else { None }
    }
}
