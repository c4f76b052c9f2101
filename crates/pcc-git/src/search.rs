//! Looks through the objects that some commits add, in bounded memory.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::process::Stdio;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::redact::Redactor;

use crate::{Repo, lines, range};

impl Repo {
    /// Every object of `tip` that `known` lacks, with its path. A commit's path is empty.
    pub fn new_objects(&self, tip: &Oid, known: &[Oid]) -> Result<Vec<(Oid, String)>> {
        let listing =
            self.git(&["rev-list", "--objects", "--stdin"]).input(range([tip], known)).text()?;
        let object = |line: &str| {
            let (id, path) = line.split_once(' ').unwrap_or((line, ""));
            Ok((Oid::parse(id)?, path.to_owned()))
        };
        listing.lines().map(object).collect()
    }

    /// The position of each object that holds a secret, and that secret's name.
    pub fn find_secrets(
        &self,
        objects: &[&Oid],
        secrets: &Redactor,
    ) -> Result<Vec<(usize, String)>> {
        let mut ids = tempfile::tempfile().in_tmpdir()?;
        ids.write_all(lines(objects).as_bytes()).and_then(|()| ids.rewind()).in_tmpdir()?;
        let mut git = self
            .git(&["cat-file", "--batch=%(objectsize)"])
            .process
            .stdin(ids)
            .spawn(Stdio::piped(), Stdio::null())?;
        let found =
            git.stdout.take().map(|output| search(BufReader::new(output), objects.len(), secrets));
        let _ = git.wait();
        found
            .ok_or_else(|| crate::unexpected("git cat-file has no output"))?
            .context("cannot search the commits")
    }
}

fn search(
    mut output: impl BufRead,
    count: usize,
    secrets: &Redactor,
) -> io::Result<Vec<(usize, String)>> {
    let mut found = Vec::new();
    let mut buffer = vec![0; 1 << 16];
    for at in 0..count {
        let mut header = String::new();
        output.read_line(&mut header)?;
        let size: u64 = header
            .trim()
            .parse()
            .map_err(|_| io::Error::other(format!("git cat-file printed {header:?}")))?;
        let mut object = output.by_ref().take(size + 1);
        let mut sieve = secrets.stream();
        while let len @ 1.. = object.read(&mut buffer)? {
            sieve.push(&buffer[..len]);
        }
        if object.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        found.extend(sieve.found.into_iter().map(|name| (at, name)));
    }
    Ok(found)
}
