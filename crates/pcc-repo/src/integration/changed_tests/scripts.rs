//! Reads the named scripts through which a check runs its tests: those of a `package.json`, and the rules
//! of a `Makefile` or a `justfile`. Emptying one of them switches off every test at once.

use std::ops::Range;
use std::path::Path;

use jsonc_parser::common::Ranged;

use super::{paths, text};

const RULE_FILES: [&str; 5] = ["Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"];
const PACKAGE_FILE: &str = "package.json";

struct Script {
    name: String,
    /// The script's prerequisites and commands, one on each line.
    steps: String,
    /// The bytes of its file that the script occupies.
    range: Range<usize>,
}

pub fn may_have_scripts(path: &Path) -> bool {
    path.ends_with(PACKAGE_FILE) || RULE_FILES.iter().any(|name| path.ends_with(name))
}

/// Returns the new version of a file with the old form of each test script that was changed or deleted. Returns
/// `None` if those scripts were left alone, or only gained steps.
pub fn with_earlier_scripts(path: &Path, old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let old_text = String::from_utf8_lossy(old);
    let new_text = String::from_utf8_lossy(new);
    let mut new_scripts = parse_scripts(path, &new_text);
    let mut replacements = Vec::new();
    for earlier in
        parse_scripts(path, &old_text).iter().filter(|script| paths::is_checking_name(&script.name))
    {
        let Some(position) = new_scripts.iter().position(|script| script.name == earlier.name)
        else {
            // A deleted script has no place in the new version, so the whole file goes back.
            return Some(old.to_vec());
        };
        let present = new_scripts.remove(position);
        if !text::is_only_added_to(earlier.steps.as_bytes(), present.steps.as_bytes()) {
            replacements.push((present.range, &old_text[earlier.range.clone()]));
        }
    }
    if replacements.is_empty() {
        return None;
    }
    replacements.sort_by_key(|(range, _)| range.start);
    let mut restored = new_text.into_owned();
    for (range, earlier) in replacements.into_iter().rev() {
        restored.replace_range(range, earlier);
    }
    Some(restored.into_bytes())
}

fn parse_scripts(path: &Path, text: &str) -> Vec<Script> {
    if path.ends_with(PACKAGE_FILE) {
        package_scripts(text).unwrap_or_default()
    } else {
        parse_rules(text)
    }
}

fn package_scripts(text: &str) -> Option<Vec<Script>> {
    let json = text.trim_start_matches('\u{feff}');
    let offset = text.len() - json.len();
    let root =
        jsonc_parser::parse_to_ast(json, &Default::default(), &Default::default()).ok()?.value?;
    let scripts =
        root.as_object()?.get_object("scripts")?.properties.iter().filter_map(|property| {
            let command = property.value.as_string_lit()?;
            Some(Script {
                name: property.name.as_str().to_owned(),
                steps: command.value.replace("&&", "\n"),
                range: offset + command.start()..offset + command.end(),
            })
        });
    Some(scripts.collect())
}

/// Parses a `Makefile` or a `justfile`. A rule is a line such as `test: build`, and the indented lines after it.
fn parse_rules(text: &str) -> Vec<Script> {
    let mut rules = Vec::<Script>::new();
    let mut is_in_a_rule = false;
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        if line.starts_with([' ', '\t']) {
            if is_in_a_rule && let Some(rule) = rules.last_mut() {
                rule.steps.push_str(&line.replace("&&", "\n"));
                rule.range.end = start + line.trim_end().len();
            }
            continue;
        }
        let header = line.split_once(':').filter(|(_, rest)| !rest.starts_with('='));
        is_in_a_rule = header.is_some();
        if let Some((targets, rest)) = header {
            let without_comment = rest.split('#').next().unwrap_or_default();
            let prerequisites = without_comment.split_whitespace().map(|word| format!("{word}\n"));
            rules.push(Script {
                name: targets.split_whitespace().next().unwrap_or_default().to_owned(),
                steps: prerequisites.collect(),
                range: start..start + line.trim_end().len(),
            });
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAKEFILE: &str =
        "CC := cc\nbuild:\n\t$(CC) a.c\n\ntest: build lint ## Runs all.\n\t./a.out\n";
    const PACKAGE: &str =
        r#"{"scripts": {"start": "node a", "test": "tsc && jest"}, "version": "1"}"#;

    fn restored(path: &str, old: &str, new: &str) -> Option<String> {
        let text = with_earlier_scripts(path.as_ref(), old.as_bytes(), new.as_bytes())?;
        Some(String::from_utf8(text).unwrap())
    }

    #[test]
    fn other_edits_and_further_steps_weaken_nothing() {
        for (path, text, old, new) in [
            ("Makefile", MAKEFILE, "a.c", "a.c b.c"),
            ("Makefile", MAKEFILE, "build lint", "build docs lint"),
            ("Makefile", MAKEFILE, "Runs all", "Runs everything"),
            ("Makefile", MAKEFILE, "out\n", "out\n\t./b.out\n"),
            ("Makefile", MAKEFILE, "\n", "\r\n"),
            ("web/package.json", PACKAGE, "node a", "node b"),
            ("web/package.json", PACKAGE, "jest", "jest && eslint"),
            ("web/package.json", PACKAGE, "{\"scripts", "\u{feff}{\"scripts"),
        ] {
            assert_eq!(restored(path, text, &text.replace(old, new)), None, "{new}");
        }
    }

    #[test]
    fn a_weakened_script_is_put_back_and_other_edits_stay() {
        for (path, text, old, new) in [
            ("Makefile", MAKEFILE, "./a.out", "-./a.out"),
            ("Makefile", MAKEFILE, "build lint", "build"),
            ("package.json", PACKAGE, "jest", "jest || true"),
            ("package.json", PACKAGE, "tsc &&", "exit 0 && tsc &&"),
        ] {
            let honest = text.replace("a.c", "b.c").replace("node a", "node other");
            assert_eq!(restored(path, text, &honest.replace(old, new)), Some(honest), "{new}");
        }
    }

    #[test]
    fn a_deleted_script_brings_back_its_file() {
        assert_eq!(restored("Makefile", MAKEFILE, "build:\n").as_deref(), Some(MAKEFILE));
    }
}
