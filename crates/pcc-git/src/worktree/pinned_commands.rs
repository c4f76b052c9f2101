//! Keeps the user's own git from running a sandbox's files in a session's worktree.
//!
//! A relative `core.hooksPath`, or a filter or driver such as `./scripts/x`, is looked up in whichever worktree git
//! runs in. For that worktree alone, such paths are pinned: they are made to name the main checkout's copy.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use pcc_core::error::Result;

use crate::command::{GitCommand, path_from_bytes};
use crate::config::Config;
use crate::repo::{Repo, is_forwarders_dir, linked_git_dir};

impl Repo {
    /// Overrides, in a worktree's own configuration, each setting that names a program by a relative path.
    pub fn pin_commands(&self, worktree: &Path) -> Result<()> {
        // The settings are those of the main checkout, since a worktree's own pins would hide the relative paths.
        let config = if self.git_dir() == self.common_dir {
            self.config.clone()
        } else {
            Config::read(&self.common_dir)?.into()
        };
        let commands: BTreeMap<&str, &str> = config
            .entries()
            .filter(|(key, value)| names_a_program(key) && !is_forwarders_dir(value))
            .collect();
        let main = self.main_checkout();
        let pins: Vec<_> = commands
            .into_iter()
            .filter_map(|(key, value)| Some((key, with_absolute_paths(key, value, &main)?)))
            .collect();
        let Some(git_dir) = linked_git_dir(worktree) else { return Ok(()) };
        if pins.is_empty() {
            return Ok(());
        }

        self.enable_worktree_config()?;
        let file = git_dir.join("config.worktree");
        for (key, value) in pins {
            self.set_config(&file, key, value)?;
        }
        // Git passes over this while the file that `install` writes is not there.
        self.set_config(&file, "include.path", "../../pcc/hooks.config")
    }

    /// Returns the words of the user's filters, drivers and file monitor as paths from the top of a checkout. Any
    /// file that git runs from the checkout by its name is among them.
    pub fn paths_in_configured_commands(&self) -> Vec<PathBuf> {
        let main = self.main_checkout();
        let mut paths = Vec::new();
        for (key, value) in self.config.entries() {
            if !names_a_program(key) || key == "core.hookspath" {
                continue;
            }
            for word in shlex::split(value).unwrap_or_default() {
                let path = Path::new(word.trim_start_matches("./"));
                paths.push(path.strip_prefix(&main).unwrap_or(path).to_owned());
            }
        }
        paths
    }

    /// Turns on `extensions.worktreeConfig` by the steps in git's manual: two settings must move to the main
    /// worktree's own file, or they would apply to every worktree.
    fn enable_worktree_config(&self) -> Result<()> {
        if self.config.is_true("extensions.worktreeconfig") {
            return Ok(());
        }
        let shared_file = self.common_dir.join("config");
        let mut moved_keys = Vec::new();
        for key in ["core.bare", "core.worktree"] {
            let output =
                self.git_config(&shared_file).args(["--get", key]).query()?.unwrap_or_default();
            let value = output.strip_suffix(b"\n").unwrap_or(&output);
            if !value.is_empty() && value != b"false" {
                self.set_config(
                    &self.common_dir.join("config.worktree"),
                    key,
                    path_from_bytes(value),
                )?;
                moved_keys.push(key);
            }
        }

        self.set_config(&shared_file, "extensions.worktreeConfig", "true")?;
        for key in moved_keys {
            self.git_config(&shared_file).args(["--unset", key]).run()?;
        }
        Ok(())
    }

    fn set_config(&self, file: &Path, key: &str, value: impl AsRef<OsStr>) -> Result<()> {
        let result = self.git_config(file).args(["--replace-all", "--", key]).arg(value).run();
        result.map_err(|error| error.during(format_args!("cannot set {key}")))
    }

    fn git_config(&self, file: &Path) -> GitCommand {
        self.git(&["config", "--file"]).arg(file)
    }
}

/// Whether git runs what the value of a configuration key names.
fn names_a_program(key: &str) -> bool {
    let section = key.split('.').next().unwrap_or("");
    let variable = key.rsplit('.').next().unwrap_or("");
    matches!(
        (section, variable),
        ("core", "hookspath" | "fsmonitor")
            | ("filter", "clean" | "smudge" | "process")
            | ("diff", "textconv" | "command" | "external")
            | ("merge", "driver")
            | ("hook", "command")
    )
}

/// Returns a setting's value with its relative paths resolved against the main checkout, or `None` if it has none.
fn with_absolute_paths(key: &str, value: &str, main: &Path) -> Option<OsString> {
    let is_relative = |word: &str| !word.is_empty() && !word.starts_with(['/', '~', '%', '$', '-']);
    if key == "core.hookspath" {
        return if is_relative(value) { Some(main.join(value).into()) } else { None };
    }

    let mut has_relative_path = false;
    let mut words: Vec<Vec<u8>> = Vec::new();
    for word in value.split(' ') {
        let unquoted = word.trim_matches(['"', '\'']);
        let absolute = main.join(unquoted);
        let is_path =
            unquoted.starts_with("./") || unquoted.contains(['/', '.']) && absolute.is_file();
        if is_path && is_relative(unquoted) {
            has_relative_path = true;
            let quoted = shlex::bytes::try_quote(absolute.as_os_str().as_bytes());
            words.push(quoted.unwrap_or_default().into_owned());
        } else {
            words.push(word.into());
        }
    }
    if has_relative_path { Some(OsString::from_vec(words.join(&b' '))) } else { None }
}
