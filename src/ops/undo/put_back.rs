//! Puts a session that exists back to an earlier snapshot, after saving it as it is.

use super::{Restored, Undoing};
use crate::error::{Error, Result};
use crate::model::Activity;
use crate::ops::journal::{Kind, Record};
use crate::ops::presence::Presence;
use crate::ops::roster::Session;

impl Undoing<'_> {
    pub(super) fn put_back(&self, session: &Session) -> Result<Restored> {
        let Self { project, entry, .. } = *self;
        let (wanted, checkout, repo) = (&entry.record, &session.checkout, session.repo(project));
        self.check_at_rest(session)?;
        let now = repo.snapshot(checkout, None)?;
        if let Some(path) = repo.in_the_way(&checkout.path, &now.snapshot, &wanted.snapshot)? {
            return Err(Error::environment(format!(
                "{} is ignored now, and would be overwritten",
                checkout.path.join(path).display()
            ))
            .hint("move it away, and try again"));
        }
        let mut restored =
            self.restored(session.name.clone(), checkout.branch.clone(), &checkout.path, false);
        if let Some((head, earlier)) = now.snapshot.head.as_ref().zip(wanted.snapshot.head.clone())
        {
            restored.commits_taken_off = repo.count_commits(head, &[earlier])?;
        }
        let Some(operation) = self.operation else { return Ok(restored) };
        let kind = if wanted.kind == Kind::Restore { Kind::Undo } else { Kind::Restore };
        let record = Record::of(project, kind, session, now.snapshot.clone(), now.dirty.len())?;
        Record { undoes: Some(entry.number), ..record }.save(project, operation, &[], self.turn)?;
        let moved = match (&checkout.branch, &wanted.snapshot.head) {
            (Some(branch), Some(head)) => {
                repo.move_branch(branch, now.snapshot.head.as_ref(), head, "git-pcc: undo")
            }
            (None, Some(head)) => repo.set_head(&checkout.path, None, head),
            (_, None) => Ok(()),
        };
        moved.and_then(|()| repo.restore(&checkout.path, Some(&now.snapshot), &wanted.snapshot)).map_err(|error| {
            error.hint(format!("what was there is saved; correct that, then try again, or go back with `git pcc undo {operation}`"))
        })?;
        let untracked = repo.untracked_files(&checkout.path)?;
        let exposed = now
            .ignored
            .iter()
            .filter(|ignored| untracked.iter().any(|path| path.starts_with(ignored)));
        restored.warnings.extend(exposed.map(|path| {
            format!("{} is no longer ignored, so the next snapshot will hold it", path.display())
        }));
        Ok(restored)
    }

    fn check_at_rest(&self, session: &Session) -> Result<()> {
        let (name, wanted, presence) =
            (&session.name, &self.entry.record, Presence::load(self.project));
        session.require_folder(self.project)?;
        let branch = wanted.branch.as_ref().map(|(branch, _)| branch);
        let (cause, hint) = if presence.run(session).is_some()
            || presence.activity(session) > Some(Activity::Idle)
        {
            (
                format!("{name} has an agent or a run at work"),
                format!("wait for it, or end it with `git pcc stop {name}`"),
            )
        } else if let Some(lock) =
            Some(session.checkout.git_dir.join("index.lock")).filter(|lock| lock.exists())
        {
            (
                format!("another git is at work in {name}"),
                format!("try again; if none is, remove {}", lock.display()),
            )
        } else if let Some(operation) = session.checkout.operation() {
            (
                format!("a {operation} is under way in {name}"),
                "finish or abort that first".to_owned(),
            )
        } else if branch.is_some() && wanted.is_detached {
            (
                "that snapshot was taken in the middle of a rebase".to_owned(),
                format!(
                    "take files from it with `git restore --source={} PATH`",
                    self.entry.reference()
                ),
            )
        } else if branch != session.checkout.branch.as_ref() {
            let then = branch.map_or("a detached HEAD", String::as_str);
            (
                format!("that snapshot is of {then}, which {name} has left"),
                format!(
                    "switch back to it, or take files with `git restore --source={} PATH`",
                    self.entry.reference()
                ),
            )
        } else {
            return Ok(());
        };
        Err(Error::environment(cause).hint(hint))
    }
}
