//! What a command must do, in the cases where plain git gives a sure answer. Without these checks, a program that
//! refused everything would pass.

use super::commands::Ran;
use super::failure::{Failure, require};
use super::history::History;
use super::model::Fate;
use super::oracle::clean_merge;
use super::steps::{Command, MAIN, Name, REVIEW};

impl History {
    pub fn check_liveness(&mut self, ran: &Ran) -> Result<(), Failure> {
        match ran.command {
            Command::New { name, .. } => {
                let is_made = ran.finished.code == 0 && self.now.files.contains_key(name);
                require!(is_made, CleanExit, "{name} was not made: {}", ran.finished.all());
                Ok(())
            }
            Command::Land { name, .. } => self.check_sessions_land(ran, name),
            Command::Rebase { name } => self.check_sessions_are_rebased(ran, name),
            Command::Undo => self.check_undo_restores(ran),
            Command::Cleanup => self.check_sessions_are_removed(ran),
        }
    }

    /// The sessions that a name or `--all` stands for.
    fn asked_for(&self, ran: &Ran, name: Option<Name>) -> Vec<Name> {
        match name {
            Some(name) => vec![name],
            None => ran
                .before
                .files
                .keys()
                .copied()
                .filter(|name| ![MAIN, REVIEW].contains(name))
                .collect(),
        }
    }

    /// The tree that the session must give on top of `onto`. There is a sure answer only for a session that has never
    /// landed, is not stacked, has new commits that are all its own, and merges cleanly.
    fn sure_tree(&self, ran: &Ran, name: Name, onto: &str) -> Option<String> {
        let session = self.model.sessions.get(name)?;
        let tip = ran.before.tip(name)?;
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

    /// Main, or its upstream where that has only gone further.
    fn newest_target<'a>(&self, ran: &'a Ran) -> &'a str {
        let is_behind = self.oracle.is_ancestor(ran.before.main(), ran.upstream());
        if is_behind { ran.upstream() } else { ran.before.main() }
    }

    fn check_sessions_land(&mut self, ran: &Ran, name: Option<Name>) -> Result<(), Failure> {
        let pushes = matches!(ran.command, Command::Land { push: true, .. });
        if pushes && self.oracle.have_diverged(ran.before.main(), ran.upstream()) {
            return Ok(());
        }
        let claims = ran.claims(self, "sessions");
        for name in self.asked_for(ran, name) {
            let held = self.oracle.marks(ran.before.tip(name).unwrap());
            let unmerged = self
                .model
                .wanted(name)
                .find(|mark| held.has(mark) && !self.oracle.is_merged(&self.now, mark));
            require!(
                unmerged.is_none() || claims.iter().any(|claim| claim.name == name),
                AllMeansEverySession,
                "the report leaves out {name}, which has {unmerged:?}"
            );
        }
        let mut onto = self.newest_target(ran);
        for claim in claims {
            let name = claim.name;
            let outcome = claim.outcome;
            let commit = if outcome == "landed" { claim.entry["commit"].as_str() } else { None };
            if let Some(tree) = self.sure_tree(ran, name, onto) {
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

    fn check_sessions_are_rebased(&mut self, ran: &Ran, name: Option<Name>) -> Result<(), Failure> {
        let onto = self.newest_target(ran);
        for name in self.asked_for(ran, name) {
            // `rebase` may decline a session whose merge commit it cannot replay.
            let has_declined = self.model.sessions[name].has_merged_by_hand
                && ran.before.tip(name) == self.now.tip(name);
            if has_declined || ran.editor == Some(name) || self.has_edited_slots(name) {
                continue;
            }
            if let Some(tree) = self.sure_tree(ran, name, onto) {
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

    fn check_undo_restores(&mut self, ran: &Ran) -> Result<(), Failure> {
        let Some(earlier) = self.model.undoable.take() else { return Ok(()) };
        // What an editor saves is later work, for which `undo` may refuse or pass over a session.
        if ran.editor.is_some() {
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

    fn check_sessions_are_removed(&mut self, ran: &Ran) -> Result<(), Failure> {
        for name in self.asked_for(ran, None) {
            let mut landings = self.model.landings.iter().filter(|landing| landing.session == name);
            let was_reverted = landings.clone().any(|landing| landing.is_reverted);
            let has_landed_whole = landings.next_back().is_some_and(|landing| {
                ran.before.tip(name) == Some(&landing.tip)
                    && self.oracle.is_ancestor(&landing.to, self.now.main())
            });
            // A landing whose lines the user has deleted again can be equal to one that was reverted.
            let has_deleted_line = self
                .model
                .lines
                .values()
                .any(|line| line.owner == name && line.fate == Fate::Deleted);
            let uncommitted = self.oracle.uncommitted(&ran.before, name);
            let is_clean =
                uncommitted.iter().all(|mark| self.model.lines[mark].fate == Fate::Ignored);
            if has_landed_whole
                && !was_reverted
                && !has_deleted_line
                && is_clean
                && ran.editor != Some(name)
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
