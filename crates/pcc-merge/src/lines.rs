//! Merges text by lines: that of a file without a grammar, of a comment or a string, or of code whose
//! structure gave no answer.

use std::collections::HashSet;
use std::ops::Range;

use crate::chunk::{Merged, OURS, THEIRS, pick};
use crate::diff::{Hunk, hunks, is_word_byte, lines};
use crate::syntax::VOCABULARY;
use crate::{Rules, Strategy, insertions, passage};

#[derive(Clone, Copy, PartialEq)]
pub enum Leeway {
    /// Its structure has had its say, so neighbouring changes stay in conflict.
    Code,
    /// A string, or another literal of a language.
    Literal,
    /// A file, or a part of one, of which nothing is known.
    Unknown,
    /// Text for people, in which no line affects another.
    Prose,
}

pub fn merge(texts: [&[u8]; 3], leeway: Leeway, rules: &Rules) -> Merged {
    // Part of a file ends in mid-line, and a line added after it must not seem to change that one.
    let is_open = texts.iter().all(|text| !text.is_empty() && !text.ends_with(b"\n"));
    let ending: &[u8] =
        if texts[OURS].windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" };
    if !is_open {
        return merge_lines(texts, leeway, rules);
    }
    let closed = texts.map(|text| [text, ending].concat());
    let mut merged = merge_lines([&closed[0], &closed[1], &closed[2]], leeway, rules);
    if !merged.drop_ending(ending) {
        return merge_lines(texts, leeway, rules);
    }
    merged
}

fn merge_lines(texts: [&[u8]; 3], leeway: Leeway, rules: &Rules) -> Merged {
    let sides = texts.map(lines);
    let changes = |side: usize| {
        hunks(&sides[0], &sides[side], rules.deadline).into_iter().map(move |hunk| (side, hunk))
    };
    let mut all: Vec<(usize, Hunk)> = changes(OURS).chain(changes(THEIRS)).collect();
    all.sort_by_key(|(_, hunk)| (hunk.old.start, hunk.old.end));
    let mut out = Merged::default();
    let mut done = 0;
    let mut rest = &all[..];
    while let Some((_, first)) = rest.first() {
        let mut span = first.old.clone();
        let touches = |(_, hunk): &&(usize, Hunk)| {
            let touches = hunk.old.start <= span.end;
            span.end = span.end.max(if touches { hunk.old.end } else { 0 });
            touches
        };
        let group;
        (group, rest) = rest.split_at(rest.iter().take_while(touches).count());
        out.push(&sides[0][done..span.start].concat());
        done = span.end;
        let version = |wanted: &dyn Fn(usize) -> bool| {
            apply(&sides, &span, group.iter().filter(|(side, _)| wanted(*side)))
        };
        let versions = [0, OURS, THEIRS].map(|only| version(&|side| side == only));
        let versions = versions.map(|lines| lines.concat());
        let versions = versions.each_ref().map(Vec::as_slice);
        if let Some(side) = pick(&versions) {
            out.push(versions[side]);
            continue;
        }
        // A comment that a tool obeys is no prose.
        let is_prose =
            leeway == Leeway::Prose && !versions[OURS..].iter().any(|it| has_a_directive(it));
        let mut ways = passage::ways(versions, is_prose, rules.deadline);
        let mut side_by_side = None;
        if leeway == Leeway::Unknown {
            for (strategy, _) in ways.iter_mut().filter(|(it, _)| *it == Strategy::Contains) {
                *strategy = Strategy::AdjacentLines;
            }
        }
        if leeway != Leeway::Code && is_apart(group, leeway == Leeway::Prose) {
            if !adds_an_old_row(&sides, group) && !repeats_a_line(&sides, group) {
                side_by_side = Some((Strategy::AdjacentLines, version(&|_| true).concat()));
            }
        } else if leeway != Leeway::Code
            && span.is_empty()
            && (!sides[0].is_empty() || leeway == Leeway::Unknown)
        {
            let joined =
                insertions::join_lines(versions[OURS], versions[THEIRS], leeway == Leeway::Prose);
            side_by_side = joined.map(|text| (Strategy::BothInserted, text));
        }
        if let Some((strategy, text)) = side_by_side {
            let place = ways.iter().take_while(|(it, _)| *it == Strategy::Contains).count();
            ways.insert(place, (if is_prose { Strategy::Prose } else { strategy }, text));
        }
        match ways.into_iter().find(|(strategy, _)| rules.allow(*strategy)) {
            Some((strategy, text)) => out.append(Merged::by(strategy, &text)),
            None => out.push_conflict(versions),
        }
    }
    out.push(&sides[0][done..].concat());
    out
}

