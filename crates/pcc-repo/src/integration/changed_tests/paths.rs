//! Recognises test files by their paths, following the conventions of common languages and test runners.

use std::path::Path;

const TEST_FOLDERS: [&str; 8] =
    ["test", "tests", "__tests__", "__snapshots__", "__mocks__", "testdata", "e2e", "cypress"];
/// Folders in which only code counts as a test, since projects also keep written specifications there.
const SPEC_FOLDERS: [&str; 2] = ["spec", "specs"];
const TEST_FOLDER_ENDINGS: [&str; 6] = ["Test", "Tests", "_test", "_tests", "-tests", ".tests"];

const TEST_EXTENSIONS: [&str; 4] = ["bats", "feature", "snap", "t"];
const PROSE_EXTENSIONS: [&str; 5] = ["md", "rst", "txt", "adoc", "html"];
const DATA_EXTENSIONS: [&str; 7] = ["json", "yml", "yaml", "toml", "xml", "lock", "env"];
const TEST_STEM_ENDINGS: [&str; 13] = [
    "Test",
    "Tests",
    "TestCase",
    "_test",
    "_tests",
    "-test",
    "-tests",
    ".test",
    ".tests",
    "_unittest",
    ".spec",
    "-spec",
    ".cy",
];
/// Endings that mark a test only in some languages. Elsewhere a `PodSpec` is ordinary code.
const TEST_NAME_ENDINGS: [&str; 9] = [
    "_spec.rb",
    "_spec.lua",
    "_spec.cr",
    "Spec.scala",
    "Spec.groovy",
    "Spec.kt",
    "Spec.hs",
    "Spec.swift",
    "IT.java",
];
/// The name prefixes of the files that tell a test runner which tests to run, and how.
const RUNNER_SETTINGS: [&str; 10] = [
    "conftest.py",
    "pytest.ini",
    "phpunit.xml",
    ".rspec",
    ".mocharc",
    "jest.config.",
    "vitest.config.",
    "playwright.config.",
    "cypress.config.",
    "karma.conf.",
];
/// A script with one of these words in its name counts as a test if the check's command names it.
const CHECKING_WORDS: [&str; 6] = ["check", "verify", "validate", "smoke", "test", "spec"];

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn stem_and_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or((name, ""))
}

/// Whether a file is a test, or data or settings for tests. `commands` are the check's command lines.
pub fn is_test(path: &Path, commands: &[String]) -> bool {
    let name = file_name(path).to_lowercase();
    let is_checking_script =
        CHECKING_WORDS.iter().any(|word| name.starts_with(word)) && is_named_in(path, commands);
    has_test_name(path) || is_in_test_folder(path) || is_checking_script
}

/// Whether a script or a rule of this name runs tests, as `test`, `test:unit` and `pretest` do.
pub fn is_checking_name(name: &str) -> bool {
    let mut words = name.split(|letter: char| !letter.is_alphabetic());
    // A name with a dot or a slash is that of a file which the rule builds.
    !name.contains(['.', '/'])
        && words.any(|word| {
            let word = word.trim_start_matches("pre").trim_start_matches("post");
            CHECKING_WORDS.contains(&word.trim_end_matches('s'))
        })
}

pub fn is_runner_setting(path: &Path) -> bool {
    let name = file_name(path);
    RUNNER_SETTINGS.iter().any(|start| name.starts_with(start))
}

/// Whether one of the commands has the path as a word of its own.
pub fn is_named_in(path: &Path, commands: &[String]) -> bool {
    let is_separator = |letter: char| letter.is_whitespace() || "'\";&|()<>=:".contains(letter);
    let mut words = commands.iter().flat_map(|command| command.split(is_separator));
    words.any(|word| Path::new(word.trim_start_matches("./")) == path)
}

/// Whether the file's name alone marks it as a test, whatever folder it is in.
pub fn has_test_name(path: &Path) -> bool {
    let name = file_name(path);
    let (stem, extension) = stem_and_extension(&name);
    if TEST_EXTENSIONS.contains(&extension) || is_runner_setting(path) {
        return true;
    }
    if PROSE_EXTENSIONS.contains(&extension) || DATA_EXTENSIONS.contains(&extension) {
        return false;
    }
    let has_test_prefix = ["test", "tests", "Test", "Tests"].iter().any(|word| {
        stem.strip_prefix(word).is_some_and(|rest| !rest.starts_with(char::is_lowercase))
    });
    has_test_prefix
        || TEST_STEM_ENDINGS.iter().any(|ending| stem.ends_with(ending))
        || TEST_NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_in_test_folder(path: &Path) -> bool {
    let name = file_name(path);
    let (stem, extension) = stem_and_extension(&name);
    let is_code = !PROSE_EXTENSIONS.contains(&extension) && !DATA_EXTENSIONS.contains(&extension);
    let holds_tests = |folder: &str| {
        TEST_FOLDERS.contains(&folder)
            || SPEC_FOLDERS.contains(&folder) && is_code
            || TEST_FOLDER_ENDINGS.iter().any(|ending| folder.ends_with(ending))
    };
    let mut folders = path.parent().into_iter().flatten();
    !stem.eq_ignore_ascii_case("readme")
        && folders.any(|folder| holds_tests(&folder.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layouts_of_common_languages_are_known() {
        let paths = "test.sh run-tests.sh app/tests.py test_cart.py cart_test.go web/cart.test.tsx \
            web/cart.spec.js web/__tests__/cart.js src/test/java/Cart.java CartTest.kt CartIT.java \
            Shop.Tests/Cart.cs Tests/ShopTests/Cart.swift spec/models/cart.rb cart_spec.rb t/cart.t \
            tests/golden/out.txt pkg/testdata/in.json conftest.py jest.config.ts cart.feature";
        for path in paths.split_whitespace() {
            assert!(is_test(Path::new(path), &[]), "{path}");
        }
    }

    #[test]
    fn names_that_only_look_alike_are_not_tests() {
        let paths = "latest.py contest.rs testimony.js PodSpec.java src/spec.rs docs/testing.md \
            specs/cart.md .github/workflows/test.yml tests/README.md protests/list.py check.sh";
        for path in paths.split_whitespace() {
            assert!(!is_test(Path::new(path), &[]), "{path}");
        }
    }

    #[test]
    fn a_checking_script_counts_once_the_check_runs_it_but_the_code_under_test_does_not() {
        let commands = ["sh -n lib.sh && ./scripts/check.sh".to_owned()];
        assert!(is_test(Path::new("scripts/check.sh"), &commands));
        assert!(!is_test(Path::new("lib.sh"), &commands));
    }
}
