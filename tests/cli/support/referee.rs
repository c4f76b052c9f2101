//! Lets a test decide from outside whether a command in a sandbox succeeds.

use super::World;
use super::http::{Request, Response, Server};

/// A server that sandboxes report to, and that decides whether their command succeeds.
pub struct Referee(Server);

impl Referee {
    /// Starts the server, and lets the world's sandboxes reach it.
    pub fn start(world: &World, passes: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        let server = Server::start(move |request| {
            Response::new(if passes(request) { 200 } else { 500 }, "text/plain", "")
        });
        world.git(&["config", "pcc.sandbox.allowHost", &server.address()]);
        Self(server)
    }

    /// Returns a command that asks the server. `path` may have shell substitutions.
    pub fn ask(&self, path: &str) -> String {
        format!("curl -fsS --noproxy '' --proxy $HTTP_PROXY \"{}/{path}\"", self.0.url())
    }

    /// Returns the path of each request so far, without its slash.
    pub fn paths(&self) -> Vec<String> {
        self.0.requests().iter().map(|request| request.path[1..].to_owned()).collect()
    }
}
