//! Runs a template's commands in a new sandbox, or restores what they left before, and seeds the sandbox.

mod cache;
mod file_list;
mod ignore;

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use pcc_core::error::{Error, OrLog, Result};
use pcc_core::process::blocking;
use pcc_core::terminal::excerpt;
use pcc_core::{Event, Oid, SetupReport, digest, lossy_path, units};
use pcc_git::{Repo, TreeEntry};
use pcc_sandbox::{Channel, Program, Stream};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::StartError;
use super::home::{NewFile, write_files};
use crate::events::EventSink;
use crate::events::output::show;
use crate::prepare::Prepared;
use crate::prepare::program::environment;
use crate::run::Run;
use crate::templates::{SandboxVariables, Template, globs};
use cache::Cache;

pub use file_list::SetUpFiles;
pub use ignore::added_among_setup_files;

/// How long the guest gets to kill what a line left running.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);

/// A file that set-up sees. A stub has no bytes.
struct Input {
    entry: TreeEntry,
    bytes: Vec<u8>,
}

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
    /// Sets the sandbox up and seeds it, and adds the template's variables to `env`.
    pub(super) async fn set_up(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        template: &Template,
        env: &mut Vec<(String, String)>,
        events: &EventSink,
    ) -> Result<SetupReport, StartError> {
        let path = channel.output(shell(r#"printf %s "$PATH""#), b"").await?.stdout;
        env.extend(template.environment(&SandboxVariables {
            home: &lossy_path(&self.layout.home),
            pwd: &lossy_path(&self.layout.workspace),
            path: &String::from_utf8_lossy(&path),
        }));
        // `sandbox shell` reads the variables from the stored manifest. A check has none.
        if self.folder.manifest().exists() {
            let mut manifest = self.manifest.clone();
            manifest.env.extend_from_slice(env);
            self.folder.manifest().save(&manifest)?;
        }

        let setup = SetupRun { run: self, channel, prepared, template, env, events };
        let limit = prepared.resolved.timeout;
        timeout(limit, setup.run_all_steps()).await.unwrap_or_else(|_| {
            let message = format!(
                "the set-up of {} took over {}",
                template.name,
                units::format_duration(limit)
            );
            Err(StartError::Setup(
                Error::environment(message).hint("allow more time with --timeout"),
            ))
        })
    }
}

impl SetupRun<'_> {
    async fn run_all_steps(&self) -> Result<SetupReport, StartError> {
        let Self { run, channel, template, events, .. } = *self;
        let (inputs, cache_key) = self.read_inputs().await?;
        let cache = Cache::new(run, channel, cache_key);
        let began = Instant::now();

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
                self.write_inputs(&inputs).await?;
            }
            self.run_lines(&template.setup).await?;
            let max_bytes =
                run.free_disk_bytes().saturating_sub(self.prepared.resolved.min_free_disk);
            if let Err(error) = cache.fill(max_bytes).await {
                events.warn(format!("the set-up is not cached: {error}"));
            }
        }
        drop(fill_lock);
        if !runs_in_checkout {
            run.seed(channel, events).await?;
        }
        self.run_lines(&template.finish).await?;

        if runs_in_checkout || !template.finish.is_empty() {
            ignore::restore_tracked_files(channel, &run.repos[0], events).await?;
        }
        ignore::ignore_new_files(channel, &run.repos[0], events).await?;
        if !self.prepared.request.task.is_check() {
            SetUpFiles::record(run, channel).await?;
        }

        let duration = began.elapsed();
        let source = if cached { ", from the cache" } else { "" };
        events.note(format!(
            "template {}: set up in {}{source}",
            template.name,
            units::format_duration(duration)
        ));
        Ok(SetupReport { duration_ms: duration.as_millis() as u64, cached })
    }

    /// Returns the files that the template names as inputs, and the cache's key, which covers all that set-up can see.
    async fn read_inputs(&self) -> Result<(Vec<Input>, String)> {
        let Self { run, template, prepared, .. } = *self;
        let repo = run.project.repo.clone();
        let start = run.manifest.report.start_commit.clone();
        let owned_template = template.clone();
        let (inputs, files_digest) =
            blocking(move || inputs_in_commit(&repo, &start, &owned_template)).await?;

        let mut sandbox = format!(
            "{} {:?} {:?} {:?}",
            run.provider.kind(),
            run.manifest.options.docker.image,
            run.layout.workspace,
            prepared.request.options.grants
        );
        // A remote provider's image has settings of its own.
        sandbox.push_str(&run.provider.describe_backend().unwrap_or_default());
        Ok((inputs, digest([template.to_toml(), sandbox, files_digest])))
    }

    /// Writes the inputs, and a git directory that is empty but sound, so that set-up can neither read other files from
    /// it nor trip over it.
    async fn write_inputs(&self, inputs: &[Input]) -> Result<()> {
        let empty_git_dir = [
            NewFile::text("HEAD", "ref: refs/heads/none\n"),
            NewFile::text("refs/.keep", ""),
            NewFile::text("objects/info/alternates", ""),
        ];
        write_files(self.channel, &self.run.layout.git_dir, &empty_git_dir).await?;

        let mut files = Vec::new();
        for Input { entry, bytes } in inputs {
            files.push(NewFile {
                path: &entry.path,
                bytes,
                is_executable: entry.mode & 0o100 != 0,
            });
        }
        write_files(self.channel, &self.run.layout.workspace, &files).await
    }

    /// Runs shell lines in order, up to the first that fails.
    async fn run_lines(&self, lines: &[String]) -> Result<(), StartError> {
        for line in lines {
            let shown = excerpt(line, 100);
            self.events.note(format!("set-up: {shown}"));
            let status = self.run_line(line).await?;
            if status != 0 {
                let name = &self.template.name;
                let hint = match self.prepared.gateway.refused().first() {
                    Some(refused) => format!("it may need {}", refused.allow_with),
                    None => format!("see its output, and `git pcc templates show {name}`"),
                };
                let message = format!("the set-up of {name} failed with status {status}: {shown}");
                return Err(StartError::Setup(Error::environment(message).hint(hint)));
            }
        }
        Ok(())
    }

    /// Runs one shell line, shows both of its outputs as stderr, and returns its status.
    async fn run_line(&self, line: &str) -> Result<i32> {
        let Self { run, channel, events, .. } = *self;
        let env = environment(run, self.prepared, self.env);
        let running =
            channel.spawn(Program { env, cwd: run.layout.workspace.clone(), ..shell(line) });
        running.stdio.clone().shutdown().await.or_trace("a set-up line has closed its stdin");

        let exit = async {
            let exit = running.wait().await;
            // What the line left in the background would hold its outputs open, and write on while the cache is filled.
            timeout(SWEEP_TIMEOUT, channel.kill_all_programs())
                .await
                .or_trace("what a set-up line left running has not ended");
            exit
        };
        let show_as_stderr = |output: &Stream| {
            show(output.clone(), &run.redactor, events, |text| Event::Stderr { text })
        };
        let outputs = async {
            Ok(tokio::join!(show_as_stderr(&running.stdio), show_as_stderr(&running.stderr)))
        };
        let ((status, _), _) = tokio::try_join!(exit, outputs)?;
        Ok(status)
    }
}

