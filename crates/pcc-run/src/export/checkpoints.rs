//! Saves a running sandbox's work every so often.

use std::time::{Duration, Instant};

use pcc_repo::coordination::background;
use pcc_sandbox::Channel;
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio::time::sleep;

use super::{Checkpoints, EXPORT_TIMEOUT};
use crate::events::EventSink;
use crate::run::Run;

const FAILURES_BEFORE_WARNING: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(5 * 60);

/// A request for a checkpoint now. It is dropped once the checkpoint has been taken, which tells the requester.
pub type CheckpointRequest = oneshot::Sender<()>;

pub struct CheckpointSchedule {
    pub interval: Duration,
    pub requests: mpsc::Receiver<CheckpointRequest>,
    /// Whether new work wakes the background forecast, which notifies other sessions of conflicts.
    pub notifies_others: bool,
}

impl Run {
    /// Takes checkpoints until `stopped` is set. One that is under way is never abandoned, so that the final export has
    /// the files to itself.
    pub(crate) async fn checkpoint_until(
        &self,
        channel: &Channel,
        stopped: &SetOnce<()>,
        CheckpointSchedule { interval, mut requests, notifies_others }: CheckpointSchedule,
        events: &EventSink,
    ) {
        let mut last = Checkpoints::new();
        let mut failures = 0;
        let mut pause = interval;
        loop {
            let _request = tokio::select! {
                biased;
                _ = stopped.wait() => return,
                Some(request) = requests.recv() => Some(request),
                () = sleep(pause) => None,
            };
            let began = Instant::now();
            let before = last.clone();
            let save = async {
                let work_saved = self.checkpoint(channel, &mut last).await;
                let conversation_saved = self.save_conversation(channel).await;
                work_saved.and(conversation_saved)
            };
            let overdue = async {
                stopped.wait().await;
                sleep(EXPORT_TIMEOUT).await;
                channel.close();
                std::future::pending().await
            };
            match tokio::select! { saved = save => saved, never = overdue => never } {
                Ok(()) => failures = 0,
                // Files that change while they are read make one fail now and then.
                Err(error) => {
                    failures += 1;
                    if failures == FAILURES_BEFORE_WARNING && !stopped.initialized() {
                        events.warn(format!("checkpoints are failing: {error}"));
                    }
                }
            }
            if notifies_others && last != before {
                background::start_refresh_and_reap(
                    self.project.repo.common_dir(),
                    background::Urgency::Now,
                );
            }
            // In a huge repository, checkpoints take no more than a tenth of the time. One that waited out a pause
            // or a lost connection says nothing of their cost, so the wait has a limit.
            pause = interval.max((began.elapsed() * 9).min(MAX_PAUSE));
        }
    }
}
