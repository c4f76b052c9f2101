//! Finds the commits that a pull request would show, and keeps other work out of it.

use std::slice;

use crate::error::{Error, Result};
use crate::git::{Link, short_name};
use crate::model::{Oid, units};
use crate::ops::own_work::{OwnWork, Query};
use crate::ops::roster::Session;
use crate::ops::{Project, rebase};

pub struct Contents {
    /// The session's own commits, oldest first.
    pub commits: Vec<Link>,
    /// A commit with the files from which those start.
    pub own_base: Oid,
    pub borrowed: Option<Borrowed>,
}

/// Commits of the target that the branch builds on, and that the remote's base lacks.
pub struct Borrowed {
    /// Such as "2 commits of main that the remote's main lacks".
    pub description: String,
    /// Whether they hold another session's landing, or would be added to a branch that has been pushed.
    /// Otherwise they are likely to be the user's own preparation for the session.
    pub must_stay_out: bool,
}

/// The query is for the remote's commit of `base`. `pushed` is the session's commit there, if it has one.
pub fn of(query: Query, session: &Session, base: &str, pushed: Option<&Oid>) -> Result<Contents> {
    let repo = &query.project.repo;
    let name = &session.name;
    let work = OwnWork::find(query)?.ok_or_else(|| {
        Error::environment(format!("it shares no history with {base}"))
            .hint("name another branch with --base")
    })?;
    let commits = work.commits(repo)?;
    if commits.is_empty() {
        return Err(Error::environment(format!("it has no commits that {base} lacks"))
            .hint("commit its work first"));
    }
    let mut others = repo.commits_to_replay(&work.tip, slice::from_ref(&work.onto))?;
    others.retain(|it| commits.iter().all(|own| own.id != it.id));
    let mut borrowed = None;
    if let Some(source) = work.borrowed_from().map(short_name) {
        let count = units::count(others.len(), "commit");
        let is_landed_work =
            |it: &Link| query.records.iter().any(|record| record.landed.commit == it.id);
        let is_new_there =
            |it: &Link| pushed.is_some_and(|tip| !repo.is_ancestor(&it.id, tip).unwrap_or(false));
        borrowed = Some(Borrowed {
            description: format!("{count} of {source} that the remote's {base} lacks"),
            must_stay_out: others.iter().any(|it| is_landed_work(it) || is_new_there(it)),
        });
    } else if !work.is_plain() && work.fork != work.onto {
        return Err(Error::environment(format!(
            "some of its commits have landed or been rewritten, so its pull request would not show what it adds to {base}"
        ))
        .hint(format!("run `git pcc rebase {name}` first")));
    }
    Ok(Contents { commits, own_base: work.base, borrowed })
}

/// Rebases the session's own commits onto the remote's commit of its base, and returns what to tell the user.
pub fn leave_out(
    project: &Project,
    session: &Session,
    borrowed: &Borrowed,
    onto: &Oid,
) -> Result<String> {
    let name = &session.name;
    let request = rebase::Request {
        names: vec![name.to_string()],
        onto: Some(onto.short().to_owned()),
        never_stops: true,
        refuses_guesses: true,
        ..Default::default()
    };
    let report = rebase::rebase(project, &request)?;
    let description = &borrowed.description;
    match report.operation {
        Some(id) => Ok(format!(
            "{name} was rebased, so that its pull request does not show {description}; `git pcc undo {id}` takes that back here"
        )),
        None => {
            let why = report.sessions.into_iter().find_map(|it| it.reason);
            let why = why.unwrap_or_else(|| "its own commits conflict without them".to_owned());
            Err(Error::environment(format!("its pull request would also show {description}"))
                .hint(format!("push its target first, since it cannot be rebased: {why}")))
        }
    }
}
