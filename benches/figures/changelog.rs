//! Measures a forecast with no cache, of many sessions that have each added an entry to one changelog. Git finds a
//! conflict in every pair of them, and the structural merge resolves it.

use std::time::Instant;

use serde_json::Value;

use crate::measure::in_turns;
use crate::repository::{Bench, FILES, scaled_sessions, source, source_path};
use crate::table::Table;

/// About how many pairs the peer merges. Its time for all pairs is extrapolated from these.
const SAMPLE_SIZE: usize = 200;

pub fn cold_forecast(table: &mut Table) {
    let count = scaled_sessions(200);
    let bench = sessions_sharing_a_changelog(count);
    let mut pairs = Vec::new();
    for one in 0..count {
        pairs.extend((one + 1..count).map(|other| [one, other]));
    }

    let [ours, git] = in_turns(3, |which, _| match which {
        0 => run_cold_forecast(&bench, pairs.len(), "error").seconds,
        _ => estimate_merge_tree_loop(&bench, &pairs),
    });
    let peer = "`git merge-tree` on each pair, from a sample";
    table.add_ratio(
        &format!("a cold `forecast` of {count} sessions that share a changelog"),
        peer,
        ours,
        git,
    );

    let programs = run_cold_forecast(&bench, pairs.len(), "debug").programs;
    assert!(programs > 0, "the debug log names no program");
    let figure = format!("{programs}, {:.3}×", programs as f64 / pairs.len() as f64);
    table.add("the programs that it starts", "one for each pair", figure);
}

fn sessions_sharing_a_changelog(count: usize) -> Bench {
    let bench = Bench::of_files(FILES, source);
    bench.write("CHANGELOG.md", changelog(""));
    bench.run("git add CHANGELOG.md");
    bench.run("git commit -qm Changelog");

    for number in 0..count {
        let worktree = format!("../repo.pcc/s{number}");
        bench.run(&format!("git pcc new s{number}"));
        bench.write(
            &format!("{worktree}/CHANGELOG.md"),
            changelog(&format!("- Add feature {number}.\n")),
        );
        let edited =
            [source(number), format!("pub fn feature_{number}() {{}}\n").into_bytes()].concat();
        bench.write(&format!("{worktree}/{}", source_path(number)), edited);
        bench.run(&format!("git -C {worktree} commit -qam Work"));
    }
    bench.refresh_indexes(count);
    bench
}

/// Returns a changelog with five past releases of five entries each, and this text among the unreleased entries.
fn changelog(new_entry: &str) -> String {
    let mut text = format!("# Changelog\n\n## Unreleased\n\n- Add the first feature.\n{new_entry}");
    for release in (1..=5).rev() {
        text.push_str(&format!("\n## 1.{release}.0\n\n"));
        for entry in 0..5 {
            text.push_str(&format!("- Fix bug {release}{entry}.\n"));
        }
    }
    text
}

struct Cost {
    seconds: f64,
    /// How many programs were started, which is only known at the log level `debug`.
    programs: usize,
}

/// Deletes the caches, runs a forecast, and checks that each pair has one conflict that resolves by itself.
fn run_cold_forecast(bench: &Bench, pairs: usize, log_level: &str) -> Cost {
    bench.settle();
    bench.delete_caches();
    let began = Instant::now();
    let output =
        bench.command("git pcc forecast --json").env("PCC_LOG", log_level).output().unwrap();
    let seconds = began.elapsed().as_secs_f64();

    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let lengths =
        ["resolvable", "conflicts", "breaks"].map(|list| report[list].as_array().unwrap().len());
    assert_eq!(lengths, [pairs, 0, 0]);
    Cost { seconds, programs: log.lines().filter(|line| line.contains(" spawn ")).count() }
}

fn estimate_merge_tree_loop(bench: &Bench, pairs: &[[usize; 2]]) -> f64 {
    let sample: Vec<_> = pairs.iter().step_by(pairs.len().div_ceil(SAMPLE_SIZE)).collect();
    let began = Instant::now();
    for [one, other] in &sample {
        let merge =
            bench.command(&format!("git merge-tree --write-tree pcc/s{one} pcc/s{other}")).output();
        assert_eq!(merge.unwrap().status.code(), Some(1), "s{one} and s{other} do not conflict");
    }
    began.elapsed().as_secs_f64() * pairs.len() as f64 / sample.len() as f64
}
