//! Reads a stop's unmerged files, and turns the advice on each into a report.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::process::in_parallel;
use pcc_core::{Oid, digest, files, lossy_path};
use pcc_git::{Checkout, InProgressOp, MergeRules, Repo, Unmerged};
use pcc_merge::advice::{self, ConflictKind, ConflictedFile};
use pcc_merge::syntax::file_kinds;
use pcc_merge::{Declined, Strategy, Tier};
use pcc_store::answers::{self, Answers};
use similar::{ChangeTag, TextDiff};

use super::report::{Effect, File, Hunk, Side, Suggestion};
use crate::merging::resolution;
use crate::project::Project;

/// Of an id, in hex digits.
const ID_LEN: usize = 7;

pub fn is_an_id(word: &str) -> bool {
    word.len() == ID_LEN && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A checkout in which something has stopped.
pub(super) struct Scene<'a> {
    project: &'a Project,
    pub repo: &'a Repo,
    pub checkout: &'a Checkout,
    pub stop: InProgressOp,
    /// Ours, then theirs.
    pub sides: [Side; 2],
    /// The commits whose files are the base and theirs.
    pub origins: Option<(Oid, Oid)>,
    pub unmerged: Vec<Unmerged>,
    /// Old and new paths, of ours and then of theirs.
    pub renames: [Vec<(PathBuf, PathBuf)>; 2],
    pub answers: Answers,
}

#[derive(Clone)]
pub(super) struct Open {
    pub entry: Unmerged,
    pub rules: MergeRules,
    /// `None` if they are too large to read, or are not files. One that is absent is empty.
    pub stages: Option<[Vec<u8>; 3]>,
    /// `None` unless a plain file is there.
    pub text: Option<Vec<u8>>,
    /// The file as git wrote it, if git has kept that.
    pub pristine: Option<Vec<u8>>,
    /// What git would store of a text that shows no markers. An encoding or a filter can hide them.
    pub stored: Option<Vec<u8>>,
}

impl Open {
    pub fn new(repo: &Repo, entry: &Unmerged, rules: MergeRules, text: Option<Vec<u8>>) -> Self {
        let blobs = repo
            .read_blobs(entry.stages.iter().flatten().map(|it| &it.id))
            .ok()
            .map(Vec::into_iter);
        let stages = blobs.map(|mut blobs| {
            entry
                .stages
                .each_ref()
                .map(|it| it.as_ref().and_then(|_| blobs.next()).unwrap_or_default())
        });
        Self { entry: entry.clone(), rules, stages, text, pristine: None, stored: None }
    }

    pub fn conflicted(&self) -> Option<ConflictedFile<'_>> {
        self.with_text(self.text.as_deref()?)
    }

    pub fn as_stored(&self) -> Option<ConflictedFile<'_>> {
        self.with_text(self.stored.as_deref().or(self.text.as_deref())?)
    }

    fn with_text<'a>(&'a self, text: &'a [u8]) -> Option<ConflictedFile<'a>> {
        Some(ConflictedFile {
            path: &self.entry.path,
            stages: self
                .stages
                .as_ref()
                .map_or([&[]; 3], |stages| stages.each_ref().map(Vec::as_slice)),
            text: Some(text).filter(|text| !pcc_merge::is_binary(text))?,
            marker_size: self.rules.marker_size,
        })
    }

    pub fn has_markers(&self) -> bool {
        self.as_stored().is_some_and(|it| it.has_markers())
    }

    pub fn hides_its_markers(&self) -> bool {
        self.stored.is_some() && self.has_markers()
    }

    pub fn fingerprint(&self) -> String {
        let ids = self
            .entry
            .stages
            .iter()
            .map(|stage| stage.as_ref().map_or("", |it| it.id.as_str()).as_bytes());
        digest(ids.chain([self.entry.path.as_os_str().as_bytes()]))
    }
}

