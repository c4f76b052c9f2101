//! Views of a repository whose objects lie in another folder, and the copying of objects between folders.
//!
//! Git does not write an object that it can already read. So a view must never move one of the repository's refs or
//! write one of its indexes: these would name objects that the repository itself lacks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::{Repo, lines};

/// The folder into which a view writes its objects.
#[derive(Debug)]
pub(super) enum ObjectDir {
    Lasting(PathBuf),
    /// That of the snapshot store, with the list of the commits at which its history stops, if there are any.
    Store(PathBuf, Option<PathBuf>),
    Temporary(tempfile::TempDir),
}

impl Repo {
    /// The folder that new objects go into.
    pub(super) fn objects_dir(&self) -> PathBuf {
        match self.objects.as_deref() {
            Some(ObjectDir::Lasting(dir) | ObjectDir::Store(dir, _)) => dir.clone(),
            Some(ObjectDir::Temporary(dir)) => dir.path().to_owned(),
            None => self.common_dir.join("objects"),
        }
    }

    /// The repository itself, even if this is a view of it.
    pub(super) fn with_own_objects(&self) -> Self {
        Self { objects: None, ..self.clone() }
    }

    /// A view that has the objects of this folder, and of the folders that it lists as its alternates.
    pub(super) fn with_objects_in(&self, dir: &Path) -> Self {
        Self { objects: Some(Arc::new(ObjectDir::Lasting(dir.to_owned()))), ..self.clone() }
    }

    /// A view that reads the repository's objects, and keeps new ones in this folder, which it creates.
    pub fn with_new_objects_in(&self, dir: &Path) -> Result<Self> {
        // It is written each time, since the repository may have been moved.
        list_alternates(dir, &[self.common_dir.join("objects")])?;
        Ok(self.with_objects_in(dir))
    }

    /// A view that also reads the objects of these folders and of the snapshots. What it writes goes with it.
    pub fn also_reading(&self, dirs: &[PathBuf]) -> Result<Self> {
        let temporary = tempfile::tempdir().in_tmpdir()?;
        let snapshots = self.snapshot_objects()?.objects_dir();
        list_alternates(temporary.path(), &[dirs, &[snapshots]].concat())?;
        Ok(Self { objects: Some(Arc::new(ObjectDir::Temporary(temporary))), ..self.clone() })
    }

    /// Those of the objects that cannot be read here. A partial clone fetches nothing to find out.
    pub(super) fn missing_among(&self, ids: &[Oid]) -> Result<Vec<Oid>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let raw = self.raw(&self.common_dir)?;
        let check = raw.git(&["cat-file", "--batch-check=%(objectname)"]);
        let answers = check.input(lines(ids)).text()?;
        answers.lines().filter_map(|line| line.strip_suffix(" missing")).map(Oid::parse).collect()
    }

    /// Copies from `source` those of the objects that it has and this repository lacks.
    pub(super) fn copy_objects_from(&self, source: &Self, ids: &[Oid]) -> Result<()> {
        let mut wanted = self.missing_among(ids)?;
        let unavailable = source.missing_among(&wanted)?;
        let unavailable = std::collections::HashSet::<Oid>::from_iter(unavailable);
        wanted.retain(|id| !unavailable.contains(id));
        if wanted.is_empty() {
            return Ok(());
        }
        let dir = source.objects_dir();
        let pack = tempfile::NamedTempFile::new_in(&dir).on_path("write to", &dir)?;
        let output = pack.reopen().on_path("write", pack.path())?;
        let packing = source.git(&["pack-objects", "--stdout", "--quiet", "--window=0"]);
        packing.input(lines(&wanted)).with(|git| git.stdout(output)).run()?;
        let input = File::open(pack.path()).on_path("read", pack.path())?;
        let raw = self.raw(&self.common_dir)?;
        raw.git(&["unpack-objects", "-q"]).with(|git| git.stdin(input)).run().map(drop)
    }

    /// The objects that `git rev-list --objects` lists for these lines of revisions, without those that are missing.
    pub(super) fn list_objects(&self, revisions: &str, arguments: &[&str]) -> Result<Vec<Oid>> {
        let list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin"];
        let listing = self.git(&[&list, arguments].concat()).input(revisions).text()?;
        listing.lines().map(Oid::parse).collect()
    }
}

fn list_alternates(dir: &Path, alternates: &[PathBuf]) -> Result<()> {
    let list = crate::private::alternates(alternates);
    let file = dir.join("info/alternates");
    if fs::read(&file).is_ok_and(|found| found == list) {
        return Ok(());
    }
    fs::create_dir_all(dir.join("pack"))
        .and_then(|()| fs::create_dir_all(dir.join("info")))
        .and_then(|()| fs::write(&file, list))
        .on_path("write to", dir)
}

/// The packs, their indexes and the loose objects of an object folder, by their paths in it.
pub(super) fn object_files(dir: &Path) -> Vec<PathBuf> {
    let is_searched = |entry: &walkdir::DirEntry| entry.file_name() != "info";
    let walk = walkdir::WalkDir::new(dir).max_depth(2).into_iter().filter_entry(is_searched);
    let files = walk.flatten().filter(|entry| entry.depth() == 2 && !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(dir).ok()?.to_owned())).collect()
}

/// Gives a file a second name, or makes a copy on a file system that has no hard links.
pub fn link_or_copy(from: &Path, to: &Path) -> std::io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder)?;
    if fs::hard_link(from, to).is_ok() || to.exists() {
        return Ok(());
    }
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, copy.path())?;
    copy.as_file().sync_all()?;
    copy.persist(to)?;
    Ok(())
}
