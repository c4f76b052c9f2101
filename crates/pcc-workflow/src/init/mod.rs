//! `git pcc init`: finds a project's environment and its check, tries them on the main checkout's commit in a sandbox,
//! and writes them to `.pcc.toml`.

mod dockerfile;
pub(crate) mod fallback;
mod secrets;
mod settings_file;

use pcc_core::config::{self, COMMITTED_FILE, CommittedSettings, SettingSource};
use pcc_core::error::{Error, Result};
use pcc_core::{CheckResult, Oid, decode, lossy_path};
use pcc_repo::project::Project;
use pcc_repo::state::own_check;
use pcc_run::check::Checker;
use pcc_run::templates::Template;
use pcc_run::{EventSink, Request, RunOptions, Task, environment};
use serde::Serialize;

use crate::configure;
use fallback::try_with_fallback;
use settings_file::SettingsFile;

pub struct InitRequest {
    /// The check, in place of the one that is set or would be guessed.
    pub check: Vec<String>,
    /// Whether to detect the environment even if `.pcc.toml` has one.
    pub detects_again: bool,
    /// Their variables, allowed hosts and image become part of the environment.
    pub options: RunOptions,
}

/// What `init` has found. Nothing has been run or written yet.
#[derive(Serialize)]
pub struct Proposal {
    pub environment: Template,
    pub check: Vec<String>,
    /// The files that the environment was found by.
    pub sources: Vec<String>,
    /// What those ask for and a sandbox does not get, each with the reason.
    pub left_out: Vec<String>,
    pub commit: Oid,
    /// The user's own setting that the check comes from, if it does. It overrides the one in `.pcc.toml`.
    #[serde(skip)]
    pub own_check_setting: Option<String>,
    #[serde(skip)]
    is_check_to_be_written: bool,
    #[serde(skip)]
    is_detected: bool,
    /// What is tried if the dev container cannot be set up.
    #[serde(skip)]
    without_dev_container: Option<Template>,
    #[serde(skip)]
    options: RunOptions,
    #[serde(skip)]
    file: SettingsFile,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub proposal: Proposal,
    /// Whether there is a check, and all of it has passed.
    pub passed: bool,
    /// The result that ended the trial, unless that was a pass.
    pub failure: Option<CheckResult>,
    pub file: String,
    /// Whether the file differs from the committed one.
    #[serde(skip)]
    pub is_file_uncommitted: bool,
}

pub fn propose(project: &Project, request: InitRequest) -> Result<Proposal> {
    let InitRequest { check, detects_again, options } = request;
    refuse_unapproved_settings(project)?;
    let commit = environment::trusted_commit(project)?.ok_or_else(|| {
        Error::usage("the repository has no commit yet").hint("commit the project's files first")
    })?;
    let detection = environment::detect(project)?;
    let written = if detects_again { None } else { environment::committed(project)? };
    let is_detected = written.is_none() && options.template.is_none();

    secrets::refuse_secrets(&options.env)?;
    let (template, sources) = match (&options.template, written) {
        (Some(name), _) => {
            let template = pcc_run::templates::choose(project, name)?.unwrap_or_default();
            // A saved template is the user's own, and has not been shared so far.
            secrets::refuse_secrets(&template.env)?;
            for service in template.services.values() {
                secrets::refuse_secrets(&service.env)?;
            }
            (template, vec![format!("the template {name}")])
        }
        (None, Some(written)) => (written, vec![COMMITTED_FILE.to_owned()]),
        (None, None) => (detection.template.clone(), detection.sources.clone()),
    };
    let template = with_flags(template, &options);
    let mut without_dev_container = None;
    if is_detected && let Some(plain) = &detection.without_dev_container {
        without_dev_container = Some(with_flags(plain.clone(), &options));
    }
    let options =
        RunOptions { env: Default::default(), allow_host: None, docker_image: None, ..options };
    if !template.is_empty() {
        template.check().map_err(|problem| {
            Error::usage(format!("the environment cannot be used: {problem}")).hint(format!(
                "correct that option, or write [environment] in {COMMITTED_FILE} yourself"
            ))
        })?;
    }

    let is_check_set = project.settings.lookup(config::LAND_CHECK).0 != SettingSource::Default;
    Ok(Proposal {
        environment: template,
        is_check_to_be_written: !check.is_empty() || !is_check_set,
        check: if check.is_empty() && !is_check_set {
            detection.check.clone()
        } else {
            own_check::shared_commands(project, &check)
        },
        sources,
        own_check_setting: if check.is_empty() { own_check_setting(project) } else { None },
        left_out: if is_detected { detection.left_out.clone() } else { Vec::new() },
        commit,
        is_detected,
        without_dev_container,
        options,
        file: SettingsFile::read(project)?,
    })
}

/// Names the setting of the user's own that overrides the check in `.pcc.toml`, if there is one.
fn own_check_setting(project: &Project) -> Option<String> {
    match project.settings.lookup(config::LAND_CHECK).0 {
        SettingSource::Variable(name) => Some(format!("the variable {name}")),
        SettingSource::GitConfig => Some("pcc.land.check in your git config".to_owned()),
        SettingSource::Committed | SettingSource::Default => None,
    }
}

