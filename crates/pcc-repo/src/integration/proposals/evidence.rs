//! Tells whether the failure of a check on a variant comes from running the code, or only from reading it, as a
//! compiler, a linter or a formatter does.

use std::sync::LazyLock;

use pcc_core::CheckResult;
use regex::{Regex, RegexSet};

/// What test runners print about a test that has failed, and programs about an error while they run.
const FAILURES_AT_RUN_TIME: [&str; 8] = [
    r"(?m)^\s*--- FAIL|^not ok\b|^FAILED\b|^FAIL[: ]",
    r"\b[1-9]\d* (tests? )?(failed|failing|failures?)\b",
    r"\b(Failures|Failed): +[1-9]",
    r"Traceback \(most recent call last\)",
    r"AssertionError|(?i)\bassertion\b.*\bfailed",
    r"panicked at|(?m)^panic: ",
    r"(?m)^\s+at .+:\d+\)?\r?$",
    r"Test Failed|short test summary",
];

/// How compilers, linters and formatters point at a place in a file.
const COMPLAINTS: [&str; 5] = [
    r"\.[A-Za-z]+(:\d+|\(\d+,\d+\))",
    r"(?m)^\s*\d+:\d+\s+(error|warning)",
    r"(?m)^In .+ line \d+:",
    r"(?i)syntax ?error|IndentationError|parse error",
    r"(?i)would reformat|(?m)^Diff in |^\[warn\] ",
];

/// The command lines of common test runners.
const TEST_COMMAND: &str = r"(?x) (^ | [\s/;&|(]) (
    pytest | unittest | jest | vitest | mocha | rspec | phpunit | ctest | bats | nextest
    | (cargo | go | npm | pnpm | yarn | bun | deno | dotnet | make | mvn | gradlew? | swift | mix | just | rake)
      (\s+ (run | [-+]\S+))* \s+ test
) ($ | [\s;&|):])";

/// The options with which a test runner only builds or lists its tests.
const OPTIONS_THAT_RUN_NOTHING: [&str; 3] = ["--no-run", "--collect-only", "--list"];

/// Whether a failure shows that the check runs the code that a variant lacks. `lacks_name_in_tests` says that the
/// variant's tests name something that it does not have, which a compiler sees without running them.
pub fn is_evidence(failure: &CheckResult, lacks_name_in_tests: bool) -> bool {
    static AT_RUN_TIME: LazyLock<RegexSet> = LazyLock::new(|| set_of(&FAILURES_AT_RUN_TIME));
    static COMPLAINT: LazyLock<RegexSet> = LazyLock::new(|| set_of(&COMPLAINTS));

    if AT_RUN_TIME.is_match(&failure.output) {
        true
    } else if lacks_name_in_tests {
        // The same command has passed on the proposal, so it ran the tests that do not compile here.
        runs_tests(failure)
    } else {
        !COMPLAINT.is_match(&failure.output)
    }
}

fn set_of(patterns: &[&str]) -> RegexSet {
    RegexSet::new(patterns).expect("the patterns are valid")
}

fn runs_tests(failure: &CheckResult) -> bool {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(TEST_COMMAND).expect("the pattern is valid"));
    let names_runner = COMMAND.is_match(&failure.command)
        && !OPTIONS_THAT_RUN_NOTHING.iter().any(|option| failure.command.contains(option));
    names_runner || failure.output.contains("[build failed]")
}

#[cfg(test)]
mod tests {
    use pcc_core::Oid;

    use super::*;

    fn counts(command: &str, output: &str, lacks_name_in_tests: bool) -> bool {
        let failure = CheckResult {
            failed_in_setup: false,
            exit_code: Some(1),
            command: command.to_owned(),
            commit: Oid::parse(&"1".repeat(40)).unwrap(),
            passed: false,
            detail: None,
            duration_ms: 0,
            output: output.to_owned(),
            reused: false,
            failures: 1,
        };
        is_evidence(&failure, lacks_name_in_tests)
    }

    #[test]
    fn a_failed_test_counts_whatever_runs_it() {
        for output in [
            "test_a.py:3: AssertionError\n1 failed, 2 passed in 0.1s",
            "--- FAIL: TestPrice (0.00s)\n    price_test.go:9: got 1",
            "thread 'price' panicked at src/lib.rs:9:5",
            "TypeError: f is not a function\n    at Object.<anonymous> (/w/a.js:3:1)",
            "Tests run: 4, Failures: 1, Errors: 0",
        ] {
            assert!(counts("./ci", output, true), "{output}");
        }
    }

    #[test]
    fn a_complaint_about_the_text_does_not_count() {
        for output in [
            "a.py:3:5: F821 undefined name 'x'\nFound 1 error.",
            "error[E0063]: missing field `b`\n --> src/lib.rs:3:5",
            "a.ts(3,5): error TS2554: Expected 2 arguments",
            "  3:5  error  'x' is not defined  no-undef",
            "Would reformat: a.py",
        ] {
            assert!(!counts("lint && cargo test", output, false), "{output}");
        }
    }

    #[test]
    fn tests_that_do_not_compile_count_only_if_the_check_would_run_them() {
        let output = "a_test.go:3:5: unknown field Tax";
        for command in ["go test ./...", "go vet && go test", "cargo -q test", "npm run test:unit"]
        {
            assert!(counts(command, output, true), "{command}");
        }
        for command in ["go vet ./...", "cargo check --tests", "cargo test --no-run", "mypy test"] {
            assert!(!counts(command, output, true) && !counts(command, "", true), "{command}");
        }
    }
}
