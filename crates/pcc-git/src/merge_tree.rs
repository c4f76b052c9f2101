//! Merges commits in memory, many in one go.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::{Repo, TreeEntry, Unmerged, lines, path_from};

/// Tells the merge driver that nothing comes of this merge.
pub const PREVIEW: &str = "PCC_MERGE_PREVIEW";

/// Puts git's line merge in place of git-pcc's own driver. The driver would resolve conflicts without a word, and
/// callers must know of each one: they resolve it themselves, and report it.
const LINE_MERGE_DRIVER: &str =
    "merge.pcc.driver=git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1";

pub struct TreeMerge {
    /// With markers, where there are conflicts.
    pub tree: Oid,
    pub is_clean: bool,
    pub unmerged: Vec<Unmerged>,
    /// Each conflict's kind as git names it, such as `modify/delete`, and its paths.
    pub kinds: Vec<(String, Vec<PathBuf>)>,
}

/// A repository that reads this one's objects and attributes. What is written to it goes with it, and it
/// runs no merge driver, which could make a merge seem to keep what it has dropped.
pub struct Scratch {
    pub repo: Repo,
    _dir: tempfile::TempDir,
}

impl Repo {
    pub fn scratch(&self) -> Result<Scratch> {
        let dir = tempfile::tempdir().in_tmpdir()?;
        // Only the real repository can fetch what a partial clone lacks.
        if self.config.promisor().is_some() {
            // Uncommitted files are written here, and must stay out of the repository's own objects.
            let view = if self.objects.is_some() { self.clone() } else { self.snapshot_objects()? };
            return Ok(Scratch { repo: view.for_worktree(true), _dir: dir });
        }
        let mut files = self.git_dir_on_this_disk(&[self.objects_dir()]);
        files.extend(
            fs::read(self.common_dir.join("info/attributes"))
                .map(|text| ("info/attributes".into(), text)),
        );
        crate::private::write_git_dir(dir.path(), &files)?;
        let root = dir.path().to_owned();
        let repo = Self {
            common_dir: root.clone(),
            git_dir: root,
            checkout: None,
            config: Default::default(),
            is_trusting: false,
            is_sealed: true,
            objects: None,
        };
        Ok(Scratch { repo, _dir: dir })
    }

    /// Each pair is ours and theirs. Attributes come from the files in `worktree`, which are not touched.
    pub fn merge_trees(
        &self,
        worktree: Option<&Path>,
        pairs: &[(&Oid, &Oid)],
    ) -> Result<Vec<TreeMerge>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let args = ["merge-tree", "--write-tree", "--stdin", "-z", "--allow-unrelated-histories"];
        let has_our_driver = self.config.get("merge.pcc.driver").is_some();
        let options: &[&str] = if has_our_driver { &["-c", LINE_MERGE_DRIVER] } else { &[] };
        let args = [options, &args].concat();
        let git = self.git_with(self.git_dir(), worktree, &args).with(|git| git.env(PREVIEW, "1"));
        let merges = parse(
            &git.input(lines(pairs.iter().map(|(ours, theirs)| format!("{ours} {theirs}"))))
                .run()?,
        );
        if merges.len() == pairs.len() {
            Ok(merges)
        } else {
            Err(crate::unexpected("git merge-tree printed something unexpected"))
        }
    }

    /// A tree with these texts in place of some files.
    pub fn tree_with(&self, tree: &Oid, texts: &[(TreeEntry, Vec<u8>)]) -> Result<Oid> {
        let raw = self.raw(&self.common_dir)?;
        let store = |(entry, text): &(TreeEntry, Vec<u8>)| {
            let id = raw.git(&["hash-object", "-w", "--stdin"]).input(text.clone()).id()?;
            Ok(TreeEntry { id, ..entry.clone() })
        };
        self.tree_with_entries(tree, &texts.iter().map(store).collect::<Result<Vec<_>>>()?)
    }

    /// A tree with these entries in place of those at their paths. An entry whose mode is 0 removes its path.
    pub fn tree_with_entries(&self, tree: &Oid, entries: &[TreeEntry]) -> Result<Oid> {
        let raw = self.raw(&self.common_dir)?;
        raw.git(&["read-tree", tree.as_str()]).run()?;
        let records = entries.iter().flat_map(|it| crate::unmerged::index_record(it, 0, &it.path));
        raw.git(&["update-index", "-z", "--index-info"]).input(Vec::from_iter(records)).run()?;
        raw.git(&["write-tree", "--missing-ok"]).id()
    }
}

/// A driver's chatter, or git's advice on submodules, can come before a merge's status.
fn parse(output: &[u8]) -> Vec<TreeMerge> {
    let mut fields = output.split(|byte| *byte == 0).peekable();
    let mut merges = Vec::new();
    while let Some(status) = fields.next() {
        let tree = fields.peek().and_then(|id| Oid::from_output(id).ok());
        let (Some(status @ (b'0' | b'1')), Some(tree)) = (status.last(), tree) else { continue };
        fields.next();
        let entries: Vec<&[u8]> = fields.by_ref().take_while(|field| !field.is_empty()).collect();
        let mut kinds = Vec::new();
        let number = |field: &[u8]| str::from_utf8(field).ok()?.parse::<usize>().ok();
        while let Some(count) =
            fields.next_if(|field| *status == b'0' && number(field).is_some()).and_then(number)
        {
            let paths = fields.by_ref().take(count).map(path_from).collect();
            let kind = String::from_utf8_lossy(fields.next().unwrap_or_default());
            kinds.extend(
                kind.strip_prefix("CONFLICT")
                    .map(|kind| (kind.trim_matches([' ', '(', ')']).to_owned(), paths)),
            );
            fields.next();
        }
        merges.push(TreeMerge {
            tree,
            is_clean: *status == b'1',
            unmerged: Unmerged::parse_list(entries),
            kinds,
        });
    }
    merges
}
