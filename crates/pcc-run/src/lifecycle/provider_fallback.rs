//! Remembers which providers have failed to create a sandbox, so that a run can be prepared for the next one.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;
use pcc_sandbox::Provider;

use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::prepare::{FailedProviders, Prepared, prepare};
use crate::provision::interrupted_error;
use crate::request::Request;

#[derive(Default)]
pub struct ProviderFallback {
    failed: FailedProviders,
    /// Signals stay caught once they have been, so one that arrives between two attempts must not be missed.
    interrupts: Option<Interrupts>,
}

impl ProviderFallback {
    /// Prepares the run for the best provider that has not failed yet.
    pub async fn prepare_next(
        &mut self,
        project: &Arc<Project>,
        request: &Request,
        events: &EventSink,
    ) -> Result<(Prepared, Box<dyn Provider>)> {
        let preparing = prepare(project, request.clone(), &mut self.failed, events);
        let Some(interrupts) = &mut self.interrupts else { return preparing.await };
        tokio::select! {
            biased;
            () = interrupts.next() => Err(interrupted_error()),
            prepared = preparing => prepared,
        }
    }

    /// Starts to catch signals, unless an earlier attempt has.
    pub fn interrupts(&mut self) -> Result<&mut Interrupts> {
        let interrupts = match self.interrupts.take() {
            Some(interrupts) => interrupts,
            None => Interrupts::catch()?,
        };
        Ok(self.interrupts.insert(interrupts))
    }

    pub fn record_failure(&mut self, provider: &dyn Provider, error: Error, events: &EventSink) {
        let kind = provider.kind();
        events.warn(format!(
            "{kind} could not start a sandbox, so the next provider is tried: {error}"
        ));
        self.failed.push((kind, error));
    }
}
