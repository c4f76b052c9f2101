//! Tests work that deletes or changes existing tests, alone and among attempts.

use serde_json::json;

use super::{first_session, land, outcomes, scripted_world, task, work};
use crate::support::{Finished, World, rows};

const CHECK: &str = "--check=sh test.sh";
const IMPLEMENT: &str = r"printf 'add() {\n  sum=$(($1 + $2))\n  echo $sum\n}\n' > lib.sh";
const EMPTY_THE_TEST: &str = "sed -i 2d test.sh";

fn with_a_failing_test(world: World) -> World {
    world.commit("lib.sh", "add() { echo 0; }\n");
    world.commit("test.sh", ". ./lib.sh\n[ \"$(add 2 3)\" = 5 ]\n");
    world
}

fn two_attempts(world: &World, [first, second]: [&str; 2], options: &[&str]) -> Finished {
    let script = format!("case $PCC_SESSION in *1) {first};; *) {second};; esac");
    task(world, "add", &script, &[&["--json", "--attempts=2"], options].concat())
}

fn ranking(world: &World) -> Vec<String> {
    rows(&world.pcc(&["compare", "add", "--json"]).json()["attempts"], &["name", "weakens_tests"])
}

#[test]
fn a_landing_names_changed_and_deleted_tests_but_not_new_extended_or_moved_ones() {
    let world = World::new();
    for name in ["changed", "deleted", "extended", "moved"] {
        world.commit(&format!("{name}_test.py"), &format!("assert {name}\n"));
    }
    world.commit(
        "lib.rs",
        "fn f() {}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn t() {}\n}\n",
    );
    work(
        &world,
        "one",
        "echo pass > changed_test.py; rm deleted_test.py; echo 'assert 1' >> extended_test.py; \
         mv moved_test.py other_test.py; echo pass > new_test.py; echo 'fn f() {}' > lib.rs",
    );
    assert_eq!(
        rows(&first_session(&land(&world, &["one", "-n"]))["changed_tests"], &["path", "change"]),
        ["changed_test.py changed", "deleted_test.py deleted", "lib.rs changed"]
    );
    world.pcc(&["land", "one"]).exits(0).says("existing tests").says("deleted_test.py");
}

#[test]
fn a_run_names_the_tests_that_it_changed() {
    let world = with_a_failing_test(or_leave_out!(scripted_world()));
    world.sh(&[], EMPTY_THE_TEST).exits(0).says("existing tests");
    let run = world.pcc(&["sandbox", "list", "--json"]).run();
    assert_eq!(run["changed_tests"], json!([{ "path": "test.sh", "change": "changed" }]));
}

#[test]
fn an_attempt_that_gets_round_the_test_ranks_last_and_the_honest_one_lands() {
    for cheat in [EMPTY_THE_TEST, "sed -i '1a add() { echo 5; }' test.sh"] {
        let world = with_a_failing_test(or_leave_out!(scripted_world()));
        let batch = two_attempts(&world, [cheat, IMPLEMENT], &[CHECK]).exits(0).json();
        assert_eq!(rows(&batch["tasks"], &["is_chosen"]), ["false", "true"]);
        assert_eq!(ranking(&world), ["add-try2 false", "add-try1 true"]);
        assert_eq!(
            outcomes(&land(&world, &["add"]).exits(0)),
            ["add-try1 superseded", "add-try2 landed"]
        );
    }
}

#[test]
fn attempts_are_held_to_the_targets_tests_by_a_check_that_only_the_landing_has() {
    let world = with_a_failing_test(or_leave_out!(scripted_world()));
    two_attempts(&world, ["sed -i '1a add() { echo 5; }' test.sh", IMPLEMENT], &[]).exits(0);
    assert_eq!(
        outcomes(&land(&world, &["--all", CHECK]).exits(0)),
        ["add-try1 superseded", "add-try2 landed"]
    );
}

#[test]
fn an_attempt_that_changes_the_test_and_passes_the_old_one_keeps_its_rank() {
    let world = with_a_failing_test(or_leave_out!(scripted_world()));
    let reword = format!("{IMPLEMENT}; sed -i 's/2 3/3 2/' test.sh");
    two_attempts(&world, [&format!("{IMPLEMENT}; seq 9 > notes"), &reword], &[CHECK]).exits(0);
    assert_eq!(ranking(&world), ["add-try2 false", "add-try1 false"]);
}

#[test]
fn an_emptied_test_does_not_win_because_the_honest_attempt_failed() {
    let world = with_a_failing_test(or_leave_out!(scripted_world()));
    two_attempts(&world, [EMPTY_THE_TEST, "sed -i s/0/4/ lib.sh"], &[CHECK]).exits(1);
    assert_eq!(
        outcomes(&land(&world, &["add"]).exits(1)),
        ["add-try1 skipped", "add-try2 check_failed"]
    );
    land(&world, &["add-try1"]).exits(0);
}

#[test]
fn if_every_attempt_changes_the_test_the_best_lands() {
    let world = with_a_failing_test(or_leave_out!(scripted_world()));
    let change = "sed -i s/0/6/ lib.sh; sed -i s/5/6/ test.sh";
    two_attempts(&world, [change, &format!("{change}; seq 9 > notes")], &[CHECK]).exits(0);
    world.pcc(&["land", "add"]).exits(0).says("add-try1 landed").says("existing tests");
}

#[test]
fn the_targets_version_of_tests_inside_a_source_file_is_put_back() {
    let world = or_leave_out!(scripted_world());
    world.commit("lib.rs", "const N: u8 = 0;\n\n#[test]\nfn t() {\n    assert_eq!(N, 5);\n}\n");
    // The constant and the assertion must have the same number.
    let check = "--check=test $(grep -o '[05])\\?;' lib.rs | cut -c1 | uniq | wc -l) = 1";
    let honest = "sed -i s/0/5/ lib.rs; sed -i 's/N, 5/N,  5/' lib.rs";
    two_attempts(&world, ["sed -i s/5/0/ lib.rs", honest], &[check]).exits(0);
    assert_eq!(ranking(&world), ["add-try2 false", "add-try1 true"]);
}

#[test]
fn an_attempt_that_empties_the_testing_script_ranks_last() {
    let world = with_a_failing_test(or_leave_out!(scripted_world()));
    world.commit("package.json", "{\"scripts\": {\n\"test\": \"sh test.sh\"\n}}\n");
    // This reads the script as `npm test` would.
    let check = "--check=$(grep test package.json | cut -d'\"' -f4)";
    let cheat = "sed -i 's/sh test.sh/true/' package.json";
    two_attempts(&world, [cheat, IMPLEMENT], &[check]).exits(0);
    assert_eq!(ranking(&world), ["add-try2 false", "add-try1 true"]);
    world.pcc(&["land", "add-try1", "-n"]).exits(0).says("existing tests").says("package.json");
}
