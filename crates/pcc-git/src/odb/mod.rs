//! Reads and writes the files of a git object database in this process, with gitoxide's loose store and packs.
//!
//! gitoxide's combined store is not used, for two reasons. It does not say which file holds an object, and a write
//! must renew that file's time to keep it from `git gc`. And it resolves the relative alternates of an alternate
//! against the wrong folder.
//!
//! This module never starts git. Whoever finds that an object cannot be read here asks git for it.

mod files;
mod folder;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use gix_hash::ObjectId;
use gix_object::Kind;
use pcc_core::Oid;
use pcc_core::error::{Context, Result};

pub use files::link_or_copy;
pub(crate) use files::{alternates_file, object_files, with_alternates};
use folder::{ObjectFolder, PackDecoder};

/// The size of the largest object that is read in this process.
pub(crate) const MAX_OBJECT_BYTES: usize = 32 << 20;
/// The cache of commits and trees is emptied when it grows past this size.
const MAX_CACHE_BYTES: usize = 32 << 20;

/// An object's type and content.
#[derive(Clone)]
pub(crate) struct Object {
    pub kind: Kind,
    pub data: Arc<Vec<u8>>,
}

/// An object folder with its alternates. Nothing is read from the disk until the first object is asked for.
pub(crate) struct ObjectDatabase {
    /// The folder that new objects go into.
    pub dir: PathBuf,
    pub hash: gix_hash::Kind,
    /// The folders and their packs as they were when they were last listed.
    folders: Mutex<Option<Arc<Vec<ObjectFolder>>>>,
    decoder: Mutex<Option<PackDecoder>>,
    cache: Mutex<ObjectCache>,
}

/// The commits and trees that have been read. An object never changes, so an entry is never out of date.
#[derive(Default)]
struct ObjectCache {
    objects: HashMap<ObjectId, Object>,
    /// The parsed form of some of those commits, since a command may walk the same history many times.
    headers: HashMap<ObjectId, CommitHeader>,
    bytes: usize,
}

/// The part of a commit that a walk needs.
#[derive(Clone)]
pub(crate) struct CommitHeader {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// When it was committed, in seconds.
    pub time: i64,
}

impl ObjectDatabase {
    pub fn new(dir: PathBuf, hash: gix_hash::Kind) -> Self {
        Self {
            dir,
            hash,
            folders: Mutex::default(),
            decoder: Mutex::default(),
            cache: Mutex::default(),
        }
    }

    /// Reads an object. Returns `None` if it is missing, damaged or too large.
    pub fn read(&self, id: ObjectId) -> Option<Object> {
        if id.kind() != self.hash {
            return None;
        }
        if id.is_empty_tree() {
            // Git knows this tree whether or not it is stored.
            return Some(Object { kind: Kind::Tree, data: Arc::default() });
        }
        if let Some(object) = lock(&self.cache).objects.get(&id) {
            return Some(object.clone());
        }

        let object =
            self.search(|folder| folder.read(id, lock(&self.decoder).get_or_insert_default()))?;
        if object.kind != Kind::Blob {
            lock(&self.cache).insert(id, object.clone());
        }
        Some(object)
    }

    pub fn cached_header(&self, id: ObjectId) -> Option<CommitHeader> {
        lock(&self.cache).headers.get(&id).cloned()
    }

    /// Keeps a commit's header for as long as the commit itself is cached.
    pub fn cache_header(&self, header: &CommitHeader) {
        let mut cache = lock(&self.cache);
        if cache.objects.contains_key(&header.id) {
            cache.headers.insert(header.id, header.clone());
        }
    }

    /// Whether an object is on the disk now. Unlike [`Self::read`], this never answers from memory.
    pub fn contains(&self, id: ObjectId) -> bool {
        id.kind() == self.hash && self.search(|folder| folder.file_that_holds(id)).is_some()
    }

    /// Stores an object, unless it is there already. With `fsync`, it is on the disk before it gets its name.
    pub fn write(&self, kind: Kind, data: &[u8], fsync: bool) -> Result<ObjectId> {
        let id =
            gix_object::compute_hash(self.hash, kind, data).context("cannot hash an object")?;
        if !self.folders().iter().any(|folder| folder.freshen(id)) {
            let write = || folder::write_loose_object(&self.dir, id, kind, data, fsync);
            // `git gc` removes empty subfolders, and may do so just after we have made one.
            let written = match write() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => write(),
                result => result,
            };
            written.on_path("write to", &self.dir)?;
        }
        Ok(id)
    }

    /// Asks each folder in turn. If none has an answer, it lists the packs again and asks once more, since git may
    /// have fetched or repacked meanwhile.
    fn search<T>(&self, look_in: impl Fn(&ObjectFolder) -> Option<T>) -> Option<T> {
        let known = self.folders();
        if let Some(found) = known.iter().find_map(&look_in) {
            return Some(found);
        }
        let current = Arc::new(open_folders(&self.dir, self.hash, &known));
        *lock(&self.folders) = Some(current.clone());
        current.iter().find_map(look_in)
    }

    fn folders(&self) -> Arc<Vec<ObjectFolder>> {
        let mut folders = lock(&self.folders);
        folders.get_or_insert_with(|| Arc::new(open_folders(&self.dir, self.hash, &[]))).clone()
    }
}

impl fmt::Debug for ObjectDatabase {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("ObjectDatabase").field(&self.dir).finish()
    }
}

impl ObjectCache {
    fn insert(&mut self, id: ObjectId, object: Object) {
        if self.bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += object.data.capacity();
        self.objects.insert(id, object);
    }
}

/// Opens an object folder and its alternates. Packs that the `earlier` list has open are not opened again.
fn open_folders(dir: &Path, hash: gix_hash::Kind, earlier: &[ObjectFolder]) -> Vec<ObjectFolder> {
    with_alternates(dir).into_iter().map(|dir| ObjectFolder::open(dir, hash, earlier)).collect()
}

/// Locks a mutex that only guards a cache, which a panic in another thread cannot leave wrong.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Converts one of our ids to gitoxide's.
pub(crate) fn to_gix_id(id: &Oid) -> ObjectId {
    ObjectId::from_hex(id.as_str().as_bytes()).expect("an Oid has 40 or 64 hexadecimal digits")
}

/// Converts one of gitoxide's ids to ours.
pub(crate) fn from_gix_id(id: ObjectId) -> Oid {
    let mut digits = gix_hash::Kind::hex_buf();
    Oid::parse(id.hex_to_buf(&mut digits)).expect("an ObjectId has 40 or 64 hexadecimal digits")
}
