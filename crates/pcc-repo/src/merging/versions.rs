//! Reads the three versions of the files in a series of merges. In a forecast one version is merged with that of
//! every other session, so it is kept in memory and not decompressed each time.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use pcc_core::Oid;
use pcc_core::error::OrLog;
use pcc_git::Repo;

/// How many bytes of blobs a reader keeps. Further blobs are read each time.
const MAX_CACHED_BYTES: usize = 64 << 20;

/// A reader of blobs that several threads can share.
pub struct VersionReader<'a> {
    pub repo: &'a Repo,
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    texts: HashMap<Oid, Vec<u8>>,
    total_bytes: usize,
}

impl<'a> VersionReader<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo, cache: RwLock::default() }
    }

    /// Reads the base, ours and theirs. An absent base is empty. Returns `None` if they are too large or unreadable.
    pub fn read(&self, base: Option<&Oid>, ours: &Oid, theirs: &Oid) -> Option<[Vec<u8>; 3]> {
        let ids: Vec<&Oid> = base.into_iter().chain([ours, theirs]).collect();
        let mut texts = self.read_from_cache(&ids).or_else(|| self.read_from_repo(&ids))?;
        if base.is_none() {
            texts.insert(0, Vec::new());
        }
        texts.try_into().ok()
    }

    fn read_from_cache(&self, ids: &[&Oid]) -> Option<Vec<Vec<u8>>> {
        let cache = self.cache.read().unwrap_or_else(PoisonError::into_inner);
        ids.iter().map(|id| cache.texts.get(id).cloned()).collect()
    }

    fn read_from_repo(&self, ids: &[&Oid]) -> Option<Vec<Vec<u8>>> {
        let texts =
            self.repo.read_blobs(ids.iter().copied()).or_trace("cannot read a file's versions")?;

        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        for (&id, text) in ids.iter().zip(&texts) {
            if cache.total_bytes + text.len() <= MAX_CACHED_BYTES && !cache.texts.contains_key(id) {
                cache.total_bytes += text.len();
                cache.texts.insert(id.clone(), text.clone());
            }
        }
        Some(texts)
    }
}
