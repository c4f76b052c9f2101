//! A run's way from one provider to the next, until one starts a sandbox.

use std::sync::Arc;

use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;
use pcc_sandbox::Provider;

use crate::prepare::{Failed, Prepared, prepare};
use crate::signals::Interrupts;
use crate::{EventSink, Request, Run};

/// Why a program could not be started.
pub enum StartError {
    /// The provider made no sandbox, so another may be tried.
    NoSandbox(Error),
    /// A template's command failed, which may be the project's fault.
    Setup(Error),
    Other(Error),
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub fn interrupted() -> Error {
    Error::environment("interrupted before the run began")
}

#[derive(Default)]
pub struct ProviderFallback {
    failed: Failed,
    /// Once signals are caught they stay so, and one between two attempts must not go unheard.
    interrupts: Option<Interrupts>,
}

impl ProviderFallback {
    pub async fn next(
        &mut self,
        project: &Arc<Project>,
        request: &Request,
        feed: &EventSink,
    ) -> Result<(Prepared, Box<dyn Provider>)> {
        let preparing = prepare(project, request.clone(), &mut self.failed, feed);
        let Some(interrupts) = &mut self.interrupts else { return preparing.await };
        tokio::select! { biased; () = interrupts.next() => Err(interrupted()), prepared = preparing => prepared }
    }

    pub fn interrupts(&mut self) -> Result<&mut Interrupts> {
        let caught = self.interrupts.take().map_or_else(Interrupts::catch, Ok)?;
        Ok(self.interrupts.insert(caught))
    }

    /// Succeeds if there is another provider to try.
    pub fn fall_back(
        &mut self,
        unready: StartError,
        run: &Run,
        prepared: &Prepared,
        feed: &EventSink,
    ) -> Result<()> {
        match unready {
            StartError::NoSandbox(error) if prepared.has_a_fallback => {
                let name = run.provider.name();
                feed.warn(format!(
                    "{name} could not start a sandbox, so the next provider is tried: {error}"
                ));
                self.failed.push((name, error));
                Ok(())
            }
            StartError::NoSandbox(error) | StartError::Setup(error) | StartError::Other(error) => {
                Err(error)
            }
        }
    }
}
