//! Which merges land: safe ones do, while likely ones, lock files and git's faulty clean merges do not.

use super::{first_session, land, outcomes, scripted_world, work};
use crate::support::{World, rows};

/// The sessions edit neighbouring statements, of which one now reads the other's variable.
fn with_a_likely_merge(world: World) -> World {
    world.commit("total.py", "def total(price):\n    amount = price\n    fee = 5\n");
    work(&world, "first", "sed -i 's/= price/= price * 100/' total.py");
    work(&world, "second", "sed -i 's/= 5/= amount + 5/' total.py");
    world
}

/// The sessions each add a function at the end of one file.
fn with_a_safe_merge(world: World) -> World {
    world.commit("shop.py", "def price():\n    return 1\n");
    for name in ["first", "second"] {
        work(&world, name, &format!("printf '\\n\\ndef {name}():\\n    return 2\\n' >> shop.py"));
    }
    world
}

fn conflicts_of_the_second(world: &World, options: &[&str]) -> Vec<String> {
    let session = first_session(&land(world, &[&["second"], options].concat()).exits(1));
    rows(&session["conflicts"], &["path", "kind"])
}

fn forecast_conflicts(world: &World) -> Vec<String> {
    rows(&world.pcc(&["forecast", "--json"]).exits(1).json()["conflicts"], &["path", "kind"])
}

#[test]
fn a_likely_merge_lands_by_no_method_and_with_no_check() {
    let world = with_a_likely_merge(or_leave_out!(scripted_world()));
    world.pcc(&["install"]).exits(0);
    world.pcc(&["land", "first"]).exits(0);
    for option in ["--dry-run", "--squash", "--merge", "--no-check", "--check=true"] {
        assert_eq!(
            conflicts_of_the_second(&world, &[option]),
            ["total.py concurrent_edit"],
            "{option}"
        );
    }
    world.pcc(&["rebase", "second"]).exits(1);
}

#[test]
fn conflicts_offers_a_likely_merge_and_takes_it_only_when_asked() {
    let world = with_a_likely_merge(World::new());
    world.shell(&world.repo, "git merge -q pcc/first; ! git merge -q pcc/second >/dev/null");
    let report = world.pcc(&["conflicts", "--json"]).exits(1).json();
    let first = &report["files"][0]["hunks"][0]["suggestions"][0];
    assert_eq!([&first["tier"], &first["strategy"]], ["likely", "related_edits"]);
    world.pcc(&["conflicts", "--apply"]).exits(1).says("likely");
    world.pcc(&["conflicts", "--apply", "--likely"]).exits(0);
    assert_eq!(
        world.read("total.py"),
        "def total(price):\n    amount = price * 100\n    fee = amount + 5\n"
    );
}

#[test]
fn conflicts_offers_both_orders_of_two_additions() {
    let world = World::new();
    world.commit("app.js", "app.use(cors);\n");
    work(&world, "first", "echo 'app.use(auth);' >> app.js");
    work(&world, "second", "echo 'app.use(limit);' >> app.js");
    world.shell(&world.repo, "git merge -q pcc/first; ! git merge -q pcc/second >/dev/null");
    let report = world.pcc(&["conflicts", "--json"]).exits(1).json();
    assert_eq!(
        rows(&report["files"][0]["hunks"][0]["suggestions"], &["tier", "text"])[..2],
        [r"likely app.use(auth);\napp.use(limit);\n", r"likely app.use(limit);\napp.use(auth);\n"]
    );
}

#[test]
fn the_structural_merge_can_be_turned_off_for_a_path_or_altogether() {
    for is_installed in [false, true] {
        for switch in [
            "echo 'shop.py merge=text' > .gitattributes; git add .; git commit -qm Off",
            "git pcc config set merge.structural false",
        ] {
            let world = with_a_safe_merge(World::new());
            if is_installed {
                world.pcc(&["install"]).exits(0);
            }
            world.pcc(&["forecast"]).exits(0);
            world.shell(&world.repo, switch);
            assert_eq!(forecast_conflicts(&world), ["shop.py content"], "{switch}");
            world.pcc(&["land", "first"]).exits(0);
            assert_eq!(conflicts_of_the_second(&world, &[]), ["shop.py content"], "{switch}");
            world.shell(&world.repo, "! git merge -q pcc/second >/dev/null 2>&1");
            world.pcc(&["conflicts", "--apply", "--likely"]).exits(1).says("turned off");
        }
    }
}

