//! The user's own agent, and the files beside it that it needs.

use std::path::{Path, PathBuf};

use pcc_agent::claude;

use crate::Options;

/// Programs that an agent looks for in its own folder.
const HELPERS: [&str; 1] = ["codex-code-mode-host"];

#[derive(Clone, Copy)]
pub struct AgentFiles<'a> {
    pub name: &'a str,
    pub program: &'a Path,
}

impl<'a> AgentFiles<'a> {
    /// Returns the agent that the options name, if they name one.
    pub(super) fn of(options: &'a Options) -> Option<Self> {
        Some(Self {
            name: options.agent_name.as_deref().unwrap_or(claude::PROGRAM),
            program: options.agent.as_deref()?,
        })
    }
}

impl AgentFiles<'_> {
    /// The npm package, if the program is a script in one.
    fn package(&self) -> Option<&Path> {
        let is_modules = |dir: &Path| dir.ends_with("node_modules");
        let is_scope = |dir: &Path| {
            dir.file_name().is_some_and(|name| name.to_string_lossy().starts_with('@'))
        };
        let is_package = |dir: &&Path| {
            dir.parent().is_some_and(|above| {
                is_modules(above) || is_scope(above) && above.parent().is_some_and(is_modules)
            })
        };
        self.program.extension().filter(|ending| *ending == "js")?;
        self.program.ancestors().skip(1).find(is_package)
    }

    /// The program's place among the files that are shown.
    pub fn relative(&self) -> &Path {
        let root = self.package().or(self.program.parent());
        root.and_then(|root| self.program.strip_prefix(root).ok()).unwrap_or(self.program)
    }

    /// What [`Self::shown`] has, for one folder on PATH, where the program has the name that it is called by.
    pub fn on_path(&self) -> Vec<(PathBuf, PathBuf)> {
        let renamed = |(file, place): (PathBuf, PathBuf)| {
            let place = if file == self.program { self.name.into() } else { place };
            (file, place)
        };
        self.shown().into_iter().map(renamed).collect()
    }

    /// Each file or folder to show, and its place among them.
    pub fn shown(&self) -> Vec<(PathBuf, PathBuf)> {
        if let Some(package) = self.package() {
            return vec![(package.to_owned(), PathBuf::new())];
        }
        let helpers = HELPERS
            .iter()
            .filter(|helper| helper.starts_with(self.name))
            .map(|helper| (self.program.with_file_name(helper), helper.into()));
        [(self.program.to_owned(), self.relative().to_owned())]
            .into_iter()
            .chain(helpers)
            .filter(|(file, _)| file.exists())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_brings_its_package_and_a_binary_does_not_bring_its_folder() {
        let script = AgentFiles {
            name: "gemini",
            program: "/lib/node_modules/@google/cli/dist/index.js".as_ref(),
        };
        assert_eq!(
            (script.relative(), &*script.shown()[0].0),
            ("dist/index.js".as_ref(), "/lib/node_modules/@google/cli".as_ref())
        );
        assert_eq!(
            AgentFiles { name: "sh", program: "/bin/sh".as_ref() }.shown(),
            [("/bin/sh".into(), "sh".into())]
        );
    }
}
