//! Properties that must hold for a claim's target, whatever is typed. The fuzzer calls them with arbitrary input.

use std::fs;
use std::path::Path;

use pcc_core::error::Error;
use pcc_core::invariants::split_fields;
use pcc_core::is_safe_relative_path;
use pcc_git::WorktreePaths;

use super::target::{UnknownSymbols, parse_in};

thread_local! {
    static CHECKOUT: (tempfile::TempDir, WorktreePaths) = {
        let dir = tempfile::tempdir().unwrap();
        for file in [".git/HEAD", "src/db.rs", "app/[id]/page", "a\\b/c"] {
            let file = dir.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "impl Store { fn open() {} }").unwrap();
        }
        std::os::unix::fs::symlink("src/db.rs", dir.path().join("link")).unwrap();
        let worktree = WorktreePaths::discover(dir.path()).unwrap();
        (dir, worktree)
    };
}

/// A parsed target lies inside the worktree, overlaps itself, and can be parsed again from how it is shown.
pub fn target(input: &[u8]) {
    let parse = |text: &str| {
        CHECKOUT.with(|(_, WorktreePaths { root, common_dir, .. })| {
            let locate = |path: &Path| {
                let found = WorktreePaths::split_at_worktree_root(common_dir, &root.join(path));
                found.map(|(_, inside)| inside).ok_or(Error::usage("it is outside"))
            };
            parse_in(root, root, locate, text, UnknownSymbols::Accept)
        })
    };
    let [text] = split_fields(input);
    let Ok(target) = parse(text.trim_start_matches('/')) else { return };
    assert!(target.path == "." || is_safe_relative_path(target.path.as_ref()), "{target}");
    // Otherwise two sessions could both hold it exclusively.
    assert!(target.overlaps(&target), "{target}");
    // A claim must be releasable by the text that `claims` shows for it.
    if text.len() < 400 && !target.path.contains(':') {
        assert!(parse(&target.to_string()).unwrap().overlaps(&target), "{target}");
    }
}
