//! GitHub's REST API, for the repository `me/shop`.

use serde_json::{Value, json};

use super::github_graphql;
use super::server::{Call, reply};
use super::state::{
    Comment, Issue, Job, JobStatus, Person, PullRequest, RequestState, Run, State, time_of,
};
use crate::support::http::{Request, Response};

pub const REPOSITORY: &str = "me/shop";
pub const WEB: &str = "https://git.corp.test/me/shop";

fn user(person: Person) -> Value {
    let kind = if person == Person::Bot { "Bot" } else { "User" };
    json!({ "id": person as u64, "login": person.login(), "type": kind })
}

fn issue_json(issue: &Issue) -> Value {
    let labels: Vec<_> = issue.labels.iter().map(|name| json!({ "name": name })).collect();
    json!({
        "number": issue.number, "title": issue.title, "body": issue.body, "labels": labels,
        "state": if issue.is_open { "open" } else { "closed" }, "user": user(Person::Stranger),
        "html_url": format!("{WEB}/issues/{}", issue.number), "created_at": time_of(issue.number),
    })
}

fn pull_json(request: &PullRequest) -> Value {
    let number = request.number;
    let owner = if request.is_from_fork { "forker" } else { "me" };
    json!({
        "number": number, "node_id": format!("PR_{number}"), "html_url": format!("{WEB}/pull/{number}"),
        "state": if request.state == RequestState::Open { "open" } else { "closed" },
        "draft": request.is_draft, "title": request.title, "body": request.body, "user": user(Person::Writer),
        "head": { "ref": request.head, "sha": request.head_commit, "label": format!("{owner}:{}", request.head) },
        "base": { "ref": request.base }, "merge_commit_sha": request.merge_commit,
        "merged_at": request.merge_commit.as_ref().map(|_| time_of(number)),
    })
}

/// Returns a pull request as the API for issues shows it.
fn pull_as_issue(request: &PullRequest, labels: &[&String]) -> Value {
    let mut json = pull_json(request);
    json["pull_request"] = json!({ "html_url": json["html_url"] });
    json["labels"] = labels.iter().map(|name| json!({ "name": name })).collect();
    json
}

/// Returns the status and the conclusion of a job or a run.
pub fn outcome(status: JobStatus) -> (&'static str, Option<&'static str>) {
    match status {
        JobStatus::Running => ("in_progress", None),
        JobStatus::Passed => ("completed", Some("success")),
        JobStatus::Failed | JobStatus::FailedButAllowed => ("completed", Some("failure")),
        JobStatus::Cancelled => ("completed", Some("cancelled")),
        JobStatus::AwaitingApproval => ("completed", Some("action_required")),
    }
}

pub fn job_url(run: &Run, job: &Job) -> String {
    format!("{WEB}/actions/runs/{}/job/{}", run.id, job.id)
}

/// Returns the fields of a job and those of its check run, which has the same id.
fn job_json(run: &Run, job: &Job) -> Value {
    let (status, conclusion) = outcome(job.status);
    json!({
        "id": job.id, "run_id": run.id, "name": job.name, "status": status, "conclusion": conclusion,
        "head_sha": run.commit, "started_at": time_of(job.id), "html_url": job_url(run, job),
        "app": { "id": 1, "slug": "github-actions" }, "check_suite": { "id": run.id + 1000 },
        "output": { "title": null, "summary": null },
        "steps": [{ "number": 1, "name": "Run make", "status": status, "conclusion": conclusion }],
    })
}

fn run_json(call: &Call, run: &Run) -> Value {
    let (status, conclusion) = outcome(run.status());
    let (api, _) = call.url.as_str().split_once("/actions/").unwrap();
    json!({
        "id": run.id, "name": "CI", "workflow_id": 1, "event": "pull_request", "head_sha": run.commit,
        "check_suite_id": run.id + 1000, "status": status, "conclusion": conclusion, "run_attempt": 1,
        "created_at": time_of(run.id), "html_url": format!("{WEB}/actions/runs/{}", run.id),
        "jobs_url": format!("{api}/actions/runs/{}/jobs", run.id),
    })
}

