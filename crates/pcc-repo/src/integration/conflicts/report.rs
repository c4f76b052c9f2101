//! The report of `git pcc conflicts`: the stopped operation, its files, their hunks, and the suggestions for each.

use std::ops::Range;
use std::path::PathBuf;

use pcc_core::{Oid, digest};
use pcc_git::{Operation, TreeEntry};
use pcc_merge::advice::ConflictKind;
use pcc_merge::{Measured, Strategy, Tier};
use serde::Serialize;

use crate::coordination::forecast;

/// How many hex digits the id of a suggestion has.
const ID_LENGTH: usize = 7;

/// Our side or theirs of a stopped operation.
#[derive(Clone, Default, Serialize)]
pub struct Side {
    pub branch: Option<String>,
    pub commit: Option<Oid>,
    pub subject: Option<String>,
}

/// What taking a suggestion does.
#[derive(Clone)]
pub(super) enum Effect {
    /// Replaces these bytes of the file with this text.
    Splice(Range<usize>, Vec<u8>),
    /// Writes the whole file, and leaves it unstaged until this command has been run.
    Regenerate(Vec<u8>, &'static str),
    /// Stages or deletes whole files.
    Files(Vec<(PathBuf, PathAction)>),
}

/// How an unmerged path is resolved in the index.
#[derive(Clone)]
pub(super) enum PathAction {
    /// Stages the file as the worktree has it.
    StageAsIs,
    /// Checks out and stages this version.
    StageVersion(TreeEntry),
    /// Deletes the file, and stages that.
    Delete,
}

/// One way to resolve a hunk.
#[derive(Clone, Serialize)]
pub struct Suggestion {
    /// The id stays valid for as long as the hunk is unchanged.
    pub id: String,
    pub strategy: Strategy,
    /// How far the strategy is trusted. It is absent if the suggestion may drop a change, or misplace one.
    pub tier: Option<Tier>,
    /// How often the strategy matches what people did, from 0 to 1.
    pub confidence: f64,
    /// The measurement behind the confidence. It is absent, and the confidence is 0, if the corpus has no such case.
    pub measured: Option<Measured>,
    /// Whether `--apply` takes it unasked.
    pub automatic: bool,
    /// Whether it leaves a smaller conflict.
    pub partial: bool,
    /// What the suggestion does, if it resolves a whole file.
    pub action: Option<String>,
    /// What would stand in the hunk's place.
    pub text: String,
    /// The diff from our side of the hunk to `text`.
    pub diff: String,
    #[serde(skip)]
    pub(super) effect: Effect,
}

/// One conflict in a file, or the conflict over a whole file.
#[derive(Clone, Serialize)]
pub struct Hunk {
    /// The number of the hunk's first line. It is absent for a conflict over the whole file.
    pub line: Option<usize>,
    pub symbol: Option<String>,
    pub kind: ConflictKind,
    pub ours_did: String,
    pub theirs_did: String,
    pub base: String,
    pub ours: String,
    pub theirs: String,
    /// The suggestions, with the best first.
    pub suggestions: Vec<Suggestion>,
    /// A digest by which the history recognizes this conflict.
    #[serde(skip)]
    pub(super) fingerprint: String,
}

/// An unmerged file and its conflicts.
#[derive(Clone, Serialize)]
pub struct File {
    pub path: String,
    pub kind: ConflictKind,
    /// Why nothing is automatic, or what else to know.
    pub note: Option<String>,
    pub hunks: Vec<Hunk>,
}

/// A suggestion that was applied, or would be without `--dry-run`.
#[derive(Clone, Serialize)]
pub struct Applied {
    pub path: String,
    pub line: Option<usize>,
    pub symbol: Option<String>,
    #[serde(flatten)]
    pub suggestion: Suggestion,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// The operation that is stopped now, if any is.
    pub operation: Option<Operation>,
    pub ours: Option<Side>,
    pub theirs: Option<Side>,
    /// The operation that was stopped when the command began, and its incoming side.
    #[serde(skip)]
    pub first_operation: Option<(Operation, Side)>,
    /// The conflicts that there are now, or else those in the forecast.
    pub files: Vec<File>,
    /// This session's forecast, if nothing has stopped.
    pub forecast: Option<forecast::Report>,
    pub applied: Vec<Applied>,
    pub staged: Vec<String>,
    /// How many files are unmerged, those that were not asked about included.
    pub unmerged: usize,
    /// How many times git was told to continue.
    pub continued: usize,
    /// What git said, if it could not continue.
    pub failure: Option<String>,
    /// The number with which `git pcc undo` takes this command back.
    pub undo: Option<u64>,
    pub warnings: Vec<String>,
}

/// Whether a word has the form of a suggestion's id.
pub fn is_suggestion_id(word: &str) -> bool {
    word.len() == ID_LENGTH && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Suggestion {
    /// Returns a suggestion that has no measured confidence, and that only the user may choose.
    pub(super) fn new(fingerprint: &str, strategy: Strategy, text: String, effect: Effect) -> Self {
        Self {
            id: digest([fingerprint, &format!("{strategy:?}"), &text])[..ID_LENGTH].to_owned(),
            strategy,
            confidence: 0.0,
            measured: None,
            tier: None,
            automatic: false,
            partial: false,
            action: None,
            text,
            diff: String::new(),
            effect,
        }
    }
}

impl Hunk {
    /// Returns a conflict over a whole file, with no suggestions yet.
    pub(super) fn of_whole_file(
        kind: ConflictKind,
        [ours_did, theirs_did]: [String; 2],
        fingerprint: String,
    ) -> Self {
        Self {
            line: None,
            symbol: None,
            kind,
            ours_did,
            theirs_did,
            base: String::new(),
            ours: String::new(),
            theirs: String::new(),
            suggestions: Vec::new(),
            fingerprint,
        }
    }
}

impl Report {
    /// Returns this report, extended with what an earlier call of the same command did.
    pub fn with_earlier_report(mut self, earlier: Self) -> Self {
        self.applied.splice(..0, earlier.applied);
        self.staged.splice(..0, earlier.staged);
        self.warnings.splice(..0, earlier.warnings);
        Self {
            continued: self.continued + earlier.continued,
            undo: earlier.undo.or(self.undo),
            first_operation: earlier.first_operation.or(self.first_operation),
            ..self
        }
    }
}
