//! Keeps what set-up made or changed out of the run's commits, and nothing else.
//!
//! Git tries each ignore rule on each file, so a large folder gets one rule. What set-up made in it is noted in an
//! index of its own, against which git finds what was added there later.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pcc_core::error::Result;
use pcc_core::{is_safe_relative_path, lossy_path, units};
use pcc_git::{is_listed_as_folder, path_from_bytes, path_list};
use pcc_sandbox::Channel;

use crate::tree::SandboxGit;
use crate::{EventSink, Tree, seed};

/// How many files of new folders get a rule each, so that the agent's own git sees what it adds beside them.
const MAX_LISTED: usize = 500;
/// In the git directory: the folders that are ignored whole, their files, and the rules from before ours.
const FOLDERS: &str = "pcc-set-up/folders";
const INDEX: &str = "pcc-set-up/index";
const EARLIER_RULES: &str = "pcc-set-up/exclude";
const RULES: &str = "info/exclude";
const MAX_NOTE: u64 = 32 << 20;
/// Of the folders in one command line.
const MAX_NAMED: usize = 500;

fn some_of(paths: &[PathBuf]) -> String {
    units::some_of(&paths.iter().map(|it| lossy_path(it)).collect::<Vec<_>>())
}

pub async fn put_tracked_files_back(
    channel: &Channel,
    tree: &Tree,
    feed: &EventSink,
) -> Result<()> {
    let changed = tree.git(channel).paths(&["diff", "--name-only", "-z", "HEAD", "--"]).await?;
    if !changed.is_empty() {
        let some = some_of(&changed);
        feed.warn(format!("set-up changed {some}; tracked files are put back as committed"));
    }
    seed::check_out(channel, tree).await
}

pub async fn ignore_new_files(channel: &Channel, tree: &Tree, feed: &EventSink) -> Result<()> {
    let git = tree.git(channel);
    let others = ["ls-files", "--others", "--exclude-standard", "-z"];
    let outermost =
        git.paths(&[&others[..], &["--directory", "--no-empty-directory"]].concat()).await?;
    if outermost.is_empty() {
        return Ok(());
    }
    let mut files = git.paths(&others).await?;
    files.sort();
    let with_contents = outermost.into_iter().map(|path| {
        let rest = &files[files.partition_point(|it| *it < path)..];
        (&rest[..rest.partition_point(|it| it.starts_with(&path))], path)
    });
    let mut smallest_first = Vec::from_iter(with_contents);
    smallest_first.sort_by_key(|(inside, _)| inside.len());
    let mut made = Vec::new();
    let mut folders = Vec::new();
    let mut unlisted = Vec::new();
    for (inside, path) in smallest_first {
        if inside == [&*path] || made.len() + inside.len() <= MAX_LISTED {
            made.extend_from_slice(inside);
        } else {
            unlisted.extend_from_slice(inside);
            folders.push(path);
        }
    }
    let dir = &tree.git_dir;
    let mut rules = Vec::new();
    channel.read_file(&dir.join(RULES), &mut rules, MAX_NOTE).await?;
    if !folders.is_empty() {
        channel.write_file(&dir.join(EARLIER_RULES), &rules[..]).await?;
        let entry = |path: &PathBuf| {
            let mode = if is_listed_as_folder(path) { "160000" } else { "100644" };
            (mode, &tree.known[0], path.components().as_path().to_owned())
        };
        with_our_index(&git, dir).set_entries(unlisted.iter().map(entry)).await?;
        channel.write_file(&dir.join(FOLDERS), &path_list(&folders)[..]).await?;
    }
    made.splice(..0, folders);
    feed.note(format!("set-up made {}, which git now ignores", some_of(&made)));
    rules.extend(made.iter().flat_map(|path| rules_for(path)));
    channel.write_file(&dir.join(RULES), &rules[..]).await
}

fn with_our_index<'a>(git: &SandboxGit<'a>, git_dir: &Path) -> SandboxGit<'a> {
    git.clone().with_env("GIT_INDEX_FILE", git_dir.join(INDEX))
}

/// The files that set-up did not make, and that git ignores only because they lie among those that it did.
pub async fn added_among_leftovers(git: &SandboxGit<'_>) -> Result<Vec<PathBuf>> {
    let dir = git.common_dir().await?;
    let mut folders = Vec::new();
    let mut added = Vec::new();
    git.channel.read_file(&dir.join(FOLDERS), &mut folders, MAX_NOTE).await?;
    let args = ["--literal-pathspecs", "ls-files", "--others", "-z"];
    for some in
        pcc_git::records(&folders).map(path_from_bytes).collect::<Vec<_>>().chunks(MAX_NAMED)
    {
        let mut list = with_our_index(git, &dir).command(&args);
        list.argv.extend(["--exclude-per-directory=.gitignore", "--exclude-from"].map(Into::into));
        list.argv.extend([dir.join(EARLIER_RULES).into(), "--".into()]);
        list.argv.extend(some.iter().map(Into::into));
        for path in pcc_git::records(&git.finish(&args, list, b"").await?).map(path_from_bytes) {
            added.extend(if is_listed_as_folder(&path) {
                files_of(git, &path).await?
            } else {
                vec![path]
            });
        }
    }
    Ok(added)
}

async fn files_of(git: &SandboxGit<'_>, repository: &Path) -> Result<Vec<PathBuf>> {
    let inside = git.channel.walk(&git.work.join(repository), u32::MAX).await?;
    let files = inside.iter().filter(|it| it.is_file() || it.is_link());
    Ok(files.map(|it| repository.join(&it.path)).filter(|it| is_safe_relative_path(it)).collect())
}

/// A file's rule alone would also hide a folder that takes its place.
fn rules_for(path: &Path) -> Vec<u8> {
    let literal = |byte: &u8| match byte {
        b'\\' | b'*' | b'?' | b'[' | b' ' => vec![b'\\', *byte],
        b'\n' | b'\r' => vec![b'?'],
        _ => vec![*byte],
    };
    let pattern: Vec<_> = path.as_os_str().as_bytes().iter().flat_map(literal).collect();
    match is_listed_as_folder(path) {
        true => [&b"\n/"[..], &pattern].concat(),
        false => [&b"\n/"[..], &pattern, b"\n!/", &pattern, b"/"].concat(),
    }
}
