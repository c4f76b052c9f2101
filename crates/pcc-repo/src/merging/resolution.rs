//! What the structural merge makes of a merge that git made in memory: of its conflicts, and of the files that git
//! merged without one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::{Oid, config, lossy_path, name_of};
use pcc_git::{Change, MergeRules, Repo, TreeEntry, TreeMerge, Unmerged};
use pcc_merge::advice::{ConflictKind, ConflictedFile};
use pcc_merge::syntax::file_kinds;
use pcc_merge::{Allowed, Declined, Fault};

use crate::integration::merge_driver::{self, Outcome};
use crate::project::Project;

const MARKER_SIZE: usize = MergeRules::DEFAULT.marker_size;

/// A conflict that is left: its path, the symbol that it lies in, and its kind.
pub type Left = (String, Option<String>, String);

pub enum Verdict {
    Resolved(TreeEntry, Vec<u8>),
    Left(Vec<Left>),
}

/// The kind of conflict of a file in which git's merge has a definition or a key twice.
pub const DOUBLED: &str = "doubled";
/// The kind of conflict of a changelog in which git's merge has a new entry under a release.
pub const SLID_ENTRY: &str = "slid_entry";

/// The rules for these paths, in their order. The structural merge is off for a path if the settings say so, or the
/// attributes in `worktree`, or those in the main checkout.
pub fn merge_rules(
    project: &Project,
    repo: &Repo,
    worktree: Option<&Path>,
    paths: &[&Path],
) -> Result<Vec<MergeRules>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut all = repo.merge_rules(worktree, paths)?;
    let is_on = project.settings.value(None, config::MERGE_STRUCTURAL)?;
    for rules in &mut all {
        rules.is_line_merge_only |= !is_on;
    }
    if let Some(home) = project.repo.home_checkout().filter(|home| Some(&**home) != worktree) {
        for (rules, at_home) in all.iter_mut().zip(project.repo.merge_rules(Some(&home), paths)?) {
            rules.is_line_merge_only |= at_home.is_line_merge_only;
        }
    }
    Ok(all)
}

/// A file that both sides changed, in different ways.
#[derive(Debug)]
pub struct ChangedByBoth {
    /// Its path in the merge.
    pub path: PathBuf,
    /// Its blobs in the base, ours and theirs. The first is null if both sides created it.
    ids: [Oid; 3],
}

/// What one side has changed.
pub struct Side<'a> {
    pub base: &'a Oid,
    pub tip: &'a Oid,
    pub changes: &'a [Change],
}

/// The files that both sides changed and that have rules, also where one side renamed the file.
pub fn changed_by_both(repo: &Repo, sides: [Side; 2]) -> Result<Vec<ChangedByBoth>> {
    let by_path = sides.each_ref().map(|side| {
        let files = side.changes.iter().filter(|change| change.is_regular_file_change());
        BTreeMap::<&Path, &Change>::from_iter(files.map(|change| (&*change.path, change)))
    });
    let mut renames = [None, None];
    let mut found = Vec::new();
    for (path, ours) in &by_path[0] {
        let Some(theirs) = by_path[1].get(path).filter(|it| it.new_id != ours.new_id) else {
            continue;
        };
        let mut path = path.to_path_buf();
        let mut versions = [*ours, *theirs];
        if let Some(side) = versions.iter().position(|change| change.new_mode == 0) {
            if renames[side].is_none() {
                renames[side] = Some(repo.renames(sides[side].base, sides[side].tip)?);
            }
            let renamed = renames[side].iter().flatten().find(|(old, _)| *old == path);
            let Some(moved) = renamed.and_then(|(_, new)| by_path[side].get(&**new)) else {
                continue;
            };
            path = moved.path.clone();
            versions[side] = moved;
        }
        if file_kinds::has_rules(&path) {
            let ids = [&ours.old_id, &versions[0].new_id, &versions[1].new_id].map(Oid::clone);
            found.push(ChangedByBoth { path, ids });
        }
    }
    Ok(found)
}

/// What is wrong with a file that `tree` has as git merged it, without a conflict.
pub fn fault_in(repo: &Repo, tree: &Oid, file: &ChangedByBoth) -> Option<Left> {
    // A file that is too large to read is too large to examine.
    let mut texts = repo.read_blobs(file.ids.iter().filter(|id| !id.is_null())).ok()?;
    texts.splice(..0, file.ids[0].is_null().then(Vec::new));
    let merged = repo.file_at(tree, &file.path)?;
    let texts = [&texts[0], &texts[1], &texts[2], &merged].map(Vec::as_slice);
    let (name, kind) = match pcc_merge::fault_in_clean_merge(&file.path, texts)? {
        Fault::Doubled(name) => (name, DOUBLED),
        Fault::SlidUnder(release) => (release, SLID_ENTRY),
        _ => return None,
    };
    Some((lossy_path(&file.path), Some(name), kind.to_owned()))
}

