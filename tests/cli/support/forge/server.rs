//! What the two APIs share: the token, faults, and paging.

use std::collections::HashMap;

use serde_json::{Value, json};
use url::Url;

use super::state::{Fault, State};
use super::{ForgeKind, TOKEN, github, gitlab};
use crate::support::http::{Request, Response};

/// An answer that a test gives in place of the stand-in's own.
pub struct FixedAnswer {
    pub method: String,
    pub path_end: String,
    pub times: usize,
    pub status: u16,
    pub body: Value,
}

/// A request to the API, parsed.
pub struct Call {
    pub method: String,
    pub url: Url,
    query: HashMap<String, String>,
    pub body: Value,
    page_size: usize,
}

pub fn reply(status: u16, body: Value) -> Response {
    Response::new(status, "application/json", body)
}

impl Call {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Whether a filter is absent from the query, or has this value.
    pub fn allows(&self, filter: &str, value: &str) -> bool {
        self.parameter(filter).is_none_or(|wanted| wanted == value)
    }

    /// Whether these labels include all that the query asks for.
    pub fn allows_labels(&self, labels: &[String]) -> bool {
        let wanted = self.parameter("labels").unwrap_or_default().split(',');
        wanted.filter(|name| !name.is_empty()).all(|name| labels.iter().any(|label| label == name))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.body[name].as_str()
    }

    /// Answers with the page of a list that was asked for.
    pub fn page(&self, items: impl IntoIterator<Item = Value>) -> Response {
        self.page_under(None, items)
    }

    /// Does the same as [`Self::page`], for a list that may be a field of an object.
    pub fn page_under(
        &self,
        field: Option<&str>,
        items: impl IntoIterator<Item = Value>,
    ) -> Response {
        let items: Vec<_> = items.into_iter().collect();
        let number_of = |name| self.parameter(name).map(|text| text.parse::<usize>().unwrap());
        let size = number_of("per_page").unwrap_or(20).min(self.page_size);
        let number = number_of("page").unwrap_or(1);
        let page = items.chunks(size).nth(number - 1).unwrap_or_default();
        let body = match field {
            Some(field) => json!({ "total_count": items.len(), field: page }),
            None => json!(page),
        };
        let link = |number: usize, relation: &str| {
            let mut url = self.url.clone();
            let others = self.url.query_pairs().filter(|(name, _)| name != "page");
            url.query_pairs_mut()
                .clear()
                .extend_pairs(others)
                .append_pair("page", &number.to_string());
            format!("<{url}>; rel=\"{relation}\"")
        };
        let mut response = reply(200, body);
        if items.len() > number * size {
            response
                .headers
                .push(("link", format!("{}, {}", link(1, "first"), link(number + 1, "next"))));
        }
        response
    }
}

fn has_token(kind: ForgeKind, request: &Request) -> bool {
    let has = |name: &str, value: String| request.headers.get(name) == Some(&value);
    let in_own_form = match kind {
        ForgeKind::GitHub => has("authorization", format!("token {TOKEN}")),
        ForgeKind::GitLab => has("private-token", TOKEN.to_owned()),
    };
    in_own_form || has("authorization", format!("Bearer {TOKEN}"))
}

fn rate_limit(kind: ForgeKind) -> Response {
    let mut response = match kind {
        ForgeKind::GitHub => {
            reply(403, json!({ "message": "You have exceeded a secondary rate limit." }))
        }
        ForgeKind::GitLab => Response::new(429, "text/plain", "Retry later\n"),
    };
    response.headers.push(("retry-after", "1".to_owned()));
    response
}

pub fn respond(state: &mut State, request: &Request) -> Response {
    if !has_token(state.kind, request) {
        let is_github = state.kind == ForgeKind::GitHub;
        let message = if is_github { "Bad credentials" } else { "401 Unauthorized" };
        return reply(401, json!({ "message": message }));
    }
    match state.faults.pop_front() {
        Some(Fault::RateLimit) => return rate_limit(state.kind),
        Some(Fault::ServerError) => {
            return reply(500, json!({ "message": "Internal Server Error" }));
        }
        None => {}
    }

    // A client that takes the stand-in for its proxy sends a whole URL as the path.
    let host = Url::parse(&format!("http://{}", request.headers["host"])).unwrap();
    let url = host.join(&request.path).unwrap();
    let fixed = state.fixed_answers.iter_mut().find(|answer| {
        answer.times > 0
            && answer.method == request.method
            && url.path().ends_with(&answer.path_end)
    });
    if let Some(answer) = fixed {
        answer.times -= 1;
        return reply(answer.status, answer.body.clone());
    }

    state.follow_pushes();
    let call = Call {
        method: request.method.clone(),
        query: url.query_pairs().into_owned().collect(),
        url,
        body: serde_json::from_str(&request.body).unwrap_or_default(),
        page_size: state.page_size,
    };
    let response = match state.kind {
        ForgeKind::GitHub => github::respond(state, &call),
        ForgeKind::GitLab => gitlab::respond(state, &call),
    };
    response.unwrap_or_else(|| reply(404, json!({ "message": "Not Found" })))
}
