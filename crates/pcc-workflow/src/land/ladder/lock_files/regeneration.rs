//! Runs a lock file's tool, and accepts what it wrote only if that keeps the format and both sides' choices.
//!
//! A *pin* is the version at which a file locks a package. The tool starts from a *seed*, which is a lock file with the
//! pins of both sides, so that it has no reason to choose new versions.

use std::collections::BTreeSet;
use std::path::Path;
use std::slice;

use pcc_core::error::{Error, Result};
use pcc_core::{Oid, units};
use pcc_run::tool_run::{ToolOutcome, ToolRun};

use super::conflict::{LockConflict, text_of};
use super::formats::PLACEHOLDER;
use super::versions::{self, Pins, UndoneChange};
use crate::land::ladder::Context;

pub enum Regenerated {
    Text(String),
    /// The tool could not be run, for this reason, and so has not judged the dependencies.
    ToolUnavailable(Error),
}

/// What the tool has made of one seed.
struct Written {
    text: String,
    pins: Pins,
    /// The versions that neither side had.
    new_pins: Pins,
}

/// Regenerates the lock file for the manifests of `tree`. An error means that it stays a conflict.
pub async fn run(
    context: &Context<'_>,
    tree: &Oid,
    conflict: &LockConflict,
) -> Result<Regenerated> {
    let LockConflict { tool_name, tool, .. } = conflict;
    let path = conflict.entry.path.display();
    // Manifests are listed by their folders, relative to the lock file's own.
    let has_manifest_beside_it = conflict.manifests.contains_key(Path::new(""));
    if !has_manifest_beside_it {
        let obstacle = Error::environment(format!("there is no {} beside it", tool.manifest));
        return Ok(Regenerated::ToolUnavailable(obstacle));
    }

    context.events.note(format!("{}: regenerating {path} with {tool_name}", context.session.name));
    // These packages get the lower of the two sides' pins, and all others the higher.
    let mut lowered = BTreeSet::new();
    let mut seed = conflict.seed(&lowered)?;
    let mut written = loop {
        let error = match run_tool(context, tree, conflict, &seed).await? {
            ToolOutcome::Wrote(files) => break read_result(conflict, &files[0])?,
            ToolOutcome::Unavailable(obstacle) => {
                return Ok(Regenerated::ToolUnavailable(obstacle));
            }
            ToolOutcome::Failed(error) => error,
        };
        // Some tools give up where the higher of two pins does not fit, and name the package.
        lowered.extend(packages_named_in(&error.message, conflict));
        let next_seed = conflict.seed(&lowered)?;
        if next_seed == seed {
            return Err(error);
        }
        seed = next_seed;
    };

    // Other tools then take the newest version that does fit. The lower pin may fit too.
    lowered.extend(written.new_pins.keys().cloned());
    let second_seed = conflict.seed(&lowered)?;
    if second_seed != seed
        && let ToolOutcome::Wrote(files) = run_tool(context, tree, conflict, &second_seed).await?
    {
        let second = read_result(conflict, &files[0])?;
        if second.new_pins.len() < written.new_pins.len() {
            written = second;
        }
    }

    require_changes_kept(conflict, &written.pins)?;
    if !written.new_pins.is_empty() {
        let mut new = Vec::new();
        for (name, versions) in &written.new_pins {
            new.extend(versions.iter().map(|version| format!("{name} {version}")));
        }
        let new = units::format_short_list(&new);
        context.events.note(format!("{path} now has {new}, which neither side had"));
    }
    Ok(Regenerated::Text(written.text))
}

/// Returns the packages of the session's lock file that a tool's message mentions.
fn packages_named_in(message: &str, conflict: &LockConflict) -> Vec<String> {
    let words: BTreeSet<_> = message.split([' ', '`', '"', '\'']).collect();
    let [_, _, theirs] = &conflict.versions;
    let names = conflict.format.pins(theirs).into_keys();
    names.filter(|name| words.contains(name.as_str())).collect()
}

async fn run_tool(
    context: &Context<'_>,
    tree: &Oid,
    conflict: &LockConflict,
    seed: &str,
) -> Result<ToolOutcome> {
    let LockConflict { tool_name, tool, format, entry, .. } = conflict;
    let repo = &context.project.repo;
    let seeded = conflict.write(repo, tree, seed)?;
    let commit =
        repo.commit_as_git_pcc(&seeded, &[context.onto], "git-pcc: seed of a lock file\n")?;

    let mut env: Vec<_> = tool.env.clone().into_iter().collect();
    let format_version = format.format_version(conflict.side_with_format());
    // The text comes from the repository, and a script puts it among a command's arguments.
    if format_version.parse::<u32>().is_ok() {
        env.push(("LOCK_FORMAT".to_owned(), format_version.to_owned()));
    }
    let tool_run = ToolRun {
        name: tool_name,
        probe: &tool.probe,
        script: &tool.script,
        env,
        folder: conflict.folder(),
        hosts: &tool.hosts,
        files: slice::from_ref(&entry.path),
    };
    tool_run.run(context.project, &context.sandbox, &commit, context.events).await
}

/// Reads what the tool wrote, and fails unless it is a new file in the format that the project uses.
fn read_result(conflict: &LockConflict, bytes: &[u8]) -> Result<Written> {
    let LockConflict { tool_name, format, versions: [_, ours, theirs], manifests, .. } = conflict;
    let model = conflict.side_with_format();
    let text = format.restore_form(text_of(bytes), model, manifests);
    // Any real rewrite drops the seed's placeholder, since no manifest asks for it.
    if text.contains(PLACEHOLDER) {
        return Err(Error::environment(format!("{tool_name} did not write it"))
            .hint(format!("if {tool_name} no longer uses this file, delete it")));
    }
    let file = format.parse(&text).map_err(|problem| {
        Error::environment(format!("what {tool_name} wrote cannot be read: {problem}"))
    })?;

    let wanted = format.format_version(model);
    let found = format.format_version(&file);
    if found != wanted && found != format.format_version(ours) {
        return Err(Error::environment(format!(
            "the sandbox's {tool_name} would change its format from {wanted:?} to {found:?}"
        ))
        .hint(format!(
            "choose a --template or --docker-image with the project's version of {tool_name}"
        )));
    }
    let pins = format.pins(&file);
    let new_pins = versions::new_in(&pins, [&format.pins(ours), &format.pins(theirs)]);
    Ok(Written { text, pins, new_pins })
}

/// Fails if the result undoes an upgrade or a downgrade that one of the sides has made.
fn require_changes_kept(conflict: &LockConflict, result: &Pins) -> Result<()> {
    let [base, ours, theirs] = conflict.versions.each_ref().map(|file| conflict.format.pins(file));
    for (who, side) in [("the target", &ours), ("the session", &theirs)] {
        if let Some(UndoneChange { name, chosen, now }) =
            versions::undone_change(&base, side, result)
        {
            return Err(Error::environment(format!(
                "{who} has moved {name} to {chosen}, and the merged dependencies would make it {now}"
            )));
        }
    }
    Ok(())
}
