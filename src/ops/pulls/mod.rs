//! The host's side of pull requests: what is to be pushed, and what is known of each. Never calls the API.

pub mod text;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::merges::replay::How;
use super::presence::Presence;
use super::roster::Session;
use super::{Project, background, review, runs, secrets, standing};
use crate::agent::transcript;
use crate::config;
use crate::error::{Error, Result};
use crate::forge::{Address, Checks, Pull, State};
use crate::git::short_name;
use crate::model::redact::Redactor;
use crate::model::terminal::excerpt;
use crate::model::{Oid, RunId, SessionName};
use crate::store::{LandingRecord, Store};

pub const REFRESH_HOOK: &str = "refresh-pull-requests";
const REFRESHED: &str = "pull-requests-seen";
const STALE_AFTER: Duration = Duration::from_secs(60);
const MAX_COMMITS: usize = 100;

/// As `--json` shows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub name: SessionName,
    pub branch: String,
    pub number: u64,
    pub url: String,
    pub state: State,
    pub checks: Option<Checks>,
    pub seen_at: Timestamp,
}

/// Stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub seen: Seen,
    pub address: Address,
    /// Those that share either of these link to each other.
    pub group: RunId,
    pub batch: Option<RunId>,
    pub pushed_at: Timestamp,
}

pub struct Plan {
    pub remote: String,
    pub address: Address,
    pub branch: String,
    pub tip: Oid,
    /// The remote's commit, if the branch has been rewritten since it had that.
    pub replaces: Option<Oid>,
    pub base: String,
    base_tip: Oid,
    pub title: String,
    pub description: String,
    /// Of its first run.
    pub batch: Option<RunId>,
}

pub fn address(project: &Project) -> Result<(String, Address)> {
    let (settings, config) = (&project.settings, project.repo.config());
    let remote = settings
        .text(None, config::GITHUB_REMOTE)
        .unwrap_or_else(|| config.get("remote.pushdefault").unwrap_or("origin").to_owned());
    let url = config.get(&format!("remote.{remote}.url")).ok_or_else(|| {
        Error::environment(format!("there is no remote named {remote}"))
            .hint("add it, or name another with `git config pcc.github.remote NAME`")
    })?;
    let address = Address::new(
        url,
        settings.text(None, config::GITHUB_API).as_deref(),
        settings.text(None, config::GITHUB_REPOSITORY).as_deref(),
    )?;
    Ok((remote, address))
}

/// Fails if there is nothing to push, or something that must not be.
pub fn plan(project: &Project, session: &Session, base: Option<&str>, trust: bool) -> Result<Plan> {
    let (repo, branches, (remote, address)) =
        (&project.repo, project.repo.branches()?, address(project)?);
    if Presence::load(project).run(session).is_some() {
        return Err(Error::environment("its run is under way, or has not been collected")
            .hint("see `git pcc sandbox list`"));
    }
    let (branch, tip) =
        (session.checkout.branch.clone().zip(standing::tip(&branches, session).cloned()))
            .ok_or_else(|| {
                Error::environment("it is on no branch, or has no commit")
                    .hint("make one with `git switch -c NAME`")
            })?;
    let target = standing::target(project, &branches, session);
    let of_target = target.as_deref().map(|name| {
        name.strip_prefix("refs/remotes/")
            .and_then(|it| Some(it.split_once('/')?.1))
            .unwrap_or(short_name(name))
    });
    let base = base.or(of_target).filter(|base| *base != branch);
    let base = base
        .ok_or_else(|| {
            Error::usage("it has no other branch to be merged into")
                .hint("name a session, or a branch with --base")
        })?
        .to_owned();
    let pushed = |name: &str| branches.tip(&format!("refs/remotes/{remote}/{name}"));
    if let Some(below) = base.strip_prefix("pcc/").filter(|_| pushed(&base).is_none()) {
        return Err(Error::environment(format!("it builds on {below}, which has not been pushed"))
            .hint(format!("run `git pcc pr {below}` first")));
    }
    // What the remote lacks goes along, whoever made it.
    let base_tip = pushed(&base).or(branches.any_tip(&base)).ok_or_else(|| {
        Error::usage(format!("there is no branch {base}")).hint("see `git branch --all`")
    })?;
    let known = Vec::from_iter([base_tip].into_iter().chain(branches.local_tip(&base)).cloned());
    let messages = repo.messages(&tip, &known, &[], MAX_COMMITS)?;
    if repo.count_commits(&tip, &known)? == 0 {
        return Err(Error::environment(format!("it has no commits that {base} lacks"))
            .hint("commit its work first"));
    }
    secrets::check_publishable(project, session, &tip, &known[..1])?;
    if let Some(fork) = repo
        .merge_base(&tip, known.last().unwrap_or(base_tip))?
        .filter(|_| session.is_sandboxed() && !trust)
    {
        let mut flagged = review::flag(repo, &repo.changes(&fork, &tip)?)?;
        flagged.retain(|it| it.reason == review::RUNS_IN_CI);
        review::refuse_unread(&session.name, &flagged)?;
    }
    let first_run = runs::of_session(project, session)?.into_iter().next();
    let (title, messages) = runs::summarise(messages, first_run.as_ref(), &session.name);
    let said = transcript::all_in(&project.state.conversation_dir(&session.name))
        .next()
        .and_then(|it| transcript::prompts(&it, 1).pop());
    let prompt =
        said.or(first_run.as_ref().filter(|run| run.agent.is_some()).map(|run| run.task.clone()));
    let subjects = Vec::from_iter(
        messages.iter().map(|it| excerpt(it.lines().next().unwrap_or_default(), 200)),
    );
    let is_rewritten =
        |old: &&Oid| !repo.is_ancestor(old, &tip).unwrap_or(true) && repo.was_once_at(&branch, old);
    Ok(Plan {
        replaces: pushed(&branch).filter(is_rewritten).cloned(),
        description: text::describe(
            prompt.as_deref(),
            &Vec::from_iter(subjects.iter().map(String::as_str)),
        ),
        batch: first_run.and_then(|run| run.batch),
        base_tip: base_tip.clone(),
        remote,
        address,
        branch,
        tip,
        base,
        title,
    })
}

