//! Takes a pack from a sandbox. Nothing enters the object store until all of it has passed every check.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use pcc_core::error::{Context, Error, Result};
use pcc_core::{Oid, units};

use crate::history::{range, sum_lines};
use crate::refs::DURABLE;
use crate::{Git, Repo, lines};

const MAX_OBJECTS: u32 = 500_000;
/// As git itself does, so that small imports do not pile up packs.
const UNPACK_BELOW: u32 = 100;

/// What a sandbox says that its pack holds.
#[derive(Clone, Default)]
pub struct Incoming {
    pub commits: Vec<Oid>,
    /// Each is a commit, or an annotated tag of one.
    pub tags: Vec<Oid>,
    /// The commits whose history the pack leaves out, since the host has it.
    pub known: Vec<Oid>,
    pub max_bytes: u64,
}

impl Incoming {
    /// The revisions that the pack is made from, as `--stdin` takes them.
    pub fn revisions(&self) -> String {
        range(self.commits.iter().chain(&self.tags), &self.known)
    }
}

impl Repo {
    /// Afterwards the whole history of each incoming commit and tag is present.
    pub fn import_pack(&self, pack: &Path, incoming: &Incoming) -> Result<()> {
        let objects = self.objects_dir();
        let max_bytes = incoming.max_bytes;
        // `git gc` removes what a killed import leaves under this prefix.
        let scratch = tempfile::Builder::new().prefix("tmp_objdir-pcc-").tempdir_in(&objects);
        let scratch = scratch.on_path("write to", &objects)?;
        let quarantine = Quarantine { repo: self, dir: scratch.path(), max_bytes };
        quarantine.prepare()?;

        let count = object_count(pack)?;
        let name = (count > 0).then(|| quarantine.admit(pack)).transpose()?;
        quarantine.check_complete(incoming)?;
        let Some(name) = name else { return Ok(()) };

        // Unpacking into a view would leave out the objects that the repository has, and may yet prune.
        if count < UNPACK_BELOW && self.objects.is_none() {
            let checked = scratch.path().join(format!("pack/{name}.pack"));
            let checked = File::open(&checked).on_path("read", &checked)?;
            let unpack = self.git(&[&DURABLE[..], &["unpack-objects", "-q"]].concat());
            return unpack.with(|git| git.stdin(checked)).run().map(drop);
        }
        fs::create_dir_all(objects.join("pack")).on_path("write to", &objects)?;
        // Git finds a pack by its index, so that goes last.
        ["pack", "idx"].iter().try_for_each(|ending| {
            let file = format!("pack/{name}.{ending}");
            fs::rename(scratch.path().join(&file), objects.join(&file))
                .on_path("write to", &objects)
        })
    }
}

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

pub fn too_large(max_bytes: u64) -> Error {
    Error::environment(format!("the work is over the import limit of {}", units::size(max_bytes)))
        .hint("raise it with `git config pcc.sandbox.maxImport SIZE`")
}

struct Quarantine<'a> {
    repo: &'a Repo,
    dir: &'a Path,
    max_bytes: u64,
}

impl Quarantine<'_> {
    fn prepare(&self) -> Result<()> {
        fs::create_dir(self.dir.join("pack"))
            .and_then(|()| fs::create_dir(self.dir.join("info")))
            .and_then(|()| fs::write(self.dir.join("info/alternates"), "..\n"))
            .on_path("write to", self.dir)
    }

    fn git(&self, args: &[&str]) -> Git {
        self.repo.git(args).with(|git| {
            git.env("GIT_OBJECT_DIRECTORY", self.dir)
                // A small delta can describe an object of any size.
                .env("GIT_ALLOC_LIMIT", self.max_bytes.max(256 << 20).to_string())
                // An id that the sandbox chose must not make a partial clone call its remote.
                .env("GIT_NO_LAZY_FETCH", "1")
                .env("GIT_ALLOW_PROTOCOL", "none")
        })
    }

    /// Checks each object's form and the unpacked size, and returns the pack's file name without its ending.
    fn admit(&self, pack: &Path) -> Result<String> {
        let open = |path: &Path| File::open(path).on_path("read", path);
        let source = open(pack)?;
        let limit = format!("--max-input-size={}", self.max_bytes);
        let index = self.git(&["index-pack", "--strict", "--stdin", &limit]);
        let output = index.with(|git| git.stdin(source)).run()?;
        let name = format!(
            "pack-{}",
            Oid::from_output(output.strip_prefix(b"pack\t").unwrap_or(&output))?
        );

        let format = format!("--object-format={}", self.repo.object_format());
        let index = open(&self.dir.join(format!("pack/{name}.idx")))?;
        let listing = self.git(&["show-index", &format]).with(|git| git.stdin(index)).run()?;
        let ids = lines(
            String::from_utf8_lossy(&listing).lines().filter_map(|line| line.split(' ').nth(1)),
        );
        let sizes = self.git(&["cat-file", "--batch-check=%(objectsize)"]).input(ids).run()?;
        if sum_lines(&sizes) > self.max_bytes { Err(too_large(self.max_bytes)) } else { Ok(name) }
    }

    fn check_complete(&self, incoming: &Incoming) -> Result<()> {
        let tagged = incoming.tags.iter().map(|tag| format!("{tag}^{{commit}}"));
        let tips: Vec<_> = incoming.commits.iter().map(Oid::to_string).chain(tagged).collect();
        let kinds =
            self.git(&["cat-file", "--batch-check=%(objecttype)"]).input(lines(&tips)).run()?;
        if kinds != "commit\n".repeat(tips.len()).as_bytes() {
            return Err(Error::environment("the sandbox named something that is not a commit"));
        }
        self.git(&["rev-list", "--objects", "--quiet", "--stdin"])
            .input(incoming.revisions())
            .run()
            .map(drop)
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
