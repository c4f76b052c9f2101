//! Reads single objects, and tells which objects are missing.

use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::{CommitRefIter, Kind, TagRefIter};
use pcc_core::Oid;
use pcc_core::error::{Context, Error, MISSING_OBJECT_HINT, Result};
use pcc_core::process::assert_may_block;

use crate::command::{lines, split_once, unexpected_output};
use crate::odb::{MAX_OBJECT_BYTES, Object, from_gix_id, to_gix_id};
use crate::repo::Repo;

impl Repo {
    /// Reads an object. Returns `None` if git cannot find or fetch it either.
    pub(crate) fn find_object(&self, id: ObjectId) -> Result<Option<Object>> {
        assert_may_block();
        match self.object_database().read(id) {
            Some(object) => Ok(Some(object)),
            None => Ok(self.read_objects_with_git(&[from_gix_id(id)])?.pop().flatten()),
        }
    }

    pub(crate) fn read_object(&self, id: ObjectId) -> Result<Object> {
        self.find_object(id)?.ok_or_else(|| missing_object(id))
    }

    /// Reads objects with one `git cat-file`. Together they may be as large as one object that we read ourselves.
    fn read_objects_with_git(&self, ids: &[Oid]) -> Result<Vec<Option<Object>>> {
        let cat_file = self.git(&["cat-file", "--batch=%(objecttype) %(objectsize)"]);
        let output = cat_file.input(lines(ids)).max_output(MAX_OBJECT_BYTES as u64).bytes()?;

        let mut objects = Vec::new();
        let mut rest = &output[..];
        for _ in ids {
            let (header, after_header) = split_once(rest, b'\n');
            if header.ends_with(b" missing") {
                objects.push(None);
                rest = after_header;
                continue;
            }
            let Some((kind, size)) = parse_batch_header(header, after_header.len()) else {
                let header = String::from_utf8_lossy(header);
                return Err(unexpected_output(format!("git cat-file printed {header:?}")));
            };
            objects.push(Some(Object { kind, data: Arc::new(after_header[..size].to_vec()) }));
            rest = &after_header[size + 1..];
        }
        Ok(objects)
    }

    /// Follows tags, and a commit to its tree, up to an object of the wanted kind, as `ID^{KIND}` does.
    pub(crate) fn peel(&self, mut id: ObjectId, wanted: Kind) -> Result<ObjectId> {
        let hash = id.kind();
        loop {
            let object = self.read_object(id)?;
            let damaged = format_args!("the object {id} is damaged");
            id = match object.kind {
                kind if kind == wanted => return Ok(id),
                Kind::Tag => {
                    TagRefIter::from_bytes(&object.data, hash).target_id().context(damaged)?
                }
                Kind::Commit if wanted == Kind::Tree => {
                    return CommitRefIter::from_bytes(&object.data, hash)
                        .tree_id()
                        .context(damaged);
                }
                kind => return Err(unexpected_output(format!("{id} is a {kind}, not a {wanted}"))),
            };
        }
    }

    /// Returns the contents of blobs, in order. Fails if they are larger than 32 MiB together.
    pub fn read_blobs<'a>(&self, ids: impl IntoIterator<Item = &'a Oid>) -> Result<Vec<Vec<u8>>> {
        assert_may_block();
        let ids: Vec<Oid> = ids.into_iter().cloned().collect();
        if let Some(blobs) = self.read_stored_blobs(&ids) {
            return Ok(blobs);
        }
        let mut blobs = Vec::new();
        for (id, object) in ids.iter().zip(self.read_objects_with_git(&ids)?) {
            let object = object.ok_or_else(|| missing_object(to_gix_id(id)))?;
            blobs.push(Arc::unwrap_or_clone(object.data));
        }
        Ok(blobs)
    }

    /// Reads blobs without git. Returns `None` if one cannot be read, or if they are too large.
    fn read_stored_blobs(&self, ids: &[Oid]) -> Option<Vec<Vec<u8>>> {
        let mut remaining_bytes = MAX_OBJECT_BYTES;
        let mut blobs = Vec::new();
        for id in ids {
            let object = self.object_database().read(to_gix_id(id))?;
            remaining_bytes = remaining_bytes.checked_sub(object.data.len())?;
            blobs.push(Arc::unwrap_or_clone(object.data));
        }
        Some(blobs)
    }

    /// Returns the content of one blob, whatever its size.
    pub fn read_blob(&self, blob: &Oid) -> Result<Vec<u8>> {
        assert_may_block();
        match self.object_database().read(to_gix_id(blob)) {
            Some(Object { kind: Kind::Blob, data }) => Ok(Arc::unwrap_or_clone(data)),
            _ => self.git(&["cat-file", "blob", blob.as_str()]).bytes(),
        }
    }

    /// Returns the sum of the sizes of some objects, before compression.
    pub fn total_size<'a>(&self, objects: impl IntoIterator<Item = &'a Oid>) -> Result<u64> {
        let cat_file = self.git(&["cat-file", "--batch-check=%(objectsize)"]);
        Ok(sum_of_lines(&cat_file.input(lines(objects)).text()?))
    }

    /// Whether an object is on the disk now. This starts no git, and a partial clone fetches nothing.
    pub(crate) fn is_stored(&self, id: &Oid) -> bool {
        assert_may_block();
        self.object_database().contains(to_gix_id(id))
    }

    /// Returns those of the objects that are not stored here. A partial clone fetches nothing to find out.
    pub(crate) fn missing_objects(&self, ids: &[Oid]) -> Result<Vec<Oid>> {
        // From the first object that we do not find, git has the last word. It may read a pack that we cannot.
        let Some(first_missing) = ids.iter().position(|id| !self.is_stored(id)) else {
            return Ok(Vec::new());
        };
        // This index has a git directory of its own, which knows no remote to fetch from.
        let without_remotes = self.verbatim_index(&self.common_dir)?;
        let cat_file = without_remotes.git(&["cat-file", "--batch-check=%(objectname)"]);
        let answers = cat_file.input(lines(&ids[first_missing..])).text()?;
        answers.lines().filter_map(|line| line.strip_suffix(" missing")).map(Oid::parse).collect()
    }
}

/// Returns the error for an object that is needed and is not there.
pub(crate) fn missing_object(id: ObjectId) -> Error {
    Error::environment(format!("the object {id} is missing or damaged")).hint(MISSING_OBJECT_HINT)
}

/// Reads `TYPE SIZE`. The content and a newline must fit into the bytes that are `available` after it.
fn parse_batch_header(header: &[u8], available: usize) -> Option<(Kind, usize)> {
    let (kind, size) = split_once(header, b' ');
    let size: usize = str::from_utf8(size).ok()?.parse().ok()?;
    if size < available { Some((Kind::from_bytes(kind).ok()?, size)) } else { None }
}

/// Adds up output that has a number on each line. Other lines count for nothing.
pub(super) fn sum_of_lines(output: &str) -> u64 {
    output.lines().filter_map(|line| line.parse().ok()).fold(0, u64::saturating_add)
}
