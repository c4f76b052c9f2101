//! Changes that merge cleanly, and then do not fit. Calls are matched by name, so each is a warning.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use pcc_core::claim::{SYMBOL_SEPARATOR, is_within};
use pcc_core::error::Result;
use pcc_core::process::in_parallel;
use pcc_core::{Oid, lossy_path};
use pcc_git::{Change, Repo};
use pcc_merge::delta::{AddedDefinition, BreakingChange, Delta, delta};
use pcc_merge::outline::{self, last_name};
use pcc_merge::syntax::Language;
use pcc_store::StateDir;
use serde::Serialize;

use super::work::{Changes, MergeSide};
use crate::project::Project;

/// Of one party's changed files.
const MAX_FILES: usize = 1000;
/// Read in one go.
const BATCH: usize = 50;
/// Every program or test file may have its own.
const USUAL_NAMES: [&str; 10] =
    ["main", "init", "run", "setup", "setUp", "teardown", "handler", "default", "Props", "Error"];

/// A call of a type calls these.
const CONSTRUCTORS: [&str; 2] = ["__init__", "constructor"];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Renamed,
    Removed,
    SignatureChanged,
    SameName,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Break {
    /// The one that changed or added the definition, and the one that calls it or added it too.
    pub between: [String; 2],
    pub kind: Kind,
    pub path: String,
    pub symbol: String,
    /// Its new name, or its new signature.
    pub now: Option<String>,
    /// The second one's file.
    pub other_path: String,
}

struct Read {
    delta: Delta,
    family: String,
}

type Version<'a> = (&'a Path, &'a Oid, &'a Oid);

pub struct Reader<'a> {
    changes: &'a Changes,
    files: HashMap<Version<'a>, Read>,
}

fn version(change: &Change) -> Version<'_> {
    (&change.path, &change.old_id, &change.new_id)
}

impl<'a> Reader<'a> {
    /// A file that cannot be read or parsed is passed over.
    pub fn new(state: &StateDir, repo: &Repo, changes: &'a Changes) -> Self {
        let mut families = HashMap::new();
        let mut family = |path: &'a Path| {
            families
                .entry(path.file_name())
                .or_insert_with(|| {
                    Language::of(path).filter(|it| !it.is_data).map(|it| it.family())
                })
                .clone()
        };
        let wanted = changes
            .values()
            .flat_map(|all| all.iter().take(MAX_FILES))
            .filter(|it| it.is_regular_file_change());
        let wanted: BTreeMap<Version, String> =
            wanted.filter_map(|it| Some((version(it), family(&it.path)?))).collect();
        let wanted = Vec::from_iter(wanted);
        let read = |batch: &&[&(Version, String)]| {
            let ids =
                batch.iter().flat_map(|((_, old, new), _)| [*old, *new]).filter(|id| !id.is_null());
            let blobs: HashMap<&Oid, Vec<u8>> =
                ids.clone().zip(repo.read_blobs(ids).unwrap_or_default()).collect();
            let text = |id: &Oid| {
                if id.is_null() { Some(&[][..]) } else { blobs.get(id).map(Vec::as_slice) }
            };
            batch
                .iter()
                .map(|((path, old, new), _)| delta(path, [text(old)?, text(new)?]))
                .collect::<Vec<_>>()
        };
        let work = |all: &[&(Version, String)]| {
            in_parallel(&Vec::from_iter(all.chunks(all.len().div_ceil(2).min(BATCH))), read)
                .concat()
        };
        let deltas = state.cached("outlines", &wanted, |(version, _)| format!("{version:?}"), work);
        let files = wanted.into_iter().zip(deltas).filter_map(|((version, family), delta)| {
            Some((version, Read { delta: delta?, family }))
        });
        Self { changes, files: files.collect() }
    }

    fn files_of(&self, party: &MergeSide) -> Vec<(&'a Path, &Read)> {
        self.changes[&party.span]
            .iter()
            .filter_map(|it| Some((&*it.path, self.files.get(&version(it))?)))
            .collect()
    }

    pub fn breaks(&self, [one, other]: &[MergeSide; 2]) -> Vec<Break> {
        [
            self.calls_that_break(one, other),
            self.calls_that_break(other, one),
            self.same_names(one, other),
        ]
        .concat()
    }

    fn calls_that_break(&self, changer: &MergeSide, caller: &MergeSide) -> Vec<Break> {
        let changed = self.files_of(changer);
        let calling = self.files_of(caller);
        let mut found = Vec::new();
        for (path, file) in &changed {
            for (symbol, fate) in &file.delta.lost {
                let adds_it = |all: &[(&Path, &Read)]| {
                    all.iter().any(|(_, it)| it.delta.added.iter().any(|new| new.symbol == *symbol))
                };
                let did_the_same = calling.iter().any(|(other, it)| {
                    other == path && it.delta.lost.contains(&(symbol.clone(), fate.clone()))
                });
                let (kind, now) = match fate {
                    // The caller has one of its own, or it was only moved.
                    _ if did_the_same || adds_it(&calling) => continue,
                    BreakingChange::Removed if adds_it(&changed) => continue,
                    BreakingChange::Removed => (Kind::Removed, None),
                    BreakingChange::Renamed(new) => (Kind::Renamed, Some(new.clone())),
                    BreakingChange::SignatureChanged(signature) => {
                        (Kind::SignatureChanged, Some(signature.clone()))
                    }
                };
                let called = symbol.rsplit_once(SYMBOL_SEPARATOR).filter(|(_, name)| {
                    kind == Kind::SignatureChanged && CONSTRUCTORS.contains(name)
                });
                let called = called.map_or(&**symbol, |(owner, _)| owner);
                let callers = calling.iter().filter(|(other, it)| {
                    it.family == file.family
                        && seems_to_call(&it.delta, other == path, path, called)
                });
                found.extend(callers.map(|(other, _)| Break {
                    between: [changer.name.clone(), caller.name.clone()],
                    kind,
                    path: lossy_path(path),
                    symbol: symbol.clone(),
                    now: now.clone(),
                    other_path: lossy_path(other),
                }));
            }
        }
        found
    }

    /// In one file, any name. In two, a function or a type at the top.
    fn same_names(&self, one: &MergeSide, other: &MergeSide) -> Vec<Break> {
        let mut theirs: HashMap<&str, Vec<(&Path, &Read, &AddedDefinition)>> = HashMap::new();
        for (path, file) in self.files_of(other) {
            file.delta
                .added
                .iter()
                .for_each(|it| theirs.entry(&it.symbol).or_default().push((path, file, it)));
        }
        let mut found = Vec::new();
        for (path, file) in self.files_of(one) {
            let mut outermost = Vec::from_iter(&file.delta.added);
            outermost.dedup_by(|next, last| is_within(&next.symbol, &last.symbol));
            for AddedDefinition { symbol, overload, is_function_or_type: is_major } in outermost {
                let is_global = *is_major
                    && last_name(symbol) == symbol
                    && !USUAL_NAMES.contains(&&**symbol)
                    && !symbol.to_lowercase().starts_with("test");
                let clashes =
                    |(other, it, added): &&(&Path, &Read, &AddedDefinition)| match *other == path {
                        true => !std::ptr::eq(*it, file) && added.overload == *overload,
                        false => is_global && it.family == file.family,
                    };
                found.extend(theirs.get(&**symbol).into_iter().flatten().filter(clashes).map(
                    |(other_path, ..)| Break {
                        between: [one.name.clone(), other.name.clone()],
                        kind: Kind::SameName,
                        path: lossy_path(path),
                        symbol: symbol.clone(),
                        now: None,
                        other_path: lossy_path(other_path),
                    },
                ));
            }
        }
        found
    }
}

