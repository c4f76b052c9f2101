//! Connects a run to the user's console: the signals that stop it, and the terminal of an attended program.

pub mod signals;
pub mod terminal;
