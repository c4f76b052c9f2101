//! Pushes sessions from the host, opens or updates their pull requests, and refreshes what is known of those.
//!
//! Git, the database, `gh` and `glab` block, so they are used only on other threads. A batch may be running on the
//! runtime's.

mod contents;
pub mod invariants;
mod plan;
mod refresh;
mod text;

use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::{RunId, units};
use pcc_repo::forge::token;
use pcc_repo::project::Project;
use pcc_repo::state::pull_requests::{
    self, PullRequestRecord, PullRequestState, PullRequestStatus,
};
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::work_state::{self, WorkState};
use pcc_run::EventSink;
use serde::Serialize;

use crate::compare;
use crate::forge::{self, Forge, Proposal, Pull};
use plan::Plan;
pub use refresh::refresh;
pub(crate) use refresh::refresh_one;

/// The options of `pr`.
#[derive(Clone, Default)]
pub struct Options {
    pub title: Option<String>,
    /// The branch to be merged into, in place of the session's target.
    pub base: Option<String>,
    /// Whether the pull request is to be ready for review, and not a draft.
    pub ready: bool,
    /// Whether the body has the session's first prompt.
    pub includes_prompt: bool,
    /// Whether the user's own unpushed commits of the base may be pushed too.
    pub includes_unpushed: bool,
    /// Whether the user accepts files from a sandbox that CI runs.
    pub trust: bool,
    pub skips_hooks: bool,
}

/// A pull request that was opened, updated or refreshed.
#[derive(Serialize)]
pub struct Published {
    #[serde(flatten)]
    pub seen: PullRequestStatus,
    pub created: bool,
}

/// A session that could not be published or refreshed, and why.
#[derive(Serialize)]
pub struct Refusal {
    pub name: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub pull_requests: Vec<Published>,
    pub refused: Vec<Refusal>,
}

impl Report {
    /// Returns the report in which every named session is refused for one reason.
    pub(crate) fn all_refused(names: &[String], error: &Error) -> Self {
        Self {
            refused: names
                .iter()
                .map(|name| Refusal { name: name.clone(), reason: error.with_next_step() })
                .collect(),
            ..Self::default()
        }
    }

    pub fn is_success(&self) -> bool {
        self.refused.is_empty()
    }
}

/// Runs work on the repository or the store in another thread.
async fn blocking_on<T: Send + 'static>(
    project: &Project,
    work: impl FnOnce(&Project) -> Result<T> + Send + 'static,
) -> Result<T> {
    let project = project.clone();
    blocking(move || work(&project)).await
}

/// Fails unless the remote is on a forge and there is a token for it. It does not call the forge.
pub(crate) async fn check_access(project: &Project) -> Result<()> {
    blocking_on(project, |project| {
        let (_, address) = forge::locate(project)?;
        token::find_token(&address).map(drop)
    })
    .await
}

/// Returns the named sessions, or else the current one. They are oldest first, so a session that is stacked on
/// another comes after it.
fn sessions_named(project: &Project, names: &[String]) -> Result<Vec<Session>> {
    let sessions = Sessions::load(project)?;
    let mut chosen = Vec::new();
    for name in names {
        chosen.push(sessions.find(project, Some(name))?.clone());
    }
    if names.is_empty() {
        chosen.push(sessions.find(project, None)?.clone());
    }
    chosen.sort_by_cached_key(|session| (session.created_at(), session.name.clone()));
    chosen.dedup_by_key(|session| session.name.clone());
    Ok(chosen)
}

/// Publishes the named sessions, or the current one. The pull requests of sessions that are named together, or that
/// came from one batch, link to each other.
pub async fn publish(
    project: &Project,
    names: &[String],
    options: &Options,
    events: &EventSink,
) -> Result<Report> {
    let names = names.to_vec();
    let sessions = blocking_on(project, move |project| sessions_named(project, &names)).await?;
    let forge = forge::connect(project, events).await?;
    let shared_group = if sessions.len() > 1 { Some(RunId::random()) } else { None };
    let mut report = Report::default();
    let mut groups = Vec::new();
    for session in sessions {
        let name = session.name.to_string();
        match publish_one(project, &*forge, &session, options, shared_group.as_ref(), events).await
        {
            Ok((record, created)) => {
                let warnings =
                    blocking_on(project, move |project| quality_warnings(project, &session))
                        .await
                        .unwrap_or_else(|error| {
                            vec![format!("the state of {name} is unknown: {error}")]
                        });
                for warning in warnings {
                    events.warn(warning);
                }
                report.pull_requests.push(Published { seen: record.seen, created });
                groups.push(record.group);
            }
            Err(error) => report.refused.push(Refusal { name, reason: error.with_next_step() }),
        }
    }
    groups.sort();
    groups.dedup();
    for group in &groups {
        if let Err(error) = link_related(project, &*forge, group).await {
            events.warn(format!("the pull requests do not link to each other: {error}"));
        }
    }
    Ok(report)
}

