//! Cleans up after a git command of ours that was killed: its lock files, and a checkout that it left half done.

mod interrupted_checkout;
mod locks;
