//! One object folder, with its loose objects and its packs.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::Kind;
use gix_odb::loose;
use gix_pack::Bundle;
use gix_pack::cache::lru::StaticLinkedList;
use gix_zlib::Compression;
use gix_zlib::stream::deflate;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::{MAX_OBJECT_BYTES, Object};
use pcc_core::error::OrLog;

/// How much memory may hold the objects that other packed objects are deltas of.
const MAX_DELTA_CACHE_BYTES: usize = 16 << 20;

pub(super) struct ObjectFolder {
    loose: loose::Store,
    /// Each pack with its index. A pack that git has deleted since can still be read through its memory map.
    packs: Vec<Arc<Bundle>>,
}

/// The state that is reused from one read of a packed object to the next.
pub(super) struct PackDecoder {
    inflate: gix_zlib::Inflate,
    delta_bases: Box<StaticLinkedList<64>>,
}

impl Default for PackDecoder {
    fn default() -> Self {
        let delta_bases = Box::new(StaticLinkedList::new(MAX_DELTA_CACHE_BYTES));
        Self { inflate: gix_zlib::Inflate::default(), delta_bases }
    }
}

impl ObjectFolder {
    /// Lists a folder's packs, and opens those that no `earlier` folder has open.
    pub fn open(dir: PathBuf, hash: gix_hash::Kind, earlier: &[Self]) -> Self {
        let mut packs = Vec::new();
        for entry in fs::read_dir(dir.join("pack")).into_iter().flatten().flatten() {
            let index = entry.path();
            // Git finds a pack by its index, and gives files that it is still writing a leading dot.
            let is_finished = !entry.file_name().as_encoded_bytes().starts_with(b".");
            if !is_finished || index.extension().is_none_or(|extension| extension != "idx") {
                continue;
            }
            let mut open_packs = earlier.iter().flat_map(|folder| &folder.packs);
            match open_packs.find(|bundle| bundle.index.path() == index) {
                Some(bundle) => packs.push(bundle.clone()),
                None => packs.extend(open_pack(&index, hash)),
            }
        }

        let options =
            loose::Options { alloc_limit_bytes: Some(MAX_OBJECT_BYTES), ..Default::default() };
        Self { loose: loose::Store::at_opts(dir, hash, options), packs }
    }

    /// Reads an object. Returns `None` if it is missing, damaged or too large.
    pub fn read(&self, id: ObjectId, decoder: &mut PackDecoder) -> Option<Object> {
        let mut data = Vec::new();
        let kind = match self.packs.iter().find(|bundle| bundle.index.lookup(id).is_some()) {
            Some(bundle) => {
                let PackDecoder { inflate, delta_bases } = decoder;
                let found = bundle.find(&id, &mut data, inflate, &mut **delta_bases);
                let (object, _location) = found.or_trace("cannot read a packed object")??;
                object.kind
            }
            None => {
                self.loose.try_find(&id, &mut data).or_trace("cannot read a loose object")??.kind
            }
        };
        data.shrink_to_fit();
        Some(Object { kind, data: Arc::new(data) })
    }

    /// Returns the pack or the loose file that holds an object, if that file is still on the disk.
    pub fn file_that_holds(&self, id: ObjectId) -> Option<PathBuf> {
        let packs = self.packs.iter().filter(|bundle| bundle.index.lookup(id).is_some());
        let pack_files = packs.map(|bundle| bundle.pack.path().to_owned());
        pack_files.chain([self.loose.object_path(&id)]).find(|file| file.exists())
    }

    /// Renews the time of the file that holds an object, as git does in place of writing it again. `git gc` spares
    /// unreachable objects that are new. Returns false if the object has to be written after all.
    pub fn freshen(&self, id: ObjectId) -> bool {
        let Some(file) = self.file_that_holds(id) else { return false };
        // A cruft pack lists a time for each of its objects, and its own time does not count.
        if file.with_extension("mtimes").exists() {
            return false;
        }
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        utimensat(CWD, &file, &times, AtFlags::empty()).is_ok()
    }
}

fn open_pack(index: &Path, hash: gix_hash::Kind) -> Option<Arc<Bundle>> {
    // This fails while git is adding or deleting the pack.
    let Bundle { pack, index } = Bundle::at(index, hash).or_trace("cannot open a pack")?;
    Some(Arc::new(Bundle { pack: pack.with_alloc_limit_bytes(Some(MAX_OBJECT_BYTES)), index }))
}

/// Writes a loose object. gitoxide's own writer cannot flush the file to the disk before renaming it.
pub(super) fn write_loose_object(
    dir: &Path,
    id: ObjectId,
    kind: Kind,
    data: &[u8],
    fsync: bool,
) -> io::Result<()> {
    let name = id.to_string();
    let subfolder = dir.join(&name[..2]);
    match fs::create_dir(&subfolder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        result => result?,
    }

    // `git gc` removes what a killed writer leaves under this prefix.
    let draft = tempfile::Builder::new()
        .prefix("tmp_obj_")
        .permissions(Permissions::from_mode(0o444))
        .tempfile_in(&subfolder)?;
    let mut compressor = deflate::Write::new(draft.as_file(), Compression::BEST_SPEED);
    compressor.write_all(&gix_object::encode::loose_header(kind, data.len() as u64))?;
    compressor.write_all(data)?;
    compressor.flush()?;
    drop(compressor);
    if fsync {
        draft.as_file().sync_all()?;
    }
    draft.persist(subfolder.join(&name[2..]))?;
    Ok(())
}
