//! Has the linker pack the program's relocations. The loader reads all of them at every start, which is a fifth of the
//! time that a hook takes.

use std::env;
use std::process::Command;

/// The first version of glibc that can load such a program.
const MIN_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The shipped archives must also run on older systems. Their profile is not derived from `release`.
    let is_for_this_machine = env::var("PROFILE").is_ok_and(|profile| profile == "release")
        && env::var("TARGET") == env::var("HOST");
    if is_for_this_machine && glibc_version().is_some_and(|version| version >= MIN_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Returns `None` on a system that has another C library.
fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
