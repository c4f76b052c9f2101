//! The commands and their examples, as the program's own help gives them.

use super::World;

/// The first words of the indented lines under each heading that is wanted.
fn entries(help: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let lines = sections.filter(|(title, _)| is_wanted(title)).flat_map(|(_, body)| body.lines());
    let starts = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    starts.filter(|word| !["", "help"].contains(word)).map(str::to_owned).collect()
}

impl World {
    pub fn help_of(&self, command: &str) -> String {
        self.pcc(&command.split_whitespace().chain(["-h"]).collect::<Vec<_>>()).exits(0).stdout
    }

    /// Such as `status` and `sandbox logs`.
    pub fn commands(&self) -> Vec<String> {
        let with_its_own = |name: String| {
            let is_a_list = |title: &str| ["Commands", "Subcommands"].contains(&title);
            let inner = entries(&self.help_of(&name), is_a_list);
            let inner: Vec<_> = inner.iter().map(|verb| format!("{name} {verb}")).collect();
            [vec![name], inner].concat()
        };
        let outer = entries(&self.help_of(""), |title| title != "Options");
        let all: Vec<_> = outer.into_iter().flat_map(with_its_own).collect();
        assert!(
            ["status", "sandbox logs", "config get"].iter().all(|it| all.contains(&it.to_string()))
        );
        all
    }

    /// Each as the words after `git pcc`.
    pub fn examples_of(&self, command: &str) -> Vec<Vec<String>> {
        let help = self.help_of(command);
        let (_, examples) = help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        examples.lines().filter_map(|line| shlex::split(line.strip_prefix("  git pcc ")?)).collect()
    }
}
