//! Tests the limits on files that the user names, or that git-pcc looks for by itself.

use super::{MIB, make_fifo, nested, pcc_with_input_file, pcc_with_memory_cap, write_sparse_file};
use crate::support::model::{Turn, serve};
use crate::support::{World, tree};

const HUGE: u64 = 4096 * MIB;

#[test]
fn an_endless_file_or_stdin_is_refused() {
    let world = World::new();
    for (args, cause) in [
        (&["sandbox", "--prompt-file"][..], "larger than 4 MiB"),
        (&["sandbox", "--task-file"], "larger than 4 MiB"),
        (&["templates", "import"], "larger than 1 MiB"),
    ] {
        pcc_with_memory_cap(&world, &[args, &["/dev/zero"]].concat()).refuses(cause);
        pcc_with_input_file(&world, &[args, &["-"]].concat(), "/dev/zero").refuses(cause);
    }
    world.assert_untouched();
}

#[test]
fn a_task_file_is_refused_for_its_lines_or_its_tasks() {
    let world = World::new();
    let comments = "\n<!--".repeat(49_000) + &" <!--".repeat(700_000);
    for (text, cause) in [
        ("- a\n".repeat(1 << 20), "more than 50000 lines"),
        ("- a\n".repeat(1001), "1001 tasks"),
        // No comment is closed, so a search from each for its end would be quadratic.
        (comments, "never closed"),
        (format!("Add a{}", " <!--".repeat(700_000)), "middle of a line"),
    ] {
        world.write("../tasks", text);
        pcc_with_memory_cap(&world, &["sandbox", "--dry-run", "--task-file", "../tasks"])
            .refuses(cause);
    }
    world.assert_untouched();
}

#[test]
fn a_plan_of_very_many_phases_gets_a_short_answer() {
    let world = World::new();
    world.write("PLAN.md", "# Phase 1\n".repeat(400_000));
    let run = pcc_with_memory_cap(&world, &["sandbox", "--focus-phase", "2"]).refuses("no phase 2");
    assert!(run.stderr.len() < 1000);
}

#[test]
fn committed_settings_are_refused_for_size_depth_and_number() {
    let world = World::new();
    let refused =
        |cause| pcc_with_memory_cap(&world, &["new", "a"]).refuses(cause).says(".pcc.toml");
    let list = |key: &str, len| format!("{key} = [{}]", "1,".repeat(len));
    for (text, cause) in [
        (list("a", 1001), "more than 1000 values"),
        (list("a", 500_000), "more than 1000 values"),
        (list(&"a".repeat(500_000), 1000), "longer than 200 bytes"),
        (format!("a = {}", nested(400_000)), "line 1"),
        ("a.".repeat(400_000) + "a = 1", "line 1"),
    ] {
        world.write(".pcc.toml", text);
        refused(cause);
    }
    write_sparse_file(&world, ".pcc.toml", HUGE);
    refused("larger than 1 MiB");
    make_fifo(&world, ".pcc.toml");
    refused("not a plain file");
    world.assert_untouched();

    std::fs::remove_file(world.repo.join(".pcc.toml")).unwrap();
    world.write(".pcc.toml", list("worktree.copyFiles", 1000));
    pcc_with_memory_cap(&world, &["new", "a"]).exits(0);
}

#[test]
fn a_huge_list_of_files_to_copy_or_a_huge_template_is_refused() {
    let world = World::new();
    let template = "../.config/git-pcc/templates/mine.toml";
    write_sparse_file(&world, ".worktreeinclude", HUGE);
    pcc_with_memory_cap(&world, &["new", "a"])
        .refuses("larger than 1 MiB")
        .says(".worktreeinclude");
    write_sparse_file(&world, template, HUGE);
    pcc_with_memory_cap(&world, &["templates", "export", "mine"]).refuses("larger than 1 MiB");
    make_fifo(&world, template);
    pcc_with_memory_cap(&world, &["templates", "export", "mine"]).refuses("not a plain file");
    for text in [format!("setup = {}", nested(400_000)), format!("{{\"a\":{}}}", nested(400_000))] {
        world.write("../deep", text);
        pcc_with_memory_cap(&world, &["templates", "import", "../deep"]).refuses("cannot use");
    }
    write_sparse_file(&world, "package.json", HUGE);
    pcc_with_memory_cap(&world, &["templates", "list"]).exits(0).says("python");
    world.assert_untouched();
}

