//! The `kubernetes` provider, which runs each sandbox in a pod of the user's cluster.

mod client;
mod objects;
mod pod_state;
mod storage;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use hyper::StatusCode;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams};
use kube::{Api, Client, Resource};
use pcc_core::RunId;
use pcc_core::error::{Context, Error, Result};
use pcc_core::network::{Destination, is_public};
use pcc_core::retry::Failure;
use pcc_core::sandbox_options::Options;
use pcc_core::terminal::excerpt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::backend::BackendResult;
use crate::backend::{
    Backend, Handle, IsolationProbe, Page, RUN_LABEL, SITE_LABEL, SandboxState, fetch_all_pages,
};
use crate::egress::Egress;
use crate::exec::Exec;
use crate::exec::stream_cut;
use crate::provider::{RepoScope, ServiceState, Spec};
use crate::records::site_id;
use client::{call, call_allowing};
use objects::{EgressRule, Objects};

const PIPE_BUFFER_SIZE: Option<usize> = Some(256 << 10);
const PAGE_SIZE: u32 = 100;
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);

/// A kind of Kubernetes object that a run may have.
trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Serialize
    + DeserializeOwned
    + std::fmt::Debug
{
}
impl Object for Pod {}
impl Object for PersistentVolumeClaim {}
impl Object for Secret {}
impl Object for NetworkPolicy {}

pub struct Kubernetes {
    client: Client,
    scope: RepoScope,
    options: Options,
}

impl Kubernetes {
    pub async fn open(scope: RepoScope, mut options: Options) -> Result<Self> {
        Ok(Self { client: client::connect(&mut options.remote.kubernetes).await?, scope, options })
    }

    fn api<K: Object>(&self) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }

    async fn create_object<K: Object>(&self, description: Value) -> BackendResult<()> {
        let object: K = serde_json::from_value(description).context("cannot describe the pod")?;
        let attempt = format!("create the {}", K::kind(&()));
        // The object already exists if an earlier attempt got through.
        call_allowing(
            StatusCode::CONFLICT,
            &attempt,
            self.api().create(&PostParams::default(), &object),
        )
        .await?;
        Ok(())
    }

    async fn delete_object<K: Object>(&self, name: &str) -> BackendResult<()> {
        let attempt = format!("delete the {}", K::kind(&()));
        call_allowing(
            StatusCode::NOT_FOUND,
            &attempt,
            self.api::<K>().delete(name, &DeleteParams::default()),
        )
        .await?;
        Ok(())
    }

    async fn pod(&self, sandbox: &Handle) -> BackendResult<Option<Pod>> {
        call_allowing(StatusCode::NOT_FOUND, "read the pod", self.api::<Pod>().get(&sandbox.name))
            .await
    }

    /// Returns whether the run's files are on a persistent volume claim, and so outlast its pod.
    fn has_claim(&self) -> bool {
        self.options.remote.kubernetes.has_claim
    }

    /// Lists this site's runs that have an object of this kind. An answer with `empty_status` counts as none.
    async fn list_objects<K: Object>(
        &self,
        empty_status: Option<StatusCode>,
    ) -> BackendResult<Vec<Handle>> {
        let attempt = &format!("list {}", K::plural(&()));
        fetch_all_pages(|continue_token| async move {
            let labels = format!("{SITE_LABEL}={}", site_id(&self.scope)?);
            let query = ListParams {
                continue_token,
                ..ListParams::default().labels(&labels).limit(PAGE_SIZE)
            };
            let api = self.api::<K>();
            let list = match empty_status {
                Some(status) => call_allowing(status, attempt, api.list_metadata(&query)).await?,
                None => Some(call(attempt, api.list_metadata(&query)).await?),
            };
            let Some(list) = list else { return Ok(Page::default()) };

            let runs = list.items.iter().filter_map(|object| {
                RunId::parse(object.metadata.labels.as_ref()?.get(RUN_LABEL)?).ok()
            });
            let sandboxes = runs.map(|run| Handle::named_after(&run)).collect();
            Ok(Page { sandboxes, next_cursor: list.metadata.continue_ })
        })
        .await
    }

    /// Turns the allowed destinations into address ranges, which are all that a NetworkPolicy understands.
    async fn resolve_egress(&self, egress: &Egress) -> BackendResult<Vec<EgressRule>> {
        let mut egress_rules = Vec::new();
        for (index, (destination, port)) in egress.destinations.iter().enumerate() {
            match destination {
                Destination::Range(range) => {
                    egress_rules.push(EgressRule { name: None, range: *range, port: *port });
                }
                Destination::Suffix(_) => self.scope.events.note(format!(
                    "a NetworkPolicy has no wildcards, so {destination} stays closed"
                )),
                Destination::Name(name) => {
                    let addresses =
                        tokio::net::lookup_host((name.as_str(), 0)).await.map_err(|cause| {
                            let error = Error::usage(format!("cannot look up {name}: {cause}"));
                            Failure::permanent(error.hint("check the name, or allow its address"))
                        })?;
                    // As on the host, only the model API may have a private address.
                    let is_model_api = index == 0 && !egress.keys.is_empty();
                    for ip in addresses.map(|address| address.ip()) {
                        if is_public(ip) || is_model_api {
                            egress_rules.push(EgressRule {
                                name: Some(name.clone()),
                                range: ip.into(),
                                port: *port,
                            });
                        }
                    }
                }
            }
        }
        Ok(egress_rules)
    }
}

