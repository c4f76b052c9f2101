//! Tests how `git pcc land` spends checks and agent runs.

mod batches;
mod flakes;
mod moving_target;
mod repairs;
mod slots;

use serde_json::Value;

use crate::support::http::{Request, Response, Server};
use crate::support::{World, rows};

/// A check that fails on any commit with a file whose name ends in `.bad`.
const NO_BAD_FILE: &str = "! ls *.bad";

/// Makes a session that has committed one new file.
fn add_file(world: &World, session: &str, file: &str) {
    world.session(
        session,
        &format!("echo {session} > {file}; git add .; git commit -qm 'Add {file}'"),
    );
}

/// Makes the sessions `s00`, `s01` and so on. Those at the positions in `bad` fail [`NO_BAD_FILE`].
fn add_sessions(world: &World, count: usize, bad: &[usize]) {
    for number in 0..count {
        let name = format!("s{number:02}");
        let ending = if bad.contains(&number) { "bad" } else { "good" };
        add_file(world, &name, &format!("{name}.{ending}"));
    }
}

/// Runs `git pcc land --all --json` with more options, asserts its exit status, and returns its report.
#[track_caller]
fn land_all(world: &World, options: &[&str], status: i32) -> Value {
    world.pcc(&[&["land", "--all", "--json"], options].concat()).exits(status).json()
}

/// Returns the name and the outcome of each session that did not land.
fn not_landed(report: &Value) -> Vec<String> {
    let mut outcomes = rows(&report["sessions"], &["name", "outcome"]);
    outcomes.retain(|row| !row.ends_with(" landed"));
    outcomes
}

/// Returns each commit that `main` has pointed to, oldest first.
fn commits_of_main(world: &World) -> Vec<String> {
    world.git(&["reflog", "--format=%H", "main"]).lines().rev().map(str::to_owned).collect()
}

/// A server that sandboxes report to, and that decides whether their command succeeds.
struct Referee(Server);

impl Referee {
    /// Starts the server, and lets the world's sandboxes reach it.
    fn start(world: &World, passes: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        let server = Server::start(move |request| {
            Response::new(if passes(request) { 200 } else { 500 }, "text/plain", "")
        });
        world.git(&["config", "pcc.sandbox.allowHost", &server.address()]);
        Self(server)
    }

    /// Returns a command that asks the server. `path` may have shell substitutions.
    fn ask(&self, path: &str) -> String {
        format!("curl -fsS --noproxy '' --proxy $HTTP_PROXY \"{}/{path}\"", self.0.url())
    }

    /// Returns the path of each request so far, without its slash.
    fn paths(&self) -> Vec<String> {
        self.0.requests().iter().map(|request| request.path[1..].to_owned()).collect()
    }
}
