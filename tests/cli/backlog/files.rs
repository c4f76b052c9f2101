//! Tests which lines of a task file count as tasks that the backlog has already.

use super::{scripted_world, states, task_file, work};

#[test]
fn an_edit_of_a_landed_line_is_warned_of_and_runs_only_with_a_new_name() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["echo endpoint 1 >> log"]), "--land"]).exits(0);
    let file = task_file(&world, &["echo endpoint 2 >> log"]);
    work(&world, &[file, "--land"]).exits(0).says("line 1 has changed").says("(name: NAME)");
    assert_eq!(world.read("log"), "endpoint 1\n");

    task_file(&world, &["echo endpoint 2 >> log (name: two)"]);
    work(&world, &[file, "--land"]).exits(0);
    assert_eq!(world.read("log"), "endpoint 1\nendpoint 2\n");
}

#[test]
fn a_similar_line_replaces_a_waiting_task_only_if_the_file_has_lost_that() {
    let world = or_leave_out!(scripted_world());
    let add = || world.pcc(&["task", "add", "--file", "../TODO.md"]).exits(0);
    task_file(&world, &["Add endpoint 1"]);
    add();
    task_file(&world, &["Add endpoint 2"]);
    add().says("replaces \"Add endpoint 1\"").says("Added 0 tasks");
    task_file(&world, &["Add endpoint 1", "Add endpoint 2"]);
    add().says("Added 1 task");
    world.write("../TODO.md", "- [x] Add endpoint 1\n- [ ] Add endpoint 2\n- [ ] Add endpoint 3\n");
    add().says("Added 1 task");
}

#[test]
fn a_landed_name_from_elsewhere_repeats_nothing_in_silence() {
    let world = or_leave_out!(scripted_world());
    work(&world, &[task_file(&world, &["echo one >> log (name: a)"]), "--land"]).exits(0);
    let edited = "- [ ] echo  one >> log (name: a)\n";
    world.write("../OTHER.md", edited);
    work(&world, &["--task-file=../OTHER.md", "--land"]).exits(0).says("has changed since a");
    let from_stdin = world.pcc_with_stdin(&["work", "--task-file=-", "--land"], edited.as_bytes());
    from_stdin.exits(0).says("has changed since a");
    assert_eq!(states(&world), ["a landed 1"]);

    world.write("../OTHER.md", "- [ ] touch something-else (name: a)\n");
    world.pcc(&["task", "add", "--file=../OTHER.md"]).exits(0).says("named a has landed already");
}

#[test]
fn a_landed_task_is_new_on_a_branch_that_lacks_its_work() {
    let world = or_leave_out!(scripted_world());
    world.git(&["branch", "release"]);
    let file = task_file(&world, &["echo 1 >> log (name: a)"]);
    work(&world, &[file, "--land"]).exits(0);
    world.git(&["switch", "-qc", "later"]);
    work(&world, &[file, "--land"]).exits(0).says("later has that work too");
    world.git(&["switch", "-q", "release"]);
    work(&world, &[file, "--land"]).exits(0);
    assert_eq!([world.show("later:log"), world.show("release:log")], ["1", "1"]);
}

#[test]
fn a_box_that_is_unticked_is_queued_again() {
    let world = or_leave_out!(scripted_world());
    for (checkbox, state) in [("[ ]", "queued"), ("[x]", "cancelled"), ("[ ]", "queued")] {
        world.write("../TODO.md", format!("- {checkbox} touch a (name: a)\n"));
        world.pcc(&["task", "add", "--file=../TODO.md"]).exits(0);
        assert_eq!(states(&world), [format!("a {state} 0")]);
    }
}

#[test]
fn ticking_off_a_failed_task_cancels_it() {
    let world = or_leave_out!(scripted_world());
    let file = task_file(&world, &["exit 1 (name: a)"]);
    work(&world, &[file]).exits(1);
    world.write("../TODO.md", "- [x] exit 1 (name: a)\n");
    work(&world, &[file]).exits(0).says("a is ticked off");
    assert_eq!(states(&world), ["a cancelled 1"]);
}

#[test]
fn a_ticked_line_does_not_hide_an_open_one_with_the_same_words() {
    let world = or_leave_out!(scripted_world());
    let mut text = "# Week 1\n- [x] echo 1 >> log\n".to_owned();
    for (week, log) in [(2, "1\n"), (3, "1\n1\n")] {
        text = text.replace("[ ]", "[x]") + &format!("# Week {week}\n- [ ] echo 1 >> log\n");
        world.write("../TODO.md", &text);
        for _ in 0..2 {
            work(&world, &["--task-file=../TODO.md", "--land"]).exits(0);
            assert_eq!(world.read("log"), log);
        }
    }
}
