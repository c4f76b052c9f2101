//! Checks what a command must do, in the cases where plain git gives a sure answer. Without these
//! checks, a program that refused everything would pass.

use super::commands::CommandRun;
use super::failure::{Failure, require};
use super::history::History;
use super::model::Fate;
use super::oracle::clean_merge;
use super::steps::{Command, MAIN, Name, REVIEW};

impl History {
    pub fn check_liveness(&mut self, run: &CommandRun) -> Result<(), Failure> {
        match run.command {
            Command::New { name, .. } => {
                let is_made = run.finished.code == 0 && self.now.files.contains_key(name);
                require!(is_made, CleanExit, "{name} was not made: {}", run.finished.all());
                Ok(())
            }
            Command::Land { name, .. } => self.check_sessions_land(run, name),
            Command::Rebase { name } => self.check_sessions_are_rebased(run, name),
            Command::Undo => self.check_undo_restores(run),
            Command::Cleanup => self.check_sessions_are_removed(run),
        }
    }

    /// Returns the sessions that a name, or `--all` for `None`, selects.
    fn selected_sessions(&self, run: &CommandRun, name: Option<Name>) -> Vec<Name> {
        match name {
            Some(name) => vec![name],
            None => run
                .before
                .files
                .keys()
                .copied()
                .filter(|name| ![MAIN, REVIEW].contains(name))
                .collect(),
        }
    }

    /// Returns the tree that the session must give on top of `onto`. There is a sure answer only
    /// for a session that has never landed, is not stacked, has new commits that are all its own,
    /// and merges cleanly.
    fn expected_tree(&self, run: &CommandRun, name: Name, onto: &str) -> Option<String> {
        let session = self.model.sessions.get(name)?;
        let tip = run.before.tip(name)?;
        let commits = self.oracle.range(onto, tip);
        let are_its_own = commits.iter().all(|commit| {
            commit.parents.len() > 1 || commit.subject.starts_with(&format!("{name}: "))
        });
        let is_simple = !session.has_landed && session.parent.is_none() && are_its_own;
        if !is_simple || commits.is_empty() {
            return None;
        }
        clean_merge(&self.world, onto, tip)
    }

    /// Returns main, or its upstream if main can be fast-forwarded to that.
    fn newest_target<'a>(&self, run: &'a CommandRun) -> &'a str {
        let is_behind = self.oracle.is_ancestor(run.before.main(), run.upstream());
        if is_behind { run.upstream() } else { run.before.main() }
    }

    fn check_sessions_land(&mut self, run: &CommandRun, name: Option<Name>) -> Result<(), Failure> {
        let pushes = matches!(run.command, Command::Land { push: true, .. });
        if pushes && self.oracle.have_diverged(run.before.main(), run.upstream()) {
            return Ok(());
        }
        let entries = run.entries(self, "sessions");
        for name in self.selected_sessions(run, name) {
            let on_branch = self.oracle.marks(run.before.tip(name).unwrap());
            let unmerged = self
                .model
                .wanted(name)
                .find(|mark| on_branch.has(mark) && !self.oracle.is_merged(&self.now, mark));
            require!(
                unmerged.is_none() || entries.iter().any(|entry| entry.name == name),
                AllMeansEverySession,
                "the report leaves out {name}, which has {unmerged:?}"
            );
        }
        let mut onto = self.newest_target(run);
        for entry in entries {
            let name = entry.name;
            let outcome = entry.outcome;
            let commit = if outcome == "landed" { entry.json["commit"].as_str() } else { None };
            let on_branch = self.oracle.marks(run.before.tip(name).unwrap());
            let is_rejected = run.rejected.as_ref().is_some_and(|mark| on_branch.has(mark));
            if !is_rejected && let Some(tree) = self.expected_tree(run, name, onto) {
                self.count("sure answer: lands");
                require!(
                    commit.is_some(),
                    CleanSessionLands,
                    "{name} merges cleanly, and its outcome is {outcome}"
                );
                let is_equal = self.oracle.commits[commit.unwrap()].tree == tree;
                require!(
                    is_equal,
                    CleanSessionLands,
                    "{name} landed with another tree than git's merge gives"
                );
            }
            onto = commit.unwrap_or(onto);
        }
        Ok(())
    }

    fn check_sessions_are_rebased(
        &mut self,
        run: &CommandRun,
        name: Option<Name>,
    ) -> Result<(), Failure> {
        let onto = self.newest_target(run);
        for name in self.selected_sessions(run, name) {
            // `rebase` may decline a session whose merge commit it cannot replay.
            let has_declined = self.model.sessions[name].has_merged_by_hand
                && run.before.tip(name) == self.now.tip(name);
            if has_declined || run.editor == Some(name) || self.has_edited_slots(name) {
                continue;
            }
            if let Some(tree) = self.expected_tree(run, name, onto) {
                self.count("sure answer: is rebased");
                let tip = self.now.tip(name).unwrap();
                let is_on_top = self.oracle.is_ancestor(onto, tip);
                require!(
                    is_on_top,
                    CleanSessionIsRebased,
                    "{name} merges cleanly, and is still behind"
                );
                let is_equal = self.oracle.commits[tip].tree == tree;
                require!(
                    is_equal,
                    CleanSessionIsRebased,
                    "{name} has another tree than git's merge gives"
                );
            }
        }
        Ok(())
    }

    fn check_undo_restores(&mut self, run: &CommandRun) -> Result<(), Failure> {
        let Some(earlier) = self.model.undoable.take() else { return Ok(()) };
        // What an editor saves is later work, for which `undo` may refuse or pass over a session.
        if run.editor.is_some() {
            return Ok(());
        }
        self.count("sure answer: is undone");
        for name in self.model.checkouts() {
            // Where `land` first caught up with the upstream, main may stay there.
            let has_stayed_at_base = name == MAIN
                && self.model.moves_of_main.last().is_some_and(|moved| {
                    moved.from == earlier.main() && moved.base == self.now.main()
                });
            let is_back = self.now.tip(name) == earlier.tip(name) || has_stayed_at_base;
            require!(is_back, ImmediateUndoRestores, "the branch of {name} is not back");
            let has_folder = self.now.files.contains_key(name);
            require!(
                has_folder == earlier.files.contains_key(name),
                ImmediateUndoRestores,
                "the folder of {name} is not back"
            );
        }
        Ok(())
    }

    fn check_sessions_are_removed(&mut self, run: &CommandRun) -> Result<(), Failure> {
        for name in self.selected_sessions(run, None) {
            let mut landings = self.model.landings.iter().filter(|landing| landing.session == name);
            let was_reverted = landings.clone().any(|landing| landing.is_reverted);
            let has_fully_landed = landings.next_back().is_some_and(|landing| {
                run.before.tip(name) == Some(&landing.tip)
                    && self.oracle.is_ancestor(&landing.to, self.now.main())
            });
            // A landing whose lines the user has deleted again can be equal to one that was reverted.
            let has_deleted_line = self
                .model
                .lines
                .values()
                .any(|line| line.owner == name && line.fate == Fate::Deleted);
            let uncommitted = self.oracle.uncommitted(&run.before, name);
            let is_clean =
                uncommitted.iter().all(|mark| self.model.lines[mark].fate == Fate::Ignored);
            if has_fully_landed
                && !was_reverted
                && !has_deleted_line
                && is_clean
                && run.editor != Some(name)
            {
                self.count("sure answer: is cleaned up");
                require!(
                    !self.now.files.contains_key(name),
                    LandedSessionIsCleanedUp,
                    "{name} is still there"
                );
            }
        }
        Ok(())
    }
}
