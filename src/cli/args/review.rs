//! The flags of `git pcc review` and `answer`, and those that ask for a review of tasks.

use clap::Args;
use pcc_workflow::review::ReviewRules;

use crate::cli::complete::session_names;

#[derive(Args)]
pub struct ReviewArgs {
    /// A session or a task [default: all work that waits, riskiest first]
    #[arg(add = session_names())]
    pub name: Option<String>,
    /// Approve its work; the approval survives a clean rebase, and no edit
    #[arg(long, requires = "name", conflicts_with_all = ["request_changes", "reviewer"])]
    pub approve: bool,
    /// Send comments to its agent, where a line "FILE:LINE: text" is about that line; without TEXT, open an editor
    #[arg(long, value_name = "TEXT", requires = "name", conflicts_with = "reviewer")]
    pub request_changes: Option<Option<String>>,
    /// The commit that you have read; if the work has changed since, it is not approved
    #[arg(long, value_name = "REV", requires = "name")]
    pub commit: Option<String>,
    /// First have a second agent read the diff against the task
    #[arg(long, requires = "name")]
    pub reviewer: bool,
    /// If the comments start a run, return once that has started
    #[arg(short, long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct AnswerArgs {
    /// The session or the task whose agent has asked
    #[arg(add = session_names())]
    pub name: String,
    /// Your answer
    #[arg(required = true)]
    pub text: Vec<String>,
    /// If the answer starts a run, return once that has started
    #[arg(short, long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct ReviewRuleArgs {
    /// Land or push only work that you have approved with `git pcc review`
    #[arg(long, overrides_with = "no_review")]
    pub review: bool,
    /// Go on without your approval
    #[arg(long)]
    pub no_review: bool,
    /// Have a second agent read the work once it passes, and give its findings to the author once
    #[arg(long, overrides_with = "no_reviewer")]
    pub reviewer: bool,
    /// Go on without a second agent
    #[arg(long)]
    pub no_reviewer: bool,
}

impl ReviewRuleArgs {
    pub fn to_rules(&self) -> ReviewRules {
        let choice = |is_on: bool, is_off: bool| (is_on || is_off).then_some(is_on);
        ReviewRules {
            needs_approval: choice(self.review, self.no_review),
            has_reviewer: choice(self.reviewer, self.no_reviewer),
        }
    }
}
