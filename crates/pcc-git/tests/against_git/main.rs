//! Compares what the crate answers and writes in its own process with what real git does.

mod commits;
mod fixture;
mod history;
mod hooks;
mod objects;
mod sequencer;
mod worktrees;
