//! What git-pcc does to a repository on the host: sessions, the operation log, coordination and rebasing.
//! Everything here is synchronous. A request goes in and a report comes out; nothing prints or exits.

pub mod coordination;
pub mod failure_log;
pub mod github;
pub mod install;
pub mod integration;
pub mod merging;
pub mod notifications;
pub mod oplog;
pub mod project;
pub mod session;
pub mod state;
pub mod transaction;
pub mod undo;
pub mod views;
