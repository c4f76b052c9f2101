//! An index that git uses in place of a checkout's own, so that the user's index is neither changed nor locked.
//!
//! This is the one way in which files on the disk become a tree, and in which a tree's files are written out.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::scratch_dir::ScratchDir;

use super::{Checkout, Repo};
use crate::command::{GitCommand, path_list, with_fsync};

/// The attributes that turn off everything which could change a file's bytes on their way into or out of git.
const NO_CONVERSION: &str = "* -text -filter -ident -working-tree-encoding\n";

pub(crate) struct TemporaryIndex {
    repo: Repo,
    git_dir: PathBuf,
    worktree: Option<PathBuf>,
    /// The folder that holds the index file.
    dir: ScratchDir,
    /// Whether the checkout's sparse-checkout patterns apply.
    is_sparse_checkout_applied: bool,
    /// Whether files go into and out of the repository byte for byte.
    is_verbatim: bool,
}

impl Repo {
    /// Returns an empty index for a git directory and a worktree.
    pub(crate) fn empty_index(
        &self,
        git_dir: &Path,
        worktree: Option<&Path>,
    ) -> Result<TemporaryIndex> {
        Ok(TemporaryIndex {
            repo: self.clone(),
            git_dir: git_dir.to_owned(),
            worktree: worktree.map(Path::to_owned),
            dir: ScratchDir::new()?,
            is_sparse_checkout_applied: false,
            is_verbatim: false,
        })
    }

    /// Returns a copy of a checkout's index.
    pub(crate) fn copy_of_index(&self, checkout: &Checkout) -> Result<TemporaryIndex> {
        let index = self.empty_index(&checkout.git_dir, checkout.root_if_present())?;
        copy_with_its_time(&checkout.git_dir.join("index"), &index.file())
            .on_path("copy the index of", &checkout.path)?;
        Ok(index)
    }

    /// Returns an empty index through which a worktree's files are read and written byte for byte. Filters and
    /// line-ending rules can drop content, and only a git directory's own attributes can turn them all off, so the
    /// index has a temporary git directory of its own.
    pub(crate) fn verbatim_index(&self, worktree: &Path) -> Result<TemporaryIndex> {
        let mut index = self.empty_index(&self.common_dir, Some(worktree))?;
        index.git_dir = index.dir.path().to_owned();
        index.is_verbatim = true;
        self.write_temporary_git_dir(&index.git_dir, &[], NO_CONVERSION.into())?;
        Ok(index)
    }
}

impl TemporaryIndex {
    /// Has git leave out the files that the checkout's sparse-checkout patterns leave out.
    pub fn with_sparse_checkout(self) -> Self {
        Self { is_sparse_checkout_applied: true, ..self }
    }

    pub fn file(&self) -> PathBuf {
        self.dir.path().join("index")
    }

    /// Returns a git command that uses this index.
    pub fn git(&self, args: &[&str]) -> GitCommand {
        // A split index would put its shared part into the git directory.
        let mut all_args = vec!["-c", "core.splitIndex=false"];
        if !self.is_sparse_checkout_applied {
            all_args.extend(["-c", "core.sparseCheckout=false"]);
        }
        all_args.extend(if self.is_verbatim { with_fsync(args) } else { args.to_vec() });

        let command = self.repo.git_with_dirs(&self.git_dir, self.worktree.as_deref(), &all_args);
        let command = command.env("GIT_INDEX_FILE", self.file());
        if self.is_verbatim {
            command.env("GIT_OBJECT_DIRECTORY", self.repo.objects_dir())
        } else {
            command
        }
    }

    /// Replaces the entries with those of a tree or a commit.
    pub fn read_tree(&self, tree: &Oid) -> Result<()> {
        self.git(&["read-tree", tree.as_str()]).run()
    }

    /// Runs `git update-index` with some options on these paths, if there are any.
    pub fn update(&self, options: &[&str], paths: &[impl AsRef<Path>]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let update_index = self.git(&["update-index"]).args(options).args(["-z", "--stdin"]);
        update_index.input(path_list(paths)).run()
    }

    /// Stores files as they are on the disk, and gives them entries in place of any that are in their way.
    pub fn add_files(&self, paths: &[impl AsRef<Path>]) -> Result<()> {
        self.update(&["--add", "--replace"], paths)
    }

    /// Stores the entries as a tree.
    pub fn write_tree(&self) -> Result<Oid> {
        if self.is_verbatim {
            // The temporary git directory cannot fetch the blobs that a partial clone lacks.
            self.git(&["write-tree", "--missing-ok"]).object_id()
        } else {
            self.git(&["write-tree"]).object_id()
        }
    }

    /// Returns the command that writes the files of some entries into the worktree.
    pub fn checkout_command(&self, options: &[&str], paths: &[&Path]) -> GitCommand {
        self.git(&["checkout-index", "-z", "--stdin"]).args(options).input(path_list(paths))
    }
}

/// Copies an index, if there is one. Git tells by the index's own time which files might have changed unseen.
fn copy_with_its_time(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(time) = fs::metadata(from).and_then(|file| file.modified()) else { return Ok(()) };
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(time)
}
