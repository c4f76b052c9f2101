//! Has the linker make the program quicker to load, since that is most of the time that a hook takes. The relocations
//! are packed, and the unwinder is linked in, so that `libgcc_s` need not be loaded.

use std::env;
use std::process::Command;

/// The first version of glibc that can load packed relocations.
const MIN_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The shipped archives must also run on older systems. Their profile is not derived from `release`.
    let is_for_this_machine = env::var("PROFILE").is_ok_and(|profile| profile == "release")
        && env::var("TARGET") == env::var("HOST");
    if is_for_this_machine && glibc_version().is_some_and(|version| version >= MIN_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
}

/// Returns `None` on a system that has another C library.
fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
