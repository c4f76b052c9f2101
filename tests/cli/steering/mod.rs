//! Tests how the user's words reach an agent that is at work, and how its questions reach the user.

mod messages;
mod questions;
