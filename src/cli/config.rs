//! `git pcc config`, which shows and changes settings.

use std::path::Path;
use std::process::ExitCode;

use pcc_core::config::{COMMITTED_FILE, CommittedSettings};
use pcc_core::error::Result;
use pcc_core::terminal::escape_line;
use pcc_repo::project::Project;
use pcc_workflow::configure::{self, Setting};
use serde_json::json;

use super::Exit;
use super::args::ConfigCommand;
use super::output::{self, BOLD, DIM, Output};
use super::table::{self, or_dash, plain};

pub fn config(dir: &Path, command: ConfigCommand, out: Output) -> Result<ExitCode> {
    match command {
        ConfigCommand::List => list(dir, out),
        ConfigCommand::Get { key } => get(dir, &key, out),
        ConfigCommand::Set { key, values, global } => set(dir, &key, &values, global, out),
        ConfigCommand::Unset { key, global } => set(dir, &key, &[], global, out),
        ConfigCommand::Approve { revoke } => approve(dir, revoke, out),
    }
}

fn list(dir: &Path, out: Output) -> Result<ExitCode> {
    let (settings, warnings) = configure::list(Project::around(dir)?.as_ref(), None)?;
    output::warn_all(&warnings);

    let row = |setting: &Setting| {
        let value = if setting.values.is_empty() {
            or_dash(None)
        } else {
            plain(setting.values.join(", "))
        };
        [(BOLD, setting.key.to_owned()), value, (DIM, source(setting))]
    };
    out.paged(&json!({ "settings": settings }), || {
        table::render(["KEY", "VALUE", "SOURCE"], settings.iter().map(row).collect())
    });
    Ok(Exit::when(true))
}

fn get(dir: &Path, key: &str, out: Output) -> Result<ExitCode> {
    let (setting, warnings) = read(dir, key)?;
    output::warn_all(warnings.iter().filter(|warning| warning.contains(setting.key)));

    out.result(&setting, || setting.values.iter().map(|value| escape_line(value) + "\n").collect());
    if setting.value.is_some() {
        out.advise(format!("source: {}", source(&setting)));
    } else {
        out.advise(format!("{} is not set", setting.key));
    }
    Ok(Exit::when(setting.value.is_some()))
}

fn approve(dir: &Path, revoke: bool, out: Output) -> Result<ExitCode> {
    let project = Project::open(dir)?;
    let entries = configure::approve(&project, revoke)?;
    let listed: Vec<_> =
        entries.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect();

    out.result(&json!({ "approved": !revoke, "entries": listed }), || {
        let mut text = if entries.is_empty() {
            format!("Nothing in {COMMITTED_FILE} needs approval\n")
        } else if revoke {
            format!("These values in {COMMITTED_FILE} no longer apply:\n")
        } else {
            format!("These values in {COMMITTED_FILE} apply until any of them changes:\n")
        };
        for (key, value) in &entries {
            text += &format!("  {key} = {}\n", escape_line(value));
        }
        text
    });
    Ok(Exit::when(true))
}

/// Returns one setting, and the warnings about all of them.
fn read(dir: &Path, key: &str) -> Result<(Setting, Vec<String>)> {
    read_in(Project::around(dir)?.as_ref(), key)
}

fn read_in(project: Option<&Project>, key: &str) -> Result<(Setting, Vec<String>)> {
    let (mut settings, warnings) = configure::list(project, Some(configure::find_key(key)?))?;
    Ok((settings.remove(0), warnings))
}

/// Says where a setting's value comes from.
fn source(setting: &Setting) -> String {
    match (&setting.origin, setting.source) {
        (Some(name), "environment") => format!("environment {name}"),
        (Some(file), "git_config") => format!("git config {file}"),
        (_, "committed") => COMMITTED_FILE.to_owned(),
        (_, source) => source.replace('_', " "),
    }
}

/// Sets a value, or unsets it if `values` is empty.
fn set(dir: &Path, key: &str, values: &[String], global: bool, out: Output) -> Result<ExitCode> {
    let project = if global { None } else { Some(Project::open(dir)?) };
    configure::set(project.as_ref(), configure::find_key(key)?, values)?;
    let (setting, _) = read(dir, key).or_else(|error| {
        // The value has been written, and a broken `.pcc.toml` is no reason to deny that.
        let mut project = Project::open(dir).map_err(|_| error.clone())?;
        output::warn(&error.with_next_step());
        project.settings.committed = Ok(CommittedSettings::default());
        read_in(Some(&project), key)
    })?;
    out.result(&setting, String::new);
    if setting.values != values && setting.source != "default" {
        output::warn(&format!(
            "{} is still {}, from {}",
            setting.key,
            setting.values.join(", "),
            source(&setting)
        ));
    }
    Ok(Exit::when(true))
}
