//! Snapshots of the screen. After a deliberate change, run them with `INSTA_UPDATE=always`.

use crossterm::event::{Event, KeyCode};
use jiff::{SignedDuration, Timestamp};
use pcc_core::claim::{Mode, Target};
use pcc_core::{Claim, DiffStat, Oid, RunReport, SessionName, terminal};
use pcc_git::FileChange;
use pcc_repo::coordination::forecast::{Conflict, Report};
use pcc_repo::views::diff::Diff;
use pcc_repo::views::overview::transcript::{Source, Step};
use pcc_repo::views::overview::{Changes, Message, Overview, SessionOverview};
use pcc_repo::views::phase::Phase;
use pcc_repo::views::review::{Flag, FlagKind, Review};
use pcc_repo::views::status;
use pcc_repo::{backlog, notifications};
use pcc_workflow::action::Action;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Color;
use ratatui::text::Text;
use ratatui::widgets::Widget;
use serde_json::{from_value, json};

use super::{diff, draw, make_safe, matrix};
use crate::tui::keys::{self, Effect};
use crate::tui::log_lines;
use crate::tui::review::load::Loaded;
use crate::tui::state::{JobProgress, Page, Preview, State};
use crate::tui::updates::Update;

fn name(text: &str) -> SessionName {
    SessionName::parse(text).unwrap()
}

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

pub(super) fn session(called: &str, phase: Phase) -> SessionOverview {
    let row = status::Row {
        question: None,
        name: name(called),
        branch: Some(name(called).branch()),
        worktree: format!("/shop.pcc/{called}"),
        target: Some("main".to_owned()),
        phase,
        state: if phase == Phase::NeedsYou {
            status::State::NeedsYou
        } else {
            status::State::Ended
        },
        run_state: None,
        work_state: None,
        dirty: false,
        ahead: 1,
        behind: 0,
        merged: false,
        reverted: false,
        dirty_files: Some(0),
        head: None,
        operation: None,
        created_at: Some(hours_ago(2)),
        last_activity: None,
        cost_usd: Some(0.42),
        port: None,
        repository: "/shop".to_owned(),
        is_main: false,
        is_current: false,
        made_by_pcc: true,
        sandboxed: true,
        pull_request: None,
    };
    let stat = DiffStat { files: 2, insertions: 40, deletions: 3 };
    let folder = row.worktree.clone().into();
    let transcript = Some(Source::RunLog("log".into()));
    SessionOverview {
        row,
        folder,
        run: None,
        transcript,
        claims: Vec::new(),
        changes: Changes { stat, version: 0 },
        asks_at_its_terminal: false,
    }
}

pub(super) fn run(outcome: &str, task: &str, detail: Option<&str>) -> Option<RunReport> {
    let report = json!({
        "id": pcc_core::RunId::random(), "name": "any", "branch": "pcc/any", "provider": "docker",
        "task": task, "dry_run": false, "outcome": outcome, "started_at": hours_ago(2),
        "duration_ms": 95_000, "detail": detail, "resumable": true, "start_commit": "1".repeat(40),
        "commit_count": 0, "commits": [], "diffstat": DiffStat::default(), "flagged": [], "kept": [],
        "refused_hosts": [],
    });
    Some(from_value(report).unwrap())
}

pub(super) fn log(state: &mut State, of: &str, events: impl IntoIterator<Item = pcc_core::Event>) {
    let step = |(event, seconds): (_, u64)| Step { elapsed_ms: Some(seconds * 7000), event };
    let lines = log_lines::lines(events.into_iter().zip(0..).map(step).collect());
    state.apply(Update::Log(name(of), lines));
}

