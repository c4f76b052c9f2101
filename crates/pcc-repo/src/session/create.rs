//! Creates a session for work on the host: its branch, its worktree, its ports and what its worktree template
//! adds, which is copied files and set-up commands.
//!
//! The name is reserved in a transaction. The files are checked out after that has ended, since it is slow.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::run_both;
use pcc_core::{BranchName, SessionName, lossy_path};
use pcc_git::{Repo, short_name};
use pcc_store::{CreatedBy, SessionMeta, SessionRecord};
use serde::Serialize;

use super::lease::WorktreeLease;
use super::plan::{self, Naming, SessionPlan};
use super::ports;
use super::worktree_template::WorktreeTemplate;
use crate::project::Project;
use crate::state::sessions::Sessions;
use crate::transaction::Transaction;
use crate::transaction::intent::IntentGuard;

/// A session that has just been created.
#[derive(Serialize)]
pub struct Created {
    pub name: SessionName,
    pub branch: BranchName,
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
pub(crate) struct ReservedSession {
    record: SessionRecord,
    plan: SessionPlan,
    template: WorktreeTemplate,
    git_dir: PathBuf,
    /// The intent to create the worktree, which is complete once the files are checked out.
    intent: Cell<Option<IntentGuard>>,
    /// Marks the worktree as in use, so that no other command takes or removes it meanwhile.
    pub lease: WorktreeLease,
}

/// Creates a session with exactly this name, at the revision `base` if one is given. `note` is told of the progress.
pub fn new(
    project: &Project,
    name: SessionName,
    base: Option<&str>,
    note: &dyn Fn(String),
) -> Result<Created> {
    let transaction = Transaction::begin(project)?;
    let plan = plan::plan(project, Naming::Exact(name.clone()), base)?;
    // Loading all sessions is slow, so it is done only if the branch exists, or a worktree may have the name.
    if !plan.is_new || Sessions::may_have_name(project, &name) {
        require_no_such_session(project, &name)?;
    }
    let reserved = reserve(project, plan, CreatedBy::New, &transaction)?;
    drop(transaction);
    reserved.init_worktree(project, note)
}

/// Fails if a session has this name, or is on the branch that goes with it.
fn require_no_such_session(project: &Project, name: &SessionName) -> Result<()> {
    let sessions = Sessions::load(project)?;
    let existing = sessions
        .all
        .iter()
        .find(|session| session.name == *name || session.checkout.branch == Some(name.branch()));
    let Some(session) = existing else { return Ok(()) };
    session.require_folder(project)?;
    let name = &session.name;
    let folder = session.checkout.path.display();
    Err(Error::usage(format!("the session {name} exists, in {folder}"))
        .hint(format!("work in it with `git pcc start {name}`, or choose another name")))
}

/// Creates the branch and an empty worktree. This is the quick part, which only one command can do at a time. The plan
/// must have been made in the same transaction.
pub(crate) fn reserve(
    project: &Project,
    plan: SessionPlan,
    created_by: CreatedBy,
    transaction: &Transaction,
) -> Result<ReservedSession> {
    let template = WorktreeTemplate::read(project)?;
    let name = plan.choose_name_in_same_transaction(project, transaction)?;
    let (record, intent) = plan.apply(project, name, created_by, transaction)?;

    let git_dir = project.repo.git_dir_of(&record.worktree)?;
    let worktree_id = git_dir.file_name().unwrap_or_default().to_string_lossy();
    let lease = WorktreeLease::take(project, &worktree_id, transaction)?;
    Ok(ReservedSession { record, plan, template, git_dir, intent: intent.into(), lease })
}

impl ReservedSession {
    /// Checks out the files, gives the session its ports, and applies the template.
    pub fn init_worktree(&self, project: &Project, note: &dyn Fn(String)) -> Result<Created> {
        let SessionRecord { name, branch, worktree, target, .. } = &self.record;
        // Without a record, it is safest to assume that a sandbox has written to the branch.
        let is_sandboxed = SessionMeta::load(&self.git_dir, project.state.clock())
            .is_none_or(|meta| meta.sandboxed);
        let repo = project.repo.for_worktree(is_sandboxed);
        if let Some(pushed) = &self.plan.pushed_as {
            note(format!(
                "Continuing {}; to start afresh instead, give --base",
                short_name(pushed)
            ));
        } else if !self.plan.is_new {
            note(format!("Continuing the branch {branch}"));
        }

        let mut problems = Vec::new();
        let port = self.check_out_and_allocate_port(project, &repo, &mut problems)?;

        let mut copied_files = 0;
        if let Some(source) = project.repo.home_checkout() {
            match self.template.copy_files(project, &source, worktree) {
                Ok(count) => copied_files = count,
                Err(error) => problems.push(error),
            }
            // Such hooks run scripts of the worktree, which a sandbox may have written.
            if !is_sandboxed {
                match WorktreeTemplate::copy_ignored_hooks(project, &source, worktree) {
                    Ok(count) => copied_files += count,
                    Err(error) => problems.push(error),
                }
            }
        }

        let hook_passed = repo.run_post_checkout_hook(worktree, &self.plan.start)?;
        if hook_passed == Some(false) {
            problems.push(
                Error::environment("the post-checkout hook failed")
                    .hint("the session is there; see the hook's output"),
            );
        }

        if !is_sandboxed {
            let env = environment(project, name, worktree, port);
            if let Err(error) = self.template.run_commands(worktree, &env, note) {
                problems.push(error);
            }
        } else if self.template.has_commands() {
            note(
                "worktree.postCreate was not run, because a sandbox may have written to this branch"
                    .to_owned(),
            );
        }

        // The ignored files that were written up to now are not the session's work, and will not keep it from `cleanup`.
        let may_have_written_files =
            copied_files > 0 || hook_passed.is_some() || self.template.has_commands();
        if may_have_written_files {
            // This command has already recovered, when it reserved the name.
            Transaction::begin_without_recovery(project)?
                .update_session(&self.git_dir, |meta| meta.initialized_at = Some(project.now()))?;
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

    /// Does both at once, and returns the port. If the checkout fails, the session is deleted again. Having no port is
    /// only one of the `problems`.
    fn check_out_and_allocate_port(
        &self,
        project: &Project,
        repo: &Repo,
        problems: &mut Vec<Error>,
    ) -> Result<Option<u16>> {
        let worktree = &self.record.worktree;
        let git_dir = &self.git_dir;
        let (checked_out, port) = run_both(|| repo.populate(worktree), || ports::allocate(git_dir));

        let intent = self.intent.take();
        if let Err(error) = checked_out {
            self.roll_back(project)
                .or_log("cannot delete a worktree that could not be checked out");
            return Err(error);
        }
        if let Some(intent) = intent {
            intent.done();
        }

        match port {
            Ok(port) => Ok(Some(port)),
            Err(error) => {
                problems.push(error.during("it has no PCC_PORT"));
                Ok(None)
            }
        }
    }

    /// Deletes the worktree, and its branch too if that is new.
    fn roll_back(&self, project: &Project) -> Result<()> {
        let SessionRecord { name, worktree, .. } = &self.record;
        let transaction = Transaction::begin_without_recovery(project)?;
        if self.plan.is_new {
            plan::discard(project, name, worktree, &self.plan.start, &transaction)
        } else {
            transaction.delete_unused_worktree(worktree)
        }
    }
}

/// Returns the environment variables that tell an agent, or a template's command, about its session.
pub(crate) fn environment(
    project: &Project,
    name: &SessionName,
    worktree: &Path,
    port: Option<u16>,
) -> Vec<(&'static str, OsString)> {
    let mut env = vec![("PCC_SESSION", name.as_str().into()), ("PCC_WORKTREE", worktree.into())];
    if let Some(source) = project.repo.home_checkout() {
        env.push(("PCC_SOURCE", source.into()));
    }
    if let Some(port) = port {
        env.push(("PCC_PORT", port.to_string().into()));
    }
    env
}
