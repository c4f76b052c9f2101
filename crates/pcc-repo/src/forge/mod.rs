//! What git-pcc knows about GitHub and GitLab without calling them: where a repository's API is, the user's token, and
//! how to write text that notifies nobody.

pub mod address;
pub mod inert_text;
pub mod invariants;
pub mod token;
