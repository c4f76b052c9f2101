//! The short names of branches and the full names of refs, as two types, so that one cannot be passed for the other.
//!
//! Neither type checks its text: git decides which names are valid, and whatever was stored must still be read.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

const LOCAL_PREFIX: &str = "refs/heads/";
const REMOTE_PREFIX: &str = "refs/remotes/";

/// The short name of a branch, such as `pcc/fix`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BranchName(String);

/// The full name of a ref, such as `refs/heads/main` or `refs/remotes/origin/main`. The default value is empty, and
/// names no ref.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RefName(String);

impl BranchName {
    /// Takes a short name from git's output, the user or a stored record.
    pub fn from_short(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Returns the full name of the local branch.
    pub fn to_ref(&self) -> RefName {
        RefName(format!("{LOCAL_PREFIX}{self}"))
    }

    /// Whether it is named as the branches of sessions are.
    pub fn is_session_branch(&self) -> bool {
        self.0.starts_with("pcc/")
    }
}

impl RefName {
    /// Takes a full name from git's output or a stored record.
    pub fn from_full(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Returns the name of the ref that tracks a remote's branch.
    pub fn remote_tracking(remote: &str, branch: &BranchName) -> Self {
        Self(format!("{REMOTE_PREFIX}{remote}/{branch}"))
    }

    /// Returns the name of a remote-tracking branch that is given with its remote, as in `origin/main`.
    pub fn from_remote_and_branch(name: &str) -> Self {
        Self(format!("{REMOTE_PREFIX}{name}"))
    }

    /// Returns the name as git shows it, such as `main` or `origin/main`. A ref that is no branch keeps its full name.
    pub fn short(&self) -> &str {
        self.0.strip_prefix(LOCAL_PREFIX).or(self.remote_and_branch()).unwrap_or(&self.0)
    }

    /// Returns the branch's short name, if this is a local branch.
    pub fn local_branch(&self) -> Option<BranchName> {
        self.0.strip_prefix(LOCAL_PREFIX).map(BranchName::from_short)
    }

    /// Returns a name such as `origin/main`, if this is a remote-tracking branch.
    pub fn remote_and_branch(&self) -> Option<&str> {
        self.0.strip_prefix(REMOTE_PREFIX)
    }
}

/// Lets a name be read as text.
macro_rules! readable_as_text {
    ($name:ident) => {
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        /// Quotes the name as a string is quoted, since messages use `{:?}` for that.
        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                fmt::Debug::fmt(&self.0, formatter)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

readable_as_text!(BranchName);
readable_as_text!(RefName);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_full_names_convert_into_each_other() {
        let branch = BranchName::from_short("pcc/fix");
        assert!(branch.is_session_branch());
        assert!(!BranchName::from_short("pcc-fix").is_session_branch());
        assert_eq!(branch.to_ref().as_str(), "refs/heads/pcc/fix");
        assert_eq!(branch.to_ref().short(), "pcc/fix");
        assert_eq!(branch.to_ref().local_branch().as_ref(), Some(&branch));

        let tracking = RefName::remote_tracking("origin", &branch);
        assert_eq!(tracking.as_str(), "refs/remotes/origin/pcc/fix");
        assert_eq!(tracking.short(), "origin/pcc/fix");
        assert_eq!(tracking.local_branch(), None);
        assert_eq!(RefName::from_full("refs/tags/v1").short(), "refs/tags/v1");
    }

    #[test]
    fn names_are_stored_as_plain_strings() {
        let stored = r#"["","not a ref"]"#;
        let names: (BranchName, RefName) = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&names).unwrap(), stored);
    }
}
