//! Reads the files of one commit, for detection. A file that cannot be read or parsed counts as saying nothing.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use pcc_core::error::Result;
use pcc_core::{Oid, decode};
use pcc_git::Repo;
use serde_json::Value;

/// A larger file is not parsed. Lock files may be larger, and are only searched.
const MAX_PARSED_BYTES: usize = 1 << 20;

/// Reads one file's content.
type Reader<'a> = Box<dyn Fn() -> Option<Vec<u8>> + 'a>;

pub struct Files<'a> {
    readers: BTreeMap<String, Reader<'a>>,
    texts: RefCell<HashMap<String, Rc<str>>>,
}

/// Joins a folder, which is empty for the top one, and a relative path. Returns `None` if that leaves the repository.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            name => parts.push(name),
        }
    }
    if path.starts_with('/') { None } else { Some(parts.join("/")) }
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Parses JSON that may have comments and trailing commas.
pub fn parse_json(text: &str) -> Result<Value, String> {
    if text.len() > MAX_PARSED_BYTES {
        return Err("it is larger than 1 MiB".to_owned());
    }
    jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| error.to_string())
}

impl<'a> Files<'a> {
    pub fn of(repo: &'a Repo, commit: &Oid) -> Result<Self> {
        let mut readers = BTreeMap::<String, Reader>::new();
        for entry in repo.tree_entries(commit, |entry| entry.is_file())? {
            if let Ok(path) = entry.path.into_os_string().into_string() {
                readers.insert(path, Box::new(move || repo.read_blobs([&entry.id]).ok()?.pop()));
            }
        }
        Ok(Self { readers, texts: RefCell::default() })
    }

    /// Takes paths with their contents, which are in no commit.
    pub fn with_contents(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut readers = BTreeMap::<String, Reader>::new();
        for (path, content) in files {
            readers.insert(path.to_owned(), Box::new(move || Some(content.into())));
        }
        Self { readers, texts: RefCell::default() }
    }

    pub fn has(&self, path: &str) -> bool {
        self.readers.contains_key(path)
    }

    /// Lists the files below a folder, by their paths from there.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.readers.range(prefix.clone()..).map_while(move |(path, _)| path.strip_prefix(&prefix))
    }

    pub fn text(&self, path: &str) -> Option<Rc<str>> {
        if let Some(text) = self.texts.borrow().get(path) {
            return Some(text.clone());
        }
        let bytes = self.readers.get(path)?()?;
        let text: Rc<str> = decode::text(&bytes)?.into();
        self.texts.borrow_mut().insert(path.to_owned(), text.clone());
        Some(text)
    }

    /// Returns the value of a dotted key in a file of JSON or TOML.
    pub fn value(&self, path: &str, key: &str) -> Option<Value> {
        let text = self.text(path).filter(|text| text.len() <= MAX_PARSED_BYTES)?;
        let mut value = if path.ends_with(".json") {
            parse_json(&text).ok()?
        } else {
            toml::from_str(&text).ok()?
        };
        for name in key.split('.') {
            value = value.get_mut(name)?.take();
        }
        Some(value)
    }
}
