//! What git cannot tell about a session: where it began, and where its work should go.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{Oid, SessionName};
use rusqlite::{OptionalExtension, params};

use crate::{Store, parsed};

#[derive(Clone, Debug)]
pub struct SessionRecord {
    pub name: SessionName,
    pub branch: String,
    pub worktree: PathBuf,
    pub target: Option<String>,
    pub base: Oid,
}

impl Store {
    pub fn session(&self, name: &SessionName) -> Result<Option<SessionRecord>> {
        let sql = "SELECT branch, worktree, target, base FROM sessions WHERE name = ?1";
        let session = |row: &rusqlite::Row| {
            Ok(SessionRecord {
                name: name.clone(),
                branch: row.get(0)?,
                worktree: OsString::from_vec(row.get(1)?).into(),
                target: row.get(2)?,
                base: parsed(Oid::try_from(row.get::<_, String>(3)?))?,
            })
        };
        self.call(|db| db.query_row(sql, [name.as_str()], session).optional())
    }

    pub fn save_session(&self, session: &SessionRecord) -> Result<()> {
        let sql = "INSERT INTO sessions (name, branch, worktree, target, base, created_ms) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
                   ON CONFLICT (name) DO UPDATE SET branch = ?2, worktree = ?3, target = ?4, base = ?5";
        let values = params![
            session.name.as_str(),
            session.branch,
            session.worktree.as_os_str().as_bytes(),
            session.target,
            session.base.as_str(),
            jiff::Timestamp::now().as_millisecond(),
        ];
        self.execute(sql, values)
    }

    pub fn delete_session(&self, name: &SessionName) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE name = ?1", [name.as_str()])
    }
}
