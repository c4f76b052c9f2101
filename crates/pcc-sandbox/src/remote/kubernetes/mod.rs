//! The `kubernetes` provider: a pod for each run.

mod client;
mod objects;
mod standing;
mod storage;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams};
use kube::{Api, Client, Resource};
use pcc_core::RunId;
use pcc_core::error::{Context, Error, Result};
use pcc_core::network::{Destination, is_public};
use pcc_core::terminal::excerpt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Egress;
use super::backend::{Backend, Handle, RUN_LABEL, SITE_LABEL, SandboxState, all_pages};
use super::pipes::cut;
use super::tickets::site_label;
use crate::{Exec, Options, RepoScope, Spec};
use client::ask;
use objects::{Objects, Opening};

const PIPE: Option<usize> = Some(256 << 10);
const PAGE: u32 = 100;
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);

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
    site: RepoScope,
    options: Options,
}

impl Kubernetes {
    pub async fn open(site: RepoScope, mut options: Options) -> Result<Self> {
        Ok(Self { client: client::connect(&mut options.remote.kubernetes).await?, site, options })
    }

    fn api<K: Object>(&self) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }

    async fn make<K: Object>(&self, object: Value) -> Result<()> {
        let object: K = serde_json::from_value(object).context("cannot describe the pod")?;
        // It exists if an earlier try got through.
        ask(
            &format!("create the {}", K::kind(&())),
            409,
            self.api().create(&PostParams::default(), &object),
        )
        .await
        .map(drop)
    }

    async fn delete<K: Object>(&self, name: &str) -> Result<()> {
        ask(
            &format!("delete the {}", K::kind(&())),
            404,
            self.api::<K>().delete(name, &DeleteParams::default()),
        )
        .await
        .map(drop)
    }

    async fn pod(&self, sandbox: &Handle) -> Result<Option<Pod>> {
        ask("read the pod", 404, self.api::<Pod>().get(&sandbox.name)).await
    }

    fn has_claim(&self) -> bool {
        self.options.remote.kubernetes.has_claim
    }

    /// The runs of this site that have an object of this kind. An answer with the status `unless` counts as none.
    async fn runs_with<K: Object>(&self, unless: u16) -> Result<Vec<Handle>> {
        let attempt = &format!("list {}", K::plural(&()));
        all_pages(|continue_token| async move {
            let labels = format!("{SITE_LABEL}={}", site_label(&self.site)?);
            let query =
                ListParams { continue_token, ..ListParams::default().labels(&labels).limit(PAGE) };
            let Some(page) = ask(attempt, unless, self.api::<K>().list_metadata(&query)).await?
            else {
                return Ok((Vec::new(), None));
            };
            let runs = page
                .items
                .iter()
                .filter_map(|it| RunId::parse(it.metadata.labels.as_ref()?.get(RUN_LABEL)?).ok());
            Ok((runs.map(|run| Handle::named_after(&run)).collect(), page.metadata.continue_))
        })
        .await
    }

    async fn openings(&self, egress: &Egress) -> Result<Vec<Opening>> {
        let mut openings = Vec::new();
        for (at, (destination, port)) in egress.destinations.iter().enumerate() {
            match destination {
                Destination::Range(range) => {
                    openings.push(Opening { name: None, range: *range, port: *port })
                }
                Destination::Suffix(_) => self.site.notes.note(format!(
                    "a NetworkPolicy has no wildcards, so {destination} stays closed"
                )),
                Destination::Name(name) => {
                    let found =
                        tokio::net::lookup_host((name.as_str(), 0)).await.map_err(|error| {
                            Error::usage(format!("cannot look up {name}: {error}"))
                                .hint("check the name, or allow its address")
                        })?;
                    // As on the host, only the model API may have a private address.
                    let allowed = found
                        .map(|it| it.ip())
                        .filter(|it| is_public(*it) || at == 0 && !egress.keys.is_empty());
                    openings.extend(allowed.map(|ip| Opening {
                        name: Some(name.clone()),
                        range: ip.into(),
                        port: *port,
                    }));
                }
            }
        }
        Ok(openings)
    }
}

fn exit_status(status: Option<Status>) -> Result<i32> {
    let status = status.ok_or_else(cut)?;
    let causes = status.details.and_then(|it| it.causes).unwrap_or_default();
    let code = causes
        .into_iter()
        .find(|it| it.reason.as_deref() == Some("ExitCode"))
        .and_then(|it| it.message?.parse().ok());
    code.or((status.status.as_deref() == Some("Success")).then_some(0))
        .ok_or_else(|| Error::environment(excerpt(&status.message.unwrap_or_default(), 400)))
}

