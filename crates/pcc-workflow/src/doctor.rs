//! Implements `git pcc doctor`: it checks what a run needs by trying it, so each provider really starts a sandbox.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use pcc_agent::Agent;
use pcc_agent::api::ModelApi;
use pcc_agent::credential::{self, ModelAccess};
use pcc_core::config::Settings;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::blocking;
use pcc_core::{ProviderKind, SessionName, units};
use pcc_repo::failure_log::{self, Failure};
use pcc_repo::project::Project;
use pcc_repo::session::plan::{self, Naming};
use pcc_repo::state::own_check;
use pcc_repo::state::runs::{self, State};
use pcc_run::prepare::preflight;
use pcc_run::request::{self, ResolvedOptions};
use pcc_run::{EventSink, RunOptions, environment, probe};
use pcc_sandbox::selection::{ProviderPreferences, RunRequirements};
use pcc_sandbox::{Location, RepoScope, catalogue, registry};
use pcc_store::Store;
use serde::Serialize;

/// How long a background failure is shown. Without a limit, one old failure would be a warning for good.
const MAX_FAILURE_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_PASS_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How many of the latest background failures are listed.
const MAX_LISTED_FAILURES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Something is wrong, but runs still work.
    Warning,
    Failed,
}

/// One line of the doctor's report.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
    /// Whether this is a provider that the user has not enabled, and which was therefore not contacted.
    pub is_off: bool,
}

impl Check {
    fn new(name: &str, result: Result<String>, status_on_error: Status) -> Self {
        let name = name.to_owned();
        match result {
            Ok(detail) => Self { name, status: Status::Ok, detail, fix: None, is_off: false },
            Err(error) => Self {
                name,
                status: status_on_error,
                detail: error.message,
                fix: error.hint,
                is_off: false,
            },
        }
    }
}

pub async fn doctor(dir: &Path, events: &EventSink) -> Result<Vec<Check>> {
    let mut checks = vec![Check::new("git", blocking(check_git_version).await, Status::Failed)];

    let dir = dir.to_owned();
    let (project, repository, settings) = blocking(move || {
        let project = Project::open(&dir);
        let repository = project.clone().and_then(|project| check_repository(&project));
        let settings = settings(&project);
        Ok((project.ok(), repository, settings))
    })
    .await?;
    checks.push(Check::new("repository", repository, Status::Warning));
    if let Some(project) = &project {
        let failures = failure_log::recent(&project.state);
        checks.extend(check_background_failures(
            failures,
            &project.state.join(failure_log::CURRENT_FILE),
            project.now(),
        ));
    }

    if let Some(project) = &project {
        checks.push(Check::new("check", check_has_passed(project), Status::Warning));
    }

    for warning in settings.warnings() {
        checks.push(Check::new(
            "settings",
            Err(Error::usage(warning).hint("rename it or unset it")),
            Status::Warning,
        ));
    }
    match RunOptions::default().resolve(&settings) {
        Ok(resolved) => checks.extend(check_providers(project.as_ref(), &resolved, events).await?),
        Err(error) => checks.push(Check::new("settings", Err(error), Status::Failed)),
    }

    if let Some(api) = Agent::choose(None, &settings).unwrap_or_default().api() {
        let checkouts = project.as_ref().map(request::checkouts).unwrap_or_default();
        checks.push(Check::new(
            "credentials",
            check_credentials(api, &checkouts).await,
            Status::Failed,
        ));
    }
    Ok(checks)
}

/// Returns the repository's settings, or the user's if there is no repository.
pub fn settings(project: &Result<Project>) -> Settings {
    match project {
        Ok(project) => project.settings.clone(),
        Err(_) => {
            Settings::new(pcc_git::Config::outside_a_repository().unwrap_or_default().entries())
        }
    }
}

fn check_git_version() -> Result<String> {
    let (version, is_new_enough) = pcc_git::version()?;
    if !is_new_enough {
        let (major, minor) = pcc_git::MIN_VERSION;
        return Err(Error::environment(format!("{version} is too old"))
            .hint(format!("install git {major}.{minor} or later")));
    }
    Ok(version)
}

