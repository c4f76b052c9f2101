//! Decides where a session's work goes, and makes the commit that its target would have with it.

use std::slice;
use std::time::{Duration, Instant};

use pcc_core::error::{Error, Result};
use pcc_core::{BranchName, Oid, RunReport};
use pcc_git::{Branches, CommitInfo, short_name};
use pcc_repo::integration::rebase::upstream_for_git;
use pcc_repo::integration::submodules::{self, SubmoduleMove};
use pcc_repo::integration::{secrets, sensitive_paths};
use pcc_repo::oplog::BranchMove;
use pcc_repo::state::blocked::{Blocked, Refusal};
use pcc_repo::state::merges::landed::Landed;
use pcc_repo::state::merges::replay::MergeMethod;
use pcc_repo::state::merges::scan::MergeScan;
use pcc_repo::state::own_work::{OwnWork, Query, provenance};
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::tracked_branch::TrackedBranch;
use pcc_repo::state::{SessionBranches, runs};
use pcc_repo::transaction::target::check_checkout;

use super::combine::{Combination, Combined};
use super::queue::Queue;
use super::session_state::{LastMerge, SessionState};
use super::{Item, Outcome};

/// How long one reading of the branches serves for further links of a chain.
const MAX_AGE_OF_READING: Duration = Duration::from_millis(250);

/// A commit that has a session's work on top of its target, and that the target can be moved to.
pub struct Candidate {
    pub session: Session,
    /// The session's commit that lands.
    pub tip: Oid,
    /// The commit with the files from which the session's own work starts.
    pub base: Oid,
    pub how: MergeMethod,
    /// The move of the target to the candidate commit.
    pub target_move: BranchMove,
    /// The session's runs, oldest first.
    pub runs: Vec<RunReport>,
    pub submodules: Vec<SubmoduleMove>,
    /// Whether a sandbox wrote any of its work.
    pub is_from_a_sandbox: bool,
    /// What the user is told if it lands.
    pub warnings: Vec<String>,
}

impl Candidate {
    fn as_landed(&self) -> Landed {
        Landed {
            tip: self.tip.clone(),
            how: self.how,
            before: Some(self.target_move.from.clone()),
            commit: self.target_move.to.clone(),
        }
    }
}

