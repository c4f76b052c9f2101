//! Finds out which branches have been merged into their targets, and how.

pub mod copies;
pub mod landed;
pub mod recorded;
pub mod replay;
pub mod reverts;
pub mod scan;
pub mod stacks;