/// With the running session selected. `words` stands for all that an agent can write.
pub(super) fn busy_day(words: &str) -> State {
    let text = || words.to_owned();
    let claim = Claim {
        id: 1,
        session: name("limits"),
        target: Target::file("src/server.rs".as_ref(), Some("handle".to_owned())),
        mode: Mode::Exclusive,
        reason: Some(text()),
        automatic: false,
        stale: false,
        claimed_at: hours_ago(1),
        expires_at: hours_ago(-1),
    };
    let mut sessions = vec![
        session("login", Phase::NeedsYou),
        SessionOverview {
            run: run("timeout", "Migrate", Some(words)),
            ..session("postgres", Phase::Failed)
        },
        SessionOverview { run: run("success", "Document", None), ..session("docs", Phase::Done) },
        SessionOverview {
            run: run("running", words, None),
            claims: vec![claim],
            ..session("limits", Phase::Running)
        },
        session("日本語のとても長い名前です", Phase::Ready),
    ];
    let pull_request = json!({
        "name": "docs", "branch": "pcc/docs", "number": 12, "url": "https://example.com/pull/12",
        "state": "open", "checks": "passing", "seen_at": hours_ago(1),
    });
    sessions[2].row.pull_request = Some(from_value(pull_request).unwrap());
    let message = |kind, from: Option<&str>, read| Message {
        to: name("limits"),
        item: notifications::Notification {
            from_user: false,
            id: 1,
            kind,
            from: from.map(str::to_owned),
            text: text(),
            at: hours_ago(1),
            read,
        },
    };
    let messages = vec![
        message(notifications::NotificationKind::Message, Some("docs"), false),
        message(notifications::NotificationKind::Merge, None, true),
    ];
    let mut state = State::new("shop");
    state.apply(Update::Overview(Ok(Overview { sessions, messages, ..Overview::default() })));
    let tool = |name: &str, detail: &str| pcc_core::Event::Tool {
        name: name.into(),
        detail: detail.into(),
    };
    log(&mut state, "login", [tool("Bash", "rm -r var/cache")]);
    log(
        &mut state,
        "docs",
        [pcc_core::Event::Said { text: "Both routes are covered.\n\nMore.".into() }],
    );
    let events = [
        pcc_core::Event::Note { text: "provider docker".into() },
        pcc_core::Event::Said { text: format!("{words} {words} {words}") },
        tool("Read", words),
        pcc_core::Event::ToolFailed { text: text() },
        pcc_core::Event::Stdout { text: "one li".into() },
        pcc_core::Event::Stdout { text: "ne\tin two pieces\n".into() },
        tool("Bash", &"cargo test && ".repeat(9)),
    ];
    log(&mut state, "limits", events);
    state.select(3);
    state
}

/// A backlog that waits for a usage limit. `words` stands for all that an agent or a task file can say.
fn night(words: &str) -> State {
    let task = |name: &str, state: &str, reason: Option<&str>, has_session: bool| {
        let row = json!({
            "name": name, "state": state, "reason": reason, "session": has_session.then_some(name), "runs": 1,
            "commit": "1".repeat(40), "cost_usd": has_session.then_some(0.42), "task": words, "after": [], "touches": [],
            "goal": "land", "warnings": [], "retry_at": (state == "waiting").then(|| hours_ago(-2)),
            "next_command": format!("git pcc answer {name} TEXT"),
        });
        from_value(row).unwrap()
    };
    let question = format!("{words} Euros or dollars?");
    let limit = "the usage limit is reached; going on at 04:00, in 2h";
    let mut tasks: Vec<backlog::view::Row> = vec![
        task("login", "landed", None, true),
        task("currency", "needs_you", Some(&question), true),
        task("search", "waiting", Some(limit), true),
        task("search-docs", "queued", Some("it comes after search"), false),
    ];
    tasks[1].question = Some(question.clone());
    tasks.extend(
        (1..=9).map(|number| task(&format!("fee-{number}"), "waiting", Some(limit), false)),
    );

    let backlog = backlog::view::Report {
        tasks,
        is_working: true,
        cost_usd: Some(1.26),
        ..Default::default()
    };
    let mut sessions =
        vec![session("currency", Phase::NeedsYou), session("search", Phase::Waiting)];
    sessions[0].row.state = status::State::Ended;
    sessions[0].row.question = Some(question);
    let mut state = State::new("shop");
    state.apply(Update::Overview(Ok(Overview { sessions, backlog, ..Overview::default() })));
    state
}

