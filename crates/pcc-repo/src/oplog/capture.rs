//! Describes a session as it is now, as the [`Record`] of a new entry. It writes objects, but adds nothing to the log.

use pcc_core::error::Result;
use pcc_core::{StoredPath, config};
use pcc_git::{CapturedCheckout, Snapshot};

use super::format::{Kind, Record, SavedGitState};
use crate::project::Project;
use crate::state::sessions::Session;

impl Record {
    /// Describes a session whose files are in `snapshot`. The caller fills in what is particular to its operation.
    pub fn for_session(
        project: &Project,
        kind: Kind,
        session: &Session,
        snapshot: Snapshot,
        dirty_files: usize,
    ) -> Result<Self> {
        let checkout = &session.checkout;
        let at = project.now();
        let branch = match &checkout.branch {
            // During a rebase, the branch is not where HEAD is.
            Some(name) if checkout.is_detached => {
                Some((name.clone(), project.repo.branch_tip(name)?))
            }
            Some(name) => Some((name.clone(), snapshot.head.clone())),
            None => None,
        };
        Ok(Self {
            kind,
            at,
            session: session.name.clone(),
            worktree: StoredPath(checkout.path.clone()),
            worktree_id: checkout.id.clone(),
            branch,
            is_detached: checkout.is_detached,
            operation: checkout.operation_in_progress().map(str::to_owned),
            sandboxed: session.is_sandboxed(),
            snapshot,
            dirty_files,
            removal: None,
            undoes: None,
            conversation: None,
            unfinished: None,
            moved: None,
            new_head: None,
            after: None,
            other_branches: Vec::new(),
            agent: None,
        })
    }
}

/// Returns the size above which an untracked file is left out of a snapshot.
pub fn max_file_size(project: &Project) -> Result<u64> {
    project.settings.value(None, config::SNAPSHOT_MAX_FILE_SIZE)
}

/// Saves a session's files, except for large untracked ones, which would only swell the repository.
pub(crate) fn capture_files(project: &Project, session: &Session) -> Result<CapturedCheckout> {
    let repo = session.repo(project);
    repo.snapshot_without_large_untracked(&session.checkout, max_file_size(project)?)
}

/// Describes a session together with any merge or rebase that is in progress there. This is for an operation that
/// leaves untracked files alone. `paths` are the files that the operation is going to change.
pub fn capture_with_git_state(
    project: &Project,
    kind: Kind,
    session: &Session,
    paths: Vec<StoredPath>,
) -> Result<Record> {
    let repo = session.repo(project);
    let checkout = &session.checkout;
    let contents = capture_files(project, session)?;
    let unfinished = SavedGitState {
        stop: repo.in_progress_op(checkout, &[]),
        sequencer: repo.save_sequencer_state(checkout)?,
        paths,
    };
    let record =
        Record::for_session(project, kind, session, contents.snapshot, contents.dirty.len())?;
    Ok(Record { unfinished: Some(unfinished), ..record })
}
