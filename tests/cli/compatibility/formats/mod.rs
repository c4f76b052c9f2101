//! What a release has stored is read whole by every later one. Each folder in `formats/` was left by `make.sh` with the
//! program of its time, and is named after the versions of its two databases.

mod contents;

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::Connection;
use serde_json::json;

use super::record::{HOW_TO_RECORD, is_recording};
use crate::support::model::{self, Turn};
use crate::support::needs::need;
use crate::support::places::project_file;
use crate::support::{Finished, World};

/// The home folder that the program sees while a fixture is made, so that no real path is stored.
const HOME: &str = "/fixture";
const STATE: &str = "repo/.git/pcc/state.db";
const LEDGER: &str = ".local/state/git-pcc/ledger.db";
const STORE: &str = "--git-dir=.git/pcc-snapshots";
/// Each part of a fixture, and its place under the home folder.
const PARTS: [(&str, &str); 9] = [
    ("state.db", STATE),
    ("ledger.db", LEDGER),
    ("usage", ".local/state/git-pcc/usage"),
    ("templates", ".config/git-pcc/templates"),
    ("logs", "repo/.git/pcc/logs"),
    ("removed", "repo/.git/pcc/removed"),
    ("job/pcc-origin.json", "repo/.git/worktrees/job/pcc-origin.json"),
    ("open/pcc-origin.json", "repo/.git/worktrees/open/pcc-origin.json"),
    ("shipped/pcc-origin.json", "repo/.git/worktrees/shipped/pcc-origin.json"),
];

fn formats() -> PathBuf {
    project_file("tests/cli/compatibility/formats")
}

