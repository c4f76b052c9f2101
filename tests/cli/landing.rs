//! Tests `git pcc land` and its queue.

use serde_json::json;

use crate::support::model::{Turn, bash, serve_by, user_texts};
use crate::support::{Finished, World, assert_has, eventually, rows, tree};

on_each_provider!(eight_agents_in_one_file_land_and_a_ninth_that_breaks_them_is_set_aside);

fn commit(name: &str) -> String {
    format!("echo {name} > {name}; git add {name}; git commit -qm 'Add {name}'")
}

fn outcomes(landing: &Finished) -> Vec<String> {
    rows(&landing.json()["sessions"], &["name", "outcome"])
}

fn subjects(world: &World) -> String {
    world.git(&["log", "--first-parent", "--format=%s", "main"]).replace('\n', ", ")
}

fn eight_agents_in_one_file_land_and_a_ninth_that_breaks_them_is_set_aside(mut world: World) {
    const MODULES: [&str; 8] = ["csv", "html", "json", "math", "re", "shlex", "sys", "time"];
    let script = |prompt: &str, at| match (prompt.strip_prefix("Use "), at) {
        (Some(it), 0) => bash(format!(
            r"sed -i '1a import {it}' app.py; printf '\n\ndef with_{it}():\n    return price(), {it}.__name__\n' >> app.py; git commit -qam 'Use {it}'"
        )),
        (None, 0) => bash("sed -i s/price/net_price/ app.py; git commit -qam Rename"),
        _ => Turn::Say("Done."),
    };
    let _server = or_leave_out!(world.agent_on(serve_by(script)));
    world.commit(
        "app.py",
        "import os\n\n\ndef price():\n    return 100\n\n\ndef name():\n    return os.name\n",
    );
    let check = "python3 -Bc 'import app; [it() for it in vars(app).values() if callable(it)]'";
    let tasks = ["A rename".to_owned()]
        .into_iter()
        .chain(MODULES.map(|module| format!("Use {module}")))
        .map(|task| format!("--task={task}"));
    world
        .pcc(
            &["sandbox", "--budget=10", "--check", check]
                .map(String::from)
                .into_iter()
                .chain(tasks)
                .collect::<Vec<_>>(),
        )
        .exits(0)
        .says("9 of 9 done");

    world.git(&["clone", "-q", ".", "../plain"]);
    let plain = format!(
        "for it in {}; do git checkout -q --detach origin/pcc/use-$it; if git rebase -q main >/dev/null 2>&1; then git branch -f main; else git rebase --abort; echo stopped; fi; done",
        MODULES.join(" ")
    );
    assert_eq!(world.shell(&world.home.join("plain"), &plain).lines().count(), 7);

    let landing = world.pcc(&["land", "--all", "--json", "--check", check]).exits(1);
    assert_eq!(
        outcomes(&landing),
        [
            MODULES.map(|module| format!("use-{module} landed")).into(),
            vec!["rename check_failed".to_owned()]
        ]
        .concat()
    );
    assert_has(
        landing.json()["sessions"][8]["check"]["output"].as_str().unwrap(),
        "NameError: name 'price' is not defined",
    );
    let app = world.read("app.py");
    assert!(
        MODULES.iter().all(|module| app.contains(&format!("import {module}\n"))
            && app.contains(&format!("def with_{module}():"))),
        "{app}"
    );
    world.shell(&world.repo, check);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_eq!(world.sessions().iter().filter(|session| session["merged"] == true).count(), 8);
    world.assert_row("rename", json!({ "merged": false, "ahead": 1, "behind": 0 }));
    world.assert_no_sandbox();
}

