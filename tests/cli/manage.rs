//! Reaching a run from another process.

use std::fs::{self, File};
use std::io::{Read, Write};

use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::{Finished, World, assert_has, eventually};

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

fn open_terminal() -> (File, File) {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC).unwrap();
    grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal = rustix::fs::open(
        ptsname(&controller, Vec::new()).unwrap(),
        flags,
        rustix::fs::Mode::empty(),
    )
    .unwrap();
    (controller.into(), terminal.into())
}

fn a_shell_shares_the_sandbox(world: World) {
    world.start_paused(&[], "echo shared > /tmp/note", "");
    world
        .pcc(&["sandbox", "shell", "job", "--", "sh", "-c", "cat /tmp/note; exit 5"])
        .exits(5)
        .says("shared");

    let (mut controller, terminal) = open_terminal();
    let resize = |rows| {
        tcsetwinsize(&terminal, Winsize { ws_row: rows, ws_col: 91, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap()
    };
    resize(31);
    let mut command = world.command("git-pcc");
    command
        .args(["sandbox", "shell", "job"])
        .stdin(terminal.try_clone().unwrap())
        .stdout(terminal.try_clone().unwrap());
    let mut shell = command.spawn().unwrap();
    rustix::io::ioctl_fionbio(&controller, true).unwrap();
    let mut screen = Vec::new();
    let mut type_until = |keys: &str, shown: &str| {
        eventually(shown, || {
            controller.write_all(keys.as_bytes()).unwrap();
            let _ = controller.read_to_end(&mut screen);
            String::from_utf8_lossy(&screen).contains(shown)
        });
    };
    type_until("stty size\n", "31 91");
    resize(42);
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&shell),
        rustix::process::Signal::WINCH,
    )
    .unwrap();
    type_until("stty size\n", "42 91");
    type_until("printf 'from\\033]52;c;aGk=\\007shell' | tee typed\n", "fromshell");
    controller.write_all(b"exit 3\n").unwrap();
    eventually("the shell exits", || {
        controller.read_to_end(&mut screen).is_err() && shell.try_wait().unwrap().is_some()
    });
    assert_eq!(shell.wait().unwrap().code(), Some(3));
    assert!(
        rustix::termios::tcgetattr(&terminal)
            .unwrap()
            .local_modes
            .contains(rustix::termios::LocalModes::ECHO)
    );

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
