//! Changes branches and sessions so that a kill at any moment loses nothing.

pub mod intent;
pub mod target;
