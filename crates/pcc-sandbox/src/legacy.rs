//! The interface that names providers by strings. Each item forwards to its typed replacement.

use pcc_core::error::{Error, Result};
use pcc_core::sandbox_options::Options;
use pcc_core::{Event, ProviderChoice, ProviderKind};

use crate::{EventSender, Provider, RepoScope};

pub type Progress<'a> = &'a (dyn Fn(String) + Sync);
pub type Notes = EventSender;

impl EventSender {
    pub fn to(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self::new(listener)
    }
}

pub mod catalogue {
    use super::*;
    pub use crate::catalogue::{KeyHandling as Keys, Location as Reach};
    use crate::catalogue::{capabilities, hourly_cost};

    pub const DOCKER_POOL: &str = "docker-pool";
    pub const AUTO: &str = "auto";

    #[derive(Clone, Copy)]
    pub struct Facts {
        pub name: &'static str,
        pub reach: Reach,
        pub is_default: bool,
        pub pauses: bool,
        pub keys: Keys,
    }

    const fn facts_of(kind: ProviderKind) -> Facts {
        let new = capabilities(kind);
        Facts {
            name: kind.name(),
            reach: new.location,
            is_default: new.is_default,
            pauses: new.can_pause,
            keys: new.key_handling,
        }
    }

    pub const ALL: [Facts; 8] = {
        let mut all = [facts_of(ProviderKind::Native); 8];
        let mut index = 0;
        while index < all.len() {
            all[index] = facts_of(ProviderKind::ALL[index]);
            index += 1;
        }
        all
    };

    pub fn facts(name: &str) -> Facts {
        facts_of(name.parse().unwrap_or(ProviderKind::Native))
    }

    pub fn parse_choice(text: &str) -> Result<&'static str, String> {
        text.parse().map(ProviderChoice::name)
    }

    pub fn hourly(name: &str, options: &Options) -> f64 {
        name.parse().map_or(0.0, |kind| hourly_cost(kind, options))
    }
}

pub mod registry {
    use super::*;
    use crate::registry::{open_provider, open_ready_provider, parse_stored_name};

    pub async fn open(
        name: &str,
        scope: &RepoScope,
        options: &Options,
    ) -> Result<Box<dyn Provider>> {
        open_provider(parse_stored_name(name)?, scope, options).await
    }

    pub async fn open_prepared(
        name: &str,
        scope: &RepoScope,
        options: &Options,
        _: Progress<'_>,
    ) -> Result<Box<dyn Provider>> {
        open_ready_provider(parse_stored_name(name)?, scope, options).await
    }
}

pub mod selection {
    use super::*;
    use crate::selection::{
        Candidate, ProviderPreferences, RunRequirements, Selected, select_provider,
    };

    #[derive(Clone, Debug)]
    pub struct Wishes {
        pub first: &'static str,
        typed: ProviderPreferences,
    }

    #[derive(Clone, Copy, Default)]
    pub struct Needs {
        pub expected: Option<std::time::Duration>,
        pub has_a_model: bool,
    }

    impl Wishes {
        pub fn read(flag: Option<&str>, settings: &pcc_core::config::Settings) -> Result<Self> {
            let flag = flag.map(str::parse).transpose().map_err(Error::usage)?;
            let typed = ProviderPreferences::read(flag, settings)?;
            Ok(Self { first: typed.primary.name(), typed })
        }

        pub fn is_forbidden(&self, name: &str) -> bool {
            name.parse().is_ok_and(|kind| self.typed.is_forbidden(kind))
        }

        pub fn is_enabled(&self, name: &str) -> bool {
            name.parse().is_ok_and(|kind| self.typed.is_enabled(kind))
        }

        pub fn candidates(&self, options: &Options, needs: Needs) -> Result<Vec<NamedCandidate>> {
            let run = RunRequirements {
                expected_duration: needs.expected,
                uses_model_api: needs.has_a_model,
            };
            let named = |typed: Candidate| NamedCandidate { name: typed.kind.name(), typed };
            Ok(self.typed.candidates(options, run)?.into_iter().map(named).collect())
        }
    }