/// Reads a command's exit status from the status object with which the cluster ends an `exec`.
fn exit_status(status: Option<Status>) -> Result<i32> {
    let status = status.ok_or_else(stream_cut)?;
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let exit_cause = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    if let Some(code) = exit_cause.and_then(|cause| cause.message?.parse().ok()) {
        return Ok(code);
    }
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    Err(Error::environment(excerpt(&status.message.unwrap_or_default(), 400)))
}

#[async_trait]
impl Backend for Kubernetes {
    fn describe(&self) -> String {
        let cluster = &self.options.remote.kubernetes;
        let [context, namespace, image] = [&cluster.context, &cluster.namespace, &cluster.image]
            .map(|setting| setting.as_deref().unwrap_or("none"));
        format!("context {context}, namespace {namespace}, image {image}")
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> BackendResult<()> {
        if self.options.remote.kubernetes.image.is_none() {
            let error = Error::usage("no image is set for Kubernetes").hint(
                "push the one from `git pcc sandbox image` to your registry, then run `git pcc config set kubernetes.image NAME`",
            );
            return Err(Failure::permanent(error));
        }
        call("list pods", self.api::<Pod>().list_metadata(&ListParams::default().limit(1))).await?;
        self.choose_storage().await
    }

    fn folder(&self, _: &RunId) -> PathBuf {
        objects::FOLDER.into()
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> BackendResult<Handle> {
        let site = site_id(&self.scope)?;
        let egress_rules = self.resolve_egress(&spec.egress).await?;
        let objects = Objects {
            run: &spec.id,
            site: &site,
            options: &self.options,
            egress_rules: &egress_rules,
            keys: &spec.egress.keys,
        };
        // The policy comes first, so that the pod's network is never open.
        self.create_object::<NetworkPolicy>(objects.policy()).await?;
        if !objects.keys.is_empty() {
            self.create_object::<Secret>(objects.secret()).await?;
        }
        if self.has_claim() {
            self.create_object::<PersistentVolumeClaim>(objects.claim()).await?;
        }
        self.create_object::<Pod>(objects.pod(lease)).await.map(|()| Handle::named_after(&spec.id))
    }

    fn isolation_probe(&self) -> Option<IsolationProbe> {
        let address = self.options.remote.kubernetes.probe.clone();
        if address.as_deref() == Some("none") {
            return None;
        }
        let error_if_reachable = Error::usage(format!(
            "the pod can reach {}, so this cluster does not enforce its NetworkPolicy",
            address.as_deref().unwrap_or("the cluster's API")
        ))
        .hint("use a network plugin that does, or accept an open network with `git pcc config set kubernetes.probe none`");
        Some(IsolationProbe { address, error_if_reachable })
    }

    async fn state(&self, sandbox: &Handle) -> BackendResult<SandboxState> {
        let pod_state = match self.pod(sandbox).await? {
            Some(pod) => pod_state::read(&pod)?,
            None => SandboxState::Gone,
        };
        match pod_state {
            SandboxState::Dead(_) | SandboxState::Gone if self.has_claim() => {
                let claims = self.api::<PersistentVolumeClaim>();
                let claim = call_allowing(
                    StatusCode::NOT_FOUND,
                    "read the volume claim",
                    claims.get(&sandbox.name),
                )
                .await?;
                let has_files =
                    claim.is_some_and(|claim| claim.metadata.deletion_timestamp.is_none());
                Ok(if has_files { SandboxState::Stopped } else { pod_state })
            }
            SandboxState::Starting(Some(reason)) if self.has_claim() => {
                Ok(SandboxState::Starting(Some(format!(
                    "{reason} (pcc.kubernetes.storageClass chooses the class of its volume, or none)"
                ))))
            }
            _ => Ok(pod_state),
        }
    }

    /// Replaces a pod that has ended with a new one over the same claim, which gets no key and no GPU.
    async fn wake(&self, sandbox: &Handle, lease: Duration) -> BackendResult<()> {
        self.destroy(sandbox).await?;
        let site = site_id(&self.scope)?;
        let options = Options { gpus: 0, ..self.options.clone() };
        let objects = Objects {
            run: &sandbox.run,
            site: &site,
            options: &options,
            egress_rules: &[],
            keys: &[],
        };
        // The first pod's policy may have been deleted, or may open hosts that are no longer needed.
        self.delete_network_policy(&sandbox.run).await?;
        self.create_object::<NetworkPolicy>(objects.policy()).await?;
        self.create_object::<Pod>(objects.pod(lease)).await
    }

    fn file_retention(&self) -> Option<Duration> {
        if self.has_claim() { None } else { self.options.remote.keep_limit }
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> BackendResult<Exec> {
        let streams = AttachParams {
            container: Some(objects::CONTAINER.to_owned()),
            stdin: true,
            max_stdin_buf_size: PIPE_BUFFER_SIZE,
            max_stdout_buf_size: PIPE_BUFFER_SIZE,
            ..AttachParams::default()
        };
        let mut process =
            call("enter the pod", self.api::<Pod>().exec(&sandbox.name, argv, &streams)).await?;
        let stdin = process.stdin().ok_or_else(stream_cut)?;
        let stdout = process.stdout().ok_or_else(stream_cut)?;
        let stderr = process.stderr().ok_or_else(stream_cut)?;
        let status = process.take_status().ok_or_else(stream_cut)?;
        let status = Box::pin(async move {
            let _connection = process;
            exit_status(status.await)
        });
        Ok(Exec {
            stdin: Box::pin(stdin),
            stdout: Box::pin(stdout),
            stderr: Box::pin(stderr),
            status,
        })
    }

    async fn list(&self) -> BackendResult<Vec<Handle>> {
        let mut found = self.list_objects::<Pod>(None).await?;
        // A claim outlasts its pod. A user who never starts a walk-away run may have no right to list claims.
        let claims =
            self.list_objects::<PersistentVolumeClaim>(Some(StatusCode::FORBIDDEN)).await?;
        for claimed in claims {
            if found.iter().all(|sandbox| sandbox.run != claimed.run) {
                found.push(claimed);
            }
        }
        Ok(found)
    }

    /// Deletes the pod and waits until it is gone, since its network policy must outlast it.
    async fn destroy(&self, sandbox: &Handle) -> BackendResult<()> {
        self.delete_object::<Pod>(&sandbox.name).await?;
        let began = tokio::time::Instant::now();
        while self.pod(sandbox).await?.is_some() {
            if began.elapsed() > DELETION_TIMEOUT {
                return Err(Error::environment(format!(
                    "the pod {} is still terminating",
                    sandbox.name
                ))
                .hint("check its node")
                .into());
            }
            tokio::time::sleep(Duration::from_millis(200).max(began.elapsed() / 8)).await;
        }
        Ok(())
    }

    async fn delete_network_policy(&self, run: &RunId) -> BackendResult<()> {
        self.delete_object::<NetworkPolicy>(&Handle::named_after(run).name).await
    }

    async fn delete_keys(&self, run: &RunId) -> BackendResult<()> {
        self.delete_object::<Secret>(&Handle::named_after(run).name).await
    }

    async fn delete_volume(&self, run: &RunId) -> BackendResult<()> {
        self.delete_object::<PersistentVolumeClaim>(&Handle::named_after(run).name).await
    }

    async fn service_state(&self, sandbox: &Handle, service: &str) -> BackendResult<ServiceState> {
        let pod = self.pod(sandbox).await?;
        Ok(pod.map(|pod| pod_state::read_service(&pod, service)).unwrap_or_default())
    }

    async fn ran_out_of_memory(&self, sandbox: &Handle) -> bool {
        matches!(self.pod(sandbox).await, Ok(Some(pod)) if pod_state::ran_out_of_memory(&pod))
    }
}
