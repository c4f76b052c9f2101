//! `go.sum`, which only lists checksums. The versions are in `go.mod`.

use super::{Format, Manifests, Package};
use crate::land::ladder::lock_files::outline::{self, Node, Versions};

const LINES: &str = "lines";

pub struct Go;

impl Format for Go {
    /// A whole line is a key, so that Go is shown both of two different checksums for one module.
    fn parse(&self, text: &str) -> Result<Node, String> {
        let lines = text.lines().map(|line| Node::lines(line, &format!("{line}\n")));
        Ok(Node::group("", vec![Node::group(LINES, lines.collect())]))
    }

    fn format_version<'a>(&self, _file: &'a Node) -> &'a str {
        ""
    }

    fn packages<'a>(&self, _file: &'a Node) -> Vec<Package<'a>> {
        Vec::new()
    }

    fn make_seed(&self, merged: &mut Node, versions: &Versions) {
        outline::restore_removed(merged, LINES, versions);
    }

    /// The structural merge has already combined the files that only need their lines put together.
    fn check_union(&self, _: &Node, _: &Versions, _: &Manifests) -> Result<(), String> {
        Err("only go can tell which checksums are right".to_owned())
    }
}
