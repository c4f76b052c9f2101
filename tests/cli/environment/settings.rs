//! Tests `[environment]`, `--env`, the build cache, and what `init`, `work` and `doctor` do with them.

use super::{approve, commit_files};
use crate::backlog::{scripted_world, states, task_file, work};
use crate::support::http::Server;
use crate::support::{Finished, World, assert_has};

on_each_provider!(a_build_is_reused_and_only_the_main_branch_fills_it);

#[test]
fn an_environment_applies_once_approved_and_its_hosts_close_after_set_up() {
    let world = or_leave_out!(World::on("native"));
    let registry = Server::saying("package");
    let (address, url) = (registry.address(), registry.url());
    let settings = format!(
        "[environment]\r\nsetupHosts = '{address}'\r\nsetup = 'curl -sf {url} > ~/got'\r\nenv = {{ A = 1, B = 'b' }}\r\n"
    );
    world.commit(".pcc.toml", &settings);
    world
        .sh(&[], "! [ -e ~/got ] && [ -z \"$A\" ]")
        .exits(0)
        .says("[environment], which is ignored");
    world.pcc(&["init", "--yes"]).refuses("not approved");
    world.pcc(&["config", "approve"]).exits(0).says("environment.setup");
    let script = format!("grep -q package ~/got && [ $A$B = 1flag ] && ! curl -sf {url}");
    world.sh(&["--env=B=flag"], &script).exits(0);
    assert_eq!(registry.requests().len(), 1);

    world.sh(&["--template=none", "--env=A"], "true").exits(2).says("NAME=VALUE");
}

#[test]
fn init_keeps_the_rest_of_the_file_and_doctor_knows_of_its_pass() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".pcc.toml", "# Ours\n[sandbox]\nmemory = '1g' # enough\n");
    world.pcc(&["doctor"]).says("run `git pcc init`");
    world.sh(&[], "no-such-command").exits(1).says("git pcc init");
    world.pcc(&["init"]).refuses("--yes");
    world.pcc(&["init", "--yes", "--check", "echo why; [ \"$A\" = 1 ]"]).exits(1).says("| why");
    world.pcc(&["doctor"]).says("has not been seen to pass");
    assert_eq!(
        world.pcc(&["init", "--yes", "--json", "--env=A=1"]).exits(0).json()["passed"],
        true
    );
    world.pcc(&["doctor"]).says("` has been seen to pass");

    let written = world.read(".pcc.toml");
    assert_has(&written, "# Ours\n[sandbox]\nmemory = '1g' # enough\n");
    world.pcc(&["init", "--yes"]).exits(0);
    assert_eq!(world.read(".pcc.toml"), written);
}

