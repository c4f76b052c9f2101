//! Tests that no work is lost when git-pcc is killed. Several workers do random work in one
//! repository, and their commands are killed at random moments. After each round, the repository is
//! compared with a model of what must survive.
//!
//! `PCC_FAULTS=long` makes over a thousand kills, and `PCC_SEED` picks the first seed. A seed fixes
//! each worker's choices, but not how the workers interleave.

mod checks;
mod exact_moments;
mod kill;
mod model;
mod steps;

use model::Model;

use crate::faults::is_long;
use crate::support::World;

const WORKERS: u64 = 3;
/// How many rounds one repository is used for. Each check reads all that has been stored, so checks
/// get slower with every round.
const ROUNDS: u64 = 20;

#[test]
fn random_work_survives_random_kills() {
    let wanted_kills = if is_long() { 1_000 } else { 40 };
    let mut seed = std::env::var("PCC_SEED").map_or(1, |text| text.parse().unwrap());
    let mut kills_by_command = std::collections::BTreeMap::<String, usize>::new();
    while kills_by_command.values().sum::<usize>() < wanted_kills {
        let model = Model::new(or_leave_out!(World::on("native")), seed);
        for round in 0..ROUNDS {
            let killed = std::thread::scope(|scope| {
                let spawn_worker = |worker| {
                    let model = &model;
                    let worker_seed = (seed * ROUNDS + round) * WORKERS + worker;
                    scope.spawn(move || {
                        model.work_until_killed(fastrand::Rng::with_seed(worker_seed))
                    })
                };
                let workers: Vec<_> = (0..WORKERS).map(spawn_worker).collect();
                workers.into_iter().filter_map(|worker| worker.join().unwrap()).collect::<Vec<_>>()
            });
            model.check(&killed);
            for call in &killed {
                *kills_by_command.entry(call.verb().to_owned()).or_default() += 1;
            }
        }
        model.check_still_usable();
        println!(
            "after seed {seed}: {} kills, {kills_by_command:?}",
            kills_by_command.values().sum::<usize>()
        );
        seed += 1;
    }
}
