//! Merges in memory. Nothing here touches a ref, an index or a worktree.
//!
//! - [`text`] merges three texts, first by lines and then by structure.
//! - [`unmerged`] applies that to the files that `git merge-tree` left in conflict.
//! - [`faults`] examines the files that git merged without a conflict.
//! - [`versions`] reads the blobs for both.
//! - [`file_conflict`] describes what is left for a person, and [`rules`] reads which files the user has excluded.

pub mod faults;
pub mod file_conflict;
pub mod rules;
pub mod text;
pub mod unmerged;
pub mod versions;
