//! Sorts what a snapshot does not hold into what a removal sets aside and what it deletes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Project;
use super::roster::Session;
use crate::config;
use crate::error::Result;
use crate::git::Contents;
use crate::model::units;
use crate::store::files;

/// Paths are relative to the worktree.
#[derive(Default)]
pub struct Salvage {
    /// Small ignored files, and every repository inside the worktree.
    pub kept: Vec<PathBuf>,
    /// Tracked files that may hold more than git stores, as a notebook does its output.
    pub filtered: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
}

pub fn sort(project: &Project, session: &Session, contents: &Contents) -> Result<Salvage> {
    if !session.checkout.is_present {
        return Ok(Salvage::default());
    }
    let (root, limit) = (
        &session.checkout.path,
        project.settings.value(None, config::KEEP_IGNORED, units::parse_size)?,
    );
    // Git passes over a folder that it cannot read, and over a repository in a tracked or ignored one.
    let dot_gits = files::find_named(root, ".git").map_err(|error| {
        error
            .during(format_args!("cannot save {}, so it stays", session.name))
            .hint("make that folder readable, or delete it")
    })?;
    let is_too_large = |path: &PathBuf| {
        !root.join(path).join(".git").exists() && files::is_larger_than(&root.join(path), limit)
    };
    let (deleted, mut kept): (Vec<_>, Vec<_>) =
        contents.ignored.iter().cloned().partition(is_too_large);
    kept.extend(contents.repositories.iter().cloned());
    let doomed: HashSet<&Path> = deleted.iter().map(PathBuf::as_path).collect();
    for dot_git in dot_gits.iter().filter(|path| *path != Path::new(".git")) {
        let is_doomed = dot_git.ancestors().any(|dir| doomed.contains(dir));
        kept.push(dot_git.parent().filter(|_| is_doomed).unwrap_or(dot_git).to_owned());
    }
    kept.sort();
    kept.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut filtered = session.repo(project).filtered_files(root)?;
    filtered.retain(|path| {
        path.ancestors().all(|part| !root.join(part).is_symlink()) && root.join(path).is_file()
    });
    Ok(Salvage { kept, filtered, deleted })
}
