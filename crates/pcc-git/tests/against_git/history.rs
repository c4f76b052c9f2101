//! Ancestry, walks and tree diffs, on generated histories in every kind of repository.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::slice;

use fastrand::Rng;
use pcc_core::Oid;
use pcc_git::{CommitInfo, RangeFilter, Repo, TreeEntry};

use crate::fixture::Fixture;

const COMMITS: usize = 40;
const PAIRS: usize = 40;
/// These include a file and a folder of one name, and names that sort differently as paths and as bytes.
const PATHS: [&str; 9] = ["a", "a.b", "a/b", "a/c/d", "a0", "dir/x", "dir/y", "dir-z", "z"];

#[derive(Clone, Copy)]
enum Dates {
    Rising,
    AllEqual,
    Skewed,
}

/// Creates a history with merges, octopus merges and a second root. Every fifth commit has a branch.
fn generate(init_options: &str, dates: Dates) -> Fixture {
    let mut random = Rng::with_seed(dates as u64);
    let mut stream = String::new();
    for number in 1..=COMMITS {
        let time = 1_700_000_000
            + match dates {
                Dates::Rising => number * 10,
                Dates::AllEqual => 0,
                Dates::Skewed => random.usize(..1000),
            };
        stream += &format!("reset refs/heads/main\ncommit refs/heads/main\nmark :{number}\n");
        stream += &format!(
            "committer C <c@example.com> {time} +0000\ndata <<END\nNumber {number}\nEND\n"
        );

        if number != 1 && number != COMMITS / 2 {
            let mut parents: Vec<usize> = (number.saturating_sub(5).max(1)..number).collect();
            random.shuffle(&mut parents);
            parents.truncate([1, 1, 1, 2, 2, 3][random.usize(..6)]);
            for (position, parent) in parents.iter().enumerate() {
                stream += &format!("{} :{parent}\n", if position == 0 { "from" } else { "merge" });
            }
        }
        for _ in 0..random.usize(..4) {
            let path = PATHS[random.usize(..PATHS.len())];
            stream += &match ["100644", "100644", "100755", "120000", "delete"][random.usize(..5)] {
                "delete" => format!("D {path}\n"),
                mode => format!("M {mode} inline {path}\ndata 2\n{}\n", random.digit(3)),
            };
        }
        if number % 5 == 0 {
            stream += &format!("reset refs/heads/b{number}\nfrom :{number}\n");
        }
    }
    let fixture = Fixture::new(init_options);
    fixture
        .shell_with_input("git -c fastimport.unpackLimit=0 fast-import --quiet", stream.as_bytes());
    fixture
}

fn random_pairs(fixture: &Fixture) -> Vec<(Oid, Oid)> {
    let commits = fixture.ids("git rev-list --all");
    let mut random = Rng::with_seed(7);
    let mut pick = || commits[random.usize(..commits.len())].clone();
    (0..PAIRS).map(|_| (pick(), pick())).collect()
}

fn ids_of(commits: Vec<CommitInfo>) -> Vec<Oid> {
    commits.into_iter().map(|commit| commit.id).collect()
}

/// Compares every answer for random pairs of commits. Returns how many git processes the crate started.
fn compare_with_git(fixture: &Fixture) -> usize {
    let repo = fixture.open();
    let mut git_processes = 0;
    for (known, tip) in random_pairs(fixture) {
        let (ours, calls) = fixture.watching_git(|| our_answers(&repo, &known, &tip));
        git_processes += calls.len();
        assert_eq!(ours, gits_answers(fixture, &known, &tip), "for {known}..{tip}");
    }
    git_processes
}

#[derive(Debug, PartialEq)]
struct Answers {
    changes: Vec<String>,
    entries: Vec<TreeEntry>,
    tree: Oid,
    merge_base: Option<Oid>,
    is_ancestor: bool,
    count: usize,
    newest_first: Vec<Oid>,
    parents_first: Vec<Oid>,
    ancestry_path: Vec<Oid>,
    first_parents: Vec<Oid>,
    first_parents_in_folder: Vec<Oid>,
    paths_changed: BTreeSet<PathBuf>,
}

