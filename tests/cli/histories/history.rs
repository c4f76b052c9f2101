//! One history: a repository of its own, the steps that have been taken in it, and the model of what they mean.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use fastrand::Rng;

use super::failure::{Failure, Invariant};
use super::model::Model;
use super::oracle::{Oracle, Snapshot};
use super::steps::Step;
use super::stories;
use crate::support::needs::project_file;
use crate::support::{Finished, World};

const USER_FUNCTIONS: &str = "tests/cli/histories/user.sh";

/// What all histories share.
pub struct Setup {
    /// A world whose home folder is copied for each history, which is quicker than making the
    /// repositories again.
    template: World,
    program: PathBuf,
    has_push: bool,
}

impl Setup {
    pub fn new(program: PathBuf, has_push: bool) -> Self {
        let template = World::empty();
        run_as_the_user(&template, "set_up");
        Self { template, program, has_push }
    }
}

/// One history that is being played.
pub struct History {
    pub world: World,
    pub rng: Rng,
    pub model: Model,
    pub oracle: Oracle,
    /// The state after the last step.
    pub now: Snapshot,
    pub has_push: bool,
    /// The steps so far as lines of shell, with what git-pcc reported in comments.
    pub script: Vec<String>,
    /// The kinds of steps and outcomes that have occurred, for the tally.
    pub events: Vec<String>,
}

impl History {
    pub fn new(setup: &Setup, seed: u64) -> Self {
        let world = World::empty();
        world.use_program(&setup.program);
        let copy = format!(
            "cp -R '{}'/. ~; git remote set-url origin ~/origin.git; git update-index -q --refresh",
            setup.template.home.display()
        );
        world.shell(&world.repo, &copy);
        let mut history = Self {
            world,
            // The story draws from the seed itself, and these choices should not mirror its own.
            rng: Rng::with_seed(!seed),
            model: Model::default(),
            oracle: Oracle::default(),
            now: Snapshot::default(),
            has_push: setup.has_push,
            script: Vec::new(),
            events: Vec::new(),
        };
        history.refresh_snapshot();
        history
    }

    /// Takes the seed's steps, up to the first that breaks an invariant.
    pub fn play(&mut self, seed: u64) -> Result<(), Failure> {
        let steps = AssertUnwindSafe(|| {
            for step in stories::steps(seed) {
                match step {
                    Step::User(step) => self.take_user_step(step),
                    Step::Command { command, editor } => self.run_command(command, editor)?,
                }
                // A line that git-pcc doubled would have failed a check by now, so this one comes
                // from the user's own merge or pull.
                if self.now.files.values().any(|marks| marks.doubled().is_some()) {
                    self.count("history: ended early, since plain git doubled a line");
                    break;
                }
            }
            Ok(())
        });
        catch_unwind(steps).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().cloned().unwrap_or_default();
            Err(Failure { invariant: Invariant::HistoryCanGoOn, detail: message })
        })
    }

    /// Takes a new snapshot, and returns the one before it.
    pub fn refresh_snapshot(&mut self) -> Snapshot {
        let snapshot = self.oracle.snapshot(&self.world, self.model.checkouts());
        std::mem::replace(&mut self.now, snapshot)
    }

    /// Records that an event has occurred, for the tally.
    pub fn count(&mut self, event: impl Into<String>) {
        self.events.push(event.into());
    }

    /// Runs a line of shell that must succeed, and returns the state before it.
    pub fn shell(&mut self, line: String) -> Snapshot {
        self.script.push(line.clone());
        run_as_the_user(&self.world, &line);
        self.model.undoable = None;
        self.refresh_snapshot()
    }

    /// Returns a script that repeats the steps in a scratch home folder, when it is run at the top
    /// of this project.
    pub fn replay(&self) -> String {
        let start = format!("export HOME=$(mktemp -d); . {USER_FUNCTIONS}; set_up");
        format!("{start}\n{}", self.script.join("\n"))
    }
}

fn run_as_the_user(world: &World, line: &str) {
    let functions = project_file(USER_FUNCTIONS);
    world.shell(&world.repo, &format!(". '{}'; {line}", functions.display()));
}

/// Returns whether the program has `land --push`, which an earlier release lacks.
pub fn knows_push(program: &std::path::Path) -> bool {
    let help = Finished::of(World::empty().command(program).args(["land", "--help"])).exits(0);
    help.stdout.contains("--push")
}
