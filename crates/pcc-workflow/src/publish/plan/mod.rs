//! The host's side of pull requests: what is to be pushed, and what is known of each. Never calls the API.

use std::slice;

use jiff::Timestamp;
use pcc_agent::transcript;
use pcc_core::error::{Error, Result};
use pcc_core::redact::Redactor;
use pcc_core::{Oid, RunId, RunReport, config};
use pcc_git::PushOutcome;
use pcc_repo::github::address::Address;
use pcc_repo::github::inert_text;
use pcc_repo::integration::commit_messages::{self, Hooks};
use pcc_repo::integration::{secrets, sensitive_paths, submodules};
use pcc_repo::project::Project;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::merges::replay::How;
use pcc_repo::state::merges::scan::MergeScan;
use pcc_repo::state::own_work::{Query, provenance};
use pcc_repo::state::pull_requests::{PullRequestStatus, Record, State};
use pcc_repo::state::runs;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_store::{LandingRecord, Store};

use super::contents::{Borrowed, Contents};
use crate::github::{Pull, ssh};
use crate::publish::{contents, text};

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
    pub warnings: Vec<String>,
}

pub struct Request<'a> {
    /// The branch to be merged into, in place of the session's target.
    pub base: Option<&'a str>,
    /// Whether the body has the session's first prompt.
    pub includes_prompt: bool,
    /// Whether the user's own unpushed commits of the base may be pushed with the session.
    pub includes_unpushed: bool,
    /// Accepts files from a sandbox that CI runs.
    pub trust: bool,
    pub skips_hooks: bool,
}

pub fn address(project: &Project) -> Result<(String, Address)> {
    let settings = &project.settings;
    let config = project.repo.config();
    let remote = settings
        .text(None, config::GITHUB_REMOTE)
        .unwrap_or_else(|| config.get("remote.pushdefault").unwrap_or("origin").to_owned());
    let url = config.get(&format!("remote.{remote}.url")).ok_or_else(|| {
        Error::environment(format!("there is no remote named {remote}"))
            .hint("add it, or name another with `git config pcc.github.remote NAME`")
    })?;
    let api = settings.text(None, config::GITHUB_API);
    let resolved = match api {
        None => ssh::without_alias(url, config.get("core.sshcommand")),
        Some(_) => None,
    };
    let address = Address::new(
        resolved.as_deref().unwrap_or(url),
        api.as_deref(),
        settings.text(None, config::GITHUB_REPOSITORY).as_deref(),
    )?;
    Ok((remote, address))
}

