//! Parses what a user or an agent names as a claim's target: a file, a folder, a glob, or a symbol in a file.

use std::path::{Path, PathBuf};

use pcc_core::claim::{SYMBOL_SEPARATOR, Target, TargetKind};
use pcc_core::error::{Error, Result};
use pcc_core::glob::{self, Glob};
use pcc_core::{files, lossy_path};
use pcc_merge::outline::{self, last_name};

use crate::project::Project;
use crate::state::sessions::Session;

/// How long the text of a target may be.
const MAX_BYTES: usize = 1000;
/// How large a glob may be once its braces are expanded. Comparing two globs takes as many steps as the product of
/// their sizes.
const MAX_GLOB: usize = 8000;

const USAGE_HINT: &str =
    "name a file, a folder, a glob in quotes, or a symbol such as src/db.rs::Store::open";

/// What to do with a symbol that the session's copy of the file does not define.
#[derive(Clone, Copy, PartialEq)]
pub enum UnknownSymbols {
    Refuse,
    Accept,
}

/// Parses a target that is relative to the command's folder, and looks it up in the session's worktree.
pub fn parse(
    project: &Project,
    session: &Session,
    text: &str,
    unknown_symbols: UnknownSymbols,
) -> Result<Target> {
    session.check_out_files(project)?;
    let locate = |path: &Path| project.path_in_worktree(path);
    parse_in(&project.dir, &session.checkout.path, locate, text, unknown_symbols)
}

/// Parses what a task is expected to change, which need not exist yet. It is relative to the command's folder, or with
/// `is_from_root` to the root of the checkout.
pub fn parse_expected(project: &Project, text: &str, is_from_root: bool) -> Result<Target> {
    let root = project.repo.checkout().map_or_else(|| project.repo.main_checkout(), Path::to_owned);
    let dir = if is_from_root { &root } else { &project.dir };
    let locate = |path: &Path| {
        let path = if is_from_root { root.join(path) } else { path.to_owned() };
        project.path_in_worktree(&path)
    };
    parse_in(dir, &root, locate, text, UnknownSymbols::Accept)
}

/// Parses a target that is relative to `dir`. `locate` makes such a path relative to the worktree's `root`.
pub fn parse_in(
    dir: &Path,
    root: &Path,
    locate: impl Fn(&Path) -> Result<PathBuf>,
    text: &str,
    unknown_symbols: UnknownSymbols,
) -> Result<Target> {
    let invalid = |why: &str| cannot_claim(text, why).hint(USAGE_HINT);
    if text.is_empty() || text.len() > MAX_BYTES || text.contains('\0') {
        return Err(invalid("it is empty, or is longer than 1,000 bytes"));
    }
    let (typed_path, symbol) = match text.split_once(SYMBOL_SEPARATOR) {
        Some((path, symbol)) if !dir.join(text).exists() => (path, Some(symbol)),
        _ => (text, None),
    };

    // A link to a file stands for that file, since an edit goes through it.
    let path = match dir.join(typed_path).canonicalize().map(|real| locate(&real)) {
        Ok(Ok(real)) => real,
        // Links are followed only as far as a path exists, so those after `missing/..` need a second look.
        _ => locate(&root.join(locate(Path::new(typed_path))?))?,
    };
    if path.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
        return Err(invalid("it is part of git's own files"));
    }

    let target = if let Some(pattern) = glob_pattern(root, &path, typed_path) {
        if Glob::parse(&pattern).map_err(invalid)?.size() > MAX_GLOB {
            return Err(invalid("its braces stand for more than 8,000 characters"));
        }
        Target { path: pattern, symbol: None, form: TargetKind::Glob }
    } else if root.join(&path).is_dir() || typed_path.ends_with('/') {
        let folder = if path.as_os_str().is_empty() { Path::new(".") } else { &path };
        Target { form: TargetKind::Folder, ..Target::file(folder, None) }
    } else {
        Target::file(&path, None)
    };

    let Some(symbol) = symbol else { return Ok(target) };
    if target.form != TargetKind::File || symbol.is_empty() {
        return Err(invalid("a symbol is a name in one file"));
    }
    let symbol = resolve_symbol(root, &path, symbol, unknown_symbols, text)?;
    Ok(Target { symbol: Some(symbol), ..target })
}

