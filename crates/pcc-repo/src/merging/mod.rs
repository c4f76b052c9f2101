//! Merges in memory. It writes git objects, and never touches a ref, an index or a worktree.

pub mod resolution;
