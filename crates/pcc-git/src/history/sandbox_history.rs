//! Chooses the history that a sandbox gets: the commits that its tips reach, and the tags on those.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;
use std::slice;

use pcc_core::Oid;
use pcc_core::error::Result;

use super::CommitInfo;
use crate::command::{lines, parse_ids, revision_range};
use crate::repo::Repo;

#[derive(Clone, Debug)]
pub struct Tag {
    /// The full name, such as `refs/tags/v1`.
    pub name: String,
    pub id: Oid,
    /// The object that the tag finally names. It is `id` unless the tag is annotated.
    pub target: Oid,
}

/// The part of the history that a shallow sandbox gets.
pub struct ShallowHistory {
    pub commits: HashSet<Oid>,
    /// Those of the commits that have a parent which is left out.
    pub boundary: Vec<Oid>,
}

/// A commit down to which history is worth having.
struct HistoryGoal<'a> {
    /// The tips that are to be joined to it.
    tips: &'a [Oid],
    commit: Oid,
}

impl Repo {
    /// Returns every tag.
    pub fn tags(&self) -> Result<Vec<Tag>> {
        let listing = self.git(&["show-ref", "--tags", "--dereference"]).query()?;
        let mut tags: Vec<Tag> = Vec::new();
        for line in String::from_utf8_lossy(&listing.unwrap_or_default()).lines() {
            let Some((id, name)) = line.split_once(' ') else { continue };
            let id = Oid::parse(id)?;
            match tags.last_mut() {
                Some(tag) if name.ends_with("^{}") => tag.target = id,
                _ => tags.push(Tag { name: name.to_owned(), target: id.clone(), id }),
            }
        }
        Ok(tags)
    }

    /// Returns git's list of the commits at which a shallow clone's history stops. It is empty for a full clone.
    pub fn shallow_list(&self) -> Vec<u8> {
        fs::read(self.common_dir.join("shallow")).unwrap_or_default()
    }

    /// Completes an object folder that has the history of the tips. Adds those of the tags that are on that history,
    /// and returns them.
    pub fn complete_history_with_tags(
        &self,
        dir: &Path,
        tips: &[Oid],
        tags: &[Tag],
    ) -> Result<Vec<Tag>> {
        let folder = self.with_objects_in(dir);
        if self.is_partial_clone() {
            // A partial clone may have fetched the files of a tip since the tip itself was packed.
            let files = self.list_objects(&lines(tips), &["--no-walk"])?;
            self.pack_objects_into(dir, &folder.missing_objects(&files)?)?;
        }

        let targets: Vec<Oid> = tags.iter().map(|tag| tag.target.clone()).collect();
        let off_the_history: HashSet<Oid> = folder.missing_objects(&targets)?.into_iter().collect();
        let mut tags = tags.to_vec();
        tags.retain(|tag| !off_the_history.contains(&tag.target));

        let annotated = tags.iter().filter(|tag| tag.id != tag.target);
        let (tag_objects, their_targets): (Vec<Oid>, Vec<Oid>) =
            annotated.map(|tag| (tag.id.clone(), tag.target.clone())).unzip();
        self.pack_into(dir, &tag_objects, &their_targets)?;
        Ok(tags)
    }

    /// Chooses the newest `depth` commits of each tip. Up to `max_extra` more commits are added for each of two
    /// purposes: to join the tips to their merge base, and to join the first tip to the tag that `git describe` names.
    pub fn choose_shallow_history(
        &self,
        tips: &[Oid],
        depth: u32,
        max_extra: usize,
    ) -> Result<ShallowHistory> {
        let mut chosen = Vec::new();
        for tip in tips {
            chosen.extend(self.newest_commits(depth as usize, lines([tip]))?);
        }
        if max_extra > 0 {
            for goal in self.history_goals(tips)? {
                let revisions = revision_range(goal.tips, slice::from_ref(&goal.commit));
                let between = self.newest_commits(max_extra + 1, revisions)?;
                if between.len() <= max_extra {
                    chosen.extend(between);
                    chosen.push(self.commit_info(&goal.commit)?);
                }
            }
        }

        let commits: HashSet<Oid> = chosen.iter().map(|commit| commit.id.clone()).collect();
        chosen.retain(|commit| commit.parents.iter().any(|parent| !commits.contains(parent)));
        let edge: BTreeSet<Oid> = chosen.into_iter().map(|commit| commit.id).collect();
        Ok(ShallowHistory { commits, boundary: edge.into_iter().collect() })
    }

    fn history_goals<'a>(&self, tips: &'a [Oid]) -> Result<Vec<HistoryGoal<'a>>> {
        let mut goals = Vec::new();
        if let Some(commit) = self.common_ancestor(tips)? {
            goals.push(HistoryGoal { tips, commit });
        }
        // The nearest tag of any kind is one goal, and the nearest annotated tag another.
        for options in [&["--tags"][..], &[]] {
            let describe =
                self.git(&["describe", "--abbrev=0"]).args(options).arg(tips[0].as_str());
            // This fails where there is no such tag.
            let Ok(name) = describe.text() else { continue };
            let tagged = format!("refs/tags/{name}^{{commit}}");
            if let Ok(commit) = self.git(&["rev-parse", "--verify", "--quiet", &tagged]).object_id()
            {
                goals.push(HistoryGoal { tips: &tips[..1], commit });
            }
        }
        Ok(goals)
    }

    /// Returns the newest commits of some revisions. Git lists them, since it can stop at that count.
    fn newest_commits(&self, max_count: usize, revisions: String) -> Result<Vec<CommitInfo>> {
        let rev_list = self.git(&["rev-list", &format!("--max-count={max_count}"), "--stdin"]);
        let ids = parse_ids(&rev_list.input(revisions).text()?)?;
        ids.iter().map(|id| self.commit_info(id)).collect()
    }
}
