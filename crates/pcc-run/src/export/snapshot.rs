//! Turns the files in a sandbox into a commit there, without touching its index, HEAD or stash.

use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::{Identity, Oid};
use pcc_git::status::{self, Status};
use pcc_git::{is_listed_as_folder, path_from_bytes, path_list, records};

use crate::provision::setup::added_among_setup_files;
use crate::run::{SandboxGit, trust_index_times};

const MAX_NESTING: usize = 16;
/// How many paths `git add` is given, since it compares each of them with each file.
const MAX_NAMED_PATHS: usize = 200;
/// How often git may fail while the files that it refuses are singled out. All that are left then count as refused.
const MAX_FAILED_ADDS: usize = 200;

/// Options with which git stores a large file straight in a pack, so that it is compressed only once on its way to the
/// host.
const LARGE_FILE_OPTIONS: [&str; 4] =
    ["-c", "core.bigFileThreshold=4m", "-c", "pack.compression=1"];

/// A script that copies the index. It keeps the index's time too, by which git knows which entries to check again.
const COPY_INDEX: &str = r#"index=$(git rev-parse --git-path index) && rm -f "$1" "$1.lock" && { [ ! -e "$index" ] || cp -p "$index" "$1"; }"#;

/// A commit with a checkout's files as they are now.
pub struct Snapshot {
    pub head: Oid,
    /// The snapshot, which is `head` itself if nothing is uncommitted.
    pub commit: Oid,
    pub has_conflicts: bool,
    /// The files that git would not add. The commit has them as the index does, or not at all.
    pub refused: Vec<PathBuf>,
}

/// The paths that plain `git add` would get wrong, relative to the repository.
#[derive(Clone, Default)]
pub struct SpecialPaths {
    /// Submodules with uncommitted work, and their snapshots.
    pub submodules: Vec<(PathBuf, Oid)>,
    /// Folders that the index has as submodules, to be taken as ordinary files.
    pub flatten: Vec<PathBuf>,
    /// Linked worktrees inside the repository, which have snapshots of their own.
    pub leave_out: Vec<PathBuf>,
}

/// Takes snapshots, all with the same author, message and time.
pub struct Snapshotter<'a> {
    pub identity: &'a Identity,
    pub message: String,
    /// A scratch file inside the sandbox.
    pub index: PathBuf,
    /// A fixed time makes the same files give the same commit, so that an unchanged checkpoint is seen as such, and an
    /// export can be repeated.
    pub time: jiff::Timestamp,
}

impl Snapshotter<'_> {
    /// Takes a snapshot. `fallback` is its parent if HEAD has no commit.
    pub async fn take(
        &self,
        git: &SandboxGit<'_>,
        special: &SpecialPaths,
        fallback: &Oid,
    ) -> Result<Snapshot> {
        let options = ["--untracked-files=normal", "--ignore-submodules=dirty"];
        let args = [&status::ARGS[..], &options].concat();
        let (status, hidden) = tokio::try_join!(git.run(&args), added_among_setup_files(git))?;
        let status = Status::parse(&status);
        let is_clean = status.dirty_count() == 0
            && hidden.is_empty()
            && special.submodules.is_empty()
            && special.flatten.is_empty();
        let head = status.head.clone().unwrap_or_else(|| fallback.clone());
        let (commit, refused) = if is_clean {
            (head.clone(), Vec::new())
        } else {
            let (tree, refused) = self.write_tree(git, special, &status, &hidden, &head).await?;
            (self.commit_on(git, &head, &tree).await?, refused)
        };
        Ok(Snapshot { head, commit, has_conflicts: status.unmerged > 0, refused })
    }

    /// Commits the files that are now at these paths on top of `parent`, or returns `parent` if they are unchanged.
    pub async fn with_files(
        &self,
        git: &SandboxGit<'_>,
        parent: &Oid,
        paths: &[PathBuf],
    ) -> Result<Oid> {
        let git = git.clone().with_env("GIT_INDEX_FILE", &self.index);
        git.run(&["-c", "core.sparseCheckout=false", "read-tree", parent.as_str()]).await?;
        add_each(&git, paths).await?;
        self.commit_on(&git, parent, &git.id(&["write-tree"]).await?).await
    }

    /// Returns the tree of all files, and the paths that git has refused.
    async fn write_tree(
        &self,
        git: &SandboxGit<'_>,
        special: &SpecialPaths,
        status: &Status,
        hidden: &[PathBuf],
        head: &Oid,
    ) -> Result<(Oid, Vec<PathBuf>)> {
        let copy = git.program([
            "sh".as_ref(),
            "-c".as_ref(),
            COPY_INDEX.as_ref(),
            "sh".as_ref(),
            self.index.as_os_str(),
        ]);
        let copied = git.channel.output(copy, b"").await?;
        if copied.status != 0 {
            return Err(Error::environment(format!(
                "cannot copy the index in the sandbox: {}",
                copied.stderr
            )));
        }
        let git = git.clone().with_env("GIT_INDEX_FILE", &self.index);
        let mut refused = stage_everything(&git, special, status, head).await?;
        refused.extend(add_each(&git, hidden).await?);
        // A tree depends on no file, and yet git would read the newest ones again as it rewrites the copy.
        trust_index_times(git.channel, &self.index).await;
        Ok((git.id(&["write-tree"]).await?, refused))
    }

    /// Commits a tree, or returns the parent if that has the same tree.
    async fn commit_on(&self, git: &SandboxGit<'_>, parent: &Oid, tree: &Oid) -> Result<Oid> {
        if *tree == git.id(&["rev-parse", &format!("{parent}^{{tree}}")]).await? {
            return Ok(parent.clone());
        }
        self.commit(git, tree.as_str(), &[parent.to_string()]).await
    }

    pub async fn commit(
        &self,
        git: &SandboxGit<'_>,
        tree: &str,
        parents: &[String],
    ) -> Result<Oid> {
        let mut git = git.clone();
        for role in ["AUTHOR", "COMMITTER"] {
            git = git
                .with_env(&format!("GIT_{role}_NAME"), &self.identity.name)
                .with_env(&format!("GIT_{role}_EMAIL"), &self.identity.email)
                .with_env(&format!("GIT_{role}_DATE"), format!("@{} +0000", self.time.as_second()));
        }
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", &self.message, tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        git.id(&args).await
    }
}

