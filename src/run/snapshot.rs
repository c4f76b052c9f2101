//! Turns the files in a sandbox into a commit there, without touching its index, HEAD or stash.

use std::path::PathBuf;

use super::setup::added_among_leftovers;
use super::tree::SandboxGit;
use crate::error::{Error, Result};
use crate::git::status::{self, Status};
use crate::git::{path_from, path_list, records};
use crate::model::{Identity, Oid};

const MAX_NESTING: usize = 16;
/// Git compares each named path with each file.
const MAX_NAMED_PATHS: usize = 200;

/// Keeps the index's time too, by which git knows which entries to check again.
const COPY_INDEX: &str = r#"index=$(git rev-parse --git-path index) && rm -f "$1" "$1.lock" && { [ ! -e "$index" ] || cp -p "$index" "$1"; }"#;

pub struct Snapshot {
    pub head: Oid,
    /// `head` itself if nothing is uncommitted.
    pub commit: Oid,
    pub has_conflicts: bool,
}

/// What plain `git add` would get wrong. Paths are relative to the tree.
#[derive(Clone, Default)]
pub struct Special {
    /// Submodules with uncommitted work, and their snapshots.
    pub submodules: Vec<(PathBuf, Oid)>,
    /// Folders that the index has as submodules, to be taken as ordinary files.
    pub flatten: Vec<PathBuf>,
    pub leave_out: Vec<PathBuf>,
}

pub struct Camera<'a> {
    pub identity: &'a Identity,
    pub message: String,
    /// A scratch file inside the sandbox.
    pub index: PathBuf,
    /// A fixed time makes the same files give the same commit, so an unchanged checkpoint is seen as such.
    pub time: Option<jiff::Timestamp>,
}

impl Camera<'_> {
    /// `fallback` stands in for a HEAD that has no commit.
    pub async fn take(
        &self,
        git: &SandboxGit<'_>,
        special: &Special,
        fallback: &Oid,
    ) -> Result<Snapshot> {
        let options = ["--untracked-files=normal", "--ignore-submodules=dirty"];
        let args = [&status::ARGS[..], &options].concat();
        let (status, hidden) = tokio::try_join!(git.run(&args), added_among_leftovers(git))?;
        let status = Status::parse(&status);
        let is_clean = status.dirty_files() == 0
            && hidden.is_empty()
            && special.submodules.is_empty()
            && special.flatten.is_empty();
        let head = status.head.clone().unwrap_or_else(|| fallback.clone());
        let commit = if is_clean {
            head.clone()
        } else {
            self.commit(git, special, &status, &hidden, &head).await?
        };
        Ok(Snapshot { head, commit, has_conflicts: status.unmerged > 0 })
    }

    async fn commit(
        &self,
        git: &SandboxGit<'_>,
        special: &Special,
        status: &Status,
        hidden: &[PathBuf],
        head: &Oid,
    ) -> Result<Oid> {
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
        let mut git = git.clone().with_env("GIT_INDEX_FILE", &self.index);
        stage_everything(&git, special, status, head).await?;
        if !hidden.is_empty() {
            let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
            git.feed(&add, &path_list(hidden)).await?;
        }
        let tree = git.id(&["write-tree"]).await?;
        if tree == git.id(&["rev-parse", &format!("{head}^{{tree}}")]).await? {
            return Ok(head.clone());
        }
        for role in ["AUTHOR", "COMMITTER"] {
            git = git.with_env(&format!("GIT_{role}_NAME"), &self.identity.name);
            git = git.with_env(&format!("GIT_{role}_EMAIL"), &self.identity.email);
            if let Some(time) = self.time {
                git = git
                    .with_env(&format!("GIT_{role}_DATE"), format!("@{} +0000", time.as_second()));
            }
        }
        git.id(&[
            "commit-tree",
            "--no-gpg-sign",
            "-p",
            head.as_str(),
            "-m",
            &self.message,
            tree.as_str(),
        ])
        .await
    }
}

async fn stage_everything(
    git: &SandboxGit<'_>,
    special: &Special,
    status: &Status,
    head: &Oid,
) -> Result<()> {
    // Git would record a nested repository as a bare commit id, and its files would be lost. A folder with
    // any entry in the index counts as an ordinary one, and `add` then drops that made-up entry again.
    let mut nested = special.flatten.clone();
    for _ in 0..MAX_NESTING {
        git.set_entries(nested.iter().map(|dir| ("100644", head, dir.join(".pcc-absent")))).await?;
        let untracked = git.run(&["ls-files", "--others", "--exclude-standard", "-z"]).await?;
        nested =
            records(&untracked).filter_map(|path| path.strip_suffix(b"/")).map(path_from).collect();
        nested.retain(|dir| !special.leave_out.contains(dir));
        if nested.is_empty() {
            break;
        }
    }
    add(git, status.unstaged.iter().chain(&status.untracked).chain(&special.flatten).collect())
        .await?;
    let remove = special.leave_out.iter().map(|path| ("0", head, path.clone()));
    git.set_entries(
        special.submodules.iter().map(|(path, id)| ("160000", id, path.clone())).chain(remove),
    )
    .await
}

/// Unless it is told where to look, git stores again every file from the last second of the checkout.
async fn add(git: &SandboxGit<'_>, paths: Vec<&PathBuf>) -> Result<()> {
    let list = path_list(&paths);
    let named =
        ["--literal-pathspecs", "add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"];
    // Git refuses some names that it would find by itself, such as a path below a new link.
    if paths.is_empty() || paths.len() <= MAX_NAMED_PATHS && git.feed(&named, &list).await.is_ok() {
        return Ok(());
    }
    git.run(&["add", "--all"]).await.map(drop)
}
