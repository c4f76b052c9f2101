//! Decides where a session's work goes, and makes the commit that its target would have with it.

use std::slice;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, RunReport};
use pcc_git::{Branches, CommitInfo, short_name};
use pcc_repo::integration::submodules::{self, SubmoduleMove};
use pcc_repo::integration::{secrets, sensitive_paths};
use pcc_repo::oplog::BranchMove;
use pcc_repo::state::merges::replay::How;
use pcc_repo::state::merges::scan::MergeScan;
use pcc_repo::state::own_work::{OwnWork, Query, provenance};
use pcc_repo::state::runs;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::tracked_branch::TrackedBranch;

use super::combine::{Combination, Combined};
use super::{Item, Outcome, Queue};

pub struct Candidate {
    pub session: Session,
    pub(super) tip: Oid,
    /// The commit with the files from which its own work starts.
    pub(super) base: Oid,
    pub(super) how: How,
    pub moves: BranchMove,
    /// Oldest first.
    pub runs: Vec<RunReport>,
    pub(super) submodules: Vec<SubmoduleMove>,
    /// What the user is told if it lands.
    pub(super) warnings: Vec<String>,
}

impl Queue<'_> {
    /// `None` after noting in the item why there is none.
    pub(super) fn make(&mut self, item: &mut Item) -> Result<Option<Candidate>> {
        let project = self.project;
        let roster = Sessions::load(project)?;
        let session = roster.find(project, Some(item.name.as_str()))?;
        if let Some(winner) = self.winner_over(session) {
            Self::supersede(item, winner);
            return Ok(None);
        }
        self.check_at_rest(session)?;
        let mut survey = MergeScan::take(project, slice::from_ref(session), None)?;
        let branch = self.target(&roster, &survey.branches, &survey.tracked[0])?;
        item.target = Some(branch.clone());
        if self.fetch(&survey.branches, &branch)? {
            survey = MergeScan::take(project, slice::from_ref(session), None)?;
        }
        let tip = survey.tracked[0].tip.as_ref().ok_or_else(|| {
            Error::environment("it has no commit").hint("commit its work with `git commit`")
        })?;
        if self.request.onto.is_none() && survey.ahead_behind[0].is_merged() {
            // It may have been merged on the remote alone.
            self.follow_upstream(&survey.branches, &branch)?;
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }
        let runs = runs::of_session(project, session)?;
        self.check_finished(session, &runs)?;

        let onto = self.follow_upstream(&survey.branches, &branch)?;
        let (work, commits) = self.own_work(session, &survey, tip, &onto, &branch)?;
        let others = provenance::other_authors(project, &roster, session, &commits, &onto)?;
        self.check_borrowed_work(session, &others)?;
        let combination = Combination {
            project,
            request: self.request,
            session,
            work: &work,
            commits: &commits,
            branch: &branch,
            first_run: runs.first(),
        };
        let Some(Combined { how, commit }) = combination.make(item)? else {
            return Ok(None);
        };
        item.commits = project.repo.count_commits(&commit, slice::from_ref(&onto))?;
        secrets::check_publishable(project, session, &commit, slice::from_ref(&onto))?;
        let changes = project.repo.changes(&onto, &commit)?;
        if (session.is_sandboxed() || !others.is_empty()) && !self.request.trust {
            sensitive_paths::refuse_unread(
                &session.name,
                &sensitive_paths::flag(&project.repo, &changes)?,
            )?;
        }
        let submodules = submodules::moved_by(project, session, &changes)?;
        if self.request.push {
            submodules::require_pushed(&submodules)?;
        }
        submodules::require_a_place(&submodules)?;
        let warnings = self.warnings(session, &survey.branches, &work, &branch);
        let moves = BranchMove { branch, from: onto, to: commit };
        super::check_checkout(project, &moves)?;
        let session = session.clone();
        let tip = tip.clone();
        Ok(Some(Candidate {
            session,
            tip,
            base: work.base,
            how,
            moves,
            runs,
            submodules,
            warnings,
        }))
    }

    /// A local branch, without `refs/heads/`.
    fn target(
        &self,
        roster: &Sessions,
        branches: &Branches,
        line: &TrackedBranch,
    ) -> Result<String> {
        let branch = match (&self.request.onto, &line.target) {
            (Some(onto), _) => onto.clone(),
            (None, None) => {
                return Err(Error::environment("it has no target").hint("name one with --onto"));
            }
            (None, Some(target)) => {
                let local = line.local_target(branches).ok_or_else(|| {
                    Error::environment(format!(
                        "there is no local branch for {}",
                        short_name(target)
                    ))
                    .hint("make one with `git branch`, or name another with --onto")
                })?;
                short_name(&local).to_owned()
            }
        };
        if line.branch.as_ref() == Some(&branch) {
            return Err(Error::environment(format!("it is on {branch} itself"))
                .hint("name another session"));
        }
        if !line.is_stacked || self.request.onto.is_some() {
            return Ok(branch);
        }
        let is_on_it = |it: &&Session| it.checkout.branch.as_ref() == Some(&branch);
        let Some(parent) = roster.all.iter().find(is_on_it) else { return Ok(branch) };
        // In a dry run, nothing has taken it off its parent.
        let landed = self.landed.iter().find(|it| it.session.name == parent.name);
        landed.map(|it| it.moves.branch.clone()).ok_or_else(|| {
            Error::environment(format!("it builds on {}, which has not landed", parent.name))
                .hint("land that first if it has work; or --onto BRANCH lands this one, together with all that it began on")
        })
    }

    /// The session's own work and its commits. Fails if landing them would bring along or repeat other work.
    fn own_work(
        &self,
        session: &Session,
        survey: &MergeScan,
        tip: &Oid,
        onto: &Oid,
        branch: &str,
    ) -> Result<(OwnWork, Vec<CommitInfo>)> {
        let repo = &self.project.repo;
        let full_name = format!("refs/heads/{branch}");
        let earlier =
            self.landed.iter().filter(|it| self.request.dry_run && it.moves.branch == branch);
        let assumed: Vec<_> = earlier.map(|it| it.tip.clone()).collect();
        let query = Query {
            onto_branch: Some(&full_name),
            is_explicit: self.request.onto.is_some(),
            assumed: &assumed,
            ..survey.query(self.project, 0, tip, onto)
        };
        let work = OwnWork::find(query)?.ok_or_else(|| {
            Error::environment(format!("it shares no history with {branch}"))
                .hint("merge it with git itself")
        })?;
        let commits = work.commits(repo)?;
        if !query.is_explicit {
            work.require_certainty(query, &commits, &session.name, branch)?;
        }
        // The target and its upstream have diverged, and a later `git pull` would double what both get.
        if let Some(upstream) = survey.branches.counterpart(&full_name)
            && let Some(upstream_tip) = survey.branches.tip(&upstream)
            && !repo.is_ancestor(upstream_tip, onto)?
            && let Some(to_upstream) = OwnWork::find(Query { onto: upstream_tip, ..query })?
        {
            let upstream_lacks = to_upstream.commits(repo)?;
            if commits.iter().any(|it| upstream_lacks.iter().all(|other| other.id != it.id)) {
                return Err(Error::environment(format!(
                    "some of its commits are on {} already, which {branch} lacks",
                    short_name(&upstream)
                ))
                .hint("bring the two together first, as with `git pull --rebase`"));
            }
        }
        Ok((work, commits))
    }

    fn warnings(
        &self,
        session: &Session,
        branches: &Branches,
        work: &OwnWork,
        branch: &str,
    ) -> Vec<String> {
        let repo = &self.project.repo;
        let name = &session.name;
        let mut warnings: Vec<_> = work
            .reverts
            .iter()
            .map(|revert| {
                format!(
                    "{name} brings back the work that {} had reverted on {branch}",
                    revert.commit.short()
                )
            })
            .collect();
        warnings.dedup();
        if let Some(own) = &session.checkout.branch
            && let Some(pushed) = branches.counterpart(&format!("refs/heads/{own}"))
            && let Some(pushed_tip) = branches.tip(&pushed)
            && !repo.is_ancestor(pushed_tip, &work.tip).unwrap_or(true)
            && !repo.reflog_contains(own, pushed_tip)
        {
            warnings.push(format!(
                "{name} landed without the further commits of {}",
                short_name(&pushed)
            ));
        }
        warnings
    }
}