#[test]
fn turning_it_off_for_one_path_leaves_it_on_for_others() {
    let world = with_a_safe_merge(World::new());
    world.commit("other.py", "");
    world.commit(".gitattributes", "other.py merge=text\n");
    world.pcc(&["install"]).exits(0);
    world.shell(
        &world.repo,
        "git merge -q --no-edit pcc/first 2>&1; git merge -q --no-edit pcc/second 2>&1",
    );
}

/// A file, its text, what the two sessions do to it, and the kind of the fault in git's clean merge.
const FAULTS: [(&str, &str, &str, &str, &str); 5] = [
    (
        "text.py",
        "def words():\n    return 1\n",
        r"1i def slug():\n    return 2\n\n",
        r"$a \\n\ndef slug():\n    return 3",
        "doubled",
    ),
    (
        "Cargo.toml",
        "[dependencies]\na = \"1\"\nb = \"1\"\n",
        "1a regex = \"1\"",
        "$a regex = \"2\"",
        "doubled",
    ),
    (".env.example", "A=1\nB=2\n", "1i PORT=80", "$a PORT=81", "doubled"),
    ("requirements.txt", "a==1\nb==1\n", "1i PyYAML==6", "$a pyyaml==5", "doubled"),
    (
        "CHANGELOG.md",
        "## Unreleased\n\n- One.\n- Two.\n\n## 1.0.0\n\n- Old.\n",
        r"1a \\n## 1.1.0",
        "4a - Three.",
        "slid_entry",
    ),
];

#[test]
fn a_fault_in_a_merge_that_git_does_cleanly_stops_the_landing() {
    for (file, text, first, second, kind) in FAULTS {
        let world = World::new();
        world.commit(file, text);
        work(&world, "first", &format!("sed -i '{first}' {file}"));
        work(&world, "second", &format!("sed -i '{second}' {file}"));
        world.pcc(&["install"]).exits(0);
        let wanted = [format!("{file} {kind}")];
        assert_eq!(forecast_conflicts(&world), wanted);
        // The second landing shows that the rebase after the first has not hidden the fault.
        world.pcc(&["land", "first"]).exits(0);
        for option in ["--dry-run", "--no-check", "--squash"] {
            assert_eq!(conflicts_of_the_second(&world, &[option]), wanted, "{option}");
        }
        world.pcc(&["rebase", "second"]).exits(1).says("git's merge of");
        assert_eq!(conflicts_of_the_second(&world, &[]), wanted);
        // The driver keeps git's bytes.
        let merge = "merge-tree --write-tree main pcc/second";
        let by_git = format!("git -c merge.pcc.driver='git merge-file %A %O %B' {merge}");
        assert_eq!(
            world.shell(&world.repo, &format!("git {merge}")),
            world.shell(&world.repo, &by_git)
        );
    }
}

#[test]
fn a_definition_is_seen_twice_in_a_file_that_one_side_renamed() {
    let world = World::new();
    let text: String = (0..20).map(|number| format!("def old{number}():\n    pass\n")).collect();
    world.commit("m.py", &text);
    work(&world, "first", "sed -i '1i def h(): pass' m.py; git mv m.py n.py");
    work(&world, "second", "echo 'def h(): return 1' >> m.py");
    assert_eq!(forecast_conflicts(&world), ["n.py doubled"]);
    world.pcc(&["land", "first"]).exits(0);
    assert_eq!(conflicts_of_the_second(&world, &["--no-check"]), ["n.py doubled"]);
}

