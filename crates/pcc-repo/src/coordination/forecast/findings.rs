//! Turns trial merges into conflicts. The structural merge is tried on each file that git would leave unmerged, and
//! each file that git would merge is examined for faults. Both results are cached by the file's three versions, since
//! those recur in every forecast until a session changes the file.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_git::{Repo, Unmerged};
use pcc_merge::advice::ConflictKind;
use pcc_merge::{Allowed, ConflictStyle};

use super::pairs::{Changes, Pair};
use super::trial_merge::TrialMerge;
use super::{Conflict, Report};
use crate::merging::faults::{ChangedByBoth, SideChanges, changed_by_both};
use crate::merging::file_conflict::FileConflict;
use crate::merging::rules::merge_rules;
use crate::merging::text::conflict_style;
use crate::merging::unmerged::{self, Resolution};
use crate::merging::versions::VersionReader;
use crate::project::Project;

/// Adds git's conflicts to the report, each as one that resolves by itself or as those that are left of it.
pub fn add_conflicts(
    project: &Project,
    repo: &Repo,
    merges: &[TrialMerge],
    report: &mut Report,
) -> Result<()> {
    let files: Vec<_> = merges.iter().flat_map(TrialMerge::unmerged).collect();
    let line_merge_only = paths_without_structural_merge(project, &files)?;
    let mut left_in_contents = resolve_contents(project, repo, merges).into_iter();

    // Two pairs can have the same names, as a session has with its target and with the checkout of that target.
    let mut seen = HashSet::new();
    let mut open_files = Vec::new();
    for merge in merges {
        let mut add = |list: &mut Vec<Conflict>, found: FileConflict| {
            let conflict = conflict_of_pair(merge.pair, found);
            if seen.insert(conflict.clone()) {
                list.push(conflict);
            }
        };
        if let Some(tree_merge) = merge.tree_merge() {
            for conflict in unmerged::conflicts_without_unmerged_file(tree_merge) {
                add(&mut report.conflicts, conflict);
            }
        }

        for file in merge.unmerged() {
            let gits_conflict = || FileConflict::of_whole_file(&file.path, ConflictKind::Content);
            let left = match tree_conflict(merge, file) {
                Some(conflict) => vec![conflict],
                None => left_in_contents.next().flatten().unwrap_or_else(|| vec![gits_conflict()]),
            };
            if !left.is_empty() {
                open_files.push((merge.pair, file));
                for conflict in left {
                    add(&mut report.conflicts, conflict);
                }
            } else if line_merge_only.contains(&*file.path) {
                add(&mut report.conflicts, gits_conflict());
            } else {
                add(&mut report.resolvable, gits_conflict());
            }
        }
    }
    report.irreconcilable = pairs_without_proposal(project, repo, &open_files);
    Ok(())
}

/// Returns the names of each pair with a conflicted file for which a landing could propose no resolution.
fn pairs_without_proposal(
    project: &Project,
    repo: &Repo,
    files: &[(&Pair, &Unmerged)],
) -> HashSet<[String; 2]> {
    let reader = VersionReader::new(repo);
    let has_proposal = |(_, file): &&(&Pair, &Unmerged)| {
        let resolution =
            unmerged::resolve_contents(&reader, file, ConflictStyle::Merge, Allowed::ForTesting);
        Some(matches!(resolution, Resolution::Resolved { .. }))
    };
    let key = |(_, file): &(&Pair, &Unmerged)| format!("{file:?}");
    let answers =
        project.state.cached("proposals", files, key, |missing| in_parallel(missing, has_proposal));
    let without = files.iter().zip(answers).filter(|(_, answer)| *answer != Some(true));
    without.map(|((pair, _), _)| pair.names()).collect()
}

/// Returns the conflicts that the structural merge leaves in each unmerged file without a tree conflict, in order.
fn resolve_contents(
    project: &Project,
    repo: &Repo,
    merges: &[TrialMerge],
) -> Vec<Option<Vec<FileConflict>>> {
    let mut files = Vec::new();
    for merge in merges {
        files.extend(merge.unmerged().iter().filter(|file| tree_conflict(merge, file).is_none()));
    }

    // The scratch repository has none of the user's settings.
    let style = conflict_style(&project.repo);
    let reader = VersionReader::new(repo);
    let resolve =
        |file: &&&Unmerged| match unmerged::resolve_contents(&reader, file, style, Allowed::Safe) {
            Resolution::Resolved { .. } => Some(Vec::new()),
            Resolution::Conflicts(conflicts) => Some(conflicts),
        };
    let key = |file: &&Unmerged| format!("{file:?} {style:?}");
    project.state.cached("resolutions", &files, key, |missing| in_parallel(missing, resolve))
}

fn tree_conflict(merge: &TrialMerge, file: &Unmerged) -> Option<FileConflict> {
    unmerged::tree_conflict(merge.tree_merge()?, &file.path)
}

/// Returns the paths of those files for which the user has turned the structural merge off.
fn paths_without_structural_merge<'a>(
    project: &Project,
    files: &[&'a Unmerged],
) -> Result<HashSet<&'a Path>> {
    let paths: BTreeSet<&Path> = files.iter().map(|file| &*file.path).collect();
    let paths: Vec<&Path> = paths.into_iter().collect();
    let home = project.repo.home_checkout();
    let all_rules = merge_rules(project, &project.repo, home.as_deref(), &paths)?;

    let mut excluded = HashSet::new();
    for (path, rules) in paths.into_iter().zip(all_rules) {
        if rules.is_line_merge_only {
            excluded.insert(path);
        }
    }
    Ok(excluded)
}

/// A file that both sides of a merge changed, and that git merges without a conflict.
struct CleanFile<'a> {
    merge: &'a TrialMerge<'a>,
    file: ChangedByBoth,
}

/// Returns what is wrong with the files that git merges without a conflict.
pub fn find_faults(
    project: &Project,
    repo: &Repo,
    merges: &[TrialMerge],
    changes: &Changes,
) -> Result<Vec<Conflict>> {
    let mut clean_files = Vec::new();
    for merge in merges {
        let sides = merge.pair.sides.each_ref().map(|side| SideChanges {
            base: &side.range.base,
            tip: &side.range.tip,
            changes: &changes[&side.range],
        });
        for file in changed_by_both(repo, sides)? {
            if merge.unmerged().iter().all(|unmerged| unmerged.path != file.path) {
                clean_files.push(CleanFile { merge, file });
            }
        }
    }

    let reader = VersionReader::new(repo);
    let examine = |CleanFile { merge, file }: &&CleanFile| match merge.tree_merge() {
        Some(tree_merge) => Some(file.fault_in_tree(&reader, &tree_merge.tree)),
        None => Some(file.fault_in_line_merge(&reader)),
    };
    let key = |clean: &CleanFile| format!("{:?}", clean.file);
    let faults =
        project.state.cached("faults", &clean_files, key, |missing| in_parallel(missing, examine));

    let mut conflicts = Vec::new();
    for (clean, fault) in clean_files.iter().zip(faults) {
        if let Some(fault) = fault.flatten() {
            conflicts.push(conflict_of_pair(clean.merge.pair, fault));
        }
    }
    Ok(conflicts)
}

fn conflict_of_pair(pair: &Pair, FileConflict { path, symbol, kind }: FileConflict) -> Conflict {
    Conflict { between: pair.names(), path, symbol, kind: kind.to_string() }
}
