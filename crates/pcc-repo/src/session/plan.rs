//! Plans and makes a session, or finds the one to continue. A session is a branch, a worktree and its metadata.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::process::run_both;
use pcc_core::{Oid, RefName, SessionName};
use pcc_git::{Worktree, short_name};
use pcc_store::{CreatedBy, SessionMeta, SessionRecord, Store, UserDir, usage};

use super::pushed::{self, PushedSession};
use crate::project::Project;
use crate::state::sessions::{self, Sessions};
use crate::transaction::Transaction;
use crate::transaction::intent::{CreateWorktree, Intent, IntentGuard, PendingWorktree};

const SESSION_BRANCHES: &str = "refs/heads/pcc";

/// How a session gets its name.
pub enum Naming {
    /// Continues the session of this name, if there is one.
    Exact(SessionName),
    /// Always makes a new session, and adds a number to the name if it is taken.
    Suggested(SessionName),
}

/// The session that a command is about to make or continue.
pub struct SessionPlan {
    naming: Naming,
    /// The full names and tips of all `pcc/` branches, as they were when the plan was made.
    branches: Vec<(String, Oid)>,
    /// The commit that the session's branch is at, or is to be made at.
    pub start: Oid,
    /// The full name and the tip of the branch that the work is meant for.
    pub target: Option<(RefName, Oid)>,
    /// Whether the session's local branch is yet to be made.
    pub is_new: bool,
    /// The full name of the remote's branch that the session continues, if another clone began it.
    pub pushed_as: Option<RefName>,
    /// The task at which this session is one of several attempts.
    pub attempt_of: Option<SessionName>,
    /// The commit at which a continued session first began, if that is known.
    base: Option<Oid>,
    /// The worktree that a continued session last had.
    last_worktree: Option<PathBuf>,
    pub main_checkout: PathBuf,
    /// The folder that holds sessions' worktrees.
    pub root: PathBuf,
}

/// The part of a [`SessionPlan`] that depends on whether the session is new, exists here, or exists on a remote.
struct StartingPoint {
    start: Oid,
    target: Option<(RefName, Oid)>,
    base: Option<Oid>,
    last_worktree: Option<PathBuf>,
}

/// Plans a session, and changes nothing. `base` is the value of `--base`.
pub fn plan(project: &Project, naming: Naming, base: Option<&str>) -> Result<SessionPlan> {
    let repo = &project.repo;
    let (branches, head) = run_both(|| repo.refs(SESSION_BRANCHES), || repo.head());
    let branches = branches?;
    let (head_commit, head_branch) = head?.unzip();
    let current_branch = head_branch.flatten().zip(head_commit.clone());
    let base_branch = match base {
        Some(base) => repo.full_branch_name(base)?,
        None => None,
    };

    let mut existing = None;
    let mut pushed = None;
    if let Naming::Exact(name) = &naming {
        if let Some((_, tip)) =
            branches.iter().find(|(branch, _)| short_name(branch) == name.branch().as_str())
        {
            existing = Some((name, tip));
        } else {
            refuse_if_on_another_branch(project, name)?;
            if base.is_none() || base_branch.is_some() {
                let target = current_branch.as_ref().map(|(branch, _)| branch);
                pushed = pushed::find(project, name, base_branch.as_ref(), target)?;
            }
        }
    }

    let is_new = existing.is_none();
    let StartingPoint { start, target, base, last_worktree } = if let Some(pushed) = &pushed {
        StartingPoint::of_pushed(pushed, current_branch)
    } else if let Some((name, tip)) = existing {
        if base.is_some() {
            return Err(base_cannot_apply(name));
        }
        StartingPoint::of_existing(project, name, tip, current_branch)?
    } else if let Some(base) = base {
        let start = repo.resolve(base_branch.as_deref().unwrap_or(base))?.ok_or_else(|| {
            Error::usage(format!("--base {base:?} is not a commit"))
                .hint("give a branch, a tag or a commit id")
        })?;
        let target = base_branch.map(|branch| (branch, start.clone())).or(current_branch);
        StartingPoint::new(start, target)
    } else {
        let start = head_commit.ok_or_else(|| {
            Error::environment("the current branch has no commits yet")
                .hint("make a first commit, for example with `git commit --allow-empty -m Start`")
        })?;
        StartingPoint::new(start, current_branch)
    };

    Ok(SessionPlan {
        naming,
        branches,
        start,
        target,
        is_new,
        pushed_as: pushed.map(|pushed| pushed.branch),
        attempt_of: None,
        base,
        last_worktree,
        main_checkout: repo.main_checkout(),
        root: project.worktree_root()?,
    })
}

impl StartingPoint {
    fn new(start: Oid, target: Option<(RefName, Oid)>) -> Self {
        Self { start, target, base: None, last_worktree: None }
    }

