//! Results that can be worked out again, so that a missing or damaged file costs only time.

use std::collections::{BTreeMap, BTreeSet};

use pcc_core::digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{StateDir, json};

/// Past this many in one file, those that are not asked for go.
const MAX_KEPT: usize = 2000;

impl StateDir {
    /// A result for each item, in order. `work` gets those that have none yet, each once; where it fails, it is
    /// asked again next time.
    pub fn cached<'a, T, R: Clone + Serialize + DeserializeOwned>(
        &self,
        name: &str,
        items: &'a [T],
        key: impl Fn(&T) -> String,
        work: impl FnOnce(&[&'a T]) -> Vec<Option<R>>,
    ) -> Vec<Option<R>> {
        if items.is_empty() {
            return Vec::new();
        }
        let file = self.join("cache").join(format!("{name}.json"));
        let keys: Vec<_> = items
            .iter()
            .map(|it| digest([env!("CARGO_PKG_VERSION"), &key(it)])[..32].to_owned())
            .collect();
        let mut known: BTreeMap<String, R> = json::load(&file).ok().flatten().unwrap_or_default();
        let missing: BTreeMap<&String, &T> =
            keys.iter().zip(items).filter(|(key, _)| !known.contains_key(*key)).collect();
        if !missing.is_empty() {
            let results = work(&missing.values().copied().collect::<Vec<_>>());
            known.extend(
                missing
                    .into_keys()
                    .zip(results)
                    .filter_map(|(key, result)| Some((key.clone(), result?))),
            );
            let wanted = BTreeSet::from_iter(&keys);
            let is_full = known.len() > MAX_KEPT;
            known.retain(|key, _| !is_full || wanted.contains(key));
            // Not in a repository that has no state, where a command that only reads leaves no trace.
            let _ = std::fs::create_dir(self.join("cache"));
            let _ = json::save(&file, &known);
        }
        keys.iter().map(|key| known.get(key).cloned()).collect()
    }
}
