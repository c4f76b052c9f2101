//! Tests what a session on the host gets of the user's own tools and place.

use super::commit_files;
use crate::support::{Finished, World};

#[test]
fn an_agent_starts_in_the_subfolder_that_the_user_is_in() {
    let world = World::new();
    world.commit("apps/web/CLAUDE.md", "Rules\n");
    world.write_script("../agent", "pwd; : > changed");
    world.git(&["config", "pcc.agent.path", world.home.join("agent").to_str().unwrap()]);
    for _new_and_then_existing in 0..2 {
        let started = world.pcc_in(&world.repo.join("apps/web"), &["start", "cart"]).exits(0);
        assert_eq!(
            started.stdout.trim(),
            world.worktree("cart").join("apps/web").to_str().unwrap()
        );
    }
}

#[test]
fn a_copied_virtualenv_runs_the_sessions_code() {
    let world = World::new();
    commit_files(&world, &[("src/shop.py", "print('main')"), (".gitignore", ".venv/\n")]);
    let install = r#"python3 -m venv --without-pip .venv
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/_editable_shop.pth
        printf '#!%s -B\nimport shop\n' $PWD/.venv/bin/python > .venv/bin/shop; chmod +x .venv/bin/shop"#;
    world.shell(&world.repo, install);
    world.pcc(&["config", "set", "worktree.copyFiles", ".venv/"]).exits(0);
    let folder = world.session("cart", "echo 'print(\"cart\")' > src/shop.py");
    assert_eq!(world.shell(&folder, ".venv/bin/shop; . .venv/bin/activate; shop"), "cart\ncart");
    assert_eq!(world.shell(&world.repo, ".venv/bin/shop"), "main");
}

#[test]
fn git_crypt_works_in_a_session_through_removal_and_undo() {
    let world = World::new();
    or_leave_out!(world.add_programs(&["git-crypt"]));
    world.shell(&world.repo, "git-crypt init 2>/dev/null");
    commit_files(&world, &[(".gitattributes", "vault filter=git-crypt\n"), ("vault", "word\n")]);
    let folder =
        world.session("cart", "grep -q word vault; echo more >> vault; git commit -qam More");
    assert!(!world.show("pcc/cart:vault").contains("more"));
    world.pcc(&["remove", "--force", "cart"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.read(folder.join("vault")), "word\nmore\n");
    world.pcc(&["land", "cart"]).exits(0);
    assert_eq!(world.read("vault"), "word\nmore\n");

    leave_out_unless!(crate::support::needs::provider("native"));
    let world = world.using("native");
    world
        .sh(&["--skip-filters"], "echo clear > vault")
        .exits(1)
        .says("without git-crypt's encryption");
}

#[test]
fn hooks_in_an_ignored_folder_run_in_a_session() {
    let world = World::new();
    world.write(".husky/_/.gitignore", "*\n");
    world.write_script(".husky/_/pre-commit", "echo refused >&2; exit 1");
    world.git(&["config", "core.hooksPath", ".husky/_"]);
    let folder = world.session("cart", "");
    let mut commit = world.command("git");
    Finished::of(commit.current_dir(folder).args(["commit", "--allow-empty", "-mx"]))
        .exits(1)
        .says("refused");
    world.pcc(&["remove", "cart"]).exits(0);
}

#[test]
fn a_sandbox_gets_the_projects_version_of_a_tool_and_only_the_versions_of_mises_settings() {
    let world = or_leave_out!(World::on("native"));
    world.write_script("../.local/share/mise/installs/node/99.1.0/bin/node", "echo v99.1.0");
    world
        .write("../.config/mise/config.toml", "[tools]\nnode = ['99']\n[env]\nTOKEN = 'made-up'\n");
    super::approve(&world, "[environment.tools]\nnode = '99'\n");
    let script = "node; cat $MISE_GLOBAL_CONFIG_FILE";
    assert_eq!(world.sh(&[], script).exits(0).stdout, "v99.1.0\n[tools]\nnode = \"99\"\n");
}
