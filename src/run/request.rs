//! What the user asks of a run, and how that is settled against the settings before anything starts.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::claude;
use crate::agent::credential::{self, ModelAccess};
use crate::config::{self, Settings};
use crate::error::{Context, Error, Result};
use crate::model::network::{Mode, Policy, Rule};
use crate::model::terminal::excerpt;
use crate::model::{SessionName, StoredPath, units};
use crate::sandbox::{self, docker, registry};

const MIN_MEMORY: u64 = 32 << 20;

/// The task of a run that the user attends.
pub const INTERACTIVE: &str = "(interactive)";

pub enum Task {
    /// `title` is what the session is named after.
    Agent {
        prompt: String,
        title: String,
        resume: bool,
    },
    /// Claude Code at the user's terminal, with their arguments.
    Interactive(Vec<OsString>),
    Command(Vec<OsString>),
    /// A dry run that was given neither.
    Nothing,
}

impl Task {
    pub(super) fn is_agent(&self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Interactive(_))
    }

    pub(super) fn title(&self) -> String {
        match self {
            Self::Agent { title, .. } => excerpt(title, 200),
            Self::Command(argv) => excerpt(&argv.join(" ".as_ref()).to_string_lossy(), 200),
            Self::Interactive(_) => INTERACTIVE.to_owned(),
            Self::Nothing => "dry run".to_owned(),
        }
    }
}

pub struct Request {
    pub task: Task,
    pub name: Option<SessionName>,
    pub base: Option<String>,
    pub dry_run: bool,
    /// False keeps the model API from a command, whatever credential is set.
    pub offer_model: bool,
    /// Without this, the run takes no part in claims and news.
    pub tools: Option<super::ToolServer>,
    pub choices: Choices,
}

/// The flags that shape a sandbox. They are kept with a conversation, so that resuming it does not drop them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub network: Option<Mode>,
    pub allow_host: Option<Vec<String>>,
    pub docker_image: Option<String>,
    pub docker_network: Option<String>,
    pub runtime: Option<String>,
    pub git_user: Option<String>,
    pub git_email: Option<String>,
    pub skip_filters: Option<bool>,
}

/// Every choice made, and checked.
pub(super) struct Settled {
    pub provider: &'static str,
    pub options: sandbox::Options,
    pub model: Option<String>,
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
    pub min_free_disk: u64,
    pub policy: Policy,
    pub share_objects: bool,
    pub skip_filters: bool,
}

impl Choices {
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
            network: self.network.or(earlier.network),
            allow_host: hosts.reduce(|all, more| [all, more].concat()),
            docker_image: self.docker_image.or(earlier.docker_image),
            docker_network: self.docker_network.or(earlier.docker_network),
            runtime: self.runtime.or(earlier.runtime),
            git_user: self.git_user.or(earlier.git_user),
            git_email: self.git_email.or(earlier.git_email),
            skip_filters: self.skip_filters.or(earlier.skip_filters),
        }
    }

    pub(super) fn settle(&self, settings: &Settings) -> Result<Settled> {
        let flag = self
            .provider
            .as_deref()
            .map(registry::parse_choice)
            .transpose()
            .map_err(Error::usage)?;
        let time = |flag, key| settings.value(flag, key, units::parse_duration);
        settings.check()?;
        Ok(Settled {
            provider: settings.value(flag, config::PROVIDER, registry::parse_choice)?,
            options: self.options(settings)?,
            model: settings.text(self.model.clone(), config::AGENT_MODEL),
            timeout: time(self.timeout, config::TIMEOUT)?,
            checkpoint_interval: time(None, config::CHECKPOINT_INTERVAL)?,
            min_free_disk: settings.value(None, config::MIN_FREE_DISK, units::parse_size)?,
            policy: self.policy(settings)?,
            share_objects: settings.value(None, config::SHARE_OBJECTS, config::boolean)?,
            skip_filters: settings.value(
                self.skip_filters,
                config::SKIP_FILTERS,
                config::boolean,
            )?,
        })
    }

    fn options(&self, settings: &Settings) -> Result<sandbox::Options> {
        let memory = settings.value(self.memory, config::MEMORY, units::parse_size)?;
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
        Ok(sandbox::Options {
            memory,
            cpus: settings.get(self.cpus, config::CPUS, units::parse_cpus)?,
            pids: settings.value(None, config::PIDS, units::parse_pids)?,
            agent: claude::locate(settings.get(None, config::AGENT_PATH, config::path)?)?
                .map(StoredPath),
            share: settings
                .all(config::SHARE, config::path)?
                .into_iter()
                .map(shared)
                .collect::<Result<_>>()?,
            docker: docker::Options {
                image: settings.text(self.docker_image.clone(), config::DOCKER_IMAGE),
                network: settings.text(self.docker_network.clone(), config::DOCKER_NETWORK),
                runtime: settings.text(self.runtime.clone(), config::DOCKER_RUNTIME),
                rust_image: settings.text(None, config::DOCKER_RUST_IMAGE),
                engine: None,
            },
        })
    }

    fn policy(&self, settings: &Settings) -> Result<Policy> {
        let mode = settings.value(self.network, config::NETWORK, str::parse)?;
        if mode == Mode::None {
            let network = settings.text(self.docker_network.clone(), config::DOCKER_NETWORK);
            if self.allow_host.is_some() || network.is_some_and(|name| name != "none") {
                return Err(Error::usage(
                    "the network is set to none, yet a host or a Docker network is allowed",
                )
                .hint("pass --network allowlist, or leave those out"));
            }
            return Ok(Policy { mode, rules: Vec::new() });
        }
        let mut rules = settings.all(config::ALLOW_HOST, Rule::parse_list)?.concat();
        for list in self.allow_host.iter().flatten() {
            rules.extend(Rule::parse_list(list).map_err(Error::usage)?);
        }
        Ok(Policy { mode, rules })
    }
}

impl Request {
    /// An agent always reaches the model. A command does only through the relay, never with a subscription.
    pub(super) fn model_access(&self, policy: &Policy) -> Result<Option<ModelAccess>> {
        match self.task {
            Task::Agent { .. } if self.dry_run => ModelAccess::from_environment(),
            Task::Agent { .. } | Task::Interactive(_) => {
                ModelAccess::from_environment()?.ok_or_else(credential::missing).map(Some)
            }
            Task::Command(_) if self.offer_model && policy.mode != Mode::None => {
                Ok(ModelAccess::from_environment()?.filter(|access| !access.is_subscription()))
            }
            _ => Ok(None),
        }
    }
}
