//! Tests prompts, plans, task files and secrets, in each encoding.

use super::forms;
use crate::support::{World, rows};
use crate::typed_input::world_that_saves_prompts;

#[test]
fn a_phase_of_a_plan_reaches_the_agent_the_same() {
    let world = or_leave_out!(world_that_saves_prompts());
    let plan = "# Café\n\n## Phase 1\nA menu\n\n## PHASE 2\nCrème\n\nbrûlée\n";
    for (number, (form, bytes)) in forms(plan).into_iter().enumerate() {
        world.write("../plan", bytes);
        let name = format!("--name=n{number}");
        world.pcc(&["sandbox", &name, "--prompt-file=../plan", "--focus-phase=2"]).exits(0);
        assert_eq!(
            world.show(&format!("pcc/n{number}:prompt")),
            "Carry out phase 2 of this plan, and no other.\n\n# Café\n\n## PHASE 2\nCrème\n\nbrûlée",
            "{form}"
        );
    }
}

#[test]
fn a_task_file_gives_the_same_tasks() {
    let world = or_leave_out!(world_that_saves_prompts());
    for text in [
        "- [ ] Add café (name: a)\n- [x] Old\n- [ ] Test it (after: a)\n",
        "* [ ] Add café (NAME: a) \n\n* [X] Old\n\n* [ ] Test it (After: a)\n",
        "# Today\nAdd café (name: a)\n\nTest it (after: a)\n",
    ] {
        for (form, bytes) in forms(text) {
            world.write("../tasks", bytes);
            let run = world.pcc(&["sandbox", "--json", "--dry-run", "--task-file=../tasks"]);
            assert_eq!(
                rows(&run.exits(0).json()["tasks"], &["name", "after", "task"]),
                ["a null Add café", "test a Test it"],
                "{form} of {text:?}"
            );
        }
    }
}

#[test]
fn a_secret_from_a_file_has_the_same_value() {
    let world = or_leave_out!(World::on("native"));
    let mut options = Vec::new();
    let mut script = String::new();
    for (number, (form, bytes)) in forms("made-up-café\n").into_iter().enumerate() {
        world.write(format!("../key{number}"), bytes);
        options.push(format!("--secret=KEY{number}=@../key{number}"));
        script += &format!("[ \"$KEY{number}\" = made-up-caf'é' ] || echo '{form}'\n");
    }
    let options: Vec<_> = options.iter().map(String::as_str).collect();
    assert_eq!(world.sh(&options, &(script + "echo end")).exits(0).stdout, "end\n");
}
