//! Tests how review comments reach an agent.

use super::{add, listening_world, review};
use crate::backlog::{states, work};
use crate::support::model::{Turn, bash, user_texts};
use crate::support::{World, assert_has};

#[test]
fn line_comments_reach_claude_code_as_one_prompt_in_its_conversation() {
    let mut world = or_leave_out!(World::on("native"));
    world.commit("src/db.py", "import os\nopen_db()\n");
    let server = or_leave_out!(world.agent(vec![
        bash("printf 'import os\\nconnect()\\nquery()\\n' > src/db.py"),
        Turn::Say("Done."),
        bash("echo $PCC_RUN_REASON > reason"),
        Turn::Say("Fixed."),
    ]));
    add(&world, "job", "Use a connection");
    work(&world, &["--land", "--review"]).exits(1);

    // An editor that adds a comment below two lines, and saves as on Windows.
    let editor = r"/bin/sed -i -e '/+query()/a Close it afterwards.' -e '/-open_db()/a Keep this.' -e '1s/^/\xef\xbb\xbfNearly./' -e 's/$/\r/'";
    world.git(&["config", "core.editor", editor]);
    world.pcc(&["review", "job", "--request-changes"]).exits(0).says("git pcc work");
    work(&world, &[]).exits(1);

    let said = user_texts(&server.requests()[2]);
    assert!(said.contains(&"Use a connection".to_owned()), "{said:?}");
    assert_has(
        said.iter().rfind(|text| text.contains("reviewed")).unwrap(),
        "\nNearly.\n\nOn src/db.py:2 of the file as it was before your change, which reads:\n> open_db()\nKeep this.\n\n\
         On src/db.py:3, which reads:\n> query()\nClose it afterwards.",
    );
    assert_eq!(world.show("pcc/job:reason"), "review");
    let shown = review(&world, "job");
    assert_eq!(shown["summary"], "Done.\n\nFixed.");
    assert!(!shown["since_last_look"].as_str().unwrap().contains("query"));
    assert!(shown["cost_usd"].as_f64() > Some(0.0));
}

#[test]
fn comments_in_a_text_get_their_code_and_a_wrong_line_sends_nothing() {
    let world = or_leave_out!(listening_world());
    add(&world, "job", "sed -i s/two/2/ a.txt; echo x > 'b: c'");
    work(&world, &[]).exits(0);
    world.pcc(&["review", "job", "--request-changes", "a.txt:99: what"]).refuses("no line 99");
    world.pcc(&["review", "job", "--request-changes", " "]).refuses("no comment");
    assert_eq!(states(&world), ["job ready 1"]);

    let text = "At 12:30: $(touch no)\na.txt:2: in words,\nplease\nb: c:1: why\na.txt:-2: keep\naa.txt:1: typo";
    world.pcc(&["review", "job", "--request-changes", text]).exits(0).says("no file \"aa.txt\"");
    world.pcc(&["land", "--all"]).exits(1).says("has been given more to do");
    work(&world, &[]).exits(0);
    let told = world.show("pcc/job:told");
    for part in [
        "[review]",
        "At 12:30: $(touch no)",
        "On a.txt:2, which reads:\n> 2\nin words,\nplease",
        "On b: c:1",
        "> two\nkeep\n\naa.txt:1: typo",
    ] {
        assert_has(&told, part);
    }
    work(&world, &[]).exits(0);
    assert_eq!(states(&world), ["job ready 2"]);
}

#[test]
fn comments_outlast_an_editor_that_fails() {
    let world = World::new();
    let folder = world.session("job", "echo 1 > b; git add b; git commit -qm One");
    let comment = ["review", "job", "--request-changes"];
    world.git(&["config", "core.editor", "true"]);
    world.pcc(&comment).exits(1).says("no comment");

    world.git(&["config", "core.editor", r#"f() { echo Why one >> "$1"; false; }; f"#]);
    world.pcc(&comment).refuses("your comments are kept");
    world.git(&["config", "core.editor", "true"]);
    world.pcc(&comment).exits(0);
    let told = world.told(&folder);
    assert_has(&told, "The user has sent you this");
    assert_has(&told, r"On b:1, which reads:\n> 1\nWhy one");
    world.pcc(&comment).exits(1).says("no comment");
}

#[test]
fn comments_that_reach_no_agent_are_opened_again() {
    let world = or_leave_out!(listening_world());
    world.pcc(&["sandbox", "--name=job", "--", "touch", "b"]).exits(0);
    let comment = ["review", "job", "--request-changes"];
    world.git(&["config", "core.editor", r#"f() { echo Why one >> "$1"; }; f"#]);
    world.pcc(&comment).exits(1).says("Not delivered").says("your comments are kept");

    world.git(&["config", "core.editor", "/bin/cat"]);
    world.pcc(&comment).exits(1).says("This is the work of job.").says("Why one");
}

#[test]
fn a_session_that_is_no_task_gets_a_run_at_once() {
    let world = or_leave_out!(listening_world());
    let task = r"printf 'x\0y' > b";
    world.pcc(&["sandbox", "--name=job", "--prompt", task]).exits(0).says("git pcc review job");
    let comment = "\u{feff}b:1: Call it c";
    world.pcc(&["review", "job", "--request-changes", comment]).exits(0).says("succeeded");
    assert_has(&world.show("pcc/job:told"), &format!("[review]\n{task}\n"));
    assert_has(&world.show("pcc/job:told"), "On b:1, which reads:\n> xy\n");
    assert_eq!(review(&world, "job")["task"], task);
}
