//! Plans the merge driver's section in the git config and its patterns in `info/attributes`.
//!
//! If git-pcc is missing, or fails without leaving conflict markers, the driver's command falls back to git's own
//! merge. A driver that merely failed would leave our side's version in the file, with no markers.

use pcc_core::error::Result;
use pcc_git::private::quote_config_value;
use pcc_git::{Repo, lines};
use pcc_merge::syntax::file_kinds;

use super::edit::Edit;
use super::{Direction, PartPlan, block, git_hooks};

const COMMAND: &str = include_str!("../../hooks/git/merge-driver.txt");
/// The name under which the receipt for the edit of `info/attributes` is kept.
const RECEIPT_LABEL: &str = "driver";
/// The block goes at the top of `info/attributes`. Later lines win there, so the user's own lines override it.
const BLOCK_OFFSET: usize = 0;

/// Returns the two edits that install or uninstall the driver, in the order in which they must be made.
pub(super) fn plan(repo: &Repo, direction: Direction) -> Result<PartPlan> {
    let command = COMMAND.trim_end().replace('\n', " ");
    let section =
        format!("[merge \"pcc\"]\n\tname = git-pcc\n\tdriver = {}\n", quote_config_value(&command));
    let config_edit = git_hooks::plan_config_section(repo, section, direction)?;

    // `info/attributes` overrides every `.gitattributes`, so we skip each kind of file that has a rule in those.
    let files_with_rules = match repo.home_checkout() {
        Some(checkout) if direction == Direction::Install => {
            repo.files_with_merge_attribute(&checkout)?
        }
        _ => Vec::new(),
    };
    let has_rules =
        |pattern: &&str| files_with_rules.iter().any(|path| file_kinds::matches(pattern, path));
    let (skipped, patterns): (Vec<&str>, Vec<&str>) =
        file_kinds::patterns().into_iter().partition(has_rules);

    let location = repo.common_dir().join("info/attributes");
    let body = lines(patterns.into_iter().map(attribute_line));
    let attributes_edit = Edit::plan(&location, RECEIPT_LABEL, move |text| match direction {
        Direction::Install => block::insert_or_replace(text, &body, BLOCK_OFFSET),
        Direction::Uninstall => block::remove(text),
    })?;

    // The command may be interrupted between the two edits. In this order, no attribute is ever left naming a driver
    // that is not defined.
    let edits = match direction {
        Direction::Install => vec![config_edit, attributes_edit],
        Direction::Uninstall => vec![attributes_edit, config_edit],
    };
    Ok(PartPlan { location, edits, warning: skipped_patterns_warning(&skipped) })
}

/// Returns the line of attributes that names the driver for one pattern of paths.
pub fn attribute_line(pattern: &str) -> String {
    // Git matches a pattern that contains a slash only at the top of the worktree.
    let any_depth = if pattern.contains('/') { "**/" } else { "" };
    format!("{any_depth}{pattern} merge=pcc")
}

fn skipped_patterns_warning(skipped: &[&str]) -> Option<String> {
    if skipped.is_empty() {
        return None;
    }
    let kinds: Vec<_> = skipped.iter().map(|pattern| pattern.trim_start_matches('*')).collect();
    Some(format!(
        "the merge driver leaves out {} files, since some have a merge rule of their own",
        kinds.join(" and ")
    ))
}
