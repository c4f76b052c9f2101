//! All branches at one moment: which local and remote ones belong together, and which one is the default branch.

use std::collections::BTreeMap;

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::short_name;
use crate::history::ReachabilityGraph;
use crate::repo::Repo;

const LOCAL_PREFIX: &str = "refs/heads/";
const USUAL_DEFAULT_NAMES: [&str; 3] = ["main", "master", "trunk"];

/// The local and remote-tracking branches. Names are full ones, such as `refs/heads/main`.
pub struct Branches {
    tips: BTreeMap<String, Oid>,
    /// The names of the remotes, with `origin` first.
    remotes: Vec<String>,
    /// The remote-tracking branch that each local one follows, where that is its own copy.
    upstreams: BTreeMap<String, String>,
    /// The branch that work is meant for when nobody has said.
    pub default: Option<String>,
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
                tips.insert(name.to_owned(), Oid::parse(id)?);
                configured_upstreams.push((name, upstream));
            } else {
                symbolic_refs.insert(name, symbolic_target);
            }
        }

        let mut remotes: Vec<String> =
            self.config.remotes().into_iter().map(str::to_owned).collect();
        remotes.sort_by_key(|remote| remote != "origin");
        let mut branches = Branches { tips, remotes, upstreams: BTreeMap::new(), default: None };
        for (local, upstream) in configured_upstreams {
            if branches.is_copy_of(local, upstream, self.has_default_branch_name(local)) {
                branches.upstreams.insert(local.to_owned(), upstream.to_owned());
            }
        }
        branches.default = self.default_branch(&branches, &symbolic_refs);
        Ok(branches)
    }

    /// Chooses the branch that a remote's HEAD names, or else one with a usual name, or else the main checkout's.
    fn default_branch(
        &self,
        branches: &Branches,
        symbolic_refs: &BTreeMap<&str, &str>,
    ) -> Option<String> {
        let mut candidates = Vec::new();
        for remote in &branches.remotes {
            if let Some(head) = symbolic_refs.get(&*format!("refs/remotes/{remote}/HEAD"))
                && let Some((_, name)) = branches.split_remote_branch(head)
            {
                // After a rename, the remote's HEAD may name a branch that has gone.
                candidates
                    .push(branches.counterpart(head).unwrap_or(format!("{LOCAL_PREFIX}{name}")));
                candidates.push((*head).to_owned());
            }
        }
        candidates.extend(self.default_branch_names().map(|name| format!("{LOCAL_PREFIX}{name}")));

        let exists = |name: &String| branches.tips.contains_key(name);
        candidates.into_iter().find(exists).or_else(|| self.main_head().filter(exists))
    }

    pub fn has_remotes(&self) -> bool {
        self.config.has_key_with_prefix("remote.")
    }

    fn default_branch_names(&self) -> impl Iterator<Item = &str> {
        self.config.get("init.defaultbranch").into_iter().chain(USUAL_DEFAULT_NAMES)
    }

    /// Whether a local branch, given by its full name, is named as default branches usually are.
    fn has_default_branch_name(&self, branch: &str) -> bool {
        self.default_branch_names().any(|name| branch.strip_prefix(LOCAL_PREFIX) == Some(name))
    }
}

impl Branches {
    /// Returns the commit of a branch that is given by its full name.
    pub fn tip(&self, name: &str) -> Option<&Oid> {
        self.tips.get(name)
    }

    /// Returns the commit of a local branch that is given by its short name.
    pub fn local_tip(&self, branch: &str) -> Option<&Oid> {
        self.tip(&format!("{LOCAL_PREFIX}{branch}"))
    }

    /// Returns the commit of a local branch, or else of a remote's, whose name need not begin with that of the remote.
    pub fn local_or_remote_tip(&self, branch: &str) -> Option<&Oid> {
        self.local_tip(branch)
            .or_else(|| self.tip(&format!("refs/remotes/{branch}")))
            .or_else(|| self.tip(&self.counterpart(&format!("{LOCAL_PREFIX}{branch}"))?))
    }

    /// Returns the name and the commit of a branch, or of its counterpart if that is strictly ahead of it. The graph
    /// must have been given both tips.
    pub fn newest_copy(&self, graph: &ReachabilityGraph, name: &str) -> Option<(String, &Oid)> {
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
    pub fn split_remote_branch<'a>(&self, name: &'a str) -> Option<(&str, &'a str)> {
        let rest = name.strip_prefix("refs/remotes/")?;
        let splits = self.remotes.iter().filter_map(|remote| {
            Some((remote.as_str(), rest.strip_prefix(remote.as_str())?.strip_prefix('/')?))
        });
        // A remote's name may itself have a slash.
        splits.max_by_key(|(remote, _)| remote.len())
    }

    /// Returns the remote's copy of a local branch, or the local copy of a remote's. A configured upstream comes
    /// first, and then a branch of the same name.
    pub fn counterpart(&self, name: &str) -> Option<String> {
        let exists = |name: &String| self.tips.contains_key(name);
        if let Some(short) = name.strip_prefix(LOCAL_PREFIX) {
            let same_names =
                self.remotes.iter().map(|remote| format!("refs/remotes/{remote}/{short}"));
            return self.upstreams.get(name).cloned().into_iter().chain(same_names).find(exists);
        }

        let (_, name_on_remote) = self.split_remote_branch(name)?;
        let local = match self.upstreams.iter().find(|(_, upstream)| *upstream == name) {
            Some((follower, _)) => follower.clone(),
            None => format!("{LOCAL_PREFIX}{name_on_remote}"),
        };
        Some(local).filter(exists)
    }

    /// Returns the name that a branch has, or would have, on its remote.
    pub fn name_on_remote(&self, name: &str) -> String {
        let remote_tracking = self.upstreams.get(name).map_or(name, String::as_str);
        self.split_remote_branch(remote_tracking)
            .map_or(short_name(name), |(_, branch)| branch)
            .to_owned()
    }

    /// Whether a local branch and its upstream are the same branch. A topic branch often tracks the branch that it was
    /// made from, and is no copy of that. So an upstream of another name counts only for a default branch, which one
    /// side has renamed.
    fn is_copy_of(&self, local: &str, upstream: &str, has_a_default_name: bool) -> bool {
        let Some((_, name)) = self.split_remote_branch(upstream) else { return false };
        name == short_name(local) || has_a_default_name && self.local_tip(name).is_none()
    }
}
