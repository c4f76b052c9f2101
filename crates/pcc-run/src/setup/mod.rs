//! Runs a template's commands in a new sandbox, or restores what they left before, and then seeds it.

mod cache;
mod leftovers;
mod made;

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use pcc_core::error::{Error, Result};
use pcc_core::process::blocking;
use pcc_core::terminal::excerpt;
use pcc_core::{Event, Setup, digest, lossy_path, units};
use pcc_git::TreeEntry;
use pcc_repo::state::manifest::{MANIFEST, Manifest};
use pcc_sandbox::{Channel, Program};
use tokio::io::AsyncWriteExt;

use crate::home::write_files;
use crate::output::show;
use crate::prepare::Prepared;
use crate::program::environment;
use crate::templates::{Template, globs};
use crate::{EventSink, Run};
use cache::Cache;

pub use leftovers::added_among_leftovers;
pub use made::SetUpFiles;

/// The files that set-up sees, each with its bytes.
type Inputs = Vec<(TreeEntry, Vec<u8>)>;

struct Steps<'a> {
    run: &'a Run,
    channel: &'a Channel,
    prepared: &'a Prepared,
    template: &'a Template,
    env: &'a [(String, String)],
    feed: &'a EventSink,
}

fn shell(line: &str) -> Program {
    Program::of(["sh", "-ec", line])
}

