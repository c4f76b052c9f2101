//! Finds breaks: changes that merge cleanly and yet do not fit together, such as a new call of a function that the
//! other side renamed. Calls are matched by name alone, so each break is only a warning.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use pcc_core::claim::{SYMBOL_SEPARATOR, is_symbol_within};
use pcc_core::error::{OrLog, Result};
use pcc_core::process::in_parallel;
use pcc_core::{Oid, lossy_path};
use pcc_git::Repo;
use pcc_merge::delta::{AddedDefinition, BreakingChange, Delta, delta};
use pcc_merge::outline::{self, last_name};
use pcc_merge::syntax::Language;
use pcc_store::StateDir;
use serde::Serialize;

use super::pairs::{Changes, CommitRange, FileEdit, MergeSide};
use crate::project::Project;

/// How many of one side's changed files are examined.
const MAX_FILES: usize = 1000;
/// How many changed files are read at once.
const FILES_PER_BATCH: usize = 50;
/// The names that every program or test file may define for itself.
const COMMON_NAMES: [&str; 10] =
    ["main", "init", "run", "setup", "setUp", "teardown", "handler", "default", "Props", "Error"];
/// The methods that are called by calling their type.
const CONSTRUCTORS: [&str; 2] = ["__init__", "constructor"];

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakKind {
    Renamed,
    Removed,
    SignatureChanged,
    /// Both sides added a definition of the same name.
    SameName,
}

/// A definition that one side changed or added, in a way that does not fit what the other side added.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Break {
    /// The side that changed or added the definition, and the side that calls it or added it too.
    pub between: [String; 2],
    pub kind: BreakKind,
    /// The file in which the first side has or had the definition.
    pub path: String,
    pub symbol: String,
    /// The definition's new name, or its new signature.
    pub now: Option<String>,
    /// The file in which the second side has its call or its definition.
    pub other_path: String,
}

/// A changed source file, and what its change means for other files.
struct SourceChange<'a> {
    path: &'a Path,
    delta: Delta,
    /// The family of languages whose files can call this one.
    family: String,
}

/// Parses each changed source file once, and then finds the breaks between any two sides.
pub struct BreakFinder<'a> {
    sources: Vec<SourceChange<'a>>,
    /// The source files that each side has changed, as indexes into `sources`.
    sources_by_range: BTreeMap<&'a CommitRange, Vec<usize>>,
}

/// One side of a merge, with the source files that it has changed.
struct Side<'a> {
    name: &'a str,
    files: Vec<&'a SourceChange<'a>>,
}

impl<'a> BreakFinder<'a> {
    /// Parses the changed files. A file that cannot be read or parsed is skipped.
    pub fn new(state: &StateDir, repo: &Repo, changes: &'a Changes) -> Self {
        let (edits, families): (Vec<FileEdit>, Vec<String>) =
            source_edits(changes).into_iter().unzip();
        let key = |edit: &FileEdit| format!("{edit:?}");
        let deltas = state.cached("outlines", &edits, key, |missing| compute_deltas(repo, missing));

        let mut sources = Vec::new();
        let mut index_by_edit = BTreeMap::new();
        for ((edit, family), delta) in edits.into_iter().zip(families).zip(deltas) {
            if let Some(delta) = delta {
                index_by_edit.insert(edit, sources.len());
                sources.push(SourceChange { path: edit.path, delta, family });
            }
        }

        let mut sources_by_range = BTreeMap::new();
        for (range, changes) in changes {
            let indexes =
                changes.iter().filter_map(|change| index_by_edit.get(&FileEdit::of(change)));
            sources_by_range.insert(range, indexes.copied().collect());
        }
        Self { sources, sources_by_range }
    }

    pub fn breaks_between(&self, sides: &[MergeSide; 2]) -> Vec<Break> {
        let [one, other] = sides.each_ref().map(|side| {
            let indexes = self.sources_by_range[&side.range].iter();
            Side { name: &side.name, files: indexes.map(|index| &self.sources[*index]).collect() }
        });
        [broken_calls(&one, &other), broken_calls(&other, &one), duplicate_names(&one, &other)]
            .concat()
    }
}

impl Side<'_> {
    fn adds(&self, symbol: &str) -> bool {
        self.files.iter().flat_map(|file| &file.delta.added).any(|added| added.symbol == symbol)
    }
}

