//! Stores the claims that sessions hold on files and symbols. A claim that has expired is never returned.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::claim::{Mode, Target};
use pcc_core::error::Result;
use pcc_core::variant_name;
use rusqlite::{Params, params};

use crate::Store;
use crate::sql_values::{enum_column, timestamp_column};

/// A claim as the database holds it.
#[derive(Clone)]
pub struct ClaimRecord {
    /// The row's id, which is 0 until the claim is saved.
    pub id: i64,
    /// Git's id for the holder's worktree. It is empty for the main checkout.
    pub worktree: String,
    pub target: Target,
    pub mode: Mode,
    /// The branch that the claim was taken on. Merging that branch ends the claim.
    pub branch: Option<String>,
    pub reason: Option<String>,
    /// Whether an edit took the claim, rather than a command.
    pub is_automatic: bool,
    /// Whether the claim lapses when its session has no agent.
    pub ends_with_agent: bool,
    pub claimed_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Store {
    /// Stores a claim and returns its id. It replaces the worktree's claim on the same target, except that an automatic
    /// claim never replaces an explicit one that is still in force.
    pub fn save_claim(&self, claim: &ClaimRecord) -> Result<i64> {
        let sql = "INSERT INTO claims (worktree, path, symbol, form, anchor, mode, reason, is_automatic, is_agents, at_ms, expires_ms, branch) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12) \
                   ON CONFLICT DO UPDATE SET form = ?4, anchor = ?5, mode = ?6, reason = ?7, is_automatic = ?8, is_agents = ?9, at_ms = ?10, expires_ms = ?11, branch = ?12 \
                   WHERE is_automatic OR NOT ?8 OR expires_ms <= ?10";
        let target = &claim.target;
        let symbol = claim.target.symbol.as_deref().unwrap_or_default();
        let values = params![
            claim.worktree,
            target.path,
            symbol,
            variant_name(target.form),
            target.anchor(),
            variant_name(claim.mode),
            claim.reason,
            claim.is_automatic,
            claim.ends_with_agent,
            claim.claimed_at.as_millisecond(),
            claim.expires_at.as_millisecond(),
            claim.branch,
        ];
        self.with_connection(|connection| {
            connection.prepare_cached(sql)?.execute(values)?;
            let mut find_id = connection.prepare_cached(
                "SELECT id FROM claims WHERE worktree = ?1 AND path = ?2 AND symbol = ?3",
            )?;
            find_id.query_row([&claim.worktree, &target.path, symbol], |row| row.get(0))
        })
    }

    pub fn delete_claim(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM claims WHERE id = ?1", [id])
    }

    /// Deletes the claims that a worktree holds, and those that were taken on a branch.
    pub fn delete_claims_of(&self, worktree: Option<&str>, branch: Option<&str>) -> Result<()> {
        self.execute("DELETE FROM claims WHERE worktree = ?1 OR branch = ?2", [worktree, branch])
    }

    pub fn delete_expired_claims(&self) -> Result<()> {
        self.execute("DELETE FROM claims WHERE expires_ms <= ?1", [self.now_ms()])
    }

    pub fn count_claims_of(&self, worktree: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM claims WHERE worktree = ?1 AND expires_ms > ?2";
        let values = params![worktree, self.now_ms()];
        let count: u32 =
            self.with_connection(|connection| connection.query_row(sql, values, |row| row.get(0)))?;
        Ok(count as usize)
    }

    /// Whether any worktree but this one holds a claim.
    pub fn has_claims_of_others(&self, worktree: &str) -> Result<bool> {
        Ok(!self
            .select_claims("worktree != ?2 LIMIT 1", params![self.now_ms(), worktree])?
            .is_empty())
    }

    pub fn claims(&self) -> Result<Vec<ClaimRecord>> {
        self.select_claims("true ORDER BY path, symbol, id", [self.now_ms()])
    }

    /// Returns the claims that overlap a target. It reads only those whose anchor is above or below the target's, so
    /// that other claims cost nothing.
    pub fn claims_overlapping(&self, target: &Target) -> Result<Vec<ClaimRecord>> {
        let anchor = target.anchor();
        let mut claims = if anchor.is_empty() {
            self.select_claims("anchor != ''", [self.now_ms()])?
        } else {
            // "0" is the character after "/", so this range holds exactly the paths below the anchor.
            self.select_claims(
                "anchor > ?2 || '/' AND anchor < ?2 || '0'",
                params![self.now_ms(), anchor],
            )?
        };
        for ancestor in Path::new(&anchor).ancestors() {
            claims.extend(
                self.select_claims("anchor = ?2", params![self.now_ms(), ancestor.to_str()])?,
            );
        }

        claims.retain(|claim| claim.target.overlaps(target));
        Ok(claims)
    }

    /// Reads the unexpired claims that match an SQL condition. The first of `values` must be the current time.
    fn select_claims(&self, filter: &str, values: impl Params) -> Result<Vec<ClaimRecord>> {
        let columns = "id, worktree, path, symbol, form, mode, reason, is_automatic, is_agents, at_ms, expires_ms, branch";
        let read_claim = |row: &rusqlite::Row| {
            let symbol: String = row.get(3)?;
            Ok(ClaimRecord {
                id: row.get(0)?,
                worktree: row.get(1)?,
                target: Target {
                    path: row.get(2)?,
                    symbol: if symbol.is_empty() { None } else { Some(symbol) },
                    form: enum_column(row, 4)?,
                },
                mode: enum_column(row, 5)?,
                branch: row.get(11)?,
                reason: row.get(6)?,
                is_automatic: row.get(7)?,
                ends_with_agent: row.get(8)?,
                claimed_at: timestamp_column(row, 9)?,
                expires_at: timestamp_column(row, 10)?,
            })
        };
        let sql = format!("SELECT {columns} FROM claims WHERE expires_ms > ?1 AND {filter}");
        self.query_rows(&sql, values, read_claim)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pcc_core::Clock;

    use super::*;
    use crate::StateDir;

    #[test]
    fn a_claim_is_gone_from_the_moment_that_it_expires() {
        let dir = tempfile::tempdir().unwrap();
        let clock = Clock::stopped_at("2020-01-01T00:00:00Z".parse().unwrap());
        let store = Store::open(&StateDir::of(dir.path()).with_clock(clock.clone())).unwrap();
        let target = Target::file(Path::new("src/main.rs"), None);
        let claim = ClaimRecord {
            id: 0,
            worktree: "holder".to_owned(),
            target: target.clone(),
            mode: Mode::Exclusive,
            branch: None,
            reason: None,
            is_automatic: false,
            ends_with_agent: false,
            claimed_at: clock.now(),
            expires_at: clock.now() + Duration::from_secs(60),
        };
        store.save_claim(&claim).unwrap();

        clock.advance(Duration::from_secs(59));
        store.delete_expired_claims().unwrap();
        assert_eq!(store.claims_overlapping(&target).unwrap().len(), 1);
        assert!(store.has_claims_of_others("other").unwrap());

        clock.advance(Duration::from_secs(1));
        assert!(store.claims_overlapping(&target).unwrap().is_empty());
        assert!(!store.has_claims_of_others("other").unwrap());
        assert_eq!(store.count_claims_of("holder").unwrap(), 0);
    }
}