fn column(database: &Path, sql: &str) -> Vec<String> {
    // So that a committed file gets no log beside it.
    let database = Connection::open(format!("file:{}?immutable=1", database.display())).unwrap();
    let mut query = database.prepare(sql).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Leaves out empty folders, as a commit would.
fn copy(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let target =
                PathBuf::from_iter(to.iter().chain(entry.path().strip_prefix(from).unwrap()));
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// A world with new databases, and the folder of their format.
fn current() -> (World, PathBuf) {
    let world = World::new();
    world.shell(&world.repo, "git pcc claim README.md; git pcc budget");
    let [state, ledger] = [STATE, LEDGER].map(|it| {
        column(&world.home.join(it), "SELECT '' || user_version FROM pragma_user_version")
    });
    (world, formats().join(format!("state-{}-ledger-{}", state[0], ledger[0])))
}

fn make(fixture: &Path) -> Option<()> {
    need(cfg!(target_os = "linux"), "Linux").then_some(())?;
    let mut world = World::on("native")?;
    let github = world.github();
    let asked = world.home.join("asked");
    let model = model::serve_by(move |prompt, _| {
        if prompt == "never" {
            fs::write(&asked, "").unwrap();
            loop {
                std::thread::park();
            }
        }
        Turn::Say("Done")
    });
    world.use_model(&model);
    github.state.lock().unwrap().check_runs = vec![json!({ "conclusion": "failure" })];
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    world.set("HOME", HOME);
    world.set("PATH", format!("{}:/usr/bin:/bin", world.root.join("bin").display()));
    let mut script = world.command("timeout");
    script.args(["300", "bwrap", "--die-with-parent"]);
    for path in fs::read_dir("/").unwrap().map(|entry| entry.unwrap().path()) {
        match fs::read_link(&path) {
            Ok(target) => script.arg("--symlink").args([target, path]),
            Err(_) => script.arg("--dev-bind-try").args([&path, &path]),
        };
    }
    script.arg("--bind").arg(&world.home).args([HOME, "--chdir", &format!("{HOME}/repo"), "sh"]);
    Finished::of(script.arg(formats().join("make.sh"))).exits(0);

    fs::create_dir(fixture).unwrap();
    for (part, place) in PARTS.map(|(part, place)| (fixture.join(part), world.home.join(place))) {
        if part.extension().is_some_and(|it| it == "db") {
            Connection::open(place).unwrap().execute("VACUUM INTO ?1", [part.to_str()]).unwrap();
            Connection::open(part).unwrap().pragma_update(None, "journal_mode", "WAL").unwrap();
        } else {
            copy(&place, &part);
        }
    }
    let bundle = fixture.join("refs.bundle");
    world.git(&[
        "bundle",
        "create",
        "-q",
        bundle.to_str().unwrap(),
        "--branches",
        "--glob=refs/pcc",
    ]);
    let snapshots = fixture.join("snapshots.bundle");
    world.git(&[STORE, "bundle", "create", "-q", snapshots.to_str().unwrap(), "--glob=refs/pcc"]);
    let scratch = world.root.file_name().unwrap().to_str().unwrap();
    let search = format!(
        "! {{ git {STORE} cat-file --batch-all-objects --batch; find '{}' -type f -exec cat {{}} +; }} | grep -ao '.*{scratch}.*'",
        fixture.display()
    );
    world.shell(&world.repo, &search);
    Some(())
}

/// Claims, news and budgets go by the clock, so their times are moved as if they were stored just now.
fn make_recent(world: &mut World) {
    let now = Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    // A zone in which it is noon, so that the day cannot end during the test.
    world.set("TZ", format!("NOON{}", now.hour() - 12));
    let at = now.timestamp().as_millisecond();
    let day = now.date();
    for (database, sql) in [
        (
            STATE,
            format!(
                "UPDATE claims SET expires_ms = expires_ms - at_ms + {at}; UPDATE news SET at_ms = {at}"
            ),
        ),
        (
            LEDGER,
            format!(
                "UPDATE spending SET day = '{day}'; UPDATE holds SET record = json_set(record, '$.payer.day', '{day}')"
            ),
        ),
    ] {
        Connection::open(world.home.join(database)).unwrap().execute_batch(&sql).unwrap();
    }
}

/// It has no token, so nothing asks the stored address of GitHub.
fn restore(fixture: &Path) -> World {
    let mut world = World::empty();
    let bundle = fixture.join("refs.bundle");
    world.git(&["init", "-q", "-b", "unborn"]);
    world.git(&["fetch", "-q", bundle.to_str().unwrap(), "refs/*:refs/*"]);
    world.shell(&world.repo, "git switch -q main; for name in job open shipped; do git worktree add -q ../repo.pcc/$name pcc/$name; done");
    PARTS.iter().for_each(|(part, place)| copy(&fixture.join(part), &world.home.join(place)));
    let snapshots = fixture.join("snapshots.bundle");
    if snapshots.exists() {
        let make_the_store = format!(
            "git {STORE} init -q --bare --template=; git {STORE} fetch -q '{}' 'refs/*:refs/*'
            cd .git/pcc-snapshots; mkdir linked
            printf '../../objects\\n../linked\\n' > objects/info/alternates",
            snapshots.display()
        );
        world.shell(&world.repo, &make_the_store);
    }
    make_recent(&mut world);
    world
}

fn assert_is_read_whole(fixture: &Path) {
    for database in ["state.db", "ledger.db"].map(|name| fixture.join(name)) {
        for table in column(&database, "SELECT name FROM sqlite_schema WHERE type = 'table'") {
            let found = column(&database, &format!("SELECT '' FROM {table}"));
            assert!(!found.is_empty(), "make.sh must leave a row in {table}");
        }
    }
    let world = restore(fixture);
    contents::assert_sessions_and_runs(&world);
    if !fixture.ends_with("state-4-ledger-1") {
        contents::assert_own_checks(&world);
    }
    contents::assert_coordination(&world);
    contents::assert_the_users_own(&world);
    contents::assert_the_log_can_be_undone(&world);
}

#[test]
fn every_stored_format_is_read_whole() {
    let folders = fs::read_dir(formats()).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|it| it.is_dir()).collect();
    assert!(folders.iter().any(|it| it.ends_with("state-4-ledger-1")));
    folders.iter().for_each(|fixture| assert_is_read_whole(fixture));
}

#[test]
fn released_snapshots_move_out_of_reach_of_a_push_and_of_git_gc() {
    let world = restore(&formats().join("state-4-ledger-1"));
    let list = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/pcc/ops"];
    let released = world.git(&list);
    let draft = world.git(&["rev-parse", "refs/pcc/ops/4/open:draft.txt"]);
    world.pcc(&["status"]).exits(0);

    assert_eq!(world.git(&[&[STORE], &list[..]].concat()), released);
    let left = world.git(&["for-each-ref", "--format=%(refname)", "refs/pcc"]);
    assert!(left.lines().all(|name| name.contains("/kept/")) && !left.is_empty(), "{left}");
    world.collect_garbage();
    Finished::of(world.command("git").args(["cat-file", "-e", &draft])).exits(1);
    assert_eq!(world.saved("4:draft.txt"), "draft");
    contents::assert_sessions_and_runs(&world);
    contents::assert_the_log_can_be_undone(&world);
}

#[test]
fn what_is_stored_today_is_read_whole() {
    let (world, folder) = current();
    let fresh = world.root.join("fixture");
    or_leave_out!(make(&fresh));
    assert_is_read_whole(&fresh);
    if is_recording() && !folder.exists() {
        copy(&fresh, &folder);
    }
}

#[test]
fn the_current_format_has_a_fixture_and_has_not_changed_since() {
    let (world, folder) = current();
    assert!(folder.exists(), "{} is missing; {HOW_TO_RECORD}", folder.display());
    let schema =
        |it: PathBuf| column(&it, "SELECT sql FROM sqlite_schema WHERE sql NOTNULL ORDER BY name");
    for (part, place) in &PARTS[..2] {
        assert_eq!(
            schema(world.home.join(place)),
            schema(folder.join(part)),
            "This is a break: a released migration of {part} has changed. Add a new one instead."
        );
    }
}
