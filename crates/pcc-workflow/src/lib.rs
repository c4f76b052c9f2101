//! The features that take several steps, on the host and in sandboxes: landing, batches, publishing and cleanup.
//! Each has one entry point, which the command line, the MCP server and the dashboard call. Nothing prints or exits.

pub mod action;
pub mod ai_resolve;
pub mod batch;
pub mod cleanup;
pub mod compare;
pub mod configure;
pub mod detached;
pub mod doctor;
pub mod github;
pub mod interactive;
pub mod land;
pub mod publish;
pub mod run_request;
pub mod scratch;
pub mod stop;
