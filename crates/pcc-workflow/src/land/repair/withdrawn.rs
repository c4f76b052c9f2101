//! Keeps track of the changes that repairs have taken out or replaced, so that the user hears of it, and puts the
//! branch back after a redo that did not land.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pcc_core::error::{Error, Result};
use pcc_core::{RunReport, lossy_path};
use pcc_repo::integration::dropped_changes::{Loss, Sides};
use pcc_repo::project::Project;
use pcc_repo::{oplog, undo};
use pcc_run::Repair;

use crate::land::Item;

/// A run that has replaced a session's commits.
pub struct Rewrite {
    /// The number under which the operation log has the session as it was before.
    operation: u64,
    /// The files in which some of the session's changes are gone.
    of_session: BTreeMap<PathBuf, Loss>,
    /// The files in which it has replaced something that the target had added.
    of_target: BTreeMap<PathBuf, Loss>,
}

impl Rewrite {
    /// Examines a run whose work has reached the branch.
    pub fn of(project: &Project, repair: &Repair, run: &RunReport) -> Result<Self> {
        let entries = oplog::entries(project, Some(&run.name))?;
        let entry = entries.iter().rfind(|entry| entry.record.new_head == run.end_commit);
        let Some((entry, result)) = entry.zip(run.end_commit.as_ref()) else {
            return Err(Error::environment("the log does not have its repair"));
        };

        let repo = &project.repo;
        let target = &repair.onto;
        let sides = Sides { repo, base: &repair.terms.base, target, session: &run.start_commit };
        Ok(Self {
            operation: entry.number,
            of_session: sides.losses_of_session(result)?,
            of_target: sides.losses_of_target(result)?,
        })
    }

    /// Returns the warnings that name what the repaired branch no longer has.
    pub fn warnings(&self, item: &Item) -> Vec<String> {
        let list = |losses: &BTreeMap<PathBuf, Loss>| {
            losses.keys().map(|path| lossy_path(path)).collect::<Vec<_>>().join(", ")
        };
        let name = &item.name;
        let mut warnings = Vec::new();
        if !self.of_session.is_empty() {
            warnings.push(format!(
                "the agent of {name} has replaced or taken out the session's earlier changes to {}; \
                 `git pcc show {} FILE` prints a file as it was",
                list(&self.of_session),
                self.operation
            ));
        }
        if !self.of_target.is_empty() {
            let target = item.target.as_deref().unwrap_or("its target");
            warnings.push(format!(
                "the agent of {name} has replaced changes that {target} had made to {}",
                list(&self.of_target)
            ));
        }
        warnings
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
