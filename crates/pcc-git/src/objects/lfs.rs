//! Reads the pointers of Git LFS, and reads and adds to the repository's store of its objects.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::lfs::{MAX_POINTER_BYTES, hash_in_pointer};
use sha2::{Digest, Sha256};

use crate::command::lines;
use crate::repo::Repo;

/// The SHA-256 by which Git LFS names a file's content.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LfsId(String);

impl LfsId {
    pub fn parse(text: &str) -> Option<Self> {
        let is_digit = |digit: u8| matches!(digit, b'0'..=b'9' | b'a'..=b'f');
        if text.len() == 64 && text.bytes().all(is_digit) {
            Some(Self(text.to_owned()))
        } else {
            None
        }
    }

    pub(crate) fn in_pointer(content: &[u8]) -> Option<Self> {
        Self::parse(hash_in_pointer(content)?)
    }

    /// Returns the object's path below a repository's folder `lfs`.
    pub fn path_in_store(&self) -> PathBuf {
        ["objects", &self.0[..2], &self.0[2..4], &self.0].iter().collect()
    }
}

impl Repo {
    fn lfs_store(&self) -> PathBuf {
        self.common_dir.join(self.config.get("lfs.storage").unwrap_or("lfs"))
    }

    pub fn has_lfs_store(&self) -> bool {
        self.lfs_store().join("objects").is_dir()
    }

    /// Returns the path at which the store has this object, if it has it.
    pub fn lfs_object(&self, id: &LfsId) -> Option<PathBuf> {
        Some(self.lfs_store().join(id.path_in_store())).filter(|path| path.is_file())
    }

    /// Returns the position in the list of each object that is a pointer, with what it points to.
    pub fn lfs_pointers(&self, objects: &[&Oid]) -> Result<Vec<(usize, LfsId)>> {
        let cat_file = self.git(&["cat-file", "--batch-check=%(objecttype) %(objectsize)"]);
        let is_small_blob = |line: &str| {
            let size = line.strip_prefix("blob ").and_then(|size| size.parse::<u64>().ok());
            size.is_some_and(|size| size < MAX_POINTER_BYTES)
        };
        let listing = cat_file.input(lines(objects)).text()?;
        let small: Vec<usize> = (listing.lines().enumerate())
            .filter_map(|(position, line)| is_small_blob(line).then_some(position))
            .collect();
        let contents = self.read_blobs(small.iter().map(|position| objects[*position]))?;
        let pointers = small.into_iter().zip(contents);
        Ok(pointers
            .filter_map(|(position, content)| Some((position, LfsId::in_pointer(&content)?)))
            .collect())
    }

    /// Links the objects that the commits of `tip` add to `known` into a folder, where `git lfs prune` leaves them.
    pub fn keep_lfs_objects(&self, tip: &Oid, known: &[Oid], folder: &Path) -> Result<()> {
        let objects = self.new_objects(tip, known)?;
        for (_, id) in self.lfs_pointers(&objects.iter().map(|(id, _)| id).collect::<Vec<_>>())? {
            if let Some(path) = self.lfs_object(&id) {
                link_unless_there(&path, &folder.join(&id.0))?;
            }
        }
        Ok(())
    }

    /// Puts the objects of such a folder back into the store.
    pub fn restore_lfs_objects(&self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if let Some(id) = entry.file_name().to_str().and_then(LfsId::parse) {
                link_unless_there(&entry.path(), &self.lfs_store().join(id.path_in_store()))?;
            }
        }
        Ok(())
    }

    /// Replaces a file that is a pointer with what it points to, if the store has that.
    pub fn fill_lfs_pointer(&self, path: &Path) -> Result<()> {
        let is_small = fs::symlink_metadata(path)
            .is_ok_and(|file| file.is_file() && file.len() < MAX_POINTER_BYTES);
        if is_small
            && let Some(id) = LfsId::in_pointer(&fs::read(path).on_path("read", path)?)
            && let Some(object) = self.lfs_object(&id)
        {
            let copy = || io::copy(&mut fs::File::open(object)?, &mut fs::File::create(path)?);
            copy().on_path("write", path)?;
        }
        Ok(())
    }

    /// Returns a new file on the store's disk, for [`Self::add_lfs_object`].
    pub fn new_lfs_file(&self) -> Result<tempfile::NamedTempFile> {
        let folder = self.lfs_store().join("tmp");
        fs::create_dir_all(&folder).on_path("create", &folder)?;
        tempfile::NamedTempFile::new_in(&folder).on_path("write to", &folder)
    }

    /// Moves a file into the store if it has this hash, and returns whether it has.
    pub fn add_lfs_object(&self, id: &LfsId, file: tempfile::NamedTempFile) -> Result<bool> {
        if hash_of(file.path()).on_path("read", file.path())? != id.0 {
            return Ok(false);
        }
        let path = self.lfs_store().join(id.path_in_store());
        let store = || {
            file.as_file().sync_all()?;
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            file.persist(&path)?;
            io::Result::Ok(true)
        };
        store().on_path("write", &path)
    }
}

fn link_unless_there(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        return Ok(());
    }
    fs::create_dir_all(to.parent().unwrap_or(to)).on_path("write", to)?;
    // The store may be on another disk.
    if fs::hard_link(from, to).is_err() {
        fs::copy(from, to).on_path("write", to)?;
    }
    Ok(())
}

fn hash_of(path: &Path) -> io::Result<String> {
    let mut file = fs::File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(pcc_core::hex(&hasher.finalize()))
}
