//! Measures claims, the forecast, git's hooks and the MCP server. `docs/benchmarks.md` has the method and the figures.
//! Give `claims`, `forecast`, `commit` or `mcp` to run one part.

mod support;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use support::{Bench, in_turns, median, run_parts, source};

const SESSIONS: usize = 20;

fn claims() {
    let bench = Bench::new(2000, source);
    let function = |number| {
        format!(
            "pub fn item_{number}(values: &[usize]) -> usize {{\n    let total: usize = values.iter().sum();\n    total * {number} + values.len()\n}}\n\n"
        )
    };
    fs::write(bench.repo.join("long.rs"), (0..400).map(function).collect::<String>()).unwrap();
    ["git add long.rs", "git commit -qm Long", "git pcc new other"]
        .iter()
        .for_each(|line| _ = bench.time(line));
    let others = Vec::from_iter(
        (0..10_000).map(|number| format!("src/module{}/claimed{number}.rs", number % 100)),
    )
    .join(" ");
    bench.time(&format!("git -C ../repo.pcc/other pcc claim -x long.rs::item_1 {others}"));
    let input = bench.repo.with_file_name("event");
    let hook = |file: &str, old: &str| {
        let edit = serde_json::json!({ "file_path": bench.repo.join(file), "old_string": old, "new_string": "changed" });
        let event = serde_json::json!({ "hook_event_name": "PreToolUse", "session_id": "bench", "cwd": bench.repo, "tool_name": "Edit", "tool_input": edit });
        fs::write(&input, event.to_string()).unwrap();
        let mut command = bench.command("sh -c");
        command
            .arg("git-pcc hook claude 2>/dev/null || true")
            .env("CLAUDE_PID", std::process::id().to_string())
            .stdin(File::open(&input).unwrap());
        let (start, answer) = (Instant::now(), command.output().unwrap().stdout);
        (start.elapsed().as_secs_f64(), !answer.is_empty())
    };
    let edits = [
        ("src/module0/file1.rs", "item_1_1"),
        ("long.rs", "total * 200"),
        ("long.rs", "total * 1"),
    ];
    let [git, unclaimed, parsed, denied] = in_turns(301, |which, _| match which.checked_sub(1) {
        None => bench.time("git rev-parse HEAD"),
        Some(at) => {
            Some(hook(edits[at].0, edits[at].1))
                .filter(|(_, is_denied)| *is_denied == (at == 2))
                .unwrap()
                .0
        }
    });
    println!(
        "PreToolUse through sh, with 10,000 claims, medians of 301: git rev-parse HEAD {git:.2} ms"
    );
    println!("  an unclaimed file: {unclaimed:.2} ms, {:.2}x", unclaimed / git);
    println!(
        "  a free function of a claimed 2,000-line file: {parsed:.1} ms; the claimed one, denied: {denied:.1} ms"
    );
}

/// Each session commits to three files of its own and to one that it shares with another, and has an uncommitted edit.
fn forecast() {
    let bench = Bench::new(2000, source);
    for number in 0..SESSIONS {
        bench.time(&format!("git pcc new s{number}"));
        let folder = format!("../repo.pcc/s{number}");
        let edit = |file: usize, line: usize| {
            let path =
                bench.repo.join(&folder).join(format!("src/module{}/file{file}.rs", file / 20));
            let text = fs::read_to_string(&path).unwrap();
            fs::write(
                path,
                text.replace(
                    &format!("_{line}() -> usize {{ "),
                    &format!("_{line}() -> usize {{ {number} + "),
                ),
            )
            .unwrap();
        };
        (1..4).for_each(|more| edit(number * 90 + more, 7));
        // Every other pair changes one line, and so conflicts.
        edit(1900 + number / 2, if number % 4 < 2 { 50 } else { number * 4 });
        bench.time(&format!("git -C {folder} commit -qam Work"));
        edit(number * 90 + 4, 7);
    }
    std::thread::sleep(Duration::from_secs(1));
    (0..SESSIONS)
        .for_each(|number| _ = bench.time(&format!("git -C ../repo.pcc/s{number} status --short")));
    let [git, first, later] = in_turns(11, |which, round| {
        let state = bench.repo.join(".git");
        if which == 1 {
            let _ = fs::remove_dir_all(state.join("pcc/cache"));
            (0..SESSIONS).for_each(|number| {
                _ = fs::remove_file(state.join(format!("worktrees/s{number}/pcc-dirty")))
            });
        } else if which == 2 {
            bench.command("git pcc forecast").output().unwrap();
            fs::write(
                bench.repo.join(format!("../repo.pcc/s{round}/new{round}.rs")),
                source(5000 + round),
            )
            .unwrap();
        }
        let (start, pairs) = (
            Instant::now(),
            (0..SESSIONS).flat_map(|one| (one + 1..SESSIONS).map(move |other| (one, other))),
        );
        let merge = |(one, other)| {
            bench
                .command(&format!("git merge-tree --write-tree pcc/s{one} pcc/s{other}"))
                .output()
                .unwrap()
                .status
        };
        let conflicts = match which {
            0 => pairs.map(merge).filter(|status| !status.success()).count(),
            _ => {
                let report: serde_json::Value = serde_json::from_slice(
                    &bench.command("git pcc forecast --json").output().unwrap().stdout,
                )
                .unwrap();
                report["conflicts"].as_array().unwrap().len()
            }
        };
        assert_eq!(conflicts, SESSIONS / 4);
        start.elapsed().as_secs_f64()
    });
    println!("{SESSIONS} sessions, medians of 11: git merge-tree on each pair {git:.0} ms");
    println!("  forecast after one session has changed: {later:.0} ms, {:.2}x", later / git);
    println!("  with nothing remembered: {first:.0} ms, {:.2}x", first / git);
}

fn commit() {
    let benches = [(); 2].map(|()| Bench::new(2000, source));
    for bench in &benches {
        ["git pcc new other", "git -C ../repo.pcc/other pcc claim -x src/module1"]
            .iter()
            .for_each(|line| _ = bench.time(line));
    }
    benches[1].time("git pcc install --hooks");
    for name in ["pre-commit", "post-commit"] {
        let hook = benches[0].repo.join(".git/hooks").join(name);
        fs::write(&hook, "#!/bin/sh\n")
            .and_then(|()| fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)))
            .unwrap();
    }
    let [empty, ours] = in_turns(101, |which, round| {
        fs::write(benches[which].repo.join("new.rs"), source(round)).unwrap();
        benches[which].time("git add new.rs");
        // So that what the last commit left running does not slow this one.
        std::thread::sleep(Duration::from_millis(150));
        benches[which].time("git commit -qm Work")
    });
    println!(
        "git commit, medians of 101: with empty hooks {empty:.1} ms, with ours {ours:.1} ms, {:.1} ms more",
        ours - empty
    );
}

fn mcp() {
    let bench = Bench::new(20, source);
    let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
    let once = |_| {
        let (start, mut reply) = (Instant::now(), String::new());
        let mut server = bench
            .command("git pcc mcp")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(server.stdin.as_ref().unwrap(), "{hello}").unwrap();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut reply).unwrap();
        let time = start.elapsed().as_secs_f64() * 1000.0;
        assert!(reply.contains("git-pcc") && server.wait().is_ok());
        time
    };
    println!(
        "git pcc mcp, from its start to its first reply, median of 101: {:.1} ms",
        median((0..101).map(once).collect())
    );
}

fn main() {
    run_parts(&[("claims", claims), ("forecast", forecast), ("commit", commit), ("mcp", mcp)]);
}
