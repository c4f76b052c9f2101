//! Writes the environment and the check into `.pcc.toml`, and keeps the rest of that file with its comments.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pcc_core::config::{COMMITTED_FILE, ENVIRONMENT_TABLE};
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::bounded;
use pcc_core::{decode, files};
use pcc_repo::project::Project;
use pcc_run::templates::Template;
use toml_edit::{DocumentMut, Item, Table};

/// The environment's keys, in the order in which they take effect.
const KEY_ORDER: [&str; 9] =
    ["image", "setup_hosts", "allow_hosts", "inputs", "stubs", "setup", "finish", "build", "cache"];

/// The file as it was when `init` began.
#[derive(Default)]
pub struct SettingsFile {
    pub path: PathBuf,
    bytes: Vec<u8>,
}

fn read_or_empty(path: &Path) -> Result<Vec<u8>> {
    match bounded::read_file(path, bounded::MAX_CONFIG_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read.on_path("read", path),
    }
}

impl SettingsFile {
    pub fn read(project: &Project) -> Result<Self> {
        let checkout = project.repo.home_checkout().ok_or_else(|| {
            Error::usage(format!("there is no checkout to write {COMMITTED_FILE} in"))
                .hint("add a worktree for the default branch")
        })?;
        let path = checkout.join(COMMITTED_FILE);
        Ok(Self { bytes: read_or_empty(&path)?, path })
    }

    /// Returns the file's text with this environment, and with this check unless it is empty.
    pub fn with(&self, environment: &Template, check: &[String]) -> Result<String> {
        let parse = |text: &str| text.parse::<DocumentMut>().context("cannot edit the settings");
        let text = decode::text(&self.bytes).unwrap_or_default();
        let mut document = parse(&text)?;

        let written: toml::Table = toml::from_str(&text).unwrap_or_default();
        let written =
            written.get(ENVIRONMENT_TABLE).and_then(|table| table.clone().try_into().ok());
        if !environment.is_empty() || written.is_some() {
            let mut table = parse(&environment.to_toml())?.into_table();
            let rank = |key: &str| KEY_ORDER.iter().position(|known| *known == key);
            table.sort_values_by(|one, _, other, _| rank(one).cmp(&rank(other)));
            update_environment(&mut document, table, written.as_ref().map(Template::to_toml));
        }
        if !check.is_empty() {
            let land = document.entry("land").or_insert(toml_edit::table());
            land["check"] = toml_edit::value(toml_edit::Array::from_iter(check));
        }

        let text = document.to_string().trim_start().to_owned();
        let has_crlf = self.bytes.windows(2).any(|pair| pair == b"\r\n");
        Ok(if has_crlf { text.replace('\n', "\r\n") } else { text })
    }

    /// Writes the new text, unless someone has changed the file meanwhile.
    pub fn replace(&self, text: &str) -> Result<()> {
        if read_or_empty(&self.path)? != self.bytes {
            return Err(Error::environment(format!(
                "{COMMITTED_FILE} has changed meanwhile, and was left as it is"
            ))
            .hint("run `git pcc init` again"));
        }
        if text.as_bytes() == self.bytes {
            Ok(())
        } else {
            files::replace(&self.path, text.as_bytes(), 0o644)
        }
    }
}

/// Replaces only those keys of the environment that differ from the `written` one, so that the others keep their form.
fn update_environment(document: &mut DocumentMut, new: Table, written: Option<String>) {
    let values = |text: &str| toml::from_str::<toml::Table>(text).unwrap_or_default();
    let written = values(&written.unwrap_or_default());
    let wanted = values(&DocumentMut::from(new.clone()).to_string());

    let environment = document.entry(ENVIRONMENT_TABLE).or_insert(toml_edit::table());
    let Some(environment) = environment.as_table_like_mut() else { return };
    for key in written.keys().filter(|key| !wanted.contains_key(*key)) {
        environment.remove(key);
    }
    for (key, mut item) in
        new.into_iter().filter(|(key, _)| wanted.get(key.as_str()) != written.get(key.as_str()))
    {
        // A key may have been written in the spelling of settings.
        if key == "setup_hosts" {
            environment.remove("setupHosts");
        }
        place_with_parent(&mut item);
        environment.insert(&key, item);
    }
}

/// Makes a table from another document follow the one that it is put in.
fn place_with_parent(item: &mut Item) {
    if let Some(table) = item.as_table_mut() {
        table.set_position(None);
        table.decor_mut().clear();
        for (_, inner) in table.iter_mut() {
            place_with_parent(inner);
        }
    }
}
