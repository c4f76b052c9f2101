//! Takes random backlogs through the real decisions, orders and state changes, with a made-up clock. `world` stands in
//! for agents, checks and git: it fails at random, and asserts that no step is started which should not be.
//!
//! `PCC_SIMULATION_SEED=N` runs only one backlog, and prints its history if it fails.

mod world;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use pcc_core::claim::Target;
use pcc_core::{BranchName, RunId, SessionName};
use pcc_repo::backlog::holds::Holds;
use pcc_repo::backlog::instructions::{Instruction, Source};
use pcc_repo::backlog::results::StepEnd;
use pcc_repo::backlog::view::{Rows, State};
use pcc_repo::backlog::*;

use super::orders::{Orders, adopt};
use crate::scheduler::next::{Action, Situation, next};
use world::World;

const BACKLOGS: u64 = 10_000;
const MAX_TURNS: usize = 5_000;

/// One `git pcc work`, which may be killed and started again.
struct Simulation {
    rng: Rng,
    now: Timestamp,
    backlog: Backlog,
    world: World,
    orders: Orders,
    owner: RunId,
    slots: usize,
    /// The steps that are under way, each with the time at which it ends.
    running: Vec<(Timestamp, Action)>,
    /// How many more times the user steps in or the process is killed.
    disturbances: u32,
}