impl<'a> Scene<'a> {
    /// `None` if nothing has stopped. `target` is the branch that a rebase is likeliest to be onto.
    pub fn load(
        project: &'a Project,
        repo: &'a Repo,
        checkout: &'a Checkout,
        target: Option<&str>,
    ) -> Result<Option<Self>> {
        let unmerged = repo.unmerged(checkout)?;
        let Some(stop) = repo.in_progress_op(checkout, &unmerged) else { return Ok(None) };
        let side = |branch: Option<String>, commit: &Option<Oid>| Side {
            branch,
            subject: commit
                .as_ref()
                .and_then(|id| Some(repo.commit_subjects(id, &[], 1).ok()?.pop()?.subject)),
            commit: commit.clone(),
        };
        let [ours, theirs] = repo.conflict_branch_names(checkout, &stop, target);
        let sides = [side(ours, &stop.head), side(theirs, &stop.incoming)];
        let origins = repo.base_and_theirs(checkout, &stop);
        let renamed_in = |tip: Option<&Oid>| {
            repo.renames(&origins.as_ref().filter(|_| !unmerged.is_empty())?.0, tip?).ok()
        };
        let renames = [stop.head.as_ref(), origins.as_ref().map(|(_, theirs)| theirs)]
            .map(|tip| renamed_in(tip).unwrap_or_default());
        Ok(Some(Self {
            project,
            repo,
            checkout,
            stop,
            sides,
            origins,
            unmerged,
            renames,
            answers: answers::load(&checkout.git_dir),
        }))
    }

    /// Those at or under the paths, or all. The three paths of a file that both sides renamed count as its old one.
    pub fn open(&self, paths: &[PathBuf], must_exist: bool) -> Result<Vec<Open>> {
        let is_known = |asked: &&PathBuf| {
            self.checkout.path.join(asked).symlink_metadata().is_ok()
                || self.unmerged.iter().any(|it| it.path.starts_with(asked))
        };
        if let Some(unknown) = paths.iter().find(|it| !is_known(it)).filter(|_| must_exist) {
            return Err(Error::usage(format!("there is no file named {}", lossy_path(unknown)))
                .hint("`git pcc conflicts` lists the unmerged files"));
        }
        let is_asked_for =
            |path: &Path| paths.is_empty() || paths.iter().any(|asked| path.starts_with(asked));
        let is_wanted = |file: &&Unmerged| match self.double_rename(&file.path) {
            Some(all) => all[0] == file.path && all.iter().any(|path| is_asked_for(path)),
            None => is_asked_for(&file.path),
        };
        self.read_all(self.unmerged.iter().filter(is_wanted).collect())
    }

    pub fn read_all(&self, files: Vec<&Unmerged>) -> Result<Vec<Open>> {
        let rules = resolution::merge_rules(
            self.project,
            self.repo,
            Some(&self.checkout.path),
            &files.iter().map(|file| &*file.path).collect::<Vec<_>>(),
        )?;
        Ok(in_parallel(&files.into_iter().zip(rules).collect::<Vec<_>>(), |(entry, rules)| {
            let text = files::read_plain(&self.checkout.path, &entry.path);
            let mut open = Open::new(self.repo, entry, *rules, text);
            open.pristine = self.repo.auto_merge_content(self.checkout, &entry.path);
            if open.text.is_some() && !open.has_markers() {
                open.stored = self.repo.content_if_staged(self.checkout, &entry.path);
            }
            open
        }))
    }

    pub fn explain(&self, open: &Open) -> File {
        let answers = self.answers.get(&open.fingerprint()).map_or(&[][..], Vec::as_slice);
        let Some(file) = explain_text(open, answers) else { return self.explain_whole(open) };
        let moved = self.renames.iter().flatten().find(|(_, new)| *new == open.entry.path);
        let notes = moved
            .map(|(old, _)| format!("it was renamed from {}", lossy_path(old)))
            .into_iter()
            .chain(file.note.clone());
        File { note: notes.reduce(|all, one| format!("{all}; {one}")), ..file }
    }
}

