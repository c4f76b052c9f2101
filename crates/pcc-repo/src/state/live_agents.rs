//! Finds who is working in each session: local agents, and runs in sandboxes. An agent is alive for as long as
//! its process is, however long it has been quiet.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use pcc_agent::registry;
use pcc_agent::transcript::{self, ConversationCost};
use pcc_core::error::OrLog;
use pcc_core::process::ProcessId;
use pcc_core::{Activity, StoredPath};
use pcc_git::WorktreePaths;
use pcc_store::{AgentRecord, Heartbeat};

use super::run_folder::RunFolder;
use super::runs::{self, FoundRun, State};
use super::sessions::Session;
use crate::project::Project;

/// How long an agent counts as alive after its last hook, where its process cannot be seen.
const HEARTBEAT_TTL: SignedDuration = SignedDuration::from_hours(24);

/// The local agents and the unfinished runs of a repository, at one moment.
pub struct LiveAgents {
    /// The agents' heartbeats by worktree id, oldest first. Agents that have ended are among them.
    agents: HashMap<String, Vec<Heartbeat>>,
    runs: Vec<FoundRun>,
}

/// Whether an agent is still running. Where its process cannot be seen, a recent heartbeat counts as that.
pub fn is_alive(heartbeat: &Heartbeat) -> bool {
    let is_recent = || Timestamp::now().duration_since(heartbeat.at) < HEARTBEAT_TTL;
    let process = heartbeat.agent.process.as_ref().or(heartbeat.agent.liveness_process.as_ref());
    heartbeat.agent.activity != Activity::Ended
        && process.and_then(ProcessId::is_alive).unwrap_or_else(is_recent)
}

/// Returns what hooks have recorded, oldest first, with what Claude Code's own registry says where that is newer or is
/// all there is.
fn load_heartbeats(project: &Project) -> Vec<Heartbeat> {
    let mut heartbeats = project.state.agent_heartbeats();
    for running in registry::running_agents() {
        let recorded = heartbeats.iter_mut().find(|heartbeat| {
            heartbeat.key == running.conversation
                && heartbeat.agent.process.as_ref() == Some(&running.process)
        });
        if let Some(recorded) = recorded {
            if let Some(activity) = running.activity
                && running.since > recorded.at
                && recorded.agent.activity != Activity::Ended
            {
                recorded.agent.activity = activity;
                recorded.at = running.since;
            }
        } else if let Some(paths) = WorktreePaths::discover(&running.cwd)
            && paths.common_dir == project.repo.common_dir()
        {
            let agent = AgentRecord {
                worktree: paths.id(),
                activity: running.activity.unwrap_or(Activity::Idle),
                process: Some(running.process),
                liveness_process: None,
                conversation: Some(running.conversation.clone()),
                transcript: Some(StoredPath(running.transcript)),
                question: None,
            };
            // This process has resumed the conversation of any earlier one that has ended.
            heartbeats.retain(|earlier| earlier.key != running.conversation || is_alive(earlier));
            heartbeats.push(Heartbeat { key: running.conversation, agent, at: running.since });
        }
    }
    heartbeats.sort_by_key(|heartbeat| heartbeat.at);
    heartbeats
}

impl LiveAgents {
    pub fn load(project: &Project) -> Self {
        let mut agents: HashMap<String, Vec<Heartbeat>> = HashMap::new();
        for heartbeat in load_heartbeats(project) {
            agents.entry(heartbeat.agent.worktree.clone()).or_default().push(heartbeat);
        }
        Self { agents, runs: runs::unfinished(&project.state) }
    }

    /// Returns the heartbeats of a session's agents, oldest first. It leaves out the ended agents of an earlier worktree
    /// that had the same id.
    pub fn heartbeats(&self, session: &Session) -> impl DoubleEndedIterator<Item = &Heartbeat> {
        let with_same_id = self.agents.get(&session.checkout.id).into_iter().flatten();
        let created_at = session.created_at();
        with_same_id.filter(move |heartbeat| {
            created_at.is_none_or(|created_at| heartbeat.at >= created_at) || is_alive(heartbeat)
        })
    }

