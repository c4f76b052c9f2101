//! The only place that starts host processes: always from argument lists. Only a command that the
//! user wrote as a shell line goes through a shell.

pub mod bounded;
mod foreground;
mod identity;
mod note;
mod platform;
mod runtime;
mod web;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use foreground::is_ignored;
pub use identity::{ProcessId, running};
pub use note::{LockedMarker, MarkerInfo};
pub use platform::{NOTIFIER, files_open_for_writing};
pub use runtime::{assert_may_block, block_on, blocking, on_its_own_thread, without_blocking};
pub use web::{http_client, is_loopback};

use crate::error::{Context, Error, Result};

const MAX_STDERR: u64 = 16 * 1024;

pub struct Process {
    command: Command,
    input: Option<Vec<u8>>,
    output: Option<Stdio>,
    max_output: u64,
    own_group: bool,
    notes: Option<PathBuf>,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// The process was killed for passing its output limit.
    pub overflowed: bool,
}

impl Output {
    pub fn success(&self) -> bool {
        self.code == Some(0) && !self.overflowed
    }
}

impl Process {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        // With a bare name and a changed PATH, the standard library would fork, which is much slower.
        let found =
            program.as_ref().to_str().filter(|name| !name.contains('/')).and_then(find_program);
        let mut command = Command::new(found.as_deref().map_or(program.as_ref(), Path::as_os_str));
        command.stdin(Stdio::null());
        command.envs(
            env::var_os("PATH").and(env::join_paths(search_path()).ok()).map(|path| ("PATH", path)),
        );
        Self {
            command,
            input: None,
            output: None,
            max_output: u64::MAX,
            own_group: true,
            notes: None,
        }
    }

    /// One of the user's own programs, with the terminal and PATH as they are.
    pub fn attended(program: impl AsRef<OsStr>) -> Self {
        Self {
            command: Command::new(program),
            input: None,
            output: None,
            max_output: u64::MAX,
            own_group: false,
            notes: None,
        }
    }

    /// A command line from the user's settings.
    pub fn shell_line(line: &str) -> Self {
        Self::attended("/bin/sh").arg("-c").arg(line)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn envs(mut self, env: &[(&str, OsString)]) -> Self {
        self.command.envs(env.iter().cloned());
        self
    }

    pub fn without_env(mut self, names: &[&str]) -> Self {
        for name in names {
            self.command.env_remove(name);
        }
        self
    }

    pub fn only_env(mut self, env: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        self.command.env_clear().envs(env);
        self
    }

    pub fn current_dir(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    /// Has [`Self::output`] keep a [`LockedMarker`] there, which stays if this process or that one is killed. It is the
    /// program's stdin, and so is held for as long as either lives.
    pub fn noted_in(mut self, dir: PathBuf) -> Self {
        self.notes = Some(dir);
        self
    }

    /// Where [`Self::output`] sends stdout, instead of collecting it.
    pub fn stdout(mut self, sink: impl Into<Stdio>) -> Self {
        self.output = Some(sink.into());
        self
    }

    pub fn max_output(mut self, bytes: u64) -> Self {
        self.max_output = bytes;
        self
    }

    /// Lets the process use the terminal. Others get a group of their own, so that Ctrl-C cannot stop
    /// them halfway through saving work.
    pub fn in_foreground(mut self) -> Self {
        self.own_group = false;
        self
    }

    /// Starts a session of its own, which outlives the terminal.
    pub fn detached(mut self) -> Self {
        // SAFETY: `setsid` is safe between fork and exec.
        unsafe { self.command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        self.in_foreground()
    }

    pub fn spawn(mut self, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> Result<Child> {
        if self.own_group {
            self.command.process_group(0);
            // Ctrl-C can reach a child before it has left our group. That kills a spawned one, while a
            // forked one still has our handler. Any hook here makes the standard library fork.
            if foreground::is_caught(libc::SIGINT) {
                // SAFETY: the hook does nothing.
                unsafe { self.command.pre_exec(|| Ok(())) };
            }
        }
        let program = self.command.get_program().to_owned();
        tracing::debug!(?program, args = ?self.command.get_args().collect::<Vec<_>>(), "spawn");
        self.command
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .map_err(|error| cannot_run(&program, &error))
    }

    /// Becomes the program, and so returns only if it cannot.
    pub fn exec(mut self) -> Error {
        let error = self.command.exec();
        cannot_run(self.command.get_program(), &error)
    }

    /// Runs it with all that it prints on our stderr.
    pub fn aside(self) -> Result<std::process::ExitStatus> {
        self.spawn(io::stderr(), io::stderr())?.wait().context("cannot wait for a program")
    }

    pub fn output(mut self) -> Result<Output> {
        assert_may_block();
        let input = self.input.as_deref().unwrap_or_default();
        // A full disk must not stop the very command that would make room.
        let note = self.notes.as_ref().and_then(|dir| LockedMarker::write(dir, input).ok());
        if let Some(file) = note.as_ref().and_then(|note| note.file.try_clone().ok()) {
            self.command.stdin(file);
        }
        let output = self.collect();
        if let Some(note) = note.filter(|_| !output.as_ref().is_ok_and(|it| it.code.is_none())) {
            note.remove();
        }
        output
    }

    fn collect(mut self) -> Result<Output> {
        let input = self.input.take();
        let limit = self.max_output;
        let stdout = self.output.take().unwrap_or_else(Stdio::piped);
        let mut child = self.spawn(stdout, Stdio::piped())?;
        let stdin = child.stdin.take();
        let stderr = child.stderr.take();
        thread::scope(|scope| {
            if let Some((mut stdin, input)) = stdin.zip(input) {
                // A process that stops reading says why in its status.
                scope.spawn(move || stdin.write_all(&input));
            }
            let errors = scope.spawn(|| stderr.map(read_start).unwrap_or_default());
            let mut stdout = Vec::new();
            if let Some(pipe) = child.stdout.take() {
                pipe.take(limit.saturating_add(1)).read_to_end(&mut stdout)?;
            }
            let overflowed = stdout.len() as u64 > limit;
            if overflowed {
                child.kill()?;
            }
            let code = child.wait()?.code();
            io::Result::Ok(Output {
                code,
                stdout,
                stderr: errors.join().unwrap_or_default(),
                overflowed,
            })
        })
        .context("cannot read a program's output")
    }
}

fn cannot_run(program: &OsStr, error: &io::Error) -> Error {
    let failure = Error::environment(format!("cannot run {}: {error}", program.display()));
    match error.kind() {
        io::ErrorKind::NotFound => failure.hint("install it, or put its folder on PATH"),
        io::ErrorKind::PermissionDenied => failure.hint("make it executable, with `chmod +x`"),
        _ => failure.because_of(error),
    }
}

fn read_start(mut pipe: impl Read) -> String {
    let mut bytes = Vec::new();
    let _ = pipe.by_ref().take(MAX_STDERR).read_to_end(&mut bytes);
    let _ = io::copy(&mut pipe, &mut io::sink());
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

/// The absolute folders on PATH. A relative one could name a folder that an agent wrote.
pub fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|dir| dir.is_absolute())
        .collect()
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|dir| dir.join(name)).find(|path| is_executable(path))
}

/// A variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Lets this process open as many files as it may. The usual soft limit of 256 on macOS, or 1,024 on Linux, is too low
/// for many runs at once.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // macOS refuses more than 10,240 whatever the hard limit says. Programs that close every possible descriptor
    // inherit the limit too, so it is not raised without bound.
    for wanted in [65_536, 10_240] {
        let wanted = limit.maximum.map_or(wanted, |maximum| maximum.min(wanted));
        let is_enough = limit.current.is_none_or(|current| current >= wanted);
        if is_enough
            || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
        {
            return;
        }
    }
}

