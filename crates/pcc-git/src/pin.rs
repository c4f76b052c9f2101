//! Keeps the user's own git from running a sandbox's files in a session's worktree.
//!
//! A relative `core.hooksPath`, or a filter or driver such as `./scripts/x`, is looked up in whichever
//! worktree git runs in. For that worktree alone, such paths are made to name the main checkout's copy.

use std::collections::BTreeMap;
use std::path::Path;

use pcc_core::error::{Error, Result};

use crate::worktree::admin_dir;
use crate::{Config, Repo, hooks};

impl Repo {
    pub fn pin_commands(&self, worktree: &Path) -> Result<()> {
        // From the main checkout's side, or a worktree's own pins would hide what they stand for.
        let config = match self.git_dir() == self.common_dir {
            true => self.config.clone(),
            false => Config::read(&self.common_dir)?.into(),
        };
        let candidates: BTreeMap<&str, &str> = config
            .entries()
            .filter(|(key, value)| runs_a_file(key) && !hooks::is_forwarders(value))
            .collect();
        let main = self.main_checkout();
        let pins: Vec<_> = candidates
            .iter()
            .filter_map(|(key, value)| Some((key, pinned(key, value, &main)?)))
            .collect();
        let Some(admin) = admin_dir(worktree).filter(|_| !pins.is_empty()) else { return Ok(()) };
        self.enable_worktree_config()?;
        let file = admin.join("config.worktree");
        pins.iter().try_for_each(|(key, value)| self.set_config(&file, key, value))?;
        // Git passes over this while the file that `install` writes is not there.
        self.set_config(&file, "include.path", "../../pcc/hooks.config")
    }

    /// The steps that git's manual gives: two settings must move, or they would apply to every worktree.
    fn enable_worktree_config(&self) -> Result<()> {
        let shared = self.common_dir.join("config");
        let config = |args: &[&str]| {
            let git = self.git(&["config", "--file"]).arg(&shared);
            args.iter().fold(git, |git, arg| git.arg(arg))
        };
        if self.config.is_true("extensions.worktreeconfig") {
            return Ok(());
        }
        let mut moved = Vec::new();
        for key in ["core.bare", "core.worktree"] {
            let value = config(&["--get", key]).ask()?.unwrap_or_default();
            let value = value.strip_suffix(b"\n").unwrap_or(&value);
            if !value.is_empty() && value != b"false" {
                self.set_config(
                    &self.common_dir.join("config.worktree"),
                    key,
                    crate::path_from(value),
                )?;
                moved.push(key);
            }
        }
        self.set_config(&shared, "extensions.worktreeConfig", "true")?;
        moved.iter().try_for_each(|key| config(&["--unset", key]).run().map(drop))
    }

    fn set_config(&self, file: &Path, key: &str, value: impl AsRef<std::ffi::OsStr>) -> Result<()> {
        let set = self
            .git(&["config", "--file"])
            .arg(file)
            .arg("--replace-all")
            .arg("--")
            .arg(key)
            .arg(value);
        set.run().map(drop).map_err(|error: Error| error.during(format_args!("cannot set {key}")))
    }
}

fn runs_a_file(key: &str) -> bool {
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

/// The value with its relative paths made absolute, or `None` if it has none.
fn pinned(key: &str, value: &str, main: &Path) -> Option<std::ffi::OsString> {
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    let is_relative = |word: &str| !word.is_empty() && !word.starts_with(['/', '~', '%', '$', '-']);
    if key == "core.hookspath" {
        return is_relative(value).then(|| main.join(value).into());
    }
    let mut changed = false;
    let words = value.split(' ').map(|word| {
        let bare = word.trim_matches(['"', '\'']);
        let is_path =
            bare.starts_with("./") || bare.contains(['/', '.']) && main.join(bare).is_file();
        if !is_relative(bare) || !is_path {
            return word.as_bytes().to_vec();
        }
        changed = true;
        shlex::bytes::try_quote(main.join(bare).as_os_str().as_bytes())
            .map(Into::into)
            .unwrap_or_default()
    });
    let command = words.collect::<Vec<_>>().join(&b' ');
    changed.then(|| std::ffi::OsString::from_vec(command))
}
