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

/// The commits that a pull request would show.
pub struct Contents {
    /// The session's own commits, oldest first.
    pub commits: Vec<CommitInfo>,
    /// A commit with the files from which the session's own commits start.
    pub own_base: Oid,
    pub borrowed: Option<Borrowed>,
}

/// Commits of the target that the branch builds on, and that the remote's base lacks.
pub struct Borrowed {
    /// A phrase such as "2 commits of main that the remote's main lacks".
    pub description: String,
    /// The commit to rebase the session onto first, if some of them must stay out.
    pub rebase_onto: Option<Oid>,
    /// The commits that would be pushed for the first time, though the user has not asked for that.
    unrequested: Vec<String>,
}

impl Borrowed {
    /// Fails if commits would be published that the user has not asked to publish.
    pub fn require_consent(&self) -> Result<()> {
        if self.unrequested.is_empty() {
            return Ok(());
        }
        Err(Error::environment(format!(
            "its pull request would also show {}, and publish {}",
            self.description,
            units::format_short_list(&self.unrequested)
        ))
        .hint("push its target first, or publish those commits by giving `git pcc pr` --include-unpushed"))
    }
}

/// Finds what the session's pull request would show. The query's destination is the remote's commit of `base`.
/// `pushed` is the session's commit on the remote, if it has one.
pub fn find(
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
        && let Some(id) =
            provenance::newest_foreign_commit(query, &commits)?.as_ref().map(Oid::short)
    {
        return Err(Error::environment(format!("it began on {id}, which is not its own work and is not on {base}"))
            .hint(format!("include it with --base {base}, or leave it out with `git rebase --onto {} {id}` in its worktree", work.onto.short())));
    }

    let mut others = repo.commits_in_range(&work.tip, slice::from_ref(&work.onto))?;
    others.retain(|other| commits.iter().all(|own| own.id != other.id));
    let mut borrowed = None;
    if let Some(source) = work.borrowed_from().map(short_name) {
        let published_count = count_published(query, &others, pushed);
        // An open pull request keeps the commits that it has, and gains none unless the user asks.
        let kept_count = if pushed.is_some() && !includes_unpushed {
            published_count
        } else {
            published_count.max(count_before_landings(query, &others))
        };
        let (kept, left_out) = others.split_at(kept_count);

        let mut unrequested = Vec::new();
        if !includes_unpushed && kept_count > published_count {
            for commit in repo.authored_commits(&kept[published_count..])? {
                unrequested.push(format!(
                    "{} ({})",
                    commit.id.short(),
                    excerpt(commit.subject(), 50)
                ));
            }
        }
        let last_kept = kept.last().map_or(&work.onto, |commit| &commit.id);
        let count = units::count_noun(others.len(), "commit");
        borrowed = Some(Borrowed {
            description: format!("{count} of {source} that the remote's {base} lacks"),
            rebase_onto: if left_out.is_empty() { None } else { Some(last_kept.clone()) },
            unrequested,
        });
    } else if !work.has_usual_merge_base() && work.fork != work.onto {
        return Err(Error::environment(format!(
            "some of its commits have landed or been rewritten, so its pull request would not show what it adds to {base}"
        ))
        .hint(format!("run `git pcc rebase {name}` first")));
    }
    Ok(Contents { commits, own_base: work.base, borrowed })
}

/// Counts how many of the borrowed commits, from the oldest, the pushed branch has already.
fn count_published(query: Query, borrowed: &[CommitInfo], pushed: Option<&Oid>) -> usize {
    let Some(tip) = pushed else { return 0 };
    let is_published =
        |commit: &&CommitInfo| query.project.repo.is_ancestor(&commit.id, tip).unwrap_or(false);
    borrowed.iter().take_while(is_published).count()
}

/// Counts the borrowed commits that come before any session's landing. Those are the user's own, and are often
/// their preparation for this session.
fn count_before_landings(query: Query, borrowed: &[CommitInfo]) -> usize {
    let position = |id: &Oid| borrowed.iter().position(|commit| commit.id == *id);
    let mut count = borrowed.len();
    for landing in query.records.iter().map(|record| &record.landed) {
        if position(&landing.commit).is_some() {
            let first_landed =
                landing.before.as_ref().and_then(position).map_or(0, |index| index + 1);
            count = count.min(first_landed);
        }
    }
    count
}

/// Rebases the session's own commits off those that must stay out, and returns what to tell the user.
pub fn rebase_off_borrowed(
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
            let why = report.sessions.into_iter().find_map(|outcome| outcome.reason);
            let why = why.unwrap_or_else(|| "its own commits conflict without them".to_owned());
            Err(Error::environment(format!("its pull request would also show {description}"))
                .hint(format!("push its target first, since it cannot be rebased: {why}")))
        }
    }
}
