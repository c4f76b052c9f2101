//! Measures local sessions beside their peers. `docs/benchmarks.md` has the method and the figures.
//! Give `hook`, `status` or `new` to run one part. `status` needs worktrunk's `wt` on PATH.

mod support;

use std::fs::{self, File};
use std::time::Instant;

use support::{Bench, in_turns, run_parts, source};

const ROUNDS: usize = 21;

fn hook() {
    let bench = Bench::new(2000, source);
    let event = serde_json::json!({
        "hook_event_name": "PostToolUse", "session_id": "bench", "cwd": bench.repo, "tool_name": "Write",
        "tool_input": { "file_path": bench.repo.join("new.rs"), "content": String::from_utf8(source(1)).unwrap() },
    });
    let (input, script) =
        (bench.repo.with_file_name("event"), "git-pcc hook claude 2>/dev/null || true");
    fs::write(&input, event.to_string()).unwrap();
    let [git, alone, installed] = in_turns(501, |which, _| {
        let mut command =
            bench.command(["git rev-parse HEAD", "git-pcc hook claude", "sh -c"][which]);
        command
            .args((which == 2).then_some(script))
            .env("CLAUDE_PID", std::process::id().to_string());
        command.stdin(File::open(&input).unwrap());
        let start = Instant::now();
        assert!(command.output().unwrap().status.success());
        start.elapsed().as_secs_f64()
    });
    let shown = bench.command("git pcc status").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&shown).contains("working"));
    println!("PostToolUse, medians of 501: git rev-parse HEAD {git:.2} ms");
    println!("  git-pcc hook claude: {alone:.2} ms, {:.2}x", alone / git);
    println!("  as installed, through sh: {installed:.2} ms, {:.2}x", installed / git);
}

fn status() {
    let bench = Bench::new(2000, source);
    bench.command("wt --version").output().expect("run `cargo install worktrunk --locked` first");
    let mut made = 0;
    for count in [20, 200] {
        bench.add_sessions(made..count);
        made = count;
        bench.time("sync");
        let lines = ["wt list", "git pcc status"];
        let [peer_first, first] = lines.map(|line| bench.time(line) * 1000.0);
        let [peer, ours] = in_turns(ROUNDS, |which, _| bench.time(lines[which]));
        println!(
            "{count} worktrees, medians of {ROUNDS}: wt list {peer:.0} ms, status {ours:.0} ms, {:.2}x, {:.1} ms each (first call: {peer_first:.0} and {first:.0} ms)",
            ours / peer,
            ours / f64::from(count as u32 + 1),
        );
    }
}

fn new() {
    let bench = Bench::new(2000, source);
    let [git, ours] = in_turns(41, |which, round| {
        // So that neither pays for writing out the other's files.
        bench.time("sync");
        bench.time(
            &[
                format!("git worktree add -q -b plain{round} ../plain/p{round}"),
                format!("git pcc new s{round}"),
            ][which],
        )
    });
    println!(
        "2,000 files, medians of 41: git worktree add {git:.0} ms, new {ours:.0} ms, {:.2}x",
        ours / git
    );
}

fn main() {
    run_parts(&[("hook", hook), ("new", new), ("status", status)]);
}
