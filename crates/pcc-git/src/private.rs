//! The files of a sandbox's own git directory. Only listed settings cross over: no remotes, no credentials.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::process::variable;
use pcc_core::{Identity, Oid};

use crate::Repo;

/// The settings by which the user asks for line ends to be converted.
const LINE_ENDS: [&str; 2] = ["autocrlf", "eol"];
/// The settings that `git init` finds out by trying the file system.
pub const FILE_SYSTEM: [&str; 4] = ["filemode", "ignorecase", "precomposeunicode", "symlinks"];

pub type Files = Vec<(PathBuf, Vec<u8>)>;

pub enum Head<'a> {
    Branch(&'a str),
    Detached(&'a Oid),
}

/// What a new git directory is to have.
pub struct Blueprint<'a> {
    pub head: Head<'a>,
    pub refs: &'a [(String, Oid)],
    /// The object folders that it reads besides its own.
    pub borrowed: &'a [PathBuf],
    /// Keys of the section `core`, with their values.
    pub settings: Vec<(&'a str, String)>,
    /// The paths of the submodules that count as initialised.
    pub submodules: Vec<&'a Path>,
}

impl Repo {
    pub(super) fn object_format(&self) -> &str {
        if self.config.get("extensions.objectformat") == Some("sha256") { "sha256" } else { "sha1" }
    }

    /// The start of a config file for a repository with the same kind of ids. It ends inside the section `core`.
    pub(super) fn format_settings(&self) -> &'static str {
        match self.object_format() {
            "sha256" => {
                "[extensions]\nobjectformat = sha256\n[core]\nrepositoryformatversion = 1\n"
            }
            _ => "[core]\nrepositoryformatversion = 0\n",
        }
    }

    fn core_settings(&self, keys: &[&'static str]) -> Vec<(&'static str, String)> {
        let setting =
            |key: &&'static str| Some((*key, self.config.get(&format!("core.{key}"))?.to_owned()));
        keys.iter().filter_map(setting).collect()
    }

    /// An empty git directory through which the host works on its own files.
    pub(super) fn git_dir_on_this_disk(&self, borrowed: &[PathBuf]) -> Files {
        let settings = self.core_settings(&FILE_SYSTEM);
        self.private_git_dir(Blueprint {
            head: Head::Branch("none"),
            refs: &[],
            borrowed,
            settings,
            submodules: Vec::new(),
        })
    }

    /// Paths are relative to the new git directory. It uses plain files for refs, whatever the host does.
    pub fn private_git_dir(&self, blueprint: Blueprint) -> Files {
        let Blueprint { head, refs, borrowed, settings, submodules } = blueprint;
        let mut config = self.format_settings().to_owned();
        for (key, value) in self.core_settings(&LINE_ENDS).into_iter().chain(settings) {
            config += &format!("{key} = {}\n", quoted(&value));
        }
        config +=
            "bare = false\nlogallrefupdates = true\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        for path in submodules {
            let pathspec = quoted(&format!(":(literal){}", path.display()));
            config += &format!("[submodule]\nactive = {pathspec}\n");
        }
        let head = match head {
            Head::Branch(branch) => format!("ref: refs/heads/{branch}\n"),
            Head::Detached(id) => format!("{id}\n"),
        };
        let mut files: Files = vec![
            ("config".into(), config.into()),
            ("HEAD".into(), head.into()),
            ("objects/info/alternates".into(), alternates(borrowed)),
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

/// The file `objects/info/alternates` for these absolute paths. They are quoted only where they must be, since
/// `git clone` does not understand quotes there.
pub(super) fn alternates(dirs: &[PathBuf]) -> Vec<u8> {
    let line = |dir: &PathBuf| match dir.as_os_str().as_bytes() {
        bytes if bytes.contains(&b'\n') => c_quoted(dir),
        bytes => [bytes, b"\n"].concat(),
    };
    dirs.iter().flat_map(line).collect()
}

/// A path on a line of its own, as git reads one that may hold any byte.
pub(super) fn c_quoted(path: &Path) -> Vec<u8> {
    let escaped = path.as_os_str().as_bytes().iter().flat_map(|byte| match byte {
        b'"' | b'\\' | b'\n' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![*byte],
    });
    [b'"'].into_iter().chain(escaped).chain(*b"\"\n").collect()
}
