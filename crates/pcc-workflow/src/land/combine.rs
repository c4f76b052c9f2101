//! Combines a session's own work with its target by a rebase, a squash or a merge. Each of them ends
//! with the files of the three-way merge. It writes objects, and nothing else.

use std::collections::BTreeSet;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RunReport, units};
use pcc_git::{CommitInfo, Repo};
use pcc_repo::integration::commit_messages::{self, Hooks};
use pcc_repo::integration::rebase::replayer::{self, Picked, Replayer};
use pcc_repo::project::Project;
use pcc_repo::state::merges::replay::MergeMethod;
use pcc_repo::state::merges::reverts::Revert;
use pcc_repo::state::own_work::OwnWork;
use pcc_repo::state::sessions::Session;

use super::session_state::SessionState;
use super::{Item, Method, Outcome, Request};

/// The inputs for combining one session with its target.
pub struct Combination<'a> {
    pub project: &'a Project,
    pub request: &'a Request,
    pub session: &'a Session,
    pub work: &'a OwnWork,
    /// The commits of the own work, oldest first.
    pub commits: &'a [CommitInfo],
    /// The target.
    pub branch: &'a BranchName,
    /// The session's first run, which a squash's message may describe.
    pub first_run: Option<&'a RunReport>,
}

/// The result of combining a session's work with its target.
pub struct Combined {
    pub how: MergeMethod,
    /// The target's next commit.
    pub commit: Oid,
}

