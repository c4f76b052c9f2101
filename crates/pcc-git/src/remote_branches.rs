//! Finds the remote-tracking branches to which a local branch's commits are pushed.

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::Repo;

impl Repo {
    /// Returns the full name and the commit of a branch's upstream, of its push destination, and of the branch of the
    /// same name on each remote, in that order.
    pub fn remote_branches_of(&self, branch: &str) -> Result<Vec<(String, Oid)>> {
        let local = format!("refs/heads/{branch}");
        let configured =
            self.git(&["for-each-ref", "--format=%(upstream) %(push)", &local]).text()?;
        let mut names: Vec<_> = configured.split_whitespace().map(str::to_owned).collect();
        for (key, _) in self.config.entries() {
            if let Some(remote) = key.strip_prefix("remote.").and_then(|it| it.strip_suffix(".url"))
            {
                names.push(format!("refs/remotes/{remote}/{branch}"));
            }
        }
        let place = |name: &String| names.iter().position(|wanted| wanted == name);
        let mut found = self.refs("refs/remotes")?;
        found.retain(|(name, _)| place(name).is_some());
        found.sort_by_key(|(name, _)| place(name));
        Ok(found)
    }
}
