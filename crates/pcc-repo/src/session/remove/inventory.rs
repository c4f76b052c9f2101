//! Finds all that a session holds, and what stands against removing it. It writes the objects of a snapshot, but does
//! not change the session.

use std::path::PathBuf;
use std::slice;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, lossy_path};
use pcc_git::{Branches, CapturedCheckout, Repo, short_name};
use pcc_store::WriteDetector;

use super::report::Obstacle;
use crate::oplog;
use crate::project::Project;
use crate::state::ahead_behind::{self, AheadBehind};
use crate::state::live_agents::LiveAgents;
use crate::state::runs::State;
use crate::state::sessions::{Session, Sessions};
use crate::state::tracked_branch;

/// How many paths or commits an obstacle lists.
const MAX_LISTED: usize = 100;

/// All that would go with a session if it were removed.
pub(crate) struct Inventory<'a> {
    pub(super) session: &'a Session,
    pub contents: CapturedCheckout,
    pub ahead_behind: AheadBehind,
    /// The commits that were made in the worktree and that no branch has.
    pub commits_on_no_branch: Vec<Oid>,
    pub obstacles: Vec<Obstacle>,
    pub deletes_branch: bool,
    /// Finds files that have been written since just before the snapshot, which may therefore lack them.
    pub(super) write_detector: WriteDetector,
}

/// Refuses a removal that even `--force` does not allow, because no snapshot of the session would be complete.
pub(crate) fn require_removable(
    project: &Project,
    sessions: &Sessions,
    agents: &LiveAgents,
    session: &Session,
) -> Result<()> {
    let name = &session.name;
    let path = &session.checkout.path;
    if session.checkout.is_main() {
        return Err(Error::environment(format!("{name} is the main checkout"))
            .hint("only linked worktrees can be removed; see `git pcc status`"));
    }
    // A folder that cannot be read looks missing, but may hold work. A file in its place holds none.
    if let Err(error) = path.join(".git").try_exists()
        && !path.is_file()
    {
        return Err(Error::environment(format!("cannot read {}: {error}", path.display()))
            .hint("correct that, and try again"));
    }
    if agents.is_busy(session) {
        return Err(Error::environment(format!("{name} has an agent or a run at work"))
            .hint(format!("end it first with `git pcc stop {name}`")));
    }
    if agents.unfinished_run(session).is_some_and(|run| run.state != State::Running) {
        return Err(Error::environment(format!(
            "the work of the last run of {name} has not been collected"
        ))
        .hint("run `git pcc cleanup` first"));
    }
    if !session.checkout.is_present {
        return Ok(());
    }

    let inner_session = sessions.all.iter().find(|other| {
        other.name != *name && other.checkout.is_present && other.checkout.path.starts_with(path)
    });
    if let Some(Session { name: inner, .. }) = inner_session {
        return Err(Error::environment(format!("the session {inner} lies inside {name}"))
            .hint(format!("remove or move {inner} first")));
    }
    if project.repo.common_dir().starts_with(path) {
        return Err(Error::environment(format!("the repository itself lies inside {name}"))
            .hint("move the repository out first"));
    }
    Ok(())
}

impl<'a> Inventory<'a> {
    /// Takes a snapshot of the session, and lists the obstacles to its removal.
    pub fn take(project: &Project, session: &'a Session) -> Result<Self> {
        let repo = session.repo(project);
        let checkout = &session.checkout;
        let write_detector = WriteDetector::begin(&project.state)?;
        let contents = oplog::capture_files(project, session).map_err(|error| {
            error
                .during(format_args!("cannot save {}, so it stays", session.name))
                .hint("correct that, and try again")
        })?;
        let branches = repo.branches()?;
        let ahead_behind =
            ahead_behind::for_sessions(project, &branches, slice::from_ref(session))?.remove(0);

        let mut obstacles = Vec::new();
        if !contents.dirty.is_empty() {
            let paths = list_paths(&contents.dirty);
            obstacles.push(Obstacle::Dirty { count: contents.dirty.len(), paths });
        }
        obstacles.extend(unmerged_obstacle(&repo, &branches, session, &ahead_behind)?);
        if let Some(operation) = checkout.operation_in_progress() {
            obstacles.push(Obstacle::InProgress { operation });
        }
        if let Some(reason) = checkout.lock_reason() {
            obstacles.push(Obstacle::Locked { reason });
        }
        let submodules = repo.unpushed_submodules(checkout);
        if !submodules.is_empty() {
            obstacles.push(Obstacle::SubmoduleCommits { submodules: list_paths(&submodules) });
        }

        Ok(Self {
            session,
            contents,
            ahead_behind,
            commits_on_no_branch: repo.commits_on_no_branch(checkout)?,
            obstacles,
            deletes_branch: session.own_branch().is_some(),
            write_detector,
        })
    }
}

/// Returns the obstacle that names the session's unmerged commits, if it has any of its own.
fn unmerged_obstacle(
    repo: &Repo,
    branches: &Branches,
    session: &Session,
    ahead_behind: &AheadBehind,
) -> Result<Option<Obstacle>> {
    let Some(tip) = tracked_branch::tip(branches, session) else { return Ok(None) };
    let target = ahead_behind.target.as_ref();
    if target.is_some() && ahead_behind.unmerged == 0 {
        return Ok(None);
    }
    let branch = session.checkout.branch.as_deref();
    let is_default_branch =
        branch.is_some() && branches.default.as_deref().map(short_name) == branch;
    if is_default_branch {
        return Ok(None);
    }

    // Commits that the session merely started from, or has only checked out, are not its work.
    let base = session.meta.as_ref().and_then(|meta| meta.base.as_ref());
    let may_belong_to_others = base == Some(tip) || branch.is_none() || target.is_none();
    if may_belong_to_others && repo.is_reachable_from_other_refs(tip, branch)? {
        return Ok(None);
    }

    let target_tip = target.and_then(|name| branches.tip(name)).cloned();
    Ok(Some(Obstacle::Unmerged {
        // The commits of a reverted landing may be ancestors of the target.
        count: repo.count_commits(tip, target_tip.as_slice())?.max(ahead_behind.unmerged),
        target: target.map(|name| short_name(name).to_owned()),
        commits: repo.commit_subjects(tip, target_tip.as_slice(), MAX_LISTED)?,
    }))
}

fn list_paths(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().take(MAX_LISTED).map(|path| lossy_path(path)).collect()
}
