//! Runs programs for the host, reports their ends, and kills what they leave behind.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::channel::{Stream, copy_unbuffered};
use crate::os;
use crate::wire::{Program, TerminalSize};

struct Running {
    stream: Arc<Stream>,
    terminal: Option<File>,
}

/// The programs that one channel has started and that have not ended.
#[derive(Default)]
pub struct Programs {
    by_pid: Mutex<HashMap<i32, Running>>,
    started: Condvar,
}

impl Programs {
    /// Creates the table, and starts the thread that reaps the programs and reports their status.
    pub fn start() -> Arc<Self> {
        os::adopt_orphans();
        os::forbid_core_dumps();
        let programs = Arc::new(Self::default());
        let reaper = programs.clone();
        thread::spawn(move || reaper.reap());
        programs
    }

    fn reap(&self) {
        loop {
            let has_children = os::wait_for_an_exit();
            // `Command::spawn` reaps a child that fails to start, so reap only under its lock.
            let mut by_pid = self.by_pid.lock().unwrap();
            while let Some((pid, status)) = os::reap_one() {
                if let Some(running) = by_pid.remove(&pid) {
                    running.stream.report(status, "");
                }
            }
            if !has_children && by_pid.is_empty() {
                drop(self.started.wait(by_pid));
            }
        }
    }

    /// Starts a program. If it cannot start, the host gets the status that a shell would give.
    pub fn run(&self, program: &Program, stream: Arc<Stream>, stderr: Arc<Stream>) {
        if let Err(error) = self.spawn(program, &stream, &stderr) {
            self.signal(stream.id, os::SIGKILL);
            stream.send_all(io::empty());
            stderr.send_all(io::empty());
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            stream.report(status, &error.to_string());
        }
    }

    fn spawn(
        &self,
        program: &Program,
        stream: &Arc<Stream>,
        stderr: &Arc<Stream>,
    ) -> io::Result<()> {
        let (name, args) = program.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(name);
        command.args(args).envs(program.env.iter().cloned());
        if !program.cwd.as_os_str().is_empty() {
            command.current_dir(&program.cwd);
        }
        let terminal = match program.terminal {
            Some(size) => Some(os::attach_terminal(&mut command, size)?),
            None => {
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                command.process_group(0);
                None
            }
        };
        let clone_terminal = || terminal.as_ref().map(File::try_clone).transpose();
        let terminal_input = clone_terminal()?;
        let terminal_output = clone_terminal()?;

        let mut by_pid = self.by_pid.lock().unwrap();
        let mut child = command.spawn()?;
        by_pid.insert(child.id() as i32, Running { stream: stream.clone(), terminal });
        drop(by_pid);
        self.started.notify_one();
        os::prefer_for_oom_kill(child.id());

        if let Some(input) = terminal_input.or(child.stdin.take().map(into_file)) {
            let stream = stream.clone();
            thread::Builder::new().spawn(move || copy_unbuffered(&*stream, input))?;
        }
        let output = terminal_output.or(child.stdout.take().map(into_file));
        for (source, stream) in [(output, stream), (child.stderr.take().map(into_file), stderr)] {
            let stream = stream.clone();
            match source {
                Some(source) => {
                    thread::Builder::new().spawn(move || stream.send_all(source))?;
                }
                None => stream.send_all(io::empty()),
            }
        }
        Ok(())
    }

    fn with_running(&self, stream: u32, action: impl FnOnce(i32, &Running)) {
        let by_pid = self.by_pid.lock().unwrap();
        if let Some((pid, running)) = by_pid.iter().find(|(_, running)| running.stream.id == stream)
        {
            action(*pid, running);
        }
    }

    /// Signals the program's whole group, as a terminal would.
    pub fn signal(&self, stream: u32, signal: i32) {
        self.with_running(stream, |pid, _| os::signal(-pid, signal));
    }

    pub fn resize(&self, stream: u32, size: TerminalSize) {
        self.with_running(stream, |_, running| {
            if let Some(terminal) = &running.terminal {
                os::resize(terminal, size);
            }
        });
    }

    /// Kills every descendant of the guest. It goes by ancestry, because an agent's shell commands leave its
    /// process group and session.
    pub fn kill_all(&self) {
        os::kill_all(os::descendants);
    }
}

fn into_file(pipe: impl Into<OwnedFd>) -> File {
    pipe.into().into()
}
