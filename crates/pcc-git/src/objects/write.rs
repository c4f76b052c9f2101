//! Writes single objects.

use gix_hash::ObjectId;
use gix_object::Kind;
use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::assert_may_block;

use crate::command::with_fsync;
use crate::odb::{from_gix_id, to_gix_id};
use crate::repo::Repo;

/// With these settings a new object needs more than its file: other permissions, or an entry in a table of hashes.
const SETTINGS_THAT_NEED_GIT: [&str; 2] =
    ["core.sharedrepository", "extensions.compatobjectformat"];

impl Repo {
    /// Stores bytes as a blob, without any conversion.
    pub fn write_blob(&self, bytes: Vec<u8>) -> Result<Oid> {
        self.write_object(Kind::Blob, &bytes).map(from_gix_id)
    }

    /// Stores an object. A new one is on the disk when this returns, unless the view is temporary.
    pub(crate) fn write_object(&self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        assert_may_block();
        if SETTINGS_THAT_NEED_GIT.iter().any(|key| self.config.get(key).is_some()) {
            let hash_object =
                self.git(&with_fsync(&["hash-object", "-w", "--literally", "--stdin"]));
            let id = hash_object.arg("-t").arg(kind.to_string()).input(data).object_id()?;
            return Ok(to_gix_id(&id));
        }
        self.object_database().write(kind, data, !self.has_temporary_objects())
    }
}
