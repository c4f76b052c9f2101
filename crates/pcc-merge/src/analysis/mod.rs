//! Facts about code that are derived from its text and its syntax tree. Nothing here merges anything; the
//! structural merge, its checks and the forecast all ask these questions.

pub mod arms;
pub mod calls;
mod entry;
pub mod identity;
mod line_changes;
pub mod parameters;
mod parsing;
pub mod resources;
mod signature;

pub use entry::{Entry, EntryList, entries_of, holds_statements};
pub use line_changes::{LineMap, SideChanges, diff_line_changes};
pub use parsing::{reparse, reparse_with_changes, with_trees};
pub use signature::{RETURN_TYPE_FIELDS, Signature, is_function_or_type};