#[test]
fn work_uses_what_init_would_find_and_goes_on_if_that_cannot_be_set_up() {
    let world = or_leave_out!(scripted_world());
    or_leave_out!(world.add_programs(&["make"]));
    let container = r#"{ "containerEnv": { "WORD": "found" } }"#;
    commit_files(
        &world,
        &[(".devcontainer.json", container), ("Makefile", "test:\n\t! test -e bad\n")],
    );
    let file = task_file(&world, &["echo $WORD > word (name: good)", "touch bad (name: bad)"]);
    work(&world, &[file, "--land", "--retries=0"]).exits(1).says("so it is `make test`");
    assert_eq!(states(&world), ["good landed 1", "bad failed 1"]);
    assert_eq!(world.read("word"), "found\n");

    world.commit(".devcontainer.json", r#"{ "postCreateCommand": "false" }"#);
    world.pcc(&["task", "add", "touch later", "--name=later"]).exits(0);
    work(&world, &["--land"]).says("going on without that");
    assert!(world.repo.join("later").exists());
}

fn a_build_is_reused_and_only_the_main_branch_fills_it(world: World) {
    let build = "mkdir -p out; for f in a b; do [ out/$f -nt $f ] || { cp $f out/$f; echo $f >> ~/built; }; done";
    commit_files(&world, &[("a", "1"), ("b", "2"), (".gitignore", "out\n")]);
    approve(&world, &format!("[environment]\nbuild = '{build}'\ncache = ['out']\n"));
    let built = |options: &[&str]| {
        let script = format!("{build}; cat ~/built out/a out/b 2>/dev/null; echo poison > out/a");
        let args = [&["sandbox"], options, &["--", "sh", "-c", &script]].concat();
        world.pcc(&args).exits(0).stdout
    };
    world.session("side", "printf 9 > a; git commit -qam Side");
    assert_eq!(built(&["--base=pcc/side"]), "a\nb\n92");
    assert_eq!(built(&[]), "a\nb\n12");
    assert_eq!(built(&[]), "12");
    assert_eq!(built(&["--base=pcc/side"]), "a\n92");
    assert_eq!(built(&[]), "12");
}

#[test]
fn a_cached_build_neither_changes_tracked_files_nor_hides_a_change_that_is_no_edit() {
    let world = or_leave_out!(World::on("native"));
    commit_files(
        &world,
        &[("out/kept", "old"), ("out/gone", ""), ("a", "a"), ("b", "b"), (".gitignore", "made\n")],
    );
    world.shell(&world.repo, "ln -s a current");
    let build = "[ out/made -nt current ] || cat current > out/made";
    world.git(&["add", "current"]);
    approve(&world, &format!("[environment]\nbuild = '{build}'\ncache = 'out'\n"));
    world.pcc(&["sandbox", "--", "true"]).exits(0);

    world.shell(
        &world.repo,
        "printf new > out/kept; git rm -q out/gone; ln -sf b current; git commit -qam Change",
    );
    let run = world
        .sh(&[], &format!("{build}; cat out/*; ls out"))
        .exits(0)
        .says("from the cache")
        .says("No changes");
    assert_eq!(run.stdout, "newbkept\nmade\n");
}

#[test]
fn a_check_does_not_run_without_an_environment_that_lacks_approval() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".pcc.toml", "[environment.env]\nRUN = '1'\n[land]\ncheck = '[ -z \"$RUN\" ]'\n");
    world.session("a", "touch a; git add a; git commit -qm A");
    world.pcc(&["land", "a"]).says("which you have not approved");
    assert!(!world.repo.join("a").exists());
}

#[test]
fn approval_is_refused_for_an_environment_with_an_error_and_names_the_key() {
    let world = World::new();
    for (settings, problem) in [
        ("setpu = ['x']", "environment.setpu is not a known key; the keys are tools, image"),
        ("setupHosts = 3", "environment.setupHosts takes a list of hosts"),
        ("tools.python = 3.10", "environment.tools takes a table of versions in quotes"),
        ("dockerfile = 'Dockerfile'", "environment.dockerfile takes a table"),
        ("dockerfile.path = 1", "environment.dockerfile.path takes a text"),
        ("services.db = 'postgres'", "environment.services.db must be a table"),
        (
            "services.db.port = '5432'",
            "environment.services.db.port takes a number from 1 to 65535",
        ),
        ("services.db.port = 70000", "environment.services.db.port takes a number from 1 to 65535"),
        ("services.db.port = 1", "needs a command or an image"),
        ("setup = 'true'\ninputs = '['", "in inputs, "),
    ] {
        world.write(".pcc.toml", format!("[environment]\n{settings}\n"));
        world.pcc(&["config", "approve"]).refuses(problem);
        world.pcc(&["config", "list"]).says("[environment], which is ignored");
        world.pcc(&["config", "approve", "--revoke"]).exits(0);
    }
}

#[test]
fn another_version_of_a_tool_is_named_each_time_and_its_results_are_not_reused_for_the_right_one() {
    let world = or_leave_out!(World::on("native"));
    let install = |version: &str| {
        let program = format!("../.nvm/versions/node/v{version}/bin/node");
        world.write_script(&program, &format!("echo v{version}"));
        world.repo.join(program).canonicalize().unwrap()
    };
    let old = install("18.1.0");
    let path = format!("{}:{}/bin", old.parent().unwrap().display(), world.root.display());
    let pcc = |args: &[&str]| Finished::of(world.command("git-pcc").env("PATH", &path).args(args));
    approve(&world, "[environment]\ntools.node = '22'\nsetup = 'node > ~/made-with'\n");
    for _fresh_and_then_cached in 0..2 {
        pcc(&["sandbox", "--", "true"])
            .exits(0)
            .says("asks for node 22, but this runs with 18.1.0");
    }
    let init = ["init", "--yes", "--check", "grep v18 ~/made-with"];
    pcc(&init).exits(0);

    install("22.3.0");
    assert!(!pcc(&init).exits(1).all().contains("asks for node"));
    assert_eq!(pcc(&["sandbox", "--", "sh", "-c", "cat ~/made-with"]).stdout, "v22.3.0\n");
}
