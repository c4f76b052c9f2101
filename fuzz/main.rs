//! The fuzz target for the merge driver and the marker parser. `scripts/fuzz` runs it.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| git_pcc::check_any_merge(input));
