//! Caches results that can be computed again, so that a missing or damaged file costs only time.

use std::collections::{BTreeMap, BTreeSet};

use pcc_core::digest;
use pcc_core::error::OrLog;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{StateDir, json};

/// When a cache file has more entries than this, those that the current call did not ask for are dropped.
const MAX_ENTRIES: usize = 2000;

impl StateDir {
    /// Returns a result for each item, in order, from the cache called `name`. `compute` is given the items that have
    /// no result yet, each once. An item for which it returns `None` is computed again next time.
    pub fn cached<'a, T, R: Clone + Serialize + DeserializeOwned>(
        &self,
        name: &str,
        items: &'a [T],
        key_of: impl Fn(&T) -> String,
        compute: impl FnOnce(&[&'a T]) -> Vec<Option<R>>,
    ) -> Vec<Option<R>> {
        if items.is_empty() {
            return Vec::new();
        }
        let dir = self.join("cache");
        let file = dir.join(format!("{name}.json"));
        let versioned_key =
            |item| digest([env!("CARGO_PKG_VERSION"), &key_of(item)])[..32].to_owned();
        let keys: Vec<String> = items.iter().map(versioned_key).collect();
        let mut known: BTreeMap<String, R> = json::load_if_valid(&file).unwrap_or_default();
        let missing: BTreeMap<&String, &T> =
            keys.iter().zip(items).filter(|(key, _)| !known.contains_key(*key)).collect();

        if !missing.is_empty() {
            let missing_items: Vec<&T> = missing.values().copied().collect();
            for (key, result) in missing.into_keys().zip(compute(&missing_items)) {
                if let Some(result) = result {
                    known.insert(key.clone(), result);
                }
            }
            if known.len() > MAX_ENTRIES {
                let requested: BTreeSet<&String> = keys.iter().collect();
                known.retain(|key, _| requested.contains(key));
            }

            // Both steps fail in a repository that has no state folder, so a command that only reads leaves no trace.
            if !dir.is_dir() {
                std::fs::create_dir(&dir).or_trace("cannot create the cache folder");
            }
            json::save(&file, &known).or_trace("cannot save a cache");
        }
        keys.iter().map(|key| known.get(key).cloned()).collect()
    }
}
