//! Sees that the submodule commits which a session's work points at can be had where that work goes.
//! Each worktree has submodule repositories of its own, which are removed with it.

use std::path::{Path, PathBuf};

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::{Change, GITLINK, Repo};

use crate::project::Project;
use crate::state::sessions::Session;

/// A submodule that the work moves to another commit.
pub struct SubmoduleMove {
    /// From the root of the worktree.
    path: PathBuf,
    commit: Oid,
    /// The session's repository for it, if the main checkout's lacks the commit.
    source: Option<Repo>,
    /// The main checkout's repository for it, if it is initialised there.
    home: Option<Repo>,
    /// Whether a remote is known to have the commit.
    is_pushed: bool,
}

/// The submodules that these changes move to a commit which is on this machine, nested ones included.
pub fn moved_by(
    project: &Project,
    session: &Session,
    changes: &[Change],
) -> Result<Vec<SubmoduleMove>> {
    let mut moves = Vec::new();
    if changes.iter().any(|it| it.new_mode == GITLINK) {
        let own = (project.repo.clone(), session.checkout.path.clone());
        let home = project.repo.home_checkout().map(|path| (project.repo.clone(), path));
        collect(Some(&own), home.as_ref(), Path::new(""), changes, &mut moves)?;
    }
    Ok(moves)
}

/// A repository and its checkout.
type Place = (Repo, PathBuf);

fn collect(
    own: Option<&Place>,
    home: Option<&Place>,
    prefix: &Path,
    changes: &[Change],
    moves: &mut Vec<SubmoduleMove>,
) -> Result<()> {
    for change in changes.iter().filter(|it| it.new_mode == GITLINK) {
        let commit = &change.new_id;
        let inside = |place: Option<&Place>| -> Result<Option<Place>> {
            let Some((repo, root)) = place else { return Ok(None) };
            Ok(repo.submodule(root, &change.path)?.map(|inner| (inner, root.join(&change.path))))
        };
        let own = inside(own)?;
        let home = inside(home)?;
        let has_it =
            |(repo, _): &&Place| repo.resolve(commit.as_str()).is_ok_and(|it| it.is_some());
        let holders: Vec<_> = own.iter().chain(&home).filter(has_it).collect();
        // The pointer was set to a commit that was never here, which only a remote can have.
        let Some((holder, _)) = holders.first() else { continue };
        let path = prefix.join(&change.path);
        moves.push(SubmoduleMove {
            path: path.clone(),
            commit: commit.clone(),
            source: (!home.iter().any(|it| has_it(&it))).then(|| holder.clone()),
            home: home.as_ref().map(|(repo, _)| repo.clone()),
            is_pushed: holders.iter().any(|(repo, _)| repo.is_on_a_remote(commit).unwrap_or(false)),
        });
        let before =
            holder.resolve(change.old_id.as_str())?.map_or_else(|| holder.empty_tree(), Ok)?;
        collect(own.as_ref(), home.as_ref(), &path, &holder.changes(&before, commit)?, moves)?;
    }
    Ok(())
}

/// Fails if moving the session from one commit to another would leave a submodule checked out at its
/// old commit. The session's next `git commit -a` would then take the submodule back.
pub fn require_none_left_behind(
    project: &Project,
    session: &Session,
    from: &Oid,
    to: &Oid,
) -> Result<()> {
    let root = &session.checkout.path;
    if !root.join(".gitmodules").exists() {
        return Ok(());
    }
    for change in project.repo.changes(from, to)?.iter().filter(|it| it.new_mode == GITLINK) {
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
pub fn require_a_place(moves: &[SubmoduleMove]) -> Result<()> {
    let Some(homeless) = moves.iter().find(|it| it.home.is_none() && !it.is_pushed) else {
        return Ok(());
    };
    Err(Error::environment(format!("{} is only in this session", homeless.describe())).hint(
        "push it from there, or run `git submodule update --init --recursive` in the main checkout if that has the submodule",
    ))
}

/// Fails if others could not fetch a commit that pushed work would point at.
pub fn require_pushed(moves: &[SubmoduleMove]) -> Result<()> {
    let Some(unpushed) = moves.iter().find(|it| !it.is_pushed) else { return Ok(()) };
    Err(Error::environment(format!("{} is on no remote", unpushed.describe()))
        .hint("push it from the submodule first"))
}

impl SubmoduleMove {
    fn describe(&self) -> String {
        format!("the commit {} of the submodule {}", self.commit.short(), self.path.display())
    }

    /// Copies the commit into the main checkout's repository for the submodule, where a ref keeps it.
    pub fn bring_along(&self) -> Result<()> {
        let Some((home, source)) = self.home.as_ref().zip(self.source.as_ref()) else {
            return Ok(());
        };
        home.copy_history_from(source, &self.commit, &format!("refs/pcc/landed/{}", self.commit))
            .map_err(|error| error.during(format_args!("cannot copy {}", self.describe())))
    }

    /// What is left for the user to do once the work has landed.
    pub fn advice(&self) -> Option<String> {
        self.home.as_ref()?;
        let push =
            if self.is_pushed { "" } else { ", and push it from there before you push the target" };
        Some(format!("check out {} with `git submodule update --recursive`{push}", self.describe()))
    }
}
