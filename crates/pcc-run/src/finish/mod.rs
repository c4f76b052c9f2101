//! Ends a run, however it stopped: imports the work, delivers it, and destroys the sandbox. Each step is recorded
//! before the next destroys anything, so `cleanup` can take over at any point.

mod deliver;
mod messages;
mod set_aside;

use std::fs;
use std::path::Path;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::blocking;
use pcc_core::{Leak, Outcome, RunReport};
use pcc_repo::integration::secrets;
use pcc_repo::oplog::checkpoints;
use pcc_repo::state::manifest::ImportedWork;
use pcc_repo::state::run_folder::RunStage;
use pcc_repo::state::runs;
use pcc_sandbox::{Channel, workspace_on_host};
use tokio::time::timeout;

use crate::conversation;
use crate::events::EventSink;
use crate::export::EXPORT_TIMEOUT;
use crate::run::{Fingerprint, Run, max_import_bytes, populate_worktree, trust_index_times};

/// A sandbox whose program has ended, and whose channel still works.
pub struct LiveSandbox {
    pub channel: Channel,
    /// The state of the files just before the program started.
    pub fingerprint: Option<Fingerprint>,
}

/// Where the work of a run is after its import or its delivery has failed.
enum WorkLocation<'a> {
    HostFolder(&'a Path),
    RemoteSandbox,
    /// The export succeeded, so the remote sandbox was destroyed.
    Repository,
}

impl WorkLocation<'_> {
    fn describe(&self, provider: &str, session: &str) -> String {
        match self {
            Self::HostFolder(folder) => {
                format!(
                    "its files are kept in {}; run nothing there, git included",
                    folder.display()
                )
            }
            Self::RemoteSandbox => format!(
                "its files are kept in its sandbox at {provider}; `git pcc sandbox download {session} '*' -o DIR` copies them"
            ),
            Self::Repository => {
                "its work is safe in this repository, but may not be on its branch yet".to_owned()
            }
        }
    }
}

impl Run {
    /// Finishes the run, and returns its final report. Without a `live` sandbox, one is started again over the files.
    pub(crate) async fn finish(
        &self,
        live: Option<LiveSandbox>,
        mut report: RunReport,
        events: &EventSink,
    ) -> Result<RunReport> {
        report.undelivered_messages = self.close_mailbox();
        let mut report = self.without_secrets(report);
        // On a full disk this fails, and the work may still fit.
        self.folder.ending().save(&report).or_log("cannot record how a run ended");

        let (imported, populated) = tokio::join!(
            self.import_work(live, events),
            populate_worktree(&self.project, &self.manifest)
        );
        // The work is kept all the same. If the worktree cannot take it, it goes on a side branch.
        populated.or_log("cannot check out the files of a session");
        let imported = match imported {
            Ok(imported) => Ok(imported),
            Err(error) => self.fall_back_on_checkpoint(error, &mut report).await,
        };
        report.resumable = conversation::exists(&self.project, &report.name);

        // Until all the work is in, a remote sandbox has the only copy.
        let is_all_imported = imported.as_ref().is_ok_and(|work| work.unsaved.is_none());
        let release = if is_all_imported {
            self.provider.destroy(self.id())
        } else {
            self.provider.shelve(self.id())
        };
        let (released, report) =
            tokio::join!(release, self.deliver_or_report_failure(imported, report));
        let report = self.without_secrets(report);
        self.record(&report, events).await;
        self.tell_of_undelivered_messages(&report).await;

        // `cleanup` finds a local sandbox by the run's folder. A remote one has a record of its own.
        let is_folder_needed = report.outcome == Outcome::ImportFailed
            || released.is_err() && !self.provider.capabilities().records_sandboxes;
        let removed = if is_folder_needed { Ok(()) } else { self.remove_folder().await };
        if let Err(error) = removed.and(released) {
            events.warn_of_leftovers(error);
        }
        Ok(report)
    }

    /// Redacts the parts of a report that the sandbox chose, such as commit subjects, file names and hosts.
    pub(crate) fn without_secrets(&self, report: RunReport) -> RunReport {
        if self.redactor.is_empty() {
            return report;
        }
        // The other fields are left alone, since a secret may happen to be a word of ours, such as the session's name.
        RunReport {
            detail: self.redactor.redact_record(&report.detail).unwrap_or_default(),
            hint: self.redactor.redact_record(&report.hint).unwrap_or_default(),
            question: self.redactor.redact_record(&report.question).unwrap_or_default(),
            closing_words: self.redactor.redact_record(&report.closing_words).unwrap_or_default(),
            undelivered_messages: (self.redactor.redact_record(&report.undelivered_messages))
                .unwrap_or_default(),
            commits: self.redactor.redact_record(&report.commits).unwrap_or_default(),
            flagged: self.redactor.redact_record(&report.flagged).unwrap_or_default(),
            kept: self.redactor.redact_record(&report.kept).unwrap_or_default(),
            kept_files: self.redactor.redact_record(&report.kept_files).unwrap_or_default(),
            refused_hosts: self.redactor.redact_record(&report.refused_hosts).unwrap_or_default(),
            violations: self.redactor.redact_record(&report.violations).unwrap_or_default(),
            ..report
        }
    }

