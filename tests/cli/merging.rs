//! `merge-file`, by itself and as git's driver.
//!
//! A folder of `tests/merges` has the `base`, `ours` and `theirs`, and the file's `path` if its ending is not enough. With
//! `expected`, it must resolve safely to that. With `likely`, it must do so only with `--likely`. Otherwise it must conflict.

use std::fs;
use std::path::Path;

use crate::support::{Finished, World, assert_has};

fn merge(world: &World, path: &str, texts: [&[u8]; 3], options: &[&str]) -> (Finished, Vec<u8>) {
    for (name, text) in ["base", "ours", "theirs"].into_iter().zip(texts) {
        world.write(name, text);
    }
    let run =
        world.pcc(&[&["merge-file", "base", "ours", "theirs", "--path", path], options].concat());
    (run, fs::read(world.repo.join("ours")).unwrap())
}

fn sorted_words(text: &[u8]) -> Vec<&[u8]> {
    let mut words: Vec<_> = text.split(|byte| !byte.is_ascii_alphanumeric()).collect();
    words.sort();
    words
}

/// The ways in which people save a file.
const FORMS: [fn(&str) -> String; 3] = [
    str::to_owned,
    |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    |text| text.trim_end().to_owned(),
];

/// Merges one case with its files saved in one form, and returns what went wrong, if anything did.
fn run_case(world: &World, dir: &Path, form: fn(&str) -> String) -> Option<String> {
    let names =
        fs::read_dir(dir).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let ending =
        names.filter_map(|name| name.strip_prefix("base").map(str::to_owned)).next().unwrap();
    let usual_path = format!("file{}", ending.strip_suffix(".txt").unwrap());
    let path = fs::read_to_string(dir.join("path")).unwrap_or(usual_path);
    let read = |name| {
        Some(form(&fs::read_to_string(dir.join(format!("{name}{ending}"))).ok()?).into_bytes())
    };
    let [base, ours, theirs] = ["base", "ours", "theirs"].map(|name| read(name).unwrap());
    let mut runs = vec![("safe", read("expected"), vec!["--json"])];
    if runs[0].1.is_none() {
        runs.push(("likely", read("likely"), vec!["--json", "--likely"]));
    }
    for (tier, expected, options) in runs {
        let (run, result) = merge(world, path.trim(), [&base, &ours, &theirs], &options);
        let (swapped, other) = merge(world, path.trim(), [&base, &theirs, &ours], &options);
        let is_marked = |run: &Finished, text: &[u8]| {
            run.code == 1 && text.windows(8).any(|window| window == b"<<<<<<< ")
        };
        let is_right = match expected {
            Some(expected) => {
                run.json()["tier"] == tier
                    && result == expected
                    && swapped.code == 0
                    && sorted_words(&other) == sorted_words(&expected)
            }
            None => is_marked(&run, &result) && is_marked(&swapped, &other),
        };
        if !is_right {
            let [result, other] = [&result, &other].map(|text| String::from_utf8_lossy(text));
            return Some(format!(
                "{} as {tier}: {}{result}\nand swapped:\n{other}",
                dir.display(),
                run.stderr
            ));
        }
    }
    None
}

