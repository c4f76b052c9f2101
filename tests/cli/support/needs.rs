//! What a test needs from the machine. A test that lacks something says so, and under CI it fails.

use std::io::Write;
use std::process::Command;
use std::sync::OnceLock;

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
    match name {
        "docker" => {
            let is_there =
                *DOCKER.get_or_init(|| cfg!(target_os = "linux") && works("docker", "info"));
            need(is_there, "a running Docker engine on Linux")
        }
        "native" => {
            let launch = "--unshare-all --ro-bind / / --proc /proc true";
            need(
                *NATIVE.get_or_init(|| cfg!(target_os = "macos") || works("bwrap", launch)),
                "bubblewrap",
            )
        }
        other => panic!("no test knows how to look for the provider {other}"),
    }
}
