//! What must hold of the driver and of the advice, whatever the input. The fuzzer and a seeded test both ask it.

use std::path::Path;
use std::time::Instant;

use crate::advice::Conflicted;
use crate::chunk::{OURS, THEIRS};
use crate::marked::{Marked, contested, raw};
use crate::{
    Allowed, Declined, Limit, MAX_TIME, Markers, Merged, Request, Style, Tier,
    fault_in_a_clean_merge, resolve,
};

/// Panics at a fault. The input is a file name, the base, ours, theirs, and an edited copy of the marked file,
/// with a zero byte between each and the next.
pub fn check_any_merge(input: &[u8]) {
    let mut parts = input.split(|byte| *byte == 0);
    let [name, base, ours, theirs, edited] = [(); 5].map(|()| parts.next().unwrap_or_default());
    let name = String::from_utf8_lossy(name);
    let stages = [base, ours, theirs];
    let style = [Style::Merge, Style::Diff3, Style::ZealousDiff3][input.len() % 3];
    let markers = Markers {
        style,
        size: 7,
        labels: ["\u{1}base", "\u{1}ours", "\u{1}theirs"].map(Into::into),
    };
    let mut whole = Merged::default();
    whole.push_conflict(stages);
    let by_git = markers.write(&whole, b"\n", Instant::now() + MAX_TIME);
    let path = Path::new(&*name);
    for allowed in [Allowed::Safe, Allowed::Likely, Allowed::AtLeast(0.0)] {
        match resolve(&Request { path, texts: stages, by_git: &by_git, markers: &markers, allowed })
        {
            Ok(resolved) if resolved.is_clean => {
                let is_safe = Tier::of(&resolved.strategies) == Some(Tier::Safe);
                assert!(is_safe || allowed != Allowed::Safe, "the driver went beyond what is safe");
            }
            Ok(resolved) => assert!(
                memchr::memmem::find(&resolved.text, b"<<<<<<< \x01ours").is_some(),
                "a conflict is unmarked"
            ),
            Err(declined) => assert_ne!(declined, Declined::Limit(Limit::Panic)),
        }
    }
    fault_in_a_clean_merge(path, [base, ours, theirs, edited]);
    for text in [&by_git[..], edited] {
        let marked = Marked::parse(text, markers.size, stages);
        assert_eq!(raw(&marked.pieces), text, "the parser lost bytes");
        let file = Conflicted { path, stages, text, marker_size: markers.size };
        let _ = (file.vet(), file.answers_in(stages[OURS]), file.answers_in(stages[THEIRS]));
        let advice = file.advise(Some(&by_git), &[]);
        let mut done = 0;
        assert_ne!(advice.declined, Some(Declined::Limit(Limit::Panic)));
        for hunk in advice.hunks {
            assert!(done <= hunk.bytes.start && !hunk.suggestions.is_empty());
            done = hunk.bytes.end;
            let lines_in =
                |text: &[u8]| contested(&Marked::parse(text, markers.size, stages).pieces).len();
            let narrows = |it: &crate::advice::Suggestion| {
                !it.is_partial || lines_in(&it.text) < lines_in(&text[hunk.bytes.clone()])
            };
            assert!(
                hunk.suggestions.iter().filter(|it| it.tier.is_some()).all(narrows),
                "applying would never end"
            );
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
