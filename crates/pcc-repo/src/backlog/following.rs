//! Decides what the state of a task's pull request does to the task. It does no I/O.
//!
//! It is given the whole state each time, and not what has changed, so nothing is missed while no `work` runs.

use jiff::{SignedDuration, Timestamp};
use pcc_core::{Oid, units};
use serde::{Deserialize, Serialize};

use super::instructions::{Instruction, Source};
use super::{Editor, Stage, Stop, Task, TaskId};

/// How long a forge may fail to answer before the user is asked to step in.
const MAX_SILENCE: SignedDuration = SignedDuration::from_hours(1);

/// What has been done about a task's pull request. It is stored, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Following {
    /// How many times the pull request has sent the task back to its agent.
    pub repairs: u32,
    /// The last commit on which a job has failed, and the names of those jobs that the agent has been told of.
    pub failed_jobs: Option<(Oid, Vec<String>)>,
    /// The ids of the comments that were passed on, or passed over.
    pub comment_ids: Vec<String>,
    /// What the pull request waits for, in words.
    pub waits_for: Option<String>,
    /// Since when the forge has not answered.
    pub silent_since: Option<Timestamp>,
}

/// What a forge has said of a pull request.
pub enum PullRequestNews {
    Merged(Oid),
    Closed,
    Open(OpenPullRequest),
    /// The forge could not be asked, for this reason.
    Unknown(String),
    /// Nothing can be done about it without the user, for this reason.
    NeedsUser(String),
}

pub struct OpenPullRequest {
    pub head: Oid,
    /// Why it must be brought together with its base, if it must.
    pub is_behind: Option<String>,
    pub failed_jobs: Vec<String>,
    /// The words for the agent about the failed jobs that it has not been told of.
    pub about_new_jobs: Option<String>,
    /// The ids of the comments that have not been seen before, whoever wrote them.
    pub new_comment_ids: Vec<String>,
    /// The words for the agent about those of them that people with write access wrote.
    pub about_new_comments: Option<String>,
    /// The authors of the others.
    pub strangers: Vec<String>,
    pub waits_for: String,
}

impl Following {
    pub fn has_told_of_job(&self, head: &Oid, job: &str) -> bool {
        (self.failed_jobs.as_ref())
            .is_some_and(|(commit, jobs)| commit == head && jobs.iter().any(|told| told == job))
    }

    /// Returns why the agent gets no further repair, if it has had as many as it may.
    pub fn refusal(&self, max_repairs: u32, problem: &str) -> Option<String> {
        if self.repairs < max_repairs {
            return None;
        }
        let repairs = units::count_noun(self.repairs as usize, "repair");
        Some(format!("{problem}, and its agent has had {repairs} already (pr.maxRepairs)"))
    }
}

impl Task {
    /// Whether its pull request is asked about. One that needs the user still is, since they may act on the forge.
    pub fn follows_a_pull_request(&self) -> bool {
        let stage = match self.stage() {
            Stage::NeedsYou(stop) => &stop.retry_at,
            stage => stage,
        };
        *stage == Stage::ToMerge && self.progress.step.is_none()
    }
}

impl Editor<'_> {
    pub fn follow_pull_request(&mut self, id: TaskId, news: PullRequestNews, max_repairs: u32) {
        if !matches!(news, PullRequestNews::Unknown(_)) {
            self.change(id, |progress| progress.following.silent_since = None);
        }
        match news {
            PullRequestNews::Merged(commit) => {
                let note = format!("landed as {}, through its pull request", commit.short());
                self.change(id, |progress| progress.commit = Some(commit));
                self.move_to(id, Stage::ToCleanUp, &note);
            }
            PullRequestNews::Closed => self.cancel(id, "its pull request was closed"),
            PullRequestNews::Open(pull) => self.follow_open_pull_request(id, pull, max_repairs),
            PullRequestNews::NeedsUser(reason) => self.hand_to_user(id, reason),
            PullRequestNews::Unknown(reason) => {
                let since = self.task(id).progress.following.silent_since.unwrap_or(self.now);
                self.change(id, |progress| progress.following.silent_since = Some(since));
                if self.now.duration_since(since) >= MAX_SILENCE {
                    self.hand_to_user(id, format!("its pull request cannot be read: {reason}"));
                } else if *self.task(id).stage() == Stage::ToMerge {
                    self.wait_for(id, format!("an answer from the forge ({reason})"));
                }
            }
        }
    }

    fn follow_open_pull_request(&mut self, id: TaskId, pull: OpenPullRequest, max_repairs: u32) {
        let jobs = units::format_short_list(&pull.failed_jobs);
        let problem = match (&pull.is_behind, &pull.about_new_jobs, &pull.about_new_comments) {
            (Some(reason), ..) => Some(reason.clone()),
            (_, Some(_), _) => Some(format!("its pull request fails {jobs}")),
            (_, _, Some(_)) => Some("its pull request has new comments".to_owned()),
            _ => None,
        };
        if let Some(problem) = &problem
            && let Some(refusal) = self.task(id).progress.following.refusal(max_repairs, problem)
        {
            return self.hand_to_user(id, refusal);
        }
        // The jobs run again on the result, and the comments are still there afterwards.
        if let Some(reason) = pull.is_behind {
            let note = format!("is to be brought up to date, since {reason}");
            return self.move_to(id, Stage::ToRepair(reason), &note);
        }

        self.change(id, |progress| progress.following.comment_ids.extend(pull.new_comment_ids));
        for author in pull.strangers {
            self.note(id, &format!("passes over a comment by {author}, who has no write access"));
        }
        let Some(problem) = problem else {
            if pull.failed_jobs.is_empty() {
                return self.wait_for(id, pull.waits_for);
            }
            let reason =
                format!("its pull request still fails {jobs}, and its agent changed nothing");
            return self.hand_to_user(id, reason);
        };

        self.note(id, &format!("needs a repair, since {problem}"));
        self.change(id, |progress| {
            progress.following.repairs += 1;
            progress.following.failed_jobs = Some((pull.head, pull.failed_jobs));
            progress.following.waits_for = None;
        });
        if let Some(text) = pull.about_new_jobs {
            self.instruct(id, Instruction { source: Source::Job, text });
        }
        if let Some(text) = pull.about_new_comments {
            self.instruct(id, Instruction { source: Source::Comments, text });
        }
    }

    fn wait_for(&mut self, id: TaskId, waits_for: String) {
        let task = self.task(id);
        let is_known = task.progress.following.waits_for.as_ref() == Some(&waits_for);
        if !is_known || *task.stage() != Stage::ToMerge {
            self.move_to(id, Stage::ToMerge, &format!("waits for {waits_for}"));
            self.change(id, |progress| progress.following.waits_for = Some(waits_for));
        }
    }

    fn hand_to_user(&mut self, id: TaskId, reason: String) {
        if *self.task(id).stage() != Stage::NeedsYou(Stop::new(&reason, Stage::ToMerge)) {
            self.need_user(id, reason, Stage::ToMerge);
        }
    }
}
