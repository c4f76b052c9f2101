//! Merges a session's commits with others in memory, and resolves what conflicts it can by structure.
//! It writes objects, and nothing else.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{Oid, lossy_path};
use pcc_git::Repo;
use pcc_merge::Allowed;

use super::Conflict;
use crate::merging::resolution::{self, Side, Verdict};
use crate::project::Project;
use crate::state::sessions::Session;

/// The conflicts that were resolved automatically in a series of merges.
#[derive(Clone, Default)]
pub struct Resolutions {
    paths: BTreeSet<String>,
}

impl Resolutions {
    /// The files that had such a conflict, in order.
    pub fn paths(&self) -> Vec<String> {
        self.paths.iter().cloned().collect()
    }
}

/// Makes a series of merges for one session, and remembers what came of their conflicts.
pub struct Merger<'a> {
    project: &'a Project,
    session: &'a Session,
    repo: Repo,
    pub resolutions: Resolutions,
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
            resolutions: Resolutions::default(),
            conflicts: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// The tree with what `commit` changed since `base`, or `None` after noting the conflicts.
    pub fn apply(
        &mut self,
        tree: &Oid,
        base: &Oid,
        commit: &Oid,
        is_committed: bool,
    ) -> Result<Option<Oid>> {
        // Git 2.39 cannot be told a merge's base, so "ours" gets it as a parent.
        let ours = self.repo.commit_as_git_pcc(tree, &[base], "git-pcc: rebase\n")?;
        self.merge(&ours, commit, is_committed)
    }

    /// The tree of the merge of two commits, or `None` after noting the conflicts.
    pub fn merge(&mut self, ours: &Oid, commit: &Oid, is_committed: bool) -> Result<Option<Oid>> {
        let attributes = self.worktree_with_attributes();
        let merge = self.repo.merge_trees(attributes.as_deref(), &[(ours, commit)])?.remove(0);
        if merge.is_clean {
            return Ok(Some(merge.tree));
        }
        let rules = resolution::merge_rules(
            self.project,
            &self.repo,
            attributes.as_deref(),
            &merge.unmerged.iter().map(|it| &*it.path).collect::<Vec<_>>(),
        )?;
        let mut texts = Vec::new();
        let mut left = Vec::from_iter(resolution::pathless(&merge));
        for (file, rules) in merge.unmerged.iter().zip(rules) {
            match resolution::judge(&self.repo, &merge, file, Allowed::Safe)? {
                Verdict::Resolved(..) if rules.has_custom_driver || rules.is_line_merge_only => {
                    left.push((lossy_path(&file.path), None, "content".to_owned()))
                }
                Verdict::Resolved(entry, text) => texts.push((entry, text)),
                Verdict::Left(all) => left.extend(all),
            }
        }
        let commit = is_committed.then(|| commit.clone());
        self.conflicts.extend(left.into_iter().map(|(path, symbol, kind)| Conflict {
            path,
            symbol,
            kind,
            commit: commit.clone(),
        }));
        if !self.conflicts.is_empty() {
            return Ok(None);
        }
        self.resolutions.paths.extend(texts.iter().map(|(entry, _)| lossy_path(&entry.path)));
        self.repo.tree_with_contents(&merge.tree, &texts).map(Some)
    }

    /// Looks at the files that git merged into `tree` without a conflict. It notes their faults, and those that the
    /// user's own drivers have merged, such as `merge=union`.
    pub fn examine_clean_files(
        &mut self,
        [base, ours, theirs]: [&Oid; 3],
        tree: &Oid,
    ) -> Result<()> {
        let our_changes = self.repo.changes(base, ours)?;
        let mut their_changes = self.repo.changes(base, theirs)?;
        let sides = [
            Side { base, tip: ours, changes: &our_changes },
            Side { base, tip: theirs, changes: &their_changes },
        ];
        for file in resolution::changed_by_both(&self.repo, sides)? {
            if !self.resolutions.paths.contains(&lossy_path(&file.path))
                && let Some((path, symbol, kind)) = resolution::fault_in(&self.repo, tree, &file)
            {
                self.faults.push(Conflict { path, symbol, kind, commit: Some(theirs.clone()) });
            }
        }
        let our_versions: HashMap<&PathBuf, &Oid> =
            our_changes.iter().map(|change| (&change.path, &change.new_id)).collect();
        their_changes.retain(|it| our_versions.get(&it.path).is_some_and(|id| **id != it.new_id));
        if their_changes.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> = their_changes.iter().map(|it| &*it.path).collect();
        let rules = self.repo.merge_rules(self.worktree_with_attributes().as_deref(), &paths)?;
        for (path, rules) in paths.into_iter().zip(rules) {
            if rules.has_custom_driver {
                self.resolutions.paths.insert(lossy_path(path));
            }
        }
        Ok(())
    }

    /// A sandbox's attributes could choose any of the user's drivers, so its own are not used.
    fn worktree_with_attributes(&self) -> Option<PathBuf> {
        if self.session.is_sandboxed() {
            self.project.repo.home_checkout()
        } else {
            Some(self.session.checkout.path.clone())
        }
    }
}
