//! Tells the user of their messages that a run's agent never got.

use pcc_core::RunReport;
use pcc_core::error::OrLog;
use pcc_core::process::blocking;
use pcc_repo::notifications::{self, NotificationKind};
use pcc_repo::state::sessions::Sessions;

use crate::run::Run;

impl Run {
    /// Refuses further messages, and returns the texts of those that were not delivered.
    pub(super) fn close_mailbox(&self) -> Vec<String> {
        let mailbox = self.folder.dir().mailbox();
        mailbox.close();
        mailbox.undelivered().into_iter().map(|message| message.text).collect()
    }

    /// Puts a notification for each into the inbox of the main checkout, since `send` has returned long ago.
    pub(super) async fn tell_of_undelivered_messages(&self, report: &RunReport) {
        for text in &report.undelivered_messages {
            let project = self.project.clone();
            let text = format!(
                "The run of {} ended before its agent got this message: {text}",
                report.name
            );
            let post = move || {
                let sessions = Sessions::load(&project)?;
                match sessions.all.iter().find(|session| session.checkout.is_main()) {
                    Some(main) => notifications::post_new(
                        &project,
                        main,
                        NotificationKind::Undelivered,
                        &text,
                    ),
                    None => Ok(()),
                }
            };
            blocking(post).await.or_log("cannot tell of a message that was not delivered");
        }
    }
}
