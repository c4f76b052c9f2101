//! Pushes sessions from the host and opens or updates their pull requests, and asks how those stand.

use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Serialize;

use super::Feed;
use crate::error::{Error, Result};
use crate::forge::{self, GitHub, Proposal, Pull};
use crate::model::redact::Redactor;
use crate::model::{RunId, units};
use crate::ops::pulls::{self, Record, Seen, text};
use crate::ops::roster::{Roster, Session};
use crate::ops::work_state::{self, WorkState};
use crate::ops::{Project, compare, merges};

#[derive(Default)]
pub struct Options {
    pub title: Option<String>,
    pub base: Option<String>,
    /// Not a draft.
    pub ready: bool,
    /// Accepts files from a sandbox that CI runs.
    pub trust: bool,
    pub skips_hooks: bool,
}

#[derive(Serialize)]
pub struct Published {
    #[serde(flatten)]
    pub seen: Seen,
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
    pub(super) fn refusing(names: &[String], error: &Error) -> Self {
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

pub(super) fn check_access(project: &Project) -> Result<()> {
    let (_, address) = pulls::address(project)?;
    forge::token(&address.host, address.is_named).map(drop)
}

/// Without names, the current session. Those that are named together, or came from one batch, link to each other.
pub async fn publish(
    project: &Project,
    names: &[String],
    options: &Options,
    feed: &Feed,
) -> Result<Report> {
    let (roster, note) = (Roster::load(project)?, |text| feed.note(text));
    let wanted = if names.is_empty() {
        vec![None]
    } else {
        names.iter().map(|name| Some(name.as_str())).collect()
    };
    let mut sessions =
        wanted.into_iter().map(|name| roster.find(project, name)).collect::<Result<Vec<_>>>()?;
    // One that is stacked on another was made after it.
    sessions.sort_by_cached_key(|it| (it.created_at(), it.name.clone()));
    sessions.dedup_by_key(|it| &it.name);
    let (github, mut report) = (GitHub::new(pulls::address(project)?.1, &note)?, Report::default());
    let (together, mut groups) = ((sessions.len() > 1).then(RunId::random), Vec::new());
    for session in sessions {
        match publish_one(project, &github, session, options, together.as_ref(), feed).await {
            Ok((record, created)) => {
                if let Err(error) = warn_of_doubts(project, session, feed) {
                    feed.warn(format!("the state of {} is unknown: {error}", session.name));
                }
                report.pull_requests.push(Published { seen: record.seen, created });
                groups.push(record.group);
            }
            Err(error) => report
                .refused
                .push(Refusal { name: session.name.to_string(), reason: error.sentence() }),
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
fn warn_of_doubts(project: &Project, session: &Session, feed: &Feed) -> Result<()> {
    let name = &session.name;
    match work_state::of_all(project, [session])?.get(name) {
        Some(WorkState::TaskFailed) => feed.warn(format!("the task of {name} failed")),
        Some(WorkState::CheckFailed) => feed.warn(format!("{name} failed its check")),
        _ => {}
    }
    for attempt in compare::measure(project, &[session])? {
        let paths = Vec::from_iter(attempt.changed_tests.into_iter().map(|it| it.path));
        if !paths.is_empty() {
            feed.warn(format!("{name} changes existing tests: {}", units::some_of(&paths)));
        }
    }
    Ok(())
}

async fn publish_one(
    project: &Project,
    github: &GitHub<'_>,
    session: &Session,
    options: &Options,
    together: Option<&RunId>,
    feed: &Feed,
) -> Result<(Record, bool)> {
    let Options { trust, skips_hooks, .. } = *options;
    let request = pulls::Request { base: options.base.as_deref(), trust, skips_hooks };
    let plan = pulls::plan(project, session, &request)?;
    // Before the push, so that a bad token leaves the remote as it is.
    let existing = github.open_pull_of(&plan.branch).await?;
    let token = Redactor::new([("GITHUB_TOKEN", github.token().expose_secret())]);
    plan.push(project, &token)?;
    for warning in &plan.warnings {
        feed.warn(warning);
    }
    let (title, description) =
        (token.text(options.title.as_ref().unwrap_or(&plan.title)), token.text(&plan.description));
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
        let Pull { title: old, body, base, .. } = &pull;
        // The user may have chosen another base there, but that of a stack follows its sessions.
        let base =
            if options.base.is_some() || base.starts_with("pcc/") { &plan.base } else { base }
                .clone();
        let (title, body) = (
            if options.title.is_some() { title } else { old.clone() },
            text::with_ours(body, &description),
        );
        pull = github.edit(pull, &title, &body, &base).await?;
    }
    let earlier =
        pulls::stored(project)?.into_iter().find(|it| it.is_of(session)).map(|it| it.group);
    let mut record = Record {
        seen: Seen {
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
    record.save(project, &pull).map(|()| (record, created))
}

async fn link(project: &Project, github: &GitHub<'_>, group: &RunId) -> Result<()> {
    let mut all = pulls::stored(project)?;
    let batches = Vec::from_iter(
        all.iter().filter(|it| it.group == *group).filter_map(|it| it.batch.clone()),
    );
    all.retain(|it| {
        it.group == *group || it.batch.as_ref().is_some_and(|batch| batches.contains(batch))
    });
    for record in all.iter().filter(|it| it.seen.state.is_open() && all.len() > 1) {
        let siblings = Vec::from_iter(
            all.iter().map(|it| it.seen.number).filter(|number| *number != record.seen.number),
        );
        let pull = github.pull(record.seen.number).await?;
        let (title, body, base) =
            (pull.title.clone(), text::with_links(&pull.body, &siblings), pull.base.clone());
        github.edit(pull, &title, &body, &base).await?;
    }
    Ok(())
}

/// Asks about each that was last seen open, and returns those too. One that is merged counts as a merge.
pub async fn refresh(project: &Project, feed: &Feed) -> Result<Report> {
    let (note, mut report) = (|text| feed.note(text), Report::default());
    for mut record in pulls::stored(project)?.into_iter().filter(|it| it.seen.state.is_open()) {
        let look = async {
            let github = GitHub::new(record.address.clone(), &note)?;
            let pull = github.pull(record.seen.number).await?;
            if let Some(head) = pull.head.as_ref().filter(|_| pull.state.is_open()) {
                record.seen.checks = github.checks(head).await.unwrap_or_default();
            }
            record.save(project, &pull)
        };
        match look.await {
            Ok(()) => report.pull_requests.push(Published { seen: record.seen, created: false }),
            Err(error) => report
                .refused
                .push(Refusal { name: record.seen.name.to_string(), reason: error.sentence() }),
        }
    }
    if report.pull_requests.iter().any(|it| !it.seen.state.is_open()) {
        merges::reconcile(project, &Roster::load(project)?)?;
    }
    Ok(report)
}
