//! Which providers a run may use, in what order, and why. Only those that the user has named or enabled are ever
//! among them, and there is no unsandboxed one to fall back to.

use std::time::Duration;

use pcc_core::config::{self, Settings, Source};
use pcc_core::error::{Error, Result};
use pcc_core::units;
use pcc_core::{ProviderChoice, ProviderKind};

use crate::catalogue::{self, AUTO, Facts, Keys, Reach};
use crate::{Options, Progress, Provider, RepoScope, registry};

/// From here on a run is worth sending elsewhere, to spare this machine.
const LONG: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// A provider, or `auto`.
    pub first: &'static str,
    fallback: Vec<&'static str>,
    never: Vec<&'static str>,
    enabled: Vec<&'static str>,
}

/// What is known of the run.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub expected: Option<Duration>,
    /// Whether it has a model API to reach.
    pub has_a_model: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub name: &'static str,
    /// Why `auto` would take it, if all before it can be had.
    pub merit: Option<String>,
}

impl Wishes {
    pub fn read(flag: Option<&str>, settings: &Settings) -> Result<Self> {
        let list = |key| {
            settings
                .all::<Vec<ProviderKind>>(key)
                .map(|lists| lists.concat().into_iter().map(ProviderKind::name).collect::<Vec<_>>())
        };
        let flag = flag.map(str::parse::<ProviderChoice>).transpose().map_err(Error::usage)?;
        let own = settings.lookup(config::PROVIDER).0;
        let primary = settings.lookup(config::PRIMARY).0;
        let key =
            if primary.strength() > own.strength() { config::PRIMARY } else { config::PROVIDER };
        let first = settings.value(flag, key)?.name();
        // One that is named for this very command is the only one.
        let is_exact = first != AUTO
            && (flag.is_some() || *key == *config::PROVIDER && matches!(own, Source::Variable(_)));
        let fallback = if is_exact { Vec::new() } else { list(config::FALLBACK)? };
        Ok(Self { first, fallback, never: list(config::NEVER)?, enabled: list(config::ENABLE)? })
    }

    pub fn is_forbidden(&self, name: &str) -> bool {
        self.never.contains(&name)
    }

    /// Whether a run might go there without a flag.
    pub fn is_enabled(&self, name: &str) -> bool {
        let is_named =
            self.first == name || self.fallback.contains(&name) || self.enabled.contains(&name);
        !self.is_forbidden(name) && (is_named || catalogue::facts(name).is_default)
    }

    /// Never empty.
    pub fn candidates(&self, options: &Options, needs: Needs) -> Result<Vec<Candidate>> {
        let mut found = Vec::<Candidate>::new();
        let mut unfit = Vec::new();
        let named = |name| Candidate { name, merit: None };
        let first =
            if self.first == AUTO { self.ranked(options, needs) } else { vec![named(self.first)] };
        for candidate in first.into_iter().chain(self.fallback.iter().copied().map(named)) {
            let name = candidate.name;
            let lack = match self.is_forbidden(name) {
                true => Some("pcc.providers.never rules it out"),
                false => lack(&catalogue::facts(name), options, needs, name == self.first),
            };
            match lack {
                Some(lack) => unfit.push(format!("{name}: {lack}")),
                None if found.iter().all(|it| it.name != name) => found.push(candidate),
                None => {}
            }
        }
        if found.is_empty() {
            return Err(Error::usage(format!("no provider that you allow can do this run\n{}", unfit.join("\n")))
                .hint("name another with --provider, or add one to pcc.providers.enable; `git pcc doctor` lists them"));
        }
        Ok(found)
    }

    /// The cheapest first. At one price, a long run prefers the user's other machines, and any other this one.
    fn ranked(&self, options: &Options, needs: Needs) -> Vec<Candidate> {
        let long = needs.expected.filter(|it| *it >= LONG);
        let mut all: Vec<_> = catalogue::ALL
            .into_iter()
            .filter(|it| it.is_default || self.enabled.contains(&it.name))
            .collect();
        let rank = |it: &Facts| {
            (catalogue::hourly(it.name, options), (it.reach == Reach::Local) == long.is_some())
        };
        all.sort_by(|one, other| {
            rank(one).partial_cmp(&rank(other)).unwrap_or(std::cmp::Ordering::Equal)
        });
        let merit = |it: &Facts| {
            let rate = catalogue::hourly(it.name, options);
            let cost = match needs.expected {
                _ if rate == 0.0 => None,
                Some(time) => Some(format!(
                    "about {} for {}",
                    units::dollars(rate * time.as_secs_f64() / 3600.0),
                    units::duration(time)
                )),
                None => Some(format!("{} an hour", units::dollars(rate))),
            };
            let reasons = [
                (options.gpus > 0).then(|| "it offers GPUs".to_owned()),
                options.remote.walks_away.then(|| "it can go on without this machine".to_owned()),
                options.docker.is_customised().then(|| "a Docker option is set".to_owned()),
                cost.map(|cost| format!("it is the cheapest that can be had, at {cost}")),
                long.filter(|_| rate == 0.0 && it.reach != Reach::Local).map(|time| {
                    format!(
                        "it costs nothing, and spares this machine about {}",
                        units::duration(time)
                    )
                }),
            ];
            reasons.into_iter().flatten().collect::<Vec<_>>().join(", and ")
        };
        all.iter().map(|it| Candidate { name: it.name, merit: Some(merit(it)) }).collect()
    }
}

