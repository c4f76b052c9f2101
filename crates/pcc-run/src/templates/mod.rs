//! Finds, saves and deletes sandbox templates. They are built in or the user's own. A repository's is in `environment`.

mod as_typed;
mod service;
mod template;
pub(crate) mod tools;

use std::path::{Path, PathBuf};
use std::{fs, io};

use pcc_core::config::user_dirs;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::bounded;
use pcc_core::{SessionName, files, spelling};
use pcc_repo::project::Project;
use serde::Serialize;

pub use service::Service;
pub(crate) use service::is_service_name;
pub use template::{DETECTED, DETECTED_PLAIN, Dockerfile, Template};
pub(crate) use template::{SandboxVariables, globs};

/// The name that stands for the suggested template.
const AUTO: &str = "auto";

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("builtin/", $name, ".toml")))),*] };
}

/// The name and text of each built-in template. Of two that fit a project, the earlier is suggested.
const BUILT_IN: [(&str, &str); 6] =
    built_in!["rust", "go", "python-3.12-fastapi", "python", "node-20-typescript", "node"];

#[derive(Serialize)]
pub struct ListedTemplate {
    #[serde(flatten)]
    pub template: Template,
    pub built_in: bool,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub name: String,
    /// The file of the project that makes the template fit.
    pub because: String,
}

fn folder() -> Result<PathBuf> {
    Ok(user_dirs::config_dir()?.join("templates"))
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name))
}

/// Returns a template's file. Its name is in lower case, since on macOS names that differ only in case are one file.
fn file_of(name: &str) -> Result<PathBuf> {
    if name.eq_ignore_ascii_case(AUTO) {
        return Err(Error::usage(format!("{AUTO} stands for the template that fits a project"))
            .hint("choose another name"));
    } else if SessionName::parse(name).is_err() {
        return Err(Error::usage(format!("{name:?} cannot name a template"))
            .hint("use letters, digits, '-', '_' and '.'"));
    }
    Ok(folder()?.join(format!("{}.toml", name.to_lowercase())))
}

/// Reads a template from a file, or from stdin for `-`. Without a name of its own, it gets the file's.
pub fn read(path: &Path) -> Result<Template> {
    from_file(path, bounded::read_file_or_stdin(path, bounded::MAX_CONFIG_BYTES))
}

fn read_saved(path: &Path) -> Result<Template> {
    from_file(path, bounded::read_file(path, bounded::MAX_CONFIG_BYTES))
}

fn from_file(path: &Path, read: io::Result<Vec<u8>>) -> Result<Template> {
    let parsed = match read {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(error.to_string()),
        read => Template::parse(
            &read.on_path("read", path).map_err(|error| error.hint("name a template's file"))?,
        ),
    };
    let mut template = parsed.map_err(|problem| {
        Error::usage(format!("cannot use {}: {problem}", path.display()))
            .hint("correct that file; `git pcc templates show node` is an example")
    })?;
    if template.name.is_empty() {
        template.name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    }
    Ok(template)
}

fn built_in() -> impl Iterator<Item = Template> {
    let parse = |(name, text): (&str, &str)| Template {
        name: name.to_owned(),
        ..Template::parse(text.as_bytes()).expect("our templates are valid")
    };
    BUILT_IN.into_iter().map(parse)
}

/// Lists the templates, the user's first. Also returns what is wrong with those that cannot be used.
pub fn list() -> (Vec<ListedTemplate>, Vec<Error>) {
    let entries = folder().into_iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned()))
        .collect();
    names.sort();
    let mut all = Vec::new();
    let mut problems = Vec::new();
    for name in names.iter().filter(|name| !is_built_in(name)) {
        match folder().and_then(|dir| read_saved(&dir.join(format!("{name}.toml")))) {
            Ok(template) => all.push(ListedTemplate {
                template: Template { name: name.clone(), ..template },
                built_in: false,
            }),
            Err(error) => problems.push(error),
        }
    }
    all.extend(built_in().map(|template| ListedTemplate { template, built_in: true }));
    (all, problems)
}

fn usable_templates() -> impl Iterator<Item = Template> {
    let (usable, _problems) = list();
    usable.into_iter().map(|listed| listed.template)
}

fn unknown_template_error(name: &str) -> Error {
    let hint = spelling::suggestion(name, usable_templates().map(|template| template.name));
    Error::usage(format!("there is no template named {name:?}"))
        .hint(hint.as_deref().unwrap_or("see `git pcc templates list`"))
}

pub fn find(name: &str) -> Result<Template> {
    if let Some(template) =
        usable_templates().find(|template| template.name.eq_ignore_ascii_case(name))
    {
        return Ok(template);
    }
    // A file that exists and was not listed has something wrong with it, which reading it reports.
    let file = file_of(name)?;
    if file.exists() { read_saved(&file) } else { Err(unknown_template_error(name)) }
}

/// Finds the template for a run. `auto` is the suggested one, and `none` turns off one that a setting names.
pub fn choose(project: &Project, name: &str) -> Result<Option<Template>> {
    match name.to_lowercase().as_str() {
        "none" => Ok(None),
        AUTO => suggest(project).first().map(|suggestion| find(&suggestion.name)).transpose(),
        _ => find(name).map(Some),
    }
}

/// Lists the templates that fit the current checkout, the best first.
pub fn suggest(project: &Project) -> Vec<Suggestion> {
    let Some(root) = project.repo.checkout() else { return Vec::new() };
    let mut suggestions = Vec::new();
    for template in usable_templates() {
        if let Some(file) = template.matching_file(root) {
            suggestions.push(Suggestion { because: file.to_owned(), name: template.name });
        }
    }
    suggestions
}

/// Saves a template as the user's own, and returns its file.
pub fn save(template: &Template, replace: bool) -> Result<PathBuf> {
    let name = &template.name;
    let file = file_of(&template.name)?;
    template.check().map_err(|problem| {
        Error::usage(format!("{name} cannot be saved: {problem}"))
            .hint("see `git pcc templates create -h`")
    })?;
    if is_built_in(name) || name.eq_ignore_ascii_case("none") {
        return Err(
            Error::usage(format!("the name {name} is built in")).hint("choose another name")
        );
    } else if file.exists() && !replace {
        return Err(Error::usage(format!("the template {name} exists"))
            .hint("replace it with --force, or choose another name"));
    }
    files::replace(&file, template.to_toml().as_bytes(), 0o644).map(|()| file)
}

/// Deletes a template of the user's by renaming its file, and returns the new path.
pub fn delete(name: &str) -> Result<PathBuf> {
    let file = file_of(name)?;
    if is_built_in(name) {
        return Err(Error::usage(format!("{name} is built in"))
            .hint("only your own templates can be deleted"));
    } else if !file.exists() {
        return Err(unknown_template_error(name));
    }
    let aside = file.with_extension("deleted");
    fs::rename(&file, &aside).on_path("remove", &file).map(|()| aside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_ours_survives_an_export() {
        for template in built_in() {
            assert_eq!(Template::parse(template.to_toml().as_bytes()).as_ref(), Ok(&template));
            assert_eq!(Template::parse(&serde_json::to_vec(&template).unwrap()), Ok(template));
        }
    }
}
