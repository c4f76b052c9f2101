//! Each input's limit, tried under a cap on memory. `docs/limits.md` lists them.

mod files;
mod merges;
mod requests;
mod sandbox;

use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::support::{Finished, World};

const CAP_KIB: u64 = 256 << 10;
const MIB: u64 = 1 << 20;

/// Git-pcc, and each process that it starts, can allocate no more than the cap.
fn command(world: &World, args: &[&str]) -> Command {
    let mut shell = world.command("/bin/sh");
    shell.args(["-ec", &format!("ulimit -d {CAP_KIB}; exec git-pcc \"$@\""), "sh"]).args(args);
    shell
}

fn capped(world: &World, args: &[&str]) -> Finished {
    Finished::of(&mut command(world, args))
}

fn fed(world: &World, args: &[&str], input: impl AsRef<Path>) -> Finished {
    Finished::of(command(world, args).stdin(File::open(world.repo.join(input)).unwrap()))
}

/// A file of zeros that takes no room on the disk.
fn hollow(world: &World, path: &str, len: u64) {
    world.write(path, "");
    File::options().write(true).open(world.repo.join(path)).unwrap().set_len(len).unwrap();
}

/// Nobody writes to it, so a plain read would wait for ever.
fn pipe(world: &World, path: &str) {
    world.write(path, "");
    world.shell(&world.repo, &format!("rm {path}; mkfifo {path}"));
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[cfg(target_os = "linux")]
#[test]
fn the_cap_stops_what_is_within_its_limit_but_does_not_fit() {
    let world = World::empty();
    hollow(&world, "large", 300 * MIB);
    capped(&world, &["merge-file", "large", "large", "large"]).refuses("out of memory");
}
