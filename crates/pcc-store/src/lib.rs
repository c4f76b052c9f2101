//! All SQL, and git-pcc's own files in the git directory and the home folder.
//! Never lets a database type out.

mod agents;
pub mod answers;
mod cache;
mod checks;
mod claims;
mod conflicts;
mod dirs;
mod edits;
mod json;
mod landings;
pub mod ledger;
mod merges;
pub mod news;
pub mod origin;
mod runs;
mod sessions;
pub mod usage;
mod user;
mod watch;

use std::path::Path;
use std::time::Duration;

use pcc_core::error::{DISK_IS_FULL, Error, NOT_ALLOWED, Result, causes};
use rusqlite::types::{Assign, ToSql};
use rusqlite::{Connection, Params, Row, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use agents::{Agent, Heartbeat};
pub use checks::{CheckList, OwnCheck, TargetTestsVerdict, VerdictKey};
pub use claims::ClaimRecord;
pub use conflicts::{ConflictRecord, OPEN};
pub use dirs::{Lock, RunDir, StateDir};
pub use edits::Edit;

pub use landings::LandingRecord;
pub use origin::{Absence, CreatedBy, SessionMeta};
pub use sessions::SessionRecord;
pub use user::UserDir;
pub use watch::WriteDetector;

/// `user_version` counts those applied. Released entries never change.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];

pub struct Store {
    connection: Connection,
    path: std::path::PathBuf,
}

impl Store {
    pub fn open(state: &StateDir) -> Result<Self> {
        state.create()?;
        Self::open_file(state.database(), MIGRATIONS, || state.lock_database_setup().map(Some))
    }

    fn open_file(
        path: std::path::PathBuf,
        migrations: &[&str],
        take_turns: impl FnOnce() -> Result<Option<Lock>>,
    ) -> Result<Self> {
        let connection = Connection::open(&path).map_err(|error| failure(&path, &error))?;
        let mut store = Self { connection, path };
        let version = store.call(|db| {
            db.busy_timeout(Duration::from_secs(30))?;
            db.pragma_update(None, "synchronous", "NORMAL")?;
            version(db)
        })?;
        if version > migrations.len() {
            return Err(Error::environment(format!(
                "{} was written by a newer git-pcc",
                store.path.display()
            ))
            .hint("upgrade git-pcc; the file has not been changed"));
        }
        if version < migrations.len() {
            // The first switch to WAL can fail as busy whatever the timeout, so take turns.
            let _turn = take_turns()?;
            store.migrate(migrations).map_err(|error| failure(&store.path, &error))?;
        }
        Ok(store)
    }

    /// For commands that only read, and should leave no trace in a repository that has no state.
    pub fn open_existing(state: &StateDir) -> Result<Option<Self>> {
        Self::exists(state).then(|| Self::open(state)).transpose()
    }

    pub fn exists(state: &StateDir) -> bool {
        state.database().exists()
    }

    fn migrate(&mut self, migrations: &[&str]) -> rusqlite::Result<()> {
        // Another process's first read can still get in the way.
        let mut attempts = 0..200;
        while let Err(error) = self.connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy)
                || attempts.next().is_none()
            {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (index, sql) in migrations.iter().enumerate().skip(version(&transaction)?) {
            transaction.execute_batch(sql)?;
            transaction.pragma_update(None, "user_version", index as u32 + 1)?;
        }
        transaction.commit()
    }

    /// All or nothing, with the write lock taken before anything is read.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        let transaction = transaction.map_err(|error| failure(&self.path, &error))?;
        let result = work()?;
        self.call(|_| transaction.commit()).map(|()| result)
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.changes_any(sql, values).map(drop)
    }

    fn changes_any(&self, sql: &str, values: impl Params) -> Result<bool> {
        self.call(|db| db.prepare_cached(sql)?.execute(values)).map(|rows| rows > 0)
    }

    /// Returns the new row's id.
    fn insert(&self, sql: &str, values: impl Params) -> Result<i64> {
        self.call(|db| db.prepare_cached(sql)?.insert(values))
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.call(|db| db.prepare_cached(sql)?.query_map(values, read)?.collect())
    }

    /// The query gives one column of JSON.
    fn records<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        self.rows(sql, values, |row| from_json(row, 0))
    }

    /// Each caller makes one statement, which takes the write lock at once as `BEGIN IMMEDIATE` would.
    fn call<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        pcc_core::process::assert_may_block();
        query(&self.connection).map_err(|error| failure(&self.path, &error))
    }
}

fn version(db: &Connection) -> rusqlite::Result<usize> {
    db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|version| version as usize)
}

fn failure(path: &Path, error: &rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::*;
    let failure = Error::environment(format!(
        "cannot use the database {}: {}",
        path.display(),
        causes(error)
    ));
    match error.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) if path.ends_with(ledger::FILE) => {
            failure.hint("move that file away; budgets then count from nothing")
        }
        Some(DatabaseCorrupt | NotADatabase) => failure
            .hint("move that file away: it holds claims, messages, sessions' own checks and the lists of past runs, merges and conflicts, while all work is in git"),
        Some(DatabaseBusy | DatabaseLocked) => failure.hint("try again when the program that holds it has ended"),
        Some(DiskFull) => failure.hint(DISK_IS_FULL),
        _ if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => {
            failure.hint(DISK_IS_FULL)
        }
        Some(ReadOnly | CannotOpen | PermissionDenied) => failure.hint(NOT_ALLOWED),
        _ => failure,
    }
}

/// Reports a stored value that no longer parses as SQLite would a wrong type.
fn parsed<T, E: std::fmt::Display>(result: Result<T, E>) -> rusqlite::Result<T> {
    result.map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(
            0,
            rusqlite::types::Type::Text,
            error.to_string().into(),
        )
    })
}

/// A record as a statement's value.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        parsed(serde_json::to_string(&self.0))?.to_sql(place)
    }
}

fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    parsed(serde_json::from_str(&row.get::<_, String>(column)?))
}

/// An enum, from its name in JSON.
fn named<T: DeserializeOwned>(name: String) -> rusqlite::Result<T> {
    parsed(serde_json::from_value(name.into()))
}

fn moment(milliseconds: i64) -> rusqlite::Result<jiff::Timestamp> {
    parsed(jiff::Timestamp::from_millisecond(milliseconds))
}
