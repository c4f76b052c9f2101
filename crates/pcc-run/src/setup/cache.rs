//! Keeps what a template's set-up left in the workspace and the home folder. The host never opens an archive: it is
//! made before any agent has run, from files that are all part of its key, and is only ever unpacked in a sandbox.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::error::{Context, Error, Result};
use pcc_core::files::{self, create_private};
use pcc_sandbox::{Channel, Program, Running};
use pcc_store::Lock;
use tokio::io::{BufReader, BufWriter};

use crate::Run;
use crate::home::GRANTED;

const FOLDER: &str = "cache/setup";
/// Set-up that pins no versions catches up after this.
const MAX_AGE: jiff::SignedDuration = jiff::SignedDuration::from_hours(14 * 24);
const MAX_KEPT: usize = 8;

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

    fn parts(&self) -> [(&'static str, &Path); 2] {
        [("work.tar", &self.run.layout.workspace), ("home.tar", &self.run.layout.home)]
    }

    fn is_filled(&self) -> bool {
        pcc_core::files::modified(&self.dir())
            .is_some_and(|at| jiff::Timestamp::now().duration_since(at) < MAX_AGE)
    }

    /// The right to fill it, unless it is filled by then. Runs that start together set up only once.
    pub async fn wait_for_turn(&self) -> Result<Option<Lock>> {
        let state = &self.run.project.state;
        create_private(&state.join(FOLDER))?;
        while !self.is_filled() {
            // One of sixteen, so that lock files do not pile up.
            if let Some(turn) = state.try_lock_named(&format!("{FOLDER}/{}.lock", &self.key[..1])) {
                return Ok(Some(turn).filter(|_| !self.is_filled()));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(None)
    }

    fn tar(&self, root: &Path, mode: &str, names: &[PathBuf]) -> Running {
        let argv =
            ["tar", mode, "-"].map(Path::new).into_iter().chain(names.iter().map(|it| &**it));
        self.channel.spawn(Program { cwd: root.to_owned(), ..Program::of(argv) })
    }

    pub async fn restore(&self) -> Result<()> {
        for (name, root) in self
            .parts()
            .into_iter()
            .filter(|(name, _)| self.dir().join(name).exists() || !self.dir().exists())
        {
            let path = self.dir().join(name);
            let archive = BufReader::with_capacity(
                1 << 18,
                tokio::fs::File::open(&path).await.on_path("read", &path)?,
            );
            let ended =
                self.tar(root, "-xf", &[]).pipe(archive, tokio::io::sink(), u64::MAX).await?;
            check(ended).inspect_err(|_| drop(files::remove_tree(&self.dir())))?;
        }
        Ok(())
    }

    /// `room` is the most that it may take of the disk.
    pub async fn fill(&self, room: u64) -> Result<()> {
        let staging = self.run.dir.path().join("setup");
        create_private(&staging)?;
        for (name, root) in self.parts() {
            let is_ours = |path: &Path| {
                [".git", ".gitconfig", ""]
                    .iter()
                    .chain(GRANTED.iter().filter(|_| root == self.run.layout.home))
                    .any(|it| path == Path::new(it))
            };
            let entries =
                self.channel.walk(root, 1).await?.into_iter().filter(|it| !is_ours(&it.path));
            let names: Vec<_> = entries.map(|it| Path::new(".").join(it.path)).collect();
            if !names.is_empty() {
                let path = staging.join(name);
                let archive = BufWriter::with_capacity(
                    1 << 18,
                    tokio::fs::File::create(&path).await.on_path("create", &path)?,
                );
                check(
                    self.tar(root, "-cf", &names)
                        .pipe(tokio::io::empty(), archive, room / 2)
                        .await?,
                )?;
                self.refuse_secrets(&path).await?;
            }
        }
        files::remove_tree(&self.dir())?;
        fs::rename(&staging, self.dir()).on_path("write", &self.dir())?;
        let all = fs::read_dir(self.run.project.state.join(FOLDER)).into_iter().flatten().flatten();
        let mut all: Vec<_> = all.map(|it| it.path()).filter(|it| it.is_dir()).collect();
        all.sort_by_cached_key(|dir| std::cmp::Reverse(pcc_core::files::modified(dir)));
        all.iter().skip(MAX_KEPT).try_for_each(|dir| files::remove_tree(dir))
    }

    async fn refuse_secrets(&self, archive: &Path) -> Result<()> {
        let secrets = self.run.redactor.clone();
        let archive = archive.to_owned();
        pcc_core::process::blocking(move || {
            let mut file = fs::File::open(&archive).on_path("read", &archive)?;
            let mut sieve = secrets.stream();
            let mut buffer = vec![0; 1 << 18];
            while !secrets.is_empty()
                && let len @ 1.. = file.read(&mut buffer).on_path("read", &archive)?
            {
                sieve.push(&buffer[..len]);
            }
            sieve.found.first().map_or(Ok(()), |name| {
                Err(Error::environment(format!("it wrote the secret {name} to a file")))
            })
        })
        .await
    }
}

fn check(ended: Option<(i32, String)>) -> Result<()> {
    match ended {
        Some((0, _)) => Ok(()),
        Some((status, said)) => {
            Err(Error::environment(format!("tar ended with status {status}: {said}")))
        }
        None => Err(Error::environment("it would fill the disk")),
    }
}
