//! Tests files that git does not track. A removal keeps them outside git, and nothing copies large
//! ones into the repository.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::needs::need;
use crate::support::{World, tree};

/// Makes a folder with a file that is large by the limits of [`world_ignoring`].
const LARGE: &str = "large() { mkdir -p $1; seq 2000 > $1/large; }";

fn world_ignoring(patterns: &str) -> World {
    let mut world = World::new();
    world.set("PCC_SNAPSHOT_KEEP_IGNORED", "1k");
    world.set("PCC_SNAPSHOT_MAX_FILE_SIZE", "1k");
    world.commit(".gitignore", &patterns.replace(' ', "\n"));
    world
}

fn remove(world: &World, name: &str) -> Value {
    world.pcc(&["remove", "--force", "--json", name]).exits(0).json()["removed"][0].clone()
}

fn is_in_the_repository(world: &World, file: &Path) -> bool {
    let id = world.git(&["hash-object", file.to_str().unwrap()]);
    world.git(&["cat-file", "--batch-all-objects", "--batch-check"]).contains(&id)
}

#[test]
fn a_large_ignored_folder_goes_and_comes_back_by_rename() {
    for removal in [&["remove", "job"][..], &["cleanup"]] {
        let world = world_ignoring("data/");
        let script = format!("{LARGE}; large data; git commit -q --allow-empty -m Work");
        let folder = world.session("job", &script);
        world.git(&["merge", "-q", "pcc/job"]);
        let inode = || folder.join("data/large").metadata().unwrap().ino();
        let before = (inode(), tree(&folder, false));
        world.pcc(removal).exits(0).says("kept for undo: data/");
        assert!(!folder.exists());
        world.pcc(&["undo"]).exits(0);
        assert_eq!((inode(), tree(&folder, false)), before);
    }
}

#[test]
fn a_folder_is_a_cache_only_with_evidence() {
    let world = world_ignoring("target/ build/ dist/ env/ tagged/ mistagged/ node_modules/");
    world.shell(
        &world.repo,
        "mkdir rust web; touch rust/Cargo.toml web/package.json; git add .; git commit -qm Manifests",
    );
    world.session(
        "job",
        &format!(
            "{LARGE}
            for name in target build dist rust/target rust/dist web/dist web/node_modules env tagged mistagged; do
                large $name
            done
            large .venv/lib; echo '*' > .venv/.gitignore; touch env/pyvenv.cfg .venv/pyvenv.cfg
            echo 'Signature: 8a477f597d28d172789f06886806bc55' > tagged/CACHEDIR.TAG
            echo 'Not a signature' > mistagged/CACHEDIR.TAG"
        ),
    );
    assert_eq!(
        remove(&world, "job")["ignored_deleted"],
        json!([".venv/lib/", "env/", "rust/target/", "tagged/", "web/dist/", "web/node_modules/"])
    );
    world.pcc(&["undo"]).exits(0).says("Not saved, and so not back: .venv/lib/");
    assert_eq!(
        world.shell(&world.worktree("job"), "find . -name large | sort | xargs"),
        "./build/large ./dist/large ./mistagged/large ./rust/dist/large ./target/large"
    );
}

#[test]
fn the_advice_says_that_a_deleted_cache_does_not_come_back() {
    let world = world_ignoring("node_modules/");
    world.session("job", &format!("{LARGE}; large node_modules"));
    world
        .pcc(&["remove", "job"])
        .exits(0)
        .says("Deleted, since it can be made again: node_modules/")
        .says("except for what was deleted");
}

#[test]
fn only_an_unchanged_copy_whose_original_is_still_there_is_deleted() {
    let world = world_ignoring("copies/*");
    world.git(&["config", "pcc.worktree.copyFiles", "copies/"]);
    let names = "same edited extended orphaned outdated";
    world.shell(&world.repo, &format!("{LARGE}; for name in {names}; do large copies/$name; done"));
    let same_size_and_time = "sed -i s/1999/9991/ edited/large; touch -r same/large edited/large";
    let folder =
        world.session("job", &format!("cd copies; {same_size_and_time}; touch extended/new"));
    world.shell(&world.repo, "rm -r copies/orphaned; echo more >> copies/outdated/large");
    let before = tree(&folder, false);

    assert_eq!(remove(&world, "job")["ignored_deleted"], json!(["copies/same/"]));
    world.pcc(&["undo"]).exits(0).says("Copied again from the main checkout: copies/same/");
    assert_eq!(tree(&folder, false), before);
}

#[test]
fn a_copy_whose_original_is_now_a_link_to_it_is_kept() {
    let world = world_ignoring("data");
    world.git(&["config", "pcc.worktree.copyFiles", "data"]);
    world.session("job", &format!("{LARGE}; large data; ln -s \"$PWD/data\" ~/repo/data"));
    assert_eq!(remove(&world, "job")["ignored_kept"], json!(["data/"]));
}

