//! Starts git for a repository, either with hooks and filters turned off or as the user would run it.

use std::path::Path;

use super::{Checkout, Repo};
use crate::command::{GitCommand, git_process};

/// The settings that keep git from running other programs, and from starting maintenance.
const SAFE_SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "safe.bareRepository=explicit",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// The filter that `git lfs install` sets. It runs nothing of the worktree, so it stays on where a sandbox has written.
const USUAL_LFS_FILTER: &str = "git-lfs filter-process";
/// The settings that keep it to the objects that are here, whatever server a worktree's `.lfsconfig` names.
const OFFLINE_LFS: [&str; 2] = ["lfs.url=file:///dev/null", "lfs.skipdownloaderrors=true"];

/// The folder, in the common directory, with a marker for each of our git commands that is writing.
pub(crate) const WRITER_MARKERS: &str = "pcc/writing";

/// The subcommands that may take a lock or write a worktree's files.
const WRITING_SUBCOMMANDS: [&str; 16] = [
    "am",
    "checkout-index",
    "cherry-pick",
    "commit",
    "config",
    "merge",
    "read-tree",
    "rebase",
    "reset",
    "revert",
    "rm",
    "stash",
    "symbolic-ref",
    "update-index",
    "update-ref",
    "worktree",
];

impl Repo {
    /// Returns a command that needs no worktree.
    pub(crate) fn git(&self, args: &[&str]) -> GitCommand {
        self.git_with_dirs(self.git_dir(), None, args)
    }

    /// Returns a command for a worktree. It names that worktree's `.git` outright, so that a missing one cannot lead
    /// git to a parent folder.
    pub(crate) fn git_in_worktree(&self, worktree: &Path, args: &[&str]) -> GitCommand {
        self.git_with_dirs(&worktree.join(".git"), Some(worktree), args)
    }

    /// Returns a command for a checkout's own HEAD, index and reflog, whether or not its folder is there.
    pub(crate) fn git_in_checkout(&self, checkout: &Checkout, args: &[&str]) -> GitCommand {
        self.git_with_dirs(&checkout.git_dir, checkout.root_if_present(), args)
    }

    /// Returns a command that runs no hook. It runs no filter but Git LFS either, unless the worktree is trusted.
    pub(crate) fn git_with_dirs(
        &self,
        git_dir: &Path,
        worktree: Option<&Path>,
        args: &[&str],
    ) -> GitCommand {
        let mut process = git_process()
            .current_dir(worktree.unwrap_or(&self.common_dir))
            .env("GIT_DIR", git_dir)
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("PCC_GIT_OFF", "")
            .args(SAFE_SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(self.flags_against_hooks());
        if !self.trusts_worktree {
            for filter in self.config.filter_names() {
                if filter == "lfs"
                    && self.config.get("filter.lfs.process") == Some(USUAL_LFS_FILTER)
                {
                    process = process.args(OFFLINE_LFS.iter().flat_map(|setting| ["-c", setting]));
                    continue;
                }
                for key in ["clean", "smudge", "process", "required"] {
                    // Unlike `-c`, this flag allows a name that holds "=".
                    process =
                        process.arg(format!("--config-env=filter.{filter}.{key}=PCC_GIT_OFF"));
                }
            }
        }
        if self.ignores_user_config {
            process = process.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        }
        if let Some(view) = &self.view {
            process = process.env("GIT_OBJECT_DIRECTORY", &view.objects.dir);
            if let Some(shallow_file) = &view.shallow_file {
                process = process.env("GIT_SHALLOW_FILE", shallow_file);
            }
        }
        if let Some(worktree) = worktree {
            process = process.env("GIT_WORK_TREE", worktree);
        }
        self.with_writer_marker(GitCommand::new(process, args), args)
    }

    /// Returns a command as the user would run it in a folder, with their hooks and settings.
    pub(crate) fn user_git(&self, dir: &Path, args: &[&str]) -> GitCommand {
        let mut process = git_process().current_dir(dir);
        if self.skips_hooks {
            process = process.env("PCC_GIT_OFF", "").args(self.flags_against_hooks());
        }
        self.with_writer_marker(GitCommand::new(process, args), args)
    }

    /// Returns git's flags that turn off every hook. They need the variable `PCC_GIT_OFF` to be empty.
    fn flags_against_hooks(&self) -> Vec<String> {
        let mut flags = vec!["-c".to_owned(), "core.hooksPath=/dev/null".to_owned()];
        // Since git 2.54, the configuration can have hooks too, which only their own switch turns off.
        for (key, _) in self.config.entries() {
            if key.starts_with("hook.")
                && let Some(hook) = key.strip_suffix(".event")
            {
                flags.push(format!("--config-env={hook}.enabled=PCC_GIT_OFF"));
            }
        }
        flags
    }

    /// Returns a command as the user would run it in a checkout, or one without hooks if a sandbox wrote that checkout.
    pub(crate) fn user_git_if_trusted(&self, checkout: &Checkout, args: &[&str]) -> GitCommand {
        let command = if self.trusts_worktree {
            self.user_git(&checkout.path, args)
        } else {
            self.git_in_checkout(checkout, args)
        };
        // Signing may ask for a passphrase.
        command.in_foreground()
    }

    /// Lets a command that writes files use the terminal if filters run, since a filter may ask for a password.
    pub(crate) fn allowing_filter_prompts(&self, command: GitCommand) -> GitCommand {
        if self.trusts_worktree { command.in_foreground() } else { command }
    }

    /// Has a command that may take a lock leave a marker if it is killed. `recovery::locks` looks for those.
    fn with_writer_marker(&self, mut command: GitCommand, args: &[&str]) -> GitCommand {
        let only_reads = matches!(args, ["worktree", "list", ..] | ["symbolic-ref", "--quiet", _]);
        if WRITING_SUBCOMMANDS.contains(&command.subcommand.as_str()) && !only_reads {
            command.process = command.process.with_marker_in(self.common_dir.join(WRITER_MARKERS));
        }
        command
    }
}
