//! Reads secrets from the environment or from files, and keeps work that holds one from being landed or pushed.
//! Only where a secret comes from is ever stored, and an error never quotes what it was given.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{bounded, env_var};
use pcc_core::redact::{MIN_SECRET_BYTES, Redactor};
use pcc_core::{KeptRef, Leak, Oid, decode};
use pcc_store::Store;
use secrecy::{ExposeSecret, SecretString};

use crate::project::Project;
use crate::state::sessions::Session;

/// How large a secret's file may be. Linux allows little more for one environment variable.
const MAX_BYTES: u64 = 100_000;
/// How many leaks one scan reports.
const MAX_LEAKS: usize = 100;

/// Where a secret comes from. It is written `NAME` for an environment variable, or `NAME=@FILE` for a file.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretSource {
    pub name: String,
    file: Option<PathBuf>,
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|character: char| !character.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

impl std::fmt::Display for SecretSource {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name)?;
        if let Some(file) = &self.file {
            write!(out, "=@{}", file.display())?;
        }
        Ok(())
    }
}

/// Removes the blank lines around a secret. Spaces on the secret's own lines stay, since they may be part of it.
fn without_outer_blank_lines(text: &str) -> String {
    let is_blank = |line: &&str| line.trim().is_empty();
    let mut lines: Vec<_> = text.lines().skip_while(is_blank).collect();
    while lines.pop_if(|line| is_blank(line)).is_some() {}
    lines.join("\n")
}

impl SecretSource {
    /// Parses the value of `--secret`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, file) = match text.split_once("=@") {
            Some((name, file)) => (name, Some(file)),
            None => (text, None),
        };
        if !is_variable_name(name) {
            return Err(Error::usage("--secret takes a variable's name, and never its value, which other programs could read here")
                .hint("export it and give --secret NAME, or give --secret NAME=@FILE"));
        }
        let absolute = |file: &str| {
            std::path::absolute(pcc_core::config::parse_path(file).unwrap_or_default())
                .or_hint(format_args!("the file of {name}"), "give --secret NAME=@FILE")
        };
        Ok(Self { name: name.to_owned(), file: file.map(absolute).transpose()? })
    }

    /// Parses the value of a flag for a token: a variable's name, or a file with or without `@`. A token from a
    /// file gets the name `usual_name`.
    pub fn parse_token_flag(flag: &str, usual_name: &str, text: &str) -> Result<Self> {
        match text.strip_prefix('@') {
            Some(file) => Self::parse(&format!("{usual_name}=@{file}")),
            None if is_variable_name(text) && (text == usual_name || env_var(text).is_some()) => {
                Self::parse(text)
            }
            None if Path::new(text).exists() => Self::parse(&format!("{usual_name}=@{text}")),
            None => {
                Err(Error::usage(format!("{flag} names neither a variable that is set nor a file"))
                    .hint(format!(
                        "never give the token itself; put it in {usual_name}, and give {flag} alone"
                    )))
            }
        }
    }

    /// Reads the secret's value. It fails if the value is too short to be redacted.
    pub fn read(&self) -> Result<SecretString> {
        let name = &self.name;
        let value = match &self.file {
            Some(file) => self.read_file(file)?,
            None => self.read_variable()?,
        };
        if Redactor::new([(name.as_str(), value.as_str())]).is_empty() {
            return Err(Error::usage(format!(
                "{name} has under {MIN_SECRET_BYTES} characters, so it cannot be told from other text"
            ))
            .hint("use a longer one; a value that is no secret can go in a template's env"));
        }
        Ok(value.into())
    }

    fn read_variable(&self) -> Result<String> {
        let name = &self.name;
        env_var(name).ok_or_else(|| {
            // A name with lower-case letters may be a token that was given by mistake, so it is not shown.
            let shown = if *name == name.to_uppercase() {
                name
            } else {
                "the variable that a secret names"
            };
            Error::environment(format!("{shown} is not set"))
                .hint("export it, or name a file that holds it")
        })
    }

    fn read_file(&self, path: &Path) -> Result<String> {
        let text = match File::open(path).and_then(|file| bounded::read_all(file, MAX_BYTES)) {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => None,
            read => {
                let hint = format!("name a file that holds {}", self.name);
                decode::text(&read.on_path("read", path).map_err(|error| error.hint(hint))?)
            }
        };
        let text = text.ok_or_else(|| {
            Error::usage(format!("{} is not text of up to 100 kB in UTF-8", path.display()))
                .hint("a secret becomes a variable, so save it as UTF-8, or encode it first")
        })?;
        Ok(without_outer_blank_lines(&text))
    }
}

