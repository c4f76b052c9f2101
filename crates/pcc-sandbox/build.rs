//! Compiles the guest, which is embedded in the binary and copied into each sandbox.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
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