/// Fails if a run could not start from the current commit, or if an earlier run needs `cleanup`.
fn check_repository(project: &Project) -> Result<String> {
    let plan = plan::plan(project, Naming::Suggested(SessionName::from_text("")), None)?;
    let skip_filters = RunOptions::default()
        .resolve(&project.settings)
        .is_ok_and(|resolved| resolved.skip_filters);
    preflight::inspect(
        project,
        std::slice::from_ref(&plan.start),
        &[&plan.main_checkout],
        &[],
        skip_filters,
    )?;

    if let Some(run) = runs::list(project, false)?.iter().find(|run| run.state == State::Orphaned) {
        return Err(Error::environment(format!(
            "the last run of {} was interrupted",
            run.report.name
        ))
        .hint("run `git pcc cleanup`"));
    }
    Ok(format!("{}, with sessions in {}", plan.main_checkout.display(), plan.root.display()))
}

/// Fails unless each line of the project's check has lately passed in a sandbox.
fn check_has_passed(project: &Project) -> Result<String> {
    environment::committed(project)?;
    let lines = own_check::shared_commands(project, &[]);
    if lines.is_empty() {
        return Err(Error::usage(
            "none is set, so nothing shows that the project's tests can run in a sandbox",
        )
        .hint("run `git pcc init`"));
    }
    let store = Store::open_existing(&project.state)?;
    for line in &lines {
        let verdicts =
            store.as_ref().map(|store| store.verdicts_of(line, MAX_PASS_AGE)).transpose()?;
        if !verdicts.unwrap_or_default().iter().any(|verdict| verdict.passed) {
            return Err(Error::usage(format!(
                "`{line}` has not been seen to pass in a sandbox in the last 30 days"
            ))
            .hint("try it with `git pcc init`"));
        }
    }
    Ok(format!("`{}` has been seen to pass in a sandbox", lines.join("` and `")))
}

/// Warns of what has lately failed in hooks and other processes that have no terminal. `failures` is oldest first.
fn check_background_failures(
    mut failures: Vec<Failure>,
    log: &Path,
    now: Timestamp,
) -> Option<Check> {
    failures.retain(|failure| now.duration_since(failure.at) <= MAX_FAILURE_AGE);
    if failures.is_empty() {
        return None;
    }
    let mut detail = format!(
        "{} in the background in the last week, latest first:",
        units::count_noun(failures.len(), "failure")
    );
    for Failure { at, source, message } in failures.iter().rev().take(MAX_LISTED_FAILURES) {
        detail.push_str(&format!("\n{} {source}: {message}", at.strftime("%Y-%m-%d %H:%M UTC")));
    }
    let error = Error::environment(detail).hint(format!("see {}", log.display()));
    Some(Check::new("background", Err(error), Status::Warning))
}

async fn check_credentials(api: ModelApi, checkouts: &[PathBuf]) -> Result<String> {
    let access = ModelAccess::find(api, checkouts)
        .await?
        .ok_or_else(|| credential::missing_credential_error(api))?;
    let place = if access.is_subscription() {
        "goes to Claude Code in the sandbox"
    } else {
        "stays on the host"
    };
    Ok(format!(
        "{} is set for {}, and {place}; it has not been tried",
        access.source(),
        access.origin()
    ))
}

