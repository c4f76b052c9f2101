//! The state of reviewing: the page that is open, and the pages whose comments have not been sent.
//!
//! `page` has one review with its cursor, `comments` what the user has written on it, `keys` handles its keys, and `load`
//! reads a review from the repository. A page is only ever replaced because the user has asked for that.

pub mod comments;
pub mod keys;
pub mod load;
pub mod page;

use std::collections::BTreeMap;

use pcc_core::SessionName;
use pcc_repo::views::review::Review;
use pcc_workflow::action::Action;

use page::{Decision, ReviewPage};

/// The review that the user has asked for.
pub enum Wanted {
    Named(SessionName),
    /// The riskiest work that waits, of that which the user has not opened in this round.
    Next {
        opened: Vec<SessionName>,
    },
}

#[derive(Default)]
pub struct Reviewing {
    pub open: Option<ReviewPage>,
    /// The pages that the user has left while they had comments.
    put_aside: BTreeMap<SessionName, ReviewPage>,
    /// The reviews that were opened since the user left the list, oldest first.
    opened: Vec<SessionName>,
    /// Whether a review is being read. Only one is read at a time, and it is always shown, since it counts as a look.
    pub is_loading: bool,
}

impl Reviewing {
    pub fn next(&self) -> Wanted {
        Wanted::Next { opened: self.opened.clone() }
    }

    /// Opens a review, with the comments that the user has written on the same session before.
    pub fn show(&mut self, name: SessionName, review: Review) {
        self.put_open_page_aside();
        self.opened.retain(|other| *other != name);
        self.opened.push(name.clone());
        let earlier = self.put_aside.remove(&name);
        self.open = Some(ReviewPage::new(name, review, earlier));
    }

    pub fn close(&mut self) {
        self.put_open_page_aside();
        self.opened.clear();
    }

    fn put_open_page_aside(&mut self) {
        if let Some(page) = self.open.take().filter(|page| !page.comments.is_empty()) {
            self.put_aside.insert(page.name.clone(), page);
        }
    }

    /// Returns each session that has comments which its agent has not been given, with their number.
    pub fn unsent(&self) -> Vec<(&SessionName, usize)> {
        let pages = self.open.iter().chain(self.put_aside.values());
        let commented = pages.filter(|page| !page.comments.is_empty());
        commented.map(|page| (&page.name, page.comments.len())).collect()
    }

    /// Takes note of how an action has ended. Comments are only deleted once a decision has been carried out.
    pub fn finish(&mut self, action: &Action, has_succeeded: bool) {
        let (name, seen, decision) = match action {
            Action::Approve { name, seen } => (name, seen, Decision::Approved),
            Action::RequestChanges { name, seen, .. } => (name, seen, Decision::ChangesRequested),
            _ => return,
        };
        let open = self.open.as_mut().filter(|page| page.name == *name);
        if let Some(page) = open.or(self.put_aside.get_mut(name)) {
            page.is_deciding = false;
            if has_succeeded {
                page.set_decided(decision, seen);
            }
        }
        self.put_aside.retain(|_, page| !page.comments.is_empty());
    }
}
