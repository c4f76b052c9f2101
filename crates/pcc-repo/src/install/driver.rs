//! The merge driver. Where git-pcc is missing, or fails without leaving markers, its command falls back to
//! git's own merge: a driver that merely fails would leave "ours" unmarked.

use pcc_core::error::Result;
use pcc_git::private::quote_config_value;
use pcc_git::{Repo, lines};
use pcc_merge::syntax::file_kinds;

use super::edit::Edit;
use super::{Direction, Planned, block, git_hooks};

const COMMAND: &str = include_str!("../../hooks/git/merge-driver.txt");

pub(super) fn plan(repo: &Repo, direction: Direction) -> Result<Planned> {
    let location = repo.common_dir().join("info/attributes");
    let command = COMMAND.trim_end().replace('\n', " ");
    let section =
        format!("[merge \"pcc\"]\n\tname = git-pcc\n\tdriver = {}\n", quote_config_value(&command));
    let mut edits = vec![git_hooks::config_section(repo, section, direction)?];

    // This file beats every `.gitattributes`, so a kind of file that has rules of its own there is left to them.
    let spoken_for = match repo.home_checkout().filter(|_| direction == Direction::Install) {
        Some(checkout) => repo.files_with_merge_attribute(&checkout)?,
        None => Vec::new(),
    };
    let has_rules =
        |pattern: &&str| spoken_for.iter().any(|path| file_kinds::matches(pattern, path));
    let (left_out, patterns): (Vec<&str>, Vec<&str>) =
        file_kinds::patterns().into_iter().partition(has_rules);
    // Git would look for a pattern that has a folder only at the top.
    let body = lines(patterns.iter().map(|pattern| {
        format!("{}{pattern} merge=pcc", if pattern.contains('/') { "**/" } else { "" })
    }));
    // At the top, so that the user's own lines in this file win.
    let rewrite = move |text: &[u8]| {
        if direction == Direction::Install {
            block::put(text, &body, 0)
        } else {
            block::take_out(text)
        }
    };
    edits.push(Edit::plan(&location, "driver", rewrite)?);
    if direction == Direction::Uninstall {
        edits.reverse();
    }
    let warning = (!left_out.is_empty()).then(|| {
        format!(
            "the merge driver leaves out {} files, since some have a merge rule of their own",
            left_out.iter().map(|it| it.trim_start_matches('*')).collect::<Vec<_>>().join(" and ")
        )
    });
    Ok(Planned { location, edits, warning })
}
