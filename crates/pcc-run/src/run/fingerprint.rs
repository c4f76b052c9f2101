//! Tells cheaply which files a program has changed. Git cannot: it keeps times to the second, so it reads again every
//! file that was written in the same second as its index, and after a checkout those may be all.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use pcc_core::error::OrLog;
use pcc_sandbox::{Channel, Entry, Program};

use super::Run;

/// How often the file system's clock is read before giving up on its moving on.
const MAX_CLOCK_READS: usize = 10;
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// A time after that of any checkout, as `touch -t` takes it.
const FAR_AHEAD: &str = "203801010000";

/// The state of everything in the workspace and its git directory at one moment.
pub struct Fingerprint {
    /// A hash of every name, size, mode and change time.
    hash: u64,
    index_changed_ns: Option<u64>,
    /// A hash of the name and the size of each file.
    files: HashSet<u64>,
    /// The same for the files that have changed after the index was written, but within the same second.
    racy_files: HashSet<u64>,
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Fingerprint {
    fn of(workspace: &[Entry], git_dir: &[Entry]) -> Self {
        let index = git_dir.iter().find(|entry| entry.path == Path::new("index"));
        let index_changed_ns = index.map(|index| index.changed_ns);
        let after_index = index_changed_ns.unwrap_or_default().saturating_add(1);
        let is_racy = |entry: &Entry| {
            entry.changed_ns >= after_index
                && entry.changed_ns / NANOSECONDS_PER_SECOND == after_index / NANOSECONDS_PER_SECOND
        };

        let mut files = HashSet::new();
        let mut racy_files = HashSet::new();
        for entry in workspace.iter().filter(|entry| !entry.is_dir()) {
            let name_and_size = hash_of((&entry.path, entry.size));
            files.insert(name_and_size);
            if is_racy(entry) {
                racy_files.insert(name_and_size);
            }
        }
        Self { hash: hash_of((workspace, git_dir)), index_changed_ns, files, racy_files }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// Whether the index is still the one at `start`, and each file that has changed since has another size or a time in
    /// another second. Git then finds every change without reading the other files.
    pub fn shows_all_changes_to_git_since(&self, start: &Self) -> bool {
        self.index_changed_ns == start.index_changed_ns
            && start.racy_files.is_empty()
            && self.racy_files.is_disjoint(&start.files)
    }
}

impl Run {
    /// Takes a fingerprint. Returns `None` unless any later change is sure to give another one.
    pub async fn fingerprint(&self, channel: &Channel) -> Option<Fingerprint> {
        let everything = |root| channel.walk(root, u32::MAX);
        let (files, git) =
            tokio::try_join!(everything(&self.layout.workspace), everything(&self.layout.git_dir))
                .ok()?;
        let newest = files.iter().chain(&git).map(|entry| entry.changed_ns).max()?;
        // A change within the same tick of the file system's clock would leave the time as it is.
        let probe = self.layout.home.join(".pcc-clock");
        for _ in 0..MAX_CLOCK_READS {
            channel.write_file(&probe, &b"."[..]).await.ok()?;
            let written = channel.walk(&probe, 0).await.ok()?;
            if written.first().is_some_and(|probe| probe.changed_ns > newest) {
                return Some(Fingerprint::of(&files, &git));
            }
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        None
    }
}

/// Makes git take a file for unchanged if its times and size are those in this index, however new they are.
pub async fn trust_index_times(channel: &Channel, index: &Path) {
    let touch = ["touch", "-c", "-t", FAR_AHEAD].map(Path::new).into_iter().chain([index]);
    channel.output(Program::of(touch), b"").await.or_trace("git will read the newest files again");
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the change time of the index, and the name, size and change time of each file. Times are in milliseconds.
    fn fingerprint(index_ms: u64, files: &[(&str, u64, u64)]) -> Fingerprint {
        let entry = |&(path, size, changed_ms): &(&str, u64, u64)| Entry {
            path: path.into(),
            mode: 0o100_644,
            size,
            changed_ns: changed_ms * 1_000_000,
        };
        Fingerprint::of(&Vec::from_iter(files.iter().map(entry)), &[entry(&("index", 1, index_ms))])
    }

    #[test]
    fn git_sees_a_change_by_its_times_unless_it_keeps_the_size_and_the_second() {
        let start = fingerprint(1200, &[("a", 5, 1200)]);
        let is_shown = |index_ms, files: &[_]| {
            fingerprint(index_ms, files).shows_all_changes_to_git_since(&start)
        };
        assert!(is_shown(1200, &[("a", 5, 1200), ("new", 5, 1300)]));
        assert!(is_shown(1200, &[("a", 6, 1300)]));
        assert!(is_shown(1200, &[("a", 5, 2000)]));
        assert!(!is_shown(1200, &[("a", 5, 1999)]));
        assert!(!is_shown(1300, &[("a", 5, 1200)]));

        let changed_by_set_up = fingerprint(1200, &[("a", 6, 1250)]);
        let end = fingerprint(1200, &[("a", 5, 1300)]);
        assert!(!end.shows_all_changes_to_git_since(&changed_by_set_up));
    }
}
