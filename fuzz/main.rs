//! Fuzzes the target that `PCC_FUZZ_TARGET` names. `scripts/fuzz` runs it.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("PCC_FUZZ_TARGET").unwrap_or_default();
    git_pcc::fuzz_target(&name).expect("PCC_FUZZ_TARGET names no target; see fuzz/seeds")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
