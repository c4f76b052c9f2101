//! Recognises the ignored files that can be made again: caches, and unchanged copies from the main checkout.
//! When in doubt, it says that a file cannot be.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use pcc_core::process::bounded;
use walkdir::WalkDir;

use super::worktree_template::WorktreeTemplate;
use crate::project::Project;

/// The first bytes of a `CACHEDIR.TAG`, as <https://bford.info/cachedir/> specifies them.
pub const CACHE_TAG_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";

pub const CACHE_TAG: &str = "CACHEDIR.TAG";
/// The file by which a folder says that it is a Python environment.
const PYTHON_ENVIRONMENT: &str = "pyvenv.cfg";

/// Pairs of folder names and manifest names. Such a folder is a build's output if one of the manifests lies beside
/// it.
const BUILD_FOLDERS: [(&[&str], &[&str]); 7] = [
    (&["target"], &["Cargo.toml", "pom.xml", "build.sbt"]),
    (&["build", "dist"], &["package.json", "pyproject.toml", "setup.py"]),
    (&["build", ".gradle"], &["build.gradle", "build.gradle.kts"]),
    (&["build"], &["CMakeLists.txt", "meson.build"]),
    (&[".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular"], &["package.json"]),
    (&[".tox"], &["tox.ini", "pyproject.toml"]),
    (&["_build"], &["mix.exs", "dune-project"]),
];

/// The kinds of folder that a tool can make again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CacheKind {
    /// Installed packages, which people sometimes patch.
    Packages,
    /// Files that only their own tool ever reads or writes.
    Internal,
    /// The result of a build, which people may want.
    BuildOutput,
}

/// Tells whether a folder is a cache. `is_tagged` says that it has a signed [`CACHE_TAG`].
pub fn kind_of_cache(
    folder: &Path,
    is_tagged: bool,
    is_file: impl Fn(&Path) -> bool,
) -> Option<CacheKind> {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let has_manifest = |(names, manifests): &(&[&str], &[&str])| {
        names.contains(&name)
            && manifests.iter().any(|manifest| is_file(&folder.with_file_name(manifest)))
    };
    if name == "node_modules" || is_file(&folder.join(PYTHON_ENVIRONMENT)) {
        Some(CacheKind::Packages)
    } else if name == "__pycache__" || is_tagged {
        Some(CacheKind::Internal)
    } else if BUILD_FOLDERS.iter().any(has_manifest) {
        Some(CacheKind::BuildOutput)
    } else {
        None
    }
}

/// Whether an ignored path is a cache, or lies in one. `ignored` is all that git lists as ignored in the worktree.
pub fn is_in_a_cache(root: &Path, path: &Path, ignored: &[PathBuf]) -> bool {
    // Git lists what is in a folder, and not the folder, when that has a `.gitignore` for all its files.
    let ignores_itself =
        |dir: &&Path| !dir.as_os_str().is_empty() && ignored.contains(&dir.join(".gitignore"));
    let is_marked = |dir: &Path| has_cache_marker(&root.join(dir));
    let folder = root.join(path.components());
    if path.ancestors().skip(1).filter(ignores_itself).any(is_marked) {
        return true;
    }
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return false;
    }
    kind_of_cache(&folder, is_marked(path), Path::is_file).is_some()
}

/// Whether a folder says itself that it is a cache or a Python environment.
fn has_cache_marker(folder: &Path) -> bool {
    let is_signed = |mut tag: File| {
        let mut start = [0; CACHE_TAG_SIGNATURE.len()];
        tag.read_exact(&mut start).is_ok() && start == CACHE_TAG_SIGNATURE
    };
    folder.join(PYTHON_ENVIRONMENT).is_file()
        || bounded::open_regular_file(&folder.join(CACHE_TAG)).is_ok_and(is_signed)
}

/// Compares a worktree with what `worktree.copyFiles` and `.worktreeinclude` would copy into it today.
pub struct CopiedFiles<'a> {
    worktree: &'a Path,
    source: PathBuf,
    /// The files and folders that are copied, relative to the source and to the worktree alike.
    paths: HashSet<PathBuf>,
}

impl<'a> CopiedFiles<'a> {
    /// Returns `None` if there is no main checkout to copy from, or the patterns cannot be read.
    pub fn find(project: &Project, worktree: &'a Path) -> Option<Self> {
        let source = project.repo.home_checkout()?.canonicalize().ok()?;
        let paths = WorktreeTemplate::read(project).ok()?.paths_to_copy(project, &source).ok()?;
        if source.starts_with(worktree.canonicalize().ok()?) {
            return None;
        }
        Some(Self { worktree, source, paths: paths.into_iter().collect() })
    }

    /// Whether every file at or under a path is a copy that has the same bytes as its original.
    pub fn is_unchanged(&self, path: &Path) -> bool {
        let mut entries = WalkDir::new(self.worktree.join(path.components()))
            .follow_root_links(false)
            .into_iter();
        entries.all(|entry| {
            entry.is_ok_and(|entry| {
                entry.file_type().is_dir() || self.matches_original(entry.path())
            })
        })
    }

    fn matches_original(&self, copy: &Path) -> bool {
        let Ok(path) = copy.strip_prefix(self.worktree) else { return false };
        let original = self.source.join(path);
        // A link on the way could lead back into the worktree that is about to be deleted.
        let is_reached_directly =
            original.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir));
        let size = |file: &Path| fs::symlink_metadata(file).ok().map(|found| found.len());
        path.ancestors().any(|part| self.paths.contains(part))
            && is_reached_directly
            && size(copy) == size(&original)
            && bounded::have_same_content(copy, &original).unwrap_or(false)
    }
}
