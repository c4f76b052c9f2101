//! Where each session's commits stand against the branch that they are meant for.

use super::Project;
use super::roster::Session;
use crate::error::Result;
use crate::git::Branches;
use crate::model::Oid;
use crate::store::Store;

#[derive(Default)]
pub struct Standing {
    /// Its full name.
    pub target: Option<String>,
    pub ahead: usize,
    pub behind: usize,
    /// Commits that are neither on the target nor on its local or remote counterpart.
    pub unmerged: usize,
    /// It made commits, and all of them have been merged. A new branch has merged nothing.
    pub is_merged: bool,
}

/// The full name of the branch that a session's work is meant for.
pub fn target(project: &Project, branches: &Branches, session: &Session) -> Option<String> {
    let from_database = || {
        session.own_branch().filter(|_| !session.is_ours())?;
        Store::open_existing(&project.state).ok()??.session(&session.name).ok()??.target
    };
    let recorded =
        session.origin.as_ref().and_then(|origin| origin.target.clone()).or_else(from_database);
    let wanted =
        recorded.filter(|name| branches.tip(name).is_some()).or(branches.default.clone())?;
    if is_on(session, &wanted) { branches.counterpart(&wanted) } else { Some(wanted) }
}

fn is_on(session: &Session, branch: &str) -> bool {
    session.checkout.branch.is_some()
        && branch.strip_prefix("refs/heads/") == session.checkout.branch.as_deref()
}

/// During a rebase HEAD is anywhere, and the branch still has the work.
pub fn tip<'a>(branches: &'a Branches, session: &'a Session) -> Option<&'a Oid> {
    let of_branch = session.checkout.branch.as_ref().and_then(|branch| branches.local_tip(branch));
    of_branch.or(session.checkout.head.as_ref())
}

/// In the sessions' order.
pub fn of(project: &Project, branches: &Branches, sessions: &[Session]) -> Result<Vec<Standing>> {
    let with_counterpart = |session| {
        let target = target(project, branches, session);
        let counterpart = target.as_ref().and_then(|name| branches.counterpart(name));
        let is_the_trunk = counterpart.as_ref().is_some_and(|name| is_on(session, name));
        let names = target.iter().chain(counterpart.iter().filter(|_| !is_the_trunk));
        (Vec::from_iter(names.filter_map(|name| branches.tip(name))), target, is_the_trunk)
    };
    let targets: Vec<(Vec<&Oid>, Option<String>, bool)> =
        sessions.iter().map(with_counterpart).collect();
    let tips = sessions.iter().filter_map(|session| tip(branches, session));
    let graph = project
        .repo
        .graph(tips.chain(targets.iter().flat_map(|(tips, ..)| tips.iter().copied())))?;
    let standing = |(session, (goals, target, is_the_trunk)): (&Session, (Vec<&Oid>, _, bool))| {
        let Some((tip, goal)) = tip(branches, session).zip(goals.first()) else {
            return Standing { target, ..Standing::default() };
        };
        let unmerged = graph.only_in(tip, &goals);
        let base = session.origin.as_ref().and_then(|origin| origin.base.as_ref());
        let has_work = || {
            base != Some(tip)
                && project.repo.has_committed(&session.checkout).unwrap_or(base.is_some())
        };
        Standing {
            target,
            ahead: graph.only_in(tip, &[goal]),
            behind: graph.only_in(goal, &[tip]),
            unmerged,
            is_merged: unmerged == 0 && !is_the_trunk && has_work(),
        }
    };
    Ok(sessions.iter().zip(targets).map(standing).collect())
}
