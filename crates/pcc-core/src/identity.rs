//! The author of the commits that are made in a sandbox.

use serde::{Deserialize, Serialize};

/// The `user.name` and `user.email` that git has in a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub email: String,
}
