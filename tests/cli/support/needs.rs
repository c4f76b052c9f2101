//! Checks that the machine has what a test needs. A test that lacks something prints `LEFT OUT`,
//! and under CI it fails. Under `scripts/test NAME`, each tool is installed or started when the
//! first test asks for it.
//!
//! The providers' contract tests and the benchmarks include this file too.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};

/// `scripts/test NAME` sets this to the folder in which `scripts/setup` notes what it has started.
const ON_DEMAND: &str = "PCC_TEST_STARTED";

/// Runs `scripts/setup NAME` once, if `scripts/test` has left installation to the tests.
pub fn provide(name: &str) {
    static OUTCOMES: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
    if std::env::var_os(ON_DEMAND).is_none() {
        return;
    }
    // The lock is held while the script runs, since package managers cannot run side by side.
    let succeeded = *OUTCOMES.lock().unwrap().entry(name.to_owned()).or_insert_with(|| {
        let mut setup = Command::new(project_file("scripts/setup"));
        setup.arg(name).stdin(Stdio::null()).status().is_ok_and(|status| status.success())
    });
    assert!(succeeded, "`scripts/setup {name}` failed; its messages are above");
}

/// Provides a tool with `scripts/setup NAME`, and then checks for it as [`need`] does.
pub fn from_setup(name: &str, is_available: impl FnOnce() -> bool) -> bool {
    provide(name);
    need(is_available(), &format!("{name}, which `scripts/setup {name}` provides"))
}

/// Returns `is_available`. If that is false, reports that the test is left out because it needs
/// `what`, or fails the test under CI.
pub fn need(is_available: bool, what: &str) -> bool {
    if !is_available {
        let message = format!(
            "LEFT OUT: {} needs {what}\n",
            std::thread::current().name().unwrap_or("a test")
        );
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{message}");
        // Unlike `eprintln!`, this bypasses the test harness, which hides a passing test's output.
        std::io::stderr().write_all(message.as_bytes()).unwrap();
    }
    is_available
}

/// Returns a command that inherits only `PATH` and `DOCKER_HOST` from the user's environment.
pub fn clean_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    for name in ["PATH", "DOCKER_HOST"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command
}

/// Returns whether a program can be started and exits with 0. Spaces separate the arguments.
fn succeeds(program: &str, args: &str) -> bool {
    let output = clean_command(program).args(args.split(' ')).output();
    output.is_ok_and(|output| output.status.success())
}

/// Discards the result of a step that is allowed to fail. The reason is for the reader.
pub fn ignore_failure<T, E>(_result: Result<T, E>, _reason: &str) {}

/// Returns whether the local provider `docker` or `native` works here, reporting as [`need`] does.
pub fn provider(name: &str) -> bool {
    static DOCKER: OnceLock<bool> = OnceLock::new();
    static NATIVE: OnceLock<bool> = OnceLock::new();
    provide("sandbox-tools");
    match name {
        "docker" => {
            provide("docker");
            let is_available =
                *DOCKER.get_or_init(|| cfg!(target_os = "linux") && succeeds("docker", "info"));
            need(is_available, "a running Docker engine on Linux")
        }
        "native" => {
            provide("bwrap");
            let launch = "--unshare-all --ro-bind / / --proc /proc true";
            need(
                *NATIVE.get_or_init(|| cfg!(target_os = "macos") || succeeds("bwrap", launch)),
                "bubblewrap",
            )
        }
        other => panic!("no test knows how to look for the provider {other}"),
    }
}

/// Returns a path from the top of the workspace, whichever crate's tests include this file.
pub fn project_file(path: &str) -> std::path::PathBuf {
    let mut folders = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    folders.find(|folder| folder.join("Cargo.lock").exists()).unwrap().join(path)
}
