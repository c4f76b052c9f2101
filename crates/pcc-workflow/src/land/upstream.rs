//! Keeps a target in step with its remote: takes what was fetched before anything lands on it, and
//! with `--push` fetches and pushes. It only ever fast-forwards, here and on the remote.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Branches, PushOutcome, short_name};
use pcc_repo::oplog::BranchMove;
use pcc_repo::transaction::target::advance;

use super::{Outcome, Queue, Synced, check_checkout};

/// How often a push that has no landing of its own is tried again, while the remote keeps moving.
const MAX_PUSHES: usize = 5;

/// A branch of a remote.
struct RemoteBranch {
    remote: String,
    /// Its name there.
    branch: String,
}

impl RemoteBranch {
    /// The full name of its remote-tracking branch.
    fn tracking(&self) -> String {
        format!("refs/remotes/{}/{}", self.remote, self.branch)
    }
}

impl Queue<'_> {
    /// The target's upstream, and where `git push` sends it. In a fork the two differ.
    fn remotes_of(&self, branches: &Branches, branch: &str) -> Result<[RemoteBranch; 2]> {
        let tracking = branches.counterpart(&format!("refs/heads/{branch}"));
        let (remote, name) =
            tracking.as_ref().and_then(|it| branches.split_remote_branch(it)).ok_or_else(|| {
                Error::environment(format!("{branch} has no upstream to push to")).hint(format!(
                    "give it one with `git push -u REMOTE {branch}`, or leave out --push"
                ))
            })?;
        let config = self.project.repo.config();
        let push_remote =
            config.get(&format!("branch.{branch}.pushremote")).or(config.get("remote.pushdefault"));
        let upstream = RemoteBranch { remote: remote.to_owned(), branch: name.to_owned() };
        let destination = match push_remote {
            Some(other) if other != remote => {
                RemoteBranch { remote: other.to_owned(), branch: branch.to_owned() }
            }
            _ => RemoteBranch { remote: remote.to_owned(), branch: name.to_owned() },
        };
        Ok([upstream, destination])
    }

    /// With `--push`, fetches the target unless that has been done since its last refused push. True if it did.
    pub(super) fn fetch(&mut self, branches: &Branches, branch: &str) -> Result<bool> {
        if !self.request.push || self.fetched.contains(branch) {
            return Ok(false);
        }
        let [upstream, destination] = self.remotes_of(branches, branch)?;
        if self.request.dry_run {
            return Ok(false);
        }
        let fetch = |it: &RemoteBranch| {
            self.project.repo.fetch_branch(&it.remote, &it.branch, &it.tracking())
        };
        fetch(&upstream)?;
        if destination.remote != upstream.remote && branches.tip(&destination.tracking()).is_some()
        {
            fetch(&destination)?;
        }
        self.fetched.insert(branch.to_owned());
        Ok(true)
    }

    /// Fast-forwards a target that is behind its upstream, and returns its commit.
    pub(super) fn follow_upstream(&mut self, branches: &Branches, branch: &str) -> Result<Oid> {
        let simulated =
            self.landed.iter().rfind(|it| self.request.dry_run && it.moves.branch == branch);
        if let Some(earlier) = simulated {
            return Ok(earlier.moves.to.clone());
        }
        let mut tip = branches.local_tip(branch).cloned().ok_or_else(|| {
            Error::environment(format!("there is no local branch {branch}"))
                .hint("make it, or name another with --onto")
        })?;
        let upstreams = if self.request.push {
            self.remotes_of(branches, branch)?
                .iter()
                .map(RemoteBranch::tracking)
                .collect::<Vec<_>>()
        } else {
            Vec::from_iter(branches.counterpart(&format!("refs/heads/{branch}")))
        };
        for name in upstreams {
            let Some(upstream_tip) = branches.tip(&name) else { continue };
            let upstream = short_name(&name);
            if self.project.repo.is_ancestor(upstream_tip, &tip)? {
                if self.request.push
                    && let Some(published) = self.project.repo.fork_point(&name, &tip)
                    && published != *upstream_tip
                {
                    return Err(Error::environment(format!(
                        "{branch} still has {}, which was taken off {upstream}",
                        published.short()
                    ))
                    .hint("drop it with `git pull --rebase`, or put it back with `git push`"));
                }
                continue;
            }
            if self.project.repo.is_ancestor(&tip, upstream_tip)? {
                self.fast_forward(
                    BranchMove { branch: branch.to_owned(), from: tip, to: upstream_tip.clone() },
                    upstream,
                )?;
                tip = upstream_tip.clone();
                continue;
            }
            let repo = &self.project.repo;
            let diverged = if repo.is_shallow() && repo.merge_base(&tip, upstream_tip)?.is_none() {
                Error::environment(format!(
                    "this shallow clone lacks the commits between {branch} and {upstream}"
                ))
                .hint("get them with `git fetch --unshallow`")
            } else {
                Error::environment(format!("{branch} and {upstream} have diverged")).hint(format!(
                    "bring them together before you push, as with `git pull --rebase` on {branch}"
                ))
            };
            if self.request.push {
                return Err(diverged);
            }
            if !self.report.warnings.contains(&diverged.sentence()) {
                self.report.warnings.push(diverged.sentence());
            }
        }
        Ok(tip)
    }

    fn fast_forward(&mut self, wanted: BranchMove, upstream: &str) -> Result<()> {
        let branch = &wanted.branch;
        let reason = format!("git-pcc: fast-forward to {upstream}");
        let moved = match &self.turn {
            Some(turn) => advance(self.project, &wanted, &reason, turn),
            None => check_checkout(self.project, &wanted).map(|()| true),
        };
        let cause = format!("{branch} is behind {upstream}, and cannot be fast-forwarded");
        if !moved.map_err(|error| error.during(&cause))? {
            return Err(Error::environment(format!("{cause}: it has just moved")).hint("try again"));
        }
        note(&mut self.report.fast_forwarded, branch, upstream, &wanted.to);
        self.fast_forwards.push(wanted);
        Ok(())
    }

    /// Pushes a commit as the target's. False if the remote has moved, so that it must be fetched again.
    pub(super) fn push(&mut self, branch: &str, commit: &Oid) -> Result<bool> {
        let repo = &self.project.repo;
        let [_, to] = self.remotes_of(&repo.branches()?, branch)?;
        if repo.push(&to.remote, &to.branch, commit, None)? == PushOutcome::Rejected {
            self.fetched.remove(branch);
            return Ok(false);
        }
        note(&mut self.report.pushed, branch, short_name(&to.tracking()), commit);
        Ok(true)
    }

    /// Pushes the targets that got no landing because their sessions had landed before.
    pub(super) fn push_earlier_landings(&mut self) -> Result<()> {
        let done = self.report.sessions.iter().filter(|it| it.outcome == Outcome::NothingToLand);
        let mut targets: Vec<_> = done.filter_map(|it| it.target.clone()).collect();
        if self.report.sessions.is_empty() {
            let default = self.request.onto.clone().or_else(|| {
                let default = self.project.repo.branches().ok()?.default?;
                default.strip_prefix("refs/heads/").map(str::to_owned)
            });
            targets.extend(default);
        }
        targets.iter().try_for_each(|branch| self.push_as_it_is(branch))
    }

    fn push_as_it_is(&mut self, branch: &str) -> Result<()> {
        let repo = &self.project.repo;
        for _ in 0..MAX_PUSHES {
            self.fetch(&repo.branches()?, branch)?;
            let branches = repo.branches()?;
            let tip = self.follow_upstream(&branches, branch)?;
            let [_, destination] = self.remotes_of(&branches, branch)?;
            if branches.tip(&destination.tracking()) == Some(&tip) || self.push(branch, &tip)? {
                return Ok(());
            }
        }
        Err(Error::environment(format!("{branch} was not pushed, as its remote kept moving"))
            .hint("try again"))
    }
}

/// Keeps only the last commit for each pair of branches.
fn note(list: &mut Vec<Synced>, branch: &str, upstream: &str, commit: &Oid) {
    list.retain(|it| it.branch != branch || it.upstream != upstream);
    list.push(Synced {
        branch: branch.to_owned(),
        upstream: upstream.to_owned(),
        commit: commit.clone(),
    });
}
