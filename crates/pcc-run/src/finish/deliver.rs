//! Puts imported work on the session's branch and into its worktree, or else on a branch beside it.
//! Doing this twice is harmless, so a run that was killed halfway can be finished later.

use std::path::PathBuf;

use crate::export::side_branch;
use pcc_core::error::{Error, OrLog, Result};
use pcc_core::{ChangedTest, ClaimConflict, KeptRef, Oid, RunReport};
use pcc_git::{Change, GITLINK, LfsId, ReflogEntry, Repo};
use pcc_repo::coordination::claims::enforce;
use pcc_repo::integration::{changed_tests, sensitive_paths};
use pcc_repo::oplog::{self, BranchMove, Kind, Record};
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{ImportedWork, Manifest};
use pcc_repo::state::{own_check, sessions};
use pcc_repo::transaction::Transaction;
use pcc_repo::transaction::intent::{BranchUpdate, Intent, PendingLogEntry};
use pcc_store::Store;

/// How many commits, and how many violated claims, a report lists.
const MAX_LISTED: usize = 100;

/// Delivers the work, and describes it in the report. If the branch cannot be moved, the report says why.
pub fn deliver(
    project: &Project,
    manifest: &Manifest,
    imported: &ImportedWork,
    max_bytes: u64,
    report: &mut RunReport,
) -> Result<()> {
    let repo = &project.repo;
    let start = &manifest.report.start_commit;
    let tip = &imported.tip;
    // An earlier attempt may have delivered the commits without the uncommitted files.
    let delivered = report.end_commit.replace(tip.clone());
    let from = match (delivered, report.parked_on.take()) {
        (Some(delivered), None) if delivered != *tip && repo.is_ancestor(&delivered, tip)? => {
            delivered
        }
        _ => start.clone(),
    };
    report.kept = imported.kept.clone();
    report.kept_files = imported.kept_files.clone();
    if tip == start {
        return Ok(());
    }

    report.commit_count = repo.count_commits(tip, &manifest.given_commits())?;
    report.commits = repo.commit_subjects(tip, &manifest.given_commits(), MAX_LISTED)?;
    // The operation log keeps the commits that a repair rewrites.
    if !report.repair && !repo.is_ancestor(start, tip)? {
        let reference = report.id.reference("kept/before-rewrite");
        repo.set_import_ref(&reference, start)?;
        report.kept.push(KeptRef::new("the branch as it was before the run rewrote it", reference));
    }

    // What a repair has taken in from the target is not its work.
    let base = manifest.repair_base().unwrap_or(start);
    let moved = changes_within_limit(repo, base, tip, max_bytes).and_then(|changes| {
        report.flagged = sensitive_paths::flag(repo, &changes)?;
        // The work is kept whatever it broke, and whether or not that can be found out. These errors may quote
        // file names that hold a secret, so they stay out of the log of failures.
        report.violations = violated_claims(project, manifest, &changes)
            .or_trace("cannot check a run's work against claims")
            .unwrap_or_default();
        report.changed_tests = tests_changed(project, manifest, tip)
            .or_trace("cannot find the tests that a run changed")
            .unwrap_or_default();
        report.diffstat = repo.diffstat(base, tip)?;
        if manifest.skips_filters {
            refuse_unencrypted(repo, tip, &changes)?;
        } else {
            refuse_unfiltered(repo, tip, &changes)?;
        }
        if manifest.uses_lfs {
            refuse_dangling_pointers(repo, tip, &changes)?;
        }
        let changes = if from == *base { changes } else { repo.changes(&from, tip)? };
        advance_branch(project, manifest, &from, tip, &changes)
    });
    if let Err(obstacle) = moved {
        let side = side_branch(repo, report, tip)?;
        let earlier = report.detail.take().map(|detail| detail + "\n").unwrap_or_default();
        report.detail = Some(format!("{earlier}{} was left as it is: {obstacle}", report.branch));
        report.hint = obstacle.hint.or(report.hint.take());
        report.parked_on = Some(side);
    }
    Ok(())
}

