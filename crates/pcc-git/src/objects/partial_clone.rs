//! Fetches what a partial clone lacks, ahead of a sandbox that could not fetch it.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::command::lines;
use crate::repo::Repo;

/// In a clone without trees, each round of fetching shows one more level of what is missing.
const MAX_FETCH_ROUNDS: usize = 64;

impl Repo {
    /// Fetches the files of these commits, if this is a partial clone.
    pub fn fetch_missing_files(&self, commits: &[Oid]) -> Result<()> {
        let Some(remote) = self.config.promisor_remote() else { return Ok(()) };
        for _ in 0..MAX_FETCH_ROUNDS {
            let listing = self
                .git(&["rev-list", "--objects", "--no-object-names", "--missing=print"])
                .args(["--no-walk", "--stdin"])
                .input(lines(commits))
                .text()?;
            let missing = lines(listing.lines().filter_map(|line| line.strip_prefix('?')));
            if missing.is_empty() {
                return Ok(());
            }

            let fetch = self
                .git(&["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags"])
                .args(["--stdin", "--no-write-fetch-head", "--recurse-submodules=no"])
                .args(["--filter=blob:none", "--", remote]);
            fetch.input(missing).in_foreground().run().map_err(|error| {
                error
                    .during("this is a partial clone, and its missing files could not be fetched")
                    .hint(format!("make the remote {remote} reachable, and try again"))
            })?;
        }
        Err(Error::environment(
            "this is a partial clone, and its remote does not send the missing files",
        )
        .hint("make a full clone"))
    }
}
