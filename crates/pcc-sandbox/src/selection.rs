//! Decides which providers a run may use, in what order, and why.
//!
//! Only the default providers and those that the user has named or enabled are ever candidates. There is no
//! unsandboxed provider to fall back to.

use std::cmp::Ordering;
use std::time::Duration;

use pcc_core::config::{self, SettingSource, Settings};
use pcc_core::error::{Error, Result};
use pcc_core::sandbox_options::Options;
use pcc_core::{ProviderChoice, ProviderKind, units};

use crate::catalogue::{KeyHandling, Location, capabilities, hourly_cost};
use crate::provider::{Provider, RepoScope};
use crate::registry;

/// A run that is expected to take this long is worth sending elsewhere, to spare this machine.
const LONG_RUN: Duration = Duration::from_secs(15 * 60);

/// The providers that the user has asked for, allowed and ruled out.
#[derive(Clone, Debug)]
pub struct ProviderPreferences {
    pub primary: ProviderChoice,
    fallbacks: Vec<ProviderKind>,
    forbidden: Vec<ProviderKind>,
    enabled: Vec<ProviderKind>,
}

/// What is known about a run before its provider is chosen.
#[derive(Clone, Copy, Default)]
pub struct RunRequirements {
    pub expected_duration: Option<Duration>,
    pub uses_model_api: bool,
}

/// A provider that a run may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub kind: ProviderKind,
    /// Why `auto` would choose it, which may be no reason in particular. It is `None` if the user named it.
    auto_reasons: Option<Vec<String>>,
}

impl Candidate {
    fn named(kind: ProviderKind) -> Self {
        Self { kind, auto_reasons: None }
    }
}

impl ProviderPreferences {
    /// Reads the preferences from the `--provider` flag and the settings.
    pub fn read(flag: Option<ProviderChoice>, settings: &Settings) -> Result<Self> {
        let read_list = |key| settings.all::<Vec<ProviderKind>>(key).map(|lists| lists.concat());

        let provider_source = settings.lookup(config::SANDBOX_PROVIDER).0;
        let primary_source = settings.lookup(config::PROVIDERS_PRIMARY).0;
        let uses_primary_key = primary_source.precedence() > provider_source.precedence();
        let key =
            if uses_primary_key { config::PROVIDERS_PRIMARY } else { config::SANDBOX_PROVIDER };
        let primary = settings.value(flag, key)?;

        // A provider that is named for this very command has no fallbacks.
        let is_from_variable =
            !uses_primary_key && matches!(provider_source, SettingSource::Variable(_));
        let is_exact = primary != ProviderChoice::Auto && (flag.is_some() || is_from_variable);
        Ok(Self {
            primary,
            fallbacks: if is_exact { Vec::new() } else { read_list(config::PROVIDERS_FALLBACK)? },
            forbidden: read_list(config::PROVIDERS_NEVER)?,
            enabled: read_list(config::PROVIDERS_ENABLE)?,
        })
    }

    pub fn is_forbidden(&self, kind: ProviderKind) -> bool {
        self.forbidden.contains(&kind)
    }

    /// Returns whether a run might use this provider without a flag.
    pub fn is_enabled(&self, kind: ProviderKind) -> bool {
        let is_named = self.primary == ProviderChoice::Named(kind)
            || self.fallbacks.contains(&kind)
            || self.enabled.contains(&kind);
        !self.is_forbidden(kind) && (is_named || capabilities(kind).is_default)
    }

    /// Returns the providers that can do the run, the most preferred first. It is an error if there is none.
    pub fn candidates(&self, options: &Options, run: RunRequirements) -> Result<Vec<Candidate>> {
        let mut considered = match self.primary {
            ProviderChoice::Auto => self.rank_for_auto(options, run),
            ProviderChoice::Named(kind) => vec![Candidate::named(kind)],
        };
        considered.extend(self.fallbacks.iter().copied().map(Candidate::named));

        let mut suitable = Vec::<Candidate>::new();
        let mut rejections = Vec::new();
        for candidate in considered {
            let kind = candidate.kind;
            if let Some(reason) = self.why_unsuitable(kind, options, run) {
                rejections.push(format!("{kind}: {reason}"));
            } else if suitable.iter().all(|earlier| earlier.kind != kind) {
                suitable.push(candidate);
            }
        }

        if suitable.is_empty() {
            let rejections = rejections.join("\n");
            return Err(Error::usage(format!("no provider that you allow can do this run\n{rejections}"))
                .hint("name another with --provider, or add one to pcc.providers.enable; `git pcc doctor` lists them"));
        }
        Ok(suitable)
    }

