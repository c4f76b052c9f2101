//! Writes packs: for a sandbox's history, for what snapshots still need, and to copy objects between folders.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Result};

use crate::command::{GitCommand, lines, parse_ids, revision_range};
use crate::odb::object_files;
use crate::repo::Repo;

/// The settings that limit the memory of `git pack-objects`. Git's own defaults let it take gigabytes.
const MEMORY_LIMITS: [&str; 5] = [
    "core.bigFileThreshold=16m",
    "core.packedGitWindowSize=16m",
    "core.packedGitLimit=64m",
    "pack.windowMemory=32m",
    "pack.deltaCacheSize=32m",
];

impl Repo {
    /// Returns what `git rev-list --objects` lists for these lines of revisions, without the objects that are missing.
    pub(crate) fn list_objects(&self, revisions: &str, arguments: &[&str]) -> Result<Vec<Oid>> {
        let rev_list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any"];
        parse_ids(&self.git(&rev_list).arg("--stdin").args(arguments).input(revisions).text()?)
    }

    fn pack_objects(&self, options: &[&str]) -> GitCommand {
        let mut args: Vec<_> = MEMORY_LIMITS.iter().flat_map(|setting| ["-c", setting]).collect();
        // With a size limit, git would write several packs where one is expected.
        args.extend(["-c", "pack.packSizeLimit=0", "-c", "pack.writeReverseIndex=false"]);
        args.extend(["pack-objects", "--quiet", "--delta-base-offset"]);
        self.git(&args).args(options)
    }

    /// Writes these commits and tags to a pack file, with their files. `edge` are those of the commits whose parents
    /// are not among them.
    pub fn write_pack(&self, tips: &[Oid], edge: &[Oid], to: &Path) -> Result<()> {
        let pack_objects = if self.is_partial_clone() {
            let objects = self.list_objects(&lines(tips), &["--no-walk"])?;
            self.pack_objects(&["--stdout"]).input(lines(objects))
        } else {
            let shallow = lines(edge.iter().map(|commit| format!("--shallow {commit}")));
            self.pack_objects(&["--revs", "--stdout"]).input(shallow + &lines(tips))
        };
        pack_objects.stdout(File::create(to).on_path("create", to)?).run()
    }

    /// Adds a pack to an object folder, with what the tips reach and the `known` commits do not. Returns its file,
    /// unless there is nothing to pack.
    pub fn pack_into(&self, dir: &Path, tips: &[Oid], known: &[Oid]) -> Result<Option<PathBuf>> {
        if tips.iter().all(|tip| known.contains(tip)) {
            return Ok(None);
        }
        if self.is_partial_clone() {
            // Only `rev-list` can pass over the trees that a partial clone lacks.
            let objects = self.list_objects(&revision_range(tips, known), &[])?;
            return self.add_pack(dir, &[], lines(objects));
        }
        self.add_pack(dir, &["--revs"], revision_range(tips, known))
    }

    /// Adds a pack of exactly these objects to an object folder.
    pub(crate) fn pack_objects_into(&self, dir: &Path, objects: &[Oid]) -> Result<()> {
        if !objects.is_empty() {
            self.add_pack(dir, &[], lines(objects))?;
        }
        Ok(())
    }

    fn add_pack(&self, dir: &Path, options: &[&str], input: String) -> Result<Option<PathBuf>> {
        let folder = dir.join("pack");
        fs::create_dir_all(&folder).on_path("create", &folder)?;
        // Existing deltas are reused. A search for new ones would take most of the time.
        let pack_objects = self.pack_objects(options).args(["--non-empty", "--window=0"]);
        let name = pack_objects.arg(folder.join("pack")).input(input).text()?;
        Ok(if name.is_empty() { None } else { Some(folder.join(format!("pack-{name}.pack"))) })
    }

    /// Deletes all objects in a view's own folder but those that these commits reach and the `known` ones do not.
    /// Nothing else may be writing to that folder.
    pub fn prune_all_except(&self, commits: &[Oid], known: &[Oid]) -> Result<()> {
        assert!(self.is_view(), "only a view's objects may be deleted");
        let dir = self.objects_dir();
        let pack = self.pack_into(dir, commits, known)?;
        for file in object_files(dir).into_iter().map(|path| dir.join(path)) {
            if Some(file.with_extension("pack")) != pack {
                fs::remove_file(&file).on_path("remove", &file)?;
            }
        }
        Ok(())
    }

    /// Copies from `source` those of the objects that it has and this repository lacks.
    pub(crate) fn copy_objects_from(&self, source: &Self, ids: &[Oid]) -> Result<()> {
        let mut wanted = self.missing_objects(ids)?;
        let unavailable: HashSet<Oid> = source.missing_objects(&wanted)?.into_iter().collect();
        wanted.retain(|id| !unavailable.contains(id));
        if wanted.is_empty() {
            return Ok(());
        }

        let dir = source.objects_dir();
        let pack = tempfile::NamedTempFile::new_in(dir).on_path("write to", dir)?;
        let output = pack.reopen().on_path("write", pack.path())?;
        let pack_objects = source.git(&["pack-objects", "--stdout", "--quiet", "--window=0"]);
        pack_objects.input(lines(&wanted)).stdout(output).run()?;

        let input = File::open(pack.path()).on_path("read", pack.path())?;
        let without_remotes = self.verbatim_index(&self.common_dir)?;
        without_remotes.git(&["unpack-objects", "-q"]).stdin(input).run()
    }
}
