//! All that is known of every session, for a view that stays open. Never marks news as delivered.

mod phase;
mod pulse;
pub mod trail;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{Claim, DiffStat, Oid, RunReport, SessionName};
use pcc_git::{Branches, FileChange};
use pcc_store::{Lock, StateDir, Store};

use super::diff::{self, Diff, Form};
use super::status::{self, Filter, Row, State};
use crate::coordination::{claims, forecast};
use crate::notifications;
use crate::oplog::checkpoints::WorkSoFar;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::runs;
use crate::state::sessions::{Session, Sessions};

pub use phase::Phase;
pub use pulse::Pulse;

const MAX_LETTERS: usize = 200;
/// Shared by all who are looking.
const WATCHING: &str = "watching.lock";

pub struct Card {
    pub row: Row,
    /// The row has it only as text, which not every path is.
    pub folder: PathBuf,
    pub phase: Phase,
    /// Its last run, unless a local agent has been there since.
    pub run: Option<RunReport>,
    pub trail: Option<trail::Source>,
    pub claims: Vec<Claim>,
    pub work: Work,
}

impl Card {
    /// Whether an agent or a run is there to be written to.
    pub fn is_busy(&self) -> bool {
        self.phase.is_at_work() && self.phase != Phase::Checking
            || matches!(self.row.state, State::NeedsYou | State::Idle | State::Sandbox)
    }
}

/// What a session has changed, or its sandbox had at the last checkpoint.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub stat: DiffStat,
    /// Differs whenever its diff may.
    pub version: u64,
}

/// A message or other news.
pub struct Letter {
    pub to: SessionName,
    pub item: notifications::Item,
}

#[derive(Default)]
pub struct Overview {
    /// Those that need the user first.
    pub cards: Vec<Card>,
    /// Newest first.
    pub letters: Vec<Letter>,
    pub warnings: Vec<String>,
}

/// Remembers enough of the last look to make the next one cheap.
#[derive(Default)]
pub struct Observer {
    sessions: Vec<Session>,
    /// By all that each depends on.
    measured: HashMap<u64, Work>,
}

impl Observer {
    pub fn pulse(&self, project: &Project) -> Pulse {
        Pulse::take(project, &self.sessions)
    }

    pub fn look(&mut self, project: &Project) -> Result<Overview> {
        let _watching = project.state.share_named(WATCHING);
        let status::Report { sessions: rows, mut warnings } =
            status::status(project, Filter::Everything)?;
        let roster = Sessions::load(project)?;
        let branches = project.repo.branches()?;
        let presence = LiveAgents::load(project);
        let names: Vec<_> = roster.all.iter().map(|it| &it.name).collect();
        let runs = or_warn(runs::of_sessions(project, &names), "finished runs", &mut warnings);
        let claims = or_warn(claims::list(project, None, &[]), "claims", &mut warnings);
        let letters = or_warn(letters(project, &roster), "messages", &mut warnings);
        let earlier = std::mem::take(&mut self.measured);
        let mut cards = Vec::new();
        let so_far = WorkSoFar::load(project, &presence, &roster.all)?;
        for row in rows {
            // It has been removed since its row was made.
            let Some(session) = roster.named(&row.name) else { continue };
            let checkpoint = so_far.checkpoint(session);
            let key = inputs(project, session, &row, checkpoint);
            let work = key.and_then(|key| earlier.get(&key).copied()).map_or_else(
                || measure(&so_far.project, &branches, &as_of(session, checkpoint), &row, key),
                Ok,
            );
            self.measured.extend(key.zip(work.as_ref().ok().copied()));
            let work = or_warn(work, &format!("the changes of {}", row.name), &mut warnings);
            let (run, trail) = last_at_work(project, session, &presence, &runs);
            cards.push(Card {
                folder: session.checkout.path.clone(),
                phase: Phase::of(&row, run),
                run: run.map(|it| it.report.clone()),
                claims: claims.iter().filter(|it| it.session == row.name).cloned().collect(),
                trail,
                work,
                row,
            });
        }
        cards.sort_by_key(|card| card.phase);
        self.sessions = roster.all;
        Ok(Overview { cards, letters, warnings })
    }
}

