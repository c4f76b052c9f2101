//! Finds or makes the place for an interactive agent, and tidies it when the agent has gone.

use std::ffi::OsString;
use std::path::PathBuf;

use super::create::{self, environment};
use super::journal::{self, Entry, Kind};
use super::presence::Presence;
use super::remove::{Inventory, check_removable};
use super::roster::{Roster, Session};
use super::seat::Seat;
use super::session::{self, Naming};
use super::{Project, install, ports, review, standing, sweep, trash};
use crate::agent::{arguments, transcript};
use crate::error::{Error, Result};
use crate::model::SessionName;
use crate::process::{find_program, this_program};
use crate::store::Maker;

pub struct Request<'a> {
    pub name: Option<&'a str>,
    pub base: Option<&'a str>,
    /// Accepts what a sandbox wrote.
    pub trust: bool,
    pub args: &'a [OsString],
}

pub struct Arrival {
    pub name: SessionName,
    pub cwd: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(&'static str, OsString)>,
    pub seat: Seat,
}

pub fn arrive(project: &Project, request: &Request, note: &dyn Fn(String)) -> Result<Arrival> {
    let turn = project.state.lock()?;
    let (roster, presence) = (Roster::load(project)?, Presence::load(project));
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
        let seat = Seat::take(project, &session.checkout.id, &turn)?;
        drop(turn);
        let (name, root) = (session.name.clone(), &session.checkout.path);
        if session.is_ours() {
            session.repo(project).populate(root)?;
        }
        let port = ports::allot(&session.checkout.git_dir)
            .map_err(|error| note(format!("There is no PCC_PORT: {error}")))
            .ok();
        let recorded = presence.last_conversation(session).map(|(id, _)| id);
        let last = || recorded.or_else(|| transcript::newest_in(root, session.created_at()));
        let conversation = request
            .name
            .and_then(|_| last())
            .or_else(|| parted_conversation(project, request.name, &name));
        let cwd = if request.name.is_some() { root.clone() } else { project.dir.clone() };
        (
            Arrival {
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
        let plan = session::plan(project, naming, request.base)?;
        let reserved = create::reserve(project, plan, Maker::Start, &turn)?;
        drop(turn);
        let made = reserved.furnish(project, note)?;
        if let Some(Err(hazard)) =
            Roster::load(project)?.named(&made.name).map(|it| check_trusted(project, request, it))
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
            Arrival { name: made.name, cwd: made.path, args: Vec::new(), env, seat: reserved.seat },
            conversation,
        )
    };
    crate::store::UserDir::remember_repository(project.repo.common_dir());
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
    roster: &Roster,
    presence: &Presence,
    id: &str,
) -> Option<SessionName> {
    let had_it = |session: &&Session| {
        presence.sightings(session).any(|it| it.agent.conversation.as_deref() == Some(id))
    };
    if let Some(session) = roster.sessions.iter().find(had_it) {
        return (!session.is_current(project)).then(|| session.name.clone());
    }
    let mut records = journal::entries(project, None).ok()?.into_iter().map(|entry| entry.record);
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
    let roster = Roster::load(project)?;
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
    check_free(&Presence::load(project), session).map(|()| (Some(session.name.clone()), false))
}

fn check_free(presence: &Presence, session: &Session) -> Result<()> {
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

/// The log's entry for a session whose untouched worktree went when its agent left.
fn parted(project: &Project, name: &SessionName) -> Option<Entry> {
    let mut entries = journal::entries(project, Some(name)).ok()?.into_iter();
    entries
        .rfind(|entry| entry.record.removal.is_some())
        .filter(|entry| entry.record.kind == Kind::Exit)
}

fn parted_conversation(
    project: &Project,
    wanted: Option<&str>,
    name: &SessionName,
) -> Option<String> {
    let (id, transcript) = parted(project, wanted.map(|_| name)?)?.record.conversation?;
    transcript::has_messages(&transcript).then_some(id)
}

/// Where the conversation of such a session's sandbox is kept.
pub fn parted_sandbox_conversation(project: &Project, name: &SessionName) -> Option<PathBuf> {
    parted(project, name).map(|entry| trash::conversation_dir(project, &entry))
}

fn check_usable(
    project: &Project,
    request: &Request,
    presence: &Presence,
    session: &Session,
) -> Result<()> {
    let name = &session.name;
    session.require_folder(project)?;
    if request.base.is_some() {
        return Err(session::base_cannot_apply(name));
    }
    check_free(presence, session).and_then(|()| check_trusted(project, request, session))
}

fn check_trusted(project: &Project, request: &Request, session: &Session) -> Result<()> {
    let name = &session.name;
    match sandbox_hazard(project, session)?.filter(|_| !request.trust) {
        Some(file) => Err(Error::environment(format!("a sandbox wrote to {name}, and through {file} Claude Code could run what it wrote on this machine"))
            .hint(format!("read `git pcc diff {name}`, then add --trust; or continue with `git pcc start --sandbox {name}`"))),
        None => Ok(()),
    }
}

/// A file by which merely starting Claude Code could run a sandbox's unmerged work.
fn sandbox_hazard(project: &Project, session: &Session) -> Result<Option<String>> {
    let Some(head) = session.checkout.head.as_ref().filter(|_| session.is_sandboxed()) else {
        return Ok(None);
    };
    let branches = project.repo.branches()?;
    // Its target could be another sandbox's branch.
    let target = standing::target(project, &branches, session)
        .filter(|name| !project.repo.holds_a_run(name));
    let trusted = target.or(branches.default.clone()).and_then(|name| branches.tip(&name).cloned());
    let fork = trusted.map(|tip| project.repo.merge_base(head, &tip)).transpose()?.flatten();
    let changes =
        project.repo.changes(&fork.map_or_else(|| project.repo.empty_tree(), Ok)?, head)?;
    let changed = changes.iter().find(|change| review::is_for_agents(&change.path));
    // An unchanged hook or server may well run a script that has been changed.
    let runs_commands = |file: &&str| {
        let path = session.checkout.path.join(file);
        path.is_file()
            && std::fs::read_to_string(path)
                .is_ok_and(|text| text.contains("\"command\"") || text.contains("Helper\""))
    };
    let unchanged = [".claude/settings.json", ".mcp.json"]
        .into_iter()
        .filter(|_| !changes.is_empty())
        .find(runs_commands);
    Ok(changed.map(|change| change.path.display().to_string()).or(unchanged.map(str::to_owned)))
}

pub enum Parting {
    /// It was untouched, and its worktree has gone.
    Removed { is_resumable: bool },
    Stays {
        /// Nothing else keeps it.
        has_traces: bool,
        dirty_files: usize,
        unmerged: usize,
        target: Option<String>,
        session: Box<Session>,
    },
    /// The main checkout, or a session that is gone or that another agent has.
    NothingToSay,
}

/// `was_made_for_it` lets an untouched worktree go that `start` is not on record as having made.
pub fn leave(project: &Project, name: &SessionName, was_made_for_it: bool) -> Result<Parting> {
    let turn = project.state.lock()?;
    sweep::expire(project, false, &turn)?;
    let (roster, presence) = (Roster::load(project)?, Presence::load(project));
    let Some(session) =
        roster.named(name).filter(|it| it.checkout.is_present && !presence.is_busy(it))
    else {
        return Ok(Parting::NothingToSay);
    };
    let may_go = session.origin.as_ref().is_some_and(|origin| {
        (was_made_for_it || origin.maker == Maker::Start) && origin.base == session.checkout.head
    });
    let is_clean = || {
        session.repo(project).status(&session.checkout.path, true).map(|it| it.dirty_files() == 0)
    };
    let mut has_traces = false;
    if may_go
        && session.own_branch().is_some()
        && !session.is_current(project)
        && check_removable(project, &roster, &presence, session).is_ok()
        && is_clean()?
    {
        let inventory = Inventory::take(project, session)?;
        has_traces = sweep::has_traces(session, &inventory);
        if inventory.obstacles.is_empty() && !has_traces {
            let number = Some(journal::next_number(project, &turn)?);
            let earlier = || parted(project, name)?.record.conversation;
            let conversation = presence.last_conversation(session).or_else(earlier);
            let is_resumable = conversation.is_some();
            let (_, entry) = inventory.remove(project, Kind::Exit, number, conversation, &turn)?;
            drop(turn);
            return entry
                .iter()
                .try_for_each(|entry| trash::delete_folder(project, entry))
                .map(|()| Parting::Removed { is_resumable });
        }
    }
    drop(turn);
    // An agent that was killed fired no hook.
    journal::take_snapshot(project, Kind::Turn, session)?;
    if session.checkout.is_main() {
        return Ok(Parting::NothingToSay);
    }
    let standing =
        standing::of(project, &project.repo.branches()?, std::slice::from_ref(session))?.remove(0);
    Ok(Parting::Stays {
        has_traces,
        dirty_files: session.repo(project).status(&session.checkout.path, true)?.dirty_files(),
        unmerged: standing.unmerged,
        target: standing.target.as_deref().map(|name| crate::git::short_name(name).to_owned()),
        session: Box::new(session.clone()),
    })
}
