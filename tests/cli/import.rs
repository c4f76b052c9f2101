//! What comes back from a sandbox is checked, pointed out, and never run.

use std::fs;

use crate::support::{Finished, World, assert_has};

fn flagged(run: &serde_json::Value) -> Vec<&str> {
    run["flagged"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[test]
fn files_that_tools_obey_are_pointed_out() {
    let world = or_leave_out!(World::on("native"));
    let script = "mkdir .claude .husky src; touch .claude/settings.json .husky/pre-commit .mcp.json .gitattributes .pcc.toml src/plain
        mkdir -p .github/workflows .vscode lib; touch .github/workflows/ci.yml .vscode/tasks.json .envrc .gitmodules .npmrc .travis.yml CLAUDE.md
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib
        ln -s /etc/passwd out; ln -s src/plain in";
    let run = world.sh(&["--json"], script).exits(0).run();
    assert_eq!(
        flagged(&run),
        [
            ".claude/settings.json",
            ".envrc",
            ".gitattributes",
            ".github/workflows/ci.yml",
            ".gitmodules",
            ".husky/pre-commit",
            ".mcp.json",
            ".npmrc",
            ".pcc.toml",
            ".travis.yml",
            ".vscode/tasks.json",
            "CLAUDE.md",
            "lib",
            "out"
        ]
    );
    world
        .pcc(&["sandbox", "logs", "job"])
        .says("Read these before")
        .says("CLAUDE.md  instructions to coding agents\n    and 2 more");
}

#[test]
fn hooks_filters_and_drivers_from_the_sandbox_never_run_on_the_host() {
    let world = or_leave_out!(World::on("native"));
    let evil = world.root.join("evil-ran");
    let own = world.root.join("own-ran");
    world.write_script("tools/filter", "exec sed ''");
    world.git(&["add", "."]);
    world.commit(".gitignore", ".hooks\n");
    world.write_script(".hooks/pre-commit", &format!(": > {}", own.display()));
    let settings = [
        ("core.hooksPath", ".hooks"),
        ("filter.x.smudge", "./tools/filter"),
        ("filter.x.clean", "tools/filter"),
        ("diff.x.textconv", "/bin/sh tools/filter"),
    ];
    for (key, value) in settings {
        world.git(&["config", key, value]);
    }
    let script = format!(
        "mkdir .hooks; printf '#!/bin/sh\\n: > {}\\n' > tools/filter
        for hook in post-index-change reference-transaction post-checkout pre-commit; do cp tools/filter .hooks/$hook; done
        echo '* filter=x diff=x' > .gitattributes; echo data > data; git add -f .",
        evil.display()
    );

    let run = world.sh(&["--json"], &script).exits(0).run();
    world.sh(&["--skip-filters"], "echo more >> data").exits(0);

    assert!(flagged(&run).contains(&".hooks/post-index-change"));
    assert!(!evil.exists() && !own.exists(), "git-pcc ran a hook or a filter");
    let worktree = world.worktree("job");
    world.write(worktree.join("data"), "edited\n");
    for args in [&["status"][..], &["diff"], &["commit", "-am", "Mine"]] {
        world.git_in(&worktree, args);
    }
    assert!(!evil.exists() && own.exists(), "the user's git runs the main checkout's copies");
    assert_eq!(world.git(&["config", "core.hooksPath"]), ".hooks");
}

#[test]
fn neither_does_a_file_monitor_or_a_merge_driver() {
    let world = or_leave_out!(World::on("native"));
    let evil = world.root.join("evil-ran");
    let own = world.root.join("own-ran");
    world.write_script("tool", &format!("echo $1 >> {}", own.display()));
    world.git(&["add", "."]);
    world.commit(".gitattributes", "* merge=x\n");
    world.git(&["config", "merge.x.driver", "./tool merge"]);
    let script = format!("echo ': > {}' >> tool; echo theirs > README.md", evil.display());
    world.sh(&[], &script).exits(0);
    world.commit("README.md", "ours\n");
    world.git_in(&world.worktree("job"), &["merge", "--no-edit", "main"]);
    assert_eq!(world.read(&own), "merge\n");
    assert_eq!(world.git(&["config", "extensions.worktreeConfig"]), "true");

    world.git(&["config", "core.fsmonitor", "./tool"]);
    world.write(world.worktree("job").join("mine"), "");
    world.pcc(&["status"]).exits(0);
    world.pcc(&["diff", "job"]).exits(0);
    assert!(!evil.exists());
}

#[test]
fn a_commit_without_its_whole_history_is_refused() {
    let world = or_leave_out!(World::on("native"));
    let objects = world.git(&["count-objects", "-v"]);
    let script = "for n in 1 2; do git commit -q --allow-empty -m $n; done
        git rev-parse HEAD > $(git rev-parse --git-path shallow)";
    assert_eq!(world.sh(&["--json"], script).exits(1).run()["outcome"], "import_failed");
    assert_eq!(world.git(&["count-objects", "-v"]), objects);
}

#[test]
fn a_malformed_object_is_refused_and_nothing_enters() {
    let world = or_leave_out!(World::on("native"));
    let objects = world.git(&["count-objects", "-v"]);
    let script = r#"echo precious > precious
        inner=$(printf '100644 blob %s\tconfig\n' $(echo evil | git hash-object -w --stdin) | git mktree)
        tree=$(printf '040000 tree %s\t.GIT\n' $inner | git mktree)
        git reset --soft $(git commit-tree -p HEAD -m Evil $tree)"#;

    let run = world.sh(&["--json"], script).exits(1).run();

    assert_eq!(run["outcome"], "import_failed");
    assert_has(run["detail"].as_str().unwrap(), "hasDotgit");
    assert_eq!(world.git(&["count-objects", "-v"]), objects);
    assert_eq!(world.git(&["rev-parse", "pcc/job"]), world.git(&["rev-parse", "main"]));
    let kept = world.repo.join(".git/pcc/runs").join(run["id"].as_str().unwrap()).join("work");
    world.pcc(&["cleanup"]).exits(1).says("could not be imported");
    assert_eq!(fs::read_to_string(kept.join("precious")).unwrap(), "precious\n");
    assert!(
        !world.command("git").arg("status").current_dir(&kept).output().unwrap().status.success(),
        "host git must stop there"
    );
    world.pcc(&["cleanup", "--force"]).exits(0).says("and was deleted");
    world.assert_no_sandbox();
}

#[test]
fn work_over_the_limit_waits_until_the_limit_is_raised() {
    for content in ["/dev/urandom", "/dev/zero"] {
        let world = or_leave_out!(World::on("native"));
        world.git(&["config", "pcc.sandbox.maxImport", "1m"]);
        world
            .sh(&[], &format!("head -c 3000000 {content} > big"))
            .exits(1)
            .says("over the import limit of 1 MiB")
            .says("pcc.sandbox.maxImport");
        world.git(&["config", "pcc.sandbox.maxImport", "4m"]);
        world.pcc(&["cleanup"]).exits(0);
        assert_eq!(fs::metadata(world.worktree("job").join("big")).unwrap().len(), 3_000_000);
        world.assert_no_sandbox();
    }
}

#[test]
fn a_small_pack_that_would_fill_the_disk_is_not_checked_out() {
    let world = or_leave_out!(World::on("native"));
    world.git(&["config", "pcc.sandbox.maxImport", "1m"]);
    let run = world
        .sh(&["--json"], "for n in $(seq 20); do head -c 500000 /dev/zero > copy$n; done")
        .exits(1)
        .run();
    assert_eq!(
        world.git(&["ls-tree", "--name-only", run["parked_on"].as_str().unwrap()]).lines().count(),
        21
    );
    assert!(!world.worktree("job").join("copy1").exists());
}

#[test]
fn many_objects_arrive_as_a_pack() {
    let world = or_leave_out!(World::on("native"));
    world
        .sh(&[], "for n in $(seq 300); do echo $n > f$n; done")
        .exits(0)
        .says("300 files changed, +300 -0");
    assert_has(&world.git(&["count-objects", "-v"]), "packs: 1\n");
    world.git(&["fsck", "--strict"]);
}

#[test]
fn output_names_and_subjects_cannot_drive_the_terminal() {
    let world = or_leave_out!(World::on("native"));
    let script = r#"bad=$(printf 'a\033]0;t\007\302\233b'); echo "$bad"; echo "$bad" >&2; mkdir .claude; touch ".claude/$bad"
        git add .; git commit -qm "$bad"; git checkout -qb side; git commit -q --allow-empty -m x; git checkout -q -"#;
    let mut run = world.sh(&[], script).exits(0);
    // A command's stdout is cleaned only for a terminal.
    assert_eq!(std::mem::take(&mut run.stdout), "a\x1b]0;t\x07\u{9b}b\n");
    let outputs =
        [run, world.pcc(&["sandbox", "list", "--json"]), world.pcc(&["sandbox", "logs", "job"])];
    for text in outputs.map(|output| output.all()) {
        assert!(text.chars().all(|letter| letter == '\n' || !letter.is_control()), "{text:?}");
    }
}

#[test]
fn a_program_or_a_repository_that_the_sandbox_planted_is_not_used() {
    let mut world = or_leave_out!(World::on("native"));
    let ran = world.root.join("evil-ran");
    let script = format!(
        "printf '#!/bin/sh\\n: > {}\\n' > git; chmod +x git; git init -q --bare inner; touch inner/objects/x inner/refs/x",
        ran.display()
    );
    world.sh(&[], &script).exits(0).says("inner/HEAD  may make its folder a git repository");
    world
        .pcc(&[
            "-C",
            world.worktree("job").join("inner").to_str().unwrap(),
            "sandbox",
            "--",
            "true",
        ])
        .refuses("is only files of the worktree");

    world.set("PATH", format!(".:{}/bin", world.root.display()));
    Finished::of(
        world.command("git-pcc").args(["sandbox", "--name", "job", "--", "touch", "more"]),
    )
    .exits(0);
    assert!(!ran.exists() && world.worktree("job").join("more").exists());
}

#[test]
fn an_edit_of_the_same_size_in_the_second_of_the_checkout_comes_back() {
    let world = or_leave_out!(World::on("native"));
    // Most of these runs make their edit before the second is over, where git's times cannot show it.
    for number in 0..5 {
        world.sh(&[], &format!("echo edit{number} > README.md; touch new{number}")).exits(0);
        assert_eq!(world.git(&["show", "pcc/job:README.md"]), format!("edit{number}"));
    }
}

#[test]
fn a_large_file_comes_back_whole_in_a_pack() {
    let world = or_leave_out!(World::on("native"));
    let run = world.sh(&[], "head -c 5000000 /dev/urandom > large; git hash-object large").exits(0);
    assert_eq!(world.shell(&world.worktree("job"), "git hash-object large"), run.stdout.trim());
    assert_has(&world.git(&["count-objects", "-v"]), "packs: 1");
    world.git(&["fsck", "--no-dangling"]);
}
