//! Pushes sessions from the host and opens or updates their pull requests, and asks how those stand.
//! Git, the store and `gh` are used only off the runtime's thread, since a batch may be running on it.

pub mod contents;
pub mod plan;
pub mod text;

use jiff::Timestamp;
use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::redact::Redactor;
use pcc_core::{RunId, units};
use pcc_repo::coordination::merges;
use pcc_repo::github::address::Address;
use pcc_repo::github::token;
use pcc_repo::project::Project;
use pcc_repo::state::pull_requests::{self, PullRequestStatus, Record, State};
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::work_state::{self, WorkState};
use pcc_run::EventSink;
use secrecy::ExposeSecret;
use serde::Serialize;

use crate::compare;
use crate::github::{GitHub, Proposal, Pull};
use plan::Plan;

#[derive(Clone, Default)]
pub struct Options {
    pub title: Option<String>,
    pub base: Option<String>,
    /// Not a draft.
    pub ready: bool,
    /// Whether the body has the session's first prompt.
    pub includes_prompt: bool,
    /// Whether the user's own unpushed commits of the base may be pushed too.
    pub includes_unpushed: bool,
    /// Accepts files from a sandbox that CI runs.
    pub trust: bool,
    pub skips_hooks: bool,
}

#[derive(Serialize)]
pub struct Published {
    #[serde(flatten)]
    pub seen: PullRequestStatus,
    pub created: bool,
}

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
    pub(crate) fn refusing(names: &[String], error: &Error) -> Self {
        Self {
            refused: names
                .iter()
                .map(|name| Refusal { name: name.clone(), reason: error.sentence() })
                .collect(),
            ..Self::default()
        }
    }

    pub fn is_good(&self) -> bool {
        self.refused.is_empty()
    }
}

/// Runs work on the repository or the store in another thread.
async fn on_host<T: Send + 'static>(
    project: &Project,
    work: impl FnOnce(&Project) -> Result<T> + Send + 'static,
) -> Result<T> {
    let project = project.clone();
    blocking(move || work(&project)).await
}

async fn address(project: &Project) -> Result<Address> {
    on_host(project, |project| Ok(plan::address(project)?.1)).await
}

async fn connect<'a>(address: Address, note: &'a dyn Fn(String)) -> Result<GitHub<'a>> {
    let host = address.host.clone();
    let is_named = address.is_named;
    let token = blocking(move || token::token(&host, is_named)).await?;
    GitHub::new(address, token, note)
}

pub(crate) async fn check_access(project: &Project) -> Result<()> {
    let address = address(project).await?;
    blocking(move || token::token(&address.host, address.is_named).map(drop)).await
}

/// The named sessions, or else the current one. One that is stacked on another comes after it.
fn sessions_named(project: &Project, names: &[String]) -> Result<Vec<Session>> {
    let roster = Sessions::load(project)?;
    let mut sessions = Vec::new();
    for name in names {
        sessions.push(roster.find(project, Some(name))?.clone());
    }
    if names.is_empty() {
        sessions.push(roster.find(project, None)?.clone());
    }
    sessions.sort_by_cached_key(|it| (it.created_at(), it.name.clone()));
    sessions.dedup_by_key(|it| it.name.clone());
    Ok(sessions)
}

/// Without names, the current session. Those that are named together, or came from one batch, link to each other.
pub async fn publish(
    project: &Project,
    names: &[String],
    options: &Options,
    feed: &EventSink,
) -> Result<Report> {
    let names = names.to_vec();
    let sessions = on_host(project, move |project| sessions_named(project, &names)).await?;
    let note = |text| feed.note(text);
    let github = connect(address(project).await?, &note).await?;
    let together = (sessions.len() > 1).then(RunId::random);
    let mut report = Report::default();
    let mut groups = Vec::new();
    for session in sessions {
        let name = session.name.to_string();
        match publish_one(project, &github, &session, options, together.as_ref(), feed).await {
            Ok((record, created)) => {
                let doubts = on_host(project, move |project| doubts(project, &session)).await;
                let unknown = |error| vec![format!("the state of {name} is unknown: {error}")];
                for doubt in doubts.unwrap_or_else(unknown) {
                    feed.warn(doubt);
                }
                report.pull_requests.push(Published { seen: record.seen, created });
                groups.push(record.group);
            }
            Err(error) => report.refused.push(Refusal { name, reason: error.sentence() }),
        }
    }
    groups.sort();
    groups.dedup();
    for group in &groups {
        link(project, &github, group).await.unwrap_or_else(|error| {
            feed.warn(format!("the pull requests do not link to each other: {error}"))
        });
    }
    Ok(report)
}

/// A pull request is for review, so doubtful work is pushed when the user names it. They are told what is known.
fn doubts(project: &Project, session: &Session) -> Result<Vec<String>> {
    let name = &session.name;
    let mut doubts = Vec::new();
    match work_state::of_all(project, [session])?.get(name) {
        Some(WorkState::TaskFailed) => doubts.push(format!("the task of {name} failed")),
        Some(WorkState::CheckFailed) => doubts.push(format!("{name} failed its check")),
        _ => {}
    }
    for attempt in compare::measure(project, &[session])? {
        let paths: Vec<_> = attempt.changed_tests.into_iter().map(|it| it.path).collect();
        if !paths.is_empty() {
            doubts.push(format!("{name} changes existing tests: {}", units::some_of(&paths)));
        }
    }
    Ok(doubts)
}

