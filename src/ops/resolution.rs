//! What the structural merge makes of the conflicts of a merge that git made in memory.

use std::path::{Path, PathBuf};

use super::merge_file::{self, Outcome};
use crate::error::{Context, Result};
use crate::git::{MergeRules, Repo, TreeEntry, TreeMerge, Unmerged};
use crate::merge::advice::Conflicted;
use crate::model::{Oid, lossy_path, name_of};

const MARKER_SIZE: usize = MergeRules::USUAL.marker_size;

/// A conflict that is left: its path, the symbol that it lies in, and its kind.
pub type Left = (String, Option<String>, String);

/// How far a resolution can be trusted without a check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// It joins edits inside one statement or block.
    Guess,
    /// It puts independent changes side by side.
    Independent,
}

pub enum Verdict {
    Resolved(TreeEntry, Vec<u8>, Certainty),
    Left(Vec<Left>),
}

/// The kinds that git gave a path, but for that of conflicting lines.
pub fn other_kinds<'a>(merge: &'a TreeMerge, path: &'a Path) -> impl Iterator<Item = &'a str> {
    let of_path = merge.kinds.iter().filter(move |(_, paths)| paths.iter().any(|it| it == path));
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

/// As the merge driver would. `repo` has the merge's objects.
pub fn judge(repo: &Repo, merge: &TreeMerge, file: &Unmerged) -> Result<Verdict> {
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
    let Ok(mut texts) = repo.blobs(base.iter().chain([ours, theirs]).map(|it| &it.id)) else {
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
    let request = merge_file::Request {
        files: files.each_ref().map(PathBuf::as_path),
        labels: labels.map(Into::into),
        path: &file.path,
        marker_size: MARKER_SIZE,
        min_confidence: None,
    };
    let merge_file::Report { outcome, is_guess, .. } = merge_file::merge_file(&request)?;
    let text = std::fs::read(&files[1]).on_path("read", &files[1])?;
    if matches!(outcome, Outcome::Clean | Outcome::Resolved) {
        let mode = if base.as_ref().is_some_and(|base| base.mode == ours.mode) {
            theirs.mode
        } else {
            ours.mode
        };
        let certainty = if is_guess { Certainty::Guess } else { Certainty::Independent };
        return Ok(Verdict::Resolved(TreeEntry { mode, ..ours.clone() }, text, certainty));
    }
    let marked = Conflicted {
        path: &file.path,
        stages: [&texts[0], &texts[1], &texts[2]],
        text: &text,
        marker_size: MARKER_SIZE,
    };
    let kind = |kind| if base.is_some() { name_of(kind) } else { kind_name("add/add") };
    let mut left: Vec<Left> = marked
        .places()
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
    let kinds = merge.kinds.iter().filter(|_| !merge.is_clean && merge.unmerged.is_empty());
    kinds.map(|(kind, paths)| {
        (paths.first().map(|it| lossy_path(it)).unwrap_or_default(), None, kind_name(kind))
    })
}
