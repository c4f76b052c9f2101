//! Keeps track of the work that repairs have taken off a session's branch, so that the user hears of it, and puts the
//! branch back after a redo that did not land.

use std::collections::BTreeSet;
use std::path::Path;

use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, lossy_path};
use pcc_repo::integration::dropped_changes::Sides;
use pcc_repo::project::Project;
use pcc_repo::{oplog, undo};
use pcc_run::Repair;

use crate::land::Item;

/// A run that has replaced a session's commits.
pub struct Rewrite {
    /// The number under which the operation log has the session as it was before.
    operation: u64,
    /// The files in which some of the session's changes are gone.
    withdrawn_files: BTreeSet<String>,
}

impl Rewrite {
    /// Examines a run whose work has reached the branch. `item` has the conflicts that it was given.
    pub fn of(project: &Project, repair: &Repair, run: &RunReport, item: &Item) -> Result<Self> {
        let entries = oplog::entries(project, Some(&run.name))?;
        let entry = entries.iter().rfind(|entry| entry.record.new_head == run.end_commit);
        let Some((entry, result)) = entry.zip(run.end_commit.as_ref()) else {
            return Err(Error::environment("the log does not have its repair"));
        };

        let repo = &project.repo;
        let target = &repair.onto;
        let sides = Sides { repo, base: &repair.terms.base, target, session: &run.start_commit };
        let dropped = sides.dropped_from_session(result)?;
        let mut withdrawn_files: BTreeSet<_> =
            dropped.iter().map(|path| lossy_path(path)).collect();

        // A conflict may also have been resolved by taking the target's version.
        let changed = repo.paths_that_differ(target, result)?;
        for conflict in &item.conflicts {
            if !changed.contains(Path::new(&conflict.path)) {
                withdrawn_files.insert(conflict.path.clone());
            }
        }
        Ok(Self { operation: entry.number, withdrawn_files })
    }

    /// Returns the warning that names what the session no longer has, if there is anything.
    pub fn warning(&self, item: &Item) -> Option<String> {
        if self.withdrawn_files.is_empty() {
            return None;
        }
        let files = self.withdrawn_files.iter().cloned().collect::<Vec<_>>().join(", ");
        Some(format!(
            "the agent of {} has taken out its earlier changes to {files}; `git pcc show {} FILE` prints a file as it was",
            item.name, self.operation
        ))
    }

    /// Gives the session its earlier commits back, and returns the words for that.
    pub fn take_back(&self, project: &Project) -> Result<String> {
        let request =
            undo::Request { number: Some(self.operation), keeps_later_work: true, dry_run: false };
        let report = undo::undo(project, &request)?;
        let mut text = "Its branch has its earlier work again".to_owned();
        if let Some(operation) = report.operation {
            text += &format!("; `git pcc undo {operation}` gives it the new attempt instead");
        }
        Ok(text + ".")
    }
}
