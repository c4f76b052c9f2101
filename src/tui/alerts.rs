//! Calls the user back when a session comes to need them, or finishes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use pcc_core::config::{self, Settings};
use pcc_core::error::{Error, Result};
use pcc_core::process::{NOTIFIER, Process, find_program};
use pcc_core::{RunId, SessionName, units};
use pcc_repo::views::overview::{Card, Phase};

use super::mailbox::{Mailbox, Update};

pub struct Alerts {
    has_bell: bool,
    notifier: Option<PathBuf>,
    /// `None` until the first look, which the user is there to see.
    before: Option<HashMap<SessionName, (Phase, Option<RunId>)>>,
}

impl Alerts {
    /// The flags beat the settings.
    pub fn new(settings: &Settings, bell: bool, notify: bool) -> Result<Self> {
        let is_on = |flag: bool, key| settings.value(flag.then_some(true), key);
        let missing = || {
            Error::environment(format!("desktop notifications need {}", NOTIFIER.0))
                .hint("install it, or leave out --notify and unset pcc.dashboard.notify")
        };
        let notifier = is_on(notify, config::DASHBOARD_NOTIFY)?
            .then(|| find_program(NOTIFIER.0).ok_or_else(missing));
        let has_bell = is_on(bell, config::DASHBOARD_BELL)?;
        Ok(Self { has_bell, notifier: notifier.transpose()?, before: None })
    }

    /// Only names and our own words, so that no agent's text reaches the desktop.
    fn news(&mut self, cards: &[Card]) -> Vec<String> {
        let standing = |it: &Card| (it.phase, it.run.as_ref().map(|run| run.id.clone()));
        let now = cards.iter().map(|it| (it.row.name.clone(), standing(it))).collect();
        let Some(before) = self.before.replace(now) else { return Vec::new() };
        let is_news = |card: &&Card| {
            let earlier = before.get(&card.row.name);
            let was_at_work = earlier.is_some_and(|(phase, _)| phase.is_at_work());
            let now = standing(card);
            match card.phase {
                Phase::Idle => was_at_work,
                // A short run may begin and end between two looks.
                Phase::Done => was_at_work || earlier.is_none_or(|(_, run)| *run != now.1),
                phase => phase.needs_the_user() && earlier != Some(&now),
            }
        };
        let sentence = |it: &Card| format!("{}: {}", it.row.name, it.phase.words());
        cards.iter().filter(is_news).map(sentence).collect()
    }

    pub(super) fn notice(&mut self, cards: &[Card], mailbox: &Mailbox) {
        let news = self.news(cards);
        if news.is_empty() {
            return;
        }
        if self.has_bell {
            // If the terminal is gone, the next frame says so.
            let _ = io::stdout().write_all(b"\x07").and_then(|()| io::stdout().flush());
        }
        if let Some(program) = &self.notifier {
            let text = units::some_of(&news);
            let notifier = Process::new(program).args(NOTIFIER.1).arg(text);
            let post = mailbox.post();
            std::thread::spawn(move || {
                let problem = match notifier.output() {
                    Ok(output) if output.success() => return,
                    Ok(output) => output.stderr,
                    Err(error) => error.sentence(),
                };
                post.send(Update::Notice(format!("{} failed: {problem}", NOTIFIER.0)));
            });
        }
    }
}
