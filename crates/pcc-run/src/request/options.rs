//! Defines the flags that shape a run, and resolves them against the settings before anything starts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use pcc_agent::Agent;
use pcc_core::config::{self, SettingSource, Settings};
use pcc_core::error::{Context, Error, Result};
use pcc_core::network::{Mode, Policy, Rule};
use pcc_core::sandbox_options::{self, docker, remote};
use pcc_core::{ProviderChoice, StoredPath, units};
use pcc_repo::project::Project;
use pcc_sandbox::selection::ProviderPreferences;
use serde::{Deserialize, Serialize};

use crate::gateway::Grants;
use crate::templates::{DETECTED, Template};

const MIN_MEMORY: u64 = 32 << 20;

/// The options that flags have given. They are stored with a conversation, so that resuming it does not drop them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub provider: Option<ProviderChoice>,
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
    /// Variables for the sandbox, which override a template's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    pub carry: Option<Vec<String>>,
    pub grants: Grants,
    pub run_budget: Option<f64>,
    /// The budget of all runs of one command together.
    #[serde(skip)]
    pub budget: Option<f64>,
    /// Whether a command may call the model API. An agent always may, and a check never.
    #[serde(skip)]
    pub allow_model: bool,
}

/// The value of every option, from a flag, a setting or a default, once it has been validated.
pub struct ResolvedOptions {
    pub providers: ProviderPreferences,
    pub sandbox: sandbox_options::Options,
    pub model: Option<String>,
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
    pub min_free_disk: u64,
    pub policy: Policy,
    /// The hosts that are allowed besides, for as long as the set-up runs.
    pub setup_rules: Vec<Rule>,
    pub share_objects: bool,
    pub skip_filters: bool,
    pub agent: Agent,
    pub template: Option<Template>,
}

impl RunOptions {
    /// Lays these options over earlier ones. Allowed hosts add up, and a limit on turns does not carry over.
    pub(crate) fn over(self, earlier: Self) -> Self {
        let earlier_hosts =
            if self.network == Some(Mode::None) { None } else { earlier.allow_host };
        let allow_host = match (earlier_hosts, self.allow_host) {
            (Some(earlier), Some(new)) => Some([earlier, new].concat()),
            (earlier, new) => earlier.or(new),
        };
        Self {
            provider: self.provider.or(earlier.provider),
            model: self.model.or(earlier.model),
            max_turns: self.max_turns,
            timeout: self.timeout.or(earlier.timeout),
            memory: self.memory.or(earlier.memory),
            cpus: self.cpus.or(earlier.cpus),
            gpus: self.gpus.or(earlier.gpus),
            network: self.network.or(earlier.network),
            allow_host,
            docker_image: self.docker_image.or(earlier.docker_image),
            docker_network: self.docker_network.or(earlier.docker_network),
            runtime: self.runtime.or(earlier.runtime),
            git_user: self.git_user.or(earlier.git_user),
            git_email: self.git_email.or(earlier.git_email),
            skip_filters: self.skip_filters.or(earlier.skip_filters),
            agent: self.agent,
            template: self.template.or(earlier.template),
            env: earlier.env.into_iter().chain(self.env).collect(),
            carry: self.carry.or(earlier.carry),
            grants: self.grants.over(earlier.grants),
            run_budget: self.run_budget.or(earlier.run_budget),
            budget: self.budget,
            allow_model: self.allow_model,
        }
    }

    /// Fills in the options that these lack from `defaults`. Allowed hosts and secrets add up.
    pub fn or(self, defaults: Self) -> Self {
        let agent = self.agent.clone().or(defaults.agent.clone());
        let max_turns = self.max_turns.or(defaults.max_turns);
        let mut options = Self { agent, max_turns, ..self.over(defaults) };
        if let Some(hosts) = &mut options.allow_host {
            hosts.sort();
            hosts.dedup();
        }
        options
    }

    /// Fills in each option that no flag has given from the settings, and validates them all.
    pub fn resolve(&self, settings: &Settings) -> Result<ResolvedOptions> {
        settings.require_valid_file()?;
        let agent = Agent::choose(self.agent.clone(), settings)?;
        // The setting names one of Claude's models.
        let default_model =
            if agent == Agent::Claude { settings.text(None, config::AGENT_MODEL) } else { None };
        Ok(ResolvedOptions {
            providers: ProviderPreferences::read(self.provider, settings)?,
            sandbox: self.sandbox_options(settings, &agent)?,
            model: self.model.clone().or(default_model),
            timeout: settings.value(self.timeout, config::SANDBOX_TIMEOUT)?,
            checkpoint_interval: settings.value(None, config::SANDBOX_CHECKPOINT_INTERVAL)?,
            min_free_disk: settings.value(None, config::SANDBOX_MIN_FREE_DISK)?,
            policy: self.network_policy(settings)?,
            setup_rules: Vec::new(),
            share_objects: settings.value(None, config::SANDBOX_SHARE_OBJECTS)?,
            skip_filters: settings.value(self.skip_filters, config::SANDBOX_SKIP_FILTERS)?,
            agent,
            template: None,
        })
    }

