//! Reads what a user or an agent names as a claim's target.

use std::path::{Path, PathBuf};

use pcc_core::claim::{Form, SYMBOL_SEPARATOR, Target};
use pcc_core::error::{Error, Result};
use pcc_core::glob::{self, Glob};
use pcc_core::{files, lossy_path};
use pcc_merge::outline::{self, last_name};

use crate::project::Project;
use crate::state::sessions::Session;

const MAX_BYTES: usize = 1000;
/// Comparing two globs takes as many steps as the product of their sizes.
const MAX_GLOB: usize = 8000;

/// What becomes of a symbol that the session's copy of the file does not have.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    Refused,
    Accepted,
}

pub fn parse(project: &Project, session: &Session, text: &str, unknown: Unknown) -> Result<Target> {
    let locate = |path: &Path| project.path_in_worktree(path);
    parse_in(&project.dir, &session.checkout.path, locate, text, unknown)
}

/// `text` is relative to `dir`, and `locate` makes such a path relative to `root`.
pub fn parse_in(
    dir: &Path,
    root: &Path,
    locate: impl Fn(&Path) -> Result<PathBuf>,
    text: &str,
    unknown: Unknown,
) -> Result<Target> {
    let refusal = |why: &str| {
        Error::usage(format!(
            "{:?} cannot be claimed: {why}",
            pcc_core::terminal::excerpt(text, 100)
        ))
    };
    let usual_hint =
        "name a file, a folder, a glob in quotes, or a symbol such as src/db.rs::Store::open";
    if text.is_empty() || text.len() > MAX_BYTES || text.contains('\0') {
        return Err(refusal("it is empty, or is longer than 1,000 bytes").hint(usual_hint));
    }
    let (given, symbol) =
        match text.split_once(SYMBOL_SEPARATOR).filter(|_| !dir.join(text).exists()) {
            Some((path, symbol)) => (path, Some(symbol)),
            None => (text, None),
        };
    // A link to a file stands for that file, since an edit goes through it.
    let real = dir.join(given).canonicalize().ok().and_then(|real| locate(&real).ok());
    let path = real.map_or_else(|| locate(Path::new(given)), Ok)?;
    if path.iter().any(|part| part == ".git") {
        return Err(refusal("it is part of git's own files").hint(usual_hint));
    }
    // What exists is no pattern, whatever its name, and nor are brackets alone, as `app/[id]` shows.
    let existing = path
        .ancestors()
        .find(|it| root.join(it).symlink_metadata().is_ok())
        .unwrap_or(Path::new(""));
    let rest = lossy_path(path.strip_prefix(existing).unwrap_or(&path));
    let target = if rest.contains(['*', '?', '{']) {
        let any_depth = (!given.contains('/') && !rest.starts_with("**")).then_some("**");
        let parts = [
            Some(&*glob::escape(&lossy_path(existing))),
            any_depth,
            Some(&rest),
            given.ends_with('/').then_some("*"),
        ]
        .map(|it| it.map(str::to_owned));
        let pattern =
            parts.into_iter().flatten().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("/");
        if Glob::parse(&pattern).map_err(|why| refusal(why).hint(usual_hint))?.size() > MAX_GLOB {
            return Err(refusal("its braces stand for more than 8,000 characters").hint(usual_hint));
        }
        Target { path: pattern, symbol: None, form: Form::Glob }
    } else if root.join(&path).is_dir() || given.ends_with('/') {
        Target {
            form: Form::Folder,
            ..Target::file(
                &if path.as_os_str().is_empty() { PathBuf::from(".") } else { path.clone() },
                None,
            )
        }
    } else {
        Target::file(&path, None)
    };
    let Some(wanted) = symbol else { return Ok(target) };
    if target.form != Form::File || wanted.is_empty() {
        return Err(refusal("a symbol is a name in one file").hint(usual_hint));
    }
    let source = files::read_up_to(root, &path, pcc_merge::MAX_BYTES as u64);
    let known = source.as_ref().and_then(|source| outline::symbols(&path, source));
    let symbol = match known.as_deref().map(|known| (known, matches(known, wanted))) {
        Some((_, found)) if found.len() == 1 => found[0].clone(),
        Some((_, found)) if found.len() > 1 => {
            return Err(refusal("several symbols have that name")
                .hint(format!("choose one of {}", found.join(", "))));
        }
        _ if unknown == Unknown::Accepted => wanted.to_owned(),
        Some((known, _)) => {
            let near =
                known.iter().min_by_key(|it| strsim::levenshtein(last_name(it), last_name(wanted)));
            return Err(refusal("that file defines no such symbol").hint(
                near.map_or("claim the whole file".to_owned(), |it| format!("did you mean {it}?")),
            ));
        }
        None => {
            let why = match source {
                None => "that file is not there, or is over 8 MiB",
                Some(source) if source.contains(&0) => "that file is UTF-16 or binary",
                Some(_) => {
                    "that file is in no language that git-pcc knows, or is too large to parse"
                }
            };
            return Err(refusal(why).hint("claim the whole file"));
        }
    };
    Ok(Target { symbol: Some(symbol), ..target })
}

/// By the whole path, else by its end. A dot may stand for the separator.
fn matches(known: &[String], wanted: &str) -> Vec<String> {
    let forms = [wanted.to_owned(), wanted.replace('.', SYMBOL_SEPARATOR)];
    let mut found: Vec<_> =
        known.iter().find(|it| forms.contains(it)).cloned().into_iter().collect();
    if found.is_empty() {
        found.extend(
            known
                .iter()
                .filter(|it| {
                    forms.iter().any(|form| it.ends_with(&format!("{SYMBOL_SEPARATOR}{form}")))
                })
                .cloned(),
        );
    }
    found.sort();
    found.dedup();
    found
}