fn apply<'a, 'h>(
    sides: &[Vec<&'a [u8]>; 3],
    span: &Range<usize>,
    hunks: impl Iterator<Item = &'h (usize, Hunk)>,
) -> Vec<&'a [u8]> {
    let mut lines = Vec::new();
    let mut at = span.start;
    for (side, hunk) in hunks {
        lines.extend(sides[0][at..hunk.old.start].iter().chain(&sides[*side][hunk.new.clone()]));
        at = hunk.old.end;
    }
    lines.extend(&sides[0][at..span.end]);
    lines
}

/// Whether the hunks only touch. Outside prose, each must also either add lines or change those that were there.
fn is_apart(group: &[(usize, Hunk)], is_prose: bool) -> bool {
    let only_touch = |pair: &[(usize, Hunk)]| {
        let one = &pair[0].1.old;
        let next = &pair[1].1.old;
        one.end <= next.start && !(one.is_empty() && next.is_empty())
    };
    group.windows(2).all(only_touch)
        && (is_prose
            || group
                .iter()
                .all(|(_, hunk)| hunk.old.is_empty() || hunk.old.len() >= hunk.new.len()))
}

fn has_a_directive(comment: &[u8]) -> bool {
    VOCABULARY.directives.iter().any(|it| memchr::memmem::find(comment, it).is_some())
}

/// Whether both sides wrote the same line, each in a place of its own.
fn repeats_a_line(sides: &[Vec<&[u8]>; 3], group: &[(usize, Hunk)]) -> bool {
    let [ours, theirs] = [OURS, THEIRS].map(|wanted| {
        let own = group.iter().filter(|(side, _)| *side == wanted);
        let written = own.flat_map(|(_, hunk)| &sides[wanted][hunk.new.clone()]);
        let with_words = written.filter(|line| line.iter().copied().any(is_word_byte));
        HashSet::<&[u8]>::from_iter(
            with_words
                .map(|line| line.trim_ascii().strip_suffix(b",").unwrap_or(line.trim_ascii())),
        )
    });
    !ours.is_disjoint(&theirs)
}

/// Whether one side rewrote the rows of a table, perhaps for other columns, and the other added a row like the old.
fn adds_an_old_row(sides: &[Vec<&[u8]>; 3], group: &[(usize, Hunk)]) -> bool {
    let added = group.iter().filter(|(_, hunk)| hunk.old.is_empty());
    let mut added = added.flat_map(|(side, hunk)| &sides[*side][hunk.new.clone()]);
    let Some((_, rewrite)) =
        group.iter().find(|(_, hunk)| hunk.old.len() > 1 && !hunk.new.is_empty())
    else {
        return false;
    };
    let columns = |line: &[u8], sign: u8| memchr::memchr_iter(sign, line.trim_ascii()).count();
    let shared = b",;|\t".map(|sign| {
        let mut counts = sides[0][rewrite.old.clone()].iter().map(|line| columns(line, sign));
        (sign, counts.next().filter(|first| *first > 0 && counts.all(|it| it == *first)))
    });
    added.any(|line| shared.iter().any(|(sign, count)| *count == Some(columns(line, *sign))))
}
