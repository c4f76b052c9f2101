//! Takes, releases and lists claims. A claim tells other sessions that this one is working on a file, a folder, a
//! glob or a symbol. An exclusive claim blocks their edits, and an advisory claim warns them.
//!
//! `target` parses what is claimed, `holders` describes who holds a claim, `enforce` checks changes against claims,
//! and `automatic` claims what agents edit.

pub mod automatic;
pub mod enforce;
mod holders;
pub mod invariants;
mod target;

use std::time::Duration;

use jiff::Timestamp;
use pcc_core::claim::{Mode, Target};
use pcc_core::error::{Error, Result};
use pcc_core::{Claim, ClaimConflict, config};
use pcc_store::{ClaimRecord, Store};
use serde::Serialize;

use super::merges;
use crate::notifications;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};
use holders::Holders;
use target::UnknownSymbols;

pub use holders::describe_clash;
pub use target::parse_expected;

/// How many claims one session may hold, so that an agent in a loop cannot fill the disk.
pub const MAX_CLAIMS: usize = 50_000;
/// How many characters a claim's reason may have.
const MAX_REASON: usize = 1000;

/// The options of `claim`.
pub struct Request {
    pub targets: Vec<String>,
    pub mode: Mode,
    pub reason: Option<String>,
    pub lifetime: Option<Duration>,
}

/// The report of `claim`.
#[derive(Serialize)]
pub struct Claimed {
    pub granted: bool,
    /// The new claims. This is empty unless all were granted.
    pub claims: Vec<Claim>,
    /// Other sessions' claims on the same things.
    pub conflicts: Vec<ClaimConflict>,
}

/// The report of `release`.
#[derive(Default, Serialize)]
pub struct Released {
    pub released: Vec<Claim>,
    /// Other sessions' claims on the targets, which only `--force` releases.
    pub refused: Vec<Claim>,
}

/// The report of [`check`].
#[derive(Default, Serialize)]
pub struct Checked {
    /// Whether none of the conflicts blocks an edit.
    pub free: bool,
    pub conflicts: Vec<ClaimConflict>,
}

/// Something that a session wants or has changed, and another session's claim on it.
struct Overlap {
    wanted: Target,
    record: ClaimRecord,
}

fn parse_targets(
    project: &Project,
    session: &Session,
    texts: &[String],
    unknown_symbols: UnknownSymbols,
) -> Result<Vec<Target>> {
    if texts.len() > MAX_CLAIMS {
        return Err(too_many_claims());
    }
    texts.iter().map(|text| target::parse(project, session, text, unknown_symbols)).collect()
}

fn too_many_claims() -> Error {
    Error::usage(format!("a session may hold {MAX_CLAIMS} claims"))
        .hint("claim folders or globs instead")
}

/// Returns the claims on the targets that other worktrees than this one hold.
fn claims_of_others(store: &Store, worktree_id: &str, targets: &[Target]) -> Result<Vec<Overlap>> {
    let mut overlaps = Vec::new();
    for target in targets {
        for record in store.claims_overlapping(target)? {
            if record.worktree != worktree_id {
                overlaps.push(Overlap { wanted: target.clone(), record });
            }
        }
    }
    Ok(overlaps)
}

/// Brings the stored claims up to date with the edits that begin claims and the merges that end them.
fn refresh_claims(project: &Project) -> Result<()> {
    automatic::claim_recorded_edits(&project.state, None)?;
    merges::reconcile(project)?;
    Ok(())
}

/// Claims targets for the session of the current folder. Either all are granted, or none is.
pub fn claim(project: &Project, request: &Request) -> Result<Claimed> {
    if request.targets.is_empty() {
        return Err(Error::usage("there is nothing to claim")
            .hint("name a file, a folder, a glob or a symbol"));
    }
    if request.reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON) {
        return Err(Error::usage("the reason is longer than 1,000 characters").hint("shorten it"));
    }

    let sessions = Sessions::load(project)?;
    let agents = LiveAgents::load(project);
    let session = sessions.find(project, None)?;
    // The host's copy of a file lacks the symbols that a sandbox has just written.
    let unknown_symbols = if agents.unfinished_run(session).is_some() {
        UnknownSymbols::Accept
    } else {
        UnknownSymbols::Refuse
    };
    let targets = parse_targets(project, session, &request.targets, unknown_symbols)?;
    let lifetime = project.settings.value(request.lifetime, config::CLAIMS_EXPIRY)?;
    let store = Store::open(&project.state)?;
    let worktree_id = &session.checkout.id;
    refresh_claims(project)?;

    let mut reloaded_sessions = None;
    let mut saved = Vec::new();
    let overlaps = store.in_transaction(|| {
        store.delete_expired_claims()?;
        if store.count_claims_of(worktree_id)? + targets.len() > MAX_CLAIMS {
            return Err(too_many_claims());
        }
        let overlaps = claims_of_others(&store, worktree_id, &targets)?;
        if !overlaps.is_empty() {
            // The sessions are read again under the database's lock, since a holder may have begun a moment ago.
            let holders =
                Holders::load(project, reloaded_sessions.insert(Sessions::load(project)?));
            if overlaps.iter().any(|overlap| holders.is_blocking(&overlap.record)) {
                return Ok(overlaps);
            }
            downgrade_to_advisory(&store, &overlaps)?;
        }

        let now = project.now();
        for target in &targets {
            let mut record = ClaimRecord {
                id: 0,
                worktree: worktree_id.clone(),
                target: target.clone(),
                mode: request.mode,
                branch: session.checkout.branch.as_deref().map(str::to_owned),
                reason: request.reason.clone(),
                is_automatic: false,
                ends_with_agent: agents.is_busy(session),
                claimed_at: now,
                expires_at: now.saturating_add(lifetime).unwrap_or(Timestamp::MAX),
            };
            record.id = store.save_claim(&record)?;
            saved.push(record);
        }
        claims_of_others(&store, worktree_id, &targets)
    })?;

    let holders = Holders::load(project, reloaded_sessions.as_ref().unwrap_or(&sessions));
    let mut claims: Vec<Claim> = saved.iter().filter_map(|record| holders.claim(record)).collect();
    claims.sort_by_key(|claim| claim.id);
    claims.dedup_by_key(|claim| claim.id);
    Ok(Claimed { granted: !saved.is_empty(), claims, conflicts: holders.clashes(&overlaps) })
}

