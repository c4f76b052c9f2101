//! Tests what lands when nothing checks it, and how the report names what was resolved.

use serde_json::json;

use super::{first_session, land, outcomes, scripted_world, work};
use crate::support::{World, rows};

/// One session renames a function, and the other begins to call it.
fn with_a_break(world: World) -> World {
    world.commit("shop.py", "def price():\n    return 100\n");
    world.commit("app.py", "import shop\n");
    work(&world, "first", "sed -i s/price/unit_price/ shop.py");
    work(&world, "second", "printf 'print(shop.price())\\nprint(1)\\nprint(2)\\n' >> app.py");
    world
}

#[test]
fn a_break_stops_the_second_session_and_is_named() {
    let world = with_a_break(World::new());
    world.pcc(&["land", "second"]).exits(0);
    let session = first_session(&land(&world, &["first"]).exits(1).says("--no-check"));
    assert_eq!(rows(&session["breaks"], &["kind", "symbol"]), ["renamed price"]);
}

#[test]
fn a_dry_run_a_landing_and_the_next_landing_all_stop_the_same_session() {
    let world = with_a_break(World::new());
    let stopped = |arguments: &[&str]| {
        let mut found = outcomes(&land(&world, arguments).exits(1));
        found.retain(|outcome| outcome.ends_with("conflict"));
        found
    };
    let foreseen = stopped(&["--all", "--dry-run"]);
    assert_eq!(foreseen.len(), 1);
    assert_eq!(stopped(&["--all"]), foreseen);
    assert_eq!(stopped(&["--all"]), foreseen);
}

#[test]
fn a_break_in_uncommitted_work_is_not_hidden_by_catching_up() {
    let world = with_a_break(World::new());
    let second = world.worktree("second");
    world.shell(&second, "git reset -q --soft HEAD^");
    world.pcc(&["land", "first"]).exits(0);
    world.shell(&second, "git commit -qm Call");
    assert_eq!(outcomes(&land(&world, &["second"]).exits(1)), ["second conflict"]);
}

#[test]
fn no_check_lands_what_would_be_stopped() {
    let world = with_a_break(World::new());
    let landing = land(&world, &["--all", "--no-check"]).exits(0);
    assert_eq!(outcomes(&landing), ["first landed", "second landed"]);
}

#[test]
fn a_check_decides_in_place_of_the_stops() {
    let world = with_a_break(or_leave_out!(scripted_world()));
    land(&world, &["--all", "--check=true"]).exits(0);
}

#[test]
fn a_repair_that_changes_nothing_gets_nothing_past_the_stops() {
    let world = with_a_break(or_leave_out!(World::on("native")));
    world.git(&["config", "pcc.agent.idle.command", "true"]);
    world.git(&["config", "pcc.agent.name", "idle"]);
    world.pcc(&["land", "first"]).exits(0);
    let session = first_session(&land(&world, &["second", "--fix"]).exits(1));
    assert_eq!([&session["outcome"], &session["fix"]["outcome"]], ["conflict", "failed"]);
}

#[test]
fn a_function_that_both_added_alike_is_no_break() {
    let world = World::new();
    world.commit("shop.py", "def price():\n    return 1\n\n\ndef name():\n    return 2\n");
    let add = "printf '\\n\\ndef tax():\\n    return 3\\n' >> shop.py";
    work(&world, "first", add);
    work(&world, "second", &format!("{add}; sed -i s/1/4/ shop.py"));
    land(&world, &["--all"]).exits(0);
}

#[test]
fn a_stacked_session_may_change_what_its_squashed_parent_began_to_call() {
    let world = World::new();
    world.commit("shop.py", "def unit_price():\n    return 1\n");
    work(&world, "below", "printf 'import shop\\nshop.unit_price()\\n' > app.py");
    world.pcc(&["new", "above", "--base", "pcc/below"]).exits(0);
    world.shell(
        &world.worktree("above"),
        "sed -i 's/price()/price(int)/' *.py; git commit -qam Pass",
    );
    world.commit("later", "1");
    land(&world, &["--all", "--squash"]).exits(0);
}

#[test]
fn a_check_that_one_landing_got_from_a_variable_does_not_let_a_break_be_hidden() {
    let mut world = with_a_break(or_leave_out!(scripted_world()));
    world.set("PCC_LAND_CHECK", "true");
    world.pcc(&["land", "first"]).exits(0);
    world.set("PCC_LAND_CHECK", "");
    assert_eq!(outcomes(&land(&world, &["second"]).exits(1)), ["second conflict"]);
}

/// Makes seven files, and two sessions that add a function to the end of each.
fn with_additions_to_many_files(world: &World) -> Vec<String> {
    let files: Vec<_> = (1..=7).map(|number| format!("part{number}.sh")).collect();
    for file in &files {
        world.commit(file, "price() { echo 100; }\n");
    }
    for name in ["tax", "tip"] {
        work(
            world,
            name,
            &format!("for it in *.sh; do echo '{name}() {{ echo 1; }}' >> $it; done"),
        );
    }
    files
}

#[test]
fn independent_additions_land_and_every_resolved_file_is_named_with_or_without_the_driver() {
    for has_driver in [false, true] {
        let world = World::new();
        let files = with_additions_to_many_files(&world);
        if has_driver {
            world.pcc(&["install"]).exits(0);
        }
        let plan = land(&world, &["--all", "--dry-run"]).exits(0).json();
        let resolved = files.iter().map(|path| json!({ "path": path, "tier": "safe" }));
        assert_eq!(plan["sessions"][1]["resolved"], json!(resolved.collect::<Vec<_>>()));
        world.pcc(&["land", "--all"]).exits(0).says(&files.join(", "));
    }
}

#[test]
fn files_that_are_resolved_while_catching_up_are_named() {
    let world = World::new();
    let files = with_additions_to_many_files(&world);
    world.pcc(&["land", "tax"]).exits(0).says("Rebased tip").says(&files.join(", "));
}
