//! `status` counts uncommitted files as git does, though it asks git as little as it can.

use std::fs;
use std::io::BufRead;

use serde_json::json;

use crate::support::{World, eventually};

/// Shell lines that change a worktree. Any may fail, as when an earlier one has removed its file.
const STEPS: [&str; 32] = [
    "echo more >> $file",
    "echo more >> $file",
    "touch $file",
    "true > $file",
    "touch -r $file ~/time; tr a-y b-z < $file > ~/new; cat ~/new > $file; touch -r ~/time $file",
    "chmod +x $file",
    "rm $file",
    "rm $file; ln -s elsewhere $file",
    "rm $file; mkdir $file; touch $file/inner",
    "rm -r $dir",
    "mv $dir ~/moved-$n; ln -s ~/moved-$n $dir",
    "touch $dir/new-$n",
    "touch \"$dir/:(odd) [é]*$n\"",
    "touch $dir/$n.log",
    "mkdir -p $dir/folder/inner",
    "touch $dir/folder/inner/$n.log",
    "touch $dir/folder/inner/$n $dir/folder/$n",
    "echo '*' > $dir/folder/.gitignore",
    "echo '*' > $dir/.gitignore",
    "echo x > $dir/.gitignore",
    "for i in $(seq 60); do touch $dir/many-$i; done",
    "git init -q $dir/nested",
    "git add $file",
    "touch $dir/meant; git add -N $dir/meant",
    "git rm -q --cached $file",
    "git update-index --assume-unchanged $file",
    "git update-index --skip-worktree $file",
    "git commit -qam Work",
    "git commit -qam Work; git reset -q --soft HEAD~",
    "git stash -q; echo other >> $file; git commit -qam Other; git stash pop",
    "git status",
    "git reset -q",
];
const AFRESH: &str =
    "rm -rf -- * $(git rev-parse --git-path index); git reset -q --hard start; git clean -qffdx";
const STATUS: [&str; 4] = ["--no-optional-locks", "status", "--porcelain", "--no-renames"];

#[test]
fn status_sees_each_change_at_once_and_never_writes_the_index() {
    let world = World::new();
    world.commit("dir/a", "1");
    let folder = world.session("job", "");
    let index = world.repo.join(".git/worktrees/job/index");
    for (script, count) in [
        ("", 0),
        ("touch -r dir/a ~/time; printf 2 > dir/a; touch -r ~/time dir/a", 1),
        ("printf 1 > dir/a", 0),
        ("mkdir -p dir/empty/inner", 0),
        ("touch dir/empty/inner/b", 1),
        ("echo '*' > dir/empty/.gitignore", 0),
        ("echo x > dir/empty/.gitignore", 1),
        ("echo empty >> ../../repo/.git/info/exclude", 0),
        ("chmod +x dir/a", 1),
        ("git commit -qam Mode", 0),
        ("git reset -q --soft HEAD~", 1),
        ("git commit -qm Mode; git init -q inner; git -C inner commit -q --allow-empty -m A", 1),
        ("git add inner; git commit -qm Inner", 0),
        ("git -C inner commit -q --allow-empty -m B", 1),
    ] {
        world.shell(&folder, script);
        let before = fs::read(&index).unwrap();
        let asks_git = || world.pcc(&["status", "--verbose"]).stderr.contains("--porcelain=v2");
        world.assert_row("job", json!({ "dirty_files": count }));
        eventually("git is not asked again", || {
            script.contains("add inner") || script.ends_with('B') || !asks_git()
        });
        world.assert_row("job", json!({ "dirty_files": count }));
        assert_eq!(fs::read(&index).unwrap(), before);
    }
}

#[test]
fn after_any_steps_and_with_any_kind_of_index_the_count_is_gits() {
    let kinds: [(&[&str], &str); 5] = [
        (&[], ""),
        (&["--object-format=sha256"], "git config index.version 4"),
        (&[], "git config core.splitIndex true; git config core.untrackedCache true"),
        (&[], "git sparse-checkout set --sparse-index a"),
        (&[], "git config core.autocrlf true; git config core.fileMode false"),
    ];
    for (seed, (options, settings)) in kinds.into_iter().enumerate() {
        let world = World::empty();
        let mut random = fastrand::Rng::with_seed(seed as u64);
        world.init(options);
        let fill = "for dir in . a a/b a.b c/d; do mkdir -p $dir; echo one > $dir/x; echo two > $dir/y; done";
        let commit = "echo '*.log' > .gitignore; git add .; git commit -qm Files; git tag start";
        world.shell(&world.repo, &format!("{fill}; {commit}"));
        let folder = world.session("job", settings);
        let mut done = Vec::new();
        let mut unasked = 0;
        for n in 0..48 {
            let dir = random.choice(["a", "a/b", "a.b", "c", "c/d"]).unwrap();
            let file = random.choice(["x", "a/x", "a/b/y", "a.b/x", "c/d/y"]).unwrap();
            let step = match n % 6 {
                // The pause puts the files' times safely before the index's.
                0 => &format!("{AFRESH}; sleep 0.02; git update-index --force-write-index"),
                _ => random.choice(STEPS).unwrap(),
            };
            done.push(format!("n={n} dir={dir} file={file}; {step}"));
            // After this one, what is found may be remembered.
            world.shell(&folder, &format!("set +e; {}; sleep 0.06", done[n]));
            let wanted = world.git_in(&folder, &STATUS).lines().count();
            for is_first in [true, false] {
                let status = world.pcc(&["status", "--json", "--verbose"]).exits(0);
                let count = &status.json()["sessions"][1]["dirty_files"];
                assert_eq!(*count, wanted, "{settings}\n{}", done[n / 6 * 6..].join("\n"));
                unasked += usize::from(is_first && !status.stderr.contains("--porcelain=v2"));
            }
        }
        assert!(unasked > 0, "git was always asked, with: {settings}");
    }
}

#[test]
fn a_damaged_index_is_left_to_git() {
    let world = World::new();
    let folder = world.session("job", "");
    let index = world.repo.join(".git/worktrees/job/index");
    let whole = fs::read(&index).unwrap();
    let with_count = |count: u32| [&whole[..8], &count.to_be_bytes(), &whole[12..]].concat();
    for damaged in [Vec::new(), whole[..40].to_vec(), with_count(3), with_count(u32::MAX)] {
        fs::write(&index, damaged).unwrap();
        let by_git = world.command("git").current_dir(&folder).args(STATUS).output().unwrap();
        let count =
            if by_git.status.success() { Some(by_git.stdout.lines().count()) } else { None };
        let status = world.pcc(&["status", "--json"]).exits(0);
        assert_eq!(status.json()["sessions"][1]["dirty_files"], json!(count));
        assert!(!status.stderr.contains("panicked"), "{}", status.stderr);
    }
}
