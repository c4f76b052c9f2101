//! Tests `install` and `uninstall`, beside the user's own hooks and settings.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Finished, Terminal, World, assert_has, tree};

const SETTINGS: &str = ".claude/settings.local.json";

fn read_json(world: &World, path: &str) -> Value {
    serde_json::from_str(
        fs::read_to_string(world.repo.join(path)).unwrap().trim_start_matches('\u{feff}'),
    )
    .unwrap()
}

/// Installs twice, runs `check`, and uninstalls, which must give back every byte.
#[track_caller]
fn round_trip(world: &World, flags: &[&str], check: impl FnOnce()) {
    let files = || tree(&world.home, true);
    let before = files();
    world.pcc(&[&["install", "--dry-run"], flags].concat()).exits(0).says("would install");
    assert_eq!(files(), before);
    world.pcc(&[&["install"], flags].concat()).exits(0);
    let installed = files();
    assert!(
        !world
            .pcc(&[&["install", "--status"], flags].concat())
            .exits(0)
            .stdout
            .contains("not installed")
    );
    world.pcc(&[&["install"], flags].concat()).exits(0).says("already installed");
    assert_eq!(files(), installed);
    check();
    let scope: &[&str] = if flags.contains(&"--global") { &["--global"] } else { &[] };
    world.pcc(&[&["uninstall"], scope].concat()).exits(0);
    let after = files();
    let differences: Vec<_> = before
        .iter()
        .chain(&after)
        .filter(|(path, _)| before.get(*path) != after.get(*path))
        .collect();
    assert!(differences.is_empty(), "{differences:#?}");
}

/// Returns whether git runs our hooks in a folder, by triggering one that changes nothing else.
fn calls_us(world: &World, dir: &std::path::Path) -> bool {
    let script = r#"mark=$(git rev-parse --git-dir)/pcc-used; git hook run --ignore-missing post-commit; if [ -e "$mark" ]; then rm "$mark"; echo yes; fi"#;
    world.shell(dir, script).ends_with("yes")
}

#[test]
fn a_fresh_repository_is_set_up_in_one_step_and_put_back_whole() {
    let mut world = World::new();
    world.set("SHELL", "/bin/zsh");
    round_trip(&world, &["--all"], || {
        assert!(calls_us(&world, &world.repo));
        assert_eq!(world.git(&["--no-optional-locks", "status", "--short"]), "");
        assert_eq!(
            read_json(&world, "../.claude.json")["projects"][world.repo.to_str().unwrap()]["mcpServers"]
                ["pcc"]["args"],
            json!(["mcp"])
        );
        assert_has(&fs::read_to_string(world.home.join(".zshrc")).unwrap(), "alias claude=");
    });
    let repository = tree(&world.repo, true);
    round_trip(&world, &["--global", "--all"], || {
        assert_eq!(tree(&world.repo, true), repository);
        assert!(read_json(&world, "../.claude/settings.json")["hooks"]["Stop"].is_array());
        assert!(read_json(&world, "../.claude.json")["mcpServers"]["pcc"].is_object());
    });
    world.pcc(&["install", "--global"]).exits(0);
    world.pcc(&["install", "--status"]).says("only by --global");
    world.pcc(&["uninstall", "--global"]).exits(0);
    world.write("../.zshrc", "alias claude='claude --model haiku'\n");
    world.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    world
        .pcc(&["install", "--all", "--dry-run"])
        .says("defines `claude` already")
        .says("disableAllHooks");
    world.pcc(&["install", "--interactive"]).refuses("needs a terminal");
    let mut terminal =
        Terminal::run(world.command("git-pcc").args(["install", "--interactive"]), 24, 100);
    terminal.press("n\nn\nmaybe\nn\n\nn\nn\n");
    assert_eq!(terminal.finish(), 0);
    let parts = world.pcc(&["install", "--status", "--json"]).json()["parts"].clone();
    assert_eq!(
        parts.as_array().unwrap().iter().map(|part| &part["installed"]).collect::<Vec<_>>(),
        [false, false, false, true, false, false]
    );
}

