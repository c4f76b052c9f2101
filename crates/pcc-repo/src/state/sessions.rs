//! The sessions of a repository: every checkout that git knows of, each with a name of its own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use pcc_core::error::{Error, Result};
use pcc_core::{SessionName, spelling};
use pcc_git::{Checkout, Repo};
use pcc_store::{CreatedBy, SessionMeta, origin};

use crate::project::Project;

#[derive(Clone)]
pub struct Session {
    pub name: SessionName,
    pub checkout: Checkout,
    pub meta: Option<SessionMeta>,
}

impl Session {
    /// Whether git-pcc is known to have made it.
    pub fn is_ours(&self) -> bool {
        self.meta.as_ref().is_some_and(|origin| origin.created_by != CreatedBy::Other)
    }

    /// Its branch, if that is the one that git-pcc named for it.
    pub fn own_branch(&self) -> Option<&str> {
        self.checkout.branch.as_deref().filter(|branch| *branch == self.name.branch())
    }

    /// Whether a sandbox may have written its files.
    pub fn is_sandboxed(&self) -> bool {
        let is_on_our_branch =
            self.checkout.branch.as_ref().is_some_and(|name| name.starts_with("pcc/"));
        self.meta
            .as_ref()
            .map_or(is_on_our_branch && !self.checkout.is_main(), |origin| origin.sandboxed)
    }

    /// The task that it is one of several attempts at.
    pub fn attempt_of(&self) -> Option<&SessionName> {
        self.meta.as_ref()?.attempt_of.as_ref()
    }

    /// The way to run git in it.
    pub fn repo(&self, project: &Project) -> Repo {
        project.repo.for_worktree(self.is_sandboxed())
    }

    /// Unknown for the main checkout.
    pub fn created_at(&self) -> Option<Timestamp> {
        let recorded = self.meta.as_ref().map(|origin| origin.created_at);
        recorded.or_else(|| origin::added_at(&self.checkout.git_dir))
    }

    /// When its work began, which may have been in an earlier worktree for its branch.
    pub fn began_at(&self) -> Option<Timestamp> {
        self.meta.as_ref().and_then(|origin| origin.first_run_at).or_else(|| self.created_at())
    }

    pub fn is_current(&self, project: &Project) -> bool {
        project.repo.checkout() == Some(&self.checkout.path)
    }

    /// Whether its folder is there, and its files have been checked out.
    pub fn has_files(&self) -> bool {
        self.checkout.is_present && !self.checkout.is_unpopulated()
    }

    pub fn require_unlocked_index(&self) -> Result<()> {
        let lock = self.checkout.git_dir.join("index.lock");
        if lock.exists() {
            return Err(Error::environment(format!("another git is at work in {}", self.name))
                .hint(format!("try again; if none is, remove {}", lock.display())));
        }
        Ok(())
    }

    pub fn require_folder(&self, project: &Project) -> Result<()> {
        if self.checkout.is_present {
            return Ok(());
        }
        let name = &self.name;
        let forget =
            if self.is_ours() { "cleanup".to_owned() } else { format!("remove {}", self.name) };
        project.repo.check_worktree(&self.checkout.path).map_err(|error| match self.checkout.path.exists() {
            true => error.during(name),
            false => error.during(name).hint(format!(
                "if you moved it, run `git pcc status` inside it; if you deleted it, run `git pcc {forget}`, which keeps unmerged commits"
            )),
        })
    }
}

/// The main checkout first, then by name.
#[derive(Clone)]
pub struct Sessions {
    pub all: Vec<Session>,
}

impl Sessions {
    /// Mends the links of worktrees that have been moved.
    pub fn load(project: &Project) -> Result<Self> {
        let mut checkouts = project.repo.checkouts()?;
        // Where that fails, as in a read-only folder, they are shown as missing.
        if checkouts.iter().any(|checkout| !checkout.is_present)
            && reconnect(project).unwrap_or(false)
        {
            checkouts = project.repo.checkouts()?;
        }
        let mut sessions: Vec<Session> = checkouts.into_iter().map(with_wanted_name).collect();
        // Of two that want one name, ours keeps it, then the main checkout.
        sessions.sort_by_cached_key(|it| {
            (it.meta.is_none(), it.own_branch().is_none(), it.checkout.id.clone())
        });
        let wanted: HashSet<SessionName> = sessions.iter().map(|it| it.name.clone()).collect();
        let mut given = HashSet::new();
        for session in &mut sessions {
            let is_free = |name: &SessionName| {
                !given.contains(name) && (*name == session.name || !wanted.contains(name))
            };
            let name = session
                .name
                .and_alternatives()
                .find(is_free)
                .unwrap_or_else(|| session.name.clone());
            given.insert(name.clone());
            session.name = name;
        }
        sessions.sort_by_cached_key(|it| (!it.checkout.is_main(), it.name.clone()));
        Ok(Self { all: sessions })
    }

