//! The merge driver of a sandbox's repository. It sends the three versions of a file to the host, and writes the
//! host's merge over our version.
//!
//! Each field of the request and of the answer is its length, in four bytes, and then its bytes. The request has the
//! path, the marker size, the conflict style, three labels, and the base, ours and theirs. The answer has `clean` or
//! `conflict`, a note for the user, and the merged text. A host that does not merge the file just hangs up.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

/// The status that says that conflicts are left. After any other failure our version is unchanged, and the driver's
/// command goes on with git's own merge.
const CONFLICT_STATUS: u8 = 3;
/// How long the host may stay silent. It may be asleep, or the connection to it may have been lost.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the driver. The arguments are the port, the files of the base, ours and theirs, and the other fields of the
/// request.
pub fn run(args: &[OsString]) -> ExitCode {
    match merge_on_host(args) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(CONFLICT_STATUS),
        Err(_) => ExitCode::FAILURE,
    }
}

/// Returns whether the merge is clean.
fn merge_on_host(args: &[OsString]) -> io::Result<bool> {
    let [port, base, ours, theirs, details @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let port: u16 = port.to_string_lossy().parse().map_err(io::Error::other)?;
    let socket = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), TIMEOUT)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;

    let mut request = BufWriter::new(&socket);
    for detail in details {
        write_field(&mut request, detail.len() as u64, detail.as_bytes())?;
    }
    for version in [base, ours, theirs] {
        let file = File::open(version)?;
        write_field(&mut request, file.metadata()?.len(), file)?;
    }
    request.flush()?;

    let outcome = read_field(&socket)?;
    let note = read_field(&socket)?;
    let merged = read_field(&socket)?;
    replace(Path::new(ours), &merged)?;
    // The file is merged whether or not anyone reads the note.
    let _note_was_shown = io::stderr().write_all(&note);
    Ok(outcome == b"clean")
}

fn write_field(to: &mut impl Write, length: u64, mut content: impl Read) -> io::Result<()> {
    to.write_all(&u32::try_from(length).map_err(io::Error::other)?.to_be_bytes())?;
    io::copy(&mut content, to).map(drop)
}

fn read_field(mut from: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut content = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut content).map(|()| content)
}

/// Replaces a file whole or not at all, since half of our version would be merged as a deletion.
fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let draft = file.with_extension("merged");
    let replaced = fs::write(&draft, content).and_then(|()| fs::rename(&draft, file));
    if replaced.is_err() {
        fs::remove_file(&draft)?;
    }
    replaced
}