fn or_warn<T: Default>(found: Result<T>, what: &str, warnings: &mut Vec<String>) -> T {
    found.unwrap_or_else(|error| {
        warnings.push(format!("{what} are left out: {}", error.sentence()));
        T::default()
    })
}

/// While a run lasts, its work is in its checkpoint rather than in the session's folder.
fn as_of(session: &Session, checkpoint: Option<&Oid>) -> Session {
    let mut session = session.clone();
    if let Some(commit) = checkpoint {
        (session.checkout.head, session.checkout.is_present) = (Some(commit.clone()), false);
    }
    session
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `None` where only git can tell whether its diff has changed.
fn inputs(project: &Project, session: &Session, row: &Row, tip: Option<&Oid>) -> Option<u64> {
    let edited =
        if row.dirty { Some(project.repo.dirty_paths_stamp(&session.checkout)?) } else { None };
    Some(hash((&row.name, &row.head, &row.target, row.ahead, row.behind, tip, edited)))
}

fn measure(
    project: &Project,
    branches: &Branches,
    session: &Session,
    row: &Row,
    inputs: Option<u64>,
) -> Result<Work> {
    let has_nothing = !row.dirty && row.ahead == 0 && row.head == session.checkout.head;
    let files = match has_nothing {
        true => Vec::new(),
        false => diff::of_session(project, branches, session, Form::Names, &[])?.files,
    };
    let numbers: Vec<_> = files.iter().map(|it| (&it.path, it.insertions, it.deletions)).collect();
    Ok(Work { stat: FileChange::total(&files), version: hash((inputs, &row.head, numbers)) })
}

/// Its last run, or its last local agent if that came later.
fn last_at_work<'a>(
    project: &Project,
    session: &Session,
    presence: &LiveAgents,
    runs: &'a [runs::Found],
) -> (Option<&'a runs::Found>, Option<trail::Source>) {
    let made = session.created_at().filter(|_| session.is_ours());
    let is_its = |it: &&runs::Found| {
        it.report.name == session.name
            && !session.checkout.is_main()
            && made.is_none_or(|made| it.report.started_at >= made)
    };
    let agent =
        presence.living(session).last().or_else(|| presence.heartbeats(session).next_back());
    let is_latest = |run: &&runs::Found| {
        run.state != runs::State::Ended || agent.is_none_or(|it| it.at < run.report.started_at)
    };
    match runs.iter().rfind(is_its).filter(is_latest) {
        Some(run) => (Some(run), Some(trail::Source::Run(project.state.log(&run.report.id)))),
        None => {
            let file = agent.and_then(|it| Some(it.agent.transcript.as_ref()?.to_path_buf()));
            let folder = session.checkout.path.clone();
            (None, file.map(|file| trail::Source::Transcript { file, folder }))
        }
    }
}

fn letters(project: &Project, roster: &Sessions) -> Result<Vec<Letter>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let sessions = &roster.all;
    let readers = sessions.iter().map(|it| (&*it.checkout.id, it.created_at().unwrap_or_default()));
    let letter = |(at, item): (usize, _)| Letter { to: sessions[at].name.clone(), item };
    Ok(store.latest_news(readers, MAX_LETTERS)?.into_iter().map(letter).collect())
}

/// As `diff` gives it, but of a running sandbox's last checkpoint too.
pub fn work_so_far(project: &Project, name: &SessionName) -> Result<Diff> {
    let _watching = project.state.share_named(WATCHING);
    let roster = Sessions::load(project)?;
    let branches = project.repo.branches()?;
    let session = roster.find(project, Some(name.as_str()))?;
    let so_far =
        WorkSoFar::load(project, &LiveAgents::load(project), std::slice::from_ref(session))?;
    let session = as_of(session, so_far.checkpoint(session));
    diff::of_session(&so_far.project, &branches, &session, Form::Patch, &[])
}

pub fn conflicts_to_come(project: &Project) -> Result<forecast::Report> {
    let _watching = project.state.share_named(WATCHING);
    forecast::forecast(project, &[])
}

/// Keeps a view from looking, so that its git commands are not taken for someone at work in a worktree.
pub(crate) fn hold_off(state: &StateDir) -> Result<Lock> {
    state.lock_named(WATCHING)
}
