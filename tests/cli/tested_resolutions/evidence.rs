//! Tests which checks show that a resolution works, and which show nothing.

use super::*;

/// A linter that prints nothing. It fails on a name that is undefined, and on a parameter or an import that is unused.
const LINTER: &str = r#"import ast, builtins, sys
nodes = list(ast.walk(ast.parse(open("shop.py").read())))
names = [node for node in nodes if isinstance(node, ast.Name)]
used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
given = {node.arg for node in nodes if isinstance(node, ast.arg)}
given |= {node.name for node in nodes if isinstance(node, ast.alias)}
assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
sys.exit(bool(given - used or used - given - assigned - set(dir(builtins))))
"#;

/// A function in which two sides can change statements that are far apart.
const LONG_PRICE: &str = "def price(amount):\n    total = amount\n    total = abs(total)\n    total = int(total)\n    return total\n";

/// Makes two sessions of which only the new parameters conflict, so that a split leaves their uses undefined.
fn add_distant_features(world: &World, rebate_assertion: &str) {
    let with = |parameter: &str, before: &str, statement: &str| {
        let code = LONG_PRICE.replace("(amount)", &format!("(amount, {parameter}=0)"));
        code.replace(before, &format!("{statement}\n    {before}"))
    };
    let fee = with("fee", "total = abs", "total += fee");
    work(world, "fee", &[("shop.py", fee), ("test_fee.py", test_of(SEES_FEE))]);
    let rebate = with("rebate", "return", "total -= rebate");
    work(world, "rebate", &[("shop.py", rebate), ("test_rebate.py", test_of(rebate_assertion))]);
}

#[test]
fn neither_true_nor_a_linter_lands_anything_but_the_tests_do() {
    let world = or_leave_out!(world_with(&[("shop.py", LONG_PRICE), ("lint.py", LINTER)]));
    add_distant_features(&world, SEES_REBATE);
    land(&world, "fee", RUN_TESTS).exits(0);

    for check in ["true", "python3 lint.py"] {
        let report = land(&world, "rebate", check).exits(1).json();
        assert_conflict(&report["sessions"][0], "also passes without rebate's");
    }
    assert_tested(&land(&world, "rebate", RUN_TESTS).json()["sessions"][0], &["shop.py"]);
}

#[test]
fn an_import_that_the_split_leaves_unused_is_no_evidence() {
    let base = format!("import math\n\nPI = math.pi\n\n\n{PRICE}");
    let world = or_leave_out!(world_with(&[("shop.py", &base), ("lint.py", LINTER)]));
    for module in ["cmath", "decimal"] {
        let code =
            base.replace("    return", &format!("    total = {module}.f(total)\n    return"));
        work(&world, module, &[("shop.py", format!("import {module}\n{code}"))]);
    }
    assert_conflict(&land_in_turn(&world, ["cmath", "decimal"], "python3 lint.py"), "also passes");
}

#[test]
fn a_check_that_sees_one_side_only_lands_nothing() {
    for (order, unseen) in [(["fee", "rebate"], "rebate's"), (["rebate", "fee"], "the target's")] {
        let world = or_leave_out!(world_with(&[("shop.py", LONG_PRICE)]));
        add_distant_features(&world, SEES_NEITHER);
        let session = land_in_turn(&world, order, RUN_TESTS);
        assert_conflict(&session, &format!("also passes without {unseen}"));
    }
}

#[test]
fn a_caller_in_another_file_that_the_split_would_break_is_no_evidence() {
    let caller = "from shop import price\n\n\ndef bill():\n    return price(10)\n";
    let test = test_of("__import__('cart').bill() == 10");
    let files = [("shop.py", PRICE), ("cart.py", caller), ("test_cart.py", &test)];
    let world = or_leave_out!(world_with(&files));
    add_fee(&world, SEES_FEE);
    let code = price_with("rebate", "total -= rebate");
    work(&world, "rebate", &[("shop.py", code), ("cart.py", caller.replace("10", "10, rebate=0"))]);

    let session = land_in_turn(&world, ["fee", "rebate"], RUN_TESTS);
    assert_conflict(&session, "also passes without rebate's");
}

#[test]
fn every_file_needs_evidence_except_a_document() {
    for (path, start, is_landed) in
        [("steps.conf", "first\n", false), ("guide.rst", "First.\n", true)]
    {
        let world = or_leave_out!(world_with(&[("shop.py", PRICE), (path, start)]));
        for (name, sign, assertion) in [("fee", '+', SEES_FEE), ("rebate", '-', SEES_REBATE)] {
            let code = price_with(name, &format!("total {sign}= {name}"));
            let test = format!("test_{name}.py");
            let other = format!("{start}{name}\n");
            work(&world, name, &[("shop.py", code), (&test, test_of(assertion)), (path, other)]);
        }
        let session = land_in_turn(&world, ["fee", "rebate"], RUN_TESTS);
        if is_landed {
            assert_tested(&session, &[path, "shop.py"]);
        } else {
            assert_conflict(&session, "changes to steps.conf");
        }
    }
}

#[test]
fn a_compiler_that_misses_a_field_in_a_test_is_no_evidence_but_the_test_is() {
    let header = "struct order {\n    int amount;\n};\n\nstatic int price(struct order it) {\n    int total = it.amount;\n    return total;\n}\n";
    let world = or_leave_out!(world_with(&[("shop.h", header)]));
    leave_out_unless!(world.add_programs(&["cc"]).is_some());
    for (name, sign, total) in [("fee", '+', 12), ("rebate", '-', 8)] {
        let code = header
            .replace("};", &format!("    int {name};\n}};"))
            .replace("    return", &format!("    total {sign}= it.{name};\n    return"));
        let test = format!(
            "#include <assert.h>\n#include \"shop.h\"\n\nint main(void) {{\n    assert(price((struct order){{.amount = 10, .{name} = 2}}) == {total});\n}}\n"
        );
        work(&world, name, &[("shop.h", code), (&format!("test_{name}.c"), test)]);
    }
    let compile = "cc -fsyntax-only test_*.c";
    assert_conflict(&land_in_turn(&world, ["fee", "rebate"], compile), "shows nothing");
}
