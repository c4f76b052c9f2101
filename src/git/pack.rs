//! Packs commits for a sandbox that cannot read the repository's own objects.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use super::{Repo, lines};
use crate::error::{Context, Result};
use crate::model::Oid;

/// Git's own defaults let it take gigabytes.
const FRUGAL: [&str; 5] = [
    "core.bigFileThreshold=16m",
    "core.packedGitWindowSize=16m",
    "core.packedGitLimit=64m",
    "pack.windowMemory=32m",
    "pack.deltaCacheSize=32m",
];

impl Repo {
    /// Where history stops if each of `commits` brings only so many: those of them with a parent that is left out.
    pub fn history_edge(&self, commits: &[Oid], most: u32) -> Result<Vec<Oid>> {
        let mut listing = String::new();
        for commit in commits {
            let walk = self.git(&[
                "rev-list",
                "--parents",
                &format!("--max-count={most}"),
                commit.as_str(),
            ]);
            listing += &String::from_utf8_lossy(&walk.run()?);
        }
        let taken: HashSet<&str> =
            listing.lines().filter_map(|line| line.split(' ').next()).collect();
        let edge = listing.lines().filter_map(|line| line.split_once(' '));
        let edge = edge.filter(|(_, parents)| parents.split(' ').any(|it| !taken.contains(it)));
        HashSet::<&str>::from_iter(edge.map(|(commit, _)| commit))
            .into_iter()
            .map(Oid::parse)
            .collect()
    }

    /// Writes all that the commits reach, but for the parents of the `edge`.
    pub fn write_pack(&self, commits: &[Oid], edge: &[Oid], to: &Path) -> Result<()> {
        let mut args = Vec::from_iter(FRUGAL.iter().flat_map(|setting| ["-c", setting]));
        args.extend(["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"]);
        args.extend(self.config.promisor().map(|_| "--missing=allow-promisor"));
        let wanted = edge
            .iter()
            .map(|it| format!("--shallow {it}"))
            .chain(commits.iter().map(Oid::to_string));
        let file = File::create(to).on_path("create", to)?;
        self.git(&args).input(lines(wanted)).with(|git| git.stdout(file)).run().map(drop)
    }
}
