//! What every session is doing, and the state of its work. This is read from git and from live processes, so it
//! needs no database, and misses nothing that a hook missed.

mod row;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::{in_parallel, run_both};
use pcc_core::{Activity, RunReport, SessionName, lossy_path, units};
use pcc_git::short_name;
use pcc_store::{UserDir, session_meta};
use serde::Serialize;

use super::phase::Phase;
use crate::backlog::view::{self as tasks, View};
use crate::backlog::{Stage, Task};
use crate::coordination::background;
use crate::coordination::merges;
use crate::project::Project;
use crate::session::ports;
use crate::state::ahead_behind::AheadBehind;
use crate::state::live_agents::LiveAgents;
use crate::state::run_folder::{self, RunFolder};
use crate::state::sessions::{Session, Sessions};
use crate::state::work_state::{self, WorkState};
use crate::state::{RepoState, SessionView};
use crate::state::{pull_requests, runs};

pub use row::{Row, RunState, State};

#[derive(Default, Serialize)]
pub struct Report {
    pub sessions: Vec<Row>,
    /// The tasks that are under way, wait for something, or need the user.
    pub tasks: Vec<tasks::Row>,
    /// The whole of the recent backlog, for the dashboard.
    #[serde(skip)]
    pub backlog: tasks::Report,
    pub warnings: Vec<String>,
}

/// Which sessions a report lists.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Filter {
    #[default]
    Everything,
    Sandboxed,
    Current,
}

/// Returns the status of one repository's sessions.
pub fn status(project: &Project, filter: Filter) -> Result<Report> {
    let backlog = View::read(project);
    let sessions = Sessions::load(project)?;
    let mut warnings = project.settings.warnings();
    if let Err(error) = project.settings.require_valid_file() {
        warnings.push(error.with_next_step());
    }
    let facts = SessionFacts::load(project, &sessions, &mut warnings);

    let is_listed = |session: &Session| facts.matches(session, filter);
    let listed: Vec<&Session> = sessions.all.iter().filter(|session| is_listed(session)).collect();
    let (state, dirty_counts) = run_both(
        || RepoState::of_sessions(project, sessions.clone()),
        || in_parallel(&listed, |session| count_dirty_files(project, session)),
    );
    let state = state?;

    record_findings(project, &state, &facts.pull_requests);

    let backlog = backlog.and_then(|view| view.observe(project, &state)).unwrap_or_else(|error| {
        warnings.push(format!("the tasks are left out: {}", error.with_next_step()));
        View::of(Default::default(), Vec::new(), project.now())
    });
    let unfinished = backlog.report(|task| {
        let stage = task.stage();
        let is_over = stage.is_closed() || stage.has_landed() || *stage == Stage::Ready;
        !is_over && (stage.is_open() || !task.is_of_a_batch())
    });

    let views = state.views().filter(|view| is_listed(view.session));
    let mut rows = Vec::new();
    for (SessionView { session, ahead_behind, .. }, dirty_count) in views.zip(dirty_counts) {
        if let Err(error) = &dirty_count {
            let name = &session.name;
            warnings.push(format!("cannot read the files of {name}: {}", error.with_next_step()));
        }
        let task = backlog.backlog.of_session(session);
        let mut row = facts.row(state.agents(), session, task, ahead_behind, dirty_count);
        if let Some(task) = task {
            row.phase = phase_with_task(row.phase, task, &unfinished.tasks);
        }
        rows.push(row);
    }
    let mut tasks = if filter == Filter::Current { Vec::new() } else { unfinished.tasks };
    tasks.sort_by_key(|task| task.state);
    Ok(Report { sessions: rows, tasks, backlog: backlog.recent(), warnings })
}

/// Between two runs, only a session's task knows whether it waits, is being landed or needs the user.
fn phase_with_task(phase: Phase, task: &Task, unfinished: &[tasks::Row]) -> Phase {
    if !phase.is_the_result_of_a_run() {
        return phase;
    }
    let row = unfinished.iter().find(|row| row.session.as_ref() == task.session());
    match (task.stage(), row.map(|row| row.state)) {
        (Stage::NeedsYou(_), _) | (_, Some(tasks::State::NeedsYou)) => Phase::NeedsYou,
        (_, Some(tasks::State::Waiting)) => Phase::Waiting,
        (_, Some(tasks::State::Running)) => Phase::Running,
        (_, Some(tasks::State::Checking)) => Phase::Checking,
        _ => phase,
    }
}

