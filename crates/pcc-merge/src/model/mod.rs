//! The types that every stage of a merge shares.

mod declined;
mod merged;
mod rules;
mod sides;
mod strategy;

pub use declined::{Declined, Fault, Limit};
pub use merged::{Chunk, Merged};
pub use rules::{Allowed, MAX_BYTES, MAX_DEPTH, MAX_TIME, Rules, is_too_large};
pub use sides::{
    BASE, OURS, PerSide, RESULT, SIDE_PAIRS, SIDES, THEIRS, VERSIONS, other_side, side_to_take,
};
pub use strategy::{Measured, Strategy, Tier};
