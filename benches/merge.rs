//! Measures how `merge-file` grows with a file's size. `docs/benchmarks.md` has the method and the figures.

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod support;

use std::fs;

use support::{Bench, median, source};

/// Five lines for each function. In every tenth, each side changes one of two neighbouring lines.
fn version(lines: usize, side: usize) -> String {
    let function = |number: usize| {
        let [one, other] = [1, 2].map(|changer| {
            if side == changer && number.is_multiple_of(10) { 1_000_000 + number } else { number }
        });
        format!(
            "fn item_{number}() -> usize {{\n    let one = {one};\n    let other = {other};\n    one + other\n}}\n"
        )
    };
    (0..lines / 5).map(function).collect()
}

fn main() {
    let bench = Bench::new(1, source);
    for lines in [500, 5_000, 50_000] {
        let time = |line: &str| {
            for (side, name) in ["base.rs", "ours.rs", "theirs.rs"].iter().enumerate() {
                fs::write(bench.repo.join(name), version(lines, side)).unwrap();
            }
            bench.time(line) * 1000.0
        };
        let ours =
            median((0..7).map(|_| time("git-pcc merge-file base.rs ours.rs theirs.rs")).collect());
        let git = median(
            (0..7).map(|_| time("git merge-file --union ours.rs base.rs theirs.rs")).collect(),
        );
        // SAFETY: all zeros is a valid `rusage`, which the call only fills in.
        let peak = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
            usage.ru_maxrss / 1024
        };
        println!(
            "{lines} lines: merge-file {ours:.0} ms, {:.1}x git merge-file, at most {peak} MiB",
            ours / git
        );
    }
}
