//! What a test needs from the machine. A test that lacks something says so, and under CI it fails.
//! Under `scripts/test NAME`, each thing is installed or started when the first test asks for it.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};

/// `scripts/test NAME` sets this to the folder in which `scripts/setup` notes what it has started.
const ON_DEMAND: &str = "PCC_TEST_STARTED";

/// Has `scripts/setup` install or start the thing of that name, if `scripts/test` has left that to the tests.
pub fn provide(name: &str) {
    static OUTCOMES: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
    if std::env::var_os(ON_DEMAND).is_none() {
        return;
    }
    // The lock is held while the script runs, since package managers cannot run side by side.
    let has_succeeded = *OUTCOMES.lock().unwrap().entry(name.to_owned()).or_insert_with(|| {
        let mut setup = Command::new(project_file("scripts/setup"));
        setup.arg(name).stdin(Stdio::null()).status().is_ok_and(|status| status.success())
    });
    assert!(has_succeeded, "`scripts/setup {name}` failed; its messages are above");
}

/// Like [`need`], for a thing that `scripts/setup NAME` provides.
pub fn from_setup(name: &str, is_there: impl FnOnce() -> bool) -> bool {
    provide(name);
    need(is_there(), &format!("{name}, which `scripts/setup {name}` provides"))
}

pub fn need(is_there: bool, what: &str) -> bool {
    if !is_there {
        let message = format!(
            "LEFT OUT: {} needs {what}\n",
            std::thread::current().name().unwrap_or("a test")
        );
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{message}");
        // Past the test harness, which hides the output of a test that passes.
        std::io::stderr().write_all(message.as_bytes()).unwrap();
    }
    is_there
}

fn works(program: &str, args: &str) -> bool {
    let kept = ["PATH", "DOCKER_HOST"].map(|name| Some(name).zip(std::env::var_os(name)));
    let output = Command::new(program)
        .args(args.split(' '))
        .env_clear()
        .envs(kept.into_iter().flatten())
        .output();
    output.is_ok_and(|output| output.status.success())
}

pub fn provider(name: &str) -> bool {
    static DOCKER: OnceLock<bool> = OnceLock::new();
    static NATIVE: OnceLock<bool> = OnceLock::new();
    provide("sandbox-tools");
    match name {
        "docker" => {
            provide("docker");
            let is_there =
                *DOCKER.get_or_init(|| cfg!(target_os = "linux") && works("docker", "info"));
            need(is_there, "a running Docker engine on Linux")
        }
        "native" => {
            provide("bwrap");
            let launch = "--unshare-all --ro-bind / / --proc /proc true";
            need(
                *NATIVE.get_or_init(|| cfg!(target_os = "macos") || works("bwrap", launch)),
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
