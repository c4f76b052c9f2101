//! Finds or makes the session for an interactive agent, and works out how to launch Claude Code in it.

mod exit_cleanup;
mod trust;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_agent::{arguments, claude, transcript};
use pcc_core::error::{Error, Result};
use pcc_core::process::{find_program, this_program};
use pcc_core::{SessionName, StoredPath};
use pcc_store::{CreatedBy, UserDir};

use super::create::{self, environment};
use super::lease::WorktreeLease;
use super::plan::{self, Naming};
use super::ports;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};
use crate::transaction::Transaction;
use crate::{install, oplog};
use exit_cleanup::conversation_of_removed_session;
use trust::check_trusted;

pub use exit_cleanup::{ExitCleanup, clean_up_after_exit, sandbox_conversation_of_removed_session};

/// The options of `start`.
pub struct Request<'a> {
    pub name: Option<&'a str>,
    pub base: Option<&'a str>,
    /// Whether the user accepts that Claude Code may run what a sandbox wrote.
    pub trust: bool,
    /// The arguments for Claude Code.
    pub args: &'a [OsString],
}

/// Where and how to launch the agent, and the lease that keeps its worktree for it.
pub struct LaunchSpec {
    pub name: SessionName,
    pub cwd: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(&'static str, OsString)>,
    pub lease: WorktreeLease,
}

/// A session whose worktree is ready for an agent.
struct ReadySession {
    launch: LaunchSpec,
    /// The id of the conversation to resume.
    conversation: Option<String>,
}

/// Takes the named session or the current checkout, or else makes a new session. `note` reports progress to the user.
pub fn prepare_launch(
    project: &Project,
    request: &Request,
    note: &dyn Fn(String),
) -> Result<LaunchSpec> {
    let transaction = Transaction::begin(project)?;
    let sessions = Sessions::load(project)?;
    let agents = LiveAgents::load(project);

    // On exit, Claude Code suggests `claude --resume ID`, which must run in the session that had that conversation.
    let mut resumed_session = None;
    if request.name.is_none()
        && request.base.is_none()
        && let Some(id) = arguments::resumed_conversation(request.args)
    {
        resumed_session = session_of_conversation(project, &sessions, &agents, id);
    }
    let name = request.name.or(resumed_session.as_ref().map(SessionName::as_str));
    let request = &Request { name, ..*request };

    let existing = match request.name {
        Some(name) => sessions
            .lookup(project, name)
            .or_else(|| sessions.lookup(project, &format!("pcc/{name}"))),
        None if request.base.is_some() => None,
        None => sessions.current(project).filter(|session| !agents.is_busy(session)),
    };
    let ReadySession { mut launch, conversation } = match existing {
        Some(session) => {
            take_existing_session(project, request, &agents, session, transaction, note)?
        }
        None => make_session(project, request, transaction, note)?,
    };

    UserDir::remember_repository(project.repo.common_dir());
    if !install::has_agent_hooks(project) {
        let mut flag = OsString::from("--plugin-dir=");
        flag.push(install::write_plugin(project)?);
        launch.args.push(flag);
    }
    if let Some(id) = conversation
        && !arguments::chooses_a_conversation(request.args)
    {
        launch.args.push(format!("--resume={id}").into());
    }
    launch.args.extend_from_slice(request.args);
    if let Some(path) = path_with_git_pcc() {
        launch.env.push(("PATH", path));
    }
    Ok(launch)
}

/// Leases an existing session, and then releases the repository's lock.
fn take_existing_session(
    project: &Project,
    request: &Request,
    agents: &LiveAgents,
    session: &Session,
    transaction: Transaction,
    note: &dyn Fn(String),
) -> Result<ReadySession> {
    check_usable(project, request, agents, session)?;
    let lease = WorktreeLease::take(project, &session.checkout.id, &transaction)?;
    drop(transaction);

    let name = session.name.clone();
    let root = &session.checkout.path;
    session.check_out_files(project)?;
    let port = match ports::allocate(&session.checkout.git_dir) {
        Ok(port) => Some(port),
        Err(error) => {
            note(format!("There is no PCC_PORT: {}", error.with_next_step()));
            None
        }
    };

    // An agent that is started without a name begins a new conversation, in the folder that the user is in.
    let mut cwd = project.dir.clone();
    let mut conversation = None;
    if request.name.is_some() {
        let known = (agents.last_conversation(session))
            .or_else(|| newest_conversation(project, session))
            .or_else(|| conversation_of_removed_session(project, &name));
        (cwd, conversation) = place_in_worktree(project, root, known);
    }
    let env = environment(project, &name, root, port);
    let launch = LaunchSpec { name, cwd, args: Vec::new(), env, lease };
    Ok(ReadySession { launch, conversation })
}

/// Makes and leases a session. The repository's lock is released before its files are checked out.
fn make_session(
    project: &Project,
    request: &Request,
    transaction: Transaction,
    note: &dyn Fn(String),
) -> Result<ReadySession> {
    let naming = match request.name {
        Some(name) => Naming::Exact(SessionName::parse(name)?),
        None if arguments::has_flag(request.args, &["-c", "--continue"]) => {
            return Err(Error::environment(
                "this agent would get a new worktree, which has no conversation to continue",
            )
            .hint("name a session from `git pcc status`, or leave out --continue"));
        }
        None => Naming::Suggested(SessionName::from_folder("agent")),
    };
    let plan = plan::plan(project, naming, request.base)?;
    let reserved = create::reserve(project, plan, CreatedBy::Start, &transaction)?;
    drop(transaction);

    let made = reserved.init_worktree(project, note)?;
    if let Some(session) = Sessions::load(project)?.named(&made.name)
        && let Err(untrusted) = check_trusted(project, request, session)
    {
        drop(reserved);
        clean_up_after_exit(project, &made.name, false)?;
        return Err(untrusted);
    }

    let is_checkout_taken =
        request.name.is_none() && request.base.is_none() && project.repo.checkout().is_some();
    let why = if is_checkout_taken {
        "This checkout has an agent already, and its uncommitted files stay here.\n"
    } else {
        ""
    };
    note(format!("{why}Starting {} on {}, in {}", made.name, made.branch, made.worktree));
    for problem in &made.problems {
        note(format!("warning: {problem}"));
    }

    let conversation = match request.name {
        Some(_) => conversation_of_removed_session(project, &made.name),
        None => None,
    };
    let (cwd, conversation) = place_in_worktree(project, &made.path, conversation);
    let env = environment(project, &made.name, &made.path, made.port);
    let launch = LaunchSpec { name: made.name, cwd, args: Vec::new(), env, lease: reserved.lease };
    Ok(ReadySession { launch, conversation })
}

/// A conversation's id and its transcript.
type Conversation = (String, StoredPath);

/// Returns the folder of a worktree that corresponds to the one that the user is in, or else the worktree itself.
fn same_subfolder(project: &Project, worktree: &Path) -> PathBuf {
    let find = || {
        let current = project.dir.canonicalize().ok()?;
        let folder = worktree.join(current.strip_prefix(project.repo.checkout()?).ok()?);
        // On the session's branch it may be a link that leads elsewhere.
        let is_inside = folder.canonicalize().ok()?.starts_with(worktree.canonicalize().ok()?);
        if is_inside && folder.is_dir() { Some(folder.components().collect()) } else { None }
    };
    find().unwrap_or_else(|| worktree.to_owned())
}

/// Returns the folder to start the agent in, and the id of the conversation to resume. That goes on where it began.
fn place_in_worktree(
    project: &Project,
    worktree: &Path,
    conversation: Option<Conversation>,
) -> (PathBuf, Option<String>) {
    let Some((id, path)) = conversation else { return (same_subfolder(project, worktree), None) };
    let began_in = transcript::working_folder(&path);
    let folder = began_in.filter(|folder| folder.starts_with(worktree) && folder.is_dir());
    (folder.unwrap_or_else(|| worktree.to_owned()), Some(id))
}

/// Looks among Claude Code's own files for a conversation that no hook has told of.
fn newest_conversation(project: &Project, session: &Session) -> Option<Conversation> {
    let root = &session.checkout.path;
    [same_subfolder(project, root), root.clone()].into_iter().find_map(|folder| {
        let id = transcript::newest_in(&folder, session.created_at())?;
        let path = transcript::folder(&folder)?.join(claude::transcript_name(&id));
        Some((id, StoredPath(path)))
    })
}

/// Returns the session in which a conversation took place, unless that is the current one. It may have been removed.
fn session_of_conversation(
    project: &Project,
    sessions: &Sessions,
    agents: &LiveAgents,
    id: &str,
) -> Option<SessionName> {
    let had_conversation = |session: &&Session| {
        agents
            .heartbeats(session)
            .any(|heartbeat| heartbeat.agent.conversation.as_deref() == Some(id))
    };
    if let Some(session) = sessions.all.iter().find(had_conversation) {
        return if session.is_current(project) { None } else { Some(session.name.clone()) };
    }
    let mut records = oplog::entries(project, None).ok()?.into_iter().map(|entry| entry.record);
    let removal = records
        .rfind(|record| record.conversation.as_ref().is_some_and(|(kept_id, _)| kept_id == id))?;
    Some(removal.session)
}

/// Checks that `start --sandbox` can use the wanted session. Returns its name, if one was given, and whether the
/// session will be a new one.
pub fn choose_sandbox_session(
    project: &Project,
    wanted: Option<&str>,
) -> Result<(Option<SessionName>, bool)> {
    let Some(wanted) = wanted else { return Ok((None, true)) };
    let sessions = Sessions::load(project)?;
    let Some(session) = sessions.lookup(project, wanted) else {
        let name = SessionName::parse(wanted)?;
        let is_new = project.repo.branch_tip(&name.branch())?.is_none();
        return Ok((Some(name), is_new));
    };
    if session.own_branch().is_none() {
        return Err(Error::usage(format!(
            "a sandbox works only on a pcc/ branch of its own, which {} is not on",
            session.name
        ))
        .hint("choose a new name, and start it from that session's branch with --base"));
    }
    check_free(&LiveAgents::load(project), session)?;
    Ok((Some(session.name.clone()), false))
}

fn check_free(agents: &LiveAgents, session: &Session) -> Result<()> {
    let name = &session.name;
    if agents.is_busy(session) {
        return Err(Error::environment(format!("{name} already has an agent or a run at work"))
            .hint(format!("choose another name, or end that one with `git pcc stop {name}`")));
    }
    Ok(())
}

/// Returns `PATH` with this program's folder added, if git-pcc is not on it. The hooks call git-pcc by name.
fn path_with_git_pcc() -> Option<OsString> {
    if find_program("git-pcc").is_some() {
        return None;
    }
    let our_folder = this_program().ok()?.parent()?.to_owned();
    let path = std::env::var_os("PATH")?;
    std::env::join_paths(std::env::split_paths(&path).chain([our_folder])).ok()
}

fn check_usable(
    project: &Project,
    request: &Request,
    agents: &LiveAgents,
    session: &Session,
) -> Result<()> {
    let name = &session.name;
    session.require_folder(project)?;
    if request.base.is_some() {
        return Err(plan::base_cannot_apply(name));
    }
    check_free(agents, session)?;
    check_trusted(project, request, session)
}