fn give_a_diff(state: &mut State, words: &str) {
    let text = format!(
        "diff --git a/a.rs b/a.rs\nindex 1..2 100644\n--- a/a.rs\n+++ b/a.rs\n@@ -1,3 +1,3 @@\n \tkept\r\n--- gone\n+{words} {words} {words}\n"
    );
    let files = vec![FileChange { path: "a.rs".into(), insertions: Some(1), deletions: Some(1) }];
    let diff = Diff {
        name: name("limits"),
        target: Some("main".into()),
        base: None,
        files,
        text: text.into(),
    };
    state.apply(Update::Page(Page::Diff(name("limits")), diff::lines(&diff)));
}

fn give_a_forecast(state: &mut State, path: &str) {
    let pair = |one: &str, other: &str| [one, other].map(str::to_owned);
    let conflict =
        |between| Conflict { between, path: path.into(), symbol: None, kind: "content".into() };
    let report = Report {
        conflicts: vec![conflict(pair("login", "limits"))],
        resolvable: vec![conflict(pair("docs", "limits"))],
        order: ["docs", "login", "limits"].map(name).into(),
        targets: vec!["main".into()],
        compared: [pair("login", "limits"), pair("docs", "limits"), pair("docs", "main")].into(),
        ..Report::default()
    };
    state.apply(Update::Page(Page::Forecast, matrix::lines(&report)));
}

pub(super) fn commit(digit: &str) -> Oid {
    from_value(json!(digit.repeat(40))).unwrap()
}

/// Opens a review of `limits` at a commit that is all `digit`, whose one file has this hunk.
pub(super) fn give_a_review(state: &mut State, words: &str, digit: &str, hunk: &str) {
    let check = json!({
        "command": "cargo test", "commit": commit(digit), "passed": false, "duration_ms": 2000, "output": words,
    });
    let findings = json!({ "commit": commit(digit), "text": words, "went_to_the_author": true });
    let review = Review {
        name: "limits".to_owned(),
        task: Some(words.to_owned()),
        closing_words: vec![words.to_owned()],
        check: Some(from_value(check).unwrap()),
        cost_usd: Some(0.42),
        flags: vec![Flag {
            kind: FlagKind::ChangedTest,
            path: Some("a.rs".into()),
            text: words.into(),
        }],
        reviewer: Some(from_value(findings).unwrap()),
        target: Some("main".to_owned()),
        commit: Some(commit(digit)),
        diffstat: DiffStat { files: 1, insertions: 1, deletions: 1 },
        diff: format!("diff --git a/a.rs b/a.rs\n@@ -7,2 +7,2 @@ fn handle\n{hunk}"),
        ..Review::default()
    };
    state.overview.as_mut().unwrap().sessions[3].row.head = Some(commit(digit));
    state.apply(Update::Review(Ok(Some(Box::new(Loaded { name: name("limits"), review })))));
}

pub(super) fn press(state: &mut State, keys: &str) -> Vec<Effect> {
    let key = |letter| if letter == '\r' { KeyCode::Enter } else { KeyCode::Char(letter) };
    keys.chars().filter_map(|letter| keys::handle(state, &Event::Key(key(letter).into()))).collect()
}

pub(super) fn drawn(state: &mut State, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, state)).unwrap();
    terminal.backend().clone()
}

pub(super) const WORDS: &str = "All requests pass through here.";

