//! Tells the model what a command has done, once its claims have been found true.

use super::commands::{Claim, Ran};
use super::history::History;
use super::model::{Landing, MoveOfMain};
use super::steps::Command;

impl History {
    pub fn update_model(&mut self, ran: Ran) {
        let mut has_changed = false;
        for name in self.model.sessions.keys().copied().collect::<Vec<_>>() {
            if ran.before.tip(name) != self.now.tip(name) {
                self.model.note_rewrite(name);
                has_changed = true;
            }
        }
        match ran.command {
            Command::Land { .. } => has_changed = self.note_landings(&ran),
            Command::Undo => self.note_undo(&ran),
            _ => {}
        }
        let can_be_undone = !matches!(ran.command, Command::New { .. } | Command::Undo);
        self.model.undoable =
            (can_be_undone && has_changed && ran.editor.is_none()).then_some(ran.before);
    }

    /// Returns whether any session landed.
    fn note_landings(&mut self, ran: &Ran) -> bool {
        let base = self.base_of_landing(ran).to_owned();
        let mut from = base.clone();
        for Claim { name, outcome, entry } in ran.claims(self, "sessions") {
            if outcome != "landed" {
                continue;
            }
            let earlier = self.model.landings.iter().rfind(|landing| landing.session == name);
            match earlier.map(|landing| landing.is_reverted) {
                Some(true) => self.count("outcome of land: landed again after a revert"),
                Some(false) => self.count("outcome of land: landed again"),
                None => {}
            }
            let to = entry["commit"].as_str().unwrap().to_owned();
            let session = self.model.session(name);
            session.has_landed = true;
            if session.parent.is_some() {
                self.count("outcome of land: landed from a stack");
            }
            self.model.landings.push(Landing {
                session: name,
                tip: ran.before.tip(name).unwrap().to_owned(),
                from: std::mem::replace(&mut from, to.clone()),
                to,
                is_still_its_work: true,
                is_reverted: false,
            });
        }
        if base != ran.before.main() {
            self.count("outcome of land: main caught up with its upstream");
        }
        let has_landed = from != base;
        let from = ran.before.main().to_owned();
        let to = self.now.main().to_owned();
        self.model.moves_of_main.push(MoveOfMain { from, base, to });
        has_landed
    }

    /// A session into which the user merged the undone landing keeps its lines, as it would with plain git.
    fn note_undo(&mut self, ran: &Ran) {
        let undone =
            self.oracle.marks(ran.before.main()).beyond(self.oracle.marks(self.now.main()));
        for session in self.model.sessions.values_mut() {
            if session.has_merged_by_hand {
                session.adopted.extend(undone.iter().cloned());
            }
        }
    }
}
