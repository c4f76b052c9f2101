//! Merges commits with `git merge-tree`, many pairs in one process.

use std::iter::Peekable;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::{fields, lines, path_from_bytes, unexpected_output};
use crate::repo::Repo;
use crate::worktree::Unmerged;

/// The environment variable that tells the merge driver that a merge's result is only looked at.
pub const MERGE_PREVIEW_VARIABLE: &str = "PCC_MERGE_PREVIEW";

/// This setting puts git's line merge in place of git-pcc's own driver. The driver would resolve conflicts without a
/// word, and callers must know of each one: they resolve it themselves, and report it.
const LINE_MERGE_DRIVER: &str =
    "merge.pcc.driver=git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1";

/// The result of merging two commits.
pub struct TreeMerge {
    /// The merged tree. Its files have conflict markers where there are conflicts.
    pub tree: Oid,
    pub is_clean: bool,
    pub unmerged: Vec<Unmerged>,
    /// Each conflict's kind as git names it, such as `modify/delete`, and its paths.
    pub conflict_kinds: Vec<(String, Vec<PathBuf>)>,
}

impl Repo {
    /// Merges each pair of our commit and theirs. Attributes come from the files in `worktree`, which are not touched.
    pub fn merge_trees(
        &self,
        worktree: Option<&Path>,
        pairs: &[(&Oid, &Oid)],
    ) -> Result<Vec<TreeMerge>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let mut args = Vec::new();
        if self.config.get("merge.pcc.driver").is_some() {
            args.extend(["-c", LINE_MERGE_DRIVER]);
        }
        args.extend(["merge-tree", "--write-tree", "--stdin", "-z", "--allow-unrelated-histories"]);
        let output = self
            .git_with_dirs(self.git_dir(), worktree, &args)
            .env(MERGE_PREVIEW_VARIABLE, "1")
            .input(lines(pairs.iter().map(|(ours, theirs)| format!("{ours} {theirs}"))))
            .bytes()?;

        let merges = parse_merges(&output);
        if merges.len() != pairs.len() {
            return Err(unexpected_output("git merge-tree printed something unexpected"));
        }
        Ok(merges)
    }
}

/// Reads the output of `git merge-tree --stdin -z`. Each merge has a status, a tree, its unmerged entries up to an
/// empty field, and then its messages.
fn parse_merges(output: &[u8]) -> Vec<TreeMerge> {
    let mut fields = fields(output).into_iter().peekable();
    let mut merges = Vec::new();
    while let Some(status) = fields.next() {
        // What a driver has printed, or git's advice on submodules, can come before the status in its field.
        let is_clean = match status.last() {
            Some(b'1') => true,
            Some(b'0') => false,
            _ => continue,
        };
        let Some(Ok(tree)) = fields.peek().map(|id| Oid::from_output(id)) else { continue };
        fields.next();

        let unmerged = Unmerged::parse_list(fields.by_ref().take_while(|field| !field.is_empty()));
        let kinds = if is_clean { Vec::new() } else { parse_conflict_messages(&mut fields) };
        merges.push(TreeMerge { tree, is_clean, unmerged, conflict_kinds: kinds });
    }
    merges
}

/// Reads one merge's messages, and returns the kind and the paths of those that tell of a conflict. Each message has
/// the number of its paths, those paths, its type, and a text for people.
fn parse_conflict_messages<'a>(
    fields: &mut Peekable<impl Iterator<Item = &'a [u8]>>,
) -> Vec<(String, Vec<PathBuf>)> {
    let parse_count = |field: &&[u8]| str::from_utf8(field).ok()?.parse::<usize>().ok();
    let mut conflicts = Vec::new();
    while let Some(path_count) = fields.peek().and_then(parse_count) {
        fields.next();
        let paths = fields.by_ref().take(path_count).map(path_from_bytes).collect();
        let message_type = String::from_utf8_lossy(fields.next().unwrap_or_default());
        if let Some(kind) = message_type.strip_prefix("CONFLICT") {
            conflicts.push((kind.trim_matches([' ', '(', ')']).to_owned(), paths));
        }
        let _text_for_people = fields.next();
    }
    conflicts
}
