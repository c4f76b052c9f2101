//! What git-pcc knows about Claude Code: its arguments, output, credentials and prices. Never starts it.

pub mod claude;
pub mod credential;
pub mod meter;
pub mod plan;
pub mod prompt;
pub mod stream;
