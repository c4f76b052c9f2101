//! Looks at the sessions: at once when asked or when an agent's state changes, soon when work does, and
//! otherwise only now and then.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use pcc_repo::project::Project;
use pcc_repo::views::overview::Observer;

use super::pace::Pace;
use crate::tui::mailbox::{Post, Update};

const PULSE_INTERVAL: Duration = Duration::from_secs(1);

pub fn watch(git_dir: &Path, requests: &Receiver<()>, post: &Post) {
    let mut observer = Observer::default();
    let mut pace = Pace::default();
    loop {
        let before = pace.measure(|| {
            // Opened anew, since the settings may have changed.
            let project = Project::at(git_dir);
            // Taken first, so that what changes during the look is looked at again.
            let before = project.clone().ok().map(|project| (observer.pulse(&project), project));
            post.send(Update::Overview(project.and_then(|project| observer.look(&project))));
            before
        });
        let looked = Instant::now();
        loop {
            match requests.recv_timeout(PULSE_INTERVAL) {
                Ok(()) => break requests.try_iter().for_each(drop),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let pause = match before.as_ref().map(|(then, project)| (then, observer.pulse(project)))
            {
                Some((then, now)) if now.states != then.states => Duration::ZERO,
                Some((then, now)) if now.work != then.work => pace.busy_pause(),
                _ => pace.quiet_pause(),
            };
            if looked.elapsed() >= pause {
                break;
            }
        }
    }
}
