//! Tells by their times and sizes whether any of a list of files has changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, Stat, fstat, open, openat, stat, statat};

const AS_A_FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

pub struct Watch {
    root: OwnedFd,
    /// That of the last path.
    folder: (Vec<u8>, Option<OwnedFd>),
    hash: DefaultHasher,
    /// Until this moment, in nanoseconds, a file could change again and keep its times.
    settles_at: i128,
    /// Each ends in a zero byte.
    paths: Vec<u8>,
}

impl Watch {
    /// `context` is whatever else the fingerprint is to depend on.
    pub fn new(root: &Path, context: impl Hash) -> Option<Self> {
        let root = open(root, AS_A_FOLDER, Mode::empty()).ok()?;
        let mut hash = DefaultHasher::new();
        context.hash(&mut hash);
        Some(Self { root, folder: (Vec::new(), None), hash, settles_at: 0, paths: Vec::new() })
    }

    /// For a file that is not under the root, and so is not listed in [`Self::paths`].
    pub fn add_outside(&mut self, file: &Path) {
        self.record(stat(file).ok());
    }

    /// With the folder that it is in, whose times change when a file is added or removed. It is quickest to go
    /// folder by folder.
    pub fn add(&mut self, path: &[u8]) -> Option<Stat> {
        let (parent, name) = memchr::memrchr(b'/', path)
            .map_or((&b"."[..], path), |at| (&path[..at], &path[at + 1..]));
        if self.folder.0 != parent {
            self.folder =
                (parent.to_vec(), openat(&self.root, parent, AS_A_FOLDER, Mode::empty()).ok());
            self.record(self.folder.1.as_ref().and_then(|dir| fstat(dir).ok()));
        }
        let found = self
            .folder
            .1
            .as_ref()
            .and_then(|dir| statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).ok());
        self.record(found);
        self.paths.extend_from_slice(path);
        self.paths.push(0);
        found
    }

    fn record(&mut self, found: Option<Stat>) {
        let Some(file) = found else { return self.hash.write_u8(0) };
        let nanos = i128::from(file.st_ctime_nsec);
        let changed = i128::from(file.st_ctime) * 1_000_000_000 + nanos;
        (changed, file.st_mtime, file.st_mtime_nsec, file.st_size, file.st_ino, file.st_mode)
            .hash(&mut self.hash);
        // Some file systems count whole seconds, or pairs of them.
        self.settles_at =
            self.settles_at.max(changed + if nanos == 0 { 2_100_000_000 } else { 50_000_000 });
    }

    pub fn paths(&self) -> &[u8] {
        &self.paths
    }

    pub fn fingerprint(&self) -> u64 {
        let mut hash = self.hash.clone();
        self.paths.hash(&mut hash);
        hash.finish()
    }

    /// Whether any change since that moment is sure to give another fingerprint.
    pub fn was_still_at(&self, moment: jiff::Timestamp) -> bool {
        self.settles_at < moment.as_nanosecond()
    }
}
