//! Tests the resolutions that `land` accepts because the check has shown them to work for both sides.

mod evidence;

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::referee::Referee;
use crate::support::{Finished, World, assert_has};

const PRICE: &str = "def price(amount):\n    total = amount\n    return total\n";
const RUN_TESTS: &str = "python3 -B -m unittest discover -q";

/// Makes a world with sandboxes, whose `main` has these files.
fn world_with(files: &[(&str, &str)]) -> Option<World> {
    let world = World::on("native")?;
    for (path, text) in files {
        world.commit(path, text);
    }
    Some(world)
}

/// Makes a session that has committed these files.
fn work(world: &World, name: &str, files: &[(&str, String)]) {
    let folder = world.session(name, "true");
    for (path, text) in files {
        std::fs::write(folder.join(path), text).unwrap();
    }
    world.shell(&folder, &format!("git add -A; git commit -qm 'Add {name}'"));
}

/// Returns `PRICE` with one more optional parameter, and a statement that uses it.
fn price_with(parameter: &str, statement: &str) -> String {
    format!(
        "def price(amount, {parameter}=0):\n    total = amount\n    {statement}\n    return total\n"
    )
}

/// Returns a Python test file with one assertion about the module `shop`.
fn test_of(assertion: &str) -> String {
    format!(
        "import unittest\n\nimport shop\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n        assert {assertion}\n"
    )
}

fn add_fee(world: &World, assertion: &str) {
    let code = price_with("fee", "total += fee");
    work(world, "fee", &[("shop.py", code), ("test_fee.py", test_of(assertion))]);
}

fn add_rebate(world: &World, assertion: &str) {
    let code = price_with("rebate", "total -= rebate");
    work(world, "rebate", &[("shop.py", code), ("test_rebate.py", test_of(assertion))]);
}

const SEES_FEE: &str = "shop.price(10, fee=2) == 12";
const SEES_REBATE: &str = "shop.price(10, rebate=3) == 7";
const SEES_NEITHER: &str = "shop.price(10) == 10";

fn land(world: &World, name: &str, check: &str) -> Finished {
    world.pcc(&["land", name, "--json", "--check", check])
}

/// Lands one session, and then tries another. Returns the second one's report.
fn land_in_turn(world: &World, [first, second]: [&str; 2], check: &str) -> Value {
    land(world, first, check).exits(0);
    land(world, second, check).json()["sessions"][0].clone()
}

#[track_caller]
fn assert_tested(session: &Value, paths: &[&str]) {
    let files: Vec<_> = paths.iter().map(|path| json!({"path": path, "tier": "tested"})).collect();
    assert_eq!(session["outcome"], "landed", "{session}");
    assert_eq!(session["resolved"], json!(files));
}

#[track_caller]
fn assert_conflict(session: &Value, why: &str) {
    assert_eq!(session["outcome"], "conflict", "{session}");
    assert_has(session["reason"].as_str().unwrap(), why);
}

#[test]
fn two_features_in_one_function_land_when_each_has_a_test() {
    let world = or_leave_out!(world_with(&[("shop.py", PRICE)]));
    add_fee(&world, SEES_FEE);
    add_rebate(&world, SEES_REBATE);

    assert_tested(&land_in_turn(&world, ["fee", "rebate"], RUN_TESTS), &["shop.py"]);
    assert_eq!(
        world.read("shop.py"),
        "def price(amount, fee=0, rebate=0):\n    total = amount\n    total += fee\n    total -= rebate\n    return total\n"
    );
}

#[test]
fn a_flake_does_not_reject_a_resolution() {
    let world = or_leave_out!(world_with(&[("shop.py", PRICE)]));
    add_fee(&world, SEES_FEE);
    add_rebate(&world, SEES_REBATE);
    land(&world, "fee", RUN_TESTS).exits(0);
    let has_flaked = AtomicBool::new(false);
    let referee = Referee::start(&world, move |_| has_flaked.swap(true, Ordering::SeqCst));
    let check = format!("{} && {RUN_TESTS}", referee.ask("check"));

    let report = land(&world, "rebate", &check).exits(0).json();
    assert_tested(&report["sessions"][0], &["shop.py"]);
    assert_has(&world.read("shop.py"), "def price(amount, fee=0, rebate=0)");
    assert_eq!(report["flaky_checks"], json!([check]));
}

