//! Reads the author, the message and the trailers of commits.
//!
//! Git's rules for trailers have many cases and settings. A commit whose form leaves no doubt is read in this process,
//! and git is asked about the others.

use gix_object::CommitRef;
use pcc_core::Oid;
use pcc_core::error::Result;

use crate::command::{lines, unexpected_output};
use crate::odb::{lock, to_gix_id};
use crate::repo::{CommitText, Repo};

/// The beginnings of the configuration keys that change what git takes for a trailer.
const TRAILER_SETTINGS: [&str; 2] = ["trailer.", "core.comment"];

/// A well-formed author or committer line, without its first word.
pub(super) struct Signature<'a> {
    /// This has the form `Name <address>`.
    pub name_and_address: &'a str,
    pub seconds: &'a str,
    pub time_zone: &'a str,
}

impl<'a> Signature<'a> {
    /// Reads `Name <address> 1700000000 +0100`. Returns `None` for anything that git might read or write otherwise.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (rest, time_zone) = str::from_utf8(line).ok()?.rsplit_once(' ')?;
        let (name_and_address, seconds) = rest.rsplit_once(' ')?;
        let (name, address) = name_and_address.strip_suffix('>')?.split_once(" <")?;

        let is_number =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_plain = |text: &str| text == text.trim() && !text.contains(['<', '>', '\n', '\0']);
        let offset = time_zone.strip_prefix(['+', '-'])?;
        let has_a_name = !name.is_empty() && is_plain(name) && is_plain(address);
        if has_a_name && is_number(seconds) && is_number(offset) && offset.len() == 4 {
            Some(Self { name_and_address, seconds, time_zone })
        } else {
            None
        }
    }
}

impl Repo {
    /// Returns the text of each commit, in order.
    pub(super) fn commit_texts(&self, commits: &[&Oid]) -> Result<Vec<CommitText>> {
        let has_default_rules =
            !TRAILER_SETTINGS.iter().any(|prefix| self.config.has_key_with_prefix(prefix));
        let mut texts = Vec::new();
        let mut in_doubt = Vec::new();
        for commit in commits {
            let mut text = lock(&self.objects_cache.commit_texts).get(*commit).cloned();
            if text.is_none() && has_default_rules {
                let id = to_gix_id(commit);
                text = parse_plain_commit(&self.read_object(id)?.data, id.kind());
            }
            if text.is_none() {
                in_doubt.push(*commit);
            }
            texts.push(text);
        }

        let mut from_git = self.commit_texts_from_git(&in_doubt)?.into_iter();
        let texts: Option<Vec<CommitText>> =
            texts.into_iter().map(|text| text.or_else(|| from_git.next())).collect();
        texts.ok_or_else(|| unexpected_output("git rev-list left out a commit"))
    }

    /// Has git format some distinct commits, and remembers its answers.
    pub(crate) fn commit_texts_from_git(&self, commits: &[&Oid]) -> Result<Vec<CommitText>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let output = self
            .git(&["rev-list", "--no-commit-header", "--encoding=UTF-8", "--no-walk=unsorted"])
            .arg("--format=%H%x00%an <%ae>%x00%at%x00%B%x00%(trailers)%x00%(trailers:only,unfold)%x00")
            .arg("--stdin")
            .input(lines(commits))
            .text()?;
        let fields: Vec<&str> = output.split('\0').map(str::trim).collect();

        let mut texts = Vec::new();
        for [id, author, author_time, message, trailer_block, trailers] in fields.as_chunks().0 {
            let text = CommitText {
                author: (*author).to_owned(),
                author_time: (*author_time).to_owned(),
                message: (*message).to_owned(),
                trailer_block: (*trailer_block).to_owned(),
                trailers: trailers.lines().map(str::to_owned).collect(),
            };
            lock(&self.objects_cache.commit_texts).insert(Oid::parse(id)?, text.clone());
            texts.push(text);
        }
        Ok(texts)
    }
}

/// Reads a commit that is in UTF-8, and whose last paragraph is either only simple trailers or has none.
pub(crate) fn parse_plain_commit(data: &[u8], hash: gix_hash::Kind) -> Option<CommitText> {
    let commit = CommitRef::from_bytes(data, hash).ok()?;
    let author = Signature::parse(commit.author)?;
    let message = str::from_utf8(commit.message).ok()?.trim_end_matches('\n');
    if commit.encoding.is_some() || message != message.trim() || !has_plain_paragraphs(message) {
        return None;
    }

    // The first paragraph is the subject, and never has trailers.
    let last_paragraph = message.rsplit_once("\n\n").map_or("", |(_, last)| last);
    let trailer_block = if last_paragraph.lines().all(is_simple_trailer) {
        last_paragraph
    } else if last_paragraph.lines().any(may_be_a_trailer) {
        return None;
    } else {
        ""
    };
    Some(CommitText {
        author: author.name_and_address.to_owned(),
        author_time: author.seconds.to_owned(),
        message: message.to_owned(),
        trailer_block: trailer_block.to_owned(),
        trailers: trailer_block.lines().map(str::to_owned).collect(),
    })
}

/// Whether only empty lines divide a message, and it has nothing that git passes over on its way to the trailers.
fn has_plain_paragraphs(message: &str) -> bool {
    let is_special = |line: &str| {
        let is_only_white_space = !line.is_empty() && line.trim().is_empty();
        is_only_white_space
            || ["#", "---", "Conflicts:"].iter().any(|start| line.starts_with(start))
    };
    !message.contains(['\r', '\0']) && !message.lines().any(is_special)
}

fn is_trailer_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
}

/// Whether a line is `Key: value`, exactly as git would print it.
fn is_simple_trailer(line: &str) -> bool {
    let Some((key, value)) = line.split_once(": ") else { return false };
    is_trailer_key(key) && !value.is_empty() && value == value.trim()
}

fn may_be_a_trailer(line: &str) -> bool {
    line.starts_with("(cherry picked from")
        || line.split_once(':').is_some_and(|(key, _)| is_trailer_key(key.trim()))
}
