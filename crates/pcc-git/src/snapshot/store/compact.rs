//! Deletes the objects that no snapshot needs any more.

use std::fs;
use std::path::Path;
use std::time::Duration;

use pcc_core::error::{Context, Result};

use super::SnapshotStore;
use crate::odb::object_files;

/// A file that is newer than this is kept, since it may have objects of a snapshot that is still being taken. A file's
/// time is renewed whenever an object that was about to be written is found in it.
const GRACE_PERIOD: Duration = Duration::from_secs(10 * 60);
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
        let last_compaction = if stamp.exists() { stamp.clone() } else { self.dir.join("HEAD") };
        if !is_older_than(&last_compaction, interval.max(GRACE_PERIOD)) {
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
        old.extend(object_files(dir).into_iter().map(|path| dir.join(path)));

        // What the branches reach is left out of the pack, and so must have a link, whenever git last moved it.
        self.link_objects()?;
        let branches = self.objects.without_view().refs("refs/heads")?;
        self.link_objects()?;

        let branches: Vec<_> = branches.into_iter().map(|(_, tip)| tip).collect();
        let tips: Vec<_> = self.refs("refs")?.into_iter().map(|(_, tip)| tip).collect();
        let pack = self.objects.pack_into(dir, &tips, &branches)?;

        old.retain(|file| {
            // The files of one pack go together, by the time of the one that has the objects.
            let data_file =
                if file.extension().is_some() { file.with_extension("pack") } else { file.clone() };
            let is_recent = data_file.exists() && !is_older_than(&data_file, GRACE_PERIOD);
            Some(&data_file) != pack.as_ref() && !is_recent
        });
        for file in old {
            fs::remove_file(&file).on_path("remove", &file)?;
        }
        Ok(())
    }
}
