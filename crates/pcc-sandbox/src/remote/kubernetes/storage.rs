//! Chooses where a pod's files will be kept, by asking the cluster what it would make of a volume claim and of a
//! pod. The requests are dry runs, so nothing is created.

use crate::backend::BackendResult;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::PostParams;
use pcc_core::RunId;
use pcc_core::error::Context;
use serde_json::Value;

use super::client::call;
use super::objects::{DISK_RESOURCE, Objects};
use super::{Kubernetes, Object};

/// The value of `kubernetes.storageClass` that turns claims off.
const NO_CLAIM: &str = "none";

impl Kubernetes {
    pub(super) async fn choose_storage(&mut self) -> BackendResult<()> {
        if self.options.remote.walks_away {
            let reason = self.why_no_volume_claim().await?;
            self.options.remote.kubernetes.has_claim = reason.is_none();
            if let Some(reason) = reason {
                self.scope.events.note(format!(
                    "this run gets no persistent volume ({reason}), so its work waits in its pod, and is lost if that is evicted or deleted"
                ));
            }
        }
        // If no pod is admitted, creating the real one says why.
        match self.gives_pods_a_disk_limit().await {
            Ok(has_limit) => self.options.remote.kubernetes.requests_disk = has_limit,
            Err(error) => tracing::debug!(%error, "the dry run of a pod failed"),
        }
        Ok(())
    }

    /// Returns why the run cannot have a persistent volume, or `None` if it can.
    async fn why_no_volume_claim(&self) -> BackendResult<Option<String>> {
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
            Err(refusal) if refusal.is_permanent() && class.is_none() => {
                Ok(Some(refusal.error.message))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Returns whether the cluster limits the disk of a pod that asks for none. GKE Autopilot and LimitRanges do,
    /// and evict the pod above that limit.
    async fn gives_pods_a_disk_limit(&self) -> BackendResult<bool> {
        let pod = self.dry_run::<Pod>(|objects| objects.pod(Duration::from_secs(1))).await?;
        let containers = pod.spec.map(|spec| spec.containers).unwrap_or_default();
        let mut limits = containers.into_iter().filter_map(|container| container.resources?.limits);
        Ok(limits.any(|limits| limits.contains_key(DISK_RESOURCE)))
    }

    /// Returns the object that the cluster would create from a description.
    async fn dry_run<K: Object>(&self, describe: impl Fn(&Objects) -> Value) -> BackendResult<K> {
        let run = RunId::random();
        let objects = Objects {
            run: &run,
            site: "none",
            options: &self.options,
            egress_rules: &[],
            keys: &[],
        };
        let kind = K::kind(&());
        let object: K =
            serde_json::from_value(describe(&objects)).context("cannot describe the pod")?;
        let params = PostParams { dry_run: true, ..PostParams::default() };
        call(&format!("create a {kind}"), self.api().create(&params, &object)).await
    }
}
