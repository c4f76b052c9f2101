//! Defines [`World`], a scratch home folder and repository in which commands see nothing of the
//! machine's user, and [`Finished`], the result of such a command.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{assert_has, eventually, needs};

/// Returns the pinned Claude Code that `scripts/setup` installs. One on PATH is never used.
fn claude() -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools/claude");
    if needs::from_setup("claude", || path.exists()) { Some(path) } else { None }
}

/// Finds a program on the PATH of the test process.
fn which(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

/// One test's scratch folder and environment. The folder is deleted when this is dropped. Methods
/// that return an `Option` give `None` when the machine lacks a tool; pass their result to
/// `or_leave_out!`.
pub struct World {
    _scratch: tempfile::TempDir,
    /// The scratch folder. It holds `home`, and `bin`, which is the only folder on PATH.
    pub root: PathBuf,
    /// The value of `HOME`.
    pub home: PathBuf,
    /// The main checkout, at `~/repo`. Commands run there by default.
    pub repo: PathBuf,
    /// The provider that runs use, or an empty string if none has been chosen.
    pub provider: &'static str,
    /// The whole environment of every command. A later entry overrides an earlier one.
    env: Vec<(OsString, OsString)>,
    /// The ids of the user and group that commands run as, if they are not the test's own.
    run_as: Option<(u32, u32)>,
}

/// A command that has exited. Its assertions return it again, so that they can be chained.
pub struct Finished {
    /// The exit status, or -1 if a signal killed the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Returns stderr followed by stdout.
    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.all());
        self
    }

    /// Asserts that stdout or stderr contains this text.
    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&self.all(), part);
        self
    }

    /// Asserts that the command exited with 2 and printed exactly one error, this cause, and a
    /// hint.
    #[track_caller]
    pub fn refuses(self, cause: &str) -> Self {
        assert_eq!(
            self.stderr.lines().filter(|line| line.starts_with("error:")).count(),
            1,
            "{}",
            self.stderr
        );
        self.exits(2).says(cause).says("hint:")
    }

    /// Parses stdout as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.all()))
    }

    /// Returns the first run of a `--json` report.
    #[track_caller]
    pub fn run(&self) -> Value {
        self.json()["runs"][0].clone()
    }
}

