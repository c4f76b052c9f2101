//! All branches at one moment: which local and remote ones belong together, and which one is the default branch.

use std::collections::BTreeMap;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};

use crate::history::ReachabilityGraph;
use crate::repo::Repo;

const USUAL_DEFAULT_NAMES: [&str; 3] = ["main", "master", "trunk"];

/// The local and remote-tracking branches.
#[derive(Clone)]
pub struct Branches {
    tips: BTreeMap<RefName, Oid>,
    /// The names of the remotes, with `origin` first.
    remotes: Vec<String>,
    /// The remote-tracking branch that each local one follows, where that is its own copy.
    upstreams: BTreeMap<RefName, RefName>,
    /// The branch that work is meant for when nobody has said.
    pub default: Option<RefName>,
}

impl Repo {
    /// Reads all local and remote-tracking branches.
    pub fn branches(&self) -> Result<Branches> {
        let format = "--format=%(objectname) %(refname) %(symref) %(upstream)";
        let listing = self.git(&["for-each-ref", format, "refs/heads", "refs/remotes"]).text()?;
        let mut tips = BTreeMap::new();
        let mut symbolic_refs = BTreeMap::new();
        let mut configured_upstreams = Vec::new();
        for line in listing.lines() {
            let mut fields = line.split(' ');
            let id = fields.next().unwrap_or_default();
            let name = fields.next().unwrap_or_default();
            let symbolic_target = fields.next().unwrap_or_default();
            let upstream = fields.next().unwrap_or_default();
            if symbolic_target.is_empty() {
                tips.insert(RefName::from_full(name), Oid::parse(id)?);
                configured_upstreams.push((RefName::from_full(name), RefName::from_full(upstream)));
            } else {
                symbolic_refs.insert(RefName::from_full(name), RefName::from_full(symbolic_target));
            }
        }

        let mut remotes: Vec<String> =
            self.config.remotes().into_iter().map(str::to_owned).collect();
        remotes.sort_by_key(|remote| remote != "origin");
        let mut branches = Branches { tips, remotes, upstreams: BTreeMap::new(), default: None };
        for (local, upstream) in configured_upstreams {
            if branches.is_copy_of(&local, &upstream, self.has_default_branch_name(&local)) {
                branches.upstreams.insert(local, upstream);
            }
        }
        branches.default = self.default_branch(&branches, &symbolic_refs);
        Ok(branches)
    }

    /// Chooses the branch that a remote's HEAD names, or else one with a usual name, or else the main checkout's.
    fn default_branch(
        &self,
        branches: &Branches,
        symbolic_refs: &BTreeMap<RefName, RefName>,
    ) -> Option<RefName> {
        let mut candidates = Vec::new();
        for remote in &branches.remotes {
            if let Some(head) = symbolic_refs
                .get(&RefName::remote_tracking(remote, &BranchName::from_short("HEAD")))
                && let Some((_, name)) = branches.split_remote_branch(head)
            {
                // After a rename, the remote's HEAD may name a branch that has gone.
                candidates.push(branches.counterpart(head).unwrap_or(name.to_ref()));
                candidates.push(head.clone());
            }
        }
        candidates.extend(self.default_branch_names().map(|name| name.to_ref()));

        let exists = |name: &RefName| branches.tips.contains_key(name);
        candidates.into_iter().find(exists).or_else(|| self.main_head().filter(exists))
    }

    pub fn has_remotes(&self) -> bool {
        self.config.has_key_with_prefix("remote.")
    }

    fn default_branch_names(&self) -> impl Iterator<Item = BranchName> {
        self.config
            .get("init.defaultbranch")
            .into_iter()
            .chain(USUAL_DEFAULT_NAMES)
            .map(BranchName::from_short)
    }

    /// Whether a local branch is named as default branches usually are.
    fn has_default_branch_name(&self, branch: &RefName) -> bool {
        self.default_branch_names().any(|name| name.to_ref() == *branch)
    }
}

impl Branches {
    /// Returns the commit of a branch.
    pub fn tip(&self, name: &RefName) -> Option<&Oid> {
        self.tips.get(name)
    }

    /// Returns the commit of a local branch.
    pub fn local_tip(&self, branch: &BranchName) -> Option<&Oid> {
        self.tip(&branch.to_ref())
    }

    /// Returns the commit of a local branch, or else of a remote's, whose name need not begin with that of the remote.
    pub fn local_or_remote_tip(&self, branch: &BranchName) -> Option<&Oid> {
        self.local_tip(branch)
            .or_else(|| self.tip(&RefName::from_remote_and_branch(branch)))
            .or_else(|| self.tip(&self.counterpart(&branch.to_ref())?))
    }

    /// Returns the name and the commit of a branch, or of its counterpart if that is strictly ahead of it. The graph
    /// must have been given both tips.
    pub fn newest_copy(
        &self,
        graph: &ReachabilityGraph,
        name: &RefName,
    ) -> Option<(RefName, &Oid)> {
        let tip = self.tip(name)?;
        if let Some(counterpart) = self.counterpart(name)
            && let Some(other_tip) = self.tip(&counterpart)
            && other_tip != tip
            && graph.count_exclusive_commits(tip, &[other_tip]) == 0
        {
            return Some((counterpart, other_tip));
        }
        Some((name.to_owned(), tip))
    }

    /// Splits the full name of a remote-tracking branch into its remote and the branch's name there.
    pub fn split_remote_branch(&self, name: &RefName) -> Option<(&str, BranchName)> {
        let rest = name.remote_and_branch()?;
        let splits = self.remotes.iter().filter_map(|remote| {
            Some((remote.as_str(), rest.strip_prefix(remote.as_str())?.strip_prefix('/')?))
        });
        // A remote's name may itself have a slash.
        let (remote, branch) = splits.max_by_key(|(remote, _)| remote.len())?;
        Some((remote, BranchName::from_short(branch)))
    }

    /// Returns the remote's copy of a local branch, or the local copy of a remote's. A configured upstream comes
    /// first, and then a branch of the same name.
    pub fn counterpart(&self, name: &RefName) -> Option<RefName> {
        let exists = |name: &RefName| self.tips.contains_key(name);
        if let Some(short) = name.local_branch() {
            let same_names =
                self.remotes.iter().map(|remote| RefName::remote_tracking(remote, &short));
            return self.upstreams.get(name).cloned().into_iter().chain(same_names).find(exists);
        }

        let (_, name_on_remote) = self.split_remote_branch(name)?;
        let local = match self.upstreams.iter().find(|(_, upstream)| *upstream == name) {
            Some((follower, _)) => follower.clone(),
            None => name_on_remote.to_ref(),
        };
        Some(local).filter(exists)
    }

    /// Returns the name that a branch has, or would have, on its remote.
    pub fn name_on_remote(&self, name: &RefName) -> BranchName {
        let remote_tracking = self.upstreams.get(name).unwrap_or(name);
        self.split_remote_branch(remote_tracking)
            .map_or_else(|| BranchName::from_short(name.short()), |(_, branch)| branch)
    }

    /// Whether a local branch and its upstream are the same branch. A topic branch often tracks the branch that it was
    /// made from, and is no copy of that. So an upstream of another name counts only for a default branch, which one
    /// side has renamed.
    fn is_copy_of(&self, local: &RefName, upstream: &RefName, has_a_default_name: bool) -> bool {
        let Some((_, name)) = self.split_remote_branch(upstream) else { return false };
        name.as_str() == local.short() || has_a_default_name && self.local_tip(&name).is_none()
    }
}