fn random_spec(rng: &mut Rng, number: u64) -> TaskSpec {
    let earlier = (1..number).filter(|_| rng.u8(..8) == 0);
    let after = earlier.map(|other| Dependency::Task(vec![TaskId(other)])).collect();
    let paths = ["a", "b", "c"].into_iter().filter(|_| rng.u8(..4) == 0);
    TaskSpec {
        name: SessionName::parse(&format!("t{number}")).unwrap(),
        title: "A task".to_owned(),
        work: TaskWork::Prompt("A task".to_owned()),
        after,
        touches: paths.map(|path| Target::file(Path::new(path), None)).collect(),
        target: Some(BranchName::from_short("main").to_ref()),
        base: None,
        attempt_of: None,
        file: None,
        ticked_namesakes: 0,
        issue: None,
        origin: Origin::User,
        goal: Goal::Ready,
        own_rules: Rules::default(),
        shared_rules: Rules::default(),
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let goal = if rng.u8(..5) == 0 { Goal::Ready } else { Goal::Land };
        let rules = Rules {
            retries: Some(rng.u32(..3)),
            needs_approval: Some(rng.u8(..4) == 0),
            has_reviewer: Some(rng.u8(..4) == 0),
            ..Rules::default()
        };
        let is_calm = rng.u8(..10) == 0;
        let mut simulation = Self {
            now: Timestamp::UNIX_EPOCH + SignedDuration::from_hours(500_000),
            backlog: Backlog::default(),
            world: World::new(rng.fork(), is_calm),
            orders: Orders { goal: Some(goal), rules, ..Orders::default() },
            owner: RunId::random(),
            slots: rng.usize(1..6),
            running: Vec::new(),
            disturbances: if is_calm { 0 } else { rng.u32(..5) },
            rng,
        };
        for _ in 0..simulation.rng.u8(1..10) {
            simulation.add_task();
        }
        simulation.start_again();
        simulation
    }

    fn add_task(&mut self) {
        let spec = random_spec(&mut self.rng, self.backlog.tasks().count() as u64 + 1);
        Editor::new(&mut self.backlog, self.now).add(spec);
    }

    /// Kills the process, if there is one, and starts another with the same orders.
    fn start_again(&mut self) {
        for (_, action) in std::mem::take(&mut self.running) {
            self.world.kill(&action, &self.backlog, self.now);
        }
        self.world.forget_the_process();
        self.owner = RunId::random();
        self.orders.give_to_all(&mut Editor::new(&mut self.backlog, self.now), &[]).unwrap();
    }

    fn disturb(&mut self) {
        let id = TaskId(self.rng.u64(1..=self.backlog.tasks().count() as u64));
        let mut editor = Editor::new(&mut self.backlog, self.now);
        let task = editor.task(id).clone();
        match self.rng.u8(..9) {
            0 => self.add_task(),
            1 if !task.stage().has_landed() => editor.cancel(id, "you cancelled it"),
            2 if task.stage().stop().is_some() => {
                editor.retry(id);
                self.world.give_new_tries(id);
            }
            3 if task.stage().is_open() => editor.pause(id),
            4 if task.progress.is_paused && task.stage().is_open() => {
                editor.resume(id);
                self.world.forget_the_limit();
            }
            5 if !task.stage().is_closed() => {
                editor.instruct(
                    id,
                    Instruction { source: Source::Message, text: "Not that".to_owned() },
                );
            }
            _ => self.start_again(),
        }
    }

    /// Starts what is due, and goes on to the next end of a step or a wait. Returns false if nothing can move.
    fn turn(&mut self) -> bool {
        let mut editor = Editor::new(&mut self.backlog, self.now);
        self.world.observe(&mut editor);
        let in_review = editor.tasks().filter(|task| *task.stage() == Stage::ToApprove);
        for id in in_review.map(|task| task.id).collect::<Vec<_>>() {
            self.world.approve(id, &mut editor);
        }
        adopt(&mut editor, &self.owner, std::slice::from_ref(&self.owner)).unwrap();
        let has_planned_repair = &|id| self.world.has_planned_repair(id);
        let situation =
            Situation { owner: &self.owner, slots: self.slots, has_planned_repair, now: self.now };
        let decision = next(&editor, &situation);

        for action in decision.actions {
            self.world.start(&action, &editor, self.now);
            action.begin(&mut editor);
            if let Action::Run(id) = action {
                let name = editor.task(id).spec.name.clone();
                editor.change(id, |progress| progress.session = Some(name));
            }
            self.running.push((self.now + SignedDuration::from_secs(self.rng.i64(1..600)), action));
        }
        self.assert_nothing_runs_twice_or_beyond_the_slots();
        if !decision.can_move {
            assert!(self.running.is_empty(), "it gave up while a step was under way");
            return false;
        }

        self.running.sort_by_key(|(end, _)| std::cmp::Reverse(*end));
        let next_end = self.running.last().map(|(end, _)| *end);
        let wake_at = next_end.into_iter().chain(decision.wake_at).min();
        self.now = wake_at.expect("it waits for nothing, and so for ever");
        if let Some((_, action)) = self.running.pop_if(|(end, _)| *end == self.now) {
            let ends: Vec<(TaskId, StepEnd)> = self.world.end(&action, &self.backlog, self.now);
            let mut editor = Editor::new(&mut self.backlog, self.now);
            for (id, end) in ends {
                editor.end_step(id, end);
            }
        }
        true
    }

    fn assert_nothing_runs_twice_or_beyond_the_slots(&self) {
        let actions = || self.running.iter().map(|(_, action)| action);
        let mut seen = HashSet::new();
        assert!(
            actions().flat_map(Action::tasks).all(|id| seen.insert(id)),
            "a task has two steps"
        );
        let takes_a_slot = |action: &&Action| {
            matches!(
                action,
                Action::Run(_) | Action::Check(_) | Action::Review(_) | Action::Repair(_)
            )
        };
        assert!(actions().filter(takes_a_slot).count() <= self.slots, "too many run at once");
        assert!(
            actions().filter(|action| matches!(action, Action::Land(_))).count() <= 1,
            "two landings run at once"
        );
    }

    fn run(&mut self) {
        for _ in 0..MAX_TURNS {
            let can_move = self.turn();
            if self.disturbances > 0 && (!can_move || self.rng.u8(..10) == 0) {
                self.disturbances -= 1;
                self.disturb();
            } else if !can_move {
                return self.assert_each_task_has_a_stated_end();
            }
        }
        panic!("it has not ended after {MAX_TURNS} turns");
    }

    fn assert_each_task_has_a_stated_end(&self) {
        let rows = Rows::new(&self.backlog, &[], self.now);
        let holds = Holds::new(&self.backlog, self.now);
        for task in self.backlog.tasks() {
            let row = rows.row(task);
            let name = &row.name;
            assert_eq!(
                row.state == State::Landed,
                self.world.has_landed(task.id),
                "{name} is {:?}",
                row.state
            );
            assert!(
                task.progress.step.is_none() && *task.stage() != Stage::ToCleanUp,
                "{name} is in mid-step"
            );
            assert!(
                row.has_reached_its_goal() || row.reason.is_some_and(|text| !text.is_empty()),
                "{name} has no reason"
            );
            assert!(!task.stage().is_open() || holds.on(task).is_some(), "{name} could move");
            if self.world.is_calm && task.spec.goal.lands() {
                assert_eq!(
                    (row.state, row.runs),
                    (State::Landed, 1),
                    "nothing went wrong for {name}"
                );
            }
        }
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for task in self.backlog.tasks() {
                eprintln!("{}: {:?}, after {:?}", task.spec.name, task.stage(), task.spec.after);
                for entry in &task.history {
                    eprintln!("    {} {}", entry.at, entry.text);
                }
            }
        }
    }
}

#[test]
fn each_task_of_random_backlogs_ends_in_a_stated_state_within_its_limits() {
    let only_seed = std::env::var("PCC_SIMULATION_SEED").ok().map(|seed| seed.parse().unwrap());
    let mut ends = BTreeMap::new();
    for seed in only_seed.map_or(0..BACKLOGS, |seed: u64| seed..seed + 1) {
        let states = std::panic::catch_unwind(|| {
            let mut simulation = Simulation::new(seed);
            simulation.run();
            let rows = Rows::new(&simulation.backlog, &[], simulation.now);
            simulation.backlog.tasks().map(|task| rows.row(task).state).collect::<Vec<_>>()
        });
        for state in
            states.unwrap_or_else(|_| panic!("run it again with PCC_SIMULATION_SEED={seed}"))
        {
            *ends.entry(state).or_insert(0) += 1;
        }
    }

    println!("{ends:?}");
    if only_seed.is_none() {
        for state in [
            State::Landed,
            State::Ready,
            State::NeedsYou,
            State::Failed,
            State::Waiting,
            State::Cancelled,
        ] {
            assert!(ends.get(&state) > Some(&100), "the simulation hardly ever reaches {state:?}");
        }
    }
}
