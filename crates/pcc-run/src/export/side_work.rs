//! Finds the commits in a sandbox that do not belong on the session's branch, and keeps them under refs of the run.

use std::collections::BTreeSet;

use pcc_core::error::Result;
use pcc_core::terminal::excerpt;
use pcc_core::{KeptRef, Oid, lossy_path};
use pcc_git::IncomingPack;

use super::Export;
use super::find_work::FoundWork;
use crate::run::{SandboxGit, SandboxRepo};

/// How many refs the side work of one repository gets. The last one is a merge of all that is left.
const MAX_REFS: usize = 200;

/// A commit or tag that the agent made, and that the session's branch does not get.
#[derive(Clone)]
pub struct SideWork {
    /// What it is, for the summary.
    pub what: String,
    /// The full name of its ref in the sandbox, which is empty if it has none.
    pub reference: String,
    /// A commit, or an annotated tag of one.
    pub id: Oid,
}

impl SideWork {
    pub fn new(what: impl Into<String>, commit: Oid) -> Self {
        Self { what: what.into(), reference: String::new(), id: commit }
    }

    pub fn is_tag(&self) -> bool {
        self.reference.starts_with("refs/tags/")
    }
}

/// Lists every branch, tag, stash and other ref of a repository, and the commits that were left on a detached HEAD.
pub async fn list(git: &SandboxGit<'_>) -> Result<Vec<SideWork>> {
    let format = "--format=%(objectname) %(refname) %(objecttype)%(*objecttype)";
    let list_refs = ["for-each-ref", format];
    let (listing, detached, local_remotes) =
        tokio::try_join!(git.run(&list_refs), commits_left_detached(git), local_remotes(git))?;
    let is_of_a_local_remote =
        |branch: &str| local_remotes.iter().any(|remote| branch.starts_with(&format!("{remote}/")));
    let mut found = Vec::new();
    for line in String::from_utf8_lossy(&listing).lines() {
        let [id, name, kind] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let what = match (name.splitn(3, '/').collect::<Vec<_>>().as_slice(), kind) {
            (["refs", "stash"], _) => {
                found.extend(stashes(git).await?);
                continue;
            }
            (["refs", "heads", branch], "commit") => format!("the branch {branch}"),
            (["refs", "tags", tag], "commit" | "tagcommit") => format!("the tag {tag}"),
            // A remote keeps its commits, unless it is a folder of the sandbox.
            (["refs", "remotes", branch], _) if !is_of_a_local_remote(branch) => continue,
            (_, "commit") => format!("the ref {name}"),
            _ => continue,
        };
        found.push(SideWork { what, reference: name.to_owned(), id: Oid::parse(id)? });
    }
    found.extend(detached);
    Ok(found)
}

/// The names of the remotes whose addresses are paths.
async fn local_remotes(git: &SandboxGit<'_>) -> Result<Vec<String>> {
    // This fails, and prints nothing, where there is no remote.
    let list = git.command(&["config", "--get-regexp", r"^remote\..*\.url$", "^(file:|[^:]*$)"]);
    let listing = git.channel.output(list, b"").await?.stdout;
    let name = |line: &str| Some(line.strip_prefix("remote.")?.split_once(".url ")?.0.to_owned());
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(name).collect())
}

async fn stashes(git: &SandboxGit<'_>) -> Result<Vec<SideWork>> {
    let entries = git.run(&["rev-list", "--walk-reflogs", "refs/stash", "--"]).await?;
    let stash = |(number, id)| Ok(SideWork::new(format!("stash@{{{number}}}"), Oid::parse(id)?));
    String::from_utf8_lossy(&entries).lines().enumerate().map(stash).collect()
}

