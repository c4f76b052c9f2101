//! Finds or makes the session that a run works for: a branch, a worktree and a record.

use std::fs;
use std::path::{Path, PathBuf};

use super::Project;
use crate::config;
use crate::error::{Context, Error, Result};
use crate::git::Worktree;
use crate::model::{Oid, SessionName};
use crate::store::{Lock, Session, Store};

pub enum Naming {
    /// Continues the session of this name, if there is one.
    Exact(SessionName),
    /// Always a new session, numbered if the name is taken.
    Suggested(SessionName),
}

pub struct Plan {
    naming: Naming,
    pub start: Oid,
    /// Its full name, and its commit.
    pub target: Option<(String, Oid)>,
    pub is_new: bool,
    pub main_checkout: PathBuf,
    /// The folder that holds sessions' worktrees.
    pub root: PathBuf,
}

/// Changes nothing.
pub fn plan(project: &Project, naming: Naming, base: Option<&str>) -> Result<Plan> {
    let repo = &project.repo;
    let existing = match &naming {
        Naming::Exact(name) => repo.branch_tip(&name.branch())?.map(|tip| (name, tip)),
        Naming::Suggested(_) => None,
    };
    let (start, recorded) = match (&existing, base) {
        (Some((name, _)), Some(_)) => {
            return Err(Error::usage(format!("the session {name} exists, so --base cannot apply"))
                .hint("leave out --base to continue it, or choose another name"));
        }
        (Some((name, tip)), None) => {
            let store = Store::open_existing(&project.state)?;
            (
                tip.clone(),
                store
                    .map(|store| store.session(name))
                    .transpose()?
                    .flatten()
                    .map(|session| session.target),
            )
        }
        (None, base) => (start_commit(project, base)?, None),
    };
    let mut target = match recorded {
        Some(target) => target,
        None => repo.branch_named(base.unwrap_or("HEAD"))?,
    };
    if target.is_none() && base.is_some() {
        target = repo.branch_named("HEAD")?;
    }
    target.take_if(|target| {
        existing
            .as_ref()
            .is_some_and(|(name, _)| *target == format!("refs/heads/{}", name.branch()))
    });
    let target = match target {
        Some(name) => repo.resolve(&name)?.map(|id| (name, id)),
        None => None,
    };
    let main_checkout = repo.main_checkout();
    let root = worktree_root(project, &main_checkout)?;
    Ok(Plan { is_new: existing.is_none(), naming, start, target, main_checkout, root })
}

fn start_commit(project: &Project, base: Option<&str>) -> Result<Oid> {
    project.repo.resolve(base.unwrap_or("HEAD"))?.ok_or_else(|| match base {
        Some(base) => Error::usage(format!("--base {base:?} is not a commit"))
            .hint("give a branch, a tag or a commit id"),
        None => Error::environment("the current branch has no commits yet")
            .hint("make a first commit, for example with `git commit --allow-empty -m Start`"),
    })
}

/// Beside the main checkout, so that no tool that searches the repository finds the copies.
fn worktree_root(project: &Project, main: &Path) -> Result<PathBuf> {
    if let Some(root) = project.settings.get(None, config::WORKTREE_ROOT, config::path)? {
        return Ok(main.join(root));
    }
    let is_bare_name = main.extension().is_some_and(|ending| ending == "git");
    Ok(if is_bare_name { main.with_extension("pcc") } else { main.with_added_extension("pcc") })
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
        let branches = project.repo.refs("refs/heads/pcc")?;
        let same_letters = |name: &SessionName| {
            let wanted = format!("refs/heads/{}", name.branch()).to_lowercase();
            branches.iter().find(|(branch, _)| branch.to_lowercase() == wanted)
        };
        let name = match &self.naming {
            Naming::Exact(name) => name,
            Naming::Suggested(name) => {
                let is_free = |name: &SessionName| {
                    same_letters(name).is_none() && !self.root.join(name.as_str()).exists()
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
                .hint(format!("continue it with --name {other}, or choose another name")))
            }
            found if found.map(|(_, tip)| tip) == (!self.is_new).then_some(&self.start) => {
                Ok(name.clone())
            }
            _ => Err(Error::environment(format!(
                "another command has just changed the session {name}"
            ))
            .hint("look at `git pcc sandbox list`, and try again")),
        }
    }

    /// Makes whatever is missing, but for the worktree's files.
    pub fn apply(
        &self,
        project: &Project,
        store: &Store,
        name: SessionName,
        _: &Lock,
    ) -> Result<Session> {
        let (repo, branch) = (&project.repo, name.branch());
        let record = store.session(&name)?.filter(|_| !self.is_new);
        let worktree = if self.is_new {
            repo.move_branch(&branch, None, &self.start, "git-pcc: new session")?;
            let _ = fs::remove_dir_all(project.state.conversation_dir(&name));
            self.add_worktree(project, &name)
                .inspect_err(|_| drop(repo.delete_branch(&branch, &self.start)))?
        } else {
            self.existing_worktree(project, &name, record.as_ref())?
        };
        let base = record.map_or(self.start.clone(), |record| record.base);
        let session = Session {
            name,
            branch,
            worktree,
            target: self.target.clone().map(|(name, _)| name),
            base,
        };
        store.save_session(&session).map(|()| session)
    }

    fn add_worktree(&self, project: &Project, name: &SessionName) -> Result<PathBuf> {
        let add = || {
            fs::create_dir_all(&self.root).on_path("create", &self.root)?;
            let path = self.root.canonicalize().on_path("find", &self.root)?.join(name.as_str());
            project.repo.add_worktree(&path, &name.branch()).map(|()| path)
        };
        add().map_err(|error| {
            let _ = fs::remove_dir(&self.root);
            error.hint(
                "choose another name, or another folder with `git config pcc.worktree.root DIR`",
            )
        })
    }

    fn existing_worktree(
        &self,
        project: &Project,
        name: &SessionName,
        record: Option<&Session>,
    ) -> Result<PathBuf> {
        let (repo, branch) = (&project.repo, name.branch());
        let usual = record.map_or(self.root.join(name.as_str()), |record| record.worktree.clone());
        let is_the_users = |holder: &Worktree| {
            holder.is_main || repo.checkout() == Some(&holder.path) && holder.path != usual
        };
        if repo.is_busy(&branch, None) {
            return Err(Error::environment(format!(
                "{branch} is in the middle of a rebase or a bisection"
            ))
            .hint("finish or abort that first"));
        }
        repo.reconnect(&usual);
        repo.reconnect(&self.root.join(name.as_str()));
        match repo.worktree_of(&branch)? {
            Some(holder) if is_the_users(&holder) => Err(Error::environment(format!(
                "{branch} is checked out in {}, which is yours",
                holder.path.display()
            ))
            .hint("switch that checkout to another branch, or choose another name")),
            Some(holder) => match repo.check_worktree(&holder.path) {
                Ok(()) => Ok(holder.path),
                Err(error) => Err(error.during(format_args!("cannot continue {name}"))),
            },
            None => self.add_worktree(project, name),
        }
    }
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
    project.repo.delete_branch(&name.branch(), start)?;
    // Fails, as it should, while the folder holds other sessions.
    let _ = worktree.parent().map(fs::remove_dir);
    Store::open(&project.state)?.delete_session(name)
}
