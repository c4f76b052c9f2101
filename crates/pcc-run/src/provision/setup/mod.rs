//! Sets a new sandbox up as a template says, and seeds it. In order: `setup` or its cached result, the checkout, the
//! services, `finish`, and `build` or its cached result.

mod archive;
mod build_cache;
mod cache;
mod file_list;
mod helpers;
mod ignore;
mod inputs;
mod lines;

use std::time::Instant;

use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::{SetupReport, digest, lossy_path, units};
use pcc_sandbox::{Channel, Program};
use tokio::time::timeout;

use super::StartError;
use super::background::Background;
use crate::events::EventSink;
use crate::prepare::Prepared;
use crate::run::Run;
use crate::templates::{SandboxVariables, Template};
use build_cache::BuildCache;
use cache::Cache;

pub use file_list::SetUpFiles;
pub use ignore::added_among_setup_files;

/// The set-up of one sandbox.
struct SetupRun<'a> {
    run: &'a Run,
    channel: &'a Channel,
    prepared: &'a Prepared,
    template: &'a Template,
    env: &'a [(String, String)],
    events: &'a EventSink,
}

fn shell(line: &str) -> Program {
    Program::of(["sh", "-ec", line])
}

impl Run {
    /// Adds the template's variables to `env`, and then those of `--env`.
    pub(super) async fn add_users_variables(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        env: &mut Vec<(String, String)>,
    ) -> Result<()> {
        let template = prepared.resolved.template.as_ref();
        let from_flags = &prepared.request.options.env;
        if template.is_none() && from_flags.is_empty() {
            return Ok(());
        }
        let printed = channel.output(shell(r#"printf %s "$PATH""#), b"").await?.stdout;
        let mut path = String::from_utf8_lossy(&printed).into_owned();
        if template.is_some_and(helpers::are_used_by) {
            path += &format!(":{}", helpers::install(self, channel).await?.display());
            env.push(("PATH".to_owned(), path.clone()));
        }

        let home = lossy_path(&self.layout.home);
        let pwd = lossy_path(&self.layout.workspace);
        for variables in template.map(|template| &template.env).into_iter().chain([from_flags]) {
            let expanded =
                SandboxVariables { home: &home, pwd: &pwd, path: &path }.expand_all(variables);
            if let Some((_, new_path)) = expanded.iter().find(|(name, _)| name == "PATH") {
                path.clone_from(new_path);
            }
            env.extend(expanded);
        }
        // `sandbox shell` reads the variables from the stored manifest. A check has none.
        if self.folder.manifest().exists() {
            let mut manifest = self.manifest.clone();
            manifest.env.extend_from_slice(env);
            self.folder.manifest().save(&manifest)?;
        }
        Ok(())
    }

    /// Sets the sandbox up and seeds it. What is to go on running is added to `background`.
    pub(super) async fn set_up(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        template: &Template,
        env: &[(String, String)],
        background: &mut Background,
        events: &EventSink,
    ) -> Result<SetupReport, StartError> {
        let setup = SetupRun { run: self, channel, prepared, template, env, events };
        let limit = prepared.resolved.timeout;
        timeout(limit, setup.run_all_steps(background)).await.unwrap_or_else(|_| {
            let message = format!(
                "the set-up of {} took over {}",
                template.title(),
                units::format_duration(limit)
            );
            Err(StartError::Setup(
                Error::environment(message).hint("allow more time with --timeout"),
            ))
        })
    }
}

impl SetupRun<'_> {
    async fn run_all_steps(&self, background: &mut Background) -> Result<SetupReport, StartError> {
        let Self { run, channel, template, events, .. } = *self;
        let began = Instant::now();
        run.provider.start_image_services(run.id()).await?;

        let repo = run.project.repo.clone();
        let start = run.manifest.report.start_commit.clone();
        let owned_template = template.clone();
        let (inputs, inputs_digest) =
            blocking(move || inputs::inputs_in_commit(&repo, &start, &owned_template)).await?;
        let sandbox_digest = self.describe_sandbox().await?;
        let cache = Cache::new(run, channel, digest([&sandbox_digest, &inputs_digest]));
        let cached = self.restore_or_run_setup(&cache, &inputs).await?;

        let build_cache = BuildCache::open(self, sandbox_digest, inputs_digest).await?;
        self.start_services(background, |service| !service.after_finish).await?;
        let has_run_in_checkout =
            !cached && !template.setup.is_empty() && template.inputs.is_empty();
        let must_build = build_cache.restore().await?;
        self.run_lasting_lines(&template.finish, background).await?;
        if must_build {
            build_cache.build().await?;
        }
        self.start_services(background, |service| service.after_finish).await?;

        if has_run_in_checkout || must_build || !template.finish.is_empty() {
            ignore::restore_tracked_files(channel, &run.repos[0], events).await?;
        }
        ignore::ignore_new_files(channel, &run.repos[0], events).await?;
        if self.prepared.request.keeps_its_work() {
            SetUpFiles::record(run, channel).await?;
        }

        let duration = began.elapsed();
        let source = if cached { ", from the cache" } else { "" };
        let subject = if template.is_the_projects() {
            "environment".to_owned()
        } else {
            format!("template {}", template.name)
        };
        events.note(format!("{subject}: set up in {}{source}", units::format_duration(duration)));
        Ok(SetupReport { duration_ms: duration.as_millis() as u64, cached })
    }

    /// Brings about what `setup` leaves, and the checkout. Returns whether that came from the cache.
    async fn restore_or_run_setup(
        &self,
        cache: &Cache<'_>,
        inputs: &[inputs::Input],
    ) -> Result<bool, StartError> {
        let Self { run, channel, template, events, .. } = *self;
        let has_setup = !template.setup.is_empty();
        let fill_lock = if has_setup { cache.lock_unless_filled().await? } else { None };
        let mut cached = false;
        if has_setup && fill_lock.is_none() {
            match cache.restore().await {
                Ok(()) => cached = true,
                Err(error) => events.warn(format!("the cached set-up cannot be used: {error}")),
            }
        }
        run.write_granted_files(channel, &self.prepared.gateway).await?;

        // Set-up that names its inputs sees only those, so the repository is seeded after it.
        let must_run = has_setup && !cached;
        let runs_in_checkout = must_run && template.inputs.is_empty();
        if must_run {
            if runs_in_checkout {
                run.seed(channel, events).await?;
            } else {
                self.write_inputs(inputs).await?;
            }
            self.warn_of_other_versions().await?;
            self.run_lines(&template.setup).await?;
            if let Err(error) = cache.fill(self.spare_disk_bytes()).await {
                events.warn(format!("the set-up is not cached: {error}"));
            }
        }
        drop(fill_lock);
        if !runs_in_checkout {
            run.seed(channel, events).await?;
        }
        if !must_run {
            self.warn_of_other_versions().await?;
        }
        Ok(cached)
    }

    fn spare_disk_bytes(&self) -> u64 {
        self.run.free_disk_bytes().saturating_sub(self.prepared.resolved.min_free_disk)
    }

    /// Returns a digest of all that set-up can see besides the repository's files.
    async fn describe_sandbox(&self) -> Result<String> {
        let Self { run, template, prepared, .. } = *self;
        let options = &prepared.request.options;
        let sandbox = format!(
            "{} {:?} {:?} {:?} {:?} {:?}",
            run.provider.kind(),
            run.manifest.options.docker.image,
            run.provider.image_id(),
            run.layout.workspace,
            options.grants,
            options.env,
        );
        // A remote provider's image has settings of its own.
        let backend = run.provider.describe_backend().unwrap_or_default();
        // The same lines give the same result, whether `init` has written them down or not.
        let unnamed = Template { name: String::new(), ..template.clone() };
        let mut parts = vec![unnamed.to_toml(), sandbox, backend, helpers::digest()];
        // What one version of a tool has set up, such as a virtualenv, would keep a newly installed one out of use.
        parts.extend(self.pinned_versions().await?.into_iter().map(|version| version.found));
        Ok(digest(parts))
    }

    /// Starts the chosen services, and waits until each is ready.
    async fn start_services(
        &self,
        background: &mut Background,
        is_chosen: impl Fn(&crate::templates::Service) -> bool,
    ) -> Result<(), StartError> {
        let chosen: Vec<_> =
            self.template.services.iter().filter(|(_, service)| is_chosen(service)).collect();
        background.start_services(self.run, &chosen, &self.program(""), self.events).await
    }
}
