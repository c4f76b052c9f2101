//! Prices a model response from the token counts in it, since Claude Code tells its cost only at the end.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::model::lines::Lines;

#[derive(Deserialize)]
struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
}

static PRICES: LazyLock<HashMap<String, Price>> =
    LazyLock::new(|| toml::from_str(include_str!("prices.toml")).expect("prices.toml is valid"));

const COUNTS: [&str; 5] = [
    "/input_tokens",
    "/output_tokens",
    "/cache_read_input_tokens",
    "/cache_creation_input_tokens",
    "/cache_creation/ephemeral_1h_input_tokens",
];

/// Reads one response, streamed or whole.
pub struct Meter {
    lines: Lines,
    model: Option<String>,
    tokens: [f64; COUNTS.len()],
}

impl Meter {
    pub fn new() -> Self {
        Self { lines: Lines::new(1 << 20), model: None, tokens: Default::default() }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        for line in self.lines.push(bytes) {
            if memchr::memmem::find(&line, br#""usage""#).is_none() {
                continue;
            }
            let Ok(event) =
                serde_json::from_slice::<Value>(line.strip_prefix(b"data:").unwrap_or(&line))
            else {
                continue;
            };
            self.take(event.get("message").unwrap_or(&event));
        }
    }

    /// A message, or an event that updates its counts.
    pub fn take(&mut self, message: &Value) {
        self.model = self.model.take().or_else(|| message["model"].as_str().map(str::to_owned));
        for (count, pointer) in self.tokens.iter_mut().zip(COUNTS) {
            // Each event gives totals, not increments.
            *count = message["usage"].pointer(pointer).and_then(Value::as_f64).unwrap_or(*count);
        }
    }

    /// `None` for a model without a known price, which must not pass for a free one.
    pub fn cost(&mut self) -> Option<f64> {
        self.read(b"\n");
        let Some(model) = self.model.as_deref() else { return Some(0.0) };
        let undated = model
            .rsplit_once("-20")
            .filter(|(_, date)| date.len() == 6)
            .map_or(model, |(name, _)| name);
        let price = PRICES.get(undated)?;
        let [input, output, read, written, written_for_an_hour] = self.tokens;
        let input = input + 1.25 * written + 0.75 * written_for_an_hour;
        Some((input * price.input + output * price.output + read * price.cache_read) / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(model: &str) -> Option<f64> {
        let response = format!(
            "data: {{\"message\":{{\"model\":\"{model}\",\"usage\":{{\"input_tokens\":1000000,\"output_tokens\":1}}}}}}\n\n\
             data: {{\"usage\":{{\"output_tokens\":2000000}}}}\n"
        );
        let mut meter = Meter::new();
        response.as_bytes().chunks(7).for_each(|chunk| meter.read(chunk));
        meter.cost()
    }

    #[test]
    fn the_last_counts_are_priced_and_an_unknown_model_is_not_free() {
        assert_eq!(cost("claude-haiku-4-5-20251001"), Some(11.0));
        assert_eq!(cost("claude-opus-5-9"), None);
    }
}