fn comment_json(comment: &Comment) -> Value {
    // A member who may only read is associated with the repository just as one who may push.
    let association = if comment.author == Person::Stranger { "NONE" } else { "MEMBER" };
    let mut json = json!({
        "id": comment.id, "node_id": format!("C_{}", comment.id), "user": user(comment.author),
        "body": comment.text, "author_association": association,
    });
    match comment.verdict {
        Some(verdict) => {
            json["state"] = verdict.into();
            json["submitted_at"] = time_of(comment.id).into();
        }
        None => json["created_at"] = time_of(comment.id).into(),
    }
    if let Some((path, line)) = &comment.place {
        json["path"] = json!(path);
        json["line"] = json!(line);
        json["diff_hunk"] = format!("@@ -0,0 +1,{line} @@\n+{}", comment.code.join("\n+")).into();
        json["in_reply_to_id"] = json!(comment.reply_to);
        json["pull_request_review_id"] = json!(comment.review);
    }
    json
}

/// Answers for the host that stores logs. A log has the runner's clean-up after the script, at some length.
pub fn stored_log(state: &State, request: &Request) -> Response {
    let (_, job) = state.job(request.path.trim_start_matches("/logs/").parse().unwrap()).unwrap();
    let has_failed = outcome(job.status).1 == Some("failure");
    let ending = if has_failed { "##[error]Process completed with exit code 1.\n" } else { "" };
    let text = format!(
        "##[group]Run make\n\x1b[36;1mmake\x1b[0m\n##[endgroup]\n{}\n{ending}Post job cleanup.\n{}Cleaning up orphan processes",
        job.output,
        "[command]/usr/bin/git config --local --unset-all tidy\n".repeat(300),
    );
    let lines: String =
        text.lines().map(|line| format!("2026-01-01T00:00:00.1234567Z {line}\n")).collect();
    Response::new(200, "text/plain", format!("\u{feff}{lines}"))
}

fn validation_failure(message: &str) -> Response {
    let errors = json!([{ "resource": "PullRequest", "code": "custom", "message": message }]);
    reply(422, json!({ "message": "Validation Failed", "errors": errors }))
}

/// Changes the fields of a pull request that were sent.
pub fn edit(
    request: &mut PullRequest,
    title: Option<&str>,
    body: Option<&str>,
    base: Option<&str>,
) {
    for (field, sent) in
        [(&mut request.title, title), (&mut request.body, body), (&mut request.base, base)]
    {
        if let Some(sent) = sent {
            *field = sent.to_owned();
        }
    }
}

fn create(state: &mut State, call: &Call) -> Option<Response> {
    let is_draft = call.body["draft"] == true;
    if is_draft && state.has_no_drafts {
        return Some(validation_failure(
            "Draft pull requests are not supported in this repository.",
        ));
    }
    let head = call.field("head")?;
    let (owner, branch) = head.split_once(':').unwrap_or(("me", head));
    Some(match state.open_request(branch, call.field("base")?, owner == "forker") {
        Ok(number) => {
            let request = state.request_mut(number);
            request.is_draft = is_draft;
            edit(request, call.field("title"), call.field("body"), None);
            reply(201, pull_json(request))
        }
        Err(reason) => validation_failure(reason),
    })
}

