//! Copies a run's files to a folder: from its sandbox while it runs, and from its last commit afterwards.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::setup::added_among_leftovers;
use super::{Run, manage};
use crate::error::{Context, Error, Result};
use crate::git::{self, GITLINK, SYMLINK};
use crate::model::{Oid, SessionName, is_safe_relative_path, lossy_path};
use crate::ops::Project;
use crate::ops::runs::{self, State};
use crate::sandbox::{Entry, matcher};

#[derive(Serialize)]
pub struct Report {
    pub name: SessionName,
    pub output: String,
    pub files: usize,
    /// Links and special files, which are never copied.
    pub skipped: usize,
}

/// With no patterns, every file that git does not ignore.
pub async fn download(
    project: Project,
    name: &str,
    patterns: &[OsString],
    output: &Path,
) -> Result<Report> {
    let found = runs::find(&project, name)?;
    if output.exists() && fs::read_dir(output).on_path("write into", output)?.next().is_some() {
        return Err(Error::usage(format!("{} is not empty", output.display()))
            .hint("give --output a new or empty folder"));
    }
    let (name, output) =
        (found.report.name.clone(), std::path::absolute(output).on_path("find", output)?);
    let (files, skipped) =
        match found.report.end_commit.clone().filter(|_| found.state == State::Ended) {
            Some(commit) => from_commit(&project, &commit, patterns, &output)?,
            None => manage::attach(project, found, None).await?.download(patterns, &output).await?,
        };
    Ok(Report { name, output: lossy_path(&output), files, skipped })
}

fn prepare(matches: usize, patterns: &[OsString], output: &Path) -> Result<()> {
    if matches == 0 && !patterns.is_empty() {
        return Err(Error::usage(format!("no file matches {:?}", patterns.join(" ".as_ref())))
            .hint("paths start at the repository's root; ignored files exist only while the run goes on"));
    }
    fs::create_dir_all(output).on_path("create", output)
}

fn from_commit(
    project: &Project,
    commit: &Oid,
    patterns: &[OsString],
    output: &Path,
) -> Result<(usize, usize)> {
    let matches = matcher(patterns)?;
    let entries = project.repo.tree_entries(commit, |entry| {
        entry.mode != GITLINK && (patterns.is_empty() || matches(&entry.path))
    })?;
    let files: Vec<&Path> =
        entries.iter().filter(|entry| entry.mode != SYMLINK).map(|entry| &*entry.path).collect();
    prepare(entries.len(), patterns, output)?;
    project.repo.export_files(commit, &files, output)?;
    Ok((files.len(), entries.len() - files.len()))
}

impl Run {
    async fn download(&self, patterns: &[OsString], output: &Path) -> Result<(usize, usize)> {
        let (id, root) = (&self.dir.id, &self.layout.workspace);
        let mut entries = match patterns {
            [] => self.unignored().await?,
            // One plain file needs no walk through a large workspace.
            [path]
                if is_safe_relative_path(Path::new(path))
                    && let Some(entry) =
                        self.provider.stat(id, &root.join(path)).await?.filter(Entry::is_file) =>
            {
                vec![Entry { path: path.into(), ..entry }]
            }
            _ => self.provider.glob(id, root, patterns).await?,
        };
        entries.retain(|entry| !entry.is_dir() && is_safe_relative_path(&entry.path));
        prepare(entries.len(), patterns, output)?;
        let copied = self.provider.download(id, root, &entries, output).await?;
        Ok((copied, entries.len() - copied))
    }

    async fn unignored(&self) -> Result<Vec<Entry>> {
        let channel = self.provider.connect(&self.dir.id).await?;
        let git = self.trees[0].git(&channel);
        let listed =
            git.run(&["ls-files", "--cached", "--others", "--exclude-standard", "-z"]).await?;
        let mut listed: HashSet<PathBuf> = git::records(&listed).map(git::path_from).collect();
        listed.extend(added_among_leftovers(&git).await?);
        let mut entries =
            self.provider.list_files(&self.dir.id, &self.layout.workspace, u32::MAX).await?;
        // Git lists a submodule or a nested repository as one folder.
        entries.retain(|entry| entry.path.ancestors().any(|part| listed.contains(part)));
        Ok(entries)
    }
}