/// Stages every change, and returns the paths that git has refused.
async fn stage_everything(
    git: &SandboxGit<'_>,
    special: &SpecialPaths,
    status: &Status,
    head: &Oid,
) -> Result<Vec<PathBuf>> {
    // Git would record a nested repository as a bare commit id, and its files would be lost. A folder with
    // any entry in the index counts as an ordinary one, and `add` then drops that made-up entry again.
    let mut nested = special.flatten.clone();
    for _ in 0..MAX_NESTING {
        git.set_entries(nested.iter().map(|dir| ("100644", head, dir.join(".pcc-absent")))).await?;
        let untracked = git.run(&["ls-files", "--others", "--exclude-standard", "-z"]).await?;
        nested = records(&untracked)
            .filter_map(|path| path.strip_suffix(b"/"))
            .map(path_from_bytes)
            .collect();
        nested.retain(|dir| !special.leave_out.contains(dir));
        if nested.is_empty() {
            break;
        }
    }
    let refused =
        add(git, status.unstaged.iter().chain(&status.untracked).chain(&special.flatten).collect())
            .await?;
    let remove = special.leave_out.iter().map(|path| ("0", head, path.clone()));
    git.set_entries(
        special.submodules.iter().map(|(path, id)| ("160000", id, path.clone())).chain(remove),
    )
    .await?;
    Ok(refused)
}

/// Stages the changed paths, and returns those that git has refused. They are named, because otherwise git stores
/// again every file from the last second of the checkout.
async fn add(git: &SandboxGit<'_>, paths: Vec<&PathBuf>) -> Result<Vec<PathBuf>> {
    let list = path_list(&paths);
    let add_all = [&LARGE_FILE_OPTIONS[..], &["--literal-pathspecs", "add", "--all"]].concat();
    let named = [&add_all[..], &["--pathspec-from-file=-", "--pathspec-file-nul"]].concat();
    // Git refuses some names that it would find by itself, such as a path below a new link.
    if paths.is_empty()
        || paths.len() <= MAX_NAMED_PATHS && git.run_with_input(&named, &list).await.is_ok()
    {
        return Ok(Vec::new());
    }
    if git.succeeds(&add_all).await? {
        return Ok(Vec::new());
    }
    let list = ["ls-files", "--modified", "--deleted", "--others", "--exclude-standard", "-z"];
    let mut pending = git.paths(&list).await?;
    pending.retain(|path| !is_listed_as_folder(path));
    pending.sort();
    pending.dedup();
    add_each(git, &pending).await
}

/// Stages as many of these paths as git accepts, and returns the others. One file that git cannot read, convert or
/// name makes it give up all that it was given, so a list that fails is tried again in halves.
async fn add_each(git: &SandboxGit<'_>, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let args = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
    let mut pending = vec![paths];
    let mut refused = Vec::new();
    let mut failures = 0;
    while let Some(chunk) = pending.pop() {
        if chunk.is_empty()
            || git.channel.output(git.command(&args), &path_list(chunk)).await?.status == 0
        {
            continue;
        }
        failures += 1;
        if chunk.len() == 1 || failures > MAX_FAILED_ADDS {
            refused.extend_from_slice(chunk);
        } else {
            let (first, second) = chunk.split_at(chunk.len() / 2);
            pending.extend([second, first]);
        }
    }
    Ok(refused)
}
