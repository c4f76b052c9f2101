//! Seeded tests of what must hold for every merge.

use std::path::Path;

use proptest::prelude::*;
use proptest::strategy::Strategy;
use proptest::test_runner::RngSeed;

use crate::markers::{ConflictStyle, Markers};
use crate::model::{Allowed, Declined, Limit, OURS, THEIRS};
use crate::resolve::{Request, Resolved, resolve};
use crate::syntax::file_kinds;
use crate::text::{split_lines, tokens};

/// A path, what stands before, between and after the definitions, and a definition from a name and a value.
const FORMS: [(&str, [&str; 3], &str); 6] = [
    ("a.py", ["", "\n\n", "\n"], "def NAME():\n    return VALUE"),
    ("a.rs", ["", "\n", "\n"], "#[inline]\nfn NAME() -> u8 { VALUE }"),
    ("a.java", ["class A {\n", "\n", "\n}\n"], "  int NAME() { return VALUE; } // note"),
    ("a.json", ["{\n", ",\n", "\n}\n"], "  \"NAME\": VALUE"),
    ("a.js", ["const a = { ", ", ", " };\n"], "NAME: VALUE"),
    ("a.yml", ["", "\n", "\n"], "NAME:\n  key: VALUE"),
];

fn markers(style: ConflictStyle) -> Markers {
    Markers { style, size: 7, labels: ["base", "ours", "theirs"].map(Into::into) }
}

/// Merges as if git had found every line in conflict.
fn merge(
    path: &str,
    texts: [&[u8]; 3],
    style: ConflictStyle,
    allowed: Allowed,
) -> Result<Resolved, Declined> {
    let by_git =
        [b"<<<<<<< ours\n", texts[OURS], b"\n=======\n", texts[THEIRS], b"\n>>>>>>> theirs\n"]
            .concat();
    resolve(&Request {
        path: Path::new(path),
        texts,
        line_merge_result: &by_git,
        markers: &markers(style),
        allowed,
    })
}

fn write(form: usize, definitions: &[(String, usize)]) -> Vec<u8> {
    let (_, [before, between, after], pattern) = FORMS[form];
    let one = |(name, value): &(String, usize)| {
        pattern.replace("NAME", name).replace("VALUE", &value.to_string())
    };
    format!("{before}{}{after}", definitions.iter().map(one).collect::<Vec<_>>().join(between))
        .into()
}

/// Returns the definitions with the changes of the given sides. For each definition, the plan says which side changes
/// it, if any, and whether ours and theirs add one after it.
fn version(plan: &[(usize, bool, bool)], sides: &[usize]) -> Vec<(String, usize)> {
    let mut definitions = Vec::new();
    for (index, (changer, ours_adds, theirs_adds)) in plan.iter().enumerate() {
        definitions.push((
            format!("old{index}"),
            if sides.contains(changer) { 100 + index } else { index },
        ));
        let adders = [(OURS, ours_adds), (THEIRS, theirs_adds)]
            .into_iter()
            .filter(|(side, adds)| **adds && sides.contains(side));
        definitions
            .extend(adders.map(|(side, _)| (format!("new{index}by{side}"), 200 * side + index)));
    }
    definitions
}

fn sorted_tokens(text: &[u8]) -> Vec<&[u8]> {
    let mut sorted: Vec<_> = tokens(text).collect();
    sorted.sort();
    sorted
}

fn fragments() -> impl Strategy<Value = Vec<u8>> {
    let fragment = prop::sample::select(vec![
        "a",
        "b",
        "1",
        " ",
        "  ",
        "\n",
        "\r\n",
        ",",
        ";",
        ":",
        "=",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        "\"",
        "#",
        "// ",
        "- ",
        "é",
        "def f",
        "fn g",
        "import ",
        "<<<<<<< x\n",
        "=======\n",
    ]);
    prop::collection::vec(fragment, 0..14).prop_map(|fragments| fragments.concat().into_bytes())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn edits_to_different_definitions_all_survive_whichever_side_is_ours(
        form in 0..FORMS.len(),
        plan in prop::collection::vec((0..3usize, any::<bool>(), any::<bool>()), 1..7),
    ) {
        let [base, ours, theirs, both] = [&[][..], &[OURS], &[THEIRS], &[OURS, THEIRS]].map(|sides| write(form, &version(&plan, sides)));
        // An object in code is one expression, so changes to two of its values are only likely.
        let allowed = if FORMS[form].0 == "a.js" { Allowed::Likely } else { Allowed::Safe };
        for texts in [[&base[..], &ours, &theirs], [&base, &theirs, &ours]] {
            let resolved = merge(FORMS[form].0, texts, ConflictStyle::Merge, allowed).unwrap();
            prop_assert!(resolved.is_clean);
            prop_assert_eq!(sorted_tokens(&resolved.text), sorted_tokens(&both));
            let all = version(&plan, &[OURS, THEIRS]);
            let whole = |(name, value): &(String, usize)| FORMS[form].2.replace("NAME", name).replace("VALUE", &value.to_string());
            prop_assert!(all.iter().all(|definition| String::from_utf8_lossy(&resolved.text).contains(&whole(definition))));
        }
    }

    #[test]
    fn an_unchanged_side_or_two_equal_sides_give_the_other(form in 0..FORMS.len(), base in fragments(), changed in fragments()) {
        for texts in [[&base[..], &base, &changed], [&base, &changed, &base], [&base, &changed, &changed]] {
            prop_assert_eq!(&merge(FORMS[form].0, texts, ConflictStyle::Merge, Allowed::Safe).unwrap().text, &changed);
        }
    }

    #[test]
    fn no_text_makes_it_panic_or_leave_a_conflict_unmarked(
        kind in prop::sample::select(file_kinds::patterns()),
        style in prop::sample::select(vec![ConflictStyle::Merge, ConflictStyle::Diff3, ConflictStyle::ZealousDiff3]),
        shared in [fragments(), fragments()],
        middles in [fragments(), fragments(), fragments()],
    ) {
        let texts = middles.map(|middle| [&shared[0][..], &middle, &shared[1]].concat());
        match merge(&kind.replace('*', "a"), texts.each_ref().map(Vec::as_slice), style, Allowed::Safe) {
            Ok(resolved) => prop_assert!(resolved.is_clean || split_lines(&resolved.text).iter().any(|line| line.starts_with(b"<<<<<<< ours"))),
            Err(declined) => prop_assert_ne!(declined, Declined::Limit(Limit::Panic)),
        }
    }
}
