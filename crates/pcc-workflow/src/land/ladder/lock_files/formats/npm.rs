//! `package-lock.json`, which lists each package under the folder in which it is installed.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use super::{Format, Manifests, PLACEHOLDER, Package, not_locked, unreadable_manifest};
use crate::land::ladder::lock_files::outline::{Node, Versions};
use crate::land::ladder::lock_files::syntax::json;

const PACKAGES: &str = "packages";
const MODULES: &str = "node_modules/";
/// The lists of the dependencies that a package can have a copy of for itself.
const OWN_LISTS: [&str; 3] = ["dependencies", "optionalDependencies", "devDependencies"];
const PEER_LIST: &str = "peerDependencies";

/// The packages of a file, by their folders. The project's own folder is the empty one.
type Folders<'a> = BTreeMap<String, &'a Node>;

pub struct Npm;

impl Format for Npm {
    fn parse(&self, text: &str) -> Result<Node, String> {
        json::parse(text)
    }

    fn print(&self, file: &Node) -> String {
        json::print(file)
    }

    fn format_version<'a>(&self, file: &'a Node) -> &'a str {
        file.field("lockfileVersion")
    }

    fn are_alike(&self, one: &Node, other: &Node) -> bool {
        one.child(PACKAGES).is_some() == other.child(PACKAGES).is_some()
    }

    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>> {
        let package =
            |name, entry: &'a Node| Package { name, version: entry.field("version"), entry };
        if let Some(entries) = file.child(PACKAGES) {
            let installed = entries.children.iter();
            return installed
                .filter_map(|entry| Some(package(entry.key.rsplit_once(MODULES)?.1, entry)))
                .collect();
        }
        // Format 1 nests the packages as their folders are nested.
        let nested = file.list("dependencies").iter();
        nested
            .flat_map(|entry| [package(&entry.key, entry)].into_iter().chain(self.packages(entry)))
            .collect()
    }

    fn make_seed(&self, merged: &mut Node, [_, ours, theirs]: &Versions) {
        if merged.child(PACKAGES).is_none() {
            return;
        }
        let mut seed = folders(merged);
        place_displaced(&mut seed, &[ours, theirs].map(folders));
        // npm works out again which packages are unused, or only for development, if the root's entry is out of date.
        let dependencies = json::object("dependencies", vec![json::scalar(PLACEHOLDER, "0.0.0")]);
        let root = json::object("", vec![dependencies]);
        seed.insert(String::new(), &root);

        let entries = seed.into_iter().map(|(key, entry)| Node { key, ..entry.clone() }).collect();
        merged.set(json::object(PACKAGES, entries));
    }

    /// npm names a project whose manifest has no name after its folder, which is another one in a sandbox.
    fn restore_form(&self, text: String, like: &Node, manifests: &Manifests) -> String {
        let manifest = manifests.get(Path::new("")).and_then(|text| json::parse(text).ok());
        if manifest.is_some_and(|manifest| manifest.child("name").is_none())
            && let Some(name) = like.child("name")
            && let Ok(mut file) = json::parse(&text)
        {
            file.set(name.clone());
            return json::print(&file);
        }
        text
    }

    fn check_union(
        &self,
        union: &Node,
        versions: &Versions,
        manifests: &Manifests,
    ) -> Result<(), String> {
        if union.child(PACKAGES).is_none() {
            return Err("it does not record what the manifest requires".to_owned());
        }
        let all = folders(union);
        for side in versions[1..].iter().map(folders) {
            for (folder, entry) in &side {
                for Node { key: name, .. } in requirements(entry) {
                    // An optional peer that its own side lacks may not fit the version that the other side added.
                    let found = resolve(&all, folder, name).map(|(place, _)| place);
                    if found != resolve(&side, folder, name).map(|(place, _)| place)
                        || (found.is_none() && !is_optional(entry, name))
                    {
                        return Err(not_locked(name));
                    }
                }
            }
        }

        for (folder, entry) in all.iter().filter(|(folder, _)| !folder.contains(MODULES)) {
            let Some(text) = manifests.get(Path::new(folder)) else { continue };
            let manifest = json::parse(text).map_err(unreadable_manifest)?;
            for (one, other) in [(&manifest, *entry), (*entry, &manifest)] {
                if let Some(lacking) =
                    requirements(one).find(|it| !requirements(other).any(|own| own == *it))
                {
                    return Err(not_locked(&lacking.key));
                }
            }
        }
        Ok(())
    }
}

fn folders(file: &Node) -> Folders<'_> {
    file.list(PACKAGES).iter().map(|entry| (entry.key.clone(), entry)).collect()
}

