//! Adds the groups and the examples to clap's help. Only a request for help pays for that.

mod catalog;
pub mod manual;
#[cfg(test)]
mod reference;

use clap::{Command, CommandFactory};

use super::args::Cli;
use super::output::{self, BOLD, paint};
use catalog::{GROUPS, Group};

const WIDTH: usize = 110;
const CLOSING: &str = "\
With no command, it shows the status. `git pcc COMMAND -h` has a command's options and examples.
`git pcc --help` opens the man page, once `git pcc install` has put it in place.";

/// Returns the definition of the command line, with all of its help.
pub fn command() -> Command {
    command_for_width(output::width(std::io::stdout()).map_or(WIDTH, |columns| columns.min(WIDTH)))
}

fn command_for_width(columns: usize) -> Command {
    let plain = Cli::command();
    let listing: String = GROUPS.iter().map(|group| listing(&plain, group, columns)).collect();
    let general = paint(BOLD.underline(), "Options:");
    plain
        .clone()
        .mut_subcommands(|inner| with_examples(&plain, inner, &[]))
        .term_width(columns)
        .after_help(CLOSING)
        .help_template(format!(
            "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{general}\n{{options}}{{after-help}}"
        ))
}

fn listing(root: &Command, group: &Group, columns: usize) -> String {
    let width = documented(root).map(|command| command.get_name().len()).max().unwrap_or(0);
    let row = |command: &Command| {
        let aliases = command.get_visible_aliases().map(|alias| format!(" [alias: {alias}]"));
        let about = about(command) + &aliases.collect::<String>();
        let about = textwrap::fill(&about, columns.saturating_sub(width + 4).max(20));
        let name = paint(BOLD, format_args!("{:width$}", command.get_name()));
        format!("  {name}  {}\n", output::hanging(&about, width + 4))
    };
    let rows: String = members(root, group).into_iter().map(row).collect();
    format!("{}\n{rows}\n", paint(BOLD.underline(), format_args!("{}:", group.title)))
}

fn with_examples(root: &Command, command: Command, above: &[&str]) -> Command {
    let name = command.get_name().to_owned();
    let path = [above, &[&name]].concat();
    let examples = examples(root, &path);
    let command = command.mut_subcommands(|inner| with_examples(root, inner, &path));
    if examples.is_empty() {
        return command;
    }
    let note = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    let title = paint(BOLD.underline(), if examples.len() == 1 { "Example:" } else { "Examples:" });
    command.after_help(format!("{note}{title}\n  {}", examples.join("\n  ")))
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// Returns the subcommands that the help lists.
fn documented(command: &Command) -> impl Iterator<Item = &Command> {
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
}

/// Returns the command and subcommands that these words begin with.
pub fn named_by<'a>(root: &Command, words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    words
        .scan(root, |command, word| {
            *command = command.find_subcommand(word)?;
            Some(word)
        })
        .collect()
}

fn command_path_of(root: &Command, example: &'static str) -> Vec<&'static str> {
    named_by(root, example.split(' ').skip(2))
}

/// Returns a command's own examples, or for one that has none, those of its subcommands.
fn examples(root: &Command, path: &[&str]) -> Vec<&'static str> {
    let all = GROUPS.iter().flat_map(|group| group.examples).copied();
    let (own, inner): (Vec<_>, Vec<_>) = all
        .filter(|example| command_path_of(root, example).starts_with(path))
        .partition(|example| command_path_of(root, example) == path);
    if own.is_empty() { inner } else { own }
}

/// Returns the commands of a group, in the order of their examples.
fn members<'a>(root: &'a Command, group: &Group) -> Vec<&'a Command> {
    let of_example = |example| root.find_subcommand(command_path_of(root, example).first()?);
    let mut members: Vec<_> = group.examples.iter().copied().filter_map(of_example).collect();
    members.dedup_by_key(|command| command.get_name());
    members
}

/// Returns a command and all below it, each with the words that name it.
fn with_descendants<'a>(
    command: &'a Command,
    above: &[&'a str],
) -> Vec<(Vec<&'a str>, &'a Command)> {
    let path = [above, &[command.get_name()]].concat();
    let below: Vec<_> =
        documented(command).flat_map(|inner| with_descendants(inner, &path)).collect();
    [vec![(path, command)], below].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses_as_the_command_that_it_stands_under() {
        let root = Cli::command();
        for example in GROUPS.iter().flat_map(|group| group.examples) {
            let words = shlex::split(example.strip_prefix("git ").expect(example)).expect(example);
            assert_eq!(words[0], "pcc", "{example}");
            let matches = root.clone().try_get_matches_from(&words).expect(example);
            let parsed =
                std::iter::successors(matches.subcommand(), |(_, command)| command.subcommand());
            assert_eq!(
                parsed.map(|(name, _)| name).collect::<Vec<_>>(),
                command_path_of(&root, example)
            );
            crate::cli::usage::parse(words.iter().map(Into::into).collect()).expect(example);
        }
    }

    #[test]
    fn every_command_has_an_example_and_is_in_one_group() {
        let root = Cli::command();
        let listed: Vec<_> = GROUPS.iter().flat_map(|group| members(&root, group)).collect();
        for (path, command) in documented(&root).flat_map(|inner| with_descendants(inner, &[])) {
            assert!(!examples(&root, &path).is_empty(), "give {path:?} an example in catalog.rs");
            let times = listed.iter().filter(|command| command.get_name() == path[0]).count();
            assert_eq!(times, 1, "keep the examples of {path:?} together in catalog.rs");
            let note = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(!note.contains("Example"), "move the examples of {path:?} to catalog.rs");
        }
    }
}
