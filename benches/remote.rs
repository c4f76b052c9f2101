//! Measures each provider beside local Docker. `docs/benchmarks.md` has the method and the figures.
//! Give `startup` or `large` to run one part. Needs what `scripts/test` installs, and `scripts/cluster start`.

#[path = "../tests/cli/support/needs.rs"]
mod needs;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cli/support/places.rs"]
mod places;
mod support;

use std::process::Command;

use places::Place;
use support::{Bench, in_turns, run_parts, source, watch};

const REMOTE: [&str; 6] =
    ["docker-pool", "docker-remote", "kubernetes", "e2b", "daytona", "cloudflare"];

fn run(bench: &Bench, place: Option<&Place>, script: &str) -> Command {
    let provider = place.map_or("docker --docker-image host", |it| it.name);
    let mut command = bench.command(&format!("git-pcc sandbox --provider {provider} -- sh -ec"));
    command
        .arg(script)
        .envs(place.iter().flat_map(|it| it.variables()))
        .env("PCC_DOCKER_POOL_IDLE", "60s");
    command
}

fn places() -> [Option<Place>; 7] {
    std::array::from_fn(|at| {
        at.checked_sub(1).map(|at| Place::start(REMOTE[at]).expect("see the line above"))
    })
}

fn name(place: &Option<Place>) -> &str {
    place.as_ref().map_or("docker", |it| it.name)
}

fn startup() {
    let (bench, places) = (Bench::new(2000, source), places());
    let times: [f64; 7] =
        in_turns(7, |which, _| watch(&mut run(&bench, places[which].as_ref(), "touch new")).1);
    for (place, time) in places.iter().zip(times) {
        println!("2,000 files, {}: {time:.0} ms, {:.2}x docker", name(place), time / times[0]);
    }
}

fn large() {
    let (bench, mut baseline) = (Bench::new(2000, support::noise), None);
    for place in places() {
        let (_, seconds, peak) = watch(&mut run(
            &bench,
            place.as_ref(),
            "test $(ls src/*/* | wc -l) = 2000; head -c 50000000 /dev/urandom > new.bin",
        ));
        let ratio = seconds / *baseline.get_or_insert(seconds);
        println!(
            "500 MB repository, adding 50 MB, {}: {seconds:.0} s, {ratio:.1}x docker, supervisor at most {peak:.0} MB",
            name(&place)
        );
    }
}

fn main() {
    run_parts(&[("startup", startup), ("large", large)]);
}
