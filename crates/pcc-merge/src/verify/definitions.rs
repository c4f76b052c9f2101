//! Counts the definitions, keys and imports of a text, so that one which a merge has doubled or lost is found.

use foldhash::{HashMap, HashSet};

use crate::analysis::resources;
use crate::model::PerSide;
use crate::syntax::{Key, Language, Node, Tree};
use crate::text::{hash_of, hash_without_whitespace, scan, words};

/// In code, definitions are searched for this many levels below the previous one.
const MAX_DISTANCE: usize = 2;

#[derive(PartialEq, Eq, Hash)]
pub struct DefinedName {
    pub name: Vec<u8>,
    pub is_import: bool,
}

#[derive(Default)]
struct NameCount {
    name: Vec<u8>,
    times: usize,
    /// Whether the language allows the name to occur twice.
    may_repeat: bool,
}

/// The definitions and imports of a text, leaving out those inside functions.
#[derive(Default)]
pub struct DefinedNames<'a> {
    /// The key is a hash of the path that leads to the name.
    counts: HashMap<u64, NameCount>,
    pub names: HashSet<DefinedName>,
    /// The text of the definition of each name, or `None` if several have that name.
    pub unique_definitions: HashMap<Vec<u8>, Option<&'a [u8]>>,
}

/// A node whose children have yet to be searched.
struct Container<'a> {
    node: Node<'a>,
    /// A hash of the path that leads to the node.
    path: u64,
    /// How far the node lies below the nearest definition.
    distance: usize,
}

impl<'a> DefinedNames<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let mut names = Self::default();
        let mut pending = vec![Container { node: tree.root(), path: 0, distance: 0 }];
        while let Some(container) = pending.pop() {
            names.add_children(container, &mut pending);
        }
        names
    }

    fn add_children(&mut self, container: Container<'a>, pending: &mut Vec<Container<'a>>) {
        let Container { node: parent, path, distance } = container;
        let is_data = parent.language().is_data;
        let holds_definitions = parent.is_unordered();
        let is_named_set = is_data && parent.is_named_set();

        for (index, node) in parent.children().into_iter().filter(Node::is_named).enumerate() {
            if node.is_import() && (holds_definitions || distance == 0) {
                self.add_import(node, path);
            } else if node.is_group() {
                pending.push(Container { node, path, distance: 0 });
            } else if holds_definitions && let Some(key) = node.key() {
                let path = self.add_definition(node, key, path);
                pending.push(Container { node, path, distance: 0 });
            } else if is_named_set && let Some(name) = resources::set_item_name(node) {
                self.count(hash_of((path, &name)), &name);
            } else if !node.is_atomic()
                && (is_data || distance < MAX_DISTANCE || node.is_unordered())
            {
                // The items of a list have no names, and are told apart by their positions.
                let is_only_body =
                    !holds_definitions && node.is_unordered() && node.field.is_some();
                let position = if is_only_body { None } else { Some(index) };
                let path = hash_of((path, node.kind(), position));
                pending.push(Container { node, path, distance: distance + 1 });
            }
        }
    }

    /// Counts a definition, and returns the path under which its contents are counted.
    fn add_definition(&mut self, node: Node<'a>, key: Key, outer_path: u64) -> u64 {
        let language = node.language();
        // The contents of some keys share their names with those of a sibling, as two lists of dependencies do.
        if language.joined_keys.iter().any(|joined| joined.as_bytes() == key.name) {
            return hash_of((outer_path, "joined"));
        }

        let path = path_with_key(outer_path, &key, language);
        self.count(path, &key.name).may_repeat |= node.may_be_reopened() || node.is_named_call();
        if !language.is_data && !node.is_named_call() {
            self.unique_definitions
                .entry(key.name.clone())
                .and_modify(|text| *text = None)
                .or_insert(Some(node.text()));
            self.names.insert(DefinedName { name: key.name, is_import: false });
        }
        path
    }

    fn count(&mut self, path: u64, name: &[u8]) -> &mut NameCount {
        let new_count = || NameCount { name: name.to_vec(), ..NameCount::default() };
        let count = self.counts.entry(path).or_insert_with(new_count);
        count.times += 1;
        count
    }

    fn add_import(&mut self, import: Node, path: u64) {
        for item in imported_items(import) {
            let text_path = hash_of((path, hash_without_whitespace(item.text())));
            let count = self.count(text_path, item.text());
            count.may_repeat = true;
            let is_repeat = count.times > 1;

            let Some(name) = imported_name(item.text()) else { continue };
            // A language may allow one import twice, but not two things under one name.
            if binds_name(item, name) && !(is_repeat && item.language().indented) {
                self.count(hash_of((path, "import", name)), name);
            }
            self.names.insert(DefinedName { name: name.to_vec(), is_import: true });
        }
    }

    pub fn has_repeats(&self) -> bool {
        self.counts.values().any(|count| count.times > 1)
    }

    /// Returns a name that is repeated more often in this text than on either side.
    pub fn first_repeated(&self, sides: &PerSide<Self>) -> Option<&[u8]> {
        self.first_name_where(sides, |count, most_on_a_side| count.times > most_on_a_side.max(1))
    }

    /// Returns a name that may occur only once, and that this text has twice although neither side does. An import
    /// that occurs twice does no harm.
    pub fn first_illegally_doubled(&self, sides: &PerSide<Self>) -> Option<&[u8]> {
        self.first_name_where(sides, |count, most_on_a_side| {
            count.times > 1 && most_on_a_side < 2 && !count.may_repeat
        })
    }

    fn first_name_where(
        &self,
        sides: &PerSide<Self>,
        is_too_many: fn(&NameCount, usize) -> bool,
    ) -> Option<&[u8]> {
        let most_on_a_side = |path: &u64| {
            let counts = sides.iter().filter_map(|side| side.counts.get(path));
            counts.map(|count| count.times).max().unwrap_or(0)
        };
        let found =
            self.counts.iter().filter(|(path, count)| is_too_many(count, most_on_a_side(path)));
        found.map(|(_, count)| &count.name[..]).min()
    }
}

