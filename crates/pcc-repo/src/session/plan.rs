//! Plans and makes a session of our own, or finds the one to continue: a branch, a worktree and a record.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::both;
use pcc_core::{Oid, SessionName};
use pcc_git::{Worktree, short_name};
use pcc_store::{CreatedBy, Lock, SessionMeta, SessionRecord, Store, UserDir, usage};

use super::pushed;
use crate::project::Project;
use crate::state::sessions::{self, Sessions};
use crate::transaction::intent::{Adding, CreateWorktree, Intent, IntentGuard};

const OUR_BRANCHES: &str = "refs/heads/pcc";

pub enum Naming {
    /// Continues the session of this name, if there is one.
    Exact(SessionName),
    /// Always a new session, numbered if the name is taken.
    Suggested(SessionName),
}

pub struct Plan {
    naming: Naming,
    /// Ours, as they were when it was made.
    branches: Vec<(String, Oid)>,
    pub start: Oid,
    /// Its full name, and its commit.
    pub target: Option<(String, Oid)>,
    /// Whether its local branch is yet to be made.
    pub is_new: bool,
    /// The full name of the remote's branch that it continues, if another clone began it.
    pub pushed_as: Option<String>,
    pub attempt_of: Option<SessionName>,
    /// Where a session that is continued first began, if that is known.
    base: Option<Oid>,
    /// The folder that it last had.
    folder: Option<PathBuf>,
    pub main_checkout: PathBuf,
    /// The folder that holds sessions' worktrees.
    pub root: PathBuf,
}

/// Changes nothing.
pub fn plan(project: &Project, naming: Naming, base: Option<&str>) -> Result<Plan> {
    let repo = &project.repo;
    let name = if let Naming::Exact(name) = &naming { Some(name) } else { None };
    let (branches, head) = both(|| repo.refs(OUR_BRANCHES), || repo.head());
    let branches = branches?;
    let head = head?;
    let tip_of = |name: &SessionName| {
        branches.iter().find(|(branch, _)| short_name(branch) == name.branch())
    };
    let existing = name.and_then(|name| Some((name, tip_of(name)?.1.clone())));
    let current = head.clone().and_then(|(commit, branch)| Some((branch?, commit)));
    let with_tip = |name: Option<String>| -> Result<_> {
        let tip = name.as_deref().map(|name| repo.resolve(name)).transpose()?;
        Ok(name.zip(tip.flatten()))
    };
    let base_branch = base.map(|base| repo.full_branch_name(base)).transpose()?.flatten();
    let mut pushed = None;
    if existing.is_none()
        && let Some(name) = name
    {
        refuse_if_on_another_branch(project, name)?;
        if base.is_none() || base_branch.is_some() {
            let target = current.as_ref().map(|(branch, _)| branch.as_str());
            pushed = pushed::find(project, name, base_branch.as_deref(), target)?;
        }
    }
    let (start, target, recorded) = match (&existing, base) {
        _ if let Some(pushed) = &pushed => (pushed.tip.clone(), current, None),
        (Some((name, _)), Some(_)) => return Err(base_cannot_apply(name)),
        (Some((name, tip)), None) => {
            let recorded = recorded(project, name)?;
            let target =
                recorded.as_ref().map_or(Ok(current), |record| with_tip(record.target.clone()))?;
            (
                tip.clone(),
                target.filter(|(target, _)| *target != format!("refs/heads/{}", name.branch())),
                recorded,
            )
        }
        (None, Some(base)) => {
            let start = repo.resolve(base_branch.as_deref().unwrap_or(base))?.ok_or_else(|| {
                Error::usage(format!("--base {base:?} is not a commit"))
                    .hint("give a branch, a tag or a commit id")
            })?;
            (start.clone(), base_branch.map(|branch| (branch, start)).or(current), None)
        }
        (None, None) => {
            let (start, _) = head.ok_or_else(|| {
                Error::environment("the current branch has no commits yet").hint(
                    "make a first commit, for example with `git commit --allow-empty -m Start`",
                )
            })?;
            (start, current, None)
        }
    };
    let (base, folder) = recorded.map(|record| (record.base, record.worktree)).unzip();
    let main_checkout = repo.main_checkout();
    let root = project.worktree_root()?;
    Ok(Plan {
        is_new: existing.is_none(),
        attempt_of: None,
        naming,
        branches,
        start,
        target,
        base: base.or(pushed.as_ref().and_then(|it| it.base.clone())),
        pushed_as: pushed.map(|it| it.branch),
        folder,
        main_checkout,
        root,
    })
}

/// A session keeps its name when its branch is renamed, or when another is checked out in it.
fn refuse_if_on_another_branch(project: &Project, name: &SessionName) -> Result<()> {
    if !Sessions::may_have(project, name) {
        return Ok(());
    }
    let roster = Sessions::load(project)?;
    let session = roster.named(name).filter(|it| it.is_ours() && it.checkout.is_present);
    let Some(branch) = session.and_then(|it| it.checkout.branch.as_ref()) else { return Ok(()) };
    let own = name.branch();
    Err(Error::usage(format!("the session {name} exists, and is on {branch} now, not on {own}"))
        .hint(format!("work in it with `git pcc start {name}`; for a sandbox, rename the branch back with `git branch -m {branch} {own}`, or choose another name and --base {branch}")))
}