/// The kinds that git gave a path, but for that of conflicting lines.
pub fn other_kinds<'a>(merge: &'a TreeMerge, path: &'a Path) -> impl Iterator<Item = &'a str> {
    let of_path =
        merge.conflict_kinds.iter().filter(move |(_, paths)| paths.iter().any(|it| it == path));
    of_path.map(|(kind, _)| kind.as_str()).filter(|kind| *kind != "contents")
}

pub fn kind_name(kind: &str) -> String {
    match kind {
        "rename/rename" => "rename".to_owned(),
        "distinct modes" => "file_directory".to_owned(),
        _ if kind.contains("directory rename")
            || kind.contains("dir rename")
            || kind == "file location" =>
        {
            "rename".to_owned()
        }
        _ if kind.starts_with("submodule") => "submodule".to_owned(),
        _ => kind.replace(['/', ' '], "_"),
    }
}

/// Git parks a file that is in a folder's way under its name and a commit's id.
fn unparked(path: &Path) -> String {
    let name =
        path.to_str().and_then(|it| it.rsplit_once('~')).filter(|(_, id)| Oid::parse(id).is_ok());
    name.map_or_else(|| lossy_path(path), |(name, _)| name.to_owned())
}

/// `repo` has the merge's objects.
pub fn judge(repo: &Repo, merge: &TreeMerge, file: &Unmerged, allowed: Allowed) -> Result<Verdict> {
    let whole = |kind: &str| Ok(Verdict::Left(vec![(unparked(&file.path), None, kind_name(kind))]));
    if let Some(kind) = other_kinds(merge, &file.path).next() {
        return whole(kind);
    }
    let (base, ours, theirs) = match &file.stages {
        [base, Some(ours), Some(theirs)]
            if ours.is_file()
                && theirs.is_file()
                && (base.is_some() || ours.mode == theirs.mode) =>
        {
            (base, ours, theirs)
        }
        [None, ..] => return whole("add/add"),
        _ => return whole("content"),
    };
    let Ok(mut texts) = repo.read_blobs(base.iter().chain([ours, theirs]).map(|it| &it.id)) else {
        return whole("content");
    };
    texts.splice(..0, base.is_none().then(Vec::new));
    let dir = tempfile::tempdir().in_tmpdir()?;
    let labels = ["base", "ours", "theirs"];
    let files = labels.map(|name| dir.path().join(name));
    files
        .iter()
        .zip(&texts)
        .try_for_each(|(file, text)| std::fs::write(file, text))
        .on_path("write to", dir.path())?;
    let request = merge_driver::Request {
        files: files.each_ref().map(PathBuf::as_path),
        labels: labels.map(Into::into),
        path: &file.path,
        marker_size: MARKER_SIZE,
        allowed,
    };
    let merge_driver::Report { outcome, declined, .. } = merge_driver::merge_file(&request)?;
    if matches!(declined, Some(Declined::ToRegenerate(_))) {
        return whole(&name_of(ConflictKind::LockFile));
    }
    let text = std::fs::read(&files[1]).on_path("read", &files[1])?;
    if matches!(outcome, Outcome::Clean | Outcome::Resolved) {
        let mode = if base.as_ref().is_some_and(|base| base.mode == ours.mode) {
            theirs.mode
        } else {
            ours.mode
        };
        return Ok(Verdict::Resolved(TreeEntry { mode, ..ours.clone() }, text));
    }
    let marked = ConflictedFile {
        path: &file.path,
        stages: [&texts[0], &texts[1], &texts[2]],
        text: &text,
        marker_size: MARKER_SIZE,
    };
    let kind = |kind| if base.is_some() { name_of(kind) } else { kind_name("add/add") };
    let mut left: Vec<Left> = marked
        .symbols_and_kinds()
        .into_iter()
        .map(|(symbol, it)| (lossy_path(&file.path), symbol, kind(it)))
        .collect();
    left.dedup_by(|next, last| next.1 == last.1);
    if left.is_empty() {
        whole(if outcome == Outcome::Binary { "binary" } else { "content" })
    } else {
        Ok(Verdict::Left(left))
    }
}

/// Conflicts that git reports without leaving any path unmerged, as when a folder was split in two.
pub fn pathless(merge: &TreeMerge) -> impl Iterator<Item = Left> {
    let kinds =
        merge.conflict_kinds.iter().filter(|_| !merge.is_clean && merge.unmerged.is_empty());
    kinds.map(|(kind, paths)| {
        (paths.first().map(|it| lossy_path(it)).unwrap_or_default(), None, kind_name(kind))
    })
}
