//! Tests what a real Claude Code in a sandbox learns of other sessions, and the limits of that.

use serde_json::{Value, json};

use crate::claims::DB;
use crate::support::model::{self, Turn, bash};
use crate::support::{Finished, World, assert_has, eventually, rows};

on_each_provider!(the_second_agent_is_denied_a_function_edits_another_and_gets_the_news);

fn the_second_agent_is_denied_a_function_edits_another_and_gets_the_news(mut world: World) {
    world.commit("src/db.rs", DB);
    world.shell(&world.repo, "ln -s src link; git add link; git commit -qm Link");
    world.session("early", "echo 1 > early; git add early; git commit -qm Early");
    let first = world.session("first", "");
    let edit = |file: &str, old: &str, new: &str| {
        Turn::Tool("Edit", json!({ "file_path": file, "old_string": old, "new_string": new }))
    };
    let wait_for =
        |file: &str| bash(format!("echo waiting; until [ -e {file} ]; do sleep 0.05; done"));
    let claim =
        json!({ "files": ["src/db.rs::open"], "mode": "exclusive", "reason": "adding a pool" });
    let local = or_leave_out!(world.local_agent(vec![
        Turn::Tool("mcp__pcc__claim_files", claim),
        edit(first.join("src/db.rs").to_str().unwrap(), "        1", "        10"),
        wait_for("$HOME/go"),
        Turn::Say("done"),
    ]));
    world.pcc(&["install"]).exits(0);
    let mut agent = world.command("claude");
    agent.current_dir(&first).args(["-p", "go", "--dangerously-skip-permissions"]);
    let agent = std::thread::spawn(move || Finished::of(&mut agent));
    eventually("the first agent has edited", || local.requests().len() == 3);

    let sandboxed = model::serve(vec![
        edit("/workspace/link/db.rs", "        1", "        5"),
        edit("/workspace/src/db.rs", "        2", "        20"),
        wait_for("/tmp/go"),
        bash("echo mine > early"),
        Turn::Tool("mcp__pcc__check_conflicts", json!({})),
        Turn::Tool(
            "mcp__pcc__claim_files",
            json!({ "files": ["/workspace/docs/", "../first/src"] }),
        ),
        Turn::Tool("mcp__pcc__get_parallel_status", json!({ "repo_path": world.home })),
        Turn::Tool("mcp__pcc__send_message", json!({ "to": "first", "text": "close is mine" })),
        Turn::Say("done"),
    ]);
    world.use_model(&sandboxed);
    world.pcc(&["sandbox", "--name", "job", "--detach", "--prompt", "go"]).exits(0);
    eventually("the second agent has edited", || sandboxed.requests().len() == 3);
    let claims =
        rows(&world.pcc(&["claims", "--json"]).json()["claims"], &["session", "symbol", "mode"]);
    assert_eq!(claims, ["job Store::close advisory", "first Store::open exclusive"]);
    world.git(&["merge", "-q", "pcc/early"]);
    world.pcc_in(&first, &["send", "job", "open() returns a pool now"]).exits(0);
    eventually("the merge has been noticed", || world.pcc(&["merges"]).stdout.contains("early"));
    let run = world.release();
    world.write("../go", "");
    agent.join().unwrap().exits(0);

    let heard = sandboxed.requests().pop().unwrap().body;
    for part in [
        "claimed exclusively by the session first",
        "adding a pool",
        "changed `Store::open`",
        "pcc/early was merged into main",
        "Message from the session first",
    ] {
        assert_eq!(heard.matches(part).count(), 1, "{part}");
    }
    assert_has(&heard, r#"has_conflicts\":true"#);
    assert_eq!(heard.matches("is outside the workspace").count(), 2);
    assert!(
        heard.contains("mcp__pcc__check_conflicts")
            && ["rebase_assist", "apply_auto_fix", "execute_in_sandbox"]
                .iter()
                .all(|text| !heard.contains(text))
    );
    assert_eq!(
        (world.show("pcc/job:src/db.rs"), &run["violations"]),
        (DB.replace(" 2\n", " 20\n").trim_end().to_owned(), &Value::Array(Vec::new()))
    );
    assert_has(&local.requests().pop().unwrap().body, "close is mine");
}

/// A script that calls the host as the agent's MCP client does, and names each reply's file after
/// what it tried.
const CALL_THE_HOST: &str = r#"port=$(cat /proc/*/cmdline | grep -ao 'call [0-9]* hook' | head -1 | cut -d' ' -f2)
hello='{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"x","version":"1"}}}'
ask() {
    { echo "$hello"; echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'; head -c $1 /dev/zero | tr '\0' ' '
      echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"execute_in_sandbox"}}'
    } | /pcc/kit/guest call $port mcp
}
ask 1000 > small; ask 17000000 > large
for fd in 11 12 13 14 15 16 17 18; do eval "exec $fd<>/dev/tcp/127.0.0.1/$port"; printf 'mcp\n%s\n' "$hello" >&$fd
    if [ $fd != 18 ]; then read -r -u $fd line; echo "$line" >> seven; fi
done
read -r -t 1 -u 18 line; echo -n "$line" > ninth
exec 11>&-; read -r -u 18 line; echo "$line" > ninth-later"#;

#[test]
fn a_sandbox_has_eight_bounded_connections_to_the_host_and_a_command_has_none() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![bash("bash knock"), Turn::Say("done")]));
    world.commit("knock", CALL_THE_HOST);
    world.pcc(&["sandbox", "--name=job", "--network=none", "--prompt=go"]).exits(0);
    assert_eq!(server.requests().len(), 2);
    let reply = |name| world.show(&format!("pcc/job:{name}"));
    assert_has(&reply("small"), "there is no tool named");
    assert!(!reply("large").contains(r#""id":2"#));
    // The agent's own client holds the eighth connection.
    let greetings =
        ["seven", "ninth", "ninth-later"].map(|name| reply(name).matches("serverInfo").count());
    assert_eq!(greetings, [7, 0, 1]);

    let listeners = world.sh(&[], "grep -c ' 0A ' /proc/net/tcp").exits(0).stdout;
    assert_eq!(listeners, "2\n", "only the proxy and the merge driver's port");
}