/// Returns one check for each provider, and then checks of the image and the agent of the one that a run would use.
async fn check_providers(
    project: Option<&Project>,
    resolved: &ResolvedOptions,
    events: &EventSink,
) -> Result<Vec<Check>> {
    // The scratch folder is in the repository if there is one, since an engine in a virtual machine may see no other.
    let parent =
        project.map_or_else(std::env::temp_dir, |project| project.repo.common_dir().to_owned());
    let scratch = tempfile::Builder::new()
        .prefix("pcc-doctor-")
        .tempdir_in(&parent)
        .on_path("write to", &parent)?;
    let runs_dir = scratch.path().canonicalize().on_path("find", &parent)?;
    // The repository's own records are used, so that `cleanup` finds a remote sandbox that this could not destroy.
    let records =
        project.map_or_else(|| runs_dir.join("remote"), |project| project.state.remote_dir());
    let scope = RepoScope {
        outside_dir: runs_dir.join("outside"),
        runs_dir,
        records_dir: records,
        hidden_folders: Vec::new(),
        events: events.provider_sender(),
    };

    let preferences = &resolved.providers;
    let mut kinds = ProviderKind::ALL;
    kinds.sort_by_key(|kind| !catalogue::capabilities(*kind).is_default);
    let mut checks = Vec::new();
    let mut working = Vec::new();
    for kind in kinds {
        if !preferences.is_enabled(kind) {
            checks.push(disabled_provider_check(kind, preferences));
            continue;
        }
        let trial = async {
            let provider = registry::open_ready_provider(kind, &scope, &resolved.sandbox).await?;
            let description = provider.describe();
            working.push((kind, probe::try_tools(&*provider, &resolved.agent).await?));
            Ok(description)
        };
        checks.push(Check::new(kind.name(), trial.await, Status::Warning));
    }

    let candidates =
        preferences.candidates(&resolved.sandbox, RunRequirements::default()).unwrap_or_default();
    let chosen = candidates
        .iter()
        .find_map(|candidate| working.iter().find(|(kind, _)| *kind == candidate.kind));
    if let Some((kind, tools)) = chosen {
        checks.push(Check::new("provider", Ok(format!("runs use {kind}")), Status::Failed));
        checks.push(Check::new("image", tools.git.clone(), Status::Failed));
        checks.push(Check::new("agent", tools.agent.clone(), Status::Failed));
    } else {
        let error = Error::environment(format!(
            "no sandbox works for the provider {}",
            preferences.primary.name()
        ))
        .hint("apply a fix above; git-pcc never runs unsandboxed");
        checks.push(Check::new("provider", Err(error), Status::Failed));
    }
    Ok(checks)
}

fn disabled_provider_check(kind: ProviderKind, preferences: &ProviderPreferences) -> Check {
    let is_forbidden = preferences.is_forbidden(kind);
    let detail = if is_forbidden {
        "ruled out by pcc.providers.never"
    } else if catalogue::capabilities(kind).location == Location::Local {
        "not enabled"
    } else {
        "not enabled, so no code goes there"
    };
    let fix = if is_forbidden {
        None
    } else {
        Some(format!("git config --add pcc.providers.enable {kind}"))
    };
    Check {
        name: kind.to_string(),
        status: Status::Ok,
        detail: detail.to_owned(),
        fix,
        is_off: true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_failures_of_ages(hours: &[i64]) -> Option<Check> {
        let now: Timestamp = "2030-01-20T12:00:00Z".parse().unwrap();
        let failure = |hours: &i64| Failure {
            at: now - SignedDuration::from_hours(*hours),
            source: "hook Stop".to_owned(),
            message: format!("failed {hours} hours ago"),
        };
        check_background_failures(
            hours.iter().map(failure).collect(),
            Path::new("/repo/failures.jsonl"),
            now,
        )
    }

    #[test]
    fn recent_background_failures_are_a_warning_that_names_the_log() {
        let check = check_failures_of_ages(&[200, 2, 1]).unwrap();
        assert!(check.status == Status::Warning);
        assert_eq!(
            check.detail.lines().collect::<Vec<_>>(),
            [
                "2 failures in the background in the last week, latest first:",
                "2030-01-20 11:00 UTC hook Stop: failed 1 hours ago",
                "2030-01-20 10:00 UTC hook Stop: failed 2 hours ago",
            ]
        );
        assert_eq!(check.fix.as_deref(), Some("see /repo/failures.jsonl"));
    }

    #[test]
    fn failures_from_over_a_week_ago_give_no_warning() {
        assert!(check_failures_of_ages(&[200]).is_none());
    }
}
