//! What a stand-in knows, whichever API shows it. Branches, conflicts and merges are real git's.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::ForgeKind;
use super::server::FixedAnswer;
use crate::support::Finished;
use crate::support::needs::clean_command;

/// Who writes a comment. The value is the user's id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Person {
    /// May push. On GitLab, that is inherited from a group.
    Writer = 1,
    /// Is a member, and may only read.
    Reader,
    Stranger,
    /// Is a bot that may push.
    Bot,
}

impl Person {
    pub const ALL: [Self; 4] = [Self::Writer, Self::Reader, Self::Stranger, Self::Bot];

    pub fn login(self) -> &'static str {
        match self {
            Self::Writer => "writer",
            Self::Reader => "reader",
            Self::Stranger => "stranger",
            Self::Bot => "bot",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub is_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestState {
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Debug)]
pub struct PullRequest {
    pub number: u64,
    /// On GitLab, a draft's title starts with `Draft: `.
    pub title: String,
    pub body: String,
    pub base: String,
    /// The name of the branch.
    pub head: String,
    pub head_commit: String,
    pub is_draft: bool,
    pub is_from_fork: bool,
    pub state: RequestState,
    pub merge_commit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobStatus {
    Running,
    Passed,
    Failed,
    /// Failed with `allow_failure` or `continue-on-error`.
    FailedButAllowed,
    Cancelled,
    AwaitingApproval,
}

pub struct Job {
    pub id: u64,
    pub name: String,
    pub status: JobStatus,
    pub output: String,
    pub is_retried: bool,
}

/// A workflow run, or a pipeline.
pub struct Run {
    pub id: u64,
    pub commit: String,
    pub jobs: Vec<Job>,
}

impl Run {
    pub fn current_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| !job.is_retried)
    }

    pub fn status(&self) -> JobStatus {
        use JobStatus::{AwaitingApproval, Cancelled, Failed, Passed, Running};
        let some_job_is = |status: &JobStatus| self.current_jobs().any(|job| job.status == *status);
        let otherwise = if self.jobs.is_empty() { Running } else { Passed };
        [Running, Failed, Cancelled, AwaitingApproval]
            .into_iter()
            .find(some_job_is)
            .unwrap_or(otherwise)
    }
}

/// A comment in the conversation, a comment on a line, or a review.
#[derive(Clone)]
pub struct Comment {
    /// The stand-in sets this.
    pub id: u64,
    pub request: u64,
    pub author: Person,
    pub text: String,
    /// The file and the line.
    pub place: Option<(String, usize)>,
    /// The file's lines up to the commented one. The stand-in sets this.
    pub code: Vec<String>,
    /// The id of the line comment that this one answers.
    pub reply_to: Option<u64>,
    /// The id of the review that this line comment is part of.
    pub review: Option<u64>,
    /// GitHub's name for the state, if this is a review.
    pub verdict: Option<&'static str>,
    pub is_resolved: bool,
}

impl Comment {
    pub fn new(request: u64, author: Person, text: &str) -> Self {
        Self {
            id: 0,
            request,
            author,
            text: text.to_owned(),
            place: None,
            code: Vec::new(),
            reply_to: None,
            review: None,
            verdict: None,
            is_resolved: false,
        }
    }

    /// Returns the id of the first comment of this one's thread.
    pub fn thread(&self) -> u64 {
        self.reply_to.unwrap_or(self.id)
    }
}

#[derive(Clone, Copy)]
pub enum Fault {
    RateLimit,
    ServerError,
}

pub struct State {
    pub kind: ForgeKind,
    remote: PathBuf,
    pub fork: Option<PathBuf>,
    pub log_storage: String,
    pub issues: Vec<Issue>,
    pub requests: Vec<PullRequest>,
    pub runs: Vec<Run>,
    pub comments: Vec<Comment>,
    pub page_size: usize,
    pub faults: VecDeque<Fault>,
    pub fixed_answers: Vec<FixedAnswer>,
    pub has_no_drafts: bool,
    last_id: u64,
}

/// Returns when the thing with an id or a number was made. A higher one is later.
pub fn time_of(id: u64) -> String {
    jiff::Timestamp::from_second(1_767_225_600 + id as i64).unwrap().to_string()
}

