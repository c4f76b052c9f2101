//! Keeps the files that a run wrote and that are in none of its commits: ignored ones, edits to what set-up made, and
//! those that git refuses. Only known caches are left out.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use pcc_core::error::{Context, Error, Result};
use pcc_core::files::{self, create_private_dir};
use pcc_core::{KeptFiles, config, is_safe_relative_path, lossy_path, units};
use pcc_git::{path_from_bytes, records};
use pcc_repo::session::regenerable::{CACHE_TAG, CACHE_TAG_SIGNATURE, CacheKind, kind_of_cache};
use pcc_repo::session::salvage;
use pcc_sandbox::{Entry, Program};

use super::Export;
use super::find_work::FoundWork;
use super::kept_files;
use crate::provision::setup::SetUpFiles;
use crate::run::SandboxRepo;

/// How many paths a run's report names.
const MAX_NAMED: usize = 100;
/// How many files are on their way at once, which hides the delay of a remote sandbox.
const CONCURRENT_COPIES: usize = 16;
/// How many links one command reads.
const MAX_LINKS_AT_ONCE: usize = 200;
const READ_LINKS: &str = r#"for link do readlink -n "$link" || exit; printf '\0'; done"#;

/// A file that is copied to the host because no commit has it.
pub struct FileToKeep {
    /// Where it is in the sandbox.
    pub source: PathBuf,
    /// Its path among the kept files.
    pub path: PathBuf,
    pub size: u64,
    pub is_link: bool,
    pub is_executable: bool,
}

/// The files of a workspace, by what happens to them. Paths are relative to the workspace.
pub struct ClassifiedFiles {
    /// The files that a commit has as they are.
    pub committed: HashSet<PathBuf>,
    /// The folders outside caches that have a `.git` in which something has happened since set-up.
    pub repositories: Vec<PathBuf>,
    pub to_keep: Vec<FileToKeep>,
}

