//! What the dashboard shows, and how it keeps up.

use std::fs;

use serde_json::json;

use super::Dashboard;
use crate::support::model::{Turn, bash};
use crate::support::{Terminal, World, assert_has, eventually};

#[test]
fn a_session_that_needs_the_user_rises_and_calls_once() {
    let world = World::new();
    let notes = world.root.join("notes");
    world.write_script(
        world.root.join("bin/notify-send"),
        &format!("echo \"$@\" >> {}", notes.display()),
    );
    world.pcc(&["config", "set", "dashboard.notify", "true"]).exits(0);
    let [early, late] = ["early", "late"].map(|name| world.session(name, ""));
    [&early, &late].iter().for_each(|folder| world.event(folder, "UserPromptSubmit"));
    let mut screen = Dashboard::open(&world, &["--bell"]);
    screen.wait_for("▸early working");

    world.hook(&late, "PermissionRequest", "Bash", json!({}));
    screen.wait_until("late is first", |lines| lines[2].starts_with("late needs you"));
    screen.wait_for("1 needs you 1 at work");
    screen.wait_for("▸early working");
    eventually("the desktop is told", || notes.exists());
    world.event(&early, "Stop");
    eventually("it is told again", || fs::read_to_string(&notes).unwrap().contains("early"));
    let told = "--app-name=git-pcc -- git-pcc";
    assert_eq!(world.read(&notes), format!("{told} late: needs you\n{told} early: idle\n"));
    screen.quit();
    assert_eq!(screen.0.raw().matches('\x07').count(), 2);
}

#[test]
fn commits_edits_claims_and_conflicts_appear_unasked() {
    let world = World::new();
    let one = world.session("one", "echo one > README.md; git commit -qam One");
    let mut screen = Dashboard::open(&world, &[]);
    screen.press("3", "1 one");
    let two = world.session("two", "echo two > README.md");
    screen.wait_for("conflict one and two: README.md");
    screen.wait_for("1 one 1");
    world.pcc_in(&one, &["claim", "-x", "README.md", "-m", "rewording"]).exits(0);
    screen.wait_for("one ready*+1 -1 1x");
    screen.select("one");
    screen.press("5", "claim README.md (exclusive): rewording");

    screen.select("two");
    screen.press("2", "+two");
    // Neither git nor a hook hears of this, and its numbers stay the same.
    world.write(two.join("README.md"), "owt\n");
    screen.wait_for("+owt");
    world.shell(&one, "git rebase main --exec false >/dev/null 2>&1 || true");
    screen
        .wait_until("one is first", |lines| lines[2].starts_with("one stuck a rebase has stopped"));
    screen.quit();
    assert!(!screen.0.raw().contains('\x07'));
}

#[test]
fn looking_at_messages_leaves_them_for_the_agent() {
    let world = World::new();
    let folder = world.session("reader", "");
    let mut screen = Dashboard::open(&world, &[]);
    screen.select("reader");
    screen.press("4mmind the schema\r", "user → reader waiting");
    screen.press("\x0c", "mind the schema");
    assert_has(&world.told(&folder), "mind the schema");
    screen.wait_for("user → reader delivered");
    screen.quit();
}

#[test]
fn a_local_agents_log_comes_from_its_transcript() {
    let mut world = World::new();
    let _server =
        or_leave_out!(world.local_agent(vec![bash("mkdir made"), Turn::Say("All made.")]));
    let mut screen = Dashboard::open(&world, &[]);
    let start = ["start", "--", "--permission-mode", "default", "Make it"];
    let mut agent = Terminal::run(world.command("git-pcc").args(start), 40, 120);
    agent.wait_for("Do you want to proceed?");
    screen.wait_for("▸main needs you asks: May it use Bash for `mkdir made`?");
    screen.wait_for("Bash mkdir made");
    screen.confirm("x", "git pcc stop main?", "▸main ended");
    agent.finish();
    assert!(!world.repo.join("made").exists());
    screen.quit();
}

#[test]
fn no_escape_sequence_of_an_agent_a_file_or_a_branch_reaches_the_terminal() {
    const HOSTILE: &str = "\x1b]52;c;aGk=\x07\x1b[9m\u{9b}9m\u{202e}";
    let world = or_leave_out!(World::on("native"));
    world.write("evil", format!("{HOSTILE}payload\n"));
    world.git(&["add", "."]);
    world.git(&["commit", "-qm", "Add"]);
    let script = r#"cat evil; cp evil "$(cat evil)"; git add .; git commit -qF evil; exit 3"#;
    world.sh(&[], script).exits(1);
    let other = world.session("other", "git switch -qc 'odd\u{9b}9m\u{202e}branch'");
    world.write(other.join(format!("{HOSTILE}payload")), "clash\n");
    world.pcc_in(&other, &["send", "job", &format!("{HOSTILE}letter")]).exits(0);
    world
        .pcc_in(&world.worktree("job"), &["claim", "evil", "-m", &format!("{HOSTILE}why")])
        .exits(0);

    let mut screen = Dashboard::open(&world, &[]);
    screen.wait_for("▸job failed");
    screen.wait_for(r"on odd\u{9b}9m");
    let panes = [
        ("1", "payload"),
        ("2", r"+\u{1b}]52"),
        ("3", r"conflict*\u{1b}]52"),
        ("4", "letter"),
        ("5", "why"),
    ];
    panes.into_iter().for_each(|(key, text)| screen.press(key, text));
    screen.press("d", "unmerged commit");
    screen.press("n", "n new");
    screen.quit();
    let raw = screen.0.raw();
    for sequence in ["\x1b]", "\x07", "\x1b[9m", "\u{9b}", "\u{202e}"] {
        assert!(!raw.contains(sequence), "{sequence:?}");
    }
}

#[test]
fn a_broken_database_leaves_the_sessions_and_a_warning() {
    let world = World::new();
    world.session("feature", "echo work > work.txt");
    world.write(".git/pcc/state.db", "not a database ".repeat(500));
    let mut screen = Dashboard::open(&world, &[]);
    screen.wait_for("feature ready*+1 -0");
    screen.wait_for("warning:*left out");
    screen.quit();
}

#[test]
fn cleanup_does_not_take_the_dashboards_git_for_someone_at_work() {
    let world = World::new();
    let folder = world.session("merged", "echo work > work.txt; git add .; git commit -qm Work");
    world.git(&["merge", "-q", "pcc/merged"]);
    let mut screen = Dashboard::open(&world, &[]);
    // The next git to read the file in a linked worktree stays there for a while.
    let mark = world.root.join("reading");
    let filter =
        format!("[ -f .git ] && /bin/mkdir {} 2>&- && /bin/sleep 5; /bin/cat", mark.display());
    world.write(".git/info/attributes", "work.txt filter=slow\n");
    world.git(&["config", "filter.slow.clean", &filter]);
    world.shell(&folder, "touch -t 200101010000 work.txt");
    eventually("the dashboard reads the file", || mark.exists());
    world.pcc(&["cleanup"]).exits(0).says("Removed merged");
    screen.wait_for("1 session ");
    screen.quit();
}