impl Queue<'_> {
    /// Returns `None` after noting in the item that there is a conflict, or nothing to land. If the session has another
    /// target than the chain, its item is left waiting.
    pub(super) fn make_candidate(
        &mut self,
        item: &mut Item,
        state: &mut SessionState,
    ) -> Result<Option<Candidate>, Refusal> {
        let project = self.project;
        let (sessions, mut scan) = self.scan_session(item)?;
        let session = sessions.find(project, Some(item.name.as_str()))?;
        if let Some(winner) = self.winner_over(session) {
            item.supersede(winner);
            return Ok(None);
        }
        self.require_at_rest(session)?;

        let target = self.choose_target(&sessions, &scan.branches, &scan.tracked[0])?;
        item.target = Some(target.clone());
        if self.chain.first().is_some_and(|link| link.candidate.target_move.branch != target) {
            return Ok(None);
        }
        if self.upstreams.fetch(project, self.request, &scan.branches, &target)? {
            scan = MergeScan::of_session(project, project.repo.branches()?, session)?;
        }
        scan.assume_landed(self.assumed_landings().map(Candidate::as_landed));
        let tip = scan.tracked[0].tip.as_ref().ok_or_else(|| {
            Error::environment("it has no commit").hint("commit its work with `git commit`")
        })?;
        if self.request.onto.is_none() && scan.ahead_behind[0].is_merged() {
            // It may have been merged on the remote alone.
            self.follow_upstream(&scan.branches, &target)?;
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }
        let runs = runs::of_session(project, session)?;
        self.require_finished(&sessions, session, &runs)?;
        if scan.ahead_behind[0].is_reverted && !self.is_named(&sessions, session) {
            let name = &session.name;
            return Err(Blocked::Other.because(
                "its landing was reverted, and it has no new work",
                format!("`git pcc land {name}` lands it again, and `git pcc remove --force {name}` deletes it"),
            ));
        }

        let onto = self.follow_upstream(&scan.branches, &target)?;
        let (work, commits) = self.own_work(session, &scan, tip, &onto, &target)?;
        let other_authors =
            provenance::other_sandbox_authors(project, &sessions, session, &commits, &onto)?;
        self.require_finished_authors(&sessions, session, &other_authors)?;
        let combination = Combination {
            project,
            request: self.request,
            session,
            work: &work,
            commits: &commits,
            branch: &target,
            first_run: runs.first(),
        };
        let is_linear =
            work.reverts.is_empty() && commits.iter().all(|commit| commit.parents.len() == 1);
        state.last_merge = Some(LastMerge {
            session: session.clone(),
            runs: runs.clone(),
            tip: tip.clone(),
            base: work.base.clone(),
            target: target.clone(),
            onto: onto.clone(),
            partial: None,
            merge_command: combination.merge_command(),
            rebase_upstream: if is_linear {
                upstream_for_git(&project.repo, &work, &commits)?
            } else {
                None
            },
        });
        let Some(Combined { how, commit }) = combination.make(item, state)? else {
            return Ok(None);
        };
        item.commits = project.repo.count_commits(&commit, slice::from_ref(&onto))?;

        let warnings = self.warnings(session, &scan.branches, &work, &target);
        let target_move = BranchMove { branch: target, from: onto, to: commit };
        let is_from_a_sandbox = session.is_sandboxed() || !other_authors.is_empty();
        let submodules = self.examine_changes(session, &target_move, is_from_a_sandbox)?;
        check_checkout(project, &sessions, &target_move)
            .map_err(|error| Blocked::TargetDirty.with(error))?;
        Ok(Some(Candidate {
            session: session.clone(),
            tip: tip.clone(),
            base: work.base,
            how,
            target_move,
            runs,
            submodules,
            is_from_a_sandbox,
            warnings,
        }))
    }

    /// Returns the branches as they are now. Reading them takes longer the more sessions there are, so the links that
    /// are added to a chain in quick succession share one reading. The branches are read again before anything lands.
    fn recent_branches(&mut self) -> Result<SessionBranches> {
        if self.chain.is_empty() {
            // The first link may fetch or fast-forward its target, so its reading is not kept.
            self.last_reading = None;
            return self.sessions.read_branches(self.project);
        }
        if let Some((read_at, branches)) = &self.last_reading
            && read_at.elapsed() < MAX_AGE_OF_READING
        {
            return Ok(branches.clone());
        }
        let branches = self.sessions.read_branches(self.project)?;
        self.last_reading = Some((Instant::now(), branches.clone()));
        Ok(branches)
    }

    /// Scans the item's session.
    fn scan_session(&mut self, item: &Item) -> Result<(Sessions, MergeScan)> {
        let project = self.project;
        let (sessions, scan) = self.recent_branches()?.scan(project, &item.name)?;
        if scan.tracked[0].is_stacked || !scan.tracked[0].former_parents.is_empty() {
            // Its parent may have just landed, which changes its target and what counts as its own work.
            self.record_landings();
            return self.sessions.scan(project, &item.name);
        }
        Ok((sessions, scan))
    }

    /// Refuses changes that must not reach the target, and returns the submodules that move with them.
    fn examine_changes(
        &self,
        session: &Session,
        target_move: &BranchMove,
        is_from_a_sandbox: bool,
    ) -> Result<Vec<SubmoduleMove>, Refusal> {
        let project = self.project;
        let BranchMove { from, to, .. } = target_move;
        secrets::check_publishable(project, session, to, slice::from_ref(from))?;
        let changes = project.repo.changes(from, to)?;
        if is_from_a_sandbox && !self.request.trust {
            let flagged = sensitive_paths::flag(&project.repo, &changes)?;
            sensitive_paths::refuse_if_flagged(&session.name, &flagged, "land")
                .map_err(|error| Blocked::NeedsTrust.with(error))?;
        }

        let submodules = submodules::moved_by(project, session, &changes)?;
        if self.request.push {
            submodules::require_pushed(&submodules)?;
        }
        submodules::require_commits_outlive_session(&submodules)?;
        Ok(submodules)
    }

    /// Returns the local branch that a session lands on.
    fn choose_target(
        &self,
        sessions: &Sessions,
        branches: &Branches,
        tracked: &TrackedBranch,
    ) -> Result<BranchName, Refusal> {
        let target = match &self.request.onto {
            Some(onto) => onto.clone(),
            None => local_target(branches, tracked)?,
        };
        if tracked.branch.as_ref() == Some(&target) {
            return Err(
                Blocked::Other.because(format!("it is on {target} itself"), "name another session")
            );
        }
        if !tracked.is_stacked || self.request.onto.is_some() {
            return Ok(target);
        }
        let Some(parent) = sessions.on_branch(&target) else { return Ok(target) };

        // The session is still stacked on a parent that is only assumed to have landed.
        match self.landed_and_chained().find(|landed| landed.session.name == parent.name) {
            Some(landed) => Ok(landed.target_move.branch.clone()),
            None => Err(Blocked::ParentNotLanded.because(
                format!("it builds on {}, which has not landed", parent.name),
                "land that first if it has work; or --onto BRANCH lands this one, together with all that it began on",
            )),
        }
    }

    /// Returns the session's own work and its commits. Fails if landing them would bring along or repeat other work.
    fn own_work(
        &self,
        session: &Session,
        scan: &MergeScan,
        tip: &Oid,
        onto: &Oid,
        target: &BranchName,
    ) -> Result<(OwnWork, Vec<CommitInfo>)> {
        let repo = &self.project.repo;
        let target_ref = target.to_ref();
        let query = Query {
            onto_branch: Some(&target_ref),
            is_explicit: self.request.onto.is_some(),
            ..scan.query(self.project, 0, tip, onto)
        };
        let work = OwnWork::find(query)?.ok_or_else(|| {
            Error::environment(format!("it shares no history with {target}"))
                .hint("merge it with git itself")
        })?;
        let commits = work.commits(repo)?;
        if !query.is_explicit {
            work.require_certainty(query, &commits, &session.name, target)?;
        }

        // If the target and its upstream have diverged, a later `git pull` would repeat the commits that both get.
        if let Some(upstream) = scan.branches.counterpart(&target_ref)
            && let Some(upstream_tip) = scan.branches.tip(&upstream)
            && !repo.is_ancestor(upstream_tip, onto)?
            && let Some(work_for_upstream) = OwnWork::find(Query { onto: upstream_tip, ..query })?
        {
            let upstream_lacks = work_for_upstream.commits(repo)?;
            let is_upstream =
                |commit: &CommitInfo| upstream_lacks.iter().all(|other| other.id != commit.id);
            if commits.iter().any(is_upstream) {
                return Err(Error::environment(format!(
                    "some of its commits are on {} already, which {target} lacks",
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
        target: &BranchName,
    ) -> Vec<String> {
        let repo = &self.project.repo;
        let name = &session.name;
        let mut warnings = Vec::new();
        for revert in &work.reverts {
            let revert = revert.commit.short();
            warnings.push(format!(
                "{name} brings back the work that {revert} had reverted on {target}"
            ));
        }
        warnings.dedup();

        if let Some(branch) = &session.checkout.branch
            && let Some(pushed) = branches.counterpart(&branch.to_ref())
            && let Some(pushed_tip) = branches.tip(&pushed)
            && !repo.is_ancestor(pushed_tip, &work.tip).unwrap_or(true)
            && !repo.reflog_contains(branch, pushed_tip)
        {
            warnings.push(format!(
                "{name} landed without the further commits of {}",
                short_name(&pushed)
            ));
        }
        warnings
    }
}

/// Returns a branch's target or, if that is a remote's branch, the local copy of it.
fn local_target(branches: &Branches, tracked: &TrackedBranch) -> Result<BranchName> {
    let Some(target) = &tracked.target else {
        return Err(Error::environment("it has no target").hint("name one with --onto"));
    };
    let local = tracked.local_target(branches).ok_or_else(|| {
        Error::environment(format!("there is no local branch for {}", target.short()))
            .hint("make one with `git branch`, or name another with --onto")
    })?;
    Ok(BranchName::from_short(local.short()))
}
