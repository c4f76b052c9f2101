//! Reads, writes and lists files for the host.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::channel::{Stream, copy_unbuffered};
use crate::wire::{self, Entry};

pub fn read(path: &Path, to: &Stream) -> io::Result<()> {
    // Opening a named pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    copy_unbuffered(File::open(path)?, to)
}

pub fn write(path: &Path, from: &Stream) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    copy_unbuffered(from, File::create(path)?)
}

/// Sends an entry for `root` and for what lies up to `depth` levels below it. It follows no links, and skips what
/// vanishes or cannot be read on the way.
pub fn walk(root: &Path, depth: u32, to: &Stream) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(wire::MAX_PAYLOAD, to);
    let mut pending = vec![(PathBuf::new(), fs::symlink_metadata(root)?, depth)];
    while let Some((path, metadata, depth)) = pending.pop() {
        if metadata.is_dir() && depth > 0 {
            for child in fs::read_dir(root.join(&path)).into_iter().flatten().flatten() {
                if let Ok(metadata) = child.metadata() {
                    pending.push((path.join(child.file_name()), metadata, depth - 1));
                }
            }
        }
        let mut record = Vec::new();
        let changed_ns = (metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec()) as u64;
        Entry { path, mode: metadata.mode(), size: metadata.len(), changed_ns }.encode(&mut record);
        out.write_all(&record)?;
    }
    out.flush()
}
