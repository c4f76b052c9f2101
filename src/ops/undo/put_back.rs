//! Puts a session that exists back to an earlier snapshot, after saving it as it is.

use super::{Restored, Undoing};
use crate::error::{Error, Result};
use crate::git::Snapshot;
use crate::ops::journal::{Kind, Record};
use crate::ops::presence::Presence;
use crate::ops::roster::Session;

impl Undoing<'_> {
    pub(super) fn put_back(&self, session: &Session) -> Result<Restored> {
        let Self { project, entry, .. } = *self;
        let (wanted, checkout, repo) = (&entry.record, &session.checkout, session.repo(project));
        self.check_at_rest(session)?;
        let now = repo.snapshot(checkout, None)?;
        self.check_nothing_in_the_way(session, &now.snapshot)?;
        let mut restored =
            self.restored(session.name.clone(), checkout.branch.clone(), &checkout.path, false);
        if let Some((head, earlier)) = now.snapshot.head.as_ref().zip(wanted.snapshot.head.clone())
        {
            restored.commits_taken_off = repo.count_commits(head, &[earlier])?;
        }
        let Some(operation) = self.operation else { return Ok(restored) };
        let kind = if wanted.kind == Kind::Restore { Kind::Undo } else { Kind::Restore };
        let record = Record::of(project, kind, session, now.snapshot.clone(), now.dirty.len())?;
        self.replace(session, operation, Record { undoes: Some(entry.number), ..record }, || {
            super::go_back(&repo, checkout, (&now.snapshot, now.snapshot.head.as_ref()), wanted)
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

    /// Whether it has other commits or other uncommitted work than the operation left it with.
    pub(super) fn has_gone_on(&self, session: &Session) -> Result<bool> {
        let (record, repo) = (&self.entry.record, session.repo(self.project));
        session.require_folder(self.project)?;
        let now = repo.snapshot(&session.checkout, None)?.snapshot;
        let uncommitted = |it: &Snapshot| {
            let changes =
                it.head.as_ref().map_or(Ok(Vec::new()), |head| repo.changes(head, &it.files))?;
            Result::Ok(Vec::from_iter(changes.into_iter().map(|it| (it.path, it.new_id))))
        };
        Ok(now.head != record.new_head || uncommitted(&now)? != uncommitted(&record.snapshot)?)
    }

    pub(super) fn check_nothing_in_the_way(&self, session: &Session, now: &Snapshot) -> Result<()> {
        let root = &session.checkout.path;
        session.repo(self.project).in_the_way(root, now, &self.entry.record.snapshot)?.map_or(
            Ok(()),
            |path| {
                Err(Error::environment(format!(
                    "{} is ignored now, and would be overwritten",
                    root.join(path).display()
                ))
                .hint("move it away, and try again"))
            },
        )
    }

    pub(super) fn check_nobody_works(&self, session: &Session) -> Result<()> {
        let (name, presence) = (&session.name, Presence::load(self.project));
        if presence.is_mid_turn(session) {
            return Err(Error::environment(format!("{name} has an agent or a run at work"))
                .hint(format!("wait for it, or end it with `git pcc stop {name}`")));
        }
        session.require_a_free_index()
    }

    pub(super) fn check_branch(&self, session: &Session) -> Result<()> {
        let branch = self.entry.record.branch.as_ref().map(|(branch, _)| branch);
        if branch == session.checkout.branch.as_ref() {
            return Ok(());
        }
        let then = branch.map_or("a detached HEAD", String::as_str);
        Err(Error::environment(format!(
            "that snapshot is of {then}, which {} has left",
            session.name
        ))
        .hint(format!(
            "switch back to it, or take files with `git restore --source={} PATH`",
            self.entry.reference()
        )))
    }

    fn check_at_rest(&self, session: &Session) -> Result<()> {
        session.require_folder(self.project)?;
        self.check_nobody_works(session)?;
        if let Some(operation) = session.checkout.operation() {
            return Err(Error::environment(format!(
                "a {operation} is under way in {}",
                session.name
            ))
            .hint("finish or abort that first"));
        }
        if self.entry.record.branch.is_some() && self.entry.record.is_detached {
            return Err(Error::environment("that snapshot was taken in the middle of a rebase")
                .hint(format!(
                    "take files from it with `git restore --source={} PATH`",
                    self.entry.reference()
                )));
        }
        self.check_branch(session)
    }
}
