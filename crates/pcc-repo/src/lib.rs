//! Everything that git-pcc does to a repository on the host. It is synchronous, and never prints or exits: a request
//! goes in, and a report comes out.
//!
//! Each module uses only those above it in this list.
//!
//! | Module | Subject |
//! |---|---|
//! | [`project`], [`forge`], [`merging`] | a repository with its settings; its address on GitHub or GitLab; judging a merge in memory |
//! | [`state`] | what queries read: [`state::RepoState`], with sessions, agents, runs and merges |
//! | [`reader`], [`notifications`] | adapting advice to an agent in a sandbox; messages for a session's agent |
//! | [`hook_trust`] | which of the user's git hooks may run once a sandbox's work has landed |
//! | [`oplog`] | the format of the operation log, and reading it |
//! | [`transaction`] | the only way to move a branch or change a session, and recovery after a kill |
//! | [`coordination`] | claims, the forecast, recording merges, and what hooks do |
//! | [`integration`] | rebasing, resolving conflicts, and what is examined before work lands |
//! | [`install`] | installing hooks, the merge driver and the plugin |
//! | [`session`] | creating, starting, stopping and removing sessions |
//! | [`undo`] | undoing an operation |
//! | [`repairs`] | what an agent's repairs have done to a session |
//! | [`backlog`] | the stored tasks: their states, what changes those, and what each task waits for |
//! | [`views`] | `status`, `diff`, `review`, `stats` and the dashboard's data |

pub mod backlog;
pub mod coordination;
pub mod failure_log;
pub mod forge;
pub mod hook_trust;
pub mod install;
pub mod integration;
pub mod merging;
pub mod notifications;
mod open;
pub mod oplog;
pub mod project;
pub mod reader;
pub mod repairs;
pub mod session;
pub mod state;
pub mod transaction;
pub mod undo;
pub mod views;
