//! Writes to the stdin of a run's program: its prompt, and for Claude Code the user's later messages.
//!
//! Only the run's mailbox on the host feeds that stdin, so nothing that a sandbox or another session says arrives there.

use std::collections::HashSet;
use std::time::Duration;

use pcc_agent::claude::input;
use pcc_agent::stream::{Background, Turns};
use pcc_core::error::OrLog;
use pcc_sandbox::Stream;
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Supervisor;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long Claude Code may take to begin a turn for what it was given. A hook may have blocked that.
const TURN_TIMEOUT: Duration = Duration::from_secs(60);
/// How long messages are accepted while Claude Code only waits for its subagents.
const SUBAGENT_TIMEOUT: Duration = Duration::from_secs(600);

impl Supervisor<'_> {
    /// Writes the program's input and closes it. A command has no prompt, so it gets an empty stdin.
    pub(super) async fn write_input(&self, mut stdin: Stream, turns: &watch::Receiver<Turns>) {
        let prompt = self.prepared.request.task.prompt().unwrap_or_default();
        if self.run.manifest.takes_messages() {
            write(&mut stdin, &input::prompt_line(prompt)).await;
            self.pass_on_messages(&mut stdin, turns.clone()).await;
        } else {
            write(&mut stdin, prompt).await;
        }
        stdin.shutdown().await.or_trace("the program has closed its stdin");
    }

    /// Passes messages on until Claude Code has nothing left to do. It exits only once its stdin is closed.
    async fn pass_on_messages(&self, stdin: &mut Stream, mut turns: watch::Receiver<Turns>) {
        let mailbox = self.run.folder.dir().mailbox();
        let mut written = HashSet::new();
        let mut last_turn_at = Instant::now();
        loop {
            let state = turns.borrow_and_update().clone();
            self.confirm_messages(&state);
            let is_in_a_turn = state.has_begun && !state.is_between_turns;
            if is_in_a_turn {
                last_turn_at = Instant::now();
            }
            let patience = if state.background == Background::Agents {
                SUBAGENT_TIMEOUT
            } else if state.is_between_turns && mailbox.undelivered().is_empty() {
                Duration::ZERO
            } else {
                TURN_TIMEOUT
            };

            // Claude Code still answers what was written before its stdin was closed.
            let is_over = !is_in_a_turn && last_turn_at.elapsed() >= patience;
            if is_over {
                mailbox.close();
            }
            for message in mailbox.undelivered() {
                if written.insert(message.id.clone()) {
                    if message.interrupts && is_in_a_turn {
                        write(stdin, &input::interrupt_line(&message.id)).await;
                    }
                    write(stdin, &input::message_line(&message.id, &message.text)).await;
                }
            }
            if is_over {
                return;
            }

            // Only the end of a turn is acted on at once, since a streamed response changes the state with every word.
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                Ok(_) = turns.wait_for(|turns| turns.is_between_turns), if !state.is_between_turns => {}
            }
        }
    }

    /// Takes the messages that have entered the conversation out of the mailbox, and logs them.
    pub(super) fn confirm_messages(&self, turns: &Turns) {
        let mailbox = self.run.folder.dir().mailbox();
        for message in mailbox.undelivered() {
            if turns.message_ids.contains(&message.id) {
                self.run.save_message(&message.text).or_log("cannot store a message");
                mailbox.mark_delivered(&message);
                let text = self.run.redactor.redact(&message.text);
                self.events.note(format!("its agent has your message: {text}"));
            }
        }
    }
}

async fn write(stdin: &mut Stream, text: &str) {
    stdin.write_all(text.as_bytes()).await.or_trace("the program does not read its stdin");
}
