//! Tests the commands that reach a run from another process, such as `sandbox logs` and `sandbox
//! shell`.

use std::fs;

use crate::support::{Finished, Terminal, World, assert_has, eventually};

on_each_provider!(list_logs_and_download, a_shell_shares_the_sandbox);

fn files_under(world: &World, dir: &str) -> String {
    let found = Finished::of(
        std::process::Command::new("find")
            .current_dir(world.repo.join(dir))
            .args([".", "!", "-type", "d"]),
    )
    .exits(0);
    let mut names: Vec<_> = found.stdout.lines().map(|line| &line[2..]).collect();
    names.sort_unstable();
    names.join(" ")
}

fn list_logs_and_download(world: World) {
    world.commit(".gitignore", "dist\n");
    let before = "mkdir dist; echo built > dist/app.js; echo new > new; ln -s /etc/passwd link; (while :; do :; done) &";
    world.start_paused(&[], before, "echo afterwards");

    let run = world.pcc(&["sandbox", "list", "--json"]).exits(0).run();
    assert_eq!((run["state"].as_str(), run["health"].as_str()), (Some("running"), Some("healthy")));
    assert!(
        run["cpu_percent"].as_f64().unwrap() > 0.0 && run["memory_bytes"].as_u64().unwrap() > 0,
        "{run:#}"
    );
    world.pcc(&["sandbox", "list"]).says("running  healthy");

    world
        .pcc(&["sandbox", "download", "job", "--output", "all"])
        .exits(0)
        .says("Copied 3 files")
        .says("1 link");
    world.pcc(&["sandbox", "download", "job", "--output", "built", "dist/*.js"]).exits(0);
    world.pcc(&["sandbox-download", "job", "--output", "one", "new"]).exits(0);
    assert_eq!(
        ["all", "built", "one"].map(|dir| files_under(&world, dir)),
        [".gitignore README.md new", "dist/app.js", "new"]
    );
    assert_eq!(fs::read_to_string(world.repo.join("built/dist/app.js")).unwrap(), "built\n");
    world.pcc(&["sandbox", "download", "job", "--output", "all"]).refuses("is not empty");
    world
        .pcc(&["sandbox", "download", "job", "--output", "none", "../../etc/passwd"])
        .refuses("no file matches");

    let follower = world.spawn(&["sandbox", "logs", "--follow", "job"]);
    assert_eq!(world.release()["state"], "ended");
    world.wait(follower).exits(0).says("paused\nafterwards\n").says("job succeeded");
    world.pcc(&["sandbox", "download", "pcc/job", "--output", "later"]).exits(0);
    assert_eq!(files_under(&world, "later"), ".gitignore README.md new");
    world.pcc(&["sandbox", "shell", "job"]).refuses("has ended");
    world.assert_no_sandbox();
}

fn a_shell_shares_the_sandbox(world: World) {
    world.start_paused(&[], "echo shared > /tmp/note", "");
    world
        .pcc(&["sandbox", "shell", "job", "--", "sh", "-c", "cat /tmp/note; exit 5"])
        .exits(5)
        .says("shared");

    let mut terminal =
        Terminal::run(world.command("git-pcc").args(["sandbox", "shell", "job"]), 31, 91);
    let type_until = |terminal: &mut Terminal, keys: &str, shown: &str| {
        eventually(shown, || {
            terminal.press(keys);
            terminal.raw().contains(shown)
        });
    };
    type_until(&mut terminal, "stty size\n", "31 91");
    terminal.resize(42, 91);
    type_until(&mut terminal, "stty size\n", "42 91");
    type_until(
        &mut terminal,
        "printf 'from\\033]52;c;aGk=\\007\\033]0;title\\007\\033P+q\\007shell' | tee typed\n",
        "fromshell",
    );
    terminal.press("exit 3\n");
    assert_eq!(terminal.finish(), 3);

    assert_eq!(world.release()["outcome"], "success");
    assert_has(&world.show("pcc/job:typed"), "from");
}

#[test]
fn a_flood_of_output_passes_whole_while_the_log_keeps_its_end() {
    let world = or_leave_out!(World::on("native"));
    let run = world.sh(&[], "yes 0123456789012345678 | head -c 40000000; echo the end").exits(0);
    assert_eq!(run.stdout.len(), 40_000_008);
    let logged = world.pcc(&["sandbox", "logs", "job"]).exits(0).stdout;
    assert!(
        logged.contains("the end\n") && (15_000_000..34_000_000).contains(&logged.len()),
        "{}",
        logged.len()
    );
}

#[test]
fn earlier_runs_are_found_by_id() {
    let world = or_leave_out!(World::on("native"));
    let first = world.sh(&["--json"], "echo first").exits(0).run();
    world.sh(&[], "echo second").exits(0);
    let count = |args: &[&str]| world.pcc(args).json()["runs"].as_array().unwrap().len();
    assert_eq!(
        (count(&["sandbox", "list", "--json"]), count(&["sandbox", "list", "--all", "--json"])),
        (1, 2)
    );
    world.pcc(&["sandbox", "logs", first["id"].as_str().unwrap()]).exits(0).says("first");
    world.pcc(&["sandbox", "logs", "jobs"]).refuses("did you mean job?");
    world.pcc(&["sandbox", "resume", "job", "--prompt", "Go"]).refuses("no conversation");
}
