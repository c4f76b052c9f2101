//! Works out what a tool call does to files, as far as its hook event says. The inputs of unknown tools may have any
//! shape.

use std::path::PathBuf;

use pcc_core::terminal::excerpt;
use serde::Deserialize;
use serde_json::Value;

use crate::question;

/// The fields of a tool's input that say best what a call does, the most telling first.
const MAIN_FIELDS: [&str; 8] =
    ["command", "file_path", "notebook_path", "pattern", "url", "query", "description", "skill"];

/// The most edits of one call that are applied. With more, the result is not worked out, and the call counts as a
/// change to the whole file.
const MAX_EDITS: usize = 100;
/// The most bytes by which a call may grow a file before it counts as a change to the whole file.
pub(super) const MAX_GROWTH: usize = 8 << 20;

/// Whether a hook runs before or after a tool call.
#[derive(Clone, Copy, PartialEq)]
pub enum ToolStage {
    Before,
    After,
}

/// The fields of a hook event that describe a tool call.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    tool_name: Value,
    tool_input: Value,
    tool_response: Value,
}

impl ToolCall {
    pub fn is_named(&self, name: &str) -> bool {
        self.tool_name == name
    }

    /// Returns the question that the call asks the user, if it asks one.
    pub fn question(&self) -> Option<String> {
        question::in_tool_call(self.tool_name.as_str()?, &self.tool_input)
    }

    /// Returns the question whether the call may be made.
    pub fn request_for_permission(&self) -> Option<String> {
        let name = excerpt(self.tool_name.as_str()?, 60);
        Some(match main_argument(&self.tool_input) {
            "" => format!("May it use {name}?"),
            argument => format!("May it use {name} for `{}`?", excerpt(argument, 200)),
        })
    }

    /// Returns the files that the call writes. A shell command's are known only afterwards, and not always.
    pub fn written_files(&self) -> Vec<PathBuf> {
        let named = match self.tool_name.as_str() {
            Some("Edit" | "MultiEdit" | "Write") => {
                std::slice::from_ref(&self.tool_input["file_path"])
            }
            Some("NotebookEdit") => std::slice::from_ref(&self.tool_input["notebook_path"]),
            // Claude Code reports here the files that it saw a shell command change.
            Some("Bash") => self.tool_response["bashEditDiff"]["changedFiles"]
                .as_array()
                .map_or(&[][..], Vec::as_slice),
            _ => &[],
        };
        named.iter().filter_map(Value::as_str).map(PathBuf::from).collect()
    }

    /// Returns the call's edits: a list for `MultiEdit`, or else the input itself.
    fn edits(&self) -> Option<&[Value]> {
        let listed = self.tool_input["edits"].as_array();
        let edits = listed.map_or(std::slice::from_ref(&self.tool_input), Vec::as_slice);
        if edits.len() <= MAX_EDITS { Some(edits) } else { None }
    }

    /// Predicts what a call that has not run yet will do to a file. Returns the file before and after it, both as valid
    /// UTF-8.
    pub fn texts_before_and_after(&self, current: &[u8]) -> Option<[Vec<u8>; 2]> {
        let before: Vec<u8> = String::from_utf8_lossy(current).into_owned().into();
        if let Some(content) = self.tool_input["content"].as_str() {
            return Some([before, content.into()]);
        }

        let mut after = before.clone();
        for edit in self.edits()? {
            after = apply_edit(&after, edit, Direction::Forward, before.len() + MAX_GROWTH)?;
        }
        Some([before, after])
    }

    /// Returns what a file held before a call that has run, from the event or by undoing the call's edits.
    pub fn text_before(&self, after: &[u8]) -> Option<Vec<u8>> {
        if let Some(original) = self.tool_response["originalFile"].as_str() {
            return Some(original.into());
        }

        let mut before = after.to_vec();
        for edit in self.edits()?.iter().rev() {
            before = apply_edit(&before, edit, Direction::Reverse, after.len() + MAX_GROWTH)?;
        }
        Some(before)
    }
}

/// Returns the argument that says best what a call does, such as a command or a path. It is empty if there is none.
pub(crate) fn main_argument(input: &Value) -> &str {
    MAIN_FIELDS.iter().find_map(|field| input[field].as_str()).unwrap_or_default()
}

/// Whether an edit is applied, or undone.
enum Direction {
    Forward,
    Reverse,
}

/// Applies one edit as Claude Code would: as if the file's lines ended in `\n`, and with straight quotes matching curly
/// ones. Returns `None` if the edit does not fit the text, or if the result would exceed `max_len` bytes.
fn apply_edit(text: &[u8], edit: &Value, direction: Direction, max_len: usize) -> Option<Vec<u8>> {
    let old = edit["old_string"].as_str()?.replace("\r\n", "\n");
    let new = edit["new_string"].as_str()?.replace("\r\n", "\n");
    let (from, to) = match direction {
        Direction::Forward => (old, new),
        Direction::Reverse => (new, old),
    };
    if from.is_empty() && !text.is_empty() {
        return None;
    }

    let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
    let from = if text.contains(&from) { from } else { find_ignoring_quote_style(&text, &from)? };
    let max_count = if edit["replace_all"] == true { usize::MAX } else { 1 };

    let count = text.matches(&from).take(max_count).count();
    let new_len = (text.len() - count * from.len()).checked_add(count.checked_mul(to.len())?)?;
    if new_len > max_len {
        return None;
    }
    Some(text.replacen(&from, &to, max_count).into())
}

/// Returns the first part of `text` that differs from `wanted` only in having curly quotes or straight ones.
fn find_ignoring_quote_style(text: &str, wanted: &str) -> Option<String> {
    let straighten = |text: &str| text.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    let straight_text = straighten(text);
    let byte_offset = straight_text.find(&straighten(wanted))?;

    // Straightening changes the number of bytes, but not the number of characters.
    let char_offset = straight_text[..byte_offset].chars().count();
    Some(text.chars().skip(char_offset).take(wanted.chars().count()).collect())
}
