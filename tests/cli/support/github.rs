//! The part of GitHub's REST and GraphQL APIs that pull requests use, over a real bare repository.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::World;
use super::http::{Request, Response, Server};

pub const TOKEN: &str = "made-up-github-token-0123";

#[derive(Default)]
pub struct State {
    pub pulls: Vec<Value>,
    pub check_runs: Vec<Value>,
    /// `None` if the token may not read them.
    pub workflow_runs: Option<Vec<Value>>,
    pub forbids_graphql: bool,
    /// So many of the next requests are refused for their rate.
    pub limited: usize,
    /// So many of the next lists are empty, as when another client is a moment ahead.
    pub hidden: usize,
    pub has_no_drafts: bool,
}

pub struct GitHub {
    pub server: Server,
    pub remote: PathBuf,
    pub state: Arc<Mutex<State>>,
}

fn json(status: u16, body: Value) -> Response {
    Response::new(status, "application/json", body)
}

fn invalid(message: &str) -> Response {
    json(
        422,
        json!({ "message": "Validation Failed", "errors": [{ "resource": "PullRequest", "code": "custom", "message": message }] }),
    )
}

/// Two items to a page.
fn page(request: &Request, all: &[Value], wrap: impl Fn(&[Value]) -> Value) -> Response {
    let (path, number) = request
        .path
        .split_once("&page=")
        .map_or((&*request.path, 1), |(path, number)| (path, number.parse().unwrap()));
    let mut response = json(200, wrap(all.chunks(2).nth(number - 1).unwrap_or_default()));
    let link = |number, kind| {
        format!("<http://{}{path}&page={number}>; rel=\"{kind}\"", request.headers["host"])
    };
    response.headers.extend(
        (all.len() > number * 2)
            .then(|| ("link", format!("{}, {}", link(1, "first"), link(number + 1, "next")))),
    );
    response
}

/// It knows one mutation. As on GitHub, a failure has the status 200.
fn graphql(state: &mut State, request: &Request) -> Response {
    let sent: Value = serde_json::from_str(&request.body).unwrap();
    assert!(sent["query"].as_str().unwrap().contains("markPullRequestReadyForReview"));
    let pull = state.pulls.iter_mut().find(|it| it["node_id"] == sent["variables"]["id"]).unwrap();
    if state.forbids_graphql {
        let errors =
            json!([{ "type": "FORBIDDEN", "message": "Resource not accessible by integration" }]);
        return json(
            200,
            json!({ "data": { "markPullRequestReadyForReview": null }, "errors": errors }),
        );
    }
    pull["draft"] = false.into();
    json(
        200,
        json!({ "data": { "markPullRequestReadyForReview": { "pullRequest": { "isDraft": false } } } }),
    )
}

fn answer(state: &mut State, remote: &std::path::Path, request: &Request) -> Response {
    if request.headers["authorization"] != format!("Bearer {TOKEN}") {
        return json(401, json!({ "message": "Bad credentials" }));
    } else if state.limited > 0 {
        state.limited -= 1;
        let mut response =
            json(403, json!({ "message": "You have exceeded a secondary rate limit." }));
        response.headers.push(("retry-after", "1".to_owned()));
        return response;
    }
    for pull in state.pulls.iter_mut().filter(|it| it["state"] == "open") {
        let tip = std::fs::read_to_string(
            remote.join("refs/heads").join(pull["head"]["ref"].as_str().unwrap()),
        );
        pull["head"]["sha"] = tip.unwrap_or_default().trim().into();
    }
    if request.path == "/api/graphql" {
        return graphql(state, request);
    }
    let path =
        request.path.strip_prefix("/api/v3/repos/me/shop/").unwrap().split('?').next().unwrap();
    let sent: Value = serde_json::from_str(&request.body).unwrap_or_default();
    match (&*request.method, &path.split('/').collect::<Vec<_>>()[..]) {
        ("GET", ["pulls"]) => {
            let shown: Vec<_> = state
                .pulls
                .iter()
                .filter(|it| it["state"] == "open" && state.hidden == 0)
                .cloned()
                .collect();
            state.hidden = state.hidden.saturating_sub(1);
            page(request, &shown, |items| json!(items))
        }
        ("POST", ["pulls"]) if state.pulls.iter().any(|it| it["head"]["ref"] == sent["head"]) => {
            invalid("A pull request already exists for me:branch.")
        }
        ("POST", ["pulls"]) if state.has_no_drafts && sent["draft"] == true => {
            invalid("Draft pull requests are not supported in this repository.")
        }
        ("POST", ["pulls"]) => {
            assert!(remote.join("refs/heads").join(sent["head"].as_str().unwrap()).exists());
            let number = state.pulls.len() + 1;
            state.pulls.push(json!({
                "number": number, "node_id": format!("PR_{number}"), "html_url": format!("https://git.corp.test/me/shop/pull/{number}"), "state": "open", "draft": sent["draft"],
                "title": sent["title"], "body": sent["body"], "head": { "ref": sent["head"] }, "base": { "ref": sent["base"] },
            }));
            json(201, state.pulls[number - 1].clone())
        }
        (_, ["pulls", number]) => {
            let pull = &mut state.pulls[number.parse::<usize>().unwrap() - 1];
            for (name, value) in sent.as_object().into_iter().flatten() {
                pull[name] = if name == "base" { json!({ "ref": value }) } else { value.clone() };
            }
            json(200, pull.clone())
        }
        ("GET", ["commits", _, "check-runs"]) => {
            page(request, &state.check_runs, |items| json!({ "check_runs": items }))
        }
        ("GET", ["actions", "runs"]) => match &state.workflow_runs {
            Some(runs) => page(request, runs, |items| json!({ "workflow_runs": items })),
            None => json(403, json!({ "message": "Resource not accessible by integration" })),
        },
        ("GET", ["commits", _, "status"]) => {
            json(200, json!({ "state": "pending", "statuses": [] }))
        }
        _ => json(404, json!({ "message": "Not Found" })),
    }
}

impl World {
    /// An Enterprise host as `origin`, with `main` pushed.
    pub fn github(&mut self) -> GitHub {
        let remote = self.root.join("remote.git");
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let place = remote.clone();
        let server =
            Server::start(move |request| answer(&mut shared.lock().unwrap(), &place, request));
        let path = remote.to_str().unwrap();
        let url = format!("{}/me/shop.git", server.url());
        self.git(&["init", "-q", "--bare", "-b", "main", path]);
        self.git(&["config", &format!("url.{path}.insteadOf"), &url]);
        self.git(&["remote", "add", "origin", &url]);
        self.git(&["push", "-q", "origin", "main"]);
        self.git(&["config", "pcc.github.api", &format!("{}/api/v3", server.url())]);
        self.set("GH_ENTERPRISE_TOKEN", TOKEN);
        GitHub { server, remote, state }
    }
}

impl GitHub {
    pub fn pull(&self, number: usize, field: &str) -> String {
        let value = &self.state.lock().unwrap().pulls[number - 1][field];
        value.as_str().or(value["ref"].as_str()).map_or(value.to_string(), str::to_owned)
    }
}