/// `None` for a file that must be settled as a whole.
pub(super) fn explain_text(open: &Open, answers: &[advice::Answer]) -> Option<File> {
    let is_text = open.stages.is_some() && open.entry.stages[1..].iter().all(Option::is_some);
    if !is_text {
        return None;
    }
    let file = open.conflicted()?;
    let mut advice = file.advise(open.pristine.as_deref(), answers);
    if open.rules.is_line_merge_only {
        advice.declined = Some(Declined::TurnedOff);
        for hunk in &mut advice.hunks {
            hunk.suggestions.retain(|it| it.strategy.is_policy());
        }
    }
    // A lock file is merged only by a safe rule of its own.
    let is_safe =
        |hunk: &advice::Hunk| hunk.suggestions.iter().any(|it| it.tier == Some(Tier::Safe));
    let is_a_lock_file = file_kinds::lock_command(&open.entry.path).is_some();
    if advice.hunks.is_empty() || is_a_lock_file && !advice.hunks.iter().all(is_safe) {
        return None;
    }
    let (mut alike, mut at) = (HashMap::<&[u8], usize>::new(), (0, 1));
    let hunk = |hunk: advice::Hunk| {
        let raw = &file.text[hunk.bytes.clone()];
        let number = *alike.entry(raw).and_modify(|count| *count += 1).or_default();
        let fingerprint = digest([open.fingerprint().as_bytes(), raw, &number.to_le_bytes()]);
        at = (
            hunk.bytes.start,
            at.1 + memchr::memchr_iter(b'\n', &file.text[at.0..hunk.bytes.start]).count(),
        );
        let [base, ours, theirs] =
            hunk.sides.map(|side| String::from_utf8_lossy(&side).into_owned());
        let suggestion = |it: advice::Suggestion| {
            let text = String::from_utf8_lossy(&it.text).into_owned();
            Suggestion {
                confidence: (it.strategy.confidence() * 100.0).round() / 100.0,
                measured: it.strategy.measured(),
                tier: it.tier,
                automatic: it.tier == Some(Tier::Safe),
                partial: it.is_partial,
                diff: diff(&ours, &text),
                ..Suggestion::new(
                    &fingerprint,
                    it.strategy,
                    text,
                    Effect::Splice(hunk.bytes.clone(), it.text),
                )
            }
        };
        let suggestions = hunk.suggestions.into_iter().map(suggestion).collect();
        let [ours_did, theirs_did] = hunk.summaries;
        Hunk {
            line: Some(at.1),
            symbol: hunk.symbol,
            kind: hunk.kind,
            ours_did,
            theirs_did,
            base,
            ours,
            theirs,
            suggestions,
            fingerprint,
        }
    };
    Some(File {
        path: lossy_path(&open.entry.path),
        kind: if open.entry.stages[0].is_some() {
            ConflictKind::Content
        } else {
            ConflictKind::AddAdd
        },
        note: advice
            .declined
            .and_then(|it| it.reason())
            .map(|why| format!("nothing is automatic, because {why}")),
        hunks: advice.hunks.into_iter().map(hunk).collect(),
    })
}

impl Suggestion {
    /// One that nothing has measured, and that only the user may choose.
    pub(super) fn new(fingerprint: &str, strategy: Strategy, text: String, effect: Effect) -> Self {
        Self {
            id: digest([fingerprint, &format!("{strategy:?}"), &text])[..ID_LEN].to_owned(),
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

/// Every line, after a space, a minus or a plus.
fn diff(old: &str, new: &str) -> String {
    let changes = TextDiff::configure().timeout(pcc_merge::MAX_TIME / 50).diff_lines(old, new);
    let line = |change: similar::Change<&str>| {
        let sign = match change.tag() {
            ChangeTag::Equal => ' ',
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
        };
        format!("{sign}{}\n", change.value().trim_end_matches(['\r', '\n']))
    };
    changes.iter_all_changes().map(line).collect()
}
