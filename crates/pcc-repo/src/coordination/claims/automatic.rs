//! Gives an agent's edit an advisory claim on the symbols that it touched. To stay fast, the hook only records the
//! edit, and whatever next reads the claims turns the record into claims.

use std::path::Path;

use jiff::SignedDuration;
use pcc_core::StoredPath;
use pcc_core::claim::{Mode, Target};
use pcc_core::error::Result;
use pcc_git::WorktreePaths;
use pcc_merge::outline;
use pcc_store::{ClaimRecord, Edit, StateDir, Store};

use super::MAX_CLAIMS;

/// How long an automatic claim lasts after the last edit.
const LIFETIME: SignedDuration = SignedDuration::from_hours(2);
/// An edit that touches more symbols than this claims the whole file.
const MAX_SYMBOLS: usize = 20;
/// An edit to a file that is larger than this claims the whole file.
const MAX_BYTES: usize = 1 << 20;

/// Records an edit. If `before` is `None`, the edit is compared with the committed file.
pub fn record_edit(
    worktree: &WorktreePaths,
    path: &Path,
    before: Option<&[u8]>,
    after: &[u8],
) -> Result<()> {
    let to_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let state = StateDir::of(&worktree.common_dir);
    let mut edit = Edit {
        worktree: worktree.id(),
        git_dir: StoredPath(worktree.git_dir.clone()),
        path: StoredPath(path.to_owned()),
        at: state.clock().now(),
        // A large file's texts are not stored. These placeholders look like a new file, which is claimed whole.
        before: Some(String::new()),
        after: "\0".to_owned(),
    };
    if after.len() <= MAX_BYTES && before.is_none_or(|before| before.len() <= MAX_BYTES) {
        edit.before = before.map(to_text);
        edit.after = to_text(after);
    }
    state.queue_edit(&edit)
}

/// Turns the recorded edits of one path, or of all paths, into claims.
pub fn claim_recorded_edits(state: &StateDir, path: Option<&Path>) -> Result<()> {
    state.drain_edits(path, |Edit { worktree, git_dir, path, at, before, after }| {
        let before = before.unwrap_or_else(|| {
            String::from_utf8_lossy(&pcc_git::read_committed_file(&git_dir, &path)).into_owned()
        });
        let targets = edited_targets(&path, &before, &after);
        let store = Store::open(state)?;
        store.in_transaction(|| {
            if before == after || store.count_claims_of(&worktree)? >= MAX_CLAIMS {
                return Ok(());
            }
            for target in targets {
                store.save_claim(&ClaimRecord {
                    id: 0,
                    worktree: worktree.clone(),
                    target,
                    mode: Mode::Advisory,
                    branch: None,
                    reason: None,
                    is_automatic: true,
                    ends_with_agent: true,
                    claimed_at: at,
                    expires_at: at + LIFETIME,
                })?;
            }
            Ok(())
        })
    })
}

/// Returns the innermost symbols that an edit touched, or the whole file if it is new, cannot be parsed, or has
/// too many touched symbols.
fn edited_targets(path: &Path, before: &str, after: &str) -> Vec<Target> {
    let touched = outline::touched_symbols(path, [before.as_bytes(), after.as_bytes()]);
    match touched.map(|symbols| outline::innermost(&symbols)) {
        Some(symbols) if symbols.len() <= MAX_SYMBOLS && !before.is_empty() => {
            symbols.into_iter().map(|symbol| Target::file(path, Some(symbol))).collect()
        }
        _ => vec![Target::file(path, None)],
    }
}
