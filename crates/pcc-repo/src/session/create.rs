//! Makes a session for work on the host: its branch, its worktree, its ports and its template.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_core::process::both;
use pcc_core::{SessionName, lossy_path};
use pcc_git::short_name;
use pcc_store::{CreatedBy, Lock, SessionMeta, SessionRecord};
use serde::Serialize;

use super::lease::WorktreeLease;
use super::plan::{self, Naming, Plan};
use super::ports;
use super::worktree_template::Template;
use crate::project::Project;
use crate::state::sessions::Sessions;
use crate::transaction::Transaction;
use crate::transaction::intent::IntentGuard;

#[derive(Serialize)]
pub struct Created {
    pub name: SessionName,
    pub branch: String,
    pub worktree: String,
    pub target: Option<String>,
    pub port: Option<u16>,
    pub copied_files: usize,
    /// What went wrong after the worktree had its files. The session stays.
    pub problems: Vec<Error>,
    #[serde(skip)]
    pub path: PathBuf,
}

/// A session that has its name, and no files yet.
pub(crate) struct Reserved {
    record: SessionRecord,
    plan: Plan,
    template: Template,
    git_dir: PathBuf,
    making: Cell<Option<IntentGuard>>,
    pub seat: WorktreeLease,
}

pub fn new(
    project: &Project,
    name: SessionName,
    base: Option<&str>,
    note: &dyn Fn(String),
) -> Result<Created> {
    let transaction = Transaction::begin(project)?;
    let plan = plan::plan(project, Naming::Exact(name.clone()), base)?;
    let may_exist = !plan.is_new || Sessions::may_have(project, &name);
    let mut sessions =
        may_exist.then(|| Sessions::load(project)).transpose()?.into_iter().flat_map(|it| it.all);
    if let Some(session) =
        sessions.find(|it| it.name == name || it.checkout.branch == Some(name.branch()))
    {
        session.require_folder(project)?;
        let name = session.name;
        return Err(Error::usage(format!(
            "the session {name} exists, in {}",
            session.checkout.path.display()
        ))
        .hint(format!("work in it with `git pcc start {name}`, or choose another name")));
    }
    let reserved = reserve(project, plan, CreatedBy::New, &transaction)?;
    drop(transaction);
    reserved.init_worktree(project, note)
}

/// The quick part, which cannot be done beside another. The plan was made under the same lock.
pub(crate) fn reserve(
    project: &Project,
    plan: Plan,
    maker: CreatedBy,
    transaction: &Transaction,
) -> Result<Reserved> {
    let template = Template::read(project)?;
    let (record, making) =
        plan.apply(project, plan.name_as_planned(project, transaction)?, maker, transaction)?;
    let git_dir = project.repo.git_dir_of(&record.worktree)?;
    let seat = WorktreeLease::take(
        project,
        &git_dir.file_name().unwrap_or_default().to_string_lossy(),
        transaction,
    )?;
    Ok(Reserved { record, plan, template, git_dir, making: making.into(), seat })
}

impl Reserved {
    pub fn init_worktree(&self, project: &Project, note: &dyn Fn(String)) -> Result<Created> {
        let SessionRecord { name, branch, worktree, target, .. } = &self.record;
        let origin = SessionMeta::load(&self.git_dir);
        let is_sandboxed = origin.as_ref().is_none_or(|origin| origin.sandboxed);
        let repo = project.repo.for_worktree(is_sandboxed);
        if let Some(pushed) = &self.plan.pushed_as {
            note(format!(
                "Continuing {}; to start afresh instead, give --base",
                short_name(pushed)
            ));
        } else if !self.plan.is_new {
            note(format!("Continuing the branch {branch}"));
        }
        let git_dir = &self.git_dir;
        let (filled, port) = both(|| repo.populate(worktree), || ports::allot(git_dir));
        let making = self.making.take();
        filled.inspect_err(|_| self.take_back(project))?;
        making.into_iter().for_each(IntentGuard::done);

        let mut problems = Vec::new();
        let port = port.map_err(|error| problems.push(error.during("it has no PCC_PORT"))).ok();
        let source = project.repo.home_checkout();
        let copied = source
            .as_ref()
            .map_or(Ok(0), |source| self.template.copy_files(project, source, worktree));
        let copied_files = copied.map_err(|error| problems.push(error)).unwrap_or(0);
        let hook_passed = repo.run_post_checkout_hook(worktree, &self.plan.start)?;
        if hook_passed == Some(false) {
            problems.push(
                Error::environment("the post-checkout hook failed")
                    .hint("the session is there; see the hook's output"),
            );
        }
        if !is_sandboxed {
            let env = environment(project, name, worktree, port);
            problems.extend(self.template.run_commands(worktree, &env, note).err());
        } else if self.template.has_commands() {
            note(
                "worktree.postCreate was not run, because a sandbox may have written to this branch"
                    .to_owned(),
            );
        }
        let was_furnished =
            copied_files > 0 || hook_passed.is_some() || self.template.has_commands();
        if was_furnished {
            Transaction::begin_without_recovery(project)?
                .update_session(git_dir, |origin| origin.initialized_at = Some(project.now()))?;
        }
        Ok(Created {
            name: name.clone(),
            branch: branch.clone(),
            worktree: lossy_path(worktree),
            target: target.as_deref().map(|name| short_name(name).to_owned()),
            port,
            copied_files,
            problems,
            path: worktree.clone(),
        })
    }

    fn take_back(&self, project: &Project) {
        let SessionRecord { name, worktree, .. } = &self.record;
        let _ = Transaction::begin_without_recovery(project).and_then(|transaction| {
            match self.plan.is_new {
                true => plan::discard(project, name, worktree, &self.plan.start, &transaction),
                false => transaction.delete_unused_worktree(worktree),
            }
        });
    }
}

/// What an agent, or a template's command, is told of its session.
pub(crate) fn environment(
    project: &Project,
    name: &SessionName,
    worktree: &Path,
    port: Option<u16>,
) -> Vec<(&'static str, OsString)> {
    let mut env = vec![("PCC_SESSION", name.as_str().into()), ("PCC_WORKTREE", worktree.into())];
    env.extend(project.repo.home_checkout().map(|source| ("PCC_SOURCE", source.into())));
    env.extend(port.map(|port| ("PCC_PORT", port.to_string().into())));
    env
}
