//! Measures each provider beside local Docker. It needs what `scripts/test` installs, and `scripts/cluster start`.

use std::process::Command;

use crate::measure::{in_turns, timed, watch};
use crate::places::ProviderService;
use crate::repository::{Bench, noise, source};
use crate::table::{Table, ratio};

const REMOTE: [&str; 6] =
    ["docker-pool", "docker-remote", "kubernetes", "e2b", "daytona", "cloudflare"];

fn run(bench: &Bench, place: Option<&ProviderService>, script: &str) -> Command {
    let provider = place.map_or("docker --docker-image host", |place| place.name);
    let mut command = bench.command(&format!("git-pcc sandbox --provider {provider} -- sh -ec"));
    command
        .arg(script)
        .envs(place.iter().flat_map(|place| place.variables()))
        .env("PCC_DOCKER_POOL_IDLE", "60s");
    command
}

fn places() -> [ProviderService; 6] {
    REMOTE.map(|name| ProviderService::start(name).expect("see the line above"))
}

pub fn whole_run(table: &mut Table) {
    let bench = Bench::of_files(2000, source);
    let places = places();
    let [times @ .., docker] =
        in_turns::<7>(7, |which, _| timed(&mut run(&bench, places.get(which), "touch new")).0);
    for (name, seconds) in REMOTE.iter().zip(times) {
        table.add_ratio(&format!("`sandbox -- touch new`, {name}"), "docker", seconds, docker);
    }
}

pub fn large(table: &mut Table) {
    let bench = Bench::of_files(2000, noise);
    let script = "test $(ls src/*/* | wc -l) = 2000; head -c 50000000 /dev/urandom > new.bin";
    let docker = watch(&mut run(&bench, None, script)).seconds;
    for place in places() {
        let ours = watch(&mut run(&bench, Some(&place), script));
        let figure = format!("{}, {:.0} MB", ratio(ours.seconds, docker), ours.peak_mb);
        table.add(&format!("500 MB, adding 50 MB, {}", place.name), "docker", figure);
    }
}
