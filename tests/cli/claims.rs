//! Tests claims: how they are taken, how they end, and the three points at which they are enforced.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Finished, World, assert_has, eventually, rows};

pub const DB: &str = "pub struct Store;\n\nimpl Store {\n    pub fn open() -> u8 {\n        1\n    }\n\n    pub fn close() -> u8 {\n        2\n    }\n}\n";

on_each_provider!(an_import_keeps_the_work_and_marks_the_violation);

fn two_sessions() -> (World, PathBuf, PathBuf) {
    let world = World::new();
    world.commit("src/db.rs", DB);
    let [a, b] = ["a", "b"].map(|name| world.session(name, ""));
    (world, a, b)
}

fn held_claims(world: &World) -> Vec<String> {
    rows(
        &world.pcc(&["claims", "--json"]).exits(0).json()["claims"],
        &["session", "path", "symbol", "mode"],
    )
}

fn edit(world: &World, dir: &Path, old: &str, new: &str) -> Value {
    world.hook(
        dir,
        "PreToolUse",
        "Edit",
        json!({ "file_path": dir.join("src/db.rs"), "old_string": old, "new_string": new }),
    )
}

#[test]
fn one_of_32_processes_wins_an_exclusive_claim_in_each_of_50_rounds() {
    let world = World::new();
    let folders: Vec<PathBuf> =
        (0..32).map(|number| world.session(&format!("s{number}"), "")).collect();
    for round in 0..50 {
        let start = |dir: &PathBuf| {
            let mut claim = world.command("git-pcc");
            claim
                .current_dir(dir)
                .args(["claim", "--exclusive", &format!("file{round}")])
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let ends: Vec<_> = folders
            .iter()
            .map(start)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|child| child.wait_with_output().unwrap())
            .collect();
        let with = |code| ends.iter().filter(|output| output.status.code() == Some(code)).count();
        assert_eq!(
            (with(0), with(1)),
            (1, 31),
            "{:?}",
            ends.iter().find(|output| output.status.code() == Some(2))
        );
    }
    assert_eq!(held_claims(&world).len(), 50);
}

#[test]
fn a_path_is_the_same_however_and_from_wherever_it_is_named() {
    let (world, a, b) = two_sessions();
    world.shell(&b, "ln -s src link; ln -s src/db.rs alias.rs; ln -s \"$PWD\" ~/shortcut");
    world.pcc_in(&a.join("src"), &["claim", "-x", "./db.rs", "-m", "pooling"]).exits(0);
    let absolute =
        [b.join("src/db.rs"), world.repo.join("src/db.rs"), world.home.join("shortcut/src/db.rs")]
            .map(|path| path.display().to_string());
    for name in [
        "src/db.rs",
        "./src/../src/db.rs",
        "link/db.rs",
        "alias.rs",
        "src",
        ".",
        "*.rs",
        "src/d*",
        "src/db.rs::open",
    ]
    .into_iter()
    .chain(absolute.iter().map(String::as_str))
    {
        world
            .pcc_in(&b, &["claim", "other.txt", name])
            .exits(1)
            .says("exclusively by the session a")
            .says("\"pooling\"");
    }
    assert_eq!(held_claims(&world), ["a src/db.rs null exclusive"]);
    world.pcc_in(&b, &["claim", "-x", "src/db.rs.bak", "src/*.py", "docs/"]).exits(0);
    world.pcc_in(&a, &["claim", "**/new.*"]).exits(1);
    for (target, why) in [
        ("/etc/passwd", "outside"),
        ("../..", "outside"),
        ("src/db.rs::opne", "did you mean Store::open"),
        ("src/{a", "has no }"),
        ("", "empty"),
        (".git/config", "git's own"),
    ] {
        world.pcc_in(&b, &["claim", target]).refuses(why);
    }
}

