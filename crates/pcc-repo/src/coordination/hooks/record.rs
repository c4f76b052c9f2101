//! Records the events that hooks report. The usual call writes one small file, and uses no database, git process or
//! lock.

use std::path::Path;

use pcc_agent::claude;
use pcc_agent::event::HookEvent;
use pcc_core::error::{OrLog, Result};
use pcc_core::process::{ProcessId, env_var};
use pcc_core::{Clock, StoredPath};
use pcc_git::WorktreePaths;
use pcc_store::{AgentRecord, StateDir, UserDir, session_meta};

use crate::coordination::background::{self, Urgency};
use crate::coordination::claims::{self, enforce};
use crate::oplog::Kind;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::runs;
use crate::state::sessions::Sessions;
use crate::transaction::snapshot;

/// How many clashes the pre-commit hook prints.
const MAX_CLASHES: usize = 10;

/// Records an agent's activity, and returns the worktree that it is in. Returns `None` if the event says nothing
/// about its activity, or cannot be recorded.
pub fn record_agent_event(event: &HookEvent) -> Option<WorktreePaths> {
    let conversation = event.conversation()?;
    let worktree = worktree_of_agent(event)?;
    let state = StateDir::of(&worktree.common_dir);
    let previous = state.agent(conversation);
    let activity = event.activity(previous.as_ref().map(|agent| agent.activity))?;

    let mut agent = AgentRecord {
        worktree: worktree.id(),
        activity,
        process: env_var("CLAUDE_PID").and_then(|pid| ProcessId::of(pid.parse().ok()?)),
        liveness_process: None,
        conversation: Some(conversation.to_owned()),
        transcript: match &event.transcript_path {
            Some(path) => Some(StoredPath(path.clone())),
            None => previous.as_ref().and_then(|agent| agent.transcript.clone()),
        },
        question: event.question(previous.as_ref().and_then(|agent| agent.question.clone())),
    };
    if agent.process.is_none() {
        match ProcessId::caller() {
            Some(caller) if caller.runs_program(claude::PROGRAM) => agent.process = Some(caller),
            // Another program is not known to be the agent, so it only shows that the agent is alive.
            caller => agent.liveness_process = caller,
        }
    }

    if previous.is_none() {
        UserDir::remember_repository(&worktree.common_dir);
    }
    let saved = if previous.as_ref() == Some(&agent) {
        state.record_agent_heartbeat(conversation)
    } else {
        state.save_agent(conversation, &agent)
    };
    saved.or_log("cannot record the agent's activity")?;
    Some(worktree)
}

/// Returns the worktree of the event's folder. An agent that steps into a submodule or another clone is still
/// working in the project that it was started in.
fn worktree_of_agent(event: &HookEvent) -> Option<WorktreePaths> {
    let current = WorktreePaths::discover(event.cwd.as_deref().unwrap_or(Path::new(".")));
    let started_in =
        env_var("CLAUDE_PROJECT_DIR").and_then(|dir| WorktreePaths::discover(dir.as_ref()));
    match (current, started_in) {
        (Some(current), Some(started_in)) if current.common_dir == started_in.common_dir => {
            Some(current)
        }
        (current, started_in) => started_in.or(current),
    }
}

/// Takes a snapshot of what the user has done since the agent's last turn, which the agent may be about to
/// overwrite.
pub fn snapshot_before_turn(dir: &Path) -> Result<()> {
    let project = Project::open_without_recovery(dir)?;
    let sessions = Sessions::load(&project)?;
    snapshot::take_snapshot(&project, Kind::BeforeTurn, sessions.find(&project, None)?).map(drop)
}

/// Does the slow work at the end of an agent's turn: the snapshot, the cost and the automatic claims. It runs in a
/// process of its own.
pub fn record_end_of_turn(dir: &Path) -> Result<()> {
    let project = Project::open_without_recovery(dir)?;
    let sessions = Sessions::load(&project)?;
    let session = sessions.find(&project, None)?;
    if snapshot::take_snapshot(&project, Kind::Turn, session)?.is_some() {
        background::start_refresh_and_reap(project.repo.common_dir(), Urgency::Now);
    }
    // Reading the cost also stores it, which matters because Claude Code deletes old transcripts.
    LiveAgents::load(&project).cost(&project, session);
    claims::automatic::claim_recorded_edits(&project.state, None)
}

/// The result of a git hook.
#[derive(Default)]
pub struct GitHookOutcome {
    /// The lines to print for the user.
    pub lines: Vec<String>,
    /// Whether the hook must fail, so that git makes no commit.
    pub refuses: bool,
    /// Whether git has just completed a merge.
    pub ends_a_merge: bool,
}

/// Records that a git hook has run in a worktree. Before a commit, it also checks other sessions' claims.
pub fn handle_git_hook(worktree: &WorktreePaths, hook: &str) -> GitHookOutcome {
    // A hook opens no project, so it has only the system's clock.
    let now = Clock::System.now();
    session_meta::record_use(&worktree.git_dir, now);
    if hook != "pre-commit" {
        let ends_a_merge =
            hook == "post-merge" || session_meta::take_merging_flag(&worktree.git_dir);
        return GitHookOutcome { ends_a_merge, ..GitHookOutcome::default() };
    }
    if worktree.is_merging() {
        session_meta::set_merging_flag(&worktree.git_dir);
    }

    let clashes = enforce::check_staged_changes(worktree)
        .or_log("cannot check the commit against claims")
        .unwrap_or_default();
    let refuses = clashes.iter().any(|clash| clash.blocks);
    let mut lines: Vec<_> =
        clashes.iter().take(MAX_CLASHES).map(|clash| claims::describe_clash(clash, now)).collect();
    if refuses {
        lines.push("the commit is refused. Unstage that change, ask the holder with `git pcc send`, or use `git pcc release --force`".to_owned());
    }
    lines.extend(running_sandbox_warning(worktree));
    GitHookOutcome { lines, refuses, ends_a_merge: false }
}

/// Returns a warning if a sandbox is running for the session in which the user is about to commit.
fn running_sandbox_warning(worktree: &WorktreePaths) -> Option<String> {
    let name = session_meta::SessionMeta::load(&worktree.git_dir, &Clock::System)
        .filter(|meta| meta.sandboxed)?
        .name;
    let is_running = runs::unfinished(&StateDir::of(&worktree.common_dir))
        .iter()
        .any(|run| run.state == runs::State::Running && run.report.name == name);
    if !is_running {
        return None;
    }
    Some(format!(
        "a sandbox is at work on {name}; after this commit, its work goes on a side branch"
    ))
}
