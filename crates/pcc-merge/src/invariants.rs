//! What must hold of the merge and of the advice, whatever the input. The fuzzer and a seeded test both check it.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use crate::advice::ConflictedFile;
use crate::markers::{
    ConflictStyle, DEFAULT_MARKER_SIZE, MarkedText, Markers, conflicted_lines, raw_text,
};
use crate::model::{Allowed, Declined, Limit, MAX_TIME, Merged, SIDES, Tier};
use crate::resolve::{Request, fault_in_clean_merge, resolve};
use crate::text::contains_bytes;

/// Panics if an invariant is broken. The input is a file name, the base, ours, theirs, and an edited copy of the file
/// with markers, with a zero byte between each and the next.
pub fn check_any_merge(input: &[u8]) {
    let mut parts = input.split(|byte| *byte == 0);
    let [name, base, ours, theirs, edited] = [(); 5].map(|()| parts.next().unwrap_or_default());
    let name = String::from_utf8_lossy(name);
    let path = Path::new(&*name);
    let stages = [base, ours, theirs];
    let markers = Markers {
        style: [ConflictStyle::Merge, ConflictStyle::Diff3, ConflictStyle::ZealousDiff3]
            [input.len() % 3],
        size: DEFAULT_MARKER_SIZE,
        labels: ["\u{1}base", "\u{1}ours", "\u{1}theirs"].map(Into::into),
    };
    let by_git = markers.render(&Merged::conflict(stages), b"\n", Instant::now() + MAX_TIME);

    for allowed in [Allowed::Safe, Allowed::Likely, Allowed::AtLeast(0.0)] {
        check_resolution(&Request {
            path,
            texts: stages,
            line_merge_result: &by_git,
            markers: &markers,
            allowed,
        });
    }
    fault_in_clean_merge(path, [base, ours, theirs, edited]);
    for text in [&by_git[..], edited] {
        check_advice(ConflictedFile { path, stages, text, marker_size: markers.size }, &by_git);
    }
}

fn check_resolution(request: &Request) {
    match resolve(request) {
        Ok(resolved) if resolved.is_clean => {
            let is_safe = Tier::of(&resolved.strategies) == Some(Tier::Safe);
            assert!(
                is_safe || request.allowed != Allowed::Safe,
                "the driver went beyond what is safe"
            );
        }
        Ok(resolved) => {
            assert!(contains_bytes(&resolved.text, b"<<<<<<< \x01ours"), "a conflict is unmarked")
        }
        Err(declined) => assert_ne!(declined, Declined::Limit(Limit::Panic)),
    }
}

fn check_advice(file: ConflictedFile, pristine: &[u8]) {
    let marked = MarkedText::parse(file.text, file.marker_size, file.stages);
    assert_eq!(raw_text(&marked.pieces), file.text, "the parser lost bytes");

    // These may give any answer, but must not panic.
    black_box(file.verify_resolution().is_ok());
    for side in SIDES {
        black_box(file.answers_in(file.stages[side]));
    }

    let advice = file.advise(Some(pristine), &[]);
    assert_ne!(advice.declined, Some(Declined::Limit(Limit::Panic)));
    let conflict_size = |text: &[u8]| {
        conflicted_lines(&MarkedText::parse(text, file.marker_size, file.stages).pieces).len()
    };
    let mut previous_end = 0;
    for hunk in advice.hunks {
        assert!(previous_end <= hunk.bytes.start && !hunk.suggestions.is_empty());
        previous_end = hunk.bytes.end;
        for suggestion in hunk.suggestions {
            if suggestion.tier.is_some() && suggestion.is_partial {
                let size_before = conflict_size(&file.text[hunk.bytes.clone()]);
                assert!(conflict_size(&suggestion.text) < size_before, "applying would never end");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_markers_however_mangled_break_an_invariant(
            input in "a\\.(py|rs|md|json|txt)(\0(a = 1\n|b = 2\r\n|# c\n|[{}(,é\u{feff}]|<<<<<<< x\n|=======\n|>>>>>>> y\n|\\|{7}\n){0,5}){3}\0(a = 1\n|<<<<<<< z\n|=======\n|>>>>>>> z\n|b = 3\n){0,12}",
        ) {
            super::check_any_merge(input.as_bytes());
        }
    }
}
