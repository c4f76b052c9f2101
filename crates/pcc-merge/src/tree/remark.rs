//! The comments and attributes of an entry.

use std::borrow::Cow;

use super::Merger;
use crate::chunk::{BASE, Chunk, Merged, OURS, THEIRS, other, pick};
use crate::lines::{self, Leeway};
use crate::{Strategy, diff, items};

/// Whether one side's comment may not be true of the code as the other side has changed it.
pub fn may_be_stale(
    comments: [&[Cow<[u8]>; 3]; 2],
    code: &[Cow<[u8]>; 3],
    is_a_definition: bool,
) -> bool {
    let changed = |texts: &[Cow<[u8]>; 3], side: usize| {
        texts[side] != texts[BASE]
            && diff::squeezed_hash(&texts[side]) != diff::squeezed_hash(&texts[BASE])
    };
    let only =
        |texts: &[Cow<[u8]>; 3], side: usize| changed(texts, side) && !changed(texts, other(side));
    let has = |text: &[u8], word: &[u8]| diff::tokens(text).any(|it| it == word);
    let is_stale = |(comment, writer): (&[Cow<[u8]>; 3], usize)| {
        let heading = code[BASE].split(|byte| *byte == b'\n').next().unwrap_or_default();
        let names_what_is_gone = |word: &[u8]| {
            diff::is_word_byte(word[0])
                && has(&comment[writer], word)
                && !has(&comment[BASE], word)
                && !has(&code[other(writer)], word)
        };
        // A figure in a comment is mostly about the value, and words about the name.
        let has_a_figure = || {
            diff::tokens(&comment[writer]).any(|word| {
                word.last().is_some_and(u8::is_ascii_digit) && !has(&comment[BASE], word)
            })
        };
        let is_one_statement = heading.len() == code[BASE].len()
            && (!is_a_definition || !comment[writer].contains(&b'\n') && has_a_figure());
        only(comment, writer)
            && (is_one_statement && only(code, other(writer))
                || diff::tokens(heading).take(100).any(names_what_is_gone))
    };
    comments.into_iter().flat_map(|comment| [(comment, OURS), (comment, THEIRS)]).any(is_stale)
}

/// The first attributes of an entry, which both sides gave it. Each text ends in the entry's indentation.
fn join_attributes(ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let names = |text| {
        diff::lines(text)
            .into_iter()
            .filter_map(|line| diff::words(line).next())
            .collect::<Vec<_>>()
    };
    let their_names = names(theirs);
    let shares_one = names(ours).iter().any(|name| their_names.contains(name));
    (!shares_one).then(|| [ours, theirs].concat())
}

impl Merger<'_> {
    /// `is_code` says that both sides changed attributes, which are no prose.
    pub(super) fn merge_remark(
        &self,
        texts: &[impl AsRef<[u8]> + PartialEq; 3],
        is_code: bool,
        out: &mut Merged,
    ) {
        let texts = texts.each_ref().map(AsRef::as_ref);
        if let Some(side) = pick(&texts) {
            return out.push(texts[side]);
        }
        if is_code
            && texts[BASE].is_empty()
            && self.rules.allow(Strategy::BothInserted)
            && let Some(text) = join_attributes(texts[OURS], texts[THEIRS])
        {
            return out.append(Merged::by(Strategy::BothInserted, &text));
        }
        let mut merged =
            lines::merge(texts, if is_code { Leeway::Unknown } else { Leeway::Prose }, self.rules);
        for chunk in &mut merged.chunks {
            if let Chunk::Conflict(sides) = chunk
                && let Some(text) = self.merge_a_set(sides)
            {
                *chunk = Chunk::Clean(text);
                merged.used.insert(Strategy::Imports);
            }
        }
        match pick(&texts.map(diff::squeezed_hash)).filter(|_| !merged.is_clean()) {
            Some(side) => out.push(texts[side]),
            None => out.append(merged),
        }
    }

    /// An attribute of one line to whose list both sides added.
    fn merge_a_set(&self, lines: &[Vec<u8>; 3]) -> Option<Vec<u8>> {
        let mut openings = self.language.set_attributes.iter().map(String::as_bytes);
        let opening =
            openings.find(|it| lines.iter().all(|line| line.trim_ascii().starts_with(it)))?;
        let [base, ours, theirs] = lines.each_ref().map(|line| {
            let line = line.trim_ascii();
            (!line.contains(&b'\n')).then(|| items::split(&line[opening.len()..], b","))
        });
        let base = base?;
        let ours = ours?;
        let theirs = theirs?;
        let ends = lines.each_ref().map(|line| memchr::memchr(b')', line).map(|at| &line[at..]));
        let only_adds = [&ours, &theirs].iter().all(|side| base.iter().all(|it| side.contains(it)));
        let end =
            ends[pick(&ends).filter(|_| only_adds && self.rules.allow(Strategy::Imports))?]?;
        let mut all = ours.clone();
        all.extend(theirs.iter().filter(|it| !ours.contains(it)));
        if ours.is_sorted() && theirs.is_sorted() && all.len() > 3 {
            all.sort();
        }
        let indent = &lines[OURS][..lines[OURS].len() - lines[OURS].trim_ascii_start().len()];
        Some([indent, opening, &all.join(&b", "[..]), end].concat())
    }
}