/// Each pane and dialog, by name.
fn every_screen(words: &str, mut look: impl FnMut(&str, &mut State)) {
    let state = &mut busy_day(words);
    look("log", state);
    press(state, "2");
    give_a_diff(state, words);
    look("diff", state);
    press(state, "3");
    give_a_forecast(state, words);
    look("conflicts", state);
    for (keys, title) in [("4", "messages"), ("5", "details"), ("1\r", "zoomed"), ("\r?", "help")] {
        press(state, keys);
        look(title, state);
    }
    press(state, "?n");
    keys::handle(state, &Event::Paste(format!("{words}\n{words} {words} {words}")));
    look("task", state);
    press(state, "\r6");
    let output = format!("warning: slow\nerror: {words}\nhint: try again");
    let headline = output.lines().nth(1).map(str::to_owned);
    state.apply(Update::Job(0, JobProgress { output, headline, has_succeeded: Some(false) }));
    look("results", state);
    press(state, "d");
    let action = Action::Remove { name: name("limits"), force: true };
    let text = format!("Would remove limits\n  With {words}");
    state.apply(Update::Preview(1, Preview::Allowed { action, text }));
    look("confirmation", state);

    let state = &mut night(words);
    press(state, "7");
    look("backlog", state);
    press(state, "a");
    look("answer", state);

    let state = &mut busy_day(words);
    give_a_review(state, words, "1", &format!(" \tkept\n-gone\n+{words} {words} {words}\n"));
    look("review", state);
    press(state, "Gc");
    keys::handle(state, &Event::Paste(words.to_owned()));
    look("comment", state);
    press(state, "\rG");
    look("commented", state);
    press(state, "A");
    look("approval", state);
}

#[test]
fn each_screen_at_80_by_24() {
    every_screen(WORDS, |title, state| insta::assert_snapshot!(title, drawn(state, 80, 24)));
}

#[test]
fn an_interrupted_task_is_left_to_work_and_stopping_it_says_that_it_cancels() {
    let state = &mut night(WORDS);
    state.overview.as_mut().unwrap().sessions[1].row.phase = Phase::Orphaned;
    press(state, "jx");
    let action = Action::Stop(name("search"));
    state.apply(Update::Preview(1, Preview::Allowed { action, text: "Stops it.".to_owned() }));
    let screen = drawn(state, 80, 24).to_string();
    assert!(screen.contains("run `git pcc work`") && !screen.contains("x collects"), "{screen}");
    assert!(screen.contains("This cancels the task search."), "{screen}");
}

#[test]
fn it_opens_on_a_task_that_needs_the_user_and_shows_each_reason_whole() {
    let mut overview = night(WORDS).overview.unwrap();
    overview.sessions = vec![session("main", Phase::Ready)];
    overview.sessions[0].row.is_main = true;
    overview.backlog.tasks[2].reason = Some(format!("{WORDS} {WORDS} {WORDS} At last."));
    let state = &mut State::new("shop");
    state.apply(Update::Overview(Ok(overview)));
    let screen = drawn(state, 80, 24).to_string();
    assert!(screen.contains("dollars?") && screen.contains("At last."), "{screen}");
}

#[test]
fn a_task_whose_agent_has_done_nothing_yet_shows_what_it_is_for() {
    let state = &mut night(WORDS);
    state.overview.as_mut().unwrap().sessions[1].row.phase = Phase::Running;
    log(state, "search", [pcc_core::Event::Note { text: "provider docker".into() }]);
    let screen = drawn(state, 80, 24).to_string();
    assert!(screen.contains(&format!("running   {WORDS}")), "{screen}");
}

#[test]
fn other_sizes_and_a_list_that_scrolls() {
    insta::assert_snapshot!("wide", drawn(&mut busy_day(WORDS), 120, 20));
    insta::assert_snapshot!("smallest", drawn(&mut busy_day(WORDS), 40, 10));
    insta::assert_snapshot!("too_small", drawn(&mut busy_day(WORDS), 30, 4));
}

