//! Examines the text of tests, to tell whether an edit only adds to them, and which parts of a source file are
//! tests.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use pcc_merge::outline;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

const MAX_DIFF_TIME: Duration = Duration::from_secs(1);
const IMPORT_STARTS: [&str; 5] = ["import ", "from ", "use ", "using ", "#include"];
/// Lines that keep the code after them from running, or from failing.
const DISABLING_LINES: [&str; 8] =
    ["return", "exit", "exit 0", "true", "set +e", "/*", "if false:", "sys.exit(0)"];
/// The prefixes, in lower case, of lines that tell a test runner to skip a test.
const DISABLING_STARTS: [&str; 15] = [
    "@pytest.mark.skip",
    "@pytest.mark.xfail",
    "@unittest.skip",
    "@unittest.expectedfailure",
    "@skip",
    "@disabled",
    "@ignore",
    "#[ignore",
    "[ignore",
    "pytestmark = pytest.mark.skip",
    "pytest.skip(",
    "self.skiptest(",
    "t.skip",
    "this.skip(",
    "skip ",
];

/// Whether `new` still has every test of `old` as it was, and has switched none of them off.
pub fn is_only_added_to(old: &[u8], new: &[u8]) -> bool {
    let old = String::from_utf8_lossy(old);
    let new = String::from_utf8_lossy(new);
    let old = significant_lines(&old);
    let new = significant_lines(&new);
    let deadline = Some(Instant::now() + MAX_DIFF_TIME);
    capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline).iter().all(|hunk| {
        let removed = &old[hunk.old_range()];
        let added = &new[hunk.new_range()];
        hunk.tag() == DiffTag::Equal
            || !disables_tests(added) && removed.iter().all(|line| is_widened_import(line, added))
    })
}

/// Returns the lines without blank ones and comments, and without the comma that a list's last item gains when the
/// list grows.
fn significant_lines(text: &str) -> Vec<&str> {
    let is_significant =
        |line: &&str| !line.is_empty() && !line.starts_with("# ") && !line.starts_with("// ");
    text.lines().map(|line| line.trim().trim_end_matches(',')).filter(is_significant).collect()
}

/// Whether a removed line is an import all of whose names are among the lines that took its place.
fn is_widened_import(line: &str, added: &[&str]) -> bool {
    fn words(line: &str) -> impl Iterator<Item = &str> {
        line.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
    }
    if !IMPORT_STARTS.iter().any(|start| line.starts_with(start)) && !line.contains("require(") {
        return false;
    }
    let kept: HashSet<&str> = added.iter().flat_map(|line| words(line)).collect();
    words(line).all(|word| kept.contains(word))
}

/// Whether added lines switch off existing tests. Only the last of them stands directly before existing code, so an
/// earlier one belongs to a new test.
fn disables_tests(added: &[&str]) -> bool {
    let Some(last) = added.last() else { return false };
    let last = last.trim_end_matches(';').to_lowercase();
    DISABLING_LINES.contains(&last.as_str())
        || DISABLING_STARTS.iter().any(|start| last.starts_with(start))
        || added.iter().any(|line| line.contains(".only("))
}

/// Whether files of this kind keep tests beside the code that they test, as Rust's do.
pub fn may_have_inline_tests(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}

/// A source file, divided into its tests and everything else.
pub struct CodeAndTests {
    pub code: Vec<u8>,
    pub tests: Vec<u8>,
}

pub fn split_code_and_tests(path: &Path, text: &[u8]) -> CodeAndTests {
    let mut parts = CodeAndTests { code: Vec::new(), tests: Vec::new() };
    let mut copied_up_to = 0;
    for range in inline_tests(path, text) {
        parts.code.extend(&text[copied_up_to..range.start]);
        parts.tests.extend(&text[range.clone()]);
        parts.tests.push(b'\n');
        copied_up_to = range.end;
    }
    parts.code.extend(&text[copied_up_to..]);
    parts
}

/// Returns the byte ranges of the top-level definitions that have a test attribute.
pub fn inline_tests(path: &Path, text: &[u8]) -> Vec<Range<usize>> {
    let has_marker = |text: &[u8]| {
        let markers = ["#[cfg(test)]", "#[test]", "::test]"];
        markers.iter().any(|marker| memchr::memmem::find(text, marker.as_bytes()).is_some())
    };
    if !has_marker(text) {
        return Vec::new();
    }
    let definitions = outline::outermost_definitions(path, text).unwrap_or_default();
    let tests = definitions
        .into_iter()
        .filter(|definition| has_marker(&text[definition.attributes.clone()]));
    tests.map(|definition| definition.whole).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: &str = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n";

    fn keeps_the_tests(old: &str, new: &str) -> bool {
        is_only_added_to(TESTS.as_bytes(), TESTS.replacen(old, new, 1).as_bytes())
    }

    #[test]
    fn new_tests_assertions_and_imports_weaken_nothing() {
        for (old, new) in [
            ("5\n", "5\n\n@pytest.mark.skip\ndef test_later():\n    assert later()\n"),
            ("5\n", "5\n    assert add(0, 0) == 0"),
            ("import add", "import add, sub"),
            ("import add", "import (\n    add,\n    sub,\n)"),
            ("\n\n", "\r\n\r\n# Sums.\r\n"),
        ] {
            assert!(keeps_the_tests(old, new), "{new}");
        }
    }

    #[test]
    fn changing_removing_or_switching_off_a_test_is_seen() {
        for (old, new) in [
            ("== 5", "== 0"),
            ("assert add", "pass\n    # assert add"),
            ("from calc", "from fake"),
            ("def test", "@pytest.mark.skip(reason='slow')\ndef test"),
            ("    assert", "    return\n    assert"),
        ] {
            assert!(!keeps_the_tests(old, new), "{new}");
        }
    }

    #[test]
    fn a_rust_file_is_divided_into_code_and_tests() {
        let tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn t() {}\n}";
        let parts = split_code_and_tests(
            "a.rs".as_ref(),
            format!("fn f() {{}}\n{tests}\nfn g() {{}}").as_bytes(),
        );
        assert_eq!(parts.code, b"fn f() {}\n\nfn g() {}");
        assert_eq!(parts.tests.trim_ascii(), tests.as_bytes());
    }
}
