//! Task files and plans as people type them. The forms themselves are tried in `crates/pcc-agent`.

use crate::support::{World, rows};

/// Makes a world whose agent writes its prompt to the file `prompt`.
pub fn world_that_saves_prompts() -> Option<World> {
    let world = World::on("native")?;
    world.git(&["config", "pcc.agent.scribe.command", "tee prompt"]);
    world.git(&["config", "pcc.agent.name", "scribe"]);
    Some(world)
}

#[test]
fn each_open_task_reaches_an_agent_whole() {
    let world = or_leave_out!(world_that_saves_prompts());
    let text = "Add a table\n#123 fix the form\n\t• reuse the styles\n\t• [✓] pick a font\n\n---\n\n~~Set up CI~~\nUpdate the docs\n";
    world.write("../tasks", text);
    world.pcc(&["sandbox", "--name=t", "--task-file=../tasks"]).exits(0).says("3 of 3 done");
    assert_eq!(
        ["pcc/t-1:prompt", "pcc/t-2:prompt", "pcc/t-3:prompt"].map(|object| world.show(object)),
        ["Add a table", "#123 fix the form\n\t• reuse the styles", "Update the docs"]
    );
    assert_eq!(world.git(&["log", "-1", "--format=%s", "pcc/t-2"]), "#123 fix the form");
}

#[test]
fn an_unclear_file_starts_nothing_and_the_line_is_counted_as_in_an_editor() {
    let world = or_leave_out!(world_that_saves_prompts());
    for (text, cause) in [
        ("\r\n\r\n- [x] Old\r\n  - [ ] New\r\n", "line 4, \"- [ ] New\", is open"),
        ("\n- Add a\n\n| Task |\n|---|\n| Add b |", "line 4, \"| Task |\", begins a table"),
        ("\n- Add a\n- Add b (after: nobody)", "line 3 of the task file: add-b is to follow"),
        ("\n- Add a (name: a/b)", "line 2 of the task file"),
        ("- Add a\n- Add b (after: 2)", "line 2 of the task file: add-b would wait for itself"),
        ("- [x] Old", "no open task"),
    ] {
        world.write("../tasks", text);
        world.pcc(&["sandbox", "--task-file=../tasks"]).refuses(cause);
    }
    world.write("PLAN.md", "\n\n## Phase 1\nRun:\n# make the tables\nmake db\n## Phase 2\nMore");
    world.pcc(&["sandbox", "--focus-phase=1"]).refuses("line 5, \"# make the tables\"");
    world.assert_untouched();
}

#[test]
fn a_task_follows_the_one_that_its_writer_meant() {
    let world = or_leave_out!(world_that_saves_prompts());
    world.session("kept", "");
    let text = "1. [x] Landed\n2. [x] Not landed (name: kept)\n3. One (after: 1)\n4. Two (after: 2)\n5. Three (after: 3)";
    world.write("../tasks", text);
    let run =
        world.pcc(&["sandbox", "--json", "--dry-run", "--task=Extra", "--task-file=../tasks"]);
    assert_eq!(
        rows(&run.exits(0).json()["tasks"], &["name", "after"]),
        ["extra null", "one null", "two kept", "three one"]
    );
}
