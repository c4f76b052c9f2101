//! Random work from several processes, killed at random moments, against a model of what must survive.
//! `PCC_FAULTS=long` makes over a thousand kills, and `PCC_SEED` picks the first seed. A seed fixes each worker's
//! choices, but not how the workers interleave.

mod aimed;
mod blow;
mod checks;
mod model;
mod steps;

use model::Model;

use crate::faults::is_long;
use crate::support::World;

const WORKERS: u64 = 3;
/// Then a new repository is made, since each check reads all that has been stored.
const ROUNDS: u64 = 20;

#[test]
fn random_work_survives_random_kills() {
    let wanted = if is_long() { 1_000 } else { 40 };
    let mut seed = std::env::var("PCC_SEED").map_or(1, |it| it.parse().unwrap());
    let mut kills = std::collections::BTreeMap::<String, usize>::new();
    while kills.values().sum::<usize>() < wanted {
        let model = Model::new(or_leave_out!(World::on("native")), seed);
        for round in 0..ROUNDS {
            let killed = std::thread::scope(|scope| {
                let work = |worker| {
                    let model = &model;
                    let own = (seed * ROUNDS + round) * WORKERS + worker;
                    scope.spawn(move || model.work_until_killed(fastrand::Rng::with_seed(own)))
                };
                let workers: Vec<_> = (0..WORKERS).map(work).collect();
                workers.into_iter().filter_map(|it| it.join().unwrap()).collect::<Vec<_>>()
            });
            model.check(&killed);
            killed.iter().for_each(|it| *kills.entry(it.verb().to_owned()).or_default() += 1);
        }
        model.wind_up();
        println!("after seed {seed}: {} kills, {kills:?}", kills.values().sum::<usize>());
        seed += 1;
    }
}
