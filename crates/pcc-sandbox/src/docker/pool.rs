//! The `docker-pool` provider: several runs in one warm container, each with a user and a folder of its own.
//! The container's root keeps the seats, through the guest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, ContainerSummaryStateEnum, HostConfig};
use pcc_core::error::{Context, Error, Result};
use pcc_core::{RunId, digest};

use super::container::{Aliases, volume};
use super::engine::Engine;
use super::remote::{FOLDER, HOLDER, standing};
use super::{Docker, endpoint};
use crate::host_view::HostView;
use crate::remote::backend::{Backend, Handle, SandboxState};
use crate::remote::install::{finish, patiently};
use crate::remote::tickets::site_label;
use crate::storage::{Mount, User};
use crate::wire::{POOL_FOLDER, POOL_VARIABLE};
use crate::{Exec, Health, Options, Provider, RepoScope, Spec};

const POOL_LABEL: &str = "git-pcc.pool";
const AGENT_BIN: &str = "/opt/pcc-agent";
/// For the container's root alone, to make, empty and remove the runs' folders. A run's user has none.
const CAPABILITIES: [&str; 4] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL"];
/// For the guests, above what the runs may use.
const MEMORY_MARGIN: i64 = 256 << 20;
const MAX_CONTAINERS: usize = 1000;

pub struct Pool(Docker);

/// A handle's name is the container's and the user's.
fn seat(sandbox: &Handle) -> (&str, &str) {
    sandbox.name.split_once(' ').unwrap_or_default()
}

impl Pool {
    /// On another machine only if the user has named one for it.
    pub async fn open(site: RepoScope, options: Options) -> Result<Self> {
        let engine =
            Engine::find(endpoint::chosen(&options.docker)?, options.docker.host.is_some()).await?;
        Ok(Self(Docker::on(engine, site, options)))
    }

    async fn manage(&self, container: &str, args: &[&str]) -> Result<String> {
        let argv: Vec<_> = [HOLDER, "pool"].iter().chain(args).map(ToString::to_string).collect();
        match patiently(|| async {
            finish(self.0.enter(container, None, argv.clone()).await?, b"").await
        })
        .await?
        {
            (0, said) => Ok(said),
            (_, said) => {
                Err(Error::environment(format!("the pool's container {container} failed: {said}"))
                    .hint("try again, or use --provider docker"))
            }
        }
    }

    /// The run's user, unless there is no room.
    async fn admit(&self, container: &str, run: &RunId, lease: Duration) -> Result<Option<String>> {
        let seconds = lease.as_secs().to_string();
        let size = self.0.options.docker.pool_size.to_string();
        let user = self.manage(container, &["admit", run.as_str(), &seconds, &size]).await?;
        Ok(Some(user).filter(|it| !it.is_empty()))
    }

    /// Each seat, and whether its time is up.
    async fn seats(&self, container: &str) -> Result<Vec<(Handle, bool)>> {
        let seat = |line: &str| {
            let [run, user, is_over] = *line.split(' ').collect::<Vec<_>>() else { return None };
            Some((
                Handle { run: RunId::parse(run).ok()?, name: format!("{container} {user}") },
                is_over == "true",
            ))
        };
        Ok(self.manage(container, &["list"]).await?.lines().filter_map(seat).collect())
    }

    fn container(&self) -> Result<ContainerCreateBody> {
        let docker = &self.0;
        let options = &self.0.options;
        let image = self.0.image()?;
        let mut mounts = Vec::new();
        let mut env = vec![format!("{POOL_VARIABLE}=1")];
        if image.is_host() {
            let view = HostView::new(&docker.site, options, AGENT_BIN.as_ref());
            mounts = view.mounts;
            env.extend(
                view.env
                    .iter()
                    .map(|(name, value)| format!("{}={}", name.display(), value.display())),
            );
        } else {
            env.push(format!("PATH={}:{AGENT_BIN}", image.path));
        }
        if let Some(agent) = docker.host_agent() {
            for (file, name) in agent.on_path().into_iter().filter(|(file, _)| file.is_file()) {
                mounts.push(Mount::read_only(&file, Path::new(AGENT_BIN).join(name)));
            }
        }
        let mut one = docker.confinement(&mounts, &mut Aliases::default())?;
        let size = i64::from(options.docker.pool_size);
        one.mounts.get_or_insert_default().extend([volume(FOLDER), volume(POOL_FOLDER)]);
        // No folder is writable for more than one run.
        one.tmpfs.iter_mut().for_each(|tmpfs| drop(tmpfs.remove("/tmp")));
        let memory = one.memory.map(|it| it * size + MEMORY_MARGIN);
        let host_config = HostConfig {
            cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
            ipc_mode: Some("none".to_owned()),
            userns_mode: None,
            shm_size: None,
            memory,
            memory_swap: memory,
            nano_cpus: one.nano_cpus.map(|it| (it * size).min((docker.engine.cpus() * 1e9) as i64)),
            pids_limit: one.pids_limit.map(|it| it * size),
            ..one
        };
        Ok(ContainerCreateBody {
            entrypoint: Some(vec![HOLDER.to_owned()]),
            cmd: Some(
                ["pool", "hold", &options.docker.pool_idle.as_secs().to_string()]
                    .map(str::to_owned)
                    .into(),
            ),
            env: Some(env),
            host_config: Some(host_config),
            ..docker.bare_container(User::ROOT, [(POOL_LABEL, site_label(&docker.site)?)])?
        })
    }

