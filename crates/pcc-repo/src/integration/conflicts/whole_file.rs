//! Explains the conflicts that are resolved for a whole file at once: deletions, renames, binary files and lock files.

use std::path::{Path, PathBuf};

use pcc_core::error::OrLog;
use pcc_core::{digest, lossy_path};
use pcc_git::{GITLINK, SYMLINK, TreeEntry};
use pcc_merge::Strategy;
use pcc_merge::advice::{ConflictKind, ConflictedFile};
use pcc_merge::syntax::file_kinds::lock_command;

use super::inspect::{StoppedCheckout, UnmergedFile};
use super::report::{Effect, File, Hunk, PathAction, Suggestion};

/// The indexes of the two sides, in arrays that have no base.
const OURS: usize = 0;
const THEIRS: usize = 1;
/// The strategy of taking each side.
const TAKE_SIDE: [Strategy; 2] = [Strategy::TakeOurs, Strategy::TakeTheirs];

/// What is known about a conflict over a whole file.
struct Explanation {
    kind: ConflictKind,
    /// What ours and theirs did to the file.
    summaries: [String; 2],
    /// The ways to resolve the conflict, with the best first.
    proposals: Vec<Proposal>,
    note: Option<String>,
}

/// One way to resolve a conflict over a whole file.
struct Proposal {
    strategy: Strategy,
    /// What it does, in words.
    action: String,
    effect: Effect,
    /// Whether it needs nobody's choice.
    is_automatic: bool,
}

impl Proposal {
    fn new(strategy: Strategy, action: impl Into<String>, effect: Effect) -> Self {
        Self { strategy, action: action.into(), effect, is_automatic: false }
    }

    fn for_one_path(
        strategy: Strategy,
        action: impl Into<String>,
        path: &Path,
        path_action: PathAction,
    ) -> Self {
        Self::new(strategy, action, Effect::Files(vec![(path.to_owned(), path_action)]))
    }
}

