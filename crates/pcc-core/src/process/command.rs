//! Builds the command line and the environment of a program, starts it, and collects its output.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use super::{LockedMarker, assert_may_block, find_program, foreground, search_path};
use crate::error::{Context, Error, OrLog, Result};

/// How many bytes at the start of a program's stderr are kept.
const MAX_STDERR: u64 = 16 * 1024;

/// A program that is about to be run.
pub struct Process {
    command: Command,
    input: Option<Vec<u8>>,
    /// Where stdout goes, if it is not to be collected.
    stdout: Option<Stdio>,
    max_output: u64,
    /// Whether the program gets a process group of its own, which Ctrl-C does not reach.
    has_own_group: bool,
    /// Whether a program in a group of its own starts with SIGINT blocked.
    blocks_interrupts: bool,
    /// The folder in which a [`LockedMarker`] is kept while the program runs.
    marker_dir: Option<PathBuf>,
}

/// How a program ended, and what it printed.
pub struct Output {
    /// The exit code, or `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// Whether the program was killed for exceeding its output limit.
    pub overflowed: bool,
}

impl Output {
    pub fn success(&self) -> bool {
        self.code == Some(0) && !self.overflowed
    }
}

impl Process {
    /// Prepares a program that runs in the background: with no stdin, in its own process group, and with only the
    /// absolute folders on its PATH.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        // With a bare name and a changed PATH, the standard library would fork, which is much slower.
        let bare_name = program.as_ref().to_str().filter(|name| !name.contains('/'));
        let mut process = match bare_name.and_then(find_program) {
            Some(path) => Self::interactive(path),
            None => Self::interactive(program),
        };

