//! Tests `git pcc conflicts`: what it says of a merge that has stopped, what it writes, and how
//! that is undone.

use serde_json::{Value, json};

use crate::support::{Terminal, World, assert_has, tree};

/// Two hunks that resolve, around one that needs judgement.
pub const APP: [&str; 3] = [
    "import os\n\n\ndef first():\n    pass\n\n\nclass Store:\n    def open(self):\n        return 1\n\n\ndef last():\n    pass\n",
    "import os\nimport re\n\n\ndef first():\n    pass\n\n\nclass Store:\n    def open(self):\n        return 2\n\n\ndef last():\n    pass\n\n\ndef mine():\n    return 'a'\n",
    "import os\nimport sys\n\n\ndef first():\n    pass\n\n\nclass Store:\n    def open(self):\n        return 3\n\n\ndef last():\n    pass\n\n\ndef yours():\n    return 'b'\n",
];
const CALL: [&str; 3] = ["s = {1, 2}\n", "s = {3, 2}\n", "s = {1, 4}\n"];

fn merging(files: &[(&str, [&str; 3])]) -> World {
    let world = World::new();
    world.diverge(files);
    world.git_until_conflict("merge side");
    world
}

fn listed(world: &World) -> Value {
    world.pcc(&["conflicts", "--json"]).exits(1).json()
}

