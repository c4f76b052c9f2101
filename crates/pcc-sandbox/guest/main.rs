//! The guest: the one git-pcc program inside a sandbox. It runs commands, moves files and carries
//! connections for the host, all over one pair of pipes.
//!
//! It holds no credential and makes no decision: the host trusts nothing that it sends. It uses only `std`.
//!
//! A later git-pcc must be able to follow a run that an earlier guest started. So the commands in [`run`], the
//! frames in `wire` and the names of the files in a sandbox must not change.

mod attach;
mod backlog;
mod best_effort;
mod call;
mod channel;
mod daemon;
mod files;
mod folder;
mod hold;
mod job;
mod lfs;
mod listen;
mod loopback;
mod merge;
mod os;
mod pool;
mod programs;
mod sha256;
mod usage;
#[cfg(target_os = "linux")]
mod watch_opens;
#[allow(dead_code, reason = "the host uses the other half")]
mod wire;

use std::io::{self, BufReader};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use channel::{Channel, Stream};
use programs::Programs;
use wire::{Fields, Header, Kind, Request, TerminalSize};

fn main() -> ExitCode {
    // The merge driver is given a path and a commit's subject, which need not be UTF-8.
    if std::env::args_os().nth(1).is_some_and(|command| command == "merge") {
        return merge::run(&std::env::args_os().skip(2).collect::<Vec<_>>());
    }
    let args: Vec<String> = std::env::args().skip(1).collect();
    match run(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pcc-guest: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &[String]) -> io::Result<()> {
    let number = |text: &str| text.parse::<u64>().map_err(io::Error::other);
    match *args.iter().map(String::as_str).collect::<Vec<_>>() {
        ["serve"] => serve(),
        ["hold", ..] => hold::hold(&args[1..]),
        ["call", port, service] => call::call_service(port, service),
        ["connect", proxy_port, host, port] => call::connect_through_proxy(proxy_port, host, port),
        ["attach", channel_id, ..] => attach::attach(channel_id, &args[2..]),
        ["keep", socket, timeout_seconds, memory] => {
            daemon::run(socket, number(timeout_seconds)?, number(memory)?)
        }
        ["probe", ..] => call::probe(args.get(1)),
        ["forward", port] => loopback::forward(port),
        ["await", "port", port] => loopback::await_port(port),
        ["await", "postgres", port] => loopback::await_postgres(port),
        ["lfs-filter", store] => lfs::serve_filter(store.as_ref()),
        ["greet"] => io::Write::write_all(&mut io::stdout(), wire::GREETING),
        ["reset"] => folder::kill_started_processes(),
        ["usage"] => usage::print_usage(),
        #[cfg(target_os = "linux")]
        ["watch-opens"] => watch_opens::run(),
        ["job", "start", ..] => job::start(&args[2..]),
        ["job", "run", seconds, memory] => job::run(number(seconds)?, number(memory)?),
        ["job", "follow"] => job::follow(),
        ["job", "runs"] if job::is_running() => Ok(()),
        ["job", "runs"] => Err(io::ErrorKind::NotFound.into()),
        ["pool", "hold", idle] => pool::hold(Duration::from_secs(number(idle)?)),
        ["pool", "admit", id, seconds, capacity] => {
            pool::admit(id, number(seconds)?, number(capacity)? as usize)
        }
        ["pool", "evict", id] => pool::evict(id),
        ["pool", "list"] => pool::list(),
        _ => Err(io::Error::other("this program is for git-pcc's own use")),
    }
}

/// Serves one channel on stdin and stdout.
fn serve() -> io::Result<()> {
    let channel = Channel::on_stdout()?;
    let programs = Programs::start();
    channel.send(Kind::Hello, 0, wire::GREETING)?;
    let result = dispatch_frames(&channel, &programs);
    // The host is gone, perhaps killed. Nothing may go on working without it.
    programs.kill_all();
    result
}

/// Acts on the host's frames until the host has gone.
fn dispatch_frames(channel: &Arc<Channel>, programs: &Arc<Programs>) -> io::Result<()> {
    let mut input = BufReader::with_capacity(wire::MAX_PAYLOAD, io::stdin().lock());
    let malformed = || io::Error::other("malformed frame");
    loop {
        let (Header { kind, stream, .. }, payload) = match channel::read_frame(&mut input) {
            // A malformed frame has the kind `Other`. Any other failure means that the host has gone.
            Err(error) if error.kind() != io::ErrorKind::Other => return Ok(()),
            frame => frame?,
        };
        let number = Fields(&payload).number().unwrap_or(0);
        match kind {
            Kind::Open => {
                let request = Request::decode(&payload).ok_or_else(malformed)?;
                start_request(request, channel.register(stream), channel, programs);
            }
            Kind::Signal => programs.signal(stream, number as i32),
            Kind::Resize => programs.resize(stream, TerminalSize::unpack(number)),
            Kind::Close => {
                programs.signal(stream, os::SIGKILL);
                channel.close(stream);
            }
            Kind::Data => channel.update(stream, |state| state.inbox.extend(payload)),
            Kind::Eof => channel.update(stream, |state| state.eof = true),
            Kind::Credit => channel.update(stream, |state| state.credit += number as usize),
            Kind::Hello | Kind::Connect | Kind::Done => return Err(malformed()),
        }
    }
}

fn start_request(
    request: Request,
    stream: Arc<Stream>,
    channel: &Arc<Channel>,
    programs: &Arc<Programs>,
) {
    match request {
        Request::Exec(program) => {
            programs.run(&program, stream.clone(), channel.register(stream.id + 2));
        }
        Request::Read(path) => in_background(&stream, move |to| files::read(&path, to)),
        Request::Write(path) => in_background(&stream, move |from| files::write(&path, from)),
        Request::Walk(path, depth) => {
            in_background(&stream, move |to| files::walk(&path, depth, to))
        }
        Request::Listen(port) => stream.finish(listen::listen(port, channel).map(u32::from)),
        Request::ListenAt(path, port) => {
            stream.finish(listen::listen_at(&path, port, channel).map(|()| 0))
        }
        Request::Sweep => {
            programs.kill_all();
            stream.finish(Ok(0));
        }
    }
}

/// Runs a file request on a thread of its own, so that it does not hold up other streams.
fn in_background(
    stream: &Arc<Stream>,
    transfer: impl FnOnce(&Stream) -> io::Result<()> + Send + 'static,
) {
    let thread_stream = stream.clone();
    let work = move || thread_stream.finish(transfer(&thread_stream).map(|()| 0));
    if let Err(error) = thread::Builder::new().spawn(work) {
        stream.finish(Err(error));
    }
}