/// Extends a path by a key. Where a data format joins names with a dot, `[a.b]` is the same as `b` inside `[a]`.
fn path_with_key(outer_path: u64, key: &Key, language: &Language) -> u64 {
    match &language.name_joint {
        Some(joint) if language.is_data && !key.signature.contains(&0) => {
            let parts = key.name.split(|byte| joint.as_bytes() == [*byte]);
            parts.fold(outer_path, |path, part| hash_of((path, part)))
        }
        _ => hash_of((outer_path, key)),
    }
}

/// Returns the comma-separated parts of an import, or the import itself if it has only one.
fn imported_items(import: Node) -> Vec<Node> {
    let may_hold_items = |node: &Node| {
        node.is_named()
            && (node.is_import()
                || node.is_set()
                || node.text().contains(&b'{')
                || node.text().starts_with(b"("))
    };
    let is_item =
        |node: &Node| node.is_named() && !node.is_comment() && node.field != Some("module_name");

    let mut items = Vec::new();
    let mut pending = vec![import];
    while let Some(node) = pending.pop() {
        let children = node.children();
        if node.is_set() && children.iter().any(is_item) {
            items.extend(children.into_iter().filter(is_item));
        } else if children.iter().any(may_hold_items) {
            pending.extend(children.into_iter().filter(may_hold_items));
        } else {
            items.push(node);
        }
    }
    items
}

/// Returns the name that one part of an import brings in, which is its last word outside the module's string.
fn imported_name(item: &[u8]) -> Option<&[u8]> {
    let min_words = if item.ends_with(b"'") { 2 } else { 1 };
    let mut parts = item.split(|byte| b"'\"".contains(byte));
    let naming_part = parts.find(|part| words(part).count() >= min_words)?;
    words(naming_part).filter(|word| *word != b"from").last()
}

/// Whether an import takes a name for itself. An import of everything, of a major version or for its effects does not.
fn binds_name(import: Node, name: &[u8]) -> bool {
    let is_keyword = import.is_import() && import.text().starts_with(name);
    let is_version = name.starts_with(b"v") && name[1..].iter().all(u8::is_ascii_digit);
    let is_for_effect = words(import.text()).any(|word| word == b"_");
    let is_wildcard = scan::without_semicolon(import.text()).ends_with(b"*");
    import.language().imports_bind_names
        && !(is_keyword || is_version || is_for_effect || is_wildcard || name == b"self")
}
