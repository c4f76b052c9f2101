//! Combines a session's own work with its target by a rebase, a squash or a merge. Each of them ends
//! with the files of the three-way merge. It writes objects, and nothing else.

use std::collections::BTreeSet;

use pcc_core::error::Result;
use pcc_core::{Oid, RunReport, units};
use pcc_git::{CommitInfo, Repo};
use pcc_repo::integration::commit_messages::{self, Hooks};
use pcc_repo::integration::rebase::replayer::{self, Picked, Replayer};
use pcc_repo::project::Project;
use pcc_repo::state::merges::replay::How;
use pcc_repo::state::merges::reverts::Revert;
use pcc_repo::state::own_work::OwnWork;
use pcc_repo::state::sessions::Session;

use super::{Item, Method, Outcome, Request};

/// The inputs for combining one session with its target.
pub struct Combination<'a> {
    pub project: &'a Project,
    pub request: &'a Request,
    pub session: &'a Session,
    pub work: &'a OwnWork,
    /// The commits of the own work, oldest first.
    pub commits: &'a [CommitInfo],
    /// The target, without `refs/heads/`.
    pub branch: &'a str,
    pub first_run: Option<&'a RunReport>,
}

pub struct Combined {
    pub how: How,
    /// The target's next commit.
    pub commit: Oid,
}

