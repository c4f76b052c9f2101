//! Imports a pack from a sandbox. Nothing enters the object database until all of it has passed every check.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use pcc_core::error::{Context, Error, Result};
use pcc_core::{Oid, units};

use super::read::sum_of_lines;
use crate::command::{GitCommand, lines, revision_range, with_fsync};
use crate::repo::Repo;

const MAX_OBJECTS: u32 = 500_000;
/// A pack with fewer objects is unpacked, as git itself does, so that small imports do not pile up packs.
const UNPACK_LIMIT: u32 = 100;
/// A larger pack is kept whole however few objects it has, since unpacking compresses each of them again.
const MAX_UNPACKED_BYTES: u64 = 4 << 20;

/// What a sandbox says that its pack holds.
#[derive(Clone, Default)]
pub struct IncomingPack {
    pub commits: Vec<Oid>,
    /// Each of these is a commit, or an annotated tag of one.
    pub tags: Vec<Oid>,
    /// The commits whose history the pack leaves out, since the host has it.
    pub known: Vec<Oid>,
    /// The most that the pack, and its objects once they are unpacked, may take.
    pub max_bytes: u64,
}

impl IncomingPack {
    /// Returns the revisions that the pack is made from, as `--stdin` takes them.
    pub fn revisions(&self) -> String {
        revision_range(self.commits.iter().chain(&self.tags), &self.known)
    }
}

impl Repo {
    /// Checks a pack and adds its objects. Afterwards the whole history of each incoming commit and tag is present.
    pub fn import_pack(&self, pack: &Path, incoming: &IncomingPack) -> Result<()> {
        let objects_dir = self.objects_dir();
        // `git gc` removes what a killed import leaves under this prefix.
        let dir = tempfile::Builder::new().prefix("tmp_objdir-pcc-").tempdir_in(objects_dir);
        let dir = dir.on_path("write to", objects_dir)?;
        let quarantine = Quarantine { repo: self, dir: dir.path(), max_bytes: incoming.max_bytes };
        quarantine.prepare()?;

        let count = object_count(pack)?;
        if count == 0 {
            return quarantine.check_connectivity(incoming);
        }
        let name = quarantine.index_pack(pack)?;
        quarantine.check_connectivity(incoming)?;

        // Unpacking into a view would leave out the objects that the repository has, and may yet prune.
        let size = fs::metadata(pack).on_path("read", pack)?.len();
        if count < UNPACK_LIMIT && size <= MAX_UNPACKED_BYTES && !self.is_view() {
            let checked_pack = open(&quarantine.dir.join(format!("pack/{name}.pack")))?;
            return self.git(&with_fsync(&["unpack-objects", "-q"])).stdin(checked_pack).run();
        }
        fs::create_dir_all(objects_dir.join("pack")).on_path("write to", objects_dir)?;
        // Git finds a pack by its index, so that goes last.
        for extension in ["pack", "idx"] {
            let file = format!("pack/{name}.{extension}");
            fs::rename(quarantine.dir.join(&file), objects_dir.join(&file))
                .on_path("write to", objects_dir)?;
        }
        Ok(())
    }
}

fn open(file: &Path) -> Result<File> {
    File::open(file).on_path("read", file)
}

/// Returns the number of objects that a pack's header announces. Fails if that is over the limit.
fn object_count(pack: &Path) -> Result<u32> {
    let mut header = [0; 12];
    File::open(pack)
        .and_then(|mut file| file.read_exact(&mut header))
        .context("the pack has no header")?;
    let count = u32::from_be_bytes([header[8], header[9], header[10], header[11]]);
    if !header.starts_with(b"PACK") {
        return Err(Error::environment("what the sandbox sent is not a pack"));
    }
    if count > MAX_OBJECTS {
        return Err(Error::environment(format!(
            "the work has {count} objects, and the limit is {MAX_OBJECTS}"
        ))
        .hint("have the run add fewer files: list what it generates in .gitignore"));
    }
    Ok(count)
}

/// Returns the error for work that is larger than the import limit.
pub fn import_limit_error(max_bytes: u64) -> Error {
    Error::environment(format!(
        "the work is over the import limit of {}",
        units::format_size(max_bytes)
    ))
    .hint("raise it with `git config pcc.sandbox.maxImport SIZE`")
}

/// A temporary object folder in which a pack is checked. It can read the repository's objects too.
struct Quarantine<'a> {
    repo: &'a Repo,
    dir: &'a Path,
    max_bytes: u64,
}

impl Quarantine<'_> {
    fn prepare(&self) -> Result<()> {
        for subfolder in ["pack", "info"] {
            fs::create_dir(self.dir.join(subfolder)).on_path("write to", self.dir)?;
        }
        fs::write(self.dir.join("info/alternates"), "..\n").on_path("write to", self.dir)
    }

    fn git(&self, args: &[&str]) -> GitCommand {
        self.repo
            .git(args)
            .env("GIT_OBJECT_DIRECTORY", self.dir)
            // A small delta can describe an object of any size.
            .env("GIT_ALLOC_LIMIT", self.max_bytes.max(256 << 20).to_string())
            // An id that the sandbox chose must not make a partial clone call its remote.
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none")
    }

    /// Checks each object's form and the unpacked size, and returns the pack's file name without its extension.
    fn index_pack(&self, pack: &Path) -> Result<String> {
        let limit = format!("--max-input-size={}", self.max_bytes);
        let index_pack = self.git(&["index-pack", "--strict", "--stdin", &limit]);
        let output = index_pack.stdin(open(pack)?).bytes()?;
        let checksum = Oid::from_output(output.strip_prefix(b"pack\t").unwrap_or(&output))?;
        let name = format!("pack-{checksum}");

        let format = format!("--object-format={}", self.repo.object_database().hash);
        let index = open(&self.dir.join(format!("pack/{name}.idx")))?;
        let listing = self.git(&["show-index", &format]).stdin(index).text()?;
        let ids = lines(listing.lines().filter_map(|line| line.split(' ').nth(1)));
        let sizes = self.git(&["cat-file", "--batch-check=%(objectsize)"]).input(ids).text()?;
        if sum_of_lines(&sizes) > self.max_bytes {
            return Err(import_limit_error(self.max_bytes));
        }
        Ok(name)
    }

    /// Fails unless each incoming id is a commit or a tag of one, and all that it reaches is there.
    fn check_connectivity(&self, incoming: &IncomingPack) -> Result<()> {
        let tagged = incoming.tags.iter().map(|tag| format!("{tag}^{{commit}}"));
        let tips: Vec<_> = incoming.commits.iter().map(Oid::to_string).chain(tagged).collect();
        let cat_file = self.git(&["cat-file", "--batch-check=%(objecttype)"]);
        if cat_file.input(lines(&tips)).bytes()? != "commit\n".repeat(tips.len()).as_bytes() {
            return Err(Error::environment("the sandbox named something that is not a commit"));
        }
        self.git(&["rev-list", "--objects", "--quiet", "--stdin"]).input(incoming.revisions()).run()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_may_announce_half_a_million_objects_and_no_more() {
        let count = |magic: &[u8], objects: u32| {
            let pack = tempfile::NamedTempFile::new().unwrap();
            fs::write(&pack, [magic, &[0, 0, 0, 2], &objects.to_be_bytes()].concat()).unwrap();
            object_count(pack.path()).map_err(|error| error.message)
        };
        assert_eq!(count(b"PACK", 500_000), Ok(500_000));
        assert!(count(b"PACK", 500_001).unwrap_err().contains("the limit is 500000"));
        assert!(count(b"JUNK", 1).unwrap_err().contains("is not a pack"));
    }
}
