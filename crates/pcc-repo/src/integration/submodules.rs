//! Makes sure that the submodule commits which a session's work points at are available where that work goes. Each
//! worktree has submodule repositories of its own, which are deleted with it.

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Change, GITLINK, Repo};

use crate::project::Project;
use crate::state::sessions::Session;

/// A submodule that the work moves to another commit.
pub struct SubmoduleMove {
    /// The submodule's path from the root of the worktree.
    path: PathBuf,
    commit: Oid,
    /// The session's repository for it, if the main checkout's lacks the commit.
    source: Option<Repo>,
    /// The main checkout's repository for it, if it is initialised there.
    home: Option<Repo>,
    /// Whether a remote is known to have the commit.
    is_pushed: bool,
}

/// Returns the submodules that these changes move to a commit which is on this machine, nested ones included.
pub fn moved_by(
    project: &Project,
    session: &Session,
    changes: &[Change],
) -> Result<Vec<SubmoduleMove>> {
    let mut moves = Vec::new();
    if changes.iter().any(|change| change.new_mode == GITLINK) {
        let checkout_at = |root| RepoCheckout { repo: project.repo.clone(), root };
        let own = checkout_at(session.checkout.path.clone());
        let home = project.repo.home_checkout().map(checkout_at);
        collect_moves(Some(&own), home.as_ref(), Path::new(""), changes, &mut moves)?;
    }
    Ok(moves)
}

/// A repository, and the folder in which it is checked out.
struct RepoCheckout {
    repo: Repo,
    root: PathBuf,
}

impl RepoCheckout {
    /// Returns the submodule at a path, if it is initialised.
    fn submodule(&self, path: &Path) -> Result<Option<Self>> {
        let repo = self.repo.submodule(&self.root, path)?;
        Ok(repo.map(|repo| Self { repo, root: self.root.join(path) }))
    }

    fn has_commit(&self, commit: &Oid) -> bool {
        matches!(self.repo.resolve(commit.as_str()), Ok(Some(_)))
    }
}

/// Adds the moves of one repository's submodules, and of theirs in turn. `own` is that repository in the session,
/// `home` is the same in the main checkout, and `prefix` is its path in both.
fn collect_moves(
    own: Option<&RepoCheckout>,
    home: Option<&RepoCheckout>,
    prefix: &Path,
    changes: &[Change],
    moves: &mut Vec<SubmoduleMove>,
) -> Result<()> {
    for change in changes.iter().filter(|change| change.new_mode == GITLINK) {
        let commit = &change.new_id;
        let submodule_of = |parent: Option<&RepoCheckout>| match parent {
            Some(parent) => parent.submodule(&change.path),
            None => Ok(None),
        };
        let own = submodule_of(own)?;
        let home = submodule_of(home)?;
        let own_with_commit = own.as_ref().filter(|own| own.has_commit(commit));
        let home_with_commit = home.as_ref().filter(|home| home.has_commit(commit));
        // If neither has the commit, it was never on this machine, and only a remote can have it.
        let Some(holder) = own_with_commit.or(home_with_commit) else { continue };

        let path = prefix.join(&change.path);
        let mut holders = own_with_commit.into_iter().chain(home_with_commit);
        moves.push(SubmoduleMove {
            path: path.clone(),
            commit: commit.clone(),
            source: if home_with_commit.is_some() { None } else { Some(holder.repo.clone()) },
            home: home.as_ref().map(|home| home.repo.clone()),
            is_pushed: holders.any(|holder| holder.repo.is_on_a_remote(commit).unwrap_or(false)),
        });

        let before = match holder.repo.resolve(change.old_id.as_str())? {
            Some(old_commit) => old_commit,
            None => holder.repo.empty_tree()?,
        };
        let nested_changes = holder.repo.changes(&before, commit)?;
        collect_moves(own.as_ref(), home.as_ref(), &path, &nested_changes, moves)?;
    }
    Ok(())
}

/// Fails if moving the session from one commit to another would leave a submodule checked out at its
/// old commit. The session's next `git commit -a` would then take the submodule back.
pub fn require_no_stale_submodule(
    project: &Project,
    session: &Session,
    from: &Oid,
    to: &Oid,
) -> Result<()> {
    let root = &session.checkout.path;
    if !root.join(".gitmodules").exists() {
        return Ok(());
    }
    for change in project.repo.changes(from, to)?.iter().filter(|change| change.new_mode == GITLINK)
    {
        if project.repo.submodule(root, &change.path)?.is_some() {
            return Err(Error::environment(format!(
                "its target has moved the submodule {}",
                change.path.display()
            ))
            .hint("rebase it by name, and run `git submodule update --recursive` in it"));
        }
    }
    Ok(())
}

/// Fails if a commit exists only in the session, and the main checkout has no repository to take it.
pub fn require_commits_outlive_session(moves: &[SubmoduleMove]) -> Result<()> {
    let Some(at_risk) = moves.iter().find(|moved| moved.home.is_none() && !moved.is_pushed) else {
        return Ok(());
    };
    Err(Error::environment(format!("{} is only in this session", at_risk.describe())).hint(
        "push it from there, or run `git submodule update --init --recursive` in the main checkout if that has the submodule",
    ))
}

/// Fails if others could not fetch a commit that pushed work would point at.
pub fn require_pushed(moves: &[SubmoduleMove]) -> Result<()> {
    let Some(unpushed) = moves.iter().find(|moved| !moved.is_pushed) else { return Ok(()) };
    Err(Error::environment(format!("{} is on no remote", unpushed.describe()))
        .hint("push it from the submodule first"))
}

impl SubmoduleMove {
    fn describe(&self) -> String {
        format!("the commit {} of the submodule {}", self.commit.short(), self.path.display())
    }

    /// Copies the commit into the main checkout's repository for the submodule, where a ref keeps it.
    pub fn copy_to_main_checkout(&self) -> Result<()> {
        let Some((home, source)) = self.home.as_ref().zip(self.source.as_ref()) else {
            return Ok(());
        };
        home.copy_history_from(source, &self.commit, &format!("refs/pcc/landed/{}", self.commit))
            .map_err(|error| error.during(format_args!("cannot copy {}", self.describe())))
    }

    /// Returns what is left for the user to do once the work has landed.
    pub fn advice(&self) -> Option<String> {
        self.home.as_ref()?;
        let push =
            if self.is_pushed { "" } else { ", and push it from there before you push the target" };
        Some(format!("check out {} with `git submodule update --recursive`{push}", self.describe()))
    }
}
