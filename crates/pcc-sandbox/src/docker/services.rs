//! Runs a service's image beside a sandbox. It shares the sandbox's loopback, and nothing else: it has no files of the
//! host or of the run, and no network that the sandbox lacks.

use std::collections::HashMap;

use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::LogsOptions;
use futures_util::TryStreamExt;
use pcc_core::error::Result;

use super::container::PathAliases;
use super::engine::explain_failure;
use super::{Docker, image};
use crate::provider::ServiceState;

/// What the usual images of databases need, since they start as root, prepare their data and change to another user.
const CAPABILITIES: [&str; 5] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"];
/// The label that holds the name of the sandbox's container.
const SANDBOX_LABEL: &str = "git-pcc.service-of";
const LOG_LINES: &str = "40";

fn container_name(sandbox: &str, service: &str) -> String {
    format!("{sandbox}-{service}")
}

impl Docker {
    /// Starts a container for each service that has an image. `sandbox` names the sandbox's own container.
    pub(super) async fn start_service_containers(&self, sandbox: &str) -> Result<()> {
        for (service, image) in self.options.image_services() {
            image::pull_if_missing(&self.engine, image, &self.scope.events).await?;
            let host_config = HostConfig {
                network_mode: Some(format!("container:{sandbox}")),
                extra_hosts: None,
                cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
                readonly_rootfs: None,
                device_requests: None,
                userns_mode: None,
                log_config: Some(HostConfigLogConfig {
                    typ: Some("json-file".to_owned()),
                    config: Some(HashMap::from([("max-size".to_owned(), "1m".to_owned())])),
                }),
                ..self.hardened_host_config(&[], &mut PathAliases::default())?
            };
            let body = ContainerCreateBody {
                image: Some(image.to_owned()),
                cmd: if service.args.is_empty() { None } else { Some(service.args.clone()) },
                env: Some(
                    service.env.iter().map(|(name, value)| format!("{name}={value}")).collect(),
                ),
                labels: Some(HashMap::from([(SANDBOX_LABEL.to_owned(), sandbox.to_owned())])),
                host_config: Some(host_config),
                ..Default::default()
            };
            let name = container_name(sandbox, &service.name);
            self.create_container(&name, body).await?;
            self.start_container(&name).await?;
        }
        Ok(())
    }

    pub(super) async fn state_of_service(
        &self,
        sandbox: &str,
        service: &str,
    ) -> Result<ServiceState> {
        let name = container_name(sandbox, service);
        let Some(state) = self.container_state(&name).await? else {
            return Ok(ServiceState { failure: Some("it is gone".to_owned()), log: String::new() });
        };
        let status = state.exit_code.unwrap_or_default();
        let failure = match state.running {
            Some(true) => None,
            _ => Some(format!("it ended with status {status}")),
        };
        let options = LogsOptions {
            stdout: true,
            stderr: true,
            tail: LOG_LINES.to_owned(),
            ..Default::default()
        };
        let lines: Vec<_> = (self.engine.api.logs(&name, Some(options)).try_collect().await)
            .map_err(explain_failure("cannot read a service's log"))?;
        Ok(ServiceState { failure, log: lines.iter().map(ToString::to_string).collect() })
    }

    /// Removes the containers of a sandbox's services, and then its own. `cleanup` finds only the sandbox's, so that
    /// must go last.
    pub(super) async fn remove_with_services(&self, sandbox: &str) -> Result<()> {
        // A process that only cleans up does not know which services the run had, so the engine is asked.
        for container in self.containers_with_label(SANDBOX_LABEL, sandbox).await? {
            if let Some(id) = container.id {
                self.remove_container(&id).await?;
            }
        }
        self.remove_container(sandbox).await
    }
}