/// Reads a template's inputs and stubs from a commit, and returns them with a digest. A template that names no inputs
/// sees every file, so its digest is the commit's tree.
fn inputs_in_commit(
    repo: &Repo,
    commit: &Oid,
    template: &Template,
) -> Result<(Vec<Input>, String)> {
    let input_globs = globs(&template.inputs).map_err(Error::usage)?;
    let stub_globs = globs(&template.stubs).map_err(Error::usage)?;
    if template.inputs.is_empty() {
        return Ok((Vec::new(), repo.tree_of(commit)?.to_string()));
    }

    let entries = repo.tree_entries(commit, |entry| {
        entry.is_file() && (input_globs.is_match(&entry.path) || stub_globs.is_match(&entry.path))
    })?;
    let (whole, stubs): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| input_globs.is_match(&entry.path));
    let contents = repo.read_blobs(whole.iter().map(|entry| &entry.id))?;
    let mut inputs: Vec<Input> =
        whole.into_iter().zip(contents).map(|(entry, bytes)| Input { entry, bytes }).collect();
    inputs.extend(stubs.into_iter().map(|entry| Input { entry, bytes: Vec::new() }));

    let mut parts = Vec::new();
    for Input { entry, bytes } in &inputs {
        parts.extend([
            entry.path.as_os_str().as_bytes().to_vec(),
            entry.mode.to_le_bytes().into(),
            bytes.clone(),
        ]);
    }
    Ok((inputs, digest(parts)))
}
