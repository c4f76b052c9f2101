//! What no command may do, judged by comparing the state before it with the state after it.
//! `Invariant` in `failure.rs` says what each one means.

use std::collections::BTreeSet;

use super::commands::{Claim, Ran};
use super::failure::{Failure, require};
use super::history::History;
use super::model::Fate;
use super::oracle::{REMOTE_MAIN, UPSTREAM};
use super::steps::{Command, MAIN, REVIEW, TEAMMATE, branch};

/// Parts of the messages with which `undo` refuses to drop later work.
const REFUSALS_OF_UNDO: &[&str] =
    &["has other commits on top", "has been rewritten since", "which undoing operation"];

impl History {
    pub fn check_invariants(&self, ran: &Ran) -> Result<(), Failure> {
        self.check_exit(ran)?;
        self.check_foreign_worktree(ran)?;
        self.check_refs(ran)?;
        self.check_nothing_is_doubled()?;
        self.check_teammate_commits()?;
        match ran.command {
            Command::Land { push, .. } => {
                self.check_upstream(ran, push)?;
                self.check_landed_lines(ran)?;
            }
            Command::Undo => self.check_undo_of_main(ran)?,
            _ => {}
        }
        self.check_uncommitted_work(ran)?;
        self.check_unlanded_work()
    }

    fn check_exit(&self, ran: &Ran) -> Result<(), Failure> {
        let code = ran.finished.code;
        let said = ran.finished.all();
        if ran.is_refused() {
            let is_documented = match ran.command {
                Command::Undo => REFUSALS_OF_UNDO.iter().any(|refusal| said.contains(refusal)),
                Command::Land { push: true, .. } => {
                    self.oracle.have_diverged(ran.before.main(), ran.upstream())
                }
                _ => false,
            };
            require!(is_documented, CleanExit, "it refused for no documented reason: {said}");
            return Ok(());
        }
        require!(
            matches!(code, 0 | 1) && ran.report.is_object(),
            CleanExit,
            "it exited {code}: {said}"
        );
        if let Command::Land { push: false, .. } | Command::Rebase { .. } = ran.command {
            let is_set_aside = |claim: &Claim| matches!(claim.outcome, "conflict" | "skipped");
            let expected = i32::from(ran.claims(self, "sessions").iter().any(is_set_aside));
            require!(code == expected, CleanExit, "it exited {code} with this report: {said}");
        }
        Ok(())
    }

    fn check_foreign_worktree(&self, ran: &Ran) -> Result<(), Failure> {
        let (list, is_named) = match ran.command {
            Command::Land { name, .. } | Command::Rebase { name } => {
                ("sessions", name == Some(REVIEW))
            }
            Command::Cleanup => ("sessions_removed", false),
            Command::New { .. } | Command::Undo => return Ok(()),
        };
        let is_taken = ran.claims(self, list).iter().any(|claim| claim.name == REVIEW);
        require!(is_named || !is_taken, ForeignWorktreeIsLeftAlone, "the command took {REVIEW}");
        Ok(())
    }

    fn check_refs(&self, ran: &Ran) -> Result<(), Failure> {
        let reported = |list| ran.claims(self, list).into_iter();
        let mut may_move = BTreeSet::new();
        match ran.command {
            Command::New { name, .. } => may_move.extend([branch(name)]),
            Command::Land { push, .. } => {
                let idle = reported("rebased").filter(|claim| claim.name != REVIEW);
                may_move.extend(idle.map(|claim| branch(claim.name)));
                for claim in reported("sessions").filter(|claim| claim.outcome == "landed") {
                    may_move.remove(&branch(claim.name));
                }
                if push {
                    may_move.insert(UPSTREAM.to_owned());
                }
                if !ran.is_refused() {
                    may_move.insert(branch(MAIN));
                    may_move.extend(push.then(|| REMOTE_MAIN.to_owned()));
                }
            }
            Command::Rebase { name } => {
                let is_asked_for =
                    |claim: &Claim| name.map_or(claim.name != MAIN, |name| name == claim.name);
                let rebased = reported("sessions").filter(|claim| claim.outcome == "rebased");
                may_move.extend(rebased.filter(is_asked_for).map(|claim| branch(claim.name)));
            }
            Command::Undo => {
                may_move.extend(reported("sessions").map(|claim| branch(claim.name)));
                if ran.report["branches"][0]["branch"] == MAIN {
                    may_move.insert(branch(MAIN));
                }
            }
            Command::Cleanup => {
                may_move.extend(reported("sessions_removed").map(|claim| branch(claim.name)));
            }
        }
        for name in ran.before.refs.keys().chain(self.now.refs.keys()) {
            let old = ran.before.refs.get(name);
            let new = self.now.refs.get(name);
            require!(
                old == new || may_move.contains(name),
                NoOtherRefMoves,
                "{name} went from {old:?} to {new:?}"
            );
        }
        Ok(())
    }