/// Returns a redactor for pairs of a secret's name and its value.
pub fn redactor_of<'a>(secrets: impl IntoIterator<Item = &'a (String, SecretString)>) -> Redactor {
    Redactor::new(secrets.into_iter().map(|(name, value)| (name.as_str(), value.expose_secret())))
}

/// Reads a run's secrets from their stored sources. Returns those that this process can read, and the names of the rest.
pub fn read_stored_sources(sources: &[String]) -> (Vec<(String, SecretString)>, Vec<String>) {
    let mut readable = Vec::new();
    let mut unreadable = Vec::new();
    for source in sources.iter().filter_map(|text| SecretSource::parse(text).ok()) {
        // Reading a pipe or a terminal could wait for ever.
        let may_block = source.file.as_ref().is_some_and(|file| !file.is_file());
        if !may_block && let Ok(value) = source.read() {
            readable.push((source.name, value));
        } else {
            unreadable.push(source.name);
        }
    }
    (readable, unreadable)
}

/// Searches every commit of `tip` that `known` lacks for the secrets: in its files, their names and its message.
pub fn scan(project: &Project, tip: &Oid, known: &[Oid], secrets: &Redactor) -> Result<Vec<Leak>> {
    if secrets.is_empty() {
        return Ok(Vec::new());
    }
    let objects = project.repo.new_objects(tip, known)?;
    let ids: Vec<_> = objects.iter().map(|(id, _)| id).collect();
    let mut leaks = Vec::new();
    for (index, secret) in project.repo.find_secrets(&ids, secrets)?.into_iter().take(MAX_LEAKS) {
        let (id, path) = &objects[index];
        let place = if path.is_empty() {
            format!("the object {}", id.short())
        } else {
            secrets.redact(path)
        };
        leaks.push(Leak { secret, place, object: Some(id.clone()) });
    }
    Ok(leaks)
}

/// Adds a note to the description of each kept ref that holds a secret, since `git push --mirror` would publish it.
pub fn mark_kept_refs(
    project: &Project,
    kept: &mut [KeptRef],
    known: &[Oid],
    secrets: &Redactor,
) -> Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    for work in kept {
        if let Some(tip) = project.repo.resolve(&work.reference)?
            && let Some(leak) = scan(project, &tip, known, secrets)?.first()
        {
            work.what += &format!("; it holds the secret {}, in {}", leak.secret, leak.place);
        }
    }
    Ok(())
}

/// Fails if the commits of `tip` that `known` lacks hold a secret that any run has leaked. It also fails if one of
/// this session's runs leaked a secret that can no longer be read, and so cannot be searched for.
pub fn check_publishable(
    project: &Project,
    session: &Session,
    tip: &Oid,
    known: &[Oid],
) -> Result<()> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(()) };
    for run in store.runs_with_leaks()? {
        let objects = project.repo.new_objects(tip, known)?;
        let (readable, unreadable) = read_stored_sources(&run.secrets);
        let is_in_commits =
            |leak: &&Leak| objects.iter().any(|(id, _)| leak.object.as_ref() == Some(id));
        // A rebase gives a file that it merges a new id, so the recorded ids are not enough.
        let found_now = scan(project, tip, known, &redactor_of(&readable))?;
        if let Some(leak) = run.leaks.iter().find(is_in_commits).or(found_now.first()) {
            return Err(leak_error(leak));
        }

        let is_run_of_session = run.name == session.name
            && session.created_at().is_none_or(|created_at| created_at <= run.started_at);
        if is_run_of_session
            && let Some(leak) = run.leaks.iter().find(|leak| unreadable.contains(&leak.secret))
        {
            let message = format!("its commits may hold the secret {}", leak.secret);
            return Err(Error::environment(message)
                .hint("set that variable, or put its file back, so that they can be searched"));
        }
    }
    Ok(())
}

/// Returns the error that refuses to land or push commits with a leak.
pub fn leak_error(leak: &Leak) -> Error {
    Error::environment(format!("its commits hold the secret {}, in {}", leak.secret, leak.place))
        .hint("take it out of every commit, for example with `git rebase -i`")
}

/// Replaces each secret in a text that is to be stored with a placeholder, which [`reveal`] turns back.
pub fn conceal(text: &str, secrets: &[(String, SecretString)]) -> String {
    let mut concealed = text.to_owned();
    for (name, value) in secrets {
        concealed = concealed.replace(value.expose_secret(), &placeholder(name));
    }
    // The text may also hold a secret in another form, such as one of its lines.
    redactor_of(secrets).redact(&concealed)
}

pub fn reveal(text: &str, secrets: &[(String, SecretString)]) -> String {
    let mut revealed = text.to_owned();
    for (name, value) in secrets {
        revealed = revealed.replace(&placeholder(name), value.expose_secret());
    }
    revealed
}

fn placeholder(name: &str) -> String {
    format!("[secret {name}]")
}
