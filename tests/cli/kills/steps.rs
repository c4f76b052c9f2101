//! What a worker does.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use fastrand::Rng;

use super::blow::{self, Blow, Reach};
use super::model::{LINE, Model, NOTES, SESSIONS};
use crate::support::{Finished, eventually};

const MOST_STEPS: usize = 8;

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
    /// Returns the command that was killed.
    pub fn work_until_killed(&self, mut rng: Rng) -> Option<Call> {
        (0..MOST_STEPS).find_map(|_| {
            let call = self.step(&mut rng)?;
            let usual = self.times.lock().unwrap().get(call.verb()).copied();
            let is_aimed = rng.bool();
            let share = rng.f64();
            let reach = [Reach::Itself, Reach::Group, Reach::Tree, Reach::Tree][rng.usize(..4)];
            let blow = usual.filter(|_| rng.u8(..3) > 0).map(|usual| Blow {
                reach,
                after: usual.mul_f64(if is_aimed { share * share / 3.0 } else { share }),
                is_aimed,
            });
            (self.call(&call, blow).code == -1).then_some(call)
        })
    }

    /// Does what needs no git-pcc, or says what to ask of it.
    fn step(&self, rng: &mut Rng) -> Option<Call> {
        let name = SESSIONS[rng.usize(..SESSIONS.len())];
        let main = &self.world.repo;
        let session = self.world.worktree(name);
        let note = format!("notes/{}", rng.usize(..NOTES));
        let own = rng.u8(..6) > 0;
        let folder = if own { &session } else { main };
        let mut inside = main;
        let script;
        let args = match rng.u8(..24) {
            _ if !session.exists() && rng.u8(..3) > 0 => vec!["new", name],
            0..3 => return self.edit(folder, &note).and(None),
            3..6 => return self.add_file(folder).and(None),
            6..11 => return self.add_file(folder).and_then(|()| self.commit(folder)).and(None),
            11..13 => {
                inside = &session;
                vec!["claim", "--exclusive", if rng.u8(..4) == 0 { "notes" } else { &note }]
            }
            13..15 => {
                let line = self.new_line();
                let end = ["", "git add -A; git commit -qm Run"];
                script = format!("echo {line} > {line}; echo {line}; {}", end[rng.usize(..2)]);
                vec!["sandbox", "--name", name, "--", "sh", "-ec", &script]
            }
            15..17 => vec!["rebase", name],
            17 | 18 => vec!["land", name],
            19 => vec!["land", name, ["--squash", "--merge"][rng.usize(..2)]],
            20 => [vec!["remove", "--force", name], vec!["remove", name]][rng.usize(..2)].clone(),
            21 => vec!["cleanup"],
            _ => vec!["undo"],
        };
        Some(Call { folder: inside.clone(), args: args.into_iter().map(str::to_owned).collect() })
    }

    pub fn call(&self, call: &Call, blow: Option<Blow>) -> Finished {
        let _running = self.commands.read().unwrap();
        let mut command = self.world.command("git-pcc");
        let began = Instant::now();
        command.current_dir(&call.folder).args(&call.args);
        let ended = blow::run(&mut command, &self.world.repo.join(".git/pcc"), blow);
        let args = call.args.join(" ");
        let code = ended.code;
        let said = ended.all();
        let said = if code == 0 && args.ends_with("--json") { String::new() } else { said };
        self.record(format!(
            "{args}: {code} {blow:?}\n    {}",
            said.trim().replace('\n', "\n    ")
        ));
        if code == 0 {
            self.times.lock().unwrap().insert(call.verb().to_owned(), began.elapsed());
        }
        // A run prints its line once it has written it.
        let written = ended.stdout.lines().filter(|it| it.starts_with(LINE) && !it.contains(' '));
        self.lines.lock().unwrap().extend(written.map(str::to_owned));
        self.require(matches!(code, 0..=2) || code == -1 && blow.is_some(), || said);
        ended
    }

    /// As an editor does, whose save is whole or fails.
    fn save(
        &self,
        file: &Path,
        line: String,
        write: impl FnOnce(&str) -> Option<()>,
    ) -> Option<()> {
        write(&format!("{line}\n"))?;
        // A write through a handle goes wherever the folder has gone meanwhile.
        fs::read_to_string(file).ok().filter(|text| text.contains(&line))?;
        self.record(format!("wrote {line} to {}", file.display()));
        self.lines.lock().unwrap().insert(line).then_some(())
    }

    fn add_file(&self, folder: &Path) -> Option<()> {
        let line = self.new_line();
        let file = folder.join(&line);
        self.save(&file, line, |text| fs::write(&file, text).ok())
    }

    fn edit(&self, folder: &Path, path: &str) -> Option<()> {
        let _alone = self.commands.write().unwrap();
        let is_free = |note: fs::DirEntry| {
            File::open(note.path()).map_or(true, |file| file.try_lock_shared().is_ok())
        };
        eventually("the gits of killed commands have ended", || {
            let notes = fs::read_dir(self.world.repo.join(".git/pcc/writing"));
            notes.into_iter().flatten().flatten().all(is_free)
        });
        let file = folder.join(path);
        self.save(&file, self.new_line(), |text| {
            File::options().append(true).open(&file).ok()?.write_all(text.as_bytes()).ok()
        })
    }

    /// With plain git, which may fail and is never killed. Conflicts are committed with their markers.
    pub fn commit(&self, folder: &Path) -> Option<()> {
        let git = |args: &[&str]| {
            let mut git = self.world.command("git");
            let output = git.current_dir(folder).env("GIT_EDITOR", ":").args(args).output().ok()?;
            let said = String::from_utf8_lossy(&output.stdout).into_owned();
            self.record(format!("git {args:?} in {}: {}", folder.display(), output.status));
            output.status.success().then_some(said)
        };
        let git_dir = PathBuf::from(git(&["rev-parse", "--absolute-git-dir"])?.trim_end());
        git_dir.join("index").exists().then_some(())?;
        if git_dir.join("rebase-merge").exists() {
            // Nobody goes on with a rebase before it has stopped, or before seeing how it stands.
            let _alone = self.commands.write().unwrap();
            self.world.pcc(&["status"]);
            git(&["add", "-A"])?;
            return git(&["rebase", "--continue"]).map(drop);
        }
        git(&["add", "-A"])?;
        let said = git(&["-c", "core.abbrev=40", "commit", "-m", &self.new_line()])?;
        let id = said.split(']').next()?.rsplit(' ').next()?;
        self.record(format!("committed {id}"));
        self.commits.lock().unwrap().insert(id.to_owned()).then_some(())
    }
}