#[test]
fn what_may_stand_twice_is_no_fault() {
    let world = World::new();
    world.commit("a.rs", "struct A;\n\nfn main() {}\n");
    world.commit("b.py", "import os\n\nx = 1\n");
    world.commit("CHANGELOG.md", "## Unreleased\n\n- One.\n- Two.\n\n## 1.0.0\n\n- Old.\n");
    work(
        &world,
        "first",
        "sed -i '1i impl A { fn f() {} }' a.rs; sed -i '1i import re' b.py; sed -i '2a - Zero.' *.md",
    );
    work(
        &world,
        "second",
        "sed -i '$a impl A { fn g() {} }' a.rs; sed -i '$a import re' b.py; sed -i '$a - Older.' *.md",
    );
    assert_eq!(outcomes(&land(&world, &["--all"]).exits(0)), ["first landed", "second landed"]);
}

#[test]
fn a_lock_file_is_reported_as_one_to_regenerate() {
    let world = World::new();
    world.commit("package-lock.json", "{\n  \"a\": 1\n}\n");
    for name in ["first", "second"] {
        work(&world, name, &format!("sed -i '1a \"{name}\": 1,' package-lock.json"));
    }
    assert_eq!(forecast_conflicts(&world), ["package-lock.json lock_file"]);
    world.pcc(&["land", "--all"]).exits(1).says("to regenerate, with `npm install");
}

/// Each kind of shared file, with its text and a command that adds a line with `NAME` in it.
const SHARED_FILES: [(&str, &str, &str); 14] = [
    ("requirements.txt", "flask==3\n", "$a NAME==1"),
    (".gitignore", "dist/\n", "$a NAME/"),
    ("go.mod", "module a\n\nrequire (\n\tb.io/c v1.0.0\n)\n", r"4a \\tb.io/NAME v1.0.0"),
    ("go.sum", "b.io/c v1.0.0 h1:A=\n", "$a b.io/NAME v1.0.0 h1:B="),
    (".env.example", "A=1\n", "$a NAME=1"),
    ("app.properties", "a=1\n", "$a NAME=1"),
    ("CHANGELOG.md", "## Unreleased\n\n## 1.0.0\n\n- Old.\n", r"2a - Add NAME.\n"),
    ("CHANGES.rst", "Unreleased\n----------\n\n- Old.\n", "$a - Add NAME."),
    ("rows.jsonl", "{\"id\": 0}\n", "$a {\"id\": \"NAME\"}"),
    ("Makefile", "all:\n\ttrue\n", r"$a \\nNAME:\n\ttrue"),
    ("Dockerfile", "FROM a\nCMD b\n", "1a ENV NAME=1"),
    ("schema.graphql", "type Query {\n  a: Int\n}\n", r"2a \  NAME: Int"),
    (
        "a.csproj",
        "<Project>\n<ItemGroup>\n<P Include=\"a\" />\n</ItemGroup>\n</Project>\n",
        "3a <P Include=\"NAME\" />",
    ),
    ("build.gradle", "dependencies {\n  api 'a:b:1'\n}\n", r#"2a \  api "a:NAME:1""#),
];

#[test]
fn five_sessions_that_each_add_a_line_to_every_kind_of_shared_file_all_land() {
    let names = ["one", "two", "three", "four", "five"];
    let world = World::new();
    for (file, text, _) in SHARED_FILES {
        world.commit(file, text);
    }
    for name in names {
        let edits = SHARED_FILES
            .map(|(file, _, edit)| format!("sed -i '{}' {file}", edit.replace("NAME", name)));
        work(&world, name, &edits.join("; "));
    }
    land(&world, &["--all"]).exits(0);
    for (file, text, _) in SHARED_FILES {
        let merged = world.read(file);
        assert!(names.iter().all(|name| merged.matches(name).count() == 1), "{merged}");
        assert!(
            text.lines().all(|line| merged.lines().any(|merged_line| merged_line == line)),
            "{merged}"
        );
    }
}
