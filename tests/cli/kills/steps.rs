//! The random steps that a worker takes: edits and commits with plain git, and git-pcc commands
//! that may be killed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use fastrand::Rng;

use super::editor::append;
use super::kill::{self, Kill, KillScope};
use super::model::{LINE_PREFIX, Model, NOTE_FILES, SESSIONS};
use super::tasks::CHECK_FLAG;
use crate::support::{Finished, eventually};

/// How many steps a worker takes in one round.
const STEPS: usize = 12;

/// A git-pcc command line, and the folder that it runs in.
#[derive(Clone)]
pub struct Call {
    pub folder: PathBuf,
    pub args: Vec<String>,
}

impl Call {
    pub fn verb(&self) -> &str {
        &self.args[0]
    }
}

impl Model {
    /// Takes one round's random steps, and returns the commands that were killed.
    pub fn work(&self, mut rng: Rng) -> Vec<Call> {
        let mut killed = Vec::new();
        for _ in 0..STEPS {
            let Some(call) = self.step(&mut rng) else { continue };
            let kill = self.plan_kill(&call, &mut rng);
            if self.call(&call, kill).code == -1 {
                killed.push(call);
            }
        }
        killed
    }

    /// Plans a kill for three commands in four, once the command's usual duration is known.
    fn plan_kill(&self, call: &Call, rng: &mut Rng) -> Option<Kill> {
        const SCOPES: [KillScope; 4] =
            [KillScope::Process, KillScope::Group, KillScope::Tree, KillScope::Tree];
        let waits_for_intent = rng.u8(..3) == 0;
        let fraction = rng.f64();
        let scope = SCOPES[rng.usize(..SCOPES.len())];
        let usual_duration = *self.durations.lock().unwrap().get(call.verb())?;
        if rng.u8(..4) == 0 {
            return None;
        }

        // Little of a command is left after its intent, so short delays are favoured there.
        let fraction = if waits_for_intent { fraction * fraction / 3.0 } else { fraction };
        Some(Kill { scope, delay: usual_duration.mul_f64(fraction), waits_for_intent })
    }

    /// Picks a random step. An edit or a commit is made at once, and a git-pcc command is returned
    /// for the caller to run.
    fn step(&self, rng: &mut Rng) -> Option<Call> {
        let name = SESSIONS[rng.usize(..SESSIONS.len())];
        let main = &self.world.repo;
        let session = self.world.worktree(name);
        let note = format!("notes/{}", rng.usize(..NOTE_FILES));
        let in_session = rng.u8(..6) > 0;
        let folder = if in_session { &session } else { main };
        let mut working_dir = main;
        let script;
        let args = match rng.u8(..33) {
            _ if !session.exists() && rng.u8(..3) > 0 => vec!["new", name],
            0..3 => {
                self.edit(folder, &note);
                return None;
            }
            3..6 => {
                self.add_file(folder);
                return None;
            }
            6..11 => {
                self.add_file(folder)?;
                self.commit(folder);
                return None;
            }
            11..13 => {
                working_dir = &session;
                vec!["claim", "--exclusive", if rng.u8(..4) == 0 { "notes" } else { &note }]
            }
            13..15 => {
                let line = self.new_line();
                let end = ["", "git add -A; git commit -qm Run"];
                script = format!("echo {line} > {line}; echo {line}; {}", end[rng.usize(..2)]);
                vec!["sandbox", "--name", name, "--", "sh", "-ec", &script]
            }
            15..17 => vec!["rebase", name],
            17 => vec!["land", name],
            18 | 24 | 25 => {
                vec!["land", "--all", CHECK_FLAG, ["--batch=2", "--batch=4"][rng.usize(..2)]]
            }
            19 => vec!["land", name, ["--squash", "--merge"][rng.usize(..2)]],
            20 => [vec!["remove", "--force", name], vec!["remove", name]][rng.usize(..2)].clone(),
            21 => vec!["cleanup"],
            22 | 23 => vec!["undo"],
            _ => return Some(Call { folder: main.clone(), args: self.backlog_command(rng) }),
        };
        Some(Call {
            folder: working_dir.clone(),
            args: args.into_iter().map(str::to_owned).collect(),
        })
    }

