//! Measures landing and rebasing sessions, beside the same work done with git alone.

use crate::measure::{in_turns, timed};
use crate::repository::{Bench, FILES, scaled_sessions, source, source_path};
use crate::table::Table;

const COMMITS_PER_SESSION: usize = 3;

/// Who makes the worktrees, and then lands or rebases their branches.
#[derive(Clone, Copy)]
enum Tool {
    GitPcc,
    Git,
}

const TOOLS: [Tool; 2] = [Tool::GitPcc, Tool::Git];

pub fn land_all(table: &mut Table) {
    let count = scaled_sessions(50);
    let [ours, git] = in_turns(3, |which, _| time_landing(TOOLS[which], count));
    let what = format!("`land --all` of {count} sessions, with no check");
    table.add_ratio(&what, "a loop of `git rebase` and `git merge --ff-only`", ours, git);
}

pub fn land_more(table: &mut Table) {
    let counts = [scaled_sessions(200), scaled_sessions(50)];
    let [many, few] = in_turns(3, |which, _| time_landing(Tool::GitPcc, counts[which]));
    let what = format!("`land --all` of {} sessions", counts[0]);
    table.add_ratio(&what, &format!("{} sessions", counts[1]), many, few);
}

pub fn land_in_slots(table: &mut Table) {
    const SESSIONS: usize = 20;
    let [four, one] = in_turns(3, |which, _| {
        let bench = Bench::of_files(SESSIONS * COMMITS_PER_SESSION, source);
        for number in 0..SESSIONS {
            add_session(&bench, Tool::GitPcc, number);
        }
        bench.settle();
        let line = format!(
            "git pcc land --all --provider native --batch 1 --max-concurrent {}",
            [4, 1][which]
        );
        let (seconds, _) = timed(bench.command(&line).arg("--check=sleep 1"));
        assert_has_work_of(&bench, ".", 0..SESSIONS);
        seconds
    });
    let what =
        format!("`land --batch 1` of {SESSIONS} sessions in 4 slots, with `sleep 1` as the check");
    table.add_ratio(&what, "1 slot", four, one);
}

pub fn rebase(table: &mut Table) {
    let bench = Bench::of_files(FILES, source);
    for (number, tool) in TOOLS.into_iter().enumerate() {
        add_session(&bench, tool, number);
    }

    let commands = ["git pcc rebase s0", "git -C ../repo.pcc/s1 rebase -q main"];
    let mut rounds_begun = 0;
    let [ours, git] = in_turns(21, |which, round| {
        // Each round gives both sessions one new commit to be rebased onto.
        if round == rounds_begun {
            rounds_begun += 1;
            bench.write(&source_path(FILES - 1), source(FILES + round));
            bench.run("git commit -qam Upstream");
        }
        bench.settle();
        let seconds = bench.time(commands[which]);

        let behind_and_ahead = format!("git rev-list --left-right --count main...pcc/s{which}");
        assert_eq!(bench.output(&behind_and_ahead), format!("0\t{COMMITS_PER_SESSION}\n"));
        assert_has_work_of(&bench, &format!("../repo.pcc/s{which}"), which..which + 1);
        seconds
    });
    table.add_ratio("`rebase` of one session", "`git rebase`", ours, git);
}

/// Lands this many sessions in a new repository, checks the result, and returns the time of the landing alone.
fn time_landing(tool: Tool, count: usize) -> f64 {
    let bench = Bench::of_files(FILES, source);
    for number in 0..count {
        add_session(&bench, tool, number);
    }
    bench.refresh_indexes(count);
    bench.settle();

    let seconds = match tool {
        Tool::GitPcc => bench.time("git pcc land --all --no-check"),
        Tool::Git => {
            let script = format!(
                "for n in $(seq 0 {}); do git -C ../repo.pcc/s$n rebase -q main; git merge -q --ff-only pcc/s$n; done",
                count - 1
            );
            timed(bench.command("sh -ec").arg(script)).0
        }
    };
    bench.settle();

    let commits = bench.output("git rev-list --first-parent --count main");
    assert_eq!(commits, format!("{}\n", 1 + count * COMMITS_PER_SESSION));
    assert_has_work_of(&bench, ".", 0..count);
    seconds
}

/// Adds a worktree whose commits each change one file that no other session changes.
fn add_session(bench: &Bench, tool: Tool, number: usize) {
    let worktree = format!("../repo.pcc/s{number}");
    match tool {
        Tool::GitPcc => bench.run(&format!("git pcc new s{number}")),
        Tool::Git => bench.run(&format!("git worktree add -q -b pcc/s{number} {worktree}")),
    }
    for file in files_of_session(number) {
        bench.write(&format!("{worktree}/{}", source_path(file)), edited_source(file));
        bench.run(&format!("git -C {worktree} commit -qam Work"));
    }
}

/// Asserts that a checkout has the edits of these sessions, and that they are committed.
fn assert_has_work_of(bench: &Bench, checkout: &str, sessions: std::ops::Range<usize>) {
    for file in sessions.flat_map(files_of_session) {
        let path = bench.repo.join(checkout).join(source_path(file));
        assert!(std::fs::read(&path).unwrap() == edited_source(file), "{}", path.display());
    }
    assert_eq!(bench.output(&format!("git -C {checkout} status --porcelain")), "");
}

fn files_of_session(number: usize) -> std::ops::Range<usize> {
    number * COMMITS_PER_SESSION..(number + 1) * COMMITS_PER_SESSION
}

fn edited_source(file: usize) -> Vec<u8> {
    [source(file), format!("pub fn added_{file}() {{}}\n").into_bytes()].concat()
}
