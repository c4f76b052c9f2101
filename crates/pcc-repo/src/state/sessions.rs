//! Lists the sessions of a repository. Every checkout that git knows of is one, and has a name of its own.

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{BranchName, SessionName, spelling};
use pcc_git::{Checkout, Repo};
use pcc_store::{CreatedBy, SessionMeta, session_meta};

use crate::project::Project;

/// A checkout, with the name by which commands know it.
#[derive(Clone)]
pub struct Session {
    pub name: SessionName,
    pub checkout: Checkout,
    /// What git-pcc has stored about it. The main checkout has none, and another worktree may have none.
    pub meta: Option<SessionMeta>,
}

impl Session {
    /// Whether git-pcc is known to have made it.
    pub fn was_created_by_git_pcc(&self) -> bool {
        self.meta.as_ref().is_some_and(|meta| meta.created_by != CreatedBy::Other)
    }

    /// Returns its branch, if that is the one that git-pcc named for it.
    pub fn own_branch(&self) -> Option<&BranchName> {
        self.checkout.branch.as_ref().filter(|branch| **branch == self.name.branch())
    }

    /// Whether a sandbox may have written its files. Without metadata, any linked worktree on a `pcc/` branch counts.
    pub fn is_sandboxed(&self) -> bool {
        if let Some(meta) = &self.meta {
            return meta.sandboxed;
        }
        let is_on_our_branch =
            self.checkout.branch.as_ref().is_some_and(BranchName::is_session_branch);
        is_on_our_branch && !self.checkout.is_main()
    }

    /// Returns the task that it is one of several attempts at.
    pub fn attempt_of(&self) -> Option<&SessionName> {
        self.meta.as_ref()?.attempt_of.as_ref()
    }

    /// Returns the number of the issue that its work closes.
    pub fn closes_issue(&self) -> Option<u64> {
        self.meta.as_ref()?.closes_issue
    }

    /// Returns the repository with which to run git in it, which distrusts its files if a sandbox may have written them.
    pub fn repo(&self, project: &Project) -> Repo {
        project.repo.for_worktree(self.is_sandboxed())
    }

    /// Returns when its worktree was created. That is unknown for the main checkout.
    pub fn created_at(&self) -> Option<Timestamp> {
        let recorded = self.meta.as_ref().map(|meta| meta.created_at);
        recorded.or_else(|| session_meta::worktree_added_at(&self.checkout.git_dir))
    }

    /// Returns when its work began, which may have been in an earlier worktree for its branch.
    pub fn began_at(&self) -> Option<Timestamp> {
        self.meta.as_ref().and_then(|meta| meta.first_run_at).or_else(|| self.created_at())
    }

    /// Whether the command was given in this session.
    pub fn is_current(&self, project: &Project) -> bool {
        project.repo.checkout() == Some(&self.checkout.path)
    }

    /// Whether its folder is there, and its files have been checked out.
    pub fn has_files(&self) -> bool {
        self.checkout.is_present && !self.checkout.is_unpopulated()
    }

    /// Checks out its files, if git-pcc has made it without them. That is so while a task has its first run.
    pub fn check_out_files(&self, project: &Project) -> Result<()> {
        if self.was_created_by_git_pcc() && self.checkout.is_unpopulated() {
            self.repo(project).populate(&self.checkout.path)?;
        }
        Ok(())
    }

    /// Fails if another git command has locked its index.
    pub fn require_unlocked_index(&self) -> Result<()> {
        let lock = self.checkout.git_dir.join("index.lock");
        if lock.exists() {
            return Err(Error::environment(format!("another git is at work in {}", self.name))
                .hint(format!("try again; if none is, remove {}", lock.display())));
        }
        Ok(())
    }

