//! Views of a repository. A view is a [`Repo`] whose new objects go into another folder than the repository's own.
//!
//! An object that can already be read is not written again. So a view must never move one of the repository's refs or
//! write one of its indexes: these would name objects that the repository itself lacks.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pcc_core::error::{Context, Result};
use pcc_core::scratch_dir::ScratchDir;

use super::Repo;
use crate::config::Config;
use crate::odb::{ObjectDatabase, alternates_file, with_alternates};

/// The snapshot store's folder in the repository's common directory. It is not under `pcc/`, so that `undo` still
/// works after someone has deleted that folder to start afresh.
pub const SNAPSHOT_STORE: &str = "pcc-snapshots";

#[derive(Debug)]
pub(super) struct View {
    pub objects: Arc<ObjectDatabase>,
    /// The list of the commits at which the view's history stops, if it has another than the repository.
    pub shallow_file: Option<PathBuf>,
    /// A folder that holds the view's objects, and is deleted with the view.
    temporary_dir: Option<ScratchDir>,
}

/// A throwaway repository that reads another's objects and attributes. It runs no merge driver, which could make a
/// merge seem to keep what it has dropped.
pub struct Scratch {
    pub repo: Repo,
}

impl Repo {
    /// Returns the objects that this repository or view reads and writes.
    pub(crate) fn object_database(&self) -> &ObjectDatabase {
        self.view.as_ref().map_or(&self.own_objects, |view| &view.objects)
    }

    /// Returns the folder that new objects go into.
    pub(crate) fn objects_dir(&self) -> &Path {
        &self.object_database().dir
    }

    /// Returns the repository's own object folder, followed by those that it borrows from.
    pub fn object_dirs(&self) -> Vec<PathBuf> {
        with_alternates(&self.own_objects.dir)
    }

    /// Returns the file that lists the commits whose parents are missing on purpose. It need not exist.
    pub(crate) fn shallow_file(&self) -> PathBuf {
        let of_the_view = self.view.as_ref().and_then(|view| view.shallow_file.clone());
        of_the_view.unwrap_or_else(|| self.common_dir.join("shallow"))
    }

    pub(crate) fn is_view(&self) -> bool {
        self.view.is_some()
    }

    /// Whether new objects are deleted with this view, so that they need not reach the disk.
    pub(crate) fn has_temporary_objects(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.temporary_dir.is_some())
    }

    /// Returns the repository itself, even if this is a view of it.
    pub(crate) fn without_view(&self) -> Self {
        Self { view: None, ..self.clone() }
    }

    /// Returns a view that has the objects of this folder, and of the folders that it lists as its alternates.
    pub(crate) fn with_objects_in(&self, dir: &Path) -> Self {
        self.with_view(self.objects_at(dir), None, None)
    }

    /// Returns a view that reads the repository's objects, and keeps new ones in this folder, which it creates.
    pub fn with_new_objects_in(&self, dir: &Path) -> Result<Self> {
        // The list is checked each time, since the repository may have been moved.
        write_alternates(dir, std::slice::from_ref(&self.own_objects.dir))?;
        Ok(self.with_objects_in(dir))
    }

    /// Returns a view that reads the objects of these folders. What it writes is deleted with it.
    pub(crate) fn with_temporary_objects(&self, alternates: &[PathBuf]) -> Result<Self> {
        let dir = ScratchDir::new()?;
        write_alternates(dir.path(), alternates)?;
        Ok(self.with_view(self.objects_at(dir.path()), None, Some(dir)))
    }

    /// Returns a view with the objects of the snapshot store, which must exist. All such views share one cache.
    pub(crate) fn with_snapshot_store_objects(&self, shallow_file: Option<PathBuf>) -> Self {
        let dir = self.common_dir.join(SNAPSHOT_STORE).join("objects");
        let objects = self.objects_cache.snapshot_store.get_or_init(|| self.objects_at(&dir));
        self.with_view(objects.clone(), shallow_file, None)
    }

    /// Returns a temporary repository that has this one's objects and attributes, and none of the user's settings.
    pub(crate) fn isolated_copy(&self) -> Result<Self> {
        let dir = ScratchDir::new()?;
        let git_dir = dir.path().to_owned();
        let attributes = fs::read(self.common_dir.join("info/attributes")).unwrap_or_default();
        self.write_temporary_git_dir(&git_dir, &[self.objects_dir().to_owned()], attributes)?;

        let mut repo =
            Self::new(git_dir.clone(), git_dir, Config::default(), self.own_objects.hash);
        repo.ignores_user_config = true;
        Ok(repo.with_view(repo.own_objects.clone(), None, Some(dir)))
    }

    fn objects_at(&self, dir: &Path) -> Arc<ObjectDatabase> {
        Arc::new(ObjectDatabase::new(dir.to_owned(), self.own_objects.hash))
    }

    fn with_view(
        &self,
        objects: Arc<ObjectDatabase>,
        shallow_file: Option<PathBuf>,
        temporary_dir: Option<ScratchDir>,
    ) -> Self {
        Self { view: Some(Arc::new(View { objects, shallow_file, temporary_dir })), ..self.clone() }
    }
}

/// Makes `dir` an object folder that borrows from the `alternates`, unless it is one already.
fn write_alternates(dir: &Path, alternates: &[PathBuf]) -> Result<()> {
    let content = alternates_file(alternates);
    let file = dir.join("info/alternates");
    if fs::read(&file).is_ok_and(|existing| existing == content) {
        return Ok(());
    }
    for subfolder in ["pack", "info"] {
        fs::create_dir_all(dir.join(subfolder)).on_path("write to", dir)?;
    }
    fs::write(&file, content).on_path("write to", dir)
}
