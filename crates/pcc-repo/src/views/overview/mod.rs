//! All that is known of every session, for the dashboard. Reading it never marks a message as delivered.

mod fingerprint;
pub mod transcript;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::{Claim, DiffStat, Oid, RunReport, SessionName};
use pcc_git::{Branches, FileChange};
use pcc_store::Store;

use super::diff::{self, Diff, Form};
use super::phase::Phase;
use super::status::{self, Filter, Row, State};
use crate::coordination::background::DASHBOARD_LOCK;
use crate::coordination::{claims, forecast};
use crate::oplog::checkpoints::LatestCheckpoints;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::runs;
use crate::state::sessions::{Session, Sessions};
use crate::{backlog, notifications};

pub use fingerprint::Fingerprint;

const MAX_MESSAGES: usize = 200;

/// All that the dashboard shows of one session.
pub struct SessionOverview {
    pub row: Row,
    /// The worktree's folder. The row has it only as text, which not every path is.
    pub folder: PathBuf,
    /// Its last run, unless a local agent has been there since.
    pub run: Option<RunReport>,
    /// The file that records what its last agent said and did.
    pub transcript: Option<transcript::Source>,
    pub claims: Vec<Claim>,
    pub changes: Changes,
    /// Whether its agent waits for an answer that only its own terminal can give.
    pub asks_at_its_terminal: bool,
}

impl SessionOverview {
    /// Returns whether an agent or a run is there to receive a message.
    pub fn is_busy(&self) -> bool {
        let phase = self.row.phase;
        (phase.is_at_work() && phase != Phase::Checking)
            || matches!(self.row.state, State::NeedsYou | State::Idle | State::Sandbox)
    }
}

/// What a session has changed, or what its sandbox had changed at the last checkpoint.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub stat: DiffStat,
    /// A hash that differs whenever the diff may differ.
    pub version: u64,
}

/// A message or another notification, with the session that it is for.
pub struct Message {
    pub to: SessionName,
    pub item: notifications::Notification,
}

#[derive(Default)]
pub struct Overview {
    /// The sessions, with those that need the user first.
    pub sessions: Vec<SessionOverview>,
    pub backlog: backlog::view::Report,
    /// The messages, newest first.
    pub messages: Vec<Message>,
    pub warnings: Vec<String>,
}

/// Loads overviews, and remembers enough of the last one to make the next one cheap.
#[derive(Default)]
pub struct OverviewLoader {
    sessions: Vec<Session>,
    /// The changes of each session, by the hash of all that they depend on.
    cached_changes: HashMap<u64, Changes>,
}

impl OverviewLoader {
    pub fn fingerprint(&self, project: &Project) -> Fingerprint {
        Fingerprint::take(project, &self.sessions)
    }

    pub fn load(&mut self, project: &Project) -> Result<Overview> {
        let _view_lock = project.state.lock_named_shared(DASHBOARD_LOCK);
        let status::Report { sessions: rows, backlog, mut warnings, .. } =
            status::status(project, Filter::Everything)?;
        let sessions = Sessions::load(project)?;
        let branches = project.repo.branches()?;
        let live_agents = LiveAgents::load(project);
        let names: Vec<_> = sessions.all.iter().map(|session| &session.name).collect();
        let runs = or_warn(runs::of_sessions(project, &names), "finished runs", &mut warnings);
        let claims = or_warn(claims::list(project, None, &[]), "claims", &mut warnings);
        let messages = or_warn(latest_messages(project, &sessions), "messages", &mut warnings);
        let checkpoints = LatestCheckpoints::load(project, &live_agents, &sessions.all)?;

        let previous_changes = std::mem::take(&mut self.cached_changes);
        let mut overviews = Vec::new();
        for row in rows {
            // The session may have been removed since its row was made.
            let Some(session) = sessions.named(&row.name) else { continue };

            let checkpoint = checkpoints.checkpoint(session);
            let key = cache_key(project, session, &row, checkpoint);
            let changes = match key.and_then(|key| previous_changes.get(&key)) {
                Some(changes) => Ok(*changes),
                None => {
                    let session = at_checkpoint(session, checkpoint);
                    measure_changes(&checkpoints.project, &branches, &session, &row, key)
                }
            };
            if let (Some(key), Ok(changes)) = (key, &changes) {
                self.cached_changes.insert(key, *changes);
            }

            let run = status::last_run(session, &live_agents, &runs).map(|run| &run.report);
            overviews.push(SessionOverview {
                folder: session.checkout.path.clone(),
                run: run.cloned(),
                transcript: find_transcript(project, session, &live_agents, run),
                claims: claims.iter().filter(|claim| claim.session == row.name).cloned().collect(),
                changes: or_warn(changes, &format!("the changes of {}", row.name), &mut warnings),
                asks_at_its_terminal: row.state == State::NeedsYou
                    || live_agents.question(project, session).is_some(),
                row,
            });
        }

        overviews.sort_by_key(|session| session.row.phase);
        self.sessions = sessions.all;
        Ok(Overview { sessions: overviews, backlog, messages, warnings })
    }
}