/// Adds the variables, the hosts and the image that flags have given, and takes away what only a named template has.
fn with_flags(mut template: Template, options: &RunOptions) -> Template {
    template.env.extend(options.env.clone());
    for hosts in options.allow_host.iter().flatten() {
        if !template.setup_hosts.contains(hosts) {
            template.setup_hosts.push(hosts.clone());
        }
    }
    if options.docker_image.is_some() {
        template.image.clone_from(&options.docker_image);
        template.dockerfile = None;
    }
    Template { name: String::new(), detect: Vec::new(), mentions: None, ..template }
}

/// `init` approves the file that it writes, and that must not slip in what someone else has put there.
fn refuse_unapproved_settings(project: &Project) -> Result<()> {
    let file = project.settings.require_valid_file()?;
    if file.is_approved || file.entries_needing_approval().is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!("{COMMITTED_FILE} has values that you have not approved"))
        .hint("read it, run `git pcc config approve`, and then `git pcc init` again"))
}

impl Proposal {
    /// Returns the environment and the check as `.pcc.toml` will have them.
    pub fn preview(&self) -> Result<String> {
        let check = if self.own_check_setting.is_some() { &[] } else { self.check.as_slice() };
        SettingsFile::default().with(&self.environment, check)
    }

    fn text_with(&self, environment: &Template) -> Result<String> {
        let check = if self.is_check_to_be_written { self.check.as_slice() } else { &[] };
        self.file.with(environment, check)
    }

    /// Tries the proposal, and writes it whatever the verdict, so that the user can go on from there.
    pub async fn carry_out(mut self, project: &Project, events: &EventSink) -> Result<Report> {
        let build_and_try = async |environment: &Template| {
            if let Some(dockerfile) = &environment.dockerfile {
                dockerfile::build(project, &self.commit, dockerfile, events).await?;
            }
            self.try_in_sandbox(project, environment, events).await
        };
        let trial = try_with_fallback(
            self.environment.clone(),
            self.without_dev_container.clone(),
            events,
            build_and_try,
        )
        .await;
        self.environment = trial.environment;
        if let Some(problem) = trial.dev_container_problem {
            self.left_out.push(format!("the dev container, since {problem}"));
        }

        let mut failure = trial.failure?;
        if self.is_detected
            && !self.environment.inputs.is_empty()
            && failure.as_ref().is_some_and(may_lack_a_file)
        {
            events.note(
                "set-up has failed, so it is tried with all files in place of the manifests alone",
            );
            let with_all_files =
                Template { inputs: Vec::new(), stubs: Vec::new(), ..self.environment.clone() };
            failure = self.try_in_sandbox(project, &with_all_files, events).await?;
            if failure.as_ref().is_none_or(|failure| !failure.failed_in_setup) {
                self.environment = with_all_files;
                events.warn("set-up now runs again after any change; list what it reads in `inputs` to avoid that");
            }
        }

        let text = self.text_with(&self.environment)?;
        self.file.replace(&text)?;
        configure::approve(&with_settings_file(project, &text)?, false)?;
        self.warn_of_overriding_settings(project, events);

        let committed =
            project.repo.file_at(&self.commit, COMMITTED_FILE.as_ref()).unwrap_or_default();
        Ok(Report {
            passed: failure.is_none() && !self.check.is_empty(),
            failure,
            file: lossy_path(&self.file.path),
            is_file_uncommitted: !text.lines().eq(decode::lossy(&committed).trim_start().lines()),
            proposal: self,
        })
    }

    fn warn_of_overriding_settings(&self, project: &Project, events: &EventSink) {
        if project.settings.lookup(config::SANDBOX_TEMPLATE).0 != SettingSource::Default {
            events.warn(
                "the setting sandbox.template overrides this environment; unset it to use this one",
            );
        }
        if self.is_check_to_be_written
            && let Some(setting) = own_check_setting(project)
        {
            events.warn(format!("{setting} overrides this check; unset it to use this one"));
        }
    }

    /// Returns the first failure. Without a check, only the set-up is tried.
    async fn try_in_sandbox(
        &self,
        project: &Project,
        environment: &Template,
        events: &EventSink,
    ) -> Result<Option<CheckResult>> {
        let project = with_settings_file(project, &self.text_with(environment)?)?;
        let options =
            RunOptions { template: Some(COMMITTED_FILE.to_owned()), ..self.options.clone() };
        let lines =
            if self.check.is_empty() { vec!["true".to_owned()] } else { self.check.clone() };
        for step in Checker::new(&project, &lines, &Request::new(Task::Nothing, options))?.commands
        {
            events.note(format!(
                "running `{}` on {} in a sandbox",
                step.shown(),
                self.commit.short()
            ));
            let result = step.run(&project, &self.commit, events).await?;
            if !result.passed {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

/// Returns the project as it will be once `.pcc.toml` has this text and is approved.
fn with_settings_file(project: &Project, text: &str) -> Result<Project> {
    let mut file = CommittedSettings::parse(text.as_bytes())?;
    file.is_approved = true;
    let mut project = project.clone();
    project.settings.committed = Ok(file);
    Ok(project)
}

/// Whether set-up has failed for another reason than a refused host or a missing program.
fn may_lack_a_file(failure: &CheckResult) -> bool {
    let detail = failure.detail.as_deref().unwrap_or_default();
    failure.failed_in_setup && !detail.contains("--allow-host") && !detail.contains("status 127")
}
