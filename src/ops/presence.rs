//! Who is at work in each session: local agents, and runs in sandboxes. An agent is alive for as long as
//! its process is, however long it has been quiet.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::Project;
use super::roster::Session;
use super::runs::{self, Found, State};
use crate::agent::transcript::{self, Tally};
use crate::model::{Activity, StoredPath};
use crate::process::ProcessId;
use crate::store::Sighting;

/// How long an agent counts as alive after its last hook, where its process cannot be seen.
const BENEFIT_OF_DOUBT: SignedDuration = SignedDuration::from_hours(24);

pub struct Presence {
    /// By worktree id, oldest first.
    agents: HashMap<String, Vec<Sighting>>,
    runs: Vec<Found>,
}

pub fn is_alive(sighting: &Sighting) -> bool {
    let is_recent = || Timestamp::now().duration_since(sighting.at) < BENEFIT_OF_DOUBT;
    let states: Vec<Option<bool>> = sighting
        .agent
        .process
        .iter()
        .chain(&sighting.agent.witness)
        .map(ProcessId::is_alive)
        .collect();
    sighting.agent.activity != Activity::Ended
        && (states.contains(&Some(true))
            || (states.is_empty() || states.contains(&None)) && is_recent())
}

impl Presence {
    pub fn load(project: &Project) -> Self {
        let mut agents: HashMap<String, Vec<Sighting>> = HashMap::new();
        for sighting in project.state.agents() {
            agents.entry(sighting.agent.worktree.clone()).or_default().push(sighting);
        }
        Self { agents, runs: runs::unfinished(project) }
    }

    /// Oldest first, leaving out those of an earlier worktree that had the same id.
    pub fn sightings(&self, session: &Session) -> impl DoubleEndedIterator<Item = &Sighting> {
        let (all, since) = (self.agents.get(&session.checkout.id), session.created_at());
        all.into_iter()
            .flatten()
            .filter(move |it| since.is_none_or(|since| it.at >= since) || is_alive(it))
    }

    pub fn living(&self, session: &Session) -> impl Iterator<Item = &Sighting> {
        self.sightings(session).filter(|sighting| is_alive(sighting))
    }

    /// `None` if no agent has been seen there.
    pub fn activity(&self, session: &Session) -> Option<Activity> {
        let activity = |sighting: &Sighting| match sighting.agent.activity {
            _ if !is_alive(sighting) => Activity::Ended,
            // Esc stops an agent without any hook.
            Activity::Working | Activity::NeedsYou
                if sighting
                    .agent
                    .transcript
                    .as_deref()
                    .is_some_and(|it| transcript::was_interrupted_after(it, sighting.at)) =>
            {
                Activity::Idle
            }
            activity => activity,
        };
        self.sightings(session).map(activity).max()
    }

    /// A run that is under way, or whose work has not been collected.
    pub fn run(&self, session: &Session) -> Option<&Found> {
        let is_its = |run: &&Found| run.report.name == session.name && !session.checkout.is_main();
        self.runs.iter().filter(is_its).min_by_key(|run| run.state != State::Running)
    }

    pub fn is_busy(&self, session: &Session) -> bool {
        self.living(session).next().is_some()
            || self.run(session).is_some_and(|run| run.state == State::Running)
    }

    /// The id and the transcript of the newest conversation there that Claude Code can resume.
    pub fn last_conversation(&self, session: &Session) -> Option<(String, StoredPath)> {
        let is_saved =
            |it: &&Sighting| it.agent.transcript.as_deref().is_some_and(transcript::has_messages);
        let agent = &self.sightings(session).rfind(is_saved)?.agent;
        agent.conversation.clone().zip(agent.transcript.clone())
    }

    /// Of its local agents, in dollars. Reads only what their transcripts have gained since the last call.
    pub fn cost(&self, project: &Project, session: &Session) -> Option<f64> {
        let cost = |sighting: &Sighting| {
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
        self.sightings(session).filter_map(cost).reduce(|all, one| all + one)
    }
}