/// Returns warnings about a failed task, a failed check and changed tests. A pull request is for review, so such
/// work is still pushed when the user names it.
fn quality_warnings(project: &Project, session: &Session) -> Result<Vec<String>> {
    let name = &session.name;
    let mut warnings = Vec::new();
    match work_state::for_sessions(project, [session])?.get(name) {
        Some(WorkState::TaskFailed) => warnings.push(format!("the task of {name} failed")),
        Some(WorkState::CheckFailed) => warnings.push(format!("{name} failed its check")),
        _ => {}
    }
    for attempt in compare::measure(project, &[session])? {
        let paths: Vec<_> = attempt.changed_tests.into_iter().map(|test| test.path).collect();
        if !paths.is_empty() {
            warnings.push(format!(
                "{name} changes existing tests: {}",
                units::format_short_list(&paths)
            ));
        }
    }
    Ok(warnings)
}

async fn plan(project: &Project, session: &Session, options: &Options) -> Result<Plan> {
    let session = session.clone();
    let options = options.clone();
    blocking_on(project, move |project| plan::plan(project, &session, &options)).await
}

async fn stored_record(project: &Project, session: &Session) -> Result<Option<PullRequestRecord>> {
    let session = session.clone();
    blocking_on(project, move |project| pull_requests::find_for(project, &session)).await
}

async fn save(
    project: &Project,
    mut record: PullRequestRecord,
    pull: &Pull,
) -> Result<PullRequestRecord> {
    let pull = pull.clone();
    blocking_on(project, move |project| plan::save(&mut record, project, &pull).map(|()| record))
        .await
}

/// Pushes one session, and opens or updates its pull request. Returns the pull request's record, and whether it was
/// opened just now.
async fn publish_one(
    project: &Project,
    forge: &dyn Forge,
    session: &Session,
    options: &Options,
    shared_group: Option<&RunId>,
    events: &EventSink,
) -> Result<(PullRequestRecord, bool)> {
    let plan = plan(project, session, options).await?;
    // The forge is asked before the push, so that a bad token leaves the remote as it is.
    let existing = forge.open_pull_of(&plan.branch).await?;
    let token_redactor = forge.token_redactor().clone();
    let title = token_redactor.redact(options.title.as_ref().unwrap_or(&plan.title));
    let earlier = stored_record(project, session).await?;
    let earlier = earlier.filter(|record| record.address.is_same_repository(forge.address()));
    let description =
        text::closing(session.closes_issue(), &token_redactor.redact(&plan.description));
    let plan =
        blocking_on(project, move |project| plan.push(project, &token_redactor).map(|()| plan))
            .await?;
    for warning in &plan.warnings {
        events.warn(warning);
    }

    let proposal = Proposal {
        branch: &plan.branch,
        base: &plan.base,
        title: &title,
        body: &text::with_our_part("", &description),
        is_draft: !options.ready,
    };
    let (mut pull, created) = match existing {
        Some(pull) => (pull, false),
        None => forge.create(&proposal).await?,
    };
    if !created {
        // A base that the user chose on the forge stays. The base of a stacked session follows its parent.
        let updates_base = options.base.is_some() || pull.base.starts_with("pcc/");
        let base = if updates_base { plan.base.to_string() } else { pull.base.clone() };
        let title = if options.title.is_some() { title } else { pull.title.clone() };
        let body = text::with_our_part(&pull.body, &description);
        pull = forge.edit(pull, &title, &body, &base).await?;
    }

    // The push has happened, so it is recorded even if marking the pull request as ready fails.
    let marked_ready = if options.ready && pull.state == PullRequestState::Draft {
        forge.mark_ready(&mut pull).await
    } else {
        Ok(())
    };
    let earlier_group = earlier.map(|record| record.group);
    let record = PullRequestRecord {
        seen: PullRequestStatus {
            name: session.name.clone(),
            branch: plan.branch,
            number: pull.number,
            url: pull.url.clone(),
            state: pull.state,
            checks: None,
            failed_jobs: Vec::new(),
            seen_at: project.now(),
        },
        group: shared_group.cloned().or(earlier_group).unwrap_or_else(RunId::random),
        batch: plan.batch,
        address: plan.address,
        pushed_at: project.now(),
    };
    let record = save(project, record, &pull).await?;
    marked_ready?;
    Ok((record, created))
}

/// Makes each open pull request of a group, and of its members' batches, link to all the others.
async fn link_related(project: &Project, forge: &dyn Forge, group: &RunId) -> Result<()> {
    let mut related = blocking_on(project, pull_requests::load_all).await?;
    related.retain(|record| record.address.is_same_repository(forge.address()));
    let members = related.iter().filter(|record| record.group == *group);
    let batches: Vec<_> = members.filter_map(|record| record.batch.clone()).collect();
    related.retain(|record| {
        record.group == *group || record.batch.as_ref().is_some_and(|batch| batches.contains(batch))
    });
    if related.len() < 2 {
        return Ok(());
    }

    for record in related.iter().filter(|record| record.seen.state.is_open()) {
        let numbers = related.iter().map(|other| other.seen.number);
        let others = numbers.filter(|number| *number != record.seen.number);
        let others: Vec<_> =
            others.map(|number| forge.address().kind.pull_reference(number)).collect();
        let pull = forge.pull(record.seen.number).await?;
        let title = pull.title.clone();
        let body = text::with_links(&pull.body, &others);
        let base = pull.base.clone();
        forge.edit(pull, &title, &body, &base).await?;
    }
    Ok(())
}
