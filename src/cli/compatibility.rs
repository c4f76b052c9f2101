//! Holds the commands, flags, settings and variables to their record. Hidden ones cannot be seen from outside the program.

#[path = "../../tests/cli/compatibility/record.rs"]
mod record;

use std::collections::BTreeSet;
use std::path::Path;

use clap::{Arg, Command, CommandFactory};
use pcc_core::config::KEYS;

use super::args::Cli;

fn of_argument(arg: &Arg) -> Vec<String> {
    let longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
    let shorts = arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default());
    let name = match arg.get_index() {
        Some(place) => format!("argument {place}"),
        None => format!("--{}", arg.get_long().expect("every flag has a long form")),
    };
    let count = arg.get_num_args().expect("the command is built");
    let form = match (count.min_values(), count.max_values()) {
        (_, 0) => "is a switch",
        (0, _) => "may take a value",
        _ => "takes a value",
    };
    let repeats = matches!(arg.get_action(), clap::ArgAction::Append);
    let others = longs.skip(1).map(|it| format!("--{it}")).chain(shorts.map(|it| format!("-{it}")));
    let mut facts = vec![form.to_owned()];
    facts.extend(others.map(|it| format!("is also {it}")));
    facts.extend(repeats.then(|| "repeats".to_owned()));
    facts.extend(arg.is_last_set().then(|| "follows --".to_owned()));
    if count.takes_values() {
        facts.extend(arg.get_default_values().iter().map(|it| format!("defaults to {it:?}")));
        facts.extend(
            arg.get_possible_values().iter().map(|it| format!("accepts {}", it.get_name())),
        );
    }
    facts.iter().map(|fact| format!("{name} {fact}")).collect()
}

fn of_command(command: &Command, path: &str, all: &mut BTreeSet<String>) {
    let is_inherited = |arg: &Arg| path != "pcc" && (arg.is_global_set() || arg.get_id() == "help");
    let own: Vec<_> = command.get_arguments().filter(|arg| !is_inherited(arg)).collect();
    // In one entry, since one more of them is a break too.
    let required = own.iter().filter(|arg| arg.is_required_set()).map(|arg| {
        arg.get_long().map_or_else(|| format!("{}", arg.get_index().unwrap()), str::to_owned)
    });
    let mut facts = vec![format!("requires [{}]", Vec::from_iter(required).join(", "))];
    facts.extend(command.get_all_aliases().map(|alias| format!("is also {alias}")));
    facts.extend(own.into_iter().flat_map(of_argument));
    all.extend(facts.iter().map(|fact| format!("{path}: {fact}")));
    for inner in command.get_subcommands().filter(|it| it.get_name() != "help") {
        of_command(inner, format!("{path} {}", inner.get_name()).trim_start_matches("pcc "), all);
    }
}

#[test]
fn every_command_and_flag_is_as_recorded() {
    let mut root = Cli::command();
    let mut all = BTreeSet::new();
    root.build();
    of_command(&root, "pcc", &mut all);
    record::check("flags", &all);
}

#[test]
fn every_setting_is_as_recorded() {
    let mut all = BTreeSet::new();
    for key in KEYS {
        let mut facts = vec![format!("is of the kind {:?}", key.kind)];
        facts.extend(key.default.map(|value| format!("defaults to {value:?}")));
        facts.extend(key.variables().iter().map(|name| format!("is read from {name}")));
        all.extend(facts.iter().map(|fact| format!("{}: {fact}", key.name)));
    }
    record::check("settings", &all);
}

/// Returns the text of all Rust files of the program and its libraries.
fn source() -> String {
    let mut source = String::new();
    for folder in ["src", "crates"] {
        for entry in walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                source += &std::fs::read_to_string(path).unwrap();
            }
        }
    }
    source
}

/// No table has them, so they are those that both the manual and the source name.
#[test]
fn every_other_variable_is_as_recorded() {
    let manual =
        concat!(include_str!("../../docs/settings.md"), include_str!("../../docs/sessions.md"));
    let source = source();
    let quoted: BTreeSet<_> = source.split('"').collect();
    let words = manual.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let is_one = |word: &&str| {
        word.trim_matches('_').contains('_')
            && *word == word.to_uppercase()
            && quoted.contains(word)
    };
    record::check("variables", &words.filter(is_one).map(str::to_owned).collect());
}