fn our_answers(repo: &Repo, known: &Oid, tip: &Oid) -> Answers {
    let known_list = slice::from_ref(known);
    let mut changes = Vec::new();
    for change in repo.changes(known, tip).unwrap() {
        let modes = format!(":{:06o} {:06o}", change.old_mode, change.new_mode);
        changes.push(format!(
            "{modes} {} {} {}",
            change.old_id,
            change.new_id,
            change.path.display()
        ));
    }
    let newest_first = repo.authored_commits_of_tips([tip], known_list).unwrap();
    let descendants =
        repo.authored_commits_in_range(tip, known_list, RangeFilter::AncestryPath).unwrap();
    Answers {
        changes,
        entries: repo.tree_entries(tip, |_| true).unwrap(),
        tree: repo.tree_of(tip).unwrap(),
        merge_base: repo.merge_base(known, tip).unwrap(),
        is_ancestor: repo.is_ancestor(known, tip).unwrap(),
        count: repo.count_commits(tip, known_list).unwrap(),
        newest_first: newest_first.into_iter().map(|commit| commit.id).collect(),
        parents_first: ids_of(repo.commits_in_range(tip, known_list).unwrap()),
        ancestry_path: descendants.into_iter().map(|commit| commit.id).collect(),
        first_parents: ids_of(repo.first_parent_commits(tip, known, &BTreeSet::new()).unwrap()),
        first_parents_in_folder: ids_of(
            repo.first_parent_commits(tip, known, &["a".into()].into()).unwrap(),
        ),
        paths_changed: repo.paths_changed_in_range(tip, known).unwrap(),
    }
}

fn gits_answers(fixture: &Fixture, known: &Oid, tip: &Oid) -> Answers {
    let rev_list = |options: &str| fixture.ids(&format!("git rev-list {tip} ^{known} {options}"));
    let changes = fixture.shell(&format!("git diff-tree -r --raw {known} {tip} | sed 's/ .\t/ /'"));
    let entries = fixture.shell(&format!("git ls-tree -r -z {tip}"));
    let paths = fixture
        .shell(&format!("git log --no-renames --root -c --name-only --format= {known}..{tip}"));
    let newest_first = rev_list("");
    let first_parents = rev_list("--first-parent");
    // Within a range, git would hide a merge commit whose first parent is outside it, whatever that has changed.
    let mut first_parents_in_folder =
        fixture.ids(&format!("git rev-list --first-parent {tip} -- a"));
    first_parents_in_folder.retain(|commit| first_parents.contains(commit));
    Answers {
        changes: changes.lines().map(str::to_owned).collect(),
        entries: TreeEntry::parse_list(entries.as_bytes()).collect(),
        tree: fixture.id(&format!("{tip}^{{tree}}")),
        merge_base: fixture.ids(&format!("git merge-base {known} {tip} || true")).pop(),
        is_ancestor: fixture
            .shell(&format!("git merge-base --is-ancestor {known} {tip} || echo no"))
            .is_empty(),
        count: newest_first.len(),
        newest_first,
        parents_first: rev_list("--topo-order --reverse"),
        ancestry_path: rev_list("--topo-order --reverse --ancestry-path"),
        first_parents,
        first_parents_in_folder,
        paths_changed: paths.lines().filter(|line| !line.is_empty()).map(PathBuf::from).collect(),
    }
}

#[test]
fn an_ordinary_history() {
    assert_eq!(compare_with_git(&generate("", Dates::Rising)), 0);
}

#[test]
fn commits_that_all_have_one_date() {
    assert_eq!(compare_with_git(&generate("", Dates::AllEqual)), 0);
}

#[test]
fn commits_that_are_older_than_their_parents() {
    assert_eq!(compare_with_git(&generate("", Dates::Skewed)), 0);
}

#[test]
fn sha256() {
    assert_eq!(compare_with_git(&generate("--object-format=sha256", Dates::Rising)), 0);
}

#[test]
fn reftable() {
    let help = Fixture::new("").shell("git init -h 2>&1 || true");
    if !help.contains("ref-format") {
        eprintln!("left out: this git has no reftable");
        return;
    }
    assert_eq!(compare_with_git(&generate("--ref-format=reftable", Dates::Rising)), 0);
}

