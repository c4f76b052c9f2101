//! The white space and separators of a merged list, taken from whichever side had the same neighbours.

use std::borrow::Cow;
use std::ops::Range;

use crate::chunk::{BASE, Merged, OURS, THEIRS, pick};
use crate::entry::{Entry, indent_at};
use crate::matching::List;
use crate::order::{Places, Slot};
use crate::syntax::Node;

const SIDES: [usize; 3] = [BASE, OURS, THEIRS];

pub struct Layout<'a, 'b> {
    lists: &'b [List<'a, 'b>; 3],
    ranges: &'b [Range<usize>; 3],
    /// Each side's indentation of the entries, where that differs from the merged one.
    shifts: [Option<(&'b [u8], &'b [u8])>; 3],
    indent: Option<&'b [u8]>,
    /// One side has spread the list out, and what the other added must follow suit.
    has_one_a_line: bool,
    takes_commas: bool,
}

/// A change beats no change, and ours beats theirs.
fn choose<T: PartialEq>([base, ours, theirs]: [Option<T>; 3]) -> Option<T> {
    if theirs.is_some() && (ours.is_none() || ours == base) { theirs } else { ours.or(base) }
}

impl<'a, 'b> Layout<'a, 'b> {
    /// `None` if indentation has a meaning, and the sides' cannot be brought to agree.
    pub fn new(
        parent: Node,
        lists: &'b [List<'a, 'b>; 3],
        ranges: &'b [Range<usize>; 3],
    ) -> Option<Self> {
        let indents = lists.each_ref().map(|List { text, entries }| {
            entries
                .iter()
                .filter(|entry| {
                    entry.is_element() && !(entries.len() <= 3 && entry.field() == Some("key"))
                })
                .find_map(|entry| indent_at(text, entry.above.start))
        });
        if parent.language().indented
            && indents.iter().all(Option::is_some)
            && pick(&indents).is_none()
        {
            return None;
        }
        let indent = choose(indents);
        let is_spread = lists.each_ref().map(|List { text, entries }| {
            // What stands before the items, as an import's module does, has another role.
            let role = entries.iter().rfind(|entry| entry.is_element()).and_then(Entry::field);
            entries
                .iter()
                .filter(|entry| entry.is_element() && entry.field() == role)
                .all(|entry| indent_at(text, entry.above.start).is_some())
        });
        let has_one_a_line =
            !is_spread[BASE] && is_spread[OURS] != is_spread[THEIRS] && indent.is_some();
        Some(Self {
            lists,
            ranges,
            shifts: indents.map(|own| own.zip(indent).filter(|(own, wanted)| own != wanted)),
            indent,
            has_one_a_line,
            takes_commas: parent.takes_commas(),
        })
    }

    pub fn versions(&self, places: &Places) -> [Option<&'b Entry<'a>>; 3] {
        SIDES.map(|side| places[side].map(|at| &self.lists[side].entries[at]))
    }

    /// A side's text, indented as the merged list is.
    pub fn fitted(&self, side: usize, text: &'b [u8]) -> Cow<'b, [u8]> {
        let Some((from, to)) = self.shifts[side] else { return text.into() };
        let shift = |(number, line): (usize, &[u8])| match line.strip_prefix(from) {
            Some(rest) if number > 0 && !rest.starts_with(b"\n") && !rest.starts_with(b"\r") => {
                [to, rest].concat()
            }
            _ => line.to_vec(),
        };
        let mut lines = crate::diff::lines(text);
        lines.extend(text.ends_with(b"\n").then_some(&[][..]));
        lines.into_iter().enumerate().flat_map(shift).collect()
    }

    /// Whether fitting a node would change the inside of a string.
    pub fn would_bend(&self, side: usize, node: Node) -> bool {
        let mut pending: Vec<_> = self.shifts[side].map(|_| node).into_iter().collect();
        while let Some(node) = pending.pop() {
            if node.text().contains(&b'\n') {
                if node.is_literal() {
                    return true;
                }
                pending.extend(node.children());
            }
        }
        false
    }

    /// The white space before a side's entry, or at the end for the place after the last.
    fn gap(&self, side: usize, at: usize) -> Range<usize> {
        let entries = self.lists[side].entries;
        let end = || {
            entries.last().map_or(self.ranges[side].start, |last| last.beside.end)
                ..self.ranges[side].end
        };
        entries.get(at).map_or_else(end, |entry| entry.gap.clone())
    }

    fn gap_text(&self, side: usize, at: usize) -> Cow<'b, [u8]> {
        let gap = &self.lists[side].text[self.gap(side, at)];
        // A closing bracket is not indented as the entries are.
        if self.lists[side].entries.get(at).is_none_or(Entry::is_delimiter) {
            gap.into()
        } else {
            self.fitted(side, gap)
        }
    }