#[test]
fn every_case_gives_its_result_from_either_side_however_it_was_saved() {
    let world = World::empty();
    let mut wrong = Vec::new();
    for case in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/merges")).unwrap() {
        let dir = case.unwrap().path();
        wrong.extend(FORMS.iter().enumerate().find_map(|(number, form)| {
            Some(format!("In form {number}, {}", run_case(&world, &dir, *form)?))
        }));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const PARTLY: [&[u8]; 3] =
    [b"a = 1\nb = 1\nc = 1\n", b"a = 2\nb = 2\nc = 1\n", b"a = 1\nb = 3\nc = 3\n"];

#[test]
fn what_is_left_is_marked_narrowly_in_the_users_style() {
    let world = World::new();
    let marked = |options: &[&str]| {
        let (run, text) = merge(&world, "a.toml", PARTLY, options);
        run.exits(1).says("resolved part");
        String::from_utf8(text).unwrap()
    };
    assert_eq!(marked(&[]), "a = 2\n<<<<<<< ours\nb = 2\n=======\nb = 3\n>>>>>>> theirs\nc = 3\n");
    world.git(&["config", "merge.conflictStyle", "diff3"]);
    let options = ["--marker-size", "3", "--ours-label", "HEAD", "--theirs-label", "%Y"];
    assert_eq!(
        marked(&options),
        "a = 2\n<<< HEAD\nb = 2\n||| base\nb = 1\n===\nb = 3\n>>> theirs\nc = 3\n"
    );
}

#[test]
fn a_guess_is_made_only_when_asked_for() {
    let world = World::empty();
    let versions: [&[u8]; 3] = [b"v = \"1.9.0\"\n", b"v = \"1.9.1\"\n", b"v = \"1.10.0\"\n"];
    merge(&world, "a.toml", versions, &[]).0.exits(1);
    let (run, text) = merge(&world, "a.toml", versions, &["--min-confidence", "0"]);
    run.exits(0).says("higher version");
    assert_eq!(text, versions[2]);
    let calls: [&[u8]; 3] = [b"f(1, 2)\n", b"f(3, 2)\n", b"f(1, 4)\n"];
    for least in ["1", "0.5"] {
        merge(&world, "a.py", calls, &["--min-confidence", least]).0.exits(1);
    }
    merge(&world, "a.toml", versions, &["--min-confidence", "2"]).0.refuses("from 0 to 1");
}

#[test]
fn past_a_limit_gits_own_result_stands_and_binary_files_are_left_alone() {
    let world = World::empty();
    let nested = |depth: usize, inside: &str| {
        format!("{}{inside}{}\n", "[".repeat(depth), "]".repeat(depth))
    };
    let padded = |inside: &str| nested(1, inside) + &" \n".repeat(5 << 20);
    let insides = ["1, 2", "3, 2", "1, 4"];
    for (texts, why) in [
        (insides.map(|inside| nested(250, inside)), "nested more than 200"),
        // On a busy machine this one reaches the limit of time first.
        (insides.map(|inside| nested(5000, inside)), "git's conflicts are kept, because"),
        (insides.map(padded), "larger than 8 MiB"),
    ] {
        let (run, text) = merge(&world, "a.json", texts.each_ref().map(String::as_bytes), &[]);
        run.exits(1).says(why);
        assert!(text.starts_with(b"<<<<<<< ours\n"));
    }
    let (run, text) = merge(&world, "a.json", [b"\0a", b"\0b", b"\0c"], &[]);
    assert_eq!((run.says("binary").code, text), (1, b"\0b".to_vec()));
    world.pcc(&["merge-file", "none", "ours", "theirs"]).refuses("cannot read none");
}

#[test]
fn git_merges_through_the_installed_driver_and_without_it() {
    let world = World::new();
    world.commit(".gitattributes", "NEWS.md merge=union\n");
    world.commit("NEWS.md", "");
    world.commit("it's a.py", "a = 1\nb = 2\n");
    for (branch, text) in [("side", "a = 1\\nb = 4"), ("main", "a = 3\\nb = 2")] {
        let start = if branch == "side" { "-c side" } else { "main" };
        world.shell(&world.repo, &format!("git switch -q {start}; printf '{text}\\n' > \"it's a.py\"; echo {branch} > NEWS.md; git commit -qam Edit"));
    }
    world.pcc(&["install"]).exits(0).says("leaves out .md and NEWS.md files");
    assert_has(
        &world.shell(&world.repo, "git merge --no-edit side 2>&1"),
        "git-pcc: it's a.py: resolved its conflicts",
    );
    assert_eq!(
        world.shell(&world.repo, "cat it* NEWS.md; git reset -q --hard HEAD~"),
        "a = 3\nb = 4\nmain\nside"
    );

    let program = world.root.join("bin/git-pcc");
    fs::remove_file(&program).unwrap();
    for broken_driver in [None, Some("exit 1"), Some("kill -9 $$")] {
        if let Some(script) = broken_driver {
            world.write_script(&program, script);
        }
        let text = world
            .shell(&world.repo, "! git merge side >/dev/null 2>&1; cat it*; git merge --abort");
        assert_eq!(text, "<<<<<<< ours\na = 3\nb = 2\n=======\na = 1\nb = 4\n>>>>>>> theirs");
    }
}
