//! Keeps what a template's set-up left in the workspace and the home folder. The host never opens an archive: it is
//! made before any agent has run, from files that are all part of its key, and is only ever unpacked in a sandbox.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::files::{self, create_private_dir};
use pcc_sandbox::{Channel, Program, Running};
use pcc_store::Lock;
use tokio::io::{BufReader, BufWriter};

use crate::provision::home::GRANTED_FILES;
use crate::run::Run;

const FOLDER: &str = "cache/setup";
/// How long an entry is used, so that set-up which pins no versions catches up in time.
const MAX_AGE: jiff::SignedDuration = jiff::SignedDuration::from_hours(14 * 24);
const MAX_KEPT: usize = 8;

/// One entry of the cache, as one sandbox fills or restores it.
pub struct Cache<'a> {
    run: &'a Run,
    channel: &'a Channel,
    key: String,
}

impl<'a> Cache<'a> {
    pub fn new(run: &'a Run, channel: &'a Channel, key: String) -> Self {
        Self { run, channel, key }
    }

    fn dir(&self) -> PathBuf {
        self.run.project.state.join(FOLDER).join(&self.key)
    }

    /// The name of each archive, with the folder of the sandbox that it holds.
    fn archives(&self) -> [(&'static str, &Path); 2] {
        [("work.tar", &self.run.layout.workspace), ("home.tar", &self.run.layout.home)]
    }

    fn is_filled(&self) -> bool {
        files::modified(&self.dir())
            .is_some_and(|at| jiff::Timestamp::now().duration_since(at) < MAX_AGE)
    }

    /// Waits for the lock that allows filling the entry. Returns `None` if another run has filled it by then, so runs
    /// that start together set up only once.
    pub async fn lock_unless_filled(&self) -> Result<Option<Lock>> {
        let state = &self.run.project.state;
        create_private_dir(&state.join(FOLDER))?;
        while !self.is_filled() {
            // Keys share sixteen lock files, so that those do not pile up.
            if let Some(lock) = state.try_lock_named(&format!("{FOLDER}/{}.lock", &self.key[..1])) {
                return Ok(if self.is_filled() { None } else { Some(lock) });
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(None)
    }

    fn tar(&self, root: &Path, mode: &str, names: &[PathBuf]) -> Running {
        let argv =
            ["tar", mode, "-"].map(Path::new).into_iter().chain(names.iter().map(PathBuf::as_path));
        self.channel.spawn(Program { cwd: root.to_owned(), ..Program::of(argv) })
    }

    /// Unpacks the entry in the sandbox. An entry that cannot be unpacked is deleted.
    pub async fn restore(&self) -> Result<()> {
        for (name, root) in self.archives() {
            let path = self.dir().join(name);
            // An empty folder has no archive. If the whole entry has gone, opening the archive reports that.
            if !path.exists() && self.dir().exists() {
                continue;
            }
            let file = tokio::fs::File::open(&path).await.on_path("read", &path)?;
            let archive = BufReader::with_capacity(1 << 18, file);
            let ended =
                self.tar(root, "-xf", &[]).pipe(archive, tokio::io::sink(), u64::MAX).await?;
            if let Err(error) = tar_result(ended) {
                files::remove_tree(&self.dir())
                    .or_log("cannot delete a damaged set-up from the cache");
                return Err(error);
            }
        }
        Ok(())
    }

    /// Archives the workspace and the home folder, in at most `max_bytes`, and deletes the oldest entries.
    pub async fn fill(&self, max_bytes: u64) -> Result<()> {
        let staging = self.run.folder.path().join("setup");
        create_private_dir(&staging)?;
        for (name, root) in self.archives() {
            let names = self.names_to_archive(root).await?;
            if names.is_empty() {
                continue;
            }
            let path = staging.join(name);
            let file = tokio::fs::File::create(&path).await.on_path("create", &path)?;
            let archive = BufWriter::with_capacity(1 << 18, file);
            tar_result(
                self.tar(root, "-cf", &names)
                    .pipe(tokio::io::empty(), archive, max_bytes / 2)
                    .await?,
            )?;
            self.refuse_secrets(&path).await?;
        }
        files::remove_tree(&self.dir())?;
        fs::rename(&staging, self.dir()).on_path("write", &self.dir())?;
        self.delete_oldest_entries()
    }

    /// Lists what lies directly in a folder, without the files that git-pcc itself has written there.
    async fn names_to_archive(&self, root: &Path) -> Result<Vec<PathBuf>> {
        // The folder itself is listed with an empty path.
        let mut excluded = vec![".git", ".gitconfig", ""];
        if root == self.run.layout.home {
            excluded.extend(GRANTED_FILES);
        }
        let mut entries = self.channel.walk(root, 1).await?;
        entries.retain(|entry| excluded.iter().all(|name| entry.path != Path::new(name)));
        Ok(entries.into_iter().map(|entry| Path::new(".").join(entry.path)).collect())
    }

    fn delete_oldest_entries(&self) -> Result<()> {
        let entries =
            fs::read_dir(self.run.project.state.join(FOLDER)).into_iter().flatten().flatten();
        let mut dirs: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(files::modified(dir)));
        for dir in dirs.iter().skip(MAX_KEPT) {
            files::remove_tree(dir)?;
        }
        Ok(())
    }

    async fn refuse_secrets(&self, archive: &Path) -> Result<()> {
        let secrets = self.run.redactor.clone();
        let archive = archive.to_owned();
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
                Some(name) => {
                    Err(Error::environment(format!("it wrote the secret {name} to a file")))
                }
                None => Ok(()),
            }
        })
        .await
    }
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
