//! Copies the files of a run that has ended: from its commits, from its kept files, or from its workspace if that
//! could not be imported.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::{Oid, Outcome, RunReport, files, is_safe_relative_path};
use pcc_git::{GITLINK, Repo, SYMLINK};
use pcc_repo::project::Project;
use pcc_repo::state::runs;
use pcc_repo::views::show::Source;
use pcc_sandbox::{path_matcher, workspace_on_host};

use super::{Copied, Request, create_output_folder};
use crate::export::kept_files;

/// A place that has some of a run's files.
enum Origin {
    Folder(PathBuf),
    /// A commit, whose files belong in this folder of the workspace.
    Commit(Repo, Oid, PathBuf),
}

/// Each file's path in the workspace, with the index of its origin. A link has none, since links are not copied.
type Files = BTreeMap<PathBuf, Option<usize>>;

/// A search for files, which collects the places that they come from.
struct Search<'a> {
    project: &'a Project,
    origins: Vec<Origin>,
}

pub(super) fn download(
    project: &Project,
    run: &RunReport,
    request: &Request,
    output: &Path,
) -> Result<Copied> {
    let mut search = Search { project, origins: Vec::new() };
    let mut files = match request.from {
        Some(reference) => {
            let Source { repo, commit } = Source::find(project, reference, None)?;
            search.in_commit(&repo, &commit, Path::new(""))?
        }
        None => search.in_run(run, request)?,
    };
    if !request.patterns.is_empty() {
        let matches = path_matcher(request.patterns)?;
        files.retain(|path, _| matches(path));
    }
    create_output_folder(files.len(), request.patterns, output)?;
    // A later run may have made a folder of what was a file.
    let folders: HashSet<PathBuf> =
        files.keys().flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned).collect();
    files.retain(|path, _| !folders.contains(path));
    for (index, origin) in search.origins.iter().enumerate() {
        let own = files.iter().filter(|(_, origin)| **origin == Some(index));
        origin.copy(&own.map(|(path, _)| &**path).collect::<Vec<_>>(), output)?;
    }
    let links = files.values().filter(|origin| origin.is_none()).count();
    Ok(Copied { files: files.len() - links, skipped: links })
}

impl Origin {
    fn copy(&self, paths: &[&Path], output: &Path) -> Result<()> {
        match self {
            _ if paths.is_empty() => Ok(()),
            Self::Folder(folder) => {
                for path in paths {
                    files::copy_into(folder, output, path, |_| false)?;
                }
                Ok(())
            }
            Self::Commit(repo, commit, folder) => {
                let inside: Vec<_> =
                    paths.iter().filter_map(|path| path.strip_prefix(folder).ok()).collect();
                let target = output.join(folder);
                fs::create_dir_all(&target).on_path("create", &target)?;
                repo.export_files(commit, &inside, &target)?;
                inside.iter().try_for_each(|path| repo.fill_lfs_pointer(&target.join(path)))
            }
        }
    }
}

impl Search<'_> {
    /// The files of a run's last commit. Patterns also find its kept files, and those of its session's earlier runs. A
    /// pattern that matches none of these is looked up in the run's kept refs.
    fn in_run(&mut self, run: &RunReport, request: &Request) -> Result<Files> {
        let project = self.project;
        let mut files = Files::new();
        let mut kept = Files::new();
        if request.only_kept || !request.patterns.is_empty() {
            let all = runs::list(project, true)?.into_iter().map(|found| found.report);
            let before_this_run = all.take_while(|other| other.id != run.id);
            for earlier in before_this_run.filter(|other| other.name == run.name) {
                files.extend(self.in_folder(kept_files::folder(project, &earlier.id)));
            }
            kept = self.in_folder(kept_files::folder(project, &run.id));
        }
        if request.only_kept {
            files.extend(kept);
            return Ok(files);
        }
        if run.outcome == Outcome::ImportFailed {
            files.extend(self.in_folder(workspace_on_host(project.state.run_dir(&run.id).path())));
        } else if let Some(commit) = &run.end_commit {
            files.extend(self.in_commit(&project.repo, commit, Path::new(""))?);
        } else {
            return Err(Error::environment(format!(
                "{} has ended, and its sandbox is gone",
                run.name
            ))
            .hint("if its summary lists a checkpoint, give that to --from"));
        }
        files.extend(kept);
        for pattern in request.patterns {
            let matches = path_matcher(std::slice::from_ref(pattern))?;
            if !files.keys().any(|path| matches(path)) {
                files.extend(self.in_kept_refs(run)?.into_iter().filter(|(path, _)| matches(path)));
            }
        }
        Ok(files)
    }

    /// Lists the files in a folder. It follows no links, and leaves out repositories.
    fn in_folder(&mut self, folder: PathBuf) -> Files {
        let mut files = Files::new();
        for entry in walkdir::WalkDir::new(&folder).into_iter().flatten() {
            let kind = entry.file_type();
            if let Ok(path) = entry.path().strip_prefix(&folder)
                && is_safe_relative_path(path)
                && !kind.is_dir()
            {
                let origin = if kind.is_file() { Some(self.origins.len()) } else { None };
                files.insert(path.to_owned(), origin);
            }
        }
        self.origins.push(Origin::Folder(folder));
        files
    }

    /// Lists the files in a run's kept refs. Where several have a file, it is taken from the first in the summary.
    fn in_kept_refs(&mut self, run: &RunReport) -> Result<Files> {
        let own = self.project.repo.clone();
        let mut files = Files::new();
        for kept in run.kept.iter().rev() {
            let folder = Path::new(kept.folder.as_deref().unwrap_or_default());
            let mut repos = vec![own.clone()];
            if kept.folder.is_some() {
                if !is_safe_relative_path(folder) {
                    continue;
                }
                repos.extend(own.submodule(&own.main_checkout(), folder)?);
            }
            // A stash has its untracked files in its third parent.
            for revision in [format!("{}^3", kept.reference), kept.reference.clone()] {
                for repo in &repos {
                    if let Some(commit) = repo.resolve(&revision)? {
                        files.extend(self.in_commit(repo, &commit, folder)?);
                    }
                }
            }
        }
        Ok(files)
    }

    /// Lists the files in a commit, with those of the submodules that the main checkout has initialised.
    fn in_commit(&mut self, repo: &Repo, commit: &Oid, folder: &Path) -> Result<Files> {
        let index = self.origins.len();
        self.origins.push(Origin::Commit(repo.clone(), commit.clone(), folder.to_owned()));
        let checkout = self.project.repo.main_checkout().join(folder);
        let mut files = Files::new();
        for entry in repo.tree_entries(commit, |_| true)? {
            let path = folder.join(&entry.path);
            if entry.mode != GITLINK {
                files.insert(path, if entry.mode == SYMLINK { None } else { Some(index) });
            } else if let Some(submodule) = repo.submodule(&checkout, &entry.path)?
                && submodule.resolve(entry.id.as_str())?.is_some()
            {
                files.extend(self.in_commit(&submodule, &entry.id, &path)?);
            }
        }
        Ok(files)
    }
}
