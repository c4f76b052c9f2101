//! Whatever a run wrote is on its branch, or is kept and named in its summary.

use serde_json::{Value, json};

use crate::support::{World, assert_has};

on_each_provider!(every_kind_of_work_is_kept);

/// Returns the ref of the kept work that has these words in its description.
#[track_caller]
pub fn kept(run: &Value, what: &str) -> String {
    let mut all = run["kept"].as_array().unwrap().iter();
    let found = all.find(|kept| kept["what"].as_str().unwrap().contains(what));
    let found = found.unwrap_or_else(|| panic!("{what} is not kept: {run:#}"));
    found["reference"].as_str().unwrap().to_owned()
}

/// Downloads from `job`, and returns each file's path and text.
#[track_caller]
fn download(world: &World, options: &[&str]) -> String {
    let folder = tempfile::tempdir_in(&world.root).unwrap();
    let command = ["sandbox", "download", "job", "--output", folder.path().to_str().unwrap()];
    world.pcc(&[&command, options].concat()).exits(0);
    world.shell(folder.path(), "grep -r '' . | cut -c3- | sort")
}

fn every_kind_of_work_is_kept(world: World) {
    assert_every_kind_is_kept(&world);
    world.assert_no_sandbox();
}

/// Asserts that a run keeps every kind of work. The tests of the remote providers call this too.
pub fn assert_every_kind_is_kept(world: &World) {
    world.commit(".gitignore", "lib/\n*.log\nnode_modules/\n");
    world.commit("assumed", "old\n");
    world.commit("skipped", "old\n");
    world.commit("Button.ts", "one\n");
    // `git init` sets this on a Mac.
    world.git(&["config", "core.ignorecase", "true"]);
    let script = "save() { echo $1 > $1; git add $1; git commit -qm $1; }
        git checkout -q --detach; save detached; git checkout -q pcc/job
        git checkout -q --detach; save tagged; git tag -am Notes v1; git checkout -q pcc/job
        git update-index --assume-unchanged assumed; echo new > assumed
        git update-index --skip-worktree skipped; echo new > skipped
        git init -q inner; (cd inner; save first; git checkout -qb idea; save idea; git checkout -q main)
        mkdir -p web/lib node_modules/left-pad; echo source > web/lib/api.ts; echo cache > node_modules/left-pad/index.js
        mv Button.ts button.ts; echo two >> button.ts
        echo closed > closed; chmod 0 closed";
    let summary = world.sh(&[], script).exits(0).stderr;
    let run = world.pcc(&["sandbox", "list", "--json"]).run();
    world.collect_garbage();

    assert_eq!(
        world.git(&["diff", "--name-status", "--no-renames", "main", "pcc/job"]),
        "D\tButton.ts\nA\tbutton.ts\nA\tclosed\nA\tinner/first"
    );
    assert_eq!(world.show("pcc/job:button.ts"), "one\ntwo");
    for (what, file, text) in [
        ("detached HEAD", "detached", "detached"),
        ("the tag v1", "tagged", "tagged"),
        ("assume-unchanged", "assumed", "new"),
        ("skip-worktree", "skipped", "new"),
        ("branch idea of the nested repository inner", "idea", "idea"),
    ] {
        assert_eq!(world.show(&format!("{}:{file}", kept(&run, what))), text);
        assert_has(&summary, &kept(&run, what));
    }
    assert_has(&world.git(&["cat-file", "tag", &kept(&run, "the tag v1")]), "Notes");
    assert_eq!(run["kept_files"]["paths"], json!(["assumed", "skipped", "web/lib/api.ts"]));
    assert_has(&summary, "web/lib/api.ts");

    assert_eq!(download(world, &["--kept"]), "assumed:new\nskipped:new\nweb/lib/api.ts:source");
    assert_eq!(
        download(world, &["detached", "tagged", "inner/idea", "assumed", "web"]),
        "assumed:new\ndetached:detached\ninner/idea:idea\ntagged:tagged\nweb/lib/api.ts:source"
    );
    let unasked = "git status --porcelain --ignored; cat assumed skipped";
    assert_eq!(world.shell(&world.worktree("job"), unasked), "old\nold");
}

