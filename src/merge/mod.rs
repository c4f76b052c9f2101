//! Resolves what git's line merge leaves, by the structure of the text. Bytes go in and an outcome comes out:
//! it does no I/O, and names no language. When in doubt, it keeps the conflict.

pub mod advice;
mod arm;
mod check;
mod chunk;
mod columns;
pub mod delta;
mod diff;
mod entry;
mod guess;
mod hazard;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod items;
mod layout;
mod lines;
mod marked;
mod markers;
mod matching;
mod moved;
mod order;
pub mod outline;
mod passage;
#[cfg(test)]
mod properties;
mod reasons;
mod repeats;
mod signature;
mod strategy;
mod tree;
mod uses;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

pub use check::Fault;
use chunk::{BASE, Merged, OURS, THEIRS};
pub use markers::{Markers, Style};
use serde::Serialize;
pub use strategy::{Measured, Strategy};

use crate::syntax::{Language, LineEdit, Tree};

pub const MAX_BYTES: usize = 8 << 20;
/// Of words and signs, each of which takes some hundreds of bytes in a tree.
const MAX_TOKENS: usize = 1_000_000;
pub const MAX_DEPTH: usize = 200;
pub const MAX_TIME: Duration = Duration::from_secs(5);
/// Git looks this far for a zero byte.
const BINARY_PROBE: usize = 8000;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Size,
    Depth,
    Time,
    Panic,
}

/// Why git's own result stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Declined {
    NothingGained,
    Limit(Limit),
    Fault(Fault),
}

pub struct Request<'a> {
    pub path: &'a Path,
    /// Base, ours, theirs.
    pub texts: [&'a [u8]; 3],
    /// Git's result, which has conflicts.
    pub by_git: &'a [u8],
    pub markers: &'a Markers,
    /// `None` for the strategies that are on by default.
    pub min_confidence: Option<f64>,
}

pub struct Resolved {
    pub text: Vec<u8>,
    pub is_clean: bool,
    pub strategies: BTreeSet<Strategy>,
    /// Whether it joins edits inside one statement or block, so that only running it shows if it is right.
    pub is_guess: bool,
}

#[derive(Clone, Copy)]
enum Allowed {
    Usual,
    AtLeast(f64),
    AllButPolicy,
}

struct Rules {
    allowed: Allowed,
    deadline: Instant,
}

impl Rules {
    fn allow(&self, strategy: Strategy) -> bool {
        match self.allowed {
            Allowed::Usual => strategy.is_default(),
            Allowed::AtLeast(least) => strategy.confidence() >= least,
            Allowed::AllButPolicy => !strategy.is_policy(),
        }
    }

    fn check_time(&self) -> Result<(), Limit> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(Limit::Time) }
    }
}

pub fn is_binary(text: &[u8]) -> bool {
    text[..text.len().min(BINARY_PROBE)].contains(&0)
}

fn is_too_large(text: &[u8]) -> bool {
    text.len() > MAX_BYTES
        || text.len() > MAX_TOKENS && diff::tokens(text).nth(MAX_TOKENS).is_some()
}

pub fn resolve(request: &Request) -> Result<Resolved, Declined> {
    let allowed = request.min_confidence.map_or(Allowed::Usual, Allowed::AtLeast);
    let rules = Rules { allowed, deadline: Instant::now() + MAX_TIME };
    let resolved = within_limits(request.path, request.texts, request.markers, &rules)?;
    let lines_of = |text| request.markers.conflicted_lines(text);
    if !resolved.is_clean && lines_of(&resolved.text) >= lines_of(request.by_git) {
        return Err(Declined::NothingGained);
    }
    Ok(resolved)
}

fn within_limits(
    path: &Path,
    texts: [&[u8]; 3],
    markers: &Markers,
    rules: &Rules,
) -> Result<Resolved, Declined> {
    if let Some(side) = chunk::pick(&texts) {
        return Ok(Resolved {
            text: texts[side].to_vec(),
            is_clean: true,
            strategies: BTreeSet::new(),
            is_guess: false,
        });
    }
    if texts.iter().any(|text| is_too_large(text)) {
        return Err(Declined::Limit(Limit::Size));
    }
    std::panic::catch_unwind(|| attempt(path, texts, markers, rules))
        .unwrap_or(Err(Declined::Limit(Limit::Panic)))
}

