//! Describes one git repository inside a sandbox, and runs git on it there.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::Repo;
use pcc_sandbox::{Channel, Program};

/// The object folders of the host's that a sandbox reads.
pub enum SharedObjects {
    /// The sandbox is elsewhere, and is sent a pack.
    Nothing,
    /// A folder with the history that the sandbox's tips reach, which is filled when the sandbox is seeded.
    History(PathBuf),
    /// The repository's own folders, which the user has chosen to share.
    AllObjects(Vec<PathBuf>),
}

impl SharedObjects {
    pub fn folders(&self) -> &[PathBuf] {
        match self {
            Self::Nothing => &[],
            Self::History(folder) => std::slice::from_ref(folder),
            Self::AllObjects(folders) => folders,
        }
    }
}

/// The sandbox's copy of the repository, or of one of its submodules.
pub struct SandboxRepo {
    /// It is 0 for the repository itself, and counts up through its submodules.
    pub number: usize,
    /// Its counterpart on the host.
    pub host: Repo,
    /// Its path relative to the workspace, which is empty unless it is a submodule.
    pub path: PathBuf,
    /// Its working tree in the sandbox.
    pub work: PathBuf,
    pub git_dir: PathBuf,
    pub shared_objects: SharedObjects,
    /// Where the shared object folders appear in the sandbox.
    pub borrowed: Vec<PathBuf>,
    /// The commits that it was given, the checked-out one first.
    pub given_commits: Vec<Oid>,
}

impl SandboxRepo {
    /// The commit that was checked out when the run began.
    pub fn start_commit(&self) -> &Oid {
        &self.given_commits[0]
    }

    pub fn is_submodule(&self) -> bool {
        self.number > 0
    }

    pub fn git<'a>(&self, channel: &'a Channel) -> SandboxGit<'a> {
        SandboxGit::new(channel, &self.work, &self.git_dir)
    }
}

/// Runs git in one checkout of a sandbox.
#[derive(Clone)]
pub struct SandboxGit<'a> {
    pub channel: &'a Channel,
    pub work: PathBuf,
    dir: PathBuf,
    env: Vec<(OsString, OsString)>,
}

impl<'a> SandboxGit<'a> {
    pub fn new(channel: &'a Channel, work: &Path, git_dir: &Path) -> Self {
        let git = Self { channel, work: work.to_owned(), dir: git_dir.to_owned(), env: Vec::new() };
        // Without optional locks, a checkpoint never takes the index from the agent's own git.
        git.with_env("GIT_DIR", git_dir)
            .with_env("GIT_WORK_TREE", work)
            .with_env("GIT_OPTIONAL_LOCKS", "0")
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    pub fn program(&self, argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
        Program { env: self.env.clone(), cwd: self.work.clone(), ..Program::of(argv) }
    }

    /// Builds a git command. Hooks and monitors that the agent set up are turned off, since they could block the saving
    /// of its work.
    pub fn command(&self, args: &[&str]) -> Program {
        let fixed = [
            "git",
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.safecrlf=false",
        ];
        self.program(fixed.iter().chain(args))
    }

    pub async fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.run_with_input(args, b"").await
    }

    pub async fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.run_command(args, self.command(args), input).await
    }

    /// Runs a [`Self::command`] of `args` to which paths were added, and returns its stdout.
    pub async fn run_command(
        &self,
        args: &[&str],
        command: Program,
        input: &[u8],
    ) -> Result<Vec<u8>> {
        let finished = self.channel.output(command, input).await?;
        if finished.status == 0 {
            Ok(finished.stdout)
        } else {
            Err(git_failure(args, finished.status, &finished.stderr))
        }
    }

    /// Puts each mode, id and path into the index, whatever the files say.
    pub async fn set_entries(
        &self,
        entries: impl Iterator<Item = (&str, &Oid, PathBuf)>,
    ) -> Result<()> {
        let record = |(mode, id, path): (&str, &Oid, PathBuf)| {
            [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
        };
        let input: Vec<u8> = entries.flat_map(record).collect();
        if !input.is_empty() {
            self.run_with_input(&["update-index", "-z", "--index-info"], &input).await?;
        }
        Ok(())
    }

    /// The git directory that all worktrees of this repository share.
    pub async fn common_dir(&self) -> Result<PathBuf> {
        if self.dir != self.work.join(".git") {
            return Ok(self.dir.clone());
        }
        let printed = self.run(&["rev-parse", "--git-common-dir"]).await?;
        Ok(self.work.join(pcc_git::path_from_bytes(printed.trim_ascii_end())))
    }

    /// Runs a command that prints one object id.
    pub async fn id(&self, args: &[&str]) -> Result<Oid> {
        Oid::from_output(&self.run(args).await?)
    }

    /// Runs a command that prints paths with `-z`.
    pub async fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(pcc_git::records(&self.run(args).await?).map(pcc_git::path_from_bytes).collect())
    }

    /// Lists the commits that the tips reach and the `known` ones do not.
    pub async fn commits_beyond(&self, tips: &[Oid], known: &[Oid]) -> Result<HashSet<Oid>> {
        let listing = self
            .run_with_input(
                &["rev-list", "--stdin"],
                pcc_git::revision_range(tips, known).as_bytes(),
            )
            .await?;
        String::from_utf8_lossy(&listing).lines().map(Oid::parse).collect()
    }

    pub async fn succeeds(&self, args: &[&str]) -> Result<bool> {
        Ok(self.channel.output(self.command(args), b"").await?.status == 0)
    }
}

pub fn git_failure(args: &[&str], status: i32, stderr: &str) -> Error {
    let verb = pcc_git::subcommand_of(args);
    Error::environment(format!("git {verb} failed in the sandbox with status {status}: {stderr}"))
}
