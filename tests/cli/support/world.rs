//! A scratch home and repository, and commands that see nothing else of the machine's user.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{assert_has, eventually, needs};

/// The pinned Claude Code that `scripts/setup` installs. One on PATH is never used.
fn claude() -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools/claude");
    needs::from_setup("claude", || path.exists()).then_some(path)
}

fn which(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

pub struct World {
    _scratch: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub repo: PathBuf,
    pub provider: &'static str,
    env: Vec<(OsString, OsString)>,
    /// The user and group to run as.
    ids: Option<(u32, u32)>,
}

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&self.all(), part);
        self
    }

    /// One error, with its cause and a next step.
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

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.all()))
    }

    /// The first run of a `--json` result.
    #[track_caller]
    pub fn run(&self) -> Value {
        self.json()["runs"][0].clone()
    }
}

impl World {
    /// With no repository yet.
    pub fn empty() -> Self {
        let scratch = tempfile::Builder::new().prefix("pcc-test-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, repo, bin) = (root.join("home"), root.join("home/repo"), root.join("bin"));
        fs::create_dir_all(&repo).unwrap();
        fs::create_dir(&bin).unwrap();
        symlink(env!("CARGO_BIN_EXE_git-pcc"), bin.join("git-pcc")).unwrap();
        for program in
            ["git", "bwrap", "docker", "sed", "uname", "basename", "grep", "tr", "wc", "expr"]
        {
            which(program).inspect(|path| symlink(path, bin.join(program)).unwrap());
        }
        fs::write(home.join(".gitconfig"), "[user]\nname = Test User\nemail = user@example.com\n")
            .unwrap();
        let mut env = vec![("HOME".into(), home.clone().into()), ("PATH".into(), bin.into())];
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));
        // So that a run that hangs fails its test rather than the whole suite.
        env.push(("PCC_SANDBOX_TIMEOUT".into(), "3m".into()));
        env.extend(std::env::var_os("DOCKER_HOST").map(|host| ("DOCKER_HOST".into(), host)));
        Self { _scratch: scratch, root, home, repo, provider: "", env, ids: None }
    }

    /// With a repository of one commit on `main`.
    pub fn new() -> Self {
        let world = Self::empty();
        world.init(&[]);
        world
    }

    pub fn on(provider: &'static str) -> Option<Self> {
        needs::provider(provider).then(|| Self::new().using(provider))
    }

    pub fn using(mut self, provider: &'static str) -> Self {
        self.provider = provider;
        self.set("SANDBOX_PROVIDER", provider);
        // Whatever image this machine's owner may have built.
        self.set("PCC_DOCKER_IMAGE", if provider == "docker" { "host" } else { "" });
        self
    }

    /// Under root, hands the world to another user, for whom permissions count.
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
            self.ids = Some((4242, group));
        }
        self
    }

    pub fn init(&self, options: &[&str]) {
        self.git(&[&["init", "-q", "-b", "main"], options].concat());
        self.commit("README.md", "hello\n");
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.push((name.into(), value.as_ref().to_owned()));
    }

    /// Puts another build of git-pcc on PATH, in place of the one that Cargo built.
    pub fn use_program(&self, program: &Path) {
        let link = self.root.join("bin/git-pcc");
        fs::remove_file(&link).unwrap();
        symlink(program, link).unwrap();
    }

    pub fn install_claude(&self) -> Option<()> {
        claude().map(|path| symlink(path, self.root.join("bin/claude")).unwrap())
    }

    /// Puts more of the machine's programs on PATH.
    pub fn add_programs(&self, names: &[&str]) -> Option<()> {
        names.iter().try_for_each(|name| {
            if which(name).is_none() {
                needs::provide(name);
            }
            let path = which(name);
            needs::need(path.is_some(), name)
                .then(|| symlink(path.unwrap(), self.root.join("bin").join(name)).unwrap())
        })
    }

    /// One that `scripts/setup` has installed from PyPI.
    pub fn add_python_tool(&mut self, name: &str) -> Option<()> {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools/python");
        let program = dir.join("bin").join(name);
        self.set("PYTHONPATH", dir);
        needs::from_setup("hook-managers", || program.exists())
            .then(|| symlink(program, self.root.join("bin").join(name)).unwrap())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.clone()).current_dir(&self.repo).stdin(Stdio::null());
        if let Some((user, group)) = self.ids {
            command.uid(user).gid(group);
        }
        command
    }

    #[track_caller]
    pub fn git_in(&self, dir: &Path, args: &[&str]) -> String {
        Finished::of(self.command("git").current_dir(dir).args(args))
            .exits(0)
            .stdout
            .trim_end()
            .to_owned()
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.git_in(&self.repo, args)
    }

    #[track_caller]
    pub fn show(&self, object: &str) -> String {
        self.git(&["show", object])
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) {
        self.write(&path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.repo.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn commit(&self, path: &str, content: &str) {
        self.write(path, content);
        self.git(&["add", "--", path]);
        self.git(&["commit", "-qm", &format!("Write {path}")]);
    }

    pub fn worktree(&self, name: &str) -> PathBuf {
        self.repo.with_added_extension("pcc").join(name)
    }

    pub fn pcc(&self, args: &[impl AsRef<OsStr>]) -> Finished {
        Finished::of(self.command("git").arg("pcc").args(args))
    }

    /// Makes each task a shell script, for tests of what surrounds an agent.
    pub fn run_tasks_as_scripts(&self) {
        self.git(&["config", "pcc.agent.script.command", "sh -e"]);
        self.git(&["config", "pcc.agent.name", "script"]);
    }

    /// Runs a shell script in the session `job`.
    pub fn sh(&self, options: &[&str], script: &str) -> Finished {
        self.pcc(&[&["sandbox", "--name", "job"], options, &["--", "sh", "-ec", script]].concat())
    }

    /// Starts git-pcc itself in a process group of its own, with its output in files.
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

    pub fn wait(&self, mut child: Child) -> Finished {
        let code = child.wait().unwrap().code().unwrap_or(-1);
        let text = |name| fs::read_to_string(self.root.join(name)).unwrap();
        Finished { code, stdout: text("stdout"), stderr: text("stderr") }
    }

    #[track_caller]
    pub fn wait_for_log(&self, name: &str, text: &str) {
        eventually(&format!("{name} logs {text:?}"), || {
            self.pcc(&["sandbox", "logs", name]).stdout.contains(text)
        });
    }

    /// Starts `job` detached. It runs `before`, waits for [`Self::release`], and runs `after`.
    pub fn start_paused(&self, options: &[&str], before: &str, after: &str) {
        let script =
            format!("{before}\necho paused\nuntil [ -e /tmp/go ]; do sleep 0.05; done\n{after}");
        self.sh(&[options, &["--detach"]].concat(), &script).exits(0);
        self.wait_for_log("job", "paused\n");
    }

    /// Lets the paused `job` go on, and returns its report.
    pub fn release(&self) -> Value {
        // The sandbox may be gone before this has reported back.
        self.pcc(&["sandbox", "shell", "job", "--", "touch", "/tmp/go"]);
        self.pcc(&["sandbox", "logs", "--follow", "job"]).exits(0);
        self.pcc(&["sandbox", "list", "--json"]).run()
    }

    /// A command that never ends, and whose process [`Self::processes`] can tell from all others.
    pub fn endless(&self) -> String {
        format!("sh -c 'while :; do sleep 0.1; done' {}", self.root.display())
    }

    /// Those that have this world's folder among their arguments.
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

    /// The ids of containers that mount something of this world's.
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

    #[track_caller]
    pub fn assert_no_sandbox(&self) {
        if self.provider == "docker" {
            assert_eq!(self.containers(), [""; 0]);
        }
        eventually("no process is left", || self.processes().is_empty());
        assert_eq!(fs::read_dir(self.repo.join(".git/pcc/runs")).into_iter().flatten().count(), 0);
    }

    /// No sandbox, and no session, ref or record either.
    #[track_caller]
    pub fn assert_untouched(&self) {
        self.assert_no_sandbox();
        assert_eq!(self.git(&["for-each-ref", "refs/heads/pcc", "refs/pcc"]), "");
        assert_eq!(self.git(&["worktree", "list"]).lines().count(), 1);
        assert!(!self.worktree("").exists());
        assert_eq!(self.pcc(&["sandbox", "list", "--json"]).json()["runs"], serde_json::json!([]));
    }

    /// Whether any file of the world holds this text.
    pub fn has_on_disk(&self, text: &str) -> bool {
        Command::new("grep").args(["-rqF", "--", text]).arg(&self.home).status().unwrap().success()
    }
}

impl Drop for World {
    /// A test that failed halfway must not leave its sandboxes running.
    fn drop(&mut self) {
        for run in fs::read_dir(self.repo.join(".git/pcc/runs")).into_iter().flatten().flatten() {
            self.pcc(&["sandbox".into(), "kill".into(), run.file_name()]);
        }
    }
}
