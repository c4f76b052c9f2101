//! Follows each session's log, and reads one only when it has grown.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use pcc_core::SessionName;
use pcc_repo::views::overview::trail::Source;

use crate::tui::mailbox::{Post, Update};
use crate::tui::state::State;
use crate::tui::steps;

const INTERVAL: Duration = Duration::from_millis(300);
const STEPS_OF_THE_SELECTED: usize = 1000;
const STEPS_OF_THE_OTHERS: usize = 3;

/// With how many steps of each.
pub type Wanted = HashMap<SessionName, (Source, usize)>;

pub fn wanted(state: &State) -> Wanted {
    let most = |at| if at == state.selected { STEPS_OF_THE_SELECTED } else { STEPS_OF_THE_OTHERS };
    state
        .cards()
        .iter()
        .enumerate()
        .filter_map(|(at, card)| Some((card.row.name.clone(), (card.trail.clone()?, most(at)))))
        .collect()
}

pub fn watch(orders: &Receiver<Wanted>, post: &Post) {
    let mut wanted = Wanted::new();
    let mut read = HashMap::new();
    loop {
        match orders.recv_timeout(INTERVAL) {
            Ok(order) => {
                let next = orders.try_iter().last().unwrap_or(order);
                read.retain(|name, _| next.get(name) == wanted.get(name));
                wanted = next;
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
        }
        for (name, (source, most)) in &wanted {
            let stamp = source.stamp();
            if read.get(name) != Some(&stamp) {
                read.insert(name.clone(), stamp);
                post.send(Update::Log(name.clone(), steps::lines(source.last_steps(*most))));
            }
        }
    }
}