    /// Fails, with the reason, if its folder is missing or is no longer a worktree.
    pub fn require_folder(&self, project: &Project) -> Result<()> {
        if self.checkout.is_present {
            return Ok(());
        }
        let Err(error) = project.repo.check_worktree(&self.checkout.path) else { return Ok(()) };
        let name = &self.name;
        let error = error.during(name);
        if self.checkout.path.exists() {
            return Err(error);
        }
        let command = if self.was_created_by_git_pcc() {
            "cleanup".to_owned()
        } else {
            format!("remove {name}")
        };
        Err(error.hint(format!(
            "if you moved it, run `git pcc status` inside it; if you deleted it, run `git pcc {command}`, which keeps unmerged commits"
        )))
    }
}

/// All sessions of a repository: the main checkout first, and then the others by name.
#[derive(Clone)]
pub struct Sessions {
    pub all: Vec<Session>,
}

impl Sessions {
    /// Lists the sessions, after repairing the links of worktrees that have been moved.
    pub fn load(project: &Project) -> Result<Self> {
        let mut checkouts = project.repo.checkouts()?;
        if checkouts.iter().any(|checkout| !checkout.is_present) {
            // Where the repair fails, as in a read-only folder, the worktrees are shown as missing.
            let was_any_moved =
                repair_moved_worktrees(project).or_trace("cannot repair moved worktrees");
            if was_any_moved == Some(true) {
                checkouts = project.repo.checkouts()?;
            }
        }

        let mut sessions: Vec<Session> =
            checkouts.into_iter().map(|checkout| with_preferred_name(project, checkout)).collect();
        make_names_unique(&mut sessions);
        sessions.sort_by_cached_key(|session| (!session.checkout.is_main(), session.name.clone()));
        Ok(Self { all: sessions })
    }

    /// Whether a session that is not on a `pcc/` branch might have this name. It starts no git, so it is much quicker
    /// than [`Self::load`].
    pub fn may_have_name(project: &Project, name: &SessionName) -> bool {
        // A session whose preferred name is taken gets a suffix such as `-2`.
        let may_come_from = |preferred: &SessionName| {
            let suffix = name.as_str().strip_prefix(preferred.as_str());
            suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('-'))
        };
        for git_dir in project.repo.linked_git_dirs() {
            let preferred = match SessionMeta::load(&git_dir, project.state.clock()) {
                Some(meta) => meta.name,
                None => SessionName::from_folder(
                    &git_dir.file_name().unwrap_or_default().to_string_lossy(),
                ),
            };
            if may_come_from(&preferred) {
                return true;
            }
        }
        may_come_from(&SessionName::from_folder("main"))
    }

    pub fn named(&self, name: &SessionName) -> Option<&Session> {
        self.all.iter().find(|session| session.name == *name)
    }

    /// Returns the session that has a local branch checked out.
    pub fn on_branch(&self, branch: &BranchName) -> Option<&Session> {
        self.all.iter().find(|session| session.checkout.branch.as_deref() == Some(branch))
    }

    /// Returns the sessions that are attempts at a task.
    pub fn attempts_of(&self, task: &str) -> Vec<&Session> {
        self.all
            .iter()
            .filter(|session| session.attempt_of().map(SessionName::as_str) == Some(task))
            .collect()
    }

    /// Returns the session of a name, or else the attempts at the task of that name.
    pub fn find_or_attempts(&self, project: &Project, wanted: &str) -> Result<Vec<&Session>> {
        let attempts = self.attempts_of(wanted);
        if !attempts.is_empty() && self.lookup(project, wanted).is_none() {
            return Ok(attempts);
        }
        Ok(vec![self.find(project, Some(wanted))?])
    }

    /// Returns the session that had a worktree's id at some moment, if it still exists.
    pub fn with_worktree_id(&self, id: &str, at: Timestamp) -> Option<&Session> {
        self.all.iter().find(|session| {
            session.checkout.id == id && session.created_at().is_none_or(|created| created <= at)
        })
    }

    /// Returns the session in which the command was given.
    pub fn current(&self, project: &Project) -> Option<&Session> {
        self.all.iter().find(|session| session.is_current(project))
    }

    /// Looks a session up by its name, or else by its branch, or else by its folder's path or name.
    pub fn lookup(&self, project: &Project, wanted: &str) -> Option<&Session> {
        let by_name = || self.all.iter().find(|session| session.name.as_str() == wanted);
        let by_path = |path: &Path| self.all.iter().find(|session| session.checkout.path == path);
        let by_folder_name = || {
            self.all.iter().find(|Session { checkout, .. }| {
                !checkout.is_main() && checkout.path.file_name() == Some(wanted.as_ref())
            })
        };
        let by_resolved_path = || {
            // An empty path would resolve to the current folder.
            if wanted.is_empty() {
                return None;
            }
            by_path(&project.find_file(Path::new(wanted)).canonicalize().ok()?)
        };
        by_name()
            .or_else(|| self.on_branch(&BranchName::from_short(wanted)))
            .or_else(|| by_path(Path::new(wanted)))
            .or_else(by_folder_name)
            .or_else(by_resolved_path)
    }

    /// Returns the session that [`Self::lookup`] finds, or without a name, the session of the current folder.
    pub fn find(&self, project: &Project, wanted: Option<&str>) -> Result<&Session> {
        let Some(wanted) = wanted else {
            return self.current(project).ok_or_else(|| {
                Error::usage("this folder is in no worktree")
                    .hint("name a session from `git pcc status`")
            });
        };
        self.lookup(project, wanted).ok_or_else(|| {
            let names = self.all.iter().map(|session| session.name.as_str());
            let hint = spelling::suggestion(wanted, names);
            Error::usage(format!("there is no session named {wanted:?}"))
                .hint(hint.as_deref().unwrap_or("see `git pcc status`"))
        })
    }
}

