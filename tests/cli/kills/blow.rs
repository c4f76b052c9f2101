//! Runs git-pcc, and sends `kill -9` to it or to all that it has started.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::Finished;

#[derive(Clone, Copy, Debug)]
pub enum Reach {
    /// As the kernel does when memory runs out. Its gits go on.
    Itself,
    Group,
    /// As when its container is stopped.
    Tree,
}

#[derive(Clone, Copy, Debug)]
pub struct Blow {
    pub reach: Reach,
    pub after: Duration,
    /// Counts from when a change is under way, which few blows would hit by chance.
    pub is_aimed: bool,
}

/// Each is stopped first, so that it starts nothing more and no child's id is given out again.
fn kill_tree(pid: Pid) {
    let _ = kill_process(pid, Signal::STOP);
    for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let ids = children.split_whitespace().filter_map(|it| Pid::from_raw(it.parse().ok()?));
        ids.for_each(kill_tree);
    }
    let _ = kill_process(pid, Signal::KILL);
}

/// The code is -1 if the blow has hit.
pub fn run(command: &mut Command, state: &Path, blow: Option<Blow>) -> Finished {
    // Pipes would stay open in what outlives it.
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().unwrap());
    let Ok(mut child) = command.process_group(0).stdout(stdout).stderr(stderr).spawn() else {
        return Finished { code: 2, stdout: String::new(), stderr: "its folder is gone".into() };
    };
    if let Some(Blow { reach, after, is_aimed }) = blow {
        let has_any = |name| fs::read_dir(state.join(name)).is_ok_and(|mut it| it.next().is_some());
        let pid = Pid::from_child(&child);
        let mut since = None;
        while child.try_wait().unwrap().is_none() {
            if since.is_none() && (!is_aimed || has_any("underway")) {
                since = Some(Instant::now());
            }
            if since.is_some_and(|it| it.elapsed() >= after) {
                match reach {
                    Reach::Itself => child.kill().unwrap(),
                    Reach::Group => kill_process_group(pid, Signal::KILL).unwrap(),
                    Reach::Tree => kill_tree(pid),
                }
                break;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }
    let code = child.wait().unwrap().code().unwrap_or(-1);
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    Finished { code, stdout, stderr }
}
