//! Tests the real Claude Code under a repository's own settings, and its tools that need more than
//! files.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::model::{Turn, bash};
use crate::support::{Finished, World, assert_has, eventually};

const RUN: [&str; 4] = ["sandbox", "--json", "--name=job", "--prompt=Go"];

fn write(path: &str) -> Turn {
    Turn::Tool("Write", json!({ "file_path": path, "content": "text" }))
}

fn run_under(settings: &Value, turns: &[Turn]) -> Option<(World, Finished)> {
    let mut world = World::on("native")?;
    let _server = world.agent([turns, &[Turn::Say("Done.")]].concat())?;
    world.commit(".claude/settings.json", &settings.to_string());
    let run = world.pcc(&RUN);
    Some((world, run))
}

#[test]
fn the_agent_works_under_settings_that_are_meant_for_a_host() {
    for settings in [
        json!({ "sandbox": { "enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false } }),
        json!({ "permissions": { "disableBypassPermissionsMode": "disable", "defaultMode": "plan" } }),
    ] {
        let turns = [bash("echo $(echo text) > one"), write("two")];
        let (world, run) = or_leave_out!(run_under(&settings, &turns));
        run.exits(0);
        assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/job"]), "one\ntwo");
    }
}

#[test]
fn a_run_whose_work_was_denied_is_no_success() {
    let deny_all = json!([{ "hooks": [{ "type": "command", "command": "exit 2" }] }]);
    for settings in [
        json!({ "permissions": { "ask": ["Bash", "Edit", "Write"] } }),
        json!({ "permissions": { "deny": ["Bash", "Edit", "Write", "NotebookEdit"] } }),
        json!({ "permissions": { "deny": ["Write"] } }),
        json!({ "permissions": { "deny": ["Edit(**)"] } }),
        json!({ "hooks": { "PreToolUse": deny_all } }),
    ] {
        let (_world, run) =
            or_leave_out!(run_under(&settings, &[bash("ls"), write("two"), bash("git status")]));
        let run = run.exits(1).run();
        assert_eq!(run["outcome"], "failed", "{settings}");
        assert_has(run["detail"].as_str().unwrap(), "Claude Code's settings den");
        assert_has(run["hint"].as_str().unwrap(), ".claude/settings.json");
    }
}

#[test]
fn an_agent_that_finds_another_way_succeeds() {
    let settings = json!({ "permissions": { "deny": ["Write"] } });
    for turns in [[write("one"), bash("echo text > one")], [bash("echo text > one"), write("two")]]
    {
        let (world, run) = or_leave_out!(run_under(&settings, &turns));
        run.exits(0);
        assert_eq!(world.show("pcc/job:one"), "text");
    }
}

#[test]
fn an_edit_that_a_claim_denies_does_not_fail_the_run() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![write("held"), Turn::Say("It is claimed.")]));
    world.pcc(&["claim", "-x", "held"]).exits(0);
    world.pcc(&RUN).exits(0).says("claimed exclusively");
}

#[test]
fn a_rule_for_one_command_holds_and_does_not_fail_the_run() {
    let settings =
        json!({ "permissions": { "ask": ["Bash(touch:*)"], "deny": ["Bash(git push:*)"] } });
    let turns = [bash("echo text > one"), bash("touch two"), bash("git push")];
    let (world, run) = or_leave_out!(run_under(&settings, &turns));
    run.exits(0);
    assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/job"]), "one");
}

#[test]
fn a_server_that_is_left_running_does_not_keep_the_run_alive() {
    let mut world = or_leave_out!(World::on("native"));
    let command = format!("touch made; {}", world.endless());
    let start = Turn::Tool("Bash", json!({ "command": command, "run_in_background": true }));
    let server = or_leave_out!(world.agent(vec![start, Turn::Say("Done.")]));

    world.pcc(&RUN).exits(0).says("stopping the commands that it left running");

    assert_eq!(server.requests().len(), 3, "the agent is reminded once");
    assert_has(&server.requests()[2].body, "still running in the background");
    assert_eq!(world.show("pcc/job:made"), "");
    world.assert_no_sandbox();
}

#[test]
fn web_fetch_reads_a_page_of_an_allowed_host() {
    let mut world = or_leave_out!(World::on("native"));
    or_leave_out!(world.add_programs(&["openssl"]));
    let openssl = |line: &str| {
        let mut command = Command::new("openssl");
        command.args(line.split(' ')).current_dir(&world.root).stdin(Stdio::null());
        command
    };
    let make_certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=docs -addext subjectAltName=IP:127.0.0.1";
    Finished::of(&mut openssl(make_certificate)).exits(0);
    let page =
        "HTTP/1.0 200 OK\r\ncontent-type: text/plain\r\ncontent-length: 14\r\n\r\nThe otter page";
    world.write(world.root.join("page"), page);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut serve =
        openssl(&format!("s_server -quiet -HTTP -key key.pem -cert cert.pem -accept {address}"));
    let fetch = json!({ "url": format!("https://{address}/page"), "prompt": "Read it" });
    let model = or_leave_out!(world.agent(vec![Turn::Tool("WebFetch", fetch), Turn::Say("Done.")]));
    world.commit("cert.pem", &std::fs::read_to_string(world.root.join("cert.pem")).unwrap());
    world.set("NODE_EXTRA_CA_CERTS", "cert.pem");
    let mut site = serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the site is up", || std::net::TcpStream::connect(address).is_ok());

    let allow = format!("--allow-host={address}");
    let run = world.pcc(&[&RUN[..], &[&allow, "--secret=NODE_EXTRA_CA_CERTS"]].concat());
    site.kill().and(site.wait()).unwrap();

    let run = run.exits(0);
    assert_eq!(run.run()["refused_hosts"], json!([]));
    assert!(
        model.requests().iter().any(|request| request.body.contains("The otter page")),
        "{}",
        run.all()
    );
}
