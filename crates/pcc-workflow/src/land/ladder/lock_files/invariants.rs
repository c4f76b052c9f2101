//! Asserts what must hold of reading and merging lock files, whatever they contain. A fuzz target calls this.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pcc_core::invariants::split_fields;

use super::formats::{self, Manifests};
use super::outline::{self, OnConflict};
use super::union::union;
use super::versions::{Pins, new_in, undone_change};

/// Checks that a side which changes nothing takes nothing away, and that a union has every pin that a side adds. The input
/// is a tool's name, the three versions of its lock file, and a manifest.
pub fn check_lock_files(input: &[u8]) {
    let [tool, base, ours, theirs, manifest] = split_fields(input);
    let Some(format) = formats::of_tool(&tool) else { return };
    let [Ok(base), Ok(ours), Ok(theirs)] = [base, ours, theirs].map(|text| format.parse(&text))
    else {
        return;
    };
    let manifests = Manifests::from([(PathBuf::new(), manifest)]);
    let [base_pins, our_pins, their_pins] = [&base, &ours, &theirs].map(|file| format.pins(file));
    assert!(undone_change(&base_pins, &our_pins, &our_pins).is_none());

    let only_ours = outline::merge([&base, &ours, &base], &OnConflict::Refuse).unwrap();
    assert_eq!(format.pins(&only_ours), our_pins);

    let versions = [base, ours, theirs];
    let choose_version = OnConflict::ChooseVersion { lower_for: &BTreeSet::new() };
    if let Ok(mut seed) = outline::merge(versions.each_ref(), &choose_version) {
        format.make_seed(&mut seed, &versions);
        format.restore_form(format.print(&seed), &versions[1], &manifests);
    }

    if let Ok(text) = union(format, &versions, &manifests) {
        let pins = format.pins(&format.parse(&text).unwrap());
        for side in [our_pins, their_pins] {
            assert_eq!(new_in(&side, [&base_pins, &pins]), Pins::new());
        }
    }
}
