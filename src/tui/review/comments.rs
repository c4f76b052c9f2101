//! The comments that the user has written on one review. There is at most one for each place.

use pcc_core::terminal::excerpt;
use pcc_workflow::review::{Comment, Place};

/// How many characters of a line are quoted once the diff no longer has that line.
const MAX_QUOTED_CHARS: usize = 300;

/// A place of `None` stands for the work as a whole.
#[derive(Default)]
pub struct UnsentComments(Vec<Comment>);

impl UnsentComments {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_vec(&self) -> Vec<Comment> {
        self.0.clone()
    }

    pub fn at(&self, place: Option<&Place>) -> Option<&str> {
        let comment = self.0.iter().find(|comment| comment.place.as_ref() == place)?;
        Some(&comment.text)
    }

    /// Replaces the comment at a place. An empty text deletes it.
    pub fn set(&mut self, place: Option<Place>, text: &str) {
        self.0.retain(|comment| comment.place != place);
        if text.trim().is_empty() {
            return;
        }
        self.0.push(Comment { place, text: text.trim_end().to_owned() });
        self.0.sort_by_key(|comment| {
            let place = comment.place.as_ref()?;
            Some((place.path.clone(), place.line.as_ref().map(|line| line.number)))
        });
    }

    /// Moves each comment to its place in another diff. One whose line cannot be told for sure becomes part of the
    /// comment on the whole, with that line quoted, so that it never points at other code.
    pub fn carried_over_to(self, places: &[&Place]) -> Self {
        let mut carried = Self::default();
        for Comment { place, text } in self.0 {
            let Some(place) = place else {
                carried.append(None, &text);
                continue;
            };
            match find_again(&place, places) {
                Some(found) => carried.append(Some(found.clone()), &text),
                None => carried.append(None, &format!("{}\n{text}", describe_lost(&place))),
            }
        }
        carried
    }

    fn append(&mut self, place: Option<Place>, text: &str) {
        let joined = match self.at(place.as_ref()) {
            Some(earlier) => format!("{earlier}\n\n{text}"),
            None => text.to_owned(),
        };
        self.set(place, &joined);
    }
}

/// Returns the very same place, or else the only line of that file with the same code.
fn find_again<'a>(place: &Place, places: &[&'a Place]) -> Option<&'a Place> {
    if let Some(same) = places.iter().find(|other| **other == place) {
        return Some(same);
    }
    let line = place.line.as_ref()?;
    let mut alike = places.iter().filter(|other| {
        let Some(other_line) = &other.line else { return false };
        other.path == place.path
            && other_line.is_removed == line.is_removed
            && other_line.code == line.code
    });
    let first = alike.next()?;
    alike.all(|other| other == first).then_some(first)
}

fn describe_lost(Place { path, line }: &Place) -> String {
    match line {
        Some(line) => format!(
            "On {path}:{} of an earlier commit, which read:\n> {}",
            line.number,
            excerpt(&line.code, MAX_QUOTED_CHARS)
        ),
        None => format!("On {path}:"),
    }
}

/// Names a place for the title of a dialog.
pub fn describe_place(place: Option<&Place>) -> String {
    match place {
        None => "the work as a whole".to_owned(),
        Some(Place { path, line: None }) => path.clone(),
        Some(Place { path, line: Some(line) }) if line.is_removed => {
            format!("removed line {} of {path}", line.number)
        }
        Some(Place { path, line: Some(line) }) => format!("line {} of {path}", line.number),
    }
}
