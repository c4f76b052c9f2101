//! Checks what no command may do, by comparing the state before it with the state after it.
//! [`Invariant`](super::failure::Invariant) says what each rule means.

use std::collections::BTreeSet;

use super::commands::{CommandRun, ReportEntry};
use super::failure::{Failure, require};
use super::history::History;
use super::model::Fate;
use super::oracle::{REMOTE_MAIN, UPSTREAM};
use super::steps::{Command, MAIN, REVIEW, TEAMMATE, branch};

/// Parts of the messages with which `undo` refuses to drop later work.
const REFUSALS_OF_UNDO: &[&str] =
    &["has other commits on top", "has been rewritten since", "which undoing operation"];

impl History {
    pub fn check_invariants(&self, run: &CommandRun) -> Result<(), Failure> {
        self.check_exit(run)?;
        self.check_foreign_worktree(run)?;
        self.check_refs(run)?;
        self.check_nothing_is_doubled()?;
        self.check_teammate_commits()?;
        match run.command {
            Command::Land { push, .. } => {
                self.check_upstream(run, push)?;
                self.check_landed_lines(run)?;
            }
            Command::Undo => self.check_undo_of_main(run)?,
            _ => {}
        }
        self.check_uncommitted_work(run)?;
        self.check_unlanded_work()
    }

    fn check_exit(&self, run: &CommandRun) -> Result<(), Failure> {
        let code = run.finished.code;
        let output = run.finished.all();
        if run.is_refused() {
            let is_documented = match run.command {
                Command::Undo => REFUSALS_OF_UNDO.iter().any(|refusal| output.contains(refusal)),
                Command::Land { push: true, .. } => {
                    self.oracle.have_diverged(run.before.main(), run.upstream())
                }
                _ => false,
            };
            require!(is_documented, CleanExit, "it refused for no documented reason: {output}");
            return Ok(());
        }
        require!(
            matches!(code, 0 | 1) && run.report.is_object(),
            CleanExit,
            "it exited {code}: {output}"
        );
        if let Command::Land { push: false, .. } | Command::Rebase { .. } = run.command {
            let has_failed = |entry: &ReportEntry| matches!(entry.outcome, "conflict" | "skipped");
            let expected = i32::from(run.entries(self, "sessions").iter().any(has_failed));
            require!(code == expected, CleanExit, "it exited {code} with this report: {output}");
        }
        Ok(())
    }

    fn check_foreign_worktree(&self, run: &CommandRun) -> Result<(), Failure> {
        let (list, is_named) = match run.command {
            Command::Land { name, .. } | Command::Rebase { name } => {
                ("sessions", name == Some(REVIEW))
            }
            Command::Cleanup => ("sessions_removed", false),
            Command::New { .. } | Command::Undo => return Ok(()),
        };
        let is_taken = run.entries(self, list).iter().any(|entry| entry.name == REVIEW);
        require!(is_named || !is_taken, ForeignWorktreeIsLeftAlone, "the command took {REVIEW}");
        Ok(())
    }

