//! The features that take several steps, on the host and in sandboxes: the backlog, landing, publishing and cleanup.
//! Each has one entry point, which the command line, the MCP server and the dashboard call. Nothing prints or exits.
//!
//! - [`tasks`] stores tasks, which [`task_list`] reads, [`issues`] fetches and [`plan`] has an agent write. [`work`] and [`batch`] take them
//!   through the `scheduler`, and show that to a [`watcher`].
//! - [`land`] is the landing queue, [`compare`] ranks attempts at one task, and [`publish`] opens pull requests
//!   through a [`forge`].
//! - [`run_request`], [`interactive`] and [`ai_resolve`] start single agents in sandboxes, and [`stop`] ends them.
//! - [`steering`] takes the user's words to an agent, and [`review`] approves its work or asks for changes.
//! - [`cleanup`], [`doctor`] and [`configure`] look after a repository.
//! - [`action`] has the dashboard's operations, and [`detached`] carries out a request in a process of its own.

pub mod action;
pub mod ai_resolve;
pub mod batch;
pub mod cleanup;
pub mod compare;
pub mod configure;
pub mod detached;
pub mod doctor;
pub mod forge;
pub mod init;
pub mod interactive;
pub mod issues;
pub mod land;
pub mod plan;
pub mod publish;
pub mod review;
pub mod run_request;
mod scheduler;
pub mod scratch;
pub mod steering;
pub mod stop;
pub mod task_list;
pub mod tasks;
pub mod watcher;
pub mod work;