    /// Adds a template's hosts, tools and services, and its image unless this very command names another.
    pub(crate) fn apply_template(
        &self,
        template: Template,
        project: &Project,
        resolved: &mut ResolvedOptions,
    ) -> Result<()> {
        let settings = &project.settings;
        let sandbox = &mut resolved.sandbox;
        // What was only detected gives way to any setting.
        let is_image_chosen = self.docker_image.is_some()
            || sandbox.docker.image.is_some()
                && (template.name == DETECTED
                    || matches!(
                        settings.lookup(config::DOCKER_IMAGE).0,
                        SettingSource::Variable(_)
                    ));
        let image = match &template.dockerfile {
            Some(_) => Some(pcc_sandbox::docker::project_image_name(project.repo.common_dir())),
            None => template.image.clone(),
        };
        if !is_image_chosen && image.is_some() {
            sandbox.docker.image = image;
            let cluster_image = &mut sandbox.remote.kubernetes.image;
            if template.image.is_some() && (template.name != DETECTED || cluster_image.is_none()) {
                cluster_image.clone_from(&template.image);
            }
        }
        sandbox.tools = template.tools_for_provider();
        if let [only_tool] = &sandbox.tools[..]
            && template.dockerfile.is_none()
        {
            sandbox.remote.kubernetes.image.get_or_insert_with(|| only_tool.image.clone());
        }

        if resolved.policy.mode != Mode::None {
            resolved.policy.rules.extend(template.rules().map_err(Error::usage)?);
            resolved.setup_rules = template.setup_rules().map_err(Error::usage)?;
        }
        sandbox.services =
            template.services.iter().map(|(name, service)| service.for_provider(name)).collect();
        if !sandbox.services.is_empty() {
            // The runs in one container of a pool share its loopback.
            sandbox.docker.pool_size = 1;
            refuse_shared_ports(&template, resolved)?;
        }
        resolved.template = Some(template);
        Ok(())
    }

    fn sandbox_options(
        &self,
        settings: &Settings,
        agent: &Agent,
    ) -> Result<sandbox_options::Options> {
        let memory = settings.value(self.memory, config::SANDBOX_MEMORY)?;
        if memory < MIN_MEMORY {
            return Err(Error::usage(format!(
                "{} of memory is too little for a sandbox",
                units::format_size(memory)
            ))
            .hint("give at least 32m, with its unit; an agent needs 512m or more"));
        }
        let shared_folder = |path: PathBuf| {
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
        Ok(sandbox_options::Options {
            memory,
            gpus: settings.explicit_value(self.gpus, config::SANDBOX_GPUS)?.unwrap_or(0),
            remote,
            cpus: settings.explicit_value(self.cpus, config::SANDBOX_CPUS)?,
            pids: settings.value(None, config::SANDBOX_PIDS)?,
            agent: program.map(StoredPath),
            agent_name,
            agent_package_index: settings.text(None, config::AGENT_PACKAGE_INDEX),
            tools: Vec::new(),
            services: Vec::new(),
            share: settings
                .all(config::SANDBOX_SHARE)?
                .into_iter()
                .map(shared_folder)
                .collect::<Result<_>>()?,
            docker: docker::Options {
                image,
                stock_image: settings.text(None, config::DOCKER_STOCK_IMAGE),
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

    fn network_policy(&self, settings: &Settings) -> Result<Policy> {
        let mode = settings.value(self.network, config::SANDBOX_NETWORK)?;
        if mode == Mode::None {
            let network = settings.text(self.docker_network.clone(), config::DOCKER_NETWORK);
            if self.allow_host.is_some()
                || self.grants.needs_network()
                || network.is_some_and(|name| name != "none")
            {
                return Err(Error::usage(
                    "the network is set to none, yet a host, a registry or a Docker network is allowed",
                )
                .hint("pass --network allowlist, or leave those out"));
            }
            return Ok(Policy { mode, rules: Vec::new() });
        }
        let mut rules = settings.all(config::SANDBOX_ALLOW_HOST)?.concat();
        for list in self.allow_host.iter().flatten() {
            rules.extend(Rule::parse_list(list).map_err(Error::usage)?);
        }
        Ok(Policy { mode, rules })
    }
}

/// Fails if a service's port would be another's, since tests would then change the data of the user's own server.
fn refuse_shared_ports(template: &Template, resolved: &ResolvedOptions) -> Result<()> {
    let network = resolved.sandbox.docker.network.as_deref().unwrap_or_default();
    if network == "host" || network.starts_with("container:") {
        return Err(Error::usage(format!(
            "the Docker network {network} has no loopback of its own for a service"
        ))
        .hint("choose another network, or --template none"));
    }
    let rules = [resolved.policy.rules.clone(), resolved.setup_rules.clone()].concat();
    let host_ports = Policy { rules, ..Policy::default() }.loopback_ports();
    for (name, service) in &template.services {
        if let Some(port) = service.port.filter(|port| host_ports.contains(port)) {
            return Err(Error::usage(format!(
                "port {port} is both the service {name} and an allowed port of this machine"
            ))
            .hint(format!("stop allowing localhost:{port}, or give the service another port")));
        }
    }
    Ok(())
}
