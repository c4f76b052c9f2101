//! What hooks record. The usual call writes one small file: no database, no git, no lock.

use std::path::Path;

use pcc_agent::claude;
use pcc_agent::event::Event;
use pcc_core::StoredPath;
use pcc_core::error::Result;
use pcc_core::process::{ProcessId, variable};
use pcc_git::WorktreePaths;
use pcc_store::{Agent, StateDir, UserDir, origin};

use crate::coordination::background::{self, Urgency};
use crate::coordination::claims::{self, enforce};
use crate::oplog::{self, Kind};
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::runs;
use crate::state::sessions::Sessions;

const MAX_CLASHES: usize = 10;

/// Returns the checkout that the agent is in, unless the event meant nothing.
pub fn agent_event(event: &Event) -> Option<WorktreePaths> {
    let conversation = event.conversation()?;
    let here = WorktreePaths::discover(event.cwd.as_deref().unwrap_or(Path::new(".")));
    // An agent that steps into a submodule or a clone is still at work in its project.
    let place = match (
        here,
        variable("CLAUDE_PROJECT_DIR").and_then(|dir| WorktreePaths::discover(dir.as_ref())),
    ) {
        (Some(here), Some(project)) if here.common_dir == project.common_dir => here,
        (here, project) => project.or(here)?,
    };
    let state = StateDir::of(&place.common_dir);
    let before = state.agent(conversation);
    let activity = event.activity(before.as_ref().map(|agent| agent.activity))?;
    let (process, witness) =
        match variable("CLAUDE_PID").and_then(|pid| ProcessId::of(pid.parse().ok()?)) {
            Some(process) => (Some(process), None),
            None => match ProcessId::caller() {
                Some(caller) if caller.runs(claude::PROGRAM) => (Some(caller), None),
                caller => (None, caller),
            },
        };
    let agent = Agent {
        worktree: place.id(),
        activity,
        process,
        witness,
        conversation: Some(conversation.to_owned()),
        transcript: event
            .transcript_path
            .clone()
            .map(StoredPath)
            .or(before.as_ref().and_then(|it| it.transcript.clone())),
    };
    if before.is_none() {
        UserDir::remember_repository(&place.common_dir);
    }
    if before.as_ref() == Some(&agent) {
        state.beat(conversation)
    } else {
        state.save_agent(conversation, &agent)
    }
    .ok()?;
    Some(place)
}

/// Saves what the user has done since the last turn, which the agent may be about to overwrite.
pub fn turn_begins(dir: &Path) -> Result<()> {
    let project = Project::open_without_recovery(dir)?;
    let roster = Sessions::load(&project)?;
    oplog::take_snapshot(&project, Kind::BeforeTurn, roster.find(&project, None)?).map(drop)
}

/// The slow part of the end of a turn, which a process of its own does.
pub fn turn_ended(dir: &Path) -> Result<()> {
    let project = Project::open_without_recovery(dir)?;
    let roster = Sessions::load(&project)?;
    let session = roster.find(&project, None)?;
    if oplog::take_snapshot(&project, Kind::Turn, session)?.is_some() {
        background::wake_and_forget(project.repo.common_dir(), Urgency::Now);
    }
    // Claude Code deletes old transcripts, and the tally outlives them.
    LiveAgents::load(&project).cost(&project, session);
    claims::automatic::catch_up(&project.state, None)
}

/// What a git hook tells the user.
#[derive(Default)]
pub struct Verdict {
    pub lines: Vec<String>,
    pub refuses: bool,
    pub ends_a_merge: bool,
}

pub fn git_event(place: &WorktreePaths, hook: &str) -> Verdict {
    origin::note_use(&place.git_dir);
    if hook != "pre-commit" {
        let ends_a_merge = hook == "post-merge" || origin::was_merging(&place.git_dir);
        return Verdict { ends_a_merge, ..Verdict::default() };
    } else if place.is_merging() {
        origin::note_merging(&place.git_dir);
    }
    let clashes = enforce::of_commit(place).unwrap_or_default();
    let refuses = clashes.iter().any(|it| it.blocks);
    let advice = "the commit is refused. Unstage that change, ask the holder with `git pcc send`, or use `git pcc release --force`";
    let said = clashes
        .iter()
        .take(MAX_CLASHES)
        .map(claims::sentence)
        .chain(refuses.then(|| advice.to_owned()));
    Verdict { lines: said.chain(sandbox_at_work(place)).collect(), refuses, ends_a_merge: false }
}

fn sandbox_at_work(place: &WorktreePaths) -> Option<String> {
    let name = origin::SessionMeta::load(&place.git_dir).filter(|origin| origin.sandboxed)?.name;
    let is_its = |run: &runs::Found| run.state == runs::State::Running && run.report.name == name;
    runs::unfinished(&StateDir::of(&place.common_dir)).iter().any(is_its).then(|| {
        format!("a sandbox is at work on {name}; after this commit, its work goes on a side branch")
    })
}
