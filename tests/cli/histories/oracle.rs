//! Asks plain git and the file system what is really there. It never asks git-pcc.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use super::steps::{MAIN, Name, branch, folder};
use crate::support::{Finished, World};

pub const UPSTREAM: &str = "refs/remotes/origin/main";
/// The remote's own refs are listed with this before their names.
const ON_THE_REMOTE: &str = "origin.git:";
pub const REMOTE_MAIN: &str = "origin.git:refs/heads/main";

/// A line that occurs nowhere else in the history. An equal patch has no text of its own, so its mark is its position.
pub type Mark = String;

/// How often each mark occurs in a commit or a folder.
#[derive(Clone, Default, PartialEq)]
pub struct Marks(pub BTreeMap<Mark, usize>);

impl Marks {
    /// Matches the lines that [`Self::read`] needs. A conflict marker counts as a mark that nobody
    /// wrote.
    const PATTERN: &str = "^(mark-|<<<<<<<|block |enabled$)";

    fn read<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = BTreeMap::new();
        let mut block = "";
        for line in lines {
            if let Some(number) = line.strip_prefix("block ") {
                block = number;
            } else if line == "enabled" {
                *counts.entry(format!("block-{block}")).or_default() += 1;
            } else if line.starts_with("mark-") || line.starts_with("<<<<<<<") {
                *counts.entry(line.to_owned()).or_default() += 1;
            }
        }
        Self(counts)
    }

    pub fn count(&self, mark: &str) -> usize {
        self.0.get(mark).copied().unwrap_or(0)
    }

    pub fn has(&self, mark: &str) -> bool {
        self.0.contains_key(mark)
    }

    /// Returns the marks that occur more often here than in `other`.
    pub fn beyond(&self, other: &Self) -> BTreeSet<Mark> {
        let more = self.0.iter().filter(|(mark, count)| **count > other.count(mark));
        more.map(|(mark, _)| mark.clone()).collect()
    }

    /// Returns a mark that occurs more than once, if there is one.
    pub fn doubled(&self) -> Option<&Mark> {
        self.0.iter().find(|(_, count)| **count > 1).map(|(mark, _)| mark)
    }
}

/// The refs and the files at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// The commit of every ref of the repository and of its remote, except git-pcc's own under `refs/pcc/`.
    pub refs: BTreeMap<String, String>,
    /// The marks in the files of each checkout that exists, ignored and untracked files included.
    pub files: BTreeMap<Name, Marks>,
}

impl Snapshot {
    pub fn tip(&self, name: Name) -> Option<&str> {
        self.refs.get(&branch(name)).map(String::as_str)
    }

    pub fn main(&self) -> &str {
        self.tip(MAIN).expect("main has been deleted")
    }

    /// Returns the remote's main as it was last fetched.
    pub fn upstream(&self) -> &str {
        &self.refs[UPSTREAM]
    }

    pub fn remote_main(&self) -> &str {
        &self.refs[REMOTE_MAIN]
    }
}

pub struct Commit {
    pub parents: Vec<String>,
    pub tree: String,
    pub author: String,
    pub subject: String,
}

/// Remembers every commit that a snapshot has reached, so that most questions start no process.
#[derive(Default)]
pub struct Oracle {
    pub commits: HashMap<String, Commit>,
    marks: HashMap<String, Marks>,
}

