//! Holds a lock file of any format as a tree of keyed nodes, and merges three such trees.
//!
//! The result is not final. The file's own tool starts from it (`regeneration`), or `union` proves it consistent.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use super::versions::Version;

/// A package, a list or a field of a lock file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// What the node is known by among its siblings. Siblings with one key are merged as a whole.
    pub key: String,
    /// A field's value, without its quotes.
    pub value: String,
    /// The text that is written before the children.
    pub open: String,
    pub children: Vec<Node>,
    /// The text that is written after the children.
    pub close: String,
}

impl Node {
    /// Makes a node that has no text of its own.
    pub fn group(key: &str, children: Vec<Self>) -> Self {
        Self { key: key.to_owned(), children, ..Self::default() }
    }

    /// Makes a node that is written as these lines.
    pub fn lines(key: &str, text: &str) -> Self {
        Self { key: key.to_owned(), open: text.to_owned(), ..Self::default() }
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.key == key)
    }

    /// Returns the children of a child, which are none if there is no such child.
    pub fn list(&self, key: &str) -> &[Self] {
        self.child(key).map_or(&[], |child| &child.children)
    }

    pub fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Self>> {
        self.children.iter_mut().find(|child| child.key == key).map(|child| &mut child.children)
    }

    /// Returns the value of a child, which is empty if there is no such child.
    pub fn field(&self, key: &str) -> &str {
        self.child(key).map_or("", |child| &child.value)
    }

    /// Replaces the child with this one's key, or adds this one at the end.
    pub fn set(&mut self, new: Self) {
        match self.children.iter_mut().find(|child| child.key == new.key) {
            Some(child) => *child = new,
            None => self.children.push(new),
        }
    }

    /// Whether this node has everything that `base` has, unchanged.
    pub fn only_adds_to(&self, base: &Self) -> bool {
        let own = by_key(&self.children);
        base.children.iter().all(|old| {
            let same_key = own.get(old.key.as_str()).map_or(&[][..], Vec::as_slice);
            same_key.iter().any(|new| new.open == old.open && new.only_adds_to(old))
        })
    }
}

/// The whole file in the base, in the target and in the session.
pub type Versions = [Node; 3];

/// Decides a merge where the two sides have changed one thing in different ways.
pub enum OnConflict<'a> {
    Refuse,
    /// The higher version is taken, or the lower one for these packages, whose higher one the tool has rejected. For anything but a version, ours is taken.
    ChooseVersion {
        lower_for: &'a BTreeSet<String>,
    },
}

/// Merges the two sides' changes to the base. It fails with the key of a node that cannot be decided.
pub fn merge([base, ours, theirs]: [&Node; 3], on_conflict: &OnConflict) -> Result<Node, String> {
    let [in_base, in_ours, in_theirs] = [base, ours, theirs].map(|node| by_key(&node.children));
    let mut children = Vec::new();
    for key in merged_order(&ours.children, &theirs.children) {
        let nodes = [&in_base, &in_ours, &in_theirs]
            .map(|side| side.get(key).map_or(&[][..], Vec::as_slice));
        children.extend(merge_key(key, nodes, on_conflict)?);
    }
    // An empty list is written differently, as in `{}`.
    let Node { key, value, open, close, .. } = if ours.children.is_empty() { theirs } else { ours };
    Ok(Node {
        key: key.clone(),
        value: value.clone(),
        open: open.clone(),
        children,
        close: close.clone(),
    })
}

