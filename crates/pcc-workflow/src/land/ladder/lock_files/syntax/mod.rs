//! Reads and writes the three syntaxes of lock files. Each keeps the order of a file, and the text of its fields.

pub mod indented;
pub mod json;
pub mod toml;

use super::outline::Node;

/// Writes nodes whose texts are whole lines.
pub fn print_lines(node: &Node) -> String {
    let mut text = node.open.clone();
    text.extend(node.children.iter().map(print_lines));
    text + &node.close
}

fn unquote(text: &str) -> String {
    text.trim().trim_matches(['"', '\'']).to_owned()
}
