//! What every session is doing, and how its work stands. It is read from git and from living processes,
//! so it needs no database and misses nothing that a hook missed.

use std::collections::HashMap;

use jiff::Timestamp;
use pcc_core::error::{Error, Result};
use pcc_core::process::{both, in_parallel};
use pcc_core::{Activity, Oid, SessionName, lossy_path, units};
use pcc_git::short_name;
use pcc_store::{UserDir, origin};
use serde::Serialize;

use crate::project::Project;
use crate::session::ports;
use crate::state::ahead_behind::AheadBehind;
use crate::state::live_agents::LiveAgents;
use crate::state::manifest::{AWAY, SEEN_TO_END};
use crate::state::merges::scan::MergeScan;
use crate::state::sessions::{Session, Sessions};
use crate::state::work_state::{self, WorkState};
use crate::state::{pull_requests, runs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Working,
    NeedsYou,
    Idle,
    /// A run is under way.
    Sandbox,
    Ended,
    /// No agent has been seen in it.
    Ready,
    /// Its folder is gone.
    Missing,
}

/// How a run stands whose work has not been brought in. It is apart from [`State`], whose values scripts wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Paused,
    /// It was walked away from, and nothing follows it. Only its provider knows whether it has ended.
    Away,
    /// It was walked away from and has ended, and its work could not be collected yet.
    ToCollect,
    /// It has lost its supervisor.
    Orphaned,
}

#[derive(Serialize)]
pub struct Row {
    pub name: SessionName,
    pub branch: Option<String>,
    pub worktree: String,
    pub target: Option<String>,
    pub state: State,
    pub run_state: Option<RunState>,
    /// How its task and its own check stand. Absent while a run lasts, and once the work is merged.
    pub work_state: Option<WorkState>,
    pub dirty: bool,
    pub ahead: usize,
    pub behind: usize,
    pub merged: bool,
    /// Its work had landed, and the target has reverted that.
    pub reverted: bool,
    /// Changed and untracked paths. Absent where git could not tell.
    pub dirty_files: Option<usize>,
    pub head: Option<Oid>,
    /// An unfinished rebase, merge, cherry-pick, revert or bisection.
    pub operation: Option<&'static str>,
    pub created_at: Option<Timestamp>,
    pub last_activity: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub port: Option<u16>,
    /// The main checkout's folder.
    pub repository: String,
    pub is_main: bool,
    pub is_current: bool,
    pub made_by_pcc: bool,
    pub sandboxed: bool,
    /// As it was last seen.
    pub pull_request: Option<pull_requests::PullRequestStatus>,
}

impl Row {
    /// Its run's state, where that says more than its own. A local agent comes before a run that was cut off.
    pub fn telling_run_state(&self) -> Option<RunState> {
        let has_an_agent = matches!(self.state, State::Working | State::NeedsYou | State::Idle);
        self.run_state.filter(|state| *state != RunState::Running && !has_an_agent)
    }
}

