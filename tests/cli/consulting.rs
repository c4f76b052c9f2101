//! Tests `git pcc conflicts --ai`, with the real Claude Code in a real sandbox.

use crate::conflicts::{APP, id_of};
use crate::support::model::{Turn, bash, user_texts};
use crate::support::{World, assert_has};

on_each_provider!(an_agents_answer_is_a_suggestion_that_leaves_nothing_behind);

const SETTLE: &str =
    "sed -i -e '/^[<=>]\\{7\\}/d' -e '/return 2/d' -e 's/return 3/return 2 + 3/' app.py";

fn an_agents_answer_is_a_suggestion_that_leaves_nothing_behind(mut world: World) {
    world.commit("app.py", APP[0]);
    let write = Turn::Tool(
        "Bash",
        serde_json::json!({ "command": format!("cat > app.py <<'END'\n{}END\ngit commit -qam 'Return three'", APP[2]) }),
    );
    let _first = or_leave_out!(world.agent(vec![write, Turn::Say("done")]));
    world.pcc(&["sandbox", "--name", "side", "--prompt", "Make open() give three"]).exits(0);
    world.commit("app.py", APP[1]);
    world.write("secret.txt", "untracked");
    world.git_until_conflict("merge pcc/side");
    let before = world.read("app.py");
    let refs = world.git(&["branch"]);

    let server = crate::support::model::serve(vec![
        bash(format!("{SETTLE}; ls; echo x > extra")),
        Turn::Say("done"),
    ]);
    world.use_model(&server);
    let run = world.pcc(&["conflicts", "--ai", "--json"]).exits(1).says("also changed extra");
    let best = &run.json()["files"][0]["hunks"][1]["suggestions"][0];
    assert_eq!(
        (best["strategy"].as_str(), best["text"].as_str(), best["automatic"].as_bool()),
        (Some("ai"), Some("        return 2 + 3\n"), Some(false))
    );
    let said = user_texts(server.requests().last().unwrap()).join("\n");
    for part in ["> Write app.py", "> Return three", "> Make open() give three", "In `Store::open`"]
    {
        assert_has(&said, part);
    }
    assert!(!said.contains("secret.txt"));
    assert_eq!(
        (world.read("app.py"), world.git(&["branch"]), world.names().len()),
        (before, refs, 2)
    );
    world.assert_no_sandbox();

    world.pcc(&["conflicts", "--apply"]).exits(1);
    world.pcc(&["conflicts", "--apply", &id_of(&world, "app.py", "ai")]).exits(0);
    assert_has(&world.show(":app.py"), "return 2 + 3");
}

#[test]
fn an_answer_that_fails_a_check_is_not_offered() {
    let mut world = or_leave_out!(World::on("native"));
    or_leave_out!(world.install_claude());
    world.diverge(&[("app.py", APP)]);
    world.git_until_conflict("merge side");
    world.pcc(&["conflicts", "--ai"]).refuses("ANTHROPIC_API_KEY");
    for (script, why) in [
        (format!("{SETTLE}; echo 'def (' >> app.py"), "would not parse"),
        (format!("{SETTLE}; echo 'def last(): pass' >> app.py"), "`last` twice"),
        ("sed -i '/^>>>>>>>/d' app.py".to_owned(), "half a conflict"),
        ("ln -sf /etc/passwd app.py".to_owned(), "removed it"),
    ] {
        let server = crate::support::model::serve(vec![bash(script), Turn::Say("done")]);
        world.use_model(&server);
        let run = world.pcc(&["conflicts", "--ai", "--json"]).exits(1).says(why);
        assert!(!run.stdout.contains("\"strategy\": \"ai\""));
    }
}