    pub struct NamedCandidate {
        pub name: &'static str,
        typed: Candidate,
    }

    pub async fn select(
        candidates: &[NamedCandidate],
        failed: &mut Vec<(&'static str, Error)>,
        (scope, options): (&RepoScope, &Options),
        _: Progress<'_>,
    ) -> Result<Selected> {
        let candidates: Vec<_> = candidates.iter().map(|named| named.typed.clone()).collect();
        let mut typed = Vec::new();
        for (name, error) in failed.drain(..) {
            typed.push((crate::registry::parse_stored_name(name)?, error));
        }
        let selected = select_provider(&candidates, &mut typed, scope, options).await;
        failed.extend(typed.into_iter().map(|(kind, error)| (kind.name(), error)));
        selected
    }
}

pub mod docker {
    use super::*;
    pub use pcc_core::sandbox_options::docker::Options;

    pub async fn build_image(
        build: crate::docker::Build,
        progress: Progress<'_>,
    ) -> Result<String> {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let events = EventSender::new(move |event| drop(sender.send(event)));
        let build = async move { crate::docker::build_sandbox_image(build, &events).await };
        let forward = async {
            while let Some(Event::Note { text }) = receiver.recv().await {
                progress(text);
            }
        };
        tokio::join!(build, forward).0
    }
}

pub mod remote {
    use crate::{Channel, Program, Provider, Running, SandboxLoss};
    pub use crate::{Egress, HeldKey, JobEnd, LEASE, SandboxRecords};
    use pcc_core::RunId;
    use pcc_core::error::{Error, Result};
    pub use pcc_core::sandbox_options::remote::Options;
    use std::time::Duration;

    impl crate::remote::Remote {
        pub fn whereabouts(&self) -> String {
            self.describe_backend().unwrap_or_default()
        }
        pub fn trouble(&self) -> Option<Error> {
            self.connection_error()
        }
        pub fn has_a_lease(&self) -> bool {
            self.lease().is_some()
        }
        pub async fn loss(&self, run: &RunId) -> Option<Error> {
            self.check_for_loss(run).await.map(SandboxLoss::into_error)
        }
        pub fn keep_limit(&self) -> Option<Duration> {
            self.file_retention()
        }
        pub async fn time_run(&self, run: &RunId) -> Result<Option<Duration>> {
            self.running_time(run).await
        }
        pub fn is_paused_by_user(&self, run: &RunId) -> bool {
            Provider::is_paused_by_user(self, run)
        }
        pub async fn pause(&self, run: &RunId) -> Result<()> {
            Provider::pause(self, run).await
        }
        pub async fn wake(&self, run: &RunId, _: Duration) -> Result<()> {
            self.unpause(run).await
        }
        pub async fn revive(&self, run: &RunId, lease: Duration) -> Result<()> {
            Provider::revive(self, run, lease).await
        }
        pub async fn extend(&self, run: &RunId, lifetime: Duration) -> Result<()> {
            Provider::extend(self, run, lifetime).await
        }
        pub async fn tidy(&self) -> Result<()> {
            self.remove_unused_resources().await
        }
        pub async fn bring_agent(&self, run: &RunId, channel: &Channel) -> Result<()> {
            self.install_agent_if_missing(run, channel).await
        }
        pub async fn start_job(
            &self,
            run: &RunId,
            program: Program,
            input: &[u8],
            limit: Duration,
        ) -> Result<()> {
            Provider::start_job(self, run, program, input, limit).await
        }
        pub async fn job_runs(&self, run: &RunId) -> Result<bool> {
            self.is_job_running(run).await
        }
        pub fn follow_job(&self, run: &RunId, channel: &Channel) -> Running {
            self.stream_job_output(run, channel).expect("a remote provider runs jobs")
        }
        pub async fn stop_job(&self, run: &RunId, channel: &Channel) -> Result<()> {
            Provider::stop_job(self, run, channel).await
        }
        pub async fn job_end(
            &self,
            run: &RunId,
            channel: &Channel,
        ) -> Result<Option<(Duration, JobEnd)>> {
            Provider::job_end(self, run, channel).await
        }
    }
}