/// Runs git on a bare repository, and returns its output if it succeeds.
fn git(repository: &Path, args: &[&str]) -> Option<String> {
    let mut git = clean_command("git");
    git.env("GIT_CONFIG_NOSYSTEM", "1").arg("--git-dir").arg(repository);
    git.args(["-c", "user.name=Forge", "-c", "user.email=forge@example.com"]);
    let finished = Finished::of(git.args(args));
    if finished.code == 0 { Some(finished.stdout.trim_end().to_owned()) } else { None }
}

impl State {
    pub fn new(kind: ForgeKind, remote: PathBuf) -> Self {
        Self {
            kind,
            remote,
            fork: None,
            log_storage: String::new(),
            issues: Vec::new(),
            requests: Vec::new(),
            runs: Vec::new(),
            comments: Vec::new(),
            page_size: 2,
            faults: VecDeque::new(),
            fixed_answers: Vec::new(),
            has_no_drafts: false,
            last_id: 100,
        }
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn next_number(&self, count_of_its_kind: usize) -> u64 {
        let count = match self.kind {
            ForgeKind::GitHub => self.issues.len() + self.requests.len(),
            ForgeKind::GitLab => count_of_its_kind,
        };
        count as u64 + 1
    }

    pub fn issue(&self, number: u64) -> Option<&Issue> {
        self.issues.iter().find(|issue| issue.number == number)
    }

    pub fn request(&self, number: u64) -> Option<&PullRequest> {
        self.requests.iter().find(|request| request.number == number)
    }

    pub fn request_mut(&mut self, number: u64) -> &mut PullRequest {
        self.requests.iter_mut().find(|request| request.number == number).unwrap()
    }

    pub fn run(&self, id: u64) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }

    pub fn job(&self, id: u64) -> Option<(&Run, &Job)> {
        self.runs.iter().find_map(|run| Some((run, run.jobs.iter().find(|job| job.id == id)?)))
    }

    pub fn comments_on(&self, number: u64) -> impl Iterator<Item = &Comment> {
        self.comments.iter().filter(move |comment| comment.request == number)
    }

    /// Whether a comment is a review that has not been submitted, or is part of one.
    pub fn is_pending(&self, comment: &Comment) -> bool {
        let review = comment.review.unwrap_or(comment.id);
        self.comments.iter().any(|other| other.id == review && other.verdict == Some("PENDING"))
    }

    pub fn open_issue(&mut self, title: &str, body: &str, labels: &[&str]) -> u64 {
        let number = self.next_number(self.issues.len());
        self.issues.push(Issue {
            number,
            title: title.to_owned(),
            body: body.to_owned(),
            labels: labels.iter().map(|label| label.to_string()).collect(),
            is_open: true,
        });
        number
    }

    /// Returns a branch's commit. That of a fork's branch is fetched, so that it can be merged.
    fn tip(&self, branch: &str, is_in_fork: bool) -> Option<String> {
        let name = format!("refs/heads/{branch}");
        if is_in_fork {
            git(&self.remote, &["fetch", "-q", self.fork.as_ref()?.to_str()?, &name])?;
            return git(&self.remote, &["rev-parse", "FETCH_HEAD"]);
        }
        git(&self.remote, &["rev-parse", "--verify", &name])
    }

    /// Moves each open pull request to its branch's latest commit.
    pub fn follow_pushes(&mut self) {
        for index in 0..self.requests.len() {
            let request = &self.requests[index];
            if request.state == RequestState::Open
                && let Some(tip) = self.tip(&request.head, request.is_from_fork)
            {
                self.requests[index].head_commit = tip;
            }
        }
    }

