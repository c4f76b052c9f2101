//! Counts the definitions, keys and imports of a text, so that one which a merge has doubled or lost is found.

use foldhash::{HashMap, HashSet};

use crate::claims;
use crate::diff::{hash_of, squeezed_hash, words};
use crate::syntax::{Key, Node, Tree};

#[derive(Default)]
struct Count {
    name: Vec<u8>,
    times: usize,
    /// Whether the language allows it to stand twice.
    may_repeat: bool,
}

/// Whether its contents share their names with those of a sibling, as two lists of dependencies do.
fn is_joined(key: &Key, node: Node) -> bool {
    node.language().joined_keys.iter().any(|it| it.as_bytes() == key.name)
}

/// Where a data format joins names with a dot, `[a.b]` is the same as `b` inside `[a]`.
fn path_of(outer: u64, key: &Key, node: Node) -> u64 {
    let language = node.language();
    match &language.name_joint {
        Some(joint) if language.is_data && !key.signature.contains(&0) => {
            let parts = key.name.split(|byte| joint.as_bytes() == [*byte]);
            parts.fold(outer, |path, part| hash_of((path, part)))
        }
        _ => hash_of((outer, key)),
    }
}

/// The definitions and imports of a text, leaving out those inside functions.
#[derive(Default)]
pub struct Symbols<'a> {
    /// By a hash of the path that leads to each.
    counts: HashMap<u64, Count>,
    /// Each with whether it is imported.
    pub names: HashSet<(Vec<u8>, bool)>,
    /// By name, the text of each definition that has its name to itself.
    pub texts: HashMap<Vec<u8>, Option<&'a [u8]>>,
}

impl<'a> Symbols<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        let mut symbols = Self::default();
        let mut pending = vec![(tree.root(), 0, 0)];
        let is_data = tree.language().is_data;
        while let Some((parent, path, distance)) = pending.pop() {
            let holds_definitions = parent.is_unordered();
            let is_a_set = is_data && parent.is_a_set_by_name();
            for (place, node) in parent.children().into_iter().filter(Node::is_named).enumerate() {
                let key = holds_definitions.then(|| node.key()).flatten();
                if node.is_import() && (holds_definitions || distance == 0) {
                    symbols.add_import(node, path);
                } else if node.is_a_group() {
                    pending.push((node, path, 0));
                } else if key.as_ref().is_some_and(|key| is_joined(key, node)) {
                    pending.push((node, hash_of((path, "joined")), 0));
                } else if let Some(key) = key {
                    let path = path_of(path, &key, node);
                    symbols.add(path, &key.name).may_repeat |=
                        node.may_be_reopened() || node.is_named_call();
                    if !is_data && !node.is_named_call() {
                        symbols
                            .texts
                            .entry(key.name.clone())
                            .and_modify(|it| *it = None)
                            .or_insert(Some(node.text()));
                        symbols.names.insert((key.name, false));
                    }
                    pending.push((node, path, 0));
                } else if let Some(name) =
                    is_a_set.then(|| claims::subject_of_an_item(node)).flatten()
                {
                    symbols.add(hash_of((path, &name)), &name);
                } else if !node.is_atomic() && (is_data || distance < 2 || node.is_unordered()) {
                    // Items of a list have no names, and are told apart by their places.
                    let is_the_only_way =
                        parent.is_unordered() || node.is_unordered() && node.field.is_some();
                    pending.push((
                        node,
                        hash_of((
                            path,
                            node.kind(),
                            (!is_the_only_way || holds_definitions).then_some(place),
                        )),
                        distance + 1,
                    ));
                }
            }
        }
        symbols
    }

    fn add(&mut self, path: u64, name: &[u8]) -> &mut Count {
        let new = || Count { name: name.to_vec(), ..Count::default() };
        let count = self.counts.entry(path).or_insert_with(new);
        count.times += 1;
        count
    }

    pub fn has_repeats(&self) -> bool {
        self.counts.values().any(|count| count.times > 1)
    }

    /// A name that stands more often in this text than in either of two others.
    pub fn first_repeated(&self, sides: [&Self; 2]) -> Option<&[u8]> {
        self.first_over(sides, |count, most| count.times > most.max(1))
    }

    /// A name that may stand only once, and that this text has twice although neither of two others does. An import
    /// that stands twice does no harm.
    pub fn first_doubled(&self, sides: [&Self; 2]) -> Option<&[u8]> {
        self.first_over(sides, |count, most| count.times > 1 && most < 2 && !count.may_repeat)
    }

    fn first_over(&self, sides: [&Self; 2], is_over: fn(&Count, usize) -> bool) -> Option<&[u8]> {
        let most = |path: &u64| {
            sides.iter().filter_map(|side| Some(side.counts.get(path)?.times)).max().unwrap_or(0)
        };
        let found = self.counts.iter().filter(|(path, count)| is_over(count, most(path)));
        found.map(|(_, count)| &count.name[..]).min()
    }

    /// An import brings in the last word of each of its comma-separated parts.
    fn add_import(&mut self, import: Node, path: u64) {
        let mut pending = vec![import];
        while let Some(node) = pending.pop() {
            let children = node.children();
            let inner: Vec<Node> = children
                .iter()
                .copied()
                .filter(|it| {
                    it.is_import()
                        || it.is_set()
                        || it.text().contains(&b'{')
                        || it.text().starts_with(b"(")
                })
                .collect();
            let listed = if node.is_set() {
                children
                    .into_iter()
                    .filter(|it| {
                        it.is_named() && !it.is_comment() && it.field != Some("module_name")
                    })
                    .collect()
            } else {
                Vec::new()
            };
            let leaves = if listed.is_empty() && inner.iter().all(|it| !it.is_named()) {
                vec![node]
            } else {
                listed
            };
            if leaves.is_empty() {
                pending.extend(inner.into_iter().filter(Node::is_named));
            }
            for leaf in leaves {
                let text = hash_of((path, squeezed_hash(leaf.text())));
                let count = self.add(text, leaf.text());
                count.may_repeat = true;
                let is_a_repeat = count.times > 1;
                let own = leaf.text().split(|byte| b"'\"".contains(byte)).find(|part| {
                    words(part).count() > 1
                        || !leaf.text().ends_with(b"'") && words(part).count() > 0
                });
                let name = own.and_then(|own| words(own).filter(|word| *word != b"from").last());
                let Some(name) = name else { continue };
                // A language may allow one import twice, but not two things under one name.
                if binds(leaf, name) && !(is_a_repeat && leaf.language().indented) {
                    self.add(hash_of((path, "import", name)), name);
                }
                self.names.insert((name.to_vec(), true));
            }
        }
    }
}

/// Whether an import takes a name for itself, as one of everything, of a major version or for its effects does not.
fn binds(import: Node, name: &[u8]) -> bool {
    let is_a_keyword = import.is_import() && import.text().starts_with(name);
    let is_a_version = name.starts_with(b"v") && name[1..].iter().all(u8::is_ascii_digit);
    let is_for_effect = words(import.text()).any(|word| word == b"_");
    import.language().imports_bind_names
        && !(is_a_keyword || is_a_version || is_for_effect || name == b"self")
        && !import.text().strip_suffix(b";").unwrap_or(import.text()).ends_with(b"*")
}
