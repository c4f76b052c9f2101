//! The user's review comments, and the one prompt in which an agent gets them.

use std::path::Path;

use pcc_core::error::{Error, Result};
use pcc_core::terminal::{excerpt, sanitize_text};
use pcc_core::{decode, is_safe_relative_path};
use pcc_git::Repo;
use pcc_run::EventSink;
use pcc_store::reviews::Change;
use serde::{Deserialize, Serialize};

/// How many characters of a commented line are quoted.
const MAX_CODE_CHARS: usize = 300;

#[derive(Clone, Serialize, Deserialize)]
pub enum Comments {
    /// A text in which a line such as `src/db.rs:12: text` begins a comment on that line of that file. `-12` is a line
    /// of the file as it was before the change.
    Text(String),
    Placed(Vec<Comment>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    /// It is `None` for a comment on the work as a whole.
    pub place: Option<Place>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub path: String,
    /// It is `None` for a comment on the whole file.
    pub line: Option<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub number: u32,
    /// Whether the change removes the line, so that its number is that of the earlier file.
    pub is_removed: bool,
    pub code: String,
}

impl Comments {
    pub(super) fn to_prompt(
        &self,
        repo: &Repo,
        change: &Change,
        events: &EventSink,
    ) -> Result<String> {
        let mut comments = match self {
            Self::Text(text) => parse(text, repo, change, events)?,
            Self::Placed(comments) => comments.clone(),
        };
        comments.retain(|comment| !comment.text.trim().is_empty());
        if comments.is_empty() {
            return Err(Error::usage("there is no comment, so nothing was sent")
                .hint("say what should change"));
        }

        let mut prompt = format!(
            "I have reviewed your work as of commit {}. Address each of these comments, and commit.\n",
            change.tip.short()
        );
        for Comment { place, text } in &comments {
            let heading = place.as_ref().map(Place::heading).unwrap_or_default();
            prompt += &format!("\n{heading}{}\n", text.trim_end().trim_start_matches('\n'));
        }
        Ok(prompt)
    }
}

impl Place {
    fn heading(&self) -> String {
        let Some(Line { number, is_removed, code }) = &self.line else {
            return format!("On {}:\n", self.path);
        };
        let version = if *is_removed { " of the file as it was before your change" } else { "" };
        format!(
            "On {}:{number}{version}, which reads:\n> {}\n",
            self.path,
            excerpt(&sanitize_text(code), MAX_CODE_CHARS)
        )
    }
}

fn parse(text: &str, repo: &Repo, change: &Change, events: &EventSink) -> Result<Vec<Comment>> {
    let mut comments = Vec::new();
    let mut current = Comment { place: None, text: String::new() };
    for line in text.trim_start_matches('\u{feff}').lines() {
        match split_place(line, repo, change)? {
            Some((place, rest)) => {
                comments.push(current);
                current = Comment { place: Some(place), text: format!("{}\n", rest.trim_start()) };
            }
            None => {
                if let Some(path) = mistyped_path(line) {
                    events.warn(format!(
                        "the work has no file {path:?}, so that comment is sent without its code; a line that was removed is FILE:-LINE:"
                    ));
                    comments.push(current);
                    current = Comment { place: None, text: String::new() };
                }
                current.text += &format!("{line}\n");
            }
        }
    }
    comments.push(current);
    Ok(comments)
}

/// Splits `PATH:LINE: text` into its place and its text. Returns `None` unless the line begins with a file of the work.
fn split_place<'a>(
    line: &'a str,
    repo: &Repo,
    change: &Change,
) -> Result<Option<(Place, &'a str)>> {
    for (colon, _) in line.match_indices(':') {
        let path = line[..colon].trim_start_matches("./");
        let after_path = &line[colon + 1..];
        let (number, rest) = after_path.split_once([':', ' ']).unwrap_or((after_path, ""));
        let is_removed = number.starts_with('-');
        let Ok(number) = number.trim_start_matches('-').parse::<u32>() else { continue };
        if !is_safe_relative_path(Path::new(path)) {
            continue;
        }
        let Some(content) = file_of(repo, change, Path::new(path), is_removed) else { continue };

        let content = decode::lossy(&content);
        let code = number.checked_sub(1).and_then(|index| content.lines().nth(index as usize));
        let code = code.ok_or_else(|| {
            Error::usage(format!("{path} has no line {number}, so nothing was sent")).hint(
                "give a line as `git pcc review` numbers it, with a minus for one that was removed",
            )
        })?;
        let line = Line { number, is_removed, code: code.to_owned() };
        return Ok(Some((Place { path: path.to_owned(), line: Some(line) }, rest)));
    }
    Ok(None)
}

/// Returns the path in a line that names no file of the work, but has the form `PATH:LINE: text`.
fn mistyped_path(line: &str) -> Option<&str> {
    let (path, rest) = line.split_once(':')?;
    let (number, _) = rest.split_once(':')?;
    let is_a_path = path.contains(['.', '/']) && !path.contains(' ');
    if is_a_path && number.parse::<i32>().is_ok() { Some(path) } else { None }
}

/// Returns a file after the change, or before it. The earlier version of a renamed file goes by its new path too.
fn file_of(repo: &Repo, change: &Change, path: &Path, is_earlier: bool) -> Option<Vec<u8>> {
    if !is_earlier {
        return repo.file_at(&change.tip, path);
    }
    repo.file_at(&change.base, path).or_else(|| {
        let renames = repo.renames(&change.base, &change.tip).ok()?;
        let (old_path, _) = renames.iter().find(|(_, new_path)| new_path == path)?;
        repo.file_at(&change.base, old_path)
    })
}
