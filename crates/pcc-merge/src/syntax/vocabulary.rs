//! The words that mean the same in most programs and formats, from `grammars/vocabulary.toml`, which explains each
//! list.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vocabulary {
    pub identity_keys: Words,
    pub variant_keys: Words,
    pub exclusive_keys: Vec<Words>,
    pub container_keys: Words,
    pub reading_verbs: Words,
    pub observing_calls: Words,
    pub writing_words: Words,
    pub any_method_routes: Words,
    pub route_methods: Words,
    pub mounting_calls: Words,
    pub router_names: Words,
    pub ending_calls: Words,
    pub context_calls: Words,
    pub advancing_calls: Words,
    pub naming_attributes: Words,
    pub visibility_words: Words,
    pub general_patterns: Words,
    pub directives: Words,
    pub repeatable_directives: Words,
}

pub static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    toml::from_str(include_str!("../../grammars/vocabulary.toml"))
        .expect("vocabulary.toml is valid")
});

#[derive(Default, Deserialize)]
pub struct Words(Vec<String>);

impl Words {
    /// Returns the index of a word in the list, whatever its case.
    pub fn position(&self, word: &[u8]) -> Option<usize> {
        self.iter().position(|listed| listed.eq_ignore_ascii_case(word))
    }

    pub fn contains(&self, word: &[u8]) -> bool {
        self.position(word).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(String::as_bytes)
    }
}
