//! Tells cheaply that a program changed nothing. Git cannot: it keeps times to the second, so right after
//! a checkout it reads every file again.

use std::hash::{DefaultHasher, Hash, Hasher};

use pcc_sandbox::Channel;

use super::Run;

/// How often the file system's clock is read before giving up on its moving on.
const MAX_CLOCK_READS: usize = 10;

/// A hash of the name, size, mode and change time of everything in the workspace and its git directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint(u64);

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
                let mut hasher = DefaultHasher::new();
                (files, git).hash(&mut hasher);
                return Some(Fingerprint(hasher.finish()));
            }
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        None
    }
}
