//! Creates a sandbox and gets it ready for its program: a repository, the template's set-up, and the agent's files.

mod background;
mod history_cache;
mod home;
mod merge_driver;
pub mod probe;
pub(crate) mod seed;
pub(crate) mod setup;

use std::time::Duration;

use pcc_agent::credential;
use pcc_core::SetupReport;
use pcc_core::error::{Error, Result};
use pcc_sandbox::Channel;

use background::Background;

use crate::console::signals::Interrupts;
use crate::events::EventSink;
use crate::prepare::Prepared;
use crate::repair::CatchUp;
use crate::run::{Fingerprint, Run};

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A sandbox in which the program can start.
pub(crate) struct ProvisionedSandbox {
    pub channel: Channel,
    /// The services, and whatever else set-up has left running.
    pub background: Background,
    /// The state of the files before the program starts. A check has none, since its files are never exported.
    pub fingerprint: Option<Fingerprint>,
    /// The variables that the template and the user's grants add.
    pub env: Vec<(String, String)>,
    pub setup: Option<SetupReport>,
    /// How far git got with the target, if the run is a repair.
    pub catch_up: Option<CatchUp>,
}

/// Why a program could not be started.
pub(crate) enum StartError {
    /// The provider made no sandbox, so another may be tried.
    NoSandbox(Error),
    /// A template's command failed, which may be the project's fault.
    Setup(Error),
    Other(Error),
}

impl StartError {
    pub fn into_error(self) -> Error {
        match self {
            Self::NoSandbox(error) | Self::Setup(error) | Self::Other(error) => error,
        }
    }
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(crate) fn interrupted_error() -> Error {
    Error::environment("interrupted before the run began")
}

impl Run {
    /// Creates and provisions the sandbox, unless the run is stopped first. The caller destroys it in every case.
    pub(crate) async fn create_and_provision(
        &self,
        prepared: &Prepared,
        interrupts: &mut Interrupts,
        events: &EventSink,
    ) -> Result<ProvisionedSandbox, StartError> {
        self.create_history_folders()?;
        let create = async || self.provider.create(&self.spec).await.map_err(StartError::NoSandbox);

        // Creating a local sandbox is never abandoned halfway, or the engine might finish it after we had cleaned up.
        // Creating a remote one can be, since it may take minutes and the sandbox is on record from the start.
        let is_interruptible = self.provider.capabilities().records_sandboxes;
        if !is_interruptible {
            create().await?;
        }
        let provision = async {
            if is_interruptible {
                create().await?;
            }
            self.provision(prepared, events).await
        };
        let stop_requested = async {
            while !self.folder.stop_request().exists() {
                tokio::time::sleep(STOP_POLL_INTERVAL).await;
            }
        };
        let sandbox = tokio::select! {
            biased;
            () = interrupts.next() => Err(interrupted_error().into()),
            _ = prepared.request.until_stopped() => Err(interrupted_error().into()),
            () = stop_requested => Err(interrupted_error().into()),
            sandbox = provision => sandbox,
        }?;

        if !prepared.request.dry_run && !prepared.request.is_a_reviewer {
            if self.manifest.conversation.is_some() {
                self.save_options(&prepared.request.options)?;
            }
            if let Some(prompt) = prepared.request.task.prompt()
                && prepared.request.repair.is_none()
            {
                self.save_prompt(prompt)?;
            }
            self.folder.started().create()?;
        }
        Ok(sandbox)
    }

    async fn provision(
        &self,
        prepared: &Prepared,
        events: &EventSink,
    ) -> Result<ProvisionedSandbox, StartError> {
        let channel =
            self.provider.connect_for_the_run(self.id()).await.map_err(StartError::NoSandbox)?;
        let gateway = &prepared.gateway;
        let mut env = self.granted_environment(gateway);
        let mut setup = None;
        let mut background = Background::default();
        self.add_users_variables(&channel, prepared, &mut env).await?;

        let listen = gateway.listen(&channel, self.layout.uses_host_paths);
        if let Some(template) = &prepared.resolved.template {
            listen.await?;
            // Set-up downloads packages, so the gateway must be served meanwhile.
            let set_up = self.set_up(&channel, prepared, template, &env, &mut background, events);
            setup = Some(gateway.serve_during(&channel, set_up).await?);
            self.provision_agent(&channel, prepared, events).await?;
        } else {
            tokio::try_join!(
                self.seed(&channel, events),
                listen,
                self.write_granted_files(&channel, gateway),
                self.provision_agent(&channel, prepared, events)
            )?;
        }

        self.configure_merges(&channel, prepared).await?;
        let mut catch_up = None;
        if let Some(repair) = &prepared.request.repair {
            catch_up = Some(gateway.serve_during(&channel, self.catch_up(&channel, repair)).await?);
        }

        let fingerprint =
            if prepared.request.keeps_its_work() { self.fingerprint(&channel).await } else { None };
        Ok(ProvisionedSandbox { channel, background, fingerprint, env, setup, catch_up })
    }

    /// Gives the sandbox the agent, its settings and the conversation to resume. A command needs none of them.
    async fn provision_agent(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        events: &EventSink,
    ) -> Result<()> {
        if !prepared.request.task.is_agent() {
            return Ok(());
        }
        self.write_agent_settings(channel, prepared).await?;
        self.provider
            .install_agent_if_missing(self.id(), channel, prepared.resolved.agent.name())
            .await?;

        if let Err(error) = ensure_agent_can_run(channel, prepared).await {
            if !prepared.request.dry_run {
                return Err(error);
            }
            events.warn(format!("a real run would stop here: {error}"));
        } else if let Some(conversation) = &prepared.resumed {
            self.restore_conversation(conversation).await?;
        }
        Ok(())
    }
}

/// Fails if the agent does not start in the sandbox, or has no credential for its model.
async fn ensure_agent_can_run(channel: &Channel, prepared: &Prepared) -> Result<()> {
    let agent = &prepared.resolved.agent;
    if !agent.is_configured() {
        probe::agent_version(channel, agent).await?;
    }
    match agent.api() {
        Some(api) if prepared.gateway.access().is_none() => {
            Err(credential::missing_credential_error(api))
        }
        _ => Ok(()),
    }
}
