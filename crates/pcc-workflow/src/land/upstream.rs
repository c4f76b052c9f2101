//! Keeps a target in step with its remote: takes what was fetched before anything lands on it, and with `--push`
//! fetches and pushes. It only ever fast-forwards, here and on the remote.

use std::collections::HashSet;

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid, RefName};
use pcc_git::{Branches, PushOutcome, Repo};
use pcc_repo::hook_trust;
use pcc_repo::oplog::BranchMove;
use pcc_repo::project::Project;
use pcc_repo::transaction::Transaction;
use pcc_repo::transaction::target::{Advance, LandLock, TargetMove, check_checkout};

use super::queue::Queue;
use super::{Outcome, Report, Request, Synced};

/// How often a push that has no landing of its own is tried, while the remote keeps moving.
const MAX_PUSHES: usize = 5;

/// A branch of a remote.
struct RemoteBranch {
    remote: String,
    /// The branch's name on the remote.
    branch: BranchName,
}

impl RemoteBranch {
    /// Returns the full name of its remote-tracking branch.
    fn tracking_ref(&self) -> RefName {
        RefName::remote_tracking(&self.remote, &self.branch)
    }

    fn fetch(&self, project: &Project) -> Result<()> {
        let repo = hook_trust::repo_for_hook(project, "reference-transaction");
        repo.fetch_branch(&self.remote, &self.branch, &self.tracking_ref())
    }
}

/// The remote branches of a target. They differ only in a fork.
struct Remotes {
    upstream: RemoteBranch,
    /// Where `git push` sends the target.
    destination: RemoteBranch,
}

impl Remotes {
    fn of(repo: &Repo, branches: &Branches, branch: &BranchName) -> Result<Self> {
        let tracking_ref = branches.counterpart(&branch.to_ref());
        let Some((remote, name)) =
            tracking_ref.as_ref().and_then(|name| branches.split_remote_branch(name))
        else {
            return Err(Error::environment(format!("{branch} has no upstream to push to")).hint(
                format!("give it one with `git push -u REMOTE {branch}`, or leave out --push"),
            ));
        };
        let upstream = RemoteBranch { remote: remote.to_owned(), branch: name.clone() };

        let config = repo.config();
        let push_remote =
            config.get(&format!("branch.{branch}.pushremote")).or(config.get("remote.pushdefault"));
        let destination = match push_remote {
            Some(other) if other != remote => {
                RemoteBranch { remote: other.to_owned(), branch: branch.to_owned() }
            }
            _ => RemoteBranch { remote: remote.to_owned(), branch: name },
        };
        Ok(Self { upstream, destination })
    }
}

/// Fails unless a branch has an upstream to push to. It does not use the network.
pub fn require_upstream(repo: &Repo, branch: &BranchName) -> Result<()> {
    Remotes::of(repo, &repo.branches()?, branch).map(drop)
}

/// What one landing has done with its targets' remotes.
#[derive(Default)]
pub struct Upstreams {
    /// The targets whose upstream has been fetched, and has not been seen to move since.
    fetched: HashSet<BranchName>,
    /// The moves that brought targets up to their upstreams, oldest first.
    pub fast_forwards: Vec<BranchMove>,
}

impl Upstreams {
    /// With `--push`, fetches a target unless that has been done since its last refused push. Returns whether it did.
    pub fn fetch(
        &mut self,
        project: &Project,
        request: &Request,
        branches: &Branches,
        branch: &BranchName,
    ) -> Result<bool> {
        if !request.push || self.fetched.contains(branch) {
            return Ok(false);
        }
        let Remotes { upstream, destination } = Remotes::of(&project.repo, branches, branch)?;
        if request.dry_run {
            return Ok(false);
        }
        upstream.fetch(project)?;
        if destination.remote != upstream.remote
            && branches.tip(&destination.tracking_ref()).is_some()
        {
            destination.fetch(project)?;
        }
        self.fetched.insert(branch.to_owned());
        Ok(true)
    }

    /// Pushes a commit as the target's. If the remote has moved, it will be fetched again.
    pub fn push(
        &mut self,
        project: &Project,
        branch: &BranchName,
        commit: &Oid,
        report: &mut Report,
    ) -> Result<Advance> {
        hook_trust::require_safe_push(project)?;
        let repo = &project.repo;
        let destination = Remotes::of(repo, &repo.branches()?, branch)?.destination;
        if repo.push(&destination.remote, &destination.branch, commit, None)?
            == PushOutcome::Rejected
        {
            self.fetched.remove(branch);
            return Ok(Advance::Overtaken);
        }
        note_synced(&mut report.pushed, branch, destination.tracking_ref().short(), commit);
        Ok(Advance::Moved)
    }
}

