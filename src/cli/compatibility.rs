//! Compares the commands, flags, settings and variables with their record. These tests are inside
//! the program, since hidden commands and flags cannot be seen from outside.

#[path = "../../tests/cli/compatibility/record.rs"]
mod record;

use std::collections::BTreeSet;
use std::path::Path;

use clap::{Arg, Command, CommandFactory};
use pcc_core::config::KEYS;

use super::args::Cli;

/// Returns the facts of a flag or a positional argument, such as `--force is a switch`.
fn argument_facts(arg: &Arg) -> Vec<String> {
    let value_count = arg.get_num_args().expect("the command is built");
    let form = match (value_count.min_values(), value_count.max_values()) {
        (_, 0) => "is a switch",
        (0, _) => "may take a value",
        _ => "takes a value",
    };
    let mut facts = vec![form.to_owned()];

    for alias in arg.get_all_aliases().unwrap_or_default() {
        facts.push(format!("is also --{alias}"));
    }
    for short in arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default())
    {
        facts.push(format!("is also -{short}"));
    }
    if matches!(arg.get_action(), clap::ArgAction::Append) {
        facts.push("repeats".to_owned());
    }
    if arg.is_last_set() {
        facts.push("follows --".to_owned());
    }
    if value_count.takes_values() {
        for value in arg.get_default_values() {
            facts.push(format!("defaults to {value:?}"));
        }
        for value in arg.get_possible_values() {
            facts.push(format!("accepts {}", value.get_name()));
        }
    }

    let name = match arg.get_index() {
        Some(position) => format!("argument {position}"),
        None => format!("--{}", arg.get_long().expect("every flag has a long form")),
    };
    facts.iter().map(|fact| format!("{name} {fact}")).collect()
}

/// Adds the facts of a command and of its subcommands to `all`. `path` is its name, such as
/// `sandbox logs`.
fn add_command_facts(command: &Command, path: &str, all: &mut BTreeSet<String>) {
    let is_inherited = |arg: &Arg| path != "pcc" && (arg.is_global_set() || arg.get_id() == "help");
    let own_args: Vec<_> = command.get_arguments().filter(|arg| !is_inherited(arg)).collect();
    // The required arguments are a single fact, since requiring one more is a break too.
    let required = own_args.iter().filter(|arg| arg.is_required_set()).map(|arg| {
        arg.get_long().map_or_else(|| format!("{}", arg.get_index().unwrap()), str::to_owned)
    });
    let mut facts = vec![format!("requires [{}]", required.collect::<Vec<_>>().join(", "))];
    facts.extend(command.get_all_aliases().map(|alias| format!("is also {alias}")));
    facts.extend(own_args.into_iter().flat_map(argument_facts));
    all.extend(facts.iter().map(|fact| format!("{path}: {fact}")));
    for subcommand in command.get_subcommands().filter(|subcommand| subcommand.get_name() != "help")
    {
        add_command_facts(
            subcommand,
            format!("{path} {}", subcommand.get_name()).trim_start_matches("pcc "),
            all,
        );
    }
}

#[test]
fn every_command_and_flag_is_as_recorded() {
    let mut root = Cli::command();
    let mut all = BTreeSet::new();
    root.build();
    add_command_facts(&root, "pcc", &mut all);
    record::check("flags", &all);
}

#[test]
fn every_setting_is_as_recorded() {
    let mut all = BTreeSet::new();
    for key in KEYS {
        let mut facts = vec![format!("is of the kind {:?}", key.kind)];
        facts.extend(key.default.map(|value| format!("defaults to {value:?}")));
        facts.extend(key.environment_variables().iter().map(|name| format!("is read from {name}")));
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

/// No table lists the variables that are not settings, so this takes those that both the manual and
/// the source name.
#[test]
fn every_other_variable_is_as_recorded() {
    let manual =
        concat!(include_str!("../../docs/settings.md"), include_str!("../../docs/sessions.md"));
    let source = source();
    let quoted: BTreeSet<_> = source.split('"').collect();
    let words =
        manual.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let is_variable = |word: &&str| {
        word.trim_matches('_').contains('_')
            && *word == word.to_uppercase()
            && quoted.contains(word)
    };
    record::check("variables", &words.filter(is_variable).map(str::to_owned).collect());
}
