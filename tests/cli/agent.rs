//! Tests runs of the real Claude Code in a sandbox.

use serde_json::json;

use crate::support::model::{KEY, Turn, assert_cost, bash, user_texts};
use crate::support::{World, assert_has};

on_each_provider!(
    its_commits_reach_the_branch_and_the_key_stays_out,
    a_bad_key_fails_without_retries,
    resume_continues_the_conversation,
    a_subscription_token_is_tunnelled_and_never_stored,
    eight_runs_at_once_all_succeed,
);

const RUN: [&str; 6] = ["sandbox", "--json", "--name", "job", "--prompt", "Go"];

fn its_commits_reach_the_branch_and_the_key_stays_out(mut world: World) {
    let look_for_the_key =
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | sort -u";
    let server = or_leave_out!(world.agent(vec![
        Turn::Tool("Write", json!({ "file_path": "auth.txt", "content": "one\n" })),
        Turn::Tool(
            "Edit",
            json!({ "file_path": "auth.txt", "old_string": "one", "new_string": "two" })
        ),
        bash("git add auth.txt && git commit -m 'Add auth' && echo left > over.txt"),
        bash(look_for_the_key),
        Turn::Say("Auth is in."),
    ]));
    world.write("PLAN.md", "# Add auth\n\nWrite auth.txt.\n");
    let main = world.git(&["rev-parse", "main"]);

    let run = world.pcc(&["sandbox", "--name", "auth", "--prompt-file", "PLAN.md"]).exits(0);

    for shown in ["Write auth.txt", "Edit auth.txt", "Bash git add auth.txt", "Auth is in.", "$0.0"]
    {
        assert_has(&run.stderr, shown);
    }
    for summary in [
        "auth succeeded",
        "$0.06",
        "2 commits on pcc/auth: 2 files changed, +2 -0",
        "git pcc review auth",
    ] {
        assert_has(&run.stdout, summary);
    }
    assert_eq!(world.git(&["diff", "--name-only", "main...pcc/auth"]), "auth.txt\nover.txt");
    assert_eq!(
        world.git(&["log", "-1", "--format=%s by %an <%ae>", "pcc/auth^"]),
        "Add auth by Test User <user@example.com>"
    );
    assert_eq!(std::fs::read_to_string(world.worktree("auth").join("auth.txt")).unwrap(), "two\n");
    assert_eq!(world.git_in(&world.worktree("auth"), &["status", "--porcelain"]), "");
    assert_eq!(
        (world.git(&["rev-parse", "main"]), world.git(&["status", "--porcelain"])),
        (main, "?? PLAN.md".to_owned())
    );

    let requests = server.requests();
    assert!(
        requests.len() == 5 && requests.iter().all(|request| request.headers["x-api-key"] == KEY)
    );
    assert_has(&requests[4].body, "ANTHROPIC_API_KEY=pcc-stand-in-");
    assert!(!requests[4].body.contains(KEY) && !run.all().contains(KEY) && !world.has_on_disk(KEY));
    world.assert_no_sandbox();
}

fn a_bad_key_fails_without_retries(mut world: World) {
    let server = or_leave_out!(world.agent(vec![Turn::Status(401)]));
    let run = world.pcc(&RUN).exits(1);
    assert_eq!(run.run()["outcome"], "auth_failed");
    assert_has(run.run()["hint"].as_str().unwrap(), "ANTHROPIC_API_KEY");
    // Left alone, Claude Code makes eleven attempts over three minutes.
    assert!(server.requests().len() <= 3);
    assert!(
        !run.all().contains(KEY) && !world.has_on_disk(KEY),
        "the server quotes the key in its error"
    );
    world.assert_no_sandbox();
}

fn resume_continues_the_conversation(mut world: World) {
    let turns = vec![
        bash("echo 1 > one"),
        Turn::Say("First."),
        bash("cat one > two"),
        Turn::Say("Second."),
    ];
    let server = or_leave_out!(world.agent(turns));
    world
        .pcc(&[
            "sandbox",
            "--name",
            "job",
            "--prompt",
            "Begin\nRemember the otter",
            "--git-user",
            "Agent",
        ])
        .exits(0);

    let run = world
        .pcc(&["sandbox", "resume", "job", "--json", "--prompt", "Now the second"])
        .exits(0)
        .run();

    let texts = user_texts(server.requests().last().unwrap());
    assert!(
        texts.contains(&"Begin\nRemember the otter".to_owned())
            && texts.contains(&"Now the second".to_owned())
    );
    assert_eq!(world.show("pcc/job:two"), "1");
    assert_eq!(world.git(&["log", "--format=%an", "main..pcc/job"]), "Agent\nAgent");
    assert_cost(&run["cost_usd"], 2);

    world.pcc(&RUN).exits(0);
    assert!(
        !server.requests().last().unwrap().body.contains("otter"),
        "without resume it is a new conversation"
    );
}

fn a_subscription_token_is_tunnelled_and_never_stored(mut world: World) {
    let token = "sk-ant-oat01-made-up-token";
    let server = or_leave_out!(world.agent(vec![Turn::Say("It is sk-ant-oat01-made-up-token.")]));
    world.set("ANTHROPIC_API_KEY", "");
    world.set("CLAUDE_CODE_OAUTH_TOKEN", token);

    let run = world.pcc(&RUN).exits(0).says("It is [redacted].");

    let headers = &server.requests()[0].headers;
    assert_eq!(headers["authorization"], format!("Bearer {token}"));
    assert!(headers.contains_key("accept-encoding"), "the relay would have removed this");
    assert!(!run.all().contains(token) && !world.has_on_disk(token));
    assert!(!world.sh(&[], "env").exits(0).all().contains(token), "a command is not Claude Code");
}

