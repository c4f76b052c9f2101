//! Holds the token counts of one model response, and works out what they cost.

use serde_json::Value;

use crate::prices::Price;

/// What writing to the cache for five minutes costs, as a multiple of the price of input.
const FIVE_MINUTE_CACHE_FACTOR: f64 = 1.25;
/// What writing to the cache for an hour costs, as a multiple of the price of input.
const ONE_HOUR_CACHE_FACTOR: f64 = 2.0;
/// What tokens cost with `inference_geo: "us"`, as a multiple of their usual price.
const US_ONLY_FACTOR: f64 = 1.1;
const DOLLARS_PER_SEARCH: f64 = 0.01;

/// The token counts of one response, and the options that change their price.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The input tokens that were neither read from the cache nor written to it.
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_written: f64,
    /// The part of `cache_written` that is kept for an hour rather than five minutes.
    pub cache_written_for_an_hour: f64,
    pub searches: f64,
    pub is_fast: bool,
    pub is_us_only: bool,
}

impl Usage {
    /// Takes the counts from a `usage` object of any of the APIs. They are totals, and a count that is
    /// absent or zero keeps its earlier value.
    pub fn update(&mut self, usage: &Value) {
        let count = |pointers: &[&str]| {
            pointers
                .iter()
                .find_map(|pointer| usage.pointer(pointer)?.as_f64())
                .filter(|count| *count > 0.0)
        };
        // Anthropic counts cached tokens apart from the input, and the others as part of it.
        let cached_input = count(&[
            "/input_tokens_details/cached_tokens",
            "/prompt_tokens_details/cached_tokens",
            "/cachedContentTokenCount",
        ]);
        if let Some(input) = count(&["/input_tokens", "/prompt_tokens", "/promptTokenCount"]) {
            self.input = input - cached_input.unwrap_or(0.0);
        }
        let output = count(&["/output_tokens", "/completion_tokens", "/candidatesTokenCount"]);
        let thoughts = count(&["/thoughtsTokenCount"]);
        if output.is_some() || thoughts.is_some() {
            self.output = output.unwrap_or(0.0) + thoughts.unwrap_or(0.0);
        }
        self.cache_read =
            count(&["/cache_read_input_tokens"]).or(cached_input).unwrap_or(self.cache_read);
        self.cache_written = count(&["/cache_creation_input_tokens"]).unwrap_or(self.cache_written);
        self.cache_written_for_an_hour = count(&["/cache_creation/ephemeral_1h_input_tokens"])
            .unwrap_or(self.cache_written_for_an_hour);
        self.searches = count(&["/server_tool_use/web_search_requests"]).unwrap_or(self.searches);
        if let Some(speed) = usage["speed"].as_str() {
            self.is_fast = speed == "fast";
        }
        if let Some(region) = usage["inference_geo"].as_str() {
            self.is_us_only = region == "us";
        }
    }

    /// Returns the cost in dollars.
    pub fn cost(&self, price: Price) -> f64 {
        let for_an_hour = self.cache_written_for_an_hour.min(self.cache_written);
        let input = self.input
            + FIVE_MINUTE_CACHE_FACTOR * (self.cache_written - for_an_hour)
            + ONE_HOUR_CACHE_FACTOR * for_an_hour;
        let mut for_tokens = (input * price.input
            + self.output * price.output
            + self.cache_read * price.cache_read.unwrap_or(price.input))
            / 1e6;

        let prompt = self.input + self.cache_read + self.cache_written;
        if let Some(tier) = price.long_prompt
            && prompt > f64::from(tier.above)
        {
            for_tokens *= tier.factor;
        }
        if self.is_fast {
            for_tokens *= price.fast.unwrap_or(1.0);
        }
        if self.is_us_only {
            for_tokens *= US_ONLY_FACTOR;
        }
        (for_tokens + self.searches * DOLLARS_PER_SEARCH).max(0.0)
    }
}
