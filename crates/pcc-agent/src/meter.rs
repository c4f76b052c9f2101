//! Prices a model response from the token counts in it, and estimates a request from its size.

use pcc_core::decode;
use pcc_core::lines::Lines;
use serde::Deserialize;
use serde_json::Value;

use crate::api;
use crate::prices::{Price, Prices};
use crate::usage::Usage;

const MAX_EVENT: usize = 16 << 20;
/// For an estimate, and for a bound.
const USUAL_TOKEN_BYTES: f64 = 4.0;
const LEAST_TOKEN_BYTES: f64 = 2.0;
const MAX_INPUT_TOKENS: f64 = 1e6;
/// For a request that sets no limit.
const MAX_OUTPUT_TOKENS: f64 = 128_000.0;
/// The length that an answer is expected to have, when there is no earlier one to go by.
const USUAL_OUTPUT_TOKENS: f64 = 1_000.0;

/// What a request says of its price.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Order {
    pub model: Option<String>,
    #[serde(alias = "max_output_tokens", alias = "max_completion_tokens")]
    max_tokens: Option<f64>,
    speed: Option<String>,
    inference_geo: Option<String>,
    #[serde(skip)]
    bytes: f64,
}

impl Order {
    pub fn read(path: &str, body: &[u8]) -> Self {
        let order: Self = serde_json::from_slice(body).unwrap_or_default();
        let in_path = api::model_and_verb(path).map(|(model, _)| model.to_owned());
        Self { model: in_path.or(order.model), bytes: body.len() as f64, ..order }
    }

    /// The counts to assume where the response gives none.
    fn estimated_usage(&self) -> Usage {
        Usage {
            input: self.bytes / USUAL_TOKEN_BYTES,
            is_fast: self.speed.as_deref() == Some("fast"),
            is_us_only: self.inference_geo.as_deref() == Some("us"),
            ..Usage::default()
        }
    }

    fn output_limit(&self) -> f64 {
        self.max_tokens.unwrap_or(MAX_OUTPUT_TOKENS).clamp(0.0, MAX_INPUT_TOKENS)
    }

    /// Its cost with no help from the cache, and an answer of the usual length.
    pub fn expected_cost(&self, price: Price) -> f64 {
        let output = self.output_limit().min(USUAL_OUTPUT_TOKENS);
        Usage { output, ..self.estimated_usage() }.cost(price)
    }

    /// Its cost with all of its input written to the cache for an hour, and all of its output used.
    pub fn most(&self, price: Price) -> f64 {
        let written = (self.bytes / LEAST_TOKEN_BYTES).min(MAX_INPUT_TOKENS);
        let usage = Usage {
            input: 0.0,
            output: self.output_limit(),
            cache_written: written,
            cache_written_for_an_hour: written,
            ..self.estimated_usage()
        };
        usage.cost(price)
    }
}

/// Reads one response of any of the APIs, streamed or whole.
pub struct Meter {
    lines: Lines,
    pub model: Option<String>,
    usage: Option<Usage>,
    /// The steps that are billed on top of `usage`, each with its model if it names one.
    other_steps: Vec<(Option<String>, Usage)>,
    /// The answer's bytes since the last counts, which a response that is cut short never follows up.
    uncounted: f64,
}

impl Meter {
    pub fn new() -> Self {
        Self {
            lines: Lines::new(MAX_EVENT),
            model: None,
            usage: None,
            other_steps: Vec::new(),
            uncounted: 0.0,
        }
    }

    pub fn read_events(&mut self, bytes: &[u8]) {
        for line in self.lines.push(bytes) {
            if let Ok(event) = decode::json::<Value>(line.strip_prefix(b"data:").unwrap_or(&line)) {
                self.uncounted +=
                    text_bytes(event.get("delta").or(event.get("choices")).unwrap_or(&Value::Null));
                event
                    .as_array()
                    .map_or(std::slice::from_ref(&event), Vec::as_slice)
                    .iter()
                    .for_each(|it| {
                        self.take(it.get("message").or(it.get("response")).unwrap_or(it))
                    });
            }
        }
    }

    /// A part of one JSON value, which may be laid out on many lines.
    pub fn read_whole(&mut self, bytes: &[u8]) {
        self.uncounted += bytes.len() as f64;
        bytes.split(|byte| *byte == b'\n').for_each(|part| self.read_events(part));
    }

    /// A message, or an event that updates its counts. Each gives totals, not increments.
    pub fn take(&mut self, message: &Value) {
        let model = message["model"].as_str().or(message["modelVersion"].as_str());
        self.model = self.model.take().or(model.map(str::to_owned));
        let Some(usage) =
            message.get("usage").or(message.get("usageMetadata")).filter(|it| it.is_object())
        else {
            return;
        };
        self.usage.get_or_insert_default().update(usage);
        if let Some(iterations) = usage["iterations"].as_array() {
            self.take_iterations(iterations);
        }
        self.uncounted = 0.0;
    }

