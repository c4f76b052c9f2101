//! Compares our prices with what the real Claude Code says that the same responses cost.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{Response, Server};
use crate::support::model::{Turn, respond};
use crate::support::{Finished, World};

/// Returns every text in the program that looks like a model's name. Claude Code then says which it
/// can price.
fn possible_models(world: &World) -> BTreeSet<String> {
    let pattern = "claude-([a-z]{3,8}-[0-9](-[0-9])?|[0-9](-[0-9])?-(opus|sonnet|haiku))";
    let mut grep = Command::new("grep");
    grep.env("LC_ALL", "C").args(["-aoE", pattern]).arg(world.root.join("bin/claude"));
    Finished::of(&mut grep).exits(0).stdout.lines().map(str::to_owned).collect()
}

/// Each kind of token has a case in which it is most of the cost, so that no error hides within the 2%.
fn usages() -> Vec<Value> {
    let cases = [
        json!({ "input_tokens": 50_000 }),
        json!({ "output_tokens": 50_000 }),
        json!({ "cache_read_input_tokens": 90_000 }),
        json!({
            "cache_creation_input_tokens": 50_000,
            "cache_creation": { "ephemeral_5m_input_tokens": 30_000, "ephemeral_1h_input_tokens": 20_000 },
        }),
        json!({ "input_tokens": 10_000, "output_tokens": 2_000, "speed": "fast" }),
        json!({ "input_tokens": 50_000, "inference_geo": "us", "server_tool_use": { "web_search_requests": 3 } }),
        json!({ "iterations": [{ "type": "advisor_message", "model": "claude-opus-5", "input_tokens": 9_000, "output_tokens": 900 }] }),
        json!({ "input_tokens": 60_000, "cache_read_input_tokens": 50_000, "output_tokens": 9_000 }),
        // This is last, since it fills the context of most models.
        json!({ "input_tokens": 300_000, "cache_read_input_tokens": 300_000, "output_tokens": 60_000 }),
    ];
    let complete = |mut usage: Value| {
        for name in ["input_tokens", "output_tokens"] {
            usage[name] = usage[name].as_u64().unwrap_or(1).into();
        }
        usage
    };
    cases.map(complete).into()
}

/// One Claude Code that takes prompts on stdin, which is much quicker than one for each case.
struct Session {
    process: Child,
    events: Lines<BufReader<ChildStdout>>,
    total: f64,
}

impl Session {
    fn start(world: &World) -> Self {
        let mut process = world
            .command("claude")
            .args(["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"])
            .args(["--tools=", "--system-prompt=Answer.", "--no-session-persistence"])
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "1")
            .env("DISABLE_COMPACT", "1")
            .env("TMPDIR", &world.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let events = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, events, total: 0.0 }
    }

    fn send(&mut self, message: &Value, answer: &str) -> Value {
        writeln!(self.process.stdin.as_mut().unwrap(), "{message}").unwrap();
        let parse = |line: std::io::Result<String>| serde_json::from_str::<Value>(&line.unwrap());
        let mut events = self.events.by_ref().map(|line| parse(line).unwrap());
        events.find(|event| event["type"] == answer).unwrap()
    }

    /// Sends a prompt, and returns its result and what it cost.
    fn prompt(&mut self, text: &str) -> (Value, f64) {
        let message = json!({ "type": "user", "message": { "role": "user", "content": text } });
        let result = self.send(&message, "result");
        let total = result["total_cost_usd"].as_f64().unwrap();
        (result, total - std::mem::replace(&mut self.total, total))
    }

    fn switch_to(&mut self, model: &str) {
        self.prompt("/clear");
        let request = json!({ "subtype": "set_model", "model": model });
        let message = json!({ "type": "control_request", "request_id": model, "request": request });
        let answer = self.send(&message, "control_response");
        assert_eq!(answer["response"]["subtype"], "success", "{answer}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.process.kill().and(self.process.wait()).unwrap();
    }
}

struct Case {
    model: String,
    usage: Value,
    dollars: f64,
}

fn ask_claude_code(world: &mut World) -> Vec<Case> {
    let next_usage = Arc::new(Mutex::new(usages()[0].clone()));
    let scripted = next_usage.clone();
    world.use_model(&Server::start(move |request| {
        // Claude Code tries a model with one request that is not streamed, before it switches to it.
        if !request.body.contains(r#""stream":true"#) {
            let usage = json!({ "input_tokens": 0, "output_tokens": 0 });
            let message = json!({ "type": "message", "content": [], "usage": usage });
            return Response::new(200, "application/json", message);
        }
        respond(&Turn::Using(scripted.lock().unwrap().clone(), Turn::Say("Yes.").into()), request)
    }));
    let mut session = Session::start(world);
    let mut cases = Vec::new();
    for model in possible_models(world) {
        session.switch_to(&model);
        for usage in usages() {
            *next_usage.lock().unwrap() = usage.clone();
            let (result, dollars) = session.prompt("Go");
            assert_eq!(result["is_error"], false, "{model}: {result}");
            if result["modelUsage"][&model]["costBasis"] != "list" {
                break;
            }
            cases.push(Case { model: model.clone(), usage, dollars });
        }
    }
    cases
}

/// Sends each case through the relay, and returns what the ledger was charged for it.
fn ask_git_pcc(world: &mut World, cases: &[Case]) -> Vec<f64> {
    let ledger = world.ledger();
    let totals = Arc::new(Mutex::new(Vec::new()));
    let recorded = totals.clone();
    // Under a budget, a request is sent only once the one before it has been charged.
    world.use_model(&Server::start(move |request| {
        let database = rusqlite::Connection::open(&ledger).unwrap();
        let sum = "SELECT total(model) FROM spending";
        let total: f64 = database.query_row(sum, [], |row| row.get(0)).unwrap();
        recorded.lock().unwrap().push(total);
        let usage = serde_json::from_str::<Value>(&request.body).unwrap()["usage"].clone();
        respond(&Turn::Using(usage, Turn::Say("Yes.").into()), request)
    }));
    let line = |case: &Case| format!("{}\n", json!({ "model": case.model, "usage": case.usage }));
    // One more request shows what the last case was charged.
    world.commit("requests", &cases.iter().chain(cases.first()).map(line).collect::<String>());
    let script = r#"while read -r body; do
        curl -sf -o /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" -d "$body" $ANTHROPIC_BASE_URL/v1/messages
    done < requests"#;
    let run = world.sh(&["--allow-model", "--budget=100000"], script).exits(0);
    assert!(!run.stderr.contains("has no price"), "{}", run.stderr);
    let totals = totals.lock().unwrap();
    totals.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn every_model_that_claude_code_can_price_costs_the_same_here() {
    let mut world = or_leave_out!(World::on("native"));
    or_leave_out!(world.install_claude());

    let cases = ask_claude_code(&mut world);
    let ours = ask_git_pcc(&mut world, &cases);

    let models: BTreeSet<_> = cases.iter().map(|case| &case.model).collect();
    assert!(models.len() >= 28, "the search for models has found only {models:?}");
    assert_eq!(ours.len(), cases.len());
    let mut wrong = Vec::new();
    for (Case { model, usage, dollars }, ours) in cases.iter().zip(ours) {
        if !(0.98..=1.02).contains(&(ours / dollars)) {
            wrong.push(format!("{model} {usage}: ${ours} here, ${dollars} in Claude Code"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
