//! Asserts what must hold of reading tests and their scripts, whatever the files contain. A fuzz target calls this.

use std::path::Path;

use pcc_core::invariants::split_fields;

use super::scripts::with_earlier_scripts;
use super::text::{is_only_added_to, split_code_and_tests};

/// Checks that an unchanged file is never reported, and that no code is lost in telling it from its tests. The input is
/// two versions of a file.
pub fn check_test_edits(input: &[u8]) {
    let [old, new] = split_fields(input).map(String::into_bytes);
    assert!(is_only_added_to(&old, &old));
    for path in ["Makefile", "package.json"].map(Path::new) {
        assert_eq!(with_earlier_scripts(path, &old, &old), None);
        let restored = with_earlier_scripts(path, &old, &new);
        assert!(restored.is_none_or(|text| str::from_utf8(&text).is_ok()));
    }

    let parts = split_code_and_tests(Path::new("lib.rs"), &new);
    let size = |text: &[u8]| text.iter().filter(|byte| **byte != b'\n').count();
    assert_eq!(size(&parts.code) + size(&parts.tests), size(&new));
}