impl Combination<'_> {
    /// Returns `None` after noting in the item that there is a conflict, or nothing to land.
    pub fn make(&self, item: &mut Item) -> Result<Option<Combined>> {
        let wanted = self.request.method;
        if self.commits.is_empty() {
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }
        item.merge_command = self.merge_command();
        let mut replayer = Replayer::new(self.project, self.session, self.work, self.commits);
        let whole = if self.is_ahead() {
            Some(self.project.repo.tree_of(&self.work.tip)?)
        } else {
            replayer.merge_whole()?
        };
        item.resolved = replayer.merger.resolutions.paths();
        let sound_tree = if replayer.merger.faults.is_empty() { whole } else { None };
        let Some(tree) = sound_tree else {
            item.conflicts = replayer.merger.conflicts;
            item.conflicts.extend(replayer.merger.faults);
            let paths: BTreeSet<_> =
                item.conflicts.iter().map(|conflict| conflict.path.clone()).collect();
            let paths = units::some_of(&paths.into_iter().collect::<Vec<_>>());
            item.end(
                Outcome::Conflict,
                Some(format!("it conflicts with {} in {paths}", self.branch)),
            );
            return Ok(None);
        };

        // A sandbox has no key, so its commits are made again to be signed.
        let needs_signing = self.project.repo.signs_commits() && self.session.is_sandboxed();
        let mut reworded = Vec::new();
        if wanted != Method::Squash {
            reworded = self.hooks().reword_unseen(self.session, self.commits)?;
        }
        let may_stay_as_it_is = self.work.is_plain() && reworded.is_empty();
        if wanted == Method::Rebase && self.is_ahead() && may_stay_as_it_is && !needs_signing {
            item.method = Some(Method::Rebase);
            return Ok(Some(Combined { how: How::FastForward, commit: self.work.tip.clone() }));
        }
        let mut picked = None;
        if wanted == Method::Rebase || wanted == Method::Merge && !may_stay_as_it_is {
            let mut replay = replayer.replay(Some(&tree))?;
            if replay.tree.as_ref() == Some(&tree) {
                for commit in &mut replay.picked {
                    let new = reworded.iter().find(|(id, _)| *id == commit.original);
                    commit.message = new.map(|(_, message)| message.clone());
                }
                picked = Some(replay.picked);
                item.resolved = replayer.merger.resolutions.paths();
            }
        }
        let changes_nothing = tree == self.project.repo.tree_of(&self.work.onto)?;
        if changes_nothing && picked.as_ref().is_none_or(Vec::is_empty) {
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }

        let (method, how, commit) = match (wanted, picked) {
            (Method::Rebase, Some(picked)) => (Method::Rebase, How::Rebase, self.rebase(&picked)?),
            (Method::Merge, Some(picked)) => {
                (Method::Merge, How::MergeCommit, self.merge(&tree, &self.copy(&picked)?)?)
            }
            (Method::Rebase | Method::Merge, None) if may_stay_as_it_is => {
                (Method::Merge, How::MergeCommit, self.merge(&tree, &self.work.tip)?)
            }
            // A merge commit would make ancestors of the commits that must be left out or reworded.
            _ => (Method::Squash, How::Squash, self.squash(&tree)?),
        };
        item.method = Some(method);
        Ok(Some(Combined { how, commit }))
    }

    /// Returns the command by which an agent can merge the target in, unless git's own rebase would move just the
    /// session's work.
    fn merge_command(&self) -> Option<String> {
        if self.work.is_plain() && self.commits.iter().all(|commit| commit.parents.len() == 1) {
            return None;
        }
        // A merge would take out reverted work that the target has among its ancestors.
        let is_an_ancestor =
            |commit| self.project.repo.is_ancestor(commit, &self.work.fork).unwrap_or(false);
        let reverts =
            self.work.reverts.iter().filter(|revert| is_an_ancestor(&revert.landed.commit));
        let restoring = reverts.filter_map(|Revert { landed, .. }| {
            let before = landed.before.as_ref()?.short();
            Some(format!(
                " && git diff --binary {before} {} | git apply --3way",
                landed.commit.short()
            ))
        });
        Some(format!("git merge {}{}", self.branch, restoring.collect::<String>()))
    }

    /// Whether the session has all of its target, and nothing besides but its own work.
    fn is_ahead(&self) -> bool {
        self.work.base == self.work.onto
    }

    fn hooks(&self) -> Hooks<'_> {
        Hooks {
            project: self.project,
            are_skipped: self.request.dry_run || self.request.skips_hooks,
        }
    }

    /// A dry run signs nothing, since signing may ask for a passphrase.
    fn repo(&self) -> Repo {
        if self.request.dry_run {
            self.project.repo.without_signing()
        } else {
            self.project.repo.clone()
        }
    }

    fn own_name(&self) -> &str {
        self.session.checkout.branch.as_deref().unwrap_or(self.work.tip.as_str())
    }

    /// Copies the picked commits onto the target, and returns the last copy.
    fn copy(&self, picked: &[Picked]) -> Result<Oid> {
        let copies = replayer::copy_all(&self.repo(), picked, &self.work.onto)?;
        Ok(copies.last().map_or(&self.work.onto, |(_, copy)| copy).clone())
    }

    fn rebase(&self, picked: &[Picked]) -> Result<Oid> {
        self.hooks().run("pre-rebase", &[self.branch.as_ref(), self.own_name().as_ref()])?;
        self.copy(picked)
    }

    fn merge(&self, tree: &Oid, second_parent: &Oid) -> Result<Oid> {
        self.hooks().run("pre-merge-commit", &[])?;
        let usual = format!("Merge branch '{}' into {}", self.own_name(), self.branch);
        let message = self.request.message.as_ref().unwrap_or(&usual).trim();
        let message = self.hooks().commit_msg(&format!("{message}\n"))?;
        self.repo().commit_as_user(tree, &[&self.work.onto, second_parent], &message)
    }

    /// The first commit's author is the squash's, and the message credits the others.
    fn squash(&self, tree: &Oid) -> Result<Oid> {
        let repo = self.repo();
        let commits = repo.authored_commits(self.commits)?;
        let first = commits.iter().find(|commit| !commit.is_merge()).unwrap_or(&commits[0]);
        let text = match &self.request.message {
            Some(message) => message.trim().to_owned(),
            None => commit_messages::of_squash(&commits, self.first_run, &self.session.name),
        };
        let message =
            repo.with_trailers(&text, &commit_messages::credits(&commits, &first.author))?;
        repo.copy_commit(
            &first.id,
            tree,
            &self.work.onto,
            Some(&self.hooks().commit_msg(&message)?),
        )
    }
}
