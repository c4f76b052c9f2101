//! The work of git's and Claude Code's hooks. `record` stores what has happened, and `respond` makes the answer to
//! an agent.

pub mod record;
pub mod respond;