    /// Opens a pull request without a title or a body, and returns its number or why it cannot be opened.
    pub fn open_request(
        &mut self,
        head: &str,
        base: &str,
        is_from_fork: bool,
    ) -> Result<u64, &'static str> {
        let head_commit = self.tip(head, is_from_fork).ok_or("the head branch does not exist")?;
        self.tip(base, false).ok_or("the base branch does not exist")?;
        let mut open = self.requests.iter().filter(|other| other.state == RequestState::Open);
        if open.any(|other| other.head == head && other.is_from_fork == is_from_fork) {
            return Err("a request already exists for this branch");
        }
        let number = self.next_number(self.requests.len());
        self.requests.push(PullRequest {
            number,
            title: String::new(),
            body: String::new(),
            base: base.to_owned(),
            head: head.to_owned(),
            head_commit,
            is_draft: false,
            is_from_fork,
            state: RequestState::Open,
            merge_commit: None,
        });
        Ok(number)
    }

    /// Returns the tree that merging a pull request would give, or `None` if that conflicts.
    pub fn merged_tree(&self, request: &PullRequest) -> Option<String> {
        let base = format!("refs/heads/{}", request.base);
        git(&self.remote, &["merge-tree", "--write-tree", &base, &request.head_commit])
    }

    pub fn merge(&mut self, number: u64) -> Result<String, &'static str> {
        let request = self.request(number).unwrap().clone();
        if request.is_draft || request.state != RequestState::Open {
            return Err("the request is a draft, or is not open");
        }
        let tree = self.merged_tree(&request).ok_or("the request has conflicts")?;
        let base = format!("refs/heads/{}", request.base);
        let commit =
            git(&self.remote, &["commit-tree", "-p", &base, "-m", &request.title, &tree]).unwrap();
        git(&self.remote, &["update-ref", &base, &commit]).unwrap();
        self.request_mut(number).state = RequestState::Merged;
        self.request_mut(number).merge_commit = Some(commit.clone());
        // Only a merge into the default branch closes issues.
        if request.base == "main" {
            self.close_issues_named_in(&format!("{}\n{}", request.title, request.body));
        }
        Ok(commit)
    }

    fn close_issues_named_in(&mut self, text: &str) {
        let keyword = match self.kind {
            ForgeKind::GitHub => r"(?:close[sd]?|fix|fixe[sd]|resolve[sd]?):? +",
            ForgeKind::GitLab => {
                r"(?:clos|fix|resolv|implement)(?:e|es|ed|s|ing)?:? +(?:issues? +)?"
            }
        };
        for found in Regex::new(&format!(r"(?i)\b{keyword}#(\d+)")).unwrap().captures_iter(text) {
            for issue in self.issues.iter_mut().filter(|issue| issue.number.to_string() == found[1])
            {
                issue.is_open = false;
            }
        }
    }

    fn commit_of(&self, revision: &str) -> String {
        git(&self.remote, &["rev-parse", "--verify", revision])
            .expect("the remote has the revision")
    }

    pub fn start_run(&mut self, revision: &str) -> u64 {
        let id = self.new_id();
        self.runs.push(Run { id, commit: self.commit_of(revision), jobs: Vec::new() });
        id
    }

    pub fn set_job(&mut self, revision: &str, name: &str, status: JobStatus, output: &str) -> u64 {
        let commit = self.commit_of(revision);
        if !self.runs.iter().any(|run| run.commit == commit) {
            self.start_run(&commit);
        }
        let id = self.new_id();
        let run = self.runs.iter_mut().rfind(|run| run.commit == commit).unwrap();
        for earlier in run.jobs.iter_mut().filter(|job| job.name == name) {
            earlier.is_retried = true;
        }
        let name = name.to_owned();
        run.jobs.push(Job { id, name, status, output: output.to_owned(), is_retried: false });
        id
    }

    /// Whether a run tested a pull request's head, or an earlier commit of its branch.
    pub fn is_run_of(&self, run: &Run, request: &PullRequest) -> bool {
        git(&self.remote, &["merge-base", "--is-ancestor", &run.commit, &request.head_commit])
            .is_some()
    }

    pub fn add_comment(&mut self, mut comment: Comment) -> u64 {
        let id = self.new_id();
        comment.id = id;
        let head = &self.request(comment.request).unwrap().head_commit;
        if let Some((path, line)) = &comment.place {
            let file = git(&self.remote, &["show", &format!("{head}:{path}")])
                .expect("the head has the file");
            comment.code = file.lines().take(*line).map(str::to_owned).collect();
        }
        self.comments.push(comment);
        id
    }
}
