//! The flags that shape a run, and how they are settled against the settings before anything starts.

use std::path::PathBuf;
use std::time::Duration;

use pcc_agent::Agent;
use pcc_core::config::{self, Settings, Source};
use pcc_core::error::{Context, Error, Result};
use pcc_core::network::{Mode, Policy, Rule};
use pcc_core::{StoredPath, units};
use pcc_sandbox::selection::Wishes;
use pcc_sandbox::{docker, remote};
use serde::{Deserialize, Serialize};

use crate::Grants;
use crate::templates::Template;

const MIN_MEMORY: u64 = 32 << 20;

/// They are kept with a conversation, so that resuming it does not drop them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub gpus: Option<u32>,
    pub network: Option<Mode>,
    pub allow_host: Option<Vec<String>>,
    pub docker_image: Option<String>,
    pub docker_network: Option<String>,
    pub runtime: Option<String>,
    pub git_user: Option<String>,
    pub git_email: Option<String>,
    pub skip_filters: Option<bool>,
    pub agent: Option<String>,
    pub template: Option<String>,
    pub carry: Option<Vec<String>>,
    pub grants: Grants,
    pub run_budget: Option<f64>,
    /// For all runs of one command.
    #[serde(skip)]
    pub budget: Option<f64>,
    /// Whether a command may call the model API. An agent always may, and a check never.
    #[serde(skip)]
    pub allow_model: bool,
}

/// Every choice made, and checked.
pub(super) struct Settled {
    pub wishes: Wishes,
    pub options: pcc_sandbox::Options,
    pub model: Option<String>,
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
    pub min_free_disk: u64,
    pub policy: Policy,
    pub share_objects: bool,
    pub skip_filters: bool,
    pub agent: Agent,
    pub template: Option<Template>,
}

impl RunOptions {
    /// These choices over earlier ones. Allowed hosts add up, and a limit on turns does not carry over.
    pub(super) fn over(self, earlier: Self) -> Self {
        let keeps_hosts = self.network != Some(Mode::None);
        let hosts = earlier.allow_host.filter(|_| keeps_hosts).into_iter().chain(self.allow_host);
        Self {
            provider: self.provider.or(earlier.provider),
            model: self.model.or(earlier.model),
            max_turns: self.max_turns,
            timeout: self.timeout.or(earlier.timeout),
            memory: self.memory.or(earlier.memory),
            cpus: self.cpus.or(earlier.cpus),
            gpus: self.gpus.or(earlier.gpus),
            network: self.network.or(earlier.network),
            allow_host: hosts.reduce(|all, more| [all, more].concat()),
            docker_image: self.docker_image.or(earlier.docker_image),
            docker_network: self.docker_network.or(earlier.docker_network),
            runtime: self.runtime.or(earlier.runtime),
            git_user: self.git_user.or(earlier.git_user),
            git_email: self.git_email.or(earlier.git_email),
            skip_filters: self.skip_filters.or(earlier.skip_filters),
            agent: self.agent,
            template: self.template.or(earlier.template),
            carry: self.carry.or(earlier.carry),
            grants: self.grants.over(earlier.grants),
            run_budget: self.run_budget.or(earlier.run_budget),
            budget: self.budget,
            allow_model: self.allow_model,
        }
    }

    pub(super) fn settle(&self, settings: &Settings) -> Result<Settled> {
        let time = |flag, key| settings.value(flag, key);
        settings.check()?;
        let agent = Agent::choose(self.agent.clone(), settings)?;
        Ok(Settled {
            wishes: Wishes::read(self.provider.as_deref(), settings)?,
            options: self.options(settings, &agent)?,
            model: self
                .model
                .clone()
                .or(settings.text(None, config::AGENT_MODEL).filter(|_| agent == Agent::Claude)),
            timeout: time(self.timeout, config::TIMEOUT)?,
            checkpoint_interval: time(None, config::CHECKPOINT_INTERVAL)?,
            min_free_disk: settings.value(None, config::MIN_FREE_DISK)?,
            policy: self.policy(settings)?,
            share_objects: settings.value(None, config::SHARE_OBJECTS)?,
            skip_filters: settings.value(self.skip_filters, config::SKIP_FILTERS)?,
            agent,
            template: None,
        })
    }