    fn check_nothing_is_doubled(&self) -> Result<(), Failure> {
        for name in self.model.checkouts() {
            let on_branch = self.now.tip(name).map(|tip| self.oracle.marks(tip));
            for marks in on_branch.into_iter().chain(self.now.files.get(name)) {
                let doubled = marks.doubled();
                require!(
                    doubled.is_none(),
                    NoLineIsDoubled,
                    "{name} has {doubled:?} more than once"
                );
            }
        }
        Ok(())
    }

    fn check_teammate_commits(&self) -> Result<(), Failure> {
        for (name, tip) in &self.now.refs {
            let history = self.oracle.history(tip);
            for (mark, original) in &self.model.teammate_commits {
                require!(
                    self.oracle.marks(tip).has(mark) == history.contains(original.as_str()),
                    TeammateCommitsStayTheirs,
                    "{name} has either {mark} or the teammate's commit of it, without the other"
                );
            }
            for id in history {
                let commit = &self.oracle.commits[id];
                let is_original =
                    self.model.teammate_commits.values().any(|original| original == id);
                require!(
                    is_original || !commit.author.starts_with(TEAMMATE),
                    TeammateCommitsStayTheirs,
                    "{name} has a copy of {:?}",
                    commit.subject
                );
            }
        }
        Ok(())
    }

    fn check_upstream(&self, ran: &Ran, push: bool) -> Result<(), Failure> {
        let old = ran.before.main();
        let new = self.now.main();
        let had_diverged = self.oracle.have_diverged(old, ran.upstream());
        require!(
            had_diverged || !self.oracle.have_diverged(new, ran.upstream()),
            MainFollowsUpstream,
            "main has diverged from its upstream"
        );
        let has_landed = ran.claims(self, "sessions").iter().any(|claim| claim.outcome == "landed");
        require!(
            !(had_diverged && has_landed) || ran.warns(),
            UserIsWarned,
            "main has diverged from its upstream"
        );
        if push {
            let remote = self.now.remote_main();
            let is_untouched = remote == ran.before.remote_main();
            if had_diverged {
                require!(
                    old == new && is_untouched,
                    MainFollowsUpstream,
                    "--push went on, though main had diverged"
                );
            } else {
                require!(
                    remote == new || is_untouched && !has_landed,
                    MainFollowsUpstream,
                    "the remote is not at main"
                );
                let is_forward = self.oracle.is_ancestor(ran.before.remote_main(), remote);
                require!(is_forward, MainFollowsUpstream, "the remote has lost commits");
            }
        }
        Ok(())
    }

