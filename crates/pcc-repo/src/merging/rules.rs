//! Combines git's attributes with git-pcc's settings into the rules for merging a file.

use std::path::Path;

use pcc_core::config;
use pcc_core::error::Result;
use pcc_git::{MergeRules, Repo};

use crate::project::Project;

/// Returns the rules for these paths, in their order. The structural merge is off for a path if the settings say so,
/// or the attributes in `worktree`, or those in the home checkout.
pub fn merge_rules(
    project: &Project,
    repo: &Repo,
    worktree: Option<&Path>,
    paths: &[&Path],
) -> Result<Vec<MergeRules>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut all_rules = repo.merge_rules(worktree, paths)?;

    if !project.settings.value(None, config::MERGE_STRUCTURAL)? {
        for rules in &mut all_rules {
            rules.is_line_merge_only = true;
        }
    }

    if let Some(home) = project.repo.home_checkout()
        && worktree != Some(home.as_path())
    {
        let rules_in_home = project.repo.merge_rules(Some(&home), paths)?;
        for (rules, in_home) in all_rules.iter_mut().zip(rules_in_home) {
            rules.is_line_merge_only |= in_home.is_line_merge_only;
        }
    }
    Ok(all_rules)
}
