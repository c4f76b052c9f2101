//! Compiles the guest, which is embedded in the binary and copied into each sandbox.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// The variable that names a folder of guests for Linux, as `scripts/linux-guests` fills it.
const LINUX_GUESTS: &str = "PCC_LINUX_GUESTS";

fn main() {
    compile_own_guest();
    copy_linux_guests();
}

/// Copies the guests that a release embeds for other machines. Without them, empty files take their place.
fn copy_linux_guests() {
    println!("cargo::rerun-if-env-changed={LINUX_GUESTS}");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for name in ["guest-x86_64", "guest-aarch64"] {
        let mut guest = Vec::new();
        if let Some(folder) = env::var_os(LINUX_GUESTS) {
            let path = PathBuf::from(folder).join(name);
            println!("cargo::rerun-if-changed={}", path.display());
            guest = fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        }
        fs::write(out_dir.join(name), guest).expect("OUT_DIR is writable");
    }
}

fn compile_own_guest() {
    println!("cargo::rerun-if-changed=guest");
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["guest/main.rs", "--edition=2024", "--crate-name=pcc_guest"])
        .args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols"])
        .arg("--target")
        .arg(variable("TARGET"))
        .arg("-o")
        .arg(PathBuf::from(variable("OUT_DIR")).join("guest"));
    if variable("CARGO_CFG_TARGET_OS") == "linux" {
        // Static, so that it runs in any image whatever C library that has.
        rustc.arg("-Ctarget-feature=+crt-static");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc starts");
    assert!(
        status.success(),
        "the guest did not compile; on Linux it needs the static C library (libc6-dev, glibc-static)"
    );
}
