//! A fake GitHub: the parts of the REST and GraphQL APIs that pull requests use, over a real bare
//! repository.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::World;
use super::http::{Request, Response, Server};

/// The only token that the server accepts.
pub const TOKEN: &str = "made-up-github-token-0123";

/// What the server knows and how it behaves. A test may change this at any time.
#[derive(Default)]
pub struct State {
    /// The pull requests. Number 1 is at index 0.
    pub pulls: Vec<Value>,
    /// The check runs, which are the same for every commit.
    pub check_runs: Vec<Value>,
    /// The runs of GitHub Actions, or `None` if the token may not read them.
    pub workflow_runs: Option<Vec<Value>>,
    /// Whether the token is refused for GraphQL mutations.
    pub forbids_graphql: bool,
    /// How many of the next requests are refused for exceeding the rate limit.
    pub rate_limited_requests: usize,
    /// How many of the next lists of pull requests are empty, as they are when another client opens
    /// one a moment later.
    pub empty_listings: usize,
    /// Whether the repository refuses draft pull requests.
    pub has_no_drafts: bool,
}

/// A running fake GitHub, which [`World::github`] starts.
pub struct GitHub {
    pub server: Server,
    /// The bare repository that `origin` leads to.
    pub remote: PathBuf,
    pub state: Arc<Mutex<State>>,
}

fn json(status: u16, body: Value) -> Response {
    Response::new(status, "application/json", body)
}

fn validation_failure(message: &str) -> Response {
    json(
        422,
        json!({ "message": "Validation Failed", "errors": [{ "resource": "PullRequest", "code": "custom", "message": message }] }),
    )
}

/// Answers with the page of `items` that the request asks for. Pages hold only two items, so that
/// tests exercise pagination. `to_body` makes the response's JSON from the page's items.
fn page(request: &Request, items: &[Value], to_body: impl Fn(&[Value]) -> Value) -> Response {
    const PAGE_SIZE: usize = 2;
    let (path, number) = match request.path.split_once("&page=") {
        Some((path, number)) => (path, number.parse().unwrap()),
        None => (request.path.as_str(), 1),
    };
    let on_this_page = items.chunks(PAGE_SIZE).nth(number - 1).unwrap_or_default();
    let mut response = json(200, to_body(on_this_page));

    if items.len() > number * PAGE_SIZE {
        let host = &request.headers["host"];
        let link = |number, kind| format!("<http://{host}{path}&page={number}>; rel=\"{kind}\"");
        let links = format!("{}, {}", link(1, "first"), link(number + 1, "next"));
        response.headers.push(("link", links));
    }
    response
}

/// Answers the only mutation that git-pcc sends. As on GitHub, a failure has the status 200.
fn graphql(state: &mut State, request: &Request) -> Response {
    let sent: Value = serde_json::from_str(&request.body).unwrap();
    assert!(sent["query"].as_str().unwrap().contains("markPullRequestReadyForReview"));
    let pull =
        state.pulls.iter_mut().find(|pull| pull["node_id"] == sent["variables"]["id"]).unwrap();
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

/// Answers one request to the API of the repository `me/shop`.
fn respond(state: &mut State, remote: &std::path::Path, request: &Request) -> Response {
    if request.headers["authorization"] != format!("Bearer {TOKEN}") {
        return json(401, json!({ "message": "Bad credentials" }));
    }
    if state.rate_limited_requests > 0 {
        state.rate_limited_requests -= 1;
        let mut response =
            json(403, json!({ "message": "You have exceeded a secondary rate limit." }));
        response.headers.push(("retry-after", "1".to_owned()));
        return response;
    }

    // An open pull request follows the pushes to its branch.
    for pull in state.pulls.iter_mut().filter(|pull| pull["state"] == "open") {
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
                .filter(|pull| pull["state"] == "open" && state.empty_listings == 0)
                .cloned()
                .collect();
            state.empty_listings = state.empty_listings.saturating_sub(1);
            page(request, &shown, |items| json!(items))
        }
        ("POST", ["pulls"])
            if state.pulls.iter().any(|other| other["head"]["ref"] == sent["head"]) =>
        {
            validation_failure("A pull request already exists for me:branch.")
        }
        ("POST", ["pulls"]) if state.has_no_drafts && sent["draft"] == true => {
            validation_failure("Draft pull requests are not supported in this repository.")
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
    /// Starts a fake GitHub Enterprise host, adds it as `origin`, and pushes `main` to it.
    pub fn github(&mut self) -> GitHub {
        let remote = self.root.join("remote.git");
        let state = Arc::<Mutex<State>>::default();
        let served_state = state.clone();
        let served_remote = remote.clone();
        let server = Server::start(move |request| {
            respond(&mut served_state.lock().unwrap(), &served_remote, request)
        });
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
    /// Returns a field of a pull request as text. For `head` and `base`, that is the branch name.
    pub fn pull(&self, number: usize, field: &str) -> String {
        let value = &self.state.lock().unwrap().pulls[number - 1][field];
        value.as_str().or(value["ref"].as_str()).map_or(value.to_string(), str::to_owned)
    }
}