/// Why a provider cannot do the run.
fn lack(facts: &Facts, options: &Options, needs: Needs, is_named: bool) -> Option<&'static str> {
    let docker = &options.docker;
    let walks_away = options.remote.walks_away;
    let follows_docker = facts.is_docker
        || facts.takes_an_image && docker.network.is_none() && docker.runtime.is_none();
    if options.gpus > 0 && !facts.has_gpus {
        Some("it offers no GPU")
    } else if walks_away && facts.reach == Reach::Local {
        Some("it runs on this machine, so a run there cannot be walked away from")
    } else if walks_away && needs.has_a_model && facts.keys == Keys::NotHeld {
        Some("it has nowhere to hold a key while this machine is away")
    } else if !is_named && docker.is_customised() && !follows_docker {
        // That would quietly drop the image or the stronger runtime that was asked for.
        Some("a Docker option is set, which it would not follow")
    } else {
        None
    }
}

pub struct Selected {
    pub provider: Box<dyn Provider>,
    /// Unless it is the one that the user named.
    pub reason: Option<String>,
    /// Whether there is another to try if this one cannot start a sandbox.
    pub has_a_fallback: bool,
}

/// The first that is ready to create sandboxes. Those that are not join the ones that have `failed`.
pub async fn select(
    candidates: &[Candidate],
    failed: &mut Vec<(&'static str, Error)>,
    (site, options): (&RepoScope, &Options),
    progress: Progress<'_>,
) -> Result<Selected> {
    for (at, Candidate { name, merit }) in candidates.iter().enumerate() {
        if failed.iter().any(|(other, _)| other == name) {
            continue;
        }
        match registry::open_prepared(name, site, options, progress).await {
            Ok(provider) => {
                let causes = failed.iter().map(|(name, error)| format!("{name}: {error}"));
                let all = causes
                    .chain(merit.clone().filter(|it| !it.is_empty()))
                    .collect::<Vec<_>>()
                    .join("; ");
                let plain = if catalogue::facts(name).is_docker {
                    "its engine is running"
                } else {
                    "it is ready, and costs nothing"
                };
                let reason = match merit {
                    Some(_) => Some(format!("auto: {}", if all.is_empty() { plain } else { &all })),
                    None => (*name != candidates[0].name).then(|| format!("fallback: {all}")),
                };
                return Ok(Selected {
                    provider,
                    reason,
                    has_a_fallback: at + 1 < candidates.len(),
                });
            }
            Err(error) if candidates.len() == 1 => return Err(error),
            Err(error) => failed.push((name, error)),
        }
    }
    let causes: Vec<_> = failed.iter().map(|(name, error)| format!("{name}: {error}")).collect();
    let fixes = failed
        .iter()
        .filter_map(|(name, error)| Some(format!("for {name}, {}", error.hint.as_ref()?)));
    Err(Error::environment(format!("no sandbox is available\n{}", causes.join("\n")))
        .hint(Vec::from_iter(fixes).join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(
        config: &[(&str, &str)],
        flag: Option<&str>,
        change: impl Fn(&mut Options, &mut Needs),
    ) -> String {
        let mut options = Options { memory: 4 << 30, ..Options::default() };
        let mut needs = Needs::default();
        change(&mut options, &mut needs);
        match Wishes::read(flag, &Settings::new(config.iter().copied()))
            .unwrap()
            .candidates(&options, needs)
        {
            Ok(all) => all.iter().map(|it| it.name).collect::<Vec<_>>().join(" "),
            Err(error) => error.message,
        }
    }

    #[test]
    fn auto_weighs_cost_duration_and_needs_among_the_enabled_alone() {
        let enabled = [("pcc.providers.enable", "cloudflare,e2b"), ("pcc.providers.enable", "k8s")];
        assert_eq!(order(&[], None, |_, _| ()), "docker native");
        assert_eq!(order(&enabled, None, |_, _| ()), "docker native kubernetes e2b cloudflare");
        assert_eq!(
            order(&enabled, None, |_, it| it.expected = Some(LONG)),
            "kubernetes docker native e2b cloudflare"
        );
        assert_eq!(order(&enabled, None, |it, _| it.gpus = 1), "docker kubernetes");
        assert_eq!(
            order(&enabled, None, |it, _| it.remote.walks_away = true),
            "kubernetes e2b cloudflare"
        );
        assert_eq!(
            order(&enabled, None, |it, _| it.docker.runtime = Some("runsc".into())),
            "docker"
        );
        assert!(
            order(&[], None, |it, _| it.remote.walks_away = true)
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
