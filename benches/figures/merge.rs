//! Measures the structural merge. `corpus` needs mergiraf on PATH, and in `PCC_MERGE_CORPUS` what `extract.py` has written.

use serde_json::Value;

use crate::measure::{in_turns, timed, watch};
use crate::places::project_file;
use crate::repository::{Bench, source};
use crate::table::{Table, ratio};

/// Returns one version of a file that has five lines for each function.
/// In every tenth, each side changes one of two neighbouring lines.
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

pub fn long_files(table: &mut Table) {
    let bench = Bench::of_files(1, source);
    for lines in [500, 5_000, 50_000] {
        let merge = |which: usize| {
            for (side, name) in ["base.rs", "ours.rs", "theirs.rs"].iter().enumerate() {
                bench.write(name, version(lines, side));
            }
            let ours = "git-pcc merge-file base.rs ours.rs theirs.rs";
            bench.command([ours, "git merge-file --union ours.rs base.rs theirs.rs"][which])
        };
        let [ours, git] = in_turns(7, |which, _| timed(&mut merge(which)).0);
        let figure = format!("{}, {:.0} MB", ratio(ours, git), watch(&mut merge(0)).peak_mb);
        table.add(&format!("`merge-file`, {lines} lines"), "`git merge-file`", figure);
    }
}

pub fn corpus(table: &mut Table) {
    let corpus = std::env::var("PCC_MERGE_CORPUS").expect("set PCC_MERGE_CORPUS");
    let bench = Bench::of_files(1, source);
    let score = |driver: &str| {
        let mut command = bench.command("python3");
        command.arg(project_file("benches/merges/score.py"));
        command.args([&corpus, "--json", "--jobs=2", "--cmd", driver]);
        serde_json::from_str::<Value>(&timed(&mut command).1).unwrap()
    };
    let scores = [
        score("git-pcc merge-file %O %A %B --path %P --marker-size %L"),
        score("git-pcc merge-file %O %A %B --path %P --marker-size %L --likely"),
        score("mergiraf merge --git %O %A %B -s base -x ours -y theirs -p %P -l %L -t 9000"),
    ];
    for (name, score) in ["git-pcc", "git-pcc with `--likely`", "mergiraf"].iter().zip(&scores) {
        let pure = |field: &str| score["pure conflicts"]["total"][field].as_f64().unwrap();
        let matched = pure("exact") + pure("equivalent") + pure("reordered");
        let figure = format!(
            "match {:.1}%, precision {:.1}%, {:.0}% of lines left, {} clean merges broken",
            100.0 * matched / pure("cases"),
            100.0 * matched / (matched + pure("different")),
            100.0 * pure("lines left") / pure("git's lines"),
            score["clean merges"]["total"]["broken"],
        );
        table.add(&format!("the corpus, {name}"), "its authors", figure);
    }
    let [ours, _, peer] = scores.map(|score| score["cpu ms"]["total"].as_f64().unwrap() / 1000.0);
    table.add_ratio("the corpus, processor time", "mergiraf", ours, peer);
}
