//! `poetry.lock`.

use super::{Format, Manifests, PLACEHOLDER, Package, toml_packages};
use crate::land::ladder::lock_files::outline::{self, Node, Versions};
use crate::land::ladder::lock_files::syntax::toml::{self, PACKAGES};

pub struct Poetry;

impl Format for Poetry {
    fn parse(&self, text: &str) -> Result<Node, String> {
        toml::parse(text)
    }

    fn format_version<'a>(&self, file: &'a Node) -> &'a str {
        file.child("metadata").map_or("", |metadata| metadata.field("lock-version"))
    }

    fn packages<'a>(&self, file: &'a Node) -> Vec<Package<'a>> {
        toml_packages(file)
    }

    fn make_seed(&self, merged: &mut Node, versions: &Versions) {
        outline::restore_removed(merged, PACKAGES, versions);
        if let Some(metadata) = merged.list_mut("metadata") {
            metadata.retain(|field| field.key != "content-hash");
            metadata.push(Node::lines("", &format!("content-hash = \"{PLACEHOLDER}\"\n")));
        }
    }

    fn check_union(&self, _: &Node, _: &Versions, _: &Manifests) -> Result<(), String> {
        Err("it holds a digest of the manifest".to_owned())
    }
}
