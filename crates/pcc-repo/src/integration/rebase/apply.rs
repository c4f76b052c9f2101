//! Carries out a planned rebase in a transaction, after saving the session for `undo`.

use std::collections::BTreeSet;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::CheckoutTrees;
use pcc_store::usage;

use super::plan::Plan;
use super::step::{Rebasing, Step};
use super::{Outcome, replayer};
use crate::integration::conflicts;
use crate::oplog::{self, BranchMove, Kind, Record};
use crate::state::blocked::{Blocked, Refusal};
use crate::state::sessions::Session;
use crate::transaction::Transaction;
use crate::transaction::intent::{Autostash, BranchUpdate, Intent, PendingLogEntry};

impl Step<'_> {
    /// Moves the branch, the index and the files of a session whose rebase has no conflict. They become `after`.
    pub(super) fn move_session(
        &mut self,
        rebasing: &Rebasing,
        plan: &Plan,
        after: &CheckoutTrees,
    ) -> Result<(), Refusal> {
        let Rebasing { session, branch, tip, onto } = *rebasing;
        let project = self.project;
        let checkout = &session.checkout;
        let repo = session.repo(project);
        let rewrites = replayer::copy_all(&repo, &plan.commits, onto)?;
        let new_tip = rewrites.last().map_or(onto, |(_, copy)| copy);

        let transaction = Transaction::begin(project)?;
        // The replay took time, in which an agent may have begun a turn.
        self.require_at_rest(session)?;
        if repo.branch_tip(branch)?.as_ref() != Some(tip) {
            return Err(Blocked::BranchMoved.because("its branch has just moved", "try again"));
        }
        if !self.request.is_own_pushed_work {
            transaction.add_fork_point(&checkout.git_dir, onto)?;
        }

        let operation = transaction.join_or_start_operation(*self.operation)?;
        let branch_move =
            BranchMove { branch: branch.to_owned(), from: tip.clone(), to: new_tip.clone() };
        let pending = PendingLogEntry::new(
            vec![oplog::session_reference(operation, &session.name)],
            &branch_move,
        );
        let update = BranchUpdate {
            worktree_id: checkout.id.clone(),
            branch: branch_move,
            before: CheckoutTrees { index: plan.now.index.clone(), files: plan.now.files.clone() },
            after: after.clone(),
        };
        transaction.with_intent(Intent::PendingLogEntry(pending), || {
            let trees = [&plan.now.index, &plan.now.files, &after.index, &after.files];
            let commits = log_rebase(&transaction, operation, session, new_tip, trees)?;
            repo.with_commits_from_store(&commits, || {
                repo.check_switch(checkout, &plan.now, &after.files)?;
                transaction.with_intent(Intent::BranchUpdate(update), || {
                    repo.switch_trees(checkout, &plan.now, after)?;
                    transaction.move_branch(branch, Some(tip), new_tip, "git-pcc: rebase")
                })
            })
        })?;
        drop(transaction);

        *self.operation = Some(operation);
        project.record_usage(usage::Event::ConflictsResolved {
            count: plan.resolutions.paths().len(),
        });
        repo.run_post_rewrite_hook(checkout, &rewrites);
        Ok(())
    }

    /// Starts git's own rebase, and takes it as far as the structural merge can.
    pub(super) fn run_git_rebase(&mut self, rebasing: &Rebasing, plan: &Plan) -> Result<Outcome> {
        let Rebasing { session, onto, .. } = *rebasing;
        let project = self.project;
        let transaction = Transaction::begin(project)?;
        transaction.add_fork_point(&session.checkout.git_dir, onto)?;
        let operation = transaction.join_or_start_operation(*self.operation)?;
        transaction.log(
            operation,
            oplog::capture_with_git_state(project, Kind::Rebase, session, Vec::new())?,
            &[],
        )?;
        drop(transaction);
        *self.operation = Some(operation);

        let upstream = plan.upstream.as_ref().unwrap_or(onto);
        let start = || session.repo(project).start_rebase(&session.checkout, onto, upstream);
        if let Some(complaint) = Autostash::around(project, session, operation, start)?
            && session.checkout.operation_in_progress().is_none()
        {
            return Err(
                Error::environment(complaint).hint("correct that, and run `git pcc rebase` again")
            );
        }

        let request = conflicts::Request {
            take: conflicts::Take::Automatic,
            should_continue: true,
            saved_as: Some(operation),
            ..conflicts::Request::listing(Vec::new())
        };
        let is_finished = conflicts::conflicts(project, &request, None)?.operation.is_none();
        Ok(if is_finished { Outcome::Rebased } else { Outcome::Stopped })
    }
}

/// Logs a session that is about to move to `new_tip`. The log keeps `trees` from `git gc` too, since rolling back half a
/// move needs them. Returns the new tip and the commits that hold the trees.
fn log_rebase(
    transaction: &Transaction,
    operation: u64,
    session: &Session,
    new_tip: &Oid,
    trees: [&Oid; 4],
) -> Result<Vec<Oid>> {
    let project = transaction.project();
    let record = oplog::capture_with_git_state(project, Kind::Rebase, session, Vec::new())?;
    let mut keep = vec![new_tip.clone()];
    for tree in BTreeSet::from(trees) {
        keep.push(project.repo.commit_as_git_pcc(tree, &[new_tip], "git-pcc: rebase\n")?);
    }
    transaction.log(operation, Record { new_head: Some(new_tip.clone()), ..record }, &keep)?;
    Ok(keep)
}
