//! Finds the projects in a repository, and puts together one template and one check for all of them.

use std::collections::BTreeSet;

use super::ecosystem::{self, Condition, Ecosystem, first_fitting};
use super::files::{Files, folder_of};
use super::{Detection, versions};

/// How many folders below the top a project may be.
const MAX_DEPTH: usize = 3;
const MAX_PROJECTS: usize = 12;
/// What lies in a folder of such a name is not one of the repository's own projects.
const SKIPPED_FOLDERS: [&str; 27] = [
    "__tests__",
    "_examples",
    "bench",
    "benches",
    "benchmark",
    "benchmarks",
    "contrib",
    "demo",
    "demos",
    "doc",
    "docs",
    "e2e",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "node_modules",
    "playground",
    "samples",
    "scripts",
    "templates",
    "test",
    "testdata",
    "tests",
    "third_party",
    "vendor",
    "website",
];

/// One folder with one package manager.
struct Found<'a> {
    ecosystem: &'static Ecosystem,
    /// It is empty for the top one.
    folder: &'a str,
    /// The file that it was found by.
    source: String,
}

pub fn from_ecosystems(files: &Files) -> Detection {
    let mut detection = Detection::default();
    let mut projects = find_projects(files);
    for surplus in projects.split_off(projects.len().min(MAX_PROJECTS)) {
        detection
            .left_out
            .push(format!("{}, since only {MAX_PROJECTS} projects are set up", surplus.source));
    }

    let mut path = Vec::new();
    for project in &projects {
        if project.ecosystem.tool.is_some() {
            project.add_to(&mut detection, files);
            extend_with_new(
                &mut path,
                project.ecosystem.path.iter().map(|folder| project.on_path(folder)),
            );
        }
    }
    if !path.is_empty() {
        detection.template.env.insert("PATH".to_owned(), format!("{}:$PATH", path.join(":")));
    }
    if detection.check.is_empty()
        && let Some(project) = projects.iter().find(|project| project.ecosystem.tool.is_none())
    {
        project.add_to(&mut detection, files);
    }
    detection
}

/// Lists the projects, outer ones first.
fn find_projects<'a>(files: &'a Files) -> Vec<Found<'a>> {
    let is_searched = |folder: &&str| {
        let is_plain = |name: &str| !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&name);
        // The folder becomes part of patterns and of PATH, in which these characters mean something.
        folder.split('/').count() <= MAX_DEPTH
            && folder.split('/').all(is_plain)
            && !folder.contains(|letter: char| letter.is_control() || ":$*?[]{}\\".contains(letter))
    };
    let folders: BTreeSet<&str> = files.below("").map(folder_of).filter(is_searched).collect();
    let mut folders = Vec::from_iter(folders);
    folders.sort_by_key(|folder| folder.split_terminator('/').count());

    let mut projects: Vec<Found> = Vec::new();
    for folder in folders {
        for ecosystem in ecosystem::all() {
            if ecosystem.tool.is_none() && !folder.is_empty() {
                continue;
            }
            let Some(found) = ecosystem.found_by.iter().find_map(|sign| sign.find(files, folder))
            else {
                continue;
            };
            if !projects.iter().any(|outer| outer.includes(folder, ecosystem, files)) {
                projects.push(Found { ecosystem, folder, source: found.path });
            }
        }
    }
    projects
}

fn extend_with_new(list: &mut Vec<String>, items: impl IntoIterator<Item = String>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Found<'_> {
    /// Whether what a folder has for this package manager is a part of this project, and no project of its own.
    fn includes(&self, folder: &str, ecosystem: &Ecosystem, files: &Files) -> bool {
        if self.ecosystem.tool != ecosystem.tool
            || !std::path::Path::new(folder).starts_with(self.folder)
        {
            return false;
        }
        let has = |folder: &str, pattern: &str| {
            Condition::has_file(pattern).find(files, folder).is_some()
        };
        folder == self.folder
            || self.ecosystem.workspace_file.as_ref().is_some_and(|file| has(self.folder, file))
            || !ecosystem.own_project_files.iter().any(|pattern| has(folder, pattern))
    }

    /// Returns a path of the ecosystem's as one from the top of the repository.
    fn path_from_top(&self, path: &str) -> String {
        if self.folder.is_empty() || path.starts_with("$HOME") {
            path.to_owned()
        } else {
            format!("{}/{path}", self.folder)
        }
    }

    fn on_path(&self, folder: &str) -> String {
        if folder.starts_with("$HOME") {
            folder.to_owned()
        } else {
            format!("$PWD/{}", self.path_from_top(folder))
        }
    }

    fn with_words(&self, line: &str, files: &Files) -> String {
        let mut line = line.to_owned();
        for (name, choices) in &self.ecosystem.words {
            let text = first_fitting(choices, files, self.folder).unwrap_or_default();
            line = line.replace(&format!("{{{name}}}"), &text);
        }
        line
    }

    /// Returns a line that runs in the project's folder, with that project's programs before those of others.
    fn line_in_folder(&self, line: &str, files: &Files) -> String {
        let line = self.with_words(line, files);
        if self.folder.is_empty() {
            return line;
        }
        let folder = shlex::try_quote(self.folder).unwrap_or_default();
        let start = if self.folder.starts_with('-') { "./" } else { "" };
        match self.ecosystem.path.iter().find(|folder| !folder.starts_with("$HOME")) {
            Some(programs) => {
                format!("cd {start}{folder} || exit; PATH=\"$PWD/{programs}:$PATH\"; {line}")
            }
            None => format!("cd {start}{folder} || exit; {line}"),
        }
    }

    fn add_to(&self, detection: &mut Detection, files: &Files) {
        let Self { ecosystem, folder, .. } = *self;
        let lines = |lines: &[String]| -> Vec<_> {
            lines.iter().map(|line| self.line_in_folder(line, files)).collect()
        };
        let paths = |paths: &[String]| -> Vec<_> {
            paths.iter().map(|path| self.path_from_top(path)).collect()
        };

        let template = &mut detection.template;
        extend_with_new(
            &mut template.setup,
            ecosystem.install.iter().map(|line| self.with_words(line, files)),
        );
        template.setup.extend(lines(&ecosystem.setup));
        template.finish.extend(lines(&ecosystem.finish));
        template.build.extend(lines(&ecosystem.build));
        extend_with_new(&mut template.inputs, paths(&ecosystem.inputs));
        extend_with_new(&mut template.stubs, paths(&ecosystem.stubs));
        extend_with_new(&mut template.cache, paths(&ecosystem.cache));
        template.env.extend(ecosystem.env.clone());
        if let Some(tool) = &ecosystem.tool {
            template
                .tools
                .entry(tool.clone())
                .or_insert_with(|| versions::wanted(tool, files, folder));
            // A version manager's shim reads these, so set-up must see them too.
            extend_with_new(&mut template.inputs, versions::files_of(tool, files, folder));
        }

        detection.check.extend(
            first_fitting(&ecosystem.check, files, folder)
                .map(|line| self.line_in_folder(&line, files)),
        );
        detection.sources.push(self.source.clone());
    }
}