#[test]
fn a_run_that_leaves_nothing_aside_has_nothing_kept() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "target/\n.venv/\n__pycache__/\n");
    world.git(&["tag", "-am", "Released", "v0"]);
    let script = "echo 1 > a; git add a; git commit -qm A; echo 2 > a; git commit -qa --amend -m B
        git checkout -q --detach HEAD^; git checkout -q pcc/job; git update-index --assume-unchanged README.md
        mkdir target .venv __pycache__; touch .venv/pyvenv.cfg .venv/x __pycache__/a.pyc target/x
        echo 'Signature: 8a477f597d28d172789f06886806bc55' > target/CACHEDIR.TAG";
    let run = world.sh(&["--json"], script).exits(0).run();
    assert_eq!((&run["kept"], &run["kept_files"]), (&json!([]), &Value::Null));
}

#[test]
fn build_output_is_kept_unless_it_is_large() {
    let mut world = or_leave_out!(World::on("native"));
    world.commit("package.json", "{}");
    world.commit(".gitignore", "dist\nbuild\nout\n");
    world.set("PCC_SNAPSHOT_KEEP_IGNORED", "1k");
    let script = "mkdir dist build out; echo small > dist/app.js; seq 1000 > build/large; seq 1000 > out/unknown
        ln -s ../README.md out/link; chmod +x dist/app.js";
    let run = world.sh(&["--json"], script).exits(0).run();
    assert_eq!(run["kept_files"]["paths"], json!(["dist/app.js", "out/link", "out/unknown"]));
    let folder = world.repo.join(".git/pcc/kept").join(run["id"].as_str().unwrap());
    assert_eq!(world.shell(&folder, "readlink out/link; test -x dist/app.js"), "../README.md");
}

#[test]
fn files_that_git_refuses_hold_back_neither_commits_nor_other_files() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitattributes", "*.u16 working-tree-encoding=UTF-16\n");
    world.shell(&world.repo, r"printf '\377\376a\0' > old.u16; git add .; git commit -qm Old");
    let script = "echo work > work; git add work; git commit -qm Finished
        echo odd > old.u16; echo odd > new.u16; echo fine > fine; rm README.md
        mkdir -p 'git~1' fixture/.git shut/in; echo short > 'git~1/name'; echo config > fixture/.git/config
        echo deep > shut/in/file; chmod 0 shut/in shut";
    world.sh(&[], script).exits(0).says("new.u16");
    assert_eq!(
        world.git(&["diff", "--name-status", "main", "pcc/job"]),
        "D\tREADME.md\nA\tfine\nA\tshut/in/file\nA\twork"
    );
    assert_eq!(
        download(&world, &["--kept"]),
        "fixture/_.git/config:config\ngit~1/name:short\nnew.u16:odd\nold.u16:odd"
    );
    world.assert_no_sandbox();
}

#[test]
fn side_work_that_cannot_be_imported_does_not_hold_back_the_branch() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_MAX_IMPORT", "20k");
    let script = "git checkout -qb large; seq 100000 > large; git add large; git commit -qm Large
        git checkout -q pcc/job; echo work > work";
    let run = world.sh(&["--json"], script).exits(1).run();
    assert_eq!(run["outcome"], "import_failed");
    assert_eq!(world.show("pcc/job:work"), "work");

    world.set("PCC_SANDBOX_MAX_IMPORT", "1g");
    let again = world.pcc(&["cleanup", "--json"]).exits(0).run();
    assert_eq!((&again["end_commit"], &again["parked_on"]), (&run["end_commit"], &Value::Null));
    assert_has(&world.show(&format!("{}:large", kept(&again, "branch large"))), "99999");
    world.assert_no_sandbox();
}

