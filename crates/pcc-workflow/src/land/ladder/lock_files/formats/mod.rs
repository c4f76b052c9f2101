//! Says what each tool's lock file means: its packages, the seed that its tool starts from, and when a union is sound.

mod cargo;
mod go;
mod npm;
mod pnpm;
mod poetry;
mod uv;
mod yarn;

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::outline::{Node, Versions};
use super::syntax::print_lines;
use super::syntax::toml::PACKAGES;
use super::versions::Pins;

/// The name of something in a seed that no manifest asks for. It keeps the tool from taking the seed for up to date,
/// and a result that still has it was never rewritten.
pub const PLACEHOLDER: &str = "git-pcc-placeholder";

/// The text of each merged manifest, by the path of its folder from the lock file's.
pub type Manifests = BTreeMap<PathBuf, String>;

/// An entry of a lock file.
pub struct Package<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub entry: &'a Node,
}

pub trait Format: Sync {
    fn parse(&self, text: &str) -> Result<Node, String>;

    fn print(&self, file: &Node) -> String {
        print_lines(file)
    }

    /// Returns the version of the format, which is empty if the file names none.
    fn format_version<'a>(&self, file: &'a Node) -> &'a str;

    /// Whether two files are laid out alike, so that their entries can stand in one file.
    fn are_alike(&self, _one: &Node, _other: &Node) -> bool {
        true
    }

    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>>;

    fn pins(&self, file: &Node) -> Pins {
        let mut pins = Pins::new();
        for Package { name, version, .. } in self.packages(file) {
            pins.entry(name.to_owned()).or_default().insert(version.to_owned());
        }
        pins
    }

    /// Makes the merge of the three versions into a seed: a file that has the pins of both sides, that the tool can
    /// read, and that it will not leave as it is.
    fn make_seed(&self, merged: &mut Node, versions: &Versions);

    /// Undoes what the tool has changed in `text` only because of its own version or of the sandbox. `like` is the side
    /// whose format is to be kept.
    fn restore_form(&self, text: String, _like: &Node, _manifests: &Manifests) -> String {
        text
    }

    /// Fails with the reason unless every dependency in a union of additions, and in the manifests, is locked.
    fn check_union(
        &self,
        union: &Node,
        versions: &Versions,
        manifests: &Manifests,
    ) -> Result<(), String>;
}

/// Returns the format of a tool that `grammars/files.toml` names.
pub fn of_tool(name: &str) -> Option<&'static dyn Format> {
    Some(match name {
        "cargo" => &cargo::Cargo,
        "go" => &go::Go,
        "npm" => &npm::Npm,
        "pnpm" => &pnpm::Pnpm,
        "poetry" => &poetry::Poetry,
        "uv" => &uv::Uv,
        "yarn" => &yarn::Yarn,
        _ => return None,
    })
}

/// Returns the packages of a file in TOML.
fn toml_packages(file: &Node) -> Vec<Package<'_>> {
    let entries = file.list(PACKAGES).iter();
    entries
        .map(|entry| Package { name: entry.field("name"), version: entry.field("version"), entry })
        .collect()
}

fn not_locked(name: &str) -> String {
    format!("{name} would not be locked as it is required")
}

fn unreadable_manifest(problem: String) -> String {
    format!("a manifest cannot be read: {problem}")
}
