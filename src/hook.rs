//! What git's and Claude Code's hooks call. Whatever goes wrong here, the status is 0: Claude Code takes 2
//! as an order to block, so not even the parser of the other commands is used.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::agent::event::Event;
use crate::git::LOCAL_VARIABLES;
use crate::ops::observe;
use crate::process::{Process, this_program};

/// An event holds a tool's whole input and output.
const MAX_EVENT: u64 = 256 << 20;
/// A snapshot that takes longer goes on while the agent does. Claude Code gives SessionEnd 1.5 seconds.
const SNAPSHOT_WAIT: Duration = Duration::from_secs(1);
const TURN: &str = "turn-ended";

pub fn run(args: &[OsString]) {
    let _ = std::panic::catch_unwind(|| match args.first().and_then(|name| name.to_str()) {
        Some("claude") => drop(from_claude()),
        Some(TURN) => drop(observe::turn_ended(Path::new("."))),
        Some(hook) => {
            if let Some(warning) = observe::git_event(hook) {
                let _ = writeln!(io::stderr(), "git-pcc: {warning}");
            }
        }
        None => {}
    });
}

fn from_claude() -> Option<()> {
    let mut input = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin().take(MAX_EVENT).read_to_end(&mut input).ok()?;
    }
    let event: Event =
        serde_json::from_slice(input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&input)).ok()?;
    let place = observe::agent_event(&event).filter(|_| event.ends_a_turn())?;
    let worker =
        Process::new(this_program().ok()?).args(["hook", TURN]).without_env(LOCAL_VARIABLES);
    let mut worker =
        worker.current_dir(&place.root).detached().spawn(Stdio::null(), Stdio::null()).ok()?;
    let began = Instant::now();
    while worker.try_wait().ok()?.is_none() && began.elapsed() < SNAPSHOT_WAIT {
        std::thread::sleep(Duration::from_millis(2));
    }
    Some(())
}
