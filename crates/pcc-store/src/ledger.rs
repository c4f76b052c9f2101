//! Records what runs have spent in all of a user's repositories, and what the responses in progress may still cost.

use jiff::Timestamp;
use jiff::civil::Date;
use pcc_core::error::Result;
use pcc_core::process::ProcessId;
use pcc_core::{Clock, RunId};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::database::Schema;
use crate::sql_values::{Json, json_column};
use crate::{Store, UserDir};

const FILE: &str = "ledger.db";
const SCHEMA: Schema = Schema {
    migrations: &[include_str!("migrations/ledger-1.sql")],
    corruption_hint: "move that file away; budgets then count from nothing",
};

/// The user's database of spending. It reads no clock: its callers date each entry.
pub struct Ledger(Store);

/// The run, the batch and the day to which an amount is charged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Payer {
    pub run: RunId,
    pub batch: RunId,
    pub day: Date,
}

/// Money that is reserved for a model response in progress. It is stored, so fields are only ever added.
#[derive(Serialize, Deserialize)]
pub struct Hold {
    pub payer: Payer,
    /// The most that the response can cost, which is charged if nobody sees it end.
    pub usd: f64,
    /// What it is expected to cost. A hold without this is expected to cost the most.
    #[serde(default)]
    pub expected_usd: Option<f64>,
    /// The process that waits for the response.
    pub owner: Option<ProcessId>,
    pub at: Timestamp,
}

/// Amounts in US dollars, for models and for sandboxes.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub model: f64,
    pub sandbox: f64,
}

impl Spent {
    pub fn total(self) -> f64 {
        self.model + self.sandbox
    }
}

/// What a budget applies to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Run,
    Batch,
    Day,
    Month,
}

impl Scope {
    /// Whether two payers count against the same budget of this scope.
    pub fn is_shared_by(self, one: &Payer, other: &Payer) -> bool {
        match self {
            Self::Run => one.run == other.run,
            Self::Batch => one.batch == other.batch,
            Self::Day => one.day == other.day,
            Self::Month => one.day.first_of_month() == other.day.first_of_month(),
        }
    }
}

impl Ledger {
    pub fn open() -> Result<Self> {
        let user_dir = UserDir::find()?;
        let path = user_dir.create_root()?.join(FILE);
        Store::open_file(path, &SCHEMA, Clock::System, || user_dir.lock().map(Some)).map(Self)
    }

    /// Creates an empty ledger that only this process sees.
    pub fn in_memory() -> Result<Self> {
        Store::open_file(":memory:".into(), &SCHEMA, Clock::System, || Ok(None)).map(Self)
    }

    /// Runs `work` in one transaction, which takes the write lock before anything is read.
    pub fn in_transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.in_transaction(work)
    }

    /// Adds up what has been charged to the payer's run, batch, day or month.
    pub fn spent(&self, scope: Scope, payer: &Payer) -> Result<Spent> {
        let (column, first, last) = match scope {
            Scope::Run => ("run", payer.run.to_string(), payer.run.to_string()),
            Scope::Batch => ("batch", payer.batch.to_string(), payer.batch.to_string()),
            Scope::Day => ("day", payer.day.to_string(), payer.day.to_string()),
            Scope::Month => (
                "day",
                payer.day.first_of_month().to_string(),
                payer.day.last_of_month().to_string(),
            ),
        };
        let sql = format!(
            "SELECT total(model), total(sandbox) FROM spending WHERE {column} BETWEEN ?1 AND ?2"
        );
        self.0.with_connection(|connection| {
            connection.query_row(&sql, [first, last], |row| {
                Ok(Spent { model: row.get(0)?, sandbox: row.get(1)? })
            })
        })
    }

    pub fn charge(&self, payer: &Payer, amount: Spent) -> Result<()> {
        let sql = "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET model = model + ?4, sandbox = sandbox + ?5";
        let values = params![
            payer.run.as_str(),
            payer.batch.as_str(),
            payer.day.to_string(),
            amount.model,
            amount.sandbox
        ];
        self.0.execute(sql, values)
    }

    /// Stores a hold and returns its id.
    pub fn add_hold(&self, hold: &Hold) -> Result<i64> {
        self.0.insert("INSERT INTO holds (record) VALUES (?1)", [Json(hold)])
    }

    /// Returns every hold with its id.
    pub fn holds(&self) -> Result<Vec<(i64, Hold)>> {
        self.0.query_rows("SELECT id, record FROM holds", [], |row| {
            Ok((row.get(0)?, json_column(row, 1)?))
        })
    }

    pub fn release_hold(&self, id: i64) -> Result<()> {
        self.0.execute("DELETE FROM holds WHERE id = ?1", [id])
    }
}