/// Returns the value, or else an empty one with a warning that `what` is left out.
fn or_warn<T: Default>(loaded: Result<T>, what: &str, warnings: &mut Vec<String>) -> T {
    loaded.unwrap_or_else(|error| {
        warnings.push(format!("{what} are left out: {}", error.with_next_step()));
        T::default()
    })
}

/// Returns the session as its checkpoint has it. While a run lasts, its work is there and not in the session's folder.
fn at_checkpoint(session: &Session, checkpoint: Option<&Oid>) -> Session {
    let mut session = session.clone();
    if let Some(commit) = checkpoint {
        session.checkout.head = Some(commit.clone());
        session.checkout.is_present = false;
    }
    session
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Hashes all that a session's diff depends on. Returns `None` where only git can tell whether it has changed.
fn cache_key(
    project: &Project,
    session: &Session,
    row: &Row,
    checkpoint: Option<&Oid>,
) -> Option<u64> {
    let edits =
        if row.dirty { Some(project.repo.dirty_paths_stamp(&session.checkout)?) } else { None };
    Some(hash((&row.name, &row.head, &row.target, row.ahead, row.behind, checkpoint, edits)))
}

fn measure_changes(
    project: &Project,
    branches: &Branches,
    session: &Session,
    row: &Row,
    cache_key: Option<u64>,
) -> Result<Changes> {
    let is_unchanged = !row.dirty && row.ahead == 0 && row.head == session.checkout.head;
    let files = if is_unchanged {
        Vec::new()
    } else {
        diff::of_session(project, branches, session, Form::Names, &[])?.files
    };
    let line_counts: Vec<_> =
        files.iter().map(|file| (&file.path, file.insertions, file.deletions)).collect();
    Ok(Changes {
        stat: FileChange::total(&files),
        version: hash((cache_key, &row.head, line_counts)),
    })
}

/// Returns the log of the run if there is one, and otherwise the transcript of the last local agent.
fn find_transcript(
    project: &Project,
    session: &Session,
    live_agents: &LiveAgents,
    run: Option<&RunReport>,
) -> Option<transcript::Source> {
    if let Some(run) = run {
        return Some(transcript::Source::RunLog(project.state.run_log_file(&run.id)));
    }
    let heartbeat = live_agents
        .live_heartbeats(session)
        .last()
        .or_else(|| live_agents.heartbeats(session).next_back())?;
    let file = heartbeat.agent.transcript.as_ref()?.to_path_buf();
    Some(transcript::Source::LocalAgent { file, folder: session.checkout.path.clone() })
}

fn latest_messages(project: &Project, sessions: &Sessions) -> Result<Vec<Message>> {
    let Some(store) = Store::open_existing(&project.state)? else { return Ok(Vec::new()) };
    let readers = sessions
        .all
        .iter()
        .map(|session| (&*session.checkout.id, session.created_at().unwrap_or_default()));

    let mut messages = Vec::new();
    for (reader_index, item) in store.latest_notifications(readers, MAX_MESSAGES)? {
        messages.push(Message { to: sessions.all[reader_index].name.clone(), item });
    }
    Ok(messages)
}

/// Calls `read` while `cleanup` is kept waiting, which would take a git in a worktree for someone at work there.
pub fn while_watching<T>(project: &Project, read: impl FnOnce() -> T) -> T {
    let _view_lock = project.state.lock_named_shared(DASHBOARD_LOCK);
    read()
}

/// Returns a session's diff as `git pcc diff` does, but from the last checkpoint while a sandbox is running.
pub fn live_diff(project: &Project, name: &SessionName) -> Result<Diff> {
    let _view_lock = project.state.lock_named_shared(DASHBOARD_LOCK);
    let sessions = Sessions::load(project)?;
    let branches = project.repo.branches()?;
    let session = sessions.find(project, Some(name.as_str()))?;

    let checkpoints = LatestCheckpoints::load(
        project,
        &LiveAgents::load(project),
        std::slice::from_ref(session),
    )?;
    let session = at_checkpoint(session, checkpoints.checkpoint(session));
    diff::of_session(&checkpoints.project, &branches, &session, Form::Patch, &[])
}

/// Returns the conflict forecast for all sessions.
pub fn live_forecast(project: &Project) -> Result<forecast::Report> {
    let _view_lock = project.state.lock_named_shared(DASHBOARD_LOCK);
    forecast::forecast(project, &[])
}
