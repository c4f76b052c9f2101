//! Tests what a new worktree is given, and the settings that say so.

use std::fs;

use serde_json::json;

use crate::support::{World, eventually, tree};

#[test]
fn a_new_worktree_gets_the_listed_files_and_its_commands() {
    let world = World::new();
    world.commit(".gitignore", ".env*\nnode_modules/\nsecret\n");
    world.write(".worktreeinclude", "\u{feff}# local\r\n.env\r\nnotes\r\nconf/\r\n");
    world.shell(&world.repo, "
        mkdir -p node_modules/.bin web conf; echo js > node_modules/a.js; chmod 750 node_modules/a.js; ln -s ../a.js node_modules/.bin/a
        touch -t 200101010000 node_modules/a.js; echo edited > README.md
        for file in .env web/.env .env.other notes plan conf/secret conf/open; do echo x > $file; done");
    world
        .pcc(&["config", "set", "worktree.copyFiles", "node_modules/", "./plan", "README.md"])
        .exits(0);
    world
        .pcc(&[
            "config",
            "set",
            "worktree.postCreate",
            "echo noise; echo $PCC_SESSION $PCC_PORT $PCC_SOURCE > told",
            "echo 2 >> told",
        ])
        .exits(0);
    world.write_script(".git/hooks/post-checkout", "echo $3 > hooked");

    let new = world.pcc(&["new", "job"]).exits(0).says("noise");
    let folder = world.worktree("job");
    assert_eq!(new.stdout, format!("{}\n", folder.display()));
    let files = world.shell(&folder, "git ls-files --others");
    assert_eq!(
        files,
        ".env\nconf/secret\nhooked\nnode_modules/.bin/a\nnode_modules/a.js\nplan\ntold\nweb/.env"
    );
    assert_eq!(
        tree(&folder.join("node_modules"), false),
        tree(&world.repo.join("node_modules"), false)
    );
    let time = |root: &std::path::Path| {
        fs::metadata(root.join("node_modules/a.js")).unwrap().modified().unwrap()
    };
    assert_eq!(time(&folder), time(&world.repo));
    let told = format!("hello\njob {} {}\n2", world.row("job")["port"], world.repo.display());
    assert_eq!(world.shell(&folder, "cat README.md told"), told);

    world.pcc(&["config", "set", "worktree.postCreate", "exit 3"]).exits(0);
    world.pcc(&["new", "broken"]).exits(1).says("postCreate failed").says("the session is there");
    assert!(world.worktree("broken").join("README.md").exists());
}

#[test]
fn worktrees_may_live_inside_the_checkout_or_elsewhere() {
    let world = World::new();
    world.pcc(&["config", "set", "--global", "worktree.root", "~/trees/{repo}"]).exits(0);
    assert_eq!(world.session("away", ""), world.home.join("trees/repo/away"));
    world.pcc(&["config", "set", "worktree.root", ".trees"]).exits(0);
    world.pcc(&["config", "set", "worktree.copyFiles", "*"]).exits(0);
    assert_eq!(world.session("one", ""), world.repo.join(".trees/one"));
    assert!(!world.session("two", "").join(".trees/one").exists());
    assert_eq!(world.git(&["status", "--short"]), "");
}

#[test]
fn a_port_that_is_in_use_is_passed_over() {
    let world = World::new();
    world.session("first", "");
    let port = world.row("first")["port"].as_u64().unwrap() as u16;
    world.pcc(&["remove", "first"]).exits(0);
    let mut server = None;
    // Other tests try these ports too, for an instant.
    eventually("the port is ours", || {
        server = std::net::TcpListener::bind(("127.0.0.1", port + 9)).ok();
        server.is_some()
    });
    world.session("second", "");
    assert_ne!(world.row("second")["port"], port);
}

#[test]
fn a_content_filter_runs_for_a_local_session() {
    let world = World::new();
    world.shell(
        &world.repo,
        "git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z'",
    );
    world.commit(".gitattributes", "README.md filter=up\n");
    let folder = world.session("job", "touch README.md");
    world.assert_row("job", json!({ "dirty": false }));
    world.pcc(&["remove", "job"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(fs::read_to_string(folder.join("README.md")).unwrap(), "HELLO\n");
}

#[test]
fn committed_commands_run_only_while_approved() {
    let world = World::new();
    world.commit(".pcc.toml", "[worktree]\npostCreate = 'echo > ran'\ncopyFile = 'x'\n");
    let has_run = |name| world.session(name, "").join("ran").exists();
    world
        .pcc(&["new", "warned"])
        .exits(0)
        .says("git pcc config approve")
        .says("the nearest is worktree.copyFiles");
    assert!(!has_run("before"));
    world.pcc(&["config", "approve"]).exits(0).says("worktree.postCreate = echo > ran");
    assert!(has_run("approved"));
    world.commit(".pcc.toml", "[worktree]\npostCreate = 'echo changed > ran'\n");
    assert!(!has_run("changed"));
    world.pcc(&["config", "approve"]).exits(0);
    world.pcc(&["config", "approve", "--revoke"]).exits(0);
    assert!(!has_run("revoked"));
    world.write(".pcc.toml", "[worktree\n");
    world.pcc(&["new", "broken"]).refuses(".pcc.toml: line 1");
    world.pcc(&["status"]).exits(0).says("line 1");
    assert_eq!(world.git(&["branch", "--list", "pcc/broken"]), "");
}

#[test]
fn config_shows_where_each_value_comes_from() {
    let mut world = World::new();
    let source = |world: &World| {
        let setting = world.pcc(&["config", "get", "sandbox.memory", "--json"]).exits(0).json();
        json!([setting["value"], setting["source"], setting["origin"]])
    };
    assert_eq!(source(&world), json!(["4g", "default", null]));
    world.write(".pcc.toml", "sandbox.memory = '1g'\n");
    assert_eq!(source(&world), json!(["1g", "committed", world.repo.join(".pcc.toml")]));
    world.pcc(&["config", "set", "--global", "pcc.sandbox.memory", "2g"]).exits(0);
    assert_eq!(source(&world), json!(["2g", "git_config", world.home.join(".gitconfig")]));
    world.pcc(&["config", "set", "sandbox.memory", "3g"]).exits(0);
    assert_eq!(source(&world), json!(["3g", "git_config", world.repo.join(".git/config")]));
    world.set("PCC_SANDBOX_MEMORY", "5g");
    world.pcc(&["config", "unset", "sandbox.memory"]).exits(0).says("still 5g");
    world.pcc(&["config", "list"]).exits(0).says("environment PCC_SANDBOX_MEMORY");
    assert_eq!(world.pcc(&["config", "get", "sandbox.memory"]).stdout, "5g\n");
    world.pcc(&["config", "get", "agent.model"]).exits(1);
    world.pcc(&["config", "set", "snapshot.expiry", "30"]).refuses("with its unit");
    world.pcc(&["config", "set", "sandbox.memory", "lots"]).refuses("expected a size");
    world
        .pcc(&["config", "set", "sandbox.memroy", "1g"])
        .refuses("not a setting")
        .says("sandbox.memory");

    world.write(".pcc.toml", "broken =");
    let set = world.pcc(&["config", "set", "agent.model", "opus", "--json"]).exits(0);
    assert_eq!(set.says("warning: cannot use").json()["value"], "opus");
}
