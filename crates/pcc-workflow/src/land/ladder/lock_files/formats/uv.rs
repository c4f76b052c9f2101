//! `uv.lock`, which repeats the requirements of each of the project's own packages as its metadata.

use std::collections::BTreeSet;
use std::path::Path;

use ::toml::{Table, Value};
use pcc_core::decode;

use super::{
    Format, Manifests, PLACEHOLDER, Package, not_locked, toml_packages, unreadable_manifest,
};
use crate::land::ladder::lock_files::outline::{self, Node, Versions};
use crate::land::ladder::lock_files::syntax::print_lines;
use crate::land::ladder::lock_files::syntax::toml::{self, PACKAGES};

/// The parts of a package that refer to other packages.
const DEPENDENCY_LISTS: [&str; 3] =
    ["dependencies", "package.optional-dependencies", "package.dev-dependencies"];

/// A package's name, and the conditions on its version.
type Requirement = (String, BTreeSet<String>);

pub struct Uv;

impl Format for Uv {
    /// uv writes a list of one requirement on one line. It is read like a longer one, so that it can be added to.
    fn parse(&self, text: &str) -> Result<Node, String> {
        let mut file = toml::parse(text)?;
        for list in requirement_lists(&mut file) {
            if let Some(item) = list.value.strip_prefix("[{").and_then(|it| it.strip_suffix("}]")) {
                list.children = vec![toml::list_item(&format!("    {{{item}}},"))];
                list.open = list.open.replacen(&list.value, "[", 1);
                list.close = "]\n".to_owned();
                list.value.clear();
            }
        }
        Ok(file)
    }

    fn print(&self, file: &Node) -> String {
        let mut file = file.clone();
        for list in requirement_lists(&mut file) {
            if let [item] = &list.children[..] {
                *list = Node::lines(&list.key, &format!("{}{}]\n", list.open.trim_end(), item.key));
            }
        }
        print_lines(&file)
    }

    fn format_version<'a>(&self, file: &'a Node) -> &'a str {
        file.field("version")
    }

    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>> {
        toml_packages(file)
    }

    /// uv takes only the versions from a seed, and would refuse one in which a dependency is ambiguous.
    fn make_seed(&self, merged: &mut Node, versions: &Versions) {
        outline::restore_removed(merged, PACKAGES, versions);
        let Some(entries) = merged.list_mut(PACKAGES) else { return };
        for entry in entries.iter_mut() {
            entry.children.retain(|part| !DEPENDENCY_LISTS.contains(&part.key.as_str()));
        }
        let placeholder = format!(
            "\n[[package]]\nname = \"{PLACEHOLDER}\"\nversion = \"0\"\nsource = {{ virtual = \"{PLACEHOLDER}\" }}\n"
        );
        entries.push(Node::lines(PLACEHOLDER, &placeholder));
    }

    fn check_union(&self, union: &Node, _: &Versions, manifests: &Manifests) -> Result<(), String> {
        if union.child("resolution-markers").is_some() || union.child("conflicts").is_some() {
            return Err("it has separate solutions for different environments".to_owned());
        }
        let entries = union.list(PACKAGES);
        for entry in entries {
            let lists = DEPENDENCY_LISTS.iter().filter_map(|list| entry.child(list));
            for dependency in lists.flat_map(inline_tables) {
                let name = text_of(&dependency, "name");
                if entries.iter().filter(|entry| entry.key == name).count() != 1 {
                    return Err(not_locked(name));
                }
            }

            let source = inline_table(entry.field("source")).unwrap_or_default();
            let Some(folder) = source.get("editable").or(source.get("virtual")) else { continue };
            let folder = folder.as_str().unwrap_or_default();
            if let Some(manifest) =
                manifests.get(Path::new(if folder == "." { "" } else { folder }))
            {
                let required =
                    required_by(&decode::toml(manifest.as_bytes()).map_err(unreadable_manifest)?);
                if let Some((name, _)) = required.symmetric_difference(&recorded_for(entry)).next()
                {
                    return Err(not_locked(name));
                }
            }
        }
        Ok(())
    }
}

fn is_metadata(part: &Node) -> bool {
    part.key.starts_with("package.metadata")
}

fn requirement_lists(file: &mut Node) -> impl Iterator<Item = &mut Node> {
    let parts = file.list_mut(PACKAGES).into_iter().flatten().flat_map(|entry| &mut entry.children);
    parts.filter(|part| is_metadata(part)).flat_map(|table| &mut table.children)
}

fn inline_table(text: &str) -> Option<Table> {
    text.parse::<Value>().ok()?.as_table().cloned()
}

/// Returns the items of all the lists below a node.
fn inline_tables(node: &Node) -> Vec<Table> {
    let below = node.children.iter().flat_map(inline_tables);
    below.chain(inline_table(&node.key)).collect()
}

fn text_of<'a>(table: &'a Table, key: &str) -> &'a str {
    table.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn requirement(name: &str, conditions: &str) -> Requirement {
    let conditions = conditions.replace([' ', '(', ')'], "");
    (name.to_lowercase().replace(['_', '.'], "-"), conditions.split(',').map(Into::into).collect())
}

fn recorded_for(entry: &Node) -> BTreeSet<Requirement> {
    let items = entry.children.iter().filter(|part| is_metadata(part)).flat_map(inline_tables);
    items.map(|item| requirement(text_of(&item, "name"), text_of(&item, "specifier"))).collect()
}

/// Returns the requirements of a `pyproject.toml`, each of which is written as `name[extras] conditions; marker`.
fn required_by(manifest: &Table) -> BTreeSet<Requirement> {
    let project = manifest.get("project");
    let groups =
        [project.and_then(|it| it.get("optional-dependencies")), manifest.get("dependency-groups")];
    let mut lists: Vec<_> =
        groups.into_iter().filter_map(|group| group?.as_table()).flat_map(Table::values).collect();
    lists.extend(project.and_then(|project| project.get("dependencies")));
    lists.extend(manifest.get("tool").and_then(|tool| tool.get("uv")?.get("dev-dependencies")));

    let mut required = BTreeSet::new();
    for line in lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
        let line = line.split([';', '@']).next().unwrap_or_default().trim();
        let is_in_name = |next: char| next.is_alphanumeric() || "-_.".contains(next);
        let (name, rest) = line.split_at(line.find(|next| !is_in_name(next)).unwrap_or(line.len()));
        required.insert(requirement(name, rest.rsplit(']').next().unwrap_or_default()));
    }
    required
}
