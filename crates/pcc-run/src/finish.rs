//! Ends a run, however it stopped: collects the work, delivers it, and removes the sandbox. Each step is
//! recorded before the next destroys anything, so `cleanup` can take over at any point.

use std::fs;
use std::time::Duration;

use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::{Leak, Outcome, RunReport};
use pcc_repo::integration::secrets;
use pcc_repo::oplog::checkpoints;
use pcc_repo::state::manifest::{ENDING, HARVEST, ImportedWork, MANIFEST};
use pcc_repo::state::runs;
use pcc_sandbox::{Channel, workspace_on_host};
use tokio::time::timeout;

use crate::deliver::deliver;
use crate::fingerprint::Fingerprint;
use crate::{EventSink, Run, conversation, max_import};

pub const EXPORT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What the supervisor still has when the program ends.
pub struct Live {
    pub channel: Channel,
    /// From just before the program started.
    pub seeded: Option<Fingerprint>,
}

impl Run {
    /// Without a working channel, the sandbox is started again over its files.
    pub async fn finish(
        &self,
        live: Option<Live>,
        mut report: RunReport,
        feed: &EventSink,
    ) -> Result<RunReport> {
        // On a full disk this fails, and the work may still fit.
        report = self.without_secrets(report);
        let _ = self.dir.save(ENDING, &report);
        let harvest = match self.collect(live, feed).await {
            Err(error) => self.salvage(error, &mut report).await,
            harvest => harvest,
        };
        let unsaved = harvest.as_ref().ok().and_then(|harvest| harvest.unsaved.clone());
        report.resumable = conversation::exists(&self.project, &report.name);
        // Until the work is in, a remote sandbox has the only copy.
        let release = if harvest.is_ok() && unsaved.is_none() {
            self.provider.destroy(&self.dir.id)
        } else {
            self.provider.shelve(&self.dir.id)
        };
        let delivery = async {
            let report = self.deliver(harvest, report.clone()).await?;
            if let Some(error) = unsaved {
                let error = error.during("its commits are in, but some of its other work is not");
                return Ok(self.import_failed(report, error));
            }
            self.begin_to_clear().await;
            Ok(report)
        };
        let (destroyed, delivered) = tokio::join!(release, delivery);
        let report = self
            .without_secrets(delivered.unwrap_or_else(|error| self.import_failed(report, error)));
        if report.outcome == Outcome::ImportFailed {
            let _ = self.dir.save(ENDING, &report);
        }
        if let Err(error) = checkpoints::archive(&self.project, &self.dir) {
            feed.warn(format!("the run's checkpoints could not be kept: {error}"));
        }
        let record = async {
            let project = self.project.clone();
            let report = report.clone();
            blocking(move || runs::record(&project, &report)).await
        };
        if let Err(error) = record.await {
            feed.warn(format!("the run could not be recorded: {error}"));
        }
        let cleared = match destroyed {
            _ if report.outcome == Outcome::ImportFailed => destroyed,
            Ok(()) => self.clear().await,
            // A remote sandbox has a record of its own, by which `cleanup` finds it.
            Err(_) if self.provider.as_remote().is_some() => self.clear().await.and(destroyed),
            Err(_) => destroyed,
        };
        if let Err(error) = cleared {
            feed.warn_of_leftovers(error);
        }
        Ok(report)
    }

    /// Falls back on the last checkpoint, if the sandbox's files are gone for good.
    async fn salvage(&self, error: Error, report: &mut RunReport) -> Result<ImportedWork> {
        let Some(remote) = self.provider.as_remote() else { return Err(error) };
        let loss = remote.loss(&self.dir.id).await.ok_or(error)?;
        let found = self.last_checkpoint()?;
        let left = match found {
            Some(_) => "the branch has its last checkpoint; anything later is lost",
            None => "no checkpoint had any work of its own",
        };
        (report.outcome, report.detail, report.hint) =
            (Outcome::Crashed, Some(format!("{loss}\n{left}")), loss.hint);
        let harvest = found.unwrap_or_else(|| ImportedWork::of(report.start_commit.clone()));
        self.dir
            .save(ENDING, report)
            .and_then(|()| self.dir.save(HARVEST, &harvest))
            .map(|()| harvest)
    }

    /// The sandbox chose its commits' subjects, its files' names and the hosts that it tried.
    pub(super) fn without_secrets(&self, report: RunReport) -> RunReport {
        if self.redactor.is_empty() {
            return report;
        }
        // A secret may happen to be a word of ours, such as the session's name.
        RunReport {
            detail: self.redactor.record(&report.detail).unwrap_or_default(),
            hint: self.redactor.record(&report.hint).unwrap_or_default(),
            commits: self.redactor.record(&report.commits).unwrap_or_default(),
            flagged: self.redactor.record(&report.flagged).unwrap_or_default(),
            kept: self.redactor.record(&report.kept).unwrap_or_default(),
            kept_files: self.redactor.record(&report.kept_files).unwrap_or_default(),
            refused_hosts: self.redactor.record(&report.refused_hosts).unwrap_or_default(),
            violations: self.redactor.record(&report.violations).unwrap_or_default(),
            ..report
        }
    }