impl Export<'_> {
    /// Finds the files to keep, and the nested repositories that may hold work.
    pub(super) async fn classify_files(
        &self,
        all_found: &[(&SandboxRepo, FoundWork)],
    ) -> Result<ClassifiedFiles> {
        let committed = self.committed_files(all_found).await?;
        let set_up = SetUpFiles::compare(self.run, self.channel, self.workspace.entries()).await?;
        let is_changed = |entry: &Entry| !entry.is_dir() && !set_up.is_unchanged(&entry.path);
        let git_dirs: HashSet<&Path> = self.git_dirs().map(|entry| &*entry.path).collect();
        let mut candidates: Vec<_> = self
            .workspace
            .entries()
            .iter()
            .filter(|entry| {
                (entry.is_file() || entry.is_link())
                    && !committed.contains(&entry.path)
                    && !entry.path.ancestors().any(|part| git_dirs.contains(part))
                    && is_changed(entry)
            })
            .collect();

        // Files in caches are left out, except for edits to installed packages and for small build outputs.
        let caches = self.caches().await?;
        let caches_around = |path: &Path| {
            path.ancestors().filter_map(|dir| caches.get_key_value(dir)).collect::<Vec<_>>()
        };
        let mut output_bytes = HashMap::<&Path, u64>::new();
        for entry in &candidates {
            for (folder, _) in caches_around(&entry.path) {
                let bytes = output_bytes.entry(folder).or_default();
                *bytes = bytes.saturating_add(entry.size);
            }
        }
        let max_build_output = salvage::always_kept_size(&self.run.project)?;
        let uncommitted: HashSet<&PathBuf> =
            all_found.iter().flat_map(|(_, found)| &found.uncommitted).collect();
        candidates.retain(|entry| {
            uncommitted.contains(&entry.path)
                || caches_around(&entry.path).into_iter().all(|(folder, cache)| match cache {
                    CacheKind::Internal => false,
                    CacheKind::Packages => set_up.has(&entry.path),
                    CacheKind::BuildOutput => output_bytes[folder] <= max_build_output,
                })
        });

        let is_used = |dot_git: &&Entry| {
            caches_around(&dot_git.path).is_empty()
                && (dot_git.is_file()
                    || self.workspace.inside(&dot_git.path).iter().any(is_changed))
        };
        let repositories =
            self.git_dirs().filter(is_used).filter_map(|dot_git| dot_git.path.parent());
        let to_keep = |entry: &Entry| FileToKeep {
            source: self.run.layout.workspace.join(&entry.path),
            path: entry.path.clone(),
            size: entry.size,
            is_link: entry.is_link(),
            is_executable: entry.mode & 0o100 != 0,
        };
        Ok(ClassifiedFiles {
            committed,
            repositories: repositories.map(Path::to_owned).collect(),
            to_keep: candidates.into_iter().map(to_keep).collect(),
        })
    }

    async fn committed_files(
        &self,
        all_found: &[(&SandboxRepo, FoundWork)],
    ) -> Result<HashSet<PathBuf>> {
        let mut committed = HashSet::new();
        for (sandbox_repo, found_work) in all_found {
            let git = self.run.git_for_packing(self.channel, sandbox_repo);
            for (folder, commit) in &found_work.checkouts {
                let list = ["ls-tree", "-r", "--full-tree", "--name-only", "-z", commit.as_str()];
                committed.extend(git.paths(&list).await?.iter().map(|path| folder.join(path)));
            }
        }
        for path in all_found.iter().flat_map(|(_, found_work)| &found_work.uncommitted) {
            committed.remove(path);
        }
        Ok(committed)
    }

    /// Lists each `.git` that is a repository's folder, or a file that may point to one.
    fn git_dirs(&self) -> impl Iterator<Item = &Entry> {
        let is_a_repository = |path: &Path| {
            ["HEAD", "objects", "refs"]
                .iter()
                .all(|name| self.workspace.get(&path.join(name)).is_some())
        };
        let named = self.workspace.entries().iter().filter(|entry| entry.path.ends_with(".git"));
        named.filter(move |entry| entry.is_file() || is_a_repository(&entry.path))
    }

    /// Finds the folders that are known caches, such as `node_modules`.
    async fn caches(&self) -> Result<HashMap<&Path, CacheKind>> {
        let mut caches = HashMap::new();
        let folders = self.workspace.entries().iter().filter(|entry| entry.is_dir());
        for folder in folders.map(|entry| &*entry.path).filter(|path| path.parent().is_some()) {
            let mut text = Vec::new();
            if let Some(tag) = self.workspace.get(&folder.join(CACHE_TAG))
                && tag.is_file()
                && tag.size <= 4096
            {
                self.channel
                    .read_file(&self.run.layout.workspace.join(&tag.path), &mut text, 4096)
                    .await?;
            }
            let is_tagged = text.starts_with(CACHE_TAG_SIGNATURE);
            if let Some(cache) =
                kind_of_cache(folder, is_tagged, |path| self.workspace.is_file(path))
            {
                caches.insert(folder, cache);
            }
        }
        Ok(caches)
    }

    /// Copies the files to the host, and says what they are.
    pub(super) async fn keep_files(&self, mut all: Vec<FileToKeep>) -> Result<Option<KeptFiles>> {
        if all.is_empty() {
            return Ok(None);
        }
        let bytes = all.iter().map(|file| file.size).fold(0, u64::saturating_add);
        let reserve = self.run.project.settings.value(None, config::SANDBOX_MIN_FREE_DISK)?;
        if bytes > self.run.free_disk_bytes().saturating_sub(reserve) {
            let message = format!(
                "its ignored files take {}, which the repository's disk has no room for",
                units::format_size(bytes)
            );
            return Err(Error::environment(message).hint("free some space"));
        }
        let root = kept_files::folder(&self.run.project, self.run.id());
        files::remove_tree(&root)?;
        create_private_dir(&root)?;
        all.sort_by_cached_key(|file| (file.path.components().count(), file.path.clone()));
        for file in &mut all {
            file.path = sanitize_path(&file.path)?;
        }
        let (links, plain): (Vec<&FileToKeep>, Vec<&FileToKeep>) =
            all.iter().partition(|file| file.is_link);
        let copies = stream::iter(plain).map(|file| self.copy(file, &root));
        copies.buffer_unordered(CONCURRENT_COPIES).try_collect::<()>().await?;
        // Links come last, so that nothing is written through one.
        for chunk in links.chunks(MAX_LINKS_AT_ONCE) {
            self.copy_links(chunk, &root).await?;
        }
        let paths = all.iter().take(MAX_NAMED).map(|file| lossy_path(&file.path)).collect();
        Ok(Some(KeptFiles { count: all.len(), bytes, paths }))
    }

    async fn copy(&self, file: &FileToKeep, root: &Path) -> Result<()> {
        let target = unused_path(root, &file.path)?;
        let mode = if file.is_executable { 0o700 } else { 0o600 };
        let mut options = fs::OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        let mut output =
            tokio::fs::File::from_std(options.open(&target).on_path("create", &target)?);
        if !self.channel.read_file(&file.source, &mut output, file.size).await? {
            return Err(Error::environment(format!(
                "{} has vanished from the sandbox",
                file.path.display()
            )));
        }
        // The sandbox, which has the only other copy, is deleted next.
        output.sync_all().await.on_path("write", &target)
    }

    async fn copy_links(&self, links: &[&FileToKeep], root: &Path) -> Result<()> {
        let shell = ["sh", "-c", READ_LINKS, "sh"].map(Path::new).into_iter();
        let read = Program::of(shell.chain(links.iter().map(|link| &*link.source)));
        let finished = self.channel.output(read, b"").await?;
        let targets: Vec<_> = records(&finished.stdout).map(path_from_bytes).collect();
        if targets.len() != links.len() {
            return Err(Error::environment(format!(
                "cannot read a link in the sandbox: {}",
                finished.stderr
            )));
        }
        for (link, target) in links.iter().zip(targets) {
            let place = unused_path(root, &link.path)?;
            std::os::unix::fs::symlink(target, &place).on_path("create", &place)?;
        }
        Ok(())
    }
}

