//! Copies a run's files to a folder: from its sandbox while it runs, and afterwards from its commits and its kept
//! files.

mod ended;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::{SessionName, is_safe_relative_path, lossy_path};
use pcc_repo::project::Project;
use pcc_repo::state::runs::{self, State};
use pcc_sandbox::{Entry, catalogue, registry};
use serde::Serialize;

use crate::provision::setup::added_among_setup_files;
use crate::run::Run;

#[derive(Serialize)]
pub struct Report {
    pub name: SessionName,
    pub output: String,
    pub files: usize,
    /// How many links and special files were left out, since those are never copied.
    pub skipped: usize,
}

/// How many files a download has copied, and how many it has left out.
struct Copied {
    files: usize,
    skipped: usize,
}

pub struct Request<'a> {
    pub name: &'a str,
    /// The files to copy. Without any pattern, every file that git does not ignore is copied.
    pub patterns: &'a [OsString],
    /// A ref from the run's summary, whose files are wanted in place of the branch's.
    pub from: Option<&'a str>,
    /// Whether only the kept files are wanted.
    pub only_kept: bool,
    pub output: &'a Path,
}

pub async fn download(project: Project, request: &Request<'_>) -> Result<Report> {
    let Request { name, patterns, output, .. } = *request;
    let found = runs::find(&project, name)?;
    if output.exists() && fs::read_dir(output).on_path("write into", output)?.next().is_some() {
        return Err(Error::usage(format!("{} is not empty", output.display()))
            .hint("give --output a new or empty folder"));
    }
    let name = found.report.name.clone();
    let output = std::path::absolute(output).on_path("find", output)?;
    // A remote sandbox stays for as long as some of its work could not be brought in.
    let kind = registry::parse_stored_name(&found.report.provider);
    let is_remote = kind.is_ok_and(|kind| !catalogue::capabilities(kind).shares_host_files);
    let is_in_a_sandbox = found.state != State::Ended || is_remote && found.manifest.is_some();
    let Copied { files, skipped } =
        if is_in_a_sandbox && request.from.is_none() && !request.only_kept {
            super::attach(project, found, None).await?.download(patterns, &output).await?
        } else {
            ended::download(&project, &found.report, request, &output)?
        };
    Ok(Report { name, output: lossy_path(&output), files, skipped })
}

/// Creates the output folder, or fails if the patterns matched nothing.
fn create_output_folder(matches: usize, patterns: &[OsString], output: &Path) -> Result<()> {
    if matches == 0 && !patterns.is_empty() {
        return Err(Error::usage(format!("no file matches {:?}", patterns.join(" ".as_ref())))
            .hint("paths start at the repository's root; caches such as node_modules exist only while the run goes on"));
    }
    fs::create_dir_all(output).on_path("create", output)
}

impl Run {
    async fn download(&self, patterns: &[OsString], output: &Path) -> Result<Copied> {
        let id = self.id();
        let root = &self.layout.workspace;
        let mut entries = match patterns {
            [] => self.unignored_files().await?,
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
        create_output_folder(entries.len(), patterns, output)?;
        let copied = self.provider.download(id, root, &entries, output).await?;
        Ok(Copied { files: copied, skipped: entries.len() - copied })
    }

    async fn unignored_files(&self) -> Result<Vec<Entry>> {
        let channel = self.provider.connect(self.id()).await?;
        let git = self.repos[0].git(&channel);
        let listed =
            git.run(&["ls-files", "--cached", "--others", "--exclude-standard", "-z"]).await?;
        let mut listed: HashSet<PathBuf> =
            pcc_git::records(&listed).map(pcc_git::path_from_bytes).collect();
        listed.extend(added_among_setup_files(&git).await?);
        let mut entries =
            self.provider.list_files(self.id(), &self.layout.workspace, u32::MAX).await?;
        // Git lists a submodule or a nested repository as one folder.
        entries.retain(|entry| entry.path.ancestors().any(|part| listed.contains(part)));
        Ok(entries)
    }
}
