//! Tests the snapshot that is taken before an agent's turn.

use crate::support::World;
use crate::support::model::{Turn, bash};

#[test]
fn the_users_edit_that_the_agent_threw_away_comes_back() {
    let mut world = World::new();
    let _server = or_leave_out!(
        world.local_agent(vec![bash("git checkout -- README.md"), Turn::Say("Done")])
    );
    world.write("README.md", "my morning's work\n");
    world.pcc(&["start", "--", "-p", "Tidy up", "--allowedTools", "Bash"]).exits(0);
    assert_eq!(world.read("README.md"), "hello\n");
    assert_eq!(world.operations().pop().unwrap()["kind"], "before_turn");
    world.pcc(&["undo", "1"]).exits(0);
    assert_eq!(world.read("README.md"), "my morning's work\n");
}

#[test]
fn one_is_taken_only_if_something_has_changed_since_the_last_turn() {
    let world = World::new();
    let folder = world.session("job", "");
    world.event(&folder, "UserPromptSubmit");
    world.write(folder.join("by the agent"), "1");
    world.end_turn(&folder);
    world.event(&folder, "UserPromptSubmit");
    world.write(folder.join("by the user"), "2");
    world.event(&folder, "UserPromptSubmit");
    let kinds: Vec<_> =
        world.operations().into_iter().map(|operation| operation["kind"].clone()).collect();
    assert_eq!(kinds, ["before_turn", "turn", "before_turn"]);
}
