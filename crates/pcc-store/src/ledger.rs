//! What runs have spent, in all of a user's repositories, and what responses under way may still cost.

use jiff::Timestamp;
use jiff::civil::Date;
use pcc_core::RunId;
use pcc_core::error::Result;
use pcc_core::process::ProcessId;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::{Json, Store, UserDir, from_json};

pub(super) const FILE: &str = "ledger.db";
/// Released entries never change.
const MIGRATIONS: &[&str] = &[include_str!("migrations/ledger-1.sql")];

pub struct Ledger(Store);

/// Whose spending it is, and when.
#[derive(Clone, Serialize, Deserialize)]
pub struct Payer {
    pub run: RunId,
    pub batch: RunId,
    pub day: Date,
}

/// Stored, so fields are only ever added.
#[derive(Serialize, Deserialize)]
pub struct Hold {
    pub payer: Payer,
    /// The most that the response can cost, which is charged if nobody sees it end.
    pub usd: f64,
    /// What it is expected to cost. A hold without this is expected to cost the most.
    #[serde(default)]
    pub expected_usd: Option<f64>,
    pub owner: Option<ProcessId>,
    pub at: Timestamp,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Run,
    Batch,
    Day,
    Month,
}

impl Scope {
    pub fn joins(self, one: &Payer, other: &Payer) -> bool {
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
        let user = UserDir::find()?;
        Store::open_file(user.created("")?.join(FILE), MIGRATIONS, || user.lock().map(Some))
            .map(Self)
    }

    /// One that only this process sees.
    pub fn in_memory() -> Result<Self> {
        Store::open_file(":memory:".into(), MIGRATIONS, || Ok(None)).map(Self)
    }

    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.atomically(work)
    }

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
        self.0.call(|db| {
            db.query_row(&sql, [first, last], |row| {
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

    pub fn hold(&self, hold: &Hold) -> Result<i64> {
        self.0.insert("INSERT INTO holds (record) VALUES (?1)", [Json(hold)])
    }

    pub fn holds(&self) -> Result<Vec<(i64, Hold)>> {
        self.0.rows("SELECT id, record FROM holds", [], |row| Ok((row.get(0)?, from_json(row, 1)?)))
    }

    pub fn release(&self, id: i64) -> Result<()> {
        self.0.execute("DELETE FROM holds WHERE id = ?1", [id])
    }
}
