//! Finds or makes the place for an interactive agent.

mod exit_cleanup;
mod trust;

use std::ffi::OsString;
use std::path::PathBuf;

use pcc_agent::{arguments, transcript};
use pcc_core::SessionName;
use pcc_core::error::{Error, Result};
use pcc_core::process::{find_program, this_program};
use pcc_store::CreatedBy;

use super::create::{self, environment};
use super::lease::WorktreeLease;
use super::plan::{self, Naming};
use super::ports;
use crate::project::Project;
use crate::state::live_agents::LiveAgents;
use crate::state::sessions::{Session, Sessions};
use crate::{install, oplog};
use exit_cleanup::parted_conversation;
use trust::check_trusted;

pub use exit_cleanup::{ExitCleanup, leave, parted_sandbox_conversation};

pub struct Request<'a> {
    pub name: Option<&'a str>,
    pub base: Option<&'a str>,
    /// Accepts what a sandbox wrote.
    pub trust: bool,
    pub args: &'a [OsString],
}

pub struct LaunchSpec {
    pub name: SessionName,
    pub cwd: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(&'static str, OsString)>,
    pub seat: WorktreeLease,
}

pub fn prepare_launch(
    project: &Project,
    request: &Request,
    note: &dyn Fn(String),
) -> Result<LaunchSpec> {
    let turn = project.turn()?;
    let roster = Sessions::load(project)?;
    let presence = LiveAgents::load(project);
    // Claude Code's parting words offer `claude --resume ID`, which belongs where that conversation was.
    let resumed = arguments::resumed_conversation(request.args)
        .filter(|_| request.name.is_none() && request.base.is_none());
    let owner = resumed.and_then(|id| owner_of(project, &roster, &presence, id));
    let request =
        &Request { name: request.name.or(owner.as_ref().map(SessionName::as_str)), ..*request };
    let found = match request.name {
        Some(name) => {
            roster.lookup(project, name).or_else(|| roster.lookup(project, &format!("pcc/{name}")))
        }
        None => {
            roster.current(project).filter(|it| request.base.is_none() && !presence.is_busy(it))
        }
    };
    let (mut arrival, conversation) = if let Some(session) = found {
        check_usable(project, request, &presence, session)?;
        let seat = WorktreeLease::take(project, &session.checkout.id, &turn)?;
        drop(turn);
        let name = session.name.clone();
        let root = &session.checkout.path;
        if session.is_ours() {
            session.repo(project).populate(root)?;
        }
        let port = ports::allot(&session.checkout.git_dir)
            .map_err(|error| note(format!("There is no PCC_PORT: {}", error.sentence())))
            .ok();
        let recorded = presence.last_conversation(session).map(|(id, _)| id);
        let last = || recorded.or_else(|| transcript::newest_in(root, session.created_at()));
        let conversation = request
            .name
            .and_then(|_| last())
            .or_else(|| parted_conversation(project, request.name, &name));
        let cwd = if request.name.is_some() { root.clone() } else { project.dir.clone() };
        (
            LaunchSpec {
                env: environment(project, &name, root, port),
                name,
                cwd,
                args: Vec::new(),
                seat,
            },
            conversation,
        )
    } else {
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
        let reserved = create::reserve(project, plan, CreatedBy::Start, &turn)?;
        drop(turn);
        let made = reserved.init_worktree(project, note)?;
        if let Some(Err(hazard)) =
            Sessions::load(project)?.named(&made.name).map(|it| check_trusted(project, request, it))
        {
            drop(reserved);
            return leave(project, &made.name, false).and(Err(hazard));
        }
        let is_crowded_out =
            request.name.is_none() && request.base.is_none() && project.repo.checkout().is_some();
        let why = if is_crowded_out {
            "This checkout has an agent already, and its uncommitted files stay here.\n"
        } else {
            ""
        };
        note(format!("{why}Starting {} on {}, in {}", made.name, made.branch, made.worktree));
        made.problems.iter().for_each(|problem| note(format!("warning: {problem}")));
        let conversation = parted_conversation(project, request.name, &made.name);
        let env = environment(project, &made.name, &made.path, made.port);
        (
            LaunchSpec {
                name: made.name,
                cwd: made.path,
                args: Vec::new(),
                env,
                seat: reserved.seat,
            },
            conversation,
        )
    };
    pcc_store::UserDir::remember_repository(project.repo.common_dir());
    if !install::has_agent_hooks(project) {
        let mut flag = OsString::from("--plugin-dir=");
        flag.push(install::write_plugin(project)?);
        arrival.args.push(flag);
    }
    let resumed = conversation.filter(|_| !arguments::chooses_a_conversation(request.args));
    arrival.args.extend(resumed.map(|id| format!("--resume={id}").into()));
    arrival.args.extend_from_slice(request.args);
    arrival.env.extend(path_with_us().map(|path| ("PATH", path)));
    Ok(arrival)
}

/// The session, other than the current one, in which a conversation took place.
fn owner_of(
    project: &Project,
    roster: &Sessions,
    presence: &LiveAgents,
    id: &str,
) -> Option<SessionName> {
    let had_it = |session: &&Session| {
        presence.heartbeats(session).any(|it| it.agent.conversation.as_deref() == Some(id))
    };
    if let Some(session) = roster.all.iter().find(had_it) {
        return (!session.is_current(project)).then(|| session.name.clone());
    }
    let mut records = oplog::entries(project, None).ok()?.into_iter().map(|entry| entry.record);
    Some(
        records
            .rfind(|record| record.conversation.as_ref().is_some_and(|(it, _)| it == id))?
            .session,
    )
}

/// The name, if one was given, and whether the session will be a new one.
pub fn name_for_a_sandbox(
    project: &Project,
    wanted: Option<&str>,
) -> Result<(Option<SessionName>, bool)> {
    let Some(wanted) = wanted else { return Ok((None, true)) };
    let roster = Sessions::load(project)?;
    let Some(session) = roster.lookup(project, wanted) else {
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
    check_free(&LiveAgents::load(project), session).map(|()| (Some(session.name.clone()), false))
}

fn check_free(presence: &LiveAgents, session: &Session) -> Result<()> {
    let name = &session.name;
    match presence.is_busy(session) {
        true => Err(Error::environment(format!("{name} already has an agent or a run at work"))
            .hint(format!("choose another name, or end that one with `git pcc stop {name}`"))),
        false => Ok(()),
    }
}

/// Hooks call git-pcc by name.
fn path_with_us() -> Option<OsString> {
    let ours = this_program().ok()?.parent()?.to_owned();
    let dirs = std::env::split_paths(&std::env::var_os("PATH")?).chain([ours]).collect::<Vec<_>>();
    find_program("git-pcc").is_none().then(|| std::env::join_paths(dirs).ok())?
}

fn check_usable(
    project: &Project,
    request: &Request,
    presence: &LiveAgents,
    session: &Session,
) -> Result<()> {
    let name = &session.name;
    session.require_folder(project)?;
    if request.base.is_some() {
        return Err(plan::base_cannot_apply(name));
    }
    check_free(presence, session).and_then(|()| check_trusted(project, request, session))
}
