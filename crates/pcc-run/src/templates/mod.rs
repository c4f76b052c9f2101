//! Sandbox templates: ours, and the user's own, which never come from a repository.

mod template;

use std::path::{Path, PathBuf};
use std::{fs, io};

use pcc_core::config::user_dirs;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::bounded;
use pcc_core::{SessionName, files, spelling};
use pcc_repo::project::Project;
use serde::Serialize;

pub use template::{Template, globs};

/// Stands for the one that is suggested.
const AUTO: &str = "auto";

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("builtin/", $name, ".toml")))),*] };
}

/// Of two that fit a project, the earlier is suggested.
const BUILT_IN: [(&str, &str); 6] =
    built_in!["rust", "go", "python-3.12-fastapi", "python", "node-20-typescript", "node"];

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub template: Template,
    pub built_in: bool,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub name: String,
    /// The file by which it fits.
    pub because: String,
}

fn folder() -> Result<PathBuf> {
    Ok(user_dirs::config_dir()?.join("templates"))
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name))
}

/// In lower case, since on macOS two names that differ only so would be one file.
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

/// `-` is stdin. Without a name of its own, it has the file's.
pub fn read(path: &Path) -> Result<Template> {
    from_file(path, bounded::named(path, bounded::MAX_CONFIG))
}

fn read_saved(path: &Path) -> Result<Template> {
    from_file(path, bounded::file(path, bounded::MAX_CONFIG))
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

/// The user's first. Also returns what is wrong with those that cannot be used.
pub fn list() -> (Vec<Listed>, Vec<Error>) {
    let entries = folder().into_iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".toml")?.to_owned()))
        .collect();
    names.sort();
    let mut all = Vec::new();
    let mut problems = Vec::new();
    for name in names.iter().filter(|name| !is_built_in(name)) {
        match folder().and_then(|dir| read_saved(&dir.join(format!("{name}.toml")))) {
            Ok(template) => all.push(Listed {
                template: Template { name: name.clone(), ..template },
                built_in: false,
            }),
            Err(error) => problems.push(error),
        }
    }
    all.extend(built_in().map(|template| Listed { template, built_in: true }));
    (all, problems)
}

fn unknown(name: &str) -> Error {
    let hint = spelling::suggestion(name, list().0.into_iter().map(|it| it.template.name));
    Error::usage(format!("there is no template named {name:?}"))
        .hint(hint.as_deref().unwrap_or("see `git pcc templates list`"))
}

pub fn find(name: &str) -> Result<Template> {
    if let Some(listed) =
        list().0.into_iter().find(|it| it.template.name.eq_ignore_ascii_case(name))
    {
        return Ok(listed.template);
    }
    // One that is there and was not listed has something wrong with it.
    Some(file_of(name)?)
        .filter(|file| file.exists())
        .map_or_else(|| Err(unknown(name)), |file| read_saved(&file))
}

/// For a run. `none` turns off one that is set.
pub fn choose(project: &Project, name: &str) -> Result<Option<Template>> {
    match name.to_lowercase().as_str() {
        "none" => Ok(None),
        AUTO => suggest(project).first().map(|it| find(&it.name)).transpose(),
        _ => find(name).map(Some),
    }
}

/// The best first.
pub fn suggest(project: &Project) -> Vec<Suggestion> {
    let Some(root) = project.repo.checkout() else { return Vec::new() };
    let fit = |Listed { template, .. }| {
        Some(Suggestion { because: template.evidence(root)?.to_owned(), name: template.name })
    };
    list().0.into_iter().filter_map(fit).collect()
}

/// Returns its file.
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

/// Returns where its file has gone.
pub fn delete(name: &str) -> Result<PathBuf> {
    let file = file_of(name)?;
    if is_built_in(name) {
        return Err(Error::usage(format!("{name} is built in"))
            .hint("only your own templates can be deleted"));
    } else if !file.exists() {
        return Err(unknown(name));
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
