//! Reads the YAML that pnpm and Yarn write, and Yarn 1's own syntax: one field to a line, nested by indentation.

use std::iter::Peekable;

use super::unquote;
use crate::land::ladder::lock_files::outline::Node;

/// Returns the fields at the top of a file. Blank lines are left out, and a comment is a field whose key is `#`.
pub fn parse(text: &str) -> Result<Vec<Node>, String> {
    if text.lines().any(|line| line.starts_with("<<<<<<<")) {
        return Err("it has conflict markers".to_owned());
    } else if text.lines().any(|line| indentation(line) > pcc_merge::MAX_DEPTH) {
        return Err("it is nested too deeply".to_owned());
    }
    Ok(fields(&mut text.lines().filter(|line| !line.trim().is_empty()).peekable(), 0))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn fields<'a>(lines: &mut Peekable<impl Iterator<Item = &'a str>>, least: usize) -> Vec<Node> {
    let mut nodes = Vec::new();
    while let Some(line) = lines.next_if(|line| indentation(line) >= least) {
        let (key, value) = split_field(line.trim());
        nodes.push(Node {
            key: unquote(key.trim_end_matches(':')),
            value: unquote(value.trim_start_matches(':')),
            open: format!("{line}\n"),
            children: fields(lines, indentation(line) + 1),
            close: String::new(),
        });
    }
    nodes
}

/// Splits a line after its key, which is in quotes or ends at a space.
fn split_field(line: &str) -> (&str, &str) {
    let end = match line.chars().next() {
        Some(quote @ ('"' | '\'')) => line[1..].find(quote).map(|index| index + 2),
        _ => line.find(' '),
    };
    line.split_at(end.unwrap_or(line.len()))
}