async fn plan(project: &Project, session: &Session, options: &Options) -> Result<Plan> {
    let session = session.clone();
    let options = options.clone();
    on_host(project, move |project| {
        let request = plan::Request {
            base: options.base.as_deref(),
            includes_prompt: options.includes_prompt,
            includes_unpushed: options.includes_unpushed,
            trust: options.trust,
            skips_hooks: options.skips_hooks,
        };
        plan::plan(project, &session, &request)
    })
    .await
}

async fn save(project: &Project, mut record: Record, pull: &Pull) -> Result<Record> {
    let pull = pull.clone();
    on_host(project, move |project| plan::save(&mut record, project, &pull).map(|()| record)).await
}

/// Returns the pull request's record, and whether it was opened just now.
async fn publish_one(
    project: &Project,
    github: &GitHub<'_>,
    session: &Session,
    options: &Options,
    together: Option<&RunId>,
    feed: &EventSink,
) -> Result<(Record, bool)> {
    let plan = plan(project, session, options).await?;
    // Before the push, so that a bad token leaves the remote as it is.
    let existing = github.open_pull_of(&plan.branch).await?;
    let token = Redactor::new([("GITHUB_TOKEN", github.token().expose_secret())]);
    let title = token.text(options.title.as_ref().unwrap_or(&plan.title));
    let description = token.text(&plan.description);
    let plan = on_host(project, move |project| plan.push(project, &token).map(|()| plan)).await?;
    for warning in &plan.warnings {
        feed.warn(warning);
    }
    let proposal = Proposal {
        branch: &plan.branch,
        base: &plan.base,
        title: &title,
        body: &text::with_ours("", &description),
        is_draft: !options.ready,
    };
    let (mut pull, created) = match existing {
        Some(pull) => (pull, false),
        None => github.create(&proposal).await?,
    };
    if !created {
        // The user may have chosen another base there, but that of a stack follows its sessions.
        let follows_the_plan = options.base.is_some() || pull.base.starts_with("pcc/");
        let base = if follows_the_plan { plan.base.clone() } else { pull.base.clone() };
        let title = if options.title.is_some() { title } else { pull.title.clone() };
        let body = text::with_ours(&pull.body, &description);
        pull = github.edit(pull, &title, &body, &base).await?;
    }
    // The push has happened, so it is recorded even if this fails.
    let readiness = if options.ready && pull.state == State::Draft {
        github.mark_ready(&mut pull).await
    } else {
        Ok(())
    };
    let its_session = session.clone();
    let earlier = on_host(project, move |project| {
        let its_own = pull_requests::stored(project)?.into_iter().find(|it| it.is_of(&its_session));
        Ok(its_own.map(|it| it.group))
    })
    .await?;
    let record = Record {
        seen: PullRequestStatus {
            name: session.name.clone(),
            branch: plan.branch,
            number: pull.number,
            url: pull.url.clone(),
            state: pull.state,
            checks: None,
            seen_at: Timestamp::now(),
        },
        group: together.cloned().or(earlier).unwrap_or_else(RunId::random),
        batch: plan.batch,
        address: plan.address,
        pushed_at: Timestamp::now(),
    };
    let record = save(project, record, &pull).await?;
    readiness.map(|()| (record, created))
}

async fn link(project: &Project, github: &GitHub<'_>, group: &RunId) -> Result<()> {
    let mut all = on_host(project, pull_requests::stored).await?;
    let batches: Vec<_> =
        all.iter().filter(|it| it.group == *group).filter_map(|it| it.batch.clone()).collect();
    all.retain(|it| {
        it.group == *group || it.batch.as_ref().is_some_and(|batch| batches.contains(batch))
    });
    for record in all.iter().filter(|it| it.seen.state.is_open() && all.len() > 1) {
        let siblings: Vec<_> = all
            .iter()
            .map(|it| it.seen.number)
            .filter(|number| *number != record.seen.number)
            .collect();
        let pull = github.pull(record.seen.number).await?;
        let title = pull.title.clone();
        let body = text::with_links(&pull.body, &siblings);
        let base = pull.base.clone();
        github.edit(pull, &title, &body, &base).await?;
    }
    Ok(())
}

/// Asks about each that was last seen open, and returns those too. One that is merged counts as a merge.
pub async fn refresh(project: &Project, feed: &EventSink) -> Result<Report> {
    let note = |text| feed.note(text);
    let mut report = Report::default();
    let stored = on_host(project, pull_requests::stored).await?;
    for mut record in stored.into_iter().filter(|it| it.seen.state.is_open()) {
        let name = record.seen.name.to_string();
        let look = async {
            let github = connect(record.address.clone(), &note).await?;
            let pull = github.pull(record.seen.number).await?;
            if let Some(head) = pull.head.as_ref().filter(|_| pull.state.is_open()) {
                record.seen.checks = github.checks(head).await.unwrap_or_default();
            }
            save(project, record, &pull).await
        };
        match look.await {
            Ok(record) => {
                report.pull_requests.push(Published { seen: record.seen, created: false })
            }
            Err(error) => report.refused.push(Refusal { name, reason: error.sentence() }),
        }
    }
    if report.pull_requests.iter().any(|it| !it.seen.state.is_open()) {
        on_host(project, |project| merges::reconcile(project, &Sessions::load(project)?).map(drop))
            .await?;
    }
    Ok(report)
}
