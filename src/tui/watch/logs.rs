//! Follows each session's log, and reads one only when it has grown.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use pcc_core::SessionName;
use pcc_repo::views::overview::transcript::Source;

use crate::tui::log_lines;
use crate::tui::state::State;
use crate::tui::updates::{Update, UpdateSender};

const INTERVAL: Duration = Duration::from_millis(300);
const STEPS_OF_THE_SELECTED: usize = 1000;
const STEPS_OF_THE_OTHERS: usize = 3;

/// The logs to follow, each with the number of steps to read from its end.
pub type Wanted = HashMap<SessionName, (Source, usize)>;

pub fn wanted(state: &State) -> Wanted {
    let mut wanted = Wanted::new();
    for (index, session) in state.sessions().iter().enumerate() {
        let Some(source) = &session.transcript else { continue };
        let limit =
            if index == state.selected { STEPS_OF_THE_SELECTED } else { STEPS_OF_THE_OTHERS };
        wanted.insert(session.row.name.clone(), (source.clone(), limit));
    }
    wanted
}

pub fn watch(requests: &Receiver<Wanted>, sender: &UpdateSender) {
    let mut wanted = Wanted::new();
    let mut versions_read = HashMap::new();
    loop {
        match requests.recv_timeout(INTERVAL) {
            Ok(request) => {
                let next = requests.try_iter().last().unwrap_or(request);
                versions_read.retain(|name, _| next.get(name) == wanted.get(name));
                wanted = next;
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
        }
        for (name, (source, limit)) in &wanted {
            let version = source.size_and_time();
            if versions_read.get(name) != Some(&version) {
                versions_read.insert(name.clone(), version);
                sender.send(Update::Log(name.clone(), log_lines::lines(source.last_steps(*limit))));
            }
        }
    }
}
