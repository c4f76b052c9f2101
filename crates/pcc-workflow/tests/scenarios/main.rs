//! Landing, rebasing, undo and removal through the libraries, with real git and one scenario to a test.

mod fixture;
mod land;
mod rebase;
mod remove;
mod undo;