    /// Brings the work into the host's repository, unless an earlier process has.
    async fn import_work(
        &self,
        live: Option<LiveSandbox>,
        events: &EventSink,
    ) -> Result<ImportedWork> {
        if let Some(imported) = self.folder.imported_work().load()? {
            return Ok(imported);
        }
        if let Some(live) = live {
            match self.export_from(&live, events).await {
                Ok(ImportedWork { unsaved: Some(error), .. }) | Err(error) => {
                    tracing::debug!(%error, "the export failed; starting the sandbox again");
                }
                Ok(imported) => return Ok(imported),
            }
        }

        self.create_history_folders()?;
        // A restart also ends whatever filled the sandbox's memory or its process table.
        self.provider.restart(&self.spec).await?;
        let channel = self.provider.connect_for_the_run(self.id()).await?;
        self.export_from(&LiveSandbox { channel, fingerprint: None }, events).await
    }

    /// Exports the work and the conversation, and records the work if all of it came.
    async fn export_from(&self, sandbox: &LiveSandbox, events: &EventSink) -> Result<ImportedWork> {
        let channel = &sandbox.channel;
        let export_work = async {
            if let Some(start) = &sandbox.fingerprint
                && let Some(end) = self.fingerprint(channel).await
            {
                if end.is_same_as(start) {
                    return Ok(ImportedWork::at_tip(self.manifest.report.start_commit.clone()));
                }
                if end.shows_all_changes_to_git_since(start) {
                    trust_index_times(channel, &self.layout.git_dir.join("index")).await;
                }
            }
            self.export_work(channel).await
        };
        let export_both = async { tokio::join!(export_work, self.save_conversation(channel)) };
        let Ok((imported, conversation_saved)) = timeout(EXPORT_TIMEOUT, export_both).await else {
            return Err(Error::environment("the export timed out"));
        };

        let imported = imported?;
        if let Err(error) = conversation_saved {
            events.warn(format!("the conversation could not be saved: {error}"));
        }
        if imported.unsaved.is_none() {
            self.folder.imported_work().save(&imported)?;
        }
        Ok(imported)
    }

    /// Uses the last checkpoint as the work if the sandbox's files are gone for good, and otherwise returns the error.
    async fn fall_back_on_checkpoint(
        &self,
        export_error: Error,
        report: &mut RunReport,
    ) -> Result<ImportedWork> {
        let Some(loss) = self.provider.check_for_loss(self.id()).await else {
            return Err(export_error);
        };
        let loss = loss.into_error();
        let mut checkpoint = self.last_checkpoint()?;
        let is_unfinished =
            report.repair || self.folder.is_checkpoint_unfinished().load()?.unwrap_or(false);
        let what_is_left = match &mut checkpoint {
            Some(checkpoint) if is_unfinished => {
                set_aside::keep_off_the_branch(&self.project, &self.manifest, checkpoint)?;
                "its last checkpoint is of an unfinished merge or rebase, and is kept off the branch"
            }
            Some(_) => "the branch has its last checkpoint; anything later is lost",
            None => "no checkpoint had any work of its own",
        };
        report.outcome = Outcome::Crashed;
        report.detail = Some(format!("{loss}\n{what_is_left}"));
        report.hint = loss.hint;

        let imported =
            checkpoint.unwrap_or_else(|| ImportedWork::at_tip(report.start_commit.clone()));
        self.folder.ending().save(report)?;
        self.folder.imported_work().save(&imported)?;
        Ok(imported)
    }

    /// Delivers what was imported. If any work is missing or undelivered, the report says where it is.
    async fn deliver_or_report_failure(
        &self,
        imported: Result<ImportedWork>,
        report: RunReport,
    ) -> RunReport {
        let imported = match imported {
            Ok(imported) => imported,
            Err(error) => return self.import_failure_report(report, error),
        };
        let unsaved = imported.unsaved.clone();
        let report = match self.scan_and_deliver(imported, report.clone()).await {
            Ok(delivered) => delivered,
            Err(error) => return self.import_failure_report(report, error),
        };
        if let Some(error) = unsaved {
            let error = error.during("its commits are in, but some of its other work is not");
            return self.import_failure_report(report, error);
        }
        self.start_deleting_workspace().await;
        report
    }