fn own_requirements(entry: &Node) -> impl Iterator<Item = &Node> {
    OWN_LISTS.iter().flat_map(|list| entry.list(list))
}

fn requirements(entry: &Node) -> impl Iterator<Item = &Node> {
    own_requirements(entry).chain(entry.list(PEER_LIST))
}

fn is_optional(entry: &Node, name: &str) -> bool {
    let lists = ["optionalDependencies", "peerDependenciesMeta"];
    lists.iter().flat_map(|list| entry.list(list)).any(|item| item.key == name)
}

fn modules_of(folder: &str, name: &str) -> String {
    if folder.is_empty() { format!("{MODULES}{name}") } else { format!("{folder}/{MODULES}{name}") }
}

/// Finds a package as Node does, from a folder upwards.
fn resolve<'a>(all: &Folders<'a>, folder: &str, name: &str) -> Option<(String, &'a Node)> {
    Path::new(folder).ancestors().find_map(|above| {
        let place = modules_of(above.to_str()?, name);
        all.get(&place).map(|entry| (place, *entry))
    })
}

/// Gives each package the version of a dependency that its side had pinned, where the merge has removed that or has put
/// one that does not fit in its folder. npm would otherwise take the newest that fits.
fn place_displaced<'a>(seed: &mut Folders<'a>, sides: &[Folders<'a>; 2]) {
    // Each item is a folder of the seed, with a side and the folder that the same package has there.
    let mut pending = VecDeque::new();
    for folder in seed.keys() {
        pending.extend(sides.iter().map(|side| (folder.clone(), side, folder.clone())));
    }
    // Packages that need different versions of each other could be nested without end.
    let max_entries = 2 * (sides[0].len() + sides[1].len());
    let mut placed = 0;

    while let Some((folder, side, folder_in_side)) = pending.pop_front()
        && placed < max_entries
    {
        let entry = seed[&folder];
        let Some(original) = side.get(&folder_in_side) else { continue };
        let is_shared = |wanted: &&Node| own_requirements(original).any(|own| own == *wanted);
        for Node { key: name, value: range, .. } in own_requirements(entry).filter(is_shared) {
            let Some((pinned_folder, pinned)) = resolve(side, &folder_in_side, name) else {
                continue;
            };
            let fits = |entry: &Node| admits(range, entry.field("version"));
            let place = match resolve(seed, &folder, name) {
                None => modules_of("", name),
                Some((_, found)) if fits(found) == Some(false) && fits(pinned) == Some(true) => {
                    modules_of(&folder, name)
                }
                Some(_) => continue,
            };
            seed.insert(place.clone(), pinned);
            pending.push_back((place, side, pinned_folder));
            placed += 1;
        }
    }
}

/// Whether a version is in one of npm's ranges. Returns `None` for a tag, an address or anything else that is no range.
fn admits(range: &str, version: &str) -> Option<bool> {
    let version = semver::Version::parse(version).ok()?;
    let range = match range.strip_prefix("npm:") {
        Some(alias) => alias.rsplit_once('@')?.1,
        None => range,
    };
    let mut is_admitted = false;
    for alternative in range.split("||") {
        is_admitted |=
            in_cargos_syntax(alternative).parse::<semver::VersionReq>().ok()?.matches(&version);
    }
    Some(is_admitted)
}

/// Cargo separates conditions with commas, has no `A - B`, and takes a bare version to mean `^`.
fn in_cargos_syntax(range: &str) -> String {
    if let Some((lowest, highest)) = range.split_once(" - ") {
        return format!(">={lowest}, <={highest}");
    }
    let mut conditions = Vec::new();
    let mut operator = "";
    for word in range.split_whitespace() {
        if word.chars().all(|next| "<>=^~".contains(next)) {
            operator = word;
            continue;
        }
        let is_bare = operator.is_empty() && word.starts_with(|first: char| first.is_ascii_digit());
        conditions.push(format!("{}{word}", if is_bare { "=" } else { operator }));
        operator = "";
    }
    conditions.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_do_to_npm() {
        for (range, wanted) in [
            ("^1.0.0", Some(true)),
            ("1.0.0", Some(false)),
            ("1.x", Some(true)),
            ("~1.1", Some(false)),
            (">= 1.0.0 < 1.2.0", Some(false)),
            ("^0.9 || ^1.2", Some(true)),
            ("1.0.0 - 1.2.3", Some(true)),
            ("npm:@team/other@^2", Some(false)),
            ("*", Some(true)),
            ("latest", None),
        ] {
            assert_eq!(admits(range, "1.2.3"), wanted, "{range}");
        }
    }
}
