//! Tests task files as people type them.

use super::*;

#[track_caller]
fn assert_tasks(text: &str, wanted: &[&str]) {
    let file = parse(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let prompts: Vec<_> = file.tasks.iter().map(|task| task.prompt.as_str()).collect();
    assert_eq!(prompts, wanted, "{text:?}");
}

#[track_caller]
fn assert_unclear(text: &str, line: usize, cause: &str) {
    let error = parse(text).expect_err(text);
    let start = format!("the task file is unclear: line {line}, ");
    assert!(
        error.message.starts_with(&start) && error.message.contains(cause),
        "{text:?}: {error}"
    );
    assert!(error.hint.is_some());
}

fn afters(text: &str) -> Vec<Option<TaskDependency>> {
    parse(text).unwrap().tasks.into_iter().map(|mut task| task.after.pop()).collect()
}

#[test]
fn every_way_of_marking_a_list_gives_the_same_tasks() {
    for marker in [
        "",
        "- ",
        "* ",
        "+ ",
        "1. ",
        "12) ",
        "1.",
        "• ",
        "•\t",
        "◦ ",
        "– ",
        "\u{f0b7}\t",
        "\\- ",
        "- [ ] ",
        "-[ ] ",
        "-[ ]",
        "- [] ",
        "*   [  ] ",
        "[ ] ",
        "1. [ ] ",
        "☐ ",
        "- ⬜ ",
        "- \\[ \\] ",
        "-\u{a0}[\u{a0}]\u{a0}",
        "    - ",
        "\t- ",
        "\u{feff}- ",
        "  ",
    ] {
        for gap in ["\n", "\n\n", "  \n", "\n\n---\n\n", "\n* * *\n", "\n\n=====\n", "\n────\n"]
        {
            assert_tasks(&format!("{marker}Add a{gap}{marker}Add b"), &["Add a", "Add b"]);
        }
    }
}

#[test]
fn every_way_of_marking_a_task_as_done_leaves_it_out() {
    for done in [
        "- [x] Old",
        "- [X] Old",
        "-[x] Old",
        "-[x]Old",
        "- [✓] Old",
        "- [✔️] Old",
        "- [✅] Old",
        "- [ x] Old",
        "- [x ] Old",
        "- [x](May) Old",
        "- [done] Old",
        "- \\[x\\] Old",
        "[x] Old",
        "✅ Old",
        "- ☑ Old",
        "• ✓ Old",
        "- ~~Old~~",
        "-~~Old~~",
        "- [ ] ~~Old~~",
        "~~- [ ] Old~~",
        "~~Old~~",
        "- ~Old~",
        "- **~~Old~~**",
        "- ~~Old~~ (name: old)",
        "- <del>Old</del>",
        "<s>Old</s>",
        "- O\u{336}l\u{336}d\u{336}",
        "- [x] Old\n  - a detail\n  - [x] a step",
        "<!-- - Old -->",
        "<!--\n- Old\n\n- Older\n-->",
        "- <!-- Old -->",
        "- [ ]",
        "-",
        "# Old",
    ] {
        assert_tasks(&format!("- Add a\n{done}\n- Add b"), &["Add a", "Add b"]);
    }
    assert_tasks("Add a\n~~Old~~\n[x] Older\n✓ Oldest\nAdd b", &["Add a", "Add b"]);
}

#[test]
fn a_plain_line_is_a_task_whatever_it_begins_with() {
    let lines = [
        "#123 fix the login",
        "-v is broken",
        "3.5 is too slow",
        "<div> is out of line",
        "[backend] add a cache",
        "[urgent]: restart",
        "~/.config is ignored by ~/bin/tool",
        "Use ~~MySQL~~ Postgres",
        "Add greet(name: str)",
        "Show when it is done",
        "Show a ✓ beside each one",
        "a | b is slow",
        "[x](https://example.com) is dead",
        "Drop <!-- x --> from a.html",
        "Parse `[x]` and `<!--`",
    ];
    assert_tasks(&lines.join("\n"), &lines);
    assert_tasks(&lines.map(|line| format!("- {line}\n")).concat(), &lines);
}

#[test]
fn indented_lines_go_with_their_task() {
    assert_tasks("Add a\nAdd b\n  - reuse c\n\nAdd d", &["Add a", "Add b\n  - reuse c", "Add d"]);
    assert_tasks("1. Add a\n  - reuse c\n2. Add b", &["Add a\n  - reuse c", "Add b"]);
    assert_tasks("- Add a\n\t- reuse c\n - Add b", &["Add a\n\t- reuse c", "Add b"]);
    assert_tasks(" 9. Add a\n10. Add b", &["Add a", "Add b"]);
    for details in [
        "  ```\n- no item\n# no heading\n- [x] kept\n  ```",
        "\n  | a | b |\n  |---|---|\n  | 1 | 2 |",
        "  > error: it broke",
        "  <div>\n  }\n  # a comment",
        "  - a step\n\n        indented code\n\n  more",
    ] {
        let first = format!("Add a\n{details}");
        assert_tasks(&format!("- {first}\n- Add b"), &[&first, "Add b"]);
        assert_tasks(&format!("{first}\nAdd b"), &[&first, "Add b"]);
    }
}

#[test]
fn steps_that_are_done_are_not_sent() {
    assert_tasks(
        "- [ ] Add a\n  - [x] old\n    its detail\n  - ~~older~~\n  <!-- oldest -->\n  - [ ] new",
        &["Add a\n  - [ ] new"],
    );
}

#[test]
fn headings_and_front_matter_are_no_tasks() {
    for top in [
        "# Today",
        "##Today",
        "Today\n=====",
        "Today\n-----",
        "Today:",
        "To do:",
        "**Today:**",
        "--- Today ---",
        "---\ntitle: The plan\ntags:\n  - a\n---",
        "+++\ntitle = 'The plan'\n+++",
        "\n\n---\nsprint: 4\n---",
        "## Done\n[x] Old\n## Next",
    ] {
        assert_tasks(&format!("{top}\nAdd a\nAdd b"), &["Add a", "Add b"]);
        assert_tasks(&format!("{top}\n- Add a\n- Add b"), &["Add a", "Add b"]);
    }
    for top in ["**Next week**", "Next week\n---", "Backend:\n"] {
        assert_tasks(&format!("{top}\n- Add a\n- Add b"), &["Add a", "Add b"]);
    }
}

#[test]
fn tasks_beside_rules_are_not_taken_for_headings_or_front_matter() {
    assert_tasks("Add a\nAdd b\n---\nAdd c", &["Add a", "Add b", "Add c"]);
    assert_tasks("---\n- Add a\n---\n- Add b\n---", &["Add a", "Add b"]);
    assert_tasks("---\nAdd a\nAdd b\n---\nAdd c", &["Add a", "Add b", "Add c"]);
}

#[test]
fn the_introduction_of_a_checklist_is_left_out_with_a_warning() {
    for top in ["# Plan\n\nThese are for the release.\n", "Things to do:", "# Plan\n> A note\n"] {
        let file = parse(&format!("{top}\n- [ ] Add a")).unwrap();
        assert_eq!(file.tasks.len(), 1, "{top}");
        assert!(file.warnings[0].contains("sent to no agent"), "{top}");
    }
}

#[test]
fn a_line_that_may_or_may_not_be_a_task_is_named() {
    for (text, line, cause) in [
        ("Add a\nAdd b\n- use pytest", 1, "outside the list"),
        ("# Plan\nAdd a.\nAdd b.\n\n- [ ] Add c", 2, "outside the list"),
        ("# Plan\n\nAdd a form:\n\n- a name\n- a password", 3, "outside the list"),
        ("- [ ] Add a\n\nAlso add b.\n", 3, "outside the list"),
        ("- [x] Old\nAdd a", 2, "outside the list"),
        ("- Add a\n#123 fix b", 2, "outside the list"),
        ("- Add a\n> error: it broke", 2, "outside the list"),
        ("- Add a\n# More\n> - [ ] Add b", 3, "outside the list"),
        ("Add a\n  Add b", 2, "part of the one above"),
        ("~~Old~~\n  Add b", 2, "part of the one above"),
        ("## Add a form\nIt has two fields.", 1, "above its description"),
        ("> Add a\n> Add b", 1, "is a quote"),
        ("\n\n| Task | State |\n|---|---|\n| Add a | done |", 3, "table"),
        ("- Add a\n\nTask | State\n--- | ---\nAdd b | open", 3, "table"),
        ("| Add a |\n| Add b |", 1, "table"),
        ("```\n- Add a\n```", 1, "belongs to no task"),
        ("- Add a\n  ```\n  code\n- Add b", 2, "never closed"),
        ("- Add a\n<!-- old\n- Add b", 2, "never closed"),
        ("- Add a <!--\n- Old\n-->", 1, "middle of a line"),
        ("<!-- old --> Add a", 1, "after a comment"),
        ("- [x] Old\n  - [ ] Add a", 2, "part of line 1"),
        ("- ~~Old~~\n  - [ ] Add a", 2, "part of line 1"),
        ("- [ ] Add a\n  - [x] Old\n    - [ ] Add b", 3, "part of line 2"),
        ("- Backend\n  - [x] Old", 1, "all its sub-items are done"),
        ("- [-] Add a", 1, "neither empty nor ticked"),
        ("- [ ] Add a\n  - [/] half", 2, "neither empty nor ticked"),
        ("- ❌ Add a", 1, "neither empty nor ticked"),
        ("- ~~Use MySQL~~ Use Postgres", 1, "partly struck out"),
        ("- ~~Add a\n  and b~~", 1, "partly struck out"),
        ("- Add a ✅", 1, "marked as done"),
        ("- Add a (done)", 1, "marked as done"),
        ("Add a - done", 1, "marked as done"),
        ("DONE Add a", 1, "marked as done"),
        ("- **[x]** Add a", 1, "marked as done"),
        ("x 2026-01-02 Add a", 1, "marked as done"),
        ("- Add a\n## ✅ Done\n### May\n- Old", 4, "is under"),
        ("Add the users table\n---\nAdd b", 1, "above a rule"),
        ("---\nauth: add a login\n---\nAdd b", 2, "front matter"),
        ("#Add a\nAdd b", 1, "comment or a task"),
        ("Add a\n// Add b", 2, "comment or a task"),
        ("Things to do:\nAdd a", 1, "heading above tasks"),
        ("Sprint 4\n  - [ ] Add a\n  - [ ] Add b", 1, "heading above tasks"),
        ("## [ ] Add a\n- Add b", 1, "heading with a checkbox"),
        ("- Add a\n<details>\n- Old\n</details>", 2, "is HTML"),
        ("1. Add a form\n- a name\n2. Add b", 2, "numbered one above"),
        ("a (name: z, after: b)", 1, "mark that cannot be read"),
        ("a (after: b).", 1, "mark that cannot be read"),
        ("a (after: b) (after: c)", 1, "mark that cannot be read"),
        ("a (after: add users)", 1, "mark that cannot be read"),
        ("- a\n  - b (after: c)", 2, "cannot wait"),
        ("- [x] Old\n- [ ] a\n- [ ] b\n- [ ] c (after: 2)", 4, "ticked tasks are counted"),
        ("1. a\n2. b\n# More\n1. c\n2. d (after: 1)", 5, "several items"),
        ("5. a\n6. b (after: 1)", 2, "no item has"),
    ] {
        assert_unclear(text, line, cause);
    }
}

#[test]
fn a_number_means_the_same_task_whatever_is_ticked() {
    assert_eq!(afters("- a\n- [x] Old\n- b (after: 1)"), [None, Some(TaskDependency::Open(0))]);
    assert_eq!(afters("1. a\n1. b\n1. c (after: 2)")[2], Some(TaskDependency::Open(1)));
    assert_eq!(
        afters("1. [x] Set up CI\n2. a (after: 1)\n3. b (after: 2)"),
        [Some(TaskDependency::Done("set-up-ci".to_owned())), Some(TaskDependency::Open(0))]
    );
}

#[test]
fn marks_name_a_task_and_what_it_builds_on() {
    let task = from_argument("test f(x) (name: t) (After: auth)\nmore").unwrap();
    assert_eq!(task.prompt, "test f(x)\nmore");
    assert_eq!(task.name.as_deref(), Some("t"));
    assert_eq!(task.after, [TaskDependency::Named("auth".to_owned())]);
    assert!(from_argument("log in (after: a long wait)").is_err());
    assert_eq!(
        afters("- [x] Old (name: old)\n- a long\n  wrapped task (after: old)"),
        [Some(TaskDependency::Done("old".to_owned()))]
    );
}

#[test]
fn a_heading_that_may_say_done_stops_what_has_no_open_box() {
    for heading in [
        "Completed tasks",
        "Done (last week)",
        "Sprint 1 (done)",
        "[x] Login",
        "✅ Login",
        "Login ✅",
    ] {
        assert_unclear(
            &format!("## Open\n- One\n\n## {heading}\n### Part\n- Two"),
            6,
            "is not ticked",
        );
        assert_tasks(&format!("## {heading}\n- [ ] One\n- [x] Two"), &["One"]);
    }
    for heading in ["Not done", "To be done", "✅ Tasks"] {
        assert_tasks(&format!("## {heading}\n- One"), &["One"]);
    }
}

#[test]
fn a_heading_that_reads_as_a_task_is_not_dropped() {
    assert_unclear("## Fix the login bug\n\n## Backend\n- One", 1, "or a task itself");
    assert_unclear("**Add a logout button**\n- use POST", 1, "or a task itself");
    assert_tasks("## Add a logout button\n- [ ] Write the route", &["Write the route"]);
    assert_tasks("# Fix the login later\nOne", &["One"]);
}

#[test]
fn other_marks_of_finished_work_are_not_run() {
    assert_tasks("One\n— — —\nTwo", &["One", "Two"]);
    for line in [
        "#12 ~~Fix it~~",
        "**Login:** ~~fix it~~",
        ":white_check_mark: Fix it",
        "Fix it (DONE 2024-01-02)",
    ] {
        assert_unclear(&format!("- One\n- {line}"), 2, "marked as done");
    }
}

#[test]
fn a_task_may_follow_several_others_and_name_the_paths_that_it_touches() {
    let line =
        "Add a cart (after: db, auth) (touches: app/(shop)/cart.tsx, `src/*.{ts,tsx}`, My Docs/)";
    let task = from_argument(line).unwrap();
    assert_eq!(task.prompt, "Add a cart");
    assert_eq!(task.after, ["db", "auth"].map(|name| TaskDependency::Named(name.to_owned())));
    assert_eq!(task.touches, ["app/(shop)/cart.tsx", "src/*.{ts,tsx}", "My Docs/"]);
    for unclear in
        ["a (touches: b,)", "a (after: b, name: c)", "a (touches: b, after: c)", "a (touches: b) c"]
    {
        assert!(from_argument(unclear).is_err(), "{unclear}");
    }
}
