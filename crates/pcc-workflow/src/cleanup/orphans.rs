//! Finds and destroys orphaned sandboxes, which are those whose run no longer has a folder.

use pcc_core::error::Result;
use pcc_core::sandbox_options::Options;
use pcc_core::{ProviderKind, RunId};
use pcc_repo::project::Project;
use pcc_repo::state::run_folder::RunFolder;
use pcc_run::request::ResolvedOptions;
use pcc_run::{EventSink, RunOptions, repo_scope};
use pcc_sandbox::{Location, Provider, RepoScope, SandboxRecords, catalogue, registry};

use super::{Report, Request};

struct Sweep<'a> {
    project: &'a Project,
    scope: RepoScope,
    records: SandboxRecords,
    request: Request,
    events: &'a EventSink,
}

pub async fn destroy_all(
    project: &Project,
    request: Request,
    report: &mut Report,
    events: &EventSink,
) -> Result<()> {
    let scope = repo_scope(project, None, Some(events));
    let sweep = Sweep { project, records: SandboxRecords::open(&scope), scope, request, events };
    sweep.destroy_recorded(report).await;
    sweep.destroy_unrecorded(report).await
}

impl Sweep<'_> {
    fn is_orphan(&self, id: &RunId) -> bool {
        !RunFolder::of(&self.project.state, id).path().exists()
    }

    /// Destroys the orphans that have a record, which says where they are.
    async fn destroy_recorded(&self, report: &mut Report) {
        for record in self.records.all().into_iter().filter(|record| self.is_orphan(&record.run)) {
            if self.request.dry_run {
                report.removed.push(record.run.clone());
                continue;
            }
            let provider = &record.provider;
            let destroy = async {
                let kind = registry::parse_stored_name(provider)?;
                registry::open_provider(kind, &self.scope, &record.options)
                    .await?
                    .destroy(&record.run)
                    .await
            };
            match destroy.await {
                // A sandbox that was asked for a moment ago, and has not appeared, is looked for again next time.
                Ok(()) if self.records.contains(&record.run) => {}
                Ok(()) => report.removed.push(record.run.clone()),
                Err(error) if self.request.force => {
                    let remains = record.describe_leftovers();
                    self.events.warn(format!(
                        "{error}; forgetting it, so remove {remains} at {provider} yourself"
                    ));
                    self.records.remove(&record.run);
                }
                Err(error) => {
                    let first_step = error
                        .hint
                        .as_ref()
                        .map(|hint| format!("{hint}; then "))
                        .unwrap_or_default();
                    let hint = format!(
                        "{first_step}run `git pcc cleanup` again, or give it --force to forget the sandbox"
                    );
                    report.problems.push(
                        error
                            .during(format_args!("{provider} may still have a sandbox"))
                            .hint(hint),
                    );
                }
            }
        }
    }

    /// Asks each provider that is in use for its sandboxes, and destroys the orphans that have no record.
    async fn destroy_unrecorded(&self, report: &mut Report) -> Result<()> {
        // The default providers are searched even if the settings are invalid.
        let resolved = RunOptions::default().resolve(&self.project.settings);
        for kind in ProviderKind::ALL {
            let Some(options) = self.options_to_search(kind, resolved.as_ref().ok()) else {
                continue;
            };
            // A provider that is not there has left nothing that could be reached.
            let Ok(provider) = registry::open_provider(kind, &self.scope, &options).await else {
                continue;
            };
            match self.destroy_listed(&*provider).await {
                Ok(ids) => report.removed.extend(ids),
                Err(error) if provider.capabilities().is_default => return Err(error),
                Err(error) => self
                    .events
                    .warn(format!("{kind} was not searched for orphaned sandboxes: {error}")),
            }
        }
        Ok(())
    }

    /// Returns the options with which to open a provider, or `None` if it is not to be contacted.
    fn options_to_search(
        &self,
        kind: ProviderKind,
        resolved: Option<&ResolvedOptions>,
    ) -> Option<Options> {
        let capabilities = catalogue::capabilities(kind);
        if capabilities.is_default {
            return Some(Options::default());
        }
        let resolved = resolved?;
        // A local pool's empty container outlasts its runs and their records, even if only a flag ever named the pool.
        let may_have_idle_container = capabilities.location == Location::Local
            && capabilities.records_sandboxes
            && self.scope.records_dir.exists();
        if resolved.providers.is_enabled(kind) || may_have_idle_container {
            Some(resolved.sandbox.clone())
        } else {
            None
        }
    }

    async fn destroy_listed(&self, provider: &dyn Provider) -> Result<Vec<RunId>> {
        let mut orphans = provider.list().await?;
        orphans.retain(|id| self.is_orphan(id) && !self.records.contains(id));
        if !self.request.dry_run {
            for id in &orphans {
                provider.destroy(id).await?;
            }
            provider.remove_unused_resources().await?;
        }
        Ok(orphans)
    }
}
