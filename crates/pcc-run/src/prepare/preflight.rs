//! Inspects a commit before anything starts. It refuses what a sandbox would get wrong, and finds the submodules, the
//! upstream branch and the author that the sandbox needs.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::process::env_var;
use pcc_core::{Identity, Oid, RefName, StoredPath, units};
use pcc_git::{Change, GITLINK, Repo, TreeEntry};
use pcc_repo::project::Project;
use pcc_repo::session::plan::SessionPlan;
use pcc_repo::state::manifest::Submodule;
use pcc_repo::state::runs;

use crate::request::{Repair, RepairStart};

/// What a sandbox needs besides the repository's own objects.
#[derive(Default)]
pub struct Contents {
    /// The submodules to check out too, outer ones first.
    pub submodules: Vec<Submodule>,
    pub uses_lfs: bool,
}

/// Refuses what a sandbox would get wrong, and fetches what the host lacks.
/// `commits[0]` is the one to be checked out, and `moved_links` are changes that are about to be made to its submodules.
pub fn inspect(
    project: &Project,
    commits: &[Oid],
    checkouts: &[&Path],
    moved_links: &[Change],
    skip_filters: bool,
) -> Result<Contents> {
    let common_dir = project.repo.common_dir();
    let mut walk = Walk { common_dir, moved_links, skip_filters, found: Contents::default() };
    walk.visit(&project.repo, commits, checkouts, Path::new(""))?;
    Ok(walk.found)
}

/// Returns the changes that catching up with the target makes to the submodules. Git leaves their checkouts as they
/// are, so one that began at the session's commit would undo the target's change with the next `git add`.
pub(super) fn links_moved_by_repair(
    repo: &Repo,
    start: &Oid,
    repair: &Repair,
) -> Result<Vec<Change>> {
    let mut changes = repo.changes(start, &repair.onto)?;
    changes.retain(|change| change.old_mode == GITLINK);
    if !changes.is_empty()
        && repair.start != RepairStart::Redo
        && let Some(fork) = repo.merge_base(start, &repair.onto)?
    {
        let moved_by_session = repo.paths_that_differ(&fork, start)?;
        changes.retain(|change| !moved_by_session.contains(&change.path));
    }
    Ok(changes)
}

/// A walk through a repository and its submodules.
struct Walk<'a> {
    common_dir: &'a Path,
    moved_links: &'a [Change],
    skip_filters: bool,
    found: Contents,
}

impl Walk<'_> {
    fn visit(
        &mut self,
        repo: &Repo,
        commits: &[Oid],
        checkouts: &[&Path],
        prefix: &Path,
    ) -> Result<()> {
        repo.fetch_missing_files(commits)?;
        let (links, files): (Vec<_>, Vec<_>) = repo
            .tree_entries(&commits[0], |_| true)?
            .into_iter()
            .partition(|entry| entry.mode == GITLINK);
        if !self.skip_filters && inspect_filters(repo, &commits[0], &files, prefix)? {
            self.found.uses_lfs = true;
            require_lfs_objects(repo, commits)?;
        }
        for mut link in links {
            let path = prefix.join(&link.path);
            match self.moved_links.iter().find(|change| change.path == path) {
                Some(change) if change.new_mode == GITLINK => link.id = change.new_id.clone(),
                Some(_) => continue,
                None => {}
            }
            // A submodule that the user has not initialised is an empty folder, inside as outside.
            let Some((inner, checkout)) = find_initialised(repo, checkouts, &link.path)? else {
                continue;
            };
            if inner.resolve(link.id.as_str())?.is_none() {
                return Err(Error::environment(format!(
                    "the submodule {} lacks commit {}",
                    path.display(),
                    link.id.short()
                ))
                .hint("fetch it, for example with `git submodule update --recursive`"));
            }
            let git_dir =
                inner.common_dir().strip_prefix(self.common_dir).unwrap_or(inner.common_dir());
            let git_dir = StoredPath(git_dir.to_owned());
            let start = link.id.clone();
            self.found.submodules.push(Submodule {
                path: StoredPath(path.clone()),
                git_dir,
                start,
            });
            self.visit(&inner, &[link.id], &[&checkout], &path)?;
        }
        Ok(())
    }
}

/// Returns a submodule's repository and its folder, from the first of the checkouts that has initialised it.
fn find_initialised(
    repo: &Repo,
    checkouts: &[&Path],
    path: &Path,
) -> Result<Option<(Repo, PathBuf)>> {
    for checkout in checkouts {
        if let Some(submodule) = repo.submodule(checkout, path)? {
            return Ok(Some((submodule, checkout.join(path))));
        }
    }
    Ok(None)
}

/// Has the host's Git LFS fetch the objects that it lacks. Only those of the first commit must be there in the end.
fn require_lfs_objects(repo: &Repo, commits: &[Oid]) -> Result<()> {
    let first_missing = |commit: &Oid| {
        let files = repo.lfs_files(commit)?;
        Ok::<_, Error>(files.into_iter().find(|(_, id)| repo.lfs_object(id).is_none()))
    };
    for commit in commits {
        if first_missing(commit)?.is_none() {
            continue;
        }
        let cause = repo.fetch_lfs_objects(commit).err();
        if *commit == commits[0]
            && let Some((path, _)) = first_missing(commit)?
        {
            let cause = cause.map(|error| format!(": {}", error.message)).unwrap_or_default();
            return Err(Error::environment(format!(
                "Git LFS lacks the content of {}, and could not fetch it{cause}",
                path.display()
            ))
            .hint(
                "run `git lfs fetch`, or pass --skip-filters if the task leaves those files alone",
            ));
        }
    }
    Ok(())
}

