//! Compares the line merge with the installed `git merge-file`, on seeded random edits of repetitive code.

use std::process::Command;

use fastrand::Rng;

use super::*;

const FREQUENT_LINES: [&str; 8] = ["", "", "}", "}", "    }", "{", "    return x;", "// --"];

fn markers(style: ConflictStyle, size: usize) -> Markers {
    Markers { style, size, labels: ["the base", "HEAD", ""].map(String::from) }
}

fn merge_with_git(texts: [&[u8]; 3], options: &[&str]) -> LineMerge {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in ["base", "ours", "theirs"].into_iter().zip(texts) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let output = Command::new("git")
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .current_dir(folder.path())
        .args(["merge-file", "--stdout", "-L", "HEAD", "-L", "the base", "-L", ""])
        .args(options)
        .args(["ours", "base", "theirs"])
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => LineMerge::Clean(output.stdout),
        Some(1..=127) => LineMerge::Conflicted(output.stdout),
        _ if errors.contains("binary") => LineMerge::Binary,
        _ => panic!("git merge-file failed: {errors}"),
    }
}

/// Checks every style, and returns the result in the default one.
fn assert_same_as_git(texts: [&[u8]; 3], size: usize, case: &str) -> LineMerge {
    let size_option = format!("--marker-size={size}");
    let styles = [
        (ConflictStyle::Merge, "--no-diff3"),
        (ConflictStyle::Diff3, "--diff3"),
        (ConflictStyle::ZealousDiff3, "--zdiff3"),
    ];
    let [by_default, ..] = styles.map(|(style, option)| {
        let merged = line_merge(texts, &markers(style, size));
        assert!(merged == merge_with_git(texts, &[option, &size_option]), "{case}, {option}");
        merged
    });
    let preferring_ours =
        line_merge_preferring_ours(texts).map_or(LineMerge::Binary, LineMerge::Clean);
    assert!(preferring_ours == merge_with_git(texts, &["--ours"]), "{case}, --ours");
    by_default
}

fn random_lines(random: &mut Rng, count: usize) -> Vec<String> {
    let frequent_share = random.f64();
    let mut line = || {
        if random.f64() < frequent_share {
            random.choice(FREQUENT_LINES).unwrap().to_owned()
        } else {
            let variety = random.choice([5, 50, 100_000]).unwrap();
            format!("    call_{}();", random.usize(..variety))
        }
    };
    (0..count).map(|_| line()).collect()
}

/// Deletes, inserts, replaces or copies up to `max_len` lines, `edits` times.
fn edited(random: &mut Rng, lines: &[String], edits: usize, max_len: usize) -> Vec<String> {
    let mut lines = lines.to_vec();
    for _ in 0..edits {
        let [target, source] = [(); 2].map(|()| {
            let start = random.usize(..=lines.len());
            start..lines.len().min(start + random.usize(..=max_len))
        });
        let count = random.usize(..=max_len);
        let replacement =
            if random.bool() { random_lines(random, count) } else { lines[source].to_vec() };
        lines.splice(target, replacement);
    }
    lines
}

#[test]
fn random_edits_merge_as_in_git() {
    let mut clean_merges = 0;
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (line_count, max_len) = random.choice([(3, 1), (15, 3), (60, 4), (300, 30)]).unwrap();
        let base = random_lines(random, line_count);
        let shared_edits = random.usize(..2);
        let shared = edited(random, &base, shared_edits, max_len);
        let [ours, theirs] = [(); 2].map(|()| edited(random, &shared, 2, max_len));

        let usual_ending = random.choice(["\n", "\n", "\r\n"]).unwrap();
        let texts = [base, ours, theirs].map(|lines| {
            let ending = if random.usize(..20) == 0 { "\n" } else { usual_ending };
            let final_ending = if random.usize(..8) == 0 { "" } else { ending };
            lines.join(ending) + final_ending
        });
        let size = random.choice([7, 7, 0, 1, 300]).unwrap();
        let texts = texts.each_ref().map(String::as_bytes);
        if let LineMerge::Clean(_) = assert_same_as_git(texts, size, &format!("seed {seed}")) {
            clean_merges += 1;
        }
    }
    assert!((30..270).contains(&clean_merges), "{clean_merges} of the merges were clean");
}

/// Git takes one shortcut after 256 edits from each end, and another only if the texts have 65,533 lines in all.
#[test]
fn large_rewrites_merge_as_in_git() {
    for line_count in [3000, 40_000] {
        let random = &mut Rng::with_seed(1);
        let base: Vec<String> =
            (0..line_count).map(|_| format!("line {}", random.usize(..300))).collect();
        let ours = edited(random, &base, 150, 20);
        let theirs = edited(random, &base, 60, 20);
        let texts = [base, ours, theirs].map(|lines| lines.join("\n"));
        let case = format!("{line_count} lines");
        assert_same_as_git(texts.each_ref().map(String::as_bytes), 7, &case);
    }
}

#[test]
fn a_zero_byte_makes_a_text_binary_only_in_its_first_8000_bytes() {
    for (position, is_binary) in [(0, true), (7999, true), (8000, false)] {
        let ours = "a".repeat(position) + "\0\n";
        let merged = assert_same_as_git([b"", ours.as_bytes(), b"b\n"], 7, "a zero byte");
        assert_eq!(merged == LineMerge::Binary, is_binary);
    }
}
