//! Notes what a command reported, for the tally and for the script that a failure prints.

use super::commands::{Claim, Ran, arguments};
use super::history::History;
use super::steps::Command;

impl History {
    /// Counts the command and its outcomes, and adds the outcomes to the script as comments.
    pub fn record(&mut self, ran: &Ran) {
        let arguments = arguments(ran.command);
        let verb = &arguments[0];
        self.count(format!("command: {verb}"));
        for option in arguments.iter().filter(|argument| argument.starts_with("--")) {
            self.count(format!("command: {verb} {option}"));
        }
        if !ran.saved.is_empty() {
            self.count(format!("command: {verb} while an editor saves"));
        }

        let lists: &[(&str, &str)] = match ran.command {
            Command::New { .. } => &[],
            Command::Land { .. } => &[("sessions", ""), ("rebased", "idle session ")],
            Command::Rebase { .. } => &[("sessions", "")],
            Command::Undo => &[("sessions", "session restored")],
            Command::Cleanup => &[("sessions_removed", "removed"), ("sessions_kept", "kept")],
        };
        for (list, label) in lists {
            for Claim { name, outcome, entry } in ran.claims(self, list) {
                self.count(format!("outcome of {verb}: {label}{outcome}"));
                let reason = entry["reason"].as_str().unwrap_or_default().replace('\n', " ");
                self.script
                    .push(format!("#   {name}: {label}{outcome} {reason}").trim_end().to_owned());
            }
        }
        if ran.is_refused() {
            self.count(format!("outcome of {verb}: refused"));
        } else if matches!(ran.command, Command::Undo) {
            let outcome = if ran.finished.code == 0 { "undone" } else { "nothing undone" };
            self.count(format!("outcome of undo: {outcome}"));
        }
        if ran.before.remote_main() != self.now.remote_main() {
            self.count(format!("outcome of {verb}: pushed"));
        }
        if ran.finished.code != 0 {
            self.script.push(format!("#   exit {}", ran.finished.code));
        }
        // Every landing here is without a check, so that warning says nothing.
        let messages = ran.finished.stderr.lines().filter(|line| !line.contains("land.check"));
        self.script.extend(messages.map(|line| format!("#   {line}")));
    }
}