/// When the first run began whose work is on a session's present branch, and not on an earlier one of that name.
fn first_run_on(project: &Project, name: &SessionName) -> Option<jiff::Timestamp> {
    let moves = project.repo.reflog_of(&format!("refs/heads/{}", name.branch()));
    let runs = Store::open_existing(&project.state).ok()??.runs_among(&[name]).ok()?;
    let delivered = |end: &Oid| moves.iter().any(|it| it.is_sandbox_run() && it.to == *end);
    runs.iter().find(|run| run.end_commit.as_ref().is_some_and(delivered)).map(|run| run.started_at)
}

/// From its worktree, or else from the database, which also knows those whose worktree has gone.
fn recorded(project: &Project, name: &SessionName) -> Result<Option<SessionRecord>> {
    let mut sessions = Sessions::load(project)?.all.into_iter();
    let found = sessions.find(|session| session.checkout.branch == Some(name.branch()));
    let from_worktree = found.and_then(|session| {
        let SessionMeta { target, base, .. } = session.meta?;
        let worktree = session.checkout.path;
        Some(SessionRecord {
            name: name.clone(),
            branch: name.branch(),
            worktree,
            target,
            base: base?,
        })
    });
    Ok(from_worktree.or_else(|| Store::open_existing(&project.state).ok()??.session(name).ok()?))
}

pub(crate) fn base_cannot_apply(name: &SessionName) -> Error {
    Error::usage(format!("the session {name} or its branch exists, so --base cannot apply"))
        .hint("leave out --base to continue it, or choose another name")
}

impl Plan {
    pub fn exact_name(&self) -> Option<&SessionName> {
        match &self.naming {
            Naming::Exact(name) => Some(name),
            Naming::Suggested(_) => None,
        }
    }

    /// The name of the session that this continues, if it is not a new one.
    pub fn continued(&self) -> Option<&SessionName> {
        self.exact_name().filter(|_| !self.is_new)
    }

    /// Settles the name. The lock must be held from here until [`Self::apply`] is done.
    pub fn name(&self, project: &Project, _: &Lock) -> Result<SessionName> {
        self.name_among(project, &project.repo.refs(OUR_BRANCHES)?)
    }

    /// The same, for a plan that was itself made under the lock.
    pub fn name_as_planned(&self, project: &Project, _: &Lock) -> Result<SessionName> {
        self.name_among(project, &self.branches)
    }

    fn name_among(&self, project: &Project, branches: &[(String, Oid)]) -> Result<SessionName> {
        let same_letters = |name: &SessionName| {
            let wanted = format!("refs/heads/{}", name.branch()).to_lowercase();
            branches.iter().find(|(branch, _)| branch.to_lowercase() == wanted)
        };
        let name = match &self.naming {
            Naming::Exact(name) => name,
            Naming::Suggested(name) => {
                let roster = Sessions::load(project)?;
                let is_free = |name: &SessionName| {
                    same_letters(name).is_none()
                        && roster.named(name).is_none()
                        && !self.root.join(name.as_str()).exists()
                };
                return Ok(name.and_alternatives().find(is_free).unwrap_or_else(|| name.clone()));
            }
        };
        match same_letters(name) {
            // On macOS the two would be one file.
            Some((branch, _)) if !branch.ends_with(name.as_str()) => {
                let other = branch.trim_start_matches("refs/heads/pcc/");
                Err(Error::usage(format!(
                    "the session {other} differs from {name} only in letter case"
                ))
                .hint(format!("continue it by the name {other}, or choose another name")))
            }
            found if found.map(|(_, tip)| tip) == (!self.is_new).then_some(&self.start) => {
                Ok(name.clone())
            }
            _ => Err(Error::environment(format!(
                "another command has just changed the session {name}"
            ))
            .hint("look at `git pcc status`, and try again")),
        }
    }

    /// Makes whatever is missing, but for the worktree's files. The caller ends what is under way once it has written those.
    pub fn apply(
        &self,
        project: &Project,
        name: SessionName,
        maker: CreatedBy,
        turn: &Lock,
    ) -> Result<(SessionRecord, Option<IntentGuard>)> {
        let is_sandboxed = maker == CreatedBy::Sandbox || self.starts_from_a_run(project, &name)?;
        let existing = if self.is_new { None } else { self.existing_worktree(project, &name)? };
        if let Some(worktree) = existing {
            return Ok((
                self.adopt(project, name, worktree, CreatedBy::Other, is_sandboxed)?,
                None,
            ));
        }
        let elsewhere = |error: Error| {
            let _ = fs::remove_dir(&self.root);
            error.hint(
                "choose another name, or another folder with `git config pcc.worktree.root DIR`",
            )
        };
        let folder = make_root(project, &self.root).map_err(elsewhere)?.join(name.as_str());
        let repo = &project.repo;
        let branch = name.branch();
        let making = Intent::Making(CreateWorktree {
            adding: Adding::at(repo, &folder),
            branch: self.is_new.then(|| (branch.clone(), self.start.clone())),
        });
        let underway = making.note(project)?;
        let make = || {
            if self.is_new {
                // The reflog is how a session that starts from this one finds out.
                let reason = match (&self.pushed_as, is_sandboxed) {
                    (Some(_), _) => "git-pcc: sandbox or other work from a remote",
                    (None, true) => "git-pcc: new session, sandboxed",
                    (None, false) => "git-pcc: new session",
                };
                repo.create_branch(&branch, &self.start, reason)?;
                let _ = fs::remove_dir_all(project.state.conversation_dir(&name));
            }
            repo.add_worktree(&folder, &branch).map_err(elsewhere)?;
            project.count(usage::Event::WorktreeMade);
            self.adopt(project, name, folder, maker, is_sandboxed)
        };
        match make() {
            Ok(record) => Ok((record, Some(underway))),
            Err(error) => underway.end(Err(error), |intent| intent.mend(project, turn)),
        }
    }