    fn of_pushed(pushed: &PushedSession, current_branch: Option<(RefName, Oid)>) -> Self {
        Self { base: pushed.base.clone(), ..Self::new(pushed.tip.clone(), current_branch) }
    }

    /// A session whose branch exists keeps its recorded target. With no record, it gets the current branch.
    fn of_existing(
        project: &Project,
        name: &SessionName,
        tip: &Oid,
        current_branch: Option<(RefName, Oid)>,
    ) -> Result<Self> {
        let record = find_record(project, name)?;
        let target = match &record {
            Some(SessionRecord { target: Some(target), .. }) => {
                project.repo.resolve(target)?.map(|tip| (target.clone(), tip))
            }
            Some(_) => None,
            None => current_branch,
        };
        let own_ref = name.branch().to_ref();
        Ok(Self {
            start: tip.clone(),
            target: target.filter(|(target, _)| *target != own_ref),
            base: record.as_ref().map(|record| record.base.clone()),
            last_worktree: record.map(|record| record.worktree),
        })
    }
}

/// Fails if the session exists without its own branch. A session keeps its name when its branch is renamed, or when
/// another is checked out in it.
fn refuse_if_on_another_branch(project: &Project, name: &SessionName) -> Result<()> {
    if !Sessions::may_have_name(project, name) {
        return Ok(());
    }
    let sessions = Sessions::load(project)?;
    let session = sessions
        .named(name)
        .filter(|session| session.was_created_by_git_pcc() && session.checkout.is_present);
    let Some(branch) = session.and_then(|session| session.checkout.branch.as_ref()) else {
        return Ok(());
    };
    let own = name.branch();
    Err(Error::usage(format!("the session {name} exists, and is on {branch} now, not on {own}"))
        .hint(format!("work in it with `git pcc start {name}`; for a sandbox, rename the branch back with `git branch -m {branch} {own}`, or choose another name and --base {branch}")))
}

/// Returns when the first run began whose work is on a session's present branch, and not on an earlier branch of
/// that name.
fn first_run_time(project: &Project, name: &SessionName) -> Option<jiff::Timestamp> {
    let reflog = project.repo.reflog_of(&name.branch().to_ref());
    let runs = Store::open_existing(&project.state).ok()??.runs_of_sessions(&[name]).ok()?;
    let was_delivered =
        |end: &Oid| reflog.iter().any(|entry| entry.is_sandbox_run() && entry.to == *end);
    runs.iter()
        .find(|run| run.end_commit.as_ref().is_some_and(was_delivered))
        .map(|run| run.started_at)
}

/// Returns a session's record from its worktree, or else from the database, which also knows the sessions whose
/// worktree is gone.
fn find_record(project: &Project, name: &SessionName) -> Result<Option<SessionRecord>> {
    let mut sessions = Sessions::load(project)?.all.into_iter();
    if let Some(session) = sessions.find(|session| session.checkout.branch == Some(name.branch()))
        && let Some(SessionMeta { target, base: Some(base), .. }) = session.meta
    {
        return Ok(Some(SessionRecord {
            name: name.clone(),
            branch: name.branch(),
            worktree: session.checkout.path,
            target,
            base,
        }));
    }
    // A session can be continued even if the database is damaged.
    let Ok(Some(store)) = Store::open_existing(&project.state) else { return Ok(None) };
    Ok(store.session(name).or_log("cannot read the session's record").flatten())
}

pub(crate) fn base_cannot_apply(name: &SessionName) -> Error {
    Error::usage(format!("the session {name} or its branch exists, so --base cannot apply"))
        .hint("leave out --base to continue it, or choose another name")
}

impl SessionPlan {
    pub fn exact_name(&self) -> Option<&SessionName> {
        match &self.naming {
            Naming::Exact(name) => Some(name),
            Naming::Suggested(_) => None,
        }
    }

    /// Returns the name of the session that this continues, or `None` if it makes a new one.
    pub fn continued(&self) -> Option<&SessionName> {
        if self.is_new { None } else { self.exact_name() }
    }

    /// Chooses the final name, and checks that no other command has changed the session since the plan was made.
    /// The lock must be held from here until [`Self::apply`] is done.
    pub fn choose_name(&self, project: &Project, _: &Transaction) -> Result<SessionName> {
        self.name_among(project, &project.repo.refs(SESSION_BRANCHES)?)
    }

    /// Does the same as [`Self::choose_name`] without reading the branches again, for a plan that was made in this
    /// transaction.
    pub fn choose_name_in_same_transaction(
        &self,
        project: &Project,
        _: &Transaction,
    ) -> Result<SessionName> {
        self.name_among(project, &self.branches)
    }

