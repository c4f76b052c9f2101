//! Finds the files of the user's own agent that a sandbox needs in order to run it.

use std::path::{Path, PathBuf};

use pcc_agent::claude;
use pcc_core::sandbox_options::Options;

/// Programs that an agent looks for in its own folder.
const HELPERS: [&str; 1] = ["codex-code-mode-host"];

/// The user's own installation of an agent.
#[derive(Clone, Copy)]
pub struct AgentFiles<'a> {
    /// The command by which the agent is called.
    pub name: &'a str,
    pub program: &'a Path,
}

/// A file or folder of the agent that a sandbox gets.
#[derive(Debug, PartialEq)]
pub struct AgentFile {
    /// Its path on the host.
    pub source: PathBuf,
    /// Its path below the folder that holds the agent in the sandbox.
    pub relative_path: PathBuf,
}

impl<'a> AgentFiles<'a> {
    /// Returns the agent that the options name, if they name one.
    pub fn from_options(options: &'a Options) -> Option<Self> {
        Some(Self {
            name: options.agent_name.as_deref().unwrap_or(claude::PROGRAM),
            program: options.agent.as_deref()?,
        })
    }

    /// Returns the folder of the npm package, if the program is a script in one.
    fn npm_package(&self) -> Option<&Path> {
        if self.program.extension()? != "js" {
            return None;
        }
        self.program.ancestors().skip(1).find(|folder| is_npm_package(folder))
    }

    /// Returns the program's path below the folder that holds the agent in the sandbox.
    pub fn relative_program(&self) -> &Path {
        let root = self.npm_package().or(self.program.parent());
        root.and_then(|root| self.program.strip_prefix(root).ok()).unwrap_or(self.program)
    }

    /// Lists the agent's whole npm package, or else its program and its helpers.
    pub fn files(&self) -> Vec<AgentFile> {
        if let Some(package) = self.npm_package() {
            return vec![AgentFile { source: package.to_owned(), relative_path: PathBuf::new() }];
        }
        let mut files = vec![AgentFile {
            source: self.program.to_owned(),
            relative_path: self.relative_program().to_owned(),
        }];
        for helper in HELPERS.iter().filter(|helper| helper.starts_with(self.name)) {
            files.push(AgentFile {
                source: self.program.with_file_name(helper),
                relative_path: helper.into(),
            });
        }
        files.retain(|file| file.source.exists());
        files
    }

    /// Like [`Self::files`], for a folder on PATH, where the program must have the name that it is called by.
    pub fn files_for_bin_folder(&self) -> Vec<AgentFile> {
        let mut files = self.files();
        for file in &mut files {
            if file.source == self.program {
                file.relative_path = self.name.into();
            }
        }
        files
    }
}

/// Returns whether a folder is `node_modules/NAME` or `node_modules/@SCOPE/NAME`.
fn is_npm_package(folder: &Path) -> bool {
    let is_modules = |folder: &Path| folder.ends_with("node_modules");
    let Some(parent) = folder.parent() else { return false };
    let is_scope = parent.file_name().is_some_and(|name| name.to_string_lossy().starts_with('@'));
    is_modules(parent) || (is_scope && parent.parent().is_some_and(is_modules))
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
            (script.relative_program(), &*script.files()[0].source),
            ("dist/index.js".as_ref(), "/lib/node_modules/@google/cli".as_ref())
        );
        assert_eq!(
            AgentFiles { name: "sh", program: "/bin/sh".as_ref() }.files(),
            [AgentFile { source: "/bin/sh".into(), relative_path: "sh".into() }]
        );
    }
}
