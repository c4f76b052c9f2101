//! Tells by their times and sizes whether any of a list of files has changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, Stat, fstat, open, openat, stat, statat};

const OPEN_FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Returns for how long a file could change again and keep a time that has this fraction of a second.
pub(crate) fn timestamp_granularity(has_fraction: bool) -> Duration {
    // Some file systems count whole seconds, or pairs of them.
    Duration::from_millis(if has_fraction { 50 } else { 2100 })
}

/// A hash of the times and sizes of the files that have been added to it.
pub(super) struct FileFingerprint {
    root: OwnedFd,
    /// The path of the folder that the last file was in, which is kept open for the next one.
    last_folder_path: Vec<u8>,
    last_folder: Option<OwnedFd>,
    hasher: DefaultHasher,
    /// Until this moment, in nanoseconds, one of the files could change again and keep its times.
    racy_until: i128,
    /// The paths that have been added. Each ends in a zero byte.
    paths: Vec<u8>,
}

impl FileFingerprint {
    /// Begins a fingerprint of files under `root`. `context` is whatever else it is to depend on.
    pub fn new(root: &Path, context: impl Hash) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        context.hash(&mut hasher);
        Some(Self {
            root: open(root, OPEN_FOLDER, Mode::empty()).ok()?,
            last_folder_path: Vec::new(),
            last_folder: None,
            hasher,
            racy_until: 0,
            paths: Vec::new(),
        })
    }

    /// Adds a file that is not under the root, and so is not listed in [`Self::paths`].
    pub fn add_outside(&mut self, file: &Path) {
        self.hash_stat(stat(file).ok());
    }

    /// Adds a file, and returns what is known of it. The folder that it is in is added too, since its times change
    /// when a file is created or deleted. It is quickest to go folder by folder.
    pub fn add(&mut self, path: &[u8]) -> Option<Stat> {
        let (folder, name) = match memchr::memrchr(b'/', path) {
            Some(slash) => (&path[..slash], &path[slash + 1..]),
            None => (&b"."[..], path),
        };
        if self.last_folder_path != folder {
            self.last_folder_path = folder.to_vec();
            self.last_folder = openat(&self.root, folder, OPEN_FOLDER, Mode::empty()).ok();
            self.hash_stat(self.last_folder.as_ref().and_then(|folder| fstat(folder).ok()));
        }

        let folder = self.last_folder.as_ref();
        let file = folder.and_then(|folder| statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok());
        self.hash_stat(file);
        self.paths.extend_from_slice(path);
        self.paths.push(0);
        file
    }

    fn hash_stat(&mut self, file: Option<Stat>) {
        let Some(file) = file else { return self.hasher.write_u8(0) };
        let changed_at = i128::from(file.st_ctime) * 1_000_000_000 + i128::from(file.st_ctime_nsec);
        (changed_at, file.st_mtime, file.st_mtime_nsec, file.st_size, file.st_ino, file.st_mode)
            .hash(&mut self.hasher);

        let granularity = timestamp_granularity(file.st_ctime_nsec != 0).as_nanos() as i128;
        self.racy_until = self.racy_until.max(changed_at + granularity);
    }

    /// Returns the paths that have been added, each with a closing zero byte.
    pub fn paths(&self) -> &[u8] {
        &self.paths
    }

    pub fn value(&self) -> u64 {
        let mut hasher = self.hasher.clone();
        self.paths.hash(&mut hasher);
        hasher.finish()
    }

    /// Whether any change since that moment is sure to give another value.
    pub fn detects_changes_since(&self, moment: jiff::Timestamp) -> bool {
        self.racy_until < moment.as_nanosecond()
    }
}
