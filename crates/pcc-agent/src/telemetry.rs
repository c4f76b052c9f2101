//! Reads Claude Code's own report of each model response, which is how the host counts what a subscription spends.
//!
//! Its `stream-json` output would not do: that lacks subagents' output tokens and side requests such as
//! a compaction, and does not exist at a terminal. Its OpenTelemetry log has an event for every request.

use pcc_core::decode;
use serde_json::Value;

use crate::prices::Prices;
use crate::usage::Usage;

/// Returns the variables that make Claude Code post its log to `url`, without delay.
pub fn variables(url: &str) -> [(&'static str, &str); 6] {
    [
        ("CLAUDE_CODE_ENABLE_TELEMETRY", "1"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        ("OTEL_LOGS_EXPORT_INTERVAL", "1"),
        ("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_LOGS_COMPRESSION", "none"),
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", url),
    ]
}

/// Returns what each response in one OTLP/JSON export cost, in dollars.
pub fn costs(export: &[u8], prices: &Prices) -> Vec<f64> {
    let export: Value = decode::json(export).unwrap_or_default();
    items(&export["resourceLogs"])
        .flat_map(|resource| items(&resource["scopeLogs"]))
        .flat_map(|scope| items(&scope["logRecords"]))
        .filter(|record| record["body"]["stringValue"] == "claude_code.api_request")
        .map(|record| cost(record, prices))
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn cost(record: &Value, prices: &Prices) -> f64 {
    // An attribute's value is an object whose one field is named after its type.
    let attribute = |key: &str| {
        let found = items(&record["attributes"]).find(|attribute| attribute["key"] == key)?;
        found["value"].as_object()?.values().next()
    };
    let text = |key: &str| attribute(key)?.as_str();
    let number = |key: &str| {
        let number = attribute(key).and_then(Value::as_f64).or_else(|| text(key)?.parse().ok());
        number.filter(|number| (0.0..1e9).contains(number)).unwrap_or(0.0)
    };
    match text("model").and_then(|model| prices.for_model(model)) {
        // Claude Code does not know the user's own prices.
        Some(price) if prices.is_customised => Usage {
            input: number("input_tokens"),
            output: number("output_tokens"),
            cache_read: number("cache_read_tokens"),
            cache_written: number("cache_creation_tokens"),
            cache_written_for_an_hour: number("cache_creation_1h_tokens"),
            is_fast: text("speed") == Some("fast"),
            ..Usage::default()
        }
        .cost(price),
        _ => number("cost_usd"),
    }
}
