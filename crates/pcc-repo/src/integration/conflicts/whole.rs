//! Conflicts that are settled for a whole file at once: deletions, renames, binary files and lock files.

use std::path::{Path, PathBuf};

use pcc_core::{digest, lossy_path};
use pcc_git::{GITLINK, SYMLINK, TreeEntry};
use pcc_merge::Strategy;
use pcc_merge::advice::ConflictKind;
use pcc_merge::syntax::file_kinds::lock_command;

use super::inspect::{Open, Scene};
use super::report::{Effect, Fate, File, Hunk, Suggestion};

const TAKE: [Strategy; 2] = [Strategy::TakeOurs, Strategy::TakeTheirs];

/// Of a plain file, since a `chmod` on one side is no part of the conflict.
fn merged_mode(stages: &[Option<TreeEntry>; 3]) -> Option<u32> {
    let [base, ours, theirs] =
        stages.each_ref().map(|it| it.as_ref().filter(|it| it.is_file()).map(|it| it.mode));
    if ours? == base? { theirs } else { theirs.and(ours) }
}

/// A strategy, what it does in words, and what it does.
type Way = (Strategy, String, Effect);

struct Finding {
    kind: ConflictKind,
    did: [String; 2],
    ways: Vec<Way>,
    note: Option<String>,
    /// Whether the first way needs nobody's choice.
    is_settled: bool,
}

