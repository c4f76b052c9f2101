//! Says what models and sandboxes cost. The prices come from a built-in table, which the user's `prices.toml`
//! overrides.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use pcc_core::config::user_dirs;
use pcc_core::decode;
use pcc_core::error::{Error, Result};
use pcc_core::process::bounded;
use serde::{Deserialize, Serialize};

/// The table's entry for any model that has no price of its own.
const UNKNOWN_MODEL: &str = "unknown";

/// What a model costs, in dollars for a million tokens.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The price of input that is read from the cache. Without it, such input costs the same as `input`.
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

/// What a sandbox costs by its size, in dollars for an hour of one CPU, and for an hour of one gibibyte.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub cpu: f64,
    pub memory: f64,
}

/// A table of prices.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    pub models: BTreeMap<String, Price>,
    /// The flat price of a provider's sandbox, in dollars for an hour.
    pub providers: BTreeMap<String, f64>,
    /// The prices by size, for a provider that has no flat price.
    pub rates: BTreeMap<String, Rate>,
    /// Whether the user has priced any model.
    #[serde(skip)]
    pub is_customised: bool,
}

static BUILT_IN: LazyLock<Prices> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("prices.toml is valid"));
/// The built-in prices with the user's overrides, which are read once.
static CURRENT: LazyLock<Result<Prices>> = LazyLock::new(|| {
    let Some(path) = Prices::user_file().ok().filter(|path| path.exists()) else {
        return Ok(BUILT_IN.clone());
    };
    let read =
        bounded::read_file(&path, bounded::MAX_CONFIG_BYTES).map_err(|error| error.to_string());
    read.and_then(|bytes| BUILT_IN.with_overrides(&bytes)).map_err(|problem| {
        Error::usage(format!("cannot use {}: {problem}", path.display())).hint("correct that file")
    })
});

impl Prices {
    /// Returns the path of the user's own table, which need not exist.
    pub fn user_file() -> Result<PathBuf> {
        Ok(user_dirs::config_dir()?.join("prices.toml"))
    }

    /// Returns the prices that apply, or fails if the user's file is broken.
    pub fn current() -> Result<&'static Self> {
        CURRENT.as_ref().map_err(Clone::clone)
    }

    /// Returns the prices that apply, or the built-in ones if the user's file is broken. This is for a figure that is
    /// only shown, which a broken file should not stop.
    pub fn current_or_built_in() -> &'static Self {
        CURRENT.as_ref().unwrap_or(&BUILT_IN)
    }

    /// Returns these prices with the entries of a user's file in place of their own.
    fn with_overrides(&self, file: &[u8]) -> Result<Self, String> {
        let overrides: Self = decode::toml(file)?;
        overrides.validate()?;

        let mut prices = self.clone();
        prices.is_customised = !overrides.models.is_empty();
        prices.models.extend(overrides.models);
        prices.providers.extend(overrides.providers);
        prices.rates.extend(overrides.rates);
        Ok(prices)
    }

    /// Fails if any amount is negative, absurdly large or not a number.
    fn validate(&self) -> Result<(), String> {
        let check = |name: &str, amount: f64| {
            if (0.0..=1e9).contains(&amount) {
                Ok(())
            } else {
                Err(format!("{name} cannot cost {amount}"))
            }
        };
        for (model, price) in &self.models {
            let long_prompt = price.long_prompt.map(|tier| tier.factor);
            let amounts =
                [Some(price.input), Some(price.output), price.cache_read, price.fast, long_prompt];
            for amount in amounts.into_iter().flatten() {
                check(model, amount)?;
            }
        }
        for (provider, hourly) in &self.providers {
            check(provider, *hourly)?;
        }
        for (provider, rate) in &self.rates {
            check(provider, rate.cpu)?;
            check(provider, rate.memory)?;
        }
        Ok(())
    }

    /// Returns a model's price. A name with a date, or with a gateway's prefix, has the price of the plain name.
    pub fn for_model(&self, model: &str) -> Option<Price> {
        let found = self.models.get(model).or_else(|| self.models.get(without_date(model)));
        found.or_else(|| self.models.get(&anthropic_name(model)?)).copied()
    }

    /// Returns the price at which a model without one is charged.
    pub fn for_unknown_model(&self) -> Price {
        self.models[UNKNOWN_MODEL]
    }

    /// Returns what an hour of a sandbox of the default size costs.
    pub fn hourly_at_default_size(&self, provider: &str) -> f64 {
        self.hourly_for(provider, 2.0, 4 << 30)
    }

    /// Returns what an hour of a sandbox with these CPUs and bytes of memory costs. A provider without a price is free.
    pub fn hourly_for(&self, provider: &str, cpus: f64, memory: u64) -> f64 {
        if let Some(flat_price) = self.providers.get(provider) {
            return *flat_price;
        }
        match self.rates.get(provider) {
            Some(rate) => rate.cpu * cpus + rate.memory * memory as f64 / f64::from(1 << 30),
            None => 0.0,
        }
    }
}

/// Removes a final `-20251001` or `-2025-10-01` from a model's name.
fn without_date(model: &str) -> &str {
    let is_rest_of_a_date = |rest: &str| {
        [6, 8].contains(&rest.len())
            && rest.chars().all(|letter| letter.is_ascii_digit() || letter == '-')
    };
    match model.rsplit_once("-20") {
        Some((name, rest)) if is_rest_of_a_date(rest) => name,
        _ => model,
    }
}

/// Returns Anthropic's own name for a model that a gateway calls, for example, `anthropic/claude-sonnet-4.5` or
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
            assert_eq!(BUILT_IN.for_model(name).map(|price| price.input), Some(1.0), "{name}");
        }
        assert!(BUILT_IN.for_model("claude-opus-4-9").is_none());
    }

    #[test]
    fn the_users_prices_win_and_nonsense_is_refused() {
        let prices = BUILT_IN.with_overrides(b"\xef\xbb\xbf[models]\r\nmine = { input = 1, output = 2 }\r\n[providers]\r\ndocker = 0.5").unwrap();
        assert_eq!(
            (
                prices.for_model("mine-2026-01-31").unwrap().output,
                prices.hourly_at_default_size("docker")
            ),
            (2.0, 0.5)
        );
        assert!(
            BUILT_IN.models.values().all(|price| price.output <= prices.for_unknown_model().output)
        );
        assert_eq!(
            BUILT_IN.with_overrides(b"[providers]\ndocker = -1").err().unwrap(),
            "docker cannot cost -1"
        );
        assert!(
            BUILT_IN
                .with_overrides(b"[models]\nx = { input = 1 }")
                .err()
                .unwrap()
                .starts_with("line 2")
        );
    }
}
