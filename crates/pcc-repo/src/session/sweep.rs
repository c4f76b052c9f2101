//! Removes the sessions that git-pcc made and that hold no work, and forgets what has expired.
//! Never removes a worktree that it did not make.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pcc_core::error::OrLog;
use pcc_core::error::{Error, Result};
use pcc_core::process::running;
use pcc_core::{SessionName, files};
use pcc_store::{CreatedBy, Lock, Store, origin};
use serde::Serialize;

use super::remove::{Inventory, Obstacle, Removed, check_removable};
use crate::coordination::background;
use crate::coordination::merges;
use crate::oplog::{self, Kind, snapshots};
use crate::project::Project;
use crate::state::RepoState;
use crate::state::live_agents::{self, LiveAgents};
use crate::state::merges::scan::MergeScan;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::Transaction;
use crate::transaction::trash;

/// An empty session from `new` or `sandbox` may be about to be used.
const UNUSED_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Serialize)]
pub struct Spared {
    pub name: SessionName,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub sessions_removed: Vec<Removed>,
    pub sessions_kept: Vec<Spared>,
    pub snapshots_expired: usize,
}

pub fn sweep(project: &Project, dry_run: bool, problems: &mut Vec<Error>) -> Result<Report> {
    let _unwatched = background::pause_dashboards(&project.state)?;
    let _quiet = background::hold_off(&project.state)?;
    let transaction = Transaction::begin(project)?;
    if !dry_run {
        // A hook of the earlier release may have taken a snapshot since the first command of this one.
        snapshots::migrate(project)?;
    }
    let mut report =
        Report { snapshots_expired: expire(project, dry_run, &transaction)?, ..Report::default() };
    let state = RepoState::load(project)?;
    let roster = state.sessions();
    let presence = state.agents();
    // A shell, a server, or an agent that nothing else has shown.
    let occupied = running();
    // While the merged sessions are still there to be named. A damaged database is reported elsewhere.
    if !dry_run {
        merges::record_in(&transaction, &state).or_trace("cannot record merges before a cleanup");
    }
    let standings = &state.scan().ahead_behind;
    let number = (!dry_run).then(|| transaction.next_operation()).transpose()?;
    let mut entries = Vec::new();
    for (session, standing) in
        roster.all.iter().zip(standings).filter(|(it, _)| !it.checkout.is_main())
    {
        let has_moved = session.meta.as_ref().is_some_and(|it| it.base != session.checkout.head);
        let verdict = match check_removable(project, roster, presence, session) {
            _ if !session.is_ours() => Ok(Err("git-pcc did not make it".to_owned())),
            Err(_) if presence.is_busy(session) => Ok(Err("it is in use".to_owned())),
            Err(error) => Ok(Err(error.sentence())),
            Ok(()) if session.is_current(project) => Ok(Err("you are in it".to_owned())),
            Ok(())
                if session.checkout.is_present
                    && occupied.iter().any(|(_, dir)| dir.starts_with(&session.checkout.path)) =>
            {
                Ok(Err("a program is running in it".to_owned()))
            }
            Ok(()) if session.checkout.is_present && has_moved && standing.unmerged > 0 => {
                Ok(Err("it has unmerged commits".to_owned()))
            }
            Ok(()) => Inventory::take(project, session)
                .map(|inventory| judge(project, presence, session, inventory)),
        };
        let outcome = verdict.and_then(|verdict| match verdict {
            Ok(inventory) => inventory
                .remove(project, Kind::Cleanup, number, None, &transaction)
                .map(|(removed, entry)| {
                    report.sessions_removed.push(removed);
                    entries.extend(entry);
                }),
            Err(reason) => {
                report.sessions_kept.push(Spared { name: session.name.clone(), reason });
                Ok(())
            }
        });
        problems.extend(outcome.err());
    }
    drop(transaction);
    if !dry_run {
        problems.extend(snapshots::compact_every(project, Duration::ZERO).err());
    }
    problems.extend(entries.iter().filter_map(|entry| trash::delete_folder(project, entry).err()));
    Ok(report)
}

/// The inventory if the session may go, or else the reason why not.
fn judge<'a>(
    project: &Project,
    presence: &LiveAgents,
    session: &Session,
    mut inventory: Inventory<'a>,
) -> Result<Inventory<'a>, String> {
    if !session.checkout.is_present && session.checkout.branch.is_some() {
        // Only git's record of the folder is left to remove, and unmerged commits stay on their branch.
        let count = inventory.obstacles.len();
        inventory.obstacles.retain(|obstacle| !matches!(obstacle, Obstacle::Unmerged { .. }));
        inventory.deletes_branch &= inventory.obstacles.len() == count;
    }
    let uses = presence.heartbeats(session).map(|sighting| sighting.at).chain(session.created_at());
    let last_use = uses.chain(origin::last_use(&session.checkout.git_dir)).max();
    let is_fresh =
        session.meta.as_ref().is_some_and(|origin| origin.created_by != CreatedBy::Start)
            && last_use.is_some_and(|at| project.now().duration_since(at) < UNUSED_FOR);
    Err(match inventory.obstacles.first() {
        Some(Obstacle::Dirty { .. }) => "it has uncommitted changes".to_owned(),
        Some(Obstacle::Unmerged { .. }) => "it has unmerged commits".to_owned(),
        Some(Obstacle::InProgress { operation }) => format!("a {operation} is under way in it"),
        Some(Obstacle::Locked { .. }) => "it is locked".to_owned(),
        Some(Obstacle::SubmoduleCommits { .. }) => {
            "a submodule has commits that no remote has".to_owned()
        }
        None if !session.checkout.is_present || inventory.standing.is_merged() => {
            return Ok(inventory);
        }
        None => match hidden_work(session, &inventory) {
            Some(work) => format!("it has {work}"),
            None if is_fresh => "it is empty, but was used in the last day".to_owned(),
            None => return Ok(inventory),
        },
    })
}

/// Names something that was done in a session and that neither its branch nor `git status` shows.
pub(crate) fn hidden_work(session: &Session, inventory: &Inventory) -> Option<String> {
    if !inventory.strays.is_empty() {
        return Some("commits that are on no branch".to_owned());
    }
    let since = session
        .meta
        .as_ref()
        .map_or(Timestamp::MIN, |it| it.initialized_at.unwrap_or(it.created_at));
    let is_new = |path: &&std::path::PathBuf| {
        files::has_changed_since(&session.checkout.path.join(path), since)
    };
    let path = inventory.contents.ignored.iter().find(is_new)?;
    Some(format!("new ignored files, such as {}", path.display()))
}

pub(crate) fn expire(project: &Project, dry_run: bool, transaction: &Transaction) -> Result<usize> {
    let entries = oplog::entries(project, None)?;
    let old = oplog::expired(project, &entries)?;
    if !dry_run {
        entries
            .iter()
            .filter(|entry| entry.record.removal.is_some())
            .try_for_each(|entry| trash::finish(transaction, entry))?;
        transaction.delete_log_entries(old.iter().copied())?;
        let cutoff = oplog::cutoff(project)?;
        let _ = Store::open_existing(&project.state)
            .map(|store| store.map(|store| store.expire_news(cutoff)));
        for sighting in
            project.state.agents().iter().filter(|it| it.at < cutoff && !live_agents::is_alive(it))
        {
            project.state.forget_agent(&sighting.key);
            sighting.agent.conversation.iter().for_each(|id| project.state.forget_cost(id));
        }
    }
    Ok(old.len())
}
