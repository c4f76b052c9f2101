//! A three-way merge by lines that gives the same bytes as `git merge-file --stdout`, and starts no process.
//!
//! Each side is compared with the base (`line_diff`), the two lists of changes are combined (`regions`), and this
//! file writes the result. It must never be clean where git conflicts, so every choice between equally good
//! answers is made as git makes it. `tests` compares it with the installed git.

mod line_diff;
mod myers;
mod regions;
mod sliding;
#[cfg(test)]
mod tests;

use crate::markers::{ConflictStyle, DEFAULT_MARKER_SIZE, Markers};
use crate::model::{BASE, OURS, THEIRS};
use crate::text::{is_binary, split_lines};
use regions::{Region, Resolution};

/// The lines of the base, ours and theirs, each with its line ending.
type Versions<'a> = [Vec<&'a [u8]>; 3];

/// The result of a merge by lines.
#[derive(Clone, Debug, PartialEq)]
pub enum LineMerge {
    Clean(Vec<u8>),
    /// The merged text, with conflict markers in it.
    Conflicted(Vec<u8>),
    /// One of the texts is binary, so nothing was merged.
    Binary,
}

/// Merges the base, ours and theirs by lines, as `git merge-file --stdout` does.
pub fn line_merge(texts: [&[u8]; 3], markers: &Markers) -> LineMerge {
    if texts.into_iter().any(is_binary) {
        return LineMerge::Binary;
    }
    let versions = texts.map(split_lines);
    let regions = regions::find(&versions, markers.style);
    let text = assemble(&versions, &regions, |conflict, output| {
        write_conflict(&versions, conflict, markers, output);
    });

    if regions.iter().any(|region| region.resolution == Resolution::Conflict) {
        LineMerge::Conflicted(text)
    } else {
        LineMerge::Clean(text)
    }
}

/// Merges the base, ours and theirs by lines and takes our side of each conflict, as
/// `git merge-file --stdout --ours` does. Returns `None` if one of the texts is binary.
pub fn line_merge_preferring_ours(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    if texts.into_iter().any(is_binary) {
        return None;
    }
    let versions = texts.map(split_lines);
    // This style does not narrow conflicts, which would be wasted work here.
    let regions = regions::find(&versions, ConflictStyle::Diff3);
    Some(assemble(&versions, &regions, |conflict, output| {
        output.extend(conflict.lines(&versions, OURS).concat());
    }))
}

/// Returns our text with each region replaced by its resolution.
fn assemble(
    versions: &Versions,
    regions: &[Region],
    on_conflict: impl Fn(&Region, &mut Vec<u8>),
) -> Vec<u8> {
    let mut output = Vec::new();
    let mut next_line = 0;
    for region in regions {
        output.extend(versions[OURS][next_line..region.ranges[OURS].start].concat());
        match region.resolution {
            Resolution::Take(side) => output.extend(region.lines(versions, side).concat()),
            Resolution::Conflict => on_conflict(region, &mut output),
        }
        next_line = region.ranges[OURS].end;
    }
    output.extend(versions[OURS][next_line..].concat());
    output
}

fn write_conflict(versions: &Versions, conflict: &Region, markers: &Markers, output: &mut Vec<u8>) {
    let size = if markers.size == 0 { DEFAULT_MARKER_SIZE } else { markers.size };
    let line_ending = marker_line_ending(versions, conflict);
    let sides = [BASE, OURS, THEIRS].map(|side| conflict.lines(versions, side).concat());
    Markers { size, ..markers.clone() }.write_conflict(
        sides.each_ref().map(Vec::as_slice),
        line_ending,
        output,
    );
}

/// Returns the line ending for a conflict's markers. It is CRLF if the base's first line ends in CRLF, and
/// neither side has a bare LF on the line before the conflict (or on its first line, at the top of the file).
fn marker_line_ending(versions: &Versions, conflict: &Region) -> &'static [u8] {
    let has_bare_line_feed = |side: usize| {
        let line_before = versions[side].get(conflict.ranges[side].start.saturating_sub(1));
        line_before.is_some_and(|line| line.ends_with(b"\n") && !line.ends_with(b"\r\n"))
    };
    let base_has_crlf = versions[BASE].first().is_some_and(|line| line.ends_with(b"\r\n"));

    if base_has_crlf && !has_bare_line_feed(OURS) && !has_bare_line_feed(THEIRS) {
        b"\r\n"
    } else {
        b"\n"
    }
}