    fn name_among(&self, project: &Project, branches: &[(String, Oid)]) -> Result<SessionName> {
        let find_ignoring_case = |name: &SessionName| {
            let wanted = name.branch().to_ref().to_lowercase();
            branches.iter().find(|(branch, _)| branch.to_lowercase() == wanted)
        };
        let name = match &self.naming {
            Naming::Exact(name) => name,
            Naming::Suggested(name) => {
                let sessions = Sessions::load(project)?;
                let is_free = |name: &SessionName| {
                    find_ignoring_case(name).is_none()
                        && sessions.named(name).is_none()
                        && !self.root.join(name.as_str()).exists()
                };
                return Ok(name.and_alternatives().find(is_free).unwrap_or_else(|| name.clone()));
            }
        };

        let found = find_ignoring_case(name);
        // On macOS, the refs of two names that differ only in case would be one file.
        if let Some((branch, _)) = found
            && !branch.ends_with(name.as_str())
        {
            let other = short_name(branch).trim_start_matches("pcc/");
            let message = format!("the session {other} differs from {name} only in letter case");
            return Err(Error::usage(message)
                .hint(format!("continue it by the name {other}, or choose another name")));
        }
        let planned_tip = if self.is_new { None } else { Some(&self.start) };
        if found.map(|(_, tip)| tip) != planned_tip {
            let message = format!("another command has just changed the session {name}");
            return Err(Error::environment(message).hint("look at `git pcc status`, and try again"));
        }
        Ok(name.clone())
    }

    /// Makes whichever of the branch, the worktree and the metadata are missing, but does not check out the files.
    ///
    /// If it makes a worktree, it also returns the guard of its intent. The caller ends that once it has checked
    /// out the files.
    pub fn apply(
        &self,
        project: &Project,
        name: SessionName,
        created_by: CreatedBy,
        transaction: &Transaction,
    ) -> Result<(SessionRecord, Option<IntentGuard>)> {
        let is_sandboxed =
            created_by == CreatedBy::Sandbox || self.starts_from_sandbox_work(project, &name)?;
        let existing = if self.is_new { None } else { self.existing_worktree(project, &name)? };
        if let Some(worktree) = existing {
            let record =
                self.write_meta(transaction, name, worktree, CreatedBy::Other, is_sandboxed)?;
            return Ok((record, None));
        }
        let suggest_other_folder = |error: Error| {
            remove_root_if_empty(&self.root);
            error.hint(
                "choose another name, or another folder with `git config pcc.worktree.root DIR`",
            )
        };
        let folder = create_worktree_root(project, &self.root)
            .map_err(suggest_other_folder)?
            .join(name.as_str());
        let repo = &project.repo;
        let branch = name.branch();
        let intent = Intent::CreateWorktree(CreateWorktree {
            worktree: PendingWorktree::at(repo, &folder),
            branch: if self.is_new { Some((branch.clone(), self.start.clone())) } else { None },
        });
        let intent_guard = transaction.write_intent(intent)?;
        let make = || {
            if self.is_new {
                // A session that starts from this one learns from the reflog whether a sandbox wrote its commits.
                let reason = match (&self.pushed_as, is_sandboxed) {
                    (Some(_), _) => "git-pcc: sandbox or other work from a remote",
                    (None, true) => "git-pcc: new session, sandboxed",
                    (None, false) => "git-pcc: new session",
                };
                transaction.create_branch(&branch, &self.start, reason)?;
                remove_old_conversation(project, &name);
            }
            transaction.add_worktree(repo, &folder, &branch).map_err(suggest_other_folder)?;
            project.record_usage(usage::Event::WorktreeMade);
            self.write_meta(transaction, name, folder, created_by, is_sandboxed)
        };
        match make() {
            Ok(record) => Ok((record, Some(intent_guard))),
            Err(error) => intent_guard.finish(Err(error), |intent| intent.recover(transaction)),
        }
    }

    /// Gives a worktree its session metadata, unless it has some already. Once a session is marked as sandboxed, it
    /// stays so.
    fn write_meta(
        &self,
        transaction: &Transaction,
        name: SessionName,
        worktree: PathBuf,
        created_by_if_unknown: CreatedBy,
        is_sandboxed: bool,
    ) -> Result<SessionRecord> {
        let project = transaction.project();
        let repo = &project.repo;
        let branch = name.branch();
        let target = self.target.clone().map(|(name, _)| name);
        let base = self.base.clone().unwrap_or(self.start.clone());
        let git_dir = repo.git_dir_of(&worktree)?;
        let fork_point = if self.pushed_as.is_some() {
            self.base.clone()
        } else if self.is_new {
            Some(self.start.clone())
        } else {
            None
        };

        let new_meta = || SessionMeta {
            closes_issue: None,
            name: name.clone(),
            created_by: created_by_if_unknown,
            target: target.clone(),
            base: Some(base.clone()),
            created_at: project.now(),
            initialized_at: None,
            sandboxed: false,
            attempt_of: self.attempt_of.clone(),
            fork_points: fork_point.into_iter().collect(),
            first_run_at: if self.is_new { None } else { first_run_time(project, &name) },
            absences: Vec::new(),
            check_at_removal: None,
        };
        let meta = transaction.replace_session(&git_dir, |known| {
            let meta = known.unwrap_or_else(new_meta);
            SessionMeta { sandboxed: meta.sandboxed || is_sandboxed, ..meta }
        })?;
        if meta.sandboxed {
            repo.pin_commands(&worktree)?;
        }
        UserDir::remember_repository(repo.common_dir());
        Ok(SessionRecord { name, branch, worktree, target, base })
    }

