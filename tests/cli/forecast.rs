//! Tests `git pcc forecast`, which predicts conflicts between sessions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::claims::DB;
use crate::support::{Finished, World, eventually, rows, tree};

fn forecast(world: &World, code: i32) -> Value {
    world.pcc(&["forecast", "--json"]).exits(code).json()
}

const FIELDS: [&str; 4] = ["between", "path", "symbol", "kind"];

#[test]
fn real_conflicts_are_told_from_those_that_resolve_and_nothing_is_touched() {
    let world = World::new();
    world.commit("db.rs", DB);
    world.commit("long.txt", &"line\n".repeat(20));
    world.session(
        "a",
        "sed -i 's/ 1$/ 10/' db.rs; git commit -qam Ten; echo a > new.txt; git mv long.txt a.txt",
    );
    world.session(
        "b",
        "sed -i 's/ 1$/ 11/' db.rs; echo b > new.txt; git mv long.txt b.txt; git rm -q README.md",
    );
    world.session("c", "echo 'fn c() {}' >> db.rs; git commit -qam C");
    world.session("d", "echo 'fn d() {}' >> db.rs; git add .");
    world.session("empty", "");
    world.commit("README.md", "changed\n");
    let everything = || {
        (
            tree(&world.repo.with_added_extension("pcc"), true),
            tree(&world.repo.join(".git/objects"), true),
            world.shell(
                &world.repo,
                "git for-each-ref; cat .git/index .git/worktrees/*/index | cksum",
            ),
        )
    };
    let before = everything();
    let report = forecast(&world, 1);
    assert_eq!(everything(), before);
    assert_eq!(
        rows(&report["conflicts"], &FIELDS),
        [
            "[a,b] a.txt null rename",
            "[a,b] b.txt null rename",
            "[a,b] db.rs Store::open concurrent_edit",
            "[a,b] long.txt null rename",
            "[a,b] new.txt null add_add",
            "[b,main] README.md null modify_delete",
        ]
    );
    assert_eq!(
        (rows(&report["resolvable"], &FIELDS[..2]), &report["order"]),
        (vec!["[c,d] db.rs".to_owned()], &json!(["c", "d", "a", "b"]))
    );
    world.pcc(&["forecast"]).says(" 3 a     .  .     5  .").says("Landing order: c, d, a, b");
    world.pcc(&["forecast", "c"]).exits(0);
    world
        .pcc_in(&world.worktree("b"), &["conflicts", "README.md"])
        .exits(1)
        .says("b and main: README.md");
    let coming = world.pcc_in(&world.worktree("c"), &["conflicts", "--json"]).exits(0).json();
    assert_eq!(coming["files"][0]["hunks"][0]["suggestions"][0]["text"], "fn c() {}\nfn d() {}\n");
}

#[test]
fn changes_that_merge_cleanly_and_then_break_are_warned_of() {
    let world = World::new();
    world.commit("lib.py", "def parse(text):\n    return text.strip().lower()\n\n\ndef load(path):\n    pass\n\n\ndef drop():\n    pass\n");
    world.commit("old.py", "parse('')\n");
    world.session("a", "sed -i -e s/parse/parse_config/ -e 's/path)/path, mode)/' -e '/drop/,$d' lib.py; echo 'def helper(): 1' > a.py; git add .; git commit -qm A");
    world.session("b", "printf 'parse(1)\\nload(2)\\nlib.drop()\\ndef helper(): 2\\n' > b.py; echo 'fn x() { parse(1) }' > b.rs");
    world.session("c", "echo '# parse(1)' >> old.py");
    world.pcc(&["new", "stacked", "--base", "pcc/a"]).exits(0);
    world.shell(&world.worktree("stacked"), "echo 'parse_config(1)' > s.py");
    let report = forecast(&world, 0);
    let of_a = rows(&report["breaks"], &["between", "symbol", "kind", "now", "other_path"])
        .into_iter()
        .filter(|row| row.starts_with("[a,") || row.contains("c,") || row.contains(",c]"));
    assert_eq!(
        of_a.collect::<Vec<_>>(),
        [
            "[a,b] drop removed null b.py",
            "[a,b] load signature_changed (path, mode) b.py",
            "[a,b] parse renamed parse_config b.py",
            "[a,b] helper same_name null b.py"
        ]
    );
    assert_eq!(report["order"], json!(["c", "a", "stacked", "b"]));
}