    /// Anthropic's top-level counts cover only the steps that gave the answer. A compaction, an advisor's
    /// answer, and an attempt that a model gave up halfway before another took over, are billed as well.
    fn take_iterations(&mut self, iterations: &[Value]) {
        let model_of = |step: &Value| step["model"].as_str().map(str::to_owned);
        let fallback = iterations.iter().rfind(|step| step["type"] == "fallback_message");
        if let Some(model) = fallback.and_then(model_of) {
            self.model = Some(model);
        }
        self.other_steps.clear();
        for step in iterations {
            let mut usage = Usage::default();
            usage.update(step);
            let is_billed_apart = match step["type"].as_str() {
                Some("fallback_message") => false,
                Some("message") | None => fallback.is_some() && usage.output > 0.0,
                Some(_) => true,
            };
            if is_billed_apart {
                self.other_steps.push((model_of(step), usage));
            }
        }
    }

    pub fn finish(&mut self) {
        self.read_events(b"\n");
    }

    /// Whatever the response did not count is estimated from sizes, so that nothing is free.
    /// `price` is that of the model that answered, and `prices` has those of any other that took part.
    pub fn cost(&self, order: &Order, price: Price, prices: &Prices) -> f64 {
        let mut usage = self.usage.unwrap_or_else(|| order.estimated_usage());
        usage.output += self.uncounted / USUAL_TOKEN_BYTES;
        let cost_of_step = |(model, step): &(Option<String>, Usage)| {
            let own_price = model.as_deref().and_then(|model| prices.of(model));
            Usage { is_us_only: usage.is_us_only, ..*step }.cost(own_price.unwrap_or(price))
        };
        usage.cost(price) + self.other_steps.iter().map(cost_of_step).sum::<f64>()
    }
}

fn text_bytes(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.len() as f64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "type").map(|(_, it)| text_bytes(it)).sum()
        }
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: Price =
        Price { input: 1e6, output: 1e7, cache_read: Some(1e5), fast: None, long_prompt: None };

    fn cost(events: &[&str]) -> f64 {
        let mut meter = Meter::new();
        let stream: String = events.iter().map(|it| format!("data: {it}\n\n")).collect();
        stream.as_bytes().chunks(7).for_each(|chunk| meter.read_events(chunk));
        meter.cost(&Order::read("", &[b' '; 400]), PRICE, &Prices::default())
    }

    #[test]
    fn the_last_counts_of_each_api_are_priced() {
        let start = r#"{"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":10,"output_tokens":1}}}"#;
        assert_eq!(
            cost(&[start, r#"{"delta":{"text":"words"}}"#, r#"{"usage":{"output_tokens":2}}"#]),
            26.0
        );
        assert_eq!(
            cost(&[
                r#"{"response":{"usage":{"input_tokens":15,"input_tokens_details":{"cached_tokens":10},"output_tokens":2}}}"#
            ]),
            26.0
        );
        assert_eq!(
            cost(&[
                r#"{"usageMetadata":{"promptTokenCount":15,"cachedContentTokenCount":10,"candidatesTokenCount":1,"thoughtsTokenCount":1}}"#
            ]),
            26.0
        );
        let mut meter = Meter::new();
        meter.read_whole(
            b"{\n \"usage\": {\n  \"prompt_tokens\": 6,\n  \"completion_tokens\": 2\n }\n}\n",
        );
        meter.finish();
        assert_eq!(meter.cost(&Order::default(), PRICE, &Prices::default()), 26.0);
    }

    #[test]
    fn steps_that_the_top_level_counts_leave_out_are_added() {
        let with_steps = |steps: &str| {
            cost(&[&format!(r#"{{"usage":{{"input_tokens":5,"iterations":[{steps}]}}}}"#)])
        };
        let answer = r#"{"type":"message","input_tokens":5}"#;
        let compaction = r#"{"type":"compaction","input_tokens":100,"output_tokens":1}"#;
        let abandoned = r#"{"type":"message","input_tokens":7,"output_tokens":2}"#;
        let fallback = r#"{"type":"fallback_message","input_tokens":5}"#;
        assert_eq!(with_steps(answer), 5.0);
        assert_eq!(with_steps(&format!("{compaction},{answer}")), 115.0);
        assert_eq!(with_steps(&format!("{answer},{fallback}")), 5.0);
        assert_eq!(with_steps(&format!("{abandoned},{fallback}")), 32.0);
    }

    #[test]
    fn a_response_that_is_cut_short_is_not_free() {
        let words = r#"{"delta":{"type":"text_delta","text":"12345678"}}"#;
        assert_eq!(
            cost(&[r#"{"message":{"usage":{"input_tokens":5,"output_tokens":1}}}"#, words]),
            35.0
        );
        assert_eq!(cost(&[]), 100.0);
        assert_eq!(Order::read("", br#"{"max_tokens":3}"#).most(PRICE), 46.0);
    }
}
