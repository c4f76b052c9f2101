//! Checks what a run needs by trying it: each provider really starts a sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pcc_agent::Agent;
use pcc_agent::credential::{self, ModelAccess};
use pcc_core::RunId;
use pcc_core::config::Settings;
use pcc_core::error::{Context, Error, Result};
use pcc_core::process::blocking;
use pcc_repo::project::Project;
use pcc_repo::state::runs::{self, State};
use pcc_sandbox::catalogue::{self, Reach};
use pcc_sandbox::selection::Needs;
use pcc_sandbox::{Program, Provider, RepoScope, Spec, registry};
use serde::Serialize;

use crate::launch::check_agent;
use crate::options::Settled;
use crate::{EventSink, RunOptions, preflight, request};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Runs work without it.
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
    /// For a provider that the user has not enabled, and which was therefore not contacted.
    pub is_off: bool,
}

fn check(name: &str, result: Result<String>, otherwise: Status) -> Check {
    let (status, detail, fix) = match result {
        Ok(detail) => (Status::Ok, detail, None),
        Err(error) => (otherwise, error.message, error.hint),
    };
    Check { name: name.to_owned(), status, detail, fix, is_off: false }
}

pub async fn doctor(dir: &Path, feed: &EventSink) -> Result<Vec<Check>> {
    let mut checks = vec![check("git", blocking(git_version).await, Status::Failed)];
    let dir = dir.to_owned();
    let (project, described, settings) = blocking(move || {
        let project = Project::open(&dir);
        let described = project.clone().and_then(|project| repository(&project));
        let settings = settings(&project);
        Ok((project, described, settings))
    })
    .await?;
    checks.push(check("repository", described, Status::Warning));
    let checkouts = project.as_ref().map(request::checkouts).unwrap_or_default();
    let unknown = |warning| {
        check("settings", Err(Error::usage(warning).hint("rename it or unset it")), Status::Warning)
    };
    checks.extend(settings.warnings().into_iter().map(unknown));
    match RunOptions::default().settle(&settings) {
        Ok(settled) => checks.extend(providers(project.ok(), &settled, feed).await?),
        Err(error) => checks.push(check("settings", Err(error), Status::Failed)),
    }
    if let Some(api) = Agent::choose(None, &settings).unwrap_or_default().api() {
        checks.push(check("credentials", credentials(api, &checkouts).await, Status::Failed));
    }
    Ok(checks)
}

/// The repository's, or without one the user's.
pub fn settings(project: &Result<Project>) -> Settings {
    match project {
        Ok(project) => project.settings.clone(),
        Err(_) => {
            Settings::new(pcc_git::Config::outside_a_repository().unwrap_or_default().entries())
        }
    }
}

fn git_version() -> Result<String> {
    let (major, minor) = pcc_git::MIN_VERSION;
    match pcc_git::version()? {
        (version, true) => Ok(version),
        (version, false) => Err(Error::environment(format!("{version} is too old"))
            .hint(format!("install git {major}.{minor} or later"))),
    }
}

fn repository(project: &Project) -> Result<String> {
    let naming = pcc_repo::session::plan::Naming::Suggested(pcc_core::SessionName::from_text(""));
    let plan = pcc_repo::session::plan::plan(project, naming, None)?;
    let skip_filters =
        RunOptions::default().settle(&project.settings).is_ok_and(|settled| settled.skip_filters);
    preflight::inspect(
        project,
        std::slice::from_ref(&plan.start),
        &[&plan.main_checkout],
        skip_filters,
    )?;
    if let Some(run) = runs::list(project, false)?.iter().find(|run| run.state == State::Orphaned) {
        return Err(Error::environment(format!("the last run of {} was cut off", run.report.name))
            .hint("run `git pcc cleanup`"));
    }
    Ok(format!("{}, with sessions in {}", plan.main_checkout.display(), plan.root.display()))
}