impl Combination<'_> {
    /// Writes the commit that the target would move to. Returns `None` after noting in the item that there is a
    /// conflict, or nothing to land.
    pub fn make(&self, item: &mut Item, state: &mut SessionState) -> Result<Option<Combined>> {
        let requested = self.request.method;
        if self.commits.is_empty() {
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }
        let mut replayer = Replayer::new(self.project, self.session, self.work, self.commits);
        replayer.merger.known_resolutions = &state.known_resolutions;
        let Some(tree) = self.merged_tree(&mut replayer, item)? else {
            if let Some(last_merge) = &mut state.last_merge {
                last_merge.partial = replayer.merger.partial_merge;
            }
            return Ok(None);
        };

        // A sandbox has no key, so its commits are made again to be signed.
        let needs_signing = self.project.repo.signs_commits() && self.session.is_sandboxed();
        let mut reworded = Vec::new();
        if requested != Method::Squash {
            reworded = self.hooks().reword_sandbox_commits(self.session, self.commits)?;
        }
        let can_keep_commits = self.work.has_usual_merge_base() && reworded.is_empty();
        let can_fast_forward =
            can_keep_commits && !needs_signing && self.session.closes_issue().is_none();
        if requested == Method::Rebase && self.is_ahead() && can_fast_forward {
            item.method = Some(Method::Rebase);
            return Ok(Some(Combined {
                how: MergeMethod::FastForward,
                commit: self.work.tip.clone(),
            }));
        }

        let mut picked = None;
        if requested == Method::Rebase || (requested == Method::Merge && !can_keep_commits) {
            picked = replay_to_tree(&mut replayer, &tree, &reworded)?;
            if picked.is_some() {
                item.resolved = replayer.merger.resolutions.files();
            }
        }
        let changes_nothing = tree == self.project.repo.tree_of(&self.work.onto)?;
        if changes_nothing && picked.as_ref().is_none_or(Vec::is_empty) {
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }

        let (method, combined) = match (requested, picked) {
            (Method::Rebase, Some(picked)) => (Method::Rebase, self.rebase(picked)?),
            (Method::Merge, Some(picked)) => {
                let copied_tip = self.copy_onto_target(&picked)?;
                (Method::Merge, self.merge(&tree, &copied_tip)?)
            }
            (Method::Rebase | Method::Merge, None) if can_keep_commits => {
                (Method::Merge, self.merge(&tree, &self.work.tip)?)
            }
            // A merge commit would make ancestors of the commits that must be left out or reworded.
            _ => (Method::Squash, self.squash(&tree)?),
        };
        item.method = Some(method);
        Ok(Some(combined))
    }

    /// Returns the tree of the three-way merge, or `None` after noting its conflicts and faults in the item.
    fn merged_tree(&self, replayer: &mut Replayer, item: &mut Item) -> Result<Option<Oid>> {
        let tree = if self.is_ahead() {
            Some(self.project.repo.tree_of(&self.work.tip)?)
        } else {
            replayer.merge_at_once()?
        };
        let merger = &mut replayer.merger;
        item.resolved = merger.resolutions.files();
        if tree.is_some() && merger.faults.is_empty() {
            return Ok(tree);
        }

        item.conflicts = std::mem::take(&mut merger.conflicts);
        item.conflicts.append(&mut merger.faults);
        let paths: BTreeSet<_> =
            item.conflicts.iter().map(|conflict| conflict.path.clone()).collect();
        let paths = units::format_short_list(&paths.into_iter().collect::<Vec<_>>());
        item.end(Outcome::Conflict, Some(format!("it conflicts with {} in {paths}", self.branch)));
        Ok(None)
    }

    /// Returns the command by which an agent can merge the target in, unless git's own rebase would move just the
    /// session's work.
    pub fn merge_command(&self) -> Option<String> {
        if self.work.has_usual_merge_base()
            && self.commits.iter().all(|commit| commit.parents.len() == 1)
        {
            return None;
        }
        let mut command = format!("git merge {}", self.branch);
        // A merge would take out reverted work that the target has among its ancestors, so that is applied again.
        for Revert { landed, .. } in &self.work.reverts {
            let is_an_ancestor =
                self.project.repo.is_ancestor(&landed.commit, &self.work.fork).unwrap_or(false);
            if is_an_ancestor && let Some(before) = &landed.before {
                command.push_str(&format!(
                    " && git diff --binary {} {} | git apply --3way",
                    before.short(),
                    landed.commit.short()
                ));
            }
        }
        Some(command)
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

    /// Returns the repository that writes the commits. A dry run signs nothing, since signing may ask for a passphrase.
    fn repo(&self) -> Repo {
        if self.request.dry_run {
            self.project.repo.without_signing()
        } else {
            self.project.repo.clone()
        }
    }

    /// Returns the name of the session's branch, or its commit's id if it has no branch.
    fn source_name(&self) -> &str {
        self.session.checkout.branch.as_deref().unwrap_or(self.work.tip.as_str())
    }

    /// Adds the line with which a forge closes the issue that the session's task was made from, if there is one.
    fn closing_its_issue(&self, message: &str) -> String {
        match self.session.closes_issue() {
            Some(number) => format!("{}\n\nCloses #{number}", message.trim_end()),
            None => message.to_owned(),
        }
    }

    /// Copies the picked commits onto the target, and returns the last copy.
    fn copy_onto_target(&self, picked: &[Picked]) -> Result<Oid> {
        let copies = replayer::copy_all(&self.repo(), picked, &self.work.onto)?;
        Ok(copies.last().map_or(&self.work.onto, |(_, copy)| copy).clone())
    }

    fn rebase(&self, mut picked: Vec<Picked>) -> Result<Combined> {
        if self.session.closes_issue().is_some()
            && let Some(last) = picked.last_mut()
        {
            let repo = self.repo();
            let original = repo.authored_commits(&[repo.commit_info(&last.original)?])?.remove(0);
            let text = self.closing_its_issue(original.message_without_trailers());
            last.message =
                Some(self.hooks().run_commit_msg(&repo.with_trailers(&text, &original.trailers)?)?);
        }
        self.hooks().run("pre-rebase", &[self.branch.as_ref(), self.source_name().as_ref()])?;
        Ok(Combined { how: MergeMethod::Rebase, commit: self.copy_onto_target(&picked)? })
    }

    fn merge(&self, tree: &Oid, second_parent: &Oid) -> Result<Combined> {
        self.hooks().run("pre-merge-commit", &[])?;
        let default_message = format!("Merge branch '{}' into {}", self.source_name(), self.branch);
        let message = self.request.message.as_ref().unwrap_or(&default_message).trim();
        let message =
            self.hooks().run_commit_msg(&format!("{}\n", self.closing_its_issue(message)))?;
        let commit =
            self.repo().commit_as_user(tree, &[&self.work.onto, second_parent], &message)?;
        Ok(Combined { how: MergeMethod::MergeCommit, commit })
    }

    /// Squashes the work into one commit. Its author is the first commit's, and its message credits the others.
    fn squash(&self, tree: &Oid) -> Result<Combined> {
        let repo = self.repo();
        let commits = repo.authored_commits(self.commits)?;
        let first = commits.iter().find(|commit| !commit.is_merge()).unwrap_or(&commits[0]);
        let text = match &self.request.message {
            Some(message) => message.trim().to_owned(),
            None => commit_messages::for_squash(&commits, self.first_run, &self.session.name),
        };
        let message = repo.with_trailers(
            &self.closing_its_issue(&text),
            &commit_messages::squash_trailers(&commits, &first.author),
        )?;
        let message = self.hooks().run_commit_msg(&message)?;
        let commit = repo.copy_commit(&first.id, tree, &self.work.onto, Some(&message))?;
        Ok(Combined { how: MergeMethod::Squash, commit })
    }
}

/// Picks the commits one by one, and gives those in `reworded` their new messages. Returns `None` unless that ends with
/// `merged_tree`.
fn replay_to_tree(
    replayer: &mut Replayer,
    merged_tree: &Oid,
    reworded: &[(Oid, String)],
) -> Result<Option<Vec<Picked>>> {
    let mut replay = replayer.replay(Some(merged_tree))?;
    if replay.tree.as_ref() != Some(merged_tree) {
        return Ok(None);
    }
    for commit in &mut replay.picked {
        if let Some((_, message)) = reworded.iter().find(|(id, _)| *id == commit.original) {
            commit.message = Some(message.clone());
        }
    }
    Ok(Some(replay.picked))
}
