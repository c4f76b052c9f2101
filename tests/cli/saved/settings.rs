//! Tests our own settings files, and Claude Code's, in each encoding.

use std::fs;

use serde_json::{Value, json};

use super::{all_forms, forms, unmarked_forms};
use crate::support::World;

#[test]
fn committed_settings_have_the_same_values() {
    let world = World::new();
    for text in [
        "[sandbox]\nmemory = '1g'\n[land]\ncheck = '''\ncafé\nb'''\n",
        "[SANDBOX]\nMemory = '1g'\n[Land]\nCHECK = '''\ncafé\nb'''\n",
    ] {
        for (form, bytes) in forms(text) {
            world.write(".pcc.toml", bytes);
            let values = ["sandbox.memory", "land.check"]
                .map(|key| world.pcc(&["config", "get", key, "--json"]));
            let values = values.map(|run| run.exits(0).json()["value"].take());
            assert_eq!(values, ["1g", "café\nb"], "{form} of {text:?}");
        }
    }
}

#[test]
fn an_approval_outlasts_saving_the_file_in_another_way() {
    let world = World::new();
    let text = "[worktree]\npostCreate = 'echo café'\n";
    world.write(".pcc.toml", text);
    world.pcc(&["config", "approve"]).exits(0);
    for (form, bytes) in forms(text) {
        world.write(".pcc.toml", bytes);
        assert_eq!(
            world.pcc(&["config", "get", "worktree.postCreate"]).stdout,
            "echo café\n",
            "{form}"
        );
    }
}

#[test]
fn the_same_files_are_copied_into_a_worktree() {
    let world = World::new();
    world.commit(".gitignore", "*.env\n");
    let names = ["café.env", "last.env", "other.env"];
    for name in names {
        world.write(name, "a");
    }
    for (number, (form, bytes)) in forms("café.env\nlast.env\n").into_iter().enumerate() {
        world.write(".worktreeinclude", bytes);
        let folder = world.session(&format!("n{number}"), "");
        assert_eq!(names.map(|name| folder.join(name).exists()), [true, true, false], "{form}");
    }
}

#[test]
fn a_template_is_imported_the_same() {
    let world = World::new();
    for text in [
        "description = 'Café'\nsetup = ['make']\n",
        "{\n\"description\": \"Café\",\n\"setup\": [\"make\"]\n}\n",
    ] {
        for (form, bytes) in forms(text) {
            world.write("../mine", bytes);
            world.pcc(&["templates", "import", "../mine"]).exits(0);
            let saved = "../.config/git-pcc/templates/mine.toml";
            let table: Value = toml::from_str(&world.read(saved)).unwrap();
            let values = json!([table["description"], table["setup"]]);
            assert_eq!(values, json!(["Café", ["make"]]), "{form} of {text:?}");
            fs::remove_file(world.repo.join(saved)).unwrap();
        }
    }
    world.write("../mine", "Setup = ['make']\n");
    world.pcc(&["templates", "import", "../mine"]).refuses("`Setup`").says("`setup`");
}

#[test]
fn claude_codes_settings_are_put_back_exactly_or_refused_for_their_encoding() {
    let world = World::new();
    let file = ".claude/settings.local.json";
    for (form, bytes) in all_forms("{\n  \"model\": \"café\"\n}\n") {
        world.write(file, &bytes);
        if form.starts_with("UTF-16") || form == "Latin-1" {
            world.pcc(&["install"]).refuses("not UTF-8").says(file);
        } else {
            world.pcc(&["install"]).exits(0);
            let text = world.read(file);
            let now: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
            assert!(now["model"] == "café" && now["hooks"]["Stop"].is_array(), "{form}");
            world.pcc(&["uninstall"]).exits(0);
        }
        assert_eq!(fs::read(world.repo.join(file)).unwrap(), bytes, "{form}");
    }
}

#[test]
fn a_setting_that_turns_hooks_off_is_noticed() {
    let world = World::new();
    let all = all_forms("{\n  \"a\": \"é\",\n  \"disableAllHooks\": true\n}\n");
    for (form, bytes) in all.into_iter().filter(|(form, _)| !form.ends_with("without a BOM")) {
        world.write(".claude/settings.json", bytes);
        assert!(world.pcc(&["install"]).exits(0).all().contains("disableAllHooks"), "{form}");
    }
}

#[test]
fn a_file_whose_encoding_would_be_a_guess_is_refused_by_name() {
    for (form, bytes) in unmarked_forms("# café\n") {
        let world = World::new();
        for (file, args) in [
            (".pcc.toml", &["new", "a"][..]),
            (".worktreeinclude", &["new", "a"]),
            ("mine", &["templates", "import", "mine"]),
            ("tasks", &["sandbox", "--task-file=tasks"]),
            ("plan", &["sandbox", "--prompt-file=plan"]),
            ("key", &["sandbox", "--secret=KEY=@key", "--", "true"]),
        ] {
            world.write(file, &bytes);
            world.pcc(args).refuses("is not text").says(file).says("UTF-8");
            fs::remove_file(world.repo.join(file)).unwrap();
        }
        assert_eq!(world.git(&["for-each-ref", "refs/heads/pcc"]), "", "{form}");
    }
}

#[test]
fn a_template_is_detected_by_a_file_that_is_not_utf8() {
    let world = World::new();
    world.write("requirements.txt", b"# caf\xe9\nflask\n");
    world.pcc(&["templates", "suggest"]).exits(0).says("requirements.txt");
}
