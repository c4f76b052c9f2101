//! Finds and destroys sandboxes that no run has any more.

use pcc_core::RunId;
use pcc_core::error::Result;
use pcc_repo::project::Project;
use pcc_sandbox::remote::SandboxRecords;
use pcc_sandbox::{Options, Provider, catalogue, registry};

use crate::cleanup::{Report, Request};
use crate::{EventSink, RunOptions, site};

pub async fn sweep(
    project: &Project,
    request: Request,
    report: &mut Report,
    feed: &EventSink,
) -> Result<()> {
    let site = site(project, None, Some(feed));
    let tickets = SandboxRecords::of(&site);
    let is_stray = |id: &RunId| !project.state.run_dir(id).path().exists();
    for ticket in tickets.all().into_iter().filter(|it| is_stray(&it.run)) {
        let destroy = async {
            registry::open(&ticket.provider, &site, &ticket.options)
                .await?
                .destroy(&ticket.run)
                .await
        };
        match if request.dry_run { Ok(()) } else { destroy.await } {
            // One that was asked for a moment ago, and has not appeared, is looked for again next time.
            Ok(()) if !request.dry_run && tickets.has(&ticket.run) => {}
            Ok(()) => report.removed.push(ticket.run.clone()),
            Err(error) if request.force => {
                feed.warn(format!(
                    "{error}; forgetting it, so remove {} at {} yourself",
                    ticket.remains(),
                    ticket.provider
                ));
                tickets.remove(&ticket.run);
            }
            Err(error) => {
                let hint = error.hint.iter().map(|it| format!("{it}; then ")).collect::<String>();
                let error =
                    error.during(format_args!("{} may still have a sandbox", ticket.provider));
                report.problems.push(error.hint(
                    hint + "run `git pcc cleanup` again, or give it --force to forget the sandbox",
                ));
            }
        }
    }
    let settled = RunOptions::default().settle(&project.settings).ok();
    for facts in catalogue::ALL {
        let options = match &settled {
            _ if facts.is_default => Options::default(),
            Some(it) if it.wishes.is_enabled(facts.name) => it.options.clone(),
            // A pool's empty container outlasts its runs and their records.
            Some(it) if facts.name == catalogue::DOCKER_POOL && site.records.exists() => {
                it.options.clone()
            }
            _ => continue,
        };
        // A provider that is not there has left nothing that could be reached.
        let Ok(provider) = registry::open(facts.name, &site, &options).await else { continue };
        match destroy_listed(&*provider, |id| is_stray(id) && !tickets.has(id), request.dry_run)
            .await
        {
            Ok(ids) => report.removed.extend(ids),
            Err(error) if facts.is_default => return Err(error),
            Err(error) => {
                feed.warn(format!("{} was not searched for stray sandboxes: {error}", facts.name))
            }
        }
    }
    Ok(())
}

async fn destroy_listed(
    provider: &dyn Provider,
    is_stray: impl Fn(&RunId) -> bool,
    dry_run: bool,
) -> Result<Vec<RunId>> {
    let strays: Vec<_> = provider.list().await?.into_iter().filter(is_stray).collect();
    if !dry_run {
        for id in &strays {
            provider.destroy(id).await?;
        }
        if let Some(remote) = provider.as_remote() {
            remote.tidy().await?;
        }
    }
    Ok(strays)
}
