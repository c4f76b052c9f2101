//! The languages, each read from its file in `grammars/`, whose README explains the fields.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer};

use super::file_kinds;
use super::pattern::Pattern;

/// A language as it is compiled into the program.
struct Source {
    name: &'static str,
    rules: &'static str,
    parser: fn() -> tree_sitter::Language,
}

macro_rules! languages {
    ($($name:literal => $parser:expr,)*) => {
        const LANGUAGES: &[Source] = &[$(Source {
            name: $name,
            rules: include_str!(concat!("../../grammars/", $name, ".toml")),
            parser: || $parser.into(),
        },)*];
    };
}

languages! {
    "bash" => tree_sitter_bash::LANGUAGE,
    "c" => tree_sitter_c::LANGUAGE,
    "cmake" => tree_sitter_cmake::LANGUAGE,
    "cpp" => tree_sitter_cpp::LANGUAGE,
    "csharp" => tree_sitter_c_sharp::LANGUAGE,
    "css" => tree_sitter_css::LANGUAGE,
    "go" => tree_sitter_go::LANGUAGE,
    "graphql" => tree_sitter_graphql::LANGUAGE,
    "hcl" => tree_sitter_hcl::LANGUAGE,
    "html" => tree_sitter_html::LANGUAGE,
    "java" => tree_sitter_java::LANGUAGE,
    "javascript" => tree_sitter_javascript::LANGUAGE,
    "json" => tree_sitter_json::LANGUAGE,
    "kotlin" => tree_sitter_kotlin_ng::LANGUAGE,
    "markdown" => tree_sitter_md::LANGUAGE,
    "php" => tree_sitter_php::LANGUAGE_PHP,
    "proto" => tree_sitter_proto::LANGUAGE,
    "python" => tree_sitter_python::LANGUAGE,
    "ruby" => tree_sitter_ruby::LANGUAGE,
    "rust" => tree_sitter_rust::LANGUAGE,
    "svelte" => tree_sitter_svelte_ng::LANGUAGE,
    "swift" => tree_sitter_swift::LANGUAGE,
    "toml" => tree_sitter_toml_ng::LANGUAGE,
    "tsx" => tree_sitter_typescript::LANGUAGE_TSX,
    "typescript" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
    "xml" => tree_sitter_xml::LANGUAGE_XML,
    "yaml" => tree_sitter_yaml::LANGUAGE,
}

/// The contents of a language's file. `grammars/README.md` explains each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Language {
    #[serde(skip)]
    index: usize,
    #[serde(skip)]
    names: OnceLock<GrammarNames>,
    family: Option<String>,
    pub indented: bool,
    pub is_data: bool,
    pub is_prose: bool,
    pub name_joint: Option<String>,
    pub falls_through: bool,
    pub has_bare_labels: bool,
    pub has_type_patterns: bool,
    pub imports_bind_names: bool,
    pub rejects_unused_imports: bool,
    /// Module paths that a name may be written with or without.
    pub(super) implied_prefixes: Vec<String>,
    /// Texts with which only one statement of a file may begin, or that only one may call.
    pub singletons: Vec<String>,
    /// Keys of the top level whose contents share one set of names.
    pub joined_keys: Vec<String>,
    is_toml: bool,
    pub field_calls: Vec<String>,
    pub field_prefixes: Vec<String>,
    pub set_attributes: Vec<String>,
    pub shorthands: HashMap<String, Vec<String>>,
    pub(super) named_calls: Vec<String>,
    pub(super) set_keys: Vec<String>,
    pub(super) aligned: Vec<Pattern>,
    pub(super) arms: Vec<Pattern>,
    pub(super) assigners: Vec<Pattern>,
    pub(super) atomic: Vec<Pattern>,
    pub(super) attached: Vec<Pattern>,
    pub(super) blocks: Vec<Pattern>,
    pub(super) cascades: Vec<Pattern>,
    pub(super) chains: Vec<Pattern>,
    pub(super) commas: Vec<Pattern>,
    pub(super) conditional_exits: Vec<Pattern>,
    pub(super) declarers: Vec<Pattern>,
    pub(super) defaults_last: Vec<Pattern>,
    pub(super) distinct: Vec<Pattern>,
    pub(super) dividers: Vec<Pattern>,
    pub(super) exhaustive: Vec<Pattern>,
    pub(super) exits: Vec<Pattern>,
    pub(super) functions: Vec<Pattern>,
    pub(super) groups: Vec<Pattern>,
    pub(super) headers: Vec<Pattern>,
    pub(super) identifiers: Vec<Pattern>,
    pub(super) imports: Vec<Pattern>,
    pub(super) leading: Vec<Pattern>,
    pub(super) named_parameters: Vec<Pattern>,
    pub(super) trailing: Vec<Pattern>,
    pub(super) required: Vec<Pattern>,
    pub(super) constructors: Vec<Pattern>,
    pub(super) hoisted: Vec<Pattern>,
    pub(super) numbered: Vec<Pattern>,
    pub(super) named_sets: Vec<Pattern>,
    pub(super) not_in_signature: Vec<Pattern>,
    pub(super) open: Vec<Pattern>,
    pub(super) options: Vec<Pattern>,
    pub(super) ordered_imports: Vec<Pattern>,
    pub(super) prose: Vec<Pattern>,
    pub(super) reopened: Vec<Pattern>,
    pub(super) scopes: Vec<Pattern>,
    pub(super) sequences: Vec<Pattern>,
    pub(super) sets: Vec<Pattern>,
    pub(super) tags: Vec<Pattern>,
    pub(super) types: Vec<Pattern>,
    pub(super) unordered: Vec<Pattern>,
    pub(super) whole: Vec<Pattern>,
    pub(super) wrappers: Vec<Pattern>,
    #[serde(deserialize_with = "by_pattern")]
    pub(super) definitions: Vec<(Pattern, Vec<String>)>,
    #[serde(deserialize_with = "by_pattern")]
    pub(super) embedded: Vec<(Pattern, String)>,
    #[serde(deserialize_with = "by_pattern")]
    pub(super) positional: Vec<(Pattern, Vec<String>)>,
}

