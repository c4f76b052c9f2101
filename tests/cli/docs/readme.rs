//! Tests the tutorial's tour, the commands in it and in the README, and those of the README's statements
//! that no other test covers.

use serde_json::json;

use crate::support::needs::project_file;
use crate::support::{World, assert_has};

fn readme() -> String {
    std::fs::read_to_string(project_file("README.md")).unwrap()
}

fn scripts() -> Vec<String> {
    let pages = readme() + &std::fs::read_to_string(project_file("docs/tutorial.md")).unwrap();
    let blocks: Vec<_> = pages.split("```sh\n").skip(1).map(str::to_owned).collect();
    blocks.iter().map(|block| block.split("```").next().unwrap().to_owned()).collect()
}

on_each_provider!(the_tour_runs_as_written);

fn the_tour_runs_as_written(world: World) {
    let tour = scripts().into_iter().find(|script| script.starts_with("git init")).unwrap();
    let git_alone = "git clone -q . ../plain; ! git -C ../plain merge-tree --write-tree origin/pcc/tax origin/pcc/tip || exit 1\ngit pcc diff";
    let printed = world.shell(&world.home, &tour.replacen("git pcc diff", git_alone, 1));
    for part in ["CONFLICT (content)", "+tax() { echo 20; }", "Resolves by itself", "Restored tip"]
    {
        assert_has(&printed, part);
    }
    let shop = world.home.join("shop");
    assert_eq!(
        world.shell(&shop, ". ./shop.sh; price; tax; tip; git branch"),
        "100\n20\n15\n* main"
    );
}

#[test]
fn every_command_that_it_shows_is_understood() {
    let world = World::empty();
    let text = scripts().concat();
    let lines: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("git pcc ")).collect();
    assert!(lines.len() > 20);
    // Outside a repository, a command gives this error only if its arguments are valid.
    for line in
        lines.iter().filter(|line| !["start", "doctor"].contains(&line.split(' ').next().unwrap()))
    {
        world.pcc(&shlex::split(line).unwrap()).refuses("not a git repository");
    }
    world.pcc(&["start", "login"]).refuses("not a git repository");
}

#[test]
fn the_versions_that_it_asks_for_are_those_that_are_needed() {
    assert_has(&readme(), &format!("Rust {}", env!("CARGO_PKG_RUST_VERSION")));
    assert_has(&readme(), "git 2.39 or later");
    let world = World::new();
    let git = world.root.join("bin/git");
    let real = world.root.join("real-git");
    std::fs::rename(&git, &real).unwrap();
    for (version, status) in [("2.38.5", "failed"), ("2.39.0", "ok")] {
        let answer = format!(
            "case \"$*\" in *version) echo git version {version};; *) exec {} \"$@\";; esac",
            real.display()
        );
        world.write_script(&git, &answer);
        let check = &world.pcc_with_stdin(&["doctor", "--json"], b"").json()["checks"][0];
        assert_eq!([&check["name"], &check["status"]], ["git", status]);
    }
}

#[test]
fn ignored_files_stay_out_of_a_sandbox_and_those_that_it_writes_out_of_the_worktree() {
    let world = or_leave_out!(World::on("native"));
    world.commit(".gitignore", "*.log\n");
    world.write("host.log", "");
    let job = world.session("job", "touch session.log");
    assert_eq!(world.sh(&[], "ls; touch made.log made").exits(0).stdout, "README.md\n");
    world.pcc(&["sandbox", "download", "job", "-o", "../got", "made.log"]).exits(0).says("1 file");
    assert_eq!(world.shell(&job, "LC_ALL=C ls"), "README.md\nmade\nsession.log");
}

#[test]
fn a_removal_keeps_ignored_files_of_any_size() {
    let world = World::new();
    world.commit(".gitignore", "*.log\n");
    let job = world.session("job", "");
    for (name, size) in [("small.log", 10 << 20), ("large.log", (10 << 20) + 1)] {
        std::fs::File::create(job.join(name)).unwrap().set_len(size).unwrap();
    }
    world.shell(&world.repo, "git pcc remove job; git pcc undo");
    assert_eq!(world.shell(&job, "echo *.log"), "large.log small.log");
}

#[test]
fn a_claim_lets_a_shell_command_through_and_stops_its_commit() {
    let world = World::new();
    world.pcc(&["install", "--hooks"]).exits(0);
    world.session("holder", "git pcc claim -x README.md");
    let other = world.session("other", "");
    let command = "echo mine > README.md";
    let answer = world.hook(&other, "PreToolUse", "Bash", json!({ "command": command }));
    assert!(answer["permissionDecision"].is_null(), "{answer}");
    assert_has(&world.shell(&other, &format!("{command}; ! git commit -qam Mine 2>&1")), "holder");
}

#[test]
fn a_squash_that_was_resolved_by_hand_is_no_merge() {
    let world = World::new();
    world.session("job", "echo theirs > README.md; git commit -qam Theirs");
    world.commit("README.md", "ours\n");
    world.git_until_conflict("merge --squash pcc/job");
    world.commit("README.md", "both\n");
    world.pcc(&["merges", "--check", "job"]).exits(1).says("is not merged");
}
