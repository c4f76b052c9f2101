//! Pushes one commit to one branch, with the user's own credentials and hooks.

use super::Repo;
use super::stopped::said;
use crate::error::{Error, Result};
use crate::model::Oid;

impl Repo {
    /// Whether a local branch has ever been at this commit.
    pub fn was_once_at(&self, branch: &str, commit: &Oid) -> bool {
        let log =
            self.git(&["rev-list", "--walk-reflogs", &format!("refs/heads/{branch}"), "--"]).text();
        log.is_ok_and(|log| log.lines().any(|id| id == commit.as_str()))
    }

    /// Other commits there are overwritten only if the branch is still at `replaces`.
    pub fn push(
        &self,
        remote: &str,
        branch: &str,
        commit: &Oid,
        replaces: Option<&Oid>,
    ) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        let lease = replaces.map(|old| format!("--force-with-lease={reference}:{old}"));
        let push = self
            .at_home(&["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no"])
            .process;
        let output = push
            .args(lease)
            .args(["--", remote, &format!("{commit}:{reference}")])
            .in_foreground()
            .output()?;
        if output.success() {
            return Ok(());
        }
        let hint = match ["stale info", "fetch first", "non-fast-forward"]
            .iter()
            .any(|it| output.stderr.contains(it))
        {
            true => format!(
                "{remote} has commits on it that git-pcc did not push; fetch and merge them first"
            ),
            false => format!("see that `git push {remote}` works, and try again"),
        };
        Err(Error::environment(format!("cannot push {branch}: {}", said(&output))).hint(hint))
    }
}