#[test]
fn a_wrong_order_is_caught_and_the_other_order_lands() {
    let base = "def clean(text):\n    text = str(text)\n    return text\n";
    let with = |statement| base.replace("    return", &format!("    {statement}\n    return"));
    let world = or_leave_out!(world_with(&[("shop.py", base)]));
    let cut = test_of("shop.clean('abcdef') == 'abcd'");
    work(&world, "cut", &[("shop.py", with("text = text[:4]")), ("test_cut.py", cut)]);
    let strip = test_of("shop.clean('   ab') == 'ab'");
    work(&world, "strip", &[("shop.py", with("text = text.strip()")), ("test_strip.py", strip)]);

    assert_tested(&land_in_turn(&world, ["cut", "strip"], RUN_TESTS), &["shop.py"]);
    assert_eq!(world.read("shop.py"), with("text = text.strip()\n    text = text[:4]"));
}

#[test]
fn features_that_break_each_other_in_both_orders_stay_a_conflict() {
    let world = or_leave_out!(world_with(&[("shop.py", PRICE)]));
    add_fee(&world, SEES_FEE);
    let code = PRICE.replace("    return", "    total *= 2\n    return");
    work(&world, "double", &[("shop.py", code), ("test_double.py", test_of("shop.price(1) == 2"))]);

    assert_conflict(&land_in_turn(&world, ["fee", "double"], RUN_TESTS), "fails with both sides");
}

#[test]
fn two_values_for_one_name_stay_a_conflict_whatever_the_check_says() {
    let world = or_leave_out!(world_with(&[("shop.py", PRICE)]));
    for name in ["one", "two"] {
        let code = format!("{PRICE}\n\ndef label():\n    return '{name}'\n");
        work(&world, name, &[("shop.py", code), (name, String::new())]);
    }
    let check = "for name in one two; do [ ! -e $name ] || grep -q $name shop.py || exit 1; done";
    assert_eq!(land_in_turn(&world, ["one", "two"], check)["outcome"], "conflict");
}

#[test]
fn the_checks_spent_on_one_session_are_bounded() {
    let names: Vec<String> = (0..12).map(|number| format!("list{number}.txt")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), "start\n")).collect();
    let world = or_leave_out!(world_with(&files));
    for word in ["one", "two"] {
        let mut files: Vec<_> =
            files.iter().map(|(name, _)| (*name, format!("start\n{word}\n"))).collect();
        files.push((word, String::new()));
        work(&world, word, &files);
    }
    let check = r#"for word in one two; do [ ! -e $word ] || [ -z "$(grep -L $word list*)" ] || exit 1; done"#;
    land(&world, "one", check).exits(0);

    let report = land(&world, "two", check).exits(1).json();
    assert_conflict(&report["sessions"][0], "12 checks did not show");
    // The last failure is still confirmed.
    assert_eq!(report["checks_run"], 13);
}

#[test]
fn a_parameter_that_a_side_passes_by_position_keeps_its_position() {
    let world = or_leave_out!(world_with(&[("shop.py", PRICE)]));
    add_fee(&world, SEES_FEE);
    add_rebate(&world, SEES_REBATE);
    let call = "echo 'import shop; shop.price(10, 3)' > use.py; git add .; git commit -qm Use";
    world.shell(&world.worktree("rebate"), call);

    assert_tested(&land_in_turn(&world, ["fee", "rebate"], RUN_TESTS), &["shop.py"]);
    assert_has(&world.read("shop.py"), "def price(amount, rebate=0, fee=0)");
}