#[test]
fn each_method_lands_a_stack_once_and_undo_takes_all_of_it_back() {
    for (method, history) in [
        (None, "Add c, Add b, Add a, Write later"),
        (Some("--squash"), "Add c, Add a, Write later"),
        (
            Some("--merge"),
            "Merge branch 'pcc/above' into main, Merge branch 'pcc/below' into main, Write later",
        ),
    ] {
        let world = World::new();
        world.session("below", &[commit("a"), commit("b")].join("; "));
        world.pcc(&["new", "above", "--base", "pcc/below"]).exits(0);
        world.shell(&world.worktree("above"), &commit("c"));
        let idle = world.session("idle", "echo draft > draft");
        world.commit("later", "1");
        world.pcc(&["land", "above"]).exits(1).says("it builds on below, which has not landed");
        let land: Vec<_> = ["land", "--all", "--json"].into_iter().chain(method).collect();
        let before = world.git(&["for-each-ref"]);
        assert_eq!(
            outcomes(&world.pcc(&[&land[..], &["--dry-run"]].concat()).exits(0)),
            ["below would_land", "above would_land"]
        );
        assert_eq!(world.git(&["for-each-ref"]), before);

        let heads = world.git(&["for-each-ref", "refs/heads"]);
        world.pcc(&land).exits(0);
        assert_has(&subjects(&world), history);
        assert_eq!(
            rows(&world.pcc(&["merges", "--json"]).json()["merges"], &["branch"]),
            ["pcc/below", "pcc/above"]
        );
        assert!(
            world.repo.join("c").exists() && idle.join("c").exists() && idle.join("draft").exists()
        );
        assert_eq!(outcomes(&world.pcc(&land).exits(0)), [""; 0]);

        let undo = world.pcc(&["undo", "--json"]).exits(0).json()["operation"].to_string();
        assert_eq!(
            (world.git(&["for-each-ref", "refs/heads"]), world.git(&["status", "--porcelain"])),
            (heads, String::new())
        );
        world.assert_row("below", json!({ "merged": false }));
        world.pcc(&["undo", &undo]).exits(0);
        assert_has(&subjects(&world), history);
    }
}

#[test]
fn undo_never_takes_a_later_commit_off_the_target() {
    let world = World::new();
    world.session("one", &commit("a"));
    world.pcc(&["land", "one"]).exits(0);
    world.commit("mine", "1");
    world.pcc(&["undo"]).refuses("main has other commits on top").says("git revert");
    assert_has(&subjects(&world), "Write mine, Add a");
}

#[test]
fn what_conflicts_or_would_overwrite_your_files_is_set_aside_and_the_rest_land() {
    let world = World::new();
    world.commit(".gitignore", ".env\n");
    world.session("clash", "echo theirs > README.md; git commit -qam Theirs");
    world.session("dirty", "echo more >> .gitignore; git commit -qam More");
    world.session("ignored", "echo theirs > .env; git add -f .env; git commit -qm Env");
    let fine = world.session("fine", &(commit("a") + "; git pcc claim -x a"));
    world.commit("README.md", "ours\n");
    world.shell(
        &world.repo,
        "echo mine >> .gitignore; echo mine > .env; echo staged > new; git add new",
    );
    world.event(&fine, "UserPromptSubmit");
    world.pcc(&["land", "--all"]).exits(1).says("mid-turn");
    world.event(&fine, "Stop");
    let mut before = tree(&world.repo, false);

    let landing = world
        .pcc(&["land", "--all", "--json"])
        .exits(1)
        .says(".gitignore would be overwritten")
        .says(".env would be overwritten");
    assert_eq!(
        outcomes(&landing),
        ["dirty skipped", "fine landed", "ignored skipped", "clash conflict"]
    );
    before.insert("a".into(), tree(&fine, false)[std::path::Path::new("a")].clone());
    assert_eq!(
        (tree(&world.repo, false), world.git(&["status", "--porcelain"])),
        (before, " M .gitignore\nA  new".to_owned())
    );
    assert_eq!(world.pcc(&["claims", "--json"]).json()["claims"], json!([]));
    assert_has(&world.told(&fine), "pcc/fine was merged into main");
}

#[test]
fn all_leaves_out_what_a_sandbox_left_unfinished_or_tools_would_obey() {
    let world = or_leave_out!(World::on("native"));
    world.sh(&[], "touch half; exit 1").exits(1);
    world
        .pcc(&[
            "sandbox",
            "--name=hooks",
            "--",
            "sh",
            "-c",
            "mkdir .claude; touch .claude/settings.json",
        ])
        .exits(0);
    world
        .pcc(&["land", "--all"])
        .exits(1)
        .says("its last run failed")
        .says("a sandbox changed .claude/settings.json");
    assert_eq!(subjects(&world), "Write README.md");
    world.pcc(&["land", "job", "hooks", "--trust"]).exits(0);
    world.pcc(&["land"]).refuses("no session is named");
    world.pcc(&["land", "job", "--check="]).refuses("the check is empty");
}