impl Queue<'_> {
    /// Returns the commit that a target's next candidate is built on. Unless that is an earlier candidate, a target that
    /// is behind its upstream is fast-forwarded first.
    pub(super) fn follow_upstream(
        &mut self,
        branches: &Branches,
        branch: &BranchName,
    ) -> Result<Oid> {
        if let Some(assumed) =
            self.assumed_landings().rfind(|landing| landing.target_move.branch == *branch)
        {
            return Ok(assumed.target_move.to.clone());
        }
        let repo = &self.project.repo;
        let mut tip = branches.local_tip(branch).cloned().ok_or_else(|| {
            Error::environment(format!("there is no local branch {branch}"))
                .hint("make it, or name another with --onto")
        })?;
        let tracking_refs = if self.request.push {
            let remotes = Remotes::of(repo, branches, branch)?;
            vec![remotes.upstream.tracking_ref(), remotes.destination.tracking_ref()]
        } else {
            branches.counterpart(&branch.to_ref()).into_iter().collect()
        };

        for tracking_ref in tracking_refs {
            let Some(upstream_tip) = branches.tip(&tracking_ref) else { continue };
            let upstream = tracking_ref.short();
            if repo.is_ancestor(upstream_tip, &tip)? {
                if self.request.push
                    && let Some(published) = repo.fork_point(&tracking_ref, &tip)
                    && published != *upstream_tip
                {
                    let cause = format!(
                        "{branch} still has {}, which was taken off {upstream}",
                        published.short()
                    );
                    return Err(Error::environment(cause)
                        .hint("drop it with `git pull --rebase`, or put it back with `git push`"));
                }
            } else if repo.is_ancestor(&tip, upstream_tip)? {
                let branch_move =
                    BranchMove { branch: branch.to_owned(), from: tip, to: upstream_tip.clone() };
                self.fast_forward(branch_move, upstream)?;
                tip = upstream_tip.clone();
            } else {
                let lacks_history =
                    repo.is_shallow() && repo.merge_base(&tip, upstream_tip)?.is_none();
                let error = diverged(branch, upstream, lacks_history);
                if self.request.push {
                    return Err(error);
                }
                // A task's warning is stored, and may be read after the two have been brought together.
                let warning = if self.request.is_for_backlog && !lacks_history {
                    format!(
                        "{branch} and {upstream} had diverged at the time of its landing; `git status` on {branch} \
                         shows whether they still have"
                    )
                } else {
                    error.with_next_step()
                };
                self.report.warn_once(warning);
            }
        }
        Ok(tip)
    }

    fn fast_forward(&mut self, branch_move: BranchMove, upstream: &str) -> Result<()> {
        let branch = &branch_move.branch;
        let cause = format!("{branch} is behind {upstream}, and cannot be fast-forwarded");
        let advance =
            self.try_fast_forward(&branch_move, upstream).map_err(|error| error.during(&cause))?;
        if advance == Advance::Overtaken {
            return Err(Error::environment(format!("{cause}: it has just moved")).hint("try again"));
        }
        note_synced(&mut self.report.fast_forwarded, branch, upstream, &branch_move.to);
        self.upstreams.fast_forwards.push(branch_move);
        Ok(())
    }

    /// A dry run only checks that the target's checkout could follow.
    fn try_fast_forward(&self, branch_move: &BranchMove, upstream: &str) -> Result<Advance> {
        if self.request.dry_run {
            check_checkout(self.project, &*self.sessions.get(self.project)?, branch_move)?;
            return Ok(Advance::Moved);
        }
        let lock = &LandLock::acquire(self.project)?;
        let reason = format!("git-pcc: fast-forward to {upstream}");
        let target_move = TargetMove {
            branch_move,
            reason: &reason,
            brings_untrusted_work: false,
            sessions: &self.sessions,
            lock,
        };
        Transaction::begin(self.project)?.fast_forward_target(&target_move)
    }

    /// Pushes the targets that got no landing because their sessions had landed before.
    pub(super) fn push_earlier_landings(&mut self) -> Result<()> {
        let landed_before =
            self.report.sessions.iter().filter(|item| item.outcome == Outcome::NothingToLand);
        let mut targets: Vec<_> = landed_before.filter_map(|item| item.target.clone()).collect();
        if self.report.sessions.is_empty() {
            targets.extend(self.request.onto.clone().or_else(|| self.default_branch()));
        }
        targets.iter().try_for_each(|branch| self.push_target(branch))
    }

    fn default_branch(&self) -> Option<BranchName> {
        let default = self.project.repo.branches().ok()?.default?;
        default.local_branch()
    }

    fn push_target(&mut self, branch: &BranchName) -> Result<()> {
        let project = self.project;
        for _ in 0..MAX_PUSHES {
            self.upstreams.fetch(project, self.request, &project.repo.branches()?, branch)?;
            let branches = project.repo.branches()?;
            let tip = self.follow_upstream(&branches, branch)?;
            let destination = Remotes::of(&project.repo, &branches, branch)?.destination;
            if branches.tip(&destination.tracking_ref()) == Some(&tip)
                || self.upstreams.push(project, branch, &tip, &mut self.report)? == Advance::Moved
            {
                return Ok(());
            }
        }
        Err(Error::environment(format!("{branch} was not pushed, as its remote kept moving"))
            .hint("try again"))
    }
}

/// Returns the error for a target and an upstream of which neither has the other.
fn diverged(branch: &BranchName, upstream: &str, lacks_history: bool) -> Error {
    if lacks_history {
        Error::environment(format!(
            "this shallow clone lacks the commits between {branch} and {upstream}"
        ))
        .hint("get them with `git fetch --unshallow`")
    } else {
        Error::environment(format!("{branch} and {upstream} have diverged")).hint(format!(
            "bring them together before you push, as with `git pull --rebase` on {branch}"
        ))
    }
}

/// Adds a pair of branches to a list of the report, which keeps only the last commit for each pair.
fn note_synced(list: &mut Vec<Synced>, branch: &BranchName, upstream: &str, commit: &Oid) {
    list.retain(|synced| synced.branch != *branch || synced.upstream != upstream);
    list.push(Synced {
        branch: branch.to_owned(),
        upstream: upstream.to_owned(),
        commit: commit.clone(),
    });
}
