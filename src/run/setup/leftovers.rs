//! Keeps what set-up made or changed out of the run's commits.

use super::shell;
use crate::error::Result;
use crate::git;
use crate::model::units;
use crate::run::{Feed, Tree, seed};
use crate::sandbox::{Channel, Program};

/// A new folder with more files holds packages, and is ignored whole. In a smaller one, an agent may add work.
const MAX_LISTED: usize = 200;

async fn paths(channel: &Channel, tree: &Tree, args: &[&str]) -> Result<Vec<String>> {
    let listed = tree.git(channel).run(args).await?;
    Ok(git::records(&listed).map(|it| String::from_utf8_lossy(it).into_owned()).collect())
}

pub async fn put_tracked_files_back(channel: &Channel, tree: &Tree, feed: &Feed) -> Result<()> {
    let changed = paths(channel, tree, &["diff", "--name-only", "-z", "HEAD", "--"]).await?;
    if !changed.is_empty() {
        let some = units::some_of(&changed, changed.len());
        feed.warn(format!("set-up changed {some}; tracked files are put back as committed"));
    }
    seed::check_out(channel, tree).await
}

pub async fn ignore_new_files(channel: &Channel, tree: &Tree, feed: &Feed) -> Result<()> {
    let others = ["ls-files", "--others", "--exclude-standard", "-z"];
    let outermost =
        paths(channel, tree, &[&others[..], &["--directory", "--no-empty-directory"]].concat())
            .await?;
    if outermost.is_empty() {
        return Ok(());
    }
    let files = paths(channel, tree, &others).await?;
    let listed = |path: String| {
        let inside =
            Vec::from_iter(files.iter().filter(|it| path.ends_with('/') && it.starts_with(&path)));
        if (1..=MAX_LISTED).contains(&inside.len()) {
            inside.into_iter().cloned().collect()
        } else {
            vec![path]
        }
    };
    let made = Vec::from_iter(outermost.into_iter().flat_map(listed));
    feed.note(format!("set-up made {}, which git now ignores", units::some_of(&made, made.len())));
    let rules = String::from_iter(made.iter().map(|path| format!("\n/{}", as_a_pattern(path))));
    let append = Program {
        argv: shell("cat >> info/exclude"),
        cwd: tree.git_dir.clone(),
        ..Program::default()
    };
    channel.output(append, rules.as_bytes()).await.map(drop)
}

fn as_a_pattern(path: &str) -> String {
    let literal = |it| match it {
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{it}"),
        '\n' => "?".to_owned(),
        _ => it.to_string(),
    };
    path.chars().map(literal).collect()
}