#[test]
fn the_users_hooks_and_signing_key_apply() {
    let world = or_leave_out!(World::on("native"));
    or_leave_out!(world.add_programs(&["ssh-keygen"]));
    world.sh(&[], &commit("a")).exits(0);
    world.session("two", &commit("b"));
    world.shell(&world.home, "ssh-keygen -q -t ed25519 -N '' -f key; git config --global gpg.format ssh; git config --global user.signingKey ~/key; git config --global commit.gpgSign true");
    for hook in ["pre-rebase", "reference-transaction"] {
        world.write_script(format!(".git/hooks/{hook}"), "echo not today >&2; exit 1");
        world.pcc(&["land", "job"]).exits(1).says("not today");
        std::fs::remove_file(world.repo.join(".git/hooks").join(hook)).unwrap();
        assert_eq!(
            (subjects(&world), world.git(&["status", "--porcelain"])),
            ("Write README.md".to_owned(), String::new())
        );
    }
    world.write_script(".git/hooks/commit-msg", "echo 'Ticket: 7' >> $1");
    world.write_script(".git/hooks/post-merge", "git diff --name-only ORIG_HEAD HEAD >> ../merged");
    world.pcc(&["land", "job"]).exits(0);
    world.pcc(&["land", "two", "--squash"]).exits(0);
    assert!(
        ["main", "main^"].iter().all(|commit| world
            .git(&["cat-file", "commit", commit])
            .contains("BEGIN SSH SIGNATURE"))
    );
    assert_eq!(
        (world.git(&["log", "-1", "--format=%B"]), world.read("../merged")),
        ("Add b\nTicket: 7".to_owned(), "a\nb\n".to_owned())
    );
}

/// Returns a check that passes once the test has made the file `go`, which it sees through a shared
/// folder.
fn gated_check(world: &World) -> String {
    let gate = world.root.join("gate");
    std::fs::create_dir(&gate).unwrap();
    world.git(&["config", "pcc.sandbox.share", gate.to_str().unwrap()]);
    format!("until [ -e {}/go ]; do sleep 0.05; done; ! [ -e a -a -e mine ]", gate.display())
}

fn is_checking(world: &World) -> bool {
    world.processes().iter().any(|process| process.starts_with("sh -c until"))
}

#[test]
fn a_commit_during_the_check_is_checked_too() {
    let world = or_leave_out!(World::on("native"));
    let check = gated_check(&world);
    world.session("one", &commit("a"));
    let landing = world.spawn(&["land", "one", "--check", &check]);
    eventually("the check runs", || is_checking(&world));
    world.commit("mine", "1");
    world.write(world.root.join("gate/go"), "");
    world.wait(landing).exits(1).says("it fails the check");
    assert_eq!(subjects(&world), "Write mine, Write README.md");
}

#[test]
fn a_killed_landing_leaves_the_target_at_a_checked_commit() {
    let world = or_leave_out!(World::on("native"));
    let check = gated_check(&world);
    world.session("one", &commit("a"));
    let mut landing = world.spawn(&["land", "one", "--check", &check]);
    eventually("the check runs", || is_checking(&world));
    landing.kill().and(landing.wait()).unwrap();
    world.pcc(&["cleanup"]).exits(0);
    world.assert_no_sandbox();

    // This kills it after the files have moved, and before the branch has.
    world.write_script(
        ".git/hooks/reference-transaction",
        "/bin/rm $0; kill -9 $(/bin/ps -o ppid= $PPID); exit 1",
    );
    world.wait(world.spawn(&["land", "one"])).exits(-1);
    assert_eq!(
        (subjects(&world), world.git(&["status", "--porcelain"])),
        ("Write README.md".to_owned(), "A  a".to_owned())
    );
    world.pcc(&["undo"]).exits(1).says("nothing to undo");
    world.pcc(&["land", "one"]).exits(0);
    assert_eq!(
        (subjects(&world), world.git(&["status", "--porcelain"])),
        ("Add a, Write README.md".to_owned(), String::new())
    );
}

#[test]
fn fix_gives_a_conflict_or_a_log_to_the_agent_and_lands_what_it_mends() {
    let mut world = or_leave_out!(World::on("native"));
    let script = |prompt: &str, at| match (prompt, at) {
        ("Greet", 0) => bash("echo hi > README.md"),
        ("Greet", 2) => bash(
            "git rebase main || { echo hi all > README.md; git add -A; git rebase --continue; }",
        ),
        ("Count", 0) => bash("touch unwanted"),
        ("Count", 2) => bash("git mv unwanted wanted"),
        _ => Turn::Say("Done."),
    };
    let server = or_leave_out!(world.agent_on(serve_by(script)));
    world.pcc(&["sandbox", "--task=Greet", "--task=Count"]).exits(0);
    let local = world.session("local", "echo mine > README.md; git commit -qam Mine");
    world.event(&local, "SessionStart");
    world.commit("README.md", "hello all\n");

    let landing =
        world.pcc(&["land", "--all", "--fix", "--json", "--check", "! ls unwanted"]).exits(1);
    assert_eq!(outcomes(&landing), ["count landed", "greet landed", "local conflict"]);
    assert!(world.read("README.md") == "hi all\n" && world.repo.join("wanted").exists());
    let heard: String = server.requests().iter().flat_map(user_texts).collect();
    assert_has(&heard, "it conflicts with main in README.md");
    assert_has(&heard, "output:\n\nunwanted");
    assert_has(&world.told(&local), "This branch could not land");
}

