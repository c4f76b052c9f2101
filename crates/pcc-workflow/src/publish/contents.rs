//! Finds the commits that a pull request would show, and keeps other work out of it.

use std::slice;

use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;
use pcc_core::{Oid, units};
use pcc_git::{CommitInfo, short_name};
use pcc_repo::integration::rebase;
use pcc_repo::project::Project;
use pcc_repo::state::own_work::{OwnWork, Query, provenance};
use pcc_repo::state::sessions::Session;

pub struct Contents {
    /// The session's own commits, oldest first.
    pub commits: Vec<CommitInfo>,
    /// A commit with the files from which those start.
    pub own_base: Oid,
    pub borrowed: Option<Borrowed>,
}

/// Commits of the target that the branch builds on, and that the remote's base lacks.
pub struct Borrowed {
    /// Such as "2 commits of main that the remote's main lacks".
    pub description: String,
    /// The commit to rebase the session onto first, if some of them must stay out.
    pub rebase_onto: Option<Oid>,
    /// Those that would be pushed for the first time, though the user has not asked for that.
    unasked: Vec<String>,
}

impl Borrowed {
    pub fn require_consent(&self) -> Result<()> {
        if self.unasked.is_empty() {
            return Ok(());
        }
        Err(Error::environment(format!(
            "its pull request would also show {}, and publish {}",
            self.description,
            units::some_of(&self.unasked)
        ))
        .hint("push its target first, or publish those commits by giving `git pcc pr` --include-unpushed"))
    }
}

/// The query is for the remote's commit of `base`. `pushed` is the session's commit there, if it has one.
pub fn of(
    query: Query,
    session: &Session,
    base: &str,
    pushed: Option<&Oid>,
    includes_unpushed: bool,
) -> Result<Contents> {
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
    if !query.is_explicit
        && let Some(id) = provenance::abandoned(query, &commits)?.as_ref().map(Oid::short)
    {
        return Err(Error::environment(format!("it began on {id}, which is not its own work and is not on {base}"))
            .hint(format!("take that along with --base {base}, or leave it out with `git rebase --onto {} {id}` in its worktree", work.onto.short())));
    }
    let mut others = repo.commits_in_range(&work.tip, slice::from_ref(&work.onto))?;
    others.retain(|it| commits.iter().all(|own| own.id != it.id));
    let mut borrowed = None;
    if let Some(source) = work.borrowed_from().map(short_name) {
        let count = units::count(others.len(), "commit");
        let published = count_published(query, &others, pushed);
        // An open pull request keeps the commits that it has, and gains none unasked.
        let kept = if pushed.is_some() && !includes_unpushed {
            published
        } else {
            published.max(count_before_landings(query, &others))
        };
        let mut unasked = Vec::new();
        if !includes_unpushed && kept > published {
            for commit in repo.authored_commits(&others[published..kept])? {
                unasked.push(format!("{} ({})", commit.id.short(), excerpt(commit.subject(), 50)));
            }
        }
        let last_kept = others[..kept].last().map_or(&work.onto, |it| &it.id);
        borrowed = Some(Borrowed {
            description: format!("{count} of {source} that the remote's {base} lacks"),
            rebase_onto: (kept < others.len()).then(|| last_kept.clone()),
            unasked,
        });
    } else if !work.is_plain() && work.fork != work.onto {
        return Err(Error::environment(format!(
            "some of its commits have landed or been rewritten, so its pull request would not show what it adds to {base}"
        ))
        .hint(format!("run `git pcc rebase {name}` first")));
    }
    Ok(Contents { commits, own_base: work.base, borrowed })
}

/// How many of the borrowed commits, from the oldest, the pushed branch has already.
fn count_published(query: Query, borrowed: &[CommitInfo], pushed: Option<&Oid>) -> usize {
    let Some(tip) = pushed else { return 0 };
    let is_there = |it: &&CommitInfo| query.project.repo.is_ancestor(&it.id, tip).unwrap_or(false);
    borrowed.iter().take_while(is_there).count()
}

/// How many of the borrowed commits come before any session's landing. Those are the user's own, and are
/// often their preparation for this session.
fn count_before_landings(query: Query, borrowed: &[CommitInfo]) -> usize {
    let position = |id: &Oid| borrowed.iter().position(|it| it.id == *id);
    let landings = query.records.iter().map(|it| &it.landed);
    let among_them = landings.filter(|it| position(&it.commit).is_some());
    let starts = among_them.map(|it| it.before.as_ref().and_then(position).map_or(0, |at| at + 1));
    starts.min().unwrap_or(borrowed.len())
}

/// Rebases the session's own commits off those that must stay out, and returns what to tell the user.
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
        ..Default::default()
    };
    let report = rebase::rebase(project, &request)?;
    let description = &borrowed.description;
    match report.operation {
        Some(id) => Ok(format!(
            "{name} was rebased, to keep other unpushed work out of its pull request; `git pcc undo {id}` takes that back here"
        )),
        None => {
            let why = report.sessions.into_iter().find_map(|it| it.reason);
            let why = why.unwrap_or_else(|| "its own commits conflict without them".to_owned());
            Err(Error::environment(format!("its pull request would also show {description}"))
                .hint(format!("push its target first, since it cannot be rebased: {why}")))
        }
    }
}
