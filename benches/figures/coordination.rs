//! Measures claims, the forecast, git's hooks and the MCP server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};

use crate::measure::in_turns;
use crate::repository::{Bench, source, source_path};
use crate::sessions::REV_PARSE;
use crate::table::{Table, time};

pub fn claims(bench: &Bench, table: &mut Table) {
    let function = |number| {
        format!(
            "pub fn item_{number}(values: &[usize]) -> usize {{\n    let total: usize = values.iter().sum();\n    total * {number} + values.len()\n}}\n\n"
        )
    };
    bench.write("long.rs", (0..400).map(function).collect::<String>());
    for line in ["git add long.rs", "git commit -qm Long", "git pcc new other"] {
        bench.run(line);
    }
    let others: String = (0..10_000)
        .map(|number| format!(" src/module{}/claimed{number}.rs", number % 100))
        .collect();
    bench.run(&format!("git -C ../repo.pcc/other pcc claim -x long.rs::item_1{others}"));
    bench.settle();
    let edits =
        [(&*source_path(1), "item_1_1"), ("long.rs", "total * 200"), ("long.rs", "total * 1 ")];
    let [unclaimed, parsed, denied, git] = in_turns(201, |which, _| {
        let Some((file, old)) = edits.get(which) else { return bench.time(REV_PARSE) };
        let edit = json!({ "file_path": bench.repo.join(file), "old_string": old, "new_string": "changed" });
        let event =
            json!({ "hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": edit });
        let (seconds, answer) = bench.hook(true, event);
        assert_eq!(answer.contains("deny"), which == 2, "{answer}");
        seconds
    });
    for (what, ours) in [
        ("PreToolUse hook, with 10,000 claims on other files", unclaimed),
        ("on a free function of a claimed 2,000-line file", parsed),
        ("on the claimed function, denied", denied),
    ] {
        table.add_ratio(what, "`git rev-parse HEAD`", ours, git);
    }
}

pub fn forecast(bench: &Bench, table: &mut Table) {
    let count = bench.size.sessions;
    let with_git = || {
        let pairs = (0..count).flat_map(|one| (one + 1..count).map(move |other| (one, other)));
        let conflicts = |(one, other): &(usize, usize)| {
            let line = format!("git merge-tree --write-tree pcc/s{one} pcc/s{other}");
            !bench.command(&line).output().unwrap().status.success()
        };
        pairs.filter(conflicts).count()
    };
    let with_ours = || {
        let report = bench.command("git pcc forecast --json").output().unwrap().stdout;
        serde_json::from_slice::<Value>(&report).unwrap()["conflicts"].as_array().unwrap().len()
    };
    let [git, first, later] = in_turns(11, |which, round| {
        if which == 1 {
            bench.delete_caches();
        } else if which == 2 {
            with_ours();
            bench.write(&format!("../repo.pcc/s{round}/new{round}.rs"), source(50_000 + round));
        }
        let began = Instant::now();
        assert_eq!(if which == 0 { with_git() } else { with_ours() }, count / 4);
        began.elapsed().as_secs_f64()
    });
    let peer = "`git merge-tree` on each pair";
    table.add_ratio("`forecast`, after one session has changed", peer, later, git);
    table.add_ratio("with its caches deleted", peer, first, git);
}

pub fn commit(bench: &Bench, table: &mut Table) {
    bench.run("git -C ../repo.pcc/s1 pcc claim -x src/module1");
    bench.run("git pcc install --hooks");
    for hook in ["../empty/pre-commit", "../empty/post-commit"] {
        bench.write(hook, "#!/bin/sh\n");
        fs::set_permissions(bench.repo.join(hook), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let [empty, ours] = in_turns(41, |which, round| {
        bench.write("new.rs", source(round * 2 + which));
        bench.run("git add new.rs");
        bench.settle();
        bench.time(["git -c core.hooksPath=../empty commit -qm Work", "git commit -qm Work"][which])
    });
    bench.run("git -C ../repo.pcc/s1 pcc release src/module1");
    let figure = format!("{}, {} more", time(ours), time(ours - empty));
    table.add("`git commit` with our hooks, beside a claim", "empty hooks", figure);
}

pub fn mcp(bench: &Bench, table: &mut Table) {
    let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
    let first_reply = || {
        let began = Instant::now();
        let mut reply = String::new();
        let mut server = bench.command("git pcc mcp");
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(server.stdin.as_ref().unwrap(), "{hello}").unwrap();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut reply).unwrap();
        let seconds = began.elapsed().as_secs_f64();
        assert!(server.wait().is_ok() && reply.contains("git-pcc"));
        seconds
    };
    let [git, ours] =
        in_turns(101, |which, _| if which == 0 { bench.time(REV_PARSE) } else { first_reply() });
    table.add_ratio("`mcp`, to its first reply", "`git rev-parse HEAD`", ours, git);
}
