//! GitHub's GraphQL API, which `gh` uses for most commands, and git-pcc for drafts and threads.

use serde_json::{Value, json};

use super::github::{REPOSITORY, WEB, edit, job_url, outcome};
use super::graphql::Query;
use super::state::{Comment, Issue, Person, PullRequest, RequestState, State, time_of};

fn author(person: Person) -> Value {
    let kind = if person == Person::Bot { "Bot" } else { "User" };
    json!({ "__typename": kind, "id": format!("U_{}", person as u64), "login": person.login() })
}

fn issue_node(issue: &Issue) -> Value {
    let labels: Vec<_> = issue.labels.iter().map(|name| json!({ "name": name })).collect();
    json!({
        "__typename": "Issue", "id": format!("I_{}", issue.number), "number": issue.number,
        "title": issue.title, "body": issue.body, "labels": labels, "author": author(Person::Stranger),
        "state": if issue.is_open { "OPEN" } else { "CLOSED" }, "url": format!("{WEB}/issues/{}", issue.number),
    })
}

fn comment_node(comment: &Comment) -> Value {
    json!({
        "id": format!("C_{}", comment.id), "author": author(comment.author),
        "body": comment.text, "state": comment.verdict, "createdAt": time_of(comment.id),
    })
}

fn check_nodes(state: &State, commit: &str) -> Vec<Value> {
    let mut nodes = Vec::new();
    for run in state.runs.iter().filter(|run| run.commit == commit) {
        for job in &run.jobs {
            let (status, conclusion) = outcome(job.status);
            nodes.push(json!({
                "__typename": "CheckRun", "name": job.name, "status": status.to_uppercase(),
                "conclusion": conclusion.map(str::to_uppercase), "startedAt": time_of(job.id),
                "detailsUrl": job_url(run, job),
                "checkSuite": { "workflowRun": { "event": "pull_request", "workflow": { "name": "CI" } } },
            }));
        }
    }
    nodes
}

fn pull_node(state: &State, request: &PullRequest) -> Value {
    let number = request.number;
    let nodes = |is_wanted: &dyn Fn(&Comment) -> bool| -> Value {
        state.comments_on(number).filter(|comment| is_wanted(comment)).map(comment_node).collect()
    };
    let mut threads = Vec::new();
    for first in state
        .comments_on(number)
        .filter(|comment| comment.place.is_some() && comment.reply_to.is_none())
    {
        let comments = nodes(&|comment| comment.thread() == first.id);
        threads.push(json!({ "isResolved": first.is_resolved, "comments": comments }));
    }
    let rollup = json!({ "contexts": check_nodes(state, &request.head_commit) });
    json!({
        "__typename": "PullRequest", "id": format!("PR_{number}"), "number": number,
        "title": request.title, "body": request.body, "url": format!("{WEB}/pull/{number}"),
        "state": format!("{:?}", request.state).to_uppercase(), "isDraft": request.is_draft,
        "baseRefName": request.base, "headRefName": request.head, "headRefOid": request.head_commit,
        "isCrossRepository": request.is_from_fork, "author": author(Person::Writer),
        "mergeable": if state.merged_tree(request).is_some() { "MERGEABLE" } else { "CONFLICTING" },
        "comments": nodes(&|comment| comment.place.is_none() && comment.verdict.is_none()),
        "reviews": nodes(&|comment| comment.verdict.is_some()), "reviewThreads": threads,
        "commits": [{ "commit": { "oid": request.head_commit, "statusCheckRollup": rollup } }],
    })
}

fn number_in(node_id: &Value) -> Option<u64> {
    node_id.as_str()?.strip_prefix("PR_")?.parse().ok()
}

fn mutate(state: &mut State, name: &str, input: &Value) -> Option<Value> {
    let number = match name {
        "createPullRequest" => state
            .open_request(input["headRefName"].as_str()?, input["baseRefName"].as_str()?, false)
            .ok()?,
        _ => number_in(&input["pullRequestId"])?,
    };
    let request = state.request_mut(number);
    edit(request, input["title"].as_str(), input["body"].as_str(), input["baseRefName"].as_str());
    if name != "updatePullRequest" {
        request.is_draft = input["draft"] == true;
    }
    Some(json!({ "pullRequest": pull_node(state, state.request(number)?) }))
}

/// Returns the fields that depend on their arguments, or `None` for any other.
fn resolve(state: &mut State, name: &str, arguments: &Value) -> Option<Value> {
    let number = arguments["number"].as_u64().or(number_in(&arguments["id"])).unwrap_or_default();
    let pull = |state: &State| Some(pull_node(state, state.request(number)?));
    let allows_open = |is_open: bool| match &arguments["states"] {
        Value::Null => true,
        states => states.to_string().contains(if is_open { "OPEN" } else { "CLOSED" }),
    };
    match name {
        "repository" if arguments["owner"] == "me" && arguments["name"] == "shop" => Some(json!({
            "__typename": "Repository", "id": "R_1", "name": "shop", "owner": { "login": "me" },
            "nameWithOwner": REPOSITORY, "hasIssuesEnabled": true, "viewerPermission": "WRITE",
            "defaultBranchRef": { "name": "main" },
        })),
        "issues" => {
            let issues = state.issues.iter().rev().filter(|issue| allows_open(issue.is_open));
            Some(issues.map(issue_node).collect())
        }
        "issue" | "issueOrPullRequest" => {
            state.issue(number).map(issue_node).or_else(|| pull(state))
        }
        "pullRequest" | "node" => pull(state),
        "pullRequests" => {
            let requests = state.requests.iter().rev().filter(|request| {
                allows_open(request.state == RequestState::Open)
                    && arguments["headRefName"].as_str().is_none_or(|head| head == request.head)
            });
            Some(requests.map(|request| pull_node(state, request)).collect())
        }
        "createPullRequest" | "updatePullRequest" | "markPullRequestReadyForReview" => {
            mutate(state, name, &arguments["input"])
        }
        _ => None,
    }
}

pub fn respond(state: &mut State, sent: &Value) -> Value {
    let query = Query::parse(sent["query"].as_str().unwrap(), &sent["variables"]);
    let page_size = state.page_size;
    let mut resolver = |object: &Value, name: &str, arguments: &Value| {
        resolve(state, name, arguments).unwrap_or_else(|| object[name].clone())
    };
    json!({ "data": query.select(&json!({}), &query.selections, page_size, &mut resolver) })
}