    /// Checks that only the refs that the command reports as moved have moved.
    fn check_refs(&self, run: &CommandRun) -> Result<(), Failure> {
        let reported = |list| run.entries(self, list).into_iter();
        let mut may_move = BTreeSet::new();
        match run.command {
            Command::New { name, .. } => may_move.extend([branch(name)]),
            Command::Land { push, .. } => {
                let idle = reported("rebased").filter(|entry| entry.name != REVIEW);
                may_move.extend(idle.map(|entry| branch(entry.name)));
                for entry in reported("sessions").filter(|entry| entry.outcome == "landed") {
                    may_move.remove(&branch(entry.name));
                }
                if push {
                    may_move.insert(UPSTREAM.to_owned());
                }
                if !run.is_refused() {
                    may_move.insert(branch(MAIN));
                    if push {
                        may_move.insert(REMOTE_MAIN.to_owned());
                    }
                }
            }
            Command::Rebase { name } => {
                let is_asked_for = |entry: &ReportEntry| {
                    name.map_or(entry.name != MAIN, |name| name == entry.name)
                };
                let rebased = reported("sessions").filter(|entry| entry.outcome == "rebased");
                may_move.extend(rebased.filter(is_asked_for).map(|entry| branch(entry.name)));
            }
            Command::Undo => {
                may_move.extend(reported("sessions").map(|entry| branch(entry.name)));
                if run.report["branches"][0]["branch"] == MAIN {
                    may_move.insert(branch(MAIN));
                }
            }
            Command::Cleanup => {
                may_move.extend(reported("sessions_removed").map(|entry| branch(entry.name)));
            }
        }

        for name in run.before.refs.keys().chain(self.now.refs.keys()) {
            let old = run.before.refs.get(name);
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

    fn check_upstream(&self, run: &CommandRun, push: bool) -> Result<(), Failure> {
        let old = run.before.main();
        let new = self.now.main();
        let had_diverged = self.oracle.have_diverged(old, run.upstream());
        require!(
            had_diverged || !self.oracle.have_diverged(new, run.upstream()),
            MainFollowsUpstream,
            "main has diverged from its upstream"
        );
        let has_landed =
            run.entries(self, "sessions").iter().any(|entry| entry.outcome == "landed");
        require!(
            !(had_diverged && has_landed) || run.warns(),
            UserIsWarned,
            "main has diverged from its upstream"
        );
        if push {
            let remote = self.now.remote_main();
            let is_untouched = remote == run.before.remote_main();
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
                let is_forward = self.oracle.is_ancestor(run.before.remote_main(), remote);
                require!(is_forward, MainFollowsUpstream, "the remote has lost commits");
            }
        }
        Ok(())
    }

    fn check_landed_lines(&self, run: &CommandRun) -> Result<(), Failure> {
        let main = self.now.main();
        require!(
            self.oracle.is_ancestor(run.before.main(), main),
            MainKeepsItsWork,
            "main was rewritten"
        );
        let old = self.oracle.marks(self.base_of_landing(run));
        let new = self.oracle.marks(main);

        if let Some(mark) = &run.rejected {
            require!(!new.has(mark), MainPassesItsCheck, "main has gained {mark}");
        }

        let mut landed = Vec::new();
        for ReportEntry { name, outcome, json } in run.entries(self, "sessions") {
            let on_branch = self.oracle.marks(run.before.tip(name).unwrap());
            if outcome == "landed" {
                landed.push((name, on_branch));
                let commit = json["commit"].as_str().unwrap_or_default();
                require!(
                    self.oracle.is_ancestor(commit, main),
                    LandedLinesAreOnMain,
                    "main lacks {name}'s {commit}"
                );
            }
            for mark in self.model.wanted(name).filter(|mark| on_branch.has(mark)) {
                let is_accurate = match outcome {
                    "landed" | "nothing_to_land" => self.oracle.is_merged(&self.now, mark),
                    _ => true,
                };
                require!(
                    is_accurate,
                    LandedLinesAreOnMain,
                    "{name} is reported as {outcome}, and main lacks {mark}"
                );
            }
        }
        for mark in new.beyond(old) {
            let is_brought = landed
                .iter()
                .any(|(name, on_branch)| on_branch.has(&mark) && self.model.may_bring(name, &mark));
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

    fn check_undo_of_main(&self, run: &CommandRun) -> Result<(), Failure> {
        let old = run.before.main();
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
            !was_pushed || run.warns(),
            UserIsWarned,
            "the landing that was undone is still on the remote"
        );
        Ok(())
    }

    fn check_uncommitted_work(&self, run: &CommandRun) -> Result<(), Failure> {
        for (&name, files) in &self.now.files {
            let tip = self.now.tip(name);
            require!(tip.is_some(), UnlandedWorkIsKept, "{name} has a folder and no branch");
            let missing = self.oracle.marks(tip.unwrap()).beyond(files);
            require!(
                missing.is_empty(),
                UncommittedWorkIsKept,
                "{name}'s files lack the committed {missing:?}"
            );

            let mut expected = self.oracle.uncommitted(&run.before, name);
            if run.editor == Some(name) {
                expected.extend(run.saved.iter().cloned());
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
