//! What a tool call does to files, as far as its hook event says. Other tools' inputs may have any shape.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

/// Past either, what the tool does to the file is not worked out, and so counts as a change to all of it.
const MAX_EDITS: usize = 100;
pub(super) const MAX_GROWTH: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Before,
    After,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tool {
    tool_name: Value,
    tool_input: Value,
    tool_response: Value,
}

impl Tool {
    pub fn is_named(&self, name: &str) -> bool {
        self.tool_name == name
    }

    /// Those that it writes. A shell command's are known only afterwards, and not always.
    pub fn files(&self) -> Vec<PathBuf> {
        let named = match self.tool_name.as_str() {
            Some("Edit" | "MultiEdit" | "Write") => {
                std::slice::from_ref(&self.tool_input["file_path"])
            }
            Some("NotebookEdit") => std::slice::from_ref(&self.tool_input["notebook_path"]),
            Some("Bash") => self.tool_response["bashEditDiff"]["changedFiles"]
                .as_array()
                .map_or(&[][..], Vec::as_slice),
            _ => &[],
        };
        named.iter().filter_map(Value::as_str).map(PathBuf::from).collect()
    }

    fn edits(&self) -> Option<&[Value]> {
        let listed = self.tool_input["edits"].as_array();
        let edits = listed.map_or(std::slice::from_ref(&self.tool_input), Vec::as_slice);
        (edits.len() <= MAX_EDITS).then_some(edits)
    }

    /// A file before the tool and after it, both as text.
    pub fn texts(&self, now: &[u8]) -> Option<[Vec<u8>; 2]> {
        let before: Vec<u8> = String::from_utf8_lossy(now).into_owned().into();
        let after = match self.tool_input["content"].as_str() {
            Some(content) => content.into(),
            None => self.edits()?.iter().try_fold(before.clone(), |text, edit| {
                replaced(&text, edit, ["old_string", "new_string"], before.len() + MAX_GROWTH)
            })?,
        };
        Some([before, after])
    }

    pub fn text_before(&self, after: &[u8]) -> Option<Vec<u8>> {
        match self.tool_response["originalFile"].as_str() {
            Some(original) => Some(original.into()),
            None => self.edits()?.iter().try_rfold(after.to_vec(), |text, edit| {
                replaced(&text, edit, ["new_string", "old_string"], after.len() + MAX_GROWTH)
            }),
        }
    }
}

/// Claude Code edits a file as if its lines ended in `\n`, and takes straight quotes for curly ones.
fn replaced(text: &[u8], edit: &Value, names: [&str; 2], most: usize) -> Option<Vec<u8>> {
    let [from, to] = names.map(|name| edit[name].as_str().map(|it| it.replace("\r\n", "\n")));
    let from = from.filter(|it| !it.is_empty() || text.is_empty())?;
    let to = to?;
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
    let count = if edit["replace_all"] == true { usize::MAX } else { 1 };
    let straight = |text: &str| text.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    let as_written = || {
        let plain = straight(&text);
        let start = plain[..plain.find(&straight(&from))?].chars().count();
        Some(text.chars().skip(start).take(from.chars().count()).collect::<String>())
    };
    let from = if text.contains(&from) { from.clone() } else { as_written()? };
    let places = text.matches(&from).take(count).count();
    let len = (text.len() - places * from.len()).checked_add(places.checked_mul(to.len())?)?;
    (len <= most).then(|| text.replacen(&from, &to, count).into())
}
