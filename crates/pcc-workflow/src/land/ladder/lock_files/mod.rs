//! Has conflicted lock files made again by their own tools, in a sandbox, from the merged manifests.
//!
//! A tool keeps the versions that it finds in a lock file, and takes the newest of whatever is missing. So it starts
//! from a *seed*, which has the pins of both sides. `syntax` reads the three versions of a file as an `outline`, in
//! which they are merged, and `formats` makes that fit for each tool. `regeneration` runs the tool and examines what it
//! wrote. Only where the tool cannot be run at all does `union` combine the files by itself.

mod conflict;
mod formats;
pub mod invariants;
mod outline;
mod regeneration;
mod syntax;
#[cfg(test)]
mod tests;
mod union;
mod versions;

use std::path::Path;

use pcc_core::Oid;
use pcc_core::error::{Error, Result};
use pcc_git::Unmerged;
use pcc_merge::syntax::file_kinds;
use pcc_repo::integration::rebase::resolutions::Tier;

use super::{Context, Settled};
use conflict::LockConflict;
use regeneration::Regenerated;

/// Whether a file is a lock file whose tool git-pcc can run.
pub fn is_lock_file(path: &Path) -> bool {
    file_kinds::lock_tool(path).is_some()
}

/// Resolves all of these lock files in the merged tree, or fails with the reason why one stays a conflict.
pub(super) async fn regenerate(
    context: &Context<'_>,
    tree: &Oid,
    files: &[Unmerged],
) -> Result<Settled> {
    let repo = &context.project.repo;
    // A tool may read the other lock files, as Go does in a workspace, so none of them may have conflict markers.
    let our_entries: Vec<_> = files.iter().filter_map(|file| file.stages[1].clone()).collect();
    let mut settled =
        Settled { tree: repo.tree_with_entries(tree, &our_entries)?, files: Vec::new() };

    for file in files {
        let resolved = resolve(context, &settled.tree, file).await;
        let (tree, tier) = resolved.map_err(|error| explain(error, &file.path))?;
        settled.tree = tree;
        settled.files.push((file.path.clone(), tier));
    }
    Ok(settled)
}

/// Returns the tree with one lock file resolved.
async fn resolve(context: &Context<'_>, tree: &Oid, file: &Unmerged) -> Result<(Oid, Tier)> {
    let repo = &context.project.repo;
    let conflict = LockConflict::read(repo, tree, file, &context.other_conflicts)?;
    let obstacle = match regeneration::run(context, tree, &conflict).await? {
        Regenerated::Text(text) => {
            return Ok((conflict.write(repo, tree, &text)?, Tier::Regenerated));
        }
        Regenerated::ToolUnavailable(obstacle) => obstacle,
    };

    match union::union(conflict.format, &conflict.versions, &conflict.manifests) {
        Ok(text) => {
            let path = file.path.display();
            context
                .events
                .note(format!("{path} gets the additions of both sides, since {obstacle}"));
            Ok((conflict.write(repo, tree, &text)?, Tier::Safe))
        }
        Err(reason) => {
            let tool = conflict.tool_name;
            let message =
                format!("{obstacle}, and it cannot be combined without {tool}, since {reason}");
            Err(Error { message, ..obstacle })
        }
    }
}

/// Names the file in an error, and gives the error a next step if it has none.
fn explain(error: Error, path: &Path) -> Error {
    let error = error.during(format_args!("{} was not regenerated", path.display()));
    if error.hint.is_some() {
        return error;
    }
    let command = file_kinds::lock_command(path).unwrap_or_default();
    error.hint(format!("rebase the session, settle its dependencies there, and run `{command}`"))
}
