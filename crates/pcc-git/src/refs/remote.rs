//! Fetches from remotes and pushes to them, with the user's own credentials.

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid, RefName};

use crate::command::{failure_text, output_without_hints};
use crate::repo::Repo;

/// What came of a push that reached the remote.
#[derive(PartialEq)]
pub enum PushOutcome {
    Done,
    /// The remote's branch has commits that the pushed one lacks, and was left as it is.
    Rejected,
}

impl Repo {
    /// Brings all remote-tracking branches up to date. This never asks for a password.
    pub fn fetch_all_remotes(&self) -> Result<()> {
        let remotes = self.config.remotes();
        let has_refspec = |name: &&str| self.config.get(&format!("remote.{name}.fetch")).is_some();
        if let Some(name) = remotes.first()
            && !remotes.iter().any(has_refspec)
        {
            let cause = format!("{name} has no remote-tracking branches, as in a bare clone");
            return Err(Error::environment(cause).hint(format!(
                "add them with `git config remote.{name}.fetch '+refs/heads/*:refs/remotes/{name}/*'`"
            )));
        }

        // A remote may be a path that is relative to the checkout.
        self.git_with_dirs(&self.common_dir, self.home_checkout().as_deref(), &["fetch", "--all"])
            .args(["--quiet", "--no-write-fetch-head", "--recurse-submodules=no"])
            .env("GIT_TERMINAL_PROMPT", "0")
            .in_foreground()
            .run()
    }

    /// Brings one remote-tracking branch up to date.
    pub fn fetch_branch(
        &self,
        remote: &str,
        branch: &BranchName,
        tracking: &RefName,
    ) -> Result<()> {
        let output = self
            .user_git_in_home_checkout(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"])
            .args(["--recurse-submodules=no", "--", remote])
            .arg(format!("+{}:{tracking}", branch.to_ref()))
            .in_foreground()
            .output()?;
        let Some(cause) = failure_text(&output) else { return Ok(()) };
        Err(Error::environment(format!("cannot fetch {branch} from {remote}: {cause}"))
            .hint(format!("see that `git fetch {remote}` works, and try again")))
    }

    /// Pushes a commit to a remote's branch, with the user's hooks. Other commits there are overwritten only if the
    /// branch is still at `replaces`.
    pub fn push(
        &self,
        remote: &str,
        branch: &BranchName,
        commit: &Oid,
        replaces: Option<&Oid>,
    ) -> Result<PushOutcome> {
        let reference = branch.to_ref();
        let output = self
            .user_git_in_home_checkout(&["push", "--porcelain", "--no-follow-tags"])
            .arg("--recurse-submodules=no")
            .args(replaces.map(|old| format!("--force-with-lease={reference}:{old}")))
            .args(["--", remote, &format!("{commit}:{reference}")])
            .in_foreground()
            .output()?;
        if output.success() {
            return Ok(PushOutcome::Done);
        }

        // The porcelain format marks a refused ref with "!", and is not translated.
        let report = String::from_utf8_lossy(&output.stdout);
        if report.lines().any(|line| line.starts_with('!') && line.contains("\t[rejected]")) {
            return Ok(PushOutcome::Rejected);
        }
        Err(Error::environment(format!("cannot push {branch}: {}", output_without_hints(&output)))
            .hint(format!("see that `git push {remote}` works, and try again")))
    }

    /// Returns the full name and the commit of a branch's upstream, of its push destination, and of the branch of the
    /// same name on each remote, in that order.
    pub fn remote_branches_of(&self, branch: &BranchName) -> Result<Vec<(String, Oid)>> {
        let for_each_ref = self.git(&["for-each-ref", "--format=%(upstream) %(push)"]);
        let configured = for_each_ref.arg(branch.to_ref().as_str()).text()?;
        let mut wanted: Vec<_> = configured.split_whitespace().map(str::to_owned).collect();
        for remote in self.config.remotes() {
            wanted.push(RefName::remote_tracking(remote, branch).to_string());
        }

        let mut found = self.refs("refs/remotes")?;
        found.retain(|(name, _)| wanted.contains(name));
        found.sort_by_key(|(name, _)| wanted.iter().position(|other| other == name));
        Ok(found)
    }
}
