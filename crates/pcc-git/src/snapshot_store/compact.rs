//! Deletes the objects that no snapshot needs any more.

use std::fs;
use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, Result};

use super::SnapshotStore;
use crate::objects::object_files;

/// A newer file may have objects of a snapshot that is still being taken. Git renews a file's time when it finds
/// there an object that it was about to write.
const GRACE: Duration = Duration::from_secs(10 * 60);
/// The time of this file is that of the last compaction.
const STAMP: &str = "compacted";

fn is_older_than(file: &Path, age: Duration) -> bool {
    let modified = fs::metadata(file).and_then(|found| found.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

impl SnapshotStore {
    /// Compacts the store, unless that has been done within this time or the last ten minutes.
    pub fn compact_every(&self, interval: Duration) -> Result<()> {
        let stamp = self.dir.join(STAMP);
        let last = if stamp.exists() { stamp.clone() } else { self.dir.join("HEAD") };
        if !is_older_than(&last, interval.max(GRACE)) {
            return Ok(());
        }
        let _lock = self.lock()?;
        fs::write(&stamp, "\n").on_path("write", &stamp)?;
        self.compact()
    }

    /// Packs all that the store's refs reach and the repository's branches do not, and deletes the older files.
    fn compact(&self) -> Result<()> {
        let dir = self.objects.objects_dir();
        let mut old = self.stale_links();
        old.extend(object_files(&dir).into_iter().map(|path| dir.join(path)));

        // What the branches reach is left out of the pack, and so must have a link, whenever git last moved it.
        self.link_objects()?;
        let branches = self.objects.with_own_objects().refs("refs/heads")?;
        self.link_objects()?;

        let branches: Vec<_> = branches.into_iter().map(|(_, tip)| tip).collect();
        let tips: Vec<_> = self.refs("refs")?.into_iter().map(|(_, tip)| tip).collect();
        let pack = self.objects.pack_into(&dir, &tips, &branches)?;
        old.retain(|file| {
            // The files of one pack go together, by the time of the one that has the objects.
            let main =
                if file.extension().is_some() { file.with_extension("pack") } else { file.clone() };
            Some(&main) != pack.as_ref() && (!main.exists() || is_older_than(&main, GRACE))
        });
        old.iter().try_for_each(|file| fs::remove_file(file).on_path("remove", file))
    }
}
