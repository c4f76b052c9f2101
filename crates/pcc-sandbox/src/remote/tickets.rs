//! A record of each remote sandbox, written before it is asked for and removed only once it is known to be gone.
//! So any process can reach one, and `cleanup` finds all that may still exist.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::files::{self, create_private, modified};
use pcc_core::{RunId, StoredPath};
use serde::{Deserialize, Serialize};

use super::backend::Handle;
use crate::{Options, RepoScope};

/// How long after it was asked for a sandbox may still turn up.
const DOUBT: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

#[derive(Serialize, Deserialize)]
pub struct SandboxRecord {
    pub run: RunId,
    pub provider: String,
    pub options: Options,
    /// Absent until the provider has confirmed it.
    pub(super) handle: Option<Handle>,
    /// Tells the key that it was made with from any other, and says nothing of that key.
    pub(super) account: Option<String>,
}

impl SandboxRecord {
    /// What the user would have to look for.
    pub fn remains(&self) -> String {
        let name = self.handle.as_ref().map(|it| format!("{}, ", it.name)).unwrap_or_default();
        let secrets = if self.options.remote.walks_away {
            ", and any secret or volume claim with that id in its name"
        } else {
            ""
        };
        format!("the sandbox ({name}of run {}){secrets}", self.run)
    }
}

/// Tells this repository's sandboxes from all others in a shared account.
#[derive(Serialize, Deserialize, PartialEq)]
struct Label {
    text: String,
    /// Where these records lay, by which a moved repository is told from a copy.
    place: StoredPath,
}

#[derive(Clone)]
pub struct SandboxRecords(PathBuf);

impl SandboxRecords {
    pub fn of(site: &RepoScope) -> Self {
        if site.records.exists() {
            let _ = site_label(site);
        }
        Self(site.records.clone())
    }

    fn path(&self, run: &RunId, ending: &str) -> PathBuf {
        self.0.join(format!("{run}.{ending}"))
    }

    pub fn all(&self) -> Vec<SandboxRecord> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.file_name());
        names
            .filter_map(|name| self.get(&RunId::parse(name.to_str()?.strip_suffix(".json")?).ok()?))
            .collect()
    }

    pub fn has(&self, run: &RunId) -> bool {
        self.path(run, "json").exists()
    }

    pub(super) fn get(&self, run: &RunId) -> Option<SandboxRecord> {
        serde_json::from_slice(&fs::read(self.path(run, "json")).ok()?).ok()
    }

    pub(super) fn save(&self, ticket: &SandboxRecord) -> Result<()> {
        create_private(&self.0)?;
        let json = serde_json::to_vec(ticket).context("cannot record the sandbox")?;
        files::replace(&self.path(&ticket.run, "json"), &json, 0o600)
    }

    pub fn remove(&self, run: &RunId) {
        let _ = ["paused", "json"].map(|ending| fs::remove_file(self.path(run, ending)));
    }

    /// Whether a sandbox that was asked for, and never confirmed, may yet appear.
    pub(super) fn is_in_doubt(&self, run: &RunId) -> bool {
        self.get(run).is_some_and(|ticket| ticket.handle.is_none())
            && modified(&self.path(run, "json"))
                .is_some_and(|at| jiff::Timestamp::now().duration_since(at) < DOUBT)
    }

    /// Whether the user paused it, rather than its provider.
    pub fn is_held(&self, run: &RunId) -> bool {
        self.path(run, "paused").exists()
    }

    pub(super) fn hold(&self, run: &RunId, is_held: bool) -> Result<()> {
        let path = self.path(run, "paused");
        if !is_held {
            let _ = fs::remove_file(&path);
            return Ok(());
        }
        fs::write(&path, "").on_path("write", &path)
    }
}

fn read_label(records: &Path) -> Option<Label> {
    serde_json::from_slice(&fs::read(records.join("site")).ok()?).ok()
}

/// A moved repository keeps its label and its sandboxes. A copy gets a new one, and leaves them to the original.
pub fn site_label(site: &RepoScope) -> Result<String> {
    create_private(&site.records)?;
    let path = site.records.join("site");
    let here = site.records.canonicalize().on_path("find", &site.records)?;
    let _turn =
        fs::File::open(&here).and_then(|it| it.lock().map(|()| it)).on_path("lock", &here)?;
    let is_a_copy = |old: &Label| {
        old.place.canonicalize().is_ok_and(|it| it != here)
            && read_label(&old.place).as_ref() == Some(old)
    };
    let text = match read_label(&here) {
        Some(label) if *label.place == *here => return Ok(label.text),
        Some(old) if !is_a_copy(&old) => old.text,
        old => {
            let tickets = SandboxRecords(here.clone());
            tickets.all().iter().filter(|_| old.is_some()).for_each(|it| tickets.remove(&it.run));
            uuid::Uuid::new_v4().simple().to_string()
        }
    };
    let json = serde_json::to_vec(&Label { text: text.clone(), place: StoredPath(here) })
        .on_path("write", &path)?;
    files::replace(&path, &json, 0o600).map(|()| text)
}
