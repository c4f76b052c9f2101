//! Reads the whole state of one task's pull request from its forge, and takes in the commits that others have pushed to it.

use std::collections::BTreeSet;

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{BranchName, Oid, RefName};
use pcc_repo::backlog::Task;
use pcc_repo::backlog::following::{OpenPullRequest, PullRequestNews};
use pcc_repo::integration::rebase;
use pcc_repo::project::Project;
use pcc_repo::state::pull_requests::{ChecksState, PullRequestState};
use pcc_repo::state::sessions::{Session, Sessions};
use pcc_repo::state::tracked_branch;

use super::prompts;
use crate::forge::{self, Checks, Forge, Pull};
use crate::publish;
use crate::scheduler::remote_target;

/// How many failed jobs' logs one repair is given.
const MAX_LOGS: usize = 5;

pub async fn read(project: &Project, forge: &dyn Forge, task: &Task) -> Result<PullRequestNews> {
    let sessions = Sessions::load(project)?;
    let session = sessions.all.iter().find(|session| task.has_session(session));
    let session = session.ok_or_else(|| Error::environment("its session is gone"))?;
    let Some((pull, checks)) = publish::refresh_one(project, forge, session).await? else {
        let name = &session.name;
        let reason =
            format!("the record of its pull request is gone; `git pcc pr {name}` makes it again");
        return Ok(PullRequestNews::NeedsUser(reason));
    };
    let head = pull.head.clone().ok_or_else(|| Error::environment("the forge names no commit"))?;

    match pull.state {
        PullRequestState::Closed => Ok(PullRequestNews::Closed),
        PullRequestState::Merged => {
            let (remote, _) = forge::locate(project)?;
            // A parent's branch may have been deleted since, and the merge counts all the same.
            let base = RefName::remote_tracking(&remote, &BranchName::from_short(&pull.base));
            remote_target::fetch(project, &base).or_log("cannot fetch a merged pull request");
            Ok(PullRequestNews::Merged(pull.merge_commit.unwrap_or(head)))
        }
        PullRequestState::Draft | PullRequestState::Open => {
            if let Some(problem) = take_in_pushed_commits(project, session, &head)? {
                return Ok(PullRequestNews::NeedsUser(problem));
            }
            let subject = Subject { project, forge, task, session, pull: &pull, head };
            let open = subject.read_open(checks).await?;
            if open.about_new_comments.is_some() {
                subject.require_same_head().await?;
            }
            Ok(PullRequestNews::Open(open))
        }
    }
}

/// Moves the session to the pull request's head, if someone else has added commits there. Returns the problem if it cannot.
fn take_in_pushed_commits(
    project: &Project,
    session: &Session,
    head: &Oid,
) -> Result<Option<String>> {
    let repo = &project.repo;
    let branch =
        session.checkout.branch.as_ref().ok_or_else(|| Error::environment("it is on no branch"))?;
    let tracking = RefName::remote_tracking(&forge::locate(project)?.0, branch);
    let tip = repo.branch_tip(branch)?.ok_or_else(|| Error::environment("its branch is gone"))?;
    if *head == tip {
        return Ok(None);
    }
    if repo.resolve(&tracking)?.as_ref() != Some(head)
        && remote_target::fetch(project, &tracking)?.is_none_or(|fetched| fetched.tip != *head)
    {
        return Err(
            Error::environment("it does not show the last push yet").hint("it is asked again")
        );
    }
    if repo.reflog_contains(branch, head) || repo.is_ancestor(head, &tip)? {
        return Ok(None);
    }

    let problem = format!("someone has pushed {} to its pull request", head.short());
    if !repo.is_ancestor(&tip, head)? {
        return Ok(Some(format!(
            "{problem}, which lacks commits of {branch}; bring the two together in its worktree"
        )));
    }
    let request = rebase::Request {
        names: vec![session.name.to_string()],
        onto: Some(head.to_string()),
        is_own_pushed_work: true,
        never_stops: true,
        ..rebase::Request::default()
    };
    let report = rebase::rebase(project, &request)?;
    if report.is_success() {
        return Ok(None);
    }
    let cause = report.sessions.into_iter().find_map(|session| session.reason);
    let cause = cause.unwrap_or_else(|| "that conflicts with its uncommitted changes".to_owned());
    Ok(Some(format!("{problem}, and its session cannot follow: {cause}")))
}

/// A pull request that is open.
struct Subject<'a> {
    project: &'a Project,
    forge: &'a dyn Forge,
    task: &'a Task,
    session: &'a Session,
    pull: &'a Pull,
    head: Oid,
}

impl Subject<'_> {
    async fn read_open(&self, checks: Checks) -> Result<OpenPullRequest> {
        let following = &self.task.progress.following;
        let mut new_jobs = checks.failed.clone();
        new_jobs.retain(|job| !following.has_told_of_job(&self.head, &job.name));
        let mut logs = Vec::new();
        for job in new_jobs.iter().take(MAX_LOGS) {
            logs.push(self.forge.job_log(job).await?);
        }

        let mut comments = self.forge.review_comments(self.pull).await?;
        comments.retain(|comment| !following.comment_ids.contains(&comment.id));
        let new_comment_ids = comments.iter().map(|comment| comment.id.clone()).collect();
        let (of_writers, of_strangers): (Vec<_>, Vec<_>) =
            comments.into_iter().partition(|comment| comment.has_write_access);
        let strangers: BTreeSet<_> =
            of_strangers.into_iter().map(|comment| comment.author).collect();

        Ok(OpenPullRequest {
            head: self.head.clone(),
            is_behind: self.why_it_is_behind()?,
            failed_jobs: checks.failed.iter().map(|job| job.name.clone()).collect(),
            about_new_jobs: prompts::about_jobs(&new_jobs, &logs),
            new_comment_ids,
            about_new_comments: prompts::about_comments(
                &self.project.repo,
                &self.head,
                &of_writers,
            ),
            strangers: Vec::from_iter(strangers),
            waits_for: match (checks.state, self.pull.state) {
                (Some(ChecksState::Pending), _) => "its checks",
                (Some(ChecksState::Failing), _) => "someone to run its cancelled checks again",
                (_, PullRequestState::Draft) => "someone to mark it as ready, and to merge it",
                _ => "someone to merge it",
            }
            .to_owned(),
        })
    }

    /// The comments are read after the head, so they may be about a commit that was pushed in between.
    async fn require_same_head(&self) -> Result<()> {
        let now = publish::refresh_one(self.project, self.forge, self.session).await?;
        if now.is_some_and(|(pull, _)| pull.head == self.pull.head) {
            return Ok(());
        }
        Err(Error::environment("someone has just pushed to it").hint("it is asked again"))
    }

    fn why_it_is_behind(&self) -> Result<Option<String>> {
        let Self { project, session, pull, .. } = *self;
        let branches = project.repo.branches()?;
        let target = tracked_branch::target(project, &branches, session);
        let base = BranchName::from_short(&pull.base);
        if base.is_session_branch()
            && target.is_some_and(|target| branches.name_on_remote(&target) != base)
        {
            return Ok(Some("what it builds on has been merged".to_owned()));
        }
        if !pull.has_conflicts {
            return Ok(None);
        }

        // A forge may go on reporting a conflict for a while after it was resolved.
        let fetched = remote_target::fetch_for(project, session)?;
        if project.repo.is_ancestor(&fetched.tip, &self.head)? {
            return Ok(None);
        }
        Ok(Some(format!("its pull request conflicts with {base}")))
    }
}
