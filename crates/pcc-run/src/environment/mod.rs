//! Finds the environment of a project: the one that its `.pcc.toml` has, or the one that its other files imply.
//!
//! `ecosystem` reads what is known of each package manager, `detection` applies that to a commit's `files`, `versions`
//! finds the tools' versions, and `devcontainer` and `compose` add what a dev container has. `table` reads `[environment]`.
//! Nothing here runs anything.

mod compose;
mod detection;
mod devcontainer;
mod ecosystem;
mod files;
pub mod invariants;
mod table;
mod values;
mod versions;

use std::sync::{Arc, Mutex, PoisonError};

use pcc_core::Oid;
use pcc_core::config::{self, COMMITTED_FILE, CommittedSettings, ENVIRONMENT_TABLE};
use pcc_core::error::{Error, Result};
use pcc_repo::project::Project;

use crate::templates::{self, DETECTED, DETECTED_PLAIN, Template};
use files::Files;

/// What a project's files say about its environment.
#[derive(Clone, Default)]
pub struct Detection {
    pub template: Template,
    /// What the package managers alone ask for, if a dev container adds to that. Its image may be out of reach, and its
    /// commands may need root or other hosts.
    pub without_dev_container: Option<Template>,
    /// The shell lines that are likely to run its tests.
    pub check: Vec<String>,
    /// The files that it was found by.
    pub sources: Vec<String>,
    /// What those ask for and a sandbox does not get, each with the reason.
    pub left_out: Vec<String>,
}

/// Returns the commit that the main checkout is on. It is the user's own, whereas a session's may be a sandbox's.
pub fn trusted_commit(project: &Project) -> Result<Option<Oid>> {
    let checkouts = project.repo.checkouts()?;
    let home = project.repo.home_checkout();
    match checkouts.into_iter().find(|checkout| Some(&checkout.path) == home.as_ref()) {
        Some(checkout) => Ok(checkout.head),
        None => project.repo.resolve("HEAD"),
    }
}

/// Detects the environment from the files of the [`trusted_commit`].
pub fn detect(project: &Project) -> Result<Arc<Detection>> {
    // Every sandbox of a backlog asks for this.
    static LAST: Mutex<Option<(Oid, Arc<Detection>)>> = Mutex::new(None);
    let Some(commit) = trusted_commit(project)? else { return Ok(Arc::default()) };
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, detection)) = last.as_ref().filter(|(known, _)| *known == commit) {
        return Ok(detection.clone());
    }

    let files = Files::of(&project.repo, &commit)?;
    let mut detection = detection::from_ecosystems(&files);
    let plain = detection.template.clone();
    devcontainer::add_to(&mut detection, &files);
    if !plain.is_empty() && plain != detection.template {
        detection.without_dev_container =
            Some(Template { name: DETECTED_PLAIN.to_owned(), ..plain });
    }
    detection.template.name = DETECTED.to_owned();
    Ok(last.insert((commit, Arc::new(detection))).1.clone())
}

/// Returns the table `[environment]` of `.pcc.toml`, if there is one and the user has approved it.
pub fn committed(project: &Project) -> Result<Option<Template>> {
    in_file(project.settings.require_valid_file()?)
}

/// Fails if the table `[environment]` of `.pcc.toml` could not be used once it is approved.
pub fn require_valid(project: &Project) -> Result<()> {
    let mut file = project.settings.require_valid_file()?.clone();
    file.is_approved = true;
    in_file(&file)?;
    Ok(())
}

fn in_file(file: &CommittedSettings) -> Result<Option<Template>> {
    let Some(table) = file.environment() else { return Ok(None) };
    let read = || {
        let template = Template { name: COMMITTED_FILE.to_owned(), ..table::read(table)? };
        if !template.is_empty() {
            template.check()?;
        }
        Ok::<_, String>(Some(template))
    };
    read().map_err(|problem| {
        Error::usage(format!("cannot use [{ENVIRONMENT_TABLE}] in {COMMITTED_FILE}: {problem}"))
            .hint("correct it, and run `git pcc config approve`")
    })
}

/// Whether neither a setting nor `.pcc.toml` says what sandboxes get.
pub fn is_unset(project: &Project) -> bool {
    project.settings.text(None, config::SANDBOX_TEMPLATE).is_none()
        && project.settings.committed.as_ref().is_ok_and(|file| !file.has_environment())
}

/// Fails if a check would run without the project's environment only because that lacks approval. Its verdict could be
/// wrong, as when tests skip themselves for want of a database.
pub(crate) fn require_approval(project: &Project, flag: Option<String>) -> Result<()> {
    let file = project.settings.require_valid_file()?;
    let name = project.settings.text(flag, config::SANDBOX_TEMPLATE);
    let is_wanted =
        name.is_none_or(|name| [COMMITTED_FILE, DETECTED, DETECTED_PLAIN].contains(&&*name));
    if is_wanted && file.has_environment() && file.environment().is_none() {
        return Err(Error::usage(format!(
            "the check needs [{ENVIRONMENT_TABLE}] in {COMMITTED_FILE}, which you have not approved"
        ))
        .hint("read it and run `git pcc config approve`, or pass --template none"));
    }
    Ok(())
}

/// Finds the template for a run: the one that a flag or a setting names, or else the project's own.
pub(crate) fn choose(project: &Project, flag: Option<String>) -> Result<Option<Template>> {
    let template = match project.settings.text(flag, config::SANDBOX_TEMPLATE).as_deref() {
        None | Some(COMMITTED_FILE) => committed(project)?,
        Some(name @ (DETECTED | DETECTED_PLAIN)) => match committed(project)? {
            None => {
                let detection = detect(project)?;
                match &detection.without_dev_container {
                    Some(plain) if name == DETECTED_PLAIN => Some(plain.clone()),
                    // Only `init` builds a Dockerfile.
                    _ => Some(Template { dockerfile: None, ..detection.template.clone() }),
                }
            }
            written => written,
        },
        Some(name) => templates::choose(project, name)?,
    };
    Ok(template.filter(|template| !template.is_empty()))
}
