//! Tests the real Codex, and agents that are defined in git config.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server};
use crate::support::model::{self, KEY, Turn, assert_cost};
use crate::support::needs;
use crate::support::{World, assert_has};

on_each_provider!(codex_works_through_the_relay_and_is_metered);

/// Fakes OpenAI's Responses API. The model runs one command, and then answers with a word.
fn respond(request: &Request) -> Response {
    let item = match request.body.contains("function_call_output") {
        false => {
            json!({ "type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": json!({ "cmd": "printenv OPENAI_API_KEY > key" }).to_string() })
        }
        true => {
            json!({ "type": "message", "role": "assistant", "id": "msg_1", "content": [{ "type": "output_text", "text": "All done." }] })
        }
    };
    let usage = json!({ "input_tokens": 1000, "input_tokens_details": { "cached_tokens": 400 }, "output_tokens": 100, "total_tokens": 1100 });
    let events: [Value; 3] = [
        json!({ "type": "response.created", "response": { "id": "resp_1" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "resp_1", "usage": usage } }),
    ];
    Response::new(
        200,
        "text/event-stream",
        events
            .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
            .concat(),
    )
}

fn codex_works_through_the_relay_and_is_metered(mut world: World) {
    let run = [
        "sandbox",
        "--json",
        "--agent=codex",
        "--model=scripted",
        "--name=job",
        "--prompt=Save the key",
    ];
    let server = Server::start(respond);
    world.pcc(&run).refuses("OPENAI_API_KEY");
    world.set("OPENAI_API_KEY", KEY);
    world.set("OPENAI_BASE_URL", format!("{}/v1", server.url()));
    world.pcc(&run).refuses("Codex is not installed");
    let program = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("target/test-tools/codex/codex_cli_bin/bin/codex");
    leave_out_unless!(needs::from_setup("codex", || program.exists()));
    world.git(&["config", "pcc.agent.codex.path", program.to_str().unwrap()]);
    world.write(
        "../.config/git-pcc/prices.toml",
        "models.scripted = { input = 10, output = 100, cache_read = 1 }",
    );

    let done = world.pcc(&run).exits(0).says("printenv").says("All done.").run();

    assert_eq!((&done["agent"], &done["cost_usd"]), (&json!("codex"), &json!(0.0328)));
    assert_has(&world.show("pcc/job:key"), "pcc-stand-in-");
    let requests = server.requests();
    assert!(requests.iter().all(|request| request.path == "/v1/responses"
        && request.headers["authorization"] == format!("Bearer {KEY}")));
    assert_has(&requests[0].body, "Save the key");
    world.pcc(&[&run[..], &["--budget=0.01"]].concat()).exits(1).says("over_budget");
    world.assert_no_sandbox();
}

#[test]
fn an_agent_from_git_config_reads_its_prompt_and_spends_through_the_host() {
    let mut world = or_leave_out!(World::on("native"));
    let server = model::serve(vec![Turn::Say("Hello.")]);
    world.use_model(&server);
    let ask = r#"curl -sf -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model":"claude-opus-5-6","messages":[]}' $ANTHROPIC_BASE_URL/v1/messages > answer"#;
    world.write_script("../tools/mini", &format!("cat > \"$1\"; {ask}"));
    world.git(&["config", "pcc.agent.small.command", "mini prompt"]);
    world.git(&["config", "pcc.agent.small.path", "~/tools/mini"]);
    let run = world
        .pcc(&["sandbox", "--json", "--agent=small", "--name=job", "--prompt", "$(two) words"])
        .exits(0);
    assert!(!run.stderr.contains("warning"));
    assert_cost(&run.run()["cost_usd"], 1);
    assert_eq!(world.show("pcc/job:prompt"), "$(two) words");
    world.pcc(&["sandbox", "--agent=smal", "--prompt=Go"]).refuses("no agent named");
}
