//! Lists commits together with their authors and messages.

use std::collections::HashSet;

use pcc_core::Oid;
use pcc_core::error::Result;

use super::CommitInfo;
use super::walk::WalkOptions;
use crate::repo::Repo;

/// A commit, with its author and its message.
#[derive(Clone)]
pub struct AuthoredCommit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
    /// The author, as `Name <address>`.
    pub author: String,
    /// The author date, in seconds. A rebase or a cherry-pick keeps this.
    pub author_time: String,
    /// The whole message, with its trailers.
    pub message: String,
    /// The message's last paragraph, if git takes that for trailers.
    trailer_block: String,
    /// Each trailer on one line, such as `Signed-off-by: Name <address>`.
    pub trailers: Vec<String>,
}

impl AuthoredCommit {
    pub fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }

    /// Returns the first line of the message.
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// Returns the message without its trailers. A last paragraph that also has other text stays whole.
    pub fn message_without_trailers(&self) -> &str {
        let is_continuation = |line: &&str| line.starts_with([' ', '\t']);
        let lines_in_block =
            self.trailer_block.lines().filter(|line| !is_continuation(line)).count();
        if lines_in_block != self.trailers.len() {
            return &self.message;
        }
        self.message.strip_suffix(&self.trailer_block).unwrap_or(&self.message).trim_end()
    }
}

/// Which commits of a range are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum RangeFilter {
    All,
    /// Only those that descend from one of the range's known commits, as with `--ancestry-path`.
    AncestryPath,
}

impl Repo {
    /// Returns the commits that `tip` reaches and none of `known` does, with parents before their children.
    pub fn authored_commits_in_range(
        &self,
        tip: &Oid,
        known: &[Oid],
        among: RangeFilter,
    ) -> Result<Vec<AuthoredCommit>> {
        let options = WalkOptions {
            parents_first: true,
            ancestry_path: among == RangeFilter::AncestryPath,
            ..WalkOptions::default()
        };
        self.with_texts(self.walk([tip], known, options)?)
    }

    /// Returns the authors and messages of just these commits, in this order.
    pub fn authored_commits(&self, commits: &[CommitInfo]) -> Result<Vec<AuthoredCommit>> {
        self.authored_commits_by_id(commits.iter().map(|commit| &commit.id))
    }

    /// Returns these commits in this order, each once. One that `git gc` has pruned is left out.
    pub fn authored_commits_by_id<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<Vec<AuthoredCommit>> {
        let mut seen = HashSet::new();
        let mut commits = Vec::new();
        for id in ids {
            if seen.insert(id) && self.has_commit(id)? {
                commits.push(self.commit_info(id)?);
            }
        }
        self.with_texts(commits)
    }

    /// Returns the commits that any of `tips` reaches and none of `known` does, newest first. A tip that `git gc` has
    /// pruned is left out.
    pub fn authored_commits_of_tips<'a>(
        &self,
        tips: impl IntoIterator<Item = &'a Oid>,
        known: &[Oid],
    ) -> Result<Vec<AuthoredCommit>> {
        let options = WalkOptions { ignore_missing: true, ..WalkOptions::default() };
        self.with_texts(self.walk(tips, known, options)?)
    }

    fn with_texts(&self, commits: Vec<CommitInfo>) -> Result<Vec<AuthoredCommit>> {
        let ids: Vec<&Oid> = commits.iter().map(|commit| &commit.id).collect();
        let texts = self.commit_texts(&ids)?;

        let mut authored = Vec::new();
        for (commit, text) in commits.into_iter().zip(texts) {
            authored.push(AuthoredCommit {
                id: commit.id,
                tree: commit.tree,
                parents: commit.parents,
                author: text.author,
                author_time: text.author_time,
                message: text.message,
                trailer_block: text.trailer_block,
                trailers: text.trailers,
            });
        }
        Ok(authored)
    }

    /// Returns the message with each of these trailers that it lacks, in one block with those that it has.
    pub fn with_trailers(&self, message: &str, trailers: &[String]) -> Result<String> {
        let mut git =
            self.git(&["interpret-trailers", "--no-divider", "--if-exists=addIfDifferent"]);
        let mut seen = HashSet::new();
        for trailer in trailers {
            if seen.insert(trailer) {
                git = git.arg(format!("--trailer={trailer}"));
            }
        }
        Ok(git.input(format!("{}\n", message.trim_end())).text()? + "\n")
    }
}
