//! Keeps sessions out of each other's way, with claims, a forecast of conflicts, and notifications of merges.

pub mod background;
pub mod claims;
pub mod forecast;
pub mod hooks;
pub mod inbox;
pub mod merges;
