//! Generates the files of a private git directory: that of a sandbox, or a temporary one on the host.
//!
//! Only the settings that are listed here are copied from the repository. Remotes and credentials never are.

use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::process::env_var;
use pcc_core::{BranchName, Identity, Oid};

use super::Repo;
use crate::odb::alternates_file;

/// The `core` settings by which the user asks for line endings to be converted.
const LINE_ENDING_SETTINGS: [&str; 2] = ["autocrlf", "eol"];
/// The `core` settings that `git init` finds out by trying the file system.
pub const FILE_SYSTEM_SETTINGS: [&str; 4] =
    ["filemode", "ignorecase", "precomposeunicode", "symlinks"];

/// The files of a git directory, each with its path in that directory and its content.
pub type GitDirFiles = Vec<(PathBuf, Vec<u8>)>;

/// What HEAD names in a new git directory.
pub enum Head<'a> {
    Branch(&'a BranchName),
    Detached(&'a Oid),
}

/// What a new git directory is to have.
pub struct GitDirSpec<'a> {
    pub head: Head<'a>,
    pub refs: &'a [(String, Oid)],
    /// The object folders that it reads besides its own.
    pub alternates: &'a [PathBuf],
    /// Keys of the section `core`, with their values.
    pub settings: Vec<(&'a str, String)>,
    /// The paths of the submodules that count as initialised.
    pub submodules: Vec<&'a Path>,
}

impl Repo {
    /// Returns the start of a config file for a repository with the same hash function. It ends inside `[core]`.
    pub(crate) fn object_format_config(&self) -> &'static str {
        if self.own_objects.hash == gix_hash::Kind::Sha256 {
            "[extensions]\nobjectformat = sha256\n[core]\nrepositoryformatversion = 1\n"
        } else {
            "[core]\nrepositoryformatversion = 0\n"
        }
    }

    /// Returns those of these keys of the section `core` that are set, with their values.
    fn core_settings(&self, keys: &[&'static str]) -> Vec<(&'static str, String)> {
        let mut settings = Vec::new();
        for key in keys {
            if let Some(value) = self.config.get(&format!("core.{key}")) {
                settings.push((*key, value.to_owned()));
            }
        }
        settings
    }

    /// Writes an empty git directory through which the host works on its own files. `attributes` becomes its
    /// `info/attributes`.
    pub(super) fn write_temporary_git_dir(
        &self,
        dir: &Path,
        alternates: &[PathBuf],
        attributes: Vec<u8>,
    ) -> Result<()> {
        let mut files = self.private_git_dir_files(GitDirSpec {
            head: Head::Branch(&BranchName::from_short("none")),
            refs: &[],
            alternates,
            settings: self.core_settings(&FILE_SYSTEM_SETTINGS),
            submodules: Vec::new(),
        });
        files.push(("info/attributes".into(), attributes));

        for folder in ["refs", "info", "objects/info", "objects/pack"] {
            fs::create_dir_all(dir.join(folder)).on_path("write to", dir)?;
        }
        for (name, content) in files {
            fs::write(dir.join(name), content).on_path("write to", dir)?;
        }
        Ok(())
    }

    /// Returns the files of a new git directory. It keeps its refs in plain files, whatever the host does.
    pub fn private_git_dir_files(&self, blueprint: GitDirSpec) -> GitDirFiles {
        let GitDirSpec { head, refs, alternates: borrowed, settings, submodules } = blueprint;
        let mut config = self.object_format_config().to_owned();
        for (key, value) in self.core_settings(&LINE_ENDING_SETTINGS).into_iter().chain(settings) {
            config += &format!("{key} = {}\n", quote_config_value(&value));
        }
        config +=
            "bare = false\nlogallrefupdates = true\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        for path in submodules {
            let pathspec = quote_config_value(&format!(":(literal){}", path.display()));
            config += &format!("[submodule]\nactive = {pathspec}\n");
        }

        let head = match head {
            Head::Branch(branch) => format!("ref: {}\n", branch.to_ref()),
            Head::Detached(id) => format!("{id}\n"),
        };
        let mut files: GitDirFiles = vec![
            ("config".into(), config.into()),
            ("HEAD".into(), head.into()),
            ("objects/info/alternates".into(), alternates_file(borrowed)),
            ("info/exclude".into(), self.exclude_patterns()),
        ];
        for (name, id) in refs {
            files.push((name.into(), format!("{id}\n").into()));
        }
        if let Ok(shallow_commits) = fs::read(self.common_dir.join("shallow")) {
            files.push(("shallow".into(), shallow_commits));
        }
        files
    }

    /// Returns the ignore rules that the user keeps outside the tree. A sandbox needs them, or it would commit those
    /// files as leftover work.
    pub(crate) fn exclude_patterns(&self) -> Vec<u8> {
        let home = std::env::home_dir().unwrap_or_default();
        let global_file = match self.config.get("core.excludesfile") {
            Some(path) => path.strip_prefix("~/").map_or(path.into(), |rest| home.join(rest)),
            None => env_var("XDG_CONFIG_HOME")
                .map_or(home.join(".config"), PathBuf::from)
                .join("git/ignore"),
        };
        let files = [global_file, self.common_dir.join("info/exclude")];
        files.map(|file| fs::read(file).unwrap_or_default()).join(&b'\n')
    }
}

/// Returns the sandbox user's `~/.gitconfig`.
pub fn sandbox_global_config(identity: &Identity) -> String {
    // Every folder is declared safe, because on some engines a mounted folder seems to belong to root.
    format!(
        "[user]\nname = {}\nemail = {}\n[safe]\ndirectory = *\n[init]\ndefaultBranch = main\n",
        quote_config_value(&identity.name),
        quote_config_value(&identity.email)
    )
}

/// Quotes a value for a config file.
pub fn quote_config_value(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
