//! Tests git's pager and colour settings, closed pipes, progress and tracing.

use std::process::Command;

use crate::support::{Finished, Terminal, World, assert_has, remove_file_if_present};

/// Runs a line of `sh` at a terminal, and returns all that reached the screen.
#[track_caller]
fn on_screen(world: &World, line: &str) -> String {
    let mut terminal = Terminal::run(world.command("/bin/sh").args(["-ec", line]), 24, 60);
    assert_eq!(terminal.finish(), 0, "{line}");
    terminal.raw()
}

fn with_changes() -> World {
    let world = World::new();
    world.session("job", r"printf 'new\033]52;c;eA==\007\n' > file");
    world.session("gone", "");
    world.pcc(&["remove", "gone"]).exits(0);
    for name in ["core", "own", "variable"] {
        world.write_script(world.root.join("bin").join(name), &format!("sed 's/^/{name}> /'"));
    }
    world
}

#[test]
fn the_pager_is_the_one_that_git_would_use() {
    let world = with_changes();
    world.git(&["config", "core.pager", "core"]);
    for (line, pager) in [
        ("git pcc diff job", Some("core")),
        ("git pcc log", Some("core")),
        ("git pcc config list", Some("core")),
        ("cd ..; git-pcc -C repo log", Some("core")),
        ("cd ..; PAGER=variable git pcc config list", Some("variable")),
        ("GIT_PAGER=variable git pcc log", Some("variable")),
        ("git -c pager.pcc=own pcc log", Some("own")),
        ("git -p pcc status", Some("core")),
        ("git -p pcc diff job", Some("core")),
        ("git -c pager.pcc=true pcc status", Some("core")),
        ("git pcc status", None),
        ("git pcc log --json", None),
        ("git pcc log | sed s/a/a/", None),
        ("git --no-pager pcc log", None),
        ("git -c pager.pcc=false pcc log", None),
        ("GIT_PAGER=absent git pcc log", None),
        ("git config pager.pcc own; git-pcc log", Some("own")),
        ("git config pager.pcc false; git-pcc log", None),
    ] {
        let screen = on_screen(&world, line);
        let used = ["core", "own", "variable"]
            .into_iter()
            .filter(|name| screen.contains(&format!("{name}> ")));
        assert_eq!(used.collect::<Vec<_>>(), pager.as_slice(), "{line}: {screen}");
        assert!(
            !screen.contains("core> core>") && !screen.contains("not found"),
            "{line}: {screen}"
        );
        assert!(
            ["job", "gone", "+new", "worktree.root"].iter().any(|word| screen.contains(word)),
            "{line}"
        );
    }
}

#[test]
fn gits_own_pager_gets_what_a_terminal_would() {
    let world = with_changes();
    let screen = on_screen(&world, "GIT_PAGER=core git -p pcc diff job");
    assert_has(&screen, "\x1b[32m+new\\u{1b}]52");
    world.session("a-name-that-is-much-too-long-for-a-narrow-screen", "");
    assert_has(&on_screen(&world, "GIT_PAGER=core git -p pcc status"), "…");
}

#[test]
fn less_shows_a_long_diff_and_may_be_left_early() {
    let world = World::new();
    or_leave_out!(world.add_programs(&["less"]));
    world.session("job", "seq 100000 > numbers");
    let mut command = world.command("git");
    let mut terminal =
        Terminal::run(command.env("PAGER", "less").args(["pcc", "diff", "job"]), 24, 80);
    terminal.wait_for("+10+11");
    terminal.press("q");
    assert_eq!(terminal.finish(), 0);
    assert!(!terminal.shows("+99999") && !terminal.shows("error"));
}

