//! Describes stored claims for reports: which session holds each, whether it still blocks others, and what its
//! holder has changed under it.

use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::claim::{Mode, Target, TargetKind};
use pcc_core::error::{OrLog, Result};
use pcc_core::process::bounded;
use pcc_core::{Claim, ClaimConflict, Oid, config, files, lossy_path, units};
use pcc_git::{Repo, short_name};
use pcc_merge::outline;
use pcc_store::ClaimRecord;

use super::Overlap;
use crate::notifications;
use crate::oplog::checkpoints::LatestCheckpoints;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::own_work::OwnWork;
use crate::state::sessions::{Session, Sessions};
use crate::state::tracked_branch::TrackedBranch;

/// How many characters of a claim's reason are shown.
const MAX_REASON: usize = 200;
/// For how many clashes we find out what the holder has changed, which takes several git commands each.
const MAX_EXPLAINED: usize = 10;

/// The sessions and agents against which stored claims are read.
pub struct Holders<'a> {
    project: &'a Project,
    sessions: &'a Sessions,
    agents: LiveAgents,
}

impl<'a> Holders<'a> {
    pub fn load(project: &'a Project, sessions: &'a Sessions) -> Self {
        Self { project, sessions, agents: LiveAgents::load(project) }
    }

    /// Returns the session that holds a claim, or `None` if its worktree was removed, even if another now has its
    /// id.
    pub fn holder(&self, record: &ClaimRecord) -> Option<&'a Session> {
        self.sessions
            .with_worktree_id(&record.worktree, record.claimed_at)
            .filter(|session| session.checkout.is_present)
    }

    /// Returns the claim as reports show it, or `None` if its holder is gone.
    pub fn claim(&self, record: &ClaimRecord) -> Option<Claim> {
        let holder = self.holder(record)?;
        Some(Claim {
            id: record.id,
            session: holder.name.clone(),
            target: record.target.clone(),
            mode: record.mode,
            reason: record.reason.clone(),
            automatic: record.is_automatic,
            stale: record.ends_with_agent && !self.agents.is_busy(holder),
            claimed_at: record.claimed_at,
            expires_at: record.expires_at,
        })
    }

    /// Whether a claim is exclusive, and is not stale.
    pub(super) fn is_blocking(&self, record: &ClaimRecord) -> bool {
        self.claim(record).is_some_and(|claim| blocks_others(&claim))
    }

    /// Describes each overlap whose holder still exists. Those that block come first.
    pub(super) fn clashes(&self, overlaps: &[Overlap]) -> Vec<ClaimConflict> {
        let mut clashes: Vec<(ClaimConflict, &Target)> = Vec::new();
        for Overlap { wanted, record } in overlaps {
            let Some(claim) = self.claim(record) else { continue };
            let blocks = blocks_others(&claim);
            clashes.push((
                ClaimConflict { wanted: wanted.to_string(), blocks, claim, changed: None },
                wanted,
            ));
        }
        clashes.sort_by_key(|(clash, _)| !clash.blocks);

        for (clash, wanted) in clashes.iter_mut().take(MAX_EXPLAINED) {
            let Some(holder) = self.sessions.named(&clash.claim.session) else { continue };
            let target = if wanted.form == TargetKind::File { wanted } else { &clash.claim.target };
            clash.changed = self
                .describe_changes(holder, target)
                .or_trace("cannot tell what a claim's holder has changed")
                .flatten();
        }
        clashes.into_iter().map(|(clash, _)| clash).collect()
    }

    /// Like [`Self::clashing_pairs`], for changes that are being made. The user may have configured that claims only warn
    /// about those.
    pub(super) fn enforced_clashes(&self, overlaps: &[Overlap]) -> Vec<ClaimConflict> {
        let mut clashes = self.clashes(overlaps);
        if matches!(self.project.settings.value(None, config::CLAIMS_ENFORCE), Ok(false)) {
            for clash in &mut clashes {
                clash.blocks = false;
            }
        }
        clashes
    }

    /// Says what the holder has changed within a target. Returns `None` if the holder has no commit.
    fn describe_changes(&self, holder: &Session, target: &Target) -> Result<Option<String>> {
        let so_far =
            LatestCheckpoints::load(self.project, &self.agents, std::slice::from_ref(holder))?;
        let repo = &so_far.project.repo;
        let branches = repo.branches()?;
        let checkpoint = so_far.checkpoint(holder);
        let Some(head) = checkpoint.or(holder.checkout.head.as_ref()) else {
            return Ok(None);
        };
        let tracked = TrackedBranch::for_session(self.project, &branches, holder);
        let work = OwnWork::for_target(&so_far.project, &branches, &tracked, head)?;
        let base = work.map_or(head.clone(), |work| work.base);

        let names = if target.form == TargetKind::File {
            let path = Path::new(&target.path);
            let old = repo.file_at(&base, path).unwrap_or_default();
            let new = match checkpoint {
                Some(checkpoint) => repo.file_at(checkpoint, path),
                None if !holder.has_files() => repo.file_at(head, path),
                None => files::read_regular_file_up_to(
                    &holder.checkout.path,
                    path,
                    bounded::MAX_FILE_BYTES,
                ),
            };
            changed_symbols(path, &old, &new.unwrap_or_default())
        } else {
            self.changed_paths(repo, holder, target, &base, head)?
        };
        if names.is_empty() {
            return Ok(Some("nothing there yet".to_owned()));
        }
        let mut description = units::format_short_list(&names);
        if let Some(target_branch) = &tracked.target {
            description.push_str(&format!(" since {}", short_name(target_branch)));
        }
        Ok(Some(description))
    }

    /// Returns the files within a folder or a glob that the holder has changed, committed or not.
    fn changed_paths(
        &self,
        repo: &Repo,
        holder: &Session,
        target: &Target,
        base: &Oid,
        head: &Oid,
    ) -> Result<Vec<String>> {
        let mut paths: BTreeSet<_> =
            repo.changes(base, head)?.into_iter().map(|change| change.path).collect();
        if holder.has_files() {
            let status = holder.repo(self.project).status_of_each_file(&holder.checkout.path)?;
            paths.extend([status.staged, status.unstaged, status.untracked].concat());
        }
        paths.retain(|path| Target::file(path, None).overlaps(target));
        Ok(paths.iter().map(|path| lossy_path(path)).collect())
    }
}

