//! Builds the configuration of a hardened container.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, DeviceRequest, HealthConfig, HostConfig, HostConfigLogConfig,
    Mount as ApiMount, MountBindOptions, MountType,
};
use pcc_core::error::{Context, Error, Result};

use super::Docker;
use super::direct_socket::SOCKET_INSIDE;
use super::image::Image;
use crate::host_view::HostView;
use crate::provider::GUEST_PATH;
use crate::provider::Spec;
use crate::storage::{self, AGENT_BIN, Mount, Source, Storage, User};

/// Links with UTF-8 names to paths that are not UTF-8, which the engine's JSON API cannot take. The links last
/// until this is dropped.
#[derive(Default)]
pub struct PathAliases(Vec<tempfile::TempDir>);

impl PathAliases {
    fn utf8_path(&mut self, path: &Path) -> Result<String> {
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

/// Returns a mount of an anonymous volume, which is removed with its container.
pub fn volume(target: &str) -> ApiMount {
    ApiMount { typ: Some(MountType::VOLUME), target: Some(target.to_owned()), ..Default::default() }
}

impl Docker {
    /// Returns the configuration of a container of the `docker` provider.
    pub(super) fn container_config(
        &self,
        spec: &Spec,
        uses_direct_socket: bool,
        aliases: &mut PathAliases,
    ) -> Result<ContainerCreateBody> {
        let (mounts, env) = self.mounts_and_environment(spec, self.image()?);
        let mut args = vec!["hold".to_owned(), spec.lifetime.as_secs().to_string()];
        if uses_direct_socket {
            args.extend(["dial", SOCKET_INSIDE].map(str::to_owned));
        }
        Ok(ContainerCreateBody {
            entrypoint: Some(vec![GUEST_PATH.to_owned()]),
            cmd: Some(args),
            env: Some(
                env.iter()
                    .map(|(name, value)| format!("{}={}", name.display(), value.display()))
                    .collect(),
            ),
            host_config: Some(self.hardened_host_config(&mounts, aliases)?),
            ..self.base_container_config(self.engine.container_user(), self.labels(spec))?
        })
    }

    /// Returns what all containers have in common. The caller adds the program and the host configuration.
    pub(super) fn base_container_config(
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
            hostname: if shares_a_hostname { None } else { Some("sandbox".to_owned()) },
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

    fn mounts_and_environment(
        &self,
        spec: &Spec,
        image: &Image,
    ) -> (Vec<Mount>, Vec<(OsString, OsString)>) {
        let storage = Storage::new(&self.scope, &spec.id);
        let mut mounts = storage.mounts(spec, self.host_agent());
        let mut env = storage::base_environment(&storage::mounted_layout(spec));
        if image.is_host() {
            let view = HostView::new(&self.scope, &self.options, Path::new(AGENT_BIN));
            for mut mount in view.mounts {
                // Some tools skip what is not a regular file, so /dev/null would not do.
                if mount.source == Source::EmptyFile {
                    mount.source = Source::ReadOnly(storage.path("kit/empty"));
                }
                mounts.push(mount);
            }
            env.extend(view.env);
        } else {
            mounts.extend(self.options.share.iter().map(|dir| Mount::read_only(&**dir, &**dir)));
            // The user's agent comes last, so that the image's own agent is preferred.
            env.push(("PATH".into(), format!("{}:{AGENT_BIN}", image.path).into()));
        }
        (mounts, env)
    }

    /// Returns the mounts, limits and restrictions of one sandbox.
    pub(super) fn hardened_host_config(
        &self,
        mounts: &[Mount],
        aliases: &mut PathAliases,
    ) -> Result<HostConfig> {
        let memory = self.options.memory as i64;
        // A tmpfs counts as memory, so a full /tmp must leave room for processes.
        let mut tmpfs = HashMap::from([(
            "/tmp".to_owned(),
            format!("rw,exec,nosuid,nodev,mode=1777,size={}", memory / 2),
        )]);
        // Before API 1.44, a file system mounted below a read-only folder would stay writable.
        let needs_non_recursive_binds = self.engine.api_minor < 44 && !self.engine.is_rootless();
        let mut binds = Vec::new();
        for Mount { source, target } in mounts {
            let target = target.to_string_lossy().into_owned();
            let path = match source {
                Source::ReadOnly(path) | Source::Writable(path) => path,
                // A pool's container has no files of its own on the host.
                Source::EmptyFile => Path::new("/dev/null"),
                Source::Cover => {
                    // Podman would copy what is to be hidden into the cover.
                    let no_copy = if self.engine.is_podman { ",notmpcopyup" } else { "" };
                    tmpfs.insert(target, format!("ro,mode=755,size=64k{no_copy}"));
                    continue;
                }
            };
            binds.push(ApiMount {
                typ: Some(MountType::BIND),
                source: Some(aliases.utf8_path(path)?),
                target: Some(target),
                read_only: Some(!matches!(source, Source::Writable(_))),
                bind_options: Some(MountBindOptions {
                    non_recursive: Some(needs_non_recursive_binds),
                    ..Default::default()
                }),
                ..Default::default()
            });
        }

        let mut config = HostConfig {
            cap_drop: Some(vec!["ALL".to_owned()]),
            security_opt: Some(self.security_options()?),
            readonly_rootfs: Some(true),
            init: Some(true),
            network_mode: Some(self.network().to_owned()),

            ipc_mode: Some("private".to_owned()),
            userns_mode: self.engine.user_namespace_mode().map(str::to_owned),
            runtime: self.options.docker.runtime.clone(),
            memory: Some(memory),
            memory_swap: Some(memory),

            pids_limit: Some(self.options.pids.into()),
            shm_size: Some(memory / 4),
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            mounts: Some(binds),
            tmpfs: Some(tmpfs),
            ..Default::default()
        };
        let mut own_names = self.options.service_names();
        if self.network() == "none" {
            own_names.push("sandbox");
        }
        if !own_names.is_empty() {
            config.extra_hosts =
                Some(own_names.iter().map(|name| format!("{name}:127.0.0.1")).collect());
        }
        if self.engine.can_limit_cpus() {
            config.nano_cpus = Some((self.cpus() * 1e9) as i64);
        }
        if self.options.gpus > 0 {
            let count = Some(self.options.gpus.into());
            let capabilities = Some(vec![vec!["gpu".to_owned()]]);
            config.device_requests =
                Some(vec![DeviceRequest { count, capabilities, ..Default::default() }]);
        }
        Ok(config)
    }

    pub(super) fn security_options(&self) -> Result<Vec<String>> {
        let seccomp = self.engine.security_option("seccomp").ok_or_else(|| {
            Error::environment(format!("{} runs without seccomp", self.engine.name_and_version))
                .hint("use --provider native")
        })?;
        let mut options = vec!["no-new-privileges".to_owned()];
        if seccomp.contains("unconfined") {
            options.push("seccomp=builtin".to_owned());
        }
        if self.engine.security_option("selinux").is_some() {
            // The alternative would be to relabel the user's own repository and /usr.
            options.push("label=disable".to_owned());
        }
        Ok(options)
    }
}
