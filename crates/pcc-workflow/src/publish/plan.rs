//! The local side of pull requests: works out what to push and where, pushes it, and stores what the forge says of
//! each pull request. It never calls the forge's API.

use std::slice;

use pcc_agent::transcript;
use pcc_core::error::{Error, Result};
use pcc_core::redact::Redactor;
use pcc_core::{BranchName, Oid, RefName, RunId, RunReport};
use pcc_git::{AuthoredCommit, Branches, CommitInfo, PushOutcome};
use pcc_repo::forge::address::{Address, ForgeKind};
use pcc_repo::forge::inert_text;
use pcc_repo::hook_trust;
use pcc_repo::integration::commit_messages;
use pcc_repo::integration::user_hooks::Hooks;
use pcc_repo::integration::{secrets, sensitive_paths, submodules};
use pcc_repo::project::Project;
use pcc_repo::state::live_agents::LiveAgents;
use pcc_repo::state::merges::replay::MergeMethod;
use pcc_repo::state::merges::scan::MergeScan;
use pcc_repo::state::own_work::{Query, provenance};
use pcc_repo::state::pull_requests::{PullRequestRecord, PullRequestState, PullRequestStatus};
use pcc_repo::state::runs;
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_store::{LandingRecord, Store};

use super::contents::{self, Contents};
use super::{Options, text};
use crate::forge::{self, Pull};

/// What to push for one session, and the text of its pull request.
pub struct Plan {
    pub remote: String,
    pub address: Address,
    pub branch: BranchName,
    pub tip: Oid,
    /// The remote's commit that the push may overwrite, if the branch has been rewritten since it was pushed.
    pub replaces: Option<Oid>,
    /// The branch that the pull request asks to be merged into.
    pub base: BranchName,
    base_tip: Oid,
    pub title: String,
    pub description: String,
    /// The batch of the session's first run.
    pub batch: Option<RunId>,
    pub warnings: Vec<String>,
}

/// Plans a session's push and pull request. It fails if there is nothing to push, or something that must not be pushed.
///
/// This may change the session: one that builds on other sessions' unpushed landings is rebased off those first.
pub fn plan(project: &Project, session: &Session, options: &Options) -> Result<Plan> {
    let repo = &project.repo;
    let (remote, address) = forge::locate(project)?;
    let scan = MergeScan::of_session(project, project.repo.branches()?, session)?;
    let branches = &scan.branches;
    let tracked = &scan.tracked[0];
    if LiveAgents::load(project).unfinished_run(session).is_some() {
        return Err(Error::environment("its run is in progress, or has not been collected")
            .hint("see `git pcc sandbox list`"));
    }
    let (Some(branch), Some(tip)) = (session.checkout.branch.clone(), tracked.tip.clone()) else {
        return Err(Error::environment("it is on no branch, or has no commit")
            .hint("make one with `git switch -c NAME`"));
    };

    let target = tracked.target.as_ref().map(|name| branches.name_on_remote(name));
    let Some(base) =
        options.base.clone().map(BranchName::from_short).or(target).filter(|base| *base != branch)
    else {
        return Err(Error::usage("it has no other branch to be merged into")
            .hint("name a session, or a branch with --base"));
    };
    let base_tip = base_tip(branches, &remote, &base, options.includes_unpushed)?;
    let tracking_ref = RefName::remote_tracking(&remote, &branch);
    let pushed_tip = branches.tip(&tracking_ref);

    let query =
        Query { is_explicit: options.base.is_some(), ..scan.query(project, 0, &tip, base_tip) };
    let Contents { commits, own_base, borrowed } =
        contents::find(query, session, &base, pushed_tip, options.includes_unpushed)?;
    if let Some(borrowed) = &borrowed
        && let Some(onto) = &borrowed.rebase_onto
    {
        borrowed.require_consent()?;
        let warning = contents::rebase_off_borrowed(project, session, borrowed, onto)?;
        let sessions = Sessions::load(project)?;
        let rebased = sessions.find(project, Some(session.name.as_str()))?;
        let mut plan = plan(project, rebased, options)?;
        plan.warnings.insert(0, warning);
        return Ok(plan);
    }

    secrets::check_publishable(project, session, &tip, slice::from_ref(base_tip))?;
    if !options.trust {
        hook_trust::require_safe_push(project)?;
    }
    let mut warnings = Vec::from_iter(hook_trust::warning(project));
    if let Some(borrowed) = borrowed {
        borrowed.require_consent()?;
        let description = borrowed.description;
        warnings.push(format!("the pull request of {} also shows {description}", session.name));
    }
    let changes = repo.changes(&own_base, &tip)?;
    if has_sandbox_work(project, session, &commits, base_tip)? && !options.trust {
        let mut flagged = sensitive_paths::flag(repo, &changes)?;
        flagged.retain(|file| file.reason == sensitive_paths::RUNS_IN_CI);
        sensitive_paths::refuse_if_flagged(&session.name, &flagged, "pr")?;
    }
    submodules::require_pushed(&submodules::moved_by(project, session, &changes)?)?;
    // The hook may refuse a message. The commits are pushed as they are, so its rewording is not used.
    Hooks { project, are_skipped: options.skips_hooks }
        .reword_sandbox_commits(session, &commits)?;

    let commits = repo.authored_commits(&commits)?;
    let first_run = runs::of_session(project, session)?.into_iter().next();
    let mut title = inert_text::subject(&commit_messages::title(&commits, None, &session.name));
    let prompt = if options.includes_prompt {
        first_prompt(project, session, first_run.as_ref())
    } else {
        None
    };
    let messages: Vec<_> = commits
        .iter()
        .filter(|commit| !commit.is_merge())
        .map(AuthoredCommit::message_without_trailers)
        .collect();
    let mut description = text::describe(prompt.as_deref(), &messages);
    if address.kind == ForgeKind::GitLab {
        title = inert_text::gitlab_title(&title);
        description = inert_text::gitlab_description(&description);
    }

    // A forced push may overwrite only an earlier state of this very branch, and no commit that was fetched.
    let mut replaces = None;
    if let Some(pushed_tip) = pushed_tip
        && !repo.is_ancestor(pushed_tip, &tip).unwrap_or(true)
        && repo.reflog_contains(&branch, pushed_tip)
        && !provenance::drops_fetched_work(repo, &tracking_ref, &tip, base_tip)?
    {
        replaces = Some(pushed_tip.clone());
    }

    Ok(Plan {
        remote,
        address,
        branch,
        replaces,
        base,
        base_tip: base_tip.clone(),
        tip,
        title,
        description,
        batch: first_run.and_then(|run| run.batch),
        warnings,
    })
}