fn blocks_others(claim: &Claim) -> bool {
    claim.mode == Mode::Exclusive && !claim.stale
}

/// Names the symbols that differ between two versions of a file, or the file itself if only other text differs.
fn changed_symbols(path: &Path, old: &[u8], new: &[u8]) -> Vec<String> {
    let touched = outline::touched_symbols(path, [old, new]).unwrap_or_default();
    let mut names: Vec<String> =
        outline::innermost(&touched).into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() && old != new {
        names.push("the file".to_owned());
    }
    names
}

/// Says on one line who holds the claim of a clash, why, and what they have changed.
pub fn describe_clash(
    ClaimConflict { claim, changed, .. }: &ClaimConflict,
    now: jiff::Timestamp,
) -> String {
    let verb = match claim.mode {
        _ if claim.automatic => "is being edited by",
        Mode::Exclusive => "is claimed exclusively by",
        Mode::Advisory => "has an advisory claim by",
    };
    let mut text = format!("{} {verb} the session {}", claim.target, claim.session);
    if claim.stale {
        text.push_str(", whose agent has ended");
    } else if !claim.automatic {
        text.push_str(&format!(" for {} more", units::format_time_until(claim.expires_at, now)));
    }
    if let Some(reason) = &claim.reason {
        let reason = notifications::quoted(reason, MAX_REASON);
        text.push_str(&format!(". Its reason, in its own words: {reason}"));
    }
    if let Some(changes) = changed {
        text.push_str(&format!(". It has changed {changes}"));
    }
    pcc_core::terminal::escape_line(&text) + "."
}
