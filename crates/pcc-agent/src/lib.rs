//! What git-pcc knows about coding agents: their arguments, output, credentials and prices. Never starts one.

pub mod api;
pub mod arguments;
pub mod carry;
pub mod claude;
mod codex;
pub mod credential;
mod denials;
pub mod event;
mod gemini;
pub mod invariants;
mod key_helper;
mod kind;
mod markdown;
pub mod meter;
pub mod plan;
pub mod prices;
pub mod prompt;
pub mod registry;
pub mod stream;
pub mod tasks;
pub mod telemetry;
pub mod tool;
pub mod transcript;
mod usage;
mod user_settings;

pub use kind::Agent;
