//! Converts between Rust values and the columns of the database.

use std::fmt::Display;

use jiff::Timestamp;
use rusqlite::Row;
use rusqlite::types::{Assign, ToSql, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A statement's parameter that is stored as JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0).map_err(conversion_error)?.to_sql(parameter)
    }
}

/// Reports a stored value that does not parse in the way that SQLite reports a column of the wrong type.
pub fn conversion_error(error: impl Display) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.to_string().into())
}

/// Reads a column that holds JSON text.
pub fn json_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let text: String = row.get(column)?;
    serde_json::from_str(&text).map_err(conversion_error)
}

/// Reads a column that holds the name which an enum's variant has in JSON.
pub fn enum_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let name: String = row.get(column)?;
    serde_json::from_value(name.into()).map_err(conversion_error)
}

/// Reads a column that holds a time in milliseconds since 1970.
pub fn timestamp_column(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    Timestamp::from_millisecond(row.get(column)?).map_err(conversion_error)
}
