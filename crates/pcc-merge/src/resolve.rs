//! The entry point of the structural merge. It enforces the limits, separates how a file was saved from what it
//! says, and chooses the merger for the kind of file.

use std::collections::BTreeSet;
use std::path::Path;

use crate::markers::Markers;
use crate::model::{
    Allowed, Declined, Fault, Limit, Merged, OURS, Rules, Strategy, VERSIONS, is_too_large,
    side_to_take,
};
use crate::syntax::{Language, LineFormat, file_kinds};
use crate::text::{
    BYTE_ORDER_MARK, count_newlines, is_binary, to_crlf, to_lf, without_byte_order_mark,
};
use crate::text_merge::{LineMergeMode, apply_policies, insertions};
use crate::{records, structural, text_merge, verify};

/// A file that git's line merge has left in conflict.
pub struct Request<'a> {
    pub path: &'a Path,
    /// The base, ours and theirs.
    pub texts: [&'a [u8]; 3],
    /// The result of the line merge, which has conflicts.
    pub line_merge_result: &'a [u8],
    pub markers: &'a Markers,
    pub allowed: Allowed,
}

/// A merged text that has fewer lines in conflict than git's, or none.
pub struct Resolved {
    pub text: Vec<u8>,
    pub is_clean: bool,
    pub strategies: BTreeSet<Strategy>,
}

/// Resolves or narrows the conflicts of a file, or says why git's result should stand.
pub fn resolve(request: &Request) -> Result<Resolved, Declined> {
    let rules = Rules::new(request.allowed);
    let resolved = merge_within_limits(request.path, request.texts, request.markers, &rules)?;

    let conflict_size = |text| request.markers.count_conflicted_lines(text);
    if !resolved.is_clean
        && conflict_size(&resolved.text) >= conflict_size(request.line_merge_result)
    {
        return Err(Declined::NothingGained);
    }
    Ok(resolved)
}

/// Merges three texts unless one is too large. A panic is caught and reported as a limit.
pub fn merge_within_limits(
    path: &Path,
    texts: [&[u8]; 3],
    markers: &Markers,
    rules: &Rules,
) -> Result<Resolved, Declined> {
    merge_guarded(path, texts, Some(markers), rules)
}

/// Does the same as [`merge_within_limits`], but gives our version of each conflict in place of markers.
pub fn merge_taking_ours(
    path: &Path,
    texts: [&[u8]; 3],
    rules: &Rules,
) -> Result<Resolved, Declined> {
    merge_guarded(path, texts, None, rules)
}

fn merge_guarded(
    path: &Path,
    texts: [&[u8]; 3],
    markers: Option<&Markers>,
    rules: &Rules,
) -> Result<Resolved, Declined> {
    if let Some(side) = side_to_take(&texts) {
        let text = texts[side].to_vec();
        return Ok(Resolved { text, is_clean: true, strategies: BTreeSet::new() });
    }
    // A pointer of Git LFS stands for a whole file, so any mix of two is wrong.
    if texts.into_iter().any(pcc_core::lfs::is_pointer) {
        return Err(Declined::NothingGained);
    }
    if texts.into_iter().any(is_too_large) {
        return Err(Declined::Limit(Limit::Size));
    }
    std::panic::catch_unwind(|| merge_and_render(path, texts, markers, rules))
        .unwrap_or(Err(Declined::Limit(Limit::Panic)))
}

fn merge_and_render(
    path: &Path,
    texts: [&[u8]; 3],
    markers: Option<&Markers>,
    rules: &Rules,
) -> Result<Resolved, Declined> {
    let (normalized, format) = FileFormat::normalize(texts);
    let texts = normalized.each_ref().map(Vec::as_slice);

    let merged = match merge_by_file_kind(path, texts, rules) {
        Err(Declined::Fault(_) | Declined::ToRegenerate(_)) if rules.allow(Strategy::TakeOurs) => {
            text_merge::merge(texts, LineMergeMode::Code, rules)
        }
        result => result?,
    };
    let mut merged = apply_policies(merged.widen_conflicts_to_lines(), rules);
    if merged.strategies.is_empty() {
        if !rules.allow(Strategy::SeparateParts) {
            return Err(Declined::NothingGained);
        }
        merged.strategies.insert(Strategy::SeparateParts);
    }
    rules.check_time()?;

    let text = format.render(&mut merged, markers, rules);
    Ok(Resolved { text, is_clean: merged.is_clean(), strategies: merged.strategies })
}

/// How the merged file is to be saved. Each property is merged on its own, apart from the file's content.
struct FileFormat {
    has_byte_order_mark: bool,
    /// Whether the merged text, which has LF, is converted to CRLF.
    converts_to_crlf: bool,
    lacks_final_newline: bool,
    /// The ending for the lines that the merge adds, before any conversion.
    line_ending: &'static [u8],
}

