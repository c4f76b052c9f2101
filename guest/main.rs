//! The guest: the one git-pcc program inside a sandbox. It runs commands, moves files and carries
//! connections for the host, all over one pair of pipes.
//!
//! It holds no credential and makes no decision: the host trusts nothing that it sends.

mod call;
mod files;
mod hold;
mod link;
mod listen;
mod os;
mod programs;
#[allow(dead_code, reason = "the host uses the other half")]
mod wire;

use std::io::{self, BufReader, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use link::{Link, Stream};
use programs::Programs;
use wire::{Fields, Header, Kind, Request, TerminalSize};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.split_first() {
        Some((verb, [])) if verb == "serve" => serve(),
        Some((verb, options)) if verb == "hold" => hold::hold(options),
        Some((verb, [port, service])) if verb == "call" => call::call(port, service),
        Some((verb, [port, host, to])) if verb == "connect" => call::connect(port, host, to),
        _ => Err(io::Error::other(
            "usage: guest serve | guest call PORT SERVICE | guest connect PROXY_PORT HOST PORT | guest hold SECONDS [accept] [UID]",
        )),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pcc-guest: {error}");
            ExitCode::FAILURE
        }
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
        let mut bytes = [0; wire::HEADER_LEN];
        if input.read_exact(&mut bytes).is_err() {
            return Ok(());
        }
        let Header { kind, stream, len } = Header::decode(bytes).ok_or_else(malformed)?;
        let mut payload = vec![0; len];
        input.read_exact(&mut payload)?;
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