    /// The text of a stretch, with the white space on both sides of it.
    pub fn around(&self, stretch: &[Range<usize>; 3]) -> [Range<usize>; 3] {
        SIDES.map(|side| {
            self.gap(side, stretch[side].start).start..self.gap(side, stretch[side].end).end
        })
    }

    pub fn gap_at_the_end(&self, slots: &[Slot]) -> Cow<'b, [u8]> {
        let gaps = SIDES.map(|side| Some(self.gap_text(side, self.lists[side].entries.len())));
        choose(gaps)
            .filter(|_| !matches!(slots.last(), Some(Slot::Conflict(_))))
            .unwrap_or_default()
    }

    pub fn gap_before(&self, slots: &[Slot], at: usize) -> Cow<'b, [u8]> {
        let (before, places) = match (at.checked_sub(1).map(|before| &slots[before]), &slots[at]) {
            (None, _) => {
                return choose(SIDES.map(|side| Some(self.gap_text(side, 0)))).unwrap_or_default();
            }
            (Some(Slot::Entry(before)), Slot::Entry(places)) => (before, places),
            _ => return Cow::default(),
        };
        let entry = |side: usize, at: usize| self.lists[side].entries.get(at);
        let is_delimiter = |places: &Places| {
            self.versions(places).iter().flatten().any(|entry| entry.is_delimiter())
        };
        let from = |place: &dyn Fn(usize) -> Option<usize>| {
            choose(SIDES.map(|side| place(side).map(|at| self.gap_text(side, at))))
        };
        let follows_its_like = |side: usize, at: usize| {
            at > 0
                && entry(side, at - 1).is_some_and(|it| it.is_delimiter() == is_delimiter(before))
        };
        let precedes_its_like = |side: usize, at: usize| {
            entry(side, at).is_some_and(|it| it.is_delimiter() == is_delimiter(places))
        };
        let as_neighbours = from(&|side| {
            places[side].filter(|at| before[side].is_some_and(|before| before + 1 == *at))
        });
        let own = || from(&|side| places[side].filter(|at| follows_its_like(side, *at)));
        let after_the_other = || {
            from(&|side| before[side].map(|at| at + 1).filter(|at| precedes_its_like(side, *at)))
        };
        // The room inside a bracket belongs to the bracket, whichever entry comes to stand there.
        let by_the_bracket = match (is_delimiter(before), is_delimiter(places)) {
            (true, false) if before[BASE].is_some() => after_the_other(),
            (false, true) if places[BASE].is_some() => own(),
            _ => None,
        };
        let gap =
            by_the_bracket.or(as_neighbours).or_else(own).or_else(after_the_other).unwrap_or_else(
                || match self.indent {
                    Some(_) => self.new_line().into(),
                    None => Cow::Borrowed(&b" "[..]),
                },
            );
        // What follows a comment on its line would become part of it.
        let ends_in_a_comment = |it: &&Entry| !it.beside.is_empty() || it.is_comment();
        let had_a_line_end = |side: usize| {
            before[side].is_some_and(|at| self.gap_text(side, at + 1).contains(&b'\n'))
        };
        let needs_a_line_end = SIDES.into_iter().any(|side| {
            self.versions(before)[side].as_ref().is_some_and(ends_in_a_comment)
                && had_a_line_end(side)
                && side != BASE
        });
        let is_between_items = self.has_one_a_line
            && !is_delimiter(before)
            && !is_delimiter(places)
            && places[BASE].and(before[BASE]).is_none();
        if (needs_a_line_end || is_between_items) && !gap.contains(&b'\n') {
            self.new_line().into()
        } else {
            gap
        }
    }

    fn new_line(&self) -> Vec<u8> {
        let text = self.lists[OURS].text;
        let is_crlf = memchr::memchr(b'\n', text).is_some_and(|at| text[..at].ends_with(b"\r"));
        [if is_crlf { &b"\r\n"[..] } else { b"\n" }, self.indent.unwrap_or_default()].concat()
    }

    /// What follows an entry, given the slots after it.
    pub fn separator(&self, places: &Places, later: &[Slot]) -> Merged {
        let text = |side: usize, entry: &Entry| &self.lists[side].text[entry.separator.clone()];
        let versions = self.versions(places);
        let mut out = Merged::default();
        let own = SIDES.map(|side| versions[side].map(|entry| text(side, entry)));
        let is_a_comment = |places: &Places| {
            self.versions(places).iter().flatten().any(|entry| entry.is_comment())
        };
        let next =
            later.iter().find(|slot| !matches!(slot, Slot::Entry(places) if is_a_comment(places)));
        let element_before = |side: usize, at: usize| {
            self.lists[side].entries[..at]
                .iter()
                .rfind(|it| !it.is_comment())
                .filter(|it| it.is_element())
        };
        let Some(entry) = versions.into_iter().flatten().next().filter(|entry| entry.is_element())
        else {
            return out;
        };
        let chosen = choose(own).unwrap_or_default();
        let separator = match next {
            Some(Slot::Conflict(_)) if own[OURS] != own[THEIRS] => {
                out.push_conflict(own.map(Option::unwrap_or_default));
                return out;
            }
            Some(Slot::Entry(next))
                if self.versions(next).iter().flatten().any(|it| it.is_element()) =>
            {
                let is_alike =
                    self.versions(next).iter().flatten().any(|it| it.field() == entry.field());
                let before_the_next = SIDES
                    .into_iter()
                    .filter_map(|side| Some(text(side, element_before(side, next[side]?)?)));
                let were_neighbours_without = SIDES.into_iter().any(|side| {
                    side != BASE
                        && places[side].is_some_and(|at| Some(at + 1) == next[side])
                        && own[side] == Some(b"")
                });
                let mut known =
                    own.into_iter().flatten().chain(before_the_next.filter(|_| is_alike));
                let comma = known
                    .find(|it| it.ends_with(b","))
                    .filter(|_| chosen.is_empty() && !were_neighbours_without);
                // Each side made a list of one, so that neither shows what stands between two.
                let is_first =
                    |side: usize| places[side].is_some_and(|at| element_before(side, at).is_none());
                let is_a_new_list = chosen.is_empty()
                    && SIDES.into_iter().any(is_first)
                    && places[BASE].is_none()
                    && !were_neighbours_without
                    && (self.indent.is_none() || self.takes_commas);
                // The last of a list may go without the semicolon that the others have, in them or after them.
                let ends_with = |side: usize, it: &Entry, endings: &[u8]| {
                    endings.contains(&self.lists[side].text[it.separator.end - 1])
                };
                let is_open = [OURS, THEIRS]
                    .into_iter()
                    .all(|side| versions[side].is_none_or(|it| !ends_with(side, it, b";},")));
                let had_a_semicolon = |side: usize| {
                    next[side]
                        .and_then(|at| element_before(side, at))
                        .is_some_and(|it| it.kind() == entry.kind() && ends_with(side, it, b";"))
                };
                let was_the_last = [OURS, THEIRS].into_iter().all(|side| {
                    places[side].is_none_or(|at| {
                        !self.lists[side].entries[at + 1..].iter().any(Entry::is_element)
                    })
                });
                let semicolon = (is_open
                    && was_the_last
                    && !were_neighbours_without
                    && [OURS, THEIRS].into_iter().any(had_a_semicolon))
                .then_some(&b";"[..]);
                // A semicolon may end a list of commas, where something else follows it.
                let is_no_longer_last = self.takes_commas
                    && chosen == b";"
                    && self.versions(next).iter().flatten().any(|it| it.kind() == entry.kind());
                let is_a_new_list = is_a_new_list || is_no_longer_last;
                comma.or(semicolon).unwrap_or(if is_a_new_list { b"," } else { chosen })
            }
            Some(Slot::Conflict(_)) => chosen,
            _ if chosen.ends_with(b";") => chosen,
            // The last element ends as the last one of the list did.
            _ => {
                let end = |side: usize| match next {
                    Some(Slot::Entry(next)) => next[side],
                    _ => Some(self.lists[side].entries.len()),
                };
                let endings = SIDES.map(|side| {
                    Some(text(side, element_before(side, end(side)?)?))
                        .filter(|it| !it.ends_with(b";"))
                });
                // A trailing comma goes with a bracket on a line of its own, so one side decides both.
                let closings =
                    SIDES.map(|side| Some(self.gap_text(side, end(side)?).contains(&b'\n')));
                let decider = [OURS, THEIRS].into_iter().find(|side| {
                    closings[*side] != closings[BASE] && closings[*side] == choose(closings)
                });
                decider.and_then(|side| endings[side]).or(choose(endings)).unwrap_or(chosen)
            }
        };
        out.push(separator);
        out
    }
}
