//! Stand-ins for GitHub and GitLab on loopback, over a real bare repository, with one handle for both.
//!
//! `state` has what a forge knows, `server` what both APIs share, and `github`, `github_graphql` and `gitlab` show
//! the state as each API does.

mod github;
mod github_graphql;
mod gitlab;
mod graphql;
mod server;
mod state;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

pub use pcc_repo::forge::address::ForgeKind;
use serde_json::Value;
pub use state::{Comment, Issue, JobStatus, Person, PullRequest, RequestState};
use state::{Fault, State};

use super::World;
use super::http::Server;

/// The only token that the stand-ins accept.
pub const TOKEN: &str = "made-up-forge-token-0123";

/// Defines the tests `name::github` and `name::gitlab` for each named function, which takes a [`ForgeKind`].
macro_rules! on_each_forge {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn github() {
                super::$name($crate::support::forge::ForgeKind::GitHub);
            }

            #[test]
            fn gitlab() {
                super::$name($crate::support::forge::ForgeKind::GitLab);
            }
        }
    )*};
}

/// A running stand-in, which [`World::forge`] starts.
///
/// GitHub is an Enterprise Server with the repository `me/shop`. GitLab is served from the folder `/lab`, and has the
/// project `acme/web/shop`. Where a method takes a commit, that may be any revision of the remote, such as `pcc/one`.
pub struct Forge {
    pub kind: ForgeKind,
    pub server: Server,
    /// The other host, to which GitHub redirects for logs.
    pub log_storage: Server,
    /// The bare repository that `origin` leads to.
    pub remote: PathBuf,
    state: Arc<Mutex<State>>,
}

impl World {
    /// Starts a stand-in, adds it as `origin`, pushes `main` to it, and sets its API and its token.
    pub fn forge(&mut self, kind: ForgeKind) -> Forge {
        let remote = self.root.join("remote.git");
        let state = Arc::new(Mutex::new(State::new(kind, remote.clone())));
        let stored = state.clone();
        let log_storage =
            Server::start(move |request| github::stored_log(&stored.lock().unwrap(), request));
        state.lock().unwrap().log_storage = log_storage.url();
        let served = state.clone();
        let server =
            Server::start(move |request| server::respond(&mut served.lock().unwrap(), request));
        let forge = Forge { kind, server, log_storage, remote, state };

        let path = forge.remote.to_str().unwrap();
        self.git(&["init", "-q", "--bare", "-b", "main", path]);
        self.git(&["config", &format!("url.{path}.insteadOf"), &forge.clone_url()]);
        self.git(&["remote", "add", "origin", &forge.clone_url()]);
        self.git(&["push", "-q", "origin", "main"]);
        self.git(&["config", &format!("pcc.{}.api", kind.section()), &forge.api()]);
        match kind {
            ForgeKind::GitHub => self.set("GH_ENTERPRISE_TOKEN", TOKEN),
            ForgeKind::GitLab => self.set("GITLAB_TOKEN", TOKEN),
        }
        forge
    }

    pub fn github(&mut self) -> Forge {
        self.forge(ForgeKind::GitHub)
    }
}

/// The repository.
impl Forge {
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        state.follow_pushes();
        state
    }

    pub fn web_url(&self) -> String {
        match self.kind {
            ForgeKind::GitHub => self.server.url(),
            ForgeKind::GitLab => format!("{}{}", self.server.url(), gitlab::FOLDER),
        }
    }

    pub fn api(&self) -> String {
        match self.kind {
            ForgeKind::GitHub => format!("{}/api/v3", self.web_url()),
            ForgeKind::GitLab => format!("{}/api/v4", self.web_url()),
        }
    }

    pub fn repository(&self) -> &'static str {
        match self.kind {
            ForgeKind::GitHub => github::REPOSITORY,
            ForgeKind::GitLab => gitlab::PROJECT,
        }
    }

    pub fn clone_url(&self) -> String {
        format!("{}/{}.git", self.web_url(), self.repository())
    }

    /// Makes the fork `forker/shop`, has the world push to it, and returns its bare repository.
    pub fn fork(&self, world: &World) -> PathBuf {
        let fork = world.root.join("fork.git");
        let path = fork.to_str().unwrap();
        let url = format!("{}/forker/shop.git", self.web_url());
        world.git(&["clone", "-q", "--bare", self.remote.to_str().unwrap(), path]);
        world.git(&["config", &format!("url.{path}.insteadOf"), &url]);
        world.git(&["remote", "set-url", "origin", &url]);
        world.git(&[
            "config",
            &format!("pcc.{}.repository", self.kind.section()),
            self.repository(),
        ]);
        self.state().fork = Some(fork.clone());
        fork
    }
}

/// Issues and pull requests. On GitHub they share one series of numbers, and on GitLab each has its own.
impl Forge {
    /// Opens an issue as a stranger, and returns its number.
    pub fn open_issue(&self, title: &str, body: &str, labels: &[&str]) -> u64 {
        self.state().open_issue(title, body, labels)
    }