/// Makes a session of a checkout, with the name that it has unless another session prefers the same one.
fn with_preferred_name(project: &Project, checkout: Checkout) -> Session {
    if checkout.is_main() {
        return Session { name: SessionName::from_folder("main"), checkout, meta: None };
    }
    let meta = SessionMeta::load(&checkout.git_dir, project.state.clock());
    let name_from_branch =
        || SessionName::parse(checkout.branch.as_ref()?.strip_prefix("pcc/")?).ok();
    let name = match &meta {
        Some(meta) => meta.name.clone(),
        None => name_from_branch().unwrap_or_else(|| SessionName::from_folder(&checkout.id)),
    };
    Session { name, checkout, meta }
}

/// Of the sessions that prefer one name, gives all but one an alternative that no session prefers.
fn make_names_unique(sessions: &mut [Session]) {
    // A session that git-pcc knows keeps its name first, then one on its own branch, and then the main checkout.
    sessions.sort_by_cached_key(|session| {
        (session.meta.is_none(), session.own_branch().is_none(), session.checkout.id.clone())
    });
    let preferred: HashSet<_> = sessions.iter().map(|session| session.name.clone()).collect();
    let mut taken = HashSet::new();
    for session in sessions {
        let is_free = |name: &SessionName| {
            !taken.contains(name) && (*name == session.name || !preferred.contains(name))
        };
        let free_name = session.name.and_alternatives().find(is_free);
        if let Some(name) = free_name {
            session.name = name;
        }
        taken.insert(session.name.clone());
    }
}

/// Repairs the links between the repository and its worktrees after a move. Returns whether any needed that.
pub fn repair_moved_worktrees(project: &Project) -> Result<bool> {
    let repaired = project.repo.repair_worktree_links(project.worktree_root().ok().as_deref())?;
    for folder in &repaired {
        let meta = SessionMeta::load(&project.repo.git_dir_of(folder)?, project.state.clock());
        if meta.is_some_and(|meta| meta.sandboxed) {
            // Its pinned commands still name the main checkout's old place.
            project.repo.pin_commands(folder)?;
        }
    }
    Ok(!repaired.is_empty())
}
