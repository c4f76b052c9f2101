//! Moves folders of a sandbox to and from tar archives on the host. The host never opens such an archive: the sandbox's
//! own `tar` packs it, and it is only ever unpacked in a sandbox.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::files;
use pcc_core::redact::Redactor;
use pcc_sandbox::{Channel, Program, Running};
use tokio::io::{BufReader, BufWriter};

use crate::run::Run;

/// Returns the name of each archive of a cache's entry, with the folder of the sandbox that it holds.
pub fn names_and_roots(run: &Run) -> [(&'static str, &Path); 2] {
    [("work.tar", &run.layout.workspace), ("home.tar", &run.layout.home)]
}

fn tar(channel: &Channel, root: &Path, mode: &str, names: &[PathBuf]) -> Running {
    let argv =
        ["tar", mode, "-"].map(Path::new).into_iter().chain(names.iter().map(PathBuf::as_path));
    channel.spawn(Program { cwd: root.to_owned(), ..Program::of(argv) })
}

pub async fn unpack(channel: &Channel, archive: tokio::fs::File, root: &Path) -> Result<()> {
    let archive = BufReader::with_capacity(1 << 18, archive);
    tar_result(tar(channel, root, "-xf", &[]).pipe(archive, tokio::io::sink(), u64::MAX).await?)
}

/// Writes an archive of some entries of `root`. It fails if that is larger than `max_bytes`, or holds a secret.
pub async fn pack(
    run: &Run,
    channel: &Channel,
    root: &Path,
    names: &[PathBuf],
    to: &Path,
    max_bytes: u64,
) -> Result<()> {
    let file = tokio::fs::File::create(to).await.on_path("create", to)?;
    let archive = BufWriter::with_capacity(1 << 18, file);
    tar_result(
        tar(channel, root, "-cf", names).pipe(tokio::io::empty(), archive, max_bytes).await?,
    )?;
    refuse_secrets(run.redactor.clone(), to.to_owned()).await
}

/// Deletes all but the newest entries of a cache.
pub fn delete_oldest_entries(cache: &Path, kept: usize) -> Result<()> {
    let entries = fs::read_dir(cache).into_iter().flatten().flatten();
    let mut dirs: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    dirs.sort_by_cached_key(|dir| std::cmp::Reverse(files::modified(dir)));
    dirs.iter().skip(kept).try_for_each(|dir| files::remove_tree(dir))
}

async fn refuse_secrets(secrets: Redactor, archive: PathBuf) -> Result<()> {
    pcc_core::process::blocking(move || {
        let mut file = fs::File::open(&archive).on_path("read", &archive)?;
        let mut stream_redactor = secrets.stream();
        let mut buffer = vec![0; 1 << 18];
        while !secrets.is_empty()
            && let len @ 1.. = file.read(&mut buffer).on_path("read", &archive)?
        {
            stream_redactor.push(&buffer[..len]);
        }
        match stream_redactor.found.first() {
            Some(name) => Err(Error::environment(format!("it wrote the secret {name} to a file"))),
            None => Ok(()),
        }
    })
    .await
}

/// Turns the status and stderr of tar into a result. `None` means that its output exceeded the limit.
fn tar_result(ended: Option<(i32, String)>) -> Result<()> {
    match ended {
        Some((0, _)) => Ok(()),
        Some((status, stderr)) => {
            Err(Error::environment(format!("tar ended with status {status}: {stderr}")))
        }
        None => Err(Error::environment("it would fill the disk")),
    }
}