    /// Adds a template's hosts, and its image unless this very command names another.
    pub(super) fn apply(
        &self,
        template: Template,
        settings: &Settings,
        settled: &mut Settled,
    ) -> Result<()> {
        let is_named = self.docker_image.is_some()
            || settings.text(None, config::DOCKER_IMAGE).is_some()
                && matches!(settings.lookup(config::DOCKER_IMAGE).0, Source::Variable(_));
        if !is_named && template.image.is_some() {
            settled.options.docker.image.clone_from(&template.image);
            settled.options.remote.kubernetes.image.clone_from(&template.image);
        }
        if settled.policy.mode != Mode::None {
            settled.policy.rules.extend(template.rules().map_err(Error::usage)?);
        }
        settled.template = Some(template);
        Ok(())
    }

    fn options(&self, settings: &Settings, agent: &Agent) -> Result<pcc_sandbox::Options> {
        let memory = settings.value(self.memory, config::MEMORY)?;
        if memory < MIN_MEMORY {
            return Err(Error::usage(format!(
                "{} of memory is too little for a sandbox",
                units::size(memory)
            ))
            .hint("give at least 32m, with its unit; an agent needs 512m or more"));
        }
        let shared = |path: PathBuf| {
            let found = path
                .canonicalize()
                .and_then(|_| std::path::absolute(&path))
                .on_path("share", &path);
            found
                .map(StoredPath)
                .map_err(|error| error.hint("correct the setting pcc.sandbox.share"))
        };
        let (agent_name, program) = agent.locate(settings)?.unzip();
        let image = settings.text(self.docker_image.clone(), config::DOCKER_IMAGE);
        let mut remote = remote::Options::read(settings)?;
        remote.kubernetes.image =
            self.docker_image.clone().or(remote.kubernetes.image).or(image.clone());
        Ok(pcc_sandbox::Options {
            memory,
            gpus: settings.get(self.gpus, config::GPUS)?.unwrap_or(0),
            remote,
            cpus: settings.get(self.cpus, config::CPUS)?,
            pids: settings.value(None, config::PIDS)?,
            agent: program.map(StoredPath),
            agent_name,
            share: settings.all(config::SHARE)?.into_iter().map(shared).collect::<Result<_>>()?,
            docker: docker::Options {
                image,
                network: settings.text(self.docker_network.clone(), config::DOCKER_NETWORK),
                runtime: settings.text(self.runtime.clone(), config::DOCKER_RUNTIME),
                rust_image: settings.text(None, config::DOCKER_RUST_IMAGE),
                engine: None,
                certificates: None,
                host: settings.text(None, config::DOCKER_HOST),
                pool_size: settings.value(None, config::DOCKER_POOL_SIZE)?,
                pool_idle: settings.value(None, config::DOCKER_POOL_IDLE)?,
            },
        })
    }

    fn policy(&self, settings: &Settings) -> Result<Policy> {
        let mode = settings.value(self.network, config::NETWORK)?;
        if mode == Mode::None {
            let network = settings.text(self.docker_network.clone(), config::DOCKER_NETWORK);
            if self.allow_host.is_some()
                || self.grants.reach_out()
                || network.is_some_and(|name| name != "none")
            {
                return Err(Error::usage(
                    "the network is set to none, yet a host, a registry or a Docker network is allowed",
                )
                .hint("pass --network allowlist, or leave those out"));
            }
            return Ok(Policy { mode, rules: Vec::new() });
        }
        let mut rules = settings.all(config::ALLOW_HOST)?.concat();
        for list in self.allow_host.iter().flatten() {
            rules.extend(Rule::parse_list(list).map_err(Error::usage)?);
        }
        Ok(Policy { mode, rules })
    }
}
