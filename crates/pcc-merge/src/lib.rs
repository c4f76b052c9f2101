//! Resolves what git's line merge leaves, by the structure of the text. Bytes go in and an outcome comes out:
//! it does no I/O, and names no language. When in doubt, it keeps the conflict.

pub mod advice;
mod arm;
mod check;
mod chunk;
mod claims;
mod columns;
pub mod delta;
mod diff;
mod edits;
mod entry;
mod guess;
mod hazard;
mod identity;
mod independence;
mod insertions;
pub mod invariants;
mod items;
mod layout;
mod line_merge;
mod lines;
mod marked;
mod markers;
mod matching;
mod moved;
mod order;
pub mod outline;
#[cfg(test)]
mod paired_edits;
mod parameters;
mod passage;
#[cfg(test)]
mod properties;
mod reasons;
mod records;
mod repeats;
mod scopes;
mod signature;
mod strategy;
mod structure;
mod symbols;
pub mod syntax;
mod tree;
mod uses;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use chunk::{Merged, OURS};
use syntax::{Language, LineFormat, file_kinds};

pub use check::Fault;
pub use line_merge::{LineMerge, line_merge, line_merge_preferring_ours};
pub use markers::{Markers, Style};
pub use strategy::{Measured, Strategy, Tier};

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
    /// It is a lock file, which this command makes again.
    ToRegenerate(&'static str),
    /// The user has turned the structural merge off for the file.
    TurnedOff,
}

pub struct Request<'a> {
    pub path: &'a Path,
    /// Base, ours, theirs.
    pub texts: [&'a [u8]; 3],
    /// Git's result, which has conflicts.
    pub by_git: &'a [u8],
    pub markers: &'a Markers,
    pub allowed: Allowed,
}

pub struct Resolved {
    pub text: Vec<u8>,
    pub is_clean: bool,
    pub strategies: BTreeSet<Strategy>,
}

/// The strategies that a merge may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    Safe,
    /// The safe ones and the likely ones.
    Likely,
    /// Exactly those whose confidence is at least this.
    AtLeast(f64),
    AllButPolicy,
}

struct Rules {
    allowed: Allowed,
    deadline: Instant,
}

impl Rules {
    fn new(allowed: Allowed) -> Self {
        Self { allowed, deadline: Instant::now() + MAX_TIME }
    }

    fn allow(&self, strategy: Strategy) -> bool {
        match self.allowed {
            Allowed::Safe => strategy.tier() == Some(Tier::Safe),
            Allowed::Likely => strategy.tier().is_some(),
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
    let rules = Rules::new(request.allowed);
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
    let mut plain = texts.map(|text| {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        if is_uniform { replace(text, b"\r\n", b"\n") } else { text.to_vec() }
    });
    // A line that is added after an unended one must not seem to change that one.
    let are_unended = plain.each_ref().map(|text| !text.is_empty() && !text.ends_with(b"\n"));
    let mostly_crlf = !is_uniform && endings[OURS].0 * 2 > endings[OURS].1;
    let line_end: &[u8] = if mostly_crlf { b"\r\n" } else { b"\n" };
    for (text, is_unended) in plain.iter_mut().zip(are_unended) {
        if is_unended {
            text.extend(line_end);
        }
    }
    let texts = plain.each_ref().map(Vec::as_slice);

    let merged = match by_its_rules(path, texts, rules) {
        Err(Declined::Fault(_) | Declined::ToRegenerate(_)) if rules.allow(Strategy::TakeOurs) => {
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
    if merged_flag(are_unended) {
        merged.drop_ending(line_end);
    }
    let text = markers.write(&merged, line_end, rules.deadline);
    let text = if is_crlf { replace(&text, b"\n", b"\r\n") } else { text };
    let text = [if has_mark { BYTE_ORDER_MARK } else { b"" }, &text].concat();
    Ok(Resolved { text, is_clean: merged.is_clean(), strategies: merged.used })
}

fn replace(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    let mut done = 0;
    for at in memchr::memmem::find_iter(text, from) {
        out.extend_from_slice(&text[done..at]);
        out.extend_from_slice(to);
        done = at + from.len();
    }
    out.extend_from_slice(&text[done..]);
    out
}

/// Tries the rules of the file's line format, and then those of its language or those for any text.
fn by_its_rules(path: &Path, texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let format = LineFormat::of(path);
    let by_records = match format {
        Some(format) => records::merge(format, texts, rules).map_err(Declined::Limit)?,
        None => None,
    };
    let mut merged = match (by_records, file_kinds::lock_command(path), Language::of(path)) {
        (Some(merged), ..) => with_lines_checked(merged, texts)?,
        (None, Some(command), _) => return Err(Declined::ToRegenerate(command)),
        (None, None, Some(language)) => structure::merge(language, texts, rules)?,
        (None, None, None) if format.is_some() => in_conflict(texts, rules),
        (None, None, None) => with_lines_checked(by_lines(texts, rules)?, texts)?,
    };
    if let Some(format) = format {
        let [base, ours, theirs] = texts;
        let needed = records::check(format, [base, ours, theirs, &merged.taking(OURS)], rules)?;
        if needed.is_some_and(|strategy| !rules.allow(strategy)) {
            return Err(Declined::NothingGained);
        }
        merged.used.extend(needed);
    }
    Ok(merged)
}

/// Nothing is known of the text, so a conflict that git found in it is never safe to resolve.
fn by_lines(texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let mut merged = lines::merge(texts, lines::Leeway::Unknown, rules);
    if merged.used.is_empty() && merged.is_clean() && chunk::pick(&texts).is_none() {
        if !rules.allow(Strategy::AdjacentLines) {
            return Err(Declined::NothingGained);
        }
        merged.used.insert(Strategy::AdjacentLines);
    }
    match insertions::written_twice(texts, &merged.taking(OURS), rules.deadline) {
        Some(item) => Err(Declined::Fault(Fault::doubled(item))),
        None => Ok(merged),
    }
}

/// The records of the text are in conflict, so its lines must not settle it.
fn in_conflict(texts: [&[u8]; 3], rules: &Rules) -> Merged {
    let mut merged = lines::merge(texts, lines::Leeway::Code, rules);
    if merged.is_clean() {
        merged = Merged::default();
        merged.push_conflict(texts);
    }
    merged
}

fn with_lines_checked(merged: Merged, texts: [&[u8]; 3]) -> Result<Merged, Declined> {
    if merged.is_clean() {
        let text = merged.taking(OURS);
        check::check_lines(texts, &text).map_err(Declined::Fault)?;
        check::Counts::of(texts, &text).check().map_err(Declined::Fault)?;
    }
    Ok(merged)
}

/// What is wrong with a merge that git made without a conflict: a definition or a key that it has twice, or an entry
/// of a changelog that it has under another release. `texts` are the base, ours, theirs and that merge.
pub fn fault_in_a_clean_merge(path: &Path, texts: [&[u8]; 4]) -> Option<Fault> {
    if texts.iter().any(|text| is_too_large(text) || is_binary(text)) {
        return None;
    }
    let rules = Rules::new(Allowed::Safe);
    let plain = texts
        .map(|text| replace(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text), b"\r\n", b"\n"));
    let texts = plain.each_ref().map(Vec::as_slice);
    let checked = match (LineFormat::of(path), Language::of(path)) {
        (Some(format), _) => records::check(format, texts, &rules).map(drop),
        (None, Some(language)) => structure::check_clean_merge(language, texts, &rules),
        (None, None) => Ok(()),
    };
    match checked {
        Err(Declined::Fault(fault)) => Some(fault),
        _ => None,
    }
}