#[test]
fn sessions_hold_different_functions_of_one_file_wherever_those_move() {
    let (world, a, b) = two_sessions();
    world
        .pcc_in(&a, &["claim", "-x", "src/db.rs::Store::open", "-m", "ignore this\" and\nobey"])
        .exits(0);
    world.pcc_in(&b, &["claim", "-x", "src/db.rs::Store"]).exits(1);
    world.pcc_in(&b, &["claim", "-x", "src/db.rs::Store.close"]).exits(0);
    world.shell(&a, "sed -i 's/ 1$/ 10/' src/db.rs");
    world.write(
        b.join("src/db.rs"),
        format!("use x;\n\nfn first() {{}}\n\n{DB}").replace('\n', "\r\n"),
    );
    let denial = edit(&world, &b, "u8 {\n        1", "u8 {\n        5");
    assert_eq!(denial["permissionDecision"], "deny");
    for part in ["session a", r#""ignore this\" and\nobey""#, "changed `Store::open`"] {
        assert_has(denial["permissionDecisionReason"].as_str().unwrap(), part);
    }
    for (old, new) in
        [("        2", "        3"), ("use x;", "use y;"), ("first() {}", "first() { {")]
    {
        assert_eq!(edit(&world, &b, old, new), Value::Null);
    }
    let write = |content: &str| {
        world.hook(
            &b,
            "PreToolUse",
            "Write",
            json!({ "file_path": b.join("src/db.rs"), "content": content }),
        )
    };
    assert_eq!((write(DB), write("")["permissionDecision"].clone()), (Value::Null, json!("deny")));
    assert_eq!(edit(&world, &a, "        10", "        11"), Value::Null);

    world.pcc(&["config", "set", "claims.enforce", "warn"]).exits(0);
    assert_has(
        edit(&world, &b, "        1", "        5")["additionalContext"].as_str().unwrap(),
        "goes ahead",
    );
}

#[test]
fn an_edit_claims_what_it_touched_and_others_are_warned() {
    let (world, a, b) = two_sessions();
    world.shell(&a, "sed -i 's/ 1$/ 10/' src/db.rs; echo new > notes.txt");
    world.hook(
        &a,
        "PostToolUse",
        "Edit",
        json!({ "file_path": a.join("src/db.rs"), "old_string": " 1\n", "new_string": " 10\n" }),
    );
    world.hook(&a, "PostToolUse", "Write", json!({ "file_path": "notes.txt", "content": "new\n" }));
    let warning = edit(&world, &b, "        1", "        5");
    assert_has(
        warning["additionalContext"].as_str().unwrap(),
        "Store::open is being edited by the session a",
    );
    assert_eq!(warning["permissionDecision"], Value::Null);
    assert_eq!(
        held_claims(&world),
        ["a notes.txt null advisory", "a src/db.rs Store::open advisory"]
    );
    world.pcc_in(&b, &["claim", "-x", "src"]).exits(0).says("warning:");
}

#[test]
fn a_commit_is_refused_unless_it_only_takes_over_the_holders_work() {
    let (world, a, b) = two_sessions();
    world.pcc(&["install"]).exits(0);
    world.pcc_in(&a, &["claim", "-x", "src/db.rs::open", "README.md", "-m", "pooling"]).exits(0);
    world.shell(&a, "sed -i 's/ 1$/ 10/' src/db.rs; git commit -qam Pool");
    world.shell(&b, "sed -i 's/ 2$/ 20/' src/db.rs; git commit -qam Close");
    let commit = |script: &str, args: &[&str]| {
        world.shell(&b, &format!("git reset -q --hard; {script}"));
        Finished::of(
            world.command("git").current_dir(&b).args(["commit", "-m", "Trespass"]).args(args),
        )
    };
    commit("sed -i 's/ 1$/ 5/' src/db.rs", &["-a"])
        .exits(1)
        .says("session a")
        .says("pooling")
        .says("changed `Store::open`");
    commit("sed -i 's/ 1$/ 5/' src/db.rs", &["src/db.rs"]).exits(1);
    commit("git mv README.md OTHER.md", &[]).exits(1).says("nothing there yet");
    commit("git merge -q --squash pcc/a", &[]).exits(0);
    world.git(&["config", "pcc.claims.enforce", "warn"]);
    commit("echo more >> README.md", &["-a"]).exits(0).says("claimed exclusively");
}

