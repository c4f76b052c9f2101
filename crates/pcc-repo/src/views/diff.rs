//! The diff of all that a session has changed and its target lacks: commits, edits and untracked files.

use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{Oid, SessionName};
use pcc_git::{Branches, FileChange, short_name};
use serde::Serialize;

use crate::project::Project;
use crate::state::own_work::OwnWork;
use crate::state::sessions::{Session, Sessions};
use crate::state::tracked_branch::TrackedBranch;

#[derive(Serialize)]
pub struct Diff {
    pub name: SessionName,
    pub target: Option<String>,
    pub base: Option<Oid>,
    pub files: Vec<FileChange>,
    /// Git's output, which is not cleaned for a terminal.
    #[serde(rename = "patch", serialize_with = "serialize_as_text")]
    pub text: Vec<u8>,
}

fn serialize_as_text<S: serde::Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&String::from_utf8_lossy(bytes))
}

/// The form of a diff's text.
#[derive(Clone, Copy)]
pub enum Form {
    Patch,
    /// A patch that `git apply` takes, with binary files.
    FullPatch,
    Stat,
    Names,
}

/// Returns the diff of the named or the current session. Paths are relative to the root of the session's worktree.
pub fn diff(project: &Project, name: Option<&str>, form: Form, paths: &[PathBuf]) -> Result<Diff> {
    let sessions = Sessions::load(project)?;
    let branches = project.repo.branches()?;
    of_session(project, &branches, sessions.find(project, name)?, form, paths)
}

pub(crate) fn of_session(
    project: &Project,
    branches: &Branches,
    session: &Session,
    form: Form,
    paths: &[PathBuf],
) -> Result<Diff> {
    let repo = session.repo(project);
    let head = session.checkout.head.as_ref();
    let branch = TrackedBranch::for_session(project, branches, session);
    let own_work = match head {
        Some(head) => OwnWork::for_target(project, branches, &branch, head)?,
        None => None,
    };
    let base = own_work.map(|work| work.base).or(branch.base).or(head.cloned());

    let options: &[&str] = match form {
        Form::Patch => &["--src-prefix=a/", "--dst-prefix=b/"],
        Form::FullPatch => &["--src-prefix=a/", "--dst-prefix=b/", "--binary", "--no-textconv"],
        Form::Stat => &["--stat"],
        Form::Names => &["--name-only"],
    };
    let [numstat, text] =
        repo.diff(&session.checkout, base.as_ref(), paths, [&["--numstat", "-z"], options])?;
    let target = branch.target.as_deref().map(|name| short_name(name).to_owned());
    Ok(Diff {
        name: session.name.clone(),
        target,
        base,
        files: FileChange::parse_list(&numstat),
        text,
    })
}
