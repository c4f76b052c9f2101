//! The frames that host and guest exchange. Both compile this file, so it uses `std` alone.
//!
//! A frame is a kind (1 byte), a stream id and a payload length (4 bytes each, big-endian), then the
//! payload. A side may have at most [`WINDOW`] unread bytes in flight on a stream, so a slow reader
//! neither stalls other streams nor fills memory.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

pub const GREETING: &[u8] = b"pcc-guest 1";
pub const HEADER_LEN: usize = 9;
/// The largest payload of any frame but [`Kind::Open`], which only the host sends.
pub const MAX_PAYLOAD: usize = 64 * 1024;
pub const MAX_REQUEST: usize = 4 * 1024 * 1024;
pub const WINDOW: usize = 256 * 1024;
/// How many connections the guest may have open at once.
pub const MAX_CONNECTIONS: usize = 96;
/// The status of a file request whose path does not exist.
pub const NOT_FOUND: u32 = 2;
/// The terminal size of a program that gets no terminal.
const NO_TERMINAL: u32 = u32::MAX;

/// The variables that have the same value in every sandbox.
pub const FIXED_ENVIRONMENT: [(&str, &str); 3] =
    [("USER", "agent"), ("LOGNAME", "agent"), ("GIT_CONFIG_NOSYSTEM", "1")];
/// The file, below a remote sandbox's folder, that is created when a process is killed for using too much memory.
pub const OUT_OF_MEMORY: &str = "kit/oom";
/// The file that the host creates to stop a job.
pub const JOB_STOP: &str = "job/stop";
/// The file that records a job's end. It holds the job's milliseconds, and then `exited STATUS`, `unstarted
/// REASON`, `timeout` or `stopped`.
pub const JOB_ENDING: &str = "job/ending";
/// The variable that is set in a container that several runs share.
pub const POOL_VARIABLE: &str = "PCC_POOL";
/// The folder that holds each run's folder in such a container.
pub const POOL_FOLDER: &str = "/workspace";
/// What `watch-opens` prints once its watches are in place.
pub const WATCHING: u8 = b'w';
/// The two answers of `watch-opens` for a path.
pub const UNOPENED: u8 = b'-';
pub const MAYBE_OPENED: u8 = b'o';

/// The kind of a frame. Its position in this list is its number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The guest's first frame: [`GREETING`].
    Hello,
    /// The host starts an odd-numbered stream with a [`Request`].
    Open,
    /// The guest starts an even-numbered stream for a connection to the port in the payload.
    Connect,
    Data,
    /// The sender has no more data.
    Eof,
    /// The sender has read this many more bytes.
    Credit,
    /// A request ended: its status, then a message if it could not be carried out.
    Done,
    /// The sender has dropped the stream.
    Close,
    /// The host sends a signal to a program.
    Signal,
    /// The host changes the size of a program's terminal.
    Resize,
}

const KINDS: [Kind; 10] = [
    Kind::Hello,
    Kind::Open,
    Kind::Connect,
    Kind::Data,
    Kind::Eof,
    Kind::Credit,
    Kind::Done,
    Kind::Close,
    Kind::Signal,
    Kind::Resize,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub stream: u32,
    pub len: usize,
}

impl Header {
    /// Decodes a header. Returns `None` for an unknown kind or a payload over the limit.
    pub fn decode(bytes: [u8; HEADER_LEN]) -> Option<Self> {
        let kind = *KINDS.get(usize::from(bytes[0]))?;
        let mut fields = Fields(&bytes[1..]);
        let stream = fields.number()?;
        let len = fields.number()? as usize;
        let limit = if kind == Kind::Open { MAX_REQUEST } else { MAX_PAYLOAD };
        if len > limit {
            return None;
        }
        Some(Self { kind, stream, len })
    }
}

pub fn frame(kind: Kind, stream: u32, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(HEADER_LEN + payload.len());
    bytes.push(kind as u8);
    put_number(&mut bytes, stream);
    put_bytes(&mut bytes, payload);
    bytes
}

fn put_number(out: &mut Vec<u8>, number: u32) {
    out.extend(number.to_be_bytes());
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u32);
    out.extend(bytes);
}

