//! Fills the object folder that a local sandbox reads with the history of its tips, and with nothing else.
//!
//! Packing a long history is slow, so packs are cached, and a run gets hard links to them. A *base* is one pack with
//! all the history of a commit some way behind the target, and serves many runs. A *set* is all that one combination
//! of tips and tags needs: a base's pack, and small ones with the rest.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pcc_core::error::{Context, Result};
use pcc_core::files::{self, create_private_dir};
use pcc_core::{Oid, digest};
use pcc_git::{Repo, link_or_copy};
use pcc_store::StateDir;

const FOLDER: &str = "cache/history";
/// A base lies this many commits behind the target, so that it outlasts an amended commit or an undone landing.
const BASE_DISTANCE: u32 = 50;
/// A new base is made once the target has this many commits that the best one lacks.
const MAX_COMMITS_BEYOND_A_BASE: usize = 2000;
const MAX_BASES: usize = 2;
const MAX_SETS: usize = 8;
/// The file in a set that has its tags, as `packed-refs` lists them.
const TAGS: &str = "tags";

/// The cached packs of one repository or submodule.
struct Cache<'a> {
    repo: &'a Repo,
    dir: PathBuf,
}

/// Links the packs for these tips into `objects`, and returns the tags on their history. The second tip, if there is
/// one, is the target's. `submodule` is the repository's place in the workspace.
pub fn link_history(
    state: &StateDir,
    repo: &Repo,
    submodule: &Path,
    tips: &[Oid],
    objects: &Path,
) -> Result<Vec<(String, Oid)>> {
    let name = &digest([submodule.as_os_str().as_encoded_bytes()])[..16];
    let cache = Cache { repo, dir: state.join(FOLDER).join(name) };
    create_private_dir(&cache.dir)?;
    let _lock = state.lock_named(&format!("{FOLDER}/{name}/lock"))?;
    let set = cache.find_or_make_set(tips)?;
    link_packs(&set, objects)?;
    let tags = set.join(TAGS);
    pcc_git::parse_refs(&fs::read(&tags).on_path("read", &tags)?)
}

impl Cache<'_> {
    /// Finds or makes the set for these tips, and returns its folder.
    fn find_or_make_set(&self, tips: &[Oid]) -> Result<PathBuf> {
        let tags = self.repo.tags()?;
        let listed = pcc_git::lines(tags.iter().map(|tag| format!("{} {}", tag.id, tag.name)));
        let key =
            digest([pcc_git::lines(tips).as_bytes(), listed.as_bytes(), &self.repo.shallow_list()]);
        self.find_or_fill("sets", &key[..32], MAX_SETS, |dir| {
            let (commit, base) = self.find_or_make_base(tips)?;
            link_packs(&base, dir)?;
            self.repo.pack_into(dir, tips, &[commit])?;
            let tags = self.repo.complete_history_with_tags(dir, tips, &tags)?;
            let listed = pcc_git::lines(tags.iter().map(|tag| format!("{} {}", tag.id, tag.name)));
            fs::write(dir.join(TAGS), listed).on_path("write to", dir)
        })
    }

    /// Finds or makes a base that has nothing but what the tips reach. Returns its commit and its folder.
    fn find_or_make_base(&self, tips: &[Oid]) -> Result<(Oid, PathBuf)> {
        let target = tips.get(1).unwrap_or(&tips[0]);
        // A pack ends where a shallow clone's history did.
        let suffix = format!("-{}", &digest([self.repo.shallow_list()])[..8]);
        let commit_of =
            |dir: &PathBuf| Oid::parse(dir.file_name()?.to_str()?.strip_suffix(&suffix)?).ok();
        // Git fails for a commit that has been pruned, and no tip reaches that.
        let is_usable = |commit: &Oid| {
            let beyond = self.repo.count_commits(target, std::slice::from_ref(commit));
            beyond.is_ok_and(|count| count <= MAX_COMMITS_BEYOND_A_BASE)
                && self.repo.count_commits(commit, tips).is_ok_and(|count| count == 0)
        };
        let commit = match self.entries("bases").iter().filter_map(commit_of).find(is_usable) {
            Some(commit) => commit,
            None => self.repo.nth_ancestor_or_root(target, BASE_DISTANCE)?,
        };
        let dir = self.find_or_fill("bases", &format!("{commit}{suffix}"), MAX_BASES, |dir| {
            self.repo.pack_into(dir, std::slice::from_ref(&commit), &[])?;
            Ok(())
        })?;
        Ok((commit, dir))
    }

    /// Lists the folders of one kind, the most recently used first.
    fn entries(&self, kind: &str) -> Vec<PathBuf> {
        let found = fs::read_dir(self.dir.join(kind)).into_iter().flatten().flatten();
        let mut dirs: Vec<_> = found.map(|entry| entry.path()).collect();
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(pcc_core::files::modified(dir)));
        dirs
    }

    /// Returns a folder, which `fill` makes if it is not there. Only the `most` recently used of its kind stay.
    fn find_or_fill(
        &self,
        kind: &str,
        name: &str,
        most: usize,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let dir = self.dir.join(kind).join(name);
        if !dir.exists() {
            // A folder only has its name while it is whole.
            let draft = self.dir.join(format!("{kind}.draft"));
            files::remove_tree(&draft)?;
            for old in self.entries(kind).iter().skip(most - 1) {
                fs::rename(old, &draft).on_path("remove", old)?;
                files::remove_tree(&draft)?;
            }
            create_private_dir(&draft)?;
            create_private_dir(&self.dir.join(kind))?;
            fill(&draft)?;
            fs::rename(&draft, &dir).on_path("write", &dir)?;
        }
        fs::File::open(&dir)
            .and_then(|folder| folder.set_modified(SystemTime::now()))
            .on_path("write", &dir)?;
        Ok(dir)
    }
}

/// Makes an object folder that a sandbox's user can read, whatever the host's umask is.
pub fn create_object_folder(objects: &Path) -> Result<()> {
    for dir in [objects, &objects.join("pack")] {
        fs::create_dir_all(dir)
            .and_then(|()| fs::set_permissions(dir, Permissions::from_mode(0o755)))
            .on_path("create", dir)?;
    }
    Ok(())
}

fn link_packs(from: &Path, to: &Path) -> Result<()> {
    let packs = from.join("pack");
    for file in fs::read_dir(&packs).on_path("read", &packs)? {
        let file = file.on_path("read", &packs)?;
        let link = to.join("pack").join(file.file_name());
        link_or_copy(&file.path(), &link)
            .and_then(|()| fs::set_permissions(&link, Permissions::from_mode(0o444)))
            .on_path("write", &link)?;
    }
    Ok(())
}