    /// Sorts the enabled providers by price. At the same price, a long run prefers the user's other machines,
    /// and any other run prefers this one.
    fn rank_for_auto(&self, options: &Options, run: RunRequirements) -> Vec<Candidate> {
        let is_long = run.expected_duration.is_some_and(|duration| duration >= LONG_RUN);
        let rank = |kind: ProviderKind| {
            let is_local = capabilities(kind).location == Location::Local;
            let is_in_worse_place = is_local == is_long;
            (hourly_cost(kind, options), is_in_worse_place)
        };

        let mut kinds = ProviderKind::ALL.to_vec();
        kinds.retain(|kind| capabilities(*kind).is_default || self.enabled.contains(kind));
        kinds
            .sort_by(|one, other| rank(*one).partial_cmp(&rank(*other)).unwrap_or(Ordering::Equal));
        kinds
            .into_iter()
            .map(|kind| Candidate { kind, auto_reasons: Some(auto_reasons(kind, options, run)) })
            .collect()
    }

    /// Returns why a provider cannot do the run, or `None` if it can.
    fn why_unsuitable(
        &self,
        kind: ProviderKind,
        options: &Options,
        run: RunRequirements,
    ) -> Option<&'static str> {
        let provider = capabilities(kind);
        let docker = &options.docker;
        let is_walk_away = options.remote.walks_away;
        let is_primary = self.primary == ProviderChoice::Named(kind);
        let sets_only_image = docker.network.is_none() && docker.runtime.is_none();
        let follows_options =
            provider.follows_docker_options || (provider.takes_image && sets_only_image);

        if self.is_forbidden(kind) {
            Some("pcc.providers.never rules it out")
        } else if options.gpus > 0 && !provider.has_gpus {
            Some("it offers no GPU")
        } else if options.image_services().next().is_some() && !provider.runs_service_images {
            Some(
                "it cannot run a service's image; use Docker or Kubernetes, or give the service a command",
            )
        } else if !options.services.is_empty()
            && kind == ProviderKind::Native
            && cfg!(target_os = "macos")
        {
            Some("Seatbelt has no loopback of its own for a service; start Docker")
        } else if is_walk_away && !provider.can_walk_away {
            Some("it runs on this machine, so a run there cannot be walked away from")
        } else if is_walk_away
            && run.uses_model_api
            && provider.key_handling == KeyHandling::NotHeld
        {
            Some("it has nowhere to hold a key while this machine is away")
        } else if !is_primary && docker.is_customised() && !follows_options {
            // Choosing it would silently drop the image or the stronger runtime that was asked for.
            Some("a Docker option is set, which it would not follow")
        } else {
            None
        }
    }
}

/// Lists why `auto` would choose this provider, supposing that no better one is available.
fn auto_reasons(kind: ProviderKind, options: &Options, run: RunRequirements) -> Vec<String> {
    let mut reasons = Vec::new();
    if options.gpus > 0 {
        reasons.push("it offers GPUs".to_owned());
    }
    if options.remote.walks_away {
        reasons.push("it can go on without this machine".to_owned());
    }
    if options.docker.is_customised() {
        reasons.push("a Docker option is set".to_owned());
    }

    let rate = hourly_cost(kind, options);
    if rate != 0.0 {
        let cost = match run.expected_duration {
            Some(duration) => {
                let total = units::format_dollars(rate * duration.as_secs_f64() / 3600.0);
                format!("about {total} for {}", units::format_duration(duration))
            }
            None => format!("{} an hour", units::format_dollars(rate)),
        };
        reasons.push(format!("it is the cheapest that can be had, at {cost}"));
    } else if let Some(duration) = run.expected_duration
        && duration >= LONG_RUN
        && capabilities(kind).location != Location::Local
    {
        let duration = units::format_duration(duration);
        reasons.push(format!("it costs nothing, and spares this machine about {duration}"));
    }
    reasons
}

/// The provider that was chosen for a run.
pub struct Selected {
    pub provider: Box<dyn Provider>,
    /// Why it was chosen. It is `None` for the provider that the user named first.
    pub reason: Option<String>,
    /// Whether there is another provider to try if this one cannot start a sandbox.
    pub has_fallback: bool,
}

