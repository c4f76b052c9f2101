//! What programs and stored files of earlier releases rely on. `src/cli/compatibility.rs` does the same for flags and settings.
//!
//! `PCC_RECORD=1 cargo test compatibility` records additions, and makes the fixture of a new format. It never drops an
//! entry, and never replaces a fixture.

mod formats;
mod json;
mod mcp;
mod record;
mod tour;