    /// Searches the work for the run's secrets, and puts it on the session's branch.
    async fn scan_and_deliver(
        &self,
        mut imported: ImportedWork,
        mut report: RunReport,
    ) -> Result<RunReport> {
        let project = self.project.clone();
        let manifest = self.manifest.clone();
        let redactor = self.redactor.clone();
        let unknown_secrets = self.unknown_secrets.clone();
        let folder = self.folder.clone();
        blocking(move || {
            set_aside::reject_unfinished_repair(
                &project,
                &folder,
                &manifest,
                &mut imported,
                &mut report,
            )?;
            if imported.tip != report.start_commit {
                report.leaks =
                    secrets::scan(&project, &imported.tip, &manifest.given_commits(), &redactor)?;
                for secret in unknown_secrets {
                    let place = "work that could not be searched".to_owned();
                    report.leaks.push(Leak { secret, place, object: None });
                }
            }
            deliver::deliver(
                &project,
                &manifest,
                &imported,
                max_import_bytes(&project)?,
                &mut report,
            )?;
            secrets::mark_kept_refs(
                &project,
                &mut report.kept,
                &manifest.given_commits(),
                &redactor,
            )?;
            if imported.unsaved.is_none() {
                runs::unpin(&project, &report.id)?;
            }
            Ok(report)
        })
        .await
    }

    fn import_failure_report(&self, mut report: RunReport, error: Error) -> RunReport {
        report.outcome = Outcome::ImportFailed;
        if report.end_commit.is_none() {
            report.kept = checkpoints::archive_after_failed_import(&self.project, self.id());
        }

        let host_folder = workspace_on_host(self.folder.path());
        let shares_host_files = self.provider.capabilities().shares_host_files;
        let work = locate_undelivered_work(shares_host_files, self.folder.stage(), &host_folder);
        if let WorkLocation::RemoteSandbox = work
            && let Some(retention) = self.provider.file_retention()
        {
            let deadline =
                self.manifest.report.started_at + (self.spec.lifetime + self.extension());
            report.collect_by = Some(deadline + retention);
        }
        report.detail =
            Some(format!("{error}\n{}", work.describe(&report.provider, report.name.as_str())));

        let first_step = error.hint.map(|hint| hint + "; then ").unwrap_or_default();
        report.hint = Some(format!(
            "{first_step}`git pcc cleanup` tries again, and `git pcc cleanup --force` deletes the files"
        ));
        report
    }

    /// Stores the final report and the checkpoints. A failure here only warns, since the work is already safe.
    async fn record(&self, report: &RunReport, events: &EventSink) {
        if report.outcome == Outcome::ImportFailed {
            self.folder.ending().save(report).or_log("cannot record that a run's import failed");
        }
        if let Err(error) = checkpoints::archive(&self.project, self.folder.dir()) {
            events.warn(format!("the run's checkpoints could not be kept: {error}"));
        }
        let project = self.project.clone();
        let report = report.clone();
        if let Err(error) = blocking(move || runs::record(&project, &report)).await {
            events.warn(format!("the run could not be recorded: {error}"));
        }
    }

    /// Deletes the workspace's folders while the sandbox is still being destroyed. It therefore follows no links, and
    /// leaves the `.git` that stops the host's git from running there. [`Self::remove_folder`] deletes the rest.
    async fn start_deleting_workspace(&self) {
        let workspace = workspace_on_host(self.folder.path());
        let delete = move || {
            for entry in fs::read_dir(workspace).into_iter().flatten().flatten() {
                if entry.file_name() != ".git" {
                    fs::remove_dir_all(entry.path())
                        .or_trace("an entry of the workspace is deleted later");
                }
            }
            Ok(())
        };
        blocking(delete).await.or_trace("the workspace is deleted later");
    }

    async fn remove_folder(&self) -> Result<()> {
        let folder = self.folder.clone();
        blocking(move || folder.remove()).await
    }
}

fn locate_undelivered_work(
    shares_host_files: bool,
    stage: RunStage,
    host_folder: &Path,
) -> WorkLocation<'_> {
    if shares_host_files {
        WorkLocation::HostFolder(host_folder)
    } else if stage == RunStage::Imported {
        WorkLocation::Repository
    } else {
        WorkLocation::RemoteSandbox
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_sandbox_is_not_said_to_have_the_files_once_they_are_imported() {
        let describe = |stage| {
            locate_undelivered_work(false, stage, Path::new("/runs/1")).describe("e2b", "fix")
        };
        assert!(describe(RunStage::Ended).contains("kept in its sandbox at e2b"));
        assert!(describe(RunStage::Imported).contains("safe in this repository"));
    }
}
