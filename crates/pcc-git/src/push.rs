//! Pushes to one branch of a remote, or fetches it, with the user's own credentials and hooks.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::Repo;
use crate::stopped::said;

/// What came of a push that reached the remote.
#[derive(PartialEq)]
pub enum Push {
    Done,
    /// The remote's branch has commits that the pushed one lacks, and was left as it is.
    Behind,
}

impl Repo {
    /// Brings one remote-tracking branch, given by its full name, up to date.
    pub fn fetch_branch(&self, remote: &str, branch: &str, tracking: &str) -> Result<()> {
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"];
        let fetch = self.at_home(&fetch).process.args(["--recurse-submodules=no", "--", remote]);
        let output =
            fetch.arg(format!("+refs/heads/{branch}:{tracking}")).in_foreground().output()?;
        if output.success() {
            return Ok(());
        }
        Err(Error::environment(format!("cannot fetch {branch} from {remote}: {}", said(&output)))
            .hint(format!("see that `git fetch {remote}` works, and try again")))
    }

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
    ) -> Result<Push> {
        let reference = format!("refs/heads/{branch}");
        let lease = replaces.map(|old| format!("--force-with-lease={reference}:{old}"));
        let push = self
            .at_home(&["push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no"])
            .process;
        let output = push
            .args(lease)
            .args(["--", remote, &format!("{commit}:{reference}")])
            .in_foreground()
            .output()?;
        if output.success() {
            return Ok(Push::Done);
        }
        // The porcelain format marks a refused ref with "!", and is not translated.
        let report = String::from_utf8_lossy(&output.stdout);
        let mut refusals = report.lines().filter(|line| line.starts_with('!'));
        if refusals.any(|line| line.contains("\t[rejected]")) {
            return Ok(Push::Behind);
        }
        Err(Error::environment(format!("cannot push {branch}: {}", said(&output)))
            .hint(format!("see that `git push {remote}` works, and try again")))
    }
}
