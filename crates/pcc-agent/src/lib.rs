//! What git-pcc knows about coding agents: their arguments, output, credentials and prices. This crate never starts an
//! agent. The only program that it runs is the user's own `apiKeyHelper`.
//!
//! - Starting an agent: [`Agent`] says which one, and [`claude`], `codex` and `gemini` build their command lines.
//!   [`arguments`] reads a user's own command line for Claude Code, and [`carry`] picks the files that go with it.
//! - Reaching a model: [`api`] knows each vendor's API, and [`credential`] finds the user's key and its address.
//! - Following an agent: [`stream`] reads its output, [`event`] and [`tool`] its hooks' input, [`transcript`] its saved
//!   conversations, and [`registry`] Claude Code's list of its processes. [`question`] reads its closing words.
//! - Counting costs: [`meter`] and [`telemetry`] find a response's token counts, and `usage` applies [`prices`] to them.
//! - Reading what to do: [`prompt`], [`tasks`] and [`plan`], the last two with help from `markdown`.
//! - [`invariants`] has the properties that the fuzz targets check.

mod agent;
pub mod api;
pub mod arguments;
pub mod carry;
pub mod claude;
mod codex;
pub mod credential;
pub mod event;
mod gemini;
pub mod invariants;
mod markdown;
pub mod meter;
pub mod plan;
pub mod prices;
pub mod prompt;
pub mod question;
pub mod registry;
pub mod stream;
pub mod tasks;
pub mod telemetry;
pub mod tool;
pub mod transcript;
mod usage;

pub use agent::Agent;
