//! GitLab's REST API, for the project `acme/web/shop` and its fork, on a server that is served from a folder.

use serde_json::{Value, json};

use super::server::{Call, reply};
use super::state::{
    Comment, Issue, Job, JobStatus, Person, PullRequest, RequestState, Run, State, time_of,
};
use crate::support::http::Response;

pub const FOLDER: &str = "/lab";
pub const PROJECT: &str = "acme/web/shop";
const WEB: &str = "https://git.corp.test/lab/acme/web/shop";
const PROJECT_ID: u64 = 7;
const FORK_ID: u64 = 8;

fn user(person: Person) -> Value {
    json!({ "id": person as u64, "username": person.login(), "state": "active" })
}

fn issue_json(issue: &Issue) -> Value {
    json!({
        "id": issue.number + 500, "iid": issue.number, "project_id": PROJECT_ID, "title": issue.title,
        "description": issue.body, "labels": issue.labels, "author": user(Person::Stranger),
        "state": if issue.is_open { "opened" } else { "closed" },
        "web_url": format!("{WEB}/-/issues/{}", issue.number), "created_at": time_of(issue.number),
    })
}

fn status_name(status: JobStatus) -> &'static str {
    match status {
        JobStatus::Running => "running",
        JobStatus::Passed => "success",
        JobStatus::Failed | JobStatus::FailedButAllowed => "failed",
        JobStatus::Cancelled => "canceled",
        JobStatus::AwaitingApproval => "manual",
    }
}

fn pipeline_json(run: &Run) -> Value {
    json!({
        "id": run.id, "project_id": PROJECT_ID, "sha": run.commit, "status": status_name(run.status()),
        "web_url": format!("{WEB}/-/pipelines/{}", run.id),
    })
}

fn job_json(job: &Job) -> Value {
    json!({
        "id": job.id, "name": job.name, "status": status_name(job.status),
        "allow_failure": job.status == JobStatus::FailedButAllowed, "web_url": format!("{WEB}/-/jobs/{}", job.id),
    })
}

/// Returns a job's log. It has the runner's clean-up after the script, at some length.
fn trace(job: &Job) -> String {
    let section = |name: &str, text: &str| {
        format!(
            "section_start:1767225600:{name}\r\x1b[0K{text}\nsection_end:1767225601:{name}\r\x1b[0K"
        )
    };
    let has_failed = status_name(job.status) == "failed";
    format!(
        "{}{}{}\x1b[31;1m{}\n\x1b[0;m\n",
        section("step_script", &format!("\x1b[32;1m$ make\x1b[0;m\n{}", job.output)),
        section("after_script", &"Running the script that keeps the runner tidy\n".repeat(300)),
        section("cleanup_file_variables", "Cleaning up project directory"),
        if has_failed { "ERROR: Job failed: exit code 1" } else { "Job succeeded" },
    )
}

/// Returns a merge request as lists show it.
fn request_json(request: &PullRequest) -> Value {
    let state = match request.state {
        RequestState::Open => "opened",
        RequestState::Closed => "closed",
        RequestState::Merged => "merged",
    };
    json!({
        "id": request.number + 900, "iid": request.number, "project_id": PROJECT_ID, "state": state,
        "source_project_id": if request.is_from_fork { FORK_ID } else { PROJECT_ID }, "target_project_id": PROJECT_ID,
        "title": request.title, "description": request.body, "draft": request.is_draft,
        "source_branch": request.head, "target_branch": request.base, "sha": request.head_commit,
        "merge_commit_sha": null, "squash_commit_sha": request.merge_commit, "author": user(Person::Writer),
        "web_url": format!("{WEB}/-/merge_requests/{}", request.number),
    })
}

fn full_request_json(state: &State, number: u64) -> Option<Value> {
    let request = state.request(number)?;
    let has_conflicts = state.merged_tree(request).is_none();
    let mut json = request_json(request);
    json["has_conflicts"] = has_conflicts.into();
    json["detailed_merge_status"] = if has_conflicts { "conflict" } else { "mergeable" }.into();
    // As on GitLab, this stays the pipeline of an earlier commit until the head has one.
    let of_head = state.runs.iter().rfind(|run| run.commit == request.head_commit);
    let run = of_head.or_else(|| state.runs.iter().rfind(|run| state.is_run_of(run, request)));
    json["head_pipeline"] = json!(run.map(pipeline_json));
    Some(json)
}

/// Changes the fields of a merge request that were sent, and carries out `/close` and `/merge` in its description.
fn edit(state: &mut State, number: u64, call: &Call) {
    let request = state.request_mut(number);
    if let Some(title) = call.field("title") {
        request.title = title.to_owned();
        let is_prefix = |prefix| title.to_lowercase().starts_with(prefix);
        request.is_draft = ["draft:", "[draft]", "(draft)"].into_iter().any(is_prefix);
    }
    if let Some(base) = call.field("target_branch") {
        request.base = base.to_owned();
    }
    let Some(description) = call.field("description") else { return };
    request.body = description.trim_end().to_owned();
    for line in description.lines() {
        match line.trim_end() {
            "/close" => state.request_mut(number).state = RequestState::Closed,
            "/merge" => crate::support::ignore_failure(
                state.merge(number),
                "GitLab ignores what it cannot do",
            ),
            _ => {}
        }
    }
}

