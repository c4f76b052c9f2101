//! Tests of the built program, with real git, SQLite, Docker, bubblewrap and Claude Code.

#[macro_use]
mod support;

mod agent;
mod architecture;
mod delivery;
mod docker;
mod endings;
mod import;
mod inputs;
mod isolation;
mod manage;
mod network;
mod repositories;
mod sessions;
mod setup;
