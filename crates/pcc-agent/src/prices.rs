//! What models and sandboxes cost: our table, with the user's `prices.toml` over it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use pcc_core::config::user_dirs;
use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::process::bounded;
use serde::{Deserialize, Serialize};

const UNKNOWN: &str = "unknown";

/// What a model costs, in dollars for a million tokens.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Without this, the same as `input`.
    pub cache_read: Option<f64>,
    /// The factor by which fast mode multiplies all of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<LongPrompt>,
}

/// A higher price for all tokens of a request whose prompt is long.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongPrompt {
    /// The number of input tokens, cached ones included, above which the factor applies.
    pub above: u32,
    pub factor: f64,
}

/// In dollars for an hour of one CPU, and of one gibibyte.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub cpu: f64,
    pub memory: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    pub models: BTreeMap<String, Price>,
    /// In dollars for an hour.
    pub providers: BTreeMap<String, f64>,
    /// For a provider that has no price above.
    pub rates: BTreeMap<String, Rate>,
    /// Whether the user has priced any model.
    #[serde(skip)]
    pub is_customised: bool,
}

static OURS: LazyLock<Prices> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("prices.toml is valid"));
static CURRENT: LazyLock<Result<Prices>> = LazyLock::new(|| {
    let Some(path) = Prices::file().ok().filter(|path| path.exists()) else {
        return Ok(OURS.clone());
    };
    let read = bounded::file(&path, bounded::MAX_CONFIG).map_err(|error| error.to_string());
    read.and_then(|bytes| OURS.under(&bytes)).map_err(|problem| {
        Error::usage(format!("cannot use {}: {problem}", path.display())).hint("correct that file")
    })
});

impl Prices {
    pub fn file() -> Result<PathBuf> {
        Ok(user_dirs::config_dir()?.join("prices.toml"))
    }

    pub fn current() -> Result<&'static Self> {
        CURRENT.as_ref().map_err(Clone::clone)
    }

    /// For a figure that is only shown, which a broken file should not stop.
    pub fn at_hand() -> &'static Self {
        CURRENT.as_ref().unwrap_or(&OURS)
    }

    fn under(&self, file: &[u8]) -> Result<Self, String> {
        let (theirs, mut all): (Self, _) = (decode::toml(file)?, self.clone());
        let of_models = theirs.models.iter().flat_map(|(name, it)| {
            let long_prompt = it.long_prompt.map(|tier| tier.factor);
            let amounts = [Some(it.input), Some(it.output), it.cache_read, it.fast, long_prompt];
            amounts.into_iter().flatten().map(move |amount| (name, amount))
        });
        let amounts = of_models.chain(theirs.providers.iter().map(|(name, rate)| (name, *rate)));
        let amounts = amounts
            .chain(theirs.rates.iter().flat_map(|(name, it)| [(name, it.cpu), (name, it.memory)]));
        if let Some((name, amount)) =
            Vec::from_iter(amounts).into_iter().find(|(_, amount)| !(0.0..=1e9).contains(amount))
        {
            return Err(format!("{name} cannot cost {amount}"));
        }
        all.is_customised = !theirs.models.is_empty();
        all.models.extend(theirs.models);
        all.providers.extend(theirs.providers);
        all.rates.extend(theirs.rates);
        Ok(all)
    }

    /// A name with a date, or with a gateway's prefix, has the price of the plain name.
    pub fn of(&self, model: &str) -> Option<Price> {
        let found = self.models.get(model).or_else(|| self.models.get(without_date(model)));
        found.or_else(|| self.models.get(&anthropic_name(model)?)).copied()
    }

    /// What a model without a price is charged at.
    pub fn unknown(&self) -> Price {
        self.models[UNKNOWN]
    }

    /// For a sandbox of the default size.
    pub fn hourly(&self, provider: &str) -> f64 {
        self.hourly_for(provider, 2.0, 4 << 30)
    }

    pub fn hourly_for(&self, provider: &str, cpus: f64, memory: u64) -> f64 {
        let by_size =
            |rate: &Rate| rate.cpu * cpus + rate.memory * memory as f64 / f64::from(1 << 30);
        self.providers
            .get(provider)
            .copied()
            .or(self.rates.get(provider).map(by_size))
            .unwrap_or(0.0)
    }
}

fn without_date(model: &str) -> &str {
    let is_rest_of_a_date = |rest: &str| {
        [6, 8].contains(&rest.len()) && rest.chars().all(|it| it.is_ascii_digit() || it == '-')
    };
    match model.rsplit_once("-20") {
        Some((name, rest)) if is_rest_of_a_date(rest) => name,
        _ => model,
    }
}

/// Anthropic's own name for a model that a gateway calls, for example, `anthropic/claude-sonnet-4.5` or
/// `us.anthropic.claude-sonnet-4-5-20250929-v1:0`.
fn anthropic_name(model: &str) -> Option<String> {
    let name = model[model.find("claude-")?..].split(['@', ':', '[']).next()?;
    let bare = ["-latest", "-v1", "-v2"].iter().find_map(|ending| name.strip_suffix(ending));
    Some(without_date(bare.unwrap_or(name)).replace('.', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_under_a_gateways_name_and_a_new_version_is_not_guessed() {
        for name in [
            "claude-haiku-4-5-20251001",
            "claude-haiku-4-5@20251001",
            "anthropic/claude-haiku-4.5",
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        ] {
            assert_eq!(OURS.of(name).map(|it| it.input), Some(1.0), "{name}");
        }
        assert!(OURS.of("claude-opus-4-9").is_none());
    }

    #[test]
    fn the_users_prices_win_and_nonsense_is_refused() {
        let prices = OURS.under(b"\xef\xbb\xbf[models]\r\nmine = { input = 1, output = 2 }\r\n[providers]\r\ndocker = 0.5").unwrap();
        assert_eq!(
            (prices.of("mine-2026-01-31").unwrap().output, prices.hourly("docker")),
            (2.0, 0.5)
        );
        assert!(OURS.models.values().all(|it| it.output <= prices.unknown().output));
        assert_eq!(OURS.under(b"[providers]\ndocker = -1").err().unwrap(), "docker cannot cost -1");
        assert!(OURS.under(b"[models]\nx = { input = 1 }").err().unwrap().starts_with("line 2"));
    }
}
