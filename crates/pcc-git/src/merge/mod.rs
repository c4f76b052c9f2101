//! Merges trees without touching a checkout.

mod base;
mod lines;
mod rules;
mod tree;

pub use lines::{LineMerger, conflict_style};
pub use rules::MergeRules;
pub use tree::{MERGE_PREVIEW_VARIABLE, TreeMerge};