#[test]
fn a_shallow_clone() {
    let fixture = generate("", Dates::Rising).into_clone("--depth=2 --no-single-branch");
    assert!(fixture.open().is_shallow());
    assert_eq!(compare_with_git(&fixture), 0);
}

#[test]
fn a_grafted_history() {
    let fixture = generate("", Dates::Rising);
    fixture.shell("mkdir -p .git/info; echo $(git rev-parse b30 b5) > .git/info/grafts");
    assert_eq!(compare_with_git(&fixture), 0);
}

#[test]
fn a_clone_that_borrows_its_objects() {
    let fixture = generate("", Dates::Rising).into_clone("--reference origin");
    assert_eq!(fixture.open().object_dirs().len(), 2);
    assert_eq!(compare_with_git(&fixture), 0);
}

#[test]
fn a_partial_clone_without_blobs_fetches_only_those_that_are_read() {
    let fixture = generate("", Dates::Rising).into_clone("--filter=blob:none --no-checkout");
    assert_eq!(compare_with_git(&fixture), 0);

    let repo = fixture.open();
    let entry = repo.tree_entries(&fixture.id("HEAD"), |_| true).unwrap().remove(0);
    let (blobs, calls) = fixture.watching_git(|| repo.read_blobs([&entry.id]).unwrap());
    assert!(!calls.is_empty());
    assert_eq!(
        blobs[0].trim_ascii_end(),
        fixture.shell(&format!("git cat-file blob {}", entry.id)).as_bytes()
    );
    assert_eq!(fixture.without_git(|| repo.read_blob(&entry.id).unwrap()), blobs[0]);
}

#[test]
fn a_partial_clone_without_trees_fetches_them() {
    let fixture = generate("", Dates::Rising).into_clone("--filter=tree:0 --no-checkout");
    assert!(compare_with_git(&fixture) > 0);
}

#[test]
fn a_criss_cross_merge_has_the_base_that_git_picks() {
    let fixture = Fixture::with_files();
    fixture.shell(
        "make() { message=$1; shift; git commit-tree -m $message \"$@\" HEAD^{tree}; }
        left=$(make left -p HEAD); right=$(make right -p HEAD)
        git branch one $(make one -p $left -p $right); git branch two $(make two -p $right -p $left)",
    );
    assert_eq!(fixture.ids("git merge-base --all one two").len(), 2);
    let repo = fixture.open();
    for [first, second] in [["one", "two"], ["two", "one"]] {
        let base = repo.merge_base(&fixture.id(first), &fixture.id(second)).unwrap();
        assert_eq!(base, fixture.ids(&format!("git merge-base {first} {second}")).pop());
    }
}

#[test]
fn a_graph_counts_as_git_does() {
    let fixture = generate("", Dates::Rising);
    let repo = fixture.open();
    let tips = fixture.ids("git rev-parse b10 b25 b30 b35 b40");
    let graph = fixture.without_git(|| repo.reachability_graph(&tips).unwrap());
    for tip in &tips {
        for other in &tips {
            let count = fixture.ids(&format!("git rev-list {other}..{tip}")).len();
            assert_eq!(graph.count_exclusive_commits(tip, &[other]), count);
        }
    }
}

#[test]
fn a_missing_parent_is_an_error_and_not_the_end_of_history() {
    let fixture = Fixture::with_files();
    fixture.shell("git commit -q --allow-empty -m Two; git commit -q --allow-empty -m Three");
    let [first, second, third] = ["HEAD~2", "HEAD~1", "HEAD"].map(|name| fixture.id(name));
    fixture.shell(&format!(
        "rm -f .git/objects/{}/{}",
        &second.as_str()[..2],
        &second.as_str()[2..]
    ));

    let repo = fixture.open();
    assert!(repo.merge_base(&first, &third).is_err());
    assert!(repo.count_commits(&third, &[]).unwrap_err().next_step().contains("git fsck"));
    assert!(repo.authored_commits_by_id([&second]).unwrap().is_empty());
}