    /// Returns the heartbeats of the session's agents that are still running, oldest first.
    pub fn live_heartbeats(&self, session: &Session) -> impl Iterator<Item = &Heartbeat> {
        self.heartbeats(session).filter(|heartbeat| is_alive(heartbeat))
    }

    /// Returns what the session's most active agent is doing, or `None` if no agent has been seen there.
    pub fn activity(&self, session: &Session) -> Option<Activity> {
        let activity_of = |heartbeat: &Heartbeat| {
            if is_alive(heartbeat) { heartbeat.agent.activity } else { Activity::Ended }
        };
        self.heartbeats(session).map(activity_of).max()
    }

    /// Returns what an agent at a terminal waits for the user to answer, whether it is local or in a sandbox.
    pub fn question(&self, project: &Project, session: &Session) -> Option<String> {
        if let Some(run) = self.unfinished_run(session)
            && run.state == State::Running
        {
            let folder = RunFolder::of(&project.state, &run.report.id);
            return folder.question().load().ok().flatten().flatten();
        }
        let mut agents = self.live_heartbeats(session).map(|heartbeat| &heartbeat.agent);
        agents.find(|agent| agent.activity == Activity::NeedsYou)?.question.clone()
    }

    /// Returns the session's run that is in progress, or else one whose work has not been collected.
    pub fn unfinished_run(&self, session: &Session) -> Option<&FoundRun> {
        if session.checkout.is_main() {
            return None;
        }
        let of_session = self.runs.iter().filter(|run| run.report.name == session.name);
        of_session.min_by_key(|run| run.state != State::Running)
    }

    /// Whether an agent or a run is using its files, so that they must not be changed.
    pub fn is_mid_turn(&self, session: &Session) -> bool {
        self.unfinished_run(session).is_some() || self.activity(session) > Some(Activity::Idle)
    }

    /// Whether any agent or run is there to be told something.
    pub fn has_any_agent_or_run(&self) -> bool {
        self.agents.values().flatten().any(is_alive)
            || self.runs.iter().any(|run| run.state == State::Running)
    }

    /// Whether the session has a live agent, even an idle one, or a run in progress.
    pub fn is_busy(&self, session: &Session) -> bool {
        self.live_heartbeats(session).next().is_some()
            || self.unfinished_run(session).is_some_and(|run| run.state == State::Running)
    }

    /// Returns the id and the transcript of the session's newest conversation that Claude Code can resume.
    pub fn last_conversation(&self, session: &Session) -> Option<(String, StoredPath)> {
        let mut agents = self.heartbeats(session).map(|heartbeat| &heartbeat.agent);
        let agent = agents
            .rfind(|agent| agent.transcript.as_deref().is_some_and(transcript::has_messages))?;
        agent.conversation.clone().zip(agent.transcript.clone())
    }

    /// Returns what the session's local agents have cost, in dollars, or `None` if that is known of none of them.
    pub fn cost(&self, project: &Project, session: &Session) -> Option<f64> {
        let costs =
            self.heartbeats(session).filter_map(|heartbeat| agent_cost(project, &heartbeat.agent));
        costs.reduce(|total, cost| total + cost)
    }
}

/// Returns what an agent's conversation has cost. It reads only what the transcript has gained since the last call.
fn agent_cost(project: &Project, agent: &AgentRecord) -> Option<f64> {
    let conversation = agent.conversation.as_ref()?;
    let transcript = agent.transcript.as_ref()?;
    let saved: ConversationCost = project.state.conversation_cost(conversation).unwrap_or_default();
    let mut tally = saved.clone();
    tally.update_from(transcript);
    if tally != saved {
        // Without this, the next call only has more to read.
        project
            .state
            .save_conversation_cost(conversation, &tally)
            .or_trace("cannot save a conversation's cost");
    }
    tally.dollars()
}
