//! What `conflicts` reports.

use std::ops::Range;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_git::{Operation, TreeEntry};
use pcc_merge::advice::ConflictKind;
use pcc_merge::{Measured, Strategy, Tier};
use serde::Serialize;

#[derive(Clone, Default, Serialize)]
pub struct Side {
    pub branch: Option<String>,
    pub commit: Option<Oid>,
    pub subject: Option<String>,
}

/// What taking a suggestion does.
#[derive(Clone)]
pub(super) enum Effect {
    Splice(Range<usize>, Vec<u8>),
    /// Writes the whole file, and leaves it unstaged until this command has been run.
    Regenerate(Vec<u8>, &'static str),
    Files(Vec<(PathBuf, Fate)>),
}

#[derive(Clone)]
pub(super) enum Fate {
    AsItIs,
    Version(TreeEntry),
    Deleted,
}

#[derive(Clone, Serialize)]
pub struct Suggestion {
    /// It holds for as long as its hunk is unchanged.
    pub id: String,
    pub strategy: Strategy,
    /// Absent for one that may drop a change, or put it where it does not belong.
    pub tier: Option<Tier>,
    pub confidence: f64,
    /// Absent where the corpus has no such case, and the confidence is therefore 0.
    pub measured: Option<Measured>,
    /// Whether `--apply` takes it unasked.
    pub automatic: bool,
    /// Whether it leaves a smaller conflict.
    pub partial: bool,
    /// What it does, for one that settles a whole file.
    pub action: Option<String>,
    /// What would stand in the hunk's place.
    pub text: String,
    /// From ours to that.
    pub diff: String,
    #[serde(skip)]
    pub(super) effect: Effect,
}

#[derive(Clone, Serialize)]
pub struct Hunk {
    /// Absent for a conflict over the whole file.
    pub line: Option<usize>,
    pub symbol: Option<String>,
    pub kind: ConflictKind,
    pub ours_did: String,
    pub theirs_did: String,
    pub base: String,
    pub ours: String,
    pub theirs: String,
    /// The best first.
    pub suggestions: Vec<Suggestion>,
    #[serde(skip)]
    pub(super) fingerprint: String,
}

#[derive(Clone, Serialize)]
pub struct File {
    pub path: String,
    pub kind: ConflictKind,
    /// Why nothing is automatic, or what else to know.
    pub note: Option<String>,
    pub hunks: Vec<Hunk>,
}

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
    /// What is stopped now, if anything.
    pub operation: Option<Operation>,
    pub ours: Option<Side>,
    pub theirs: Option<Side>,
    /// What was stopped at first, and its incoming side.
    #[serde(skip)]
    pub began_with: Option<(Operation, Side)>,
    /// The conflicts that there are now, or else those that are to come.
    pub files: Vec<File>,
    /// Where nothing has stopped, what this session has coming.
    pub forecast: Option<crate::coordination::forecast::Report>,
    pub applied: Vec<Applied>,
    pub staged: Vec<String>,
    /// How many files are unmerged, those that were not asked about included.
    pub unmerged: usize,
    /// How many times git was told to go on.
    pub continued: usize,
    /// What git said, if it could not go on.
    pub failure: Option<String>,
    /// For `git pcc undo`.
    pub undo: Option<u64>,
    pub warnings: Vec<String>,
}

impl Hunk {
    pub(super) fn of_a_file(
        kind: ConflictKind,
        [ours_did, theirs_did]: [String; 2],
        fingerprint: String,
    ) -> Self {
        let [base, ours, theirs] = Default::default();
        Self {
            line: None,
            symbol: None,
            kind,
            ours_did,
            theirs_did,
            base,
            ours,
            theirs,
            suggestions: Vec::new(),
            fingerprint,
        }
    }
}

impl Report {
    /// This report, with what an earlier call did.
    pub fn after(mut self, earlier: Self) -> Self {
        self.applied.splice(..0, earlier.applied);
        self.staged.splice(..0, earlier.staged);
        self.warnings.splice(..0, earlier.warnings);
        Self {
            continued: self.continued + earlier.continued,
            undo: earlier.undo.or(self.undo),
            began_with: earlier.began_with.or(self.began_with),
            ..self
        }
    }
}
