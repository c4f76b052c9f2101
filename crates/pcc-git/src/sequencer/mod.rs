//! A merge, a rebase, a cherry-pick or the like that has stopped in a checkout: what it joins, how it goes on, and how
//! its state is saved. Git calls the machinery behind these commands the sequencer.

mod autostash;
mod in_progress;
mod resume;
mod saved_state;

pub use in_progress::{InProgressOp, Operation};
pub use saved_state::SequencerState;
