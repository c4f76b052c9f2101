//! Runs a scene's command under a fault, again and again from the same start, and judges each ending
//! against the one without a fault.

use std::collections::BTreeSet;
use std::process::Command;

use super::scenes::{COMMON, Scene};
use crate::support::{Finished, World};

/// All that a user can see of the work, but for a run's side branch. Commits' ids would differ with the time.
const STATE: &str = r#"
    git for-each-ref --format='%(refname) %(tree)' refs/heads | grep -v 'pcc/job-[0-9a-f]\{6\} '
    git worktree list --porcelain | sed -n 's/^worktree //p' | sort | while read -r folder; do
        echo "$folder"; cd "$folder" || continue
        git --no-optional-locks status --porcelain --branch; git ls-files --stage
        find . -name .git -prune -o -type f -exec cksum {} + | sort -k3
    done
    cd ~/repo; git pcc claims --json | grep -E '"(session|path|symbol)"'
    cat .git/config .git/info/attributes .git/hooks/post-merge ~/.claude.json 2>/dev/null | cksum"#;

const REACHABLE: &str = "for dir in .git .git/pcc-snapshots; do git --git-dir=$dir rev-list --all --objects --no-object-names; done";

const ON_DISK: &str =
    "find ~/repo ~/repo.pcc -name .git -prune -o -type f -print | git hash-object --stdin-paths";

pub struct Trial<'a> {
    pub world: World,
    pub scene: &'a Scene,
    /// The ids of the commits and the files that were there at the start.
    work: BTreeSet<String>,
    wanted: String,
    problems: Vec<String>,
}

impl<'a> Trial<'a> {
    pub fn of(world: World, scene: &'a Scene) -> Self {
        world.shell(&world.repo, &[&[COMMON], scene.setup].concat().join("\n"));
        world.shell(&world.root, "cp -a home start");
        let mut trial =
            Self { world, scene, work: BTreeSet::new(), wanted: String::new(), problems: vec![] };
        trial.work = trial.ids(&format!("git rev-list --branches; {ON_DISK}"));
        let before = trial.state();
        trial.run().exits(0);
        trial.wanted = trial.state();
        assert_ne!(before, trial.wanted, "{} changes nothing", scene.name);
        trial
    }

    pub fn start_again(&self) {
        self.world.shell(&self.world.root, "rm -rf home; cp -a start home");
    }

    pub fn command(&self) -> Command {
        let mut command = self.world.command("git-pcc");
        command.current_dir(self.world.home.join(self.scene.folder)).args(self.scene.args);
        command
    }

    pub fn run(&self) -> Finished {
        Finished::of(&mut self.command())
    }

    fn output(&self, script: &str) -> String {
        self.world.shell(&self.world.repo, &format!("set +e; exec 2>&1; {script}; true"))
    }

    pub fn state(&self) -> String {
        self.output(STATE)
    }

    fn ids(&self, script: &str) -> BTreeSet<String> {
        let is_id = |line: &&str| line.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.output(script).lines().filter(is_id).map(str::to_owned).collect()
    }

    /// For once the fault is gone. A command that failed must have said one of `hints`.
    pub fn judge(&mut self, fault: &str, ended: &Finished, hints: &[&str]) {
        if let Err(problem) = self.verdict(ended, hints) {
            let name = self.scene.name;
            let code = ended.code;
            let said = ended.all();
            self.problems.push(format!("== {name}, {fault}: {problem}\n-- exit {code}:\n{said}"));
        }
    }

    fn verdict(&self, ended: &Finished, hints: &[&str]) -> Result<(), String> {
        self.check_sound()?;
        let is_done = self.state() == self.wanted;
        if !is_done {
            let kept = self.ids(&format!("{REACHABLE}; {ON_DISK}"));
            if !self.work.is_subset(&kept) {
                return Err(format!("LOST {:?}", Vec::from_iter(self.work.difference(&kept))));
            }
        }
        let said = ended.all();
        let has_hint = hints.iter().any(|hint| said.contains(hint));
        if ended.code == 0 && said.contains("its branch pcc/job stays") {
            // A removal goes on without a branch that it cannot delete.
            self.world.git(&["branch", "-D", "pcc/job"]);
            return (self.state() == self.wanted).then_some(()).ok_or("more is left".to_owned());
        } else if ended.code == 0 && is_done {
            return Ok(());
        } else if !is_done {
            self.try_again(&said)?;
        }
        match ended.code {
            0..=2 if has_hint => Ok(()),
            _ => Err(format!("it does not say any of {hints:?}")),
        }
    }

    fn check_sound(&self) -> Result<(), String> {
        let fsck = Finished::of(self.world.command("git").args(["fsck", "--no-dangling"]));
        if fsck.code == 0 { Ok(()) } else { Err(format!("git fsck says {}", fsck.all())) }
    }

    /// As a user would who has read what it said.
    fn try_again(&self, said: &str) -> Result<(), String> {
        let mut steps = String::new();
        if ["`git pcc cleanup` tries again", "run `git pcc cleanup`"]
            .iter()
            .any(|it| said.contains(it))
        {
            steps += &self.world.pcc(&["cleanup"]).all();
        }
        if self.state() != self.wanted {
            steps += &self.run().all();
        }
        let state = self.state();
        if state == self.wanted {
            return self.check_sound();
        }
        let only_in = |one: &str, other: &str| {
            one.lines()
                .filter(|line| !other.lines().any(|it| it == *line))
                .collect::<Vec<_>>()
                .join("\n")
        };
        Err(format!(
            "trying again does not help:\n{steps}-- missing:\n{}\n-- instead:\n{}",
            only_in(&self.wanted, &state),
            only_in(&state, &self.wanted)
        ))
    }
}

/// Fails at the end, with the problems of every scene.
pub fn try_each<'a>(
    scenes: impl IntoIterator<Item = &'a Scene>,
    world: impl Fn() -> World,
    mut with_faults: impl FnMut(&mut Trial),
) {
    let mut problems = Vec::new();
    for scene in scenes {
        let mut trial = Trial::of(world(), scene);
        with_faults(&mut trial);
        problems.append(&mut trial.problems);
    }
    assert!(problems.is_empty(), "{} problems:\n{}", problems.len(), problems.join("\n"));
}

pub fn native() -> World {
    World::new().using("native")
}