    fn adopt(
        &self,
        project: &Project,
        name: SessionName,
        worktree: PathBuf,
        maker_if_unknown: CreatedBy,
        is_sandboxed: bool,
    ) -> Result<SessionRecord> {
        let repo = &project.repo;
        let branch = name.branch();
        let target = self.target.clone().map(|(name, _)| name);
        let base = self.base.clone().unwrap_or(self.start.clone());
        let git_dir = repo.git_dir_of(&worktree)?;
        let footing = if self.pushed_as.is_some() {
            self.base.clone()
        } else {
            self.is_new.then(|| self.start.clone())
        };
        let unknown = || SessionMeta {
            name: name.clone(),
            created_by: maker_if_unknown,
            target: target.clone(),
            base: Some(base.clone()),
            created_at: jiff::Timestamp::now(),
            initialized_at: None,
            sandboxed: false,
            attempt_of: self.attempt_of.clone(),
            fork_points: Vec::from_iter(footing),
            first_run_at: if self.is_new { None } else { first_run_on(project, &name) },
            absences: Vec::new(),
            check_at_removal: None,
        };
        let origin = SessionMeta::replace(&git_dir, |known| {
            let origin = known.unwrap_or_else(unknown);
            SessionMeta { sandboxed: origin.sandboxed || is_sandboxed, ..origin }
        })?;
        if origin.sandboxed {
            repo.pin_commands(&worktree)?;
        }
        UserDir::remember_repository(repo.common_dir());
        Ok(SessionRecord { name, branch, worktree, target, base })
    }

    fn starts_from_a_run(&self, project: &Project, name: &SessionName) -> Result<bool> {
        let has_runs = |store: Option<Store>| store.map_or(Ok(false), |store| store.has_runs(name));
        match &self.target {
            // Nothing here can tell whether a sandbox wrote it in the other clone.
            _ if self.pushed_as.is_some() => Ok(true),
            _ if !self.is_new => {
                Ok(project.repo.has_received_sandbox_work(&format!("refs/heads/{}", name.branch()))
                    || Store::open_existing(&project.state).and_then(has_runs).unwrap_or(true))
            }
            Some((target, tip)) if *tip == self.start => {
                Ok(project.repo.has_received_sandbox_work(target))
            }
            _ => project.repo.is_only_on_run_refs(&self.start),
        }
    }

    fn existing_worktree(&self, project: &Project, name: &SessionName) -> Result<Option<PathBuf>> {
        let repo = &project.repo;
        let branch = name.branch();
        let usual = self.folder.clone().unwrap_or_else(|| self.root.join(name.as_str()));
        let is_the_users = |holder: &Worktree| {
            holder.is_main || repo.checkout() == Some(&holder.path) && holder.path != usual
        };
        if repo.is_branch_busy(&branch, None) {
            return Err(Error::environment(format!(
                "{branch} is in the middle of a rebase or a bisection"
            ))
            .hint("finish or abort that first"));
        }
        sessions::reconnect(project)?;
        match repo.worktree_of(&branch)? {
            Some(holder) if is_the_users(&holder) => Err(Error::environment(format!(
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

/// A new folder inside the checkout ignores itself, or `git add -A` would take worktrees for submodules.
fn make_root(project: &Project, root: &Path) -> Result<PathBuf> {
    let is_new = !root.exists();
    fs::create_dir_all(root).on_path("create", root)?;
    let real = root.canonicalize().on_path("find", root)?;
    if is_new && real.starts_with(project.repo.main_checkout()) {
        fs::write(root.join(".gitignore"), "*\n").on_path("write to", root)?;
    }
    Ok(real)
}

/// Takes back a session that was made a moment ago and has never been used.
pub fn discard(
    project: &Project,
    name: &SessionName,
    worktree: &Path,
    start: &Oid,
    _: &Lock,
) -> Result<()> {
    project.repo.remove_worktree(worktree)?;
    project.count(usage::Event::WorktreeCleaned);
    project.repo.delete_branch(&name.branch(), start)?;
    // Fails, as it should, while the folder holds other sessions.
    let _ = worktree.parent().map(fs::remove_dir);
    Ok(())
}
