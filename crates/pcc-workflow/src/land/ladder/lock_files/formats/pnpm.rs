//! `pnpm-lock.yaml`.

use super::{Format, Manifests, PLACEHOLDER, Package};
use crate::land::ladder::lock_files::outline::{self, Node, Versions};
use crate::land::ladder::lock_files::syntax::indented;
use crate::land::ladder::lock_files::versions::Pins;

pub struct Pnpm;

impl Format for Pnpm {
    fn parse(&self, text: &str) -> Result<Node, String> {
        // An earlier YAML document may lock pnpm itself and its plugins.
        let start = text.rfind("\n---\n").map_or(0, |index| index + "\n---\n".len());
        let mut fields = vec![Node::lines("---", &text[..start])];
        fields.extend(indented::parse(&text[start..])?);
        Ok(Node::group("", fields))
    }

    fn format_version<'a>(&self, file: &'a Node) -> &'a str {
        file.field("lockfileVersion")
    }

    fn are_alike(&self, one: &Node, other: &Node) -> bool {
        let major = |file| self.format_version(file).split('.').next();
        major(one) == major(other)
    }

    /// A key is `name@1.0.0`, and in older formats `/name@1.0.0(peer@2.0.0)` or `/name/1.0.0_peer@2.0.0`.
    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>> {
        let package = |entry: &'a Node| {
            let key = entry.key.trim_start_matches('/');
            let name_start = if key.starts_with('@') { key.find('/')? + 1 } else { 0 };
            let name_end = name_start + key[name_start..].find(['@', '/'])?;
            let version = key[name_end + 1..].split(['(', '_']).next()?;
            Some(Package { name: &key[..name_end], version, entry })
        };
        file.list("packages").iter().filter_map(package).collect()
    }

    fn make_seed(&self, merged: &mut Node, versions: &Versions) {
        for list in ["packages", "snapshots"] {
            outline::restore_removed(merged, list, versions);
        }
        self.unpin_replaced_versions(merged, versions);
        // pnpm resolves every package again, at its locked version, when the overrides have changed.
        merged.set(Node::lines("overrides", &format!("overrides:\n  {PLACEHOLDER}: 0.0.0\n")));
    }

    fn check_union(&self, _: &Node, _: &Versions, _: &Manifests) -> Result<(), String> {
        Err("a new package can change the peers that it records for the others".to_owned())
    }
}

impl Pnpm {
    /// Takes out the references to versions that a side has replaced with others. pnpm would keep such a version for
    /// each package that the other side added, although the new one may fit.
    fn unpin_replaced_versions(&self, seed: &mut Node, versions: &Versions) {
        let [base, ours, theirs] = versions.each_ref().map(|file| self.pins(file));
        let is_replaced = |dependency: &Node| {
            let has_it = |pins: &Pins| Some(pins.get(&dependency.key)?.contains(&dependency.value));
            has_it(&base) == Some(true) && [&ours, &theirs].map(has_it).contains(&Some(false))
        };
        for list in ["packages", "snapshots"] {
            let packages = seed.list_mut(list).into_iter().flatten();
            for dependencies in packages.filter_map(|package| package.list_mut("dependencies")) {
                dependencies.retain(|dependency| !is_replaced(dependency));
            }
        }
    }
}