/// Finds the tests that the session has changed since it left its target, in this run or an earlier one.
fn tests_changed(project: &Project, manifest: &Manifest, tip: &Oid) -> Result<Vec<ChangedTest>> {
    let fork = match &manifest.target {
        Some((_, target)) => project.repo.merge_base(tip, target)?,
        None => None,
    };
    let own = Store::open(&project.state)?.own_check(&manifest.report.name)?.unwrap_or_default();
    let base = fork.as_ref().unwrap_or(&manifest.report.start_commit);
    changed_tests::find(&project.repo, base, tip, &own_check::usual_commands(project, &own))
}

/// Finds the explicit, live claims of other sessions that the changes touch.
fn violated_claims(
    project: &Project,
    manifest: &Manifest,
    changes: &[Change],
) -> Result<Vec<ClaimConflict>> {
    if !Store::open(&project.state)?.has_claims_of_others(&worktree_id(project, manifest)?)? {
        return Ok(Vec::new());
    }
    let all_sessions = sessions::Sessions::load(project)?;
    let target = manifest.target.as_ref().map(|(_, tip)| tip);
    let mut all = enforce::check_changes(
        project,
        &all_sessions,
        all_sessions.find(project, Some(manifest.report.name.as_str()))?,
        changes,
        target,
    )?;
    all.retain(|clash| !clash.claim.automatic && !clash.claim.stale);
    all.truncate(MAX_LISTED);
    Ok(all)
}

/// Fails if a written file needs a filter from the user's global attributes, which may encrypt it. Preflight cannot
/// tell, since a new file may be the first to which the filter applies.
fn refuse_unfiltered(repo: &Repo, tip: &Oid, changes: &[Change]) -> Result<()> {
    let written = changes.iter().filter(|change| ![0, GITLINK].contains(&change.new_mode));
    let paths: Vec<_> = written.map(|change| &*change.path).collect();
    let Some((path, filter)) = repo.globally_filtered(tip, &paths)? else { return Ok(()) };
    Err(Error::environment(format!(
        "the run committed {} without the filter {filter:?}, which your global attributes ask for",
        path.display()
    ))
    .hint("take its files with `git restore --source` and commit them yourself, which runs the filter"))
}

/// Fails if a written file should have been encrypted, since a push would publish it.
fn refuse_unencrypted(repo: &Repo, tip: &Oid, changes: &[Change]) -> Result<()> {
    let written = changes.iter().filter(|change| ![0, GITLINK].contains(&change.new_mode));
    let paths: Vec<_> = written.map(|change| &*change.path).collect();
    let Some(path) = repo.unencrypted_file(tip, &paths)? else { return Ok(()) };
    Err(Error::environment(format!(
        "the run committed {} without git-crypt's encryption",
        path.display()
    ))
    .hint(
        "take its files with `git restore --source` and commit them yourself, which encrypts them",
    ))
}

/// Fails if a written file points to an object of Git LFS that did not come back, since nobody could check it out.
fn refuse_dangling_pointers(repo: &Repo, tip: &Oid, changes: &[Change]) -> Result<()> {
    let is_dangling = |(path, id): &(PathBuf, LfsId)| {
        repo.lfs_object(id).is_none() && changes.iter().any(|change| change.path == *path)
    };
    let Some((path, _)) = repo.lfs_files(tip)?.into_iter().find(is_dangling) else { return Ok(()) };
    Err(Error::environment(format!(
        "the run committed {} as a pointer of Git LFS, without content that has its hash",
        path.display()
    ))
    .hint("run `git lfs fetch --all` if the server has it, or else restore that file before you merge"))
}

/// Lists the changes, unless their files exceed `max_bytes` in all. A small pack can name one large file a million
/// times.
fn changes_within_limit(
    repo: &Repo,
    start: &Oid,
    tip: &Oid,
    max_bytes: u64,
) -> Result<Vec<Change>> {
    let changes = repo.changes(start, tip)?;
    let written = changes.iter().filter(|change| ![0, GITLINK].contains(&change.new_mode));
    if repo.total_size(written.map(|change| &change.new_id))? > max_bytes {
        return Err(pcc_git::import_limit_error(max_bytes));
    }
    Ok(changes)
}