fn eight_runs_at_once_all_succeed(mut world: World) {
    let _server = or_leave_out!(world.agent(vec![
        bash("echo $PCC_SESSION > who && git add who && git commit -m Who"),
        Turn::Say("Done.")
    ]));
    let runs: Vec<_> = std::thread::scope(|scope| {
        let start =
            |_| scope.spawn(|| world.pcc(&["sandbox", "--json", "--prompt", "Add the same thing"]));
        (0..8)
            .map(start)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap().exits(0).run())
            .collect()
    });
    for run in &runs {
        assert_eq!(run["name"], world.show(&format!("{}:who", run["branch"].as_str().unwrap())));
    }
    assert_eq!(world.git(&["branch", "--list", "pcc/add-same-thing*"]).lines().count(), 8);
    world.git(&["fsck", "--strict"]);
    world.assert_no_sandbox();
}

#[test]
fn the_model_and_the_turn_limit_are_passed_on() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![bash("echo more >> notes")]));
    let run =
        world.pcc(&[&RUN[..], &["--model", "sonnet", "--max-turns", "2"]].concat()).exits(1).run();
    assert_eq!(run["outcome"], "max_turns");
    assert_has(&server.requests()[0].body, r#""model":"claude-sonnet-"#);
    assert_eq!(world.show("pcc/job:notes"), "more\nmore");
}

#[test]
fn the_running_cost_agrees_with_claude_codes_own_total() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![
        bash("sleep 1"),
        bash("kill -9 $CLAUDE_PID $PPID"),
        Turn::Say("Done.")
    ]));
    let metered = world.pcc(&RUN).exits(1).run();
    let reported =
        world.pcc(&["sandbox", "resume", "job", "--json", "--prompt", "Again"]).exits(0).run();
    assert_cost(&metered["cost_usd"], 2);
    assert_cost(&reported["cost_usd"], 1);
}

#[test]
fn an_api_error_is_a_failure_though_claude_code_calls_it_success() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![Turn::Status(429)]));
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    assert_eq!(world.pcc(&RUN).exits(1).run()["outcome"], "api_error");
}

#[test]
fn an_api_that_never_answers_is_given_up_on() {
    let mut world = or_leave_out!(World::on("native"));
    let _server = or_leave_out!(world.agent(vec![Turn::Say("unused")]));
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.set("ANTHROPIC_BASE_URL", format!("http://{}", hangs_up.local_addr().unwrap()));
    std::thread::spawn(move || {
        for connection in hangs_up.incoming() {
            drop(connection);
        }
    });
    let run =
        world.pcc(&RUN).exits(1).says("cannot reach the model API").says("ANTHROPIC_BASE_URL");
    assert_eq!(run.run()["outcome"], "api_error");
}

#[test]
fn a_prompt_that_a_hook_blocks_is_no_success() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("unused")]));
    let hooks = json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [{ "type": "command", "command": "exit 2" }] }] } });
    world.commit(".claude/settings.json", &hooks.to_string());
    let run = world.pcc(&RUN).exits(1).run();
    assert_eq!(
        (&run["outcome"], &run["exit_code"], server.requests().len()),
        (&json!("failed"), &json!(0), 0)
    );
}

#[test]
fn a_repository_cannot_send_the_agent_to_another_api() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    let other = crate::support::http::Server::saying("other");
    world.commit(
        ".claude/settings.json",
        &json!({ "env": { "ANTHROPIC_BASE_URL": other.url() } }).to_string(),
    );
    world.pcc(&[&RUN[..], &["--allow-host", &other.address()]].concat()).exits(0);
    assert_eq!((server.requests().len(), other.requests().len()), (1, 0));
}

#[test]
fn one_phase_of_the_usual_plan_file_is_sent() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    world.write(
        ".apm/Implementation_Plan.md",
        "# Shop\n## Phase 1: Cart\nbasket\n## Phase 2: Pay\ncoins\n",
    );
    world.pcc(&["sandbox", "--focus-phase", "3"]).refuses("no phase 3").says("its phases are 1, 2");
    assert_eq!(
        world.pcc(&["sandbox", "--json", "--focus-phase", "2"]).exits(0).run()["name"],
        "phase-2-pay"
    );
    let body = &server.requests()[0].body;
    assert!(body.contains("coins") && !body.contains("basket"));
}

#[test]
fn the_agents_words_cannot_drive_the_terminal() {
    let mut world = or_leave_out!(World::on("native"));
    let turns = vec![
        bash("echo '\x1b[2J' \u{202e}; exit 3"),
        Turn::Say("safe \x1b]52;c;aGk=\x07\u{9b}words\rover"),
    ];
    let _server = or_leave_out!(world.agent(turns));
    world.set("CLICOLOR_FORCE", "1");
    let live = world
        .pcc(&["sandbox", "--name", "job", "--prompt", "Go"])
        .exits(0)
        .says("safe words")
        .all();
    for text in [
        live,
        world.pcc(&["sandbox", "logs", "job"]).all(),
        world.pcc(&["sandbox", "logs", "job", "--json"]).all(),
    ] {
        assert!(
            ["\x1b]", "\x1b[2J", "\x07", "\r", "\u{9b}", "\u{202e}"]
                .iter()
                .all(|bad| !text.contains(bad)),
            "{text:?}"
        );
    }
}
