//! Tests which runs reach the model API, with which credential, and at which host.

use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::model::{KEY, Turn, respond, serve};
use crate::support::{World, assert_has};

const RUN: [&str; 3] = ["sandbox", "--json", "--prompt=Go"];
const GATEWAY_TOKEN: &str = "made-up-gateway-token";
const ASK: &str = r#"curl -sf -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model":"claude-opus-5-6","messages":[]}' $ANTHROPIC_BASE_URL/v1/messages"#;

fn write_settings(world: &World, settings: &Value) {
    world.write(world.home.join(".claude/settings.json"), settings.to_string());
}

/// Makes a world whose proxy is a server of the test's, so that no mistake can send a request any
/// further.
fn offline_world() -> Option<(World, Server)> {
    let mut world = World::on("native")?;
    world.install_claude()?;
    let proxy = Server::saying("no");
    world.set("HTTPS_PROXY", proxy.url());
    Some((world, proxy))
}

#[test]
fn a_command_reaches_the_model_only_when_that_is_asked_for() {
    let mut world = or_leave_out!(World::on("native"));
    let server = serve(vec![Turn::Say("Hello.")]);
    world.use_model(&server);
    let probe =
        "! env | grep ANTHROPIC && curl -s -d '{}' $HTTP_PROXY/v1/messages | grep allow-model";

    world.sh(&[], probe).exits(0);
    world.pcc(&["sandbox", "--allow-model", "--check", probe, "--", "touch", "made"]).exits(0);
    assert_eq!(server.requests().len(), 0);

    world.sh(&["--allow-model"], ASK).exits(0).says("Hello.");
    assert_eq!(server.requests()[0].headers["x-api-key"], KEY);
    world.pcc(&["sandbox", "--allow-model", "--check=true", "--", "sh", "-c", ASK]).exits(0);
    assert_eq!(server.requests().len(), 2);

    world.sh(&["--allow-model", "--network=none"], ASK).refuses("network is set to none");
    world.sh(&["--allow-model", "--walk-away"], ASK).exits(2).says("--walk-away");
    world.use_a_subscription();
    world.sh(&["--allow-model"], ASK).refuses("needs an API key");
}

#[test]
fn set_up_reaches_no_model_api_though_the_agent_does() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    world.use_a_subscription();
    let probe = format!("! env | grep -e ANTHROPIC -e OAUTH && ! curl -s {}/set-up", server.url());
    let template = format!("name = \"probe\"\nsetup = [{probe:?}]\n");
    world.write(world.home.join(".config/git-pcc/templates/probe.toml"), template);

    world.pcc(&[&RUN[..], &["--template=probe"]].concat()).exits(0);

    let paths: Vec<_> = server.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/v1/messages?beta=true"]);
}