/// Answers a call, or returns `None` for something that does not exist.
pub fn respond(state: &mut State, call: &Call) -> Option<Response> {
    if ["/api/graphql", "/graphql"].contains(&call.url.path()) {
        return Some(reply(200, github_graphql::respond(state, &call.body)));
    }
    let path = call.url.path().trim_start_matches("/api/v3").strip_prefix("/repos/me/shop/")?;
    let parts: Vec<_> = path.split('/').collect();
    let number = parts.iter().find_map(|part| part.parse::<u64>().ok()).unwrap_or_default();
    let comments = |is_wanted: fn(&Comment) -> bool| {
        call.page(state.comments_on(number).filter(|comment| is_wanted(comment)).map(comment_json))
    };
    let has_state = |json: &Value| {
        let wanted = call.parameter("state").unwrap_or("open");
        wanted == "all" || json["state"] == wanted
    };
    Some(match (&*call.method, &parts[..]) {
        ("GET", ["issues"]) => {
            let issues = state.issues.iter().filter(|issue| call.allows_labels(&issue.labels));
            // A pull request has the labels of all issues here, so that a client must tell the two apart.
            let labels: Vec<_> = state.issues.iter().flat_map(|issue| &issue.labels).collect();
            let pulls = state.requests.iter().map(|request| pull_as_issue(request, &labels));
            let mut all: Vec<_> = issues.map(issue_json).chain(pulls).filter(has_state).collect();
            all.sort_by_key(|json| json["number"].as_u64());
            if call.parameter("direction") != Some("asc") {
                all.reverse();
            }
            call.page(all)
        }
        ("GET", ["issues", _]) => reply(
            200,
            state
                .issue(number)
                .map(issue_json)
                .or(state.request(number).map(|request| pull_as_issue(request, &[])))?,
        ),
        ("GET", ["issues", _, "comments"]) => {
            comments(|comment| comment.place.is_none() && comment.verdict.is_none())
        }
        ("GET", ["pulls", _, "comments"]) => comments(|comment| comment.place.is_some()),
        ("GET", ["pulls", _, "reviews"]) => comments(|comment| comment.verdict.is_some()),
        ("GET", ["pulls"]) => {
            let pulls = state.requests.iter().rev().map(pull_json).filter(has_state);
            call.page(
                pulls.filter(|json| call.allows("head", json["head"]["label"].as_str().unwrap())),
            )
        }
        ("POST", ["pulls"]) => create(state, call)?,
        ("GET", ["pulls", _]) => {
            let request = state.request(number)?;
            let mut json = pull_json(request);
            json["mergeable"] = state.merged_tree(request).is_some().into();
            reply(200, json)
        }
        ("PATCH", ["pulls", _]) => {
            let request = state.request_mut(number);
            edit(request, call.field("title"), call.field("body"), call.field("base"));
            reply(200, pull_json(request))
        }
        ("PUT", ["pulls", _, "merge"]) => match state.merge(number) {
            Ok(commit) => reply(200, json!({ "merged": true, "sha": commit })),
            Err(reason) => reply(405, json!({ "message": reason })),
        },
        ("GET", ["collaborators", login, "permission"]) => {
            let person = Person::ALL.into_iter().find(|person| person.login() == *login)?;
            let permission = match person {
                Person::Writer | Person::Bot => "write",
                Person::Reader => "read",
                Person::Stranger => "none",
            };
            reply(200, json!({ "permission": permission, "user": user(person) }))
        }
        ("GET", ["commits", commit, "check-runs"]) => {
            let runs = state.runs.iter().filter(|run| run.commit == *commit);
            let jobs = runs.flat_map(|run| run.jobs.iter().map(move |job| job_json(run, job)));
            call.page_under(Some("check_runs"), jobs)
        }
        ("GET", ["commits", _, "status"]) => {
            reply(200, json!({ "state": "pending", "statuses": [] }))
        }
        ("GET", ["actions", rest @ ..]) => actions(state, call, rest, number)?,
        _ => return None,
    })
}

fn actions(state: &State, call: &Call, parts: &[&str], id: u64) -> Option<Response> {
    let workflow =
        json!({ "id": 1, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active" });
    Some(match parts {
        ["workflows"] => call.page_under(Some("workflows"), [workflow]),
        ["workflows", _] => reply(200, workflow),
        ["runs"] => {
            let runs = state.runs.iter().rev().filter(|run| call.allows("head_sha", &run.commit));
            call.page_under(Some("workflow_runs"), runs.map(|run| run_json(call, run)))
        }
        ["runs", _] => reply(200, run_json(call, state.run(id)?)),
        ["runs", _, "jobs"] => {
            let run = state.run(id)?;
            call.page_under(Some("jobs"), run.current_jobs().map(|job| job_json(run, job)))
        }
        // The archive of a run's logs is an empty zip file, so `gh` asks for each job's own log.
        ["runs", _, "logs"] => {
            Response::new(200, "application/zip", format!("PK\x05\x06{}", "\0".repeat(18)))
        }
        ["jobs", _] => {
            let (run, job) = state.job(id)?;
            reply(200, job_json(run, job))
        }
        ["jobs", _, "logs"] => {
            state.job(id)?;
            let mut redirect = Response::new(302, "text/plain", "");
            redirect.headers.push(("location", format!("{}/logs/{id}", state.log_storage)));
            redirect
        }
        _ => return None,
    })
}
