//! A record of each remote sandbox, written before it is asked for and removed only once it is known to be gone.
//! So any process can reach one, and `cleanup` finds all that may still exist.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::backend::Handle;
use crate::error::{Context, Result};
use crate::model::{RunId, digest};
use crate::sandbox::{Options, Site};
use crate::store::{create_private, files, modified};

/// How long after it was asked for a sandbox may still turn up.
const DOUBT: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub run: RunId,
    pub provider: String,
    pub options: Options,
    /// Absent until the provider has confirmed it.
    pub(super) handle: Option<Handle>,
}

#[derive(Clone)]
pub struct Tickets(PathBuf);

impl Tickets {
    pub fn of(site: &Site) -> Self {
        Self(site.records.clone())
    }

    fn path(&self, run: &RunId, ending: &str) -> PathBuf {
        self.0.join(format!("{run}.{ending}"))
    }

    pub fn all(&self) -> Vec<Ticket> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.file_name());
        names
            .filter_map(|name| self.get(&RunId::parse(name.to_str()?.strip_suffix(".json")?).ok()?))
            .collect()
    }

    pub fn has(&self, run: &RunId) -> bool {
        self.path(run, "json").exists()
    }

    pub(super) fn get(&self, run: &RunId) -> Option<Ticket> {
        serde_json::from_slice(&fs::read(self.path(run, "json")).ok()?).ok()
    }

    pub(super) fn save(&self, ticket: &Ticket) -> Result<()> {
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

/// Tells this repository's sandboxes from all others in a shared account. The random part differs between
/// machines, and the path between copies.
pub fn site_label(site: &Site) -> Result<String> {
    let path = site.records.join("site");
    if !path.exists() {
        create_private(&site.records)?;
        let mut draft = tempfile::NamedTempFile::new_in(&site.records).on_path("write", &path)?;
        write!(draft, "{}", uuid::Uuid::new_v4()).on_path("write", &path)?;
        // Another process may have been first.
        let _ = draft.persist_noclobber(&path);
    }
    let random = fs::read(&path).on_path("read", &path)?;
    Ok(digest([&random[..], site.records.as_os_str().as_bytes()])[..20].to_owned())
}
