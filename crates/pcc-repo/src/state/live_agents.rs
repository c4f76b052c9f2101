//! Who is at work in each session: local agents, and runs in sandboxes. An agent is alive for as long as
//! its process is, however long it has been quiet.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use pcc_agent::registry;
use pcc_agent::transcript::{self, Tally};
use pcc_core::process::ProcessId;
use pcc_core::{Activity, StoredPath};
use pcc_git::WorktreePaths;
use pcc_store::{Agent, Heartbeat};

use super::runs::{self, Found, State};
use super::sessions::Session;
use crate::project::Project;

/// How long an agent counts as alive after its last hook, where its process cannot be seen.
const HEARTBEAT_TTL: SignedDuration = SignedDuration::from_hours(24);

pub struct LiveAgents {
    /// By worktree id, oldest first.
    agents: HashMap<String, Vec<Heartbeat>>,
    runs: Vec<Found>,
}

pub fn is_alive(sighting: &Heartbeat) -> bool {
    let is_recent = || Timestamp::now().duration_since(sighting.at) < HEARTBEAT_TTL;
    let process = sighting.agent.process.as_ref().or(sighting.agent.witness.as_ref());
    sighting.agent.activity != Activity::Ended
        && process.and_then(ProcessId::is_alive).unwrap_or_else(is_recent)
}

/// What hooks have recorded, with what Claude Code itself says where that is newer or is all there is.
fn sightings(project: &Project) -> Vec<Heartbeat> {
    let mut all = project.state.agents();
    for running in registry::running() {
        let is_it = |it: &&mut Heartbeat| {
            it.key == running.conversation && it.agent.process.as_ref() == Some(&running.process)
        };
        if let Some(known) = all.iter_mut().find(is_it) {
            if let Some(activity) = running
                .activity
                .filter(|_| running.since > known.at && known.agent.activity != Activity::Ended)
            {
                (known.agent.activity, known.at) = (activity, running.since);
            }
        } else if let Some(place) = WorktreePaths::discover(&running.cwd)
            .filter(|place| place.common_dir == project.repo.common_dir())
        {
            let agent = Agent {
                worktree: place.id(),
                activity: running.activity.unwrap_or(Activity::Idle),
                process: Some(running.process),
                witness: None,
                conversation: Some(running.conversation.clone()),
                transcript: Some(StoredPath(running.transcript)),
            };
            all.retain(|earlier| earlier.key != running.conversation || is_alive(earlier));
            all.push(Heartbeat { key: running.conversation, agent, at: running.since });
        }
    }
    all.sort_by_key(|sighting| sighting.at);
    all
}

impl LiveAgents {
    pub fn load(project: &Project) -> Self {
        let mut agents: HashMap<String, Vec<Heartbeat>> = HashMap::new();
        for sighting in sightings(project) {
            agents.entry(sighting.agent.worktree.clone()).or_default().push(sighting);
        }
        Self { agents, runs: runs::unfinished(&project.state) }
    }

    /// Oldest first, leaving out those of an earlier worktree that had the same id.
    pub fn heartbeats(&self, session: &Session) -> impl DoubleEndedIterator<Item = &Heartbeat> {
        let all = self.agents.get(&session.checkout.id);
        let since = session.created_at();
        all.into_iter()
            .flatten()
            .filter(move |it| since.is_none_or(|since| it.at >= since) || is_alive(it))
    }

    pub fn living(&self, session: &Session) -> impl Iterator<Item = &Heartbeat> {
        self.heartbeats(session).filter(|sighting| is_alive(sighting))
    }

    /// `None` if no agent has been seen there.
    pub fn activity(&self, session: &Session) -> Option<Activity> {
        let activity =
            |it: &Heartbeat| if is_alive(it) { it.agent.activity } else { Activity::Ended };
        self.heartbeats(session).map(activity).max()
    }

    /// A run that is under way, or whose work has not been collected.
    pub fn run(&self, session: &Session) -> Option<&Found> {
        let is_its = |run: &&Found| run.report.name == session.name && !session.checkout.is_main();
        self.runs.iter().filter(is_its).min_by_key(|run| run.state != State::Running)
    }

    /// Whether moving its files would pull them from under an agent or a run.
    pub fn is_mid_turn(&self, session: &Session) -> bool {
        self.run(session).is_some() || self.activity(session) > Some(Activity::Idle)
    }

    /// Whether any agent or run is there to be told something.
    pub fn has_anyone(&self) -> bool {
        self.agents.values().flatten().any(is_alive)
            || self.runs.iter().any(|run| run.state == State::Running)
    }

    pub fn is_busy(&self, session: &Session) -> bool {
        self.living(session).next().is_some()
            || self.run(session).is_some_and(|run| run.state == State::Running)
    }

    /// The id and the transcript of the newest conversation there that Claude Code can resume.
    pub fn last_conversation(&self, session: &Session) -> Option<(String, StoredPath)> {
        let is_saved =
            |it: &&Heartbeat| it.agent.transcript.as_deref().is_some_and(transcript::has_messages);
        let agent = &self.heartbeats(session).rfind(is_saved)?.agent;
        agent.conversation.clone().zip(agent.transcript.clone())
    }

    /// Of its local agents, in dollars. Reads only what their transcripts have gained since the last call.
    pub fn cost(&self, project: &Project, session: &Session) -> Option<f64> {
        let cost = |sighting: &Heartbeat| {
            let (id, transcript) =
                sighting.agent.conversation.as_ref().zip(sighting.agent.transcript.as_ref())?;
            let before: Tally = project.state.cost(id).unwrap_or_default();
            let mut tally = before.clone();
            tally.catch_up(transcript);
            if tally != before {
                let _ = project.state.save_cost(id, &tally);
            }
            tally.dollars()
        };
        self.heartbeats(session).filter_map(cost).reduce(|all, one| all + one)
    }
}