    pub fn issue(&self, number: u64) -> Issue {
        self.state().issue(number).unwrap().clone()
    }

    /// Returns all pull requests, oldest first.
    pub fn requests(&self) -> Vec<PullRequest> {
        self.state().requests.clone()
    }

    pub fn request(&self, number: u64) -> PullRequest {
        self.state().request(number).unwrap().clone()
    }

    pub fn set_body(&self, number: u64, body: &str) {
        self.state().request_mut(number).body = body.to_owned();
    }

    /// Squashes a pull request onto its base, closes the issues that it closes, and returns the new commit. Like the
    /// forges, it refuses a draft and a conflict.
    #[track_caller]
    pub fn merge(&self, number: u64) -> String {
        let merged = self.state().merge(number);
        merged.unwrap()
    }

    /// Marks a draft as ready, as a person would before merging it.
    pub fn mark_ready(&self, number: u64) {
        let mut state = self.state();
        let request = state.request_mut(number);
        request.is_draft = false;
        if self.kind == ForgeKind::GitLab {
            request.title = request.title.trim_start_matches("Draft: ").to_owned();
        }
    }

    pub fn close(&self, number: u64) {
        self.state().request_mut(number).state = RequestState::Closed;
    }
}

/// Jobs. Setting a job again on the same commit retries it, and so supersedes its earlier result.
impl Forge {
    /// Gives a job of the commit's latest run a status, and returns the job's id. `output` is what its script printed,
    /// around which the stand-in puts the runner's own lines.
    pub fn set_job(&self, commit: &str, name: &str, status: JobStatus, output: &str) -> u64 {
        self.state().set_job(commit, name, status, output)
    }

    pub fn fail_job(&self, commit: &str, name: &str, output: &str) -> u64 {
        self.set_job(commit, name, JobStatus::Failed, output)
    }

    pub fn pass_job(&self, commit: &str, name: &str) -> u64 {
        self.set_job(commit, name, JobStatus::Passed, "ok")
    }

    /// Starts a job again. It runs until it is failed or passed.
    pub fn rerun_job(&self, commit: &str, name: &str) -> u64 {
        self.set_job(commit, name, JobStatus::Running, "")
    }

    /// Starts a new workflow run or pipeline, which supersedes those that the commit has. Returns its id.
    pub fn start_run(&self, commit: &str) -> u64 {
        self.state().start_run(commit)
    }
}

/// Comments. Each method that adds one returns its id.
impl Forge {
    pub fn comment(&self, number: u64, author: Person, text: &str) -> u64 {
        self.add_comment(Comment::new(number, author, text))
    }

    /// Starts a thread on a line of the pull request's head.
    pub fn line_comment(
        &self,
        number: u64,
        author: Person,
        path: &str,
        line: usize,
        text: &str,
    ) -> u64 {
        let place = Some((path.to_owned(), line));
        self.add_comment(Comment { place, ..Comment::new(number, author, text) })
    }

    /// Adds a review with a body. `verdict` is GitHub's name for its state, such as `CHANGES_REQUESTED` or `PENDING`.
    pub fn review(&self, number: u64, author: Person, verdict: &'static str, text: &str) -> u64 {
        self.add_comment(Comment { verdict: Some(verdict), ..Comment::new(number, author, text) })
    }

    pub fn add_comment(&self, comment: Comment) -> u64 {
        self.state().add_comment(comment)
    }

    /// Resolves the thread that a line comment started.
    pub fn resolve(&self, id: u64) {
        self.state().comments.iter_mut().find(|comment| comment.id == id).unwrap().is_resolved =
            true;
    }
}

/// How the API behaves.
impl Forge {
    /// Sets how many items a page holds at most. It starts as 2, so that tests meet paging.
    pub fn set_page_size(&self, size: usize) {
        self.state().page_size = size;
    }

    /// Answers the next calls with a rate limit that ends after a second.
    pub fn rate_limit_next(&self, calls: usize) {
        self.state().faults.extend(vec![Fault::RateLimit; calls]);
    }

    /// Answers the next calls with the status 500.
    pub fn fail_next(&self, calls: usize) {
        self.state().faults.extend(vec![Fault::ServerError; calls]);
    }

    /// Gives a fixed answer to the next `times` calls whose method and path, as in `GET /api/v3/…`, start and end
    /// with the two words of `call`.
    pub fn answer(&self, call: &str, times: usize, status: u16, body: Value) {
        let (method, path_end) = call.split_once(' ').unwrap();
        let answer = server::FixedAnswer {
            method: method.to_owned(),
            path_end: path_end.to_owned(),
            times,
            status,
            body,
        };
        self.state().fixed_answers.insert(0, answer);
    }

    /// Makes GitHub refuse drafts, as it does for some private repositories.
    pub fn refuse_drafts(&self) {
        self.state().has_no_drafts = true;
    }

    /// Returns each call so far as its method, path and query.
    pub fn calls(&self) -> Vec<String> {
        let requests = self.server.requests().into_iter();
        requests.map(|request| format!("{} {}", request.method, request.path)).collect()
    }
}
