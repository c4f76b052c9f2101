//! Compares a part of the interface, as a set of one-line facts, with its file in `recorded/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub const HOW_TO_RECORD: &str =
    "run `PCC_RECORD=1 cargo test compatibility`, and commit the result";

/// Returns whether `PCC_RECORD` asks for additions to be recorded.
pub fn is_recording() -> bool {
    std::env::var_os("PCC_RECORD").is_some()
}

/// Returns the folder of the recorded facts.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/compatibility/recorded")
}

/// Fails the test unless the current facts are those in `recorded/NAME.txt`.
#[track_caller]
pub fn check(name: &str, current: &BTreeSet<String>) {
    if let Err(problem) = compare(&folder().join(format!("{name}.txt")), current, is_recording()) {
        panic!("{problem}");
    }
}

/// Returns whether `all` has the fact, or a longer one that says more of the same thing, as when a
/// field that was null gets a type.
fn holds_in(fact: &str, all: &BTreeSet<String>) -> bool {
    let start = format!("{fact} ");
    all.contains(fact)
        || all.range(start.clone()..).next().is_some_and(|other| other.starts_with(&start))
}

/// Fails if a recorded fact is gone, or if a new one is not recorded, since that could be removed again unnoticed.
fn compare(file: &Path, current: &BTreeSet<String>, recording: bool) -> Result<(), String> {
    let name = file.display();
    let text = match fs::read_to_string(file) {
        Err(_) if recording => String::new(),
        read => read.map_err(|error| format!("cannot read {name}: {error}; {HOW_TO_RECORD}"))?,
    };
    let recorded: BTreeSet<_> = text.lines().map(str::to_owned).collect();
    let lost = missing_from(current, &recorded);
    if !lost.is_empty() {
        return Err(format!(
            "This is a break: users rely on these, from {name}, and they were removed or changed:\n{lost}Keep them, beside anything new."
        ));
    }

    let added = missing_from(&recorded, current);
    if added.is_empty() {
        return Ok(());
    }
    if !recording {
        return Err(format!(
            "These are new, and not in {name}:\n{added}To record them, {HOW_TO_RECORD}."
        ));
    }
    let all: String = recorded.union(current).map(|fact| format!("{fact}\n")).collect();
    fs::write(file, all).unwrap();
    Ok(())
}

/// Lists the `facts` that `all` lacks, a line each.
fn missing_from(all: &BTreeSet<String>, facts: &BTreeSet<String>) -> String {
    facts.iter().filter(|fact| !holds_in(fact, all)).map(|fact| format!("  {fact}\n")).collect()
}

#[test]
fn a_loss_is_a_break_even_while_recording_and_an_addition_must_be_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("facts.txt");
    let with = |facts: &[&str], recording| {
        compare(&file, &facts.iter().map(|fact| fact.to_string()).collect(), recording)
    };
    assert!(with(&[".a", ".b text"], false).unwrap_err().starts_with("cannot read"));
    assert_eq!(with(&[".a", ".b text"], true), Ok(()));
    assert!(with(&[".a", ".b text", ".c"], false).unwrap_err().starts_with("These are new"));
    for changed in [[".a", ".b number"], [".ab", ".b text"], [".a", ".b"]] {
        assert!(with(&changed, true).unwrap_err().starts_with("This is a break"));
    }
    with(&[".a list", ".b text"], true).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), ".a\n.a list\n.b text\n");
}
