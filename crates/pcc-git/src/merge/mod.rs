//! Merges trees and files without touching a checkout.

mod base;
mod file;
mod rules;
mod tree;

pub use file::{LineMerge, conflict_style, merge_file};
pub use rules::MergeRules;
pub use tree::{MERGE_PREVIEW_VARIABLE, TreeMerge};
