//! All branches at one moment: which belong together, and which one work is meant for when nobody has said.

use std::collections::BTreeMap;

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Repo, short_name};

const LOCAL: &str = "refs/heads/";
const TRUNK_NAMES: [&str; 3] = ["main", "master", "trunk"];

/// Names are full ones, such as `refs/heads/main`.
pub struct Branches {
    tips: BTreeMap<String, Oid>,
    remotes: Vec<String>,
    /// The remote-tracking branch that each local one follows, where that is its own copy.
    upstreams: BTreeMap<String, String>,
    pub default: Option<String>,
}

impl Repo {
    pub fn branches(&self) -> Result<Branches> {
        let format = "--format=%(objectname) %(refname) %(symref) %(upstream)";
        let text = self.git(&["for-each-ref", format, "refs/heads", "refs/remotes"]).text()?;
        let mut tips = BTreeMap::new();
        let mut remote_heads = BTreeMap::new();
        let mut tracked = Vec::new();
        for line in text.lines() {
            let mut fields = line.split(' ');
            let [id, name, leads_to, upstream] =
                [(); 4].map(|()| fields.next().unwrap_or_default());
            if leads_to.is_empty() {
                tips.insert(name.to_owned(), Oid::parse(id)?);
                tracked.push((name, upstream));
            } else {
                remote_heads.insert(name, leads_to);
            }
        }
        let named = |(key, _): (&str, _)| {
            Some(key.strip_prefix("remote.")?.strip_suffix(".url")?.to_owned())
        };
        let mut remotes: Vec<String> = self.config.entries().filter_map(named).collect();
        remotes.sort_by_key(|remote| remote != "origin");
        let mut branches = Branches { tips, remotes, upstreams: BTreeMap::new(), default: None };
        for (local, upstream) in tracked {
            if branches.is_copy_of(local, upstream, self.has_a_trunks_name(local)) {
                branches.upstreams.insert(local.to_owned(), upstream.to_owned());
            }
        }

        let declared = branches.remotes.iter().filter_map(|remote| {
            let head = remote_heads.get(&*format!("refs/remotes/{remote}/HEAD"))?;
            // After a rename, the remote's HEAD may name a branch that has gone.
            let of_that_name = format!("{LOCAL}{}", branches.on_remote(head)?.1);
            Some([branches.counterpart(head).unwrap_or(of_that_name), (*head).to_owned()])
        });
        let usual = self.trunk_names().map(|name| format!("{LOCAL}{name}"));
        let current = std::iter::once_with(|| self.main_head());
        let mut candidates = declared.flatten().chain(usual).chain(current.flatten());
        let default = candidates.find(|name| branches.tips.contains_key(name));
        Ok(Branches { default, ..branches })
    }

    pub fn has_remotes(&self) -> bool {
        self.config.entries().any(|(key, _)| key.starts_with("remote."))
    }

    fn trunk_names(&self) -> impl Iterator<Item = &str> {
        self.config.get("init.defaultbranch").into_iter().chain(TRUNK_NAMES)
    }

    /// Whether a local branch, given by its full name, is named as default branches usually are.
    pub fn has_a_trunks_name(&self, branch: &str) -> bool {
        self.trunk_names().any(|name| branch.strip_prefix(LOCAL) == Some(name))
    }
}

impl Branches {
    pub fn tip(&self, name: &str) -> Option<&Oid> {
        self.tips.get(name)
    }

    pub fn local_tip(&self, branch: &str) -> Option<&Oid> {
        self.tip(&format!("{LOCAL}{branch}"))
    }

    /// Of a local branch, else of a remote's, with or without that remote's name.
    pub fn any_tip(&self, branch: &str) -> Option<&Oid> {
        let of_a_remote = || self.tip(&self.counterpart(&format!("{LOCAL}{branch}"))?);
        self.local_tip(branch)
            .or_else(|| self.tip(&format!("refs/remotes/{branch}")))
            .or_else(of_a_remote)
    }

    /// A branch, or its counterpart where that has only gone further. The graph must have both.
    pub fn newest(&self, graph: &crate::Graph, name: &str) -> Option<(String, &Oid)> {
        let tip = self.tip(name)?;
        let other = self.counterpart(name).and_then(|name| Some((self.tip(&name)?, name)));
        let further = other.filter(|(other, _)| *other != tip && graph.only_in(tip, &[other]) == 0);
        Some(further.map_or((name.to_owned(), tip), |(tip, name)| (name, tip)))
    }

    /// The remote of a remote-tracking branch, and the branch's name there.
    pub fn on_remote<'a>(&self, name: &'a str) -> Option<(&str, &'a str)> {
        let rest = name.strip_prefix("refs/remotes/")?;
        let splits = self.remotes.iter().filter_map(|remote| {
            Some((remote.as_str(), rest.strip_prefix(remote.as_str())?.strip_prefix('/')?))
        });
        splits.max_by_key(|(remote, _)| remote.len())
    }

    /// The remote's copy of a local branch, or the local copy of a remote's. A configured upstream
    /// comes first, and then a branch of the same name.
    pub fn counterpart(&self, name: &str) -> Option<String> {
        if let Some(short) = name.strip_prefix(LOCAL) {
            let same_names = self.remotes.iter().map(|it| format!("refs/remotes/{it}/{short}"));
            let mut candidates = self.upstreams.get(name).cloned().into_iter().chain(same_names);
            return candidates.find(|it| self.tips.contains_key(it));
        }
        let follower = self.upstreams.iter().find(|(_, upstream)| *upstream == name);
        let same_name = format!("{LOCAL}{}", self.on_remote(name)?.1);
        let local = follower.map_or(same_name, |(local, _)| local.clone());
        self.tips.contains_key(&local).then_some(local)
    }

    /// The name that a branch has, or would have, on its remote.
    pub fn name_on_remote(&self, name: &str) -> String {
        let remote = self.upstreams.get(name).map_or(name, String::as_str);
        self.on_remote(remote).map_or(short_name(name), |(_, branch)| branch).to_owned()
    }

    /// A topic branch often tracks the branch that it was made from, and is no copy of that. So an
    /// upstream of another name counts only for a trunk, which one side has renamed.
    fn is_copy_of(&self, local: &str, upstream: &str, is_a_trunk: bool) -> bool {
        self.on_remote(upstream).is_some_and(|(_, name)| {
            name == short_name(local) || is_a_trunk && self.local_tip(name).is_none()
        })
    }
}
