//! Takes, releases and lists claims, for the session of the current folder.

pub mod automatic;
pub mod enforce;
mod holders;
pub mod invariants;
mod target;

use std::time::Duration;

use jiff::Timestamp;
use pcc_core::claim::{Mode, Target};
use pcc_core::error::{Error, Result};
use pcc_core::{Claim, Clash, config};
use pcc_store::{ClaimRecord, Store};
use serde::Serialize;

use super::merges;
use crate::notifications;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};
use holders::Holders;
use target::Unknown;

pub use holders::sentence;

/// Of one session, so that an agent in a loop cannot fill the disk.
pub const MAX_CLAIMS: usize = 50_000;
const MAX_REASON: usize = 1000;

pub struct Request {
    pub targets: Vec<String>,
    pub mode: Mode,
    pub reason: Option<String>,
    pub lifetime: Option<Duration>,
}

#[derive(Serialize)]
pub struct Claimed {
    pub granted: bool,
    /// Empty unless all were granted.
    pub claims: Vec<Claim>,
    /// Other sessions' claims on the same things.
    pub conflicts: Vec<Clash>,
}

#[derive(Default, Serialize)]
pub struct Released {
    pub released: Vec<Claim>,
    /// Other sessions' claims on those targets, which only force releases.
    pub refused: Vec<Claim>,
}

#[derive(Default, Serialize)]
pub struct Checked {
    /// Whether none of them blocks an edit.
    pub free: bool,
    pub conflicts: Vec<Clash>,
}

fn parse_all(
    project: &Project,
    session: &Session,
    texts: &[String],
    unknown: Unknown,
) -> Result<Vec<Target>> {
    if texts.len() > MAX_CLAIMS {
        return Err(too_many());
    }
    texts.iter().map(|text| target::parse(project, session, text, unknown)).collect()
}

fn too_many() -> Error {
    Error::usage(format!("a session may hold {MAX_CLAIMS} claims"))
        .hint("claim folders or globs instead")
}

fn of_others(
    store: &Store,
    worktree: &str,
    targets: &[Target],
) -> Result<Vec<(Target, ClaimRecord)>> {
    let mut found = Vec::new();
    for target in targets {
        found.extend(
            store
                .claims_on(target)?
                .into_iter()
                .filter(|it| it.worktree != worktree)
                .map(|it| (target.clone(), it)),
        );
    }
    Ok(found)
}

/// Edits begin claims and merges end them, and neither waits for us.
fn catch_up(project: &Project, roster: &Sessions) -> Result<()> {
    automatic::catch_up(&project.state, None)
        .and_then(|()| merges::reconcile(project, roster))
        .map(drop)
}

/// All are granted, or none.
pub fn claim(project: &Project, request: &Request) -> Result<Claimed> {
    if request.targets.is_empty() {
        return Err(Error::usage("there is nothing to claim")
            .hint("name a file, a folder, a glob or a symbol"));
    } else if request.reason.as_ref().is_some_and(|it| it.chars().count() > MAX_REASON) {
        return Err(Error::usage("the reason is longer than 1,000 characters").hint("shorten it"));
    }
    let roster = Sessions::load(project)?;
    let presence = LiveAgents::load(project);
    let session = roster.find(project, None)?;
    // The host's copy of a file lacks what a sandbox has just written.
    let unknown =
        if presence.run(session).is_some() { Unknown::Accepted } else { Unknown::Refused };
    let targets = parse_all(project, session, &request.targets, unknown)?;
    let lifetime = project.settings.value(request.lifetime, config::CLAIMS_EXPIRY)?;
    let store = Store::open(&project.state)?;
    let worktree = &session.checkout.id;
    catch_up(project, &roster)?;
    let (later_roster, rivals, saved) = store.atomically(|| {
        store.delete_expired_claims()?;
        if store.count_claims_of(worktree)? + targets.len() > MAX_CLAIMS {
            return Err(too_many());
        }
        let rivals = of_others(&store, worktree, &targets)?;
        // Read under the lock, since a rival may have begun a moment ago.
        let roster = if rivals.is_empty() { None } else { Some(Sessions::load(project)?) };
        let exclusive = || rivals.iter().map(|(_, it)| it).filter(|it| it.mode == Mode::Exclusive);
        let holders = roster.as_ref().map(|roster| Holders::load(project, roster));
        if exclusive().any(|it| {
            holders.as_ref().and_then(|holders| holders.claim(it)).is_some_and(|claim| !claim.stale)
        }) {
            return Ok((roster, rivals, Vec::new()));
        }
        // Or their agent, once resumed, would hold the same thing exclusively too.
        exclusive().try_for_each(|it| {
            store.save_claim(&ClaimRecord { mode: Mode::Advisory, ..it.clone() }).map(drop)
        })?;
        let at = Timestamp::now();
        let save = |target: &Target| {
            let record = ClaimRecord {
                id: 0,
                worktree: worktree.clone(),
                target: target.clone(),
                mode: request.mode,
                branch: session.checkout.branch.clone(),
                reason: request.reason.clone(),
                is_automatic: false,
                is_agents: presence.is_busy(session),
                at,
                expires_at: at.saturating_add(lifetime).unwrap_or(Timestamp::MAX),
            };
            store.save_claim(&record).map(|id| ClaimRecord { id, ..record })
        };
        let saved = targets.iter().map(save).collect::<Result<Vec<_>>>()?;
        Ok((roster, of_others(&store, worktree, &targets)?, saved))
    })?;
    let holders = Holders::load(project, later_roster.as_ref().unwrap_or(&roster));
    let mut claims: Vec<Claim> = saved.iter().filter_map(|it| holders.claim(it)).collect();
    claims.sort_by_key(|it| it.id);
    claims.dedup_by_key(|it| it.id);
    Ok(Claimed { granted: !saved.is_empty(), claims, conflicts: holders.clashes(&rivals) })
}

