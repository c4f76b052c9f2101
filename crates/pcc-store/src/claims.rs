//! Claims. One that has expired is never returned.

use std::path::Path;

use jiff::Timestamp;
use pcc_core::claim::{Mode, Target};
use pcc_core::error::Result;
use pcc_core::name_of;
use rusqlite::{Params, params};

use crate::{Store, moment, named};

#[derive(Clone)]
pub struct ClaimRecord {
    /// 0 until it is saved.
    pub id: i64,
    pub worktree: String,
    pub target: Target,
    pub mode: Mode,
    pub branch: Option<String>,
    pub reason: Option<String>,
    pub is_automatic: bool,
    /// Whether it lapses when its session has no agent.
    pub is_agents: bool,
    pub at: Timestamp,
    pub expires_at: Timestamp,
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Store {
    /// Replaces the worktree's claim on the same thing, unless this is automatic and that is not. Returns the id.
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
            name_of(target.form),
            target.anchor(),
            name_of(claim.mode),
            claim.reason,
            claim.is_automatic,
            claim.is_agents,
            claim.at.as_millisecond(),
            claim.expires_at.as_millisecond(),
            claim.branch,
        ];
        self.call(|db| {
            db.prepare_cached(sql)?.execute(values)?;
            let mut find = db.prepare_cached(
                "SELECT id FROM claims WHERE worktree = ?1 AND path = ?2 AND symbol = ?3",
            )?;
            find.query_row([&claim.worktree, &target.path, symbol], |row| row.get(0))
        })
    }

    pub fn delete_claim(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM claims WHERE id = ?1", [id])
    }

    pub fn delete_claims_of(&self, worktree: Option<&str>, branch: Option<&str>) -> Result<()> {
        self.execute("DELETE FROM claims WHERE worktree = ?1 OR branch = ?2", [worktree, branch])
    }

    pub fn delete_expired_claims(&self) -> Result<()> {
        self.execute("DELETE FROM claims WHERE expires_ms <= ?1", [now()])
    }

    pub fn count_claims_of(&self, worktree: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM claims WHERE worktree = ?1 AND expires_ms > ?2";
        self.call(|db| db.query_row(sql, params![worktree, now()], |row| row.get::<_, u32>(0)))
            .map(|count| count as usize)
    }

    pub fn has_claims_of_others(&self, worktree: &str) -> Result<bool> {
        Ok(!self.select_claims("worktree != ?2 LIMIT 1", params![now(), worktree])?.is_empty())
    }

    pub fn claims(&self) -> Result<Vec<ClaimRecord>> {
        self.select_claims("true ORDER BY path, symbol, id", [now()])
    }

    /// Reads only those whose place is above or below the target's, so that other claims cost nothing.
    pub fn claims_on(&self, target: &Target) -> Result<Vec<ClaimRecord>> {
        let anchor = target.anchor();
        let mut found = match anchor.is_empty() {
            true => self.select_claims("anchor != ''", [now()])?,
            // "0" is the character after "/".
            false => self.select_claims(
                "anchor > ?2 || '/' AND anchor < ?2 || '0'",
                params![now(), anchor],
            )?,
        };
        for above in Path::new(&anchor).ancestors() {
            found.extend(self.select_claims("anchor = ?2", params![now(), above.to_str()])?);
        }
        found.retain(|claim| claim.target.overlaps(target));
        Ok(found)
    }

    fn select_claims(&self, filter: &str, values: impl Params) -> Result<Vec<ClaimRecord>> {
        let columns = "id, worktree, path, symbol, form, mode, reason, is_automatic, is_agents, at_ms, expires_ms, branch";
        let claim = |row: &rusqlite::Row| {
            Ok(ClaimRecord {
                id: row.get(0)?,
                worktree: row.get(1)?,
                target: Target {
                    path: row.get(2)?,
                    symbol: Some(row.get::<_, String>(3)?).filter(|it| !it.is_empty()),
                    form: named(row.get(4)?)?,
                },
                mode: named(row.get(5)?)?,
                branch: row.get(11)?,
                reason: row.get(6)?,
                is_automatic: row.get(7)?,
                is_agents: row.get(8)?,
                at: moment(row.get(9)?)?,
                expires_at: moment(row.get(10)?)?,
            })
        };
        let sql = format!("SELECT {columns} FROM claims WHERE expires_ms > ?1 AND {filter}");
        self.rows(&sql, values, claim)
    }
}