/// Returns the edits of files in a programming language, each with the family of that language.
fn source_edits(changes: &Changes) -> BTreeMap<FileEdit<'_>, String> {
    let mut family_by_file_name = HashMap::new();
    let mut edits = BTreeMap::new();
    for change in changes.values().flat_map(|changes| changes.iter().take(MAX_FILES)) {
        if !change.is_regular_file_change() {
            continue;
        }
        let family = family_by_file_name.entry(change.path.file_name()).or_insert_with(|| {
            let language = Language::of(&change.path)?;
            if language.is_data { None } else { Some(language.family()) }
        });
        if let Some(family) = family {
            edits.insert(FileEdit::of(change), family.clone());
        }
    }
    edits
}

/// Returns the delta of each edit, in order. `edits` must not be empty.
fn compute_deltas(repo: &Repo, edits: &[&FileEdit]) -> Vec<Option<Delta>> {
    let compute_batch = |batch: &&[&FileEdit]| {
        let ids =
            batch.iter().flat_map(|edit| [edit.old_id, edit.new_id]).filter(|id| !id.is_null());
        let texts = repo.read_blobs(ids.clone()).or_trace("cannot read the changed files");
        let blobs: HashMap<&Oid, Vec<u8>> = ids.zip(texts.unwrap_or_default()).collect();

        let text =
            |id: &Oid| if id.is_null() { Some(&[][..]) } else { blobs.get(id).map(Vec::as_slice) };
        let deltas =
            batch.iter().map(|edit| delta(edit.path, [text(edit.old_id)?, text(edit.new_id)?]));
        deltas.collect::<Vec<_>>()
    };
    // There are at least two batches, so that even a few files are parsed on two cores.
    let batches: Vec<_> = edits.chunks(edits.len().div_ceil(2).min(FILES_PER_BATCH)).collect();
    in_parallel(&batches, compute_batch).concat()
}

/// Finds the new calls in `caller` of definitions that `changer` has renamed, removed or given another signature.
fn broken_calls(changer: &Side, caller: &Side) -> Vec<Break> {
    let mut breaks = Vec::new();
    for file in &changer.files {
        for lost in &file.delta.lost {
            let (symbol, change) = lost;
            let caller_made_same_change = caller
                .files
                .iter()
                .any(|other| other.path == file.path && other.delta.lost.contains(lost));
            if caller_made_same_change || caller.adds(symbol) {
                continue;
            }
            let (kind, now) = match change {
                // The definition was only moved to another file.
                BreakingChange::Removed if changer.adds(symbol) => continue,
                BreakingChange::Removed => (BreakKind::Removed, None),
                BreakingChange::Renamed(name) => (BreakKind::Renamed, Some(name)),
                BreakingChange::SignatureChanged(signature) => {
                    (BreakKind::SignatureChanged, Some(signature))
                }
            };

            let called_symbol = match symbol.rsplit_once(SYMBOL_SEPARATOR) {
                Some((owner, name))
                    if kind == BreakKind::SignatureChanged && CONSTRUCTORS.contains(&name) =>
                {
                    owner
                }
                _ => symbol,
            };
            for calling_file in &caller.files {
                if calling_file.family == file.family
                    && seems_to_call(calling_file, file.path, called_symbol)
                {
                    breaks.push(Break {
                        between: [changer.name.to_owned(), caller.name.to_owned()],
                        kind,
                        path: lossy_path(file.path),
                        symbol: symbol.clone(),
                        now: now.cloned(),
                        other_path: lossy_path(calling_file.path),
                    });
                }
            }
        }
    }
    breaks
}

/// Whether a file newly calls the symbol that is defined in `defining_path`, rather than something else of its name.
fn seems_to_call(file: &SourceChange, defining_path: &Path, symbol: &str) -> bool {
    let name = last_name(symbol);
    let Some(qualifiers) = file.delta.calls.get(name) else { return false };
    let is_defining_file = file.path == defining_path;
    if !is_defining_file && file.delta.defines.contains(name) {
        return false;
    }

    let is_distinctive_name =
        name.len() >= 8 || name.contains('_') || name.chars().skip(1).any(char::is_uppercase);
    if is_distinctive_name {
        return true;
    }
    if let Some((owner, _)) = symbol.rsplit_once(SYMBOL_SEPARATOR) {
        return is_defining_file || file.delta.mentions.contains(last_name(owner));
    }
    // A function with a short name must be called without a qualifier, or through its module.
    let module_path = defining_path.with_extension("");
    qualifiers.iter().any(|qualifier| {
        ["", "crate", "super"].contains(&qualifier.as_str())
            || module_path.iter().any(|part| part == qualifier.as_str())
    })
}

