//! Keeps what a template's `build` lines leave in its `cache` folders, so that a sandbox builds only what has changed.
//!
//! No run can poison it. An entry is made only from a commit that the main checkout's branch has, before any agent or
//! check has run in that sandbox, and every other sandbox gets a copy.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use pcc_core::error::{Context, Error, OrLog, Result};
use pcc_core::files::{self, create_private_dir};
use pcc_core::process::blocking;
use pcc_core::{Oid, decode};
use pcc_git::{Change, TreeEntry, path_list};
use pcc_sandbox::Program;
use pcc_store::Lock;
use serde::{Deserialize, Serialize};

use super::{SetupRun, archive};
use crate::environment::trusted_commit;
use crate::provision::{StartError, seed};

const FOLDER: &str = "cache/build";
const RECORD: &str = "built.json";
const MAX_KEPT: usize = 3;
/// How long an entry is used for later commits before one of those is built in its place.
const REFRESH_AFTER: SignedDuration = SignedDuration::from_mins(15);
/// Gives the listed files a time before that of any build. Build tools go by the time, and a checkout's files are new.
const BACKDATE: &str = "xargs -0 touch -c -h -t 200001010000 --";

/// Deletes the listed files. A path that has become a folder stays.
const DELETE: &str = "xargs -0 rm -f --";

/// What an entry was built from.
#[derive(Serialize, Deserialize)]
struct Record {
    commit: Oid,
    /// The digest of the files that `setup` saw.
    inputs: String,
    at: Timestamp,
}

/// One entry of the cache, as one sandbox uses it.
pub struct BuildCache<'a> {
    setup: &'a SetupRun<'a>,
    dir: PathBuf,
    inputs: String,
    /// The lock for making the entry, if this sandbox is to do so.
    fill_lock: Option<Lock>,
}

