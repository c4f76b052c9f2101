//! The file in which the user writes review comments, as in a reply to a mail: the diff is quoted, and each comment goes
//! below the line that it is about. The file stays until its comments have been sent.

use std::fs;
use std::path::PathBuf;

use pcc_core::decode;
use pcc_core::error::{Context, Error, Result};
use pcc_core::files::remove_file_or_log;
use pcc_core::process::bounded;
use pcc_core::terminal::escape_line;
use pcc_repo::project::Project;
use pcc_repo::views::review::patch::{self, LineKind, PatchLine};
use pcc_repo::views::review::{Review, Reviews};
use pcc_store::reviews;

use super::comments::{Comment, Comments, Line, Place};

const HELP: [&str; 4] = [
    "Write each comment on new lines, below the line that it is about.",
    "What you write above the first file is about the work as a whole.",
    "These quoted lines are not sent. Without a comment, nothing is.",
    "",
];

/// One line that the file begins with, and what a comment below it is about.
pub(super) struct QuotedLine {
    pub text: String,
    pub place: Option<Place>,
}

pub struct Draft {
    pub file: PathBuf,
    quoted: Vec<QuotedLine>,
}

impl Draft {
    /// Writes the file for a review, unless the user has begun one for the same commit.
    pub fn open(project: &Project, review: &Review) -> Result<Self> {
        let reviews = Reviews::load(project)?;
        let session = reviews.session(&review.name)?;
        let tip = review.commit.as_ref().expect("the review of a session has a commit");
        let file = reviews::draft_file(&session.checkout.git_dir, tip);
        let quoted = quote(&review.name, &review.diff);
        if !file.exists() {
            let lines: String = quoted.iter().map(|line| format!("{}\n", line.text)).collect();
            fs::write(&file, format!("\n{lines}")).on_path("write to", &file)?;
        }
        Ok(Self { file, quoted })
    }

    /// Returns what the user has written, or `None` if that is nothing.
    pub fn comments(&self) -> Result<Option<Comments>> {
        let bytes =
            bounded::read_file(&self.file, bounded::MAX_FILE_BYTES).on_path("read", &self.file)?;
        let text = decode::text(&bytes).ok_or_else(|| {
            Error::usage(format!("{} {}", self.file.display(), decode::NOT_TEXT))
                .hint("give the command again, and save the file as UTF-8")
        })?;
        let comments = parse(&text, &self.quoted);
        Ok(if comments.is_empty() { None } else { Some(Comments::Placed(comments)) })
    }

    pub fn delete(self) {
        remove_file_or_log(&self.file);
    }
}

pub(super) fn quote(name: &str, diff: &str) -> Vec<QuotedLine> {
    let general = |text: &str| QuotedLine { text: format!("> {text}"), place: None };
    let mut quoted = vec![general(&format!("This is the work of {}.", escape_line(name)))];
    quoted.extend(HELP.map(general));
    for PatchLine { path, kind, text } in patch::lines(diff) {
        let shown: Vec<_> = text.split('\t').map(escape_line).collect();
        let shown = shown.join("\t");
        let line = |number, is_removed| Some(Line { number, is_removed, code: text.to_owned() });
        let (shown, line) = match kind {
            LineKind::File => (format!("===== {}", escape_line(&path)), None),
            LineKind::Remark => (shown, None),
            LineKind::Hunk => (format!("  ... {shown}"), None),
            LineKind::Context(number) => (format!("{number:>5}  {shown}"), line(number, false)),
            LineKind::Added(number) => (format!("{number:>5} +{shown}"), line(number, false)),
            LineKind::Removed(number) => (format!("{number:>5} -{shown}"), line(number, true)),
        };
        quoted.push(QuotedLine { text: format!("> {shown}"), place: Some(Place { path, line }) });
    }
    quoted
}

/// Any line that is not one of the quoted ones is the user's, even if it begins with `>`. Quoted lines may have been
/// deleted, and an editor may have changed their white space.
pub(super) fn parse(text: &str, quoted: &[QuotedLine]) -> Vec<Comment> {
    let mut comments = Vec::new();
    let mut current = Comment { place: None, text: String::new() };
    let mut rest = quoted;
    for line in text.lines() {
        let is_this_line =
            |other: &QuotedLine| other.text.split_whitespace().eq(line.split_whitespace());
        let position =
            if line.starts_with('>') { rest.iter().position(is_this_line) } else { None };
        match position {
            Some(position) => {
                comments.push(current);
                current = Comment { place: rest[position].place.clone(), text: String::new() };
                rest = &rest[position + 1..];
            }
            None => current.text += &format!("{line}\n"),
        }
    }
    comments.push(current);
    comments.retain(|comment| !comment.text.trim().is_empty());
    comments
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str = "diff --git a/a b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+\t2 \ndiff --git a/b b/b\n@@ -1 +1,2 @@\n one\n+more\n";

    fn places(text: &str) -> Vec<String> {
        let describe = |Comment { place, text }: Comment| match place {
            Some(Place { path, line: Some(line) }) => {
                format!("{path}:{}:{} {}", line.number, line.code.trim(), text.trim())
            }
            Some(Place { path, line: None }) => format!("{path} {}", text.trim()),
            None => text.trim().to_owned(),
        };
        parse(text, &quote("job", DIFF)).into_iter().map(describe).collect()
    }

    #[test]
    fn a_file_without_comments_has_none_whatever_its_editor_does_to_white_space() {
        let lines: Vec<_> = quote("job", DIFF)
            .iter()
            .map(|line| line.text.trim_end().replace('\t', "    "))
            .collect();
        assert_eq!(places(&lines.join("\n")), [""; 0]);
    }

    #[test]
    fn a_comment_belongs_to_the_line_above_it_even_if_others_were_deleted() {
        let text = "In general\n>     2 -two\nKeep this\n> as the issue says\n> ===== b\nRename it\n>     1   one\nWhy?\n";
        assert_eq!(
            places(text),
            ["In general", "a:2:two Keep this\n> as the issue says", "b Rename it", "b:1:one Why?"]
        );
    }
}
