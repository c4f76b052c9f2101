//! Records which of a commit's files a check reads, so that its pass can stand for another commit that differs only in
//! the contents of other files. Whatever is in doubt counts as read.
//!
//! A file is read when a process opens it. Its name, its mode and whether it is empty can be seen without that, so a
//! change to those always affects a check. Its size can be seen too, as by a guard against large files. But almost every
//! edit changes that, so only a change of more than [`MAX_UNNOTICED_GROWTH`] counts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use globset::GlobSet;
use pcc_core::Oid;
use pcc_core::config::COMMITTED_FILE;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::blocking;
use pcc_git::{Change, Repo};
use pcc_sandbox::{Channel, OpenWatch};
use tokio::time::timeout;

use crate::prepare::Prepared;
use crate::provision::ProvisionedSandbox;
use crate::run::Run;
use crate::templates::{Template, globs};

/// How long the guest gets to start watching, and later to say what it saw.
const GUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// By how many bytes a file may grow or shrink without affecting a check that has not opened it.
const MAX_UNNOTICED_GROWTH: u64 = 1024;
/// The names of the files that git or git-pcc reads to make a check's sandbox, before any recording starts.
const SHAPE_THE_SANDBOX: [&str; 4] =
    [".gitattributes", ".gitignore", ".gitmodules", COMMITTED_FILE];

/// What one command of a check has read of the commit that it ran on.
#[derive(Clone, Debug)]
pub struct FilesRead {
    /// The tree of that commit.
    tree: Oid,
    /// The regular files of the tree that it has certainly not read. Everything else counts as read.
    unread: Arc<HashSet<PathBuf>>,
}

impl FilesRead {
    /// Whether the command, which ran on the commit `checked`, would have read exactly the same on the commit `other`.
    pub fn is_unaffected_by(&self, repo: &Repo, checked: &Oid, other: &Oid) -> Result<bool> {
        if repo.tree_of(checked)? != self.tree {
            return Ok(false);
        }
        let empty_blob = repo.empty_blob();
        let is_unnoticed = |change: &Change| {
            // An added or deleted file has the mode 0 on one side.
            change.old_mode == change.new_mode
                && change.old_id != empty_blob
                && change.new_id != empty_blob
                && self.unread.contains(&change.path)
        };
        for change in repo.changes(checked, other)? {
            if !is_unnoticed(&change) {
                return Ok(false);
            }
            let old_size = repo.total_size([&change.old_id])?;
            if old_size.abs_diff(repo.total_size([&change.new_id])?) > MAX_UNNOTICED_GROWTH {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Records what is read in a check's sandbox, from just before its command starts.
pub(super) struct ReadRecorder {
    watch: OpenWatch,
    tree: Oid,
    workspace: PathBuf,
    /// The places in the sandbox where git finds the contents or the ids of all files.
    git_data: Vec<PathBuf>,
}

impl ReadRecorder {
    /// Starts to record. Returns `None` if it cannot be known what the check reads.
    pub(super) async fn start(
        run: &Run,
        prepared: &Prepared,
        sandbox: &ProvisionedSandbox,
    ) -> Option<Self> {
        let started = Self::try_start(run, prepared.resolved.template.as_ref(), &sandbox.channel);
        within_timeout(started).await
    }

    async fn try_start(run: &Run, template: Option<&Template>, channel: &Channel) -> Result<Self> {
        let setup_inputs = template.map(files_read_by_setup).transpose()?.unwrap_or_default();
        let repo = run.repos[0].host.clone();
        let commit = run.repos[0].start_commit().clone();
        let (tree, files) = blocking(move || {
            let files = repo.tree_entries(&commit, |entry| {
                entry.is_file()
                    && !shapes_the_sandbox(&entry.path)
                    && !setup_inputs.is_match(&entry.path)
            })?;
            Ok((repo.tree_of(&commit)?, files))
        })
        .await?;

        let workspace = run.layout.workspace.clone();
        let git_data = git_data(run, channel).await?;
        let mut paths = git_data.clone();
        paths.extend(files.iter().map(|file| workspace.join(&file.path)));
        let own_channel = run.provider.connect(run.id()).await?;
        let watch = OpenWatch::start(own_channel, &run.layout.guest, paths).await?;
        Ok(Self { watch, tree, workspace, git_data })
    }

    /// Ends the recording, once the command has ended. Returns `None` if something may have been missed.
    pub(super) async fn finish(self) -> Option<FilesRead> {
        let unopened: HashSet<_> = within_timeout(self.watch.finish()).await?.into_iter().collect();
        let mut unread = HashSet::new();
        if self.git_data.iter().all(|path| unopened.contains(path)) {
            let files = unopened.iter().filter_map(|path| path.strip_prefix(&self.workspace).ok());
            unread.extend(files.map(Path::to_owned));
        }
        Some(FilesRead { tree: self.tree, unread: Arc::new(unread) })
    }
}

/// Waits for a step of the recording. If that fails, the check goes on without one.
async fn within_timeout<T>(step: impl Future<Output = Result<T>>) -> Option<T> {
    const FAILURE: &str = "cannot record which files the check reads";
    timeout(GUEST_TIMEOUT, step).await.or_trace(FAILURE)?.or_trace(FAILURE)
}

fn shapes_the_sandbox(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    SHAPE_THE_SANDBOX.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Returns the files that a template's commands could read. They have run already, or their result came from the cache,
/// so this fails if they had the whole checkout before them.
fn files_read_by_setup(template: &Template) -> Result<GlobSet> {
    let setup_sees_all = !template.setup.is_empty() && template.inputs.is_empty();
    if setup_sees_all
        || !template.finish.is_empty()
        || !template.build.is_empty()
        || !template.services.is_empty()
    {
        let message = format!("the set-up of {} may have read any file", template.name);
        return Err(Error::environment(message));
    }
    globs(&template.inputs).map_err(Error::usage)
}

/// Lists the index and the objects of the sandbox's repository. Those of a submodule are left out, since its files
/// change only with its commit, which always affects a check.
async fn git_data(run: &Run, channel: &Channel) -> Result<Vec<PathBuf>> {
    let repo = &run.repos[0];
    let mut paths = vec![repo.git_dir.join("index")];
    let own_objects = repo.git_dir.join("objects");
    for entry in channel.walk(&own_objects, u32::MAX).await? {
        if entry.is_file() && entry.path != Path::new("info/alternates") {
            paths.push(own_objects.join(entry.path));
        }
    }
    // The packs in these folders are hard links, which other sandboxes open through folders of their own. A watch on
    // the folder does not see that, whereas one on each pack would.
    paths.extend_from_slice(&repo.borrowed);
    Ok(paths)
}