impl Oracle {
    /// Reads the refs, and the files of those of the checkouts that exist.
    pub fn snapshot(&mut self, world: &World, checkouts: impl Iterator<Item = Name>) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let format = "--format=%(if)%(symref)%(then)%(else)%(refname) %(objectname)%(end)";
        for (repository, prefix) in [("repo", ""), ("origin.git", ON_THE_REMOTE)] {
            let listing = world.git_in(&world.home.join(repository), &["for-each-ref", format]);
            for (name, id) in listing.lines().filter_map(|line| line.split_once(' ')) {
                let name = format!("{prefix}{name}");
                if !name.starts_with("refs/pcc/") {
                    snapshot.refs.insert(name, id.to_owned());
                }
            }
        }
        for name in checkouts {
            let path = world.home.join(folder(name));
            if path.exists() {
                snapshot.files.insert(name, marks_in_folder(&path));
            }
        }
        self.cache_commits(world, snapshot.refs.values());
        snapshot
    }

    /// Caches the history and the marks of the commits that have not been seen before.
    fn cache_commits<'a>(&mut self, world: &World, tips: impl Iterator<Item = &'a String>) {
        let new: BTreeSet<_> = tips.filter(|id| !self.marks.contains_key(*id)).collect();
        if new.is_empty() {
            return;
        }
        let git_on_new = |args: &[&str]| {
            let mut git = world.command("git");
            // The remote's commits are needed before they have been fetched.
            git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", world.home.join("origin.git/objects"));
            Finished::of(git.args(args).args(&new)).exits(0).stdout
        };
        for line in git_on_new(&["log", "--format=%H%x00%P%x00%T%x00%ae%x00%s"]).lines() {
            let fields: Vec<_> = line.split('\0').collect();
            let commit = Commit {
                parents: fields[1].split_whitespace().map(str::to_owned).collect(),
                tree: fields[2].to_owned(),
                author: fields[3].to_owned(),
                subject: fields[4].to_owned(),
            };
            self.commits.insert(fields[0].to_owned(), commit);
        }
        let found = git_on_new(&["grep", "-E", Marks::PATTERN]);
        for id in &new {
            // Each line is `COMMIT:FILE:TEXT`.
            let own = found.lines().filter(|line| line.starts_with(*id));
            let marks = Marks::read(own.filter_map(|line| line.splitn(3, ':').nth(2)));
            self.marks.insert(id.to_string(), marks);
        }
    }

    /// Returns the marks of a commit that a ref pointed to in some snapshot.
    pub fn marks(&self, tip: &str) -> &Marks {
        &self.marks[tip]
    }

    /// Returns the commit and all of its ancestors.
    pub fn history<'a>(&'a self, tip: &'a str) -> BTreeSet<&'a str> {
        let mut found = BTreeSet::new();
        let mut waiting = vec![tip];
        while let Some(id) = waiting.pop() {
            if found.insert(id) {
                waiting.extend(self.commits[id].parents.iter().map(String::as_str));
            }
        }
        found
    }

    /// Returns the commits that `git log FROM..TO` lists.
    pub fn range(&self, from: &str, to: &str) -> Vec<&Commit> {
        self.history(to).difference(&self.history(from)).map(|id| &self.commits[*id]).collect()
    }

    pub fn is_ancestor(&self, ancestor: &str, tip: &str) -> bool {
        self.history(tip).contains(ancestor)
    }

    pub fn have_diverged(&self, one: &str, other: &str) -> bool {
        !self.is_ancestor(one, other) && !self.is_ancestor(other, one)
    }

    /// Returns the marks that are in a checkout's files and not on its branch.
    pub fn uncommitted(&self, snapshot: &Snapshot, name: Name) -> BTreeSet<Mark> {
        match (snapshot.files.get(name), snapshot.tip(name)) {
            (Some(files), Some(tip)) => files.beyond(self.marks(tip)),
            _ => BTreeSet::new(),
        }
    }

    /// Returns whether the mark has reached main, or an upstream that main has yet to catch up
    /// with.
    pub fn is_merged(&self, snapshot: &Snapshot, mark: &str) -> bool {
        self.marks(snapshot.main()).has(mark)
            || self.marks(snapshot.upstream()).has(mark)
                && !self.is_ancestor(snapshot.upstream(), snapshot.main())
    }
}

/// Returns the tree of git's own three-way merge, or `None` if that has a conflict.
pub fn clean_merge(world: &World, ours: &str, theirs: &str) -> Option<String> {
    let merge =
        Finished::of(world.command("git").args(["merge-tree", "--write-tree", ours, theirs]));
    if merge.code == 1 && !merge.stdout.is_empty() {
        return None;
    }
    Some(merge.exits(0).stdout.trim_end().to_owned())
}

fn marks_in_folder(folder: &Path) -> Marks {
    let mut text = String::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            text += &fs::read_to_string(path).unwrap();
        }
    }
    Marks::read(text.lines())
}
