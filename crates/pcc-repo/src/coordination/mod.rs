//! Keeps sessions out of each other's way: claims, the forecast of conflicts, and word of merges.

pub mod background;
pub mod claims;
pub mod forecast;
pub mod hooks;
pub mod merges;
