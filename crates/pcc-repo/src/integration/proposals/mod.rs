//! Writes the trees with which a check judges a likely resolution: the proposals, and their variants that lack one
//! side's hunks. A variant always has the proposal's tests. This module writes objects, and runs nothing.
//! `evidence` judges a failure on such a variant.

mod evidence;

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::{Repo, TreeEntry, Unmerged};
use pcc_merge::proposal::{self, SplitFile, Variant};
use pcc_merge::syntax::{Language, file_kinds};

use super::changed_tests::{inline_tests, is_test};
use crate::merging::versions::VersionReader;
pub use evidence::is_evidence;
pub use pcc_merge::proposal::Side;

const DOCUMENT_PATTERNS: [&str; 4] = ["*.md", "*.rst", "*.adoc", "*.mdx"];
/// How many of the files that a side changed without a conflict are searched for names that a variant lacks.
const MAX_OTHER_FILES: usize = 500;

/// A file that the safe rules leave in conflict.
pub struct Conflict {
    /// The file's path and its merged mode.
    entry: TreeEntry,
    /// The base, ours and theirs.
    texts: [Vec<u8>; 3],
}

impl Conflict {
    /// Returns `None` unless both sides have a regular file that can be read.
    pub fn read(repo: &Repo, file: &Unmerged) -> Option<Self> {
        let [base, Some(ours), Some(theirs)] = &file.stages else { return None };
        let base_mode = base.as_ref().map(|base| base.mode);
        if !ours.is_file() || !theirs.is_file() || base.is_none() && ours.mode != theirs.mode {
            return None;
        }
        let base_id = base.as_ref().map(|base| &base.id);
        let texts = VersionReader::new(repo).read(base_id, &ours.id, &theirs.id)?;
        let mode = if base_mode == Some(ours.mode) { theirs.mode } else { ours.mode };
        Some(Self { entry: TreeEntry { mode, ..ours.clone() }, texts })
    }

    pub fn path(&self) -> &Path {
        &self.entry.path
    }

    /// Returns a resolution that keeps both sides whole, with one side's additions before the other's.
    pub fn propose(&self, first: Side) -> Option<Vec<u8>> {
        proposal::propose(self.path(), self.texts.each_ref().map(Vec::as_slice), first).ok()
    }
}

/// A resolution of all conflicts of a merge.
pub struct Proposal<'a> {
    repo: &'a Repo,
    pub tree: Oid,
    /// Each conflict, with its resolved text.
    files: Vec<(&'a Conflict, Vec<u8>)>,
}

/// The hunks of one file, of which a check must show that it misses one side's.
pub struct Split {
    file: usize,
    pub path: PathBuf,
    /// The side whose version the hunks get.
    pub remaining: Side,
    /// The file with that version of the hunks.
    text: Vec<u8>,
}

/// How much of a file a variant takes from the remaining side.
#[derive(Clone, Copy)]
pub enum Extent {
    Hunks,
    WholeFile,
}

pub struct VariantTree {
    pub tree: Oid,
    /// Whether a test that the other side wrote names something that this tree lacks, so that it may not compile.
    pub lacks_name_in_tests: bool,
}

/// A file that differs between a proposal and the remaining side.
struct Difference {
    entry: TreeEntry,
    proposed: Vec<u8>,
    /// This is `None` if the remaining side has no such file.
    remaining: Option<Vec<u8>>,
}

impl<'a> Proposal<'a> {
    /// Resolves the conflicts in `tree`. Returns `None` if one of them has no resolution that keeps both sides whole.
    pub fn write(
        repo: &'a Repo,
        tree: &Oid,
        conflicts: &'a [Conflict],
        first: Side,
    ) -> Result<Option<Self>> {
        let files = conflicts.iter().map(|conflict| Some((conflict, conflict.propose(first)?)));
        let Some(files) = files.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let contents: Vec<_> =
            files.iter().map(|(conflict, text)| (conflict.entry.clone(), text.clone())).collect();
        Ok(Some(Self { repo, tree: repo.tree_with_contents(tree, &contents)?, files }))
    }

    /// Returns the splits that the check must notice. Tests and documents have none unless nothing else conflicts, and
    /// nor has a side whose hunks are only comments. `commands` are the check's command lines.
    pub fn splits(&self, commands: &[String]) -> Vec<Split> {
        let is_code = |path: &Path| {
            !is_test(path, commands)
                && !DOCUMENT_PATTERNS.iter().any(|pattern| file_kinds::matches(pattern, path))
        };
        let has_code = self.files.iter().any(|(conflict, _)| is_code(conflict.path()));

        let mut splits = Vec::new();
        for (file, (conflict, proposed)) in self.files.iter().enumerate() {
            let path = conflict.path();
            if has_code && !is_code(path) {
                continue;
            }
            // The session's own hunks go first, since its tests are the likeliest to be missing.
            for remaining in Side::BOTH {
                let texts = conflict.texts.each_ref().map(Vec::as_slice);
                let alone = proposal::with_hunks_of(path, texts, remaining);
                let text = with_inline_tests_of(path, &alone, proposed);
                if !proposal::has_same_code(path, [&text, proposed]) {
                    splits.push(Split { file, path: path.to_owned(), remaining, text });
                }
            }
        }
        splits
    }

