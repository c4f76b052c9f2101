//! Prices a model response from the token counts in it, and a request by the most that it can cost.

use serde::Deserialize;
use serde_json::Value;

use super::api;
use super::prices::Price;
use crate::model::decode;
use crate::model::lines::Lines;

const MAX_EVENT: usize = 16 << 20;
/// For an estimate, and for a bound.
const USUAL_TOKEN_BYTES: f64 = 4.0;
const LEAST_TOKEN_BYTES: f64 = 2.0;
const MAX_INPUT_TOKENS: f64 = 1e6;
/// For a request that sets no limit.
const MAX_OUTPUT_TOKENS: f64 = 128_000.0;
const DOLLARS_A_SEARCH: f64 = 0.01;

/// What a request says of its price.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Order {
    pub model: Option<String>,
    #[serde(alias = "max_output_tokens", alias = "max_completion_tokens")]
    max_tokens: Option<f64>,
    #[serde(skip)]
    bytes: f64,
}

impl Order {
    pub fn read(path: &str, body: &[u8]) -> Self {
        let order: Self = serde_json::from_slice(body).unwrap_or_default();
        let in_path = api::model_and_verb(path).map(|(model, _)| model.to_owned());
        Self { model: in_path.or(order.model), bytes: body.len() as f64, ..order }
    }

    /// All of its input written to the cache for an hour, and all of its output used.
    pub fn most(&self, price: Price) -> f64 {
        let input = (self.bytes / LEAST_TOKEN_BYTES).min(MAX_INPUT_TOKENS);
        let output = self.max_tokens.unwrap_or(MAX_OUTPUT_TOKENS).clamp(0.0, MAX_INPUT_TOKENS);
        (2.0 * input * price.input + output * price.output) / 1e6
    }
}

#[derive(Default)]
struct Tokens {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_written: f64,
    /// Those of the written ones that are kept for an hour.
    for_an_hour: f64,
    searches: f64,
}

/// Reads one response of any of the APIs, streamed or whole.
pub struct Meter {
    lines: Lines,
    pub model: Option<String>,
    tokens: Option<Tokens>,
    /// The answer's bytes since the last counts, which a response that is cut short never follows up.
    uncounted: f64,
}

impl Meter {
    pub fn new() -> Self {
        Self { lines: Lines::new(MAX_EVENT), model: None, tokens: None, uncounted: 0.0 }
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
        let count = |pointers: &[&str]| pointers.iter().find_map(|it| usage.pointer(it)?.as_f64());
        // Anthropic counts cached tokens apart from the input, and the others as part of it.
        let within = count(&[
            "/input_tokens_details/cached_tokens",
            "/prompt_tokens_details/cached_tokens",
            "/cachedContentTokenCount",
        ]);
        let input = count(&["/input_tokens", "/prompt_tokens", "/promptTokenCount"]);
        let output = count(&["/output_tokens", "/completion_tokens", "/candidatesTokenCount"]);
        let before = self.tokens.take().unwrap_or_default();
        self.tokens = Some(Tokens {
            input: input.map_or(before.input, |all| all - within.unwrap_or(0.0)),
            output: output.map_or(before.output, |said| {
                said + count(&["/thoughtsTokenCount"]).unwrap_or(0.0)
            }),
            cache_read: count(&["/cache_read_input_tokens"])
                .or(within)
                .unwrap_or(before.cache_read),
            cache_written: count(&["/cache_creation_input_tokens"]).unwrap_or(before.cache_written),
            for_an_hour: count(&["/cache_creation/ephemeral_1h_input_tokens"])
                .unwrap_or(before.for_an_hour),
            searches: count(&["/server_tool_use/web_search_requests"]).unwrap_or(before.searches),
        });
        self.uncounted = 0.0;
    }

    pub fn finish(&mut self) {
        self.read_events(b"\n");
    }

    /// Whatever the response did not count is estimated from sizes, so that nothing is free.
    pub fn cost(&self, order: &Order, price: Price) -> f64 {
        let guess = Tokens { input: order.bytes / USUAL_TOKEN_BYTES, ..Tokens::default() };
        let tokens = self.tokens.as_ref().unwrap_or(&guess);
        let input = tokens.input + 1.25 * tokens.cache_written + 0.75 * tokens.for_an_hour;
        let output = tokens.output + self.uncounted / USUAL_TOKEN_BYTES;
        let read = tokens.cache_read * price.cache_read.unwrap_or(price.input);
        ((input * price.input + output * price.output + read) / 1e6
            + tokens.searches * DOLLARS_A_SEARCH)
            .max(0.0)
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

    const PRICE: Price = Price { input: 1e6, output: 1e7, cache_read: Some(1e5) };

    fn cost(events: &[&str]) -> f64 {
        let (mut meter, stream) =
            (Meter::new(), String::from_iter(events.iter().map(|it| format!("data: {it}\n\n"))));
        stream.as_bytes().chunks(7).for_each(|chunk| meter.read_events(chunk));
        meter.cost(&Order::read("", &[b' '; 400]), PRICE)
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
        assert_eq!(meter.cost(&Order::default(), PRICE), 26.0);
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