/// Reads the fields of a payload in order.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn number(&mut self) -> Option<u32> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u32::from_be_bytes(*head))
    }

    fn text(&mut self) -> Option<OsString> {
        let len = self.number()? as usize;
        let (head, rest) = self.0.split_at_checked(len)?;
        self.0 = rest;
        Some(OsString::from_vec(head.to_vec()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

impl TerminalSize {
    pub fn pack(self) -> u32 {
        u32::from(self.rows) << 16 | u32::from(self.columns)
    }

    pub fn unpack(number: u32) -> Self {
        Self { rows: (number >> 16) as u16, columns: number as u16 }
    }
}

/// A program to run. Its stdin and stdout are the request's stream, and its stderr is the next one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub argv: Vec<OsString>,
    /// The variables that are added to the sandbox's own environment.
    pub env: Vec<(OsString, OsString)>,
    /// The working folder. If it is empty, the program starts in the guest's own.
    pub cwd: PathBuf,
    pub terminal: Option<TerminalSize>,
}

impl Program {
    pub fn of(argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let argv = argv.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
        Self { argv, ..Self::default() }
    }
}

/// What the host asks for when it opens a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Exec(Program),
    Read(PathBuf),
    Write(PathBuf),
    /// Sends an [`Entry`] for the path and for what lies up to this many levels below it.
    Walk(PathBuf, u32),
    /// Listens on a loopback port (0 for any), and ends with that port as its status.
    Listen(u16),
    /// Listens on a Unix socket, whose connections are reported as being to this port.
    ListenAt(PathBuf, u16),
    /// Kills every process that this channel started, and their descendants.
    Sweep,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        // Every request starts with a tag, a number and a path, whether or not it needs the last two.
        let mut start = |tag: u32, number: u32, path: &PathBuf| {
            put_number(&mut out, tag);
            put_number(&mut out, number);
            put_bytes(&mut out, path.as_os_str().as_bytes());
        };
        match self {
            Self::Exec(program) => {
                start(0, program.terminal.map_or(NO_TERMINAL, TerminalSize::pack), &program.cwd);
                put_number(&mut out, program.argv.len() as u32);
                let env = program.env.iter().flat_map(|(name, value)| [name, value]);
                for text in program.argv.iter().chain(env) {
                    put_bytes(&mut out, text.as_bytes());
                }
            }
            Self::Read(path) => start(1, 0, path),
            Self::Write(path) => start(2, 0, path),
            Self::Walk(path, depth) => start(3, *depth, path),
            Self::Listen(port) => start(4, u32::from(*port), &PathBuf::new()),
            Self::Sweep => start(5, 0, &PathBuf::new()),
            Self::ListenAt(path, port) => start(6, u32::from(*port), path),
        }
        out
    }

    pub fn decode(payload: &[u8]) -> Option<Self> {
        let mut fields = Fields(payload);
        let tag = fields.number()?;
        let number = fields.number()?;
        let path = fields.text()?.into();
        Some(match tag {
            0 => {
                let argv = (0..fields.number()?).map(|_| fields.text()).collect::<Option<_>>()?;
                let env = std::iter::from_fn(|| fields.text().zip(fields.text())).collect();
                let terminal =
                    if number == NO_TERMINAL { None } else { Some(TerminalSize::unpack(number)) };
                Self::Exec(Program { argv, env, cwd: path, terminal })
            }
            1 => Self::Read(path),
            2 => Self::Write(path),
            3 => Self::Walk(path, number),
            4 => Self::Listen(number as u16),
            5 => Self::Sweep,
            6 => Self::ListenAt(path, number as u16),
            _ => return None,
        })
    }
}

/// A file, folder or link. Its path is relative to the walk's root, which itself has an empty path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub path: PathBuf,
    /// The file's type and permissions, as in `st_mode`.
    pub mode: u32,
    pub size: u64,
    /// The file's `st_ctime` in nanoseconds, which no program can set.
    pub changed_ns: u64,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    pub fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub fn is_dir(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.mode);
        out.extend(self.size.to_be_bytes());
        out.extend(self.changed_ns.to_be_bytes());
        put_bytes(out, self.path.as_os_str().as_bytes());
    }

    pub fn decode(fields: &mut Fields) -> Option<Self> {
        let mode = fields.number()?;
        let mut read_u64 = || Some(u64::from(fields.number()?) << 32 | u64::from(fields.number()?));
        let size = read_u64()?;
        let changed_ns = read_u64()?;
        Some(Self { mode, size, changed_ns, path: fields.text()?.into() })
    }
}
