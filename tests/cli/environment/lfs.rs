//! Tests Git LFS in sandboxes, against the real `git-lfs` on the host.

use crate::support::{World, rows};

on_each_provider!(objects_go_in_and_come_back);

pub fn with_lfs(world: &World) -> Option<()> {
    world.add_programs(&["git-lfs"])?;
    world.shell(&world.repo, "git lfs install --local; git lfs track '*.bin'; seq 50000 > old.bin; git add .; git commit -qm Art");
    Some(())
}

fn objects_go_in_and_come_back(world: World) {
    or_leave_out!(with_lfs(&world));
    world.shell(&world.repo, "git switch -qc private; echo hidden > p.bin; git add .; git commit -qm Private; git switch -q main");
    let work = "seq 50000 | cmp - old.bin && ! grep -rq hidden $(git rev-parse --git-dir)/lfs && \
        seq 55 > a.bin && git add . && git commit -qm A && seq 60000 > b.bin && : > empty.bin";
    world.sh(&[], work).exits(0);
    assert!(world.show("pcc/job:b.bin").starts_with("version https://git-lfs"));
    world.pcc(&["land", "job", "--check", "seq 60000 | cmp - b.bin"]).exits(0);

    world.shell(&world.repo, "seq 55 | cmp - a.bin && seq 60000 | cmp - b.bin && git lfs fsck");
    assert_eq!(world.git(&["status", "--short"]), "");
    let copy = "git init -q --bare -b main ../remote; git remote add origin file://$HOME/remote; git push -q origin main
        git lfs install; git clone -q file://$HOME/remote ../copy; cmp b.bin ../copy/b.bin";
    world.shell(&world.repo, copy);
}

#[test]
fn a_wrong_hash_a_secret_and_a_missing_object_are_each_named() {
    let mut world = or_leave_out!(World::on("native"));
    or_leave_out!(with_lfs(&world));
    let tamper = "echo good > new.bin; git add .; git commit -qm New; git rm -q --cached new.bin; git reset -q; \
        hash=$(sha256sum < new.bin | cut -c1-64); git update-index --assume-unchanged new.bin; rm new.bin; \
        echo evil > $(find $(git rev-parse --git-dir)/lfs -name $hash)";
    world.sh(&[], tamper).exits(1).says("without content that has its hash");
    assert_eq!(world.shell(&world.repo, "grep -rl evil .git/lfs || true"), "");

    world.set("TOKEN", "made-up-secret-value");
    let leak =
        ["sandbox", "--name=leak", "--secret=TOKEN", "--", "sh", "-c", "echo $TOKEN > leak.bin"];
    world.pcc(&leak).says("TOKEN  in leak.bin");

    // The checked-out file goes too, since `git status` may store its content again.
    world.shell(&world.repo, "rm -r .git/lfs/objects old.bin");
    world.pcc(&["sandbox", "--name=other", "--", "true"]).refuses("lacks the content of old.bin");
    world
        .pcc(&[
            "sandbox",
            "--name=other",
            "--skip-filters",
            "--",
            "grep",
            "-q",
            "git-lfs",
            "old.bin",
        ])
        .exits(0);
}

#[test]
fn a_sessions_files_have_their_content_and_outlast_a_prune() {
    let world = or_leave_out!(World::on("native"));
    or_leave_out!(with_lfs(&world));
    let folder = world.session("job", "touch old.bin");
    world.sh(&[], "echo only > old.bin").exits(0);
    assert_eq!(world.read(folder.join("old.bin")), "only\n");
    world.assert_row("job", serde_json::json!({ "dirty": false }));
    world.pcc(&["sandbox", "download", "job", "-o", "../copy"]).exits(0);
    assert_eq!(world.read("../copy/old.bin"), "only\n");

    world.pcc(&["remove", "--force", "job"]).exits(0);
    world.shell(&world.repo, "git lfs prune 2>&1; ! grep -rq only .git/lfs/objects");
    world.pcc(&["undo"]).exits(0);
    assert_eq!(world.read(folder.join("old.bin")), "only\n");
}

#[test]
fn no_server_that_a_sandbox_names_is_asked_for_an_object() {
    let world = or_leave_out!(World::on("native"));
    or_leave_out!(with_lfs(&world));
    let server = crate::support::http::Server::saying("");
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\\noid sha256:{}\\nsize 9\\n",
        "a".repeat(64)
    );
    let script = format!(
        "git config -f .lfsconfig lfs.url {}; printf '{pointer}' > absent.bin",
        server.url()
    );
    world.sh(&["--skip-filters"], &script).exits(0);
    assert!(world.read(world.worktree("job").join("absent.bin")).starts_with("version"));
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn two_pointers_are_never_merged_and_only_a_whole_side_is_offered() {
    let world = or_leave_out!(World::on("native"));
    or_leave_out!(with_lfs(&world));
    // Without `merge=lfs`, the rules for each kind of file would apply to the pointers.
    world.commit(".gitattributes", "*.bin filter=lfs merge=lfs -text\ndata/** filter=lfs\n");
    let write = |word: &str| {
        format!(
            "mkdir -p data; for f in old.bin data/a.txt data/CHANGELOG.md data/.gitignore; do echo {word} > $f; done; git add .; git commit -qm {word}"
        )
    };
    world.shell(&world.repo, &write("base"));
    let folder = world.session("job", &format!("echo one > new.bin; {}", write("ours")));
    world.shell(&world.repo, &format!("echo two > new.bin; {}", write("theirs")));
    world.pcc(&["land", "job", "--check=true"]).exits(1).says("conflict");

    world.shell(&folder, "! git merge main");
    let report = world.pcc_in(&folder, &["conflicts", "--json"]).json();
    let files = report["files"].as_array().unwrap();
    assert_eq!(files.len(), 5);
    for file in files {
        let suggestions = &file["hunks"][0]["suggestions"];
        assert_eq!(
            rows(suggestions, &["strategy", "automatic"]),
            ["take_ours false", "take_theirs false"],
            "{file}"
        );
    }
    let id = files[4]["hunks"][0]["suggestions"][1]["id"].as_str().unwrap();
    world.pcc_in(&folder, &["conflicts", "--apply", id]);
    assert_eq!(world.read(folder.join("old.bin")), "theirs\n");
}
