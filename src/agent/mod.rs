//! What git-pcc knows about Claude Code: its arguments, output, credentials and prices. Never starts it.

pub mod arguments;
pub mod claude;
pub mod credential;
pub mod event;
pub mod meter;
pub mod plan;
pub mod prompt;
pub mod registry;
pub mod stream;
pub mod tool;
pub mod transcript;
