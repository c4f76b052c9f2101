//! Runs `git diff` between a commit and a checkout, with its uncommitted and untracked files. The checkout's own index
//! is never written.

use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::{is_listed_as_folder, path_from_bytes, path_list, records};
use crate::repo::{Checkout, Repo, TemporaryIndex};

/// The options that keep `git diff` from running a program that a worktree's files could name.
const UNTRUSTED_OPTIONS: [&str; 3] =
    ["--no-textconv", "--ignore-submodules=dirty", "--submodule=short"];

impl Repo {
    /// Returns the output of `git diff` for each set of options. Without `from`, every file is new.
    pub fn diff<const N: usize>(
        &self,
        checkout: &Checkout,
        from: Option<&Oid>,
        pathspecs: &[PathBuf],
        option_sets: [&[&str]; N],
    ) -> Result<[Vec<u8>; N]> {
        let empty_tree = self.empty_tree()?;
        let from = from.unwrap_or(&empty_tree);
        let mut revisions = vec![from.as_str()];

        let index;
        if checkout.is_present && !checkout.is_unpopulated() {
            index = self.copy_of_index(checkout)?.with_sparse_checkout();
            add_untracked_files(&index)?;
        } else {
            index = self.empty_index(&checkout.git_dir, checkout.root_if_present())?;
            revisions.push(checkout.head.as_ref().unwrap_or(from).as_str());
        }

        let mut outputs = option_sets.map(|_| Vec::new());
        for (output, options) in outputs.iter_mut().zip(option_sets) {
            let mut diff = index.git(&["diff", "--no-color", "--no-ext-diff"]);
            if !self.trusts_worktree {
                diff = diff.args(UNTRUSTED_OPTIONS);
            }
            let diff = diff.args(options).args(&revisions).arg("--").args(pathspecs);
            *output = diff.env("GIT_LITERAL_PATHSPECS", "0").bytes()?;
        }
        Ok(outputs)
    }
}

/// Marks each untracked file as one that is to be added, so that `git diff` shows it.
fn add_untracked_files(index: &TemporaryIndex) -> Result<()> {
    let listing = index.git(&["ls-files", "--others", "--exclude-standard", "-z"]).bytes()?;
    // A folder in this listing is another repository.
    let files: Vec<PathBuf> =
        records(&listing).map(path_from_bytes).filter(|path| !is_listed_as_folder(path)).collect();
    if files.is_empty() {
        return Ok(());
    }
    index
        .git(&[
            "add",
            "--intent-to-add",
            "--sparse",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ])
        .input(path_list(&files))
        .run()
}