    /// False if no session off a `pcc/` branch can have this name. Starts no git.
    pub fn may_have(project: &Project, name: &SessionName) -> bool {
        let wanted = |git_dir: PathBuf| match SessionMeta::load(&git_dir) {
            Some(origin) => origin.name,
            None => {
                SessionName::from_folder(&git_dir.file_name().unwrap_or_default().to_string_lossy())
            }
        };
        let mut names =
            project.repo.linked_git_dirs().map(wanted).chain([SessionName::from_folder("main")]);
        names.any(|it| {
            name.as_str()
                .strip_prefix(it.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        })
    }

    pub fn named(&self, name: &SessionName) -> Option<&Session> {
        self.all.iter().find(|session| session.name == *name)
    }

    /// Returns the session that has a local branch checked out.
    pub fn on_branch(&self, branch: &str) -> Option<&Session> {
        self.all.iter().find(|session| session.checkout.branch.as_deref() == Some(branch))
    }

    pub fn attempts_of(&self, task: &str) -> Vec<&Session> {
        self.all.iter().filter(|it| it.attempt_of().is_some_and(|it| it.as_str() == task)).collect()
    }

    /// The session of a name, or else the attempts at the task of that name.
    pub fn find_or_attempts(&self, project: &Project, wanted: &str) -> Result<Vec<&Session>> {
        match self.attempts_of(wanted) {
            attempts if !attempts.is_empty() && self.lookup(project, wanted).is_none() => {
                Ok(attempts)
            }
            _ => self.find(project, Some(wanted)).map(|it| vec![it]),
        }
    }

    /// The session that had a worktree's id at some moment, if it still exists.
    pub fn with_id(&self, id: &str, at: Timestamp) -> Option<&Session> {
        self.all
            .iter()
            .find(|it| it.checkout.id == id && it.created_at().is_none_or(|made| made <= at))
    }

    pub fn current(&self, project: &Project) -> Option<&Session> {
        self.all.iter().find(|session| session.is_current(project))
    }

    /// By name, else by branch, else by the folder's name or path.
    pub fn lookup(&self, project: &Project, wanted: &str) -> Option<&Session> {
        let first = |is_it: &dyn Fn(&Session) -> bool| self.all.iter().find(|it| is_it(it));
        let as_path = || {
            project.find_file(Path::new(wanted)).canonicalize().ok().filter(|_| !wanted.is_empty())
        };
        first(&|it| it.name.as_str() == wanted)
            .or_else(|| first(&|it| it.checkout.branch.as_deref() == Some(wanted)))
            .or_else(|| first(&|it| it.checkout.path == Path::new(wanted)))
            .or_else(|| {
                first(&|it| {
                    !it.checkout.is_main() && it.checkout.path.file_name() == Some(wanted.as_ref())
                })
            })
            .or_else(|| as_path().and_then(|path| first(&|it| it.checkout.path == path)))
    }

    /// Without a name, the session of the current folder.
    pub fn find(&self, project: &Project, wanted: Option<&str>) -> Result<&Session> {
        let Some(wanted) = wanted else {
            let outside = || {
                Error::usage("this folder is in no worktree")
                    .hint("name a session from `git pcc status`")
            };
            return self.current(project).ok_or_else(outside);
        };
        self.lookup(project, wanted).ok_or_else(|| {
            let hint = spelling::suggestion(wanted, self.all.iter().map(|it| it.name.as_str()));
            Error::usage(format!("there is no session named {wanted:?}"))
                .hint(hint.as_deref().unwrap_or("see `git pcc status`"))
        })
    }
}

fn with_wanted_name(checkout: Checkout) -> Session {
    let origin = SessionMeta::load(&checkout.git_dir).filter(|_| !checkout.is_main());
    let from_branch = || SessionName::parse(checkout.branch.as_ref()?.strip_prefix("pcc/")?).ok();
    let name = match &origin {
        _ if checkout.is_main() => SessionName::from_folder("main"),
        Some(origin) => origin.name.clone(),
        None => from_branch().unwrap_or_else(|| SessionName::from_folder(&checkout.id)),
    };
    Session { name, checkout, meta: origin }
}

/// Whether any worktree had been moved.
pub fn reconnect(project: &Project) -> Result<bool> {
    let mended = project.repo.repair_worktree_links(project.worktree_root().ok().as_deref())?;
    for folder in &mended {
        // Its pins name the main checkout's old place.
        if SessionMeta::load(&project.repo.git_dir_of(folder)?)
            .is_some_and(|origin| origin.sandboxed)
        {
            project.repo.pin_commands(folder)?;
        }
    }
    Ok(!mended.is_empty())
}