impl Scene<'_> {
    /// If each side gave a file another name: the old one, ours and theirs.
    pub fn double_rename(&self, path: &Path) -> Option<[PathBuf; 3]> {
        let (old, _) =
            self.renames.iter().flatten().find(|(old, new)| old == path || new == path)?;
        let [ours, theirs] = self
            .renames
            .each_ref()
            .map(|all| all.iter().find(|(it, _)| it == old).map(|(_, new)| new.clone()));
        let all = [old.clone(), ours?, theirs?];
        let has_only = |(stage, path): (usize, &PathBuf)| {
            self.unmerged.iter().any(|it| {
                it.path == *path && (0..3).all(|at| it.stages[at].is_some() == (at == stage))
            })
        };
        all.iter().enumerate().all(has_only).then_some(all)
    }

    pub fn explain_whole(&self, open: &Open) -> File {
        let finding = match (self.double_rename(&open.entry.path), &open.entry.stages) {
            (Some(paths), _) => self.renamed_twice(paths),
            (None, [_, Some(_), Some(_)]) => self.on_both_sides(open),
            (None, _) => self.on_one_side(open),
        };
        let fingerprint = open.fingerprint();
        let state = digest([fingerprint.as_bytes(), open.text.as_deref().unwrap_or_default()]);
        let suggestion = |(rank, (strategy, action, effect)): (usize, Way)| Suggestion {
            action: Some(action),
            automatic: rank == 0 && finding.is_settled,
            ..Suggestion::new(&state, strategy, String::new(), effect)
        };
        let suggestions = finding.ways.into_iter().enumerate().map(suggestion).collect();
        let hunk = Hunk { suggestions, ..Hunk::of_a_file(finding.kind, finding.did, fingerprint) };
        File {
            path: lossy_path(&open.entry.path),
            kind: finding.kind,
            note: finding.note,
            hunks: vec![hunk],
        }
    }

    fn renamed_twice(&self, paths: [PathBuf; 3]) -> Finding {
        let files = self
            .read_all(self.unmerged.iter().filter(|it| paths[1..].contains(&it.path)).collect())
            .unwrap_or_default();
        let is_ready = |side: &usize| {
            files.iter().any(|it| {
                it.entry.path == paths[side + 1] && it.text.is_some() && !it.has_markers()
            })
        };
        let way = |side: usize| {
            let fate = |(at, path): (usize, &PathBuf)| {
                (path.clone(), if at == side + 1 { Fate::AsItIs } else { Fate::Deleted })
            };
            (
                TAKE[side],
                format!("keep it as {}", lossy_path(&paths[side + 1])),
                Effect::Files(paths.iter().enumerate().map(fate).collect()),
            )
        };
        let ways: Vec<Way> = (0..2).filter(is_ready).map(way).collect();
        Finding {
            kind: ConflictKind::Rename,
            did: [1, 2].map(|side| format!("renamed it to {}", lossy_path(&paths[side]))),
            note: (ways.len() < 2).then(|| "its content conflicts too; first edit out the markers under the name that you want".to_owned()),
            ways,
            is_settled: false,
        }
    }

    fn on_one_side(&self, open: &Open) -> Finding {
        let path = &open.entry.path;
        let [base, ours, theirs] = &open.entry.stages;
        let keeper = usize::from(ours.is_none());
        let entry = ours.as_ref().or(theirs.as_ref());
        let old_name = self.renames[keeper]
            .iter()
            .find(|(_, new)| new == path)
            .map(|(old, _)| lossy_path(old));
        // Git parks a file as `name~side` where the other side has something else of that name.
        let taken = lossy_path(path).rsplit_once('~').map(|(name, _)| name.to_owned());
        let (kind, kept, other) = match (
            taken.filter(|name| self.checkout.path.join(name).symlink_metadata().is_ok()),
            old_name,
            base,
        ) {
            (Some(name), ..) => (
                ConflictKind::FileDirectory,
                format!("has this as {name}"),
                format!("has a folder or a link at {name}"),
            ),
            _ if entry.is_none() => (
                ConflictKind::Rename,
                "moved or deleted it".to_owned(),
                "moved or deleted it".to_owned(),
            ),
            (_, Some(old), Some(_)) => (
                ConflictKind::RenameDelete,
                format!("renamed it from {old}"),
                "deleted it".to_owned(),
            ),
            (_, None, Some(_)) => {
                (ConflictKind::ModifyDelete, "changed it".to_owned(), "deleted it".to_owned())
            }
            (.., None) => (
                ConflictKind::Rename,
                "added it".to_owned(),
                "moved its folder, or has something else there".to_owned(),
            ),
        };
        let settle = |fate| Effect::Files(vec![(path.clone(), fate)]);
        let fate = entry
            .filter(|_| !open.has_markers())
            .map(|it| if open.text.is_some() { Fate::AsItIs } else { Fate::Version(it.clone()) });
        let keep = fate.map(|fate| (TAKE[keeper], "keep the file".to_owned(), settle(fate)));
        let delete = (TAKE[1 - keeper], "delete the file".to_owned(), settle(Fate::Deleted));
        Finding {
            kind,
            did: if keeper == 0 { [kept, other] } else { [other, kept] },
            ways: keep.into_iter().chain([delete]).collect(),
            note: open.has_markers().then(|| "to keep it, first edit out its markers".to_owned()),
            is_settled: false,
        }
    }

    fn on_both_sides(&self, open: &Open) -> Finding {
        let path = &open.entry.path;
        let stages = &open.entry.stages;
        let has_mode = |mode| stages[1..].iter().flatten().any(|it| it.mode == mode);
        let settle = |fate| Effect::Files(vec![(path.clone(), fate)]);
        let versions = stages[1..].iter().flatten().zip(TAKE).zip(["our", "their"]);
        let mut ways: Vec<Way> = versions
            .map(|((it, strategy), whose)| {
                let entry =
                    TreeEntry { mode: merged_mode(stages).unwrap_or(it.mode), ..it.clone() };
                (strategy, format!("take {whose} whole version"), settle(Fate::Version(entry)))
            })
            .collect();
        let did = [1, 2].map(|side| match &stages[side] {
            Some(it) if it.mode == GITLINK => format!("has it at {}", it.id.short()),
            _ => if stages[0].is_some() { "changed it" } else { "added it" }.to_owned(),
        });
        let text = open.conflicted();
        let mut note = None;
        let mut is_settled = false;
        let kind = if has_mode(GITLINK) {
            ConflictKind::Submodule
        } else if has_mode(SYMLINK) {
            ConflictKind::Symlink
        } else if let Some((file, command)) =
            text.filter(|it| it.has_markers()).zip(lock_command(path))
        {
            let [ours, _] = file.sides();
            let action = format!(
                "take ours where they conflict, for you to run `{command}` and stage the result"
            );
            let is_whole = !pcc_merge::advice::ConflictedFile { text: &ours, ..file }.has_markers();
            ways.splice(
                ..0,
                is_whole.then_some((
                    Strategy::Regenerate,
                    action,
                    Effect::Regenerate(ours, command),
                )),
            );
            ConflictKind::LockFile
        } else if open.has_markers() {
            note = Some(match open.stages {
                _ if open.hides_its_markers() => "its markers are in another encoding, or behind a filter; edit them out, or take a side".to_owned(),
                Some(_) => "its markers do not pair up; mend them, or get git's back with `git checkout --merge -- PATH`".to_owned(),
                None => "it is too large to look into".to_owned(),
            });
            ConflictKind::BrokenMarkers
        } else {
            let id = open.text.as_ref().and_then(|_| self.repo.hash_file(self.checkout, path));
            if id.is_some() && id.as_ref() != stages[1].as_ref().map(|it| &it.id) {
                let fault = open.as_stored().and_then(|it| {
                    it.unfinished_reason()
                        .map(str::to_owned)
                        .or_else(|| Some(it.verify_resolution().err()?.reason().to_string()))
                });
                let was_moved = self.renames.iter().flatten().any(|(_, new)| new == path);
                is_settled = fault.is_none() && !open.rules.has_custom_driver && !was_moved;
                note = fault.map(|fault| format!("nothing is automatic, because {fault}"));
                ways.insert(
                    0,
                    (
                        Strategy::AsEdited,
                        "stage the file as it is now".to_owned(),
                        settle(Fate::AsItIs),
                    ),
                );
            } else if text.is_some() {
                note = Some("it has no markers, and none of their change".to_owned());
            }
            if text.is_some() || open.text.is_none() {
                ConflictKind::Unmarked
            } else {
                ConflictKind::Binary
            }
        };
        Finding { kind, did, ways, note, is_settled }
    }
}
