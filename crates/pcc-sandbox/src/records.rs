//! A record of each remote sandbox, written before the sandbox is requested and removed only once it is known to
//! be gone. With these records any process can reach a sandbox, and `cleanup` finds all that may still exist.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use pcc_core::error::{Context, OrLog, Result};
use pcc_core::files::{self, create_private_dir, modified};
use pcc_core::sandbox_options::Options;
use pcc_core::{RunId, StoredPath};
use serde::{Deserialize, Serialize};

use crate::backend::Handle;
use crate::files::remove_if_present;
use crate::provider::RepoScope;

/// How long after it was requested a sandbox may still appear at its provider.
const CREATION_WINDOW: SignedDuration = SignedDuration::from_mins(5);
const RECORD_EXTENSION: &str = "json";
/// The extension of the empty file that marks a sandbox as paused by the user.
const PAUSED_EXTENSION: &str = "paused";
const SITE_FILE: &str = "site";

/// What is needed to reach one remote sandbox.
#[derive(Serialize, Deserialize)]
pub struct SandboxRecord {
    pub run: RunId,
    /// The provider's name. It stays text, so that the record of an unknown provider can still be reported.
    pub provider: String,
    pub options: Options,
    /// The handle is absent until the provider has confirmed the sandbox.
    pub(crate) handle: Option<Handle>,
    /// A digest that tells the API key that created the sandbox from any other, and reveals nothing of the key.
    #[serde(rename = "account")]
    pub(crate) key_fingerprint: Option<String>,
}

impl SandboxRecord {
    /// Describes what the user would have to delete by hand at the provider.
    pub fn describe_leftovers(&self) -> String {
        let name = match &self.handle {
            Some(handle) => format!("{}, ", handle.name),
            None => String::new(),
        };
        let secrets = if self.options.remote.walks_away {
            ", and any secret or volume claim with that id in its name"
        } else {
            ""
        };
        format!("the sandbox ({name}of run {}){secrets}", self.run)
    }
}

/// The records of one repository's remote sandboxes.
#[derive(Clone)]
pub struct SandboxRecords {
    folder: PathBuf,
}

impl SandboxRecords {
    pub fn open(scope: &RepoScope) -> Self {
        // In a copied repository, this drops the records that belong to the original.
        if scope.records_dir.exists() {
            site_id(scope).or_log("cannot check which repository the sandbox records belong to");
        }
        Self { folder: scope.records_dir.clone() }
    }

    fn path(&self, run: &RunId, extension: &str) -> PathBuf {
        self.folder.join(format!("{run}.{extension}"))
    }

    pub fn all(&self) -> Vec<SandboxRecord> {
        let read_record = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let run = name.to_str()?.strip_suffix(RECORD_EXTENSION)?.strip_suffix('.')?;
            self.get(&RunId::parse(run).ok()?)
        };
        let Ok(entries) = fs::read_dir(&self.folder) else { return Vec::new() };
        entries.flatten().filter_map(read_record).collect()
    }

    pub fn contains(&self, run: &RunId) -> bool {
        self.path(run, RECORD_EXTENSION).exists()
    }

    pub(crate) fn get(&self, run: &RunId) -> Option<SandboxRecord> {
        let json = fs::read(self.path(run, RECORD_EXTENSION)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(crate) fn save(&self, record: &SandboxRecord) -> Result<()> {
        create_private_dir(&self.folder)?;
        let json = serde_json::to_vec(record).context("cannot record the sandbox")?;
        files::replace(&self.path(&record.run, RECORD_EXTENSION), &json, 0o600)
    }

    pub fn remove(&self, run: &RunId) {
        remove_if_present(&self.path(run, PAUSED_EXTENSION));
        remove_if_present(&self.path(run, RECORD_EXTENSION));
    }

    /// Returns whether a sandbox that was requested, and never confirmed, may still appear.
    pub(crate) fn may_still_appear(&self, run: &RunId) -> bool {
        let is_unconfirmed = self.get(run).is_some_and(|record| record.handle.is_none());
        let is_recent = |requested| Timestamp::now().duration_since(requested) < CREATION_WINDOW;
        is_unconfirmed && modified(&self.path(run, RECORD_EXTENSION)).is_some_and(is_recent)
    }

    /// Returns whether the user, rather than the provider, paused the sandbox.
    pub(crate) fn is_paused_by_user(&self, run: &RunId) -> bool {
        self.path(run, PAUSED_EXTENSION).exists()
    }

    pub(crate) fn mark_paused(&self, run: &RunId) -> Result<()> {
        let path = self.path(run, PAUSED_EXTENSION);
        fs::write(&path, "").on_path("write", &path)
    }

    pub(crate) fn unmark_paused(&self, run: &RunId) {
        remove_if_present(&self.path(run, PAUSED_EXTENSION));
    }
}

/// One repository on one machine. Its id tells its sandboxes from all others in a shared account.
#[derive(Serialize, Deserialize, PartialEq)]
struct Site {
    #[serde(rename = "text")]
    id: String,
    /// Where the records were when this was written, which tells a moved repository from a copy.
    #[serde(rename = "place")]
    folder: StoredPath,
}

impl Site {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(SITE_FILE)).ok()?).ok()
    }

    /// Returns whether the same site still exists in a folder other than `here`.
    fn exists_elsewhere(&self, here: &Path) -> bool {
        self.folder.canonicalize().is_ok_and(|folder| folder != here)
            && Self::read(&self.folder).as_ref() == Some(self)
    }
}

/// Returns the id with which this repository's sandboxes are labelled, and creates it if there is none.
///
/// A moved repository keeps its id and its sandboxes. A copy gets a new id, and leaves them to the original.
pub(crate) fn site_id(scope: &RepoScope) -> Result<String> {
    create_private_dir(&scope.records_dir)?;
    let here = scope.records_dir.canonicalize().on_path("find", &scope.records_dir)?;
    let lock = fs::File::open(&here).on_path("lock", &here)?;
    lock.lock().on_path("lock", &here)?;

    let new_id = || uuid::Uuid::new_v4().simple().to_string();
    let id = match Site::read(&here) {
        Some(site) if *site.folder == *here => return Ok(site.id),
        Some(original) if original.exists_elsewhere(&here) => {
            let copied = SandboxRecords { folder: here.clone() };
            for record in copied.all() {
                copied.remove(&record.run);
            }
            new_id()
        }
        Some(moved) => moved.id,
        None => new_id(),
    };

    let path = scope.records_dir.join(SITE_FILE);
    let site = Site { id, folder: StoredPath(here) };
    files::replace(&path, &serde_json::to_vec(&site).on_path("write", &path)?, 0o600)?;
    Ok(site.id)
}