fn note_json(comment: &Comment, first_of_thread: &Comment) -> Value {
    // GitLab notes an approval, and its withdrawal, by itself. The summary of any other review is a plain note.
    let is_system = matches!(comment.verdict, Some("APPROVED" | "DISMISSED"));
    let mut json = json!({
        "id": comment.id, "body": comment.text, "author": user(comment.author), "system": is_system,
        "created_at": time_of(comment.id), "resolvable": comment.place.is_some(),
    });
    if let Some((path, line)) = &comment.place {
        json["type"] = "DiffNote".into();
        json["resolved"] = first_of_thread.is_resolved.into();
        json["position"] =
            json!({ "old_path": path, "new_path": path, "old_line": null, "new_line": line });
    }
    json
}

fn discussions(state: &State, number: u64) -> Vec<Value> {
    let visible = || state.comments_on(number).filter(|comment| !state.is_pending(comment));
    let discussion = |first: &Comment| {
        let thread = visible().filter(|comment| comment.thread() == first.id);
        let notes: Vec<_> = thread.map(|comment| note_json(comment, first)).collect();
        json!({ "id": format!("{:040x}", first.id), "individual_note": first.place.is_none(), "notes": notes })
    };
    visible().filter(|comment| comment.reply_to.is_none()).map(discussion).collect()
}

fn create(state: &mut State, call: &Call, project: u64) -> Option<Response> {
    if call.body["target_project_id"].as_u64().unwrap_or(project) != PROJECT_ID {
        return None;
    }
    let opened = state.open_request(
        call.field("source_branch")?,
        call.field("target_branch")?,
        project == FORK_ID,
    );
    Some(match opened {
        Ok(number) => {
            edit(state, number, call);
            reply(201, full_request_json(state, number)?)
        }
        Err(reason) => reply(
            if reason.contains("already") { 409 } else { 400 },
            json!({ "message": [reason] }),
        ),
    })
}

fn person(id: &str) -> Option<Person> {
    Person::ALL.into_iter().find(|person| (*person as u64).to_string() == id)
}

/// Answers a call, or returns `None` for something that does not exist.
pub fn respond(state: &mut State, call: &Call) -> Option<Response> {
    let path = call.url.path().strip_prefix(FOLDER)?.strip_prefix("/api/v4/")?;
    let parts: Vec<_> = path.split('/').collect();
    let (project, rest) = match &parts[..] {
        ["users", id] => {
            let mut profile = user(person(id)?);
            profile["bot"] = (person(id)? == Person::Bot).into();
            return Some(reply(200, profile));
        }
        ["projects", "acme%2Fweb%2Fshop" | "7", rest @ ..] => (PROJECT_ID, rest),
        ["projects", "forker%2Fshop" | "8", rest @ ..] if state.fork.is_some() => (FORK_ID, rest),
        _ => return None,
    };
    match (&*call.method, rest) {
        ("GET", []) => Some(reply(200, json!({ "id": project, "default_branch": "main" }))),
        ("POST", ["merge_requests"]) => create(state, call, project),
        _ if project == PROJECT_ID => respond_in_project(state, call, rest),
        _ => None,
    }
}

fn respond_in_project(state: &mut State, call: &Call, parts: &[&str]) -> Option<Response> {
    let number = parts.get(1).and_then(|part| part.parse::<u64>().ok()).unwrap_or_default();
    let has_state = |json: &Value| call.allows("state", json["state"].as_str().unwrap());
    Some(match (&*call.method, parts) {
        ("GET", ["issues"]) => {
            let issues = state.issues.iter().filter(|issue| call.allows_labels(&issue.labels));
            let mut issues: Vec<_> = issues.map(issue_json).filter(has_state).collect();
            if call.parameter("sort") != Some("asc") {
                issues.reverse();
            }
            call.page(issues)
        }
        ("GET", ["issues", _]) => reply(200, issue_json(state.issue(number)?)),
        ("GET", ["merge_requests"]) => {
            let requests = state
                .requests
                .iter()
                .rev()
                .filter(|request| call.allows("source_branch", &request.head));
            call.page(requests.map(request_json).filter(has_state))
        }
        ("GET", ["merge_requests", _]) => reply(200, full_request_json(state, number)?),
        ("PUT", ["merge_requests", _]) => {
            edit(state, number, call);
            reply(200, full_request_json(state, number)?)
        }
        ("GET", ["merge_requests", _, "discussions"]) => call.page(discussions(state, number)),
        ("GET", ["pipelines", _]) => reply(200, pipeline_json(state.run(number)?)),
        ("GET", ["pipelines", _, "jobs"]) => {
            let with_retried = call
                .parameter("include_retried")
                .is_some_and(|value| value.eq_ignore_ascii_case("true"));
            let jobs =
                state.run(number)?.jobs.iter().rev().filter(|job| with_retried || !job.is_retried);
            call.page(jobs.map(job_json))
        }
        ("GET", ["pipelines", _, "bridges"] | ["repository", "commits", _, "statuses"]) => {
            call.page([])
        }
        ("GET", ["jobs", _]) => reply(200, job_json(state.job(number)?.1)),
        ("GET", ["jobs", _, "trace"]) => {
            Response::new(200, "text/plain", trace(state.job(number)?.1))
        }
        ("GET", ["members", "all", id]) => {
            let mut member = user(person(id)?);
            member["access_level"] = match person(id)? {
                Person::Writer | Person::Bot => 30.into(),
                Person::Reader => 20.into(),
                Person::Stranger => return None,
            };
            reply(200, member)
        }
        _ => return None,
    })
}