/// Merges what the three versions have under one key.
fn merge_key(
    key: &str,
    nodes: [&[&Node]; 3],
    on_conflict: &OnConflict,
) -> Result<Vec<Node>, String> {
    let [base, ours, theirs] = nodes;
    let take = |side: &[&Node]| Ok(side.iter().copied().cloned().collect());
    // What one side removed and the other changed is kept. The tool drops it if nothing needs it.
    if ours == theirs || theirs == base {
        return take(ours);
    } else if ours == base || ours.is_empty() {
        return take(theirs);
    } else if theirs.is_empty() {
        return take(ours);
    }

    let [base_version, our_version, their_version] = nodes.map(version_of);
    if our_version == their_version
        && let ([our_node], [their_node]) = (ours, theirs)
        && !(our_node.children.is_empty() && their_node.children.is_empty())
    {
        let empty = Node::default();
        let base_node = base.first().copied().unwrap_or(&empty);
        let merged = merge([base_node, our_node, their_node], on_conflict)?;
        return Ok(if merged.children.is_empty() { Vec::new() } else { vec![merged] });
    }

    let OnConflict::ChooseVersion { lower_for } = on_conflict else { return Err(key.to_owned()) };
    if their_version == base_version {
        return take(ours);
    } else if our_version == base_version {
        return take(theirs);
    }
    // Nothing in a lock file says which of two commits is the later one.
    if is_a_commit(ours) || is_a_commit(theirs) {
        return Err(key.to_owned());
    }
    let name = key.split(' ').next().unwrap_or(key);
    let wanted = if lower_for.contains(name) { Ordering::Less } else { Ordering::Greater };
    match (Version::parse(their_version), Version::parse(our_version)) {
        (Some(their_version), Some(our_version)) if their_version.cmp(&our_version) == wanted => {
            take(theirs)
        }
        _ => take(ours),
    }
}

/// Returns the highest version of some packages, or the value of a field.
fn version_of<'a>(nodes: &[&'a Node]) -> &'a str {
    // A field has no children. Nor has an empty package, which is written with a closing text or as `{}`.
    let versions = nodes.iter().map(|node| match node.children[..] {
        [] if node.close.is_empty() && node.value != "{}" => &node.value,
        _ => node.field("version"),
    });
    versions.max_by_key(|version| Version::parse(version)).unwrap_or_default()
}

/// Whether a field names a git commit, or a package has such a name as its version.
fn is_a_commit(nodes: &[&Node]) -> bool {
    let value = version_of(nodes);
    let has_an_id = value.split(|next: char| !next.is_ascii_hexdigit()).any(|run| run.len() == 40);
    // Poetry keeps the commit in a field of its own, without the repository's address.
    has_an_id
        && (value.contains("git") || nodes.iter().any(|node| node.key == "resolved_reference"))
}

fn by_key(nodes: &[Node]) -> HashMap<&str, Vec<&Node>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for node in nodes {
        groups.entry(node.key.as_str()).or_default().push(node);
    }
    groups
}

/// Returns each key once, in an order that agrees with both sides'. Keys that they add at one place are sorted.
fn merged_order<'a>(ours: &'a [Node], theirs: &'a [Node]) -> Vec<&'a str> {
    let [in_ours, in_theirs] = [ours, theirs].map(by_key);
    let mut their_keys = theirs.iter().map(|node| node.key.as_str()).peekable();
    let mut order = Vec::new();
    let mut seen = BTreeSet::new();
    for key in ours.iter().map(|node| node.key.as_str()) {
        let is_shared = in_theirs.contains_key(key);
        // Keys that only theirs has go before a shared key, and before a key of ours that sorts after them.
        while let Some(earlier) = their_keys.next_if(|next| {
            seen.contains(next) || (!in_ours.contains_key(next) && (is_shared || *next < key))
        }) {
            if seen.insert(earlier) {
                order.push(earlier);
            }
        }
        if seen.insert(key) {
            order.push(key);
        }
    }
    order.extend(their_keys.filter(|key| seen.insert(key)));
    order
}

/// Puts back the entries of a list that one side has removed, since what the other side added may need them. The tool
/// drops those that nothing needs.
pub fn restore_removed(merged: &mut Node, list: &str, [_, ours, theirs]: &Versions) {
    let Some(entries) = merged.list_mut(list) else { return };
    for side in [ours, theirs] {
        let present: BTreeSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        let removed = side.list(list).iter().filter(|entry| !present.contains(&entry.key));
        entries.extend(removed.cloned());
    }
}
