//! A generated repository, and commands that are timed in it with a cleared environment.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub struct Bench {
    scratch: tempfile::TempDir,
    pub repo: PathBuf,
}

impl Bench {
    pub fn new(files: usize, content: impl Fn(usize) -> Vec<u8>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let bench = Self { repo: scratch.path().join("repo"), scratch };
        for number in 0..files {
            let dir = bench.repo.join(format!("src/module{}", number / 20));
            fs::create_dir_all(&dir).unwrap();
            fs::write(dir.join(format!("file{number}.rs")), content(number)).unwrap();
        }
        fs::write(
            bench.scratch.path().join(".gitconfig"),
            "[user]\nname = Bench\nemail = bench@localhost\n",
        )
        .unwrap();
        for step in ["init -q -b main", "add .", "commit -qm Start", "gc -q"] {
            bench.time(&format!("git {step}"));
        }
        // Until a second has passed and the index is written again, git rereads every file.
        std::thread::sleep(Duration::from_secs(1));
        bench.time("git status --short");
        bench
    }

    /// A third have a commit, a third an untracked file, and a third nothing.
    #[allow(dead_code, reason = "not every benchmark has sessions")]
    pub fn add_sessions(&self, numbers: std::ops::Range<usize>) {
        for number in numbers.clone() {
            self.time(&format!("git pcc new s{number}"));
            let folder = format!("../repo.pcc/s{number}");
            if number % 3 < 2 {
                fs::write(self.repo.join(&folder).join("new.rs"), source(number)).unwrap();
            }
            if number % 3 == 0 {
                self.time(&format!("git -C {folder} add new.rs"));
                self.time(&format!("git -C {folder} commit -qm Work"));
            }
        }
        // As in worktrees that have been in use, so that no git has to read every file again.
        std::thread::sleep(Duration::from_secs(1));
        numbers.for_each(|it| _ = self.time(&format!("git -C ../repo.pcc/s{it} status --short")));
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        let built = Path::new(env!("CARGO_BIN_EXE_git-pcc")).parent().unwrap();
        let path = format!("{}:{}", built.display(), std::env::var("PATH").unwrap());
        command
            .args(words)
            .current_dir(&self.repo)
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.scratch.path());
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .envs(std::env::var("DOCKER_HOST").map(|host| ("DOCKER_HOST", host)));
        command
    }

    pub fn time(&self, line: &str) -> f64 {
        let start = Instant::now();
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        start.elapsed().as_secs_f64()
    }
}

pub fn source(number: usize) -> Vec<u8> {
    (0..100)
        .map(|line| format!("pub fn item_{number}_{line}() -> usize {{ {} }}\n", number * line))
        .collect::<String>()
        .into()
}

/// Returns the bytes that it printed, the seconds, and its peak memory in MB.
#[allow(dead_code, reason = "not every benchmark measures memory")]
pub fn watch(command: &mut Command) -> (u64, f64, f64) {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    let reader = std::thread::spawn(move || io::copy(&mut stdout, &mut io::sink()).unwrap());
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find(|line| line.starts_with("VmHWM"));
        peak = line.map_or(peak, |line| {
            line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
        });
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    (reader.join().unwrap(), start.elapsed().as_secs_f64(), peak)
}

/// 250 KB that do not compress.
#[allow(dead_code, reason = "not every benchmark has a large repository")]
pub fn noise(_: usize) -> Vec<u8> {
    let mut bytes = vec![0; 250_000];
    std::io::Read::read_exact(&mut fs::File::open("/dev/urandom").unwrap(), &mut bytes).unwrap();
    bytes
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Runs the parts that the command line names, or all of them.
pub fn run_parts(parts: &[(&str, fn())]) {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}

#[allow(dead_code, reason = "not every benchmark has a peer")]
/// The median milliseconds of each, taken in turns so that a busy moment costs them alike.
pub fn in_turns<const N: usize>(
    rounds: usize,
    mut time: impl FnMut(usize, usize) -> f64,
) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for round in 0..rounds {
        for which in (0..N).map(|place| (place + round) % N) {
            times[which].push(time(which, round) * 1000.0);
        }
    }
    times.map(median)
}