impl World {
    /// Makes a world whose `repo` is an empty folder, and not yet a repository.
    pub fn empty() -> Self {
        let scratch = tempfile::Builder::new().prefix("pcc-test-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let home = root.join("home");
        let repo = home.join("repo");
        let bin = root.join("bin");
        fs::create_dir_all(&repo).unwrap();
        fs::create_dir(&bin).unwrap();

        symlink(env!("CARGO_BIN_EXE_git-pcc"), bin.join("git-pcc")).unwrap();
        symlink(env!("CARGO_BIN_EXE_git-pcc-hook"), bin.join("git-pcc-hook")).unwrap();
        for program in
            ["git", "bwrap", "docker", "sed", "uname", "basename", "grep", "tr", "wc", "expr"]
        {
            if let Some(path) = which(program) {
                symlink(path, bin.join(program)).unwrap();
            }
        }

        fs::write(home.join(".gitconfig"), "[user]\nname = Test User\nemail = user@example.com\n")
            .unwrap();
        let mut env = vec![("HOME".into(), home.clone().into()), ("PATH".into(), bin.into())];
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));
        // With this timeout, a run that hangs fails its own test and does not block the suite.
        env.push(("PCC_SANDBOX_TIMEOUT".into(), "3m".into()));
        if let Some(host) = std::env::var_os("DOCKER_HOST") {
            env.push(("DOCKER_HOST".into(), host));
        }
        Self { _scratch: scratch, root, home, repo, provider: "", env, run_as: None }
    }

    /// Makes a world with a repository that has one commit on `main`.
    pub fn new() -> Self {
        let world = Self::empty();
        world.init(&[]);
        world
    }

    /// Makes a world whose runs use a local provider, `docker` or `native`, if that works here.
    pub fn on(provider: &'static str) -> Option<Self> {
        if needs::provider(provider) { Some(Self::new().using(provider)) } else { None }
    }

    /// Chooses the provider of this world's runs, without checking that it works.
    pub fn using(mut self, provider: &'static str) -> Self {
        self.provider = provider;
        self.set("SANDBOX_PROVIDER", provider);
        // Tests must not pick up an image that the machine's owner has built.
        self.set("PCC_DOCKER_IMAGE", if provider == "docker" { "host" } else { "" });
        self
    }

    /// If the tests run as root, gives the world to an ordinary user, so that permissions apply.
    pub fn without_root(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            // The build folder may be closed to other users.
            let program = self.root.join("bin/git-pcc");
            Finished::of(
                Command::new("cp")
                    .arg("--remove-destination")
                    .arg(env!("CARGO_BIN_EXE_git-pcc"))
                    .arg(program),
            )
            .exits(0);
            let group = fs::metadata("/var/run/docker.sock").map_or(4242, |socket| socket.gid());
            Finished::of(
                Command::new("chown").args(["-Rh", &format!("4242:{group}")]).arg(&self.root),
            )
            .exits(0);
            self.run_as = Some((4242, group));
        }
        self
    }

    /// Runs `git init` with these options, and commits a README on `main`.
    pub fn init(&self, options: &[&str]) {
        self.git(&[&["init", "-q", "-b", "main"], options].concat());
        self.commit("README.md", "hello\n");
    }

    /// Sets an environment variable for all later commands.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.push((name.into(), value.as_ref().to_owned()));
    }

    /// Puts another build of git-pcc on PATH, in place of the one that Cargo built.
    pub fn use_program(&self, program: &Path) {
        let link = self.root.join("bin/git-pcc");
        fs::remove_file(&link).unwrap();
        symlink(program, link).unwrap();
        fs::remove_file(self.root.join("bin/git-pcc-hook")).unwrap();
    }

    /// Puts the pinned Claude Code on PATH.
    pub fn install_claude(&self) -> Option<()> {
        symlink(claude()?, self.root.join("bin/claude")).unwrap();
        Some(())
    }

    /// Puts more of the machine's programs on PATH.
    pub fn add_programs(&self, names: &[&str]) -> Option<()> {
        for name in names {
            if which(name).is_none() {
                needs::provide(name);
            }
            let path = which(name);
            if !needs::need(path.is_some(), name) {
                return None;
            }
            symlink(path?, self.root.join("bin").join(name)).unwrap();
        }
        Some(())
    }

    /// Puts a tool on PATH that `scripts/setup` has installed from PyPI.
    pub fn add_python_tool(&mut self, name: &str) -> Option<()> {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools/python");
        let program = dir.join("bin").join(name);
        self.set("PYTHONPATH", dir);
        if !needs::from_setup("hook-managers", || program.exists()) {
            return None;
        }
        symlink(program, self.root.join("bin").join(name)).unwrap();
        Some(())
    }

    /// Returns a command that runs in the repository, with only this world's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.clone()).current_dir(&self.repo).stdin(Stdio::null());
        if let Some((user, group)) = self.run_as {
            command.uid(user).gid(group);
        }
        command
    }

    /// Runs git in a folder. It must succeed. Returns its stdout without trailing white space.
    #[track_caller]
    pub fn git_in(&self, dir: &Path, args: &[&str]) -> String {
        Finished::of(self.command("git").current_dir(dir).args(args))
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    /// Runs git in the repository, as [`Self::git_in`] does.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.git_in(&self.repo, args)
    }

    /// Returns the output of `git show`, for an object such as `main:README.md`.
    #[track_caller]
    pub fn show(&self, object: &str) -> String {
        self.git(&["show", object])
    }

    /// Writes a file, and creates its folders. A relative path starts at the repository.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes an executable shell script.
    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) {
        self.write(&path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.repo.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Writes one file, and commits it in the main checkout.
    pub fn commit(&self, path: &str, content: &str) {
        self.write(path, content);
        self.git(&["add", "--", path]);
        self.git(&["commit", "-qm", &format!("Write {path}")]);
    }

    /// Returns the default path of a session's worktree, which need not exist.
    pub fn worktree(&self, name: &str) -> PathBuf {
        self.repo.with_added_extension("pcc").join(name)
    }

    /// Runs `git pcc` in the repository. The caller asserts the exit status.
    pub fn pcc(&self, args: &[impl AsRef<OsStr>]) -> Finished {
        Finished::of(self.command("git").arg("pcc").args(args))
    }

    /// Makes each task a shell script, for tests of what surrounds an agent.
    pub fn run_tasks_as_scripts(&self) {
        self.git(&["config", "pcc.agent.script.command", "sh -e"]);
        self.git(&["config", "pcc.agent.name", "script"]);
    }

    /// Runs a shell script in a sandbox, as the session `job`. `options` go to `git pcc sandbox`.
    pub fn sh(&self, options: &[&str], script: &str) -> Finished {
        self.pcc(&[&["sandbox", "--name", "job"], options, &["--", "sh", "-ec", script]].concat())
    }

    /// Starts git-pcc directly, in a process group of its own. Its output goes to the files
    /// `stdout` and `stderr` in the scratch folder, which [`Self::wait`] reads.
    pub fn spawn(&self, args: &[&str]) -> Child {
        let file = |name| File::create(self.root.join(name)).unwrap();
        self.command("git-pcc")
            .args(args)
            .process_group(0)
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .spawn()
            .unwrap()
    }

    /// Waits for a command that [`Self::spawn`] has started.
    pub fn wait(&self, mut child: Child) -> Finished {
        let code = child.wait().unwrap().code().unwrap_or(-1);
        let text = |name| fs::read_to_string(self.root.join(name)).unwrap();
        Finished { code, stdout: text("stdout"), stderr: text("stderr") }
    }

    /// Waits until the log of a session's run contains this text.
    #[track_caller]
    pub fn wait_for_log(&self, name: &str, text: &str) {
        eventually(&format!("{name} logs {text:?}"), || {
            self.pcc(&["sandbox", "logs", name]).stdout.contains(text)
        });
    }

    /// Starts a detached run `job`, and returns once it has run the script `before`. The run then
    /// waits for [`Self::release`], and runs `after`.
    pub fn start_paused(&self, options: &[&str], before: &str, after: &str) {
        let script =
            format!("{before}\necho paused\nuntil [ -e /tmp/go ]; do sleep 0.05; done\n{after}");
        self.sh(&[options, &["--detach"]].concat(), &script).exits(0);
        self.wait_for_log("job", "paused\n");
    }

    /// Lets the paused run `job` continue, waits for its end, and returns its report.
    pub fn release(&self) -> Value {
        // The status is not checked, since the sandbox may be gone before this command returns.
        self.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]);
        self.pcc(&["sandbox", "logs", "--follow", "job"]).exits(0);
        self.pcc(&["sandbox", "list", "--json"]).run()
    }

    /// Returns a shell command that never ends, and that [`Self::processes`] can find.
    pub fn endless(&self) -> String {
        format!("sh -c 'while :; do sleep 0.1; done' {}", self.root.display())
    }

    /// Returns the command lines of the processes whose arguments name this world's folder.
    pub fn processes(&self) -> Vec<String> {
        needs::provide("ps");
        let listing =
            Finished::of(Command::new("ps").args(["-axww", "-o", "args"])).exits(0).stdout;
        listing
            .lines()
            .filter(|line| line.contains(self.root.to_str().unwrap()))
            .map(str::to_owned)
            .collect()
    }

    /// Returns the ids of the containers that mount a path of this world.
    pub fn containers(&self) -> Vec<String> {
        let list = [
            "ps",
            "--all",
            "--no-trunc",
            "--filter=label=git-pcc.run",
            "--format={{.ID}} {{.Mounts}}",
        ];
        let listing =
            Finished::of(self.command("docker").current_dir("/").args(list)).exits(0).stdout;
        let ours = listing.lines().filter(|line| line.contains(self.root.to_str().unwrap()));
        ours.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    }

    /// Asserts that no run has left a container, a process or its folder behind.
    #[track_caller]
    pub fn assert_no_sandbox(&self) {
        if self.provider == "docker" {
            assert_eq!(self.containers(), [""; 0]);
        }
        eventually("no process is left", || self.processes().is_empty());
        assert_eq!(fs::read_dir(self.repo.join(".git/pcc/runs")).into_iter().flatten().count(), 0);
    }

    /// Asserts that there is no sandbox, and also no session, ref or record of a run.
    #[track_caller]
    pub fn assert_untouched(&self) {
        self.assert_no_sandbox();
        assert_eq!(self.git(&["for-each-ref", "refs/heads/pcc", "refs/pcc"]), "");
        assert_eq!(self.git(&["worktree", "list"]).lines().count(), 1);
        assert!(!self.worktree("").exists());
        assert_eq!(self.pcc(&["sandbox", "list", "--json"]).json()["runs"], serde_json::json!([]));
    }

    /// Returns whether any file under the home folder contains this text. It cannot see into git's
    /// compressed objects. The test fails if the search is incomplete, since that proves nothing.
    #[track_caller]
    pub fn has_on_disk(&self, text: &str) -> bool {
        // A background process may delete a file while grep walks, so a failed search is repeated.
        const ATTEMPTS: usize = 5;
        let mut errors = String::new();
        for _ in 0..ATTEMPTS {
            let grep =
                Finished::of(Command::new("grep").args(["-rqF", "--", text]).arg(&self.home));
            match grep.code {
                0 => return true,
                1 => return false,
                _ => errors = grep.stderr,
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("grep cannot search the home folder: {errors}");
    }
}

impl Drop for World {
    /// Kills unfinished runs, since a test that failed halfway must not leave sandboxes running.
    fn drop(&mut self) {
        for run in fs::read_dir(self.repo.join(".git/pcc/runs")).into_iter().flatten().flatten() {
            self.pcc(&["sandbox".into(), "kill".into(), run.file_name()]);
        }
    }
}

#[test]
#[should_panic(expected = "grep cannot search the home folder")]
fn a_failed_search_does_not_count_as_not_found() {
    let world = World::empty();
    world.write("file", "present");
    assert!(world.has_on_disk("present") && !world.has_on_disk("absent"));

    fs::remove_dir_all(&world.home).unwrap();
    world.has_on_disk("absent");
}
