//! Tests `start` and `stop`, with the real Claude Code.

use std::fs;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::support::model::{Turn, assert_cost, bash, user_texts};
use crate::support::{Finished, Terminal, World, assert_has, eventually};

const COMMIT: &str = "echo $PCC_SESSION $PCC_PORT > work; git add work; git commit -qm Work";
const WAIT: &str =
    r#"echo $PPID > ~/"waiting-$PCC_SESSION"; until [ -e ~/go ] || [ ! -d ~ ]; do sleep 0.1; done"#;

fn arguments<'a>(name: &[&'a str], prompt: &'a str) -> Vec<&'a str> {
    [&["start"], name, &["--", "--dangerously-skip-permissions", "-p", prompt]].concat()
}

fn start(world: &World, name: &[&str], prompt: &str) -> Finished {
    world.pcc(&arguments(name, prompt))
}

fn spawn(world: &World, name: &[&str]) -> Child {
    world
        .command("git")
        .arg("pcc")
        .args(arguments(name, "go"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// Waits until an agent has reached [`WAIT`], and returns its process id.
fn waiting(world: &World, name: &str) -> Pid {
    let read =
        || fs::read_to_string(world.home.join(format!("waiting-{name}"))).ok()?.trim().parse().ok();
    eventually(&format!("{name} waits"), || read().is_some());
    Pid::from_raw(read().unwrap()).unwrap()
}

#[test]
fn of_five_at_once_exactly_one_has_the_main_checkout() {
    let mut world = World::new();
    let _model = or_leave_out!(world.local_agent(vec![bash(WAIT), Turn::Say("done")]));
    let children: Vec<Child> = (0..5).map(|_| spawn(&world, &[])).collect();
    let names = ["main", "agent", "agent-2", "agent-3", "agent-4"];
    for name in names {
        waiting(&world, name);
        world.assert_row(name, json!({ "state": "working" }));
    }
    assert_eq!(world.names(), names);
    world.pcc(&["start", "--continue"]).refuses("no conversation to continue");
    start(&world, &["agent-2"], "x").refuses("already has an agent");
    world.pcc(&["cleanup"]).exits(0).says("Keeping agent-3: it is in use");
    fs::write(world.home.join("go"), "").unwrap();
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(world.names(), ["main"]);
    assert_eq!(world.git(&["branch", "--list", "pcc/*"]), "");
    world.assert_row("main", json!({ "state": "ended", "dirty": false }));
}

#[test]
fn work_stays_with_a_next_step_and_its_name_resumes_the_conversation() {
    let mut world = World::new();
    let model = or_leave_out!(world.local_agent(vec![bash(COMMIT), Turn::Say("done")]));
    let first = start(&world, &["job"], "first words")
        .exits(0)
        .says("with 1 unmerged commit")
        .says("`git pcc start job` continues");
    assert_eq!(first.stdout, "done\n");
    assert_eq!(world.show("pcc/job:work"), format!("job {}", world.row("job")["port"]));
    world.assert_row("job", json!({ "state": "ended", "ahead": 1 }));
    assert_cost(&world.row("job")["cost_usd"], 2);
    assert_eq!(world.operations()[0]["kind"], "turn");

    start(&world, &["job"], "second words").exits(0);
    let said = user_texts(model.requests().last().unwrap());
    assert!(
        said.contains(&"first words".to_owned()) && said.contains(&"second words".to_owned()),
        "{said:?}"
    );
    assert_cost(&world.row("job")["cost_usd"], 3);

    let id = &model.requests()[0].headers["x-claude-code-session-id"];
    world.pcc(&["start", "--", "--resume", id, "-p", "third"]).exits(0).says("job stays in");
}

#[test]
fn only_an_untouched_worktree_goes_and_its_conversation_still_resumes() {
    let mut world = World::new();
    world.commit(".gitignore", "*.log\n");
    world.write("copied.log", "x");
    world.set("PCC_WORKTREE_COPY_FILES", "*.log");
    let script = "case $PCC_SESSION in ignored) echo x > new.log;; loose) git switch -qd; git commit -q --allow-empty -m Loose; git switch -q -;; esac";
    let model = or_leave_out!(world.local_agent(vec![bash(script), Turn::Say("done")]));
    start(&world, &["talk"], "first words").exits(0).says("its worktree was removed");
    start(&world, &["talk"], "second words").exits(0).says("its worktree was removed");
    assert!(user_texts(model.requests().last().unwrap()).contains(&"first words".to_owned()));
    world.session("by-new", "");
    for name in ["ignored", "loose", "by-new"] {
        start(&world, &[name], "go").exits(0).says("stays in");
    }
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.names(), ["main", "by-new", "ignored", "loose"]);
}

#[test]
fn a_commit_stays_on_its_branch_however_the_agent_ends() {
    let mut world = World::new();
    let _model =
        or_leave_out!(world.local_agent(vec![
            bash(format!("{COMMIT}; echo x > dirty; {WAIT}")),
            Turn::Say("done")
        ]));
    let mut stopped = spawn(&world, &["stopped"]);
    waiting(&world, "stopped");
    world.pcc(&["stop", "stopped"]).exits(0).says("Stopped 1 agent");
    assert_eq!(stopped.wait().unwrap().code(), Some(143));
    assert_eq!(world.snapshot_file("refs/pcc/ops/2/stopped:dirty"), "x");

    let mut killed = spawn(&world, &["killed"]);
    kill_process(waiting(&world, "killed"), Signal::KILL).unwrap();
    assert_eq!(killed.wait().unwrap().code(), Some(137));

    // An agent that has outlived its `start` is still at work.
    let mut orphaned = world.spawn(&arguments(&["orphaned"], "go"));
    waiting(&world, "orphaned");
    orphaned.kill().and_then(|()| orphaned.wait()).unwrap();
    world.assert_row("orphaned", json!({ "state": "working" }));
    kill_process_group(Pid::from_child(&orphaned), Signal::KILL).unwrap();

    fs::write(world.home.join("go"), "").unwrap();
    for name in ["stopped", "killed", "orphaned"] {
        world.wait_for_state(name, "ended");
        fs::remove_file(world.worktree(name).join("dirty")).unwrap();
        world.pcc(&["stop", name]).exits(0).says("Nothing is running");
    }
    start(&world, &["killed"], "again").exits(0);
    start(&world, &[], "go").exits(0);
    world.pcc(&["cleanup"]).exits(0);
    for name in ["stopped", "killed", "orphaned"] {
        assert_has(&world.show(&format!("pcc/{name}:work")), name);
    }
}

#[test]
fn it_stands_in_for_claude_where_there_is_no_session() {
    let mut world = World::new();
    world.pcc(&["start"]).refuses("not installed");
    let model = or_leave_out!(world.local_agent(vec![Turn::Say("done")]));
    for dashes in [&["start", "--"][..], &["start"]] {
        assert_eq!(
            world.pcc(&[dashes, &["--version"]].concat()).exits(0).says("(Claude Code)").stderr,
            ""
        );
        world.pcc(&[dashes, &["mcp", "list"]].concat()).exits(0).says("No MCP servers");
        assert_eq!(
            world.pcc_in(&world.home, &[dashes, &["-p", "hello"]].concat()).exits(0).stdout,
            "done\n"
        );
    }
    world.pcc(&["start", "--", "mcp", "nonsense"]).exits(1);
    world.pcc(&["start", "--network", "none"]).refuses("asks for a sandbox");
    world.pcc(&["start", "--", "--sandbox"]).refuses("asks for a sandbox");
    world.pcc_in(&world.home, &["start", "job"]).refuses("not a git repository");
    assert!(!world.repo.join(".git/pcc").exists());
    assert_eq!(model.requests().len(), 2);

    world.write_script("../wrapper", r#"exec git pcc start -- "$@""#);
    world.set("PCC_AGENT_PATH", world.home.join("wrapper"));
    world.pcc(&["start", "--version"]).refuses("starts git-pcc again");
}

#[test]
fn status_follows_an_agent_at_the_terminal() {
    let mut world = World::new();
    let turns = vec![Turn::Say("first answer"), bash("mkdir ~/allowed"), bash("mkdir ~/declined")];
    let _model = or_leave_out!(world.local_agent(turns));
    let mut terminal = Terminal::run(
        world.command("git").args(["pcc", "start", "job", "--", "--permission-mode=default"]),
        30,
        100,
    );
    terminal.wait_for("for shortcuts");
    world.wait_for_state("job", "idle");
    terminal.enter("first question");
    terminal.wait_for("first answer");
    eventually("the cost shows", || world.row("job")["cost_usd"].as_f64() > Some(0.0));
    assert_cost(&world.row("job")["cost_usd"], 1);

    terminal.enter("second question");
    world.wait_for_state("job", "needs_you");
    world.pcc(&["status"]).says("needs you");
    terminal.wait_for("Do you want to proceed?");
    eventually("it is allowed", || {
        world.home.join("allowed").exists()
            || (terminal.press("1"), std::thread::sleep(std::time::Duration::from_secs(1)), false).2
    });
    terminal.wait_for("mkdir ~/declined");
    world.wait_for_state("job", "needs_you");
    eventually("Esc leaves it idle", || {
        world.row("job")["state"] == "idle"
            || (
                terminal.press("\x1b"),
                std::thread::sleep(std::time::Duration::from_secs(2)),
                false,
            )
                .2
    });
    world.pcc(&["stop", "job"]).exits(0);
    terminal.finish();
    assert_has(&terminal.text(), "its worktree was removed");
}

#[test]
fn an_agent_without_our_hooks_is_seen_and_a_suspended_one_is_stopped() {
    let mut world = World::new();
    let _model = or_leave_out!(world.local_agent(vec![Turn::Say("done")]));
    let mut shell = Terminal::run(world.command("bash").arg("--norc"), 30, 100);
    shell.press("claude --permission-mode=default\n");
    world.wait_for_state("main", "idle");
    start(&world, &[], "go").exits(0).says("has an agent already");
    world.pcc(&["stop", "main"]).exits(0).says("Stopped 1 agent");
    shell.press("exit\n");
    shell.finish();

    let mut shell = Terminal::run(world.command("bash").arg("--norc"), 30, 100);
    shell.press("git pcc start job -- --permission-mode=default\n");
    shell.wait_for("for shortcuts");
    shell.press("\x1a");
    shell.wait_for("Stopped git pcc start");
    world.assert_row("job", json!({ "state": "idle" }));
    world.pcc(&["stop", "job"]).exits(0).says("Stopped 1 agent");
    shell.wait_for("its worktree was removed");
    shell.press("fg; exit\n");
    shell.finish();
}

#[test]
fn the_terminal_is_given_back_after_the_agent_is_killed() {
    let mut world = World::new();
    let _model = or_leave_out!(world.local_agent(vec![bash("kill -9 $PPID")]));
    let args =
        ["pcc", "start", "job", "--", "--allowedTools=Bash", "--permission-mode=default", "go"];
    let mut terminal = Terminal::run(world.command("git").args(args), 30, 100);
    assert_eq!(terminal.finish(), 137);
    assert_has(&terminal.text(), "Claude Code was killed");
    assert!(terminal.raw().rfind("\x1b[?25h") > terminal.raw().rfind("\x1b[?25l"));
}

on_each_provider!(a_sandboxed_agent_has_the_terminal_and_resumes);

fn a_sandboxed_agent_has_the_terminal_and_resumes(mut world: World) {
    let size = "stty size < $(readlink /proc/$PPID/fd/0) > size; git add size; git commit -qm Size";
    let model = or_leave_out!(world.agent(vec![
        bash(size),
        Turn::Say("first answer"),
        Turn::Say("second answer")
    ]));
    for (question, answer) in
        [("first question", "first answer"), ("second question", "second answer")]
    {
        let mut terminal =
            Terminal::run(world.command("git").args(["pcc", "start", "--sandbox", "job"]), 30, 100);
        terminal.wait_for("bypass permissions on");
        terminal.resize(41, 111);
        world.assert_row("job", json!({ "state": "sandbox" }));
        terminal.enter(question);
        terminal.wait_for(answer);
        terminal.enter("/exit");
        assert_eq!(terminal.finish(), 0);
        assert_has(&terminal.text(), "git pcc start --sandbox job");
        assert!(!terminal.text().contains("Refused hosts"));
    }
    assert_eq!(world.show("pcc/job:size"), "41 111");
    let resumed = model
        .requests()
        .into_iter()
        .map(|request| user_texts(&request))
        .rfind(|said| said.contains(&"second question".to_owned()));
    assert!(resumed.unwrap().contains(&"first question".to_owned()));
    world.assert_no_sandbox();
}

#[test]
fn a_local_agent_does_not_start_on_a_sandboxs_settings_unasked() {
    let mut world = or_leave_out!(World::on("native"));
    let _model = or_leave_out!(world.local_agent(vec![Turn::Say("done")]));
    world.sh(&[], "echo x > plain").exits(0);
    start(&world, &["job"], "go").exits(0);
    world.sh(&[], "mkdir .claude; echo {} > .claude/settings.json").exits(0);
    start(&world, &["job"], "go").refuses(".claude/settings.json").says("--trust");
    world.pcc_in(&world.worktree("job"), &arguments(&[], "go")).refuses("a sandbox wrote");
    start(&world, &["child", "--base", "pcc/job"], "go").refuses("a sandbox wrote");
    start(&world, &["job", "--trust"], "go").exits(0);
    world.commit(".mcp.json", r#"{ "mcpServers": { "own": { "command": "./server" } } }"#);
    world.pcc(&["sandbox", "--name=later", "--", "touch", "server"]).exits(0);
    start(&world, &["later"], "go").refuses("through .mcp.json");

    start(&world, &["talk", "--sandbox"], "go")
        .exits(0)
        .says("done")
        .says("its worktree was removed");
    world.pcc(&["start", "--sandbox", "main"]).refuses("pcc/ branch of its own");
}
