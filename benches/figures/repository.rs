//! Generates a repository, and runs commands in it with a cleared environment.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::measure::timed;

/// How many files a repository of the usual size has.
pub const FILES: usize = 2_000;

const PLUGIN_HOOKS: &str = include_str!("../../hooks/claude/hooks/hooks.json");

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub files: usize,
    pub sessions: usize,
    pub commits: usize,
    /// Each event is a line for `stats` and a notification, and every tenth is a run too.
    pub events: usize,
}

pub struct Bench {
    home: tempfile::TempDir,
    pub repo: PathBuf,
    pub size: Size,
}

impl Bench {
    pub fn of_files(files: usize, content: fn(usize) -> Vec<u8>) -> Self {
        Self::new(Size { files, ..Size::default() }, content)
    }

    /// Creates a repository that has a history, stored events, and sessions.
    pub fn in_use(size: Size) -> Self {
        let bench = Self::new(size, source);
        for number in 0..size.sessions {
            bench.add_session(number);
        }
        bench.add_events();
        bench.refresh_indexes(size.sessions);
        bench
    }

    /// Makes the first sessions' indexes like those of worktrees in use, so that no git has to read every file again.
    pub fn refresh_indexes(&self, sessions: usize) {
        std::thread::sleep(Duration::from_secs(1));
        for number in 0..sessions {
            self.run(&format!("git -C ../repo.pcc/s{number} status"));
        }
    }

    /// Deletes what git-pcc has cached about merges, and about the uncommitted files of each worktree.
    pub fn delete_caches(&self) {
        let git_dir = self.repo.join(".git");
        let mut results = vec![fs::remove_dir_all(git_dir.join("pcc/cache"))];
        for worktree in git_dir.join("worktrees").read_dir().unwrap() {
            results.push(fs::remove_file(worktree.unwrap().path().join("pcc-dirty")));
        }
        for error in results.into_iter().filter_map(Result::err) {
            assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
        }
    }

    fn new(size: Size, content: fn(usize) -> Vec<u8>) -> Self {
        let home = tempfile::tempdir().unwrap();
        let bench = Self { repo: home.path().join("repo"), home, size };
        for number in 0..size.files {
            bench.write(&source_path(number), content(number));
        }
        bench.write("../.gitconfig", "[user]\nname = Bench\nemail = bench@localhost\n");
        bench.run("git init -q -b main");
        let commit = |number: usize| {
            format!(
                "commit refs/heads/main\ncommitter B <b@localhost> {} +0000\ndata 4\nWork\n\
                 M 644 inline {}\ndata 6\n{number:06}\n",
                1_600_000_000 + number,
                source_path(number % 100),
            )
        };
        let history = bench.input((0..size.commits).map(commit).collect::<String>());
        timed(bench.command("git fast-import --quiet").stdin(history));
        // With many files, the commit would start a gc of its own, and ours would be refused.
        for line in ["git add .", "git -c gc.auto=0 commit -qm Start", "git gc -q"] {
            bench.run(line);
        }
        // Until a second has passed and the index is written again, git rereads every file.
        std::thread::sleep(Duration::from_secs(1));
        bench.run("git status");
        bench
    }

    /// Adds a session that commits to three files of its own and to one that it shares with another session, and
    /// that has an uncommitted edit.
    fn add_session(&self, number: usize) {
        self.run(&format!("git pcc new s{number}"));
        let edit = |file: usize, line: usize| {
            let path = format!("../repo.pcc/s{number}/{}", source_path(file));
            let text = fs::read_to_string(self.repo.join(&path)).unwrap();
            let old = format!("_{line}() -> usize {{ ");
            self.write(&path, text.replace(&old, &format!("{old}{number} + ")));
        };
        let shared = self.size.files - 100;
        let own = self.size.files * 9 / 10 / self.size.sessions;
        for offset in 1..4 {
            edit(number * own + offset, 7);
        }
        // Every other pair changes one line, and so conflicts.
        edit(shared + number / 2, [50, 50, 20, 80][number % 4]);
        self.run(&format!("git -C ../repo.pcc/s{number} commit -qam Work"));
        edit(number * own + 4, 7);
    }

