//! Takes back an operation that was saved with the merge or rebase that was under way. While git is still at
//! that stop, only the files that it touched go back; after that, the whole session does.

use std::path::Path;

use super::{Restored, Undoing};
use crate::error::Result;
use crate::git::{Checkout, Repo, Snapshot};
use crate::model::Oid;
use crate::ops::conflicts::history;
use crate::ops::journal::{self, Kind, Record, Unfinished};
use crate::ops::roster::Session;

impl Undoing<'_> {
    pub(super) fn rewind(&self, session: &Session, unfinished: &Unfinished) -> Result<Restored> {
        let Self { project, entry, .. } = *self;
        let (wanted, checkout, repo) = (&entry.record, &session.checkout, session.repo(project));
        session.require_folder(project)?;
        let is_at_that_stop = !unfinished.paths.is_empty()
            && checkout.head == wanted.snapshot.head
            && repo.stop(checkout, &[]) == unfinished.stop;
        let paths = if is_at_that_stop { unfinished.paths.clone() } else { Vec::new() };
        self.check_branch(session)?;
        if !is_at_that_stop {
            self.check_nobody_works(session)?;
        }
        let kind = if wanted.kind == Kind::Undo { Kind::Restore } else { Kind::Undo };
        let now = Record {
            undoes: Some(entry.number),
            new_head: wanted.snapshot.head.clone(),
            ..journal::whole(project, kind, session, paths)?
        };
        let mut restored =
            self.restored(session.name.clone(), checkout.branch.clone(), &checkout.path, false);
        let (tip, earlier) = (now.tip().cloned(), wanted.tip().cloned());
        if !is_at_that_stop {
            self.check_nothing_in_the_way(session, &now.snapshot)?;
            // What the operation itself made is no later work.
            let made = wanted.new_head.iter().filter(|it| {
                tip.as_ref().is_some_and(|tip| repo.is_ancestor(it, tip).unwrap_or(false))
            });
            let kept =
                Vec::from_iter(earlier.iter().chain(&wanted.snapshot.head).chain(made).cloned());
            restored.commits_taken_off =
                tip.as_ref().map_or(Ok(0), |tip| repo.count_commits(tip, &kept))?;
        }
        let Some(operation) = self.operation else { return Ok(restored) };
        let files = now.snapshot.clone();
        self.replace(session, operation, now, || {
            if is_at_that_stop {
                let paths: Vec<&Path> = unfinished.paths.iter().map(|path| &**path).collect();
                return repo.restore_paths(checkout, &wanted.snapshot, &unfinished.pause, &paths);
            }
            go_back(&repo, checkout, (&files, tip.as_ref()), wanted)
        })?;
        restored.warnings.extend(
            history::note_undone(project, entry.number).err().map(|error| error.sentence()),
        );
        Ok(restored)
    }
}

/// Gives a checkout a record's branch, HEAD, files and whatever git had under way. It now has that snapshot and that tip.
pub fn go_back(
    repo: &Repo,
    checkout: &Checkout,
    (now, tip): (&Snapshot, Option<&Oid>),
    wanted: &Record,
) -> Result<()> {
    let branch = wanted.branch.as_ref().map(|(name, _)| name.as_str());
    if let Some((branch, earlier)) = branch.zip(wanted.tip()) {
        repo.move_branch(branch, tip, earlier, "git-pcc: undo")?;
    }
    if let Some(head) =
        wanted.snapshot.head.as_ref().filter(|_| wanted.is_detached || checkout.is_detached)
    {
        repo.set_head(&checkout.path, branch.filter(|_| !wanted.is_detached), head)?;
    }
    repo.restore(&checkout.path, Some(now), &wanted.snapshot)?;
    wanted.unfinished.as_ref().map_or(Ok(()), |it| repo.restore_pause(checkout, &it.pause))
}
