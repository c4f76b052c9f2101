//! An editor saves while `undo` runs.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::{BEFORE_THE_REBASE, SHARED_BEFORE, behind_main, rebased_world, subjects};
use crate::support::{World, assert_has};

/// The last git command before `undo` begins to change things, when it has taken its snapshot.
const AFTER_THE_SNAPSHOT: &str = "update-ref refs/pcc/ops/";

/// Appends a numbered line to a file after every git command, and to `~/written` too.
fn append_all_the_time(world: &World, file: &Path) {
    let line = format!("echo line-$$ >> {}; echo line-$$ >> ~/written", file.display());
    world.after_each_git("", &line);
}

/// Returns the lines that were appended, sorted, since two git commands may run at once and append in either order.
fn appended_lines(world: &World, file: &Path) -> Vec<String> {
    let text = world.read(file);
    let mut lines: Vec<_> =
        text.lines().filter(|line| line.starts_with("line-")).map(str::to_owned).collect();
    assert!(!lines.is_empty());
    lines.sort();
    lines
}

#[test]
fn a_file_that_need_not_change_is_not_touched() {
    for undo in [&["undo"][..], &["undo", "1"]] {
        let world = World::new();
        let folder = behind_main(&world);
        world.shell(&folder, "echo dirty >> notes; echo key > private; chmod 600 private");
        world.pcc(&["rebase", "job"]).exits(0);
        let identities = || {
            ["notes", "private", "work", "README.md"].map(|name| {
                let file = folder.join(name).metadata().unwrap();
                (file.ino(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
            })
        };
        let before = identities();
        world.pcc(undo).exits(0);
        assert_eq!(identities(), before);
        assert_eq!(world.git_in(&folder, &["status", "-s"]), " M notes\n?? private");
    }
}

#[test]
fn every_line_that_is_appended_to_another_file_stays_in_it() {
    let (world, folder) = rebased_world();
    append_all_the_time(&world, &folder.join("notes"));
    world.pcc_directly(&["undo"]).exits(0);
    assert!(world.read(folder.join("notes")).starts_with("start\nline-"));
    assert_eq!(
        appended_lines(&world, &folder.join("notes")),
        appended_lines(&world, &world.home.join("written"))
    );
    assert_eq!(world.read(folder.join("shared")), SHARED_BEFORE);
}

#[test]
fn a_file_that_must_change_and_is_written_without_pause_is_left_alone() {
    let (world, folder) = rebased_world();
    let file = folder.join("shared");
    // The writer begins after the snapshot, and goes on until the undo has ended.
    let go = world.home.join("go");
    world.after_git(AFTER_THE_SNAPSHOT, &format!("echo first >> {}; : > ~/go", file.display()));
    let has_ended = AtomicBool::new(false);
    let (undo, written) = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut written = "first\n".to_owned();
            while !has_ended.load(Ordering::Relaxed) {
                if go.exists() {
                    let line = format!("line {}\n", written.len());
                    let mut output = File::options().append(true).open(&file).unwrap();
                    output.write_all(line.as_bytes()).unwrap();
                    written += &line;
                }
                thread::sleep(Duration::from_millis(5));
            }
            written
        });
        let undo = world.pcc_directly(&["undo"]);
        has_ended.store(true, Ordering::Relaxed);
        (undo, writer.join().unwrap())
    });

    undo.exits(0).says("shared was saved during the undo");
    assert!(world.read(&file).ends_with(&written));
    assert_eq!(subjects(&world, "pcc/job"), BEFORE_THE_REBASE);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_a_program_has_open_for_writing_is_left_alone() {
    let (world, folder) = rebased_world();
    let mut writer = File::options().append(true).open(folder.join("shared")).unwrap();
    let _reader = File::open(folder.join("added")).unwrap();
    world.pcc(&["undo"]).exits(0).says("shared was saved during the undo or is open for writing");
    writer.write_all(b"afterwards\n").unwrap();
    assert!(world.read(folder.join("shared")).ends_with("9\nafterwards\n"));
    assert!(!folder.join("added").exists());
}

#[test]
fn one_save_to_a_file_that_must_change_is_merged() {
    let by_rename = "{ /bin/cat shared; echo mine; } > ../draft; /bin/mv ../draft shared";
    for save in ["echo mine >> shared", by_rename] {
        let (world, folder) = rebased_world();
        world.after_git(AFTER_THE_SNAPSHOT, &format!("cd {}; {save}", folder.display()));
        let undo = world.pcc_directly(&["undo", "1"]).exits(0);
        assert!(!undo.stderr.contains("warning"), "{}", undo.stderr);
        assert_eq!(world.read(folder.join("shared")), format!("{SHARED_BEFORE}mine\n"));
        assert_eq!(world.git_in(&folder, &["status", "-s", "--ignored"]), " M shared");
    }
}

#[test]
fn a_save_after_the_files_have_been_checked_is_kept() {
    let (world, folder) = rebased_world();
    world.after_git("--info-only", &format!("echo mine >> {}/shared", folder.display()));
    world.pcc_directly(&["undo"]).exits(0);
    assert_eq!(world.read(folder.join("shared")), format!("{SHARED_BEFORE}mine\n"));
}

#[test]
fn a_file_that_was_to_be_deleted_stays_once_it_is_saved() {
    let (world, folder) = rebased_world();
    world.after_git(AFTER_THE_SNAPSHOT, &format!("echo mine >> {}/added", folder.display()));
    world.pcc_directly(&["undo"]).exits(0).says("added was saved during the undo");
    assert_eq!(world.read(folder.join("added")), "added\nmine\n");
}

#[test]
fn a_new_file_is_not_overwritten_by_one_that_comes_back() {
    let world = World::new();
    let folder = world.session("job", "echo old > draft");
    let turn = world.end_turn(&folder);
    world.shell(&folder, "rm draft");
    world.after_git(AFTER_THE_SNAPSHOT, &format!("echo new > {}/draft", folder.display()));
    world.pcc_directly(&["undo", &turn]).exits(0).says("draft was saved during the undo");
    assert_eq!(world.read(folder.join("draft")), "new\n");
}

#[test]
fn a_save_in_the_main_checkout_survives_the_undo_of_a_landing() {
    let world = World::new();
    world.commit("shared", SHARED_BEFORE);
    world.session("job", "{ echo job; seq 2 9; } > shared; git commit -qam Job");
    world.pcc(&["land", "job"]).exits(0);
    world.after_git("--dry-run", "echo mine >> ~/repo/shared");
    world.pcc_directly(&["undo"]).exits(0);
    assert_eq!(world.read("shared"), format!("{SHARED_BEFORE}mine\n"));
    assert_eq!(world.git(&["status", "-s", "--ignored"]), " M shared");
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let world = World::new();
    let files = "mkdir in out; echo 1 > in/a; echo 1 > out/a; echo 1 > out/gone";
    world.shell(&world.repo, &format!("{files}; git add .; git commit -qm Files"));
    let folder = world.session("job", "git sparse-checkout set in");
    world.shell(&world.repo, "echo 2 | tee in/a out/a; git rm -q out/gone; git commit -qam Main");
    let state = || world.shell(&folder, "git ls-files -t; git status -s; ls; cat in/a");
    let before = state();
    assert_has(&before, "S out/gone");
    world.pcc(&["rebase", "job"]).exits(0);
    world.pcc(&["undo"]).exits(0);
    assert_eq!(state(), before);
}