/// Returns the commit of the base that the pull request will be compared with. It fails if the base is not on a
/// remote, unless the user allows unpushed commits to be published.
fn base_tip<'a>(
    branches: &'a Branches,
    remote: &str,
    base: &BranchName,
    includes_unpushed: bool,
) -> Result<&'a Oid> {
    let pushed_tip = branches.tip(&RefName::remote_tracking(remote, base));
    if pushed_tip.is_none()
        && let Some(parent) = base.strip_prefix("pcc/")
    {
        return Err(Error::environment(format!(
            "it builds on {parent}, which has not been pushed"
        ))
        .hint(format!("run `git pcc pr {parent}` first")));
    }
    // In a fork, the target follows a different remote from the one that is pushed to.
    let upstream = branches.counterpart(&base.to_ref());
    if let Some(remote_tip) = upstream.and_then(|name| branches.tip(&name)).or(pushed_tip) {
        return Ok(remote_tip);
    }

    let tip = branches.local_or_remote_tip(base).ok_or_else(|| {
        Error::usage(format!("there is no branch {base}")).hint("see `git branch --all`")
    })?;
    let is_remote_tracking_branch = branches.tip(&RefName::from_remote_and_branch(base)).is_some();
    if !is_remote_tracking_branch && !includes_unpushed {
        return Err(Error::environment(format!(
            "{base} is not known to be on {remote}, and its commits would be published too"
        ))
        .hint(format!("push or fetch {base} first, or publish them with --include-unpushed")));
    }
    Ok(tip)
}

/// Whether a sandbox of this session, or of another, made some of the commits.
fn has_sandbox_work(
    project: &Project,
    session: &Session,
    commits: &[CommitInfo],
    base_tip: &Oid,
) -> Result<bool> {
    let sessions = Sessions::load(project)?;
    let other_authors =
        provenance::other_sandbox_authors(project, &sessions, session, commits, base_tip)?;
    Ok(session.is_sandboxed() || !other_authors.is_empty())
}

/// Returns the session's first prompt. Only Claude Code's conversations are kept, so for another agent this is the
/// prompt's first line, which the run has.
fn first_prompt(project: &Project, session: &Session, run: Option<&RunReport>) -> Option<String> {
    let conversation = transcript::all_in(&project.state.conversation_dir(&session.name)).next();
    let prompt = conversation.and_then(|path| transcript::prompts(&path, 1).pop());
    prompt.or_else(|| run.filter(|run| run.agent.is_some()).map(|run| run.task.clone()))
}

impl Plan {
    /// Pushes the branch, unless its commits hold one of these secrets.
    pub fn push(&self, project: &Project, secrets: &Redactor) -> Result<()> {
        let leaks = secrets::scan(project, &self.tip, slice::from_ref(&self.base_tip), secrets)?;
        if let Some(leak) = leaks.first() {
            return Err(secrets::leak_error(leak));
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

/// Updates a record with what the forge says of its pull request, and stores it. A merged pull request is also
/// recorded as a landing.
pub fn save(record: &mut PullRequestRecord, project: &Project, pull: &Pull) -> Result<()> {
    let store = Store::open(&project.state)?;
    record.seen = PullRequestStatus {
        number: pull.number,
        url: pull.url.clone(),
        state: pull.state,
        seen_at: project.now(),
        ..record.seen.clone()
    };
    if pull.state == PullRequestState::Merged
        && let Some(head) = &pull.head
    {
        let commit = pull.merge_commit.as_ref().unwrap_or(head).clone();
        let landing = LandingRecord {
            how: MergeMethod::Squash,
            commit,
            remote_target: Some(pull.base.clone()),
            before: None,
            was_rewritten: false,
        };
        // Reviewers may have added commits, and the local branch is merged too if those only follow it.
        let local_tip = project
            .repo
            .branch_tip(&record.seen.branch)?
            .filter(|tip| project.repo.is_ancestor(tip, head).unwrap_or(false));
        for tip in local_tip.iter().chain([head]) {
            store.add_landing(tip, &landing)?;
        }
    }
    store.save_pull_request(&record.seen.branch, record)
}