fn fields(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[track_caller]
pub fn id_of(world: &World, path: &str, strategy: &str) -> String {
    let report = world.pcc(&["conflicts", "--json", "--", path]).exits(1).json();
    let mut all = report["files"][0]["hunks"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|hunk| hunk["suggestions"].as_array().unwrap());
    all.find(|suggestion| suggestion["strategy"] == strategy)
        .unwrap_or_else(|| panic!("{report:#}"))["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Returns the files, the index with its stages, and the operation that git says is in progress.
fn state(world: &World) -> impl PartialEq + std::fmt::Debug + use<> {
    (
        tree(&world.repo, false),
        world.shell(&world.repo, "git ls-files -s; git status; git rev-parse HEAD main side"),
    )
}

#[test]
fn each_hunk_has_its_symbol_kind_deeds_and_ranked_suggestions_in_any_style() {
    for style in ["merge", "diff3", "zdiff3"] {
        let world = World::new();
        world.git(&["config", "merge.conflictStyle", style]);
        world.commit(".gitattributes", "app.py conflict-marker-size=4\n");
        world.diverge(&[("app.py", APP)]);
        world.git_until_conflict("merge side");
        let before = state(&world);
        let report = listed(&world);
        assert_eq!(
            [&report["operation"], &report["ours"]["branch"], &report["theirs"]["branch"]],
            ["merge", "main", "side"]
        );
        let hunks = &report["files"][0]["hunks"];
        assert_eq!(
            fields(hunks, "kind"),
            json!(["imports", "concurrent_edit", "both_added"]),
            "{style}"
        );
        assert_eq!(fields(hunks, "symbol"), json!([null, "Store::open", null]));
        assert_eq!(
            fields(hunks, "theirs_did"),
            json!(["added 1 line", "changed `Store::open`", "added `yours`"])
        );
        let best: Value = (0..3).map(|at| hunks[at]["suggestions"][0].clone()).collect();
        assert_eq!(fields(&best, "strategy"), json!(["imports", "take_ours", "both_added"]));
        assert_eq!(fields(&best, "automatic"), json!([true, false, true]));
        assert_eq!(
            [&best[0]["text"], &best[0]["diff"]],
            ["import re\nimport sys\n", " import re\n+import sys\n"]
        );
        let [right, of] = ["right", "of"].map(|name| best[0]["measured"][name].as_f64().unwrap());
        assert!((best[0]["confidence"].as_f64().unwrap() - right / of).abs() < 0.006);
        world
            .pcc(&["conflicts"])
            .exits(1)
            .says("app.py:2  imports")
            .says("theirs (side) added `yours`");
        world.pcc(&["conflicts", "--apply", "--dry-run"]).exits(1).says("Would resolve app.py:2");
        assert_eq!(state(&world), before);
    }
}

#[test]
fn the_sides_are_named_in_every_kind_of_stop() {
    for (command, operation, ours, theirs, subject) in [
        ("rebase main side", "rebase", "main", "side", "Change side"),
        ("rebase --apply main side", "rebase", "main", "side", "Change side"),
        ("cherry-pick side", "cherry_pick", "main", "side", "Change side"),
        ("merge --squash side", "squash", "main", "side", "Change side"),
        (
            "switch -q -d main~ && git checkout side a.py && git stash -q -m kept && git switch -q main && git stash pop",
            "stash",
            "main",
            "stash",
            "On (no branch): kept",
        ),
    ] {
        let world = World::new();
        world.diverge(&[("a.py", CALL)]);
        world.git_until_conflict(command);
        let report = listed(&world);
        assert_eq!(
            [
                &report["operation"],
                &report["ours"]["branch"],
                &report["theirs"]["branch"],
                &report["theirs"]["subject"]
            ],
            [operation, ours, theirs, subject]
        );
        assert_eq!(report["ours"]["commit"], world.git(&["rev-parse", "main"]));
        let before = state(&world);
        world.pcc(&["conflicts", "--continue"]).exits(0);
        assert_eq!(
            (world.show(":a.py"), world.git(&["ls-files", "-u"])),
            ("s = {3, 4}".into(), String::new())
        );
        world.git(&["gc", "-q", "--prune=now"]);
        world.pcc(&["undo"]).exits(0);
        assert_eq!(state(&world), before, "{command}");
    }
    World::new().pcc(&["conflicts"]).exits(0);
}

#[test]
fn apply_keeps_the_users_edits_and_undo_takes_back_only_its_own() {
    let world = merging(&[("app.py", APP), ("a.py", CALL), ("b.txt", ["1\n", "2\n", "3\n"])]);
    let edited = world
        .read("app.py")
        .replace("def first():\n    pass", "def first():\n    edited()")
        .replace("import sys", "import sys as s");
    world.write("app.py", &edited);
    let report = world.pcc(&["conflicts", "--apply", "--json"]).exits(1).json();
    assert_eq!(
        (&report["staged"], fields(&report["files"], "path")),
        (&json!(["a.py"]), json!(["app.py", "b.txt"]))
    );
    let text = world.read("app.py");
    for part in [
        "import re\nimport sys as s\n\n",
        "edited()",
        "return 'a'\n\n\ndef yours",
        "<<<<<<< HEAD\n        return 2\n",
    ] {
        assert_has(&text, part);
    }

    world.shell(&world.repo, "echo by hand > b.txt; git add b.txt");
    world.pcc(&["undo"]).exits(0);
    assert_eq!((world.read("app.py"), world.show(":b.txt")), (edited, "by hand".into()));
    assert_eq!(world.git(&["diff", "--name-only", "--diff-filter=U"]), "a.py\napp.py");
    world.pcc(&["undo", "2"]).exits(0);
    assert_eq!((world.read("app.py"), world.show(":a.py")), (text, "s = {3, 4}".into()));

    let id = id_of(&world, "app.py", "take_theirs");
    world.pcc(&["conflicts", &id]).refuses("add --apply");
    world.pcc(&["conflicts", "--apply", &id]).exits(0).says("Staged app.py");
    assert_has(&world.show(":app.py"), "        return 3\n");
    world.pcc(&["conflicts", "--apply", &id]).refuses("has that id");
}

#[test]
fn choices_of_policy_are_never_automatic() {
    let version = ["v = \"1.9.0\"\n", "v = \"1.9.1\"\n", "v = \"1.10.0\"\n"];
    let world = merging(&[
        ("a.toml", version),
        ("Cargo.lock", version),
        ("gone.py", ["a = 1\n", "a = 2\n", ""]),
    ]);
    let before = state(&world);
    for options in [&[][..], &["--min-confidence", "0.5"]] {
        assert_eq!(
            world.pcc(&[&["conflicts", "--apply", "--json"], options].concat()).exits(1).json()["applied"],
            json!([])
        );
    }
    assert_eq!((state(&world) == before, world.operations().len()), (true, 0));
    world
        .pcc(&["conflicts", "--apply", "--min-confidence", "0"])
        .exits(1)
        .says("run `cargo update --workspace`");
    assert_eq!(
        [world.read("a.toml"), world.read("Cargo.lock"), world.show(":gone.py")],
        [version[2], version[1], "a = 2"]
    );
    world.pcc(&["conflicts", "--apply"]).exits(1).says("none of their change");
    world.write("Cargo.lock", "regenerated\n");
    world.pcc(&["conflicts", "--continue"]).exits(0).says("Git has finished");
    assert_eq!(world.show("HEAD:Cargo.lock"), "regenerated");
}

#[test]
fn conflicts_over_whole_files_are_explained_settled_and_taken_back() {
    let long = |name: &str| format!("{name}\n").repeat(20);
    let moved = long("moved");
    let dropped = long("dropped");
    let world = World::new();
    world.diverge(&[
        ("added.py", ["", "a = 1\n", "b = 2\n"]),
        ("binary", ["\0a", "\0b", "\0c"]),
        ("deleted.txt", ["1\n", "", "2\n"]),
        ("old", [&moved, "", ""]),
        ("our name", ["", &moved, ""]),
        ("their name", ["", "", &moved]),
        ("was", [&dropped, "", ""]),
        ("will be", ["", &dropped, ""]),
    ]);
    world.shell(&world.repo, "git switch -q side; mkdir place; echo 1 > place/in; ln -s b link; git add .; git commit -qm More");
    world.shell(
        &world.repo,
        "git switch -q main; echo 2 > place; ln -s a link; git add .; git commit -qm More",
    );
    world.git_until_conflict("merge side");
    let before = state(&world);
    let report = listed(&world);
    assert_eq!(
        fields(&report["files"], "kind"),
        json!([
            "add_add",
            "binary",
            "modify_delete",
            "symlink",
            "rename",
            "file_directory",
            "rename_delete"
        ])
    );
    world.pcc(&["conflicts", "our name"]).says("theirs (side) renamed it to their name");
    let ids = ["binary", "deleted.txt", "link", "old", "place~HEAD", "will be"]
        .map(|path| id_of(&world, path, "take_theirs"));
    world
        .pcc(
            &[
                &["conflicts", "--apply", &id_of(&world, "added.py", "both_added")],
                &ids.each_ref().map(String::as_str)[..],
            ]
            .concat(),
        )
        .exits(0);
    assert_eq!(
        world.git(&["ls-files"]),
        "README.md\nadded.py\nbinary\ndeleted.txt\nlink\nplace/in\ntheir name"
    );
    assert_eq!(
        world.shell(
            &world.repo,
            "git diff --quiet; git ls-files -o; readlink link; tr -d '\\0' < binary; cat added.py"
        ),
        "b\nca = 1\nb = 2"
    );
    world.pcc(&["undo"]).exits(0);
    assert_eq!(state(&world), before);
}

#[test]
fn a_file_that_is_not_really_resolved_is_not_staged() {
    let world = merging(&[("a.py", CALL)]);
    for (text, why) in [
        ("<<<<<<< HEAD\ns = {3, 4}\n", "do not pair up"),
        (CALL[1], "none of their change"),
        ("f(3, 4\n", "would not parse"),
    ] {
        world.write("a.py", text);
        world.pcc(&["conflicts", "--continue"]).exits(1).says(why);
    }
    world.shell(&world.repo, "git checkout --merge a.py");
    world.write("a.py", world.read("a.py") + "def (\n");
    world.pcc(&["conflicts", "--apply"]).exits(1).says("a.py is not staged");
    world.write("a.py", "s = {5, 6}\n");
    world.pcc(&["conflicts", "--apply"]).exits(0).says("as edited");
}

#[test]
fn a_change_that_git_merged_cleanly_still_counts_against_a_hunk() {
    let text = |top: &str, end: &str| format!("{top}\n\na = 1\nb = 2\nc = 3\nd = 4\n\n{end}");
    let world = merging(&[(
        "a.py",
        [&text("import json", ""), &text("", "x = 1\n"), &text("import json", "y = json.loads\n")],
    )]);
    world.pcc(&["conflicts", "--apply"]).exits(1).says("`json`");
}

#[test]
fn files_keep_the_way_that_they_were_saved() {
    for (setting, form) in [("false", "\u{feff}X\r\n"), ("true", "X\n"), ("false", "X")] {
        let world = World::new();
        world.git(&["config", "core.autocrlf", setting]);
        world.diverge(&[(
            "-é x.py",
            CALL.map(|call| form.replace('X', call.trim())).each_ref().map(String::as_str),
        )]);
        world.git_until_conflict("merge side");
        std::fs::create_dir(world.repo.join("sub")).unwrap();
        world.pcc_in(&world.repo.join("sub"), &["conflicts", "--apply", "../-é x.py"]).exits(0);
        let staged =
            crate::support::Finished::of(world.command("git").args(["show", ":-é x.py"])).stdout;
        assert_eq!(staged, form.replace('X', "s = {3, 4}"));
    }
}

#[test]
fn continue_goes_through_a_rebase_until_it_needs_the_user() {
    for has_the_driver in [false, true] {
        let world = World::new();
        world.diverge(&[
            ("a.py", CALL),
            ("b.py", [CALL[0], CALL[1], CALL[0]]),
            ("app.py", [APP[0], APP[1], APP[0]]),
            ("c.txt", ["1\n", "2\n", "3\n"]),
        ]);
        world.git(&["switch", "-q", "side"]);
        for (path, text) in [("b.py", CALL[2]), ("app.py", APP[2]), ("last", "")] {
            world.commit(path, text);
        }
        if has_the_driver {
            world.pcc(&["install"]).exits(0);
        }
        world.write_script(".git/hooks/post-rewrite", "echo ran >> \"$HOME/hook\"");
        world.write("README.md", "dirty\n");
        world.git_until_conflict("rebase --autostash main");
        let before = state(&world);
        let report = world
            .pcc(&["conflicts", "--continue", "--json", &id_of(&world, "c.txt", "keep_both")])
            .exits(1)
            .json();
        assert_eq!(
            [&report["theirs"]["subject"], &report["files"][0]["hunks"][0]["symbol"]],
            ["Write app.py", "Store::open"]
        );
        world.pcc(&["conflicts", "--continue", &id_of(&world, "app.py", "take_ours")]).exits(0);
        let end = world.shell(
            &world.repo,
            "git log --format=%s main..; git status -sb; cat a.py b.py c.txt ~/hook",
        );
        assert_eq!(
            end,
            "Write last\nWrite app.py\nWrite b.py\nChange side\n## side\n M README.md\ns = {3, 4}\ns = {3, 4}\n2\n3\nran"
        );

        world.collect_garbage();
        world.pcc(&["undo", "1"]).exits(0);
        assert_eq!(state(&world), before);
        world.git(&["rebase", "--abort"]);
        assert_eq!(world.read("README.md"), "dirty\n");
    }
}

#[test]
fn continue_stops_where_the_user_planned_to_and_says_when_git_refuses() {
    let world = World::new();
    world.diverge(&[("a.py", CALL)]);
    world.shell(&world.repo, "git switch -q side; echo 1 > more; git add .; git commit -qm More");
    world.git_until_conflict("-c sequence.editor='sed -i 2s/pick/edit/' rebase -i main");
    world.pcc(&["conflicts", "--continue"]).exits(0).says("without a conflict");
    assert_has(&world.git(&["status"]), "editing a commit");

    let world = merging(&[("a.py", CALL)]);
    world.write_script(".git/hooks/pre-commit", "echo not today; exit 1");
    world.pcc(&["conflicts", "--continue"]).exits(1).says("not today");
}

#[test]
fn the_chooser_asks_about_each_hunk_that_is_left() {
    let world = merging(&[("app.py", APP), ("b.txt", ["1\n", "2\n", "\x1b]0;title\x073\n"])]);
    world.pcc(&["conflicts", "-i"]).refuses("needs a terminal");
    let mut screen =
        Terminal::run(world.command("git-pcc").args(["conflicts", "--apply", "-i"]), 40, 100);
    screen.wait_for("in Store::open");
    screen.press("9\n2\ns\n");
    assert_eq!(screen.finish(), 1);
    assert!(
        screen.shows("left: b.txt:1")
            && screen.raw().contains("\x1b[32m+")
            && !screen.raw().contains("\x1b]0")
    );
    assert_has(&world.show(":app.py"), "        return 3\n");
}

#[test]
fn the_history_says_how_each_conflict_ended() {
    let clash = ["1\n", "2\n", "3\n"];
    let world = merging(&[("a.py", CALL), ("b.txt", clash)]);
    let endings = || {
        let all =
            world.pcc(&["conflicts", "--history", "--json"]).exits(0).json()["history"].clone();
        all.as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|entry| format!("{} {}", entry["path"], entry["ending"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    world.pcc(&["conflicts", "--apply"]).exits(1);
    assert_eq!(endings(), ["a.py applied", "b.txt open"]);
    world.pcc(&["undo"]).exits(0);
    world.git(&["merge", "--abort"]);
    assert_eq!(endings(), ["a.py undone", "b.txt abandoned"]);
    world.pcc(&["install"]).exits(0);
    world.git_until_conflict("merge side");
    world.pcc(&["conflicts"]).exits(1);
    world.shell(&world.repo, "echo 4 > b.txt; git commit -qam Merge");
    assert_eq!(endings()[2..], ["a.py by_driver", "b.txt by_hand"]);
    world.pcc(&["conflicts", "--history", "a.py"]).exits(0).says("by driver: neighbouring members");
}

#[test]
fn a_file_that_only_looks_resolved_is_not_staged_unasked() {
    let texts = ["a\n", "b\n", "c\n"];
    for (script, note) in
        [("sed -i '/^[<>]/d' f.txt", "a marker line"), (": > f.txt", "it is empty")]
    {
        let world = merging(&[("f.txt", texts)]);
        world.shell(&world.repo, script);
        world.pcc(&["conflicts", "--continue"]).exits(1).says(note);
    }
    let world = World::new();
    world.commit(".gitattributes", "*.txt working-tree-encoding=UTF-16LE\n");
    world.diverge(&[("f.txt", ["a\0\n\0", "b\0\n\0", "c\0\n\0"])]);
    world.git_until_conflict("merge side");
    world.pcc(&["conflicts", "--continue"]).exits(1).says("another encoding");
    world.pcc(&["conflicts", "typo.txt"]).refuses("no file named typo.txt");
    world.write("f.txt", "d\0\n\0");
    world.pcc(&["conflicts", "--continue"]).exits(0);
    assert_eq!(world.show("HEAD:f.txt"), "d");
}

#[test]
fn going_on_keeps_a_message_that_looks_like_comments_and_stops_at_an_edit() {
    let message = "#12 Fix it\n\nbody\n#34 too";
    let edit = "-c 'sequence.editor=sed -i s/^pick/edit/' rebase -i main side";
    for command in ["rebase main side", "cherry-pick side", edit] {
        let world = World::new();
        world.diverge(&[("f.py", CALL)]);
        world.shell(
            &world.repo,
            &format!(
                "git switch -q side; git commit -q --amend -m '{message}'; git switch -q main"
            ),
        );
        world.git_until_conflict(command);
        let said =
            if command == edit { "has stopped, without a conflict" } else { "Git has finished" };
        world.pcc(&["conflicts", "--continue"]).exits(0).says(said);
        assert_eq!(
            [world.git(&["log", "-1", "--format=%B"]), world.show("HEAD:f.py")],
            [message, "s = {3, 4}"]
        );
        if command == edit {
            world.pcc(&["conflicts", "--continue"]).exits(0).says("Git has finished");
        }
    }
}

#[test]
fn taking_one_version_keeps_the_other_sides_chmod() {
    let world = World::new();
    world.diverge(&[("f.bin", ["\0a", "\0b", "\0c"])]);
    world.shell(&world.repo, "git switch -q side; git update-index --chmod=+x f.bin; git commit -qm Mode; git switch -qf main");
    world.git_until_conflict("merge side");
    world.pcc(&["conflicts", "--apply", &id_of(&world, "f.bin", "take_ours")]).exits(0);
    assert_has(&world.git(&["ls-files", "-s", "f.bin"]), "100755");
}
