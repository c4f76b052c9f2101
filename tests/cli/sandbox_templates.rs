//! Tests sandbox templates, and the cache of their set-up.

use serde_json::json;

use crate::support::{World, assert_has, rows};

on_each_provider!(set_up_is_cached_by_its_inputs_and_no_run_can_change_that);

fn create(world: &World, options: &[&str]) {
    world.pcc(&[&["templates", "create", "kit", "--force"], options].concat()).exits(0);
}

fn set_up_is_cached_by_its_inputs_and_no_run_can_change_that(world: World) {
    world.commit("deps.lock", "one\n");
    let setup = "[ ! -e README.md ]; ! git log 2>/dev/null || exit 1; mkdir deps ~/bin; cp deps.lock deps/pinned; echo changed > deps.lock; echo 'echo $$' > ~/bin/tool; chmod +x ~/bin/tool; date +%s%N > ~/made";
    create(
        &world,
        &[
            "--input=*.lock",
            "--setup",
            setup,
            "--finish",
            "cp README.md built",
            "--env",
            "PATH=$HOME/bin:$PATH",
        ],
    );
    let run = |script: &str| {
        let script =
            format!("tool; test -e built; cat deps.lock deps/pinned ~/made > seen; {script}");
        let run = world
            .pcc(&["sandbox", "--json", "--template=kit", "--", "sh", "-ec", &script])
            .exits(0)
            .run();
        let branch = run["branch"].as_str().unwrap();
        assert_eq!(world.git(&["diff", "--name-only", "main", branch]), "seen");
        (run["setup"]["cached"] == true, world.show(&format!("{branch}:seen")))
    };
    let (was_cached, first) = run("echo poison | tee deps/pinned ~/made");
    assert!(!was_cached && first.starts_with("one\none\n"));
    world.commit("README.md", "other\n");
    assert_eq!(run(""), (true, first));
    world.commit("deps.lock", "two\n");
    let (was_cached, third) = run("");
    assert!(!was_cached && third.starts_with("two\ntwo\n"));
    world.assert_no_sandbox();
}

#[test]
fn tasks_and_their_checks_share_one_set_up_that_reaches_the_templates_hosts() {
    let world = or_leave_out!(World::on("native"));
    let registry = crate::support::http::Server::saying("package");
    create(
        &world,
        &[
            "--input=none",
            "--allow-host",
            &registry.address(),
            "--setup",
            &format!("curl -sf {} > ~/package", registry.url()),
        ],
    );
    world.run_tasks_as_scripts();
    world
        .pcc(&[
            "sandbox",
            "--template=kit",
            "--task=cp ~/package a",
            "--task=cp ~/package b",
            "--task=cp ~/package c",
        ])
        .exits(0);
    world.pcc(&["land", "--all", "--check", "test -s ~/package"]).exits(0);
    assert_eq!((registry.requests().len(), world.read("c")), (1, "package".to_owned()));
}

#[test]
fn without_inputs_any_change_sets_up_again_and_a_failure_starts_nothing() {
    let world = or_leave_out!(World::on("native"));
    create(&world, &["--setup", "echo broken; exit 4"]);
    world
        .sh(&["--template=kit"], "true")
        .refuses("the set-up of kit failed with status 4")
        .says("broken");
    world.sh(&["--template=kid"], "true").refuses("did you mean kit?");
    world.assert_untouched();
    create(&world, &["--setup", "cp README.md ~/copy", "--image", "any"]);
    let cached = || {
        world.sh(&["--json", "--template=kit"], "cmp README.md ~/copy").exits(0).run()["setup"]["cached"].clone()
    };
    assert_eq!([cached(), cached()], [false, true]);
    world.shell(&world.worktree("job"), "echo other > README.md; git commit -qam Other");
    assert_eq!(cached(), false);
}

#[test]
fn a_template_survives_export_and_import_and_one_is_suggested() {
    let world = World::new();
    create(
        &world,
        &["--from=node", "--setup", "echo 'a \"b\"\nc'", "--env=A=é", "--description", "\u{1b}[2J"],
    );
    let shown = || world.pcc(&["templates", "show", "kit", "--json"]).exits(0).json();
    let before = shown();
    world.pcc(&["templates", "export", "kit", "-o", "out.toml"]).exits(0);
    world.pcc(&["templates", "export", "node", "-o", "out.toml"]).refuses("exists");
    world.pcc(&["templates", "import", "out.toml"]).refuses("--force");
    world.pcc(&["templates", "delete", "kit"]).exits(0);
    world.write("out.toml", format!("\u{feff}{}", world.read("out.toml").replace('\n', "\r\n")));
    assert!(!world.pcc(&["templates", "import", "out.toml"]).exits(0).all().contains('\u{1b}'));
    assert_eq!(shown(), before);

    world.write("bad.toml", "image = 'x'\nsteps = []");
    world.pcc(&["templates", "import", "bad.toml"]).refuses("line 2: unknown field `steps`");
    world.pcc(&["templates", "create", "../x", "--image=x"]).refuses("cannot name a template");
    world.pcc(&["templates", "delete", "rust"]).refuses("built in");

    world.pcc(&["templates", "suggest"]).exits(1);
    world.write("requirements.txt", "FastAPI\n");
    let listed = world.pcc(&["templates", "list", "--json"]).exits(0).json();
    assert_eq!(
        listed["suggested"],
        json!({ "name": "python-3.12-fastapi", "because": "requirements.txt" })
    );
    assert_has(&rows(&listed["templates"], &["name"]).join(" "), "kit rust go");
}

