//! Lists the commands of a shell script.

use std::path::Path;
use std::time::Instant;

use super::{Language, Tree};
use crate::MAX_TIME;
use crate::model::is_too_large;

/// Returns the text of each simple command, also of those inside other commands. Returns `None` for a script that
/// cannot be parsed.
pub fn commands(script: &[u8]) -> Option<Vec<&[u8]>> {
    if is_too_large(script) {
        return None;
    }
    let tree =
        Tree::parse(Language::of(Path::new("script.sh"))?, script, Instant::now() + MAX_TIME)?;
    if tree.error_count() > 0 {
        return None;
    }
    let mut commands = Vec::new();
    tree.root().visit(|node| {
        if node.kind() == "command" {
            commands.push(&script[node.range()]);
        }
        true
    });
    Some(commands)
}
