//! Tests that no work is lost when git-pcc is killed. Several workers do random work in one
//! repository while an editor saves files, and their commands are killed at random moments. After
//! each round, the repository is compared with a model of what must survive.
//!
//! `PCC_KILLS` says how many kills to make, and `PCC_SEED` picks the first seed. A seed fixes each
//! worker's choices, but not how the workers interleave.

mod checks;
mod editor;
mod exact_moments;
mod kill;
mod model;
mod steps;
mod tasks;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use model::Model;
use steps::Call;

use crate::backlog::scripted_world;
use crate::histories::number_from_env;

const WORKERS: u64 = 3;
/// How many rounds one repository is used for. Each check reads all that has been stored, so checks
/// get slower with every round.
const ROUNDS: u64 = 10;

#[test]
fn random_work_survives_random_kills() {
    let wanted_kills = number_from_env("PCC_KILLS", 40);
    let mut seed = number_from_env("PCC_SEED", 1);
    let mut kills_by_command = BTreeMap::<String, u64>::new();
    while kills_by_command.values().sum::<u64>() < wanted_kills {
        let world = or_leave_out!(scripted_world());
        if let Some(program) = std::env::var_os("PCC_PROGRAM") {
            world.use_program(&std::fs::canonicalize(program).unwrap());
        }
        let model = Model::new(world, seed);
        for round in 0..ROUNDS {
            let killed = run_round(&model, seed * ROUNDS + round);
            let last_of_each: Vec<_> = killed.iter().filter_map(|calls| calls.last()).collect();
            model.check(&last_of_each);
            for call in killed.iter().flatten() {
                *kills_by_command.entry(call.verb().to_owned()).or_default() += 1;
            }
        }
        model.check_still_usable();
        println!(
            "after seed {seed}: {} kills, {kills_by_command:?}",
            kills_by_command.values().sum::<u64>()
        );
        seed += 1;
    }
}

/// Has the workers take their steps, and returns the commands of each that were killed.
fn run_round(model: &Model, seed: u64) -> Vec<Vec<Call>> {
    let is_over = AtomicBool::new(false);
    let mut rng = Rng::with_seed(seed);
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..WORKERS {
            let own_rng = rng.fork();
            workers.push(scope.spawn(move || model.work(own_rng)));
        }
        scope.spawn(|| model.save_files_until(&is_over, rng));
        let results: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
        is_over.store(true, Ordering::Relaxed);
        results.into_iter().map(|result| result.unwrap()).collect()
    })
}