    /// Whether a sandbox may have written some of the commits that the session starts from.
    fn starts_from_sandbox_work(&self, project: &Project, name: &SessionName) -> Result<bool> {
        let repo = &project.repo;
        if self.pushed_as.is_some() {
            // Nothing here can tell whether a sandbox wrote the branch in the other clone.
            return Ok(true);
        }
        if !self.is_new {
            return Ok(repo.has_received_sandbox_work(&name.branch().to_ref())
                || may_have_runs(project, name));
        }
        match &self.target {
            Some((target, tip)) if *tip == self.start => Ok(repo.has_received_sandbox_work(target)),
            _ => repo.is_only_on_run_refs(&self.start),
        }
    }

    /// Returns the worktree that has the session's branch checked out, if any. It fails if that cannot be used.
    fn existing_worktree(&self, project: &Project, name: &SessionName) -> Result<Option<PathBuf>> {
        let repo = &project.repo;
        let branch = name.branch();
        let usual_path =
            self.last_worktree.clone().unwrap_or_else(|| self.root.join(name.as_str()));
        let is_users_checkout = |holder: &Worktree| {
            holder.is_main || repo.checkout() == Some(&holder.path) && holder.path != usual_path
        };
        if repo.is_branch_busy(&branch, None) {
            return Err(Error::environment(format!(
                "{branch} is in the middle of a rebase or a bisection"
            ))
            .hint("finish or abort that first"));
        }
        sessions::repair_moved_worktrees(project)?;
        match repo.worktree_of(&branch)? {
            Some(holder) if is_users_checkout(&holder) => Err(Error::environment(format!(
                "{branch} is checked out in {}, which is yours",
                holder.path.display()
            ))
            .hint("switch that checkout to another branch, or choose another name")),
            Some(holder) => match repo.check_worktree(&holder.path) {
                Ok(()) => Ok(Some(holder.path)),
                Err(error) => Err(error.during(format_args!("cannot continue {name}"))),
            },
            None => Ok(None),
        }
    }
}

/// Whether the database has a run of the session, or cannot be read.
fn may_have_runs(project: &Project, name: &SessionName) -> bool {
    match Store::open_existing(&project.state) {
        Ok(Some(store)) => store.has_runs(name).unwrap_or(true),
        Ok(None) => false,
        Err(_) => true,
    }
}

/// Deletes the conversation that an earlier session of this name left, so that the new one does not resume it.
fn remove_old_conversation(project: &Project, name: &SessionName) {
    let dir = project.state.conversation_dir(name);
    if dir.exists() {
        fs::remove_dir_all(&dir).or_log(format_args!("cannot remove {}", dir.display()));
    }
}

/// Removes the folder for worktrees. This fails, as it should, while the folder holds other sessions.
fn remove_root_if_empty(root: &Path) {
    fs::remove_dir(root).or_trace("the folder for worktrees stays");
}

/// Creates the folder for worktrees, and returns its real path. A new folder inside the checkout gets a
/// `.gitignore` for all that it holds, or `git add -A` would take the worktrees for submodules.
fn create_worktree_root(project: &Project, root: &Path) -> Result<PathBuf> {
    let is_new = !root.exists();
    fs::create_dir_all(root).on_path("create", root)?;
    let real = root.canonicalize().on_path("find", root)?;
    if is_new && real.starts_with(project.repo.main_checkout()) {
        fs::write(root.join(".gitignore"), "*\n").on_path("write to", root)?;
    }
    Ok(real)
}

/// Deletes the worktree and the branch of a session that was made a moment ago and has never been used.
pub fn discard(
    project: &Project,
    name: &SessionName,
    worktree: &Path,
    start: &Oid,
    transaction: &Transaction,
) -> Result<()> {
    transaction.delete_unused_worktree(worktree)?;
    project.record_usage(usage::Event::WorktreeCleaned);
    transaction.delete_branch(&name.branch(), start)?;
    if let Some(root) = worktree.parent() {
        remove_root_if_empty(root);
    }
    Ok(())
}
