//! Reloads the sessions: at once when asked or when an agent's state changes, soon when work changes, and otherwise
//! only now and then.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use pcc_repo::project::Project;
use pcc_repo::views::overview::OverviewLoader;

use super::throttle::Throttle;
use crate::tui::updates::{Update, UpdateSender};

const FINGERPRINT_INTERVAL: Duration = Duration::from_secs(1);

pub fn watch(git_dir: &Path, requests: &Receiver<()>, sender: &UpdateSender) {
    let mut loader = OverviewLoader::default();
    let mut throttle = Throttle::default();
    loop {
        let baseline = throttle.measure(|| {
            // The project is opened again, since the settings may have changed.
            let project = match Project::open_git_dir(git_dir) {
                Ok(project) => project,
                Err(error) => {
                    sender.send(Update::Overview(Err(error)));
                    return None;
                }
            };
            // The fingerprint is taken first, so that a change during the load causes another.
            let fingerprint = loader.fingerprint(&project);
            sender.send(Update::Overview(loader.load(&project)));
            Some((project, fingerprint))
        });
        let loaded_at = Instant::now();

        loop {
            match requests.recv_timeout(FINGERPRINT_INTERVAL) {
                Ok(()) => {
                    // One load answers all requests that are waiting.
                    while requests.try_recv().is_ok() {}
                    break;
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }

            let mut pause = throttle.quiet_pause();
            if let Some((project, before)) = &baseline {
                let now = loader.fingerprint(project);
                if now.states != before.states {
                    pause = Duration::ZERO;
                } else if now.work != before.work {
                    pause = throttle.busy_pause();
                }
            }
            if loaded_at.elapsed() >= pause {
                break;
            }
        }
    }
}
