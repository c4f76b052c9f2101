//! Finds the user's hooks, and runs those that git would run for the commands which git-pcc stands in for.
//!
//! No process is started for a hook that does not exist.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::is_executable;
use pcc_core::scratch_dir::ScratchDir;

use crate::command::{failure_text, lines};
use crate::config::Config;
use crate::repo::{Checkout, FORWARDING_HOOKS_DIR, Repo, is_forwarders_dir, linked_git_dir};
use pcc_core::error::OrLog;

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

/// What git would run for one of the user's hooks.
pub enum HomeHook {
    Absent,
    File(PathBuf),
    /// Only git can tell, as for a hook in its configuration.
    Unknown,
}

/// Whether the configuration may have a hook for this event, as it can in newer versions of git.
fn is_configured(config: &Config, name: &str) -> bool {
    config
        .entries()
        .any(|(key, value)| key.starts_with("hook.") && (key.contains(name) || value == name))
}

/// Whether a value of `core.hooksPath` starts with `~user/` or `%(prefix)/`, which only git can expand.
fn needs_expansion(setting: Option<&str>) -> bool {
    setting.is_some_and(|dir| dir.starts_with(['~', '%', ':']) && !dir.starts_with("~/"))
}

impl Repo {
    /// Returns `core.hooksPath` as the user, or a tool such as husky, has set it.
    pub fn user_hooks_path(&self) -> Option<&str> {
        self.config.get_all("core.hookspath").rfind(|value| !is_forwarders_dir(value))
    }

    /// Whether git now looks for hooks among our forwarding hooks.
    pub fn uses_forwarding_hooks(&self) -> bool {
        let setting = self.config.get("core.hookspath");
        setting.is_some_and(|dir| Path::new(dir) == self.common_dir.join(FORWARDING_HOOKS_DIR))
    }

    /// Returns the folder of the user's own hooks, for a checkout.
    pub fn hooks_dir(&self, checkout: &Path) -> PathBuf {
        self.resolve_hooks_path(self.user_hooks_path(), checkout)
    }

    fn resolve_hooks_path(&self, setting: Option<&str>, checkout: &Path) -> PathBuf {
        let Some(dir) = setting else { return self.common_dir.join("hooks") };
        if let Some(in_home) = dir.strip_prefix("~/")
            && let Some(home) = std::env::home_dir()
        {
            return home.join(in_home);
        }
        checkout.join(dir)
    }

    /// Whether git may run anything for a hook, when it is started in this checkout or bare repository.
    fn may_have_hook(&self, dir: &Path, name: &str) -> bool {
        let linked = linked_git_dir(dir).and_then(|git_dir| git_dir.canonicalize().ok());
        let Ok(config) = self.config_of_worktree(linked.as_ref().unwrap_or(&self.common_dir))
        else {
            return true;
        };
        let setting = config.get("core.hookspath");
        is_configured(&config, name)
            || needs_expansion(setting)
            || self.resolve_hooks_path(setting, dir).join(name).exists()
    }

    /// Finds the user's own hook of this name for the home checkout, which is where a landing runs its hooks.
    pub fn home_hook(&self, name: &str) -> HomeHook {
        let home = self.home_folder();
        let linked = linked_git_dir(&home).and_then(|git_dir| git_dir.canonicalize().ok());
        let Ok(config) = self.config_of_worktree(linked.as_ref().unwrap_or(&self.common_dir))
        else {
            return HomeHook::Unknown;
        };
        let setting = config.get_all("core.hookspath").rfind(|value| !is_forwarders_dir(value));
        if is_configured(&config, name) || needs_expansion(setting) {
            return HomeHook::Unknown;
        }
        let file = self.resolve_hooks_path(setting, &home).join(name);
        if is_executable(&file) { HomeHook::File(file) } else { HomeHook::Absent }
    }

    /// Runs one of the user's hooks in the home checkout. Fails with what the hook has printed, if it refuses.
    pub fn run_home_hook(&self, name: &str, args: &[&OsStr]) -> Result<()> {
        let home = self.home_folder();
        if !self.may_have_hook(&home, name) {
            return Ok(());
        }
        let hook =
            self.user_git(&home, &["hook", "run", "--ignore-missing", name, "--"]).args(args);
        let Some(printed) = failure_text(&hook.in_foreground().output()?) else { return Ok(()) };
        let cause = format!("your {name} hook refused: {printed}");
        Err(Error::environment(cause.trim_end_matches([':', ' ']))
            .hint("fix the hook's error, or skip hooks with --no-verify"))
    }

    /// Sets the home checkout's `ORIG_HEAD`, where a post-merge hook looks for the commit before the merge.
    pub fn set_orig_head(&self, before: &Oid) -> Result<()> {
        self.user_git_in_home_checkout(&["update-ref", "--no-deref", "ORIG_HEAD", before.as_str()])
            .run()
    }

    /// Runs one of the user's hooks in a checkout, unless a sandbox wrote that. Returns what the hook has printed, if
    /// it failed.
    pub fn run_checkout_hook(
        &self,
        checkout: &Checkout,
        name: &str,
        args: &[&str],
    ) -> Result<Option<String>> {
        if !self.trusts_worktree || !self.may_have_hook(&checkout.path, name) {
            return Ok(None);
        }
        let hook = self.user_git(&checkout.path, &["hook", "run", "--ignore-missing", name, "--"]);
        Ok(failure_text(&hook.args(args).in_foreground().output()?))
    }

    /// Tells the user's post-rewrite hook of each old commit and its new one. As in git, the hook cannot refuse.
    pub fn run_post_rewrite_hook(&self, checkout: &Checkout, pairs: &[(Oid, Oid)]) {
        if self.trusts_worktree
            && !pairs.is_empty()
            && self.may_have_hook(&checkout.path, "post-rewrite")
        {
            // This always fails with git before 2.40, which cannot give a hook any input.
            self.try_post_rewrite_hook(checkout, pairs).or_log("cannot run the post-rewrite hook");
        }
    }

    fn try_post_rewrite_hook(&self, checkout: &Checkout, pairs: &[(Oid, Oid)]) -> Result<()> {
        let dir = ScratchDir::new()?;
        let input = dir.path().join("rewritten");
        fs::write(&input, lines(pairs.iter().map(|(old, new)| format!("{old} {new}"))))
            .in_tmpdir()?;
        self.user_git(&checkout.path, &["hook", "run", "--ignore-missing", "--to-stdin"])
            .arg(&input)
            .args(["post-rewrite", "--", "rebase"])
            .in_foreground()
            .run()
    }

    /// Runs the user's post-checkout hook as `git worktree add` does. Returns whether it succeeded, if there is one.
    pub fn run_post_checkout_hook(&self, worktree: &Path, head: &Oid) -> Result<Option<bool>> {
        let has_hook = self.config.has_key_with_prefix("hook.")
            || is_executable(&self.hooks_dir(worktree).join("post-checkout"));
        if !self.trusts_worktree || !has_hook {
            return Ok(None);
        }
        let no_earlier_head = "0".repeat(head.as_str().len());
        let hook = self
            .user_git(worktree, &["hook", "run", "--ignore-missing", "post-checkout", "--"])
            .args([&no_earlier_head, head.as_str(), "1"])
            .in_foreground();
        Ok(Some(hook.process.run_with_output_on_stderr()?.success()))
    }
}