#[test]
fn colour_follows_gits_settings_and_no_color() {
    let world = with_changes();
    for (line, is_coloured) in [
        ("git pcc status", true),
        ("git pcc -h", true),
        ("git pcc path absent || :", true),
        ("TERM=dumb git pcc status", false),
        ("NO_COLOR=1 git pcc status", false),
        ("NO_COLOR=1 git -c color.ui=always pcc status", false),
        ("NO_COLOR=1 GIT_PAGER=core git pcc diff job", false),
        ("git -c color.ui=never pcc status", false),
        ("git -c color.ui=false pcc -h", false),
        ("git -c color.ui=never pcc path absent || :", false),
        ("git -c color.ui=never -c color.pcc=auto pcc status", true),
        ("git -c color.diff=never pcc status", true),
        ("git -c color.diff=never pcc diff job", false),
        ("GIT_PAGER=core git pcc diff job", true),
        ("GIT_PAGER=core git -c color.pager=false pcc diff job", false),
        ("GIT_PAGER=core git -c color.pager=false -p pcc status", false),
        ("git pcc status | sed s/a/a/", false),
        ("git -c color.ui=true pcc status | sed s/a/a/", false),
        ("git -c color.ui=always pcc status | sed s/a/a/", true),
        ("git -c color.ui=always pcc status --json", false),
        ("git -c color.ui=always pcc path job", false),
        ("git config color.ui never; cd ..; git-pcc -C repo status", false),
    ] {
        let screen = on_screen(&world, line);
        assert!(["job", "pcc", "+new"].iter().any(|word| screen.contains(word)), "{line}");
        assert_eq!(screen.contains("\x1b[0m"), is_coloured, "{line}: {screen}");
    }
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

/// Makes a world in which no sandbox can start, so that no example reaches a network.
fn world_without_sandboxes() -> World {
    let mut world = World::new();
    world.set("DOCKER_HOST", format!("unix://{}/absent.sock", world.root.display()));
    world.set("SANDBOX_PROVIDER", "docker");
    world.commit("src/db.rs", "struct Store;\nimpl Store {\n    fn open() {}\n}\n");
    world.session("login", "echo work > file; git add file; git commit -qm Work");
    world
}

#[test]
fn every_example_ends_the_same_into_a_closed_pipe_and_every_error_has_a_next_step() {
    let open = world_without_sandboxes();
    let closed = world_without_sandboxes();
    let examples = open.commands().into_iter().flat_map(|command| open.examples_of(&command));
    let general = ["-h", "--version", "--json"].map(|flag| vec![flag.to_owned()]);
    for words in general.into_iter().chain(examples) {
        let usual = open.pcc(&words);
        let cut = Finished::of(closed.command("git").arg("pcc").args(&words).stdout(closed_pipe()));
        assert_eq!(cut.code, usual.code, "{words:?}: {}", cut.stderr);
        assert!(!cut.stderr.contains("pipe") && !cut.stderr.contains("panicked"), "{}", cut.stderr);
        if usual.code == 2 {
            assert!(
                !usual.refuses("error:").stderr.contains("-v shows"),
                "{words:?} has no hint of its own"
            );
        }
    }
}

#[test]
fn nothing_panics_when_stderr_is_closed_too() {
    let world = with_changes();
    for (args, code) in [("-v status", 0), ("-v remove job", 1), ("path absent", 2), ("stauts", 2)]
    {
        let mut command = world.command("git-pcc");
        command.args(args.split(' ')).stdout(closed_pipe()).stderr(closed_pipe());
        assert_eq!(command.status().unwrap().code(), Some(code), "{args}");
    }
}

#[test]
fn a_runs_report_and_log_go_silently_into_a_closed_pipe() {
    let world = or_leave_out!(World::on("native"));
    for args in ["sandbox --name job -- touch file", "sandbox list", "sandbox logs job"] {
        let cut =
            Finished::of(world.command("git-pcc").args(args.split(' ')).stdout(closed_pipe()));
        assert!(!cut.exits(0).stderr.contains("pipe"));
    }
    assert_eq!(world.git(&["ls-tree", "--name-only", "pcc/job", "file"]), "file");
}

/// Returns a git-pcc command whose git waits until the file `go` exists.
fn command_with_blocked_git(world: &World, args: &[&str]) -> Command {
    let root = world.root.display();
    let wait =
        format!("until [ -e {root}/go ]; do /bin/sleep 0.05; done; exec {root}/bin/git \"$@\"");
    world.write_script(world.root.join("slow/git"), &wait);
    remove_file_if_present(world.root.join("go"));
    let mut command = world.command(world.root.join("bin/git-pcc"));
    command.env("PATH", format!("{root}/slow:{root}/bin")).args(args);
    command
}

#[test]
fn slow_work_shows_progress_on_a_terminal_and_clears_it_for_the_result() {
    let world = with_changes();
    for (args, progress, result) in [
        (&["forecast"][..], "Trying the merges", "Landing order"),
        (&["rebase", "job"], "Rebasing…", "is up to date"),
    ] {
        let mut terminal = Terminal::run(&mut command_with_blocked_git(&world, args), 24, 80);
        terminal.wait_for(progress);
        world.write(world.root.join("go"), "");
        assert_eq!(terminal.finish(), 0);
        let screen = terminal.raw();
        let (_, since) = screen.rsplit_once(progress).unwrap();
        assert_has(since, result);
        assert_eq!(since.contains("\x1b[2K"), args == ["forecast"], "{since:?}");
    }
}

#[test]
fn tracing_is_on_with_the_flag_or_the_variable_and_keeps_off_stdout() {
    let mut world = World::new();
    assert_eq!(world.pcc(&["status"]).stderr, "");
    let traced = world.pcc(&["-v", "status", "--json"]).exits(0);
    assert_has(&traced.stderr, "rev-parse");
    assert_eq!(traced.json()["sessions"][0]["name"], "main");
    world.set("PCC_LOG", "debug");
    assert_has(&world.pcc(&["status"]).stderr, "rev-parse");
    world.session("job", "git pcc claim --exclusive file");
    let hook = world.pcc(&["hook", "pre-commit"]).exits(0);
    assert_has(&hook.stderr, "spawn");
    assert_eq!(hook.stdout, "");
}

#[test]
fn the_usual_hook_call_starts_no_program_and_colour_costs_status_none() {
    let mut world = World::new();
    world.event(&world.repo, "SessionStart");
    world.set("PCC_LOG", "debug");
    let event = serde_json::json!({ "hook_event_name": "PostToolUse", "session_id": "a", "cwd": world.repo, "tool_name": "Read" });
    assert_eq!(
        world.pcc_with_stdin(&["hook", "claude"], event.to_string().as_bytes()).exits(0).stderr,
        ""
    );
    assert_eq!(world.pcc(&["status"]).stderr.matches(r#""config", "--list""#).count(), 1);
}
