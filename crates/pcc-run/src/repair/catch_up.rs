//! Brings the branch in a repair's sandbox onto the target, as far as git and the structural merge can take it.

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};
use pcc_sandbox::Channel;
use tokio::time::timeout;

use super::{GIT_TIMEOUT, git_without_editor, unmerged_files};
use crate::request::{Repair, RepairStart};
use crate::run::{Run, SandboxGit};

/// How far git got before the agent started.
#[derive(PartialEq, Eq)]
pub enum CatchUp {
    /// It ended with the files of this tree.
    Finished(Oid),
    StoppedAtConflict,
}

impl Run {
    /// Rebases, merges or resets the branch. The gateway must be served meanwhile, for the merge driver.
    pub(crate) async fn catch_up(&self, channel: &Channel, repair: &Repair) -> Result<CatchUp> {
        let git = git_without_editor(self, channel);
        let caught_up = timeout(GIT_TIMEOUT, self.start_operation(&git, repair)).await;
        let caught_up = caught_up.context("git took too long").flatten();
        caught_up.map_err(|error| error.during("cannot catch up with the target"))
    }

    async fn start_operation(&self, git: &SandboxGit<'_>, repair: &Repair) -> Result<CatchUp> {
        let onto = repair.onto.as_str();
        let ran = match &repair.start {
            RepairStart::Rebase { upstream } => {
                // The sandbox may lack `upstream` itself, but the same commits come after this ancestor of it.
                let fork = self.fork_in_sandbox(git, upstream).await?;
                let has_upstream = git.succeeds(&["cat-file", "-e", upstream.as_str()]).await?;
                let upstream = if has_upstream { upstream } else { &fork };
                git.run(&["rebase", "--reapply-cherry-picks", "--onto", onto, upstream.as_str()])
                    .await
            }
            RepairStart::Merge => {
                self.fork_in_sandbox(git, &repair.onto).await?;
                let report = &self.manifest.report;
                let target = report.target.as_deref().unwrap_or(onto);
                let message = format!("Merge branch '{target}' into {}", report.branch);
                // The name that git is given labels the conflict markers.
                let name = self.manifest.target.as_ref().map_or(onto, |(name, _)| name.as_str());
                git.run(&["merge", "--quiet", "--no-edit", "-m", &message, name]).await
            }
            RepairStart::Redo => git.run(&["reset", "--quiet", "--hard", onto]).await,
        };
        match ran {
            Ok(_) => Ok(CatchUp::Finished(git.id(&["rev-parse", "HEAD^{tree}"]).await?)),
            Err(error) if unmerged_files(git).await?.is_empty() => Err(error),
            Err(_) => Ok(CatchUp::StoppedAtConflict),
        }
    }

    /// Returns where the branch left a commit's history. It fails if the sandbox's history does not go back that far,
    /// since git would then take its oldest commit for one that adds every file.
    async fn fork_in_sandbox(&self, git: &SandboxGit<'_>, other: &Oid) -> Result<Oid> {
        let start = &self.manifest.report.start_commit;
        let Some(fork) = self.project.repo.merge_base(start, other)? else {
            return Err(Error::environment("the branch shares no history with it")
                .hint("merge the two with git itself, in the session's worktree"));
        };
        if !git.succeeds(&["merge-base", "--is-ancestor", fork.as_str(), start.as_str()]).await? {
            return Err(Error::environment(format!(
                "the sandbox's history does not go back to {}",
                fork.short()
            ))
            .hint("raise the setting remote.history, or use a local provider"));
        }
        Ok(fork)
    }
}
