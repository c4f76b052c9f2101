//! Reads the three versions of a conflicted lock file, and the merged manifests that it is for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, decode, units};
use pcc_git::{Repo, TreeEntry, Unmerged};
use pcc_merge::syntax::file_kinds::{self, LockTool};
use pcc_run::tool_run::MAX_FILE_BYTES;

use super::formats::{self, Format, Manifests};
use super::outline::{self, Node, OnConflict, Versions};

const VERSION_NAMES: [&str; 3] =
    ["the version before the session", "the target's version", "the session's version"];

/// A lock file that both sides have changed.
pub struct LockConflict {
    pub tool_name: &'static str,
    pub tool: &'static LockTool,
    pub format: &'static dyn Format,
    pub versions: Versions,
    pub manifests: Manifests,
    /// The target's file, whose path and mode the result gets.
    pub entry: TreeEntry,
    has_crlf: bool,
}

impl LockConflict {
    /// Fails if the file cannot be regenerated, whatever its tool would do.
    pub fn read(
        repo: &Repo,
        tree: &Oid,
        file: &Unmerged,
        other_conflicts: &[PathBuf],
    ) -> Result<Self> {
        let known = file_kinds::lock_tool(&file.path)
            .and_then(|(name, tool)| Some((name, tool, formats::of_tool(name)?)));
        let (tool_name, tool, format) =
            known.ok_or_else(|| Error::environment("its tool is not known"))?;
        let entry = match &file.stages {
            [_, Some(ours), Some(theirs)] if ours.is_file() && theirs.is_file() => ours.clone(),
            _ => {
                return Err(Error::environment("one side has deleted it, or made it a link")
                    .hint("rebase the session, and decide there whether the file stays"));
            }
        };

        let folder = folder_of(&file.path);
        let is_needed = |path: &&PathBuf| {
            let mut names = tool.settings.iter().chain([&tool.manifest]);
            path.starts_with(folder) && names.any(|name| path.ends_with(name))
        };
        if let Some(manifest) = other_conflicts.iter().find(is_needed) {
            return Err(Error::environment(format!("{} still has a conflict", manifest.display())));
        }

        let mut versions = Versions::default();
        let mut has_crlf = false;
        for (index, stage) in file.stages.iter().enumerate() {
            let Some(stage) = stage else { continue };
            if repo.total_size([&stage.id])? > MAX_FILE_BYTES {
                let limit = units::format_size(MAX_FILE_BYTES);
                let cause = format!("{} is larger than {limit}", VERSION_NAMES[index]);
                return Err(Error::environment(cause));
            }
            let bytes = repo.read_blob(&stage.id)?;
            has_crlf |= *stage == entry && bytes.ends_with(b"\r\n");
            versions[index] = format.parse(&text_of(&bytes)).map_err(|problem| {
                Error::environment(format!("{} cannot be read: {problem}", VERSION_NAMES[index]))
            })?;
        }
        if !format.are_alike(&versions[1], &versions[2]) {
            return Err(Error::environment("the two sides have it in different formats"));
        }
        let manifests = read_manifests(repo, tree, folder, &tool.manifest)?;
        Ok(Self { tool_name, tool, format, versions, manifests, entry, has_crlf })
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.entry.path)
    }

    /// Returns the side whose format the result must have: the session if only that has changed it, or else the target.
    pub fn side_with_format(&self) -> &Node {
        let [base, ours, theirs] = &self.versions;
        if self.format.format_version(ours) == self.format.format_version(base) {
            theirs
        } else {
            ours
        }
    }

    /// Returns the text that the tool starts from. Where the sides have pinned different versions of a package, it has
    /// the higher one, except for the packages in `lower_for`.
    pub fn seed(&self, lower_for: &BTreeSet<String>) -> Result<String> {
        let merged =
            outline::merge(self.versions.each_ref(), &OnConflict::ChooseVersion { lower_for });
        let mut merged = merged.map_err(|_| {
            Error::environment("the two sides have moved one git dependency to different commits")
        })?;
        self.format.make_seed(&mut merged, &self.versions);
        Ok(self.format.print(&merged))
    }

    /// Returns a tree in which the file has this text, with the target's line ends.
    pub fn write(&self, repo: &Repo, tree: &Oid, text: &str) -> Result<Oid> {
        let text = if self.has_crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
        repo.tree_with_contents(tree, &[(self.entry.clone(), text.into_bytes())])
    }
}

/// Returns a file's text with LF as its line end.
pub fn text_of(bytes: &[u8]) -> String {
    decode::lossy(bytes).replace("\r\n", "\n")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Reads the files with this name in a folder and below it.
fn read_manifests(repo: &Repo, tree: &Oid, folder: &Path, name: &str) -> Result<Manifests> {
    let entries = repo
        .tree_entries(tree, |entry| entry.path.starts_with(folder) && entry.path.ends_with(name))?;
    let contents = repo.read_blobs(entries.iter().map(|entry| &entry.id))?;
    let mut manifests = Manifests::new();
    for (entry, bytes) in entries.iter().zip(contents) {
        if let Ok(below) = folder_of(&entry.path).strip_prefix(folder) {
            manifests.insert(below.to_owned(), text_of(&bytes));
        }
    }
    Ok(manifests)
}