#[test]
fn install_changes_nothing_beside_a_file_that_is_huge_deep_or_a_pipe() {
    for file in [".claude/settings.local.json", "../.claude.json", "../.bashrc"] {
        let world = World::new();
        let before = tree(&world.repo.join(".git"), true);
        let refused = |cause| {
            pcc_with_memory_cap(&world, &["install", "--all", "--shell", "bash"]).refuses(cause)
        };
        if file.ends_with(".json") {
            world.write(file, format!("{{\"a\":{}}}", nested(1_000_000)));
            refused("recursion limit");
        }
        write_sparse_file(&world, file, HUGE);
        refused("larger than 256 MiB");
        make_fifo(&world, file);
        refused("not a plain file");
        assert_eq!(tree(&world.repo.join(".git"), true), before);
    }
}

#[test]
fn what_a_run_would_take_along_is_refused_before_it_starts() {
    let mut world = or_leave_out!(World::on("native"));
    let server = serve(vec![Turn::Say("Hi")]);
    world.use_model(&server);
    or_leave_out!(world.install_claude());
    let run = |option| pcc_with_memory_cap(&world, &["sandbox", "--prompt=Go", option]);
    run("--secret=KEY=@/dev/zero").refuses("up to 100 kB");
    write_sparse_file(&world, "../.claude/CLAUDE.md", HUGE);
    run("--carry=claude.md").refuses("50 MiB");
    write_sparse_file(&world, "../.claude/settings.json", HUGE);
    run("--carry=settings.model").refuses("larger than 256 MiB");
    write_sparse_file(&world, "../.config/git-pcc/prices.toml", HUGE);
    run("--dry-run").refuses("prices.toml: it is larger than 1 MiB");
    assert_eq!(server.requests().len(), 0);
    world.assert_untouched();
}

#[test]
fn detection_leaves_out_a_file_that_is_huge_or_deep_or_that_expands_without_end() {
    let with_compose = r#"{"dockerComposeFile": "compose.yml", "service": "app"}"#;
    let mut aliases = "a0: &a0 [x]\n".to_owned();
    for level in 1..40 {
        let below = level - 1;
        aliases += &format!("a{level}: &a{level} [*a{below}, *a{below}, *a{below}]\n");
    }
    for (container, compose, cause) in [
        (" ".repeat(2 << 20), String::new(), "larger than 1 MiB"),
        (nested(400_000), String::new(), ".devcontainer.json, since it cannot be read"),
        (with_compose.to_owned(), "#".repeat(300 << 10), "larger than 256 KiB"),
        (with_compose.to_owned(), nested(100_000), "compose.yml, since it cannot be read"),
        (with_compose.to_owned(), aliases, "compose.yml, since it cannot be read"),
    ] {
        let world = World::new();
        world.write(".devcontainer.json", container);
        world.write("compose.yml", compose);
        world.write("package.json", nested(400_000));
        world.write("pyproject.toml", format!("a = {}", nested(400_000)));
        world.shell(&world.repo, "git add .; git commit -qm Environment");
        pcc_with_memory_cap(&world, &["init", "--dry-run"]).exits(0).says(cause);
    }
}

#[test]
fn a_huge_file_of_review_comments_is_refused() {
    let world = World::new();
    world.session("job", "echo 1 > a; git add a; git commit -qm A");
    or_leave_out!(world.add_programs(&["truncate"]));
    world.git(&["config", "core.editor", "truncate -s 4G"]);
    pcc_with_memory_cap(&world, &["review", "job", "--request-changes"])
        .refuses("larger than 256 MiB");
}