/// With neither targets nor ids, all of the session's. A target releases the claims that lie within it.
pub fn release(
    project: &Project,
    name: Option<&str>,
    targets: &[String],
    ids: &[i64],
    force: bool,
) -> Result<Released> {
    let roster = Sessions::load(project)?;
    let own = roster.find(project, None)?;
    let session = roster.find(project, name)?;
    let targets = parse_all(project, own, targets, Unknown::Accepted)?;
    catch_up(project, &roster)?;
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Released::default()) };
    let holders = Holders::load(project, &roster);
    let mut report = Released::default();
    store.atomically(|| {
        for record in store.claims()? {
            let is_its = record.worktree == session.checkout.id;
            let is_named = ids.contains(&record.id)
                || targets.iter().any(|target| target.covers(&record.target));
            let is_wanted = if targets.is_empty() && ids.is_empty() {
                is_its
            } else {
                is_named && (is_its || name.is_none())
            };
            match holders.claim(&record).filter(|_| is_wanted) {
                Some(claim) if record.worktree == own.checkout.id || force => {
                    store.delete_claim(record.id)?;
                    if let Some(holder) = holders
                        .holder(&record)
                        .filter(|it| it.name != own.name && !record.is_automatic)
                    {
                        let text = format!(
                            "The session {} released your claim on {} by force.",
                            own.name, record.target
                        );
                        notifications::post(
                            &store,
                            holder,
                            &format!("release {}", record.id),
                            notifications::Kind::Release,
                            None,
                            &text,
                        )?;
                    }
                    report.released.push(claim);
                }
                claim => report.refused.extend(claim),
            }
        }
        Ok(report)
    })
}

/// Of all sessions or of one, and with targets, only those on them.
pub fn list(project: &Project, name: Option<&str>, targets: &[String]) -> Result<Vec<Claim>> {
    let roster = Sessions::load(project)?;
    let only = name.map(|name| roster.find(project, Some(name))).transpose()?;
    let targets = if targets.is_empty() {
        Vec::new()
    } else {
        parse_all(project, roster.find(project, None)?, targets, Unknown::Accepted)?
    };
    catch_up(project, &roster)?;
    let records = Store::open_existing(&project.state)?
        .map(|store| store.claims())
        .transpose()?
        .unwrap_or_default();
    let holders = Holders::load(project, &roster);
    let is_wanted = |it: &Claim| {
        only.is_none_or(|only| only.name == it.session)
            && (targets.is_empty() || targets.iter().any(|target| target.overlaps(&it.target)))
    };
    Ok(records.iter().filter_map(|it| holders.claim(it)).filter(is_wanted).collect())
}

/// What other sessions hold of these targets.
pub fn check(project: &Project, targets: &[String]) -> Result<Checked> {
    let roster = Sessions::load(project)?;
    let session = roster.find(project, None)?;
    let targets = parse_all(project, session, targets, Unknown::Accepted)?;
    catch_up(project, &roster)?;
    let rivals = Store::open_existing(&project.state)?
        .map(|store| of_others(&store, &session.checkout.id, &targets))
        .transpose()?;
    let conflicts = Holders::load(project, &roster).enforced(&rivals.unwrap_or_default());
    Ok(Checked { free: conflicts.iter().all(|it| !it.blocks), conflicts })
}
