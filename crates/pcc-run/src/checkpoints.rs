//! Saves a running sandbox's work every so often.

use std::time::{Duration, Instant};

use pcc_repo::coordination::background;
use pcc_sandbox::Channel;
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio::time::sleep;

use crate::export::Checkpoints;
use crate::finish::EXPORT_TIMEOUT;
use crate::{EventSink, Run};

const MAX_PAUSE: Duration = Duration::from_secs(5 * 60);

pub struct Schedule {
    pub interval: Duration,
    /// Each wants one now, and hears of it when its sender is dropped.
    pub asked: mpsc::Receiver<oneshot::Sender<()>>,
    pub tells_others: bool,
}

impl Run {
    /// A checkpoint under way is never abandoned, so that the last export has the files to itself.
    pub(super) async fn checkpoint_until(
        &self,
        channel: &Channel,
        stopped: &SetOnce<()>,
        Schedule { interval, mut asked, tells_others }: Schedule,
        feed: &EventSink,
    ) {
        let mut last = Checkpoints::new();
        let mut failures = 0;
        let mut pause = interval;
        loop {
            let _asker = tokio::select! {
                biased;
                _ = stopped.wait() => return,
                Some(asker) = asked.recv() => Some(asker),
                () = sleep(pause) => None,
            };
            let began = Instant::now();
            let before = last.clone();
            let save = async {
                self.checkpoint(channel, &mut last).await.and(self.save_conversation(channel).await)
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
                    if failures == 3 && !stopped.initialized() {
                        feed.warn(format!("checkpoints are failing: {error}"));
                    }
                }
            }
            if tells_others && last != before {
                background::wake_and_forget(
                    self.project.repo.common_dir(),
                    background::Urgency::Now,
                );
            }
            // In a huge repository, checkpoints take no more than a tenth of the time. One that waited out a pause
            // or a lost connection says nothing of that.
            pause = interval.max((began.elapsed() * 9).min(MAX_PAUSE));
        }
    }
}
