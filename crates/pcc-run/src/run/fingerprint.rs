//! Tells cheaply which files a program has changed. Git cannot: it keeps times to the second, so it reads again every
//! file that was written in the same second as its index, and after a checkout those may be all.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use pcc_core::error::{OrLog, Result};
use pcc_sandbox::{Channel, Entry, Program};

use super::Run;

/// How often the file system's clock is read before giving up on its moving on.
const MAX_CLOCK_READS: usize = 10;
/// How many paths one `touch` is given.
const MAX_TOUCHED: usize = 500;
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// Times, as `touch -t` takes them, that are before and after that of any checkout.
const LONG_AGO: &str = "200001010000";
const FAR_AHEAD: &str = "203801010000";

/// The state of everything in the workspace and its git directory at one moment.
pub struct Fingerprint {
    /// A hash of each name, size, mode and change time.
    hash: u64,
    index_changed_ns: Option<u64>,
    /// The files that have changed after the index was written, but within the same second.
    racy_files: Vec<PathBuf>,
}

impl Fingerprint {
    fn of(files: &[Entry], git_files: &[Entry]) -> Self {
        let mut hasher = DefaultHasher::new();
        (files, git_files).hash(&mut hasher);

        let index = git_files.iter().find(|entry| entry.path == Path::new("index"));
        let index_changed_ns = index.map(|index| index.changed_ns);
        let start = index_changed_ns.unwrap_or_default();
        let rest_of_second = start..(start + 1).next_multiple_of(NANOSECONDS_PER_SECOND);
        let racy = files
            .iter()
            .filter(|entry| !entry.is_dir() && rest_of_second.contains(&entry.changed_ns));
        let racy_files = racy.map(|entry| entry.path.clone()).collect();
        Self { hash: hasher.finish(), index_changed_ns, racy_files }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.hash == other.hash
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

    /// Has git read only the files that have changed since the checkout, if the program has left the index alone.
    /// Nothing may be running in the sandbox.
    pub async fn limit_rereading(&self, channel: &Channel, start: &Fingerprint, end: &Fingerprint) {
        if start.index_changed_ns != end.index_changed_ns || end.racy_files.len() > MAX_TOUCHED {
            return;
        }
        // With another time, these files differ from their entries, whatever git thinks of the index.
        let racy: Vec<_> =
            end.racy_files.iter().map(|path| self.layout.workspace.join(path)).collect();
        let are_marked = racy.is_empty()
            || set_time(channel, LONG_AGO, &racy).await.or_trace("cannot run touch") == Some(true);
        if are_marked {
            trust_index_times(channel, &self.layout.git_dir.join("index")).await;
        }
    }
}

/// Makes git take a file for unchanged if its times and size are those in this index, however new they are.
pub async fn trust_index_times(channel: &Channel, index: &Path) {
    set_time(channel, FAR_AHEAD, &[index.to_owned()]).await.or_trace("cannot run touch");
}

/// Sets the modification time of some files, and returns whether that worked for all.
async fn set_time(channel: &Channel, time: &str, files: &[PathBuf]) -> Result<bool> {
    let touch = ["touch", "-c", "-h", "-t", time].map(Path::new).into_iter();
    let touch = Program::of(touch.chain(files.iter().map(PathBuf::as_path)));
    Ok(channel.output(touch, b"").await?.status == 0)
}
