//! An agent's edit takes an advisory claim on the symbols that it touched. The hook only notes the edit, and
//! whatever next reads the claims makes one of it.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use pcc_core::StoredPath;
use pcc_core::claim::{Mode, Target};
use pcc_core::error::Result;
use pcc_git::WorktreePaths;
use pcc_merge::outline;
use pcc_store::{ClaimRecord, Edit, StateDir, Store};

use super::MAX_CLAIMS;

/// From the last edit.
const LIFETIME: SignedDuration = SignedDuration::from_hours(2);
/// An edit that touches more symbols than this, or a larger file, claims the whole file.
const MAX_SYMBOLS: usize = 20;
const MAX_BYTES: usize = 1 << 20;

pub fn note(place: &WorktreePaths, path: &Path, before: Option<&[u8]>, after: &[u8]) -> Result<()> {
    let (before, after) = if after.len().max(before.map_or(0, <[u8]>::len)) > MAX_BYTES {
        (Some(&[][..]), &b"\0"[..])
    } else {
        (before, after)
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    StateDir::of(&place.common_dir).note_edit(&Edit {
        worktree: place.id(),
        git_dir: StoredPath(place.git_dir.clone()),
        path: StoredPath(path.to_owned()),
        at: Timestamp::now(),
        before: before.map(text),
        after: text(after),
    })
}

/// Of one path, or of all.
pub fn catch_up(state: &StateDir, path: Option<&Path>) -> Result<()> {
    state.drain_edits(path, |Edit { worktree, git_dir, path, at, before, after }| {
        let before = before.unwrap_or_else(|| {
            String::from_utf8_lossy(&pcc_git::read_committed_file(&git_dir, &path)).into_owned()
        });
        let symbols = outline::touched_symbols(&path, [&before, &after].map(String::as_bytes))
            .map(|all| outline::innermost(&all));
        let symbols = symbols
            .filter(|all| all.len() <= MAX_SYMBOLS && !before.is_empty())
            .map_or(vec![None], |all| all.into_iter().map(Some).collect());
        let record = |symbol| ClaimRecord {
            id: 0,
            worktree: worktree.clone(),
            target: Target::file(&path, symbol),
            mode: Mode::Advisory,
            branch: None,
            reason: None,
            is_automatic: true,
            is_agents: true,
            at,
            expires_at: at + LIFETIME,
        };
        let store = Store::open(state)?;
        store.atomically(|| {
            match before != after && store.count_claims_of(&worktree)? < MAX_CLAIMS {
                true => symbols
                    .into_iter()
                    .try_for_each(|symbol| store.save_claim(&record(symbol)).map(drop)),
                false => Ok(()),
            }
        })
    })
}