/// Finds the names that both sides have added. Within one file any name counts, and across files only a global one.
fn duplicate_names(one: &Side, other: &Side) -> Vec<Break> {
    let mut added_by_other: HashMap<&str, Vec<(&SourceChange, &AddedDefinition)>> = HashMap::new();
    for &file in &other.files {
        for added in &file.delta.added {
            added_by_other.entry(&added.symbol).or_default().push((file, added));
        }
    }

    let mut breaks = Vec::new();
    for &file in &one.files {
        let mut outermost: Vec<&AddedDefinition> = file.delta.added.iter().collect();
        outermost.dedup_by(|next, previous| is_symbol_within(&next.symbol, &previous.symbol));
        for added in outermost {
            for &(other_file, other_added) in
                added_by_other.get(&*added.symbol).into_iter().flatten()
            {
                let is_duplicate = if other_file.path == file.path {
                    let is_identical_edit = std::ptr::eq(other_file, file);
                    !is_identical_edit && other_added.overload == added.overload
                } else {
                    other_file.family == file.family && has_global_name(added)
                };
                if is_duplicate {
                    breaks.push(Break {
                        between: [one.name.to_owned(), other.name.to_owned()],
                        kind: BreakKind::SameName,
                        path: lossy_path(file.path),
                        symbol: added.symbol.clone(),
                        now: None,
                        other_path: lossy_path(other_file.path),
                    });
                }
            }
        }
    }
    breaks
}

/// Whether a definition is a top-level function or type with a name that a project would have only once.
fn has_global_name(definition: &AddedDefinition) -> bool {
    let symbol = definition.symbol.as_str();
    definition.is_function_or_type
        && last_name(symbol) == symbol
        && !COMMON_NAMES.contains(&symbol)
        && !symbol.to_lowercase().starts_with("test")
}

/// Returns the breaks in `merged`, which combines what two sides have changed since `base`. Each side is given as its
/// name and its commit.
pub fn breaks_in_merge(
    project: &Project,
    base: &Oid,
    sides: [(&str, &Oid); 2],
    merged: &Oid,
) -> Result<Vec<Break>> {
    if sides.iter().any(|(_, commit)| *commit == base) {
        return Ok(Vec::new());
    }
    let repo = &project.repo;
    let sides = sides.map(|(name, commit)| MergeSide::new(name, base, commit));
    let mut changes = Changes::new();
    for MergeSide { range, .. } in &sides {
        changes.insert(range.clone(), repo.changes(&range.base, &range.tip)?);
    }
    let mut breaks = BreakFinder::new(&project.state, repo, &changes).breaks_between(&sides);

    // Where both sides added one definition to a file, the merge may have kept only one copy.
    let is_doubled = |found: &Break| {
        let path = Path::new(&found.path);
        let count_in = |commit: &Oid| {
            let symbols = repo.file_at(commit, path).and_then(|text| outline::symbols(path, &text));
            symbols.iter().flatten().filter(|symbol| **symbol == found.symbol).count()
        };
        let count_in_merge = count_in(merged);
        sides.iter().all(|side| count_in_merge > count_in(&side.range.tip))
    };
    breaks.retain(|found| !found.is_same_name_in_one_file() || is_doubled(found));
    breaks.dedup();
    Ok(breaks)
}

impl Break {
    pub(super) fn is_same_name_in_one_file(&self) -> bool {
        self.kind == BreakKind::SameName && self.path == self.other_path
    }

    /// Describes the break in one sentence. If `reader` is the name of one of its sides, that side is called "you".
    pub fn describe(&self, reader: Option<&str>) -> String {
        let [changer, caller] = self
            .between
            .each_ref()
            .map(|name| if Some(name.as_str()) == reader { "you" } else { name });
        let Self { path, symbol, other_path, .. } = self;
        let now = pcc_core::terminal::excerpt(self.now.as_deref().unwrap_or_default(), 200);

        let change = match self.kind {
            BreakKind::SameName if path == other_path => {
                return format!("{changer} and {caller} both added `{symbol}` to {path}");
            }
            BreakKind::SameName => {
                return format!(
                    "{changer} added `{symbol}` to {path}, and {caller} to {other_path}"
                );
            }
            BreakKind::Removed => "is gone".to_owned(),
            BreakKind::SignatureChanged if now.starts_with('(') => {
                format!("is now `{}{now}`", last_name(symbol))
            }
            BreakKind::SignatureChanged | BreakKind::Renamed => format!("is now `{now}`"),
        };
        let verb = if caller == "you" { "call" } else { "calls" };
        format!("{changer} changed {path}: `{symbol}` {change}; {caller} {verb} it in {other_path}")
    }
}