    /// Runs a git-pcc command, perhaps kills it, and records what happened.
    pub fn call(&self, call: &Call, kill: Option<Kill>) -> Finished {
        let _running = self.command_lock.read().unwrap();
        let mut command = self.world.command("git-pcc");
        let began = Instant::now();
        command.current_dir(&call.folder).args(&call.args);
        let finished = kill::run(&mut command, &self.world.repo.join(".git/pcc"), kill);

        let args = call.args.join(" ");
        let code = finished.code;
        let output = finished.all();
        let output = if code == 0 && args.ends_with("--json") { String::new() } else { output };
        self.record(format!(
            "{args}: {code} {kill:?}\n    {}",
            output.trim().replace('\n', "\n    ")
        ));
        // `work` exits with 1 for as long as any task has failed.
        if code == 0 || code == 1 && call.verb() == "work" {
            self.durations.lock().unwrap().insert(call.verb().to_owned(), began.elapsed());
            self.note_stored_task(&call.args);
        }
        // A run prints its line once it has written it.
        let written = finished
            .stdout
            .lines()
            .filter(|line| line.starts_with(LINE_PREFIX) && !line.contains(' '));
        self.lines.lock().unwrap().extend(written.map(str::to_owned));
        self.require(matches!(code, 0..=2) || code == -1 && kill.is_some(), || output);
        finished
    }

    /// Writes a line with `write`, and records it if it has reached the file. Like an editor's
    /// save, this may fail, which gives `None`.
    pub fn save(
        &self,
        file: &Path,
        line: String,
        write: impl FnOnce(&str) -> Option<()>,
    ) -> Option<()> {
        write(&format!("{line}\n"))?;
        // If the folder was moved meanwhile, the write went with it and is not in this file.
        if !fs::read_to_string(file).ok()?.contains(&line) {
            return None;
        }
        self.record(format!("wrote {line} to {}", file.display()));
        self.lines.lock().unwrap().insert(line);
        Some(())
    }

    fn add_file(&self, folder: &Path) -> Option<()> {
        let line = self.new_line();
        let file = folder.join(&line);
        self.files.lock().unwrap().insert(file.clone());
        self.save(&file, line, |text| fs::write(&file, text).ok())
    }

    /// Appends a line to a note, which all sessions edit, at a moment when no command and no git is writing.
    fn edit(&self, folder: &Path, path: &str) -> Option<()> {
        let _exclusive = self.command_lock.write().unwrap();
        let is_unlocked = |marker: fs::DirEntry| {
            File::open(marker.path()).map_or(true, |file| file.try_lock_shared().is_ok())
        };
        eventually("the gits of killed commands have ended", || {
            let markers = fs::read_dir(self.world.repo.join(".git/pcc/writing"));
            markers.into_iter().flatten().flatten().all(is_unlocked)
        });
        let file = folder.join(path);
        self.save(&file, self.new_line(), |text| append(&file, text))
    }

    /// Commits everything with plain git, which is never killed, and returns `None` if that fails.
    /// Conflicts are committed with their markers.
    pub fn commit(&self, folder: &Path) -> Option<()> {
        let git = |args: &[&str]| {
            let mut git = self.world.command("git");
            let output = git.current_dir(folder).env("GIT_EDITOR", ":").args(args).output().ok()?;
            let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
            self.record(format!("git {args:?} in {}: {}", folder.display(), output.status));
            if output.status.success() { Some(stdout) } else { None }
        };
        let git_dir = PathBuf::from(git(&["rev-parse", "--absolute-git-dir"])?.trim_end());
        if !git_dir.join("index").exists() {
            return None;
        }
        if git_dir.join("rebase-merge").exists() {
            // A user continues a rebase only after it has stopped, and after looking at the status.
            let _exclusive = self.command_lock.write().unwrap();
            self.world.pcc(&["status"]);
            git(&["add", "-A"])?;
            return git(&["rebase", "--continue"]).map(drop);
        }
        git(&["add", "-A"])?;
        let output = git(&["-c", "core.abbrev=40", "commit", "-m", &self.new_line()])?;
        // git prints `[BRANCH ID] SUBJECT`.
        let id = output.split(']').next()?.rsplit(' ').next()?;
        self.record(format!("committed {id}"));
        self.commits.lock().unwrap().insert(id.to_owned());
        for name in output.lines().filter_map(|line| line.strip_prefix(" create mode 100644 ")) {
            if !self.files.lock().unwrap().contains(&folder.join(name)) {
                self.files_taken_along.lock().unwrap().insert(name.to_owned());
            }
        }
        Some(())
    }
}
