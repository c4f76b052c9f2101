//! A fake model: a scripted Messages API that the real Claude Code accepts.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::World;
use super::http::{Request, Response, Server};

/// The made-up API key that tests give to git-pcc.
pub const KEY: &str = "sk-made-up-key-0123456789";

/// One scripted response of the model.
#[derive(Clone)]
pub enum Turn {
    /// Answers with this text, which ends the agent's turn.
    Say(&'static str),
    /// Calls the tool of this name with this input.
    Tool(&'static str, Value),
    /// Fails with this HTTP status.
    Status(u16),
    /// Refuses a subscription until this time, in seconds since 1970.
    UsageLimit(i64),
    /// Plays the inner turn, and reports this `usage` in place of the default one.
    Using(Value, Box<Turn>),
}

/// Returns a turn that runs a shell command.
pub fn bash(command: impl AsRef<str>) -> Turn {
    Turn::Tool("Bash", json!({ "command": command.as_ref() }))
}

/// Starts a model that plays the turns in order, separately for each conversation. The last turn
/// repeats.
pub fn serve(turns: Vec<Turn>) -> Server {
    serve_by(move |_, position| turns[position.min(turns.len() - 1)].clone())
}

/// Starts a model that asks `script` for each turn. The script gets the conversation's prompt, and
/// the number of requests that the conversation has made before.
pub fn serve_by(script: impl Fn(&str, usize) -> Turn + Send + Sync + 'static) -> Server {
    let positions = Mutex::new(HashMap::<String, usize>::new());
    Server::start(move |request| {
        // At a terminal, Claude Code also asks for a title, with no tools.
        if serde_json::from_str::<Value>(&request.body).is_ok_and(|body| body["tools"] == json!([]))
        {
            return respond(&Turn::Say("A title"), request);
        }

        let conversation =
            request.headers.get("x-claude-code-session-id").cloned().unwrap_or_default();
        let position = *positions
            .lock()
            .unwrap()
            .entry(conversation)
            .and_modify(|count| *count += 1)
            .or_default();
        // Claude Code's own reminders come before the prompt, and start with a tag.
        let prompt =
            user_texts(request).into_iter().find(|text| !text.starts_with('<')).unwrap_or_default();
        respond(&script(&prompt, position), request)
    })
}

/// Renders a turn as the API's stream of events, or as its error.
pub fn respond(turn: &Turn, request: &Request) -> Response {
    let (custom_usage, turn) = match turn {
        Turn::Using(usage, turn) => (Some(usage), &**turn),
        turn => (None, turn),
    };
    let id = uuid::Uuid::new_v4().simple();
    let (block, delta, stop_reason) = match turn {
        Turn::Using(..) => panic!("a turn has one usage"),
        Turn::Status(status) => {
            let message = format!(
                "scripted {status} for {}",
                request.headers.get("x-api-key").map_or("", String::as_str)
            );
            let error =
                json!({ "type": "error", "error": { "type": "api_error", "message": message } });
            let mut response = Response::new(*status, "application/json", error);
            if *status == 429 {
                response.headers.push(("retry-after", "1".to_owned()));
            }
            return response;
        }
        Turn::UsageLimit(reset) => {
            let mut response = respond(&Turn::Status(429), request);
            response.headers = vec![
                ("content-type", "application/json".to_owned()),
                ("anthropic-ratelimit-unified-status", "rejected".to_owned()),
                ("anthropic-ratelimit-unified-reset", reset.to_string()),
                ("anthropic-ratelimit-unified-representative-claim", "five_hour".to_owned()),
            ];
            return response;
        }
        Turn::Say(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Turn::Tool(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };

    let usage = |output_tokens| {
        if let Some(usage) = custom_usage {
            let mut usage = usage.clone();
            // As at the real API, only the last event has the count of output tokens.
            if output_tokens == 1 {
                usage["output_tokens"] = 1.into();
            }
            return usage;
        }
        json!({
            "input_tokens": 1000, "output_tokens": output_tokens, "cache_read_input_tokens": 5000,
            "cache_creation_input_tokens": 400, "cache_creation": { "ephemeral_1h_input_tokens": 100, "ephemeral_5m_input_tokens": 300 },
        })
    };

    let model = serde_json::from_str::<Value>(&request.body).unwrap_or_default()["model"].clone();
    let message = json!({ "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage(1) });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage(200) }),
        json!({ "type": "message_stop" }),
    ];
    let stream: String = events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect();
    Response::new(200, "text/event-stream", stream)
}

/// What the default model charges for one scripted response, in dollars.
pub const TURN_COST: f64 =
    (1000.0 * 4.0 + 200.0 * 20.0 + 5000.0 * 0.2 + 300.0 * 5.0 + 100.0 * 8.0) / 1e6;

/// Asserts that a cost in dollars is that of so many scripted responses.
#[track_caller]
pub fn assert_cost(cost: &Value, turns: u32) {
    assert!(
        (cost.as_f64().unwrap() - TURN_COST * f64::from(turns)).abs() < 1e-6,
        "{cost} for {turns} turns"
    );
}

/// Returns the texts of the user's messages in a request, tool results included.
pub fn user_texts(request: &Request) -> Vec<String> {
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let messages =
        body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "user");
    let blocks = messages.flat_map(|message| {
        message["content"]
            .as_array()
            .cloned()
            .unwrap_or(vec![json!({ "text": message["content"] })])
    });
    blocks
        .filter_map(|block| {
            block["text"].as_str().or(block["content"].as_str()).map(|text| text.trim().to_owned())
        })
        .collect()
}

impl World {
    /// Returns the path of the database in which git-pcc records what runs have spent.
    pub fn ledger(&self) -> std::path::PathBuf {
        let is_a_mac = cfg!(target_os = "macos");
        let state = if is_a_mac { "Library/Application Support" } else { ".local/state" };
        self.home.join(state).join("git-pcc/ledger.db")
    }

    /// Puts a made-up subscription token in place of the key.
    pub fn use_a_subscription(&mut self) {
        self.set("ANTHROPIC_API_KEY", "");
        self.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up-token");
    }

    /// Points git-pcc and its agents at this server, with the made-up key.
    pub fn use_model(&mut self, server: &Server) {
        self.set("ANTHROPIC_API_KEY", KEY);
        self.set("ANTHROPIC_BASE_URL", server.url());
    }

    /// Installs the real Claude Code, and starts a fake model that plays these turns.
    pub fn agent(&mut self, turns: Vec<Turn>) -> Option<Server> {
        self.agent_on(serve(turns))
    }

    /// Installs the real Claude Code, and points it at a server that is already running.
    pub fn agent_on(&mut self, server: Server) -> Option<Server> {
        self.install_claude()?;
        self.use_model(&server);
        Some(server)
    }
}
