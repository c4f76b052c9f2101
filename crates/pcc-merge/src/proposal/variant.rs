//! Takes one side's hunks out of a proposal, together with whatever else of that side would be left dangling.
//!
//! A parameter cannot go without its uses, nor the last use of an import without the import. A check that failed for
//! such a reason would show nothing about what the hunks do.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use super::name_use::NameUse;
use crate::analysis::diff_line_changes;
use crate::model::MAX_TIME;
use crate::text::words;

/// A file from which one side's changes may be taken out.
pub struct SplitFile<'a> {
    pub path: &'a Path,
    /// The file in the proposal.
    pub proposed: &'a [u8],
    /// The file on the side that stays.
    pub remaining: &'a [u8],
}

/// A proposal without some of one side's changes.
pub struct Variant {
    /// The index and the text of each file that differs from the proposal.
    pub texts: Vec<(usize, Vec<u8>)>,
    /// The functions, types, members and parameters that the proposal has, and that are gone or have changed here.
    withdrawn_names: BTreeSet<Vec<u8>>,
}

impl Variant {
    /// Gives the file at index `subject` the text `start`, and then takes out more changes until no name dangles.
    pub fn new(files: &[SplitFile], subject: usize, start: Vec<u8>) -> Self {
        let mut texts: Vec<_> = files.iter().map(|file| file.proposed.to_vec()).collect();
        texts[subject] = start;
        let mut withdrawn_names = BTreeSet::new();

        // Each round brings a file closer to the remaining side's, so this ends.
        let mut changed = vec![subject];
        while !changed.is_empty() {
            for index in changed.drain(..) {
                withdrawn_names.extend(files[index].settle(&mut texts[index]));
            }
            for (index, file) in files.iter().enumerate() {
                if file.take_out_mentions(&mut texts[index], &withdrawn_names) {
                    changed.push(index);
                }
            }
        }

        let mut texts: Vec<_> = texts.into_iter().enumerate().collect();
        texts.retain(|(index, text)| text != files[*index].proposed);
        Self { texts, withdrawn_names }
    }

    /// Whether a text mentions something that the proposal defines and this variant does not.
    pub fn lacks_name_in(&self, text: &[u8]) -> bool {
        mentions(text, &self.withdrawn_names)
    }
}

impl SplitFile<'_> {
    /// Takes changes out of a text until it parses and has no loose names. Returns the names that it no longer offers.
    fn settle(&self, text: &mut Vec<u8>) -> Vec<Vec<u8>> {
        let proposed = NameUse::of(self.path, self.proposed);
        let remaining = NameUse::of(self.path, self.remaining);
        loop {
            let current = NameUse::of(self.path, text);
            if current.syntax_errors > proposed.syntax_errors.max(remaining.syntax_errors) {
                *text = self.remaining.to_vec();
            } else if !self.take_out_mentions(text, &current.loose_names([&proposed, &remaining])) {
                return current.names_withdrawn_from(&proposed).collect();
            }
        }
    }

    /// Gives the remaining side's version to each hunk that mentions one of the names. Returns whether there was one.
    fn take_out_mentions(&self, text: &mut Vec<u8>, names: &BTreeSet<Vec<u8>>) -> bool {
        if names.is_empty() {
            return false;
        }
        let mut has_changed = false;
        let hunks = diff_line_changes(text, self.remaining, Instant::now() + MAX_TIME);
        for hunk in hunks.into_iter().rev() {
            let replacement = &self.remaining[hunk.new_bytes];
            if mentions(&text[hunk.old_bytes.clone()], names) || mentions(replacement, names) {
                text.splice(hunk.old_bytes, replacement.iter().copied());
                has_changed = true;
            }
        }
        has_changed
    }
}

fn mentions(text: &[u8], names: &BTreeSet<Vec<u8>>) -> bool {
    words(text).any(|word| names.contains(word))
}
