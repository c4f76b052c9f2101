//! The files of a sandbox's own git directory. Only listed settings cross over: no remotes, no credentials.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::error::{Context, Result};
use crate::model::{Identity, Oid};
use crate::process::variable;

/// Settings that decide what a checkout looks like.
const CARRIED: [&str; 6] =
    ["autocrlf", "eol", "filemode", "ignorecase", "precomposeunicode", "symlinks"];

pub type Files = Vec<(PathBuf, Vec<u8>)>;

pub enum Head<'a> {
    Branch(&'a str),
    Detached(&'a Oid),
}

impl Repo {
    pub(super) fn object_format(&self) -> &str {
        if self.config.get("extensions.objectformat") == Some("sha256") { "sha256" } else { "sha1" }
    }

    /// Paths are relative to the new git directory. It uses plain files for refs, whatever the host does.
    pub fn private_git_dir(
        &self,
        head: Head,
        refs: &[(String, Oid)],
        borrowed: &[PathBuf],
    ) -> Files {
        let mut config = match self.object_format() {
            "sha256" => {
                "[extensions]\nobjectformat = sha256\n[core]\nrepositoryformatversion = 1\n"
            }
            _ => "[core]\nrepositoryformatversion = 0\n",
        }
        .to_owned();
        for key in CARRIED {
            if let Some(value) = self.config.get(&format!("core.{key}")) {
                config += &format!("{key} = {}\n", quoted(value));
            }
        }
        config +=
            "bare = false\nlogallrefupdates = true\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        let head = match head {
            Head::Branch(branch) => format!("ref: refs/heads/{branch}\n"),
            Head::Detached(id) => format!("{id}\n"),
        };
        let mut files: Files = vec![
            ("config".into(), config.into()),
            ("HEAD".into(), head.into()),
            (
                "objects/info/alternates".into(),
                borrowed.iter().flat_map(|dir| c_quoted(dir)).collect(),
            ),
            ("info/exclude".into(), self.excludes()),
        ];
        files.extend(refs.iter().map(|(name, id)| (name.into(), format!("{id}\n").into())));
        files
            .extend(fs::read(self.common_dir.join("shallow")).map(|list| ("shallow".into(), list)));
        files
    }

    /// What the user ignores outside the tree must not be committed as leftover work.
    pub(super) fn excludes(&self) -> Vec<u8> {
        let home = std::env::home_dir().unwrap_or_default();
        let global = match self.config.get("core.excludesfile") {
            Some(path) => path.strip_prefix("~/").map_or(path.into(), |rest| home.join(rest)),
            None => variable("XDG_CONFIG_HOME")
                .map_or(home.join(".config"), PathBuf::from)
                .join("git/ignore"),
        };
        [global, self.common_dir.join("info/exclude")]
            .map(|path| fs::read(path).unwrap_or_default())
            .join(&b'\n')
    }
}

/// The sandbox user's `~/.gitconfig`.
pub fn global_config(identity: &Identity) -> String {
    // On some engines a mounted folder seems to belong to root.
    format!(
        "[user]\nname = {}\nemail = {}\n[safe]\ndirectory = *\n[init]\ndefaultBranch = main\n",
        quoted(&identity.name),
        quoted(&identity.email)
    )
}

/// A value as a config file holds it.
pub fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

pub(super) fn write_git_dir(dir: &Path, files: &Files) -> Result<()> {
    (["refs", "info", "objects/info", "objects/pack"].iter())
        .try_for_each(|folder| fs::create_dir_all(dir.join(folder)))
        .and_then(|()| files.iter().try_for_each(|(name, bytes)| fs::write(dir.join(name), bytes)))
        .on_path("write to", dir)
}

/// A path on a line of its own, as git reads one that may hold any byte.
pub(super) fn c_quoted(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_bytes().iter().flat_map(|byte| match byte {
        b'"' | b'\\' | b'\n' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![*byte],
    });
    [b'"'].into_iter().chain(escaped).chain(*b"\"\n").collect()
}
