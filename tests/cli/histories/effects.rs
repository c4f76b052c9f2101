//! Updates the model with what a command has done, once its report has passed the checks.

use super::commands::{CommandRun, ReportEntry};
use super::history::History;
use super::model::{Landing, MoveOfMain};
use super::steps::Command;

impl History {
    pub fn update_model(&mut self, run: CommandRun) {
        let mut has_changed = false;
        for name in self.model.sessions.keys().copied().collect::<Vec<_>>() {
            if run.before.tip(name) != self.now.tip(name) {
                self.model.note_rewrite(name);
                has_changed = true;
            }
        }
        match run.command {
            Command::Land { .. } => has_changed = self.note_landings(&run),
            Command::Undo => self.note_undo(&run),
            _ => {}
        }
        let can_be_undone = !matches!(run.command, Command::New { .. } | Command::Undo);
        let must_be_undoable = can_be_undone && has_changed && run.editor.is_none();
        self.model.undoable = if must_be_undoable { Some(run.before) } else { None };
    }

    /// Records the landings of a `land` command, and returns whether there were any.
    fn note_landings(&mut self, run: &CommandRun) -> bool {
        let base = self.base_of_landing(run).to_owned();
        let mut from = base.clone();
        for ReportEntry { name, outcome, json } in run.entries(self, "sessions") {
            if outcome != "landed" {
                continue;
            }
            let earlier = self.model.landings.iter().rfind(|landing| landing.session == name);
            match earlier.map(|landing| landing.is_reverted) {
                Some(true) => self.count("outcome of land: landed again after a revert"),
                Some(false) => self.count("outcome of land: landed again"),
                None => {}
            }
            let to = json["commit"].as_str().unwrap().to_owned();
            let session = self.model.session(name);
            session.has_landed = true;
            if session.parent.is_some() {
                self.count("outcome of land: landed from a stack");
            }
            self.model.landings.push(Landing {
                session: name,
                tip: run.before.tip(name).unwrap().to_owned(),
                from: std::mem::replace(&mut from, to.clone()),
                to,
                is_still_its_work: true,
                is_reverted: false,
            });
        }
        if base != run.before.main() {
            self.count("outcome of land: main caught up with its upstream");
        }
        let has_landed = from != base;
        let from = run.before.main().to_owned();
        let to = self.now.main().to_owned();
        self.model.moves_of_main.push(MoveOfMain { from, base, to });
        has_landed
    }

    /// Records an `undo`. A session into which the user merged the undone landing keeps its lines,
    /// as it would with plain git.
    fn note_undo(&mut self, run: &CommandRun) {
        let undone =
            self.oracle.marks(run.before.main()).beyond(self.oracle.marks(self.now.main()));
        for session in self.model.sessions.values_mut() {
            if session.has_merged_by_hand {
                session.adopted.extend(undone.iter().cloned());
            }
        }
    }
}
