//! Runs one program with no host attached, and keeps its output and its ending in files until the host asks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::best_effort::BestEffort;
use crate::channel::{copy_unbuffered, read_frame};
use crate::wire::{self, Kind, Program, Request};
use crate::{folder, os, usage};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long an agent gets to report its cost after an interrupt.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// The most bytes that are kept of each output. The rest is dropped, so that it cannot fill the disk that the work
/// is on.
const MAX_OUTPUT: u64 = 256 << 20;
const OUTPUT_FILES: [&str; 2] = ["job/stdout", "job/stderr"];
/// The file that is locked for as long as the job runs.
const LOCK_FILE: &str = "job/lock";

/// Starts the job in the background, and returns once it is under way. Stdin has the program in an `Open` frame,
/// then its input in `Data` frames, and then `Eof`.
pub fn start(options: &[String]) -> io::Result<()> {
    fs::create_dir(folder::path("job"))?;
    let mut daemon = folder::background_command("job")
        .arg("run")
        .args(options)
        .stdout(Stdio::piped())
        .spawn()?;
    daemon.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])
}

/// Reads the program and its input from stdin.
fn read_request() -> io::Result<(Program, Vec<u8>)> {
    let mut stdin = io::stdin().lock();
    let mut input = Vec::new();
    let Some(Request::Exec(program)) = Request::decode(&read_frame(&mut stdin)?.1) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    loop {
        match read_frame(&mut stdin)? {
            (header, bytes) if header.kind == Kind::Data => input.extend(bytes),
            _ => return Ok((program, input)),
        }
    }
}

/// Runs the job, as the background process that [`start`] starts.
pub fn run(seconds: u64, memory: u64) -> io::Result<()> {
    let lock = File::create(folder::path(LOCK_FILE))?;
    lock.lock()?;
    let (program, input) = read_request()?;
    let [stdout, stderr] = OUTPUT_FILES.map(|name| File::create(folder::path(name)));
    let outputs = [stdout?, stderr?];
    let started = Instant::now();
    // This tells `start` that the job is under way.
    io::stdout().write_all(b"\n")?;

    os::adopt_orphans();
    os::forbid_core_dumps();
    usage::limit_memory(memory);
    let ending = run_program(&program, input, outputs, Duration::from_secs(seconds))
        .unwrap_or_else(|error| format!("unstarted {error}"));

    let text = format!("{} {ending}", started.elapsed().as_millis());
    // The work is on disk before the ending is, so that a machine that loses power cannot report more than it has.
    let flushed = os::flush_file_system(&lock);
    record_ending(&text).and(flushed)
}

fn record_ending(text: &str) -> io::Result<()> {
    let draft = folder::path("job/draft");
    let mut file = File::create(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, folder::path(wire::JOB_ENDING))?;
    File::open(folder::path("job"))?.sync_all()
}

/// Runs the program to its end, and returns how it ended, in the words of [`wire::JOB_ENDING`].
fn run_program(
    program: &Program,
    input: Vec<u8>,
    [stdout_file, stderr_file]: [File; 2],
    timeout: Duration,
) -> io::Result<String> {
    let (name, args) = program.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(name);
    command.args(args).envs(program.env.iter().cloned()).current_dir(&program.cwd).process_group(0);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    os::prefer_for_oom_kill(child.id());

    let mut threads = Vec::new();
    if let Some(mut stdin) = child.stdin.take() {
        threads.push(thread::spawn(move || stdin.write_all(&input)));
    }
    if let Some(stdout) = child.stdout.take() {
        threads.push(thread::spawn(move || record_output(stdout, stdout_file)));
    }
    if let Some(stderr) = child.stderr.take() {
        threads.push(thread::spawn(move || record_output(stderr, stderr_file)));
    }

    let ending = wait_or_interrupt(child.id() as i32, timeout);
    os::kill_and_reap_descendants();
    for thread in threads {
        thread.join().ignore_failure("the job has ended, whatever became of its streams");
    }
    Ok(ending)
}

/// Waits for the program to exit, and interrupts it if its time is up or the host asks for that.
fn wait_or_interrupt(pid: i32, timeout: Duration) -> String {
    let started = Instant::now();
    let reason = loop {
        thread::sleep(POLL_INTERVAL);
        if let Some(status) = reap_children(pid) {
            return format!("exited {status}");
        } else if started.elapsed() >= timeout {
            break "timeout";
        } else if folder::path(wire::JOB_STOP).exists() {
            break "stopped";
        }
    };

    os::signal(-pid, os::SIGINT);
    let interrupted = Instant::now();
    loop {
        thread::sleep(POLL_INTERVAL);
        if reap_children(pid).is_some() || interrupted.elapsed() > STOP_GRACE {
            return reason.to_owned();
        }
    }
}

/// Reaps every child that has ended, including adopted ones. Returns the status of `pid` if it is among them.
fn reap_children(pid: i32) -> Option<u32> {
    let mut found = None;
    while let Some((ended, status)) = os::reap_one() {
        if ended == pid {
            found = Some(status);
        }
    }
    found
}

/// Copies the start of an output to a file, and discards the rest so that the program never blocks.
fn record_output(mut output: impl Read, file: File) -> io::Result<()> {
    copy_unbuffered((&mut output).take(MAX_OUTPUT), file)
        .ignore_failure("the work matters more than its log");
    copy_unbuffered(output, io::sink())
}

pub fn is_running() -> bool {
    File::open(folder::path(LOCK_FILE)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// Copies both of the job's outputs from their start, until the job is over.
pub fn follow() -> io::Result<()> {
    let [stdout, stderr] = OUTPUT_FILES.map(|name| File::open(folder::path(name)));
    let stdout = stdout?;
    let stderr = stderr?;
    loop {
        let was_running = is_running();
        copy_unbuffered(&stdout, io::stdout()).and(copy_unbuffered(&stderr, io::stderr()))?;
        if !was_running {
            return Ok(());
        }
        thread::sleep(POLL_INTERVAL);
    }
}
