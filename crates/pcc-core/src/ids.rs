//! Names and ids, checked once where they enter.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::branch::BranchName;
use crate::error::{Error, Result};

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        /// Quotes the text as a string is quoted, since messages use `{:?}` for that.
        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                fmt::Debug::fmt(&self.0, out)
            }
        }

        impl Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(&self.0)
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                Self::parse(&text)
            }
        }
    };
}

checked_text! {
    /// Safe as a folder name, as the last part of a branch name, and unquoted in a shell.
    SessionName
}
checked_text! {
    /// A full git object id.
    Oid
}
checked_text! { RunId }

const MAX_NAME_BYTES: usize = 100;
const FILLER_WORDS: &[&str] = &[
    "a", "an", "and", "can", "could", "for", "i", "in", "is", "it", "of", "on", "please", "that",
    "the", "this", "to", "want", "we", "with", "you",
];

impl SessionName {
    pub fn parse(text: &str) -> Result<Self> {
        let allowed = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
        let problem = if !text.starts_with(char::is_alphanumeric) {
            "it must start with a letter or a digit"
        } else if !text.chars().all(allowed) {
            "it may hold only letters, digits, '-', '_' and '.'"
        } else if text.len() > MAX_NAME_BYTES {
            "it is longer than 100 bytes"
        } else if text.contains("..") || text.ends_with('.') || text.ends_with(".lock") {
            "git does not allow it in a branch name"
        } else if text == "all" {
            "that word stands for every session"
        } else {
            return Ok(Self(text.to_owned()));
        };
        let shown: String = text.chars().take(MAX_NAME_BYTES).collect();
        Err(Error::usage(format!("{shown:?} cannot name a session: {problem}"))
            .hint(format!("use a name such as {}", Self::from_words(text, &[]))))
    }

    /// A readable name from the first few telling words of a prompt or a command.
    pub fn from_text(text: &str) -> Self {
        Self::from_words(text, FILLER_WORDS)
    }

    /// The name of a worktree that another tool made: its folder's, where that is fit to be one.
    pub fn from_folder(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|_| Self::from_words(text, &[]))
    }

    fn from_words(text: &str, left_out: &[&str]) -> Self {
        let line = text.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or("");
        let words = line
            .split(|letter: char| !letter.is_alphanumeric())
            .map(|word| {
                word.to_lowercase().chars().filter(|c| c.is_alphanumeric()).take(20).collect()
            })
            .filter(|word: &String| !word.is_empty() && !left_out.contains(&word.as_str()));
        let mut name = String::new();
        for word in words.take(4) {
            if name.is_empty() {
                name = word;
            } else if name.len() + word.len() < 32 {
                name = format!("{name}-{word}");
            } else {
                break;
            }
        }
        Self(if name.is_empty() || name == "all" { "task".to_owned() } else { name })
    }

    /// This name, then `name-2`, `name-3` and so on.
    pub fn and_alternatives(&self) -> impl Iterator<Item = Self> {
        std::iter::once(self.clone())
            .chain((2..).map(move |number| Self(format!("{self}-{number}"))))
    }

    pub fn branch(&self) -> BranchName {
        BranchName::from_short(format!("pcc/{self}"))
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Oid {
    pub fn parse(text: &str) -> Result<Self> {
        if matches!(text.len(), 40 | 64) && is_hex(text) {
            return Ok(Self(text.to_owned()));
        }
        let shown: String = text.chars().take(80).collect();
        Err(Error::environment(format!("expected an object id from git, got {shown:?}"))
            .hint("check git with `git pcc doctor`, and the repository with `git fsck`"))
    }

    pub fn from_output(output: &[u8]) -> Result<Self> {
        Self::parse(String::from_utf8_lossy(output).trim())
    }

    /// Git's word for no object at all.
    pub fn is_null(&self) -> bool {
        self.0.bytes().all(|digit| digit == b'0')
    }

    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl RunId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string()[..12].to_owned())
    }

    pub fn parse(text: &str) -> Result<Self> {
        if text.len() == 12 && is_hex(text) {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::usage(format!("{text:?} is not a run id"))
            .hint("`git pcc sandbox list --all --json` has the ids"))
    }

    /// One of the refs that keep this run's commits from `git gc`.
    pub fn reference(&self, leaf: &str) -> String {
        format!("refs/pcc/runs/{self}/{leaf}")
    }
}

/// A path that survives JSON whatever its bytes: text where it is UTF-8, else a list of bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "PathForm", into = "PathForm")]
pub struct StoredPath(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum PathForm {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<PathForm> for StoredPath {
    fn from(form: PathForm) -> Self {
        Self(match form {
            PathForm::Text(text) => text.into(),
            PathForm::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

impl From<StoredPath> for PathForm {
    fn from(path: StoredPath) -> Self {
        match path.0.into_os_string().into_string() {
            Ok(text) => Self::Text(text),
            Err(bytes) => Self::Bytes(bytes.into_vec()),
        }
    }
}

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// Whether a path from a sandbox stays inside the folder it is joined to, and is no part of a repository.
pub fn is_safe_relative_path(path: &Path) -> bool {
    path.as_os_str().as_bytes().split(|byte| *byte == b'/').all(|part| {
        !matches!(part, b"" | b"." | b"..")
            && !part.eq_ignore_ascii_case(b".git")
            && !part.contains(&0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_the_telling_words() {
        for (text, name) in [
            ("Please add a login form to the settings page", "add-login-form-settings"),
            ("\n---\n# Größe prüfen\nmore", "größe-prüfen"),
            ("$(rm -rf ~); `x`", "rm-rf-x"),
            ("?!", "task"),
            ("all", "task"),
        ] {
            assert_eq!(SessionName::from_text(text).as_str(), name);
        }
    }

    #[test]
    fn unsafe_names_are_refused() {
        for name in ["", "-x", "a b", "a/b", "a\nb", "$(x)", "a..b", "a.lock", "a.", ".a", "all"] {
            assert!(SessionName::parse(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn only_plain_relative_paths_are_safe() {
        for path in ["/etc/x", "../x", "a/../b", "a//b", "", ".git/config", "a/.GIT/hooks/x"] {
            assert!(!is_safe_relative_path(Path::new(path)), "{path:?}");
        }
        assert!(is_safe_relative_path(Path::new("-a/.gitignore")));
    }

    proptest::proptest! {
        #[test]
        fn a_derived_name_is_always_valid(text in "\\PC{0,200}") {
            let name = SessionName::from_text(&text);
            assert_eq!(SessionName::parse(name.as_str()).unwrap(), name);
        }

        #[test]
        fn any_path_survives_json(bytes: Vec<u8>) {
            let path = StoredPath(OsString::from_vec(bytes).into());
            let json = serde_json::to_string(&path).unwrap();
            assert_eq!(serde_json::from_str::<StoredPath>(&json).unwrap(), path);
        }
    }
}