impl Plan {
    /// Unless its commits hold one of these secrets.
    pub fn push(&self, project: &Project, secrets: &Redactor) -> Result<()> {
        if let Some(leak) =
            secrets::scan(project, &self.tip, std::slice::from_ref(&self.base_tip), secrets)?
                .first()
        {
            return Err(secrets::refusal(leak));
        }
        project.repo.push(&self.remote, &self.branch, &self.tip, self.replaces.as_ref())
    }
}

/// Oldest first.
pub fn stored(project: &Project) -> Result<Vec<Record>> {
    Ok(Store::open_existing(&project.state)?
        .map(|store| store.pull_requests())
        .transpose()?
        .unwrap_or_default())
}

impl Record {
    /// An earlier session may have had the same branch.
    pub fn is_of(&self, session: &Session) -> bool {
        session.checkout.branch.as_ref() == Some(&self.seen.branch)
            && session.created_at().is_none_or(|made| made <= self.pushed_at)
    }

    pub fn save(&mut self, project: &Project, pull: &Pull) -> Result<()> {
        let store = Store::open(&project.state)?;
        self.seen = Seen {
            number: pull.number,
            url: pull.url.clone(),
            state: pull.state,
            seen_at: Timestamp::now(),
            ..self.seen.clone()
        };
        if let Some(head) = pull.head.as_ref().filter(|_| pull.state == State::Merged) {
            let commit = pull.merge_commit.as_ref().unwrap_or(head).clone();
            let record =
                LandingRecord { how: How::Squash, commit, remote_target: Some(pull.base.clone()) };
            // Reviewers may have added commits, and the local branch is merged too if those only follow it.
            let local = project
                .repo
                .branch_tip(&self.seen.branch)?
                .filter(|tip| project.repo.is_ancestor(tip, head).unwrap_or(false));
            local.iter().chain([head]).try_for_each(|tip| store.add_landing(tip, &record))?;
        }
        store.save_pull_request(&self.seen.branch, self)
    }
}

/// Has a process of its own ask about those that are open, if none has lately.
pub fn refresh_soon(project: &Project, records: &[Record]) {
    let is_stale = |at: Timestamp| Timestamp::now().duration_since(at).unsigned_abs() > STALE_AFTER;
    if records.iter().any(|it| it.seen.state.is_open() && is_stale(it.seen.seen_at))
        && project.state.stamped(REFRESHED).is_none_or(is_stale)
    {
        project.state.stamp(REFRESHED, Timestamp::now());
        if let Some(mut worker) = background::start_hook(REFRESH_HOOK, project.repo.common_dir()) {
            std::thread::spawn(move || worker.wait());
        }
    }
}