/// Refuses a path that could leave its folder, and renames each `.git` in it to `_.git`, so that the host's git never
/// obeys what a sandbox wrote.
fn sanitize_path(path: &Path) -> Result<PathBuf> {
    let renamed = |part: Component| match part.as_os_str().as_bytes() {
        name if name.eq_ignore_ascii_case(b".git") => path_from_bytes(&[b"_", name].concat()),
        name => path_from_bytes(name),
    };
    let harmless: PathBuf = path.components().map(renamed).collect();
    if !is_safe_relative_path(&harmless) {
        return Err(Error::environment(format!("the sandbox named a file {:?}", lossy_path(path))));
    }
    Ok(harmless)
}

/// Creates the folders of a path under `root`, none of which may be a link, and returns a place for the file. Where
/// the host's file system takes two names for one, as on a Mac, the second gets another ending.
fn unused_path(root: &Path, path: &Path) -> Result<PathBuf> {
    if path.ancestors().skip(1).any(|folder| root.join(folder).is_symlink()) {
        return Err(Error::environment(format!("{} lies behind a link", path.display())));
    }
    let mut place = root.join(path);
    create_private_dir(place.parent().unwrap_or(root))?;
    while place.symlink_metadata().is_ok() {
        place.add_extension("other");
    }
    Ok(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_file_stays_in_its_folder_and_is_no_part_of_a_repository() {
        assert_eq!(sanitize_path(Path::new("a/.GIT/config")).unwrap(), Path::new("a/_.GIT/config"));
        for path in ["../outside", "/outside", "a/../../outside", ""] {
            assert!(sanitize_path(Path::new(path)).is_err(), "{path}");
        }
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("elsewhere", root.path().join("link")).unwrap();
        assert!(unused_path(root.path(), Path::new("link/deeper/file")).is_err());
        assert_eq!(
            unused_path(root.path(), Path::new("link")).unwrap(),
            root.path().join("link.other")
        );
    }
}