/// The only step of any view that writes. It records the merges that the scan found, and starts a background
/// refresh of pull requests whose state is old. The report depends on neither.
fn record_findings(
    project: &Project,
    state: &RepoState,
    pull_requests: &[pull_requests::PullRequestRecord],
) {
    // A merge that cannot be recorded now is found again next time.
    merges::record(project, state).or_log("cannot record merges");
    background::refresh_pull_requests_soon(project, pull_requests);
}

/// Returns the status of the current repository, if there is one, and of every other one that has had a session.
pub fn of_all_repositories(current: Option<&Project>, filter: Filter) -> Result<Report> {
    let mut report = match current {
        Some(project) => status(project, filter)?,
        None => Report::default(),
    };

    let mut other_git_dirs = UserDir::find()?.repositories();
    other_git_dirs.retain(|dir| current.is_none_or(|project| project.repo.common_dir() != dir));
    other_git_dirs.sort();
    for dir in other_git_dirs {
        match Project::open_git_dir(&dir).and_then(|project| status(&project, filter)) {
            Ok(other) => {
                let rows = other.sessions.into_iter().map(|row| Row { is_current: false, ..row });
                report.sessions.extend(rows);
            }
            Err(error) => {
                report.warnings.push(format!(
                    "{} is left out: {}",
                    dir.display(),
                    error.with_next_step()
                ));
            }
        }
    }
    Ok(report)
}

/// Returns `None` for a session that has no files to look at.
fn count_dirty_files(project: &Project, session: &Session) -> Result<Option<usize>> {
    if !session.checkout.is_present || session.checkout.is_unpopulated() {
        return Ok(None);
    }
    Ok(Some(session.repo(project).dirty_paths(&session.checkout)?.count))
}

/// Returns whether a run is this session's, and not that of an earlier session with the same name.
fn is_run_of(session: &Session, run: &RunReport) -> bool {
    // A worktree that a sandbox took over is older than its record, so its time says nothing.
    let created_at = if session.was_created_by_git_pcc() { session.created_at() } else { None };
    run.name == session.name && created_at.is_none_or(|created_at| run.started_at >= created_at)
}

/// Returns a session's last run, unless that has ended and a local agent has been there since.
pub(super) fn last_run<'a>(
    session: &Session,
    live_agents: &LiveAgents,
    runs: &'a [runs::FoundRun],
) -> Option<&'a runs::FoundRun> {
    if session.checkout.is_main() {
        return None;
    }
    let run = runs.iter().rfind(|run| is_run_of(session, &run.report))?;

    let last_agent = live_agents
        .live_heartbeats(session)
        .last()
        .or_else(|| live_agents.heartbeats(session).next_back());
    let has_later_agent = last_agent.is_some_and(|agent| agent.at >= run.report.started_at);
    if run.state == runs::State::Ended && has_later_agent { None } else { Some(run) }
}

/// All that a row needs besides git's comparisons, loaded once for all sessions.
struct SessionFacts<'a> {
    project: &'a Project,
    /// The runs of the sandboxed sessions, oldest first.
    runs: Vec<runs::FoundRun>,
    work_states: HashMap<SessionName, WorkState>,
    /// Each session's first port, by its git folder.
    ports: HashMap<PathBuf, u16>,
    pull_requests: Vec<pull_requests::PullRequestRecord>,
}

impl<'a> SessionFacts<'a> {
    fn load(project: &'a Project, sessions: &Sessions, warnings: &mut Vec<String>) -> Self {
        let sandboxed = sessions.all.iter().filter(|session| session.is_sandboxed());
        let names: Vec<_> = sandboxed.map(|session| &session.name).collect();
        let from_database = runs::of_sessions(project, &names)
            .and_then(|runs| Ok((runs, work_state::for_sessions(project, &sessions.all)?)));
        let (runs, work_states) = from_database.unwrap_or_else(|error| {
            warnings
                .push(format!("checks and sandbox costs are left out: {}", error.with_next_step()));
            Default::default()
        });

        let pull_requests = pull_requests::load_all(project)
            .or_log("cannot read the pull requests")
            .unwrap_or_default();
        Self { project, runs, work_states, ports: ports::by_holder(), pull_requests }
    }

    fn runs_of(&self, session: &Session) -> Vec<&RunReport> {
        self.runs.iter().map(|run| &run.report).filter(|run| is_run_of(session, run)).collect()
    }

    fn matches(&self, session: &Session, filter: Filter) -> bool {
        match filter {
            Filter::Everything => true,
            Filter::Sandboxed => {
                session.meta.as_ref().is_some_and(|meta| meta.sandboxed)
                    || !self.runs_of(session).is_empty()
            }
            Filter::Current => session.is_current(self.project),
        }
    }

