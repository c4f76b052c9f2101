//! Runs git-pcc's commands, reads from their reports what they did, and has that checked.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::editor;
use super::failure::Failure;
use super::history::History;
use super::model::{Fate, Line, Session};
use super::oracle::{Mark, Snapshot};
use super::steps::{Command, Method, Name, branch, folder};
use crate::support::Finished;
use crate::support::needs::provider;

/// A command that has run. The state after it is in [`History::now`].
pub struct CommandRun {
    pub command: Command,
    pub before: Snapshot,
    pub finished: Finished,
    /// The command's JSON report, or null if it printed none.
    pub report: Value,
    /// The checkout in which an editor was saving a file meanwhile.
    pub editor: Option<Name>,
    /// The lines that the editor is known to have saved.
    pub saved: BTreeSet<Mark>,
    /// The line on which the landing's check fails, if it has a check.
    pub rejected: Option<Mark>,
}

/// What a report says of one session.
pub struct ReportEntry<'a> {
    pub name: Name,
    pub outcome: &'a str,
    pub json: &'a Value,
}

impl CommandRun {
    /// Returns the entries of one of the report's lists of sessions.
    pub fn entries(&self, history: &History, list: &str) -> Vec<ReportEntry<'_>> {
        let items = self.report[list].as_array().into_iter().flatten();
        let entries = items.map(|json| {
            let name = history.model.checkouts().find(|name| json["name"] == *name);
            let name = name.unwrap_or_else(|| panic!("the report has an unknown session: {json}"));
            ReportEntry { name, outcome: json["outcome"].as_str().unwrap_or_default(), json }
        });
        entries.collect()
    }

    pub fn warns(&self) -> bool {
        self.report["warnings"].as_array().is_some_and(|warnings| !warnings.is_empty())
    }

    pub fn is_refused(&self) -> bool {
        self.finished.code == 2
    }

    /// Returns the upstream commit that `land` must take into account: the one that was fetched
    /// before, or the one that `--push` fetches.
    pub fn upstream(&self) -> &str {
        match self.command {
            Command::Land { push: true, .. } => self.before.remote_main(),
            _ => self.before.upstream(),
        }
    }
}

impl History {
    /// Runs a command, checks it, and updates the model. A command for a removed session is
    /// skipped.
    pub fn run_command(
        &mut self,
        mut command: Command,
        editor: Option<Name>,
    ) -> Result<(), Failure> {
        match &mut command {
            Command::New { name, parent } => {
                self.model.sessions.insert(name, Session { parent: *parent, ..Session::default() });
            }
            Command::Land { name: Some(name), .. } | Command::Rebase { name: Some(name) }
                if !self.now.files.contains_key(name) =>
            {
                self.count("command: passed over, since its session has been removed");
                return Ok(());
            }
            Command::Land { push, .. } if *push && !self.has_push => {
                *push = false;
                self.count("command: LEFT OUT --push, which the program lacks");
            }
            _ => {}
        }

        let run = self.execute(command, editor.filter(|name| self.now.files.contains_key(name)));
        self.record(&run);
        self.check_invariants(&run)?;
        self.check_liveness(&run)?;
        self.update_model(run);
        Ok(())
    }

    fn execute(&mut self, command: Command, editor: Option<Name>) -> CommandRun {
        let mut arguments = arguments(command);
        let rejected = self.line_to_reject(command);
        if let Some(mark) = &rejected {
            arguments
                .extend(["--provider=native".to_owned(), format!("--check=! git grep -qw {mark}")]);
        }
        let quoted = shlex::try_join(arguments.iter().map(String::as_str)).unwrap();
        let mut line = format!("cd ~/repo; git pcc {quoted}");
        let execute = || Finished::of(self.world.command("git-pcc").args(&arguments).arg("--json"));
        let (finished, saved) = match editor {
            None => (execute(), BTreeSet::new()),
            Some(name) => {
                let file = format!("{}/{}", folder(name), editor::FILE);
                let prefix = format!("mark-{name}-saved-{}", self.script.len());
                // A late first save finds a command that has already seen the checkout as clean.
                let delay =
                    Duration::from_millis(if self.rng.bool() { 0 } else { self.rng.u64(..60) });
                line = format!("while_saving ~/{file} {prefix} git pcc {quoted}");
                let (finished, saved) =
                    editor::save_during(&self.world.home.join(file), &prefix, delay, execute);
                let mut wanted = BTreeSet::new();
                for (mark, fate) in saved {
                    if fate == Fate::Wanted {
                        wanted.insert(mark.clone());
                    }
                    self.model.lines.insert(mark, Line { owner: name, fate });
                }
                (finished, wanted)
            }
        };
        self.script.push(line);
        let report = serde_json::from_str(&finished.stdout).unwrap_or_default();
        let before = self.refresh_snapshot();
        CommandRun { command, before, finished, report, editor, saved, rejected }
    }

    /// Returns a committed line of the session that a landing is to reject, if it has one that is not merged.
    fn line_to_reject(&self, command: Command) -> Option<Mark> {
        let Command::Land { rejects: Some(name), .. } = command else { return None };
        let on_branch = self.oracle.marks(self.now.tip(name)?);
        // The mark of a block is not the text of any line.
        let mut wanted = self.model.wanted(name).filter(|mark| mark.starts_with("mark-"));
        let mark =
            wanted.find(|mark| on_branch.has(mark) && !self.oracle.is_merged(&self.now, mark))?;
        if provider("native") { Some(mark.to_owned()) } else { None }
    }

    /// Returns the commit that the first session of a `land` went on top of: main, or the upstream
    /// if main caught up with it.
    pub fn base_of_landing<'a>(&self, run: &'a CommandRun) -> &'a str {
        let has_caught_up = self.oracle.is_ancestor(run.before.main(), run.upstream())
            && self.oracle.is_ancestor(run.upstream(), self.now.main());
        if has_caught_up { run.upstream() } else { run.before.main() }
    }
}

/// Returns the arguments that follow `git pcc`.
pub fn arguments(command: Command) -> Vec<String> {
    let base;
    let mut words = Vec::new();
    match command {
        Command::New { name, parent } => {
            words.extend(["new", name]);
            if let Some(parent) = parent {
                base = branch(parent);
                words.extend(["--base", base.trim_start_matches("refs/heads/")]);
            }
        }
        Command::Land { name, method, push, .. } => {
            words.extend(["land", name.unwrap_or("--all")]);
            match method {
                Method::Rebase => {}
                Method::Squash => words.push("--squash"),
                Method::Merge => words.push("--merge"),
            }
            if push {
                words.push("--push");
            }
        }
        Command::Rebase { name } => words.extend(["rebase", name.unwrap_or("--all")]),
        Command::Undo => words.push("undo"),
        Command::Cleanup => words.push("cleanup"),
    }
    words.into_iter().map(str::to_owned).collect()
}
