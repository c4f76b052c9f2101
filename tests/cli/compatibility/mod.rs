//! Tests that what scripts and stored files of earlier releases rely on still works.
//! `src/cli/compatibility.rs` does the same for flags and settings.
//!
//! An interface is described as a set of one-line facts, such as `status: .warnings[] text`, which
//! `record` compares with a committed file. `json` gets its facts from tours, which are sequences
//! of commands with `--json`, and `mcp` from the tools' schemas. `formats` and `journal` open what earlier
//! releases stored.
//!
//! `PCC_RECORD=1 cargo test compatibility` records additions, and makes the fixture of a new
//! format. It never drops an entry, and never replaces a fixture.

mod formats;
mod journal;
mod json;
mod mcp;
mod record;
mod tour;
