//! A tour of `init` and `sandbox forward`.

use crate::compatibility::tour::Tour;
use crate::environment::commit_files;
use crate::support::{World, eventually};

#[test]
fn commands() {
    let world = or_leave_out!(World::on("native"));
    let mut tour = Tour::default();
    let container = r#"{ "privileged": true, "build": { "dockerfile": "README.md" } }"#;
    commit_files(&world, &[("Cargo.toml", ""), (".devcontainer.json", container)]);
    tour.call(&world, 0, "init --dry-run --allow-host example.com");

    world.git(&["rm", "-q", "Cargo.toml"]);
    world.commit(".devcontainer.json", r#"{ "postCreateCommand": "true" }"#);
    tour.call(&world, 1, "init --yes --check false");
    tour.call(&world, 0, "init --yes --check true");

    world.start_paused(&[], "", "");
    let forward = world.spawn(&["sandbox", "forward", "job", "7000", "--local-port=0", "--json"]);
    eventually("it listens", || world.read(world.root.join("stdout")).contains('}'));
    world.release();
    tour.add_report("sandbox forward", &world.wait(forward).exits(0).json());
    tour.check("environment");
}