/// Finds the commits from which HEAD moved elsewhere, and of which no branch has a record. They were made on a
/// detached HEAD or on a branch that has been deleted, and only HEAD's reflog still knows them.
pub async fn commits_left_detached(git: &SandboxGit<'_>) -> Result<Vec<SideWork>> {
    // This fails, and prints nothing, where HEAD has no commit.
    let log = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"];
    let log = git.channel.output(git.command(&log), b"").await?.stdout;
    let log = String::from_utf8_lossy(&log);
    let entries: Vec<_> = log.lines().filter_map(|line| line.split_once(' ')).collect();
    let is_a_switch = |reason: &str| {
        reason.starts_with("checkout:")
            || reason.contains("(start):")
            || reason.starts_with("rebase: checkout")
    };
    // The newest entry comes first, so the next one has the commit that HEAD left.
    let switches = entries.windows(2).filter(|pair| is_a_switch(pair[0].1));
    let left: BTreeSet<_> = switches.map(|pair| pair[1].0).collect();
    if left.is_empty() {
        return Ok(Vec::new());
    }
    let of_branches = git
        .run(&["log", "--walk-reflogs", "--no-show-signature", "--format=%H", "--branches"])
        .await?;
    let of_branches = String::from_utf8_lossy(&of_branches);
    let of_branches: BTreeSet<_> = of_branches.lines().collect();
    let what = "commits left on a detached HEAD or a deleted branch";
    left.difference(&of_branches).map(|id| Ok(SideWork::new(what, Oid::parse(id)?))).collect()
}

impl Export<'_> {
    /// Keeps the side work of one repository that neither the host nor the session's branch has.
    pub(super) async fn keep_side_work(
        &self,
        sandbox_repo: &SandboxRepo,
        found_work: &FoundWork,
        kept: &mut Vec<KeptRef>,
    ) -> Result<()> {
        let mut known = sandbox_repo.given_commits.clone();
        known.push(found_work.tip.clone());
        let mut side = found_work.side.clone();
        // A new tag is work even on a commit that the branch has.
        side.retain(|work| work.is_tag() || !known.contains(&work.id));
        if side.is_empty() {
            return Ok(());
        }
        let git = self.run.git_for_packing(self.channel, sandbox_repo);
        let new = git.commits_beyond(&ids(&side), &known).await?;
        side.retain(|work| work.is_tag() || new.contains(&work.id));
        let first = kept.len();
        let incoming = IncomingPack { known, ..self.run.incoming_pack(sandbox_repo, Vec::new())? };
        self.import_and_keep(&git, sandbox_repo, side, incoming, kept).await?;
        if sandbox_repo.is_submodule() {
            for work in &mut kept[first..] {
                work.what += &format!(" in the submodule {}", sandbox_repo.path.display());
                work.folder = Some(lossy_path(&sandbox_repo.path));
            }
        }
        Ok(())
    }

    /// Imports side work into the host, and gives a ref to each piece that an earlier one does not hold.
    pub(super) async fn import_and_keep(
        &self,
        git: &SandboxGit<'_>,
        sandbox_repo: &SandboxRepo,
        mut side: Vec<SideWork>,
        incoming: IncomingPack,
        kept: &mut Vec<KeptRef>,
    ) -> Result<()> {
        if side.is_empty() {
            return Ok(());
        }
        if side.len() > MAX_REFS {
            let rest = side.split_off(MAX_REFS - 1);
            let parents: Vec<_> =
                rest.iter().map(|work| format!("{}^{{commit}}", work.id)).collect();
            let merge =
                self.snapshotter.commit(git, &format!("{}^{{tree}}", rest[0].id), &parents).await?;
            let what = format!(
                "{} more branches, tags and stashes, as the parents of one commit",
                rest.len()
            );
            side.push(SideWork::new(what, merge));
        }
        let (tags, commits): (Vec<SideWork>, Vec<SideWork>) =
            side.iter().cloned().partition(SideWork::is_tag);
        let mut reachable = incoming.known.clone();
        self.run
            .import(
                git,
                sandbox_repo,
                IncomingPack { commits: ids(&commits), tags: ids(&tags), ..incoming },
            )
            .await?;
        for work in side {
            if work.is_tag() || sandbox_repo.host.count_commits(&work.id, &reachable)? > 0 {
                let reference = self.run.id().reference(&format!("kept/{}", kept.len() + 1));
                sandbox_repo.host.set_import_ref(&reference, &work.id)?;
                kept.push(KeptRef::new(excerpt(&work.what, 200), reference));
                reachable.push(work.id);
            }
        }
        Ok(())
    }
}

pub fn ids(side: &[SideWork]) -> Vec<Oid> {
    side.iter().map(|work| work.id.clone()).collect()
}