#[test]
fn a_target_that_fails_by_itself_is_named_and_one_without_a_checkout_moves() {
    let world = or_leave_out!(World::on("native"));
    world.session("one", &commit("a"));
    world.git(&["switch", "-qc", "elsewhere"]);
    world.git(&["config", "pcc.land.check", "test -e b"]);
    world.pcc(&["land", "one"]).exits(1).says("main is red");
    world
        .pcc(&["land", "one", "--check", "test -e a && git diff --quiet && ! env | grep ANTHROPIC"])
        .exits(0);
    assert!(subjects(&world).starts_with("Add a") && !world.repo.join("a").exists());
}

#[test]
fn without_a_check_each_session_has_the_one_that_its_run_had() {
    let world = or_leave_out!(World::on("native"));
    world.run_tasks_as_scripts();
    world
        .pcc(&[
            "sandbox",
            "--name=t",
            "--prompt=touch $PCC_SESSION",
            "--attempts=2",
            "--check=test -f t-try2",
        ])
        .exits(0);
    world.write("t-try2", "mine");
    assert_eq!(
        outcomes(&world.pcc(&["land", "t", "--json"]).exits(1)),
        ["t-try2 skipped", "t-try1 check_failed"]
    );
    world
        .pcc(&["land", "t-try2", "t-try1", "--no-check"])
        .exits(0)
        .says("t-try1 takes its place, after this one did not land: your uncommitted");
}

#[test]
fn a_commit_that_a_session_only_began_on_never_lands_unasked() {
    for abandon in ["git pcc remove --force below", "git pcc land below; git pcc undo"] {
        let world = World::new();
        world.session("below", &commit("a"));
        world.pcc(&["new", "above", "--base", "pcc/below"]).exits(0);
        world.shell(&world.worktree("above"), &commit("b"));
        world.shell(&world.repo, abandon);
        world.commit("later", "1");
        world.pcc(&["land", "above"]).exits(1).says("is not its own work");
        world.pcc(&["rebase", "above"]).exits(1).says("git rebase --onto main");
        assert!(!world.repo.join("a").exists(), "{abandon}");
        world.pcc(&["land", "above", "--onto", "main"]).exits(0);
        assert!(world.repo.join("a").exists() && world.repo.join("b").exists(), "{abandon}");
    }
}

#[test]
fn undo_leaves_a_session_that_has_gone_on_since_the_landing() {
    let world = World::new();
    world.session("earlier", "");
    world.pcc(&["remove", "earlier"]).exits(0);
    world.session("one", &commit("a"));
    let [commits, edits, idle] =
        ["commits", "edits", "idle"].map(|name| world.session(name, &commit(name)));
    world.pcc(&["land", "one"]).exits(0).says("Rebased commits, edits");
    world.shell(&commits, &commit("later"));
    world.shell(&edits, "echo new > new");
    let undo = world
        .pcc(&["undo"])
        .exits(0)
        .says("commits has changed since")
        .says("edits has changed since");
    assert!(!undo.stdout.contains("off the branch"), "{}", undo.stdout);
    assert!(
        commits.join("later").exists() && edits.join("new").exists() && !idle.join("a").exists()
    );
    world.pcc(&["land", "commits"]).exits(1).says("is not its own work");
    world.pcc(&["undo"]).exits(0).says("Restored earlier");
}

#[test]
fn a_fix_that_throws_the_work_away_is_no_success() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["config", "pcc.agent.rash.command", "git reset -q --hard main"]);
    world.git(&["config", "pcc.agent.name", "rash"]);
    world.session("one", &commit("a"));
    let tip = world.git(&["rev-parse", "pcc/one"]);
    world.pcc(&["land", "one", "--fix", "--check=test ! -e a"]).exits(1).says("needs you");
    assert_eq!(world.git(&["rev-parse", "pcc/one"]), tip);
}
