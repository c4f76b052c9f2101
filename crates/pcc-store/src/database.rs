//! Opens and migrates a SQLite database, runs statements in it, and explains its errors.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_core::Clock;
use pcc_core::error::{DISK_FULL_HINT, Error, PERMISSION_HINT, Result, describe_with_sources};
use rusqlite::{Connection, ErrorCode, Params, Row, Transaction, TransactionBehavior};
use serde::de::DeserializeOwned;

use crate::sql_values::json_column;
use crate::{Lock, StateDir};

/// How long a statement waits for another process's write to end.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_WAL_RETRIES: u32 = 200;
const WAL_RETRY_DELAY: Duration = Duration::from_millis(10);

/// What distinguishes one kind of database from another.
pub(crate) struct Schema {
    /// The SQL of each migration. `user_version` counts those that have been applied, so released entries never change.
    pub migrations: &'static [&'static str],
    /// What the user is told to do when the file is damaged.
    pub corruption_hint: &'static str,
}

const REPOSITORY_SCHEMA: Schema = Schema {
    migrations: &[
        include_str!("migrations/1.sql"),
        include_str!("migrations/2.sql"),
        include_str!("migrations/3.sql"),
        include_str!("migrations/4.sql"),
        include_str!("migrations/5.sql"),
    ],
    corruption_hint: "move that file away: it holds claims, messages, sessions' own checks and the lists of past runs, \
                      merges and conflicts, while all work is in git",
};

/// An open connection to a repository's database, `pcc/state.db`.
pub struct Store {
    connection: Connection,
    path: PathBuf,
    schema: &'static Schema,
    clock: Clock,
}

impl Store {
    /// Opens the database, and creates or migrates it if necessary. It uses the clock of the state folder.
    pub fn open(state: &StateDir) -> Result<Self> {
        state.create()?;
        let lock_setup = || state.lock_database_setup().map(Some);
        Self::open_file(
            state.database_file(),
            &REPOSITORY_SCHEMA,
            state.clock().clone(),
            lock_setup,
        )
    }

    /// Opens the database only if it exists. A command that only reads should leave no trace in a repository that has
    /// no state.
    pub fn open_existing(state: &StateDir) -> Result<Option<Self>> {
        if Self::exists(state) { Self::open(state).map(Some) } else { Ok(None) }
    }

    pub fn exists(state: &StateDir) -> bool {
        state.database_file().exists()
    }

    /// Opens any database. If it needs migrating, that happens under the lock that `lock_setup` takes.
    pub(crate) fn open_file(
        path: PathBuf,
        schema: &'static Schema,
        clock: Clock,
        lock_setup: impl FnOnce() -> Result<Option<Lock>>,
    ) -> Result<Self> {
        let connection = Connection::open(&path).map_err(|error| explain(&error, &path, schema))?;
        let mut store = Self { connection, path, schema, clock };
        let version = store.with_connection(|connection| {
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            schema_version(connection)
        })?;

        if version > schema.migrations.len() {
            let message = format!("{} was written by a newer git-pcc", store.path.display());
            return Err(
                Error::environment(message).hint("upgrade git-pcc; the file has not been changed")
            );
        }
        if version < schema.migrations.len() {
            // The first switch to WAL can fail as busy whatever the timeout, so only one process tries at a time.
            let _setup_lock = lock_setup()?;
            store.migrate().map_err(|error| explain(&error, &store.path, schema))?;
        }
        Ok(store)
    }

    fn migrate(&mut self) -> rusqlite::Result<()> {
        self.switch_to_wal()?;

        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let applied = schema_version(&transaction)?;
        for (index, sql) in self.schema.migrations.iter().enumerate().skip(applied) {
            transaction.execute_batch(sql)?;
            transaction.pragma_update(None, "user_version", index as u32 + 1)?;
        }
        transaction.commit()
    }

    /// Turns on write-ahead logging. This retries, because another process's first read can still get in the way.
    fn switch_to_wal(&self) -> rusqlite::Result<()> {
        let mut retries = 0;
        while let Err(error) = self.connection.pragma_update(None, "journal_mode", "WAL") {
            let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            if !is_busy || retries == MAX_WAL_RETRIES {
                return Err(error);
            }
            retries += 1;
            std::thread::sleep(WAL_RETRY_DELAY);
        }
        Ok(())
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn now(&self) -> jiff::Timestamp {
        self.clock.now()
    }

    /// Returns the clock's time in the form that the tables store.
    pub(crate) fn now_ms(&self) -> i64 {
        self.now().as_millisecond()
    }

    /// Runs `work` in one transaction, which takes the write lock before anything is read.
    pub fn in_transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
                .map_err(|error| explain(&error, &self.path, self.schema))?;
        let result = work()?;
        self.with_connection(|_| transaction.commit())?;
        Ok(result)
    }

    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.execute_and_count(sql, values)?;
        Ok(())
    }

    /// Runs a statement, and returns how many rows it changed.
    pub(crate) fn execute_and_count(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.with_connection(|connection| connection.prepare_cached(sql)?.execute(values))
    }

    /// Runs a statement that adds one row, and returns that row's id.
    pub(crate) fn insert(&self, sql: &str, values: impl Params) -> Result<i64> {
        self.with_connection(|connection| connection.prepare_cached(sql)?.insert(values))
    }

    /// Runs a query, and converts each row with `read_row`.
    pub(crate) fn query_rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with_connection(|connection| {
            connection.prepare_cached(sql)?.query_map(values, read_row)?.collect()
        })
    }

    /// Runs a query whose only column is JSON text, and parses each row.
    pub(crate) fn query_json<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Params,
    ) -> Result<Vec<T>> {
        self.query_rows(sql, values, |row| json_column(row, 0))
    }

    /// Uses the connection directly, and turns an error into one of ours. This begins no transaction: a single
    /// statement that writes takes the write lock at once, as `BEGIN IMMEDIATE` would.
    pub(crate) fn with_connection<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        pcc_core::process::assert_may_block();
        query(&self.connection).map_err(|error| explain(&error, &self.path, self.schema))
    }
}

/// Returns how many migrations have been applied.
fn schema_version(connection: &Connection) -> rusqlite::Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok(version as usize)
}

/// Turns a SQLite error into one that names the file and, where possible, the next step.
fn explain(error: &rusqlite::Error, path: &Path, schema: &Schema) -> Error {
    use ErrorCode::*;

    let message =
        format!("cannot use the database {}: {}", path.display(), describe_with_sources(error));
    let failure = Error::environment(message);
    let cannot_grow_shared_memory =
        error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE);
    match error.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) => failure.hint(schema.corruption_hint),
        Some(DatabaseBusy | DatabaseLocked) => {
            failure.hint("try again when the program that holds it has ended")
        }
        Some(DiskFull) => failure.hint(DISK_FULL_HINT),
        _ if cannot_grow_shared_memory => failure.hint(DISK_FULL_HINT),
        Some(ReadOnly | CannotOpen | PermissionDenied) => failure.hint(PERMISSION_HINT),
        _ => failure,
    }
}
