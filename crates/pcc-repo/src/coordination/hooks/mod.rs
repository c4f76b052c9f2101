//! What the hooks of git and of Claude Code record, and what they answer.

pub mod record;
pub mod respond;
