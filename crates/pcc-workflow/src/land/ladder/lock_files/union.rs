//! Combines two lock files without their tool, where the files alone show that the result is consistent.

use std::collections::BTreeMap;

use super::formats::{Format, Manifests, Package};
use super::outline::{self, Node, OnConflict, Versions};

/// Returns the text of a file with the packages of both sides, or the reason why that may not be a sound lock file.
pub fn union(
    format: &dyn Format,
    versions: &Versions,
    manifests: &Manifests,
) -> Result<String, String> {
    let [base, ours, theirs] = versions;
    if !ours.only_adds_to(base) || !theirs.only_adds_to(base) {
        return Err("one side has changed or removed something in it".to_owned());
    }

    let [in_base, in_ours, in_theirs] = versions.each_ref().map(|file| by_name(format, file));
    for (name, ours) in &in_ours {
        let keys =
            |entries: &Vec<&Node>| entries.iter().map(|it| it.key.clone()).collect::<Vec<_>>();
        let before = in_base.get(name).map(keys).unwrap_or_default();
        let added = |entries: &Vec<&Node>| -> Vec<Node> {
            entries.iter().filter(|entry| !before.contains(&entry.key)).copied().cloned().collect()
        };
        let ours = added(ours);
        let theirs = in_theirs.get(name).map(added).unwrap_or_default();
        // Yarn lists one package under a key for each range that asks for it.
        let is_in =
            |entries: &[Node], entry: &Node| entries.iter().any(|it| it.children == entry.children);
        let are_the_same = ours.iter().all(|entry| is_in(&theirs, entry))
            && theirs.iter().all(|entry| is_in(&ours, entry));
        if !ours.is_empty() && !theirs.is_empty() && !are_the_same {
            return Err(format!("the two sides have added {name} in different forms"));
        }
    }

    let union = outline::merge(versions.each_ref(), &OnConflict::Refuse)
        .map_err(|key| format!("the two sides have added {key} in different forms"))?;
    format.check_union(&union, versions, manifests)?;
    Ok(format.print(&union))
}

fn by_name<'a>(format: &dyn Format, file: &'a Node) -> BTreeMap<&'a str, Vec<&'a Node>> {
    let mut entries: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Package { name, entry, .. } in format.packages(file) {
        entries.entry(name).or_default().push(entry);
    }
    entries
}