impl<'a> BuildCache<'a> {
    /// Finds the entry for a kind of sandbox, and decides whether this one makes it anew. While there is none, the
    /// sandboxes that could make it wait for the first of them.
    pub async fn open(setup: &'a SetupRun<'a>, key: String, inputs: String) -> Result<Self> {
        let project = setup.run.project.clone();
        let dir = project.state.join(FOLDER).join(&key);
        let mut cache = Self { setup, dir, inputs, fill_lock: None };
        if setup.template.cache.is_empty() || setup.template.build.is_empty() {
            return Ok(cache);
        }

        let start = cache.start().clone();
        let is_trusted = blocking(move || match trusted_commit(&project)? {
            Some(trusted) => project.repo.is_ancestor(&start, &trusted),
            None => Ok(false),
        })
        .await?;
        let state = &setup.run.project.state;
        create_private_dir(&state.join(FOLDER))?;
        while is_trusted && cache.is_outdated() {
            cache.fill_lock = state.try_lock_named(&format!("{FOLDER}/{}.lock", &key[..1]));
            if cache.fill_lock.is_some() || cache.record().is_some() {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        if !cache.is_outdated() {
            cache.fill_lock = None;
        }
        Ok(cache)
    }

    fn start(&self) -> &Oid {
        &self.setup.run.manifest.report.start_commit
    }

    fn record(&self) -> Option<Record> {
        decode::json(&fs::read(self.dir.join(RECORD)).ok()?).ok()
    }

    fn is_outdated(&self) -> bool {
        self.record().is_none_or(|record| {
            let is_old = self.setup.run.project.now().duration_since(record.at) > REFRESH_AFTER;
            record.inputs != self.inputs || (is_old && record.commit != *self.start())
        })
    }

    /// Unpacks the entry, if there is one. Returns whether the `build` lines must still run.
    pub async fn restore(&self) -> Result<bool> {
        let SetupRun { run, channel, template, .. } = *self.setup;
        if template.build.is_empty() {
            return Ok(false);
        }
        // Another run may replace the entry meanwhile, so the record must be the same after the archives are open.
        let Some(record) = self.record() else { return Ok(true) };
        if run.project.repo.resolve(record.commit.as_str())?.is_none() {
            return Ok(true);
        }
        let mut archives = Vec::new();
        for (name, root) in archive::names_and_roots(run) {
            archives
                .extend(tokio::fs::File::open(self.dir.join(name)).await.map(|file| (file, root)));
        }
        if self.record().is_none_or(|again| again.at != record.at) {
            return Ok(true);
        }

        for (file, root) in archives {
            if let Err(error) = archive::unpack(channel, file, root).await {
                files::remove_tree(&self.dir)
                    .or_log("cannot delete a damaged build from the cache");
                // Half of a build could pass for a whole one.
                return Err(error.during("the cached build cannot be used").hint("try again"));
            }
        }
        self.show_what_has_changed(record.commit).await?;
        self.setup.events.note("set-up: the last build comes from the cache");
        Ok(self.fill_lock.is_some() || record.inputs != self.inputs)
    }

    /// Makes the files look to a build tool as if they had been edited since the commit that was built.
    async fn show_what_has_changed(&self, built: Oid) -> Result<()> {
        let SetupRun { run, channel, .. } = *self.setup;
        let repo = run.project.repo.clone();
        let start = self.start().clone();
        let (changes, files) = blocking(move || {
            Ok((repo.changes(&built, &start)?, repo.tree_entries(&start, TreeEntry::is_file)?))
        })
        .await?;
        let on_each = async |script: &str, paths: Vec<&PathBuf>| {
            let program =
                Program { cwd: run.layout.workspace.clone(), ..Program::of(["sh", "-c", script]) };
            if !paths.is_empty() {
                channel.output(program, &path_list(&paths)).await?;
            }
            Ok::<_, Error>(())
        };
        // The cached folders may have held tracked files too, as they were in that commit.
        let deleted = changes.iter().filter(|change| change.is_deletion());
        on_each(DELETE, deleted.map(|change| &change.path).collect()).await?;
        seed::check_out(channel, &run.repos[0]).await?;

        // The time of a file shows an edit of that file, and nothing else. After any other change, such as a new file or
        // a link that leads elsewhere, all files stay new. The dependencies are still not built again.
        let is_edit =
            |change: &Change| change.old_mode == change.new_mode && change.new_entry().is_file();
        if changes.iter().all(is_edit) {
            let edited: HashSet<_> = changes.iter().map(|change| &change.path).collect();
            let unchanged =
                files.iter().map(|file| &file.path).filter(|path| !edited.contains(path));
            on_each(BACKDATE, unchanged.collect()).await?;
            // Otherwise git would take the files for changed, and write them again.
            run.repos[0].git(channel).succeeds(&["update-index", "-q", "--refresh"]).await?;
        }
        Ok(())
    }

    /// Runs the `build` lines, and makes the entry if this sandbox is to. A commit that does not build is for the check
    /// to judge, or for the agent to mend, so that is no error.
    pub async fn build(&self) -> Result<(), StartError> {
        let events = self.setup.events;
        match self.setup.run_lines(&self.setup.template.build).await {
            Err(StartError::Setup(error)) => {
                events.note(format!("{}; going on without it", error.message))
            }
            Err(other) => return Err(other),
            Ok(()) if self.fill_lock.is_none() => {}
            Ok(()) => {
                if let Err(error) = self.fill().await {
                    events.warn(format!("the build is not cached: {error}"));
                }
            }
        }
        Ok(())
    }

    async fn fill(&self) -> Result<()> {
        let SetupRun { run, channel, template, .. } = *self.setup;
        // The result would be of other sources than the commit's.
        if !run.repos[0].git(channel).succeeds(&["diff", "--quiet", "HEAD", "--"]).await? {
            return Err(Error::environment("set-up has changed tracked files"));
        }
        let staging = run.folder.path().join("build");
        create_private_dir(&staging)?;
        for (name, root) in archive::names_and_roots(run) {
            let mut present = Vec::new();
            for folder in &template.cache {
                let in_home = folder.strip_prefix("$HOME/");
                let relative = Path::new(".").join(in_home.unwrap_or(folder));
                if in_home.is_some() == (root == run.layout.home)
                    && !channel.walk(&root.join(&relative), 0).await?.is_empty()
                {
                    present.push(relative);
                }
            }
            if !present.is_empty() {
                let max_bytes = self.setup.spare_disk_bytes() / 2;
                archive::pack(run, channel, root, &present, &staging.join(name), max_bytes).await?;
            }
        }

        let record = Record {
            commit: self.start().clone(),
            inputs: self.inputs.clone(),
            at: run.project.now(),
        };
        let path = staging.join(RECORD);
        fs::write(&path, serde_json::json!(record).to_string()).on_path("write", &path)?;
        // The record goes first, so that nobody takes what is left of the old entry for a whole one.
        files::remove_file_or_log(&self.dir.join(RECORD));
        files::remove_tree(&self.dir)?;
        fs::rename(&staging, &self.dir).on_path("write", &self.dir)?;
        archive::delete_oldest_entries(&run.project.state.join(FOLDER), MAX_KEPT)
    }
}