#[test]
fn a_built_in_set_up_fails_when_the_projects_packages_cannot_be_installed() {
    let tools = r#"python3() { :; }; python() { :; }; pip() { :; }
        npm() { [ "$2" = --global ]; }; cargo() { false; }; go() { false; }"#;
    for (name, file) in [
        ("python", "requirements.txt"),
        ("python", "pyproject.toml"),
        ("python-3.12-fastapi", "requirements.txt"),
        ("python-3.12-fastapi", "pyproject.toml"),
        ("node", "package.json"),
        ("node-20-typescript", "package-lock.json"),
        ("rust", "Cargo.toml"),
        ("go", "go.mod"),
    ] {
        let world = World::new();
        let template = world.pcc(&["templates", "show", name, "--json"]).json();
        world.write_script(
            "../helpers/pcc-pip",
            "! [ -e requirements.txt ] && ! [ -e pyproject.toml ]",
        );
        let path = format!("/usr/bin:/bin:{}", world.home.join("helpers").display());
        let passes = || {
            template["setup"].as_array().unwrap().iter().all(|line| {
                let script = format!("{tools}\n{}", line.as_str().unwrap());
                world
                    .command("/bin/sh")
                    .env("PATH", &path)
                    .args(["-ec", &script])
                    .status()
                    .unwrap()
                    .success()
            })
        };
        assert!(passes(), "{name}");
        world.write(file, "");
        assert!(!passes(), "{name} with {file}");
    }
}

#[test]
fn an_agents_file_beside_those_of_set_up_is_committed() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "*.log\n");
    world.write(".git/info/exclude", "*.mine\n");
    let setup = r"mkdir -p tests packages/deep; touch tests/cache stamp $(printf 'odd\377*')
        cd packages; git init -q cloned; touch cloned/file; seq 600 | xargs touch deep/0";
    create(&world, &["--setup", setup, "--finish", "echo more >> README.md"]);
    let work = "touch tests/new; git status --short; rm stamp; mkdir stamp; touch stamp/new
        cd packages; touch new deep/new a.log a.mine
        rm 1 2; touch 2; git init -q own; touch own/file";
    world
        .sh(&["--template=kit"], work)
        .exits(0)
        .says("set-up changed README.md")
        .says("set-up made packages/")
        .says("?? tests/");
    assert_eq!(
        world.git(&["diff", "--name-only", "main", "pcc/job"]),
        "packages/deep/new\npackages/new\npackages/own/file\nstamp/new\ntests/new"
    );
}

#[test]
fn the_agents_own_worktree_keeps_files_in_folders_that_set_up_filled() {
    let world = or_leave_out!(World::on("native"));
    let setup = "for n in $(seq 1100); do echo d$n; done > /tmp/all
        xargs mkdir < /tmp/all; sed 's|$|/made|' /tmp/all | xargs touch";
    create(&world, &["--setup", setup]);
    let work = "git worktree add -q --detach /tmp/side; cd /tmp/side
        xargs mkdir < /tmp/all; sed 's|$|/new|' /tmp/all | xargs touch";
    let run = world.sh(&["--template=kit", "--json"], work).exits(0).run();
    let kept = run["kept"][0]["reference"].as_str().unwrap();
    assert_eq!(world.git(&["diff", "--name-only", "main", kept]).matches("/new").count(), 1100);
    assert_eq!(run["commit_count"], 0);
}

#[test]
fn a_lone_file_among_those_of_set_up_is_in_checkpoints_downloads_and_a_recovery() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    create(&world, &["--setup", "mkdir packages; cd packages; seq 600 | xargs touch"]);
    world.start_paused(&["--template=kit"], "echo one > packages/new", "");
    world.wait_for_checkpoint("packages/new");
    world.pcc(&["sandbox", "download", "job", "-o", "../copy"]).exits(0);
    assert_eq!(world.shell(&world.home, "ls copy/packages"), "new");
    world.kill_the_supervisor();
    world.pcc(&["cleanup"]).exits(0).says("job was recovered");
    assert_eq!(world.git(&["diff", "--name-only", "main", "pcc/job"]), "packages/new");
}
