//! Reads the list of commands, and their examples, from the program's own help.

use super::World;

/// Returns the first word of each indented line, in the sections whose heading `is_wanted`.
fn listed_names(help: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let lines = sections.filter(|(title, _)| is_wanted(title)).flat_map(|(_, body)| body.lines());
    let starts = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    starts.filter(|word| !["", "help"].contains(word)).map(str::to_owned).collect()
}

impl World {
    /// Returns the output of `git pcc COMMAND -h`.
    pub fn help_of(&self, command: &str) -> String {
        self.pcc(&command.split_whitespace().chain(["-h"]).collect::<Vec<_>>()).exits(0).stdout
    }

    /// Returns every command and subcommand, such as `status` and `sandbox logs`.
    pub fn commands(&self) -> Vec<String> {
        let lists_subcommands = |title: &str| ["Commands", "Subcommands"].contains(&title);
        let mut commands = Vec::new();
        for name in listed_names(&self.help_of(""), |title| title != "Options") {
            commands.push(name.clone());
            for subcommand in listed_names(&self.help_of(&name), lists_subcommands) {
                commands.push(format!("{name} {subcommand}"));
            }
        }

        // If the layout of the help changes, callers must not get an empty list and pass.
        for known in ["status", "sandbox logs", "config get"] {
            assert!(commands.iter().any(|command| command == known), "the help lacks {known}");
        }
        commands
    }

    /// Returns the examples in a command's help, each as the arguments that follow `git pcc`.
    pub fn examples_of(&self, command: &str) -> Vec<Vec<String>> {
        let help = self.help_of(command);
        let (_, examples) = help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        examples.lines().filter_map(|line| shlex::split(line.strip_prefix("  git pcc ")?)).collect()
    }
}
