//! All branches at one moment, and which of them work is meant for when nobody has said.

use std::collections::BTreeMap;

use super::Repo;
use crate::error::Result;
use crate::model::Oid;

/// Names are full ones, such as `refs/heads/main`.
pub struct Branches {
    tips: BTreeMap<String, Oid>,
    remotes: Vec<String>,
    pub default: Option<String>,
}

impl Repo {
    pub fn branches(&self) -> Result<Branches> {
        let format = "--format=%(objectname) %(refname) %(symref)";
        let text = self.git(&["for-each-ref", format, "refs/heads", "refs/remotes"]).text()?;
        let (mut tips, mut remote_heads) = (BTreeMap::new(), BTreeMap::new());
        for line in text.lines() {
            match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                [id, name] => drop(tips.insert(name.to_owned(), Oid::parse(id)?)),
                [_, name, leads_to] => drop(remote_heads.insert(name, leads_to)),
                _ => {}
            }
        }
        let named = |(key, _): (&str, _)| {
            Some(key.strip_prefix("remote.")?.strip_suffix(".url")?.to_owned())
        };
        let mut remotes: Vec<String> = self.config.entries().filter_map(named).collect();
        remotes.sort_by_key(|remote| remote != "origin");

        let declared = remotes.iter().filter_map(|remote| {
            let prefix = format!("refs/remotes/{remote}/");
            let leads_to = remote_heads.get(&*format!("{prefix}HEAD"))?;
            Some([
                format!("refs/heads/{}", leads_to.strip_prefix(&prefix)?),
                (*leads_to).to_owned(),
            ])
        });
        let usual =
            self.config.get("init.defaultbranch").into_iter().chain(["main", "master", "trunk"]);
        let current = std::iter::once_with(|| self.main_head());
        let default = (declared.flatten().chain(usual.map(|name| format!("refs/heads/{name}"))))
            .chain(current.flatten())
            .find(|name| tips.contains_key(name));
        Ok(Branches { tips, remotes, default })
    }
}

impl Branches {
    pub fn tip(&self, name: &str) -> Option<&Oid> {
        self.tips.get(name)
    }

    pub fn local_tip(&self, branch: &str) -> Option<&Oid> {
        self.tip(&format!("refs/heads/{branch}"))
    }

    /// Of a local branch, else of a remote's, with or without that remote's name.
    pub fn any_tip(&self, branch: &str) -> Option<&Oid> {
        let of_a_remote = || self.tip(&self.counterpart(&format!("refs/heads/{branch}"))?);
        self.local_tip(branch)
            .or_else(|| self.tip(&format!("refs/remotes/{branch}")))
            .or_else(of_a_remote)
    }

    /// A branch, or its counterpart where that has only gone further. The graph must have both.
    pub fn newest(&self, graph: &super::Graph, name: &str) -> Option<(String, &Oid)> {
        let tip = self.tip(name)?;
        let other = self.counterpart(name).and_then(|name| Some((self.tip(&name)?, name)));
        let further = other.filter(|(other, _)| *other != tip && graph.only_in(tip, &[other]) == 0);
        Some(further.map_or((name.to_owned(), tip), |(tip, name)| (name, tip)))
    }

    /// The branch of the same name on a remote, or the local one for a remote's.
    pub fn counterpart(&self, name: &str) -> Option<String> {
        let other = |remote: &String| match name.strip_prefix("refs/heads/") {
            Some(short) => Some(format!("refs/remotes/{remote}/{short}")),
            None => Some(format!(
                "refs/heads/{}",
                name.strip_prefix(&format!("refs/remotes/{remote}/"))?
            )),
        };
        self.remotes.iter().filter_map(other).find(|name| self.tips.contains_key(name))
    }
}
