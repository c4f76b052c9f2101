//! Tests the limit of each input, under a cap on memory. `docs/settings.md` lists them.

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

/// Returns a command in which git-pcc, and each process that it starts, can allocate no more than
/// the cap.
fn command(world: &World, args: &[&str]) -> Command {
    let mut shell = world.command("/bin/sh");
    shell.args(["-ec", &format!("ulimit -d {CAP_KIB}; exec git-pcc \"$@\""), "sh"]).args(args);
    shell
}

fn pcc_with_memory_cap(world: &World, args: &[&str]) -> Finished {
    Finished::of(&mut command(world, args))
}

fn pcc_with_input_file(world: &World, args: &[&str], input: impl AsRef<Path>) -> Finished {
    Finished::of(command(world, args).stdin(File::open(world.repo.join(input)).unwrap()))
}

/// Writes a file of zeros that takes no room on the disk.
fn write_sparse_file(world: &World, path: &str, len: u64) {
    world.write(path, "");
    File::options().write(true).open(world.repo.join(path)).unwrap().set_len(len).unwrap();
}

/// Makes a named pipe that nobody writes to, so a plain read would wait for ever.
fn make_fifo(world: &World, path: &str) {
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
    write_sparse_file(&world, "large", 300 * MIB);
    pcc_with_memory_cap(&world, &["merge-file", "large", "large", "large"])
        .refuses("out of memory");
}