#[test]
fn a_gateway_in_the_users_settings_gets_its_own_token_and_no_other() {
    let (mut world, proxy) = or_leave_out!(offline_world());
    let gateway = serve(vec![Turn::Say("Done.")]);
    let env = json!({
        "ANTHROPIC_BASE_URL": gateway.url(),
        "ANTHROPIC_AUTH_TOKEN": GATEWAY_TOKEN,
        "ANTHROPIC_CUSTOM_HEADERS": "x-team: shop",
        "ANTHROPIC_MODEL": "claude-sonnet-5",
    });
    // The file is saved as an editor on Windows would, in a folder that the user has chosen.
    let settings = format!("\u{feff}{:#}", json!({ "env": env, "effortLevel": "low" }));
    world.write(world.home.join("work/settings.json"), settings.replace('\n', "\r\n"));
    world.set("CLAUDE_CONFIG_DIR", world.home.join("work"));
    world.set("ANTHROPIC_API_KEY", KEY);

    let run = world.pcc(&RUN).exits(0);

    let request = &gateway.requests()[0];
    assert_eq!(request.headers["authorization"], format!("Bearer {GATEWAY_TOKEN}"));
    assert_eq!(request.headers["x-team"], "shop");
    assert!(!request.headers.contains_key("x-api-key"));
    assert_has(&request.body, r#""model":"claude-sonnet-5""#);
    assert_has(&request.body, r#""effort":"low""#);
    assert!(!run.all().contains(GATEWAY_TOKEN) && proxy.requests().is_empty());
    let doctor = world.pcc(&["doctor", "--json"]).stdout;
    assert_has(&doctor, &format!("work/settings.json is set for {}", gateway.url()));

    let other = Server::saying("other");
    world.set("ANTHROPIC_BASE_URL", other.url());
    world.pcc(&RUN).refuses("work/settings.json").says(&other.url());
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn an_exported_token_goes_to_the_gateway_in_the_settings() {
    let (mut world, proxy) = or_leave_out!(offline_world());
    let gateway = serve(vec![Turn::Say("Done.")]);
    write_settings(&world, &json!({ "env": { "ANTHROPIC_BASE_URL": gateway.url() } }));
    world.set("ANTHROPIC_AUTH_TOKEN", GATEWAY_TOKEN);
    world.set("CLAUDE_CODE_EFFORT_LEVEL", "high");

    world.pcc(&RUN).exits(0);
    assert_has(&gateway.requests()[0].headers["authorization"], GATEWAY_TOKEN);
    assert_has(&gateway.requests()[0].body, r#""effort":"high""#);

    world.write(world.home.join(".claude/settings.json"), "{ \"env\": ");
    world.pcc(&RUN).refuses("settings.json");
    assert_eq!(proxy.requests().len(), 0);
}

#[test]
fn a_key_helper_runs_on_the_host_and_again_when_its_key_is_refused() {
    let (world, _proxy) = or_leave_out!(offline_world());
    let gateway = Server::start(|request| match request.headers["x-api-key"].as_str() {
        "made-up-helper-key-2" => respond(&Turn::Say("Done."), request),
        _ => respond(&Turn::Status(401), request),
    });
    let with_helper = |line: &str| {
        let env = json!({ "ANTHROPIC_BASE_URL": gateway.url() });
        write_settings(&world, &json!({ "env": env, "apiKeyHelper": line }));
        world.pcc(&RUN)
    };

    with_helper("echo >> ~/calls; echo made-up-helper-key-$(($(wc -l < ~/calls)))").exits(0);
    assert_eq!(gateway.requests().len(), 2);
    assert!(!world.has_on_disk("made-up-helper-key-2"));

    with_helper("echo the vault is locked >&2; exit 1").refuses("apiKeyHelper").says("is locked");
}

#[test]
fn a_gateway_that_only_the_repository_names_is_refused() {
    let (mut world, proxy) = or_leave_out!(offline_world());
    let gateway = Server::saying("unused");
    let settings =
        json!({ "env": { "ANTHROPIC_BASE_URL": gateway.url() }, "apiKeyHelper": "touch ran" });
    world.write(".claude/settings.local.json", settings.to_string());
    world.set("ANTHROPIC_AUTH_TOKEN", GATEWAY_TOKEN);

    world.pcc(&RUN).refuses("settings.local.json").says(&gateway.url());

    assert!(gateway.requests().is_empty() && proxy.requests().is_empty());
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn a_cloud_is_refused_by_name_and_doctor_agrees() {
    let (mut world, _proxy) = or_leave_out!(offline_world());
    for (variable, cloud) in [
        ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
        ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
        ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
    ] {
        write_settings(&world, &json!({ "env": { variable: 1 } }));
        world.pcc(&RUN).refuses(cloud).says("settings.json");
    }
    let server = serve(vec![Turn::Say("Done.")]);
    world.use_model(&server);
    world.pcc(&RUN).refuses("Microsoft Foundry");
    assert_has(&world.pcc(&["doctor", "--json"]).exits(1).stdout, "Microsoft Foundry");
    world.sh(&[], "true").exits(0);
    assert_eq!(server.requests().len(), 0);

    world.set("CLAUDE_CODE_USE_FOUNDRY", "0");
    world.pcc(&RUN).exits(0);
    world.set("CLAUDE_CODE_USE_BEDROCK", "true");
    world.pcc(&RUN).refuses("Amazon Bedrock").says("the environment");
}
