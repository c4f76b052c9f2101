//! The values, errors, settings and operating-system helpers that the other crates share. This crate knows nothing of
//! git's commands, the database or any sandbox provider's API.
//!
//! - Values: `ids` has the checked names and ids, and `branch` the short and full names of branches. `provider`,
//!   `activity` and `identity` have smaller types.
//!   `report` and `event` describe a run, and [`sandbox_options`] a sandbox. `clock` is the source of the time.
//! - Rules: [`claim`] and [`glob`] decide whether claims overlap, and [`network`] which hosts a sandbox may reach.
//! - Errors and settings: [`error`] and [`config`].
//! - Text: [`decode`] and [`lines`] read it, [`redact`] and [`terminal`] make it safe to show, and [`units`] parses and
//!   formats amounts. [`lfs`], [`spelling`], [`sequence`], `digest` and `json_text` have a function or two each.
//! - The operating system: [`process`] starts programs and threads, and [`files`] copies, replaces and deletes files.
//!   [`scratch_dir`] has the temporary folders.
//! - [`invariants`] has the properties that the fuzz targets check.

mod activity;
mod branch;
pub mod claim;
mod clock;
pub mod config;
pub mod decode;
mod digest;
pub mod error;
mod event;
pub mod files;
pub mod glob;
mod identity;
mod ids;
pub mod invariants;
mod json_text;
pub mod lfs;
pub mod lines;
pub mod network;
pub mod process;
mod provider;
pub mod redact;
mod report;
pub mod retry;
pub mod sandbox_options;
pub mod scratch_dir;
pub mod sequence;
pub mod spelling;
pub mod terminal;
pub mod units;

pub use activity::Activity;
pub use branch::{BranchName, RefName};
pub use claim::{Claim, ClaimConflict};
pub use clock::Clock;
pub use digest::{digest, hex};
pub use event::{Event, LogEntry};
pub use identity::Identity;
pub use ids::{Oid, RunId, SessionName, StoredPath, is_safe_relative_path};
pub use json_text::{lossy_path, variant_name};
pub use provider::{ProviderChoice, ProviderKind};
pub use report::{
    ChangedTest, CheckResult, CommitSummary, DiffStat, FlaggedFile, Interruption, KeptFiles,
    KeptRef, Leak, Outcome, RefusedConnection, RunReport, SetupReport, TestChange,
};