/// Opens the first candidate that is ready to create sandboxes.
///
/// Providers that are in `failed` are skipped, and those that fail now are added to it.
pub async fn select_provider(
    candidates: &[Candidate],
    failed: &mut Vec<(ProviderKind, Error)>,
    scope: &RepoScope,
    options: &Options,
) -> Result<Selected> {
    for (index, candidate) in candidates.iter().enumerate() {
        if failed.iter().any(|(kind, _)| *kind == candidate.kind) {
            continue;
        }
        match registry::open_ready_provider(candidate.kind, scope, options).await {
            Ok(provider) => {
                let reason = explain_choice(candidate, index == 0, failed);
                let has_a_fallback = index + 1 < candidates.len();
                return Ok(Selected { provider, reason, has_fallback: has_a_fallback });
            }
            Err(error) if candidates.len() == 1 => return Err(error),
            Err(error) => failed.push((candidate.kind, error)),
        }
    }

    let causes = describe_failures(failed).join("\n");
    let hints: Vec<_> = failed
        .iter()
        .filter_map(|(kind, error)| Some(format!("for {kind}, {}", error.hint.as_ref()?)))
        .collect();
    Err(Error::environment(format!("no sandbox is available\n{causes}")).hint(hints.join("\n")))
}

fn explain_choice(
    chosen: &Candidate,
    is_first: bool,
    failed: &[(ProviderKind, Error)],
) -> Option<String> {
    let mut parts = describe_failures(failed);
    let Some(reasons) = &chosen.auto_reasons else {
        return if is_first { None } else { Some(format!("fallback: {}", parts.join("; "))) };
    };

    if !reasons.is_empty() {
        parts.push(reasons.join(", and "));
    }
    Some(if !parts.is_empty() {
        format!("auto: {}", parts.join("; "))
    } else if capabilities(chosen.kind).follows_docker_options {
        "auto: its engine is running".to_owned()
    } else {
        "auto: it is ready, and costs nothing".to_owned()
    })
}

fn describe_failures(failed: &[(ProviderKind, Error)]) -> Vec<String> {
    failed.iter().map(|(kind, error)| format!("{kind}: {error}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the names of the candidates in order, or the message of the error.
    fn order(
        config: &[(&str, &str)],
        flag: Option<&str>,
        change: impl Fn(&mut Options, &mut RunRequirements),
    ) -> String {
        let mut options = Options { memory: 4 << 30, ..Options::default() };
        let mut requirements = RunRequirements::default();
        change(&mut options, &mut requirements);
        match ProviderPreferences::read(
            flag.map(|name| name.parse().unwrap()),
            &Settings::new(config.iter().copied()),
        )
        .unwrap()
        .candidates(&options, requirements)
        {
            Ok(all) => {
                all.iter().map(|candidate| candidate.kind.name()).collect::<Vec<_>>().join(" ")
            }
            Err(error) => error.message,
        }
    }

    #[test]
    fn auto_weighs_cost_duration_and_requirements_among_the_enabled_alone() {
        let enabled = [("pcc.providers.enable", "cloudflare,e2b"), ("pcc.providers.enable", "k8s")];
        assert_eq!(order(&[], None, |_, _| ()), "docker native");
        assert_eq!(order(&enabled, None, |_, _| ()), "docker native kubernetes e2b cloudflare");
        assert_eq!(
            order(&enabled, None, |_, run| run.expected_duration = Some(LONG_RUN)),
            "kubernetes docker native e2b cloudflare"
        );
        assert_eq!(order(&enabled, None, |options, _| options.gpus = 1), "docker kubernetes");
        assert_eq!(
            order(&enabled, None, |options, _| options.remote.walks_away = true),
            "kubernetes e2b cloudflare"
        );
        assert_eq!(
            order(&enabled, None, |options, _| options.docker.runtime = Some("runsc".into())),
            "docker"
        );
        assert!(
            order(&[], None, |options, _| options.remote.walks_away = true)
                .starts_with("no provider that you allow")
        );
    }

    #[test]
    fn a_flag_is_exact_a_primary_has_fallbacks_and_never_beats_both() {
        let config = [
            ("pcc.providers.primary", "e2b"),
            ("pcc.providers.fallback", "daytona,docker,native"),
            ("pcc.providers.never", "docker"),
        ];
        assert_eq!(order(&config, None, |_, _| ()), "e2b daytona native");
        assert_eq!(order(&config, Some("cloudflare"), |_, _| ()), "cloudflare");
        assert_eq!(order(&config, Some("auto"), |_, _| ()), "native daytona");
        assert!(
            order(&config, Some("docker"), |_, _| ())
                .ends_with("docker: pcc.providers.never rules it out")
        );
    }
}