#[test]
fn an_uncommitted_file_that_cannot_be_imported_does_not_hold_back_the_commits() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_MAX_IMPORT", "20k");
    let script = "echo work > work; git add work; git commit -qm Work; seq 100000 > core; echo later > later";
    world.sh(&[], script).exits(1).says("its commits are in");
    assert_eq!(world.git(&["log", "--format=%s", "main..pcc/job"]), "Work");
    assert_eq!(download(&world, &["later"]), "later:later");

    world.set("PCC_SANDBOX_MAX_IMPORT", "1g");
    assert_eq!(world.pcc(&["cleanup", "--json"]).exits(0).run()["parked_on"], Value::Null);
    assert_eq!(
        world.shell(&world.worktree("job"), "git status -s; git ls-files"),
        "README.md\ncore\nlater\nwork"
    );
}

#[test]
fn commits_that_only_a_reflog_or_a_remote_in_the_sandbox_has_are_kept() {
    let world = or_leave_out!(World::on("native"));
    let script = "save() { echo $1 > $1; git add $1; git commit -qm $1; }
        save own; git checkout -q --detach; save detached; git rebase -q main pcc/job
        git checkout -qb idea; save deleted; git checkout -q pcc/job; git branch -qD idea
        git clone -q . /tmp/copy; (cd /tmp/copy; save fetched); git remote add copy /tmp/copy; git fetch -q copy";
    world.sh(&[], script).exits(0);
    let names = ["deleted", "detached", "fetched"];
    assert_eq!(download(&world, &names), names.map(|name| format!("{name}:{name}")).join("\n"));
}

#[test]
fn a_folder_that_is_too_deep_to_list_is_not_passed_over() {
    let world = or_leave_out!(World::on("native"));
    let script = "echo work > work; long=$(printf %0200d 0); mkdir deep; echo x > deep/file
        for n in $(seq 22); do mkdir outer; mv deep outer/$long; mv outer deep; done";
    world.sh(&[], script).exits(1).says("its path is too long");
    assert_eq!(world.show("pcc/job:work"), "work");
    world.pcc(&["cleanup", "--force"]).exits(0);
}

#[test]
fn work_in_a_submodule_can_be_downloaded() {
    let world = or_leave_out!(World::on("native"));
    let add = "git clone -q . ../library; git -c protocol.file.allow=always submodule add -q ~/library sub; git commit -qm Add";
    world.shell(&world.repo, add);
    world.sh(&[], "git submodule status | grep -q '^ '; cd sub; echo aside > README.md; git stash -q; echo new > new.c").exits(0);
    assert_eq!(download(&world, &["sub"]), "sub/README.md:hello\nsub/new.c:new");
}

#[test]
fn a_secret_in_a_kept_ref_is_named_and_one_in_a_kept_files_name_is_blanked() {
    let mut world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "*.log\n");
    world.set("TOKEN", "made-up-token");
    let script = "echo $TOKEN > README.md; git stash -q; touch $TOKEN.log";
    let run = world
        .sh(&["--secret", "TOKEN"], script)
        .exits(0)
        .says("holds the secret TOKEN, in README.md");
    assert!(!run.all().contains("made-up-token"), "{}", run.all());
}

#[test]
fn hundreds_of_branches_are_all_kept() {
    let world = or_leave_out!(World::on("native"));
    let script = "for n in $(seq 205); do git branch b$n $(git commit-tree -p HEAD -m Idea$n HEAD^{tree}); done";
    let run = world.sh(&["--json"], script).exits(0).run();
    assert_eq!(run["kept"].as_array().unwrap().len(), 200);
    assert_eq!(world.git(&["rev-list", "--count", "--glob=refs/pcc/runs", "--grep=^Idea"]), "205");
}

