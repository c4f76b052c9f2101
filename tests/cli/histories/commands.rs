//! Runs git-pcc's commands, reads from their reports what they claim to have done, and has the claims judged.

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

/// A command that has run. The state after it is the history's `now`.
pub struct Ran {
    pub command: Command,
    pub before: Snapshot,
    pub finished: Finished,
    /// Null if the command printed no JSON.
    pub report: Value,
    /// The checkout that an editor was open in, and the lines that it saved.
    pub editor: Option<Name>,
    pub saved: BTreeSet<Mark>,
}

/// What a report says of one session.
pub struct Claim<'a> {
    pub name: Name,
    pub outcome: &'a str,
    pub entry: &'a Value,
}

impl Ran {
    /// The entries of one of the report's lists of sessions.
    pub fn claims(&self, history: &History, list: &str) -> Vec<Claim<'_>> {
        let entries = self.report[list].as_array().into_iter().flatten();
        let claims = entries.map(|entry| {
            let name = history.model.checkouts().find(|name| entry["name"] == *name);
            let name = name.unwrap_or_else(|| panic!("the report has an unknown session: {entry}"));
            Claim { name, outcome: entry["outcome"].as_str().unwrap_or_default(), entry }
        });
        claims.collect()
    }

    pub fn warns(&self) -> bool {
        self.report["warnings"].as_array().is_some_and(|warnings| !warnings.is_empty())
    }

    pub fn is_refused(&self) -> bool {
        self.finished.code == 2
    }

    /// The upstream commit that `land` has to reckon with: the one that was fetched before, or that `--push` fetches.
    pub fn upstream(&self) -> &str {
        match self.command {
            Command::Land { push: true, .. } => self.before.remote_main(),
            _ => self.before.upstream(),
        }
    }
}

impl History {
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
        let ran = self.run(command, editor.filter(|name| self.now.files.contains_key(name)));
        self.record(&ran);
        self.check_invariants(&ran)?;
        self.check_liveness(&ran)?;
        self.update_model(ran);
        Ok(())
    }

    fn run(&mut self, command: Command, editor: Option<Name>) -> Ran {
        let arguments = arguments(command);
        let mut line = format!("cd ~/repo; git pcc {}", arguments.join(" "));
        let run = || Finished::of(self.world.command("git-pcc").args(&arguments).arg("--json"));
        let (finished, saved) = match editor {
            None => (run(), BTreeSet::new()),
            Some(name) => {
                let file = format!("{}/{}", folder(name), editor::FILE);
                let prefix = format!("mark-{name}-saved-{}", self.script.len());
                // A late first save finds a command that has already seen the checkout as clean.
                let delay =
                    Duration::from_millis(if self.rng.bool() { 0 } else { self.rng.u64(..60) });
                line = format!("while_saving ~/{file} {prefix} git pcc {}", arguments.join(" "));
                let (finished, saved) =
                    editor::save_during(&self.world.home.join(file), &prefix, delay, run);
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
        let before = self.look();
        Ran { command, before, finished, report, editor, saved }
    }

    /// The commit that the first session of a `land` went on top of: main, or the upstream if main caught up with it.
    pub fn base_of_landing<'a>(&self, ran: &'a Ran) -> &'a str {
        let has_caught_up = self.oracle.is_ancestor(ran.before.main(), ran.upstream())
            && self.oracle.is_ancestor(ran.upstream(), self.now.main());
        if has_caught_up { ran.upstream() } else { ran.before.main() }
    }
}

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
        Command::Land { name, method, push } => {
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
