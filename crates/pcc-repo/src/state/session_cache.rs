//! Keeps the list of sessions through a command that works on many of them in turn, such as `land --all`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::SessionName;
use pcc_core::error::Result;
use pcc_git::Branches;
use pcc_store::SessionMeta;

use super::merges::scan::MergeScan;
use super::sessions::Sessions;
use crate::project::Project;

/// The sessions, listed again only when a worktree was added, removed or switched, or its metadata has changed.
#[derive(Default)]
pub struct SessionCache(Mutex<Option<(Fingerprint, Arc<Sessions>)>>);

impl SessionCache {
    /// Returns the sessions. Their `head` commits may be out of date, since a commit changes only a branch.
    pub fn get(&self, project: &Project) -> Result<Arc<Sessions>> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fingerprint = Fingerprint::take(project);
        // With reftable, no file of a worktree's own shows which branch it is on.
        if !project.repo.uses_reftable()
            && let Some((known, sessions)) = &*cached
            && *known == fingerprint
        {
            return Ok(sessions.clone());
        }
        let sessions = Arc::new(Sessions::load(project)?);
        *cached = Some((fingerprint, sessions.clone()));
        Ok(sessions)
    }

    /// Reads the branches. Returns the sessions with their present commits, and a scan of the one with this name.
    pub fn scan(&self, project: &Project, name: &SessionName) -> Result<(Sessions, MergeScan)> {
        self.read_branches(project)?.scan(project, name)
    }

    pub fn read_branches(&self, project: &Project) -> Result<SessionBranches> {
        // The branches are read first, because a session is marked as sandboxed before a sandbox's commits reach it.
        let branches = project.repo.branches()?;
        let mut sessions = Sessions::clone(&*self.get(project)?);
        for session in &mut sessions.all {
            let checkout = &mut session.checkout;
            if !checkout.is_detached
                && let Some(branch) = &checkout.branch
            {
                checkout.head = branches.local_tip(branch).cloned();
            }
        }
        Ok(SessionBranches { branches, sessions })
    }
}

/// The branches at one moment, and the sessions with the commits that they had then.
#[derive(Clone)]
pub struct SessionBranches {
    branches: Branches,
    sessions: Sessions,
}

impl SessionBranches {
    /// Returns the sessions, and a scan of the one with this name.
    pub fn scan(self, project: &Project, name: &SessionName) -> Result<(Sessions, MergeScan)> {
        let Self { branches, mut sessions } = self;
        let mut session = sessions.find(project, Some(name.as_str()))?;
        if !session.checkout.path.join(".git").exists() {
            // Its folder has been moved or deleted, which the fingerprint does not show.
            sessions = Sessions::load(project)?;
            session = sessions.find(project, Some(name.as_str()))?;
        }
        let scan = MergeScan::of_session(project, branches, session)?;
        Ok((sessions, scan))
    }
}

/// The inode and the change time of each worktree's HEAD and metadata. Both files are replaced by renaming.
#[derive(PartialEq)]
struct Fingerprint(Vec<Option<(u64, i64, i64)>>);

impl Fingerprint {
    fn take(project: &Project) -> Self {
        let stamp = |file: PathBuf| {
            let metadata = file.metadata().ok()?;
            Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
        };
        let mut stamps = vec![stamp(project.repo.common_dir().join("HEAD"))];
        for git_dir in project.repo.linked_git_dirs() {
            stamps.push(stamp(git_dir.join("HEAD")));
            stamps.push(stamp(git_dir.join(SessionMeta::FILE)));
        }
        Self(stamps)
    }
}