    /// Stores copies of what one real run and one real message have stored.
    fn add_events(&self) {
        self.run("git pcc sandbox --provider native --name old -- touch new");
        self.run("git pcc remove --force old");
        self.run("git pcc send s0 Hello");
        let Size { events, sessions, .. } = self.size;
        let numbers = |count: usize| {
            format!(
                "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
            )
        };
        let database = rusqlite::Connection::open(self.repo.join(".git/pcc/state.db")).unwrap();
        let copy = |count: usize, insert: &str| {
            assert_eq!(database.execute(&format!("{} {insert}", numbers(count)), []), Ok(count));
        };
        copy(
            events / 10,
            "INSERT INTO runs SELECT printf('%.*x', length(id), n), 'old' || n, started_ms,
                 json_set(report, '$.id', printf('%.*x', length(id), n), '$.name', 'old' || n)
             FROM numbers, (SELECT * FROM runs LIMIT 1)",
        );
        copy(
            events,
            &format!(
                "INSERT INTO news (worktree, key, kind, sender, text, at_ms, is_told)
                 SELECT 's' || (n % {sessions}), n, kind, sender, text, at_ms, 1
                 FROM numbers, (SELECT * FROM news LIMIT 1)"
            ),
        );
        let mut months = self.home.path().join(".local/state/git-pcc/usage").read_dir().unwrap();
        let month = months.next().unwrap().unwrap().path();
        let real = fs::read_to_string(&month).unwrap();
        let copies = real.split_inclusive('\n').rev().take(3).cycle().take(events);
        fs::write(month, copies.collect::<String>()).unwrap();
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    pub fn input(&self, content: String) -> File {
        self.write("../input", content);
        File::open(self.repo.join("../input")).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        let path = format!("{}:{}", binary_dir().display(), std::env::var("PATH").unwrap());
        command.args(words).current_dir(&self.repo).env_clear().env("PATH", path);
        command.env("HOME", self.home.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.envs(std::env::var("DOCKER_HOST").map(|host| ("DOCKER_HOST", host)));
        command
    }

    /// Runs Claude Code's hook for an event, with this process as the agent. Returns its time and its output.
    pub fn hook(&self, is_as_installed: bool, mut event: serde_json::Value) -> (f64, String) {
        let mut command = self.command(if is_as_installed { "sh -c" } else { "git-pcc-hook" });
        if is_as_installed {
            let plugin: serde_json::Value = serde_json::from_str(PLUGIN_HOOKS).unwrap();
            command.arg(plugin["hooks"]["PostToolUse"][0]["hooks"][0]["command"].as_str().unwrap());
        }
        event["session_id"] = "bench".into();
        event["cwd"] = self.repo.to_str().into();
        let pid = std::process::id().to_string();
        timed(command.env("CLAUDE_PID", pid).stdin(self.input(event.to_string())))
    }

    pub fn time(&self, line: &str) -> f64 {
        timed(&mut self.command(line)).0
    }

    pub fn output(&self, line: &str) -> String {
        timed(&mut self.command(line)).1
    }

    pub fn run(&self, line: &str) {
        self.time(line);
    }

    /// Waits until the last command's background work is over and its files are on the disk, so that the next
    /// command pays for neither.
    pub fn settle(&self) {
        let is_busy = |process: fs::DirEntry| {
            let link = |name| fs::read_link(process.path().join(name)).unwrap_or_default();
            link("cwd").starts_with(self.home.path()) && link("exe").ends_with("git-pcc")
        };
        while fs::read_dir("/proc").unwrap().flatten().any(is_busy) {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.run("sync");
    }
}

/// Returns the folder of the `git-pcc` that is measured, where git finds it by that name.
fn binary_dir() -> PathBuf {
    let Some(named) = std::env::var_os("PCC_BENCH_BINARY") else {
        return Path::new(env!("CARGO_BIN_EXE_git-pcc")).parent().unwrap().to_owned();
    };
    let binary = std::path::absolute(named).unwrap();
    assert!(
        binary.is_file() && binary.ends_with("git-pcc"),
        "PCC_BENCH_BINARY must be a file named git-pcc"
    );
    binary.parent().unwrap().to_owned()
}

/// Returns a number of sessions, scaled down by `PCC_BENCH_DIVISOR` for a quick trial.
pub fn scaled_sessions(count: usize) -> usize {
    let Ok(divisor) = std::env::var("PCC_BENCH_DIVISOR") else { return count };
    let divisor: NonZeroUsize =
        divisor.parse().expect("PCC_BENCH_DIVISOR must be a positive whole number");
    (count / divisor).max(2)
}

pub fn source_path(number: usize) -> String {
    format!("src/module{}/file{number}.rs", number / 20)
}

/// Returns about 4 KB of Rust code.
pub fn source(number: usize) -> Vec<u8> {
    let function =
        |line| format!("pub fn item_{number}_{line}() -> usize {{ {} }}\n", number * line);
    (0..100).map(function).collect::<String>().into()
}

/// Returns 250 KB that do not compress.
pub fn noise(_: usize) -> Vec<u8> {
    let mut bytes = vec![0; 250_000];
    File::open("/dev/urandom").and_then(|mut random| random.read_exact(&mut bytes)).unwrap();
    bytes
}
