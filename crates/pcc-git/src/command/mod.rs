//! Builds and runs git commands. This module knows no repository: `repo` chooses the folders and the settings.

mod failure;
mod format;

use std::ffi::OsStr;
use std::process::Stdio;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_core::process::{Output, Process};

pub(crate) use failure::{
    command_error, error_text, failure_text, next_step, output_without_hints, unexpected_output,
};
pub(crate) use format::{c_quoted_line, fields, parse_ids, read_text, split_once};
pub use format::{
    is_listed_as_folder, lines, path_from_bytes, path_list, records, revision_range, short_name,
    unquote_path,
};

/// The oldest version of git that git-pcc works with.
pub const MIN_VERSION: (u32, u32) = (2, 39);

/// The variables by which a calling hook or alias would point our git at another repository or index.
pub const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// The options that make objects and refs reach the disk before git exits. They are for writes after which the only
/// other copy of some work is deleted.
const FSYNC_OPTIONS: [&str; 4] =
    ["-c", "core.fsync=committed,reference", "-c", "core.fsyncMethod=batch"];

/// Returns these arguments for git, with the options that make its writes survive a power failure.
pub(crate) fn with_fsync<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&FSYNC_OPTIONS, args].concat()
}

/// Returns a git process that ignores the repository and the index that our own environment may name.
pub(crate) fn git_process() -> Process {
    Process::new("git").without_env(REPOSITORY_VARIABLES).with_interrupts_blocked()
}

/// One git command that is being put together.
pub(crate) struct GitCommand {
    pub process: Process,
    /// The subcommand, which error messages name.
    pub subcommand: String,
}

impl GitCommand {
    pub fn new(process: Process, args: &[&str]) -> Self {
        Self { process: process.args(args), subcommand: subcommand_of(args).to_owned() }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        Self { process: self.process.arg(arg), ..self }
    }

    pub fn args(self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { process: self.process.args(args), ..self }
    }

    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        Self { process: self.process.env(name, value), ..self }
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { process: self.process.input(bytes), ..self }
    }

    pub fn stdin(self, source: impl Into<Stdio>) -> Self {
        Self { process: self.process.stdin(source), ..self }
    }

    pub fn stdout(self, sink: impl Into<Stdio>) -> Self {
        Self { process: self.process.stdout(sink), ..self }
    }

    pub fn max_output(self, bytes: u64) -> Self {
        Self { process: self.process.max_output(bytes), ..self }
    }

    /// Lets git use the terminal, for example to ask for a password.
    pub fn in_foreground(self) -> Self {
        Self { process: self.process.in_foreground(), ..self }
    }

    /// Runs the command, and leaves its exit status for the caller to judge.
    pub fn output(self) -> Result<Output> {
        self.process.output()
    }

    /// Runs the command and returns its standard output. Any exit status but 0 is an error.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let output = self.process.output()?;
        if output.success() {
            Ok(output.stdout)
        } else {
            Err(command_error(&self.subcommand, &output))
        }
    }

    /// Runs a command whose output is of no interest.
    pub fn run(self) -> Result<()> {
        self.bytes()?;
        Ok(())
    }

    /// Runs a command that prints one object id.
    pub fn object_id(self) -> Result<Oid> {
        Oid::from_output(&self.bytes()?)
    }

    /// Runs the command and returns its output as text, without trailing white space.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    /// Runs a command that answers "no" with exit status 1. Returns `None` for that answer.
    pub fn query(self) -> Result<Option<Vec<u8>>> {
        let output = self.process.output()?;
        match output.code {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(command_error(&self.subcommand, &output)),
        }
    }
}

/// Returns the subcommand among git's arguments.
pub fn subcommand_of<'a>(args: &[&'a str]) -> &'a str {
    args.iter().find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or(&"")
}

/// Returns the installed git's version as it prints it, and whether that is new enough.
pub fn version() -> Result<(String, bool)> {
    let output = Process::new("git").arg("version").output()?;
    let line = String::from_utf8_lossy(&output.stdout);
    let version = line.trim().trim_start_matches("git version ");

    let numbers: Vec<u32> = version.split('.').map(|part| part.parse().unwrap_or(0)).collect();
    let is_supported = matches!(numbers[..], [major, minor, ..] if (major, minor) >= MIN_VERSION);
    Ok((version.to_owned(), is_supported))
}

#[cfg(test)]
mod tests {
    use super::git_process;

    #[test]
    fn an_interrupt_does_not_end_git_in_the_background() {
        let alias = "alias.interrupted=!kill -INT $PPID;";
        let output = git_process().args(["-c", alias, "interrupted"]).output().unwrap();
        assert_eq!(output.code, Some(0), "{}", output.stderr);
    }
}
