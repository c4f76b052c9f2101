//! What the host needs to know of GitHub without calling it: addresses, tokens, and text that notifies nobody.

pub mod address;
pub mod inert_text;
pub mod token;
