//! A repository with a stopped clock, in a process whose environment has been cleared.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use jiff::Timestamp;
use pcc_core::error::Result;
use pcc_core::{Clock, SessionName};
use pcc_repo::project::Project;
use pcc_repo::session::{create, remove};
use pcc_repo::state::sessions::Sessions;
use pcc_repo::undo;
use pcc_run::{EventSink, RunOptions, Task};
use pcc_workflow::land;

/// Names the scratch folder in the process that runs a scenario.
const SCRATCH_VARIABLE: &str = "PCC_SCENARIO_FOLDER";

pub struct Fixture {
    /// The main checkout, which is on `main` and has `README.md`.
    pub root: PathBuf,
    pub clock: Clock,
}

/// Runs a test's body in a new process, since the libraries read the user's home folder and variables.
pub fn scenario(body: impl FnOnce(&Fixture)) {
    if let Some(scratch) = env::var_os(SCRATCH_VARIABLE) {
        return body(&Fixture::create(Path::new(&scratch)));
    }
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().canonicalize().unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap())
        .env("HOME", &home)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env(SCRATCH_VARIABLE, &home)
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

/// Runs git in a folder, and returns its output without the last line break.
pub fn git(dir: &Path, args: &[&str]) -> String {
    let output = Command::new("git").current_dir(dir).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

pub fn commit(dir: &Path, file: &str, text: &str) {
    fs::write(dir.join(file), text).unwrap();
    git(dir, &["add", file]);
    git(dir, &["commit", "--message", &format!("Change {file}")]);
}

pub fn read(dir: &Path, file: &str) -> String {
    fs::read_to_string(dir.join(file)).unwrap()
}

impl Fixture {
    fn create(scratch: &Path) -> Self {
        git(scratch, &["config", "--global", "user.name", "Test"]);
        git(scratch, &["config", "--global", "user.email", "test@example.com"]);
        git(scratch, &["init", "--initial-branch=main", "project"]);
        let root = scratch.join("project");
        commit(&root, "README.md", "first\n");
        // A session that is dated in the future would count as a sign that the system's clock was set back.
        let start = Timestamp::now() - jiff::SignedDuration::from_hours(48);
        Self { root, clock: Clock::stopped_at(start) }
    }

    /// Opens the repository afresh, as each command does.
    pub fn project(&self) -> Project {
        let mut project = Project::open(&self.root).unwrap();
        project.state = project.state.with_clock(self.clock.clone());
        project
    }

    /// Creates a session on `main` or on another base, and returns its worktree.
    pub fn session_on(&self, name: &str, base: Option<&str>) -> PathBuf {
        let name = SessionName::parse(name).unwrap();
        create::new(&self.project(), name, base, &drop).unwrap().path
    }

    /// Creates a session with one commit, and returns its worktree.
    pub fn session_with(&self, name: &str, file: &str, text: &str) -> PathBuf {
        let worktree = self.session_on(name, None);
        commit(&worktree, file, text);
        worktree
    }

    pub fn has_session(&self, name: &str) -> bool {
        Sessions::load(&self.project()).unwrap().named(&SessionName::parse(name).unwrap()).is_some()
    }

    pub fn tip(&self, branch: &str) -> String {
        git(&self.root, &["rev-parse", branch])
    }

    /// Lands the named sessions or, without names, all of them.
    pub fn land(&self, names: &[&str]) -> land::Report {
        let request = land::Request {
            names: names.iter().map(ToString::to_string).collect(),
            all: names.is_empty(),
            ..Default::default()
        };
        let options =
            land::driver::Options::new(pcc_run::Request::new(Task::Nothing, RunOptions::default()));
        let events = EventSink::new(|_| {});
        pcc_run::block_on(land::driver::land(&self.project(), &request, &options, &events)).unwrap()
    }

    pub fn remove(&self, name: &str, force: bool) -> remove::Report {
        let request = remove::Request { names: &[name.to_owned()], force, dry_run: false };
        remove::remove_sessions(&self.project(), &request).unwrap()
    }

    pub fn undo(&self) -> Result<undo::Report> {
        undo::undo(
            &self.project(),
            &undo::Request { number: None, keeps_later_work: true, dry_run: false },
        )
    }
}
