//! Asserts what must hold of a detected environment, whatever the project's files contain. A fuzz target calls this.

use std::path::Path;

use pcc_core::is_safe_relative_path;

use super::files::Files;
use super::{detection, devcontainer};
use crate::templates::is_service_name;

/// Checks that detection names nothing outside the repository, and leaves the sandbox its own home folder. The input is
/// paths and contents in turns.
pub fn check_detection(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let fields: Vec<&str> = input.split('\0').collect();
    let pairs = fields.as_chunks().0.iter().map(|[path, content]| (*path, *content));
    let files = Files::with_contents(pairs.filter(|(path, _)| is_path_in_a_tree(path)));

    let mut detection = detection::from_ecosystems(&files);
    devcontainer::add_to(&mut detection, &files);
    let template = detection.template;
    assert!(!template.env.contains_key("HOME"));
    assert!(template.services.keys().all(|name| is_service_name(name)));
    if let Some(dockerfile) = &template.dockerfile {
        assert!(files.has(&dockerfile.path));
        assert!(!dockerfile.context.starts_with('/'));
        assert!(dockerfile.context.split('/').all(|name| name != ".."));
    }
    template.to_toml().parse::<toml::Table>().unwrap();
}

fn is_path_in_a_tree(path: &str) -> bool {
    is_safe_relative_path(Path::new(path)) && path.split('/').all(|name| !["", "."].contains(&name))
}