#[derive(Default, Serialize)]
pub struct Report {
    pub sessions: Vec<Row>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Filter {
    #[default]
    Everything,
    Sandboxed,
    Current,
}

/// The cost of a session's runs, and the end of the last.
type RunTotals = (Option<f64>, Timestamp);

pub fn status(project: &Project, filter: Filter) -> Result<Report> {
    let roster = Sessions::load(project)?;
    let presence = LiveAgents::load(project);
    let mut warnings = project.settings.warnings();
    warnings.extend(project.settings.check().err().map(|error| error.sentence()));
    let stored = run_totals(project, &roster.all)
        .and_then(|totals| Ok((totals, work_state::of_all(project, &roster.all)?)));
    let (totals, work_states) = stored.unwrap_or_else(|error| {
        warnings.push(format!("checks and sandbox costs are left out: {}", error.sentence()));
        Default::default()
    });
    let is_wanted = |session: &Session| match filter {
        Filter::Everything => true,
        Filter::Sandboxed => {
            totals.contains_key(&session.name)
                || session.meta.as_ref().is_some_and(|it| it.sandboxed)
        }
        Filter::Current => session.is_current(project),
    };
    let sessions: Vec<_> = roster.all.iter().filter(|it| is_wanted(it)).cloned().collect();
    let count_dirty = |session: &Session| {
        let has_files = session.checkout.is_present && !session.checkout.is_unpopulated();
        has_files.then(|| session.repo(project).dirty_paths(&session.checkout).map(|it| it.count))
    };
    let (standings, dirt) = both(
        || {
            let survey = MergeScan::take(project, &roster.all, None)?;
            // What cannot be recorded now is noticed again next time.
            let _ = survey.record(project, &roster);
            let of_sessions = roster.all.iter().zip(survey.ahead_behind);
            Result::Ok(
                of_sessions
                    .filter(|(it, _)| is_wanted(it))
                    .map(|(_, standing)| standing)
                    .collect::<Vec<_>>(),
            )
        },
        || in_parallel(&sessions, count_dirty),
    );
    let ports = ports::by_holder();
    let pull_requests = pull_requests::stored(project).unwrap_or_default();
    crate::coordination::background::refresh_pull_requests_soon(project, &pull_requests);
    let row = |((session, standing), dirt): ((&Session, AheadBehind), Option<Result<usize>>)| {
        let unread = |error: &Error| {
            warnings.push(format!(
                "cannot read the files of {}: {}",
                session.name,
                error.sentence()
            ))
        };
        let is_unknown = matches!(dirt, Some(Err(_)));
        let dirty_files = dirt.and_then(|count| count.inspect_err(unread).ok());
        let checkout = &session.checkout;
        let runs = totals.get(&session.name);
        let moments = presence.heartbeats(session).map(|it| it.at).chain(runs.map(|(_, end)| *end));
        let awaits_landing = presence.run(session).is_none() && !standing.is_merged();
        Row {
            name: session.name.clone(),
            branch: checkout.branch.clone(),
            worktree: lossy_path(&checkout.path),
            target: standing.target.as_deref().map(|name| short_name(name).to_owned()),
            state: state(session, &presence, runs.is_some()),
            run_state: presence.run(session).and_then(|run| run_state(project, run)),
            work_state: if awaits_landing { work_states.get(&session.name).copied() } else { None },
            dirty: is_unknown || dirty_files.is_some_and(|count| count > 0),
            ahead: standing.ahead,
            behind: standing.behind,
            merged: standing.is_merged(),
            reverted: standing.is_reverted,
            dirty_files,
            head: checkout.head.clone(),
            operation: checkout.operation_in_progress(),
            created_at: session.created_at(),
            last_activity: moments.chain(origin::last_use(&checkout.git_dir)).max(),
            cost_usd: units::total_cost([
                presence.cost(project, session),
                runs.and_then(|(cost, _)| *cost),
            ]),
            port: ports.get(&checkout.git_dir).copied(),
            repository: lossy_path(&project.repo.main_checkout()),
            is_main: checkout.is_main(),
            is_current: session.is_current(project),
            made_by_pcc: session.is_ours(),
            sandboxed: session.is_sandboxed(),
            pull_request: pull_requests
                .iter()
                .find(|it| it.is_of(session))
                .map(|it| it.seen.clone()),
        }
    };
    let sessions = sessions.iter().zip(standings?).zip(dirt).map(row).collect();
    Ok(Report { sessions, warnings })
}

fn state(session: &Session, presence: &LiveAgents, has_runs: bool) -> State {
    match presence.activity(session) {
        _ if presence.run(session).is_some_and(|run| run.state == runs::State::Running) => {
            State::Sandbox
        }
        _ if !session.checkout.is_present => State::Missing,
        Some(Activity::Working) => State::Working,
        Some(Activity::NeedsYou) => State::NeedsYou,
        Some(Activity::Idle) => State::Idle,
        None if !has_runs => State::Ready,
        None | Some(Activity::Ended) => State::Ended,
    }
}

/// From this machine's files alone. Asking providers, and collecting, is done before.
fn run_state(project: &Project, run: &runs::Found) -> Option<RunState> {
    let dir = project.state.run_dir(&run.report.id);
    Some(match run.state {
        runs::State::Ended => return None,
        runs::State::Orphaned => RunState::Orphaned,
        _ if project.state.remote_dir().join(format!("{}.paused", dir.id)).exists() => {
            RunState::Paused
        }
        _ if !dir.has(AWAY) || dir.is_owned() => RunState::Running,
        _ if dir.has(SEEN_TO_END) => RunState::ToCollect,
        _ => RunState::Away,
    })
}

fn run_totals(project: &Project, sessions: &[Session]) -> Result<HashMap<SessionName, RunTotals>> {
    // A worktree that a sandbox took over is older than its record.
    let since: HashMap<_, _> = sessions
        .iter()
        .filter(|it| it.is_sandboxed())
        .map(|it| (&it.name, it.created_at().filter(|_| it.is_ours())))
        .collect();
    let mut totals = HashMap::<_, RunTotals>::new();
    let names: Vec<_> = since.keys().copied().collect();
    for run in runs::of_sessions(project, &names)?.into_iter().map(|found| found.report) {
        if since
            .get(&run.name)
            .is_some_and(|since| since.is_none_or(|since| run.started_at >= since))
        {
            let earlier = totals.get(&run.name).and_then(|(cost, _)| *cost);
            let cost = units::total_cost([earlier, run.cost_usd]);
            let end = run.started_at.checked_add(std::time::Duration::from_millis(run.duration_ms));
            totals.insert(run.name, (cost, end.unwrap_or(run.started_at)));
        }
    }
    Ok(totals)
}

/// Of the current repository, if there is one, and every other in which git-pcc has seen a session.
pub fn everywhere(current: Option<&Project>, filter: Filter) -> Result<Report> {
    let mut report =
        current.map(|project| status(project, filter)).transpose()?.unwrap_or_default();
    let mut others = UserDir::find()?.repositories();
    others.retain(|dir| current.is_none_or(|project| project.repo.common_dir() != dir));
    others.sort();
    for dir in others {
        match Project::at(&dir).and_then(|project| status(&project, filter)) {
            Ok(found) => {
                report
                    .sessions
                    .extend(found.sessions.into_iter().map(|row| Row { is_current: false, ..row }));
            }
            Err(error) => {
                report.warnings.push(format!("{} is left out: {}", dir.display(), error.sentence()))
            }
        }
    }
    Ok(report)
}