    fn row(
        &self,
        agents: &LiveAgents,
        session: &Session,
        task: Option<&Task>,
        ahead_behind: &AheadBehind,
        dirty_count: Result<Option<usize>>,
    ) -> Row {
        let project = self.project;
        let checkout = &session.checkout;
        let runs = self.runs_of(session);
        let unfinished_run = agents.unfinished_run(session);
        let awaits_landing = unfinished_run.is_none() && !ahead_behind.is_merged();
        let run_cost = units::total_cost(runs.iter().map(|run| run.cost_usd));
        let pull_request = self.pull_requests.iter().find(|record| record.belongs_to(session));
        let last_run = last_run(session, agents, &self.runs);

        let mut row = Row {
            name: session.name.clone(),
            branch: checkout.branch.clone(),
            worktree: lossy_path(&checkout.path),
            target: ahead_behind.target.as_deref().map(|name| short_name(name).to_owned()),
            // This is derived from the other fields below.
            phase: Phase::Ready,
            state: Self::state(agents, session, !runs.is_empty()),
            run_state: unfinished_run.and_then(|run| run_state(project, run)),
            work_state: if awaits_landing {
                self.work_states.get(&session.name).copied()
            } else {
                None
            },
            question: match (task, last_run) {
                (Some(task), Some(_)) if awaits_landing => task.question().map(str::to_owned),
                (None, Some(run)) if awaits_landing => {
                    work_state::open_question(project, session, &run.report).map(str::to_owned)
                }
                _ => agents.question(project, session),
            },
            // Files that cannot be read may hold work, so they count as dirty.
            dirty: !matches!(dirty_count, Ok(None | Some(0))),
            ahead: ahead_behind.ahead,
            behind: ahead_behind.behind,
            merged: ahead_behind.is_merged(),
            reverted: ahead_behind.is_reverted,
            dirty_files: dirty_count.unwrap_or(None),
            head: checkout.head.clone(),
            operation: checkout.operation_in_progress(),
            created_at: session.created_at(),
            last_activity: Self::last_activity(agents, session, runs.last().copied()),
            cost_usd: units::total_cost([agents.cost(project, session), run_cost]),
            port: self.ports.get(&checkout.git_dir).copied(),
            repository: lossy_path(&project.repo.main_checkout()),
            is_main: checkout.is_main(),
            is_current: session.is_current(project),
            made_by_pcc: session.was_created_by_git_pcc(),
            sandboxed: session.is_sandboxed(),
            pull_request: pull_request.map(|record| record.seen.clone()),
        };
        row.phase = row.derive_phase(last_run);
        row
    }

    fn state(agents: &LiveAgents, session: &Session, has_runs: bool) -> State {
        if agents.unfinished_run(session).is_some_and(|run| run.state == runs::State::Running) {
            return State::Sandbox;
        }
        if !session.checkout.is_present {
            return State::Missing;
        }
        match agents.activity(session) {
            Some(Activity::Working) => State::Working,
            Some(Activity::NeedsYou) => State::NeedsYou,
            Some(Activity::Idle) => State::Idle,
            None if !has_runs => State::Ready,
            None | Some(Activity::Ended) => State::Ended,
        }
    }

    fn last_activity(
        agents: &LiveAgents,
        session: &Session,
        last_run: Option<&RunReport>,
    ) -> Option<Timestamp> {
        let run_ended_at = last_run.map(|run| {
            let duration = Duration::from_millis(run.duration_ms);
            run.started_at.checked_add(duration).unwrap_or(run.started_at)
        });
        let heartbeats = agents.heartbeats(session).map(|heartbeat| heartbeat.at);
        heartbeats
            .chain(run_ended_at)
            .chain(session_meta::last_use(&session.checkout.git_dir))
            .max()
    }
}

/// Reads a run's state from this machine's files alone. The caller has already asked the providers and collected.
fn run_state(project: &Project, run: &runs::FoundRun) -> Option<RunState> {
    use run_folder::RunState as Stored;
    match RunFolder::of(&project.state, &run.report.id).state() {
        Stored::Absent | Stored::ImportFailed => None,
        Stored::Starting | Stored::Running => Some(RunState::Running),
        Stored::Paused => Some(RunState::Paused),
        Stored::WalkedAway => Some(RunState::Away),
        Stored::AwaitingCollection => Some(RunState::ToCollect),
        Stored::Orphaned => Some(RunState::Orphaned),
    }
}
