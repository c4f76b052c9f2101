//! Real repositories in temporary folders, with a cleared environment and a count of the git processes that start.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;
use std::time::Duration;
use std::{env, fs};

use pcc_core::Oid;
use pcc_core::process::find_program;
use pcc_git::{Checkout, Repo};
use tempfile::TempDir;

/// The file, at the top of a fixture, in which each git process under it notes its arguments.
const CALL_LOG: &str = "git-calls";

/// A repository in the folder `repo` of a temporary folder.
pub struct Fixture {
    dir: TempDir,
}

impl Fixture {
    /// Creates a repository without commits. The options are for `git init`.
    pub fn new(init_options: &str) -> Self {
        isolate_this_process();
        let fixture = Self { dir: tempfile::tempdir().unwrap() };
        fs::write(fixture.dir.path().join(CALL_LOG), "").unwrap();
        fs::create_dir(fixture.root()).unwrap();
        fixture.shell(&format!("git init -q -b main {init_options}"));
        fixture
    }

    /// Creates a repository with one commit, which has the files `a`, `dir/b` and `dir/c`.
    pub fn with_files() -> Self {
        let fixture = Self::new("");
        fixture.shell("mkdir dir; for f in a dir/b dir/c; do echo $f > $f; done");
        fixture.shell("git add .; git commit -qm Files");
        fixture
    }

    /// Moves the repository to the folder `origin`, and puts a clone of it in its place.
    pub fn into_clone(self, clone_options: &str) -> Self {
        self.shell("git config uploadpack.allowFilter true");
        self.shell(&format!(
            "cd ..; mv repo origin; git clone -q {clone_options} file://$PWD/origin repo"
        ));
        self
    }

    pub fn root(&self) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join("repo")
    }

    pub fn open(&self) -> Repo {
        Repo::open(&self.root().join(".git")).unwrap().for_worktree(false)
    }

    pub fn main_checkout(&self) -> Checkout {
        self.open().checkouts().unwrap().remove(0)
    }

    /// Runs a script in the repository, and returns its output without the last newline.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.shell_with_input(script, b"")
    }

    #[track_caller]
    pub fn shell_with_input(&self, script: &str, input: &[u8]) -> String {
        let mut shell = Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        shell.stdin.take().unwrap().write_all(input).unwrap();
        let output = shell.wait_with_output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()
    }

    /// Runs a script that prints an object id on each line.
    #[track_caller]
    pub fn ids(&self, script: &str) -> Vec<Oid> {
        self.shell(script).lines().map(|line| Oid::parse(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn id(&self, revision: &str) -> Oid {
        self.ids(&format!("git rev-parse '{revision}'")).remove(0)
    }

    /// Runs some steps, and returns their result with the arguments of each git process that they started.
    pub fn watching_git<T>(&self, steps: impl FnOnce() -> T) -> (T, Vec<String>) {
        let log = self.dir.path().join(CALL_LOG);
        fs::write(&log, "").unwrap();
        let result = steps();
        (result, fs::read_to_string(log).unwrap().lines().map(str::to_owned).collect())
    }

    /// Runs some steps, and fails if they start git.
    #[track_caller]
    pub fn without_git<T>(&self, steps: impl FnOnce() -> T) -> T {
        let (result, calls) = self.watching_git(steps);
        assert_eq!(calls, [""; 0]);
        result
    }

    /// Makes the index newer than every file, so that times and sizes leave no file in doubt.
    pub fn refresh_index(&self) {
        std::thread::sleep(Duration::from_millis(20));
        self.shell("git update-index -q --refresh --force-write-index");
    }
}

/// Gives this process, and so the crate's own git commands, a scratch home and a `git` that logs its calls.
fn isolate_this_process() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
        fs::write(home.join(".gitconfig"), "[user]\nname = Tester\nemail = tester@example.com\n")
            .unwrap();
        let log_and_run = format!(
            r#"dir=$PWD
            while [ -n "$dir" ] && [ ! -f "$dir/{CALL_LOG}" ]; do dir=${{dir%/*}}; done
            [ -z "$dir" ] || printf '%s\n' "$*" >> "$dir/{CALL_LOG}"
            exec '{}' "$@""#,
            find_program("git").unwrap().display()
        );
        write_script(&home.join("bin/git"), &log_and_run);
        let path = format!("{}/bin:{}", home.display(), env::var("PATH").unwrap());

        // SAFETY: every test waits here before it does anything else.
        unsafe {
            for (name, _) in env::vars_os().filter(|(name, _)| name != "TMPDIR") {
                env::remove_var(name);
            }
            env::set_var("HOME", home);
            env::set_var("PATH", path);
            env::set_var("GIT_CONFIG_NOSYSTEM", "1");
        }
    });
}

fn write_script(file: &Path, script: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}