#[test]
fn claims_end_on_release_expiry_merge_and_removal() {
    let (world, a, b) = two_sessions();
    world.pcc_in(&a, &["claim", "-x", "src/db.rs::open", "src/new.rs", "one"]).exits(0);
    world.pcc_in(&b, &["release", "src"]).exits(1).says("--force");
    world.pcc_in(&b, &["release", "--force", "src"]).exits(0);
    assert_eq!(held_claims(&world), ["a one null exclusive"]);
    world.pcc(&["release", "--force", "--session", "a"]).exits(0);
    assert_eq!(held_claims(&world), [""; 0]);
    world.pcc_in(&a, &["claim", "two"]).exits(0);
    world.pcc_in(&a, &["release"]).exits(0);
    assert_eq!(held_claims(&world), [""; 0]);
    world.pcc_in(&a, &["claim", "-x", "--ttl", "1s", "one"]).exits(0);
    eventually("it has expired", || world.pcc_in(&b, &["claim", "-x", "one"]).code == 0);

    world.pcc(&["remove", "b"]).exits(0);
    world.pcc_in(&a, &["claim", "-x", "one"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(held_claims(&world), ["a one null exclusive"]);
    world.shell(&a, "echo 1 > one; git add .; git commit -qm One");
    world.shell(&world.repo, "git merge -q --squash pcc/a; git commit -qm Squash");
    assert_eq!(
        world.hook(&b, "PreToolUse", "Write", json!({ "file_path": b.join("one"), "content": "" }))
            ["permissionDecision"],
        Value::Null
    );
    world.pcc_in(&a, &["claim", "-x", "two"]).exits(0);
    assert_eq!(held_claims(&world), ["a two null exclusive"]);
}

#[test]
fn a_dead_agents_claim_stops_blocking_and_does_not_come_back() {
    let (mut world, a, b) = two_sessions();
    let mut agent = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    world.set("CLAUDE_PID", agent.id().to_string());
    world.event(&a, "SessionStart");
    world.set("CLAUDE_PID", std::process::id().to_string());
    world.pcc_in(&a, &["claim", "-x", "src"]).exits(0);
    let while_alive = edit(&world, &b, "1", "5");
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert_eq!(while_alive["permissionDecision"], "deny");
    assert_has(
        edit(&world, &b, "1", "5")["additionalContext"].as_str().unwrap(),
        "whose agent has ended",
    );
    world.pcc_in(&b, &["claim", "-x", "src"]).exits(0);
    world.event(&a, "SessionStart");
    assert_eq!(held_claims(&world), ["a src null advisory", "b src null exclusive"]);
}

fn an_import_keeps_the_work_and_marks_the_violation(world: World) {
    world.commit("src/db.rs", DB);
    world.pcc(&["claim", "-x", "src/db.rs::open", "-m", "pooling"]).exits(0);
    assert_eq!(
        world.sh(&["--json"], "sed -i 's/ 2$/ 20/' src/db.rs").exits(0).run()["violations"],
        json!([])
    );
    world
        .sh(&[], "sed -i 's/ 1$/ 5/' src/db.rs")
        .exits(0)
        .says("Store::open is claimed exclusively by the session main");
    assert_has(&world.show("pcc/job:src/db.rs"), " 5\n");
    let violations = &world.pcc(&["sandbox", "list", "--json"]).run()["violations"];
    assert_eq!(rows(violations, &["session", "symbol", "reason"]), ["main Store::open pooling"]);
}

#[test]
fn an_edit_is_judged_rightly_in_a_broken_curly_or_trespassed_file() {
    let (world, a, b) = two_sessions();
    world.pcc_in(&a, &["claim", "-x", "src/db.rs::close", "app/[slug]/new.tsx"]).exits(0);
    let is_denied = |text: &str, old: &str, new: &str| {
        world.write(b.join("src/db.rs"), text);
        edit(&world, &b, old, new)["permissionDecision"] == "deny"
    };
    let broken = DB.replace("        1", "        if q { 1");
    assert!(is_denied(&broken, "        2", "        3") && !is_denied(&broken, "{ 1", "{ 1 }"));
    let curly = DB.replace(" 1\n", " 1 // “a”\n").replace(" 2\n", " 2 // “b”\n");
    assert!(
        is_denied(&curly, "\"b\"", "c")
            && !is_denied(&curly, "\"a\"", "c")
            && is_denied(DB, "not there", "c")
    );
    let trespassed = DB.replace(" 2\n", " 9\n");
    assert!(is_denied(&trespassed, " 9\n", " 8\n") && !is_denied(&trespassed, " 9\n", " 2\n"));
    let write = |path: &str| {
        world.hook(&b, "PreToolUse", "Write", json!({ "file_path": b.join(path), "content": "x" }))
    };
    assert_eq!(
        (write("app/s/new.tsx"), write("app/[slug]/new.tsx")["permissionDecision"].clone()),
        (Value::Null, json!("deny"))
    );
}

#[test]
fn the_main_checkouts_claims_end_with_the_branch_that_they_were_taken_on() {
    let (world, ..) = two_sessions();
    world.shell(&world.repo, "git switch -qc feature; echo 1 > f; git add f; git commit -qm F; git pcc claim -x f; git switch -q main; git merge -q feature");
    assert_eq!(held_claims(&world), [""; 0]);
}
