//! Finds which version of a tool a project asks for.

use serde_json::Value;

use super::files::{Files, folder_of, join};
use crate::templates::tools::{self, ANY_VERSION, Tool, VersionField};

const MISE_FILES: [&str; 4] =
    ["mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml"];
const ASDF_FILE: &str = ".tool-versions";

/// Lists a folder, and then each around it.
fn outwards(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| {
        if folder.is_empty() { None } else { Some(folder_of(folder)) }
    })
}

/// Returns the start of the version that applies in a folder, or "any".
pub fn wanted(name: &str, files: &Files, folder: &str) -> String {
    let Some(tool) = tools::named(name) else { return ANY_VERSION.to_owned() };
    let written =
        outwards(folder).find_map(|folder| written_in(tool, files, folder)).unwrap_or_default();
    // A range such as ">=18" only sets a lower bound, and a name such as "lts/iron" or a nightly's date is no version.
    let is_exact = !written.contains(['>', '<', '|']) && !written.contains("nightly");
    match tools::version_in(&written) {
        Some(version) if is_exact => {
            version.split('.').take(tool.version_parts).collect::<Vec<_>>().join(".")
        }
        _ => ANY_VERSION.to_owned(),
    }
}

/// Lists the files that choose a tool's version for a folder.
pub fn files_of(name: &str, files: &Files, folder: &str) -> Vec<String> {
    let own = tools::named(name)
        .iter()
        .flat_map(|tool| &tool.version_files)
        .map(String::as_str)
        .collect::<Vec<_>>();
    let names = [&MISE_FILES[..], &[ASDF_FILE], &own].concat();
    let paths =
        outwards(folder).flat_map(|folder| names.iter().filter_map(move |name| join(folder, name)));
    paths.filter(|path| files.has(path)).collect()
}

fn written_in(tool: &Tool, files: &Files, folder: &str) -> Option<String> {
    let in_mise = |file: &str| {
        let path = join(folder, file)?;
        let value = tool
            .manager_names
            .iter()
            .find_map(|name| files.value(&path, &format!("tools.{name}")))?;
        let first = value.get(0).unwrap_or(&value);
        text_of(first.get("version").unwrap_or(first))
    };
    let in_asdf = || {
        tool.manager_names
            .iter()
            .find_map(|name| rest_of_line(files, &join(folder, ASDF_FILE)?, &format!("{name} ")))
    };
    let in_own_file =
        || tool.version_files.iter().find_map(|file| rest_of_line(files, &join(folder, file)?, ""));
    let in_field = |field: &VersionField| {
        let path = join(folder, &field.file)?;
        match &field.key {
            Some(key) => text_of(&files.value(&path, key)?),
            None => rest_of_line(files, &path, field.line.as_ref()?),
        }
    };
    (MISE_FILES.into_iter().find_map(in_mise))
        .or_else(in_asdf)
        .or_else(in_own_file)
        .or_else(|| tool.version_fields.iter().find_map(in_field))
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Returns the rest of a file's first line that starts in this way. Comments do not count.
fn rest_of_line(files: &Files, path: &str, start: &str) -> Option<String> {
    let text = files.text(path)?.replace('\t', " ");
    let mut lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    lines
        .find_map(|line| line.strip_prefix(start).filter(|rest| !rest.is_empty()))
        .map(str::to_owned)
}
