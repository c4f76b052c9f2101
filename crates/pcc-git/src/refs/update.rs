//! Creates, moves and deletes refs. A branch moves only if it still has the value that the caller saw.

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid};

use crate::command::{GitCommand, lines, with_fsync};
use crate::repo::Repo;

/// Every deletion takes the lock on `packed-refs`, and many may come together, so git is told to wait for it.
const WAIT_FOR_PACKED_REFS: &str = "core.packedRefsTimeout=30000";

impl Repo {
    /// Points refs of our own at commits that are already safe on the host.
    pub fn set_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        let commands = refs.iter().map(|(name, id)| format!("update {name} {id}"));
        self.git(&["update-ref", "--stdin"]).input(lines(commands)).run()
    }

    /// Points a ref of our own at imported work. Its earlier values stay in its reflog.
    pub fn set_import_ref(&self, reference: &str, id: &Oid) -> Result<()> {
        let update_ref = self.git(&with_fsync(&["update-ref", "--create-reflog"]));
        update_ref.args(["-m", "git-pcc: import", reference, id.as_str()]).run()
    }

    /// Moves a branch, if it is still at `from`. Without `from`, the branch must not exist yet.
    pub fn move_branch(
        &self,
        branch: &BranchName,
        from: Option<&Oid>,
        to: &Oid,
        reason: &str,
    ) -> Result<()> {
        update_branch(self.git(&with_fsync(&["update-ref"])), branch, from, to, reason)
    }

    /// Moves a branch as [`Self::move_branch`] does, but lets the user's `reference-transaction` hook refuse.
    pub fn move_branch_with_hooks(
        &self,
        branch: &BranchName,
        from: &Oid,
        to: &Oid,
        reason: &str,
    ) -> Result<()> {
        let update_ref = self.user_git_in_home_checkout(&with_fsync(&["update-ref"]));
        update_branch(update_ref, branch, Some(from), to, reason)
    }

    /// Creates a branch. It holds no work of its own yet, so this does not wait for the disk.
    pub fn create_branch(&self, branch: &BranchName, at: &Oid, reason: &str) -> Result<()> {
        update_branch(self.git(&["update-ref"]), branch, None, at, reason)
    }

    /// Deletes a branch, if it is still at the expected commit.
    pub fn delete_branch(&self, branch: &BranchName, expected: &Oid) -> Result<()> {
        let delete = self.git(&["-c", WAIT_FOR_PACKED_REFS, "update-ref", "--no-deref", "-d"]);
        delete.arg(branch.to_ref().as_str()).arg(expected.as_str()).run()
    }

    /// Deletes refs by their full names, whatever their values.
    pub fn delete_refs(&self, names: &[String]) -> Result<()> {
        let commands = lines(names.iter().map(|name| format!("delete {name}")));
        self.git(&["-c", WAIT_FOR_PACKED_REFS, "update-ref", "--stdin"]).input(commands).run()
    }
}

/// Completes and runs a `git update-ref` that moves a branch only from one value, or creates it only if it is absent.
fn update_branch(
    update_ref: GitCommand,
    branch: &BranchName,
    from: Option<&Oid>,
    to: &Oid,
    reason: &str,
) -> Result<()> {
    update_ref
        .args(["--no-deref", "--create-reflog", "-m", reason])
        .arg(branch.to_ref().as_str())
        .args([to.as_str(), from.map_or("", Oid::as_str)])
        .run()
}
