//! Collects figures as a Markdown table.

use std::fmt::{self, Display};

#[derive(Default)]
pub struct Table {
    columns: Vec<&'static str>,
    /// What was measured and against what, and a cell for each column.
    rows: Vec<([String; 2], Vec<String>)>,
}

impl Table {
    pub fn begin_column(&mut self, name: &'static str) {
        self.columns.push(name);
    }

    pub fn add(&mut self, what: &str, against: &str, figure: String) {
        eprintln!("{}: {what}: {figure}", self.columns.last().unwrap());
        let head = [what.to_owned(), against.to_owned()];
        let at = self.rows.iter().position(|row| row.0 == head).unwrap_or_else(|| {
            self.rows.push((head, Vec::new()));
            self.rows.len() - 1
        });
        self.rows[at].1.resize(self.columns.len() - 1, String::new());
        self.rows[at].1.push(figure);
    }

    /// Adds our time and its ratio to the peer's. Both times are in seconds.
    pub fn add_ratio(&mut self, what: &str, against: &str, ours: f64, peer: f64) {
        self.add(what, against, ratio(ours, peer));
    }
}

pub fn time(seconds: f64) -> String {
    match seconds * 1000.0 {
        ms @ ..30.0 => format!("{ms:.1} ms"),
        ms @ ..1000.0 => format!("{ms:.0} ms"),
        _ => format!("{seconds:.1} s"),
    }
}

pub fn ratio(ours: f64, peer: f64) -> String {
    let digits = if ours / peer < 0.1 { 3 } else { 2 };
    format!("{}, {:.digits$}×", time(ours), ours / peer)
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.rows.is_empty() {
            writeln!(out, "| Figure | Against | {} |", self.columns.join(" | "))?;
            writeln!(out, "|{}", "---|".repeat(self.columns.len() + 2))?;
        }
        let line = |(head, cells): &([String; 2], Vec<String>)| {
            writeln!(out, "| {} | {} |", head.join(" | "), cells.join(" | "))
        };
        self.rows.iter().try_for_each(line)
    }
}