#[test]
fn a_sandboxs_checkpoint_counts_as_its_work() {
    let mut world = or_leave_out!(World::on("native"));
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    let a = world.session("a", "echo a > README.md");
    world.start_paused(&[], "echo job > README.md", "");
    eventually("a is told", || world.pcc_in(&a, &["inbox"]).stdout.contains("conflict with job"));
    assert_eq!(rows(&forecast(&world, 1)["conflicts"], &FIELDS[..2]), ["[a,job] README.md"]);
    world.release();
}

#[test]
fn textual_conflicts_agree_with_merge_tree_on_seeded_random_histories() {
    let mut total = 0;
    for seed in 1..=12u64 {
        let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut below = |limit: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) % limit
        };
        let world = World::new();
        world.shell(&world.repo, "mkdir d; for f in 0.py 1.txt d/2.py d/3.txt; do seq 12 | sed \"s,.*,v&_$(echo $f | tr -dc 0-9) = 0,\" > $f; done; git add .; git commit -qm Base");
        let mut change = || {
            let file = ["0.py", "1.txt", "d/2.py", "d/3.txt"][below(4) as usize];
            let line = below(12) + 1;
            let value = below(1000);
            let script = match below(10) {
                0 => format!("rm {file}"),
                1 => format!("mv {file} moved{}", below(2)),
                2 => format!("mv d e{}", below(2)),
                3 => format!("echo {value} > d/new"),
                4 => format!("rm -rf place; mkdir place; echo {value} > place/in"),
                5 => format!("rm -rf place; echo {value} > place"),
                _ => format!("sed -i '{line}s/=.*/= {value}/' {file}"),
            };
            format!("({script}) 2>/dev/null || true\n")
        };
        let commit = "git add -A; git commit -q --allow-empty -m Work\n";
        let names = ["a", "b", "c", "d"];
        for name in names {
            world.session(name, &[change(), commit.to_owned(), change(), change()].concat());
            if seed % 2 == 0 {
                world.shell(&world.repo, &(change() + commit));
            }
        }
        let report = world.pcc(&["forecast", "--json"]).json();
        let found: BTreeSet<String> = ["conflicts", "resolvable"]
            .iter()
            .flat_map(|list| rows(&report[list], &FIELDS[..2]))
            .collect();

        for name in &names {
            world.shell(&world.worktree(name), commit);
        }
        let mut wanted = BTreeSet::new();
        for (at, one) in names.iter().enumerate() {
            for other in names[at + 1..].iter().chain(&["main"]) {
                let [ours, theirs] = [one, other].map(|name| {
                    if *name == "main" { "main".to_owned() } else { format!("pcc/{name}") }
                });
                let merge = Finished::of(world.command("git").args([
                    "merge-tree",
                    "--write-tree",
                    "--name-only",
                    "--no-messages",
                    &ours,
                    &theirs,
                ]));
                let pair = format!("[{one},{other}]");
                assert_eq!(
                    merge.code == 1,
                    found.iter().any(|row| row.starts_with(&pair)),
                    "seed {seed}: {pair}"
                );
                // Git renames a file that is in a folder's way, by adding its side's name.
                wanted.extend(
                    merge
                        .stdout
                        .lines()
                        .skip(1)
                        .map(|path| format!("{pair} {}", path.split('~').next().unwrap())),
                );
            }
        }
        assert_eq!(found, wanted, "seed {seed}");
        total += wanted.len();
    }
    assert!(total > 50, "{total}");
}

#[test]
fn a_target_and_its_remote_that_have_diverged_both_count() {
    let world = World::new();
    world.session("a", "echo a > README.md");
    world.commit("README.md", "remote\n");
    world.shell(&world.repo, "git remote add origin /nowhere; git update-ref refs/remotes/origin/main HEAD; git reset -q --hard HEAD~");
    world.commit("local", "");
    assert_eq!(
        rows(&forecast(&world, 1)["conflicts"], &FIELDS[..2]),
        ["[a,origin/main] README.md"]
    );
}
