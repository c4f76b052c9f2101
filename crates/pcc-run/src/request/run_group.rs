//! Holds what all runs of one command share: a budget, their secrets, and the order to stop.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use pcc_core::RunId;
use pcc_core::config::Settings;
use pcc_core::error::{OrLog, Result};
use tokio::sync::SetOnce;

use crate::budget::LedgerThread;
use crate::console::signals::Interrupts;
use crate::gateway::{GrantedAccess, Grants};

/// The runs that one command starts. A single run has a group to itself.
pub struct RunGroup {
    pub(crate) id: RunId,
    stop_reason: SetOnce<&'static str>,
    is_shared: AtomicBool,
    /// Each set of grants is loaded once, since a secret may come from a pipe and a key may ask for its passphrase.
    loaded_grants: Mutex<Vec<(Grants, Arc<GrantedAccess>)>>,
    ledger: OnceLock<Arc<LedgerThread>>,
}

impl RunGroup {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            id: RunId::random(),
            stop_reason: SetOnce::new(),
            is_shared: AtomicBool::new(false),
            loaded_grants: Mutex::default(),
            ledger: OnceLock::new(),
        })
    }

    pub(crate) fn ledger(&self) -> Arc<LedgerThread> {
        self.ledger.get_or_init(|| Arc::new(LedgerThread::start())).clone()
    }

    /// Reads the secrets and keys that `grants` name, unless an earlier run of the group has.
    pub fn granted_access(
        &self,
        grants: &Grants,
        settings: &Settings,
    ) -> Result<Arc<GrantedAccess>> {
        let mut loaded = self.loaded_grants.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, granted)) = loaded.iter().find(|(known, _)| known == grants) {
            return Ok(granted.clone());
        }
        let granted = Arc::new(GrantedAccess::load(grants, settings)?);
        loaded.push((grants.clone(), granted.clone()));
        // A stored task names its secrets in this form.
        loaded.push((grants.rereadable(), granted.clone()));
        Ok(granted)
    }

    /// Whether the group is a batch of several runs.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Readies the group for several runs. From here on, Ctrl-C stops the group rather than the process.
    pub fn start_batch(self: &Arc<Self>) -> Result<()> {
        if self.is_shared.swap(true, Relaxed) {
            return Ok(());
        }
        let group = self.clone();
        let mut interrupts = Interrupts::catch()?;
        tokio::spawn(async move {
            interrupts.next().await;
            group.stop("the command was interrupted");
        });
        Ok(())
    }

    /// Stops every run of the group. The first reason is the one that is reported.
    pub fn stop(&self, reason: &'static str) {
        self.stop_reason.set(reason).or_trace("the runs have already been stopped");
    }

    pub async fn until_stopped(&self) -> &'static str {
        self.stop_reason.wait().await
    }

    /// Returns the reason if the group has been stopped. A signal that came during work on this thread counts too.
    pub async fn stop_reason(&self) -> Option<&'static str> {
        tokio::time::timeout(Duration::from_millis(2), self.until_stopped()).await.ok()
    }
}