#[test]
fn work_in_an_ignored_clone_is_kept_as_a_bundle_and_stays_out_of_the_repository() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "deps\n");
    let script = "git clone -q . deps/plain; git clone -q . deps/patched; cd deps/patched
        git checkout -qb fix; echo PATCH > fix; git add fix; git commit -qm Fix; git tag v1; git checkout -q -";
    let run = world.sh(&["--json"], script).exits(0).run();
    assert_eq!(run["kept"], json!([]));
    assert!(!world.git(&["cat-file", "--batch-all-objects", "--batch"]).contains("PATCH"));
    world
        .pcc(&["sandbox", "download", "job", "-o", "../got", "deps/*.bundle"])
        .exits(0)
        .says("1 file");
    let fetch = "git fetch -q ../got/deps/patched.bundle fix; git show FETCH_HEAD:fix";
    assert_eq!(world.shell(&world.repo, fetch), "PATCH");
}

#[test]
fn edits_to_what_set_up_made_are_kept_and_the_rest_of_it_is_not() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "node_modules\n.env\n");
    let template = r#"setup = ["mkdir -p node_modules/a; for f in node_modules/a/one node_modules/a/two .env made same; do echo old > $f; touch -t 202001010000 $f; done"]"#;
    world.write(world.home.join(".config/git-pcc/templates/deps.toml"), template);
    let script = "for f in node_modules/a/one .env made; do echo new > $f; done; mkdir node_modules/b; echo installed > node_modules/b/x";
    // The later runs restore the set-up from its cache. The last renews every change time, as a provider does that
    // restores a sandbox's files.
    for last_step in ["true", "true", "chmod -R u+r /pcc/git/pcc-set-up node_modules same"] {
        let run = world
            .sh(&["--json", "--template", "deps"], &format!("{script}; {last_step}"))
            .exits(0)
            .run();
        assert_eq!(run["kept_files"]["paths"], json!([".env", "made", "node_modules/a/one"]));
        assert_eq!(run["commit_count"], 0);
    }
}

#[test]
fn kept_files_outlast_later_runs_and_go_only_when_their_session_cannot_come_back() {
    let mut world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "*.log\n");
    world.sh(&[], "echo 1 > first.log; echo 1 > both.log").exits(0);
    world.sh(&[], "echo 2 > both.log; echo work > work").exits(0);
    let both_runs = "both.log:2\nfirst.log:1";
    assert_eq!(download(&world, &["*.log"]), both_runs);

    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.pcc(&["cleanup"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    world.set("PCC_SNAPSHOT_EXPIRY", "1ms");
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(download(&world, &["--kept"]), both_runs);

    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.pcc(&["cleanup"]).exits(0);
    world.pcc(&["cleanup"]).exits(0);
    assert_eq!(world.shell(&world.repo, "ls .git/pcc/kept"), "");
}

#[test]
fn only_the_last_few_checkpoints_take_up_room() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "100ms");
    world.start_paused(&[], "true", "rm scratch");
    let id = world.pcc(&["sandbox", "list", "--json"]).run()["id"].as_str().unwrap().to_owned();
    let megabytes = |folder: &str| -> u32 {
        world.shell(&world.repo, &format!("du -sm {folder} | cut -f1")).parse().unwrap()
    };
    for version in 1..=12 {
        let rewrite =
            format!("head -c 1M /dev/urandom > /tmp/new; cp /tmp/new scratch; touch v{version}");
        world.pcc(&["sandbox", "shell", "job", "--", "sh", "-c", &rewrite]).exits(0);
        world.wait_for_checkpoint(&format!("v{version}"));
    }
    assert!(megabytes(&format!(".git/pcc/runs/{id}/checkpoints")) <= 8);
    assert_eq!(world.release()["outcome"], "success");
    assert!(megabytes(".git/objects") <= 1 && megabytes(".git/pcc-snapshots") <= 4);
    assert_eq!(world.snapshot_refs().lines().count(), 3);
    let last = format!("refs/pcc/runs/{id}/checkpoint");
    assert_eq!(download(&world, &["--from", &last, "README.md"]), "README.md:hello");
}
