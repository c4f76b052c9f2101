//! Stores what git cannot tell about a session: where it began, and where its work should go.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{BranchName, Oid, RefName, SessionName};
use rusqlite::{OptionalExtension, params};

use crate::Store;
use crate::sql_values::conversion_error;

/// A session as the database holds it.
#[derive(Clone, Debug)]
pub struct SessionRecord {
    pub name: SessionName,
    pub branch: BranchName,
    pub worktree: PathBuf,
    /// The full name of the branch that the work is meant for.
    pub target: Option<RefName>,
    /// The commit that the session began at.
    pub base: Oid,
}

impl Store {
    pub fn session(&self, name: &SessionName) -> Result<Option<SessionRecord>> {
        let sql = "SELECT branch, worktree, target, base FROM sessions WHERE name = ?1";
        let read_session = |row: &rusqlite::Row| {
            Ok(SessionRecord {
                name: name.clone(),
                branch: BranchName::from_short(row.get::<_, String>(0)?),
                worktree: OsString::from_vec(row.get(1)?).into(),
                target: row.get::<_, Option<String>>(2)?.map(RefName::from_full),
                base: Oid::try_from(row.get::<_, String>(3)?).map_err(conversion_error)?,
            })
        };
        self.with_connection(|connection| {
            connection.query_row(sql, [name.as_str()], read_session).optional()
        })
    }

    pub fn save_session(&self, session: &SessionRecord) -> Result<()> {
        let sql = "INSERT INTO sessions (name, branch, worktree, target, base, created_ms) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
                   ON CONFLICT (name) DO UPDATE SET branch = ?2, worktree = ?3, target = ?4, base = ?5";
        let values = params![
            session.name.as_str(),
            session.branch.as_str(),
            session.worktree.as_os_str().as_bytes(),
            session.target.as_deref(),
            session.base.as_str(),
            self.now_ms(),
        ];
        self.execute(sql, values)
    }

    pub fn delete_session(&self, name: &SessionName) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE name = ?1", [name.as_str()])
    }
}
