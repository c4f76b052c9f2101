//! Reads objects for one walk, diff or edit, and lets gitoxide's algorithms read through the same path.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::{CommitRefIter, Kind};
use pcc_core::error::{Context, Error, Result};

use super::missing_object;
use crate::command::{lines, read_text, unexpected_output};
use crate::odb::{CommitHeader, Object};
use crate::repo::Repo;

/// Reads objects as git's walks see them: a shallow commit has no parents, and a grafted one has those of its graft.
pub(crate) struct ObjectReader<'a> {
    repo: &'a Repo,
    /// The parents that some commits are to have in place of their own. They are read when the first commit is.
    grafts: OnceCell<HashMap<ObjectId, Vec<ObjectId>>>,
    /// The error behind gitoxide's last failed read, which gitoxide's own error type cannot carry.
    last_error: Cell<Option<Error>>,
}

impl<'a> ObjectReader<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo, grafts: OnceCell::new(), last_error: Cell::new(None) }
    }

    /// Reads a commit. Returns `None` if it is missing.
    pub fn find_commit(&self, id: ObjectId) -> Result<Option<CommitHeader>> {
        let cached = self.repo.object_database().cached_header(id);
        let mut header = match cached {
            Some(header) => header,
            None => match self.repo.find_object(id)? {
                Some(object) => self.parse_commit(id, &object)?,
                None => return Ok(None),
            },
        };
        if let Some(parents) = self.grafted_parents(id) {
            header.parents = parents.to_vec();
        }
        Ok(Some(header))
    }

    fn parse_commit(&self, id: ObjectId, object: &Object) -> Result<CommitHeader> {
        if object.kind != Kind::Commit {
            return Err(unexpected_output(format!("{id} is a {}, not a commit", object.kind)));
        }
        let fields = || CommitRefIter::from_bytes(&object.data, id.kind());
        let header = CommitHeader {
            id,
            tree: fields().tree_id().context(format_args!("the commit {id} is damaged"))?,
            parents: fields().parent_ids().collect(),
            // Git too counts a time that it cannot read as 0.
            time: fields().committer().map_or(0, |committer| committer.seconds()),
        };
        self.repo.object_database().cache_header(&header);
        Ok(header)
    }

    fn grafted_parents(&self, id: ObjectId) -> Option<&[ObjectId]> {
        self.grafts.get_or_init(|| read_grafts(self.repo)).get(&id).map(Vec::as_slice)
    }

    pub fn commit(&self, id: ObjectId) -> Result<CommitHeader> {
        self.find_commit(id)?.ok_or_else(|| missing_object(id))
    }

    /// Turns the result of one of gitoxide's algorithms, which has read through this reader, into one of ours.
    pub fn convert<T, E: std::error::Error + 'static>(&self, result: Result<T, E>) -> Result<T> {
        match self.last_error.take() {
            Some(error) => Err(error),
            None => result.or_hint("cannot read an object", "find the damage with `git fsck`"),
        }
    }

    fn find(&self, id: ObjectId) -> Result<Option<Object>> {
        let Some(mut object) = self.repo.find_object(id)? else { return Ok(None) };
        if object.kind == Kind::Commit
            && let Some(parents) = self.grafted_parents(id)
        {
            object.data = Arc::new(with_parents(&object.data, parents));
        }
        Ok(Some(object))
    }
}

impl gix_object::Find for ObjectReader<'_> {
    /// A missing object is an error here. gitoxide's walks would take it for the end of history.
    fn try_find<'a>(
        &self,
        id: &gix_hash::oid,
        buffer: &'a mut Vec<u8>,
    ) -> gix_error::Result<Option<gix_object::Data<'a>>> {
        let id = id.to_owned();
        match self.find(id).and_then(|found| found.ok_or_else(|| missing_object(id))) {
            Ok(object) => {
                buffer.clone_from(&object.data);
                Ok(Some(gix_object::Data {
                    kind: object.kind,
                    object_hash: id.kind(),
                    data: buffer,
                }))
            }
            Err(error) => {
                let cause = std::io::Error::other(error.message.clone());
                self.last_error.set(Some(error));
                Err(gix_error::Error::from_error(cause))
            }
        }
    }
}

/// Reads `info/grafts` and the list of shallow commits. In both, a line has a commit and then its parents, if any.
fn read_grafts(repo: &Repo) -> HashMap<ObjectId, Vec<ObjectId>> {
    let mut grafts = HashMap::new();
    for file in [repo.common_dir.join("info/grafts"), repo.shallow_file()] {
        for line in read_text(&file).unwrap_or_default().lines() {
            let words = line.split_whitespace();
            let mut ids = words.map_while(|word| ObjectId::from_hex(word.as_bytes()).ok());
            if let Some(commit) = ids.next() {
                grafts.insert(commit, ids.collect());
            }
        }
    }
    grafts
}

/// Returns a commit's bytes with other parents. These come straight after the line with the tree.
fn with_parents(commit: &[u8], parents: &[ObjectId]) -> Vec<u8> {
    let mut old_lines = commit.split_inclusive(|byte| *byte == b'\n');
    let mut grafted = old_lines.next().unwrap_or_default().to_vec();
    grafted.extend(lines(parents.iter().map(|parent| format!("parent {parent}"))).bytes());
    grafted.extend(old_lines.skip_while(|line| line.starts_with(b"parent ")).flatten());
    grafted
}
