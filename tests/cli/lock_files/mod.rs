//! Tests how a landing regenerates conflicted lock files: `tools` with the real package managers, and `sandbox` with
//! what surrounds them.

pub mod project;
pub mod registry;
mod sandbox;
mod tools;

use crate::support::{Finished, assert_has, rows};

/// Asserts that both sessions landed, and that one of the second's files was resolved as `PATH TIER` says.
#[track_caller]
fn assert_resolved(landing: Finished, files: &[&str]) {
    let resolved = rows(&landing.exits(0).json()["sessions"][1]["resolved"], &["path", "tier"]);
    for file in files {
        assert!(resolved.iter().any(|row| row == file), "{file} is not in {resolved:?}");
    }
}

/// Asserts that the second session stays a conflict, for a reason that has these parts.
#[track_caller]
fn assert_conflict(landing: Finished, parts: &[&str]) {
    let report = landing.exits(1).json();
    let second = &report["sessions"][1];
    assert_eq!(second["outcome"], "conflict", "{report:#}");
    for part in parts {
        assert_has(second["reason"].as_str().unwrap(), part);
    }
}
