//! `Cargo.lock`, which may have one version of a crate for each series of compatible versions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ::toml::{Table, Value};
use pcc_core::decode;

use super::{
    Format, Manifests, PLACEHOLDER, Package, not_locked, toml_packages, unreadable_manifest,
};
use crate::land::ladder::lock_files::outline::{self, Node, Versions};
use crate::land::ladder::lock_files::syntax::toml::{self, PACKAGES};
use crate::land::ladder::lock_files::versions::Version;

const DEPENDENCY_TABLES: [&str; 3] = ["dependencies", "dev-dependencies", "build-dependencies"];

pub struct Cargo;

impl Format for Cargo {
    fn parse(&self, text: &str) -> Result<Node, String> {
        let mut file = toml::parse(text)?;
        for entry in file.list_mut(PACKAGES).into_iter().flatten() {
            let version = Version::parse(entry.field("version"));
            let series = version.as_ref().map_or(&[][..], Version::series);
            // A git source ends in its commit, which an update changes.
            let source = entry.field("source").split('#').next().unwrap_or_default();
            entry.key = format!("{} {series:?} {source}", entry.key);
        }
        Ok(file)
    }

    fn format_version<'a>(&self, file: &'a Node) -> &'a str {
        file.field("version")
    }

    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>> {
        toml_packages(file)
    }

    fn make_seed(&self, merged: &mut Node, versions: &Versions) {
        outline::restore_removed(merged, PACKAGES, versions);
        qualify_dependencies(merged, versions);
        let placeholder = format!("\n[[package]]\nname = \"{PLACEHOLDER}\"\nversion = \"0.0.0\"\n");
        if let Some(entries) = merged.list_mut(PACKAGES) {
            entries.push(Node::lines(PLACEHOLDER, &placeholder));
        }
    }

    /// Cargo moves a file that it changes to its newest format. Format 4 differs from 3 only in that it escapes
    /// characters in the addresses of git sources.
    fn restore_form(&self, text: String, like: &Node, _: &Manifests) -> String {
        let has_escapes = text.lines().any(|line| line.contains("git+") && line.contains('%'));
        if self.format_version(like) == "3" && !has_escapes {
            return text.replacen("\nversion = 4\n", "\nversion = 3\n", 1);
        }
        text
    }

    fn check_union(&self, union: &Node, _: &Versions, manifests: &Manifests) -> Result<(), String> {
        let index = Index::of(union);
        for dependency in union.list(PACKAGES).iter().flat_map(|entry| entry.list("dependencies")) {
            index.resolve(&dependency.key).ok_or_else(|| not_locked(&dependency.key))?;
        }

        let parse = |text: &String| decode::toml::<Table>(text.as_bytes());
        let root = manifests.get(Path::new("")).map(parse).transpose();
        let root = root.map_err(unreadable_manifest)?.unwrap_or_default();
        for (folder, text) in manifests {
            // A manifest further down may be a test's input, or belong to another workspace.
            let Ok(manifest) = parse(text) else { continue };
            let Some(name) = manifest.get("package").and_then(|table| table.get("name")?.as_str())
            else {
                continue;
            };
            match index.named(name).find(|entry| entry.child("source").is_none()) {
                Some(member) => check_member(member, &index, &manifest, &root)?,
                None if folder == Path::new("") => return Err(not_locked(name)),
                None => {}
            }
        }
        Ok(())
    }
}

/// The packages of a file, by their names.
struct Index<'a>(BTreeMap<&'a str, Vec<&'a Node>>);

impl<'a> Index<'a> {
    fn of(file: &'a Node) -> Self {
        let mut entries: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in file.list(PACKAGES) {
            entries.entry(entry.field("name")).or_default().push(entry);
        }
        Self(entries)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &'a Node> {
        self.0.get(name).into_iter().flatten().copied()
    }

    /// Finds the one package that is meant by `name`, `name version` or `name version (source)`.
    fn resolve(&self, dependency: &str) -> Option<&'a Node> {
        let mut words = dependency.split(' ');
        let name = words.next()?;
        let version = words.next();
        let source = words.next().map(|source| source.trim_matches(['(', ')']));
        let mut matching = self.named(name).filter(|entry| {
            version.is_none_or(|version| entry.field("version") == version)
                && source.is_none_or(|source| entry.field("source").starts_with(source))
        });
        let found = matching.next()?;
        if matching.next().is_none() { Some(found) } else { None }
    }
}

/// Adds the version to each dependency. A side leaves it out where it has one version of a crate, and the seed may have
/// several, of which Cargo would take any that fits.
fn qualify_dependencies(seed: &mut Node, [_, ours, theirs]: &Versions) {
    let sides = [ours, theirs].map(Index::of);
    let Some(entries) = seed.list_mut(PACKAGES) else { return };
    let versions: BTreeMap<_, _> = entries
        .iter()
        .map(|entry| (entry.key.clone(), entry.field("version").to_owned()))
        .collect();
    for entry in entries {
        let name = entry.field("name").to_owned();
        let key = entry.key.clone();
        for dependency in entry.list_mut("dependencies").into_iter().flatten() {
            let has_it = |own: &Node| {
                own.key == key && own.list("dependencies").iter().any(|it| it.key == dependency.key)
            };
            let meant = sides.iter().filter(|side| side.named(&name).any(has_it));
            let meant = meant.filter_map(|side| side.resolve(&dependency.key));
            // If the sides differ, one of them has upgraded the crate.
            if let Some(target) = meant.max_by_key(|target| Version::parse(target.field("version")))
                && let Some(version) = versions.get(&target.key)
                && !dependency.key.contains('(')
            {
                *dependency = toml::list_item(&format!(" \"{} {version}\",", target.field("name")));
            }
        }
    }
}

/// Fails unless a workspace's member is locked with exactly the dependencies of its manifest, at versions that fit.
fn check_member(
    member: &Node,
    index: &Index,
    manifest: &Table,
    root: &Table,
) -> Result<(), String> {
    let dependencies = member.list("dependencies").iter();
    let locked: Vec<_> = dependencies.filter_map(|item| index.resolve(&item.key)).collect();
    let targets = manifest.get("target").and_then(Value::as_table).into_iter().flatten();
    let scopes = targets.filter_map(|(_, scope)| scope.as_table()).chain([manifest]);
    let tables = scopes.flat_map(|scope| DEPENDENCY_TABLES.map(|name| scope.get(name)?.as_table()));

    let mut required = BTreeSet::new();
    for (key, mut details) in tables.flatten().flatten() {
        if details.get("workspace").is_some() {
            let inherited = root.get("workspace").and_then(|it| it.get("dependencies")?.get(key));
            details = inherited.ok_or_else(|| not_locked(key))?;
        }
        let name = details.get("package").and_then(Value::as_str).unwrap_or(key);
        let range = details.get("version").unwrap_or(details).as_str();
        let fits = |entry: &&Node| {
            entry.field("name") == name
                && range.is_none_or(|range| admits(range, entry.field("version")))
        };
        if !locked.iter().any(fits) {
            return Err(not_locked(name));
        }
        required.insert(name);
    }
    match locked.iter().find(|entry| !required.contains(entry.field("name"))) {
        Some(entry) => Err(format!("the manifest does not require {}", entry.field("name"))),
        None => Ok(()),
    }
}

fn admits(range: &str, version: &str) -> bool {
    match (semver::VersionReq::parse(range), semver::Version::parse(version)) {
        (Ok(range), Ok(version)) => range.matches(&version),
        _ => false,
    }
}
