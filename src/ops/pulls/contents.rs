//! Finds the commits that a pull request would show, and refuses one that would show other work as the session's.

use std::slice;

use crate::error::{Error, Result};
use crate::git::{Link, short_name};
use crate::model::{Oid, units};
use crate::ops::own_work::{OwnWork, Query};
use crate::ops::roster::Session;

pub struct Contents {
    /// The session's own commits, oldest first.
    pub commits: Vec<Link>,
    /// A commit with the files from which those start.
    pub own_base: Oid,
    pub warning: Option<String>,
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
    let mut warning = None;
    if let Some(source) = work.borrowed_from().map(short_name) {
        let borrowed = format!(
            "{} of {source} that the remote's {base} lacks",
            units::count(others.len(), "commit")
        );
        // The commits that a session began on are often the user's own preparation for it.
        let is_landed_work =
            |it: &Link| query.records.iter().any(|record| record.landed.commit == it.id);
        let is_new_there =
            |it: &Link| pushed.is_some_and(|tip| !repo.is_ancestor(&it.id, tip).unwrap_or(false));
        if others.iter().any(|it| is_landed_work(it) || is_new_there(it)) {
            return Err(Error::environment(format!(
                "its pull request would also show {borrowed}"
            ))
            .hint(format!("push {source} first, or leave that work out with `git pcc rebase {name} --onto {}`", work.onto.short())));
        }
        warning = Some(format!("the pull request of {name} also shows {borrowed}"));
    } else if !work.is_plain() && work.fork != work.onto {
        return Err(Error::environment(format!(
            "some of its commits have landed or been rewritten, so its pull request would not show what it adds to {base}"
        ))
        .hint(format!("run `git pcc rebase {name}` first")));
    }
    Ok(Contents { commits, own_base: work.base, warning })
}
