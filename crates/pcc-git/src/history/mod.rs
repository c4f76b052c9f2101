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

pub use authored::{AuthoredCommit, RangeFilter};
pub(crate) use commit_text::parse_plain_commit;
pub use create::GIT_PCC_ADDRESS;
pub use graph::ReachabilityGraph;
pub use walk::CommitInfo;
