//! What a checkout holds beyond a commit, with its uncommitted and untracked files. Never writes to its index.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::{DiffStat, Oid};
use serde::Serialize;

use crate::{Checkout, Repo, is_folder, path_from, path_list, records};

#[derive(Serialize)]
pub struct FileChange {
    pub path: String,
    /// Both are absent for a binary file.
    pub insertions: Option<u64>,
    pub deletions: Option<u64>,
}

impl FileChange {
    /// Reads `--numstat -z`.
    pub fn parse_list(output: &[u8]) -> Vec<Self> {
        let mut fields = records(output).map(String::from_utf8_lossy);
        let mut files = Vec::new();
        while let Some(record) = fields.next() {
            let mut columns = record.splitn(3, '\t');
            let [insertions, deletions] =
                [(); 2].map(|()| columns.next().and_then(|it| it.parse().ok()));
            let path = match columns.next().unwrap_or_default() {
                // A rename, whose two paths follow.
                "" => fields.nth(1).unwrap_or_default().into_owned(),
                path => path.to_owned(),
            };
            files.push(Self { path, insertions, deletions });
        }
        files
    }

    pub fn total(files: &[Self]) -> DiffStat {
        DiffStat {
            files: files.len(),
            insertions: files.iter().filter_map(|it| it.insertions).sum(),
            deletions: files.iter().filter_map(|it| it.deletions).sum(),
        }
    }
}

impl Repo {
    pub fn empty_tree(&self) -> Result<Oid> {
        self.git(&["hash-object", "-t", "tree", "--stdin"]).id()
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let found = self.git(&["merge-base", one.as_str(), other.as_str()]).ask()?;
        found.map(|id| Oid::from_output(&id)).transpose()
    }

    /// The output of `git diff` for each set of options. Without `from`, everything is new.
    pub fn diff<const N: usize>(
        &self,
        checkout: &Checkout,
        from: Option<&Oid>,
        paths: &[PathBuf],
        forms: [&[&str]; N],
    ) -> Result<[Vec<u8>; N]> {
        let from = from.cloned().map_or_else(|| self.empty_tree(), Ok)?;
        let scratch = tempfile::tempdir().in_tmpdir()?;
        let index = scratch.path().join("index");
        let git = |args: &[&str]| {
            let git = self.git_of(checkout, &[&["-c", "core.splitIndex=false"], args].concat());
            git.with(|git| git.env("GIT_INDEX_FILE", &index).env("GIT_LITERAL_PATHSPECS", "0"))
        };
        let has_files = checkout.is_present && !checkout.is_unfilled();
        if has_files {
            copy_index(&checkout.git_dir.join("index"), &index)
                .on_path("copy the index of", &checkout.path)?;
            let others = git(&["ls-files", "--others", "--exclude-standard", "-z"]).run()?;
            // A folder here is another repository.
            let files: Vec<PathBuf> =
                records(&others).map(path_from).filter(|path| !is_folder(path)).collect();
            if !files.is_empty() {
                let add = git(&[
                    "add",
                    "--intent-to-add",
                    "--sparse",
                    "--pathspec-from-file=-",
                    "--pathspec-file-nul",
                ]);
                add.with(|git| git.env("GIT_LITERAL_PATHSPECS", "1"))
                    .input(path_list(&files))
                    .run()?;
            }
        }
        let careful: &[&str] = if self.is_trusting {
            &[]
        } else {
            &["--no-textconv", "--ignore-submodules=dirty", "--submodule=short"]
        };
        let to = (!has_files).then(|| checkout.head.as_ref().unwrap_or(&from).as_str());
        let mut outputs = forms.map(|_| Vec::new());
        for (output, form) in outputs.iter_mut().zip(forms) {
            let diff =
                git(&[&["diff", "--no-color", "--no-ext-diff"], careful, form, &[from.as_str()]]
                    .concat());
            *output = diff.with(|git| git.args(to).arg("--").args(paths)).run()?;
        }
        Ok(outputs)
    }
}

/// Git tells by the index's own time which files might have changed unseen.
pub(super) fn copy_index(from: &Path, to: &Path) -> std::io::Result<()> {
    let Ok(time) = fs::metadata(from).and_then(|file| file.modified()) else { return Ok(()) };
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(time)
}
