//! Merges a session's commits with others in memory, and resolves what conflicts it can by structure.
//! It writes objects, and nothing else.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::Conflict;
use crate::error::Result;
use crate::git::Repo;
use crate::model::{Oid, lossy_path};
use crate::ops::Project;
use crate::ops::resolution::{self, Certainty, Verdict};
use crate::ops::roster::Session;

/// The conflicts that were resolved automatically in a series of merges.
#[derive(Clone, Default)]
pub struct Resolutions {
    paths: BTreeSet<String>,
    guessed_paths: BTreeSet<String>,
}

impl Resolutions {
    /// The files that had such a conflict, in order.
    pub fn paths(&self) -> Vec<String> {
        self.paths.iter().cloned().collect()
    }

    /// Whether any resolution may be wrong in a way that only a check would show.
    pub fn has_guesses(&self) -> bool {
        !self.guessed_paths.is_empty()
    }

    /// The files in which a resolution joins edits inside one statement or block, in order.
    pub fn guessed_paths(&self) -> Vec<String> {
        self.guessed_paths.iter().cloned().collect()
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
}

impl<'a> Merger<'a> {
    pub fn new(project: &'a Project, session: &'a Session) -> Self {
        Self {
            project,
            session,
            repo: session.repo(project),
            resolutions: Resolutions::default(),
            conflicts: Vec::new(),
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
        let ours = self.repo.commit_tree(tree, &[base], "git-pcc: rebase\n")?;
        self.merge(&ours, commit, is_committed)
    }

    /// The tree of the merge of two commits, or `None` after noting the conflicts.
    pub fn merge(&mut self, ours: &Oid, commit: &Oid, is_committed: bool) -> Result<Option<Oid>> {
        let attributes = self.worktree_with_attributes();
        let merge = self.repo.merge_trees(attributes.as_deref(), &[(ours, commit)])?.remove(0);
        if merge.is_clean {
            return Ok(Some(merge.tree));
        }
        let rules = self.repo.merge_rules(
            attributes.as_deref(),
            &Vec::from_iter(merge.unmerged.iter().map(|it| &*it.path)),
        )?;
        let (mut texts, mut left) = (Vec::new(), Vec::from_iter(resolution::pathless(&merge)));
        let mut guessed = Vec::new();
        for (file, rules) in merge.unmerged.iter().zip(rules) {
            match resolution::judge(&self.repo, &merge, file)? {
                Verdict::Resolved(..) if rules.has_another_driver => {
                    left.push((lossy_path(&file.path), None, "content".to_owned()))
                }
                Verdict::Resolved(entry, text, certainty) => {
                    if certainty == Certainty::Guess {
                        guessed.push(lossy_path(&entry.path));
                    }
                    texts.push((entry, text));
                }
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
        self.resolutions.guessed_paths.extend(guessed);
        self.repo.tree_with(&merge.tree, &texts).map(Some)
    }

    /// Notes the files that the user's own drivers have merged, such as `merge=union`. Git calls that a clean merge.
    pub fn note_other_drivers(&mut self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<()> {
        let their_changes = self.repo.changes(base, theirs)?;
        let paths = Vec::from_iter(their_changes.iter().map(|it| &*it.path));
        let rules = self.repo.merge_rules(self.worktree_with_attributes().as_deref(), &paths)?;
        let mut their_versions = HashMap::new();
        for (change, rules) in their_changes.iter().zip(rules) {
            if rules.has_another_driver {
                their_versions.insert(&change.path, &change.new_id);
            }
        }
        if their_versions.is_empty() {
            return Ok(());
        }
        for change in self.repo.changes(base, ours)? {
            if their_versions.get(&change.path).is_some_and(|id| **id != change.new_id) {
                self.resolutions.paths.insert(lossy_path(&change.path));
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
