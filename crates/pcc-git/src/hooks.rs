//! Where git looks for hooks, and the one hook that git-pcc runs itself.

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::{Process, is_executable};

use crate::{LOCAL_VARIABLES, Repo};

/// Under the git common directory: our hooks for a repository whose own hooks folder is not ours to write.
pub const FORWARDERS: &str = "pcc/hooks";

/// Every hook that git runs.
pub const HOOK_NAMES: [&str; 27] = [
    "applypatch-msg",
    "commit-msg",
    "p4-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "p4-prepare-changelist",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
];

pub(super) fn is_forwarders(setting: &str) -> bool {
    Path::new(setting).ends_with(FORWARDERS)
}

impl Repo {
    /// `core.hooksPath` as the user, or a tool such as husky, has set it.
    pub fn hooks_setting(&self) -> Option<&str> {
        self.config.all("core.hookspath").rfind(|value| !is_forwarders(value))
    }

    /// Whether git now looks for hooks among the forwarders.
    pub fn uses_forwarders(&self) -> bool {
        self.config
            .get("core.hookspath")
            .is_some_and(|dir| Path::new(dir) == self.common_dir.join(FORWARDERS))
    }

    /// The folder of the user's own hooks, for a checkout.
    pub fn hooks_dir(&self, checkout: &Path) -> PathBuf {
        let in_home = |dir: &str| Some(std::env::home_dir()?.join(dir.strip_prefix("~/")?));
        match self.hooks_setting() {
            Some(dir) => in_home(dir).unwrap_or_else(|| checkout.join(dir)),
            None => self.common_dir.join("hooks"),
        }
    }

    /// Runs the user's post-checkout hook as `git worktree add` does. Says whether it passed, if there is one.
    pub fn run_post_checkout_hook(&self, worktree: &Path, head: &Oid) -> Result<Option<bool>> {
        let in_config = self.config.entries().any(|(key, _)| key.starts_with("hook."));
        if !self.is_trusting
            || !in_config && !is_executable(&self.hooks_dir(worktree).join("post-checkout"))
        {
            return Ok(None);
        }
        let git =
            Process::new("git").without_env(LOCAL_VARIABLES).current_dir(worktree).in_foreground();
        let none = "0".repeat(head.as_str().len());
        Ok(Some(
            git.args([
                "hook",
                "run",
                "--ignore-missing",
                "post-checkout",
                "--",
                &none,
                head.as_str(),
                "1",
            ])
            .aside()?
            .success(),
        ))
    }
}
