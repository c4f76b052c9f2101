//! The tools for the forecast, rebases and conflicts. Their doc comments are what the model reads.

use std::path::{Path, PathBuf};

use pcc_core::error::{Error, Result};
use pcc_repo::coordination::forecast;
use pcc_repo::integration::conflicts::{self, Request, Take, history};
use pcc_repo::integration::rebase;
use pcc_repo::project::Project;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Caller;
use super::tool::Reach::{Host, Reads};
use super::tool::Tool;

const DEFAULT_HISTORY_LIMIT: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "camelCase")]
struct Between {
    /// A session or its branch, if not your own
    #[serde(alias = "branch", alias = "session")]
    current_branch: Option<String>,
    /// Only against this branch, rather than against the target and every other session
    #[serde(alias = "target")]
    target_branch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "camelCase")]
struct Rebase {
    /// What to rebase onto, if not your session's target
    #[serde(alias = "onto")]
    target_branch: Option<String>,
    /// Only say what would happen
    #[serde(default, alias = "check", alias = "check_only")]
    check_only: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Files {
    /// Only these files or folders
    #[serde(default, alias = "conflictingFiles")]
    files: Vec<String>,
    #[serde(rename = "filePath")]
    #[schemars(skip)]
    single_file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(rename_all = "camelCase")]
struct Fix {
    /// The id of one suggestion; without it, all that are automatic are applied
    #[serde(alias = "id")]
    suggestion_id: Option<String>,
    #[serde(flatten)]
    files: Files,
    /// Apply those that were right at least this often, from 0 to 1
    #[serde(alias = "min_confidence")]
    min_confidence: Option<f64>,
    /// Only say what would be written
    #[serde(default, alias = "dry_run")]
    dry_run: bool,
    /// Once nothing is unmerged, let git go on with the rebase or merge
    #[serde(default, rename = "continue")]
    continues: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct History {
    #[serde(flatten)]
    files: Files,
    /// The newest so many; 50 by default
    limit: Option<usize>,
}

impl Files {
    fn paths(&self, caller: &Caller, project: &Project) -> Result<Vec<PathBuf>> {
        self.files
            .iter()
            .chain(&self.single_file)
            .map(|text| project.path_in_worktree(Path::new(&caller.host_path(text)?)))
            .collect()
    }
}

fn forecast_conflicts(caller: &Caller, args: Between) -> Result<Value> {
    let project = caller.project()?;
    let name = args.current_branch.as_deref().map(|name| caller.host_path(name)).transpose()?;
    let report = forecast::forecast_session(
        &project,
        name.as_deref(),
        args.target_branch.as_deref(),
        &mut |_, _, _| (),
    )?;
    let mut result = json!(report);
    result["has_conflicts"] = json!(!report.conflicts.is_empty());
    Ok(result)
}

fn suggest_resolutions(caller: &Caller, args: Files) -> Result<conflicts::Report> {
    let project = caller.project()?;
    conflicts::list_or_forecast(&project, &Request::listing(args.paths(caller, &project)?))
}

fn apply_suggestions(caller: &Caller, args: Fix) -> Result<conflicts::Report> {
    if args.min_confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
        return Err(Error::usage("minConfidence is out of range").hint("give a number from 0 to 1"));
    }

    let project = caller.project()?;
    let paths = args.files.paths(caller, &project)?;
    let ids: Vec<String> = args.suggestion_id.into_iter().collect();
    let take = Take::from_flags(&ids, args.min_confidence, args.continues);
    let request = Request {
        ids,
        take,
        dry_run: args.dry_run,
        should_continue: args.continues,
        ..Request::listing(paths)
    };
    conflicts::conflicts(&project, &request, None)
}

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "check_conflicts",
            Reads,
            "Forecast how your work, committed or not, will merge with your target and with every other session. `conflicts` need judgement; `resolvable` will merge by themselves; `breaks` merge cleanly but call a function that the other side changed. Call it before you finish.",
            forecast_conflicts,
        ),
        Tool::new(
            "rebase_assist",
            Host,
            "Rebase your branch onto its target, keeping uncommitted work and resolving what can be by structure. If the outcome is `stopped`, call suggest_conflict_resolution, then apply_auto_fix with `continue`. Read files again afterwards.",
            |caller, args: Rebase| {
                let request = rebase::Request {
                    onto: args.target_branch,
                    check: args.check_only,
                    is_from_its_agent: true,
                    ..Default::default()
                };
                rebase::rebase(&caller.project()?, &request)
            },
        ),
        Tool::new(
            "suggest_conflict_resolution",
            Host,
            "During a stopped rebase or merge, explain each conflict, and rank suggestions for it, each with an id and a measured confidence. With none stopped, give the forecast.",
            suggest_resolutions,
        ),
        Tool::new(
            "apply_auto_fix",
            Host,
            "Write one suggestion by its id, or all that are automatic, and stage each file that has no conflict left. Your own edits are kept, and `git pcc undo` takes it back. `files` in the result is what is left.",
            apply_suggestions,
        ),
        Tool::new(
            "conflict_history",
            Reads,
            "List past conflicts of this repository and how each ended, newest first.",
            |caller, args: History| {
                let project = caller.project()?;
                history::history(
                    &project,
                    &args.files.paths(caller, &project)?,
                    args.limit.unwrap_or(DEFAULT_HISTORY_LIMIT),
                )
                .map(|all| json!({ "history": all }))
            },
        ),
        // Prompts that were written for parallel-cc call these.
        Tool::unlisted("detect_advanced_conflicts", Reads, forecast_conflicts),
        Tool::unlisted("get_auto_fix_suggestions", Host, suggest_resolutions),
    ]
}
