//! Explains the conflicts that are marked within a text, hunk by hunk, and suggests how to resolve each.

use std::collections::HashMap;

use pcc_core::{digest, lossy_path};
use pcc_merge::advice::{self, ConflictKind};
use pcc_merge::syntax::file_kinds;
use pcc_merge::{Declined, Tier};
use similar::{ChangeTag, TextDiff};

use super::inspect::{StoppedCheckout, UnmergedFile};
use super::report::{Effect, File, Hunk, Suggestion};

impl StoppedCheckout<'_> {
    /// Explains a file by its hunks if it has any that can be resolved separately, and otherwise as a whole.
    pub fn explain(&self, file: &UnmergedFile) -> File {
        let answers = self.answers.get(&file.fingerprint()).map_or(&[][..], Vec::as_slice);
        let Some(mut explained) = explain_hunks(file, answers) else {
            return self.explain_whole_file(file);
        };
        if let Some(old_path) = self.renamed_from(&file.entry.path) {
            let renamed = format!("it was renamed from {}", lossy_path(old_path));
            explained.note = Some(match explained.note {
                Some(note) => format!("{renamed}; {note}"),
                None => renamed,
            });
        }
        explained
    }
}

/// Returns `None` for a file that must be resolved as a whole. `answers` are an agent's suggestions for the file.
pub(super) fn explain_hunks(file: &UnmergedFile, answers: &[advice::Answer]) -> Option<File> {
    let [base, Some(_), Some(_)] = &file.entry.stages else { return None };
    let (Some(conflicted), Some(_)) = (file.conflicted(), &file.stages) else { return None };
    if file.is_lfs_pointer() {
        return None;
    }

    let mut advice = conflicted.advise(file.as_git_wrote_it.as_deref(), answers);
    if file.rules.is_line_merge_only {
        advice.declined = Some(Declined::TurnedOff);
        for hunk in &mut advice.hunks {
            hunk.suggestions.retain(|suggestion| suggestion.strategy.is_policy());
        }
    }
    // A lock file is merged only by a safe rule of its own.
    let is_lock_file = file_kinds::lock_command(&file.entry.path).is_some();
    if advice.hunks.is_empty() || (is_lock_file && !advice.hunks.iter().all(has_safe_suggestion)) {
        return None;
    }

    let reason = advice.declined.and_then(|declined| declined.reason());
    Some(File {
        path: lossy_path(&file.entry.path),
        kind: if base.is_some() { ConflictKind::Content } else { ConflictKind::AddAdd },
        note: reason.map(|reason| format!("nothing is automatic, because {reason}")),
        hunks: describe_hunks(advice.hunks, conflicted.text, &file.fingerprint()),
    })
}

fn has_safe_suggestion(hunk: &advice::Hunk) -> bool {
    hunk.suggestions.iter().any(|suggestion| suggestion.tier == Some(Tier::Safe))
}

/// Gives each hunk of a text its line number, and a fingerprint that does not depend on edits elsewhere in the file.
fn describe_hunks(hunks: Vec<advice::Hunk>, text: &[u8], file_fingerprint: &str) -> Vec<Hunk> {
    let mut copies_so_far: HashMap<&[u8], usize> = HashMap::new();
    let mut line = 1;
    let mut counted_up_to = 0;

    let mut described = Vec::new();
    for hunk in hunks {
        line += memchr::memchr_iter(b'\n', &text[counted_up_to..hunk.bytes.start]).count();
        counted_up_to = hunk.bytes.start;

        let marked_text = &text[hunk.bytes.clone()];
        let copies = copies_so_far.entry(marked_text).or_default();
        let fingerprint = digest([file_fingerprint.as_bytes(), marked_text, &copies.to_le_bytes()]);
        *copies += 1;

        described.push(describe_hunk(hunk, line, fingerprint));
    }
    described
}

fn describe_hunk(hunk: advice::Hunk, line: usize, fingerprint: String) -> Hunk {
    let [base, ours, theirs] = hunk.sides.map(|side| String::from_utf8_lossy(&side).into_owned());
    let [ours_did, theirs_did] = hunk.summaries;

    let mut suggestions = Vec::new();
    for advised in hunk.suggestions {
        let text = String::from_utf8_lossy(&advised.text).into_owned();
        let effect = Effect::Splice(hunk.bytes.clone(), advised.text);
        suggestions.push(Suggestion {
            confidence: (advised.strategy.confidence() * 100.0).round() / 100.0,
            measured: advised.strategy.measured(),
            tier: advised.tier,
            automatic: advised.tier == Some(Tier::Safe),
            partial: advised.is_partial,
            diff: full_diff(&ours, &text),
            ..Suggestion::new(&fingerprint, advised.strategy, text, effect)
        });
    }
    Hunk {
        line: Some(line),
        symbol: hunk.symbol,
        kind: hunk.kind,
        ours_did,
        theirs_did,
        base,
        ours,
        theirs,
        suggestions,
        fingerprint,
    }
}

/// Returns a diff that has every line, after a space, a minus or a plus.
fn full_diff(old: &str, new: &str) -> String {
    let changes = TextDiff::configure().timeout(pcc_merge::MAX_TIME / 50).diff_lines(old, new);
    let mut diff = String::new();
    for change in changes.iter_all_changes() {
        diff.push(match change.tag() {
            ChangeTag::Equal => ' ',
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
        });
        diff.push_str(change.value().trim_end_matches(['\r', '\n']));
        diff.push('\n');
    }
    diff
}