impl StoppedCheckout<'_> {
    pub fn explain_whole_file(&self, file: &UnmergedFile) -> File {
        let Explanation { kind, summaries, proposals, note } =
            match (self.double_rename(&file.entry.path), &file.entry.stages) {
                (Some(paths), _) => self.explain_double_rename(paths),
                (None, [_, Some(ours), Some(theirs)]) => {
                    self.explain_file_on_both_sides(file, [ours, theirs])
                }
                (None, _) => self.explain_file_on_one_side(file),
            };

        // The suggestions' ids change whenever the file is edited.
        let fingerprint = file.fingerprint();
        let current_state =
            digest([fingerprint.as_bytes(), file.text.as_deref().unwrap_or_default()]);
        let mut hunk = Hunk::of_whole_file(kind, summaries, fingerprint);
        for proposal in proposals {
            hunk.suggestions.push(Suggestion {
                action: Some(proposal.action),
                automatic: proposal.is_automatic,
                ..Suggestion::new(&current_state, proposal.strategy, String::new(), proposal.effect)
            });
        }
        File { path: lossy_path(&file.entry.path), kind, note, hunks: vec![hunk] }
    }

    /// Explains a file that has these different paths in the base, ours and theirs.
    fn explain_double_rename(&self, paths: [PathBuf; 3]) -> Explanation {
        let [_, our_path, their_path] = &paths;
        let new_paths = [our_path, their_path];
        let entries =
            self.unmerged.iter().filter(|entry| new_paths.contains(&&entry.path)).collect();
        let files =
            self.read_files(entries).or_log("cannot read a renamed file").unwrap_or_default();

        let mut proposals = Vec::new();
        for (kept_path, strategy) in new_paths.into_iter().zip(TAKE_SIDE) {
            let file = files.iter().find(|file| file.entry.path == *kept_path);
            if file.is_some_and(|file| file.text.is_some() && !file.has_markers()) {
                let action_for = |path| {
                    if path == kept_path { PathAction::StageAsIs } else { PathAction::Delete }
                };
                let effect = Effect::Files(
                    paths.iter().map(|path| (path.clone(), action_for(path))).collect(),
                );
                proposals.push(Proposal::new(
                    strategy,
                    format!("keep it as {}", lossy_path(kept_path)),
                    effect,
                ));
            }
        }

        let mut note = None;
        if proposals.len() < 2 {
            note = Some(
                "its content conflicts too; first edit out the markers under the name that you want",
            );
        }
        Explanation {
            kind: ConflictKind::Rename,
            summaries: new_paths.map(|path| format!("renamed it to {}", lossy_path(path))),
            proposals,
            note: note.map(str::to_owned),
        }
    }

    /// Explains a path at which at most one side has a file.
    fn explain_file_on_one_side(&self, file: &UnmergedFile) -> Explanation {
        let path = &file.entry.path;
        let [_, ours, theirs] = &file.entry.stages;
        let (side_with_file, other_side) =
            if ours.is_some() { (OURS, THEIRS) } else { (THEIRS, OURS) };

        let mut proposals = Vec::new();
        let mut note = None;
        if file.has_markers() {
            note = Some("to keep it, first edit out its markers".to_owned());
        } else if let Some(entry) = ours.as_ref().or(theirs.as_ref()) {
            let keep = if file.text.is_some() {
                PathAction::StageAsIs
            } else {
                PathAction::StageVersion(entry.clone())
            };
            proposals.push(Proposal::for_one_path(
                TAKE_SIDE[side_with_file],
                "keep the file",
                path,
                keep,
            ));
        }
        proposals.push(Proposal::for_one_path(
            TAKE_SIDE[other_side],
            "delete the file",
            path,
            PathAction::Delete,
        ));

        let (kind, mut summaries) = self.classify_file_on_one_side(file, side_with_file);
        if side_with_file == THEIRS {
            summaries.reverse();
        }
        Explanation { kind, summaries, proposals, note }
    }

    /// Returns the conflict's kind, with what the side that has the file did and then what the other side did.
    fn classify_file_on_one_side(
        &self,
        file: &UnmergedFile,
        side_with_file: usize,
    ) -> (ConflictKind, [String; 2]) {
        let path = &file.entry.path;
        // Git renames a file to `NAME~SIDE` where the other side has something else of that name.
        if let Some((name, _side)) = lossy_path(path).rsplit_once('~')
            && self.exists_in_worktree(Path::new(name))
        {
            let summaries =
                [format!("has this as {name}"), format!("has a folder or a link at {name}")];
            return (ConflictKind::FileDirectory, summaries);
        }

        let rename = self.renames[side_with_file].iter().find(|rename| rename.new == *path);
        match (&file.entry.stages, rename) {
            ([_, None, None], _) => {
                (ConflictKind::Rename, ["moved or deleted it"; 2].map(str::to_owned))
            }
            ([Some(_), ..], Some(rename)) => {
                let renamed = format!("renamed it from {}", lossy_path(&rename.old));
                (ConflictKind::RenameDelete, [renamed, "deleted it".to_owned()])
            }
            ([Some(_), ..], None) => {
                (ConflictKind::ModifyDelete, ["changed it", "deleted it"].map(str::to_owned))
            }
            ([None, ..], _) => {
                let summaries = ["added it", "moved its folder, or has something else there"];
                (ConflictKind::Rename, summaries.map(str::to_owned))
            }
        }
    }

    /// Explains a path at which ours and theirs have these entries.
    fn explain_file_on_both_sides(
        &self,
        file: &UnmergedFile,
        sides: [&TreeEntry; 2],
    ) -> Explanation {
        let path = &file.entry.path;
        let base = file.entry.stages[0].as_ref();
        let summaries = sides.map(|entry| match base {
            _ if entry.mode == GITLINK => format!("has it at {}", entry.id.short()),
            Some(_) => "changed it".to_owned(),
            None => "added it".to_owned(),
        });

        let mut proposals = Vec::new();
        for (side, whose) in [(OURS, "our"), (THEIRS, "their")] {
            let mode = merged_mode(base, sides).unwrap_or(sides[side].mode);
            let version = PathAction::StageVersion(TreeEntry { mode, ..sides[side].clone() });
            let action = format!("take {whose} whole version");
            proposals.push(Proposal::for_one_path(TAKE_SIDE[side], action, path, version));
        }

        let conflicted = file.conflicted();
        let mut note = None;
        let kind = if sides.iter().any(|entry| entry.mode == GITLINK) {
            ConflictKind::Submodule
        } else if sides.iter().any(|entry| entry.mode == SYMLINK) {
            ConflictKind::Symlink
        } else if file.is_lfs_pointer() {
            note = Some(
                "Git LFS stores it; take one side, or put the right file there and `git add` it"
                    .to_owned(),
            );
            ConflictKind::Binary
        } else if let Some(conflicted) = conflicted
            && conflicted.has_markers()
            && let Some(command) = lock_command(path)
        {
            if let Some(proposal) = propose_regenerating(conflicted, command) {
                proposals.insert(0, proposal);
            }
            ConflictKind::LockFile
        } else if file.has_markers() {
            note = Some(why_markers_are_unusable(file).to_owned());
            ConflictKind::BrokenMarkers
        } else {
            if self.differs_from_ours(file, sides[OURS]) {
                let fault = fault_in_edited_file(file);
                proposals.insert(0, self.propose_staging_as_edited(file, fault.is_some()));
                note = fault.map(|fault| format!("nothing is automatic, because {fault}"));
            } else if conflicted.is_some() {
                note = Some("it has no markers, and none of their change".to_owned());
            }
            let is_binary = file.text.is_some() && conflicted.is_none();
            if is_binary { ConflictKind::Binary } else { ConflictKind::Unmarked }
        };
        Explanation { kind, summaries, proposals, note }
    }

    /// Whether the worktree has a file at the path that is not simply our version.
    fn differs_from_ours(&self, file: &UnmergedFile, ours: &TreeEntry) -> bool {
        file.text.is_some()
            && self.repo.hash_file(self.checkout, &file.entry.path).is_some_and(|id| id != ours.id)
    }

    /// Proposes to stage a file that has no markers. That is not automatic where something other than a person may
    /// have left it without markers: a custom driver, or a conflict that is about a rename.
    fn propose_staging_as_edited(&self, file: &UnmergedFile, has_fault: bool) -> Proposal {
        let path = &file.entry.path;
        Proposal {
            is_automatic: !has_fault
                && !file.rules.has_custom_driver
                && self.renamed_from(path).is_none(),
            ..Proposal::for_one_path(
                Strategy::AsEdited,
                "stage the file as it is now",
                path,
                PathAction::StageAsIs,
            )
        }
    }
}

