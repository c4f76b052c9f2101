//! Runs one program with no host attached, and keeps its output and its ending in files until the host asks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::link::{pour, read_frame};
use crate::wire::{self, Kind, Program, Request};
use crate::{os, place, usage};

const TICK: Duration = Duration::from_millis(100);
/// For an agent to report its cost after an interrupt.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// Of each output. The rest is dropped, so that it cannot fill the disk that the work is on.
const MAX_OUTPUT: u64 = 256 << 20;
const OUTPUTS: [&str; 2] = ["job/stdout", "job/stderr"];
const LOCK: &str = "job/lock";

/// Stdin has the program in an `Open` frame, its input in `Data` frames, and `Eof`.
pub fn start(options: &[String]) -> io::Result<()> {
    fs::create_dir(place::join("job"))?;
    let mut daemon =
        place::daemon("job").arg("run").args(options).stdout(Stdio::piped()).spawn()?;
    daemon.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])
}

fn read_order() -> io::Result<(Program, Vec<u8>)> {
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

pub fn run(seconds: u64, memory: u64) -> io::Result<()> {
    let lock = File::create(place::join(LOCK))?;
    lock.lock()?;
    let (program, input) = read_order()?;
    let [stdout, stderr] = OUTPUTS.map(|name| File::create(place::join(name)));
    let outputs = [stdout?, stderr?];
    let began = Instant::now();
    io::stdout().write_all(b"\n")?;
    os::adopt_orphans();
    os::forbid_core_dumps();
    usage::limit_memory(memory);
    let ending = oversee(&program, input, outputs, Duration::from_secs(seconds))
        .unwrap_or_else(|error| format!("unstarted {error}"));
    let text = format!("{} {ending}", began.elapsed().as_millis());
    // The work is on disk before the ending is, so that a machine that loses power cannot report more than it has.
    let flushed = os::flush_file_system(&lock);
    record_ending(&text).and(flushed)
}

fn record_ending(text: &str) -> io::Result<()> {
    let draft = place::join("job/draft");
    let mut file = File::create(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, place::join(wire::JOB_ENDING))?;
    File::open(place::join("job"))?.sync_all()
}

fn oversee(
    program: &Program,
    input: Vec<u8>,
    files: [File; 2],
    limit: Duration,
) -> io::Result<String> {
    let (name, args) = program.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(name);
    command.args(args).envs(program.env.iter().cloned()).current_dir(&program.cwd).process_group(0);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    os::offer_to_oom_killer(child.id());
    let pid = child.id() as i32;
    let began = Instant::now();
    let [stdout, stderr] = files;
    let feeder = child.stdin.take().map(|mut stdin| thread::spawn(move || stdin.write_all(&input)));
    let recorders = [record(child.stdout.take(), stdout), record(child.stderr.take(), stderr)];
    let mut stopped: Option<(&str, Instant)> = None;
    let ending = loop {
        thread::sleep(TICK);
        let status = std::iter::from_fn(os::reap_one).filter(|(ended, _)| *ended == pid).last();
        match (stopped, status) {
            (Some((why, at)), _) if status.is_some() || at.elapsed() > STOP_GRACE => {
                break why.to_owned();
            }
            (None, Some((_, status))) => break format!("exited {status}"),
            (None, None) if began.elapsed() >= limit || place::join(wire::JOB_STOP).exists() => {
                stopped = Some((
                    if began.elapsed() >= limit { "timeout" } else { "stopped" },
                    Instant::now(),
                ));
                os::signal(-pid, os::SIGINT);
            }
            _ => {}
        }
    };
    os::kill_and_reap_descendants();
    recorders.into_iter().chain([feeder]).flatten().for_each(|thread| drop(thread.join()));
    Ok(ending)
}

fn record(
    source: Option<impl Read + Send + 'static>,
    file: File,
) -> Option<thread::JoinHandle<io::Result<()>>> {
    let mut source = source?;
    Some(thread::spawn(move || {
        let _ = pour((&mut source).take(MAX_OUTPUT), file);
        pour(source, io::sink())
    }))
}

pub fn is_running() -> bool {
    File::open(place::join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// Passes on both outputs from their start, until the job is over.
pub fn follow() -> io::Result<()> {
    let [stdout, stderr] = OUTPUTS.map(|name| File::open(place::join(name)));
    let stdout = stdout?;
    let stderr = stderr?;
    loop {
        let was_running = is_running();
        pour(&stdout, io::stdout()).and(pour(&stderr, io::stderr()))?;
        if !was_running {
            return Ok(());
        }
        thread::sleep(TICK);
    }
}
