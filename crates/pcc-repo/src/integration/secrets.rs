//! Reads secrets from the environment or from files, and keeps work that holds one from being landed or pushed.
//! Only where a secret comes from is ever stored, and an error never quotes what it was given.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pcc_core::error::{Context, Error, Result};
use pcc_core::process::{bounded, variable};
use pcc_core::redact::{MIN_SECRET, Redactor};
use pcc_core::{Kept, Leak, Oid, decode};
use pcc_store::Store;
use secrecy::{ExposeSecret, SecretString};

use crate::project::Project;
use crate::state::sessions::Session;

/// What Linux allows one variable.
const MAX_BYTES: u64 = 100_000;
const MAX_LEAKS: usize = 100;

/// `NAME` for a variable, or `NAME=@FILE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: String,
    file: Option<PathBuf>,
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name)?;
        self.file.iter().try_for_each(|file| write!(out, "=@{}", file.display()))
    }
}

/// Spaces on the secret's own lines may be part of it.
fn without_outer_blank_lines(text: &str) -> String {
    let is_blank = |line: &&str| line.trim().is_empty();
    let mut lines: Vec<_> = text.lines().skip_while(is_blank).collect();
    while lines.pop_if(|line| is_blank(line)).is_some() {}
    lines.join("\n")
}

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, file) =
            text.split_once("=@").map_or((text, None), |(name, file)| (name, Some(file)));
        if !is_variable_name(name) {
            return Err(Error::usage("--secret takes a variable's name, and never its value, which other programs could read here")
                .hint("export it and give --secret NAME, or give --secret NAME=@FILE"));
        }
        let absolute = |file: &str| {
            std::path::absolute(pcc_core::config::path(file).unwrap_or_default())
                .or_hint(format_args!("the file of {name}"), "give --secret NAME=@FILE")
        };
        Ok(Self { name: name.to_owned(), file: file.map(absolute).transpose()? })
    }

    /// A flag's value: a variable's name, or a file with or without `@`.
    pub fn of_token(flag: &str, usual_name: &str, text: &str) -> Result<Self> {
        match text.strip_prefix('@') {
            Some(file) => Self::parse(&format!("{usual_name}=@{file}")),
            None if is_variable_name(text) && (text == usual_name || variable(text).is_some()) => {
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

    pub fn read(&self) -> Result<SecretString> {
        let name = &self.name;
        let value = match &self.file {
            None => variable(name).ok_or_else(|| {
                // A token that was given in place of a name has small letters.
                let shown = if *name == name.to_uppercase() {
                    name
                } else {
                    "the variable that a secret names"
                };
                Error::environment(format!("{shown} is not set"))
                    .hint("export it, or name a file that holds it")
            })?,
            Some(file) => {
                let text =
                    match File::open(file).and_then(|it| bounded::all(it, MAX_BYTES)) {
                        Err(error) if error.kind() == ErrorKind::FileTooLarge => None,
                        read => decode::text(&read.on_path("read", file).map_err(|error| {
                            error.hint(format!("name a file that holds {name}"))
                        })?),
                    };
                let unfit = || {
                    Error::usage(format!("{} is not text of up to 100 kB in UTF-8", file.display()))
                        .hint(
                            "a secret becomes a variable, so save it as UTF-8, or encode it first",
                        )
                };
                without_outer_blank_lines(&text.ok_or_else(unfit)?)
            }
        };
        if Redactor::new([(&**name, &*value)]).is_empty() {
            return Err(Error::usage(format!(
                "{name} has under {MIN_SECRET} characters, so it cannot be told from other text"
            ))
            .hint("use a longer one; a value that is no secret can go in a template's env"));
        }
        Ok(value.into())
    }
}

pub fn redactor_of<'a>(secrets: impl IntoIterator<Item = &'a (String, SecretString)>) -> Redactor {
    Redactor::new(secrets.into_iter().map(|(name, value)| (name.as_str(), value.expose_secret())))
}

/// Those of a run's secrets that this process can read, and the names of the rest.
pub fn read_again(sources: &[String]) -> (Vec<(String, SecretString)>, Vec<String>) {
    let mut read = Vec::new();
    let mut missing = Vec::new();
    for source in sources.iter().filter_map(|it| Source::parse(it).ok()) {
        // A pipe or a terminal would wait for ever.
        let is_plain = source.file.as_ref().is_none_or(|file| file.is_file());
        match is_plain.then(|| source.read()) {
            Some(Ok(value)) => read.push((source.name, value)),
            _ => missing.push(source.name),
        }
    }
    (read, missing)
}

/// In every commit of `tip` that `known` lacks: in its files, their names and its message.
pub fn scan(project: &Project, tip: &Oid, known: &[Oid], secrets: &Redactor) -> Result<Vec<Leak>> {
    if secrets.is_empty() {
        return Ok(Vec::new());
    }
    let objects = project.repo.new_objects(tip, known)?;
    let leak = |(at, secret): (usize, String)| {
        let (id, path) = &objects[at];
        let place =
            if path.is_empty() { format!("the object {}", id.short()) } else { secrets.text(path) };
        Leak { secret, place, object: Some(id.clone()) }
    };
    let found = project
        .repo
        .find_secrets(&objects.iter().map(|(id, _)| id).collect::<Vec<_>>(), secrets)?;
    Ok(found.into_iter().take(MAX_LEAKS).map(leak).collect())
}

/// Says of each kept ref of the repository whether it holds a secret, since a mirror push would publish it.
pub fn mark_kept_refs(
    project: &Project,
    kept: &mut [Kept],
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

/// Fails if the commits hold a secret that any run has leaked, or may hold one that this session's did.
pub fn check_publishable(
    project: &Project,
    session: &Session,
    tip: &Oid,
    known: &[Oid],
) -> Result<()> {
    let runs = Store::open_existing(&project.state)?
        .map(|store| store.runs_with_leaks())
        .transpose()?
        .unwrap_or_default();
    for run in &runs {
        let objects = project.repo.new_objects(tip, known)?;
        let (readable, missing) = read_again(&run.secrets);
        let is_here = |leak: &&Leak| objects.iter().any(|(id, _)| leak.object.as_ref() == Some(id));
        // A rebase gives a file that it merges a new id.
        let again = scan(project, tip, known, &redactor_of(&readable))?;
        if let Some(leak) = run.leaks.iter().find(is_here).or(again.first()) {
            return Err(refusal(leak));
        }
        let is_its = run.name == session.name
            && session.created_at().is_none_or(|made| made <= run.started_at);
        if let Some(leak) = run.leaks.iter().find(|leak| is_its && missing.contains(&leak.secret)) {
            return Err(Error::environment(format!(
                "its commits may hold the secret {}",
                leak.secret
            ))
            .hint("set that variable, or put its file back, so that they can be searched"));
        }
    }
    Ok(())
}

pub fn refusal(leak: &Leak) -> Error {
    Error::environment(format!("its commits hold the secret {}, in {}", leak.secret, leak.place))
        .hint("take it out of every commit, for example with `git rebase -i`")
}