/// Fails if there is nothing to push, or something that must not be. A session that builds on other
/// sessions' unpushed landings is rebased off those first.
pub fn plan(project: &Project, session: &Session, request: &Request) -> Result<Plan> {
    let repo = &project.repo;
    let (remote, address) = address(project)?;
    let survey = MergeScan::take(project, slice::from_ref(session), None)?;
    let branches = &survey.branches;
    let line = &survey.tracked[0];
    if LiveAgents::load(project).run(session).is_some() {
        return Err(Error::environment("its run is under way, or has not been collected")
            .hint("see `git pcc sandbox list`"));
    }
    let (branch, tip) = session.checkout.branch.clone().zip(line.tip.clone()).ok_or_else(|| {
        Error::environment("it is on no branch, or has no commit")
            .hint("make one with `git switch -c NAME`")
    })?;
    let of_target = line.target.as_deref().map(|name| branches.name_on_remote(name));
    let base = request.base.or(of_target.as_deref()).filter(|base| *base != branch);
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
    // In a fork, the target follows another remote than the one that is pushed to.
    let upstream =
        branches.counterpart(&format!("refs/heads/{base}")).and_then(|it| branches.tip(&it));
    let base_tip =
        upstream.or(pushed(&base)).or(branches.local_or_remote_tip(&base)).ok_or_else(|| {
            Error::usage(format!("there is no branch {base}")).hint("see `git branch --all`")
        })?;
    let is_on_a_remote = upstream.or(pushed(&base)).is_some()
        || branches.tip(&format!("refs/remotes/{base}")).is_some();
    if !is_on_a_remote && !request.includes_unpushed {
        return Err(Error::environment(format!(
            "{base} is not known to be on {remote}, and its commits would be published too"
        ))
        .hint(format!("push or fetch {base} first, or publish them with --include-unpushed")));
    }
    let query =
        Query { is_explicit: request.base.is_some(), ..survey.query(project, 0, &tip, base_tip) };
    let Contents { commits, own_base, borrowed } =
        contents::of(query, session, &base, pushed(&branch), request.includes_unpushed)?;
    if let Some(borrowed) = &borrowed
        && let Some(onto) = &borrowed.rebase_onto
    {
        borrowed.require_consent()?;
        let warning = contents::leave_out(project, session, borrowed, onto)?;
        let roster = Sessions::load(project)?;
        let moved = roster.find(project, Some(session.name.as_str()))?;
        let mut plan = plan(project, moved, request)?;
        plan.warnings.insert(0, warning);
        return Ok(plan);
    }
    secrets::check_publishable(project, session, &tip, slice::from_ref(base_tip))?;
    let mut warnings = Vec::new();
    if let Some(borrowed) = borrowed {
        borrowed.require_consent()?;
        let Borrowed { description, .. } = borrowed;
        warnings.push(format!("the pull request of {} also shows {description}", session.name));
    }
    let changes = repo.changes(&own_base, &tip)?;
    let roster = Sessions::load(project)?;
    let others = provenance::other_authors(project, &roster, session, &commits, base_tip)?;
    if (session.is_sandboxed() || !others.is_empty()) && !request.trust {
        let mut flagged = sensitive_paths::flag(repo, &changes)?;
        flagged.retain(|it| it.reason == sensitive_paths::RUNS_IN_CI);
        sensitive_paths::refuse_unread(&session.name, &flagged)?;
    }
    submodules::require_pushed(&submodules::moved_by(project, session, &changes)?)?;
    Hooks { project, are_skipped: request.skips_hooks }.reword_unseen(session, &commits)?;
    let commits = repo.authored_commits(&commits)?;
    let first_run = runs::of_session(project, session)?.into_iter().next();
    let title = inert_text::subject(&commit_messages::title(&commits, None, &session.name));
    let prompt = if request.includes_prompt {
        first_prompt(project, session, first_run.as_ref())
    } else {
        None
    };
    let listed = commits.iter().filter(|it| !it.is_merge());
    let description = text::describe(
        prompt.as_deref(),
        &listed.map(|it| it.message_without_trailers()).collect::<Vec<_>>(),
    );
    let is_rewritten = |old: &&Oid| {
        !repo.is_ancestor(old, &tip).unwrap_or(true) && repo.reflog_contains(&branch, old)
    };
    let mut replaces = pushed(&branch).filter(is_rewritten).cloned();
    let tracking = format!("refs/remotes/{remote}/{branch}");
    if replaces.is_some() && provenance::drops_fetched_work(repo, &tracking, &tip, base_tip)? {
        replaces = None;
    }
    Ok(Plan {
        replaces,
        description,
        batch: first_run.and_then(|run| run.batch),
        base_tip: base_tip.clone(),
        remote,
        address,
        branch,
        tip,
        base,
        title,
        warnings,
    })
}

/// Only Claude Code's conversations are kept. Of another agent's prompt, the run has the first line.
fn first_prompt(project: &Project, session: &Session, run: Option<&RunReport>) -> Option<String> {
    let conversation = transcript::all_in(&project.state.conversation_dir(&session.name)).next();
    let said = conversation.and_then(|it| transcript::prompts(&it, 1).pop());
    said.or_else(|| run.filter(|run| run.agent.is_some()).map(|run| run.task.clone()))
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
        let Self { remote, branch, .. } = self;
        match project.repo.push(remote, branch, &self.tip, self.replaces.as_ref())? {
            PushOutcome::Done => Ok(()),
            PushOutcome::Rejected => Err(Error::environment(format!(
                "cannot push {branch}: {remote} has commits on it that git-pcc did not push"
            ))
            .hint("fetch and merge them first")),
        }
    }
}

pub fn save(record: &mut Record, project: &Project, pull: &Pull) -> Result<()> {
    let store = Store::open(&project.state)?;
    record.seen = PullRequestStatus {
        number: pull.number,
        url: pull.url.clone(),
        state: pull.state,
        seen_at: Timestamp::now(),
        ..record.seen.clone()
    };
    if let Some(head) = pull.head.as_ref().filter(|_| pull.state == State::Merged) {
        let commit = pull.merge_commit.as_ref().unwrap_or(head).clone();
        let landing = LandingRecord {
            how: How::Squash,
            commit,
            remote_target: Some(pull.base.clone()),
            before: None,
            was_rewritten: false,
        };
        // Reviewers may have added commits, and the local branch is merged too if those only follow it.
        let local = project
            .repo
            .branch_tip(&record.seen.branch)?
            .filter(|tip| project.repo.is_ancestor(tip, head).unwrap_or(false));
        local.iter().chain([head]).try_for_each(|tip| store.add_landing(tip, &landing))?;
    }
    store.save_pull_request(&record.seen.branch, record)
}
