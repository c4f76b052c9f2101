//! Tests `git pcc plan`.

use super::{scripted_world, states, work};
use crate::support::model::{Turn, bash, user_texts};
use crate::support::{World, assert_has, rows};

const LIST: &str =
    "- [ ] touch a (name: a) (touches: a)\n- [ ] cp a b (name: b) (after: a) (touches: b, docs)\n";

#[test]
fn a_plan_becomes_a_file_that_work_takes_and_nothing_else_is_kept() {
    let mut world = or_leave_out!(World::on("native"));
    let script = format!("printf '%s' '{LIST}' > TODO.md; echo stray > README.md");
    let server = or_leave_out!(world.agent(vec![bash(script), Turn::Say("Written.")]));
    let report = world.pcc(&["plan", "Make two files", "-o", "TODO.md", "--json"]).exits(0).json();
    assert_eq!(
        rows(&report["tasks"], &["name", "after", "touches"]),
        ["a [] [a]", "b [a] [b,docs]"]
    );
    assert_has(&user_texts(&server.requests()[0]).join("\n"), "Make two files");
    assert_eq!(
        (world.read("TODO.md"), world.git(&["status", "--short"])),
        (LIST.to_owned(), "?? TODO.md".to_owned())
    );
    assert!(states(&world).is_empty() && world.names() == ["main"]);

    world.pcc(&["plan", "Another"]).refuses("TODO.md exists");
    assert_eq!(server.requests().len(), 2);
    super::use_scripted_agent(&world);
    work(&world, &["--task-file=TODO.md", "--land"]).exits(0);
    assert_eq!(states(&world), ["a landed 1", "b landed 1"]);
}

#[test]
fn a_list_in_the_answer_counts_and_a_faulty_one_is_kept_for_correction() {
    let world = or_leave_out!(scripted_world());
    let answer = |list: &str| format!("printf 'Here it is:\\n\\n{list}\\n\\nThat is all.\\n'");
    world
        .pcc(&["plan", &answer("- [ ] One\\n  in detail\\n- [ ] Two (after: 1)")])
        .exits(0)
        .says("Wrote 2 tasks");
    assert_eq!(world.read("TODO.md"), "- [ ] One\n  in detail\n- [ ] Two (after: 1)\n");

    world
        .pcc(&["plan", &answer("- [ ] One (after: nobody)"), "--force"])
        .exits(1)
        .says("line 1 of the task file");
    assert_has(&world.read("TODO.md"), "nobody");
    world.pcc(&["plan", "true", "-o", "none.md"]).exits(1).says("wrote no list");
    world.pcc(&["plan", "true", "-o", "no/folder.md"]).refuses("folder that exists");
    assert!(!world.repo.join("none.md").exists());
}
