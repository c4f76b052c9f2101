//! The settings of a hardened container.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, DeviceRequest, HealthConfig, HostConfig, HostConfigLogConfig,
    Mount as ApiMount, MountBindOptions, MountType,
};
use pcc_core::error::{Context, Error, Result};

use super::Docker;
use super::direct::SOCKET_INSIDE;
use super::image::Image;
use crate::Spec;
use crate::host_view::HostView;
use crate::storage::{self, AGENT_BIN, GUEST_PATH, Mount, Source, Storage, User};

/// The engine's API is JSON, so a path that is not UTF-8 is given as a link that lasts until this is dropped.
#[derive(Default)]
pub struct Aliases(Vec<tempfile::TempDir>);

impl Aliases {
    fn text(&mut self, path: &Path) -> Result<String> {
        if let Some(text) = path.to_str() {
            return Ok(text.to_owned());
        }
        let dir = tempfile::tempdir_in("/tmp").context("cannot make a temporary folder")?;
        let link = dir.path().join("mount");
        std::os::unix::fs::symlink(path, &link).on_path("link to", path)?;
        self.0.push(dir);
        Ok(link.to_string_lossy().into_owned())
    }
}

/// It has no name, and is removed with its container.
pub fn volume(target: &str) -> ApiMount {
    ApiMount { typ: Some(MountType::VOLUME), target: Some(target.to_owned()), ..Default::default() }
}

impl Docker {
    pub(super) fn container(
        &self,
        spec: &Spec,
        is_invited: bool,
        aliases: &mut Aliases,
    ) -> Result<ContainerCreateBody> {
        let (mounts, env) = self.contents(spec, self.image()?);
        let mut hold = vec!["hold".to_owned(), spec.lifetime.as_secs().to_string()];
        if is_invited {
            hold.extend(["dial", SOCKET_INSIDE].map(str::to_owned));
        }
        Ok(ContainerCreateBody {
            entrypoint: Some(vec![GUEST_PATH.to_owned()]),
            cmd: Some(hold),
            env: Some(
                env.iter()
                    .map(|(name, value)| format!("{}={}", name.display(), value.display()))
                    .collect(),
            ),
            host_config: Some(self.confinement(&mounts, aliases)?),
            ..self.bare_container(self.engine.user().0, self.labels(spec))?
        })
    }

    /// Without its program and its confinement.
    pub(super) fn bare_container(
        &self,
        user: User,
        labels: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<ContainerCreateBody> {
        let shares_a_hostname =
            self.network() == "host" || self.network().starts_with("container:");
        Ok(ContainerCreateBody {
            image: Some(self.image()?.name.clone()),
            user: Some(format!("{}:{}", user.uid, user.gid)),
            working_dir: Some("/".to_owned()),
            hostname: (!shares_a_hostname).then(|| "sandbox".to_owned()),
            labels: Some(
                labels.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            ),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".to_owned()]),
                ..Default::default()
            }),
            ..Default::default()
        })
    }

    pub(super) fn network(&self) -> &str {
        self.options.docker.network.as_deref().unwrap_or("none")
    }

    fn contents(&self, spec: &Spec, image: &Image) -> (Vec<Mount>, Vec<(OsString, OsString)>) {
        let storage = Storage::new(&self.site, &spec.id);
        let mut mounts = storage.mounts(spec, self.host_agent());
        let mut env = storage::base_environment(&storage::mounted_layout(spec));
        if image.is_host() {
            let view = HostView::new(&self.site, &self.options, Path::new(AGENT_BIN));
            for mut mount in view.mounts {
                // Some tools pass over what is not a plain file.
                if mount.source == Source::EmptyFile {
                    mount.source = Source::ReadOnly(storage.path("kit/empty"));
                }
                mounts.push(mount);
            }
            env.extend(view.env);
        } else {
            mounts.extend(self.options.share.iter().map(|dir| Mount::read_only(&**dir, &**dir)));
            // Last, so that the image's own agent wins.
            env.push(("PATH".into(), format!("{}:{AGENT_BIN}", image.path).into()));
        }
        (mounts, env)
    }

    pub(super) fn confinement(
        &self,
        mounts: &[Mount],
        aliases: &mut Aliases,
    ) -> Result<HostConfig> {
        let memory = self.options.memory as i64;
        // A tmpfs counts as memory, so a full /tmp must leave room for processes.
        let mut tmpfs = HashMap::from([(
            "/tmp".to_owned(),
            format!("rw,exec,nosuid,nodev,mode=1777,size={}", memory / 2),
        )]);
        // Before API 1.44, a file system mounted below a read-only folder would stay writable.
        let alone = self.engine.api_minor < 44 && !self.engine.is_rootless();
        let mut binds = Vec::new();
        for Mount { source, target } in mounts {
            let target = target.to_string_lossy().into_owned();
            let path = match source {
                Source::ReadOnly(path) | Source::Writable(path) => path,
                // A pool's container has no files of its own on the host.
                Source::EmptyFile => Path::new("/dev/null"),
                Source::Cover => {
                    // Podman would copy what is to be hidden into the cover.
                    let empty = if self.engine.is_podman { ",notmpcopyup" } else { "" };
                    tmpfs.insert(target, format!("ro,mode=755,size=64k{empty}"));
                    continue;
                }
            };
            binds.push(ApiMount {
                typ: Some(MountType::BIND),
                source: Some(aliases.text(path)?),
                target: Some(target),
                read_only: Some(!matches!(source, Source::Writable(_))),
                bind_options: Some(MountBindOptions {
                    non_recursive: Some(alone),
                    ..Default::default()
                }),
                ..Default::default()
            });
        }
        Ok(HostConfig {
            cap_drop: Some(vec!["ALL".to_owned()]),
            security_opt: Some(self.security_options()?),
            readonly_rootfs: Some(true),
            init: Some(true),
            network_mode: Some(self.network().to_owned()),
            extra_hosts: (self.network() == "none").then(|| vec!["sandbox:127.0.0.1".to_owned()]),
            ipc_mode: Some("private".to_owned()),
            userns_mode: self.engine.user().1.map(str::to_owned),
            runtime: self.options.docker.runtime.clone(),
            memory: Some(memory),
            memory_swap: Some(memory),
            nano_cpus: self.engine.can_limit_cpus().then(|| (self.cpus() * 1e9) as i64),
            pids_limit: Some(self.options.pids.into()),
            device_requests: (self.options.gpus > 0).then(|| {
                let count = Some(self.options.gpus.into());
                let capabilities = Some(vec![vec!["gpu".to_owned()]]);
                vec![DeviceRequest { count, capabilities, ..Default::default() }]
            }),
            shm_size: Some(memory / 4),
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            mounts: Some(binds),
            tmpfs: Some(tmpfs),
            ..Default::default()
        })
    }

    pub(super) fn security_options(&self) -> Result<Vec<String>> {
        let seccomp = self.engine.security("seccomp").ok_or_else(|| {
            Error::environment(format!("{} runs without seccomp", self.engine.title))
                .hint("use --provider native")
        })?;
        let options = [
            Some("no-new-privileges"),
            seccomp.contains("unconfined").then_some("seccomp=builtin"),
            // The alternative is to relabel the user's own repository and /usr.
            self.engine.security("selinux").map(|_| "label=disable"),
        ];
        Ok(options.into_iter().flatten().map(str::to_owned).collect())
    }
}