#[async_trait]
impl Backend for Kubernetes {
    fn describe(&self) -> String {
        let cluster = &self.options.remote.kubernetes;
        let [context, namespace, image] = [&cluster.context, &cluster.namespace, &cluster.image]
            .map(|it| it.as_deref().unwrap_or("none"));
        format!("context {context}, namespace {namespace}, image {image}")
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn make_ready(&mut self) -> Result<()> {
        if self.options.remote.kubernetes.image.is_none() {
            return Err(Error::usage("no image is set for Kubernetes").hint(
                "push the one from `git pcc sandbox image` to your registry, then run `git pcc config set kubernetes.image NAME`",
            ));
        }
        ask("list pods", 0, self.api::<Pod>().list_metadata(&ListParams::default().limit(1)))
            .await?;
        self.settle_storage().await
    }

    fn folder(&self, _: &RunId) -> PathBuf {
        objects::FOLDER.into()
    }

    async fn create(&self, spec: &Spec, lease: Duration) -> Result<Handle> {
        let site = site_label(&self.site)?;
        let openings = self.openings(&spec.egress).await?;
        let objects = Objects {
            run: &spec.id,
            site: &site,
            options: &self.options,
            openings: &openings,
            keys: &spec.egress.keys,
        };
        // First, so that the pod is never open.
        self.make::<NetworkPolicy>(objects.policy()).await?;
        if !objects.keys.is_empty() {
            self.make::<Secret>(objects.secret()).await?;
        }
        if self.has_claim() {
            self.make::<PersistentVolumeClaim>(objects.claim()).await?;
        }
        self.make::<Pod>(objects.pod(lease)).await.map(|()| Handle::named_after(&spec.id))
    }

    fn leak_probe(&self) -> Option<(Vec<String>, Error)> {
        let address = self.options.remote.kubernetes.probe.clone();
        let leak = Error::usage(format!(
            "the pod can reach {}, so this cluster does not enforce its NetworkPolicy",
            address.as_deref().unwrap_or("the cluster's API")
        ))
        .hint("use a network plugin that does, or accept an open network with `git pcc config set kubernetes.probe none`");
        (address.as_deref() != Some("none"))
            .then(|| (["probe".to_owned()].into_iter().chain(address).collect(), leak))
    }

    async fn standing(&self, sandbox: &Handle) -> Result<SandboxState> {
        let of_pod = match self.pod(sandbox).await? {
            Some(pod) => standing::of(&pod)?,
            None => SandboxState::Gone,
        };
        match of_pod {
            SandboxState::Dead(_) | SandboxState::Gone if self.has_claim() => {
                let claims = self.api::<PersistentVolumeClaim>();
                let claim = ask("read the volume claim", 404, claims.get(&sandbox.name)).await?;
                let has_files = claim.is_some_and(|it| it.metadata.deletion_timestamp.is_none());
                Ok(if has_files { SandboxState::Stopped } else { of_pod })
            }
            SandboxState::Starting(Some(reason)) if self.has_claim() => {
                Ok(SandboxState::Starting(Some(format!(
                    "{reason} (pcc.kubernetes.storageClass chooses the class of its volume, or none)"
                ))))
            }
            _ => Ok(of_pod),
        }
    }

    /// Replaces a pod that has ended with a new one over the same claim, which gets no key and no GPU.
    async fn wake(&self, sandbox: &Handle, lease: Duration) -> Result<()> {
        self.destroy(sandbox).await?;
        let site = site_label(&self.site)?;
        let options = Options { gpus: 0, ..self.options.clone() };
        let objects =
            Objects { run: &sandbox.run, site: &site, options: &options, openings: &[], keys: &[] };
        // The first pod's policy may have been deleted, or may open hosts that are no longer needed.
        self.forget(&sandbox.run).await?;
        self.make::<NetworkPolicy>(objects.policy()).await?;
        self.make::<Pod>(objects.pod(lease)).await
    }

    fn keep_limit(&self) -> Option<Duration> {
        if self.has_claim() { None } else { self.options.remote.keep_limit }
    }

    async fn exec(&self, sandbox: &Handle, argv: &[String]) -> Result<Exec> {
        let streams = AttachParams {
            container: Some(objects::CONTAINER.to_owned()),
            stdin: true,
            max_stdin_buf_size: PIPE,
            max_stdout_buf_size: PIPE,
            ..AttachParams::default()
        };
        let started =
            ask("enter the pod", 0, self.api::<Pod>().exec(&sandbox.name, argv, &streams)).await?;
        let mut process = started.ok_or_else(cut)?;
        let ends = (process.stdin(), process.stdout(), process.stderr(), process.take_status());
        let (Some(stdin), Some(stdout), Some(stderr), Some(status)) = ends else {
            return Err(cut());
        };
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

    async fn list(&self) -> Result<Vec<Handle>> {
        let mut found = self.runs_with::<Pod>(0).await?;
        // A claim outlasts its pod. A user who never walks away may have no right to list any.
        for claimed in self.runs_with::<PersistentVolumeClaim>(403).await? {
            if found.iter().all(|sandbox| sandbox.run != claimed.run) {
                found.push(claimed);
            }
        }
        Ok(found)
    }

    /// Waits until it is gone, since its policy must outlast it.
    async fn destroy(&self, sandbox: &Handle) -> Result<()> {
        self.delete::<Pod>(&sandbox.name).await?;
        let began = tokio::time::Instant::now();
        while self.pod(sandbox).await?.is_some() {
            if began.elapsed() > DELETION_TIMEOUT {
                return Err(Error::environment(format!(
                    "the pod {} is still terminating",
                    sandbox.name
                ))
                .hint("check its node"));
            }
            tokio::time::sleep(Duration::from_millis(200).max(began.elapsed() / 8)).await;
        }
        Ok(())
    }

    async fn forget(&self, run: &RunId) -> Result<()> {
        self.delete::<NetworkPolicy>(&Handle::named_after(run).name).await
    }

    async fn forget_keys(&self, run: &RunId) -> Result<()> {
        self.delete::<Secret>(&Handle::named_after(run).name).await
    }

    async fn forget_volume(&self, run: &RunId) -> Result<()> {
        self.delete::<PersistentVolumeClaim>(&Handle::named_after(run).name).await
    }

    async fn ran_out_of_memory(&self, sandbox: &Handle) -> bool {
        self.pod(sandbox)
            .await
            .is_ok_and(|pod| pod.as_ref().is_some_and(standing::ran_out_of_memory))
    }
}
