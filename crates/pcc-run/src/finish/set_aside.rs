//! Keeps unfinished work off the session's branch, under a ref of the run.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use pcc_core::error::Result;
use pcc_core::units::format_short_list;
use pcc_core::{KeptRef, Oid, Outcome, RunReport, lossy_path};
use pcc_repo::integration::dropped_changes::Sides;
use pcc_repo::project::Project;
use pcc_repo::state::manifest::{ImportedWork, Manifest};
use pcc_repo::state::run_folder::RunFolder;

/// Leaves nothing for the branch if the run is a repair that was not finished or that drops changes, and says so in
/// the report.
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
        let Some(loss) = find_dropped_changes(project, manifest, onto, &imported.tip)? else {
            return Ok(());
        };
        report.outcome = Outcome::Failed;
        report.detail = Some(loss);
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

/// Returns the words for what a repair has dropped and should have kept, if there is anything.
fn find_dropped_changes(
    project: &Project,
    manifest: &Manifest,
    onto: &Oid,
    result: &Oid,
) -> Result<Option<String>> {
    let Some(terms) = &manifest.repair_terms else { return Ok(None) };
    let report = &manifest.report;
    let sides = Sides {
        repo: &project.repo,
        base: &terms.base,
        target: onto,
        session: &report.start_commit,
    };
    let list = |paths: BTreeSet<PathBuf>| {
        format_short_list(&paths.iter().map(|path| lossy_path(path)).collect::<Vec<_>>())
    };

    let of_target = sides.dropped_from_target(result)?;
    if !of_target.is_empty() {
        let target = report.target.as_deref().unwrap_or("the target");
        return Ok(Some(format!(
            "it undoes changes that {target} has made to {}",
            list(of_target)
        )));
    }
    let mut of_session = sides.dropped_from_session_without_a_trace(result)?;
    let to_keep: HashSet<_> = terms.files_to_keep.iter().map(|path| &path.0).collect();
    of_session.retain(|path| to_keep.contains(path));
    if of_session.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!("it drops changes that the session has made to {}", list(of_session))))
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
