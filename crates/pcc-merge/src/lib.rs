//! Three-way merges of files: git's merge by lines, and a structural merge that resolves what that leaves in
//! conflict. Bytes go in and an outcome comes out. The crate does no I/O, names no language in its merge code, and
//! keeps the conflict when in doubt.
//!
//! A merge goes through these stages:
//!
//! 1. `line_merge` gives the result that git would give. If that is clean, nothing else runs.
//! 2. `resolve` normalizes line endings, and chooses one of three mergers by the file's path:
//!    - `records` for line formats, such as changelogs and `.env` files;
//!    - `structural` for languages that have a tree-sitter grammar;
//!    - `text_merge` for any other text. The other two also use it for comments, and as their fallback.
//! 3. `verify` examines the result without knowing how it was made.
//! 4. `markers` writes the conflicts that remain.
//!
//! The stages are built on these modules, from the bottom up:
//!
//! - `text` splits, compares and scans bytes.
//! - `model` has the shared types: the sides, a merged text, strategies, limits and reasons to decline.
//! - [`syntax`] parses, and says what each language's nodes mean.
//! - `analysis` derives facts from parsed code, such as signatures and the lines that each side changed.
//!
//! Four modules serve other commands: [`advice`] explains conflicts, [`proposal`] makes resolutions for a check to
//! judge, [`outline`] finds the symbols that a change touched, and [`delta`] finds what a change means for callers in
//! other files. [`invariants`] is for the fuzzer.

pub mod advice;
mod analysis;
pub mod delta;
pub mod invariants;
mod line_merge;
mod markers;
mod model;
pub mod outline;
pub mod proposal;
mod records;
mod resolve;
mod structural;
pub mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod text_merge;
mod verify;

pub use line_merge::{LineMerge, line_merge, line_merge_preferring_ours};
pub use markers::{ConflictStyle, Markers};
pub use model::{
    Allowed, Declined, Fault, Limit, MAX_BYTES, MAX_DEPTH, MAX_TIME, Measured, Strategy, Tier,
};
pub use resolve::{Request, Resolved, fault_in_clean_merge, resolve};
pub use text::is_binary;
