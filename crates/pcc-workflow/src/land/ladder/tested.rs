//! Accepts a likely resolution if the check passes on it, and fails with either side's version of its hunks alone.
//!
//! The failures show that the check exercises both sides. Without them a pass would say nothing, since `true` passes
//! too.

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::Unmerged;
use pcc_repo::integration::proposals::{Conflict, Extent, Proposal, Side, Split, is_evidence};
use pcc_repo::integration::rebase::resolutions::Tier;
use pcc_repo::project::Project;

use super::trials::Trials;
use super::{Context, Settled};

/// Whether each of these files has a resolution that keeps both sides whole.
pub fn has_proposal(project: &Project, files: &[Unmerged]) -> bool {
    read_conflicts(project, files).is_some_and(|conflicts| {
        let resolves_all = |first| conflicts.iter().all(|file| file.propose(first).is_some());
        Side::BOTH.into_iter().any(resolves_all)
    })
}

fn read_conflicts(project: &Project, files: &[Unmerged]) -> Option<Vec<Conflict>> {
    files.iter().map(|file| Conflict::read(&project.repo, file)).collect()
}

/// Resolves all of these files in the merged tree, or fails with the reason why they stay in conflict.
pub async fn resolve(
    context: &Context<'_>,
    trials: &mut Trials<'_, '_>,
    tree: &Oid,
    files: &[Unmerged],
) -> Result<Settled> {
    let conflicts = read_conflicts(context.project, files).ok_or_else(no_proposal)?;
    context.events.note(format!("{}: testing a likely resolution", context.session.name));

    let mut error = no_proposal();
    for first in Side::BOTH {
        let Some(proposal) = Proposal::write(&context.project.repo, tree, &conflicts, first)?
        else {
            continue;
        };
        let splits = proposal.splits(&trials.lines());
        if splits.is_empty() {
            return Err(Error::environment(
                "only comments conflict, and no check can show that they fit together",
            ));
        }
        if let Some(function) =
            proposal.function_with_displaced_argument([context.onto, context.tip])?
        {
            error = Error::environment(format!(
                "with both sides' parameters, a call of {function} would pass an argument to the wrong one"
            ));
            continue;
        }
        if let Some(failure) = trials.run(&proposal.tree).await? {
            error = Error::environment(format!(
                "the check `{}` fails with both sides' changes kept",
                failure.command
            ));
            continue;
        }

        for split in &splits {
            require_evidence(context, trials, &proposal, split).await?;
        }
        let files = files.iter().map(|file| (file.path.clone(), Tier::Tested)).collect();
        return Ok(Settled { tree: proposal.tree, files });
    }
    Err(error)
}

fn no_proposal() -> Error {
    Error::environment("no resolution keeps both sides whole")
}

/// Fails unless the check notices, by running the code, that one side's hunks of a file are missing.
async fn require_evidence(
    context: &Context<'_>,
    trials: &mut Trials<'_, '_>,
    proposal: &Proposal<'_>,
    split: &Split,
) -> Result<()> {
    let (remaining_commit, owner) = match split.remaining {
        Side::Ours => (context.onto, format!("{}'s", context.session.name)),
        Side::Theirs => (context.tip, "the target's".to_owned()),
    };
    let missing = format!("{owner} changes to {}", split.path.display());

    // If the hunks cannot be taken out without upsetting a compiler or a linter, the side's whole file may be.
    for extent in [Extent::Hunks, Extent::WholeFile] {
        let variant = proposal.write_variant(split, extent, remaining_commit, &trials.lines())?;
        match trials.run(&variant.tree).await? {
            Some(failure) if is_evidence(&failure, variant.lacks_name_in_tests) => return Ok(()),
            Some(_) => {}
            None => {
                return Err(Error::environment(format!(
                    "a likely resolution passes the check, but the check also passes without {missing}"
                ))
                .hint("add a test for them"));
            }
        }
    }
    Err(Error::environment(format!(
        "a likely resolution passes the check, which shows nothing: without {missing}, it fails before any test runs"
    ))
    .hint("give a check that runs the tests"))
}
