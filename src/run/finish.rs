//! Ends a run, however it stopped: collects the work, delivers it, and removes the sandbox. Each step is
//! recorded before the next destroys anything, so `cleanup` can take over at any point.

use std::time::Duration;

use tokio::time::timeout;

use super::export::Checkpoints;
use super::fingerprint::Fingerprint;
use super::{Feed, Run, conversation, max_import};
use crate::error::{Error, Result};
use crate::model::{Kept, Leak, Outcome, RunReport};
use crate::ops::deliver::deliver;
use crate::ops::manifest::{ENDING, HARVEST, Harvest, MANIFEST};
use crate::ops::runs::{self, CHECKPOINT};
use crate::ops::secrets;
use crate::process::blocking;
use crate::sandbox::{Channel, workspace_on_host};

pub const EXPORT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What the supervisor still has when the program ends.
pub struct Live {
    pub channel: Channel,
    pub checkpoints: Checkpoints,
    /// From just before the program started.
    pub seeded: Option<Fingerprint>,
}

impl Run {
    /// Without a working channel, the sandbox is started again over its files.
    pub async fn finish(
        &self,
        live: Option<Live>,
        mut report: RunReport,
        feed: &Feed,
    ) -> Result<RunReport> {
        // On a full disk this fails, and the work may still fit.
        report = self.without_secrets(report);
        let _ = self.dir.save(ENDING, &report);
        let harvest = self.collect(live, feed).await;
        report.resumable = conversation::exists(&self.project, &report.name);
        let (destroyed, delivered) = tokio::join!(
            self.provider.destroy(&self.dir.id),
            self.deliver(harvest, report.clone())
        );
        let report = self
            .without_secrets(delivered.unwrap_or_else(|error| self.import_failed(report, error)));
        if report.outcome == Outcome::ImportFailed {
            let _ = self.dir.save(ENDING, &report);
        }
        let record = async {
            let (project, report) = (self.project.clone(), report.clone());
            blocking(move || runs::record(&project, &report)).await
        };
        if let Err(error) = record.await {
            feed.warn(format!("the run could not be recorded: {error}"));
        }
        let cleared = match destroyed {
            Ok(()) if report.outcome != Outcome::ImportFailed => self.clear().await,
            other => other,
        };
        if let Err(error) = cleared {
            feed.warn(format!("{error}; run `git pcc cleanup`"));
        }
        Ok(report)
    }

    /// The sandbox chose its commits' subjects, its files' names and the hosts that it tried.
    fn without_secrets(&self, report: RunReport) -> RunReport {
        if self.redactor.is_empty() {
            return report;
        }
        // A secret may happen to be a word of ours, such as the session's name.
        let RunReport { detail, hint, commits, flagged, kept, refused_hosts, violations, .. } =
            &report;
        let theirs = (
            detail.clone(),
            hint.clone(),
            commits.clone(),
            flagged.clone(),
            kept.clone(),
            refused_hosts.clone(),
            violations.clone(),
        );
        let (detail, hint, commits, flagged, kept, refused_hosts, violations) =
            self.redactor.record(&theirs).unwrap_or_default();
        RunReport { detail, hint, commits, flagged, kept, refused_hosts, violations, ..report }
    }

    async fn collect(&self, live: Option<Live>, feed: &Feed) -> Result<Harvest> {
        if let Some(harvest) = self.dir.load(HARVEST)? {
            return Ok(harvest);
        }
        if let Some(live) = live {
            match self.export(&live, feed).await {
                Ok(harvest) => return Ok(harvest),
                Err(error) => {
                    tracing::debug!(%error, "the export failed; starting the sandbox again")
                }
            }
        }
        // This also ends whatever filled its memory or its process table.
        self.provider.destroy(&self.dir.id).await?;
        self.provider.create(&self.spec).await?;
        let channel = self.provider.connect(&self.dir.id).await?;
        self.export(&Live { channel, checkpoints: Checkpoints::new(), seeded: None }, feed).await
    }

    async fn export(
        &self,
        Live { channel, checkpoints, seeded }: &Live,
        feed: &Feed,
    ) -> Result<Harvest> {
        let harvest = async {
            if seeded.is_some() && self.fingerprint(channel).await == *seeded {
                return Ok(Harvest {
                    tip: self.manifest.report.start_commit.clone(),
                    kept: Vec::new(),
                });
            }
            self.harvest(channel, checkpoints).await
        };
        let both = async { tokio::join!(harvest, self.save_conversation(channel)) };
        let (harvest, conversation) = timeout(EXPORT_TIMEOUT, both)
            .await
            .map_err(|_| Error::environment("the export timed out"))?;
        let harvest = harvest?;
        if let Err(error) = conversation {
            feed.warn(format!("the conversation could not be saved: {error}"));
        }
        self.dir.save(HARVEST, &harvest).map(|()| harvest)
    }

    async fn deliver(&self, harvest: Result<Harvest>, mut report: RunReport) -> Result<RunReport> {
        let (project, manifest, harvest) = (self.project.clone(), self.manifest.clone(), harvest?);
        let (secrets, unknown) = (self.redactor.clone(), self.unknown_secrets.clone());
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
            runs::unpin(&project, &report.id).map(|()| report)
        })
        .await
    }

    fn import_failed(&self, mut report: RunReport, error: Error) -> RunReport {
        let checkpoint = self.dir.id.reference(CHECKPOINT);
        let has_checkpoint =
            self.project.repo.resolve(&checkpoint).is_ok_and(|found| found.is_some());
        report.kept = Vec::from_iter(
            has_checkpoint
                .then(|| Kept { what: "the last checkpoint".to_owned(), reference: checkpoint }),
        );
        let files = workspace_on_host(self.dir.path());
        report.outcome = Outcome::ImportFailed;
        report.detail = Some(format!(
            "{error}\nits files are kept in {}; run nothing there, git included",
            files.display()
        ));
        let first = error.hint.map(|hint| hint + "; then ").unwrap_or_default();
        report.hint = Some(format!(
            "{first}`git pcc cleanup` tries again, and `git pcc cleanup --force` gives the files up"
        ));
        report
    }

    pub async fn clear(&self) -> Result<()> {
        let dir = self.dir.clone();
        blocking(move || dir.remove(MANIFEST)).await
    }
}
