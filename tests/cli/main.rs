//! Tests of the built program, with real git, SQLite, Docker, bubblewrap and Claude Code.

#[macro_use]
mod support;

mod agent;
mod architecture;
mod conflicts;
mod consulting;
mod delivery;
mod docker;
mod endings;
mod hooks;
mod import;
mod inputs;
mod install;
mod isolation;
mod manage;
mod merging;
mod network;
mod removal;
mod repositories;
mod sessions;
mod setup;
mod start;
mod templates;
mod worktrees;