/// Does work that waits on processes or the disk on every core. The results are in the items' order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = std::sync::atomic::AtomicUsize::new(0);
    let take = || {
        let at = next.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        items.get(at).map(|item| (at, work(item)))
    };
    // One more than there are cores, to cover the time in which a process starts or ends.
    let threads = thread::available_parallelism().map_or(2, |cores| cores.get() + 1).min(16);
    let mut done: Vec<(usize, R)> = thread::scope(|scope| {
        let worker = |_| scope.spawn(|| std::iter::from_fn(take).collect::<Vec<_>>());
        let workers: Vec<_> = (0..threads.min(items.len())).map(worker).collect();
        let results = workers.into_iter().map(thread::ScopedJoinHandle::join);
        results.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Does two things at once, each of which waits on processes or the disk.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// For what other processes do. False if it is still not so when the time is up.
pub fn wait_until(patience: Duration, mut is_so: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    let mut pause = Duration::from_millis(1);
    while !is_so() {
        if began.elapsed() > patience {
            return false;
        }
        thread::sleep(pause);
        pause = (began.elapsed() / 10).clamp(pause, Duration::from_millis(20));
    }
    true
}

pub fn this_program() -> Result<PathBuf> {
    env::current_exe().context("cannot find git-pcc's own program")
}