/// Returns whether the commit's own attributes use Git LFS. Fails if it uses any other content filter: without that a
/// sandbox would see ciphertext or the like, and commit what it writes unfiltered.
fn inspect_filters(
    repo: &Repo,
    commit: &Oid,
    files: &[TreeEntry],
    submodule: &Path,
) -> Result<bool> {
    let attributes = files.iter().filter(|file| file.path.ends_with(".gitattributes"));
    let mut own = repo.filters_in_use(&attributes.map(|file| &file.id).collect::<Vec<_>>())?;
    let uses_lfs = own.remove("lfs");
    let (filter, reason) = if let Some(filter) = own.pop_first() {
        (filter, String::new())
    } else if let Some(filter) = repo.uncommitted_filters().pop_first() {
        (filter, "; .git/info/attributes applies it".to_owned())
    } else if let Some((path, filter)) =
        repo.globally_filtered(commit, &files.iter().map(|file| &*file.path).collect::<Vec<_>>())?
    {
        (filter, format!("; your global attributes apply it to {}", path.display()))
    } else {
        return Ok(uses_lfs);
    };
    let place = if submodule.as_os_str().is_empty() {
        "this repository".to_owned()
    } else {
        format!("the submodule {}", submodule.display())
    };
    let what = if filter == "lfs" {
        "Git LFS without a committed .gitattributes".to_owned()
    } else {
        format!("the content filter {filter:?}")
    };
    Err(Error::environment(format!("{place} uses {what}, which does not run in a sandbox{reason}")).hint(
        "pass --skip-filters if the task leaves those files alone: they appear as git stores them \
         (LFS pointers, for example), and whatever is written to them is committed unfiltered",
    ))
}

/// The full name and the commit of the remote-tracking branch of a session's target, if it has one.
pub(super) fn upstream(project: &Project, plan: &SessionPlan) -> Result<Option<(RefName, Oid)>> {
    let Some((target, _)) = &plan.target else { return Ok(None) };
    if target.local_branch().is_none() || !project.repo.has_remotes() {
        return Ok(None);
    }
    let branches = project.repo.branches()?;
    let name = branches.counterpart(target).filter(|name| name.remote_and_branch().is_some());
    Ok(name.and_then(|name| Some((name.clone(), branches.tip(&name)?.clone()))))
}

/// Returns a warning if the user has changes on top of the start commit that the sandbox will not see.
pub(super) fn uncommitted_changes_warning(project: &Project, plan: &SessionPlan) -> Option<String> {
    let source = match plan.continued() {
        Some(name) => project.repo.worktree_of(&name.branch()).ok()??.path,
        None => project.repo.checkout()?.to_owned(),
    };
    // In the user's own checkout, untracked files are mostly plans and notes.
    let status = project.repo.status(&source, !plan.is_new).ok()?;
    if status.dirty_count() == 0 || status.head.as_ref() != Some(&plan.start) {
        return None;
    }
    let files = units::count_noun(status.dirty_count(), "file");
    let place = source.display();
    Some(format!(
        "the sandbox starts from the last commit, without the changes to {files} in {place}"
    ))
}

/// Returns a warning if the session's last run left work on a side branch that is still not merged.
pub(super) fn unmerged_work_warning(project: &Project, plan: &SessionPlan) -> Option<String> {
    let last = runs::find(project, plan.continued()?.as_str()).ok()?;
    let branch = last.report.parked_on?;
    let tip = project.repo.branch_tip(&branch).ok()??;
    if project.repo.is_ancestor(&tip, &plan.start).ok()? {
        return None;
    }
    Some(format!("the sandbox starts without the last run's work, which is on {branch}"))
}

/// The author of the commits in a sandbox.
pub(super) struct Author {
    pub identity: Identity,
    /// Whether the name or the email had to be made up.
    pub is_placeholder: bool,
}

/// Takes the author from the flags, or else from the user's own git identity.
pub(super) fn author(repo: &Repo, name: Option<String>, email: Option<String>) -> Result<Author> {
    let configured = |field: &str| {
        let from_config = || {
            ["author", "user"]
                .iter()
                .find_map(|section| repo.config().get(&format!("{section}.{field}")))
        };
        env_var(&format!("GIT_AUTHOR_{}", field.to_uppercase()))
            .or_else(|| from_config().map(str::to_owned))
    };
    let name = name.or_else(|| configured("name"));
    let email = email.or_else(|| configured("email")).or_else(|| env_var("EMAIL"));
    let is_placeholder = name.is_none() || email.is_none();
    let name = name.unwrap_or_else(|| "git-pcc".to_owned());
    // Git would refuse every commit, and the work could not leave the sandbox.
    if !name.contains(|letter: char| letter > ' ' && !".,:;<>\"\\'".contains(letter)) {
        return Err(Error::usage(format!("git does not accept {name:?} as an author's name"))
            .hint("give one with --git-user"));
    }
    let email = email.unwrap_or_else(|| "git-pcc@localhost".to_owned());
    Ok(Author { identity: Identity { name, email }, is_placeholder })
}