    /// Returns a function to which a side passes an argument by position, if that position is now another parameter's.
    /// `commits` are ours and theirs.
    pub fn function_with_displaced_argument(&self, commits: [&Oid; 2]) -> Result<Option<String>> {
        // Only a file in which the sides differ can have a call that uses a new parameter.
        let mut paths = self.repo.paths_that_differ(commits[0], commits[1])?;
        paths.retain(|path| Language::of(path).is_some());
        for (side, commit) in Side::BOTH.into_iter().zip(commits) {
            let versions = |path: &PathBuf| {
                Some([self.repo.file_at(commit, path)?, self.repo.file_at(&self.tree, path)?])
            };
            let files: Vec<_> = paths.iter().take(MAX_OTHER_FILES).filter_map(versions).collect();
            let callers: Vec<_> =
                files.iter().map(|texts| texts.each_ref().map(Vec::as_slice)).collect();
            for (conflict, proposed) in &self.files {
                let texts = [&conflict.texts[side.index()][..], proposed];
                let found =
                    proposal::function_with_displaced_argument(conflict.path(), texts, &callers);
                if found.is_some() {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }

    /// Writes the tree for a split. `remaining_commit` is the commit of the side that remains.
    pub fn write_variant(
        &self,
        split: &Split,
        extent: Extent,
        remaining_commit: &Oid,
        commands: &[String],
    ) -> Result<VariantTree> {
        let mut tests = Vec::new();
        let mut code = Vec::new();
        let mut subject = 0;
        for file in self.differences(split, remaining_commit)? {
            let path = &file.entry.path;
            if *path == split.path {
                subject = code.len();
            } else if is_test(path, commands) {
                tests.push(file.proposed);
                continue;
            }
            let inline = inline_tests(path, &file.proposed).into_iter();
            tests.extend(inline.map(|range| file.proposed[range].to_vec()));
            if let Some(remaining) = &file.remaining {
                let remaining = with_inline_tests_of(path, remaining, &file.proposed);
                code.push((file.entry, file.proposed, remaining));
            }
        }

        let mut files = Vec::new();
        for (entry, proposed, remaining) in &code {
            files.push(SplitFile { path: &entry.path, proposed, remaining });
        }
        let start = match extent {
            Extent::Hunks => split.text.clone(),
            Extent::WholeFile => files[subject].remaining.to_vec(),
        };
        let variant = Variant::new(&files, subject, start);
        let lacks_name_in_tests = tests.iter().any(|text| variant.lacks_name_in(text));
        let texts = variant.texts.into_iter().map(|(index, text)| (code[index].0.clone(), text));
        let tree = self.repo.tree_with_contents(&self.tree, &texts.collect::<Vec<_>>())?;
        Ok(VariantTree { tree, lacks_name_in_tests })
    }

    /// Returns the split's own file, and the files with a grammar in which the side that is left out has changes.
    fn differences(&self, split: &Split, remaining_commit: &Oid) -> Result<Vec<Difference>> {
        let (conflict, proposed) = &self.files[split.file];
        let mut differences = vec![Difference {
            entry: conflict.entry.clone(),
            proposed: proposed.clone(),
            remaining: Some(conflict.texts[split.remaining.index()].clone()),
        }];

        let mut changes = self.repo.changes(remaining_commit, &self.tree)?;
        changes.retain(|change| {
            change.path != split.path
                && change.new_mode != 0
                && change.is_regular_file_change()
                && Language::of(&change.path).is_some()
        });
        for change in changes.into_iter().take(MAX_OTHER_FILES) {
            let old_id = if change.old_mode == 0 { None } else { Some(&change.old_id) };
            // A file that is too large to be read is also too large to be parsed.
            let Ok(mut texts) = self.repo.read_blobs([&change.new_id].into_iter().chain(old_id))
            else {
                continue;
            };
            differences.push(Difference {
                entry: TreeEntry { mode: change.new_mode, id: change.new_id, path: change.path },
                proposed: texts.remove(0),
                remaining: texts.pop(),
            });
        }
        Ok(differences)
    }
}

/// Returns a source file with the tests that another version of it has inside, in place of its own.
fn with_inline_tests_of(path: &Path, text: &[u8], other: &[u8]) -> Vec<u8> {
    let mut tests = inline_tests(path, other).into_iter().map(|range| &other[range]);
    let mut result = Vec::new();
    let mut copied_up_to = 0;
    for range in inline_tests(path, text) {
        result.extend(&text[copied_up_to..range.start]);
        result.extend(tests.next().unwrap_or_default());
        copied_up_to = range.end;
    }
    result.extend(&text[copied_up_to..]);
    for test in tests {
        result.extend([b"\n", test, b"\n"].concat());
    }
    result
}
