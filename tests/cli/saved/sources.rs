//! Tests the texts of a merge, and the files whose symbols are claimed, in each encoding.

use std::fs;

use super::all_forms;
use crate::support::{World, rows};

/// Returns the base, ours, theirs, and what they merge to.
fn versions() -> [String; 4] {
    [(1, 2), (3, 2), (1, 4), (3, 4)].map(|(paid, owed)| {
        format!("# Café\ndef pay(): return 'é', {paid}\ndef owe(): return {owed}\n")
    })
}

#[test]
fn a_merge_keeps_the_form_of_its_texts_or_says_that_they_are_utf16() {
    let world = World::empty();
    let [base, ours, theirs, merged] = versions().map(|text| all_forms(&text));
    for (at, (form, wanted)) in merged.iter().enumerate() {
        for path in ["a.py", "A.PY"] {
            for (name, side) in [("base", &base), ("ours", &ours), ("theirs", &theirs)] {
                world.write(name, &side[at].1);
            }
            let run = world.pcc(&["merge-file", "base", "ours", "theirs", "--path", path]);
            let result = fs::read(world.repo.join("ours")).unwrap();
            if form.starts_with("UTF-16") {
                let cause = if form.ends_with("without a BOM") { "binary" } else { "UTF-16" };
                assert!(run.code == 1 && run.stderr.contains(cause), "{form}: {}", run.stderr);
                assert_eq!(result, ours[at].1, "{form}");
            } else {
                assert_eq!((run.code, &result), (0, wanted), "{form} of {path}: {}", run.stderr);
            }
        }
    }
}

#[test]
fn utf16_merges_once_git_is_told_of_it_as_the_message_says() {
    let world = World::new();
    world.commit(".gitattributes", "a.py working-tree-encoding=UTF-16\n");
    world.pcc(&["install"]).exits(0);
    let [base, ours, theirs, merged] = versions();
    for (text, switch) in [(base, "main"), (theirs, "-c side"), (ours, "main")] {
        world.shell(&world.repo, &format!("git switch -q {switch}"));
        world.write(
            "a.py",
            all_forms(&text).into_iter().find(|form| form.0 == "UTF-16LE").unwrap().1,
        );
        world.shell(&world.repo, "git add a.py; git commit -qm Edit");
    }
    world.git(&["merge", "--no-edit", "side"]);
    assert_eq!(world.show("HEAD:a.py"), merged.replace('\n', "\r\n").trim_end());
}

#[test]
fn a_symbol_is_found_or_the_encoding_is_named() {
    let world = World::new();
    let [text, ..] = versions();
    for (form, bytes) in all_forms(&text) {
        world.write("a.py", bytes);
        let run = world.pcc(&["claim", "--json", "a.py::pay"]);
        if form.starts_with("UTF-16") {
            run.refuses("UTF-16");
        } else {
            assert_eq!(rows(&run.exits(0).json()["claims"], &["symbol"]), ["pay"], "{form}");
            world.pcc(&["release"]).exits(0);
        }
    }
}
