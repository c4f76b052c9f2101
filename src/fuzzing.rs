//! The fuzz targets by name, for `scripts/fuzz` and for a seeded test. They are no part of the interface.

use pcc_core::config::{CommittedSettings, KEYS, Settings};
use pcc_core::invariants::windows_encodings;
use pcc_run::templates::Template;

/// A function that checks an invariant for one input, and panics if it does not hold.
type Target = fn(&[u8]);

/// The targets by name. Each has its seeds in `fuzz/seeds/NAME.txt`.
const TARGETS: [(&str, Target); 32] = [
    ("claim-target", pcc_repo::coordination::claims::invariants::target),
    ("config", config),
    ("daytona", pcc_sandbox::remote::invariants::daytona),
    ("e2b", pcc_sandbox::remote::invariants::e2b),
    ("environment", pcc_run::environment::invariants::check_detection),
    ("events", pcc_agent::invariants::check_agent_output),
    ("frames", pcc_sandbox::invariants::frames),
    ("git-output", pcc_git::invariants::check_git_output),
    ("globs", pcc_core::invariants::check_globs),
    ("hook", pcc_agent::invariants::check_hook_input),
    ("hook-script", pcc_repo::hook_trust::check_hook_script),
    ("inert-text", pcc_repo::forge::invariants::check_inert_text),
    ("job-log", pcc_workflow::forge::invariants::check_job_log),
    ("lock-file", pcc_workflow::land::invariants::check_lock_files),
    ("merge", pcc_merge::invariants::check_any_merge),
    ("meter", pcc_agent::invariants::check_metering),
    ("output", pcc_core::invariants::check_program_output),
    ("proxy", pcc_run::invariants::proxy),
    ("pull-request", pcc_workflow::publish::invariants::check_pull_request_body),
    ("registry-proxy", pcc_run::invariants::registry_proxy),
    ("remote", pcc_repo::forge::invariants::check_address),
    ("resumable-stream", pcc_sandbox::remote::invariants::resumable_stream),
    ("review", pcc_workflow::review::invariants::check_review_draft),
    ("script", pcc_repo::install::invariants::check_script_edit),
    ("secrets", pcc_core::invariants::check_redaction),
    ("settings", pcc_repo::install::invariants::check_settings_edit),
    ("ssh-agent", pcc_run::invariants::ssh_agent),
    ("tasks", pcc_agent::invariants::check_task_file),
    ("template", template),
    ("test-edits", pcc_repo::integration::changed_tests::invariants::check_test_edits),
    ("text", pcc_core::invariants::check_text_decoding),
    ("values", pcc_core::invariants::check_value_round_trips),
];

pub fn fuzz_target(name: &str) -> Option<Target> {
    TARGETS.iter().find(|(own, _)| *own == name).map(|(_, target)| *target)
}

fn config(input: &[u8]) {
    let read = |bytes: &[u8]| {
        let mut settings = Settings::default();
        settings.committed = Ok(CommittedSettings::parse(bytes).ok()?);
        let from_the_file = KEYS.iter().map(|key| (key, settings.lookup(*key)));
        let from_the_file = from_the_file
            .filter(|(_, (source, _))| *source == pcc_core::config::SettingSource::Committed);
        let values = from_the_file.map(|(key, (_, values))| {
            assert!(
                !values.iter().any(|value| key.needs_approval(value)),
                "{} is let in",
                key.name
            );
            (key.name, values)
        });
        Some(values.collect::<Vec<_>>())
    };
    let Some(values) = read(input) else { return };
    let [in_utf16, ..] = windows_encodings(&pcc_core::decode::text(input).unwrap());
    assert_eq!(read(&in_utf16), Some(values));
}

fn template(input: &[u8]) {
    if let Ok(template) = Template::parse(input) {
        assert_eq!(Template::parse(template.to_toml().as_bytes()), Ok(template));
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::{TARGETS, fuzz_target};

    fn folder() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds")
    }

    /// Decodes the escapes in a seed, as `printf %b` does in `scripts/fuzz`.
    fn unescaped(mut line: &[u8]) -> Vec<u8> {
        let next = || {
            let (byte, rest) = match line {
                [b'\\', b'\\', rest @ ..] => (b'\\', rest),
                [b'\\', b'n', rest @ ..] => (b'\n', rest),
                [b'\\', b'x', rest @ ..] => (
                    u8::from_str_radix(str::from_utf8(&rest[..2]).unwrap(), 16).unwrap(),
                    &rest[2..],
                ),
                [b'\\', ..] => panic!("an unknown escape at {}", line.escape_ascii()),
                _ => line.split_first().map(|(byte, rest)| (*byte, rest))?,
            };
            line = rest;
            Some(byte)
        };
        std::iter::from_fn(next).collect()
    }

    /// Generates seeds in which a few stretches are replaced, each by a byte or by a part of some seed.
    fn mutations(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let part =
            (select(seeds.clone()), any::<Index>(), 0..12usize).prop_map(|(seed, at, len)| {
                seed[at.index(seed.len())..].iter().copied().take(len).collect::<Vec<_>>()
            });
        let new = prop_oneof![part, any::<u8>().prop_map(|byte| vec![byte])];
        let changes = prop::collection::vec((any::<Index>(), 0..4usize, new), 1..4);
        (select(seeds), changes).prop_map(|(mut input, changes)| {
            for (at, len, new) in changes {
                let start = at.index(input.len() + 1);
                input.splice(start..input.len().min(start + len), new);
            }
            input
        })
    }

    /// Returns the first input at which the target panics.
    fn find(name: &str) -> Option<String> {
        let text = std::fs::read_to_string(folder().join(format!("{name}.txt"))).unwrap();
        let seeds: Vec<_> = text.lines().map(|line| unescaped(line.as_bytes())).collect();
        let strategy = mutations(seeds.clone());
        let mut random = TestRunner::deterministic();
        let count = if name == "merge" { 50 } else { 500 };
        let mutated = (0..count).map(|_| strategy.new_tree(&mut random).unwrap().current());
        let target = fuzz_target(name).unwrap();
        let breaks = |input: &Vec<u8>| std::panic::catch_unwind(|| target(input)).is_err();
        let input = seeds.into_iter().chain(mutated).find(breaks)?;
        Some(format!("{name}: {}", input.escape_ascii()))
    }

    #[test]
    fn no_seed_and_no_mutation_of_one_breaks_an_invariant() {
        assert_eq!(folder().read_dir().unwrap().count(), TARGETS.len());
        assert_eq!(TARGETS.iter().filter_map(|(name, _)| find(name)).collect::<Vec<_>>(), [""; 0]);
    }
}
