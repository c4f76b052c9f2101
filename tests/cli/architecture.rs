//! The rules of `docs/architecture.md` that neither the compiler nor clippy checks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each crate, and the crates of ours that it may use.
const LAYERS: [(&str, &[&str]); 9] = [
    ("pcc-core", &[]),
    ("pcc-merge", &["pcc-core"]),
    ("pcc-git", &["pcc-core"]),
    ("pcc-store", &["pcc-core"]),
    ("pcc-agent", &["pcc-core"]),
    ("pcc-sandbox", &["pcc-core", "pcc-agent"]),
    ("pcc-repo", &["pcc-core", "pcc-merge", "pcc-git", "pcc-store", "pcc-agent"]),
    (
        "pcc-run",
        &["pcc-core", "pcc-merge", "pcc-git", "pcc-store", "pcc-agent", "pcc-sandbox", "pcc-repo"],
    ),
    (
        "pcc-workflow",
        &[
            "pcc-core",
            "pcc-merge",
            "pcc-git",
            "pcc-store",
            "pcc-agent",
            "pcc-sandbox",
            "pcc-repo",
            "pcc-run",
        ],
    ),
];

/// A file of a crate's `src`, without its tests.
struct Source {
    /// The path below `src`.
    name: String,
    /// The crate's top-level module that it belongs to.
    module: String,
    has_header: bool,
    /// The text without comments.
    code: String,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Returns each crate's name and folder.
fn crates() -> Vec<(String, PathBuf)> {
    let mut crates = vec![("git-pcc".to_owned(), root().to_owned())];
    for entry in fs::read_dir(root().join("crates")).unwrap().map(Result::unwrap) {
        crates.push((entry.file_name().into_string().unwrap(), entry.path()));
    }
    crates
}

fn sources(crate_folder: &Path) -> Vec<Source> {
    let src = crate_folder.join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&src) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&src).unwrap().to_str().unwrap().to_owned();
        let is_test =
            name.split(['/', '.']).any(|part| part == "tests" || part.starts_with("test_"));
        if is_test || !name.ends_with(".rs") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let without_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let without_tests = without_tests.split("\n#[test]\n").next().unwrap();
        let lines = without_tests.split_inclusive('\n');
        sources.push(Source {
            module: name.split(['/', '.']).next().unwrap().to_owned(),
            name,
            has_header: text.starts_with("//!"),
            code: lines.filter(|line| !line.trim_start().starts_with("//")).collect(),
        });
    }
    sources
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// Returns the first name of each path that follows a `crate::`, which may be a list in braces.
fn first_names(rest: &str) -> Vec<&str> {
    let mut starts = vec![0];
    if rest.starts_with('{') {
        let mut depth = 0;
        for (index, letter) in rest.char_indices() {
            match letter {
                '{' => depth += 1,
                '}' if depth == 1 => break,
                '}' => depth -= 1,
                ',' if depth == 1 && !rest[index + 1..].trim_start().starts_with('}') => {
                    starts.push(index)
                }
                _ => {}
            }
        }
    }
    starts.into_iter().filter_map(|start| words(&rest[start..]).next()).collect()
}

/// Returns which top-level modules each one uses. A name that `lib.rs` re-exports counts as its module's.
fn imports(sources: &[Source]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut homes: BTreeMap<&str, &str> =
        sources.iter().map(|file| (&*file.module, &*file.module)).collect();
    let lib = sources.iter().find(|file| file.name == "lib.rs").unwrap();
    for statement in lib.code.split("use ").skip(1) {
        let mut names =
            words(statement.split(';').next().unwrap()).skip_while(|name| *name == "crate");
        if let Some(&module) = names.next().and_then(|first| homes.get(first)) {
            for name in names {
                homes.entry(name).or_insert(module);
            }
        }
    }

    let mut imports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for file in sources.iter().filter(|file| file.name != "lib.rs") {
        let is_module_root = !file.name.trim_end_matches("/mod.rs").contains('/');
        let prefixes: &[&str] = if is_module_root { &["crate::", "super::"] } else { &["crate::"] };
        for prefix in prefixes {
            let names = file.code.split(prefix).skip(1).flat_map(first_names);
            let used =
                names.filter_map(|name| homes.get(name)).filter(|used| **used != file.module);
            imports.entry(&file.module).or_default().extend(used);
        }
    }
    imports
}

/// Returns the modules that are in a cycle or depend on one, by removing those that use none of the rest.
fn modules_in_cycles<'a>(
    mut imports: BTreeMap<&'a str, BTreeSet<&'a str>>,
) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    loop {
        let remaining: BTreeSet<&str> = imports.keys().copied().collect();
        imports.retain(|_, used| !used.is_disjoint(&remaining));
        if imports.len() == remaining.len() {
            return imports;
        }
    }
}

#[test]
fn no_top_level_modules_import_each_other() {
    for (name, folder) in crates() {
        let sources = sources(&folder);
        let imports = imports(&sources);
        assert!(imports.values().any(|used| !used.is_empty()), "no imports were found in {name}");
        let cycles = modules_in_cycles(imports);
        assert!(cycles.is_empty(), "{name} has an import cycle among {cycles:#?}");
    }
}

#[test]
fn a_cycle_through_a_re_export_is_found() {
    let file = |name: &str, code: &str| Source {
        name: format!("{name}.rs"),
        module: name.to_owned(),
        has_header: true,
        code: code.to_owned(),
    };
    let files = [
        file("lib", "pub use first::{Other, Thing};"),
        file("first", "use crate::{leaf::{x, y}, second::z};"),
        file("second", "use super::Thing;"),
        file("leaf", ""),
    ];
    let cycles = modules_in_cycles(imports(&files));
    assert_eq!(cycles.into_keys().collect::<Vec<_>>(), ["first", "second"]);
}

#[test]
fn each_crate_depends_only_on_the_layers_below_it() {
    for (name, folder) in crates().into_iter().skip(1) {
        let (_, allowed) =
            LAYERS.iter().find(|(layer, _)| *layer == name).expect("a row in LAYERS");
        let manifest: toml::Table =
            fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
        for dependency in manifest["dependencies"].as_table().unwrap().keys() {
            let is_ours = dependency.starts_with("pcc-");
            assert!(!is_ours || allowed.contains(&dependency.as_str()), "{name} uses {dependency}");
            assert!(name != "pcc-repo" || dependency != "tokio", "pcc-repo must stay synchronous");
        }
    }
}

#[test]
fn each_file_has_a_header_and_each_library_stays_in_its_place() {
    for (crate_name, folder) in crates() {
        for file in sources(&folder) {
            let path = format!("{crate_name}/{}", file.name);
            assert!(file.has_header, "{path} does not say what it is for");
            for (word, homes) in [
                ("rusqlite", &["pcc-store/"][..]),
                ("bollard", &["pcc-sandbox/"]),
                ("tree_sitter", &["pcc-merge/syntax/"]),
                ("gix_", &["pcc-git/"]),
                ("ratatui", &["git-pcc/tui/"]),
                ("target_os", &["pcc-sandbox/", "pcc-core/process/platform/"]),
                (" Command::new", &["pcc-core/process/"]),
                ("Process::new(\"git\")", &["pcc-git/"]),
                ("println!", &["git-pcc/cli/"]),
            ] {
                let is_at_home = homes.iter().any(|home| path.starts_with(home));
                assert!(is_at_home || !file.code.contains(word), "{path} has {word}");
            }
        }
    }
}
