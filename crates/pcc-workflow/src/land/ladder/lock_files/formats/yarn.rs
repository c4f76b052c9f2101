//! `yarn.lock`, in Yarn 1's syntax or in the YAML of later versions. An entry locks one or more descriptors, such as
//! `name@^1.0.0`, and each of those is merged by itself. [`Format`] says what each method is for.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::{Format, Manifests, PLACEHOLDER, Package, not_locked, unreadable_manifest};
use crate::land::ladder::lock_files::outline::{self, Node, Versions};
use crate::land::ladder::lock_files::syntax::{indented, json, print_lines};

const ENTRIES: &str = "entries";
/// Only the later versions of Yarn write this field.
const METADATA: &str = "__metadata";
/// YAML needs another syntax for a key that is longer than this.
const MAX_PLAIN_KEY: usize = 1024;

pub struct Yarn;

impl Format for Yarn {
    fn parse(&self, text: &str) -> Result<Node, String> {
        let mut file = Node::default();
        let mut entries = Vec::new();
        // YAML writes a very long key as `? KEY`, with its colon on the next line.
        let with_plain_keys = text.replace("\n? ", "\n").replace("\n:\n", ":\n");
        for field in indented::parse(&with_plain_keys)? {
            if field.key.starts_with('#') || field.key == METADATA {
                file.children.push(field);
                continue;
            }
            for descriptor in field.open.trim_end().trim_end_matches(':').split(", ") {
                entries.push(Node::group(descriptor.trim_matches('"'), field.children.clone()));
            }
        }
        file.children.push(Node::group(ENTRIES, entries));
        Ok(file)
    }

    fn print(&self, file: &Node) -> String {
        let comments = file.children.iter().filter(|field| field.key.starts_with('#'));
        let mut blocks = vec![comments.map(print_lines).collect::<String>()];
        match file.child(METADATA) {
            Some(metadata) => blocks.push(print_lines(metadata)),
            None if blocks[0].is_empty() => blocks.clear(),
            None => blocks[0].push('\n'),
        }
        for (descriptors, body) in grouped_entries(file) {
            blocks.push(format!("{}:\n{body}", heading(&descriptors, is_yaml(file))));
        }
        blocks.join("\n")
    }

    fn format_version<'a>(&self, file: &'a Node) -> &'a str {
        file.child(METADATA).map_or("1", |metadata| metadata.field("version"))
    }

    fn are_alike(&self, one: &Node, other: &Node) -> bool {
        is_yaml(one) == is_yaml(other)
    }

    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>> {
        let package = |entry: &'a Node| Package {
            name: name_in(&entry.key),
            version: entry.field("version"),
            entry,
        };
        file.list(ENTRIES).iter().map(package).collect()
    }

    fn make_seed(&self, merged: &mut Node, versions: &Versions) {
        outline::restore_removed(merged, ENTRIES, versions);
        // A package that nothing needs makes Yarn rewrite the file, which it could otherwise take for up to date.
        let descriptor = format!("{PLACEHOLDER}@npm:0.0.0");
        let body = if is_yaml(merged) {
            format!("  version: 0.0.0\n  resolution: \"{descriptor}\"\n  linkType: hard\n")
        } else {
            "  version \"0.0.0\"\n".to_owned()
        };
        if let Some(entries) = merged.list_mut(ENTRIES) {
            entries.push(Node::group(&descriptor, vec![Node::lines("", &body)]));
        }
    }

    fn check_union(&self, union: &Node, _: &Versions, manifests: &Manifests) -> Result<(), String> {
        let mut packages = Vec::new();
        for (folder, text) in manifests {
            // The root comes first. Unless it has workspaces, the other manifests are not Yarn's to lock.
            let root: Option<&Node> = packages.first();
            if folder == Path::new("")
                || root.is_some_and(|root| root.child("workspaces").is_some())
            {
                packages.push(json::parse(text).map_err(unreadable_manifest)?);
            }
        }

        let locked: BTreeSet<_> = union.list(ENTRIES).iter().map(|entry| &entry.key).collect();
        for package in union.list(ENTRIES).iter().chain(&packages) {
            let lists = ["dependencies", "optionalDependencies", "devDependencies"];
            for Node { key: name, value: range, .. } in lists.iter().flat_map(|it| package.list(it))
            {
                let is_locked = [format!("{name}@{range}"), format!("{name}@npm:{range}")]
                    .iter()
                    .any(|descriptor| locked.contains(descriptor));
                if !is_locked && !packages.iter().any(|own| own.field("name") == name) {
                    return Err(not_locked(name));
                }
            }
        }
        Ok(())
    }
}

fn is_yaml(file: &Node) -> bool {
    file.child(METADATA).is_some()
}

/// Returns the package's name in a descriptor. The name of a scoped package begins with `@` too.
fn name_in(descriptor: &str) -> &str {
    let end = descriptor.match_indices('@').find(|(index, _)| *index > 0);
    &descriptor[..end.map_or(descriptor.len(), |(index, _)| index)]
}

/// Puts the descriptors that are locked to one package together again. Returns them with the text of its fields.
fn grouped_entries(file: &Node) -> Vec<(BTreeSet<&str>, String)> {
    let mut groups: Vec<(BTreeSet<&str>, String)> = Vec::new();
    let mut places = HashMap::new();
    for entry in file.list(ENTRIES) {
        let body = print_lines(entry);
        // An alias has a name of its own, and shares the entry of the package that it resolves to.
        let is_resolved = entry.child("resolved").or(entry.child("resolution")).is_some();
        let name = if is_resolved { "" } else { name_in(&entry.key) };
        let place = *places.entry((name, body.clone())).or_insert(groups.len());
        if place == groups.len() {
            groups.push((BTreeSet::new(), body));
        }
        groups[place].0.insert(&entry.key);
    }
    groups
}

fn heading(descriptors: &BTreeSet<&str>, is_yaml: bool) -> String {
    if is_yaml {
        let key = format!("\"{}\"", Vec::from_iter(descriptors.iter().copied()).join(", "));
        return if key.len() > MAX_PLAIN_KEY { format!("? {key}\n") } else { key };
    }
    let quote_if_needed = |descriptor: &&str| {
        let is_plain = descriptor.starts_with(|first: char| first.is_ascii_alphabetic())
            && !descriptor.starts_with("true")
            && !descriptor.starts_with("false")
            && !descriptor.contains([':', ' ', '\\', ',', '[', ']']);
        if is_plain { descriptor.to_string() } else { format!("\"{descriptor}\"") }
    };
    descriptors.iter().map(quote_if_needed).collect::<Vec<_>>().join(", ")
}
