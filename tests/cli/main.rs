//! Tests of the built program, with real git, SQLite, Docker, bubblewrap and Claude Code.

#[macro_use]
mod support;

mod agent;
mod architecture;
mod batches;
mod budgets;
mod claims;
mod conflicts;
mod consulting;
mod cooperation;
mod dashboard;
mod delivery;
mod docker;
mod docs;
mod endings;
mod errors;
mod forecast;
mod help;
mod hooks;
mod import;
mod inputs;
mod install;
mod isolation;
mod landing;
mod manage;
mod mcp;
mod merges;
mod merging;
mod network;
mod news;
mod other_agents;
mod pulls;
mod rebase;
mod remote;
mod removal;
mod repositories;
mod sandbox_templates;
mod screen;
mod secrets;
mod sessions;
mod setup;
mod start;
mod templates;
mod worktrees;