impl Run {
    /// Adds the template's variables to `env`. The inner error is that of a command.
    pub async fn set_up(
        &self,
        channel: &Channel,
        prepared: &Prepared,
        template: &Template,
        env: &mut Vec<(String, String)>,
        feed: &EventSink,
    ) -> Result<Result<Setup>> {
        let path = channel.output(shell(r#"printf %s "$PATH""#), b"").await?.stdout;
        env.extend(template.environment([
            &lossy_path(&self.layout.home),
            &lossy_path(&self.layout.workspace),
            &String::from_utf8_lossy(&path),
        ]));
        if self.dir.has(MANIFEST) {
            // For `sandbox shell`.
            self.dir.save(
                MANIFEST,
                &Manifest { env: [&self.manifest.env[..], env].concat(), ..self.manifest.clone() },
            )?;
        }
        let steps = Steps { run: self, channel, prepared, template, env, feed };
        let limit = prepared.settled.timeout;
        let late = || {
            Error::environment(format!(
                "the set-up of {} took over {}",
                template.name,
                units::duration(limit)
            ))
            .hint("allow more time with --timeout")
        };
        tokio::time::timeout(limit, steps.all()).await.unwrap_or_else(|_| Ok(Err(late())))
    }
}

impl Steps<'_> {
    async fn all(&self) -> Result<Result<Setup>> {
        let Self { run, channel, template, feed, .. } = *self;
        let (inputs, key) = self.inputs().await?;
        let cache = Cache::new(run, channel, key);
        let began = Instant::now();
        let turn = if template.setup.is_empty() { None } else { cache.wait_for_turn().await? };
        let unusable =
            |error: &Error| feed.warn(format!("the cached set-up cannot be used: {error}"));
        let cached = !template.setup.is_empty()
            && turn.is_none()
            && cache.restore().await.inspect_err(unusable).is_ok();
        run.grant(channel, &self.prepared.gateway).await?;
        let must_run = !template.setup.is_empty() && !cached;
        let sees_all = template.inputs.is_empty();
        if must_run {
            if sees_all {
                run.seed(channel, feed).await?
            } else {
                self.lay_out(&inputs).await?
            }
            if let Err(failure) = self.run_lines(&template.setup).await? {
                return Ok(Err(failure));
            }
            let room = run.free_disk().saturating_sub(self.prepared.settled.min_free_disk);
            cache
                .fill(room)
                .await
                .unwrap_or_else(|error| feed.warn(format!("the set-up is not cached: {error}")));
        }
        drop(turn);
        if !(must_run && sees_all) {
            run.seed(channel, feed).await?;
        }
        if let Err(failure) = self.run_lines(&template.finish).await? {
            return Ok(Err(failure));
        }
        if must_run && sees_all || !template.finish.is_empty() {
            leftovers::put_tracked_files_back(channel, &run.trees[0], feed).await?;
        }
        leftovers::ignore_new_files(channel, &run.trees[0], feed).await?;
        if !self.prepared.request.task.is_check() {
            SetUpFiles::note(run, channel).await?;
        }
        let how = if cached { ", from the cache" } else { "" };
        feed.note(format!(
            "template {}: set up in {}{how}",
            template.name,
            units::duration(began.elapsed())
        ));
        Ok(Ok(Setup { duration_ms: began.elapsed().as_millis() as u64, cached }))
    }

    /// And the cache's key, which covers all that set-up can see.
    async fn inputs(&self) -> Result<(Inputs, String)> {
        let Self { run, template, prepared, .. } = *self;
        let real = globs(&template.inputs).map_err(Error::usage)?;
        let stubs = globs(&template.stubs).map_err(Error::usage)?;
        let repo = run.project.repo.clone();
        let start = run.manifest.report.start_commit.clone();
        let sees_all = template.inputs.is_empty();
        let (inputs, contents) = blocking(move || {
            if sees_all {
                return Ok((Vec::new(), repo.tree_of(&start)?.to_string()));
            }
            let entries = repo.tree_entries(&start, |it| {
                it.is_file() && (real.is_match(&it.path) || stubs.is_match(&it.path))
            })?;
            let (whole, empty): (Vec<_>, Vec<_>) =
                entries.into_iter().partition(|it| real.is_match(&it.path));
            let texts = repo.read_blobs(whole.iter().map(|it| &it.id))?;
            let inputs: Inputs = whole
                .into_iter()
                .zip(texts)
                .chain(empty.into_iter().map(|it| (it, Vec::new())))
                .collect();
            let contents = digest(inputs.iter().flat_map(|(it, bytes)| {
                [
                    it.path.as_os_str().as_bytes().to_vec(),
                    it.mode.to_le_bytes().into(),
                    bytes.clone(),
                ]
            }));
            Ok((inputs, contents))
        })
        .await?;
        let docker = &run.manifest.options.docker;
        let place = format!(
            "{} {:?} {:?} {:?}",
            run.provider.name(),
            docker.image,
            run.layout.workspace,
            prepared.request.options.grants
        );
        // A remote provider's image has settings of its own.
        let place = run
            .provider
            .as_remote()
            .iter()
            .fold(place, |place, remote| place + &remote.whereabouts());
        Ok((inputs, digest([template.to_toml(), place, contents])))
    }

    /// The git directory is empty but sound, so that set-up can neither read other files nor trip over it.
    async fn lay_out(&self, inputs: &Inputs) -> Result<()> {
        let empty = [
            ("HEAD", "ref: refs/heads/none\n"),
            ("refs/.keep", ""),
            ("objects/info/alternates", ""),
        ];
        write_files(
            self.channel,
            &self.run.layout.git_dir,
            empty.map(|(path, text)| (path.as_ref(), text.as_bytes(), false)),
        )
        .await?;
        write_files(
            self.channel,
            &self.run.layout.workspace,
            inputs.iter().map(|(it, bytes)| (&*it.path, &bytes[..], it.mode & 0o100 != 0)),
        )
        .await
    }

    async fn run_lines(&self, lines: &[String]) -> Result<Result<()>> {
        let Self { run, channel, feed, .. } = *self;
        for line in lines {
            feed.note(format!("set-up: {}", excerpt(line, 100)));
            let env = environment(run, self.prepared, self.env);
            let running =
                channel.spawn(Program { env, cwd: run.layout.workspace.clone(), ..shell(line) });
            let _ = running.stdio.clone().shutdown().await;
            // What it left in the background would hold its outputs open, and write on while the cache is made.
            let exit = async {
                (
                    running.wait().await,
                    tokio::time::timeout(Duration::from_secs(10), channel.sweep()).await,
                )
                    .0
            };
            let [stdout, stderr] = [&running.stdio, &running.stderr]
                .map(|it| show(it.clone(), &run.redactor, feed, |text| Event::Stderr { text }));
            let ((status, _), ..) =
                tokio::try_join!(exit, async { Ok(tokio::join!(stdout, stderr)) })?;
            if status != 0 {
                let refused = self
                    .prepared
                    .gateway
                    .refused()
                    .first()
                    .map(|it| format!("it may need {}", it.allow_with));
                let name = &self.template.name;
                let line = excerpt(line, 100);
                return Ok(Err(Error::environment(format!(
                    "the set-up of {name} failed with status {status}: {line}"
                ))
                .hint(refused.unwrap_or_else(|| {
                    format!("see its output, and `git pcc templates show {name}`")
                }))));
            }
        }
        Ok(Ok(()))
    }
}