#[test]
fn no_size_and_no_text_puts_a_control_character_on_the_screen() {
    let hostile = "\x1b]52;c;aGk=\x07\x1b[2J\u{9b}1m\u{202e}e\u{301}\r\x08界\u{2028}seen";
    every_screen(hostile, |title, state| {
        for (width, height) in [(0, 0), (1, 1), (39, 24), (40, 10), (41, 11), (67, 13), (250, 70)] {
            let shown = drawn(state, width, height);
            let text: String = shown.buffer().content.iter().map(|cell| cell.symbol()).collect();
            assert!(!text.contains(terminal::is_unsafe), "{title}: {text:?}");
            assert!(width < 250 || text.contains("seen"), "{title}");
        }
    });
}

#[test]
fn the_last_step_takes_out_control_characters_and_unwanted_colour() {
    let mut buffer = Buffer::with_lines(["ab"]);
    buffer[(0, 0)].set_symbol("\x1b").set_fg(Color::Red);
    make_safe(&mut buffer, false);
    assert_eq!(buffer, Buffer::with_lines(["\u{fffd}b"]));
}

#[test]
fn a_diff_is_coloured_by_each_lines_part_in_it() {
    let state = &mut busy_day(WORDS);
    give_a_diff(state, WORDS);
    let mut buffer = Buffer::with_lines([" "; 6]);
    Text::from(state.page.take().unwrap().1).render(buffer.area, &mut buffer);
    let starts: Vec<_> = buffer.content[1..].iter().map(|cell| (cell.symbol(), cell.fg)).collect();
    let plain = Color::Reset;
    let hunk = Color::Cyan;
    assert_eq!(
        starts,
        [("d", plain), ("@", hunk), (" ", plain), ("-", Color::Red), ("+", Color::Green)]
    );
}

#[test]
fn a_log_that_is_scrolled_back_stays_still() {
    let state = &mut busy_day(WORDS);
    let count_to = |last: u32| {
        (1..=last).map(|number| pcc_core::Event::Said { text: format!("step {number}.") })
    };
    let pane = |state: &mut State| {
        drawn(state, 80, 24)
            .to_string()
            .lines()
            .skip(8)
            .map(str::to_owned)
            .collect::<Vec<_>>()
            .concat()
    };
    log(state, "limits", count_to(100));
    pane(state);
    press(state, "b");
    let before = pane(state);
    assert!(before.contains("step 80.") && !before.contains("step 100."), "{before}");
    log(state, "limits", count_to(200));
    assert_eq!(pane(state), before);
    press(state, "G");
    assert!(pane(state).contains("step 200."));
}

#[test]
fn only_a_key_after_the_right_preview_confirms() {
    let state = &mut busy_day(WORDS);
    let preview = |number, of| {
        Update::Preview(
            number,
            Preview::Allowed { action: Action::Land(name(of)), text: String::new() },
        )
    };
    assert!(matches!(press(state, "lnkly")[..], [Effect::Preview(1, _), Effect::Preview(2, _)]));
    state.apply(preview(1, "limits"));
    assert!(press(state, "y").is_empty());
    state.apply(preview(2, "docs"));
    assert!(keys::handle(state, &Event::Paste("y".into())).is_none());
    let [Effect::Start(_, command)] = &press(state, "y")[..] else { panic!("nothing began") };
    assert_eq!(command.label(), "git pcc land docs");
}

#[test]
fn a_task_without_a_session_can_be_selected_and_written_to() {
    let state = &mut night(WORDS);
    press(state, &"j".repeat(20));
    let screen = drawn(state, 80, 24).to_string();
    assert!(screen.contains("▸search-docs"), "{screen}");
    let [Effect::Start(_, command)] = &press(state, "iNow\r")[..] else { panic!("nothing began") };
    assert_eq!(command.label(), "git pcc send --now search-docs");
}

#[test]
fn the_selection_follows_its_session() {
    let state = &mut busy_day(WORDS);
    let sessions = vec![session("limits", Phase::Failed), session("docs", Phase::Done)];
    state.apply(Update::Overview(Ok(Overview { sessions, ..Overview::default() })));
    assert_eq!(state.selected_session().unwrap().row.name, name("limits"));
}
