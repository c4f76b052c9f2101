//! Points a copied Python environment at its new worktree. Its scripts and its editable installs name the checkout that
//! it was made in, so they would run that checkout's code.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Result};
use pcc_core::files;

/// The files that may hold a path, by their place in an environment.
const FILES_WITH_PATHS: [&str; 5] = [
    "bin/*",
    "lib/*/site-packages/*.pth",
    "lib/*/site-packages/*.egg-link",
    "lib/*/site-packages/_*editable*.py",
    "lib/*/site-packages/*.dist-info/direct_url.json",
];
/// Scripts are far smaller than this, and compiled programs are left alone.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How far below a copied folder an environment is looked for.
const MAX_DEPTH: usize = 3;

/// Rewrites the environments in or at the `copied` paths of a worktree.
pub(super) fn repoint_all(source: &Path, worktree: &Path, copied: &[PathBuf]) -> Result<()> {
    for path in copied {
        let entries = walkdir::WalkDir::new(worktree.join(path)).follow_root_links(false);
        for entry in entries.max_depth(MAX_DEPTH).into_iter().flatten() {
            if entry.file_name() == "pyvenv.cfg"
                && let Some(environment) = entry.path().parent()
            {
                repoint(environment, source, worktree)?;
            }
        }
    }
    Ok(())
}

fn repoint(environment: &Path, source: &Path, worktree: &Path) -> Result<()> {
    let patterns = FILES_WITH_PATHS.map(|pattern| {
        let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build();
        glob.expect("the pattern is valid").compile_matcher()
    });
    for entry in walkdir::WalkDir::new(environment).max_depth(5).into_iter().flatten() {
        let Ok(relative) = entry.path().strip_prefix(environment) else { continue };
        if !patterns.iter().any(|pattern| pattern.is_match(relative)) {
            continue;
        }
        let Some(text) = files::read_regular_file_up_to(environment, relative, MAX_FILE_BYTES)
        else {
            continue;
        };
        let rewritten =
            replace_folder(&text, source.as_os_str().as_bytes(), worktree.as_os_str().as_bytes());
        if rewritten != text && !text.contains(&0) {
            fs::write(entry.path(), rewritten).on_path("write", entry.path())?;
        }
    }
    Ok(())
}

/// Replaces a folder's path wherever it stands whole, so that `/src/shop` leaves `/src/shop-tools` as it is.
fn replace_folder(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut rewritten = Vec::new();
    let mut copied_up_to = 0;
    for start in memchr::memmem::find_iter(text, from) {
        let end = start + from.len();
        if text.get(end).is_none_or(|next| b"/\"'\n\r:".contains(next)) {
            rewritten.extend([&text[copied_up_to..start], to].concat());
            copied_up_to = end;
        }
    }
    rewritten.extend(&text[copied_up_to..]);
    rewritten
}
