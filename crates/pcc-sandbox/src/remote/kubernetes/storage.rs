//! Settles where a pod's files will lie, by asking the cluster what it would make of a claim and of a pod.
//! The questions are dry runs, so nothing is created.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::PostParams;
use pcc_core::RunId;
use pcc_core::error::{Context, Error, Kind, Result};
use serde_json::Value;

use super::client::ask;
use super::objects::{DISK_RESOURCE, Objects};
use super::{Kubernetes, Object};

/// The value of `kubernetes.storageClass` that turns claims off.
const NO_CLAIM: &str = "none";

impl Kubernetes {
    pub(super) async fn settle_storage(&mut self) -> Result<()> {
        if self.options.remote.walks_away {
            let obstacle = self.obstacle_to_a_claim().await?;
            self.options.remote.kubernetes.has_claim = obstacle.is_none();
            if let Some(obstacle) = obstacle {
                self.site.notes.note(format!(
                    "this run gets no persistent volume ({obstacle}), so its work waits in its pod, and is lost if that is evicted or deleted"
                ));
            }
        }
        // If no pod is admitted, creating the real one says why.
        match self.gives_pods_a_disk_limit().await {
            Ok(does) => self.options.remote.kubernetes.requests_disk = does,
            Err(error) => tracing::debug!(%error, "the dry run of a pod failed"),
        }
        Ok(())
    }

    async fn obstacle_to_a_claim(&self) -> Result<Option<String>> {
        let class = self.options.remote.kubernetes.storage_class.as_deref();
        if class == Some(NO_CLAIM) {
            return Ok(Some(format!("pcc.kubernetes.storageClass is {NO_CLAIM}")));
        }
        match self.dry_run::<PersistentVolumeClaim>(|objects| objects.claim()).await {
            // The cluster fills in its default class, if it has one.
            Ok(claim) => Ok(match claim.spec.and_then(|spec| spec.storage_class_name) {
                Some(_) => None,
                None => Some("the cluster has no default storage class".to_owned()),
            }),
            Err(error) if error.kind == Kind::Usage && class.is_none() => Ok(Some(error.message)),
            Err(error) => Err(error),
        }
    }

    /// GKE Autopilot and LimitRanges give a pod that asks for no disk a limit of their own, and evict it above that.
    async fn gives_pods_a_disk_limit(&self) -> Result<bool> {
        let pod = self.dry_run::<Pod>(|objects| objects.pod(Duration::from_secs(1))).await?;
        let containers = pod.spec.map(|spec| spec.containers).unwrap_or_default();
        let mut limits = containers.into_iter().filter_map(|container| container.resources?.limits);
        Ok(limits.any(|limits| limits.contains_key(DISK_RESOURCE)))
    }

    async fn dry_run<K: Object>(&self, describe: impl Fn(&Objects) -> Value) -> Result<K> {
        let run = RunId::random();
        let objects =
            Objects { run: &run, site: "none", options: &self.options, openings: &[], keys: &[] };
        let kind = K::kind(&());
        let object: K =
            serde_json::from_value(describe(&objects)).context("cannot describe the pod")?;
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let answer =
            ask(&format!("create a {kind}"), 0, self.api().create(&params, &object)).await?;
        answer.ok_or_else(|| Error::environment(format!("the cluster described no {kind}")))
    }
}
