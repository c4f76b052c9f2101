//! Runs git-pcc, and sends SIGKILL to it or to everything that it has started.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{Finished, ignore_failure};

/// Which processes a kill hits.
#[derive(Clone, Copy, Debug)]
pub enum KillScope {
    /// Only git-pcc dies, as when memory runs out. The git processes that it started go on.
    Process,
    /// Its process group dies.
    Group,
    /// All of its descendants die with it, as when its container is stopped.
    Tree,
}

/// When and how to kill a command.
#[derive(Clone, Copy, Debug)]
pub struct Kill {
    pub scope: KillScope,
    pub delay: Duration,
    /// Whether the delay counts from when git-pcc writes an intent, and not from its start. An
    /// intent exists only while a change is half done, which few kills would hit by chance.
    pub waits_for_intent: bool,
}

/// Runs the command to its end, or until `kill` is due. The exit code is -1 if it was killed.
/// `state_dir` is git-pcc's folder in the git directory.
pub fn run(command: &mut Command, state_dir: &Path, kill: Option<Kill>) -> Finished {
    // The output goes to files, since processes that outlive the command would keep pipes open.
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().unwrap());
    let Ok(mut child) = command.process_group(0).stdout(stdout).stderr(stderr).spawn() else {
        return Finished { code: 2, stdout: String::new(), stderr: "its folder is gone".into() };
    };
    if let Some(kill) = kill {
        kill_when_due(&mut child, state_dir, kill);
    }

    let code = child.wait().unwrap().code().unwrap_or(-1);
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    Finished { code, stdout, stderr }
}

/// Returns once the child has been killed, or has exited by itself.
fn kill_when_due(child: &mut Child, state_dir: &Path, kill: Kill) {
    let has_intent = || {
        fs::read_dir(state_dir.join("underway")).is_ok_and(|mut intents| intents.next().is_some())
    };
    let pid = Pid::from_child(child);
    let mut timer = None;
    while child.try_wait().unwrap().is_none() {
        if timer.is_none() && (!kill.waits_for_intent || has_intent()) {
            timer = Some(Instant::now());
        }
        if timer.is_some_and(|started| started.elapsed() >= kill.delay) {
            match kill.scope {
                KillScope::Process => child.kill().unwrap(),
                KillScope::Group => kill_process_group(pid, Signal::KILL).unwrap(),
                KillScope::Tree => kill_tree(pid),
            }
            return;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// Kills a process and its descendants. Each is stopped first, so that it starts nothing more and
/// the ids of its children cannot be reused.
fn kill_tree(pid: Pid) {
    ignore_failure(kill_process(pid, Signal::STOP), "it may have exited");
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
            kill_tree(child);
        }
    }
    ignore_failure(kill_process(pid, Signal::KILL), "it may have exited");
}
