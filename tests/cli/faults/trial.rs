//! Runs a scenario's command under one fault after another, each time from the same start, and
//! compares each result with that of a run without a fault.

use std::collections::BTreeSet;
use std::process::Command;

use super::scenarios::{COMMON, Scenario};
use crate::support::{Finished, World};

/// A script that prints all that a user can see of the work, except for a run's side branch. It
/// prints trees and not commits, whose ids depend on the time.
const PRINT_STATE: &str = r#"
    git for-each-ref --format='%(refname) %(tree)' refs/heads | grep -v 'pcc/job-[0-9a-f]\{6\} '
    git worktree list --porcelain | sed -n 's/^worktree //p' | sort | while read -r folder; do
        echo "$folder"; cd "$folder" || continue
        git --no-optional-locks status --porcelain --branch; git ls-files --stage
        find . -name .git -prune -o -type f -exec cksum {} + | sort -k3
    done
    cd ~/repo; git pcc claims --json | grep -E '"(session|path|symbol)"'
    cat .git/config .git/info/attributes .git/hooks/post-merge ~/.claude.json 2>/dev/null | cksum"#;

/// A script that prints the ids of all reachable objects, in the repository and the snapshot store.
const LIST_REACHABLE: &str = "for dir in .git .git/pcc-snapshots; do git --git-dir=$dir rev-list --all --objects --no-object-names; done";

/// A script that prints the blob id of every file in the checkouts.
const HASH_FILES: &str =
    "find ~/repo ~/repo.pcc -name .git -prune -o -type f -print | git hash-object --stdin-paths";

/// One scenario in a world of its own, with the problems that faults have caused so far.
pub struct Trial<'a> {
    pub world: World,
    pub scenario: &'a Scenario,
    /// The ids of the commits and the files that were there at the start.
    initial_work: BTreeSet<String>,
    /// What [`Self::state`] gives after the command has run without a fault.
    expected_state: String,
    problems: Vec<String>,
}

impl<'a> Trial<'a> {
    /// Sets the scenario up, saves a copy of that start, and runs the command once without a fault.
    pub fn new(world: World, scenario: &'a Scenario) -> Self {
        world.shell(&world.repo, &[&[COMMON], scenario.setup].concat().join("\n"));
        world.shell(&world.root, "cp -a home start");
        let mut trial = Self {
            world,
            scenario,
            initial_work: BTreeSet::new(),
            expected_state: String::new(),
            problems: vec![],
        };
        trial.initial_work = trial.object_ids(&format!("git rev-list --branches; {HASH_FILES}"));
        let before = trial.state();
        trial.run().exits(0);
        trial.expected_state = trial.state();
        assert_ne!(before, trial.expected_state, "{} changes nothing", scenario.name);
        trial
    }

    /// Restores the home folder to how it was before the command.
    pub fn reset(&self) {
        self.world.shell(&self.world.root, "rm -rf home; cp -a start home");
    }

    pub fn command(&self) -> Command {
        let mut command = self.world.command("git-pcc");
        command.current_dir(self.world.home.join(self.scenario.folder)).args(self.scenario.args);
        command
    }

    pub fn run(&self) -> Finished {
        Finished::of(&mut self.command())
    }

    /// Runs a shell script, which may fail, and returns its stdout and stderr.
    fn output(&self, script: &str) -> String {
        self.world.shell(&self.world.repo, &format!("set +e; exec 2>&1; {script}; true"))
    }

    pub fn state(&self) -> String {
        self.output(PRINT_STATE)
    }

    fn object_ids(&self, script: &str) -> BTreeSet<String> {
        let is_id = |line: &&str| line.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.output(script).lines().filter(is_id).map(str::to_owned).collect()
    }

    /// Checks the result of a command, and records any problem. Call it once the fault has been
    /// removed. A command that failed must have printed one of `hints`.
    pub fn check_result(&mut self, fault: &str, finished: &Finished, hints: &[&str]) {
        if let Err(problem) = self.find_problem(finished, hints) {
            let name = self.scenario.name;
            let code = finished.code;
            let output = finished.all();
            self.problems.push(format!("== {name}, {fault}: {problem}\n-- exit {code}:\n{output}"));
        }
    }

    fn find_problem(&self, finished: &Finished, hints: &[&str]) -> Result<(), String> {
        self.check_fsck()?;
        let is_done = self.state() == self.expected_state;
        if !is_done {
            let kept = self.object_ids(&format!("{LIST_REACHABLE}; {HASH_FILES}"));
            if !self.initial_work.is_subset(&kept) {
                return Err(format!(
                    "LOST {:?}",
                    self.initial_work.difference(&kept).collect::<Vec<_>>()
                ));
            }
        }

        let output = finished.all();
        let has_hint = hints.iter().any(|hint| output.contains(hint));
        if finished.code == 0 && output.contains("its branch pcc/job stays") {
            // A removal goes on without a branch that it cannot delete.
            self.world.git(&["branch", "-D", "pcc/job"]);
            if self.state() != self.expected_state {
                return Err("more is left".to_owned());
            }
            return Ok(());
        }
        if finished.code == 0 && is_done {
            return Ok(());
        }
        if !is_done {
            self.try_again(&output)?;
        }
        match finished.code {
            0..=2 if has_hint => Ok(()),
            _ => Err(format!("it does not say any of {hints:?}")),
        }
    }

    fn check_fsck(&self) -> Result<(), String> {
        let fsck = Finished::of(self.world.command("git").args(["fsck", "--no-dangling"]));
        if fsck.code == 0 { Ok(()) } else { Err(format!("git fsck says {}", fsck.all())) }
    }

    /// Follows the command's hint and runs it again, as a user would, which must give the expected
    /// state.
    fn try_again(&self, output: &str) -> Result<(), String> {
        let mut retry_output = String::new();
        let cleanup_hints = ["`git pcc cleanup` tries again", "run `git pcc cleanup`"];
        if cleanup_hints.iter().any(|hint| output.contains(hint)) {
            retry_output += &self.world.pcc(&["cleanup"]).all();
        }
        if self.state() != self.expected_state {
            retry_output += &self.run().all();
        }
        let state = self.state();
        if state == self.expected_state {
            return self.check_fsck();
        }

        let only_in = |one: &str, other: &str| {
            one.lines()
                .filter(|line| !other.lines().any(|candidate| candidate == *line))
                .collect::<Vec<_>>()
                .join("\n")
        };
        Err(format!(
            "trying again does not help:\n{retry_output}-- missing:\n{}\n-- instead:\n{}",
            only_in(&self.expected_state, &state),
            only_in(&state, &self.expected_state)
        ))
    }
}

/// Calls `with_faults` with a trial of each scenario. Fails only at the end, with the problems of
/// all of them.
pub fn try_each<'a>(
    scenarios: impl IntoIterator<Item = &'a Scenario>,
    make_world: impl Fn() -> World,
    mut with_faults: impl FnMut(&mut Trial),
) {
    let mut problems = Vec::new();
    for scenario in scenarios {
        let mut trial = Trial::new(make_world(), scenario);
        with_faults(&mut trial);
        problems.append(&mut trial.problems);
    }
    assert!(problems.is_empty(), "{} problems:\n{}", problems.len(), problems.join("\n"));
}

/// Makes a world for the native provider. The caller has checked that it works here.
pub fn native() -> World {
    World::new().using("native")
}