/// Merges the modes of a regular file, since a `chmod` on one side is no part of the conflict. Returns `None` unless
/// all three versions are regular files.
fn merged_mode(base: Option<&TreeEntry>, [ours, theirs]: [&TreeEntry; 2]) -> Option<u32> {
    let base = base?;
    if !base.is_file() || !ours.is_file() || !theirs.is_file() {
        return None;
    }
    Some(if ours.mode == base.mode { theirs.mode } else { ours.mode })
}

/// Proposes to take our side of a lock file's conflicts for `command` to complete, unless markers would remain.
fn propose_regenerating(file: ConflictedFile, command: &'static str) -> Option<Proposal> {
    let [ours, _] = file.sides();
    if (ConflictedFile { text: &ours, ..file }).has_markers() {
        return None;
    }
    let action =
        format!("take ours where they conflict, for you to run `{command}` and stage the result");
    Some(Proposal::new(Strategy::Regenerate, action, Effect::Regenerate(ours, command)))
}

/// Says why a file that has markers cannot be explained hunk by hunk.
fn why_markers_are_unusable(file: &UnmergedFile) -> &'static str {
    if file.has_hidden_markers() {
        "its markers are in another encoding, or behind a filter; edit them out, or take a side"
    } else if file.stages.is_some() {
        "its markers do not pair up; fix them, or get git's back with `git checkout --merge -- PATH`"
    } else {
        "it is too large to look into"
    }
}

/// Says what is wrong with a text whose markers have been edited out, if anything is.
fn fault_in_edited_file(file: &UnmergedFile) -> Option<String> {
    let edited = file.conflicted_if_staged()?;
    if let Some(reason) = edited.unfinished_reason() {
        return Some(reason.to_owned());
    }
    edited.verify_resolution().err().map(|fault| fault.reason())
}
