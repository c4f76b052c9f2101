//! Writes packs: of the history that a sandbox gets, and of what snapshots and checkpoints still need.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::objects::object_files;
use crate::{Git, Repo, lines, range};

/// Git's own defaults let it take gigabytes.
const FRUGAL: [&str; 5] = [
    "core.bigFileThreshold=16m",
    "core.packedGitWindowSize=16m",
    "core.packedGitLimit=64m",
    "pack.windowMemory=32m",
    "pack.deltaCacheSize=32m",
];

impl Repo {
    fn pack_objects(&self, options: &[&str]) -> Git {
        let mut args: Vec<_> = FRUGAL.iter().flat_map(|setting| ["-c", setting]).collect();
        // With a limit, git would write several packs where one is expected.
        args.extend(["-c", "pack.packSizeLimit=0", "-c", "pack.writeReverseIndex=false"]);
        args.extend(["pack-objects", "--quiet", "--delta-base-offset"]);
        self.git(&[&args, options].concat())
    }

    /// Writes these commits and tags to a file, with their files. `edge` are those of the commits whose parents are not
    /// among them.
    pub fn write_pack(&self, tips: &[Oid], edge: &[Oid], to: &Path) -> Result<()> {
        let packing = if self.config.promisor().is_some() {
            self.pack_objects(&["--stdout"])
                .input(lines(self.list_objects(&lines(tips), &["--no-walk"])?))
        } else {
            let shallow = lines(edge.iter().map(|commit| format!("--shallow {commit}")));
            self.pack_objects(&["--revs", "--stdout"]).input(shallow + &lines(tips))
        };
        let file = File::create(to).on_path("create", to)?;
        packing.with(|git| git.stdout(file)).run().map(drop)
    }

    /// Adds a pack to an object folder, with what the tips reach and the `known` commits do not. Returns its file,
    /// unless there is nothing to pack.
    pub fn pack_into(&self, dir: &Path, tips: &[Oid], known: &[Oid]) -> Result<Option<PathBuf>> {
        if tips.iter().all(|tip| known.contains(tip)) {
            return Ok(None);
        }
        if self.config.promisor().is_some() {
            // Only `rev-list` can pass over the trees that a partial clone lacks.
            let objects = self.list_objects(&range(tips, known), &[])?;
            return self.add_pack(dir, &[], lines(objects));
        }
        self.add_pack(dir, &["--revs"], range(tips, known))
    }

    /// Adds a pack of exactly these objects to an object folder.
    pub(super) fn pack_listed_into(&self, dir: &Path, objects: &[Oid]) -> Result<()> {
        if !objects.is_empty() {
            self.add_pack(dir, &[], lines(objects))?;
        }
        Ok(())
    }

    fn add_pack(&self, dir: &Path, options: &[&str], input: String) -> Result<Option<PathBuf>> {
        let folder = dir.join("pack");
        fs::create_dir_all(&folder).on_path("create", &folder)?;
        // Existing deltas are reused. A search for new ones would take most of the time.
        let packing = self.pack_objects(&[options, &["--non-empty", "--window=0"]].concat());
        let name = packing.arg(folder.join("pack")).input(input).text()?;
        Ok((!name.is_empty()).then(|| folder.join(format!("pack-{name}.pack"))))
    }

    /// Leaves in a view's own folder only what these commits reach and the `known` ones do not. Nothing else may be
    /// writing to that folder.
    pub fn keep_only(&self, commits: &[Oid], known: &[Oid]) -> Result<()> {
        assert!(self.objects.is_some(), "only a view's objects may be deleted");
        let dir = self.objects_dir();
        let pack = self.pack_into(&dir, commits, known)?;
        for file in object_files(&dir).into_iter().map(|path| dir.join(path)) {
            if Some(file.with_extension("pack")) != pack {
                fs::remove_file(&file).on_path("remove", &file)?;
            }
        }
        Ok(())
    }
}
