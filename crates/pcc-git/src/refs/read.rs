//! Lists refs, and resolves the names that users and stored files give for commits.

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName};

use crate::command::short_name;
use crate::odb::from_gix_id;
use crate::repo::{Checkout, Repo};

/// The option of `git for-each-ref` whose output [`parse_refs`] reads.
pub const REF_FORMAT: &str = "--format=%(objectname) %(refname)";

/// Reads the full name and the value of each ref from output in [`REF_FORMAT`].
pub fn parse_refs(output: &[u8]) -> Result<Vec<(String, Oid)>> {
    let text = String::from_utf8_lossy(output);
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.map(|(id, name)| Ok((name.to_owned(), Oid::parse(id)?))).collect()
}

impl Repo {
    /// Returns the commit that a revision names, if it names one. A full object id needs no git process.
    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        if let Ok(id) = Oid::parse(revision)
            && self.is_stored(&id)
        {
            return Ok(self.peel_to_commit(&id).ok().map(from_gix_id));
        }

        // A search such as ":/fix" would take the suffix as part of its pattern.
        let suffix = if revision.starts_with(":/") { "" } else { "^{commit}" };
        let rev_parse = self.git(&["rev-parse", "--verify", "--quiet", "--end-of-options"]);
        let output = rev_parse.arg(format!("{revision}{suffix}")).output()?;
        Ok(if output.success() { Oid::from_output(&output.stdout).ok() } else { None })
    }

    /// Returns the object that a revision such as `HEAD` or `MERGE_HEAD` names in a checkout.
    pub(crate) fn resolve_in_checkout(&self, checkout: &Checkout, revision: &str) -> Option<Oid> {
        let args = ["rev-parse", "--verify", "--quiet", "--end-of-options", revision];
        self.git_in_checkout(checkout, &args).object_id().ok()
    }

    /// Returns the commit that the user means by a name. As for `git switch`, a branch comes before a tag of the same
    /// name.
    pub fn resolve_preferring_branch(&self, name: &str) -> Result<Option<Oid>> {
        self.resolve(self.full_branch_name(name)?.as_deref().unwrap_or(name))
    }

    /// Returns the full name of the local or remote-tracking branch that a revision names.
    pub fn full_branch_name(&self, revision: &str) -> Result<Option<RefName>> {
        // `rev-parse` gives no full name for a branch whose name a tag has too, so branches are looked up first.
        let candidates =
            [BranchName::from_short(revision).to_ref(), RefName::from_remote_and_branch(revision)];
        let for_each_ref = self.git(&["for-each-ref", "--format=%(refname) %(symref)"]);
        for line in for_each_ref.args(candidates.iter().map(RefName::as_str)).text()?.lines() {
            let name = RefName::from_full(line.trim_end());
            if candidates.contains(&name) {
                return Ok(Some(name));
            }
        }

        let rev_parse = self.git(&["rev-parse", "--verify", "--quiet", "--symbolic-full-name"]);
        let output = rev_parse.args(["--end-of-options", revision]).output()?;
        Ok(if_branch(str::from_utf8(&output.stdout).unwrap_or_default().trim_end()))
    }

    /// Returns the commit that `HEAD` names, and the full name of its branch unless it is detached.
    pub fn head(&self) -> Result<Option<(Oid, Option<RefName>)>> {
        let args = ["rev-parse", "HEAD^{commit}", "--symbolic-full-name", "HEAD", "--"];
        let output = self.git(&args).output()?;
        if !output.success() {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines();
        let commit = Oid::parse(lines.next().unwrap_or_default())?;
        Ok(Some((commit, lines.next().and_then(if_branch))))
    }

    /// Returns the commit of a local branch.
    pub fn branch_tip(&self, branch: &BranchName) -> Result<Option<Oid>> {
        let full_name = branch.to_ref();
        let mut refs = self.refs(&full_name)?.into_iter();
        Ok(refs.find(|(name, _)| name == full_name.as_str()).map(|(_, tip)| tip))
    }

    /// Returns the full name and the value of each ref at or under a prefix.
    pub fn refs(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        parse_refs(&self.git(&["for-each-ref", REF_FORMAT, prefix]).bytes()?)
    }

    /// Returns for each ref that matches: its name, its commit, and that commit's message after the subject.
    pub(crate) fn ref_messages(&self, pattern: &str) -> Result<Vec<(String, Oid, String)>> {
        let format = "--format=%(refname)%00%(objectname)%00%(body)%00";
        let text = self.git(&["for-each-ref", format, pattern]).text()?;
        let fields: Vec<&str> = text.split('\0').map(str::trim).collect();
        let rows = fields.as_chunks().0.iter();
        rows.map(|[name, id, body]| Ok(((*name).into(), Oid::parse(id)?, (*body).into()))).collect()
    }
}

/// Returns a ref's full name if it is that of a local or remote-tracking branch.
fn if_branch(full_name: &str) -> Option<RefName> {
    if short_name(full_name) == full_name { None } else { Some(RefName::from_full(full_name)) }
}