fn attempt(
    path: &Path,
    texts: [&[u8]; 3],
    markers: &Markers,
    rules: &Rules,
) -> Result<Resolved, Declined> {
    let count = |text: &[u8], ending: &[u8]| memchr::memmem::find_iter(text, ending).count();
    let endings = texts.map(|text| (count(text, b"\r\n"), count(text, b"\n")));
    // A text that mixes line ends keeps each as it is.
    let is_uniform = endings.iter().all(|(crlf, all)| *crlf == 0 || crlf == all);
    let merged_flag = |flags: [bool; 3]| flags[chunk::pick(&flags).unwrap_or(OURS)];
    // How a text was saved is merged apart from what it says.
    let has_mark = merged_flag(texts.map(|text| text.starts_with(BYTE_ORDER_MARK)));
    let is_crlf = is_uniform && merged_flag(endings.map(|(crlf, _)| crlf > 0));
    let plain = texts.map(|text| {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        if is_uniform { replace(text, b"\r\n", b"\n") } else { text.to_vec() }
    });
    let texts = plain.each_ref().map(Vec::as_slice);

    let checked = match Language::of(path) {
        Some(language) => by_structure(language, texts, rules),
        None => by_lines(texts, rules),
    };
    let merged = match checked {
        Err(Declined::Fault(_)) if rules.allow(Strategy::TakeOurs) => {
            lines::merge(texts, lines::Leeway::Code, rules)
        }
        checked => checked?,
    };
    let mut merged = guess::settle(merged.in_whole_lines(), rules);
    if merged.used.is_empty() {
        if !rules.allow(Strategy::SeparateParts) {
            return Err(Declined::NothingGained);
        }
        merged.used.insert(Strategy::SeparateParts);
    }
    rules.check_time().map_err(Declined::Limit)?;
    let mostly_crlf = !is_uniform && endings[OURS].0 * 2 > endings[OURS].1;
    let text = markers.write(&merged, if mostly_crlf { b"\r\n" } else { b"\n" }, rules.deadline);
    let text = if is_crlf { replace(&text, b"\n", b"\r\n") } else { text };
    let text = [if has_mark { BYTE_ORDER_MARK } else { b"" }, &text].concat();
    Ok(Resolved {
        text,
        is_clean: merged.is_clean(),
        is_guess: merged.is_guess,
        strategies: merged.used,
    })
}

fn replace(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let (mut out, mut done) = (Vec::with_capacity(text.len()), 0);
    for at in memchr::memmem::find_iter(text, from) {
        out.extend_from_slice(&text[done..at]);
        out.extend_from_slice(to);
        done = at + from.len();
    }
    out.extend_from_slice(&text[done..]);
    out
}

fn by_lines(texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let merged = lines::merge(texts, lines::Leeway::Text, rules);
    if merged.is_clean() {
        let text = merged.taking(OURS);
        check::check_lines(texts, &text).map_err(Declined::Fault)?;
        check::Counts::of(texts, &text).check().map_err(Declined::Fault)?;
    }
    Ok(merged)
}

fn by_structure(language: &Language, texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let late = || Declined::Limit(Limit::Time);
    let base = Tree::parse(language, texts[BASE], rules.deadline).ok_or_else(late)?;
    let [ours, theirs] =
        [OURS, THEIRS].map(|side| reparse(&base, texts[side], rules).ok_or_else(late));
    let trees = [base, ours?, theirs?];
    let checked = |merged: Merged| {
        let text = merged.taking(OURS);
        let result = reparse(&trees[OURS], &text, rules).ok_or_else(late)?;
        check::check(&trees, &result, merged.is_clean()).map_err(Declined::Fault).map(|()| merged)
    };
    let merged = tree::merge(&trees, rules).map_err(Declined::Limit)?;
    if !merged.is_clean()
        && let Some(followed) = moved::merge(&trees, rules).map_err(Declined::Limit)?
        && let Ok(followed) = checked(followed)
    {
        return Ok(followed);
    }
    checked(merged).or_else(|declined| {
        // Macros and new syntax can mislead the parser, and with it the merge.
        let by_lines = (declined == Declined::Fault(Fault::ParsesWorse))
            .then(|| lines::merge(texts, lines::Leeway::Code, rules));
        by_lines.and_then(|merged| checked(merged).ok()).ok_or(declined)
    })
}

fn reparse<'a>(earlier: &Tree<'a>, text: &'a [u8], rules: &Rules) -> Option<Tree<'a>> {
    let (old, new) = (diff::lines(earlier.text()), diff::lines(text));
    let size = |lines: &[&[u8]]| lines.iter().map(|line| line.len()).sum::<usize>();
    let (mut row, mut byte) = (0, 0);
    let edit = |hunk: diff::Hunk| {
        byte += size(&old[row..hunk.old.start]);
        row = hunk.old.start;
        let old_bytes = byte..byte + size(&old[hunk.old.clone()]);
        LineEdit {
            old_bytes,
            old_rows: hunk.old,
            new_row_count: hunk.new.len(),
            new_len: size(&new[hunk.new]),
        }
    };
    earlier.reparse(
        text,
        &Vec::from_iter(diff::hunks(&old, &new, rules.deadline).into_iter().map(edit)),
        rules.deadline,
    )
}
