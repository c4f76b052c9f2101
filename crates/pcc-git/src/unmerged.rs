//! The paths that an index holds in several versions, and the ways to settle one.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Checkout, GITLINK, Repo, TreeEntry, path_from, path_list, records, split_once};

#[derive(Clone, Debug)]
pub struct Unmerged {
    pub path: PathBuf,
    /// Base, ours, theirs.
    pub stages: [Option<TreeEntry>; 3],
}

#[derive(Clone, Copy)]
pub struct MergeRules {
    pub marker_size: usize,
    /// Whether a driver other than git's and ours wrote the file, which may have marked nothing.
    pub has_another_driver: bool,
    /// Whether the user wants no structural merge of the file.
    pub is_by_lines: bool,
}

impl MergeRules {
    pub const USUAL: Self = Self { marker_size: 7, has_another_driver: false, is_by_lines: false };
}

/// A record for `update-index --index-info`.
pub(super) fn index_record(entry: &TreeEntry, stage: usize, path: &Path) -> Vec<u8> {
    [
        format!("{:o} {} {stage}\t", entry.mode, entry.id).as_bytes(),
        path.as_os_str().as_bytes(),
        b"\0",
    ]
    .concat()
}

impl Unmerged {
    /// From records as `ls-files --unmerged` has them.
    pub(super) fn parse_list<'a>(records: impl IntoIterator<Item = &'a [u8]>) -> Vec<Self> {
        let mut found: BTreeMap<PathBuf, [Option<TreeEntry>; 3]> = BTreeMap::new();
        for record in records {
            let stage = split_once(record, b'\t')
                .0
                .last()
                .and_then(|digit| b"123".iter().position(|it| it == digit));
            if let Some((stage, entry)) = stage.zip(TreeEntry::parse_list(record).next()) {
                let stages = found.entry(entry.path.clone()).or_default();
                stages[stage] = Some(entry);
            }
        }
        found.into_iter().map(|(path, stages)| Self { path, stages }).collect()
    }
}

impl Repo {
    pub fn unmerged(&self, checkout: &Checkout) -> Result<Vec<Unmerged>> {
        let listing = self.git_of(checkout, &["ls-files", "--unmerged", "-z"]).run()?;
        Ok(Unmerged::parse_list(records(&listing)))
    }

    /// The rules that the attributes in `worktree` give to these paths, in their order.
    pub fn merge_rules(&self, worktree: Option<&Path>, paths: &[&Path]) -> Result<Vec<MergeRules>> {
        let args = ["check-attr", "-z", "--stdin", "conflict-marker-size", "merge"];
        let ask = self.git_with(self.git_dir(), worktree, &args);
        let output = ask.input(path_list(paths)).run()?;
        let fields: Vec<&[u8]> = output.split(|byte| *byte == 0).collect();
        let rules = |[_, _, size, _, _, driver]: &[&[u8]; 6]| {
            let is_by_lines = *driver == b"text";
            let driver = if *driver == b"unspecified" {
                self.config.get("merge.default").unwrap_or("text").as_bytes()
            } else {
                driver
            };
            MergeRules {
                marker_size: String::from_utf8_lossy(size)
                    .parse()
                    .ok()
                    .filter(|size| *size > 0)
                    .unwrap_or(MergeRules::USUAL.marker_size),
                has_another_driver: !matches!(driver, b"text" | b"set" | b"pcc"),
                is_by_lines,
            }
        };
        let answers = fields.as_chunks().0;
        let mut all: Vec<_> = answers.iter().map(rules).collect();
        // The lines with which git-pcc installs its driver hide any rule that `.gitattributes` has got since.
        if let Some(worktree) = worktree
            && answers.iter().any(|[.., driver]| *driver == b"pcc")
        {
            let ruled = self.with_a_merge_rule(worktree, path_list(paths), &[])?;
            for ((path, rules), [.., driver]) in paths.iter().zip(&mut all).zip(answers) {
                rules.is_by_lines |= *driver == b"pcc" && ruled.iter().any(|it| it == path);
            }
        }
        Ok(all)
    }

    /// A file as the last merge left it, with the line ends that it has on disk.
    pub fn as_git_wrote(&self, checkout: &Checkout, path: &Path) -> Option<Vec<u8>> {
        let name = [b"AUTO_MERGE:", path.as_os_str().as_bytes()].concat();
        self.git_of(checkout, &["cat-file", "--filters"]).arg(path_from(&name)).run().ok()
    }

    /// The id that a file would have if it were staged.
    pub fn id_on_disk(&self, checkout: &Checkout, path: &Path) -> Option<Oid> {
        self.git_of(checkout, &["hash-object", "--"]).arg(path).id().ok()
    }

    /// After the filters and the encoding that its attributes ask for.
    pub fn as_it_would_be_staged(&self, checkout: &Checkout, path: &Path) -> Option<Vec<u8>> {
        let id = self.git_of(checkout, &["hash-object", "-w", "--"]).arg(path).id().ok()?;
        self.blobs([&id]).ok()?.pop()
    }

    /// Stages files as they are on disk, or their absence.
    pub fn stage(&self, checkout: &Checkout, paths: &[&Path]) -> Result<()> {
        let args = ["update-index", "--add", "--remove", "-z", "--stdin"];
        self.git_of(checkout, &args).input(path_list(paths)).run().map(drop)
    }

    pub fn stage_removal(&self, checkout: &Checkout, path: &Path) -> Result<()> {
        self.git_of(checkout, &["update-index", "--force-remove", "--"]).arg(path).run()?;
        crate::restore::remove_files(&checkout.path, [path.to_owned()].into_iter())
    }

    /// Stages one version, and writes it over the file. A submodule's own checkout stays where it is.
    pub fn stage_version(&self, checkout: &Checkout, entry: &TreeEntry) -> Result<()> {
        self.git_of(checkout, &["update-index", "-z", "--index-info"])
            .input(index_record(entry, 0, &entry.path))
            .run()?;
        if entry.mode != GITLINK {
            self.git_of(checkout, &["checkout-index", "--force", "--index", "--"])
                .arg(&entry.path)
                .run()?;
        }
        Ok(())
    }
}
