//! Chooses the history that a sandbox gets: the commits that its tips reach, and the tags on those.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::Result;

use crate::{Repo, lines, parse_refs, range};

#[derive(Clone, Debug)]
pub struct Tag {
    /// Its full name.
    pub name: String,
    pub id: Oid,
    /// What it finally names. It is `id` unless the tag is annotated.
    pub target: Oid,
}

/// A part of the history.
pub struct Excerpt {
    pub commits: HashSet<Oid>,
    /// Those of the commits that have a parent which is left out.
    pub edge: Vec<Oid>,
}

impl Repo {
    pub fn tags(&self) -> Result<Vec<Tag>> {
        let listing = self.git(&["show-ref", "--tags", "--dereference"]).ask()?.unwrap_or_default();
        let mut tags: Vec<Tag> = Vec::new();
        for (name, id) in parse_refs(&listing)? {
            match tags.last_mut() {
                Some(tag) if name.ends_with("^{}") => tag.target = id,
                _ => tags.push(Tag { name, target: id.clone(), id }),
            }
        }
        Ok(tags)
    }

    /// The commits at which a shallow clone's history stops, as git lists them. It is empty for any other.
    pub fn shallow_list(&self) -> Vec<u8> {
        fs::read(self.common_dir.join("shallow")).unwrap_or_default()
    }

    /// The commit that lies this many first parents back, or the oldest one if there are fewer.
    pub fn ancestor_within(&self, commit: &Oid, steps: u32) -> Result<Oid> {
        let count = format!("--max-count={}", steps + 1);
        let line =
            self.git(&["rev-list", "--first-parent", &count, commit.as_str(), "--"]).text()?;
        Oid::parse(line.lines().last().unwrap_or_default())
    }

    /// Completes an object folder that has the history of the tips. Adds those of the tags that are on it, and
    /// returns them.
    pub fn complete_history(&self, dir: &Path, tips: &[Oid], tags: &[Tag]) -> Result<Vec<Tag>> {
        let folder = self.with_objects_in(dir);
        if self.config.promisor().is_some() {
            // A partial clone may have fetched the files of a tip since the tip itself was packed.
            let files = self.list_objects(&lines(tips), &["--no-walk"])?;
            self.pack_listed_into(dir, &folder.missing_among(&files)?)?;
        }
        let targets: Vec<_> = tags.iter().map(|tag| tag.target.clone()).collect();
        let elsewhere: HashSet<Oid> = folder.missing_among(&targets)?.into_iter().collect();
        let tags: Vec<_> =
            tags.iter().filter(|it| !elsewhere.contains(&it.target)).cloned().collect();
        let annotated = tags.iter().filter(|tag| tag.id != tag.target);
        let (ids, targets): (Vec<Oid>, Vec<Oid>) =
            annotated.map(|tag| (tag.id.clone(), tag.target.clone())).unzip();
        self.pack_into(dir, &ids, &targets)?;
        Ok(tags)
    }

    /// The newest `depth` commits of each tip. Up to `reach` more commits are added for each of two purposes: to join
    /// the tips to their merge base, and to join the first tip to the tag that `git describe` names.
    pub fn excerpt(&self, tips: &[Oid], depth: u32, reach: usize) -> Result<Excerpt> {
        let mut links = Vec::new();
        for tip in tips {
            links.extend(self.with_parents(&format!("--max-count={depth}"), lines([tip]))?);
        }
        if reach > 0 {
            for (tips, goal) in self.goals(tips)? {
                let limit = format!("--max-count={}", reach + 1);
                let between =
                    self.with_parents(&limit, range(tips, std::slice::from_ref(&goal)))?;
                if between.len() <= reach {
                    links.extend(between);
                    links.extend(self.with_parents("--max-count=1", lines([goal]))?);
                }
            }
        }
        let commits: HashSet<Oid> = links.iter().map(|(commit, _)| commit.clone()).collect();
        links.retain(|(_, parents)| parents.iter().any(|parent| !commits.contains(parent)));
        let edge: BTreeSet<_> = links.into_iter().map(|(commit, _)| commit).collect();
        Ok(Excerpt { commits, edge: edge.into_iter().collect() })
    }

    /// The commits down to which history is worth having, each with the tips that lead to it.
    fn goals<'a>(&self, tips: &'a [Oid]) -> Result<Vec<(&'a [Oid], Oid)>> {
        let mut goals = Vec::new();
        let merge_base = self.git(&["merge-base", "--octopus"]);
        if let Some(base) = merge_base.with(|git| git.args(tips.iter().map(Oid::as_str))).ask()? {
            goals.push((tips, Oid::from_output(&base)?));
        }
        for which in [&["--tags"][..], &[]] {
            // This fails where there is no such tag.
            let describe = [&["describe", "--abbrev=0"], which, &[tips[0].as_str()]].concat();
            if let Ok(name) = self.git(&describe).text()
                && let Some(tagged) = self.resolve(&format!("refs/tags/{name}"))?
            {
                goals.push((&tips[..1], tagged));
            }
        }
        Ok(goals)
    }

    fn with_parents(&self, limit: &str, revisions: String) -> Result<Vec<(Oid, Vec<Oid>)>> {
        let listing =
            self.git(&["rev-list", "--parents", limit, "--stdin"]).input(revisions).text()?;
        let link = |line: &str| {
            let mut ids = line.split(' ').map(Oid::parse).collect::<Result<Vec<Oid>>>()?;
            Ok((ids.remove(0), ids))
        };
        listing.lines().map(link).collect()
    }
}
