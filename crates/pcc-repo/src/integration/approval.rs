//! Keeps track of which change of a session the user has seen and approved. It moves no branch.
//!
//! An approval belongs to a change, and not to a commit. Two changes are the same if the earlier one, merged onto the
//! base of the later one without a conflict, gives exactly the later one's files. So an approval survives a clean rebase,
//! and no edit.

use pcc_core::Oid;
use pcc_core::error::{Error, OrLog, Result};
use pcc_git::Branches;
use pcc_store::reviews::{self, Change, ReviewRecord};

use super::rebase::merger::Merger;
use crate::project::Project;
use crate::state::own_work::OwnWork;
use crate::state::sessions::Session;
use crate::state::tracked_branch::TrackedBranch;

/// Returns the committed work that a session's target lacks.
pub fn own_work(project: &Project, branches: &Branches, session: &Session) -> Result<OwnWork> {
    let tracked = TrackedBranch::for_session(project, branches, session);
    let work = match &tracked.tip {
        Some(tip) => OwnWork::for_target(project, branches, &tracked, tip)?,
        None => None,
    };
    work.ok_or_else(|| {
        Error::usage(format!("{} has no commits that are meant for another branch", session.name))
            .hint("name a session that `git pcc status` shows as ahead")
    })
}

pub fn change_of(work: &OwnWork) -> Change {
    Change { base: work.base.clone(), tip: work.tip.clone() }
}

/// Whether the session's work, as it is now, is the change that the user has approved.
pub fn is_approved(project: &Project, branches: &Branches, session: &Session) -> Result<bool> {
    let Some(approved) = reviews::load(&session.checkout.git_dir)?.approved else {
        return Ok(false);
    };
    let present = change_of(&own_work(project, branches, session)?);
    Ok(Comparison { project, session, present: &present }.is_same(&approved))
}

/// Compares earlier changes of one session with its present one.
pub struct Comparison<'a> {
    pub project: &'a Project,
    pub session: &'a Session,
    pub present: &'a Change,
}

/// An earlier change on the present base.
struct CarriedOver {
    /// Where there are conflicts, its files have git's markers.
    tree: Oid,
    has_conflicts: bool,
}

impl Comparison<'_> {
    /// A change whose commits git has pruned counts as another one.
    pub fn is_same(&self, earlier: &Change) -> bool {
        let is_same = || -> Result<bool> {
            let carried = self.carry_over(earlier)?;
            let tree = self.project.repo.tree_of(&self.present.tip)?;
            Ok(!carried.has_conflicts && carried.tree == tree)
        };
        earlier == self.present || is_same().or_trace("an earlier change is gone") == Some(true)
    }

    fn carry_over(&self, earlier: &Change) -> Result<CarriedOver> {
        let repo = &self.project.repo;
        if repo.tree_of(&earlier.base)? == repo.tree_of(&self.present.base)? {
            return Ok(CarriedOver { tree: repo.tree_of(&earlier.tip)?, has_conflicts: false });
        }
        let mut merger = Merger::new(self.project, self.session);
        match (
            merger.carry_over(&earlier.base, &earlier.tip, &self.present.base)?,
            merger.partial_merge,
        ) {
            (Some(tree), _) => Ok(CarriedOver { tree, has_conflicts: false }),
            (None, Some(partial)) => {
                Ok(CarriedOver { tree: partial.write_tree(repo)?, has_conflicts: true })
            }
            (None, None) => Err(Error::environment("the merge has no result")),
        }
    }

    /// Returns the patch from what the user last saw of another change to the present one, without the target's own
    /// changes. Where a conflict was resolved, it shows the conflict being replaced.
    pub fn since_last_look(&self, record: &ReviewRecord) -> Option<String> {
        let mut looks = record.last_look.iter().chain(&record.earlier_look);
        let earlier = looks.find(|look| !self.is_same(look))?;
        let patch = || self.project.repo.patch(&self.carry_over(earlier)?.tree, &self.present.tip);
        patch().or_trace("an earlier change is gone")
    }

    /// Records that the user has been shown the present change.
    pub fn record_look(&self) -> Result<()> {
        reviews::update(&self.session.checkout.git_dir, |record| {
            self.replace_last_look(record);
            record.is_decided = false;
        })
    }

    fn replace_last_look(&self, record: &mut ReviewRecord) {
        let last_look = record.last_look.replace(self.present.clone());
        if last_look.as_ref().is_some_and(|look| !self.is_same(look)) {
            record.earlier_look = last_look;
        }
    }

    /// Returns the change that the user's decision is about: that of `commit`, or else the one that they have looked at
    /// since their last decision, or else the present one.
    pub fn change_in_mind(&self, commit: Option<&Oid>) -> Result<Change> {
        let record = reviews::load(&self.session.checkout.git_dir)?;
        let Some(commit) = commit else {
            let look = if record.is_decided { None } else { record.last_look };
            return Ok(look.unwrap_or_else(|| self.present.clone()));
        };
        let known = [Some(self.present.clone()), record.last_look, record.earlier_look];
        known
            .into_iter()
            .flatten()
            .find(|change| change.tip == *commit)
            .ok_or_else(|| self.changed())
    }

    /// Fails unless the present change is the one that the user has in mind.
    pub fn require_seen(&self, commit: Option<&Oid>) -> Result<()> {
        if self.is_same(&self.change_in_mind(commit)?) { Ok(()) } else { Err(self.changed()) }
    }

    fn changed(&self) -> Error {
        let name = &self.session.name;
        Error::usage(format!("{name} has changed since you looked at it"))
            .hint(format!("`git pcc review {name}` shows what is new"))
    }

    pub fn approve(&self) -> Result<()> {
        reviews::update(&self.session.checkout.git_dir, |record| {
            record.approved = Some(self.present.clone());
            record.last_look = Some(self.present.clone());
            record.earlier_look = None;
            record.is_decided = true;
        })
    }

    /// Records a request for changes, which takes back any approval.
    pub fn reject(&self) -> Result<()> {
        reviews::update(&self.session.checkout.git_dir, |record| {
            record.approved = None;
            record.last_look.get_or_insert_with(|| self.present.clone());
            record.earlier_look = None;
            record.is_decided = true;
        })
    }
}
