//! Odd input stays data, and bad input gets one clear error.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::model::{Turn, user_texts};
use crate::support::{Finished, World};

on_each_provider!(odd_paths_and_arguments_stay_data);

fn bytes(text: &[u8]) -> &OsStr {
    OsStr::from_bytes(text)
}

fn odd_paths_and_arguments_stay_data(mut world: World) {
    let odd = bytes(b"-a 'b' \"c\"\n$(touch pwned):,\\\xff\xc3\xa9");
    let moved = world.home.join(odd);
    fs::rename(&world.repo, &moved).unwrap();
    world.repo = moved;
    let script = r#"printf %s "$1" > "./$1"; git log --oneline"#;
    let args = ["sandbox", "--name", "größe", "--", "sh", "-ec", script, "sh"].map(OsStr::new);

    world.pcc(&[&args[..], &[odd]].concat()).exits(0).says("1 file changed");

    assert_eq!(fs::read(world.worktree("größe").join(odd)).unwrap(), odd.as_bytes());
    world
        .pcc(&[&["sandbox", "download", "größe", "--output"].map(OsStr::new)[..], &[odd]].concat())
        .exits(0);
    assert_eq!(fs::read(world.repo.join(odd).join(odd)).unwrap(), odd.as_bytes());
    assert_eq!(world.pcc(&["sandbox", "list", "--json"]).exits(0).run()["name"], "größe");
    assert!(!world.repo.join("pwned").exists() && !world.worktree("größe").join("pwned").exists());
    world.assert_no_sandbox();
}

#[test]
fn an_odd_prompt_reaches_the_model_as_written() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    let prompt =
        b"--help 'one' \"two\"\n$(touch pwned) `id`; DROP TABLE runs; caf\xc3\xa9 \xc3\xa9";
    world.pcc(&[bytes(b"sandbox"), bytes(b"--prompt"), bytes(b"caf\xe9")]).refuses("UTF-8");
    let run = world
        .pcc(&[bytes(b"sandbox"), bytes(b"--json"), bytes(b"--prompt"), bytes(prompt)])
        .exits(0)
        .run();
    let expected = "--help 'one' \"two\"\n$(touch pwned) `id`; DROP TABLE runs; café é";
    assert!(user_texts(&server.requests()[0]).contains(&expected.to_owned()));
    assert_eq!(
        (run["name"].as_str(), run["commit_count"].as_u64()),
        (Some("help-one-two"), Some(0))
    );
}

#[test]
fn a_prompt_file_reads_the_same_however_it_was_saved() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    let plain = "# Café\n\nSecond line";
    let windows = "\u{feff}# Café\r\n\r\nSecond line\r\n";
    let utf16 =
        |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for content in [plain.into(), windows.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        world.write("-my plan", content);
        world.pcc(&["sandbox", "--prompt-file", "-my plan"]).exits(0);
    }
    let mut piped = world.command("git-pcc");
    piped
        .args(["sandbox", "--detach", "--prompt-file", "-"])
        .stdin(fs::File::open(world.repo.join("-my plan")).unwrap());
    Finished::of(&mut piped).exits(0);
    world.pcc(&["sandbox", "logs", "--follow", "café-5"]).exits(0).says("succeeded");
    let requests = server.requests();
    assert!(
        requests.len() == 5
            && requests.iter().all(|request| user_texts(request).contains(&plain.to_owned()))
    );
}

#[test]
fn a_long_prompt_fits_because_it_travels_on_stdin() {
    let mut world = or_leave_out!(World::on("native"));
    let server = or_leave_out!(world.agent(vec![Turn::Say("Done.")]));
    let prompt = "Long words. ".repeat(30_000) + "End";
    world.write("PLAN.md", &prompt);
    world.pcc(&["sandbox", "--prompt-file", "PLAN.md"]).exits(0);
    assert!(user_texts(&server.requests()[0]).contains(&prompt));
}

