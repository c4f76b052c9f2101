//! Who holds each claim, whether it still counts, and what its holder has done under it.

use std::path::Path;

use pcc_core::claim::{Form, Mode, Target};
use pcc_core::error::Result;
use pcc_core::process::bounded;
use pcc_core::{Claim, Clash, config, files, lossy_path, units};
use pcc_git::short_name;
use pcc_merge::outline;
use pcc_store::ClaimRecord;

use crate::notifications;
use crate::oplog::checkpoints::WorkSoFar;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::own_work::OwnWork;
use crate::state::sessions::{Session, Sessions};
use crate::state::tracked_branch::TrackedBranch;

const MAX_REASON: usize = 200;
/// Finding out what a holder has changed takes several git commands.
const MAX_EXPLAINED: usize = 10;

pub struct Holders<'a> {
    project: &'a Project,
    roster: &'a Sessions,
    presence: LiveAgents,
}

impl<'a> Holders<'a> {
    pub fn load(project: &'a Project, roster: &'a Sessions) -> Self {
        Self { project, roster, presence: LiveAgents::load(project) }
    }

    /// `None` if its worktree has been removed, whatever has that id now.
    pub fn holder(&self, record: &ClaimRecord) -> Option<&'a Session> {
        self.roster.with_id(&record.worktree, record.at).filter(|it| it.checkout.is_present)
    }

    pub fn claim(&self, record: &ClaimRecord) -> Option<Claim> {
        let holder = self.holder(record)?;
        Some(Claim {
            id: record.id,
            session: holder.name.clone(),
            target: record.target.clone(),
            mode: record.mode,
            reason: record.reason.clone(),
            automatic: record.is_automatic,
            stale: record.is_agents && !self.presence.is_busy(holder),
            claimed_at: record.at,
            expires_at: record.expires_at,
        })
    }

    /// Those that block come first. Each pair is what someone wants or changed, and a claim on it.
    pub fn clashes(&self, found: &[(Target, ClaimRecord)]) -> Vec<Clash> {
        let clash = |(wanted, record): &(Target, ClaimRecord)| {
            let claim = self.claim(record)?;
            Some(Clash {
                wanted: wanted.to_string(),
                blocks: claim.mode == Mode::Exclusive && !claim.stale,
                claim,
                changed: None,
            })
        };
        let mut all: Vec<(Clash, &Target)> =
            found.iter().filter_map(|it| Some((clash(it)?, &it.0))).collect();
        all.sort_by_key(|(it, _)| !it.blocks);
        for (clash, wanted) in all.iter_mut().take(MAX_EXPLAINED) {
            let place = if wanted.form == Form::File { wanted } else { &clash.claim.target };
            clash.changed = self
                .roster
                .named(&clash.claim.session)
                .and_then(|holder| self.changed(holder, place).ok()?);
        }
        all.into_iter().map(|(clash, _)| clash).collect()
    }

    /// The same, for changes that are being made: the user may have chosen that nothing blocks those.
    pub fn enforced(&self, found: &[(Target, ClaimRecord)]) -> Vec<Clash> {
        let only_warns =
            self.project.settings.value(None, config::CLAIMS_ENFORCE).is_ok_and(|blocks| !blocks);
        self.clashes(found)
            .into_iter()
            .map(|clash| Clash { blocks: clash.blocks && !only_warns, ..clash })
            .collect()
    }

    fn changed(&self, holder: &Session, place: &Target) -> Result<Option<String>> {
        let so_far = WorkSoFar::load(self.project, &self.presence, std::slice::from_ref(holder))?;
        let repo = &so_far.project.repo;
        let branches = repo.branches()?;
        let checkpoint = so_far.checkpoint(holder);
        let Some(head) = checkpoint.or(holder.checkout.head.as_ref()) else {
            return Ok(None);
        };
        let line = TrackedBranch::of(self.project, &branches, holder);
        let work = OwnWork::for_its_target(&so_far.project, &branches, &line, head)?;
        let fork = work.map_or(head.clone(), |it| it.base);
        let mut names = Vec::new();
        if place.form == Form::File {
            let path = Path::new(&place.path);
            let now = checkpoint.map_or_else(
                || files::read_up_to(&holder.checkout.path, path, bounded::MAX_FILE),
                |it| repo.file_at(it, path),
            );
            let [old, new] = [repo.file_at(&fork, path), now].map(Option::unwrap_or_default);
            names.extend(
                outline::touched_symbols(path, [&old, &new])
                    .iter()
                    .flat_map(outline::innermost)
                    .map(|name| format!("`{name}`")),
            );
            names.extend((names.is_empty() && old != new).then(|| "the file".to_owned()));
        } else {
            let status = holder.repo(self.project).status_of_each_file(&holder.checkout.path)?;
            let paths = repo
                .changes(&fork, head)?
                .into_iter()
                .map(|it| it.path)
                .chain(status.staged)
                .chain(status.unstaged)
                .chain(status.untracked);
            let paths = std::collections::BTreeSet::from_iter(
                paths.filter(|path| Target::file(path, None).overlaps(place)),
            );
            names.extend(paths.iter().map(|path| lossy_path(path)));
        }
        let since = line
            .target
            .as_deref()
            .map(|name| format!(" since {}", short_name(name)))
            .unwrap_or_default();
        Ok(Some(if names.is_empty() {
            "nothing there yet".to_owned()
        } else {
            units::some_of(&names) + &since
        }))
    }
}

/// Who holds it, why, and what they changed, on one line.
pub fn sentence(Clash { claim, changed, .. }: &Clash) -> String {
    let how = match claim.mode {
        _ if claim.automatic => "is being edited by",
        Mode::Exclusive => "is claimed exclusively by",
        Mode::Advisory => "has an advisory claim by",
    };
    let parts = [
        Some(format!("{} {how} the session {}", claim.target, claim.session)),
        claim.stale.then(|| ", whose agent has ended".to_owned()),
        (!claim.stale && !claim.automatic)
            .then(|| format!(" for {} more", units::until(claim.expires_at))),
        claim.reason.as_ref().map(|reason| {
            format!(". Its reason, in its own words: {}", notifications::quoted(reason, MAX_REASON))
        }),
        changed.as_ref().map(|what| format!(". It has changed {what}")),
    ];
    pcc_core::terminal::line(&parts.into_iter().flatten().collect::<String>()) + "."
}
