//! Combines each side's changes to the base into regions, which are taken from one side or are in conflict.

use std::ops::Range;

use pcc_core::sequence::common_prefix_and_suffix;

use super::Versions;
use super::line_diff::diff_lines;
use crate::markers::{ConflictStyle, MAX_LINES_BETWEEN_JOINED_CONFLICTS};
use crate::model::{BASE, OURS, THEIRS};
use crate::text::Hunk;

#[derive(Clone, Copy, PartialEq)]
pub enum Resolution {
    /// The merged text has the lines of this side.
    Take(usize),
    Conflict,
}

/// A part of the file that at least one side has changed. Between regions, the two sides have the same lines.
pub struct Region {
    /// The line numbers of the region in the base, ours and theirs.
    pub ranges: [Range<usize>; 3],
    pub resolution: Resolution,
}

impl Region {
    pub fn lines<'a>(&self, versions: &'a Versions, side: usize) -> &'a [&'a [u8]] {
        &versions[side][self.ranges[side].clone()]
    }
}

/// Returns the regions in the order of the file, with conflicts as narrow as git makes them in this style.
pub fn find(versions: &Versions, style: ConflictStyle) -> Vec<Region> {
    let regions = combine_changes(versions);
    match style {
        ConflictStyle::Diff3 => regions,
        ConflictStyle::ZealousDiff3 => {
            regions.into_iter().map(|region| without_shared_ends(region, versions)).collect()
        }
        ConflictStyle::Merge => {
            let narrowed =
                regions.into_iter().flat_map(|region| split_at_shared_lines(region, versions));
            join_close_conflicts(narrowed, versions)
        }
    }
}

/// A hunk of the diff from the base to one side.
struct Change {
    side: usize,
    hunk: Hunk,
}

/// Makes one region of each group of changes that overlap or touch in the base.
fn combine_changes(versions: &Versions) -> Vec<Region> {
    let mut changes = Vec::new();
    for side in [OURS, THEIRS] {
        let hunks = diff_lines(&versions[BASE], &versions[side]);
        changes.extend(hunks.into_iter().map(|hunk| Change { side, hunk }));
    }
    changes.sort_by_key(|change| change.hunk.old.start);

    let mut regions = Vec::new();
    let mut previous_ends = [0; 3];
    let mut changes = changes.into_iter().peekable();
    while let Some(first) = changes.next() {
        let mut in_base = first.hunk.old.clone();
        let mut group = vec![first];
        while let Some(next) = changes.next_if(|next| next.hunk.old.start <= in_base.end) {
            in_base.end = in_base.end.max(next.hunk.old.end);
            group.push(next);
        }

        let unchanged_lines = in_base.start - previous_ends[BASE];
        let ranges = [BASE, OURS, THEIRS].map(|side| {
            let start = previous_ends[side] + unchanged_lines;
            match group.iter().rfind(|change| change.side == side) {
                Some(last) => start..last.hunk.new.end + (in_base.end - last.hunk.old.end),
                None => start..start + in_base.len(),
            }
        });
        previous_ends = ranges.each_ref().map(|range| range.end);

        if is_same_change_twice(&group, versions) {
            continue;
        }
        // Two hunks of one side never touch, so a group of several has changes from both sides.
        let resolution = match group.as_slice() {
            [only] => Resolution::Take(only.side),
            _ => Resolution::Conflict,
        };
        regions.push(Region { ranges, resolution });
    }
    regions
}

/// Whether both sides replaced exactly the same lines with the same text.
fn is_same_change_twice(group: &[Change], versions: &Versions) -> bool {
    let new_lines = |change: &Change| &versions[change.side][change.hunk.new.clone()];
    match group {
        [one, other] => one.hunk.old == other.hunk.old && new_lines(one) == new_lines(other),
        _ => false,
    }
}

/// Moves the lines with which both sides start or end out of a conflict. The base is still shown in full.
fn without_shared_ends(mut region: Region, versions: &Versions) -> Region {
    if region.resolution == Resolution::Conflict {
        let (prefix, suffix) =
            common_prefix_and_suffix(region.lines(versions, OURS), region.lines(versions, THEIRS));
        for side in [OURS, THEIRS] {
            region.ranges[side].start += prefix;
            region.ranges[side].end -= suffix;
        }
    }
    region
}

/// Replaces a conflict with one conflict for each place where its two sides differ. The parts all keep the base's
/// whole range, which the style that calls for this never shows.
fn split_at_shared_lines(region: Region, versions: &Versions) -> Vec<Region> {
    let ours = region.lines(versions, OURS);
    let theirs = region.lines(versions, THEIRS);
    if region.resolution != Resolution::Conflict || ours.is_empty() || theirs.is_empty() {
        return vec![region];
    }
    if ours == theirs {
        return vec![Region { resolution: Resolution::Take(OURS), ..region }];
    }

    let in_file = |side: usize, part: Range<usize>| {
        let offset = region.ranges[side].start;
        offset + part.start..offset + part.end
    };
    let to_conflict = |hunk: Hunk| Region {
        ranges: [region.ranges[BASE].clone(), in_file(OURS, hunk.old), in_file(THEIRS, hunk.new)],
        resolution: Resolution::Conflict,
    };
    diff_lines(ours, theirs).into_iter().map(to_conflict).collect()
}

/// Joins consecutive conflicts that have only a few lines, or only punctuation and white space, between them.
fn join_close_conflicts(regions: impl Iterator<Item = Region>, versions: &Versions) -> Vec<Region> {
    let should_join = |first: &Region, second: &Region| {
        let between = &versions[OURS][first.ranges[OURS].end..second.ranges[OURS].start];
        let has_words = between.iter().any(|line| line.iter().any(u8::is_ascii_alphanumeric));
        first.resolution == Resolution::Conflict
            && second.resolution == Resolution::Conflict
            && (between.len() <= MAX_LINES_BETWEEN_JOINED_CONFLICTS || !has_words)
    };

    let mut joined: Vec<Region> = Vec::new();
    for region in regions {
        match joined.last_mut() {
            Some(last) if should_join(last, &region) => {
                for side in [BASE, OURS, THEIRS] {
                    last.ranges[side].end = region.ranges[side].end;
                }
            }
            _ => joined.push(region),
        }
    }
    joined
}
