//! Merges a session's commits with others in memory, and resolves what conflicts it can by structure.
//! It writes objects, and nothing else.

use std::collections::HashMap;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::Repo;
use pcc_merge::Allowed;
use pcc_merge::advice::ConflictKind;

use super::Conflict;
use super::resolutions::{KnownResolution, PartialMerge, Resolutions, Tier};
use crate::merging::faults::{SideChanges, changed_by_both};
use crate::merging::file_conflict::FileConflict;
use crate::merging::rules::merge_rules;
use crate::merging::unmerged::{self, Resolution};
use crate::merging::versions::VersionReader;
use crate::project::Project;
use crate::state::sessions::Session;

/// Where the changes that are being merged come from.
#[derive(Clone, Copy)]
pub(super) enum ChangeSource {
    /// They are one of the session's commits, which a conflict then names.
    Commit,
    /// They are uncommitted, and their commit was made only for the merge.
    UncommittedWork,
}

/// Makes a series of merges for one session, and remembers what came of their conflicts.
pub struct Merger<'a> {
    project: &'a Project,
    session: &'a Session,
    repo: Repo,
    /// Resolutions to use wherever the very same conflict comes up.
    pub known_resolutions: &'a [KnownResolution],
    pub resolutions: Resolutions,
    /// How far the last merge got, if conflicts stopped it.
    pub partial_merge: Option<PartialMerge>,
    /// The conflicts that stopped the last merge.
    pub conflicts: Vec<Conflict>,
    /// What is wrong with the files that git merged without a conflict.
    pub faults: Vec<Conflict>,
}

impl<'a> Merger<'a> {
    pub fn new(project: &'a Project, session: &'a Session) -> Self {
        Self {
            project,
            session,
            repo: session.repo(project),
            known_resolutions: &[],
            resolutions: Resolutions::default(),
            partial_merge: None,
            conflicts: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// Returns the files of `onto` with the difference from `base` to `tip`, whatever the history of the three is.
    /// Returns `None` after recording the conflicts.
    pub(crate) fn carry_over(&mut self, base: &Oid, tip: &Oid, onto: &Oid) -> Result<Option<Oid>> {
        let theirs = self.repo.commit_with_parent(tip, base)?;
        self.apply(&self.repo.tree_of(onto)?, base, &theirs, ChangeSource::Commit)
    }

    /// Returns `tree` with what `commit` changed since `base`, or `None` after recording the conflicts.
    pub(super) fn apply(
        &mut self,
        tree: &Oid,
        base: &Oid,
        commit: &Oid,
        source: ChangeSource,
    ) -> Result<Option<Oid>> {
        // Git 2.39 cannot be told a merge's base, so "ours" gets it as a parent.
        let ours = self.repo.commit_as_git_pcc(tree, &[base], "git-pcc: rebase\n")?;
        self.merge(&ours, commit, source)
    }

    /// Returns the tree of the merge of two commits, or `None` after recording the conflicts.
    pub(super) fn merge(
        &mut self,
        ours: &Oid,
        theirs: &Oid,
        source: ChangeSource,
    ) -> Result<Option<Oid>> {
        let attributes = self.worktree_with_attributes();
        let merge = self.repo.merge_trees(attributes.as_deref(), &[(ours, theirs)])?.remove(0);
        if merge.is_clean {
            return Ok(Some(merge.tree));
        }

        let paths: Vec<_> = merge.unmerged.iter().map(|file| &*file.path).collect();
        let rules = merge_rules(self.project, &self.repo, attributes.as_deref(), &paths)?;
        let mut unresolved = unmerged::conflicts_without_unmerged_file(&merge);
        let mut partial = PartialMerge::new(merge.tree.clone(), !unresolved.is_empty());
        for (file, rules) in merge.unmerged.iter().zip(rules) {
            if let Some(known) = self.known_resolutions.iter().find(|known| known.conflict == *file)
            {
                partial.known.push(known.clone());
                continue;
            }
            // The user may have chosen another way to merge this file, so that its structure is not used.
            let is_excluded = rules.has_custom_driver || rules.is_line_merge_only;
            match unmerged::resolve_file(&self.repo, &merge, file, Allowed::Safe) {
                Resolution::Resolved { entry, text } if !is_excluded => {
                    partial.safe.push((entry, text));
                    continue;
                }
                Resolution::Resolved { .. } => {
                    unresolved.push(FileConflict::of_whole_file(&file.path, ConflictKind::Content));
                }
                Resolution::Conflicts(conflicts) => unresolved.extend(conflicts),
            }
            if !is_excluded && unmerged::is_conflict_of_contents(&merge, file) {
                partial.open_files.push(file.clone());
            } else {
                partial.has_other_conflicts = true;
            }
        }

        let commit = match source {
            ChangeSource::Commit => Some(theirs),
            ChangeSource::UncommittedWork => None,
        };
        for FileConflict { path, symbol, kind } in unresolved {
            self.conflicts.push(Conflict { path, symbol, kind, commit: commit.cloned() });
        }
        if !self.conflicts.is_empty() {
            self.partial_merge = Some(partial);
            return Ok(None);
        }
        self.resolutions.add_all_of(&partial);
        partial.write_tree(&self.repo).map(Some)
    }

    /// Examines the files that git merged into `tree` without a conflict. It records their faults, and counts as
    /// resolved those that the user's own drivers have merged, such as `merge=union`.
    pub(super) fn examine_clean_files(
        &mut self,
        [base, ours, theirs]: [&Oid; 3],
        tree: &Oid,
    ) -> Result<()> {
        let our_changes = self.repo.changes(base, ours)?;
        let mut their_changes = self.repo.changes(base, theirs)?;
        let sides = [
            SideChanges { base, tip: ours, changes: &our_changes },
            SideChanges { base, tip: theirs, changes: &their_changes },
        ];
        for file in changed_by_both(&self.repo, sides)? {
            if !self.resolutions.has(&file.path)
                && let Some(FileConflict { path, symbol, kind }) =
                    file.fault_in_tree(&VersionReader::new(&self.repo), tree)
            {
                self.faults.push(Conflict { path, symbol, kind, commit: Some(theirs.clone()) });
            }
        }

        let our_versions: HashMap<&PathBuf, &Oid> =
            our_changes.iter().map(|change| (&change.path, &change.new_id)).collect();
        // A driver runs only for a file that the two sides have changed in different ways.
        their_changes.retain(|change| {
            our_versions.get(&change.path).is_some_and(|ours| **ours != change.new_id)
        });
        if their_changes.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> = their_changes.iter().map(|change| &*change.path).collect();
        let rules = self.repo.merge_rules(self.worktree_with_attributes().as_deref(), &paths)?;
        for (path, rules) in paths.into_iter().zip(rules) {
            if rules.has_custom_driver {
                self.resolutions.add(path, Tier::Driver);
            }
        }
        Ok(())
    }

    /// Returns the worktree whose `.gitattributes` choose the merge drivers. A sandbox's attributes could choose any of
    /// the user's drivers, so a sandboxed session's own are not used.
    fn worktree_with_attributes(&self) -> Option<PathBuf> {
        if self.session.is_sandboxed() {
            self.project.repo.home_checkout()
        } else {
            Some(self.session.checkout.path.clone())
        }
    }
}
