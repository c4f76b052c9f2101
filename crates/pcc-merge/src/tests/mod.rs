//! Seeded tests of the structural merge as a whole. The hand-written cases are in the workspace's `tests/merges`.

mod paired_edits;
mod properties;