/// The breaks in `merged`, which combines what two commits have changed since `base`. Each comes with its name.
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
    let parties = sides.map(|(name, commit)| MergeSide {
        name: name.to_owned(),
        span: (base.clone(), commit.clone()),
    });
    let mut changes = Changes::new();
    for MergeSide { span, .. } in &parties {
        changes.insert(span.clone(), repo.changes(&span.0, &span.1)?);
    }
    // Where both sides added one definition to a file, the merge may have kept only one copy.
    let is_doubled = |found: &Break| {
        let path = Path::new(&found.path);
        let count = |commit: &Oid| {
            let symbols = repo.file_at(commit, path).and_then(|text| outline::symbols(path, &text));
            symbols.iter().flatten().filter(|symbol| **symbol == found.symbol).count()
        };
        count(merged) > count(sides[0].1).max(count(sides[1].1))
    };
    let mut breaks = Reader::new(&project.state, repo, &changes).breaks(&parties);
    breaks.retain(|it| it.kind != Kind::SameName || it.path != it.other_path || is_doubled(it));
    breaks.dedup();
    Ok(breaks)
}

/// Whether a file newly calls the symbol that the file `home` defines, rather than something else of its name.
fn seems_to_call(file: &Delta, is_at_home: bool, home: &Path, symbol: &str) -> bool {
    let name = last_name(symbol);
    let Some(called_on) =
        file.calls.get(name).filter(|_| is_at_home || !file.defines.contains(name))
    else {
        return false;
    };
    let is_telling =
        name.len() >= 8 || name.contains('_') || name.chars().skip(1).any(char::is_uppercase);
    match symbol.rsplit_once(SYMBOL_SEPARATOR) {
        _ if is_telling => true,
        Some((owner, _)) => is_at_home || file.mentions.contains(last_name(owner)),
        None => called_on.iter().any(|word| {
            ["", "crate", "super"].contains(&&**word)
                || home.with_extension("").iter().any(|part| part == &**word)
        }),
    }
}

impl Break {
    /// `reader` is the one of the two to whom it is said, if it is said to either.
    pub fn sentence(&self, reader: Option<&str>) -> String {
        let [changer, caller] =
            self.between.each_ref().map(|name| if Some(&**name) == reader { "you" } else { name });
        let Self { path, symbol, other_path, .. } = self;
        let now = pcc_core::terminal::excerpt(self.now.as_deref().unwrap_or_default(), 200);
        let what = match self.kind {
            Kind::SameName if path == other_path => {
                return format!("{changer} and {caller} both added `{symbol}` to {path}");
            }
            Kind::SameName => {
                return format!(
                    "{changer} added `{symbol}` to {path}, and {caller} to {other_path}"
                );
            }
            Kind::Renamed => format!("is now `{now}`"),
            Kind::Removed => "is gone".to_owned(),
            Kind::SignatureChanged => format!(
                "is now `{name}{now}`",
                name = if now.starts_with('(') { last_name(symbol) } else { "" }
            ),
        };
        format!(
            "{changer} changed {path}: `{symbol}` {what}; {caller} {} it in {other_path}",
            if caller == "you" { "call" } else { "calls" }
        )
    }
}
