//! Tests that every release can read all that an earlier one has stored. Each folder in `formats/`
//! is a fixture that `make.sh` left with the program of its time, and is named after the versions
//! of its two databases.

mod contents;

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::Connection;
use serde_json::json;

use super::record::{HOW_TO_RECORD, is_recording};
use crate::support::model::{self, Turn};
use crate::support::needs::{need, project_file};
use crate::support::{Finished, World};

/// The home folder that the program sees while a fixture is made, so that no real path is stored.
const HOME: &str = "/fixture";
const STATE: &str = "repo/.git/pcc/state.db";
const LEDGER: &str = ".local/state/git-pcc/ledger.db";
const STORE: &str = "--git-dir=.git/pcc-snapshots";
/// Each part of a fixture, and its path under the home folder.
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

fn fixtures_folder() -> PathBuf {
    project_file("tests/cli/compatibility/formats")
}

/// Returns the first column of each row of a query.
fn query_column(database: &Path, sql: &str) -> Vec<String> {
    // With `immutable`, SQLite creates no write-ahead log beside a committed file.
    let database = Connection::open(format!("file:{}?immutable=1", database.display())).unwrap();
    let mut query = database.prepare(sql).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Copies a file or a folder. Empty folders are left out, as a commit would leave them out.
fn copy_files(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let target =
                to.iter().chain(entry.path().strip_prefix(from).unwrap()).collect::<PathBuf>();
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// Returns a world with new databases, and the folder that the fixture of their format belongs in.
fn current_format() -> (World, PathBuf) {
    let world = World::new();
    world.shell(&world.repo, "git pcc claim README.md; git pcc budget");
    let [state, ledger] = [STATE, LEDGER].map(|database| {
        query_column(
            &world.home.join(database),
            "SELECT '' || user_version FROM pragma_user_version",
        )
    });
    (world, fixtures_folder().join(format!("state-{}-ledger-{}", state[0], ledger[0])))
}

/// Runs `make.sh` with the current program, and saves what that has stored in the folder `fixture`.
fn make_fixture(fixture: &Path) -> Option<()> {
    if !need(cfg!(target_os = "linux"), "Linux") {
        return None;
    }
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
    let check_runs = json!({ "check_runs": [{ "name": "test", "conclusion": "failure" }] });
    github.answer("GET /check-runs", usize::MAX, 200, check_runs);
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    world.set("HOME", HOME);
    world.set("PATH", format!("{}:/usr/bin:/bin", world.root.join("bin").display()));

    // The script runs under bubblewrap, which shows it the home folder at a fixed path.
    let mut script = world.command("timeout");
    script.args(["300", "bwrap", "--die-with-parent"]);
    for path in fs::read_dir("/").unwrap().map(|entry| entry.unwrap().path()) {
        match fs::read_link(&path) {
            Ok(target) => script.arg("--symlink").args([target, path]),
            Err(_) => script.arg("--dev-bind-try").args([&path, &path]),
        };
    }
    script.arg("--bind").arg(&world.home).args([HOME, "--chdir", &format!("{HOME}/repo"), "sh"]);
    Finished::of(script.arg(fixtures_folder().join("make.sh"))).exits(0);

    fs::create_dir(fixture).unwrap();
    for (part, location) in
        PARTS.map(|(part, location)| (fixture.join(part), world.home.join(location)))
    {
        if part.extension().is_some_and(|extension| extension == "db") {
            Connection::open(location).unwrap().execute("VACUUM INTO ?1", [part.to_str()]).unwrap();
            Connection::open(part).unwrap().pragma_update(None, "journal_mode", "WAL").unwrap();
        } else {
            copy_files(&location, &part);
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

    // The fixture is committed, so it must not name this machine's scratch folder.
    let scratch = world.root.file_name().unwrap().to_str().unwrap();
    let search = format!(
        "! {{ git {STORE} cat-file --batch-all-objects --batch; find '{}' -type f -exec cat {{}} +; }} | grep -ao '.*{scratch}.*'",
        fixture.display()
    );
    world.shell(&world.repo, &search);
    Some(())
}

/// Moves the times of claims, notifications and spending to now, since they expire by the clock.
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

/// Makes a world from a fixture. It has no GitHub token, so nothing contacts the stored address of
/// GitHub.
fn restore(fixture: &Path) -> World {
    let mut world = World::empty();
    let bundle = fixture.join("refs.bundle");
    world.git(&["init", "-q", "-b", "unborn"]);
    world.git(&["fetch", "-q", bundle.to_str().unwrap(), "refs/*:refs/*"]);
    world.shell(&world.repo, "git switch -q main; for name in job open shipped; do git worktree add -q ../repo.pcc/$name pcc/$name; done");
    for (part, location) in PARTS {
        copy_files(&fixture.join(part), &world.home.join(location));
    }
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

fn assert_is_fully_readable(fixture: &Path) {
    for database in ["state.db", "ledger.db"].map(|name| fixture.join(name)) {
        for table in query_column(&database, "SELECT name FROM sqlite_schema WHERE type = 'table'")
        {
            let found = query_column(&database, &format!("SELECT '' FROM {table}"));
            assert!(!found.is_empty(), "make.sh must leave a row in {table}");
        }
    }
    let world = restore(fixture);
    contents::assert_sessions_and_runs(&world);
    if !fixture.ends_with("state-4-ledger-1") {
        contents::assert_own_checks(&world);
    }
    contents::assert_coordination(&world);
    contents::assert_user_level_data(&world);
    contents::assert_the_log_can_be_undone(&world);
}

#[test]
fn every_stored_format_is_read_whole() {
    let folders = fs::read_dir(fixtures_folder()).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert!(folders.iter().any(|path| path.ends_with("state-4-ledger-1")));
    for fixture in &folders {
        assert_is_fully_readable(fixture);
    }
}

#[test]
fn released_snapshots_move_out_of_reach_of_a_push_and_of_git_gc() {
    let world = restore(&fixtures_folder().join("state-4-ledger-1"));
    let list = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/pcc/ops"];
    let released = world.git(&list);
    let draft = world.git(&["rev-parse", "refs/pcc/ops/4/open:draft.txt"]);
    world.pcc(&["status"]).exits(0);

    assert_eq!(world.git(&[&[STORE], &list[..]].concat()), released);
    let left = world.git(&["for-each-ref", "--format=%(refname)", "refs/pcc"]);
    assert!(left.lines().all(|name| name.contains("/kept/")) && !left.is_empty(), "{left}");
    world.collect_garbage();
    Finished::of(world.command("git").args(["cat-file", "-e", &draft])).exits(1);
    assert_eq!(world.snapshot_file("4:draft.txt"), "draft");
    contents::assert_sessions_and_runs(&world);
    contents::assert_the_log_can_be_undone(&world);
}

#[test]
fn what_is_stored_today_is_read_whole() {
    let (world, folder) = current_format();
    let fresh = world.root.join("fixture");
    or_leave_out!(make_fixture(&fresh));
    assert_is_fully_readable(&fresh);
    if is_recording() && !folder.exists() {
        copy_files(&fresh, &folder);
    }
}

#[test]
fn the_current_format_has_a_fixture_and_has_not_changed_since() {
    let (world, folder) = current_format();
    assert!(folder.exists(), "{} is missing; {HOW_TO_RECORD}", folder.display());
    let schema = |database: PathBuf| {
        query_column(&database, "SELECT sql FROM sqlite_schema WHERE sql NOTNULL ORDER BY name")
    };
    for (part, location) in &PARTS[..2] {
        assert_eq!(
            schema(world.home.join(location)),
            schema(folder.join(part)),
            "This is a break: a released migration of {part} has changed. Add a new one instead."
        );
    }
}
