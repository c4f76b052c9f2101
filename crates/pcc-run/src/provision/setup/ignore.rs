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

use crate::events::EventSink;
use crate::provision::seed;
use crate::run::{SandboxGit, SandboxRepo};

/// How many files of new folders get a rule each, so that the agent's own git sees what it adds beside them.
const MAX_LISTED: usize = 500;
/// The file in the git directory that lists the folders which are ignored whole.
const FOLDERS: &str = "pcc-set-up/folders";
/// The index of the files that set-up made in those folders.
const INDEX: &str = "pcc-set-up/index";
/// A copy of the ignore rules from before ours were added.
const EARLIER_RULES: &str = "pcc-set-up/exclude";
const RULES: &str = "info/exclude";
const MAX_FILE_BYTES: u64 = 32 << 20;
/// How many folders one command is given.
const MAX_NAMED: usize = 500;

fn name_a_few(paths: &[PathBuf]) -> String {
    units::format_short_list(&paths.iter().map(|path| lossy_path(path)).collect::<Vec<_>>())
}

/// Undoes what set-up has changed in tracked files.
pub async fn restore_tracked_files(
    channel: &Channel,
    sandbox_repo: &SandboxRepo,
    events: &EventSink,
) -> Result<()> {
    let changed =
        sandbox_repo.git(channel).paths(&["diff", "--name-only", "-z", "HEAD", "--"]).await?;
    if !changed.is_empty() {
        let names = name_a_few(&changed);
        events.warn(format!("set-up changed {names}; tracked files are put back as committed"));
    }
    seed::check_out(channel, sandbox_repo).await
}

/// Adds ignore rules for the untracked files that set-up has made.
pub async fn ignore_new_files(
    channel: &Channel,
    sandbox_repo: &SandboxRepo,
    events: &EventSink,
) -> Result<()> {
    let git = sandbox_repo.git(channel);
    let others = ["ls-files", "--others", "--exclude-standard", "-z"];
    let outermost =
        git.paths(&[&others[..], &["--directory", "--no-empty-directory"]].concat()).await?;
    if outermost.is_empty() {
        return Ok(());
    }
    let mut files = git.paths(&others).await?;
    files.sort();
    let mut smallest_first = Vec::new();
    for path in outermost {
        let rest = &files[files.partition_point(|file| *file < path)..];
        let inside = &rest[..rest.partition_point(|file| file.starts_with(&path))];
        smallest_first.push((inside, path));
    }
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

    let dir = &sandbox_repo.git_dir;
    let mut rules = Vec::new();
    channel.read_file(&dir.join(RULES), &mut rules, MAX_FILE_BYTES).await?;
    if !folders.is_empty() {
        channel.write_file(&dir.join(EARLIER_RULES), &rules[..]).await?;
        let entry = |path: &PathBuf| {
            let mode = if is_listed_as_folder(path) { "160000" } else { "100644" };
            (mode, sandbox_repo.start_commit(), path.components().as_path().to_owned())
        };
        with_setup_index(&git, dir).set_entries(unlisted.iter().map(entry)).await?;
        channel.write_file(&dir.join(FOLDERS), &path_list(&folders)[..]).await?;
    }
    made.splice(..0, folders);
    events.note(format!("set-up made {}, which git now ignores", name_a_few(&made)));
    rules.extend(made.iter().flat_map(|path| rules_for(path)));
    channel.write_file(&dir.join(RULES), &rules[..]).await
}

fn with_setup_index<'a>(git: &SandboxGit<'a>, git_dir: &Path) -> SandboxGit<'a> {
    git.clone().with_env("GIT_INDEX_FILE", git_dir.join(INDEX))
}

/// Lists the files that set-up did not make, and that git ignores only because they lie among those that it did.
pub async fn added_among_setup_files(git: &SandboxGit<'_>) -> Result<Vec<PathBuf>> {
    let dir = git.common_dir().await?;
    let mut folders = Vec::new();
    let mut added = Vec::new();
    git.channel.read_file(&dir.join(FOLDERS), &mut folders, MAX_FILE_BYTES).await?;
    let args = ["--literal-pathspecs", "ls-files", "--others", "-z"];
    let folders: Vec<_> = pcc_git::records(&folders).map(path_from_bytes).collect();
    for chunk in folders.chunks(MAX_NAMED) {
        let mut list = with_setup_index(git, &dir).command(&args);
        list.argv.extend(["--exclude-per-directory=.gitignore", "--exclude-from"].map(Into::into));
        list.argv.extend([dir.join(EARLIER_RULES).into(), "--".into()]);
        list.argv.extend(chunk.iter().map(Into::into));
        for path in pcc_git::records(&git.run_command(&args, list, b"").await?).map(path_from_bytes)
        {
            added.extend(if is_listed_as_folder(&path) {
                files_in_nested_repository(git, &path).await?
            } else {
                vec![path]
            });
        }
    }
    Ok(added)
}

async fn files_in_nested_repository(
    git: &SandboxGit<'_>,
    repository: &Path,
) -> Result<Vec<PathBuf>> {
    let inside = git.channel.walk(&git.work.join(repository), u32::MAX).await?;
    let files = inside.iter().filter(|entry| entry.is_file() || entry.is_link());
    Ok(files
        .map(|entry| repository.join(&entry.path))
        .filter(|path| is_safe_relative_path(path))
        .collect())
}

/// Returns the ignore rules for exactly this path. A file needs two, since its rule alone
/// would also hide a folder that takes its place.
fn rules_for(path: &Path) -> Vec<u8> {
    let literal = |byte: &u8| match byte {
        b'\\' | b'*' | b'?' | b'[' | b' ' => vec![b'\\', *byte],
        b'\n' | b'\r' => vec![b'?'],
        _ => vec![*byte],
    };
    let pattern: Vec<_> = path.as_os_str().as_bytes().iter().flat_map(literal).collect();
    if is_listed_as_folder(path) {
        [&b"\n/"[..], &pattern].concat()
    } else {
        [&b"\n/"[..], &pattern, b"\n!/", &pattern, b"/"].concat()
    }
}
