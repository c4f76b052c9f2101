//! Merges text by lines: that of a file without a grammar, of a comment or a string, or of code whose
//! structure gave no answer.

use std::ops::Range;

use super::chunk::{Merged, OURS, THEIRS, pick};
use super::diff::{Hunk, hunks, lines};
use super::{Rules, Strategy, passage};

#[derive(Clone, Copy, PartialEq)]
pub enum Leeway {
    /// Its structure has had its say, so neighbouring changes stay in conflict.
    Code,
    /// A string, or a file of an unknown kind.
    Text,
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
    let (mut out, mut done, mut rest) = (Merged::default(), 0, &all[..]);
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
        let mut ways = passage::ways(versions, leeway == Leeway::Prose, rules.deadline);
        if leeway != Leeway::Code && is_apart(group) && !adds_an_old_row(&sides, group) {
            let after_those_that_keep_one_side =
                ways.iter().take_while(|(it, _)| *it == Strategy::Contains).count();
            ways.insert(
                after_those_that_keep_one_side,
                (Strategy::AdjacentLines, version(&|_| true).concat()),
            );
        }
        match ways.into_iter().find(|(strategy, _)| rules.allow(*strategy)) {
            Some((strategy, text)) => {
                out.used.insert(strategy);
                // Lines say nothing of where a statement ends, so only prose is known to be harmless.
                out.is_guess |= leeway != Leeway::Prose && strategy != Strategy::Contains;
                out.push(&text);
            }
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
    let (mut lines, mut at) = (Vec::new(), span.start);
    for (side, hunk) in hunks {
        lines.extend(sides[0][at..hunk.old.start].iter().chain(&sides[*side][hunk.new.clone()]));
        at = hunk.old.end;
    }
    lines.extend(&sides[0][at..span.end]);
    lines
}

/// Whether the hunks only touch, and each either adds lines or changes those that were there.
fn is_apart(group: &[(usize, Hunk)]) -> bool {
    let only_touch = |pair: &[(usize, Hunk)]| {
        let (one, next) = (&pair[0].1.old, &pair[1].1.old);
        one.end <= next.start && !(one.is_empty() && next.is_empty())
    };
    group.windows(2).all(only_touch)
        && group.iter().all(|(_, hunk)| hunk.old.is_empty() || hunk.old.len() >= hunk.new.len())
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