#[test]
fn settings_keep_their_order_and_formatting_however_they_were_saved() {
    let theirs = r#"{"matcher":"Bash","hooks":[{"type":"command","command":"mine"}]}"#;
    let pretty = format!(
        "{{\n\t\"z\": 1.50,\n\t\"hooks\": {{\n\t\t\"Stop\": [\n\t\t\t{theirs}\n\t\t]\n\t}},\n\t\"a\": \"\\u00e9\"\n}}\n"
    );
    let saved = [
        pretty.clone(),
        format!("\u{feff}{}", pretty.replace('\n', "\r\n")),
        format!(r#"{{"z":1,"hooks":{{"Stop":[{theirs}]}},"a":2}}"#),
        r#"{ "hooks": { "Stop": [] } }"#.to_owned(),
        "{}".to_owned(),
        String::new(),
    ];
    for text in saved {
        let world = World::new();
        world.write("../dotfiles/settings.json", &text);
        world.shell(
            &world.repo,
            &format!(
                "mkdir .claude; ln -s ../../dotfiles/settings.json {SETTINGS}; chmod 600 {SETTINGS}"
            ),
        );
        round_trip(&world, &[], || {
            assert!(world.repo.join(SETTINGS).is_symlink());
            let now = fs::read_to_string(world.repo.join(SETTINGS)).unwrap();
            let mut letters = now.chars();
            assert!(
                text.chars()
                    .filter(|letter| *letter != ' ')
                    .all(|letter| letters.any(|candidate| candidate == letter)),
                "{now}"
            );
            assert_eq!(
                now.matches('\r').count(),
                if text.contains('\r') { now.lines().count() } else { 0 }
            );
            assert_has(
                &read_json(&world, SETTINGS)["hooks"]["Stop"].to_string(),
                "git-pcc hook claude",
            );
        });
    }
}

#[test]
fn uninstall_keeps_what_the_user_added_since() {
    let mut world = World::new();
    world.set("SHELL", "bash");
    world.pcc(&["install", "--all"]).exits(0);
    for file in [SETTINGS, "../.claude.json"] {
        let mut value = read_json(&world, file);
        value["mine"] = true.into();
        world.write(file, value.to_string());
    }
    world.shell(
        &world.repo,
        "echo mine >> ~/.bashrc; echo mine >> .git/hooks/pre-commit; rm -r ~/.local",
    );
    world.pcc(&["uninstall", "--all"]).exits(0);
    assert_eq!(
        [read_json(&world, SETTINGS), read_json(&world, "../.claude.json")],
        [json!({ "mine": true }), json!({ "mine": true })]
    );
    assert_eq!(
        world.shell(&world.repo, "cat ~/.bashrc .git/hooks/pre-commit"),
        "mine\n#!/bin/sh\nmine"
    );
    assert!(!world.repo.join(".git/hooks/post-commit").exists());
}

#[test]
fn a_malformed_file_stops_the_install_with_nothing_changed() {
    for (file, text, cause) in [
        (SETTINGS, &b"{\"a\": 1,}"[..], "not valid JSON"),
        (SETTINGS, b"[]", "not a JSON object"),
        (SETTINGS, b"{\"hooks\": []}", "\"hooks\" is not an object"),
        (SETTINGS, b"{\"hooks\": {\"Stop\": {}}}", "\"Stop\" is not a list"),
        (SETTINGS, b"\xff\xfe{\0}\0", "not UTF-8"),
        ("../.claude.json", b"{", "not valid JSON"),
        ("../.bashrc", b"# >>> git-pcc >>>\nmine\n", "lack their end"),
    ] {
        let world = World::new();
        world.write(file, text);
        let before = tree(&world.home, true);
        world
            .pcc(&["install", "--all", "--shell", "bash"])
            .refuses(cause)
            .says(file.trim_start_matches("../"));
        assert_eq!(tree(&world.home, true), before);
    }
}

const REPORTS: &str = r#"echo "${0##*/} $* $(cat)"; exit 7"#;

/// Asserts that the user's own hook still gets its name, arguments and stdin, and that its status
/// counts.
#[track_caller]
fn assert_chained(world: &World, dir: &std::path::Path) {
    let script = r#"hook=$(git rev-parse --git-path hooks)/post-rewrite; echo in | "$hook" one 'two words' || echo $?"#;
    assert_eq!(world.shell(dir, script), "post-rewrite one two words in\n7");
    assert!(calls_us(world, dir));
}

#[test]
fn existing_hooks_of_every_kind_keep_working() {
    let perl = r#"#!/usr/bin/env perl
use FindBin; -e "$FindBin::Bin/pre-commit" or die "it has left its folder";
$0 =~ s|.*/||; print "$0 @ARGV ", <STDIN>; exit 7;"#;
    for setup in [
        "cp script .git/hooks/post-rewrite; exit".to_owned(),
        "cp script .git/hooks/post-rewrite".to_owned(),
        "ln -s ../../script .git/hooks/post-rewrite".to_owned(),
        format!("cat > .git/hooks/post-rewrite <<'END'\n{perl}\nEND\nchmod +x .git/hooks/post-rewrite"),
        "mkdir tracked; cp script tracked/post-rewrite; rm -r .git/hooks; ln -s ../tracked .git/hooks".to_owned(),
    ] {
        let world = World::new();
        world.write_script("script", REPORTS);
        world.shell(&world.repo, &format!("{setup}\nprintf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit"));
        let tracked = || tree(&world.repo, false).into_iter().filter(|(path, _)| !path.starts_with(".claude")).collect::<Vec<_>>();
        let before = tracked();
        round_trip(&world, &["--hooks"], || {
            assert_chained(&world, &world.repo);
            assert_eq!(tracked(), before);
            // One that the user has switched off stays off.
            world.shell(&world.repo, "git hook run pre-commit; rm .git/pcc-used");
        });
    }
}

#[test]
fn a_shared_hooks_folder_is_never_written_and_keeps_all_its_hooks() {
    let mut world = World::new();
    world.write_script("../shared/post-rewrite", REPORTS);
    world.write_script("../shared/commit-msg", "exit 1");
    world.git(&["config", "--global", "core.hooksPath", "~/shared"]);
    let shared = tree(&world.home.join("shared"), true);
    let folder = world.session("job", "");
    round_trip(&world, &[], || {
        assert_eq!(tree(&world.home.join("shared"), true), shared);
        assert_chained(&world, &world.repo);
        assert_chained(&world, &folder);
    });
    world.pcc(&["install"]).exits(0);
    for script in ["", "mv repo 'moved [x]'", "cd moved*; git pcc install", "mv moved*/.git/pcc .."]
    {
        world.shell(&world.home, script);
        world.repo = Some(world.home.join("moved [x]"))
            .filter(|moved| moved.exists())
            .unwrap_or(world.repo.clone());
        Finished::of(world.command("git").args(["commit", "--allow-empty", "-m", "Refused"]))
            .exits(1);
        assert_eq!(
            calls_us(&world, &world.repo),
            script.is_empty() || script.ends_with("install"),
            "{script}"
        );
    }
}

#[test]
fn huskys_layout_keeps_working_and_never_runs_a_sandboxs_hook() {
    let world = or_leave_out!(World::on("native"));
    // Husky generates an ignored folder of stubs, which find the tracked hook by their own path.
    world.write_script(
        ".husky/_/post-rewrite",
        r#"exec sh -e "$(dirname "$(dirname "$0")")/${0##*/}" "$@""#,
    );
    world.write(".husky/_/.gitignore", "*");
    world.commit(".husky/post-rewrite", REPORTS);
    world.git(&["config", "core.hooksPath", ".husky/_"]);
    round_trip(&world, &[], || assert_chained(&world, &world.repo));
    world.pcc(&["install"]).exits(0);
    world.git(&["config", "core.hooksPath", ".husky/_"]);
    assert_chained(&world, &world.repo);
    let plant = "mkdir .husky/_; echo 'echo planted' | tee .husky/post-rewrite > .husky/_/post-rewrite; chmod +x .husky/_/*";
    world.sh(&[], plant).exits(0).says("git hooks");
    assert_chained(&world, &world.worktree("job"));
}

#[test]
fn lefthook_and_pre_commit_work_whether_they_come_before_or_after_us() {
    let pre_commit = "repos: [{repo: local, hooks: [{id: theirs, name: theirs, entry: 'false', language: system, always_run: true}]}]";
    let lefthook = "pre-commit: {commands: {theirs: {run: 'false'}}}";
    for (tool, file, config) in [
        ("pre-commit", ".pre-commit-config.yaml", pre_commit),
        ("lefthook", "lefthook.yml", lefthook),
    ] {
        let mut world = World::new();
        or_leave_out!(world.add_python_tool(tool));
        world.commit(file, config);
        let hooks = || tree(&world.repo.join(".git/hooks"), true);
        let refuses = || {
            assert_has(
                &world.shell(&world.repo, "echo x >> README.md; ! git commit -am Refused 2>&1"),
                "theirs",
            )
        };
        world.shell(&world.repo, &format!("{tool} install"));
        let theirs = hooks();
        world.pcc(&["install", "--hooks"]).exits(0);
        refuses();
        fs::remove_file(world.repo.join(".git/pcc-used")).unwrap();
        world.pcc(&["uninstall"]).exits(0);
        assert_eq!(hooks(), theirs);

        world.shell(
            &world.repo,
            &format!(
                "{tool} uninstall; git pcc install --hooks; {tool} install; git pcc install --hooks"
            ),
        );
        refuses();
        fs::remove_file(world.repo.join(".git/pcc-used")).unwrap();
        world.pcc(&["uninstall"]).exits(0);
        assert_eq!(hooks(), theirs);
    }
}

#[test]
fn each_shell_gets_the_alias_a_way_to_a_session_and_completions() {
    let start_up = [
        ("bash", ".bashrc", "PS1=ready"),
        ("zsh", ".zshrc", "autoload compinit; compinit -u; PS1=ready"),
        ("fish", ".config/fish/config.fish", "function fish_prompt; echo ready; end"),
    ];
    for (shell, file, text) in start_up {
        let mut world = World::new();
        or_leave_out!(world.add_programs(&[shell]).and(world.install_claude()));
        world.set("PATH", format!("{}:/usr/bin:/bin", world.root.join("bin").display()));
        world.write(world.home.join(file), text);
        world.session("login-form", "");
        world.pcc(&["install", "--alias", "--shell", shell]).exits(0);
        let mut terminal = Terminal::run(&mut world.command(shell), 24, 200);
        terminal.wait_for("ready");
        if shell == "bash" {
            terminal.press(". /usr/share/bash-completion/completions/git\n");
        }
        terminal.press("pcd nowhere; pcd logi\t\n");
        terminal.wait_for("no session named");
        terminal.press("git rev-parse --symbolic-full-name HEAD; claude --version\n");
        terminal.wait_for("refs/heads/pcc/login-form");
        terminal.wait_for("(Claude Code)");
        terminal.press("git pcc remo\t--dry-r\tlogi\t\n");
        terminal.wait_for("Would remove login-form");
        terminal.press("git pcc sandbox resu\t--prompt more logi\t\n");
        terminal.wait_for("the session login-form has no conversation");
        terminal.press("exit 0\n");
        assert_eq!(terminal.finish(), 0);
        world.pcc(&["uninstall"]).exits(0);
        assert_eq!(fs::read_to_string(world.home.join(file)).unwrap(), text);
    }
}
