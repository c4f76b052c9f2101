//! Asks the forge about stored pull requests, and stores what it says. A merged one counts as its session's merge.

use pcc_core::error::{Error, OrLog, Result};
use pcc_repo::coordination::merges;
use pcc_repo::project::Project;
use pcc_repo::state::pull_requests::{self, PullRequestRecord};
use pcc_repo::state::sessions::Session;
use pcc_run::EventSink;

use super::{Published, Refusal, Report, blocking_on, save, stored_record};
use crate::forge::{self, Checks, Forge, Pull};

/// Asks about each pull request that was last seen open, and reports those.
pub async fn refresh(project: &Project, events: &EventSink) -> Result<Report> {
    let mut report = Report::default();
    let stored = blocking_on(project, pull_requests::load_all).await?;
    for record in stored.into_iter().filter(|record| record.seen.state.is_open()) {
        let name = record.seen.name.to_string();
        let refreshed = async {
            let forge = forge::connect_to(record.address.clone(), events).await?;
            let pull = forge.pull(record.seen.number).await?;
            let checks = checks_if_open(&*forge, &pull).await.or_trace("cannot read the checks");
            save_with_checks(project, record, &pull, &checks.unwrap_or_default()).await
        };
        match refreshed.await {
            Ok(record) => {
                report.pull_requests.push(Published { seen: record.seen, created: false })
            }
            Err(error) => report.refused.push(Refusal { name, reason: error.with_next_step() }),
        }
    }
    if report.pull_requests.iter().any(|published| !published.seen.state.is_open()) {
        reconcile(project).await?;
    }
    Ok(report)
}

/// Asks about one session's pull request, whatever its last seen state. Returns `None` if the session has none.
///
/// Unlike [`refresh`], this fails if the checks of an open pull request cannot be read. One that is no longer open is
/// returned without checks.
pub(crate) async fn refresh_one(
    project: &Project,
    forge: &dyn Forge,
    session: &Session,
) -> Result<Option<(Pull, Checks)>> {
    let Some(record) = stored_record(project, session).await? else { return Ok(None) };
    // In another repository, the same number is someone else's pull request.
    if !record.address.is_same_repository(forge.address()) {
        let name = &session.name;
        return Err(Error::environment(format!(
            "the pull request of {name} is {}, which is not in the remote's repository",
            record.seen.url
        ))
        .hint(format!("change the remote back, or open another with `git pcc pr {name}`")));
    }
    let pull = forge.pull(record.seen.number).await?;
    let checks = checks_if_open(forge, &pull).await?;
    save_with_checks(project, record, &pull, &checks).await?;
    if !pull.state.is_open() {
        reconcile(project).await?;
    }
    Ok(Some((pull, checks)))
}

async fn checks_if_open(forge: &dyn Forge, pull: &Pull) -> Result<Checks> {
    if pull.state.is_open() { forge.checks(pull).await } else { Ok(Checks::default()) }
}

/// Stores a pull request. One that is no longer open keeps the state of its checks as last seen.
async fn save_with_checks(
    project: &Project,
    mut record: PullRequestRecord,
    pull: &Pull,
    checks: &Checks,
) -> Result<PullRequestRecord> {
    if pull.state.is_open() {
        record.seen.checks = checks.state;
    }
    record.seen.failed_jobs = checks.failed.iter().map(|job| job.name.clone()).collect();
    save(project, record, pull).await
}

async fn reconcile(project: &Project) -> Result<()> {
    blocking_on(project, |project| merges::reconcile(project).map(drop)).await
}