async fn credentials(api: pcc_agent::api::Api, checkouts: &[PathBuf]) -> Result<String> {
    let access =
        ModelAccess::find(api, checkouts).await?.ok_or_else(|| credential::missing(api))?;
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

/// One check for each provider, then the image and the agent of the one that a run would use.
async fn providers(
    project: Option<Project>,
    settled: &Settled,
    feed: &EventSink,
) -> Result<Vec<Check>> {
    // Beside the repository where there is one, since an engine in a virtual machine may not see other folders.
    let place =
        project.as_ref().map_or_else(std::env::temp_dir, |it| it.repo.common_dir().to_owned());
    let scratch = tempfile::Builder::new()
        .prefix("pcc-doctor-")
        .tempdir_in(&place)
        .on_path("write to", &place)?;
    let runs_dir = scratch.path().canonicalize().on_path("find", &place)?;
    // The repository's own records, so that `cleanup` finds a remote sandbox that this could not destroy.
    let records =
        project.map_or_else(|| runs_dir.join("remote"), |it| crate::site(&it, None, None).records);
    let site = RepoScope { runs_dir, records, private: Vec::new(), notes: feed.notes() };
    let mut checks = Vec::new();
    let mut trials = Vec::new();
    let wishes = &settled.wishes;
    let mut all = catalogue::ALL;
    all.sort_by_key(|it| !it.is_default);
    for catalogue::Facts { name, reach, .. } in all {
        if !wishes.is_enabled(name) {
            let (detail, fix) = match wishes.is_forbidden(name) {
                true => ("ruled out by pcc.providers.never", None),
                false if reach == Reach::Local => ("not enabled", Some(name)),
                false => ("not enabled, so no code goes there", Some(name)),
            };
            let fix = fix.map(|name| format!("git config --add pcc.providers.enable {name}"));
            checks.push(Check {
                fix,
                is_off: true,
                ..check(name, Ok(detail.to_owned()), Status::Ok)
            });
            continue;
        }
        let trial = async {
            let provider =
                registry::open_prepared(name, &site, &settled.options, &|line| feed.note(line))
                    .await?;
            Ok((provider.describe(), try_out(&*provider, &settled.agent).await?))
        };
        let trial: Result<_> = trial.await;
        checks.push(check(
            name,
            trial.clone().map(|(description, _)| description),
            Status::Warning,
        ));
        trials.extend(trial.map(|(_, tools)| (name, tools)));
    }
    let candidates = wishes.candidates(&settled.options, Needs::default()).unwrap_or_default();
    let chosen =
        candidates.iter().find_map(|it| trials.iter().find(|(name, _)| *name == it.name).cloned());
    let Some((name, (git, agent))) = chosen else {
        let none =
            Error::environment(format!("no sandbox works for the provider {}", wishes.first));
        checks.push(check(
            "provider",
            Err(none.hint("apply a fix above; git-pcc never runs unsandboxed")),
            Status::Failed,
        ));
        return Ok(checks);
    };
    checks.push(check("provider", Ok(format!("runs use {name}")), Status::Failed));
    checks.extend([check("image", git, Status::Failed), check("agent", agent, Status::Failed)]);
    Ok(checks)
}

/// What git and the agent say inside a sandbox.
async fn try_out(
    provider: &dyn Provider,
    agent: &Agent,
) -> Result<(Result<String>, Result<String>)> {
    let lifetime = Duration::from_secs(300);
    let spec = Spec {
        id: RunId::random(),
        title: "doctor".to_owned(),
        borrowed: Vec::new(),
        lifetime,
        ports: Vec::new(),
        egress: Default::default(),
    };
    let trial = async {
        provider.create(&spec).await?;
        let channel = provider.connect(&spec.id).await?;
        let git = channel.output(Program::of(["git", "version"]), b"").await?;
        let git = match git.status {
            0 => Ok(format!("has {}", String::from_utf8_lossy(&git.stdout).trim())),
            _ => Err(crate::seed::no_git()),
        };
        if let Some(remote) = provider.as_remote() {
            remote.bring_agent(&spec.id, &channel).await?;
        }
        let untried = || Ok(format!("{} is a shell line, and has not been tried", agent.name()));
        Ok((
            git,
            if agent.is_configured() { untried() } else { check_agent(&channel, agent).await },
        ))
    };
    let result = trial.await;
    let destroyed = provider.destroy(&spec.id).await;
    result.and_then(|tools| destroyed.map(|()| tools))
}