    /// Only one process at a time makes or removes the pool's containers.
    async fn take_turn(&self) -> Result<std::fs::File> {
        site_label(&self.0.site)?;
        let path = self.0.site.records.join("pool.lock");
        let lock = std::fs::File::create(&path).on_path("create", &path)?;
        while lock.try_lock().is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(lock)
    }

    /// Each by name, and whether it is of no more use: it never started, or closed itself for being empty.
    async fn containers(&self) -> Result<Vec<(String, bool)>> {
        let all = self.0.labelled(POOL_LABEL, &site_label(&self.0.site)?).await?;
        let named = all.into_iter().filter_map(|it| {
            let is_spent = it.state == Some(ContainerSummaryStateEnum::CREATED)
                || it.status?.starts_with("Exited (0)");
            Some((it.names?.pop()?.trim_start_matches('/').to_owned(), is_spent))
        });
        Ok(named.collect())
    }

    async fn remove_spent(&self) -> Result<()> {
        for (name, _) in self.containers().await?.iter().filter(|(_, is_spent)| *is_spent) {
            self.0.remove(name).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Pool {
    fn describe(&self) -> String {
        format!(
            "{}, up to {} runs in a container",
            self.0.whereabouts(),
            self.0.options.docker.pool_size
        )
    }

    fn options(&self) -> &Options {
        &self.0.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        self.0.make_ready().await
    }

    fn folder(&self, run: &RunId) -> PathBuf {
        Path::new(POOL_FOLDER).join(run.as_str())
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle> {
        let body = self.container()?;
        let _turn = self.take_turn().await?;
        // Runs share a container only if they would each have had the same one.
        let mut terms = serde_json::to_value(&body).context("cannot describe the container")?;
        terms.sort_all_objects();
        let family =
            digest([terms.to_string().as_bytes(), self.0.image()?.id.as_bytes(), self.0.guest()?]);
        self.remove_spent().await?;
        for name in
            (1..=MAX_CONTAINERS).map(|number| format!("pcc-pool-{}-{number}", &family[..12]))
        {
            let is_warm = match self.0.health_of(&name).await? {
                Health::Healthy => true,
                Health::Gone => false,
                // Its runs' files wait for `cleanup`.
                Health::Paused | Health::Stopped => continue,
            };
            if !is_warm {
                self.0.make(&name, body.clone()).await?;
                self.0.put_holder(&name, User::ROOT).await?;
                self.0.start(&name).await?;
            }
            match self.admit(&name, &spec.id, lease).await {
                Ok(Some(user)) => {
                    return Ok(Handle { run: spec.id.clone(), name: format!("{name} {user}") });
                }
                Err(error) if !is_warm => return Err(error),
                // It is full, or has just closed.
                _ => {}
            }
        }
        Err(Error::environment("the pool is full").hint("run `git pcc cleanup`"))
    }

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState> {
        let container = seat(sandbox).0;
        let Health::Healthy = self.0.health_of(container).await? else {
            return self.0.health_of(container).await.map(standing);
        };
        Ok(match self.seats(container).await?.into_iter().find(|(it, _)| it.run == sandbox.run) {
            Some((_, false)) => SandboxState::Running,
            Some((_, true)) => SandboxState::Stopped,
            None => SandboxState::Gone,
        })
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec> {
        let (container, user) = seat(sandbox);
        let user: u32 = user.parse().context("the run has no user in the pool")?;
        self.0.enter(container, Some(User { uid: user, gid: user }), argv.to_vec()).await
    }

    async fn list(&self) -> Result<Vec<Handle>> {
        let mut found = Vec::new();
        for (name, _) in self.containers().await? {
            if self.0.health_of(&name).await? == Health::Healthy {
                found.extend(self.seats(&name).await?.into_iter().map(|(sandbox, _)| sandbox));
            }
        }
        Ok(found)
    }

    async fn destroy(&self, sandbox: &Handle) -> Result<()> {
        let container = seat(sandbox).0;
        match self.0.health_of(container).await? {
            Health::Gone => return Ok(()),
            Health::Healthy => {}
            Health::Paused | Health::Stopped => self.0.wake(container).await?,
        }
        self.manage(container, &["evict", sandbox.run.as_str()]).await.map(drop)
    }

    async fn tidy(&self) -> Result<()> {
        let _turn = self.take_turn().await?;
        self.remove_spent().await
    }

    async fn renew(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        self.admit(seat(sandbox).0, &sandbox.run, lease).await.map(drop)
    }

    async fn wake(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        self.0.wake(seat(sandbox).0).await?;
        self.renew(sandbox, lease).await
    }
}
