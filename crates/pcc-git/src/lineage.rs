//! How one line of commits lies to another.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};

use crate::{Repo, path_from, range, records};

/// More paths than this would not fit on a command line.
const MAX_PATHS: usize = 1000;

#[derive(Clone)]
pub struct CommitInfo {
    pub id: Oid,
    /// When it was committed, in seconds.
    pub time: i64,
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

impl Repo {
    /// Newest first, unless the options say otherwise.
    pub(super) fn links(
        &self,
        options: &[&str],
        revisions: String,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Vec<CommitInfo>> {
        let list = self.git(
            &[
                &["rev-list", "--no-commit-header", "--format=%ct %H %T %P"],
                options,
                &["--stdin", "--"],
            ]
            .concat(),
        );
        let text = list
            .with(|git| git.args(paths.iter().filter(|_| paths.len() <= MAX_PATHS)))
            .input(revisions)
            .text()?;
        let link = |line: &str| {
            let (time, ids) = line.split_once(' ')?;
            let ids: Vec<Oid> =
                ids.split_whitespace().map(Oid::parse).collect::<Result<_>>().ok()?;
            Some(CommitInfo {
                id: ids.first()?.clone(),
                time: time.parse().ok()?,
                tree: ids.get(1)?.clone(),
                parents: ids[2..].to_vec(),
            })
        };
        Ok(text.lines().filter_map(link).collect())
    }

    /// The commits on a branch's own line that `known` lacks, and that changed any of the paths, if there are any.
    pub fn first_parents(
        &self,
        tip: &Oid,
        known: &Oid,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Vec<CommitInfo>> {
        self.links(&["--first-parent"], range([tip], std::slice::from_ref(known)), paths)
    }

    /// The paths at which two trees or commits differ.
    pub fn paths_that_differ(&self, from: &Oid, to: &Oid) -> Result<BTreeSet<PathBuf>> {
        Ok(self.changes(from, to)?.into_iter().map(|change| change.path).collect())
    }

    /// Every path that any commit of `tip` changed, of those that `known` lacks.
    pub fn paths_changed(&self, tip: &Oid, known: &Oid) -> Result<BTreeSet<PathBuf>> {
        let args = [
            "log",
            "--no-show-signature",
            "--no-renames",
            "--root",
            "-c",
            "--name-only",
            "-z",
            "--format=",
            "--stdin",
        ];
        Ok(records(&self.git(&args).input(range([tip], std::slice::from_ref(known))).run()?)
            .map(path_from)
            .collect())
    }

    /// The commit by which a branch took in one of its ancestors. `None` if that lies on the branch's own line.
    pub fn merge_of(&self, ancestor: &Oid, tip: &Oid) -> Result<Option<Oid>> {
        let line = self.first_parents(tip, ancestor, &BTreeSet::new())?;
        if line.last().is_none_or(|oldest| oldest.parents.first() == Some(ancestor)) {
            return Ok(None);
        }
        let descendants = self.links(
            &["--ancestry-path"],
            range([tip], std::slice::from_ref(ancestor)),
            &BTreeSet::new(),
        )?;
        let descendants: HashSet<Oid> = descendants.into_iter().map(|it| it.id).collect();
        Ok(line.into_iter().map(|it| it.id).rfind(|id| descendants.contains(id)))
    }

    /// Those of `tips` that descend from one of `commits`, or are one. `known` has none of `commits`.
    pub fn tips_that_reach(
        &self,
        tips: &BTreeSet<&Oid>,
        commits: &HashSet<Oid>,
        known: &Oid,
    ) -> Result<HashSet<Oid>> {
        let revisions = range(tips.iter().copied(), std::slice::from_ref(known));
        let options = ["--ignore-missing", "--reverse", "--topo-order"];
        let mut reaching = commits.clone();
        for link in self.links(&options, revisions, &BTreeSet::new())? {
            if link.parents.iter().any(|parent| reaching.contains(parent)) {
                reaching.insert(link.id);
            }
        }
        reaching.retain(|id| tips.contains(id));
        Ok(reaching)
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.git(&["rev-parse", &format!("{commit}^{{tree}}")]).id()
    }

    /// Brings the remote-tracking branches up to date. Never asks for a password.
    pub fn fetch(&self) -> Result<()> {
        let with_a_url = self
            .config
            .entries()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
        let remotes = Vec::from_iter(with_a_url);
        if let Some(name) = remotes.first().filter(|_| {
            remotes.iter().all(|name| self.config.get(&format!("remote.{name}.fetch")).is_none())
        }) {
            return Err(Error::environment(format!(
                "{name} has no remote-tracking branches, as in a bare clone")).hint(format!("add them with `git config remote.{name}.fetch '+refs/heads/*:refs/remotes/{name}/*'`"
            )));
        }
        // A remote may be a path from the checkout.
        let home = self.home_checkout();
        let fetch = self.git_with(
            &self.common_dir,
            home.as_deref(),
            &["fetch", "--all", "--quiet", "--no-write-fetch-head", "--recurse-submodules=no"],
        );
        fetch.with(|git| git.env("GIT_TERMINAL_PROMPT", "0").in_foreground()).run().map(drop)
    }
}
