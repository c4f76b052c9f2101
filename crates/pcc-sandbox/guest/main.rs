//! The guest: the one git-pcc program inside a sandbox. It runs commands, moves files and carries
//! connections for the host, all over one pair of pipes.
//!
//! It holds no credential and makes no decision: the host trusts nothing that it sends.

mod attach;
mod backlog;
mod call;
mod files;
mod hold;
mod job;
mod keeper;
mod link;
mod listen;
mod os;
mod place;
mod pool;
mod programs;
mod usage;
#[allow(dead_code, reason = "the host uses the other half")]
mod wire;

use std::io::{self, BufReader};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use link::{Link, Stream};
use programs::Programs;
use wire::{Fields, Header, Kind, Request, TerminalSize};

fn main() -> ExitCode {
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
        ["call", port, service] => call::call(port, service),
        ["connect", port, host, to] => call::connect(port, host, to),
        ["attach", token, ..] => attach::attach(token, &args[2..]),
        ["keep", socket, patience, memory] => {
            keeper::keep(socket, number(patience)?, number(memory)?)
        }
        ["probe", ..] => call::probe(args.get(1)),
        ["greet"] => io::Write::write_all(&mut io::stdout(), wire::GREETING),
        ["reset"] => place::reset(),
        ["usage"] => usage::report(),
        ["job", "start", ..] => job::start(&args[2..]),
        ["job", "run", seconds, memory] => job::run(number(seconds)?, number(memory)?),
        ["job", "follow"] => job::follow(),
        ["job", "runs"] => job::is_running().then_some(()).ok_or(io::ErrorKind::NotFound.into()),
        ["pool", "hold", idle] => pool::hold(Duration::from_secs(number(idle)?)),
        ["pool", "admit", id, seconds, most] => {
            pool::admit(id, number(seconds)?, number(most)? as usize)
        }
        ["pool", "evict", id] => pool::evict(id),
        ["pool", "list"] => pool::list(),
        _ => Err(io::Error::other("this program is for git-pcc's own use")),
    }
}

fn serve() -> io::Result<()> {
    let link = Link::on_stdout()?;
    let programs = Programs::start();
    link.send(Kind::Hello, 0, wire::GREETING)?;
    let result = dispatch(&link, &programs);
    // The host is gone, perhaps killed. Nothing may go on working without it.
    programs.sweep();
    result
}

fn dispatch(link: &Arc<Link>, programs: &Arc<Programs>) -> io::Result<()> {
    let mut input = BufReader::with_capacity(wire::MAX_PAYLOAD, io::stdin().lock());
    let malformed = || io::Error::other("malformed frame");
    loop {
        let (Header { kind, stream, .. }, payload) = match link::read_frame(&mut input) {
            Err(error) if error.kind() != io::ErrorKind::Other => return Ok(()),
            frame => frame?,
        };
        let number = Fields(&payload).number().unwrap_or(0);
        match kind {
            Kind::Open => {
                let request = Request::decode(&payload).ok_or_else(malformed)?;
                start(request, link.register(stream), link, programs);
            }
            Kind::Signal => programs.signal(stream, number as i32),
            Kind::Resize => programs.resize(stream, TerminalSize::unpack(number)),
            Kind::Close => {
                programs.signal(stream, os::SIGKILL);
                link.close(stream);
            }
            Kind::Data => link.update(stream, |state| state.inbox.extend(payload)),
            Kind::Eof => link.update(stream, |state| state.eof = true),
            Kind::Credit => link.update(stream, |state| state.credit += number as usize),
            Kind::Hello | Kind::Connect | Kind::Done => return Err(malformed()),
        }
    }
}

fn start(request: Request, stream: Arc<Stream>, link: &Arc<Link>, programs: &Arc<Programs>) {
    match request {
        Request::Exec(program) => {
            programs.run(&program, stream.clone(), link.register(stream.id + 2));
        }
        Request::Read(path) => in_background(&stream, move |to| files::read(&path, to)),
        Request::Write(path) => in_background(&stream, move |from| files::write(&path, from)),
        Request::Walk(path, depth) => {
            in_background(&stream, move |to| files::walk(&path, depth, to))
        }
        Request::Listen(port) => stream.finish(listen::listen(port, link).map(u32::from)),
        Request::ListenAt(path, port) => {
            stream.finish(listen::listen_at(&path, port, link).map(|()| 0))
        }
        Request::Sweep => {
            programs.sweep();
            stream.finish(Ok(0));
        }
    }
}

fn in_background(
    stream: &Arc<Stream>,
    job: impl FnOnce(&Stream) -> io::Result<()> + Send + 'static,
) {
    let own = stream.clone();
    if let Err(error) = thread::Builder::new().spawn(move || own.finish(job(&own).map(|()| 0))) {
        stream.finish(Err(error));
    }
}
