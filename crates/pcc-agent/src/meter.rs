//! Prices a model response from the token counts in it, and estimates a request from its size.

use pcc_core::decode;
use pcc_core::lines::LineSplitter;
use serde::Deserialize;
use serde_json::Value;

use crate::api;
use crate::prices::{Price, Prices};
use crate::usage::Usage;

const MAX_EVENT_BYTES: usize = 16 << 20;
/// How many bytes a token usually has. Estimates use this.
const USUAL_TOKEN_BYTES: f64 = 4.0;
/// How few bytes a token is assumed to have at least. Upper bounds use this.
const MIN_TOKEN_BYTES: f64 = 2.0;
const MAX_INPUT_TOKENS: f64 = 1e6;
/// The output limit that is assumed for a request that sets none.
const MAX_OUTPUT_TOKENS: f64 = 128_000.0;
/// The length that an answer is expected to have, when there is no earlier one to go by.
const USUAL_OUTPUT_TOKENS: f64 = 1_000.0;

/// The parts of a model request that affect its price.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModelRequest {
    pub model: Option<String>,
    #[serde(alias = "max_output_tokens", alias = "max_completion_tokens")]
    max_tokens: Option<f64>,
    speed: Option<String>,
    inference_geo: Option<String>,
    /// The size of the request's body.
    #[serde(skip)]
    bytes: f64,
}

impl ModelRequest {
    /// Reads a request from its path and its body. Whatever cannot be parsed is left unset.
    pub fn parse(path: &str, body: &[u8]) -> Self {
        let request: Self = serde_json::from_slice(body).unwrap_or_default();
        let in_path = api::google_model_and_method(path).map(|(model, _)| model.to_owned());
        Self { model: in_path.or(request.model), bytes: body.len() as f64, ..request }
    }

    /// Returns the counts to assume where the response gives none.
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

    /// Returns the request's cost with no help from the cache, and an answer of the usual length.
    pub fn expected_cost(&self, price: Price) -> f64 {
        let output = self.output_limit().min(USUAL_OUTPUT_TOKENS);
        Usage { output, ..self.estimated_usage() }.cost(price)
    }

    /// Returns the request's cost with all of its input written to the cache for an hour, and all of its output limit
    /// used.
    pub fn max_cost(&self, price: Price) -> f64 {
        let written = (self.bytes / MIN_TOKEN_BYTES).min(MAX_INPUT_TOKENS);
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

/// Collects the token counts of one response of any of the APIs, streamed or whole.
pub struct Meter {
    lines: LineSplitter,
    /// The model that answered, once the response has named it.
    pub model: Option<String>,
    usage: Option<Usage>,
    /// The steps that are billed on top of `usage`, each with its model if it names one.
    other_steps: Vec<(Option<String>, Usage)>,
    /// The bytes of the answer since the last counts. A response that is cut short never sends counts for them.
    uncounted_bytes: f64,
}

impl Default for Meter {
    fn default() -> Self {
        Self::new()
    }
}

impl Meter {
    pub fn new() -> Self {
        Self {
            lines: LineSplitter::new(MAX_EVENT_BYTES),
            model: None,
            usage: None,
            other_steps: Vec::new(),
            uncounted_bytes: 0.0,
        }
    }

    /// Reads the next chunk of a streamed response, which has one JSON event on each line.
    pub fn read_stream_chunk(&mut self, bytes: &[u8]) {
        for line in self.lines.push(bytes) {
            let json = line.strip_prefix(b"data:").unwrap_or(&line);
            let Ok(event) = decode::json::<Value>(json) else { continue };
            if let Some(new_content) = event.get("delta").or(event.get("choices")) {
                self.uncounted_bytes += text_bytes(new_content);
            }

            // A response may also be a list of events.
            let events = event.as_array().map_or(std::slice::from_ref(&event), Vec::as_slice);
            for event in events {
                self.read_message(event.get("message").or(event.get("response")).unwrap_or(event));
            }
        }
    }

    /// Reads the next chunk of a response that is one JSON value, which may be laid out on many lines.
    pub fn read_body_chunk(&mut self, bytes: &[u8]) {
        self.uncounted_bytes += bytes.len() as f64;
        // Without its line ends, the value becomes one line, which `finish` ends.
        for part in bytes.split(|byte| *byte == b'\n') {
            self.read_stream_chunk(part);
        }
    }

    /// Reads a message, or an event that updates its counts. Each gives totals, not increments.
    pub fn read_message(&mut self, message: &Value) {
        let model = message["model"].as_str().or(message["modelVersion"].as_str());
        self.model = self.model.take().or(model.map(str::to_owned));
        let Some(usage) =
            message.get("usage").or(message.get("usageMetadata")).filter(|usage| usage.is_object())
        else {
            return;
        };
        self.usage.get_or_insert_default().update(usage);
        if let Some(iterations) = usage["iterations"].as_array() {
            self.read_iterations(iterations);
        }
        self.uncounted_bytes = 0.0;
    }

    /// Records the steps that are billed apart from the answer. Anthropic's top-level counts cover only the steps that
    /// gave the answer. A compaction, an advisor's answer, and an attempt that a model gave up halfway before another
    /// took over, are billed as well.
    fn read_iterations(&mut self, iterations: &[Value]) {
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

    /// Reads the last line, once the response has ended.
    pub fn finish(&mut self) {
        self.read_stream_chunk(b"\n");
    }

    /// Returns the response's cost in dollars. Whatever the response did not count is estimated from sizes, so that
    /// nothing is free. `price` is that of the model that answered, and `prices` has those of any other that took part.
    pub fn cost(&self, request: &ModelRequest, price: Price, prices: &Prices) -> f64 {
        let mut usage = self.usage.unwrap_or_else(|| request.estimated_usage());
        usage.output += self.uncounted_bytes / USUAL_TOKEN_BYTES;
        let cost_of_step = |(model, step): &(Option<String>, Usage)| {
            let own_price = model.as_deref().and_then(|model| prices.for_model(model));
            Usage { is_us_only: usage.is_us_only, ..*step }.cost(own_price.unwrap_or(price))
        };
        usage.cost(price) + self.other_steps.iter().map(cost_of_step).sum::<f64>()
    }
}

/// Adds up the lengths of the strings in a JSON value, except for `type` tags.
fn text_bytes(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.len() as f64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "type")
            .map(|(_, field)| text_bytes(field))
            .sum(),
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
        let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        for chunk in stream.as_bytes().chunks(7) {
            meter.read_stream_chunk(chunk);
        }
        meter.cost(&ModelRequest::parse("", &[b' '; 400]), PRICE, &Prices::default())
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
        meter.read_body_chunk(
            b"{\n \"usage\": {\n  \"prompt_tokens\": 6,\n  \"completion_tokens\": 2\n }\n}\n",
        );
        meter.finish();
        assert_eq!(meter.cost(&ModelRequest::default(), PRICE, &Prices::default()), 26.0);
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
        assert_eq!(ModelRequest::parse("", br#"{"max_tokens":3}"#).max_cost(PRICE), 46.0);
    }
}
