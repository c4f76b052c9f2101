//! Looks for secrets in the objects that some commits add, in bounded memory.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::process::Stdio;

use pcc_core::Oid;
use pcc_core::error::{Context, Result};
use pcc_core::redact::Redactor;

use crate::command::{lines, revision_range, unexpected_output};
use crate::repo::Repo;
use pcc_core::error::OrLog;

impl Repo {
    /// Returns every object that `tip` reaches and `known` does not, with its path. A commit's path is empty.
    pub fn new_objects(&self, tip: &Oid, known: &[Oid]) -> Result<Vec<(Oid, String)>> {
        let rev_list = self.git(&["rev-list", "--objects", "--stdin"]);
        let mut objects = Vec::new();
        for line in rev_list.input(revision_range([tip], known)).text()?.lines() {
            let (id, path) = line.split_once(' ').unwrap_or((line, ""));
            objects.push((Oid::parse(id)?, path.to_owned()));
        }
        Ok(objects)
    }

    /// Returns the position in the list of each object that holds a secret, with that secret's name.
    pub fn find_secrets(
        &self,
        objects: &[&Oid],
        secrets: &Redactor,
    ) -> Result<Vec<(usize, String)>> {
        let mut ids = tempfile::tempfile().in_tmpdir()?;
        ids.write_all(lines(objects).as_bytes()).in_tmpdir()?;
        ids.rewind().in_tmpdir()?;

        let cat_file = self.git(&["cat-file", "--batch=%(objectsize)"]).stdin(ids);
        let mut git = cat_file.process.spawn(Stdio::piped(), Stdio::null())?;
        let found = match git.stdout.take() {
            Some(output) => search_batch(BufReader::new(output), objects.len(), secrets)
                .context("cannot search the commits"),
            None => Err(unexpected_output("git cat-file has no output")),
        };
        git.wait().or_log("cannot wait for git cat-file");
        let mut found = found?;
        if self.has_lfs_store() {
            found.extend(self.find_secrets_in_lfs(objects, secrets)?);
        }
        Ok(found)
    }

    /// Searches what those of the objects that are pointers of Git LFS point to, since a push publishes that too.
    fn find_secrets_in_lfs(
        &self,
        objects: &[&Oid],
        secrets: &Redactor,
    ) -> Result<Vec<(usize, String)>> {
        let mut found = Vec::new();
        for (position, id) in self.lfs_pointers(objects)? {
            let Some(path) = self.lfs_object(&id) else { continue };
            let names = std::fs::File::open(&path).and_then(|file| secrets_in(file, secrets));
            found.extend(names.on_path("read", &path)?.into_iter().map(|name| (position, name)));
        }
        Ok(found)
    }
}

/// Searches the output of `git cat-file --batch`, which has `count` objects, each after a line with its size.
fn search_batch(
    mut output: impl BufRead,
    count: usize,
    secrets: &Redactor,
) -> io::Result<Vec<(usize, String)>> {
    let mut found = Vec::new();
    for position in 0..count {
        let mut header = String::new();
        output.read_line(&mut header)?;
        let Ok(size) = header.trim().parse::<u64>() else {
            return Err(io::Error::other(format!("git cat-file printed {header:?}")));
        };

        // A newline follows the content.
        let mut object = output.by_ref().take(size + 1);
        let names = secrets_in(&mut object, secrets)?;
        if object.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        found.extend(names.into_iter().map(|name| (position, name)));
    }
    Ok(found)
}

/// Returns the names of the secrets that some content holds.
fn secrets_in(mut content: impl Read, secrets: &Redactor) -> io::Result<Vec<String>> {
    let mut scanner = secrets.stream();
    let mut buffer = [0; 1 << 14];
    while let length @ 1.. = content.read(&mut buffer)? {
        scanner.push(&buffer[..length]);
    }
    Ok(scanner.found.into_iter().collect())
}
