//! Tests what `init` refuses to write, and what it tells the user to do next.

use crate::support::World;

#[test]
fn a_secret_is_neither_written_nor_shown() {
    let world = World::new();
    world.write("../mine.toml", "name = 'mine'\nenv.NPM_TOKEN = 'made-up-value'\n");
    world.pcc(&["templates", "import", "../mine.toml"]).exits(0);
    for flag in [
        "--env=NPM_TOKEN=made-up-value",
        "--env=INDEX=https://me:made-up-value@example.com",
        "--template=mine",
    ] {
        for mode in ["--yes", "--dry-run"] {
            let refused =
                world.pcc(&["init", mode, flag]).refuses("looks like a secret").says("--secret");
            assert!(!refused.all().contains("made-up-value"));
            assert!(!world.repo.join(".pcc.toml").exists());
        }
    }
}

#[test]
fn the_next_step_fits_what_is_committed_and_where_the_check_is_set() {
    let world = or_leave_out!(World::on("native"));
    let init = |flags: &[&str]| world.pcc(&[&["init", "--yes"], flags].concat());
    init(&[]).exits(1).says("Next: git pcc init --check COMMAND");

    world.pcc(&["config", "set", "land.check", "false"]).exits(0);
    let failed = init(&[]).exits(1).says("Next: correct pcc.land.check in your git config");
    assert!(!failed.all().contains("[land]"));
    world.pcc(&["config", "set", "land.check", "true"]).exits(0);
    init(&[]).exits(0).says("Next: run `git pcc work");
    assert!(!world.repo.join(".pcc.toml").exists());

    init(&["--check=test -e README.md"])
        .exits(0)
        .says("in your git config overrides this check")
        .says("Next: commit .pcc.toml");
    world.pcc(&["config", "unset", "land.check"]).exits(0);
    super::commit_files(&world, &[]);
    init(&[]).exits(0).says("Next: run `git pcc work");
    init(&["--env=A=1"]).exits(0).says("Next: commit .pcc.toml");
}