impl FileFormat {
    /// Returns the texts with LF, a final newline and no byte order mark, and the format to restore afterwards.
    fn normalize(texts: [&[u8]; 3]) -> ([Vec<u8>; 3], Self) {
        let merge_flag = |flags: [bool; 3]| flags[side_to_take(&flags).unwrap_or(OURS)];
        let crlf_counts = texts.map(|text| memchr::memmem::find_iter(text, b"\r\n").count());
        let newline_counts = texts.map(count_newlines);

        // If any text mixes line endings, every line keeps its own.
        let has_mixed_endings = VERSIONS
            .into_iter()
            .any(|version| ![0, newline_counts[version]].contains(&crlf_counts[version]));
        let mut normalized = texts
            .map(without_byte_order_mark)
            .map(|text| if has_mixed_endings { text.to_vec() } else { to_lf(text) });

        // A line that is added after a last line without a newline must not seem to change that line.
        let is_mostly_crlf = has_mixed_endings && crlf_counts[OURS] * 2 > newline_counts[OURS];
        let line_ending: &[u8] = if is_mostly_crlf { b"\r\n" } else { b"\n" };
        let lacks_newline =
            normalized.each_ref().map(|text| !text.is_empty() && !text.ends_with(b"\n"));
        for version in VERSIONS {
            if lacks_newline[version] {
                normalized[version].extend(line_ending);
            }
        }

        let format = Self {
            has_byte_order_mark: merge_flag(texts.map(|text| text.starts_with(BYTE_ORDER_MARK))),
            converts_to_crlf: !has_mixed_endings && merge_flag(crlf_counts.map(|count| count > 0)),
            lacks_final_newline: merge_flag(lacks_newline),
            line_ending,
        };
        (normalized, format)
    }

    fn render(&self, merged: &mut Merged, markers: Option<&Markers>, rules: &Rules) -> Vec<u8> {
        if self.lacks_final_newline {
            merged.strip_final_line_ending(self.line_ending);
        }
        let mut text = match markers {
            Some(markers) => markers.render(merged, self.line_ending, rules.deadline),
            None => merged.text_taking(OURS),
        };
        if self.converts_to_crlf {
            text = to_crlf(&text);
        }
        if self.has_byte_order_mark { [BYTE_ORDER_MARK, &text].concat() } else { text }
    }
}

/// Tries the rules of the file's line format, and then those of its language or those for any text.
fn merge_by_file_kind(path: &Path, texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let line_format = LineFormat::of(path);
    let mut merged = if let Some(line_format) = line_format
        && let Some(merged) = records::merge(line_format, texts, rules)?
    {
        verify_if_clean(merged, texts)?
    } else if let Some(command) = file_kinds::lock_command(path) {
        return Err(Declined::ToRegenerate(command));
    } else if let Some(language) = Language::of(path) {
        structural::merge(language, texts, rules)?
    } else if line_format.is_some() {
        conflicts_by_lines(texts, rules)
    } else {
        verify_if_clean(merge_unknown_text(texts, rules)?, texts)?
    };

    if let Some(line_format) = line_format {
        let [base, ours, theirs] = texts;
        let result = merged.text_taking(OURS);
        if let Some(needed) = records::check(line_format, [base, ours, theirs, &result], rules)? {
            if !rules.allow(needed) {
                return Err(Declined::NothingGained);
            }
            merged.strategies.insert(needed);
        }
    }
    Ok(merged)
}

/// Merges a text of which nothing is known. A conflict that git found in it is never safe to resolve.
fn merge_unknown_text(texts: [&[u8]; 3], rules: &Rules) -> Result<Merged, Declined> {
    let mut merged = text_merge::merge(texts, LineMergeMode::Unknown, rules);
    if merged.strategies.is_empty() && merged.is_clean() && side_to_take(&texts).is_none() {
        if !rules.allow(Strategy::AdjacentLines) {
            return Err(Declined::NothingGained);
        }
        merged.strategies.insert(Strategy::AdjacentLines);
    }
    match insertions::find_doubled_item(texts, &merged.text_taking(OURS), rules.deadline) {
        Some(item) => Err(Fault::about(Fault::Doubled, item).into()),
        None => Ok(merged),
    }
}

/// Marks the conflicts of a text whose records conflict. The result is never clean, even if its lines would merge.
fn conflicts_by_lines(texts: [&[u8]; 3], rules: &Rules) -> Merged {
    let merged = text_merge::merge(texts, LineMergeMode::Code, rules);
    if merged.is_clean() { Merged::conflict(texts) } else { merged }
}

fn verify_if_clean(merged: Merged, texts: [&[u8]; 3]) -> Result<Merged, Fault> {
    if merged.is_clean() {
        verify::check_text(texts, &merged.text_taking(OURS))?;
    }
    Ok(merged)
}

/// Finds what is wrong with a merge that git made without a conflict: a definition or a key that occurs twice, or a
/// changelog entry under the wrong release. `texts` are the base, ours, theirs and that merge.
pub fn fault_in_clean_merge(path: &Path, texts: [&[u8]; 4]) -> Option<Fault> {
    if texts.iter().any(|text| is_too_large(text) || is_binary(text)) {
        return None;
    }
    let rules = Rules::new(Allowed::Safe);
    let normalized = texts.map(|text| to_lf(without_byte_order_mark(text)));
    let texts = normalized.each_ref().map(Vec::as_slice);

    let declined = match LineFormat::of(path) {
        Some(line_format) => records::check(line_format, texts, &rules).err(),
        None => verify::check_clean_merge(Language::of(path)?, texts, &rules).err(),
    };
    match declined {
        Some(Declined::Fault(fault)) => Some(fault),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_rule_merges_two_pointers_of_git_lfs() {
        let [base, ours, theirs] = [("a", 1), ("b", 1), ("c", 2)].map(|(digit, size)| {
            format!(
                "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {size}\n",
                digit.repeat(64)
            )
        });
        for path in [
            "a.bin",
            "a.json",
            "a.md",
            "CHANGELOG.md",
            ".gitignore",
            "requirements.txt",
            "Cargo.lock",
        ] {
            for base in [base.as_str(), ""] {
                let texts = [base, &ours, &theirs].map(str::as_bytes);
                let merged =
                    merge_taking_ours(path.as_ref(), texts, &Rules::new(Allowed::ForTesting));
                assert!(merged.is_err(), "{path}");
            }
        }
    }
}