    async fn collect(&self, live: Option<Live>, feed: &EventSink) -> Result<ImportedWork> {
        if let Some(harvest) = self.dir.load(HARVEST)? {
            return Ok(harvest);
        }
        if let Some(live) = live {
            match self.export(&live, feed).await {
                Ok(ImportedWork { unsaved: Some(error), .. }) | Err(error) => {
                    tracing::debug!(%error, "the export failed; starting the sandbox again")
                }
                Ok(harvest) => return Ok(harvest),
            }
        }
        self.create_history_folders()?;
        // This also ends whatever filled its memory or its process table.
        self.provider.restart(&self.spec).await?;
        let channel = self.provider.connect_for_the_run(&self.dir.id).await?;
        self.export(&Live { channel, seeded: None }, feed).await
    }

    async fn export(
        &self,
        Live { channel, seeded }: &Live,
        feed: &EventSink,
    ) -> Result<ImportedWork> {
        let harvest = async {
            if seeded.is_some() && self.fingerprint(channel).await == *seeded {
                return Ok(ImportedWork::of(self.manifest.report.start_commit.clone()));
            }
            self.harvest(channel).await
        };
        let both = async { tokio::join!(harvest, self.save_conversation(channel)) };
        let (harvest, conversation) = timeout(EXPORT_TIMEOUT, both)
            .await
            .map_err(|_| Error::environment("the export timed out"))?;
        let harvest = harvest?;
        if let Err(error) = conversation {
            feed.warn(format!("the conversation could not be saved: {error}"));
        }
        if harvest.unsaved.is_none() {
            self.dir.save(HARVEST, &harvest)?;
        }
        Ok(harvest)
    }

    async fn deliver(
        &self,
        harvest: Result<ImportedWork>,
        mut report: RunReport,
    ) -> Result<RunReport> {
        let project = self.project.clone();
        let manifest = self.manifest.clone();
        let harvest = harvest?;
        let secrets = self.redactor.clone();
        let unknown = self.unknown_secrets.clone();
        blocking(move || {
            let unsearched = unknown.into_iter().map(|secret| Leak {
                secret,
                place: "work that could not be searched".to_owned(),
                object: None,
            });
            if harvest.tip != report.start_commit {
                report.leaks = secrets::scan(&project, &harvest.tip, &manifest.known(), &secrets)?
                    .into_iter()
                    .chain(unsearched)
                    .collect();
            }
            deliver(&project, &manifest, &harvest, max_import(&project)?, &mut report)?;
            secrets::mark_kept_refs(&project, &mut report.kept, &manifest.known(), &secrets)?;
            if harvest.unsaved.is_none() {
                runs::unpin(&project, &report.id)?;
            }
            Ok(report)
        })
        .await
    }

    fn import_failed(&self, mut report: RunReport, error: Error) -> RunReport {
        if report.end_commit.is_none() {
            report.kept = checkpoints::keep_the_last(&self.project, &self.dir.id);
        }
        let files = workspace_on_host(self.dir.path());
        report.outcome = Outcome::ImportFailed;
        let deadline = self.manifest.report.started_at + (self.spec.lifetime + self.extension());
        if let Some(limit) = self.provider.as_remote().and_then(|remote| remote.keep_limit()) {
            report.collect_by = Some(deadline + limit);
        }
        report.detail = Some(match self.provider.as_remote() {
            Some(_) => format!(
                "{error}\nits files are kept in its sandbox at {}; `git pcc sandbox download {} '*' -o DIR` copies them",
                report.provider, report.name
            ),
            None => format!(
                "{error}\nits files are kept in {}; run nothing there, git included",
                files.display()
            ),
        });
        let first = error.hint.map(|hint| hint + "; then ").unwrap_or_default();
        report.hint = Some(format!(
            "{first}`git pcc cleanup` tries again, and `git pcc cleanup --force` gives the files up"
        ));
        report
    }

    /// Once the work is in, and while the sandbox is still being ended. So it follows no links, and leaves the
    /// `.git` that stops the host's git from running there. What it misses goes with [`Self::clear`].
    async fn begin_to_clear(&self) {
        let files = workspace_on_host(self.dir.path());
        let remove = move || {
            let entries = fs::read_dir(files).into_iter().flatten().flatten();
            for entry in entries.filter(|it| it.file_name() != ".git") {
                let _ = fs::remove_dir_all(entry.path());
            }
            Ok(())
        };
        let _ = blocking(remove).await;
    }

    pub async fn clear(&self) -> Result<()> {
        let dir = self.dir.clone();
        blocking(move || dir.remove(MANIFEST)).await
    }
}