#[test]
fn bad_requests_leave_nothing_behind() {
    let world = World::new();
    world.write("blank", "\u{feff} \r\n");
    world.write("binary", b"\x7fELF\0\0\0\0");
    for (args, cause) in [
        (&["--prompt", " \n"][..], "the prompt is empty"),
        (&["--prompt-file", "blank"], "is empty"),
        (&["--prompt-file", "binary"], "is not text"),
        (&["--prompt-file", "absent"], "cannot read the prompt file"),
        (&["--prompt-file", "/dev/zero"], "larger than 4 MiB"),
        (&["--prompt", "Go"], "no credential"),
        (&["--focus-phase", "1"], "no PLAN.md"),
        (&["--memory", "4", "--", "true"], "too little"),
        (&["--git-user", "<>", "--", "true"], "author's name"),
        (&[], "nothing to run"),
        (&["fix the bug"], "a prompt after --prompt"),
        (&["--json", "--promt", "Go"], "\"kind\": \"usage\""),
        (&["resume", "nobody", "--prompt", "Go"], "no session named nobody"),
        (&["logs", "nobody"], "no run is named"),
    ] {
        world.pcc(&[&["sandbox"], args].concat()).refuses(cause);
    }
    for name in [&b"-x"[..], b"a b", b"a/../b", b"a\nb", b"$(touch pwned)", b"\xff", b""] {
        world
            .pcc(&[bytes(b"sandbox"), bytes(b"--name"), bytes(name), bytes(b"--"), bytes(b"true")])
            .refuses("cannot name a session");
    }
    for flag in [
        "--timeout=soon",
        "--cpus=0",
        "--provider=cloud",
        "--allow-host=https://a.test",
        "--network=some",
    ] {
        world.sh(&[flag], "true").exits(2).says("expected");
    }
    world
        .pcc(&["sandbox", "--network", "none", "run", "--", "true"])
        .exits(2)
        .says("--network cannot come before 'run'");
    world.assert_untouched();
    assert!(!world.repo.join(".git/pcc").exists());
}

#[test]
fn no_repository_and_no_commits_are_named() {
    let world = World::empty();
    world.sh(&[], "true").refuses("not a git repository");
    world.git(&["init", "-q"]);
    assert_eq!(
        world.sh(&["--json"], "true").refuses("no commits yet").json()["error"]["kind"],
        "environment"
    );
    world.assert_untouched();
    assert!(!world.repo.join(".git/pcc").exists());
}

#[test]
fn a_missing_agent_and_a_misplaced_token_are_named() {
    let mut world = or_leave_out!(World::on("native"));
    world.use_model(&crate::support::model::serve(vec![Turn::Say("unused")]));
    world.pcc(&["sandbox", "--prompt", "Go"]).refuses("Claude Code is not installed");
    world.set("ANTHROPIC_API_KEY", "sk-ant-oat01-made-up");
    world.pcc(&["sandbox", "--prompt", "Go"]).refuses("subscription token");
    world.assert_untouched();
}

#[test]
fn a_flag_beats_the_environment_which_beats_git_config() {
    let mut world = or_leave_out!(World::on("native"));
    world.git(&["config", "pcc.sandbox.memory", "1g"]);
    world.git(&["config", "pcc.sandbox.memroy", "9g"]);
    world.sh(&[], "true").says("1 GiB").says("the nearest is pcc.sandbox.memory");
    world.set("PCC_SANDBOX_MEMORY", "2G");
    world.sh(&[], "true").says("2 GiB");
    world.sh(&["--memory", "3g"], "true").says("3 GiB");
    world.set("PCC_SANDBOX_MEMORY", "lots");
    world.sh(&[], "true").refuses("PCC_SANDBOX_MEMORY is \"lots\"");
}

#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    let world = World::new();
    world.session("work", "echo new > file");
    for args in
        [&["diff", "work", "--binary"][..], &["path", "work"], &["status", "--json"], &["status"]]
    {
        let full = std::fs::File::create("/dev/full").unwrap();
        crate::support::Finished::of(world.command("git-pcc").args(args).stdout(full))
            .refuses("cannot write the result");
    }
}