/// Makes stale exclusive claims advisory. Otherwise their agent, once resumed, would hold the same target
/// exclusively too.
fn downgrade_to_advisory(store: &Store, overlaps: &[Overlap]) -> Result<()> {
    for Overlap { record, .. } in overlaps {
        if record.mode == Mode::Exclusive {
            store.save_claim(&ClaimRecord { mode: Mode::Advisory, ..record.clone() })?;
        }
    }
    Ok(())
}

/// Releases the claims that have these ids or lie within these targets. If `name` is given, only that session's
/// claims are considered. With neither targets nor ids, it releases all of the named or the current session's.
pub fn release(
    project: &Project,
    name: Option<&str>,
    targets: &[String],
    ids: &[i64],
    force: bool,
) -> Result<Released> {
    let sessions = Sessions::load(project)?;
    let current = sessions.find(project, None)?;
    let chosen = sessions.find(project, name)?;
    let targets = parse_targets(project, current, targets, UnknownSymbols::Accept)?;
    refresh_claims(project)?;
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Released::default()) };

    let is_selected = |record: &ClaimRecord| {
        let is_of_chosen_session = record.worktree == chosen.checkout.id;
        if targets.is_empty() && ids.is_empty() {
            return is_of_chosen_session;
        }
        let is_named =
            ids.contains(&record.id) || targets.iter().any(|target| target.covers(&record.target));
        is_named && (is_of_chosen_session || name.is_none())
    };
    let holders = Holders::load(project, &sessions);
    store.in_transaction(|| {
        let mut report = Released::default();
        for record in store.claims()?.into_iter().filter(is_selected) {
            let Some(claim) = holders.claim(&record) else { continue };
            if record.worktree != current.checkout.id && !force {
                report.refused.push(claim);
                continue;
            }
            store.delete_claim(record.id)?;
            if let Some(holder) = holders.holder(&record)
                && holder.name != current.name
                && !record.is_automatic
            {
                notify_of_forced_release(&store, &record, holder, current)?;
            }
            report.released.push(claim);
        }
        Ok(report)
    })
}

fn notify_of_forced_release(
    store: &Store,
    record: &ClaimRecord,
    holder: &Session,
    released_by: &Session,
) -> Result<()> {
    let key = format!("release {}", record.id);
    let text = format!(
        "The session {} released your claim on {} by force.",
        released_by.name, record.target
    );
    notifications::post(store, holder, &key, notifications::NotificationKind::Release, None, &text)
}

/// Lists the claims of all sessions, or of the named one. If there are targets, it lists only the claims on them.
pub fn list(project: &Project, name: Option<&str>, targets: &[String]) -> Result<Vec<Claim>> {
    let sessions = Sessions::load(project)?;
    let chosen = name.map(|name| sessions.find(project, Some(name))).transpose()?;
    let targets = if targets.is_empty() {
        Vec::new()
    } else {
        parse_targets(project, sessions.find(project, None)?, targets, UnknownSymbols::Accept)?
    };
    refresh_claims(project)?;
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };

    let records = store.claims()?;
    let holders = Holders::load(project, &sessions);
    let is_selected = |claim: &Claim| {
        chosen.is_none_or(|session| session.name == claim.session)
            && (targets.is_empty() || targets.iter().any(|target| target.overlaps(&claim.target)))
    };
    Ok(records.iter().filter_map(|record| holders.claim(record)).filter(is_selected).collect())
}

/// Reports other sessions' claims on these targets, and claims nothing.
pub fn check(project: &Project, targets: &[String]) -> Result<Checked> {
    let sessions = Sessions::load(project)?;
    let session = sessions.find(project, None)?;
    let targets = parse_targets(project, session, targets, UnknownSymbols::Accept)?;
    refresh_claims(project)?;

    let overlaps = match Store::open_existing(&project.state)? {
        Some(store) => claims_of_others(&store, &session.checkout.id, &targets)?,
        None => Vec::new(),
    };
    let conflicts = Holders::load(project, &sessions).enforced_clashes(&overlaps);
    Ok(Checked { free: conflicts.iter().all(|clash| !clash.blocks), conflicts })
}