        process.has_own_group = true;
        process.command.stdin(Stdio::null());
        if env::var_os("PATH").is_some()
            && let Ok(path) = env::join_paths(search_path())
        {
            process.command.env("PATH", path);
        }
        process
    }

    /// Prepares one of the user's own programs, which gets the terminal and PATH as they are.
    pub fn interactive(program: impl AsRef<OsStr>) -> Self {
        Self {
            command: Command::new(program),
            input: None,
            stdout: None,
            max_output: u64::MAX,
            has_own_group: false,
            blocks_interrupts: false,
            marker_dir: None,
        }
    }

    /// Prepares a command line from the user's settings, which `sh` runs.
    pub fn shell_line(line: &str) -> Self {
        Self::interactive("/bin/sh").arg("-c").arg(line)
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

    /// Gives the program these variables and no others.
    pub fn only_env(mut self, env: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        self.command.env_clear().envs(env);
        self
    }

    pub fn current_dir(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    /// Sets the bytes that [`Self::output`] gives the program on stdin.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    /// Makes [`Self::output`] keep a [`LockedMarker`] in `dir`, which stays if git-pcc or the program is killed. The
    /// marker is the program's stdin, and so is locked for as long as either lives.
    pub fn with_marker_in(mut self, dir: PathBuf) -> Self {
        self.marker_dir = Some(dir);
        self
    }

    /// Makes [`Self::output`] send stdout to `sink`, instead of collecting it.
    pub fn stdout(mut self, sink: impl Into<Stdio>) -> Self {
        self.stdout = Some(sink.into());
        self
    }

    /// Makes [`Self::output`] kill the program if it prints more than this on stdout.
    pub fn max_output(mut self, bytes: u64) -> Self {
        self.max_output = bytes;
        self
    }

    /// Lets the process use the terminal. Others get a group of their own, so that Ctrl-C cannot stop
    /// them halfway through saving work.
    pub fn in_foreground(mut self) -> Self {
        self.has_own_group = false;
        self
    }

    /// Starts a background program with SIGINT blocked, which its children inherit. This is for one that is started
    /// often and is never interrupted, since it saves [`Self::spawn`] from copying this process.
    pub fn with_interrupts_blocked(mut self) -> Self {
        self.blocks_interrupts = true;
        self
    }

    /// Makes the program start a session of its own, which outlives the terminal.
    pub fn detached(mut self) -> Self {
        // SAFETY: `setsid` is safe between fork and exec.
        unsafe { self.command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        self.in_foreground()
    }

    pub fn spawn(mut self, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> Result<Child> {
        let program = self.command.get_program().to_owned();
        tracing::debug!(?program, args = ?self.command.get_args().collect::<Vec<_>>(), "spawn");
        self.command.stdout(stdout).stderr(stderr);
        let spawned =
            if self.has_own_group { self.spawn_in_own_group() } else { self.command.spawn() };
        spawned.map_err(|error| cannot_run(&program, &error))
    }

    /// Ctrl-C can reach a child before it has left our group. That kills it, unless it has the signal blocked, or was
    /// forked and so still has our handler. A fork takes longer the more memory this process has.
    fn spawn_in_own_group(&mut self) -> io::Result<Child> {
        self.command.process_group(0);
        if self.blocks_interrupts {
            return foreground::with_blocked(libc::SIGINT, || self.command.spawn());
        }
        if foreground::is_caught(libc::SIGINT) {
            // SAFETY: the hook does nothing. Any hook makes the standard library fork.
            unsafe { self.command.pre_exec(|| Ok(())) };
        }
        self.command.spawn()
    }

    /// Replaces this process with the program, and so returns only if that fails.
    pub fn exec(mut self) -> Error {
        let error = self.command.exec();
        cannot_run(self.command.get_program(), &error)
    }

    /// Runs the program to its end, with all that it prints going to our stderr.
    pub fn run_with_output_on_stderr(self) -> Result<std::process::ExitStatus> {
        self.spawn(io::stderr(), io::stderr())?.wait().context("cannot wait for a program")
    }

    /// Runs the program to its end, and collects what it prints.
    pub fn output(mut self) -> Result<Output> {
        assert_may_block();
        let input = self.input.as_deref().unwrap_or_default();
        // A full disk must not stop the very command that would make room.
        let marker = match &self.marker_dir {
            Some(dir) => LockedMarker::write(dir, input).or_trace("cannot write a marker"),
            None => None,
        };
        if let Some(marker) = &marker
            && let Ok(file) = marker.file.try_clone()
        {
            self.command.stdin(file);
        }

        let output = self.run_and_collect();
        let was_killed = output.as_ref().is_ok_and(|output| output.code.is_none());
        if let Some(marker) = marker
            && !was_killed
        {
            marker.remove();
        }
        output
    }

    fn run_and_collect(mut self) -> Result<Output> {
        let input = self.input.take();
        let limit = self.max_output;
        let stdout = self.stdout.take().unwrap_or_else(Stdio::piped);
        let mut child = self.spawn(stdout, Stdio::piped())?;
        let stdin = child.stdin.take();
        let stderr = child.stderr.take();
        thread::scope(|scope| {
            if let Some((mut stdin, input)) = stdin.zip(input) {
                // A process that stops reading says why in its status.
                scope.spawn(move || stdin.write_all(&input));
            }
            let stderr_reader = scope.spawn(|| stderr.map(read_stderr).unwrap_or_default());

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
                stderr: stderr_reader.join().unwrap_or_default(),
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
        _ => failure.with_hint_for(error),
    }
}

/// Returns the start of a program's stderr. The rest is read and dropped, so that the program never waits for room in
/// the pipe.
fn read_stderr(mut pipe: impl Read) -> String {
    let mut bytes = Vec::new();
    pipe.by_ref()
        .take(MAX_STDERR)
        .read_to_end(&mut bytes)
        .or_trace("cannot read a program's stderr");
    io::copy(&mut pipe, &mut io::sink()).or_trace("cannot read a program's stderr");
    String::from_utf8_lossy(&bytes).trim().to_owned()
}
