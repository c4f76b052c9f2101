//! Follows what Claude Code says of the model API, to tell a failure that will pass from one that will not.

use jiff::Timestamp;
use pcc_core::Interruption;
use serde_json::Value;

use super::AgentResult;

/// What Claude Code has last said of limits and errors.
#[derive(Default)]
pub struct ApiErrors {
    /// Whether a subscription's limit refuses requests.
    is_over_usage_limit: bool,
    limit_resets_at: Option<Timestamp>,
    /// Claude Code's name for the error of its last response, such as `billing_error`.
    last_error: Option<String>,
}

impl ApiErrors {
    pub fn record(&mut self, event: &Value) {
        match event["type"].as_str() {
            Some("rate_limit_event") => {
                let limit = &event["rate_limit_info"];
                self.is_over_usage_limit = limit["status"] == "rejected";
                let seconds = limit["resetsAt"].as_i64();
                self.limit_resets_at = seconds.and_then(|time| Timestamp::from_second(time).ok());
            }
            Some("assistant") => self.last_error = event["error"].as_str().map(str::to_owned),
            _ => {}
        }
    }

    /// Returns what cut the agent short, and when that will be over if Claude Code has said so.
    pub fn interruption(&self, result: &AgentResult) -> Option<(Interruption, Option<Timestamp>)> {
        if result.terminal_reason.as_deref() != Some("api_error")
            || result.stop_reason.as_deref() == Some("refusal")
        {
            return None;
        }
        let interruption = match (self.last_error.as_deref(), result.api_error_status) {
            (_, Some(429)) if self.is_over_usage_limit && self.limit_resets_at.is_some() => {
                return Some((Interruption::UsageLimit, self.limit_resets_at));
            }
            (Some("billing_error"), _) => Interruption::NoCredit,
            (_, Some(status)) => Interruption::of_status(status)?,
            // A connection that fails or breaks has no status.
            (Some("server_error" | "unknown"), None) => Interruption::Outage,
            (Some("rate_limit" | "overloaded"), None) => Interruption::RateLimit,
            _ => return None,
        };
        Some((interruption, None))
    }
}