/// Puts worktrees in a folder from which nothing can be renamed into the git directory.
fn on_another_file_system(world: &mut World) -> Option<tempfile::TempDir> {
    let device = |path: &Path| path.metadata().map(|metadata| metadata.dev()).ok();
    let memory = Path::new("/dev/shm");
    let is_another = device(memory).is_some_and(|id| Some(id) != device(&world.root));
    if !need(is_another, "/dev/shm as a file system of its own") {
        return None;
    }
    let root = tempfile::tempdir_in(memory).unwrap();
    world.set("PCC_WORKTREE_ROOT", root.path());
    Some(root)
}

#[test]
fn on_another_file_system_large_files_wait_beside_the_worktree() {
    let mut world = world_ignoring("data/ .env node_modules/");
    let root = or_leave_out!(on_another_file_system(&mut world));
    let folder =
        world.session("job", &format!("{LARGE}; large data; large loose; echo KEY > .env"));
    let before = tree(&folder, false);
    world.shell(&folder, &format!("{LARGE}; large node_modules"));
    remove(&world, "job");
    assert_eq!(
        world.shell(root.path(), "cd .pcc-kept-*; find . -type f | sort | xargs"),
        "./.env ./data/large ./loose/large"
    );
    assert_eq!(world.shell(&world.repo, "find .git -name large"), "");

    world.pcc(&["undo"]).exits(0);
    assert_eq!(tree(&folder, false), before);
    assert_eq!(world.shell(root.path(), "ls -A"), "job");
}

#[test]
fn what_waits_beside_the_worktree_expires() {
    let mut world = world_ignoring("data/");
    let root = or_leave_out!(on_another_file_system(&mut world));
    world.session("job", &format!("{LARGE}; large data"));
    remove(&world, "job");
    world.set("PCC_SNAPSHOT_EXPIRY", "1ms");
    world.pcc(&["cleanup"]).exits(0).says("1 expired snapshot");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}

#[test]
fn undo_names_what_was_set_aside_and_has_gone() {
    let world = world_ignoring("data/");
    world.session("job", &format!("{LARGE}; large data"));
    remove(&world, "job");
    world.shell(&world.repo, "rm -r .git/pcc/removed/1-job/files/data");
    world.pcc(&["undo"]).exits(0).says("not back: data/");
}

#[test]
fn a_removal_deletes_what_earlier_ones_set_aside_once_it_has_expired() {
    let mut world = world_ignoring(".env");
    world.session("old", "echo KEY=old > .env");
    world.session("new", "echo KEY=new > .env");
    remove(&world, "old");
    world.set("PCC_SNAPSHOT_EXPIRY", "1ms");
    remove(&world, "new");
    assert_eq!((world.has_on_disk("KEY=old"), world.has_on_disk("KEY=new")), (false, true));
}

#[test]
fn no_command_copies_a_large_untracked_file_into_the_repository() {
    let world = world_ignoring("");
    world.session("landing", "echo x > x; git add x; git commit -qm X");
    let folder = world.session("data", "seq 2000 > dump");
    let dump = folder.join("dump");
    for (code, command) in [
        (0, "cleanup"),
        (1, "remove data"),
        (0, "forecast"),
        (0, "land landing"),
        (0, "undo"),
        (0, "remove --force data"),
        (0, "undo"),
    ] {
        world.pcc(&command.split(' ').collect::<Vec<_>>()).exits(code);
        assert!(!dump.exists() || !is_in_the_repository(&world, &dump), "{command}");
    }
    assert_eq!(world.read(dump).lines().count(), 2000);
    assert!(
        world
            .operations()
            .iter()
            .any(|operation| operation["kind"] == "rebase" && operation["undone"] == true)
    );
}

#[test]
fn many_untracked_files_are_saved_only_up_to_ten_times_the_limit() {
    let world = world_ignoring("");
    world.session(
        "job",
        "for n in $(seq 11 22); do seq ${n}001 ${n}160 > part$n; done; echo x > note",
    );
    world.commit("other", "other\n");
    world.pcc(&["rebase", "job"]).exits(0);
    assert_eq!(world.operations()[0]["left_out"], json!(["part21", "part22"]));
}

#[test]
fn going_back_saves_a_file_that_has_grown_large_before_it_overwrites_it() {
    let world = world_ignoring("");
    let folder = world.session("job", "echo small > grown");
    let turn = world.end_turn(&folder);
    world.shell(&folder, "seq 2000 > grown; seq 3000 > dump");
    world.pcc(&["undo", &turn]).exits(0);
    assert_eq!(world.read(folder.join("grown")), "small\n");
    assert!(!is_in_the_repository(&world, &folder.join("dump")));
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.read(folder.join("grown")).lines().count(), 2000);
}