fn cannot_claim(text: &str, why: &str) -> Error {
    Error::usage(format!("{:?} cannot be claimed: {why}", pcc_core::terminal::excerpt(text, 100)))
}

/// Returns the glob, relative to `root`, that a path stands for, or `None` if it is a plain path.
///
/// The part of the path that exists is never a pattern, whatever its name. Brackets alone do not make a pattern
/// either, since paths such as `app/[id]` are common.
fn glob_pattern(root: &Path, path: &Path, typed_path: &str) -> Option<String> {
    let existing = path
        .ancestors()
        .find(|ancestor| root.join(ancestor).symlink_metadata().is_ok())
        .unwrap_or(Path::new(""));
    let rest = lossy_path(path.strip_prefix(existing).unwrap_or(path));
    if !rest.contains(['*', '?', '{']) {
        return None;
    }

    let escaped = glob::escape(&lossy_path(existing));
    let mut parts: Vec<&str> = Vec::new();
    if !escaped.is_empty() {
        parts.push(&escaped);
    }
    // As in `.gitignore`, a pattern without a slash matches at any depth.
    if !typed_path.contains('/') && !rest.starts_with("**") {
        parts.push("**");
    }
    parts.push(&rest);
    if typed_path.ends_with('/') {
        parts.push("*");
    }
    Some(parts.join("/"))
}

/// Returns the full name of the symbol that `wanted` means in a file. `text` is the whole target, for errors.
fn resolve_symbol(
    root: &Path,
    path: &Path,
    wanted: &str,
    unknown_symbols: UnknownSymbols,
    text: &str,
) -> Result<String> {
    let source = files::read_regular_file_up_to(root, path, pcc_merge::MAX_BYTES as u64);
    let defined = source.as_ref().and_then(|source| outline::symbols(path, source));
    match matching_symbols(defined.as_deref().unwrap_or_default(), wanted).as_slice() {
        [] => {}
        [only] => return Ok(only.clone()),
        several => {
            return Err(cannot_claim(text, "several symbols have that name")
                .hint(format!("choose one of {}", several.join(", "))));
        }
    }
    if unknown_symbols == UnknownSymbols::Accept {
        return Ok(wanted.to_owned());
    }

    let why = match &source {
        None => "that file is not there, or is over 8 MiB",
        Some(_) if defined.is_some() => "that file defines no such symbol",
        Some(source) if source.contains(&0) => "that file is UTF-16 or binary",
        Some(_) => "that file is in no language that git-pcc knows, or is too large to parse",
    };
    let distance = |symbol: &&String| strsim::levenshtein(last_name(symbol), last_name(wanted));
    let hint = match defined.iter().flatten().min_by_key(distance) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => "claim the whole file".to_owned(),
    };
    Err(cannot_claim(text, why).hint(hint))
}

/// Returns the symbol whose full name is `wanted`, or else all whose names end with it. A dot may stand for `::`.
fn matching_symbols(defined: &[String], wanted: &str) -> Vec<String> {
    let spellings = [wanted.to_owned(), wanted.replace('.', SYMBOL_SEPARATOR)];
    if let Some(exact) = defined.iter().find(|symbol| spellings.contains(symbol)) {
        return vec![exact.clone()];
    }
    let suffixes = spellings.map(|spelling| format!("{SYMBOL_SEPARATOR}{spelling}"));
    let has_suffix = |symbol: &&String| suffixes.iter().any(|suffix| symbol.ends_with(suffix));
    let mut found: Vec<String> = defined.iter().filter(has_suffix).cloned().collect();
    found.sort();
    found.dedup();
    found
}
