//! Lists a checkout's uncommitted files for display and the forecast, asking git only when something has been touched.
//! Looking at each file's times here takes a third as long as `git status`. Nothing is deleted on this list.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, Stat, fstat, open, openat, stat, statat};
use serde::{Deserialize, Serialize};

use super::{Checkout, Repo, is_folder, path_from, path_list, records, split_once};
use crate::error::Result;

/// In the checkout's git directory: a fingerprint and its [`Dirt`] on one line, then the paths that it covers.
const CACHE: &str = "pcc-dirty";
/// A checkout with more than this in its untracked folders is left to git.
const MAX_UNTRACKED: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Dirt {
    pub count: usize,
    pub changed: BTreeSet<PathBuf>,
    /// A folder stands for all that it holds.
    pub untracked: Vec<PathBuf>,
}

#[derive(Default)]
struct Fingerprint {
    hash: DefaultHasher,
    /// Until this moment, in nanoseconds, a file could change again and keep its times.
    settles_at: i128,
}

impl Fingerprint {
    fn add(&mut self, found: Option<Stat>) {
        let Some(file) = found else { return self.hash.write_u8(0) };
        let nanos = i128::from(file.st_ctime_nsec);
        let changed = i128::from(file.st_ctime) * 1_000_000_000 + nanos;
        (changed, file.st_mtime, file.st_mtime_nsec, file.st_size, file.st_ino, file.st_mode)
            .hash(&mut self.hash);
        // Some file systems count whole seconds, or pairs of them.
        self.settles_at =
            self.settles_at.max(changed + if nanos == 0 { 2_100_000_000 } else { 50_000_000 });
    }

    /// Each path, and the folder that it is in, whose times change when a file is added or removed.
    fn add_paths(&mut self, root: &Path, paths: &[u8]) -> Option<()> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let (root, mut folder) = (open(root, flags, Mode::empty()).ok()?, (&[][..], None));
        for path in records(paths) {
            let (parent, name) = memchr::memrchr(b'/', path)
                .map_or((&b"."[..], path), |at| (&path[..at], &path[at + 1..]));
            if folder.0 != parent {
                folder = (parent, openat(&root, parent, flags, Mode::empty()).ok());
                self.add(folder.1.as_ref().and_then(|dir| fstat(dir).ok()));
            }
            self.add(
                folder.1.as_ref().and_then(|dir| statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).ok()),
            );
        }
        Some(())
    }
}

impl Repo {
    fn known_dirt(&self, checkout: &Checkout) -> Option<Dirt> {
        let cache = fs::read(checkout.git_dir.join(CACHE)).ok()?;
        let (header, paths) = split_once(&cache, b'\n');
        let (print, dirt): (u64, Dirt) = serde_json::from_slice(header).ok()?;
        self.fingerprint(checkout, paths).filter(|now| now.hash.finish() == print).map(|_| dirt)
    }

    pub fn dirt(&self, checkout: &Checkout) -> Result<Dirt> {
        if let Some(dirt) = self.known_dirt(checkout) {
            return Ok(dirt);
        }
        // So that one that is there is always current, as `dirt_stamp` needs.
        let _ = fs::remove_file(checkout.git_dir.join(CACHE));
        let began = jiff::Timestamp::now().as_nanosecond();
        let paths = self.paths_to_watch(checkout);
        let status = self.status(&checkout.path, true)?;
        let dirt = Dirt {
            count: status.dirty_files(),
            changed: BTreeSet::from_iter(status.staged.into_iter().chain(status.unstaged)),
            untracked: status.untracked,
        };
        // Taken last: if nothing has changed since before git began, this is what git saw.
        if let Some(paths) = paths
            && let Some(print) =
                self.fingerprint(checkout, &paths).filter(|print| print.settles_at < began)
            && let Ok(mut file) = tempfile::NamedTempFile::new_in(&checkout.git_dir)
            && let Ok(header) = serde_json::to_vec(&(print.hash.finish(), &dirt))
            && file.write_all(&[&header[..], b"\n", &paths].concat()).is_ok()
        {
            let _ = file.persist(checkout.git_dir.join(CACHE));
        }
        Ok(dirt)
    }

    /// Straight after [`Self::dirt`]: stays the same for as long as the files do. `None` where that is not known.
    pub fn dirt_stamp(&self, checkout: &Checkout) -> Option<std::time::SystemTime> {
        fs::metadata(checkout.git_dir.join(CACHE)).ok()?.modified().ok()
    }

    /// Of everything on which git's answer depends.
    fn fingerprint(&self, checkout: &Checkout, paths: &[u8]) -> Option<Fingerprint> {
        let mut print = Fingerprint::default();
        let settings = self
            .config
            .entries()
            .filter(|(key, _)| key.starts_with("core.") || key.starts_with("filter."));
        (&checkout.head, self.is_trusting, Vec::from_iter(settings), self.excludes(), paths)
            .hash(&mut print.hash);
        let own = ["index", "config.worktree", "info/sparse-checkout"]
            .map(|name| checkout.git_dir.join(name));
        own.iter()
            .chain([&self.common_dir.join("info/attributes")])
            .for_each(|file| print.add(stat(file).ok()));
        print.add_paths(&checkout.path, paths).map(|()| print)
    }

    /// Folder by folder. `None` where that would not be enough, as with a submodule, or would be too many.
    fn paths_to_watch(&self, checkout: &Checkout) -> Option<Vec<u8>> {
        let list =
            ["ls-files", "-t", "--stage", "--others", "--exclude-standard", "--directory", "-z"];
        let (listed, mut paths) = (self.git_in(&checkout.path, &list).run().ok()?, Vec::new());
        for record in records(&listed) {
            let path = path_from(
                record.strip_prefix(b"? ").unwrap_or_else(|| split_once(record, b'\t').1),
            );
            if record[1..].starts_with(b" 160000 ")
                && checkout.path.join(&path).join(".git").exists()
            {
                return None;
            }
            paths.push(path);
        }
        let mut pending: Vec<PathBuf> =
            paths.iter().filter(|path| is_folder(path)).cloned().collect();
        let most = paths.len() + MAX_UNTRACKED;
        while let Some(dir) = pending.pop() {
            let folder = checkout.path.join(&dir);
            paths.push(dir.join(".gitignore"));
            // Virtual environments and caches ignore all that they hold.
            let rules = Some(folder.join(".gitignore"))
                .filter(|file| file.is_file())
                .and_then(|file| fs::read_to_string(file).ok());
            if rules.is_some_and(|rules| rules.lines().last() == Some("*")) {
                continue;
            }
            for entry in fs::read_dir(folder).ok()?.flatten() {
                let list = if entry.file_type().ok()?.is_dir() { &mut pending } else { &mut paths };
                list.push(dir.join(entry.file_name()));
            }
            if paths.len() > most {
                return None;
            }
        }
        let folders: BTreeSet<&Path> =
            paths.iter().flat_map(|path| path.ancestors().skip(1)).chain([Path::new("")]).collect();
        let rules: Vec<PathBuf> = folders.iter().map(|dir| dir.join(".gitignore")).collect();
        paths.retain(|path| !is_folder(path));
        paths.extend(rules);
        paths.sort_by_cached_key(|path| path.parent().map(|dir| dir.as_os_str().to_owned()));
        Some(path_list(&paths))
    }
}
