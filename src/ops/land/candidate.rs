//! Makes the commit that a target would have with one more session's work. It writes objects, and nothing else.

use std::fs;

use super::{Item, Method, Outcome, Queue};
use crate::error::{Context, Error, Result};
use crate::git::{Branches, Repo, short_name};
use crate::model::{Oid, RunReport, units};
use crate::ops::journal::Move;
use crate::ops::merges::Survey;
use crate::ops::merges::replay::How;
use crate::ops::rebase::merger::Resolutions;
use crate::ops::rebase::replayer::{self, OwnWork, Replayer};
use crate::ops::roster::{Roster, Session};
use crate::ops::{review, runs, secrets, standing};

const MAX_MESSAGES: usize = 200;

pub struct Candidate {
    pub session: Session,
    pub(super) tip: Oid,
    pub(super) how: How,
    pub moves: Move,
    /// Oldest first.
    pub runs: Vec<RunReport>,
    /// The conflicts that were resolved automatically on the way to the new commit.
    pub resolutions: Resolutions,
}

/// A session's work, and what it goes on top of.
struct Work<'a> {
    session: &'a Session,
    tip: &'a Oid,
    onto: &'a Oid,
    own: OwnWork,
}

impl Queue<'_> {
    /// `None` after noting in the item why there is none.
    pub(super) fn make(&self, item: &mut Item) -> Result<Option<Candidate>> {
        let (project, roster) = (self.project, Roster::load(self.project)?);
        let session = roster.find(project, Some(item.name.as_str()))?;
        if let Some(winner) = self.winner_over(session) {
            Self::supersede(item, winner);
            return Ok(None);
        }
        self.check_at_rest(session)?;
        let (survey, runs) = (
            Survey::take(project, std::slice::from_ref(session), None)?,
            runs::of_session(project, session)?,
        );
        let tip = survey.lines[0].tip.as_ref().ok_or_else(|| {
            Error::environment("it has no commit").hint("commit its work with `git commit`")
        })?;
        let branch = self.target(&roster, &survey.branches, session)?;
        let simulated = self
            .landed
            .iter()
            .rfind(|it| self.request.dry_run && it.moves.branch == branch)
            .map(|it| &it.moves.to);
        let onto = simulated.or(survey.branches.local_tip(&branch)).ok_or_else(|| {
            Error::environment(format!("there is no local branch {branch}"))
                .hint("make it, or name another with --onto")
        })?;
        item.target = Some(branch.clone());
        if self.request.onto.is_none() && survey.standings[0].is_merged()
            || project.repo.is_ancestor(tip, onto)?
        {
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        } else if project.repo.merge_base(tip, onto)?.is_none() {
            return Err(Error::environment(format!("it shares no history with {branch}"))
                .hint("merge it with git itself"));
        }
        self.check_finished(&survey.lines[0].past, runs.last())?;
        let earlier =
            self.landed.iter().filter(|it| it.moves.branch == branch).map(|it| it.tip.clone());
        let work =
            Work { session, tip, onto, own: OwnWork::of(project, tip, onto, earlier.collect())? };
        if self.request.onto.is_none() {
            work.own.check_footing(project, session, &branch)?;
        }
        let Some((how, commit, resolutions)) = self.combine(&work, &branch, runs.first(), item)?
        else {
            return Ok(None);
        };
        item.commits = project.repo.count_commits(&commit, std::slice::from_ref(onto))?;
        secrets::check_publishable(project, session, &commit, std::slice::from_ref(onto))?;
        if session.is_sandboxed() && !self.request.trust {
            review::refuse_unread(
                &session.name,
                &review::flag(&project.repo, &project.repo.changes(onto, &commit)?)?,
            )?;
        }
        let moves = Move { branch, from: onto.clone(), to: commit };
        super::check_checkout(project, &moves)?;
        Ok(Some(Candidate {
            session: session.clone(),
            tip: tip.clone(),
            how,
            moves,
            runs,
            resolutions,
        }))
    }

    /// A local branch, without `refs/heads/`.
    fn target(&self, roster: &Roster, branches: &Branches, session: &Session) -> Result<String> {
        let full = self
            .request
            .onto
            .clone()
            .map(|name| format!("refs/heads/{name}"))
            .or_else(|| standing::target(self.project, branches, session));
        let full = full
            .ok_or_else(|| Error::environment("it has no target").hint("name one with --onto"))?;
        let local = if full.starts_with("refs/heads/") {
            Some(full.clone())
        } else {
            branches.counterpart(&full)
        };
        let branch = short_name(local.as_ref().unwrap_or(&full));
        if session.checkout.branch.as_deref() == Some(branch) {
            return Err(Error::environment(format!("it is on {branch} itself"))
                .hint("name another session"));
        }
        let below = roster
            .sessions
            .iter()
            .find(|it| it.own_branch() == Some(branch))
            .filter(|_| self.request.onto.is_none());
        let Some(below) = below else { return Ok(branch.to_owned()) };
        let landed = self
            .landed
            .iter()
            .find(|it| it.session.name == below.name)
            .map(|it| it.moves.branch.clone());
        landed.ok_or_else(|| {
            Error::environment(format!("it builds on {}, which has not landed", below.name))
                .hint("land that first, or land both in one with --onto BRANCH")
        })
    }

    fn combine(
        &self,
        work: &Work,
        branch: &str,
        first_run: Option<&RunReport>,
        item: &mut Item,
    ) -> Result<Option<(How, Oid, Resolutions)>> {
        let (Work { session, tip, onto, own }, method) = (work, self.request.method);
        let repo = if self.request.dry_run {
            self.project.repo.unsigning()
        } else {
            self.project.repo.clone()
        };
        // A sandbox has no key, so its commits are made again to be signed.
        let needs_signing = self.project.repo.signs_commits() && session.is_sandboxed();
        if method == Method::Rebase
            && !needs_signing
            && own.begins_after.is_none()
            && repo.is_ancestor(onto, tip)?
        {
            return Ok(Some((How::FastForward, (*tip).clone(), Resolutions::default())));
        }
        let mut replayer = Replayer::new(self.project, session);
        let (tree, picked) = match method {
            Method::Rebase => replayer
                .pick_all(own, onto)
                .map_err(|error| error.hint("land it with --merge or --squash"))?,
            Method::Squash | Method::Merge => (replayer.merge_whole(own, tip, onto)?, Vec::new()),
        };
        let resolutions = replayer.merger.resolutions;
        item.resolved = resolutions.paths();
        item.conflicts = replayer.merger.conflicts;
        let Some(tree) = tree else {
            let paths = Vec::from_iter(std::collections::BTreeSet::from_iter(
                item.conflicts.iter().map(|it| it.path.clone()),
            ));
            item.end(
                Outcome::Conflict,
                Some(format!("it conflicts with {branch} in {}", units::some_of(&paths))),
            );
            return Ok(None);
        };
        if picked.is_empty() && tree == repo.tree_of(onto)? {
            item.end(Outcome::NothingToLand, None);
            return Ok(None);
        }
        let name = session.checkout.branch.as_deref().unwrap_or(tip.as_str());
        let (how, commit) = match method {
            Method::Rebase => {
                self.ask_hook("pre-rebase", &[branch.as_ref(), name.as_ref()])?;
                (
                    How::Rebase,
                    replayer::copy_all(&repo, &picked, onto)?
                        .pop()
                        .map_or((*onto).clone(), |(_, copy)| copy),
                )
            }
            Method::Squash => (
                How::Squash,
                repo.commit_as_the_user(
                    &tree,
                    &[onto],
                    &self.vet(squash_message(&repo, work, first_run)?)?,
                )?,
            ),
            Method::Merge => {
                self.ask_hook("pre-merge-commit", &[])?;
                let message = self.vet(format!("Merge branch '{name}' into {branch}\n"))?;
                (How::MergeCommit, repo.commit_as_the_user(&tree, &[onto, tip], &message)?)
            }
        };
        Ok(Some((how, commit, resolutions)))
    }

    fn ask_hook(&self, name: &str, args: &[&std::ffi::OsStr]) -> Result<()> {
        if self.request.dry_run || self.request.skips_hooks {
            return Ok(());
        }
        self.project
            .repo
            .run_home_hook(name, args)
            .map_err(|error| error.hint("mend that, or pass over hooks with --no-verify"))
    }

    /// The message as the user's commit-msg hook leaves it.
    fn vet(&self, message: String) -> Result<String> {
        let file = tempfile::NamedTempFile::new().in_tmpdir()?;
        fs::write(&file, message).on_path("write", file.path())?;
        self.ask_hook("commit-msg", &[file.path().as_os_str()])?;
        fs::read(&file)
            .on_path("read", file.path())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn squash_message(repo: &Repo, work: &Work, first_run: Option<&RunReport>) -> Result<String> {
    let known = Vec::from_iter([work.onto].into_iter().chain(&work.own.begins_after).cloned());
    let (title, messages) = runs::summarise(
        repo.messages(work.tip, &known, &[], MAX_MESSAGES)?,
        first_run,
        &work.session.name,
    );
    Ok(match &messages[..] {
        [only] => format!("{only}\n"),
        all => {
            all.iter().fold(format!("{title}\n"), |text, message| format!("{text}\n* {message}\n"))
        }
    })
}
