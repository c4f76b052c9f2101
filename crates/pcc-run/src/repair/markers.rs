//! Finds the conflict markers that a repair has left in its files. A line that only looks like one, and that the
//! session or the target had in that file already, does not count.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pcc_core::Oid;
use pcc_core::error::Result;
use pcc_git::path_from_bytes;

use super::CatchUp;
use crate::run::{SandboxGit, git_failure};

/// A marker that opens or closes a conflict, or that begins its base. An attribute can make markers longer or shorter.
/// A short one could be ordinary text, such as a shell's `<<`, so it counts only with the label that git gives it.
const MARKER: &str = "^(<{7,}|>{7,}|[|]{7,})( |\r?$)|^<{2,6} (HEAD|ours)(:|\r?$)";
/// The line between the two sides. It also underlines headings, so it counts only where there was a conflict.
const SEPARATOR: &str = "^={7}\r?$";
/// How many paths one command is given.
const MAX_NAMED: usize = 200;

/// How often each line occurs in each file.
type LineCounts = BTreeMap<(PathBuf, Vec<u8>), usize>;

/// Returns a file of `tree` that has more markers than the session's commit and the target's added together.
/// `catch_up` says whether git's rebase or merge had stopped at a conflict before the agent started.
pub async fn find_file_with_markers(
    git: &SandboxGit<'_>,
    tree: &Oid,
    [start, onto]: [&Oid; 2],
    catch_up: &CatchUp,
) -> Result<Option<PathBuf>> {
    let pattern = match catch_up {
        CatchUp::Finished(_) => MARKER.to_owned(),
        CatchUp::StoppedAtConflict => format!("{MARKER}|{SEPARATOR}"),
    };
    let diff = ["diff-tree", "-r", "--name-only", "-z", onto.as_str(), tree.as_str()];
    for paths in git.paths(&diff).await?.chunks(MAX_NAMED) {
        let found = count_lines(git, &pattern, tree, paths).await?;
        if found.is_empty() {
            continue;
        }
        let earlier = [
            count_lines(git, &pattern, start, paths).await?,
            count_lines(git, &pattern, onto, paths).await?,
        ];
        for (place, count) in found {
            if count > earlier.iter().filter_map(|counts| counts.get(&place)).sum() {
                return Ok(Some(place.0));
            }
        }
    }
    Ok(None)
}

async fn count_lines(
    git: &SandboxGit<'_>,
    pattern: &str,
    tree: &Oid,
    paths: &[PathBuf],
) -> Result<LineCounts> {
    // With `--text`, a file is searched even if an attribute calls it binary.
    let options = ["--text", "--null", "--no-color", "--no-line-number", "--no-column", "-E", "-e"];
    let args = [&["--literal-pathspecs", "grep"], &options[..], &[pattern, tree.as_str(), "--"]];
    let mut grep = git.command(&args.concat());
    grep.argv.extend(paths.iter().map(Into::into));
    let finished = git.channel.output(grep, b"").await?;
    // The status is 1 if no line matches.
    if finished.status > 1 {
        return Err(git_failure(&["grep"], finished.status, &finished.stderr));
    }

    // Each match is `TREE:PATH`, a NUL, and the line with its newline.
    let prefix = format!("{tree}:");
    let mut counts = LineCounts::new();
    let mut rest = &finished.stdout[..];
    while let Some((name, after_name)) = split_at_byte(rest, 0)
        && let Some((line, after_line)) = split_at_byte(after_name, b'\n')
    {
        let path = path_from_bytes(name.strip_prefix(prefix.as_bytes()).unwrap_or(name));
        *counts.entry((path, line.trim_ascii_end().to_vec())).or_default() += 1;
        rest = after_line;
    }
    Ok(counts)
}

fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let position = memchr::memchr(separator, bytes)?;
    Some((&bytes[..position], &bytes[position + 1..]))
}
