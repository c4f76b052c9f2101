//! Keeps unfinished work off the session's branch, under a ref of the run.

use pcc_core::error::Result;
use pcc_core::{KeptRef, Outcome, RunReport};
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{ImportedWork, Manifest};
use pcc_repo::state::run_folder::RunFolder;

/// Leaves nothing for the branch if the run is a repair that was not finished, and says so in the report.
pub fn reject_unfinished_repair(
    project: &Project,
    folder: &RunFolder,
    manifest: &Manifest,
    imported: &mut ImportedWork,
    report: &mut RunReport,
) -> Result<()> {
    let Some(onto) = manifest.repair_base() else { return Ok(()) };
    // The sandbox has said that the work is finished, but only the host can be trusted to say where it stands.
    let is_finished = folder.repair_finished().exists()
        && imported.unsaved.is_none()
        && imported.tip != report.start_commit
        && project.repo.is_ancestor(onto, &imported.tip)?;
    if is_finished {
        return Ok(());
    }
    keep_off_the_branch(project, manifest, imported)?;

    if report.outcome == Outcome::Success {
        report.outcome = Outcome::Failed;
        report.detail = Some("it left no new work on top of the target".to_owned());
    }
    let earlier = report.detail.take().map(|detail| detail + "\n").unwrap_or_default();
    report.detail = Some(format!("{earlier}{} was left as it is", report.branch));
    Ok(())
}

/// Turns the commit that was meant for the branch into side work.
pub fn keep_off_the_branch(
    project: &Project,
    manifest: &Manifest,
    imported: &mut ImportedWork,
) -> Result<()> {
    let report = &manifest.report;
    let tip = std::mem::replace(&mut imported.tip, report.start_commit.clone());
    if project.repo.count_commits(&tip, &manifest.given_commits())? > 0 {
        let reference = report.id.reference("kept/unfinished");
        project.repo.set_import_ref(&reference, &tip)?;
        let what =
            if report.repair { "an unfinished repair" } else { "an unfinished merge or rebase" };
        imported.kept.push(KeptRef::new(what, reference));
    }
    Ok(())
}
