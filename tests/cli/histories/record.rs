//! Notes what a command reported, for the tally and for the script that a failure prints.

use super::commands::{CommandRun, ReportEntry, arguments};
use super::history::History;
use super::steps::Command;

impl History {
    /// Counts the command and its outcomes, and adds the outcomes to the script as comments.
    pub fn record(&mut self, run: &CommandRun) {
        let arguments = arguments(run.command);
        let verb = &arguments[0];
        self.count(format!("command: {verb}"));
        for option in arguments.iter().filter(|argument| argument.starts_with("--")) {
            self.count(format!("command: {verb} {option}"));
        }
        if !run.saved.is_empty() {
            self.count(format!("command: {verb} while an editor saves"));
        }

        let lists: &[(&str, &str)] = match run.command {
            Command::New { .. } => &[],
            Command::Land { .. } => &[("sessions", ""), ("rebased", "idle session ")],
            Command::Rebase { .. } => &[("sessions", "")],
            Command::Undo => &[("sessions", "session restored")],
            Command::Cleanup => &[("sessions_removed", "removed"), ("sessions_kept", "kept")],
        };
        for (list, label) in lists {
            for ReportEntry { name, outcome, json } in run.entries(self, list) {
                self.count(format!("outcome of {verb}: {label}{outcome}"));
                let reason = json["reason"].as_str().unwrap_or_default().replace('\n', " ");
                self.script
                    .push(format!("#   {name}: {label}{outcome} {reason}").trim_end().to_owned());
            }
        }
        let entries = run.entries(self, "sessions");
        if entries.iter().filter(|entry| entry.outcome == "landed").count() > 1 {
            self.count("outcome of land: several landed");
        }
        if run.is_refused() {
            self.count(format!("outcome of {verb}: refused"));
        } else if matches!(run.command, Command::Undo) {
            let outcome = if run.finished.code == 0 { "undone" } else { "nothing undone" };
            self.count(format!("outcome of undo: {outcome}"));
        }
        if run.before.remote_main() != self.now.remote_main() {
            self.count(format!("outcome of {verb}: pushed"));
        }
        if run.finished.code != 0 {
            self.script.push(format!("#   exit {}", run.finished.code));
        }
        // Most landings here are without a check, so that warning says nothing.
        let messages = run.finished.stderr.lines().filter(|line| !line.contains("land.check"));
        self.script.extend(messages.map(|line| format!("#   {line}")));
    }
}
