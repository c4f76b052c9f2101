//! Tests undoing a landing that has been pushed, or that others have begun to build on.

use crate::support::World;

const TWO_COMMITS: &str =
    "for name in a b; do echo $name > $name; git add .; git commit -qm $name; done";

fn with_a_remote() -> World {
    let world = World::new();
    world.shell(
        &world.repo,
        "git init -q --bare ~/remote; git remote add origin ~/remote; git push -qu origin main",
    );
    world
}

#[test]
fn the_warning_names_commands_that_take_the_landing_off_the_remote() {
    let merge_main = "git merge -q --no-edit main; echo c > c; git add c; git commit -qm c";
    for (catch_up, method) in
        [("", None), ("", Some("--squash")), ("", Some("--merge")), (merge_main, None)]
    {
        let world = with_a_remote();
        let folder = world.session("job", TWO_COMMITS);
        world.commit("other", "other\n");
        world.shell(&folder, catch_up);
        let before = world.git(&["rev-parse", "main^{tree}"]);
        world.pcc(&["land", "job"].into_iter().chain(method).collect::<Vec<_>>()).exits(0);
        world.git(&["push", "-q"]);

        let report =
            world.pcc(&["undo", "--json"]).exits(0).says("origin/main still has it").json();
        let commands = report["warnings"][0].as_str().unwrap().split('`').skip(1).step_by(2);
        let script = commands.collect::<Vec<_>>().join(" && ");
        world.shell(&world.repo, &format!("export GIT_EDITOR=:; {script} && git push -q"));
        assert_eq!(world.git(&["rev-parse", "origin/main^{tree}"]), before, "{script}");
    }
}

#[test]
fn there_is_no_warning_if_only_the_sessions_branch_was_pushed() {
    let world = with_a_remote();
    world.session("job", &format!("{TWO_COMMITS}; git push -q origin HEAD"));
    world.pcc(&["land", "job"]).exits(0);
    assert_eq!(world.pcc(&["undo", "--json"]).exits(0).json()["warnings"], serde_json::json!([]));
}

#[test]
fn a_session_whose_agent_is_in_a_turn_stays_and_the_others_go_back() {
    let world = World::new();
    world.session("job", TWO_COMMITS);
    let [busy, idle] = ["busy", "idle"].map(|name| world.session(name, ""));
    world.pcc(&["land", "job"]).exits(0);
    world.hook(&busy, "PreToolUse", "Read", serde_json::json!({}));
    world.pcc(&["undo"]).exits(0).says("busy has changed since");
    assert_eq!((busy.join("a").exists(), idle.join("a").exists()), (true, false));
}

#[test]
fn the_revert_that_undo_names_covers_every_session_of_the_landing() {
    let world = World::new();
    for name in ["a", "b"] {
        world.session(name, &format!("touch {name}; git add {name}; git commit -qm {name}"));
    }
    world.pcc(&["land", "--all"]).exits(0);
    world.commit("later", "1");
    let refusal = world.pcc(&["undo"]).refuses("has other commits on top").stderr;
    world.shell(&world.repo, &format!("GIT_EDITOR=: {}", refusal.split('`').nth(1).unwrap()));
    assert_eq!(world.git(&["ls-files"]), "README.md\nlater");
}

#[test]
fn a_landing_is_undone_after_its_target_was_renamed() {
    let world = World::new();
    world.session("one", "touch a; git add a; git commit -qm One");
    world.shell(&world.repo, "git pcc land one; git branch -m trunk");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.git(&["ls-tree", "--name-only", "trunk"]), "README.md");
}

#[test]
fn a_landing_that_a_rebase_has_rewritten_is_not_passed_over() {
    for method in ["", "--squash", "--merge"] {
        let world = World::new();
        world.session("old", "touch draft");
        world.session("one", "touch a; git add a; git commit -qm One");
        world.shell(
            &world.repo,
            &format!(
                "git pcc remove --force old; git switch -qc upstream; touch theirs; git add theirs; git commit -qm Theirs
                git switch -q main; git pcc land one {method}; git rebase -q upstream"
            ),
        );
        let refusal = world.pcc(&["undo"]).refuses("main has been rewritten since").stderr;
        assert_eq!(world.names(), ["main", "one"]);
        world.shell(&world.repo, &format!("GIT_EDITOR=: {}", refusal.split('`').nth(1).unwrap()));
        assert_eq!(world.git(&["ls-files"]), "README.md\ntheirs", "{method}");
    }
}