/// Moves the branch and its worktree from `start` to `tip`, unless that could lose anything of the user's.
fn advance_branch(
    project: &Project,
    manifest: &Manifest,
    start: &Oid,
    tip: &Oid,
    changes: &[Change],
) -> Result<()> {
    // A filter or a hook folder may have been configured while the run went on.
    let repo = &project.repo.with_reloaded_config()?;
    let branch = &manifest.report.branch;
    let transaction = Transaction::begin(project)?;
    sessions::repair_moved_worktrees(project)?;
    let checked_out_in = repo.worktree_of(branch)?.map(|worktree| worktree.path);
    if checked_out_in.as_deref() == Some(&manifest.worktree) {
        repo.check_worktree(&manifest.worktree)?;
        repo.pin_commands(&manifest.worktree)?;
    }

    match repo.branch_tip(branch)? {
        Some(current) if current == *start => {}
        // An earlier attempt has delivered the work, and the user may have committed on top of it.
        Some(current)
            if repo.is_ancestor(tip, &current)? && !repo.is_ancestor(tip, start)?
                || current == *tip =>
        {
            return Ok(());
        }
        Some(_) => return Err(Error::environment("it was moved during the run")),
        None => return Err(Error::environment("it was deleted during the run")),
    }
    if repo.is_branch_busy(branch, checked_out_in.as_deref()) {
        return Err(Error::environment("a merge, rebase or bisection of it is in progress"));
    }

    let new_base = target_taken_in(repo, manifest, start, tip)?;
    let reason = ReflogEntry::reason_for_sandbox_run(new_base);
    let move_branch = || transaction.move_branch(branch, Some(start), tip, &reason);
    let Some(worktree) = &checked_out_in else { return move_branch() };
    if *worktree != *manifest.worktree {
        return Err(Error::environment(format!("it is now checked out in {}", worktree.display())));
    }
    let in_context = |error: Error| error.during("its worktree cannot be updated");
    let hint = "commit or move your own files there before you merge";
    repo.limit_rereading(worktree).or_trace("git will read the newest files again");
    if !repo.is_clean_at(worktree, changes) {
        repo.check_worktree_update(worktree, start, tip, changes)
            .map_err(|error| in_context(error).hint(hint))?;
    }
    let moved = BranchMove { branch: branch.clone(), from: start.clone(), to: tip.clone() };
    let update = BranchUpdate::new(&worktree_id(project, manifest)?, moved.clone());
    if let Some(new_base) = new_base {
        transaction.add_fork_point(&repo.git_dir_of(worktree)?, new_base)?;
    }
    let move_session = || {
        transaction.with_intent(Intent::BranchUpdate(update), || {
            repo.update_worktree(worktree, start, tip).map_err(in_context)?;
            move_branch()
        })
    };
    if manifest.report.repair {
        log_as_rebase(&transaction, &moved, move_session)
    } else {
        move_session()
    }
}

/// Returns the target's commit if the run has put the branch on top of it.
fn target_taken_in<'a>(
    repo: &Repo,
    manifest: &'a Manifest,
    start: &Oid,
    tip: &Oid,
) -> Result<Option<&'a Oid>> {
    let Some((_, target)) = &manifest.target else { return Ok(None) };
    let is_new = !repo.is_ancestor(target, start)? && repo.is_ancestor(target, tip)?;
    Ok(if is_new { Some(target) } else { None })
}

/// Saves a session in the operation log and then moves it, so that `undo` brings its earlier commits back.
fn log_as_rebase(
    transaction: &Transaction,
    moved: &BranchMove,
    move_session: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let project = transaction.project();
    let all_sessions = sessions::Sessions::load(project)?;
    let Some(session) = all_sessions.on_branch(&moved.branch) else { return move_session() };
    let operation = transaction.next_operation()?;
    let reference = oplog::session_reference(operation, &session.name);
    transaction.with_intent(
        Intent::PendingLogEntry(PendingLogEntry::new(vec![reference], moved)),
        || {
            let record = oplog::capture_with_git_state(project, Kind::Rebase, session, Vec::new())?;
            let record = Record { new_head: Some(moved.to.clone()), ..record };
            transaction.log(operation, record, std::slice::from_ref(&moved.to))?;
            move_session()
        },
    )
}

fn worktree_id(project: &Project, manifest: &Manifest) -> Result<String> {
    let git_dir = project.repo.git_dir_of(&manifest.worktree)?;
    Ok(git_dir.file_name().unwrap_or_default().to_string_lossy().into_owned())
}
