//! Walks commits, answers questions about ancestry, and creates commits.

mod ancestry;
mod authored;
mod commit_text;
mod connectivity;
mod create;
mod graph;
mod log;
mod sandbox_history;
mod walk;

pub use authored::{Among, AuthoredCommit};
pub use create::OWN_ADDRESS;
pub use graph::Graph;
pub use walk::CommitInfo;