    fn check_landed_lines(&self, ran: &Ran) -> Result<(), Failure> {
        let main = self.now.main();
        require!(
            self.oracle.is_ancestor(ran.before.main(), main),
            MainKeepsItsWork,
            "main was rewritten"
        );
        let old = self.oracle.marks(self.base_of_landing(ran));
        let new = self.oracle.marks(main);

        let mut landed = Vec::new();
        for Claim { name, outcome, entry } in ran.claims(self, "sessions") {
            let held = self.oracle.marks(ran.before.tip(name).unwrap());
            if outcome == "landed" {
                landed.push((name, held));
                let commit = entry["commit"].as_str().unwrap_or_default();
                require!(
                    self.oracle.is_ancestor(commit, main),
                    LandedLinesAreOnMain,
                    "main lacks {name}'s {commit}"
                );
            }
            for mark in self.model.wanted(name).filter(|mark| held.has(mark)) {
                let is_true = match outcome {
                    "landed" | "nothing_to_land" => self.oracle.is_merged(&self.now, mark),
                    _ => true,
                };
                require!(
                    is_true,
                    LandedLinesAreOnMain,
                    "{name} is reported as {outcome}, and main lacks {mark}"
                );
            }
        }
        for mark in new.beyond(old) {
            let is_brought = landed
                .iter()
                .any(|(name, held)| held.has(&mark) && self.model.may_bring(name, &mark));
            require!(is_brought, NothingElseLands, "main has gained {mark}");
        }
        for mark in old.beyond(new) {
            require!(
                self.model.lines[&mark].fate != Fate::Wanted,
                MainKeepsItsWork,
                "main has lost {mark}"
            );
        }
        Ok(())
    }

    fn check_undo_of_main(&self, ran: &Ran) -> Result<(), Failure> {
        let old = ran.before.main();
        let new = self.now.main();
        let mut moves = self.model.moves_of_main.iter();
        let is_a_landing =
            moves.any(|moved| moved.to == old && (moved.from == new || moved.base == new));
        require!(
            old == new || is_a_landing,
            UndoTakesBackOnlyALanding,
            "main went from {old} to {new}"
        );
        let was_pushed = old != new && self.oracle.is_ancestor(old, self.now.upstream());
        require!(
            !was_pushed || ran.warns(),
            UserIsWarned,
            "the landing that was undone is still on the remote"
        );
        Ok(())
    }

    fn check_uncommitted_work(&self, ran: &Ran) -> Result<(), Failure> {
        for (&name, files) in &self.now.files {
            let tip = self.now.tip(name);
            require!(tip.is_some(), UnlandedWorkIsKept, "{name} has a folder and no branch");
            let missing = self.oracle.marks(tip.unwrap()).beyond(files);
            require!(
                missing.is_empty(),
                UncommittedWorkIsKept,
                "{name}'s files lack the committed {missing:?}"
            );

            let mut expected = self.oracle.uncommitted(&ran.before, name);
            if ran.editor == Some(name) {
                expected.extend(ran.saved.iter().cloned());
            }
            // These were not there before if the session has just been brought back.
            let ignored = self
                .model
                .lines
                .iter()
                .filter(|(_, line)| line.owner == name && line.fate == Fate::Ignored);
            expected.extend(ignored.map(|(mark, _)| mark.clone()));
            let found = self.oracle.uncommitted(&self.now, name);
            let lost = expected.difference(&found).next();
            require!(
                lost.is_none(),
                UncommittedWorkIsKept,
                "{name} has lost the uncommitted {lost:?}"
            );
            let is_doubtful_save = |mark: &str| {
                mark.contains("-saved-") && self.model.lines[mark].fate == Fate::Undecided
            };
            let extra = found.difference(&expected).find(|mark| !is_doubtful_save(mark));
            require!(
                extra.is_none(),
                UncommittedWorkIsKept,
                "{name} has gained the uncommitted {extra:?}"
            );
        }
        Ok(())
    }

    fn check_unlanded_work(&self) -> Result<(), Failure> {
        for name in self.model.checkouts() {
            for mark in self.model.wanted(name) {
                let is_in_files = self.now.files.get(name).is_some_and(|files| files.has(mark));
                let is_on_branch =
                    self.now.tip(name).is_some_and(|tip| self.oracle.marks(tip).has(mark));
                require!(
                    is_in_files || is_on_branch || self.oracle.is_merged(&self.now, mark),
                    UnlandedWorkIsKept,
                    "{mark} is neither in {name} nor on main"
                );
            }
        }
        Ok(())
    }
}