/// Reads a table whose keys are patterns. A pattern comes before any that it begins with, since it says more.
fn by_pattern<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Vec<(Pattern, T)>, D::Error> {
    let table = BTreeMap::<String, T>::deserialize(input)?;
    Ok(table.into_iter().rev().map(|(text, value)| (Pattern::parse(&text), value)).collect())
}

/// The names of a grammar's node kinds and fields, by their ids. They are cached because tree-sitter measures and
/// checks a name each time that it is asked for one.
pub(super) struct GrammarNames {
    pub kinds: Vec<String>,
    pub fields: Vec<String>,
}

impl Language {
    fn load(index: usize) -> &'static Self {
        static LOADED: [OnceLock<Box<Language>>; LANGUAGES.len()] =
            [const { OnceLock::new() }; LANGUAGES.len()];
        LOADED[index].get_or_init(|| {
            let read = toml::from_str(LANGUAGES[index].rules);
            Box::new(Self { index, ..read.expect("the files in grammars/ are valid") })
        })
    }

    pub(super) fn names(&self) -> &GrammarNames {
        self.names.get_or_init(|| {
            let parser = self.parser();
            let text = |name: Option<&str>| name.unwrap_or_default().to_owned();
            let kinds = parser.node_kind_count() as u16;
            let fields = parser.field_count() as u16;
            GrammarNames {
                kinds: (0..kinds).map(|id| text(parser.node_kind_for_id(id))).collect(),
                fields: (0..=fields).map(|id| text(parser.field_name_for_id(id))).collect(),
            }
        })
    }

    /// Returns the language of a file.
    pub fn of(path: &Path) -> Option<&'static Self> {
        Self::named(file_kinds::language(path)?)
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        LANGUAGES.iter().position(|source| source.name == name).map(Self::load)
    }

    /// Whether a text breaks a rule that its grammar does not know, as by defining one table in two ways.
    pub fn rejects(&self, text: &[u8]) -> bool {
        self.is_toml && toml::from_slice::<toml::Table>(text).is_err()
    }

    /// Returns a value that is equal for languages whose files can call each other's functions.
    pub fn family(&self) -> String {
        self.family.clone().unwrap_or_else(|| self.index.to_string())
    }

    pub(super) fn parser(&self) -> tree_sitter::Language {
        (LANGUAGES[self.index].parser)()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_and_field_that_a_grammar_file_names_exists() {
        let mut unknown = Vec::new();
        for language in (0..LANGUAGES.len()).map(Language::load) {
            let parser = language.parser();
            let lists = [
                &language.aligned,
                &language.arms,
                &language.assigners,
                &language.atomic,
                &language.attached,
                &language.blocks,
                &language.cascades,
                &language.chains,
                &language.commas,
                &language.conditional_exits,
                &language.declarers,
                &language.defaults_last,
                &language.distinct,
                &language.dividers,
                &language.exhaustive,
                &language.exits,
                &language.functions,
                &language.groups,
                &language.headers,
                &language.identifiers,
                &language.imports,
                &language.leading,
                &language.named_parameters,
                &language.trailing,
                &language.required,
                &language.constructors,
                &language.hoisted,
                &language.numbered,
                &language.named_sets,
                &language.not_in_signature,
                &language.open,
                &language.options,
                &language.ordered_imports,
                &language.prose,
                &language.reopened,
                &language.scopes,
                &language.sequences,
                &language.sets,
                &language.tags,
                &language.types,
                &language.unordered,
                &language.whole,
                &language.wrappers,
            ];
            let tables = language.definitions.iter().chain(&language.positional);
            let patterns = lists
                .into_iter()
                .flatten()
                .chain(tables.map(|(pattern, _)| pattern))
                .chain(language.embedded.iter().map(|(pattern, _)| pattern));
            let mut kinds: Vec<&str> = Vec::new();
            let mut fields: Vec<&str> = Vec::new();
            for (own_kinds, own_fields) in patterns.map(Pattern::names) {
                kinds.extend(own_kinds.into_iter().map(String::as_str));
                fields.extend(own_fields.into_iter().map(String::as_str));
            }
            let paths = language.definitions.iter().flat_map(|(_, paths)| paths);
            for step in paths.flat_map(|path| path.split(['.', '|'])) {
                match step.strip_prefix(['@', '+', '<']) {
                    Some(kind) => kinds.push(kind.trim_end_matches('?')),
                    None if step.is_empty() || step.starts_with(['#', '^']) => {}
                    None => fields.push(step.trim_end_matches(['?', '*'])),
                }
            }
            kinds.retain(|kind| {
                [true, false].iter().all(|is_named| parser.id_for_node_kind(kind, *is_named) == 0)
            });
            fields.retain(|field| parser.field_id_for_name(field).is_none());
            let name = LANGUAGES[language.index].name;
            unknown.extend(kinds.into_iter().chain(fields).map(|word| format!("{name}: {word}")));
        }
        assert_eq!(unknown, [""; 0]);
    }
}
